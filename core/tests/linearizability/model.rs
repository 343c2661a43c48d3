//! A single-threaded Redis of a few counters and lists, against which histories are checked.

use std::collections::VecDeque;

use kermes::Value;

pub const STRINGS: usize = 5;
/// Only the first strings get deadlines, and scripts reach only the others without declaring them.
pub const EXPIRING: usize = 2;
pub const LISTS: usize = 2;

#[derive(Clone, Debug)]
pub enum Action {
    Get(usize),
    Set(usize, i64),
    SetExpiring(usize, i64),
    SetNx(usize, i64),
    Increment(usize),
    Delete(usize),
    GetMany(Vec<usize>),
    SetMany(Vec<usize>, i64),
    Rename(usize, usize),
    Push(usize, i64),
    Pop(usize),
    Length(usize),
    /// From the first of both lists that has an element.
    BlockingPop,
    BlockingMove(usize, usize),
    Flush,
    Count,
    /// Moves the clock past every deadline.
    ExpireAll,
    Transaction(Vec<Action>),
    /// The keys are not declared.
    Script(Vec<Action>),
    /// `WATCH`, `GET`, and a `SET` of the next number if nothing came between. Only its successes are recorded,
    /// with what they read.
    Swap(usize),
}

impl Action {
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Get(_) | Self::GetMany(_) | Self::Length(_) | Self::Count)
    }
}

#[derive(Clone, Debug, Default, Hash, PartialEq, Eq)]
pub struct State {
    /// Each with whether it has a deadline.
    strings: [Option<(i64, bool)>; STRINGS],
    lists: [VecDeque<i64>; LISTS],
}

pub fn string_key(index: usize) -> String {
    format!("string:{index}")
}

pub fn list_key(index: usize) -> String {
    format!("list:{index}")
}

pub fn bulk(number: Option<i64>) -> Value {
    number.map_or(Value::Null, |number| number.to_string().as_str().into())
}

impl State {
    fn number(&self, key: usize) -> Option<i64> {
        self.strings[key].map(|(number, _)| number)
    }

    fn set(&mut self, key: usize, number: i64, expires: bool) -> Value {
        self.strings[key] = Some((number, expires));
        Value::ok()
    }

    pub fn apply(&mut self, action: &Action) -> Value {
        match *action {
            Action::Get(key) => bulk(self.number(key)),
            Action::SetExpiring(key, number) => self.set(key, number, true),
            Action::SetNx(key, _) if self.strings[key].is_some() => Value::Null,
            Action::Set(key, number) | Action::SetNx(key, number) => self.set(key, number, false),
            Action::Increment(key) => {
                let (number, _) = self.strings[key].get_or_insert_default();
                *number += 1;
                Value::Integer(*number)
            }
            Action::Delete(key) => Value::Integer(self.strings[key].take().is_some().into()),
            Action::GetMany(ref keys) => {
                Value::Array(keys.iter().map(|&key| bulk(self.number(key))).collect())
            }
            Action::SetMany(ref keys, number) => {
                keys.iter().fold(Value::Null, |_, &key| self.set(key, number, false))
            }
            Action::Rename(from, to) => match self.strings[from].take() {
                Some((number, expires)) => self.set(to, number, expires),
                None => Value::Error(kermes::Error::NO_SUCH_KEY),
            },
            Action::Push(list, number) => {
                self.lists[list].push_back(number);
                Value::Integer(self.lists[list].len() as i64)
            }
            Action::Pop(list) => bulk(self.lists[list].pop_front()),
            Action::Length(list) => Value::Integer(self.lists[list].len() as i64),
            Action::BlockingPop => {
                (0..LISTS).find(|&list| !self.lists[list].is_empty()).map_or(Value::Null, |list| {
                    Value::Array(vec![list_key(list).as_str().into(), bulk(self.lists[list].pop_front())])
                })
            }
            Action::BlockingMove(from, to) => {
                bulk(self.lists[from].pop_front().inspect(|&moved| self.lists[to].push_back(moved)))
            }
            Action::Flush => {
                *self = Self::default();
                Value::ok()
            }
            Action::Count => Value::Integer(self.strings.iter().flatten().count() as i64),
            Action::ExpireAll => {
                self.strings.iter_mut().for_each(|string| _ = string.take_if(|(_, expires)| *expires));
                Value::Null
            }
            Action::Transaction(ref actions) | Action::Script(ref actions) => {
                Value::Array(actions.iter().map(|action| self.apply(action)).collect())
            }
            Action::Swap(key) => {
                let seen = self.number(key);
                self.set(key, seen.unwrap_or(0) + 1, false);
                bulk(seen)
            }
        }
    }
}
