//! What a transaction did, as commands that do the same again on any copy of the data.
//!
//! Deadlines are absolute and random choices are spelled out. Each command is its database, its number of
//! arguments, and each argument's length and bytes; numbers are LEB128. An entry without arguments is no command: its
//! first number is the time at which the rest of the transaction ran.

use crate::clock::Timestamp;
use crate::keyspace::Database;

pub enum Effect {
    Command(Database),
    Time(Timestamp),
}

#[derive(Default)]
pub struct Effects(Vec<u8>);

impl Effects {
    #[inline]
    pub fn push(&mut self, database: Database, arguments: &[&[u8]]) {
        self.push_number(database);
        self.push_number(arguments.len());
        for argument in arguments {
            self.push_number(argument.len());
            self.0.extend_from_slice(argument);
        }
    }

    pub fn push_time(&mut self, now: Timestamp) {
        self.push(now as usize, &[]);
    }

    #[inline]
    fn push_number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn clear(&mut self) {
        const KEPT_CAPACITY: usize = 1 << 20;
        self.0.clear();
        if self.0.capacity() > KEPT_CAPACITY {
            self.0.shrink_to(KEPT_CAPACITY);
        }
    }

    /// Takes the first entry off `bytes`. `None` if there is no whole one.
    pub fn read<'a>(bytes: &mut &'a [u8], arguments: &mut Vec<&'a [u8]>) -> Option<Effect> {
        fn number(bytes: &mut &[u8]) -> Option<usize> {
            let digits = bytes.split_off(..=bytes.iter().take(9).position(|&byte| byte < 0x80)?)?;
            Some(digits.iter().rev().fold(0, |number, digit| number << 7 | usize::from(digit & 0x7f)))
        }
        let first = number(bytes)?;
        arguments.clear();
        for _ in 0..number(bytes)? {
            let length = number(bytes)?;
            arguments.push(bytes.split_off(..length)?);
        }
        Some(if arguments.is_empty() { Effect::Time(first as Timestamp) } else { Effect::Command(first) })
    }
}
