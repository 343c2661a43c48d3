//! A whole reply as an owned tree, for Rust callers.

use super::{Item, Reader};
use crate::Error;

/// A reply, in RESP3's types.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    Null,
    Integer(i64),
    Double(f64),
    Boolean(bool),
    /// A string. Verbatim text and big numbers come as strings too.
    Bytes(Vec<u8>),
    /// A short answer such as `OK`.
    Status(String),
    /// An error inside an aggregate, such as the reply to `EXEC`.
    Error(Error),
    /// An array, a set or a pushed message.
    Array(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

impl Value {
    /// Reads the next whole reply.
    pub fn read(reader: &mut Reader<'_>) -> Option<Self> {
        Some(match reader.next()? {
            Item::Null => Self::Null,
            Item::Integer(value) => Self::Integer(value),
            Item::Double(value) => Self::Double(value),
            Item::Boolean(value) => Self::Boolean(value),
            Item::Bulk(text) | Item::BigNumber(text) | Item::Verbatim { text, .. } => {
                Self::Bytes(text.to_vec())
            }
            Item::Status(text) => Self::Status(String::from_utf8_lossy(text).into_owned()),
            Item::Error(text) => Self::Error(Error::from_text(text)),
            Item::Array(length) | Item::Set(length) | Item::Push(length) => {
                Self::Array((0..length).map(|_| Self::read(reader)).collect::<Option<_>>()?)
            }
            Item::Map(pairs) => Self::Map(
                (0..pairs).map(|_| Self::read(reader).zip(Self::read(reader))).collect::<Option<_>>()?,
            ),
        })
    }

    pub fn ok() -> Self {
        Self::Status("OK".into())
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl<T: Into<Self>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        Self::Array(items.map(Into::into).into())
    }
}
