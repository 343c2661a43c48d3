//! A string value as its readers see it, whatever form it is stored in.

use std::ops::Deref;

use crate::text::parse_integer;

/// The longest string that is kept in atomic words and overwritten in place.
pub const SHORT_LIMIT: usize = 64;

/// Room for a copy of a short string.
pub type Scratch = [[u8; 8]; SHORT_LIMIT / 8];

/// The bytes of a string value: borrowed if it is long, copied out of its atomic words if it is short.
#[derive(Clone, Copy)]
pub enum Text<'a> {
    Borrowed(&'a [u8]),
    Copied { words: Scratch, length: usize },
}

impl Text<'_> {
    pub fn to_integer(&self) -> Option<i64> {
        parse_integer(self)
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Copied { words, length } => &words.as_flattened()[..*length],
        }
    }
}

impl AsRef<[u8]> for Text<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}
