//! A segment's entries, end to end in at most 64 KB, so that 16 bits address one.
//!
//! An entry is its key's length, then its value's length if `HAS_VALUE` is set, then both. One too long for
//! that lives in an allocation of its own, which copies of the arena share, and leaves `SPILLED` and its number
//! here. Freed bytes are overwritten with `PADDING` until the segment is rebuilt.

use triomphe::Arc;

use crate::types::packed::capacity_for;

const HAS_VALUE: u8 = 0x80;
const SPILLED: u8 = 0x7f;
const PADDING: u8 = 0xff;
const SPILLED_SIZE: usize = 3;

/// The largest entry, with its lengths.
pub const MAX_ENTRY: usize = 2 + 126 + 255;

/// A key and its value.
pub type Entry<'a> = (&'a [u8], &'a [u8]);

struct Spilled {
    key_length: usize,
    bytes: Box<[u8]>,
}

impl Spilled {
    fn heap_bytes(&self) -> usize {
        size_of::<usize>() + size_of::<Self>() + self.bytes.len()
    }
}

#[derive(Clone, Default)]
pub struct Arena {
    bytes: Vec<u8>,
    spilled: Vec<Option<Arc<Spilled>>>,
    spilled_bytes: usize,
    padding: usize,
}

/// The bytes that an entry takes in the arena, unless it must be spilled.
#[inline]
fn inline_size(key: &[u8], value: &[u8]) -> Option<usize> {
    (key.len() < SPILLED.into() && value.len() <= u8::MAX.into())
        .then(|| 1 + usize::from(!value.is_empty()) + key.len() + value.len())
}

impl Arena {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(capacity_for(bytes)), ..Self::default() }
    }

    /// The offset of the next entry to be pushed.
    #[inline]
    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    pub fn live_bytes(&self) -> usize {
        self.bytes.len() - self.padding
    }

    /// Whether enough has been freed to pay for a rebuild.
    #[inline]
    pub fn is_wasteful(&self) -> bool {
        self.padding > 64 + self.bytes.len() / 3
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.spilled.capacity() * size_of::<usize>() + self.spilled_bytes
    }

    #[inline]
    pub fn address(&self, offset: usize) -> *const u8 {
        self.bytes.as_ptr().wrapping_add(offset)
    }

    /// The entry at `offset`, and the offset after it.
    #[inline(always)]
    pub fn get(&self, offset: usize) -> (Entry<'_>, usize) {
        let first = self.bytes[offset];
        if first < SPILLED {
            let end = offset + 1 + usize::from(first);
            ((&self.bytes[offset + 1..end], &[]), end)
        } else if first & HAS_VALUE == 0 {
            let spilled = self.spilled_at(offset);
            (spilled.bytes.split_at(spilled.key_length), offset + SPILLED_SIZE)
        } else {
            let key_length = usize::from(first & !HAS_VALUE);
            let end = offset + 2 + key_length + usize::from(self.bytes[offset + 1]);
            (self.bytes[offset + 2..end].split_at(key_length), end)
        }
    }

    /// The first entry at or after `offset`, and the offset after it.
    #[inline(always)]
    pub fn next(&self, mut offset: usize) -> Option<(Entry<'_>, usize)> {
        while *self.bytes.get(offset)? == PADDING {
            offset += 1;
        }
        Some(self.get(offset))
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        let Some(size) = inline_size(key, value) else {
            let bytes = [key, value].concat().into_boxed_slice();
            return self.push_spilled(Arc::new(Spilled { key_length: key.len(), bytes }));
        };
        self.reserve(size);
        if value.is_empty() {
            self.bytes.push(key.len() as u8);
            self.bytes.extend_from_slice(key);
        } else {
            self.bytes.extend_from_slice(&[key.len() as u8 | HAS_VALUE, value.len() as u8]);
            self.bytes.extend_from_slice(key);
            self.bytes.extend_from_slice(value);
        }
    }

    /// Pushes the entry that `source` has at `offset`.
    #[inline]
    pub fn push_from(&mut self, source: &Self, offset: usize) {
        if source.bytes[offset] == SPILLED {
            self.push_spilled(source.spilled_at(offset).clone());
        } else {
            let entry = &source.bytes[offset..source.get(offset).1];
            self.reserve(entry.len());
            self.bytes.extend_from_slice(entry);
        }
    }

    /// Changes a value where it lies, if the new one fits there.
    #[inline]
    pub fn overwrite(&mut self, offset: usize, value: &[u8]) -> bool {
        let ((_, old), end) = self.get(offset);
        let start = end.wrapping_sub(old.len());
        if self.bytes[offset] < HAS_VALUE || value.len() > old.len() {
            return old.is_empty() && value.is_empty();
        }
        self.bytes[offset + 1] = value.len() as u8;
        self.bytes[start..start + value.len()].copy_from_slice(value);
        if start + value.len() < end {
            self.pad(start + value.len(), end);
        }
        true
    }

    #[inline]
    pub fn remove(&mut self, offset: usize) {
        let end = self.get(offset).1;
        if self.bytes[offset] == SPILLED {
            self.spilled_bytes -= self.spilled_at(offset).heap_bytes();
            let number = self.spilled_number(offset);
            self.spilled[number] = None;
        }
        self.pad(offset, end);
    }

    fn pad(&mut self, start: usize, end: usize) {
        self.bytes[start..end].fill(PADDING);
        self.padding += end - start;
    }

    #[inline]
    fn reserve(&mut self, size: usize) {
        let length = self.bytes.len();
        if length + size > self.bytes.capacity() {
            self.bytes.reserve_exact(capacity_for((length + size).max(256)) - length);
        }
    }

    fn push_spilled(&mut self, spilled: Arc<Spilled>) {
        let [low, high] = (self.spilled.len() as u16).to_le_bytes();
        self.reserve(SPILLED_SIZE);
        self.bytes.extend_from_slice(&[SPILLED, low, high]);
        self.spilled_bytes += spilled.heap_bytes();
        self.spilled.push(Some(spilled));
    }

    fn spilled_number(&self, offset: usize) -> usize {
        u16::from_le_bytes([self.bytes[offset + 1], self.bytes[offset + 2]]).into()
    }

    fn spilled_at(&self, offset: usize) -> &Arc<Spilled> {
        self.spilled[self.spilled_number(offset)].as_ref().expect("a live entry keeps its allocation")
    }
}
