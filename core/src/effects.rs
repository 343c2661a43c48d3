//! What a transaction did, as commands that do the same again on any copy of the data.
//!
//! Deadlines are absolute and random choices are spelled out. Each command is its database, its number of
//! arguments, and each argument's length and bytes; numbers are LEB128. An entry without arguments is no command: its
//! first number is the time at which the rest of the transaction ran.

use crate::bytes::{Edge, ROOM, SHORT, append_framed, can_frame};
use crate::clock::Timestamp;
use crate::keyspace::Database;

pub enum Effect {
    Command(Database),
    Time(Timestamp),
}

/// A smaller number takes one byte.
const ONE_BYTE: usize = 0x80;
const _: () = assert!(SHORT < ONE_BYTE);

#[inline(never)]
fn with_number(mut bytes: Vec<u8>, mut number: usize) -> Vec<u8> {
    while number >= ONE_BYTE {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// It leaves room for the next short one.
#[inline(never)]
fn with_argument(bytes: Vec<u8>, argument: &[u8]) -> Vec<u8> {
    let mut bytes = with_number(bytes, argument.len());
    bytes.reserve(argument.len() + ROOM);
    bytes.extend_from_slice(argument);
    bytes
}

#[derive(Default)]
pub struct Effects(Vec<u8>);

impl Effects {
    #[inline(never)]
    pub fn push(&mut self, database: Database, arguments: &[&[u8]]) {
        // A local buffer stays in registers: stores through a field's pointer might change the field.
        let mut bytes = std::mem::take(&mut self.0);
        if (database | arguments.len()) < ONE_BYTE {
            bytes.extend_from_slice(&[database as u8, arguments.len() as u8]);
        } else {
            bytes = with_number(with_number(bytes, database), arguments.len());
        }
        for argument in arguments {
            if can_frame(&bytes, argument) {
                let length = Edge { word: argument.len() as u64, length: 1 };
                append_framed(&mut bytes, length, argument, Edge { word: 0, length: 0 });
            } else {
                bytes = with_argument(bytes, argument);
            }
        }
        self.0 = bytes;
    }

    pub fn push_time(&mut self, now: Timestamp) {
        self.push(now as usize, &[]);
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
