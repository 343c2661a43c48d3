//! From the hash of a member to the leaf that holds it, in eight bytes a member.
//!
//! The hashes are divided among segments by their leading bits, and one segment splits at a time (linear
//! hashing), so neither growth nor a snapshot copies more than a few kilobytes at once. A segment is an array
//! with gaps, in order of hash: each slot lies at its home or after it, with no gap between the two. That order
//! does not depend on any size, which makes a hash the cursor of a scan.

use triomphe::Arc;

use super::leaves::LeafId;
use crate::allocator::rounded;

/// The mean number of slots in a segment at which one more is made.
const SEGMENT_SLOTS: usize = 256;
/// Gaps after the last home, for the slots that are pushed past it.
const TAIL: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u64);

impl Slot {
    /// Greater than any real slot, so that a gap ends a search.
    const GAP: Self = Self(u64::MAX);

    #[inline]
    pub fn new(hash: u32, leaf: LeafId) -> Self {
        Self(u64::from(hash) << 32 | u64::from(leaf))
    }

    #[inline]
    pub fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub fn leaf(self) -> LeafId {
        self.0 as LeafId
    }
}

#[derive(Clone)]
pub struct Index {
    /// A segment's number is the leading bits of its hashes, reversed.
    segments: Vec<Arc<Segment>>,
    len: usize,
    slot_bytes: usize,
}

