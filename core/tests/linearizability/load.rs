//! Random actions, and how a session carries them out.

use std::time::Duration;

use fastrand::Rng;
use kermes::{Session, Value};

use crate::model::{Action, EXPIRING, LISTS, STRINGS, bulk, list_key, string_key};

const LIFE: Duration = Duration::from_hours(1);
/// Runs the commands in its arguments, each of which is words with spaces between.
const SCRIPT: &str = "local replies = {}
for index, line in ipairs(ARGV) do
    local words = {}
    for word in line:gmatch('%S+') do words[#words + 1] = word end
    replies[index] = redis.pcall(unpack(words))
end
return replies";

/// One command, on the strings from `first` on.
fn single(rng: &mut Rng, first: usize) -> Action {
    let (key, list, number) = (rng.usize(first..STRINGS), rng.usize(..LISTS), rng.i64(..) >> rng.u32(12..60));
    let mut keys = || (0..3).map(|_| rng.usize(first..STRINGS)).collect();
    let (read, written) = (keys(), keys());
    match rng.u8(..17) {
        0..3 => Action::Get(key),
        3 => Action::Set(key, number),
        4 if key < EXPIRING => Action::SetExpiring(key, number),
        4 | 5 => Action::Increment(key),
        6 => Action::SetNx(key, number),
        7 => Action::Delete(key),
        8 | 9 => Action::GetMany(read),
        10 => Action::SetMany(written, number),
        11 => Action::Rename(rng.usize(EXPIRING..STRINGS), key),
        12 | 13 => Action::Push(list, number),
        14 => Action::Pop(list),
        15 => Action::Length(list),
        _ if first == 0 => Action::Count,
        _ => Action::Get(key),
    }
}

pub fn random_action(rng: &mut Rng) -> Action {
    match rng.u8(..50) {
        0..5 => Action::Transaction((0..rng.usize(2..5)).map(|_| single(rng, 0)).collect()),
        5..9 => Action::Script((0..rng.usize(2..5)).map(|_| single(rng, EXPIRING)).collect()),
        9..12 => Action::BlockingPop,
        12 | 13 => Action::BlockingMove(rng.usize(..LISTS), rng.usize(..LISTS)),
        14 | 15 => Action::Swap(rng.usize(..STRINGS)),
        16 => Action::Flush,
        17 => Action::ExpireAll,
        _ => single(rng, 0),
    }
}

fn line(action: &Action) -> String {
    let each = |keys: &[usize], suffix: &str| {
        keys.iter().map(|&key| format!(" {}{suffix}", string_key(key))).collect::<Vec<_>>().concat()
    };
    match *action {
        Action::Get(key) => format!("GET {}", string_key(key)),
        Action::Set(key, number) => format!("SET {} {number}", string_key(key)),
        Action::SetExpiring(key, number) => format!("SET {} {number} EX {}", string_key(key), LIFE.as_secs()),
        Action::SetNx(key, number) => format!("SET {} {number} NX", string_key(key)),
        Action::Increment(key) => format!("INCR {}", string_key(key)),
        Action::Delete(key) => format!("DEL {}", string_key(key)),
        Action::GetMany(ref keys) => format!("MGET{}", each(keys, "")),
        Action::SetMany(ref keys, number) => format!("MSET{}", each(keys, &format!(" {number}"))),
        Action::Rename(from, to) => format!("RENAME {} {}", string_key(from), string_key(to)),
        Action::Push(list, number) => format!("RPUSH {} {number}", list_key(list)),
        Action::Pop(list) => format!("LPOP {}", list_key(list)),
        Action::Length(list) => format!("LLEN {}", list_key(list)),
        Action::BlockingPop => format!("BLPOP {} {} 0.001", list_key(0), list_key(1)),
        Action::BlockingMove(from, to) => {
            format!("BLMOVE {} {} LEFT RIGHT 0.001", list_key(from), list_key(to))
        }
        Action::Flush => "FLUSHALL".into(),
        Action::Count => format!("EXISTS{}", each(&(0..STRINGS).collect::<Vec<_>>(), "")),
        _ => unreachable!("{action:?} is not one command"),
    }
}

fn send(session: &mut Session, line: &str) -> Value {
    session.call(&line.split(' ').collect::<Vec<_>>()).unwrap_or_else(Value::Error)
}

fn transaction(session: &mut Session, actions: &[Action]) -> Value {
    send(session, "MULTI");
    for action in actions {
        assert_eq!(send(session, &line(action)), Value::Status("QUEUED".into()));
    }
    send(session, "EXEC")
}

/// The reply, or `None` for an action that had no effect and promises nothing.
pub fn perform(session: &mut Session, action: &Action) -> Option<Value> {
    Some(match action {
        Action::ExpireAll => {
            session.store().try_advance_clock(LIFE * 2).map_or_else(Value::Error, |()| Value::Null)
        }
        Action::Transaction(actions) => transaction(session, actions),
        Action::Script(actions) => {
            let arguments =
                ["EVAL", SCRIPT, "0"].map(String::from).into_iter().chain(actions.iter().map(line));
            session.call(&arguments.collect::<Vec<_>>()).unwrap_or_else(Value::Error)
        }
        Action::Swap(key) => {
            send(session, &format!("WATCH {}", string_key(*key)));
            let seen = session
                .get(string_key(*key))
                .unwrap()
                .map(|text| str::from_utf8(&text).unwrap().parse().unwrap());
            match transaction(session, &[Action::Set(*key, seen.unwrap_or(0) + 1)]) {
                Value::Null => return None,
                Value::Array(_) => bulk(seen),
                failure => failure,
            }
        }
        single => send(session, &line(single)),
    })
}
