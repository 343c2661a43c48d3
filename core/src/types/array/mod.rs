//! The array: strings at any 64-bit indices, with memory only for those that are set.
//!
//! An index is the number of a slice, one of that slice's 64 leaves, and one of that leaf's 64 places. No slice or
//! leaf is empty. Clones share both, so a change after a snapshot copies at most 64 pointers and 64 values.

mod ring;
mod slots;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use slots::{SLOTS, Slots};
use triomphe::Arc;

/// The greatest index, so that an array's span fits in 64 bits.
pub const MAX_INDEX: u64 = u64::MAX - 1;

/// How many indices a slice covers.
pub const SLICE_SIZE: u64 = SLOTS * SLOTS;

const INLINE: usize = 22;

#[derive(Clone)]
enum Value {
    Inline(u8, [u8; INLINE]),
    Shared(Arc<[u8]>),
}

impl Default for Value {
    fn default() -> Self {
        Self::Inline(0, [0; INLINE])
    }
}

impl Value {
    fn new(bytes: &[u8]) -> Self {
        let mut inline = [0; INLINE];
        let Some(start) = inline.get_mut(..bytes.len()) else { return Self::Shared(bytes.into()) };
        start.copy_from_slice(bytes);
        Self::Inline(bytes.len() as u8, inline)
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Inline(len, bytes) => &bytes[..usize::from(*len)],
            Self::Shared(bytes) => bytes,
        }
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline(..) => 0,
            Self::Shared(bytes) => size_of::<usize>() + bytes.len(),
        }
    }
}

type Leaf = Slots<Value>;
type Slice = Slots<Arc<Leaf>>;

/// A leaf or a slice, with its reference count and the pointer to it.
const SLOTS_BYTES: usize = size_of::<Leaf>() + 2 * size_of::<usize>();

#[derive(Clone, Default)]
pub struct Array(Box<Parts>);

#[derive(Clone, Default)]
struct Parts {
    slices: BTreeMap<u64, Arc<Slice>>,
    leaves: usize,
    len: usize,
    /// What the values that are too long to lie in their leaves take.
    shared_bytes: usize,
    cursor: u64,
}

impl Array {
    #[inline]
    pub fn get(&self, index: u64) -> Option<&[u8]> {
        let leaf = self.0.slices.get(&(index / SLICE_SIZE))?.get(index / SLOTS % SLOTS)?;
        leaf.get(index % SLOTS).map(Value::bytes)
    }

    /// Says whether `index`, which is at most [`MAX_INDEX`], was empty.
    pub fn set(&mut self, index: u64, bytes: &[u8]) -> bool {
        debug_assert!(index <= MAX_INDEX);
        let parts = &mut *self.0;
        let slice = Arc::make_mut(parts.slices.entry(index / SLICE_SIZE).or_default());
        let (leaf, new_leaf) = slice.get_or_create(index / SLOTS % SLOTS);
        let (value, new) = Arc::make_mut(leaf).get_or_create(index % SLOTS);
        parts.leaves += usize::from(new_leaf);
        parts.len += usize::from(new);
        if let Value::Shared(shared) = value
            && let Some(old) = Arc::get_mut(shared).filter(|old| old.len() == bytes.len())
        {
            old.copy_from_slice(bytes);
        } else {
            parts.shared_bytes -= value.heap_bytes();
            *value = Value::new(bytes);
            parts.shared_bytes += value.heap_bytes();
        }
        new
    }

    /// Empties the indices from `first` to `last`, and returns how many were set.
    pub fn remove(&mut self, mut first: u64, last: u64) -> usize {
        let before = self.0.len;
        while let Some(index) = self.first_index(first, last) {
            let leaf_end = last.min(index | (SLOTS - 1));
            self.0.remove_within_leaf(index, leaf_end);
            if leaf_end == last {
                break;
            }
            first = leaf_end + 1;
        }
        before - self.0.len
    }

    fn first_index(&self, first: u64, last: u64) -> Option<u64> {
        if first == last { self.get(first).map(|_| first) } else { Some(self.range(first, last).next()?.0) }
    }

    /// The greatest index that is set, plus one.
    pub fn span(&self) -> u64 {
        self.range(0, MAX_INDEX).next_back().map_or(0, |(index, _)| index + 1)
    }

    /// The values from `first` to `last`, which must not be less, with their indices.
    pub fn range(&self, first: u64, last: u64) -> impl DoubleEndedIterator<Item = (u64, &[u8])> {
        self.leaves(first, last).flatten().map(|(index, value)| (index, value.bytes()))
    }

    /// How many indices are set from `first` to `last`, which must not be less.
    pub fn count(&self, first: u64, last: u64) -> usize {
        self.leaves(first, last).map(Iterator::count).sum()
    }

    fn leaves(&self, first: u64, last: u64) -> impl DoubleEndedIterator<Item = slots::Range<'_, Value>> {
        (self.0.slices.range(first / SLICE_SIZE..=last / SLICE_SIZE))
            .flat_map(move |(number, slice)| slice.range(number * SLOTS, first / SLOTS, last / SLOTS))
            .map(move |(number, leaf)| leaf.range(number * SLOTS, first, last))
    }

    /// The numbers of the slices that hold a value.
    pub fn slices(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
        self.0.slices.keys().copied()
    }

    /// The index after the latest insertion. It is one past [`MAX_INDEX`] when nothing more can be inserted.
    pub fn cursor(&self) -> u64 {
        self.0.cursor
    }

    pub fn seek(&mut self, cursor: u64) {
        self.0.cursor = cursor;
    }
}

impl Parts {
    fn remove_within_leaf(&mut self, first: u64, last: u64) {
        let (number, leaf_place) = (first / SLICE_SIZE, first / SLOTS % SLOTS);
        let Some(slice) = self.slices.get_mut(&number).map(Arc::make_mut) else { return };
        let Some(leaf) = slice.get_mut(leaf_place) else { return };
        let mut removed = 0;
        for (_, value) in leaf.range(0, first % SLOTS, last % SLOTS) {
            self.shared_bytes -= value.heap_bytes();
            removed += 1;
        }
        self.len -= removed;
        if removed < leaf.len() {
            let leaf = Arc::make_mut(leaf);
            for index in (first..=last).rev() {
                leaf.remove(index % SLOTS);
            }
            return;
        }
        slice.remove(leaf_place);
        self.leaves -= 1;
        if slice.len() == 0 {
            self.slices.remove(&number);
        }
    }
}

impl super::Collection for Array {
    fn len(&self) -> usize {
        self.0.len
    }

    fn heap_bytes(&self) -> usize {
        let Parts { slices, leaves, len, shared_bytes, .. } = &*self.0;
        // A slice also has its number in a tree whose nodes are about half full.
        let slice_bytes = SLOTS_BYTES + 3 * size_of::<u64>();
        size_of::<Parts>()
            + slices.len() * slice_bytes
            + leaves * SLOTS_BYTES
            + len * size_of::<Value>()
            + shared_bytes
    }

    fn encoding(&self) -> &'static str {
        "sliced-array"
    }
}
