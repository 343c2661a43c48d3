//! One range of a table's hashes: an arena of entries, and four-byte slots that index it.
//!
//! All hashes in a segment share their first `depth` bits. A slot holds the next 16 (its tag) above the entry's
//! offset. Slots are probed linearly and kept in order of tag, so a miss stops early, `SCAN` reads them in
//! order, and resizing them needs no hashing. They never wrap around: a run may pass the last home, and the
//! last slot is always `EMPTY`.

use super::arena::{Arena, Entry, MAX_BYTES};
use crate::bytes::same_bytes;
use crate::prefetch::prefetch;

const EMPTY: u32 = u32::MAX;
const MAX_ENTRIES: usize = 1024;

/// How many slots are compared at once.
const GROUP: usize = 8;

/// Room for runs to pass the last home without a reallocation.
const OVERFLOW: usize = 8;

#[derive(Clone)]
pub struct Segment {
    slots: Vec<u32>,
    /// How many slots a tag can map to.
    homes: u16,
    length: u16,
    pub depth: u32,
    pub arena: Arena,
    /// The lowest hash in the range.
    pub start: u64,
}

#[inline]
fn offset_of(slot: u32) -> usize {
    (slot & 0xffff) as usize
}

impl Segment {
    pub fn new() -> Self {
        Self::build(0, 0, Arena::default(), &[])
    }

    /// `slots` are in order of tag, without gaps.
    fn build(start: u64, depth: u32, arena: Arena, slots: &[u32]) -> Self {
        let mut segment =
            Self { slots: Vec::new(), homes: 0, length: slots.len() as u16, depth, arena, start };
        segment.spread(slots);
        segment
    }

    /// Lays `slots` out afresh, at most seven eighths full, in one of four sizes for each doubling, as
    /// allocators round to those.
    fn spread(&mut self, slots: &[u32]) {
        let least = self.len() + self.len() / 7 + 8 + OVERFLOW;
        let size = least.next_multiple_of((1 << least.ilog2()) / 4);
        let overflow = OVERFLOW + size / 128;
        self.homes = (size - overflow) as u16;
        let mut spread = vec![EMPTY; size];
        let mut next = 0;
        for &slot in slots {
            // Empty slots are common and unpredictable, so they are written too, without moving on.
            let index = if slot == EMPTY { next } else { next.max(self.home(slot >> 16)) };
            if index + 1 >= spread.len() {
                extend(&mut spread);
            }
            spread[index] = slot;
            next = index + usize::from(slot != EMPTY);
        }
        self.slots = spread;
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.length.into()
    }