impl Index {
    pub fn from_slots(mut slots: Vec<Slot>) -> Self {
        slots.sort_unstable();
        let count = slots.len().div_ceil(SEGMENT_SLOTS).next_power_of_two();
        let depth = count.ilog2();
        let segments: Vec<_> = (0..count as u32)
            .map(|number| {
                let lowest = u64::from(number.reverse_bits());
                let [start, end] = [lowest, lowest + (1 << (32 - depth))]
                    .map(|limit| slots.partition_point(|slot| u64::from(slot.hash()) < limit));
                Arc::new(Segment::new(depth, &slots[start..end]))
            })
            .collect();
        let slot_bytes = segments.iter().map(|segment| segment.slot_bytes()).sum();
        Self { segments, len: slots.len(), slot_bytes }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_bytes(&self) -> usize {
        self.slot_bytes + self.segments.len() * (size_of::<Segment>() + 2 * size_of::<usize>())
    }

    #[inline]
    fn number_of(&self, hash: u32) -> usize {
        let mask = self.segments.len().next_power_of_two() - 1;
        let number = hash.reverse_bits() as usize & mask;
        if number < self.segments.len() { number } else { number & mask >> 1 }
    }

    /// The leaves that hold a member with this hash.
    #[inline]
    pub fn leaves_of(&self, hash: u32) -> impl Iterator<Item = LeafId> {
        let segment = &self.segments[self.number_of(hash)];
        let slots = segment.slots[segment.seek(hash)..].iter();
        slots.take_while(move |slot| slot.hash() == hash && **slot != Slot::GAP).map(|slot| slot.leaf())
    }

    pub fn insert(&mut self, slot: Slot) {
        self.edit(slot, Segment::insert);
        self.len += 1;
        if self.len > self.segments.len() * SEGMENT_SLOTS {
            self.split_segment();
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        self.edit(slot, Segment::remove);
        self.len -= 1;
        if self.segments.len() > 1 && self.len < self.segments.len() * SEGMENT_SLOTS / 4 {
            self.join_segments();
        }
    }

    pub fn relocate(&mut self, slot: Slot, leaf: LeafId) {
        self.edit(slot, |segment, slot| {
            let position = segment.position_of(slot);
            segment.slots[position] = Slot::new(slot.hash(), leaf);
        });
    }

    #[inline]
    fn edit(&mut self, slot: Slot, change: impl FnOnce(&mut Segment, Slot)) {
        let number = self.number_of(slot.hash());
        let segment = Arc::make_mut(&mut self.segments[number]);
        self.slot_bytes -= segment.slot_bytes();
        change(segment, slot);
        self.slot_bytes += segment.slot_bytes();
    }

    /// The segment from which segment `number` splits.
    fn parent_of(number: usize) -> usize {
        number - (1 << number.ilog2())
    }

    #[cold]
    fn split_segment(&mut self) {
        let parent = Self::parent_of(self.segments.len());
        let (depth, slots) = (self.segments[parent].depth, self.segments[parent].occupied());
        let (low, high) = slots.split_at(slots.partition_point(|slot| slot.hash() << depth >> 31 == 0));
        self.replace(parent, Segment::new(depth + 1, low));
        let high = Segment::new(depth + 1, high);
        self.slot_bytes += high.slot_bytes();
        self.segments.push(Arc::new(high));
    }

    #[cold]
    fn join_segments(&mut self) {
        let Some(high) = self.segments.pop() else { return };
        self.slot_bytes -= high.slot_bytes();
        let parent = Self::parent_of(self.segments.len());
        let slots = [self.segments[parent].occupied(), high.occupied()].concat();
        self.replace(parent, Segment::new(high.depth - 1, &slots));
    }

    fn replace(&mut self, number: usize, segment: Segment) {
        self.slot_bytes = self.slot_bytes + segment.slot_bytes() - self.segments[number].slot_bytes();
        self.segments[number] = Arc::new(segment);
    }

    /// About `count` slots from the hash `cursor` on, and the hash to go on from, or 0 at the end.
    /// Slots with equal hashes are never parted.
    pub fn scan(&self, mut cursor: u32, count: usize) -> (Vec<Slot>, u32) {
        let mut found: Vec<Slot> = Vec::new();
        loop {
            let segment = &self.segments[self.number_of(cursor)];
            for &slot in segment.slots[segment.seek(cursor)..].iter().filter(|slot| **slot != Slot::GAP) {
                if found.len() >= count && found.last().is_some_and(|last| last.hash() != slot.hash()) {
                    return (found, slot.hash());
                }
                found.push(slot);
            }
            cursor = (cursor | u32::MAX >> segment.depth).wrapping_add(1);
            if cursor == 0 {
                return (found, 0);
            }
        }
    }
}

#[derive(Clone)]
struct Segment {
    /// The last one is always a gap.
    slots: Box<[Slot]>,
    homes: usize,
    len: usize,
    /// How many leading bits the hashes here share.
    depth: u32,
}

impl Segment {
    /// Starts at most four fifths full.
    fn new(depth: u32, sorted: &[Slot]) -> Self {
        let homes = rounded((sorted.len() * 5 / 4 + 2 * TAIL) * size_of::<Slot>()) / size_of::<Slot>() - TAIL;
        let mut segment = Self { slots: Box::default(), homes, len: sorted.len(), depth };
        let mut slots = vec![Slot::GAP; homes + TAIL];
        let mut next = 0;
        for &slot in sorted {
            let position = segment.home(slot.hash()).max(next);
            next = position + 1;
            if next + 1 >= slots.len() {
                slots.reserve_exact(TAIL);
                slots.extend([Slot::GAP; TAIL]);
            }
            slots[position] = slot;
        }
        segment.slots = slots.into_boxed_slice();
        segment
    }

    fn slot_bytes(&self) -> usize {
        size_of_val(&*self.slots)
    }

    fn occupied(&self) -> Vec<Slot> {
        let mut slots = self.slots.to_vec();
        slots.retain(|slot| *slot != Slot::GAP);
        slots
    }

    #[cold]
    fn resize(&mut self) {
        *self = Self::new(self.depth, &self.occupied());
    }

    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash << self.depth) * self.homes as u64) >> 32) as usize
    }

    /// Where the slots with this hash begin, or would.
    #[inline]
    fn seek(&self, hash: u32) -> usize {
        let mut position = self.home(hash);
        while self.slots[position].hash() < hash {
            position += 1;
        }
        position
    }

    #[inline]
    fn position_of(&self, slot: Slot) -> usize {
        let mut position = self.home(slot.hash());
        while self.slots[position] != slot {
            position += 1;
        }
        position
    }

    fn insert(&mut self, mut slot: Slot) {
        let mut position = self.seek(slot.hash());
        while slot != Slot::GAP {
            slot = std::mem::replace(&mut self.slots[position], slot);
            position += 1;
        }
        self.len += 1;
        if position == self.slots.len() || self.len * 20 > self.homes * 17 {
            self.resize();
        }
    }

    fn remove(&mut self, slot: Slot) {
        let mut position = self.position_of(slot);
        loop {
            let next = self.slots[position + 1];
            if next == Slot::GAP || self.home(next.hash()) > position {
                break;
            }
            self.slots[position] = next;
            position += 1;
        }
        self.slots[position] = Slot::GAP;
        self.len -= 1;
        if (self.len + TAIL) * 3 < self.homes {
            self.resize();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Index, Slot};

    #[test]
    fn equal_and_extreme_hashes_are_found_and_scanned_together() {
        let mut index = Index::from_slots(Vec::new());
        let slots = || (0..400).flat_map(|leaf| [0, 1 << 31, u32::MAX].map(|hash| Slot::new(hash, leaf)));
        slots().for_each(|slot| index.insert(slot));
        for (hash, next) in [(0, 1 << 31), (1 << 31, u32::MAX), (u32::MAX, 0)] {
            assert_eq!(index.leaves_of(hash).count(), 400);
            let (found, cursor) = index.scan(hash, 1);
            assert_eq!((found.len(), cursor), (400, next));
        }
        slots().for_each(|slot| index.remove(slot));
        assert!(index.scan(0, 10).0.is_empty());
    }
}
