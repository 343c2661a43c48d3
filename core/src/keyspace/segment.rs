//! A segment: a bounded hash table of entry pointers, with one writer and any number of lock-free readers.
//!
//! A bucket is one cache line of seven pointers and their hash tags. An entry lives in its home bucket or in one
//! after it; each bucket that it passed counts it, so a search stops at the first bucket that counts none.
//! Home buckets rise with the hash, which is what lets `SCAN` use a hash as its cursor.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::atomic as plain;

use triomphe::Arc;

use super::entry::{Entry, Header};
use super::text::same_bytes;
use super::{Key, SHARD_BITS};
use crate::clock::Timestamp;
use crate::prefetch::prefetch;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicPtr, AtomicU64};

const SLOTS: usize = 7;
const EACH_TAG: u64 = 0x0001_0101_0101_0101;
/// The eighth byte of the tags counts the entries that passed this bucket. At its maximum it stays there.
const PASSED_ONE: u64 = 1 << 56;
const PASSED_MAX: u64 = 0xff << 56;
/// Set in the pointer to an entry that has a deadline, or elements with deadlines.
const TIMED: usize = 1;
/// Set in the pointer to an entry that the capture under way has to pass over.
const CAPTURED: usize = 2;

#[repr(align(64))]
struct Bucket {
    tags: AtomicU64,
    entries: [AtomicPtr<Header>; SLOTS],
}

/// Where in its segment an entry is.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    bucket: usize,
    index: usize,
    pub entry: Entry<'a>,
    /// Whether the entry may have something that expires.
    pub timed: bool,
    pub captured: bool,
}

/// What only the writer uses.
struct Tally {
    len: plain::AtomicUsize,
    /// Nothing here expires before this time.
    earliest: plain::AtomicU64,
}

/// Clones share the buckets. Entries are owned by the table, and outlive any reference to their segment.
#[derive(Clone)]
pub struct Segment {
    buckets: Arc<[Bucket]>,
    /// How many leading bits all hashes here have in common.
    pub prefix_bits: u32,
    tally: Arc<Tally>,
}

/// The high bit of each byte of `tags` that equals `tag`, and maybe of bytes after such a one.
#[inline(always)]
fn matches(tags: u64, tag: u8) -> u64 {
    let difference = tags ^ (EACH_TAG * u64::from(tag));
    difference.wrapping_sub(EACH_TAG) & !difference & (EACH_TAG << 7)
}

/// Twice the entries that a bucket holds on average, at most. Where memory hardly matters, few leave their homes.
#[inline]
fn fullest_halves(len: usize) -> usize {
    if len < 1024 { 7 } else { 11 }
}

/// Zero marks a free slot.
#[inline(always)]
fn tag(hash: u64) -> u8 {
    (hash as u8).max(1)
}

/// Maps a fraction of 2^64 to the same fraction of `count`.
#[inline(always)]
pub fn scale(fraction: u64, count: usize) -> usize {
    ((u128::from(fraction) * count as u128) >> 64) as usize
}

