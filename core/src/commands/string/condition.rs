//! The conditions of `SET`, `MSETEX` and `DELEX`.

use crate::commands::prelude::*;
use crate::context::OpenKey;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition<'a> {
    Always,
    Missing,
    Exists,
    /// `IFEQ`, `IFNE`, `IFDEQ` and `IFDNE`.
    Compare {
        operand: &'a [u8],
        by_digest: bool,
        equal: bool,
    },
}

/// The reply to `DIGEST`: XXH3, in hexadecimal.
pub fn digest(value: &[u8]) -> [u8; 16] {
    let hash = xxhash_rust::xxh3::xxh3_64(value);
    std::array::from_fn(|place| b"0123456789abcdef"[(hash >> (60 - 4 * place)) as usize % 16])
}

impl<'a> Condition<'a> {
    pub fn comparing(option: &[u8], operand: &'a [u8]) -> Option<Self> {
        let (by_digest, equal) = match option {
            b"ifeq" => (false, true),
            b"ifne" => (false, false),
            b"ifdeq" => (true, true),
            b"ifdne" => (true, false),
            _ => return None,
        };
        Some(Self::Compare { operand, by_digest, equal })
    }

    /// An option may be repeated, but not mixed with another.
    pub fn choose(&mut self, new: Self) -> Result<()> {
        let option = |condition| match condition {
            Self::Compare { by_digest, equal, .. } => Self::Compare { operand: b"", by_digest, equal },
            other => other,
        };
        if *self != Self::Always && option(*self) != option(new) {
            return Err(Error::SYNTAX);
        }
        *self = new;
        Ok(())
    }

    #[inline(always)]
    pub fn holds(self, key: &OpenKey) -> Result<bool> {
        match self {
            Self::Always => Ok(true),
            Self::Missing => Ok(!key.exists()),
            Self::Exists => Ok(key.exists()),
            Self::Compare { operand, by_digest, equal } => {
                Ok(Self::is_equal(key, operand, by_digest)? == equal)
            }
        }
    }

    fn is_equal(key: &OpenKey, operand: &[u8], by_digest: bool) -> Result<bool> {
        Ok(match key.string()? {
            None => false,
            Some(_) if by_digest && operand.len() != 16 => {
                return Err(Error::new("ERR must be exactly 16 hexadecimal characters"));
            }
            Some(value) if by_digest => digest(&value).eq_ignore_ascii_case(operand),
            Some(value) => *value == *operand,
        })
    }
}
