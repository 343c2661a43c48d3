//! Long strings that go from the keyspace to a socket without being copied into the reply.

use super::Reply;
use crate::keyspace::SharedString;

/// The strings that are missing from one RESP reply.
pub struct Loans {
    /// The length from which a loan is better than a copy, for this door.
    least: usize,
    /// Each with the place in the reply where it belongs, in order.
    strings: Vec<(usize, SharedString)>,
    bytes: usize,
}

impl Loans {
    pub fn new(least: usize) -> Self {
        Self { least, strings: Vec::new(), bytes: 0 }
    }

    /// The bytes of all the strings.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    #[inline]
    pub fn wants(&self, string: &[u8]) -> bool {
        string.len() >= self.least
    }

    /// Like [`Reply::bulk`], but the reply gets only what stands around the string.
    pub fn add(&mut self, reply: &mut Reply, string: SharedString) {
        self.bytes += string.as_bytes().len();
        _ = reply.header(b'$', string.as_bytes().len() as i64);
        self.strings.push((reply.len(), string));
        reply.bytes.extend_from_slice(b"\r\n");
    }

    pub fn take(&mut self) -> impl Iterator<Item = (usize, SharedString)> {
        self.bytes = 0;
        self.strings.drain(..)
    }
}
