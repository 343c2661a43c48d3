//! A set's members as text, whichever form holds them.

use std::ops::{Deref, Range};

use super::integers::Integers;
use crate::types::{packed, table};

/// A member's bytes. A set of integers has none to lend, so its members carry their digits.
#[derive(Clone, Copy)]
pub enum Member<'a> {
    Borrowed(&'a [u8]),
    Digits([u8; 20], u8),
}

impl From<i64> for Member<'_> {
    #[inline]
    fn from(value: i64) -> Self {
        let (mut digits, mut buffer) = ([0; 20], itoa::Buffer::new());
        let text = buffer.format(value).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self::Digits(digits, text.len() as u8)
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Digits(digits, length) => &digits[..usize::from(*length)],
        }
    }
}

impl AsRef<[u8]> for Member<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

pub struct Members<'a>(pub(super) Source<'a>);

pub(super) enum Source<'a> {
    Integers(&'a Integers, Range<usize>),
    Packed(packed::Elements<'a>),
    Table(table::Entries<'a>),
}

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline]
    fn next(&mut self) -> Option<Member<'a>> {
        match &mut self.0 {
            Source::Integers(integers, indexes) => indexes.next().map(|index| integers.get(index).into()),
            Source::Packed(elements) => elements.next().map(Member::Borrowed),
            Source::Table(entries) => entries.next().map(|(member, _)| Member::Borrowed(member)),
        }
    }

    fn nth(&mut self, skipped: usize) -> Option<Member<'a>> {
        match &mut self.0 {
            Source::Integers(_, indexes) => indexes.start = indexes.start.saturating_add(skipped),
            _ => self.take(skipped).for_each(drop),
        }
        self.next()
    }
}