impl Segment {
    /// A segment with room for half as many again as `len` entries.
    pub fn for_len(len: usize, prefix_bits: u32) -> Self {
        debug_assert!(prefix_bits >= SHARD_BITS);
        let bucket =
            |_| Bucket { tags: 0.into(), entries: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())) };
        let buckets = (0..(len * 3).div_ceil(fullest_halves(len)).max(1)).map(bucket).collect();
        Self {
            buckets,
            prefix_bits,
            tally: Arc::new(Tally { len: 0.into(), earliest: Timestamp::MAX.into() }),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tally.len.load(Relaxed)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() * 2 >= self.buckets.len() * if cfg!(loom) { 2 } else { fullest_halves(self.len()) }
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.len() < self.buckets.len() && self.buckets.len() > 2
    }

    pub fn bytes(&self) -> usize {
        (self.buckets.len() + 2) * size_of::<Bucket>()
    }

    pub fn earliest(&self) -> Timestamp {
        self.tally.earliest.load(Relaxed)
    }

    pub fn set_earliest(&self, deadline: Timestamp) {
        self.tally.earliest.store(deadline, Relaxed);
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        scale(hash << self.prefix_bits, self.buckets.len())
    }

    #[inline(always)]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    #[inline(always)]
    fn slot(&self, bucket: usize, index: usize) -> Option<Slot<'_>> {
        // Acquire pairs with the release in `store`, and makes the entry's plain bytes visible.
        let pointer = self.buckets.get(bucket)?.entries.get(index)?.load(Acquire);
        let header = NonNull::new(pointer.map_addr(|address| address & !(TIMED | CAPTURED)))?;
        // SAFETY: an entry is retired only after it has left its slot, and whoever has `&self` is pinned or has the lock.
        let entry = unsafe { Entry::from_ptr(header) };
        Some(Slot {
            bucket,
            index,
            entry,
            timed: pointer.addr() & TIMED != 0,
            captured: pointer.addr() & CAPTURED != 0,
        })
    }

    /// Against a writer it may miss the key, but it always ends.
    #[inline(always)]
    pub fn find(&self, key: Key<'_>) -> Option<Slot<'_>> {
        // Nearly every search ends at the first match in the home bucket, or finds none and nothing passed.
        let home = self.home(key.hash);
        let tags = self.buckets.get(home)?.tags.load(Relaxed);
        let candidates = matches(tags, tag(key.hash));
        if candidates == 0 && tags < PASSED_ONE {
            return None;
        }
        self.candidate(home, candidates, key).or_else(|| {
            let place = self.search(key.name, key.hash)?;
            self.slot(place / SLOTS, place % SLOTS)
        })
    }

    /// The first of a bucket's `candidates`, if it is the key.
    #[inline(always)]
    fn candidate(&self, bucket: usize, candidates: u64, key: Key<'_>) -> Option<Slot<'_>> {
        let slot = self.slot(bucket, candidates.trailing_zeros() as usize / 8)?;
        same_bytes(slot.entry.key(), key.name).then_some(slot)
    }

    /// The number of the key's slot, counted through all buckets. A `Key` would be passed in memory.
    #[cold]
    #[inline(never)]
    fn search(&self, name: &[u8], hash: u64) -> Option<usize> {
        let key = Key { name, hash };
        let mut bucket = self.home(key.hash);
        for _ in 0..self.buckets.len() {
            let tags = self.buckets[bucket].tags.load(Relaxed);
            let mut candidates = matches(tags, tag(key.hash));
            while candidates != 0 {
                if let Some(slot) = self.candidate(bucket, candidates, key) {
                    return Some(bucket * SLOTS + slot.index);
                }
                candidates &= candidates - 1;
            }
            if tags < PASSED_ONE {
                break;
            }
            bucket = self.after(bucket);
        }
        None
    }

    /// Starts fetching the home bucket of `hash`.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch(self.buckets[..].as_ptr().wrapping_add(self.home(hash)));
    }

    /// The entry that a search for `hash` would look at first, found without touching any.
    #[inline(always)]
    pub fn guess(&self, hash: u64) -> Option<Entry<'_>> {
        let mut bucket = self.home(hash);
        loop {
            let tags = self.buckets.get(bucket)?.tags.load(Relaxed);
            match matches(tags, tag(hash)) {
                0 if tags < PASSED_ONE => return None,
                0 => bucket += 1,
                candidates => {
                    return Some(self.slot(bucket, candidates.trailing_zeros() as usize / 8)?.entry);
                }
            }
        }
    }

    /// Points a slot at an entry.
    #[inline]
    pub fn store<'a>(&self, slot: Slot<'_>, entry: Entry<'a>, timed: bool) -> Slot<'a> {
        let marks = (usize::from(timed) * TIMED) | (usize::from(slot.captured) * CAPTURED);
        let pointer = entry.as_ptr().map_addr(|address| address | marks);
        // Release pairs with the acquire in `slot`.
        self.buckets[slot.bucket].entries[slot.index].store(pointer, Release);
        Slot { bucket: slot.bucket, index: slot.index, entry, timed, captured: slot.captured }
    }

    pub fn mark<'a>(&self, slot: Slot<'a>, captured: bool) -> Slot<'a> {
        self.store(Slot { captured, ..slot }, slot.entry, slot.timed)
    }

    /// Adds an entry whose key is not here. The segment is not full.
    #[inline]
    pub fn insert<'a>(&self, hash: u64, entry: Entry<'a>, timed: bool, captured: bool) -> Slot<'a> {
        self.tally.len.store(self.len() + 1, Relaxed);
        let mut bucket = self.home(hash);
        loop {
            let word = &self.buckets[bucket].tags;
            let tags = word.load(Relaxed);
            let index = matches(tags, 0).trailing_zeros() as usize / 8;
            if index < SLOTS {
                word.store(tags | u64::from(tag(hash)) << (index * 8), Relaxed);
                return self.store(Slot { bucket, index, entry, timed, captured }, entry, timed);
            }
            word.store(tags.checked_add(PASSED_ONE).unwrap_or(tags), Relaxed);
            bucket = self.after(bucket);
        }
    }

    #[inline]
    pub fn remove(&self, hash: u64, slot: Slot<'_>) {
        self.tally.len.store(self.len() - 1, Relaxed);
        let Bucket { tags, entries } = &self.buckets[slot.bucket];
        tags.store(tags.load(Relaxed) & !(0xff << (slot.index * 8)), Relaxed);
        entries[slot.index].store(ptr::null_mut(), Relaxed);
        let mut passed = self.home(hash);
        while passed != slot.bucket {
            let word = &self.buckets[passed].tags;
            let tags = word.load(Relaxed);
            word.store(if tags >= PASSED_MAX { tags } else { tags - PASSED_ONE }, Relaxed);
            passed = self.after(passed);
        }
    }

    fn slots_of(&self, bucket: usize) -> impl Iterator<Item = Slot<'_>> {
        (0..SLOTS).filter_map(move |index| self.slot(bucket, index))
    }

    /// Every entry, starting at the home of `hash` and wrapping around. No entry's memory is touched.
    pub fn slots_from(&self, hash: u64) -> impl Iterator<Item = Slot<'_>> {
        let home = self.home(hash);
        (home..self.buckets.len()).chain(0..home).flat_map(|bucket| self.slots_of(bucket))
    }

    /// Visits at least the entries whose hashes are from `first` to `last`, each once, fetching them ahead.
    pub fn visit<'a>(&'a self, first: u64, last: u64, only_timed: bool, mut visit: impl FnMut(Slot<'a>)) {
        const AHEAD: usize = 3;
        let wanted = |slot: &Slot<'_>| slot.timed || !only_timed;
        let mut bucket = self.home(first);
        let homes = self.home(last) - bucket + 1;
        for visited in 1..=self.buckets.len() {
            self.slots_of(bucket + AHEAD)
                .filter(wanted)
                .for_each(|slot| prefetch_header(slot.entry.as_ptr()));
            self.slots_of(bucket).filter(wanted).for_each(&mut visit);
            if visited >= homes && self.buckets[bucket].tags.load(Relaxed) < PASSED_ONE {
                break;
            }
            bucket = self.after(bucket);
        }
    }

    pub fn visit_all<'a>(&'a self, only_timed: bool, visit: impl FnMut(Slot<'a>)) {
        self.visit(0, u64::MAX, only_timed, visit);
    }
}

/// A small entry may lie across two cache lines.
#[inline(always)]
fn prefetch_header(header: *const Header) {
    prefetch(header);
    prefetch(header.wrapping_byte_add(39));
}
