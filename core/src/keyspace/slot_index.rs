//! Finding the keys of one slot of a cluster, for four bytes a key.
//!
//! Each shard lists its keys in groups of 64 slots. A mark is a key's slot and enough of its hash to find it in the
//! table, so it stays true when the entry moves. Adding and removing a key both only append a mark; a group cancels
//! them against each other when it is read, or when a third of it is removals.

use super::{Key, Locked, SHARD_BITS, SHARDS};
use crate::cluster::{SLOTS, Slot, slot_of};

const SLOT_BITS: u32 = 6;
/// With the shard's they are more than a segment's longest prefix, so a mark leads to one segment.
const HASH_BITS: u32 = 25;
const REMOVED: u32 = 1;

#[derive(Clone, Default)]
struct Group {
    marks: Vec<u32>,
    removals: usize,
}

impl Group {
    /// Leaves one mark for each key.
    fn settle(&mut self) {
        if std::mem::take(&mut self.removals) == 0 {
            return;
        }
        // This sort is quick on the part that it has sorted before. It puts a removal after its additions.
        #[allow(clippy::stable_sort_primitive)]
        self.marks.sort();
        let mut kept = 0;
        for index in 0..self.marks.len() {
            let mark = self.marks[index];
            self.marks[kept] = mark;
            kept = if mark & REMOVED == 0 { kept + 1 } else { kept - 1 };
        }
        self.marks.truncate(kept);
    }
}

/// Of database 0, the only one in a cluster. It has no groups until it has a key.
#[derive(Default)]
pub(super) struct SlotIndex(Vec<Group>);

impl SlotIndex {
    /// Returns how many bytes the index has grown by.
    #[inline(never)]
    pub(super) fn note(&mut self, key: Key<'_>, is_removed: bool) -> isize {
        let mut growth = 0;
        if self.0.is_empty() {
            self.0.resize(SLOTS >> SLOT_BITS, Group::default());
            growth = size_of_val(&*self.0) as isize;
        }
        let slot = slot_of(key.name);
        let group = &mut self.0[usize::from(slot >> SLOT_BITS)];
        let (capacity, hash) = (group.marks.capacity(), (key.hash << SHARD_BITS >> (64 - HASH_BITS)) as u32);
        if group.marks.len() == capacity {
            group.marks.reserve_exact(capacity / 2 + 4);
        }
        group.marks.push(u32::from(slot) << (32 - SLOT_BITS) | hash << 1 | u32::from(is_removed));
        group.removals += usize::from(is_removed);
        if group.removals * 3 >= group.marks.len() {
            group.settle();
            group.marks.shrink_to(group.marks.len() * 3);
        }
        growth + (group.marks.capacity() as isize - capacity as isize) * size_of::<u32>() as isize
    }

    fn marks(&mut self, slot: Slot) -> impl Iterator<Item = u32> {
        let group = self.0.get_mut(usize::from(slot >> SLOT_BITS)).map(|group| {
            group.settle();
            &group.marks[..]
        });
        let is_in_slot = move |mark: &u32| mark >> (32 - SLOT_BITS) == u32::from(slot) % (1 << SLOT_BITS);
        group.unwrap_or_default().iter().copied().filter(is_in_slot)
    }
}

impl Locked<'_> {
    fn marks(&mut self, shard: usize, slot: Slot) -> impl Iterator<Item = u32> {
        self.reach(shard);
        self.state(shard).slots.iter_mut().flat_map(move |index| index.marks(slot))
    }

    /// It needs the gate, and counts expired keys too.
    pub fn count_in_slot(&mut self, slot: Slot) -> usize {
        (0..SHARDS).map(|shard| self.marks(shard, slot).count()).sum()
    }

    /// The names of up to `most` keys, expired or not. It needs the gate.
    pub fn names_in_slot(&mut self, slot: Slot, most: usize) -> Vec<Box<[u8]>> {
        const UNKNOWN_BITS: u32 = 64 - SHARD_BITS - HASH_BITS;
        let mut names = Vec::new();
        for shard in 0..SHARDS {
            let mut marks: Vec<_> = self.marks(shard, slot).take(most.saturating_sub(names.len())).collect();
            // Keys that share a mark are all found at once.
            marks.sort_unstable();
            marks.dedup();
            for mark in marks {
                let known = (shard as u64) << HASH_BITS | u64::from(mark >> 1) & ((1 << HASH_BITS) - 1);
                let hashes = known << UNKNOWN_BITS..=known << UNKNOWN_BITS | ((1 << UNKNOWN_BITS) - 1);
                self.visit_hashes(0, &hashes, |view| {
                    names.extend((slot_of(view.name()) == slot).then(|| view.name().into()));
                });
            }
            if names.len() >= most {
                break;
            }
        }
        names.truncate(most);
        names
    }
}
