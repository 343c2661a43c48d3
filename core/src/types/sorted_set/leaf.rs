//! A sorted run of entries in one allocation: the whole of a small set, or one leaf of a large one.
//!
//! ```text
//! count: u32 | size of the records: u32 | a slot for each entry | a record for each entry | spare room
//! ```
//!
//! A record is a score and then a member. A slot holds its record's offset in 24 bits, and a tag of 8 bits from
//! the member's hash, so a search by member reads the slots and about one record.

use std::ops::Range;

use super::Entry;
use crate::allocator::rounded;
use crate::prefetch::prefetch;

const CACHE_LINE: usize = 64;
const HEADER: usize = 8;
const SLOT: usize = 4;
const SCORE: usize = 8;

/// A leaf with several entries must stay within this size, for their offsets to fit in the slots.
pub const ADDRESSABLE_BYTES: usize = 1 << 24;

#[derive(Clone, Default)]
pub struct Leaf(Box<[u8]>);

impl Leaf {
    /// The bytes that an entry with this member adds to a leaf.
    #[inline]
    pub fn cost(member: &[u8]) -> usize {
        SLOT + SCORE + member.len()
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        let Some((header, rest)) = self.0.split_first_chunk::<HEADER>() else { return View::default() };
        let header = u64::from_le_bytes(*header);
        let (slots, rest) = rest.split_at(header as u32 as usize * SLOT);
        View { slots: slots.as_chunks().0, records: &rest[..(header >> 32) as usize] }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.first_chunk().map_or(0, |count| u32::from_le_bytes(*count) as usize)
    }

    /// Asks for the first `bytes` at once. A search in a cold leaf would wait for one line after another.
    #[inline]
    pub fn prefetch(&self, bytes: usize) {
        for line in self.0[..bytes.min(self.0.len())].chunks(CACHE_LINE) {
            prefetch(line.as_ptr());
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.len()
    }

    /// Inserts entries, each with its tag. The caller keeps the order.
    #[inline]
    pub fn insert<'a>(&mut self, position: usize, entries: impl Iterator<Item = (u8, Entry<'a>)> + Clone) {
        let (count, size) = entries
            .clone()
            .fold((0, 0), |(count, size), (_, entry)| (count + 1, size + SCORE + entry.member.len()));
        let mut offset = self.open_gap(position, count, size);
        let (slots, records) = self.parts_mut();
        for (slot, (tag, entry)) in slots[position..].iter_mut().zip(entries) {
            *slot = ((offset as u32) << 8 | u32::from(tag)).to_le_bytes();
            let record = &mut records[offset..][..SCORE + entry.member.len()];
            record[..SCORE].copy_from_slice(&entry.score.to_le_bytes());
            record[SCORE..].copy_from_slice(entry.member);
            offset += record.len();
        }
    }

    /// Makes room for `count` slots and `size` bytes of records, and returns the offset of the latter.
    fn open_gap(&mut self, position: usize, count: usize, size: usize) -> usize {
        let view = self.view();
        let (len, used, offset) = (view.len(), view.used_bytes(), view.offset(position));
        let (slot_gap, record_gap) = (HEADER + position * SLOT, HEADER + len * SLOT + offset);
        let (records, growth) = (view.records.len() + size, count * SLOT + size);
        if used + growth > self.0.len() {
            self.reallocate(used + growth);
        }
        self.0.copy_within(record_gap..used, record_gap + growth);
        self.0.copy_within(slot_gap..record_gap, slot_gap + count * SLOT);
        self.set_header(len + count, records);
        self.shift_offsets(position + count, size as u32);
        offset
    }

    pub fn remove(&mut self, positions: Range<usize>) {
        let view = self.view();
        if positions.len() == view.len() {
            *self = Self::default();
            return;
        }
        let (len, used) = (view.len(), view.used_bytes());
        let (start, end) = (view.offset(positions.start), view.offset(positions.end));
        let (records, first_record) = (view.records.len() - (end - start), HEADER + len * SLOT);
        let freed_slots = positions.len() * SLOT;
        self.0.copy_within(
            HEADER + positions.end * SLOT..first_record + start,
            HEADER + positions.start * SLOT,
        );
        self.0.copy_within(first_record + end..used, first_record + start - freed_slots);
        self.set_header(len - positions.len(), records);
        self.shift_offsets(positions.start, ((end - start) as u32).wrapping_neg());
        let used = used - freed_slots - (end - start);
        if used * 3 < self.0.len() * 2 && self.0.len() > 128 {
            self.reallocate(used);
        }
    }

    /// The caller keeps the order.
    #[inline]
    pub fn set_score(&mut self, position: usize, score: f64) {
        let offset = self.view().offset(position);
        self.parts_mut().1[offset..][..SCORE].copy_from_slice(&score.to_le_bytes());
    }

    #[inline]
    fn parts_mut(&mut self) -> (&mut [[u8; SLOT]], &mut [u8]) {
        let len = self.view().len();
        let (slots, records) = self.0[HEADER..].split_at_mut(len * SLOT);
        (slots.as_chunks_mut().0, records)
    }

    fn set_header(&mut self, len: usize, records: usize) {
        self.0[..HEADER].copy_from_slice(&((records as u64) << 32 | len as u64).to_le_bytes());
    }

    fn shift_offsets(&mut self, from: usize, change: u32) {
        for slot in &mut self.parts_mut().0[from..] {
            *slot = u32::from_le_bytes(*slot).wrapping_add(change << 8).to_le_bytes();
        }
    }

    fn reallocate(&mut self, needed: usize) {
        // What the allocator would waste is our room to grow.
        let capacity = rounded(needed);
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend_from_slice(&self.0[..self.0.len().min(capacity)]);
        bytes.resize(capacity, 0);
        self.0 = bytes.into_boxed_slice();
    }
}