    #[inline]
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        size_of::<usize>() + size_of::<Self>() + self.slots.len() * size_of::<u32>() + self.arena.heap_bytes()
    }

    /// Whether one more entry might not fit.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.must_split() || self.arena.is_exhausted()
    }

    /// Otherwise a rebuild makes room.
    #[inline]
    pub fn must_split(&self) -> bool {
        self.len() >= MAX_ENTRIES || self.arena.live_bytes() >= MAX_BYTES
    }

    /// Whether the segment, with `other`, is far enough from splitting to be merged.
    #[inline]
    pub fn is_sparse_with(&self, other: Option<&Self>) -> bool {
        let (length, bytes) = other.map_or((0, 0), |other| (other.len(), other.arena.live_bytes()));
        self.len() + length <= MAX_ENTRIES * 3 / 8 && self.arena.live_bytes() + bytes <= MAX_BYTES * 3 / 8
    }

    #[inline]
    fn tag(&self, hash: u64) -> u32 {
        (hash << self.depth >> 48) as u32
    }

    #[inline]
    fn home(&self, tag: u32) -> usize {
        ((tag * u32::from(self.homes)) >> 16) as usize
    }

    /// The first slot at or after the tag's home that is empty or has no lower tag.
    #[inline]
    fn seek(&self, tag: u32) -> usize {
        let mut index = self.home(tag);
        // From the home on, lower tags come before all else, so counting them needs no branch.
        while let Some(group) = self.slots[index..].first_chunk::<GROUP>() {
            let lower = group.iter().map(|&slot| u32::from(slot < tag << 16)).sum::<u32>() as usize;
            index += lower;
            if lower < GROUP {
                return index;
            }
        }
        while self.slots[index] < tag << 16 {
            index += 1;
        }
        index
    }

    /// The key's slot and value, or else the slot where it belongs.
    #[inline(always)]
    pub fn find(&self, hash: u64, key: &[u8]) -> Result<(usize, &[u8]), usize> {
        self.find_from(self.seek(self.tag(hash)), hash, key)
    }

    #[inline(always)]
    pub fn find_from(&self, mut index: usize, hash: u64, key: &[u8]) -> Result<(usize, &[u8]), usize> {
        let tag = self.tag(hash);
        loop {
            let slot = self.slots[index];
            if slot >> 16 != tag || slot == EMPTY {
                return Err(index);
            }
            let (found, value) = self.arena.get(offset_of(slot));
            if same_bytes(found, key) {
                return Ok((index, value));
            }
            index += 1;
        }
    }

    #[inline]
    pub fn prefetch_slot(&self, hash: u64) {
        prefetch(self.slots.as_ptr().wrapping_add(self.home(self.tag(hash))));
    }

    /// Returns the slot for [`Self::find_from`].
    #[inline]
    pub fn prefetch_entry(&self, hash: u64) -> usize {
        let tag = self.tag(hash);
        let index = self.seek(tag);
        if self.slots[index] >> 16 == tag {
            prefetch(self.arena.address(offset_of(self.slots[index])));
        }
        index
    }

    /// The entry in a slot, if there is such a slot and it is in use.
    #[inline]
    pub fn entry(&self, index: usize) -> Option<Entry<'_>> {
        let slot = *self.slots.get(index).filter(|slot| **slot != EMPTY)?;
        Some(self.arena.get(offset_of(slot)))
    }

    /// Adds or replaces, and says whether the key is new. The segment must not be full.
    #[inline]
    pub fn insert(&mut self, hash: u64, key: &[u8], value: &[u8]) -> bool {
        let tag = self.tag(hash) << 16;
        match self.find(hash, key) {
            Ok((index, _)) => {
                let offset = offset_of(self.slots[index]);
                if !self.arena.overwrite(offset, value) {
                    self.arena.remove(offset);
                    self.slots[index] = tag | u32::from(self.arena.push(key, value));
                }
                self.tidy();
                false
            }
            Err(index) => {
                let slot = tag | u32::from(self.arena.push(key, value));
                self.insert_slot(index, slot);
                true
            }
        }
    }

    fn insert_slot(&mut self, index: usize, slot: u32) {
        let run = &mut self.slots[index..];
        if run[0] != EMPTY {
            let is_full = |group: &&[u32; GROUP]| !group.contains(&EMPTY);
            let skipped = GROUP * run.as_chunks().0.iter().take_while(is_full).count();
            let length = skipped + run[skipped..].iter().take_while(|slot| **slot != EMPTY).count();
            run.copy_within(..length, 1);
        }
        run[0] = slot;
        if self.slots.last() != Some(&EMPTY) {
            extend(&mut self.slots);
        }
        self.length += 1;
        if self.length > self.homes - self.homes / 11 {
            let slots = std::mem::take(&mut self.slots);
            self.spread(&slots);
        }
    }

    pub fn remove(&mut self, mut index: usize) {
        self.arena.remove(offset_of(self.slots[index]));
        loop {
            let next = self.slots[index + 1];
            if next == EMPTY || self.home(next >> 16) > index {
                break;
            }
            self.slots[index] = next;
            index += 1;
        }
        self.slots[index] = EMPTY;
        self.length -= 1;
        self.tidy();
    }

    #[inline]
    fn tidy(&mut self) {
        if self.arena.is_wasteful() || self.length + 8 < self.homes / 4 {
            self.rebuild();
        }
    }

    fn used_slots(&self) -> impl Iterator<Item = u32> {
        self.slots.iter().copied().filter(|slot| *slot != EMPTY)
    }

    /// Gives back the memory of removed entries.
    pub fn rebuild(&mut self) {
        let mut builder = Builder::new(self.len());
        self.used_slots().for_each(|slot| builder.copy(self, slot, slot >> 16));
        *self = builder.finish(self.start, self.depth);
    }

    /// The lower and upper halves of the range.
    pub fn split(&self, hash: impl Fn(&[u8]) -> u64) -> [Self; 2] {
        let depth = self.depth + 1;
        [0, 1].map(|half| {
            let mut builder = Builder::new(self.len());
            for slot in self.used_slots().filter(|slot| slot >> 31 == half) {
                let (key, _) = self.arena.get(offset_of(slot));
                builder.copy(self, slot, (hash(key) << depth >> 48) as u32);
            }
            builder.finish(self.start | u64::from(half) << (64 - depth), depth)
        })
    }

    /// Undoes a split.
    pub fn merge(lower: &Self, upper: &Self) -> Self {
        let mut builder = Builder::new(lower.len() + upper.len());
        lower.used_slots().for_each(|slot| builder.copy(lower, slot, slot >> 17));
        upper.used_slots().for_each(|slot| builder.copy(upper, slot, 0x8000 | slot >> 17));
        builder.finish(lower.start, lower.depth - 1)
    }

    /// Visits entries in order from the hash `from` until `budget` is spent, never parting equal tags. Returns
    /// the hash to go on from, which wraps to zero after the table's last segment.
    pub fn scan<'a>(&'a self, from: u64, budget: &mut usize, visit: &mut dyn FnMut(Entry<'a>)) -> u64 {
        let mut last_tag = None;
        for &slot in self.slots[self.seek(self.tag(from))..].iter().filter(|slot| **slot != EMPTY) {
            let tag = slot >> 16;
            if *budget == 0 && last_tag != Some(tag) {
                return self.start | u64::from(tag) << (48 - self.depth);
            }
            visit(self.arena.get(offset_of(slot)));
            *budget = budget.saturating_sub(1);
            last_tag = Some(tag);
        }
        (self.start | u64::MAX >> self.depth).wrapping_add(1)
    }
}

#[cold]
fn extend(slots: &mut Vec<u32>) {
    slots.reserve_exact(OVERFLOW);
    slots.extend([EMPTY; OVERFLOW]);
}

/// Makes a segment from the entries of others.
struct Builder {
    arena: Arena,
    slots: Vec<u32>,
}

impl Builder {
    fn new(entries: usize) -> Self {
        Self { arena: Arena::default(), slots: Vec::with_capacity(entries) }
    }

    /// Entries arrive in the order of their old tags, so only those that shared one can be out of order.
    #[inline]
    fn copy(&mut self, source: &Segment, slot: u32, tag: u32) {
        let mut index = self.slots.len();
        self.slots.push(tag << 16 | u32::from(self.arena.push_from(&source.arena, offset_of(slot))));
        while index > 0 && self.slots[index - 1] >> 16 > tag {
            self.slots.swap(index - 1, index);
            index -= 1;
        }
    }

    fn finish(self, start: u64, depth: u32) -> Segment {
        Segment::build(start, depth, self.arena, &self.slots)
    }
}
