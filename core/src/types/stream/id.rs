//! Entry IDs: their order and their text.

use std::ops::Deref;

/// A time in milliseconds, and a sequence number among the entries of that time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub time: u64,
    pub sequence: u64,
}

impl StreamId {
    /// `0-0`, which no entry can have.
    pub const MIN: Self = Self::new(0, 0);
    pub const MAX: Self = Self::new(u64::MAX, u64::MAX);

    pub const fn new(time: u64, sequence: u64) -> Self {
        Self { time, sequence }
    }

    pub fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    /// The form `time-sequence`, without allocating.
    pub fn text(self) -> IdText {
        let mut text = IdText { bytes: [b'-'; _], len: 0 };
        let mut digits = itoa::Buffer::new();
        let time = digits.format(self.time).as_bytes();
        text.bytes[..time.len()].copy_from_slice(time);
        let start = time.len() + 1;
        let sequence = digits.format(self.sequence).as_bytes();
        text.len = start + sequence.len();
        text.bytes[start..text.len].copy_from_slice(sequence);
        text
    }
}

impl From<StreamId> for u128 {
    fn from(id: StreamId) -> Self {
        Self::from(id.time) << 64 | Self::from(id.sequence)
    }
}

impl From<u128> for StreamId {
    fn from(bits: u128) -> Self {
        Self::new((bits >> 64) as u64, bits as u64)
    }
}

/// An ID as text: two numbers of up to 20 digits around a dash.
pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl Deref for IdText {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