/// A leaf, with its header decoded for reading.
#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    slots: &'a [[u8; SLOT]],
    records: &'a [u8],
}

impl<'a> View<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn used_bytes(self) -> usize {
        HEADER + self.len() * SLOT + self.records.len()
    }

    #[inline]
    fn offset(self, position: usize) -> usize {
        self.slots.get(position).map_or(self.records.len(), |slot| (u32::from_le_bytes(*slot) >> 8) as usize)
    }

    #[inline]
    pub fn get(self, position: usize) -> Entry<'a> {
        let record = &self.records[self.offset(position)..self.offset(position + 1)];
        let (score, member) = record.split_first_chunk().expect("a record starts with its score");
        Entry { score: f64::from_le_bytes(*score), member }
    }

    /// Entries in the form that [`Leaf::insert`] takes.
    pub fn tagged(self, positions: Range<usize>) -> impl Iterator<Item = (u8, Entry<'a>)> + Clone {
        positions.map(move |position| (self.slots[position][0], self.get(position)))
    }

    /// The first entry with this tag that `accept` takes.
    #[inline]
    pub fn find(self, tag: u8, mut accept: impl FnMut(Entry<'a>) -> bool) -> Option<(usize, f64)> {
        const GROUP: usize = 16;
        for (number, group) in self.slots.chunks(GROUP).enumerate() {
            // A whole group at once, with no branch, compiles to vector instructions.
            let mut matches = group.iter().enumerate().fold(0_u32, |matches, (lane, slot)| {
                matches | u32::from(u32::from_le_bytes(*slot) & 0xff == u32::from(tag)) << lane
            });
            while matches != 0 {
                let position = number * GROUP + matches.trailing_zeros() as usize;
                let entry = self.get(position);
                if accept(entry) {
                    return Some((position, entry.score));
                }
                matches &= matches - 1;
            }
        }
        None
    }

    /// How many entries come before the first that `is_before` refuses.
    #[inline]
    pub fn partition_point(self, is_before: impl Fn(Entry) -> bool) -> usize {
        let (mut start, mut size) = (0, self.len());
        while size > 1 {
            let half = size / 2;
            start = std::hint::select_unpredictable(is_before(self.get(start + half)), start + half, start);
            size -= half;
        }
        start + usize::from(size == 1 && is_before(self.get(start)))
    }

    /// Whether `entry` would be in order at `position`, between two neighbours in this leaf.
    #[inline]
    pub fn encloses(self, position: usize, entry: Entry) -> bool {
        (1..self.len() - 1).contains(&position)
            && self.get(position - 1).precedes(entry)
            && entry.precedes(self.get(position + 1))
    }
}
