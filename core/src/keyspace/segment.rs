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
use super::{Key, SHARD_BITS};
use crate::allocator;
use crate::bytes::same_bytes;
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
/// With fewer entries than this, a segment's memory hardly matters.
const SMALL: usize = 1024;
/// The reference count and the alignment each take the room of a bucket.
const OVERHEAD: usize = 2;

#[repr(align(64))]
struct Bucket {
    tags: AtomicU64,
    entries: [AtomicPtr<Header>; SLOTS],
}

impl Bucket {
    /// The first slot among what [`matches`] found, unless a writer has just emptied it.
    #[inline(always)]
    fn first_of(&self, candidates: u64) -> Option<Slot<'_>> {
        Slot::load(self.entries.get(candidates.trailing_zeros() as usize / 8)?)
    }
}

/// A slot that holds an entry. It is two words, so that it stays in registers.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    cell: &'a AtomicPtr<Header>,
    /// With its marks.
    pointer: NonNull<Header>,
}

impl<'a> Slot<'a> {
    #[inline(always)]
    fn load(cell: &'a AtomicPtr<Header>) -> Option<Self> {
        // Acquire pairs with the release in `store`, and makes the entry's plain bytes visible.
        Some(Self { cell, pointer: NonNull::new(cell.load(Acquire))? })
    }

    #[inline(always)]
    fn store(cell: &'a AtomicPtr<Header>, entry: Entry<'a>, timed: bool, captured: bool) -> Self {
        let marks = (usize::from(timed) * TIMED) | (usize::from(captured) * CAPTURED);
        let pointer = entry.as_ptr().map_addr(|address| address | marks);
        // Release pairs with the acquire in `load`.
        cell.store(pointer.as_ptr(), Release);
        Self { cell, pointer }
    }

    #[inline(always)]
    pub fn entry(self) -> Entry<'a> {
        let header = self.pointer.as_ptr().map_addr(|address| address & !(TIMED | CAPTURED));
        // SAFETY: an entry is retired only after it has left its slot, and whoever has a segment is pinned or has the lock.
        unsafe { Entry::from_ptr(NonNull::new_unchecked(header)) }
    }

    #[inline(always)]
    fn has_key(self, name: &[u8]) -> bool {
        same_bytes(self.entry().key(), name)
    }

    /// A small entry may lie across two cache lines.
    #[inline(always)]
    fn prefetch(self) {
        prefetch(self.pointer.as_ptr());
        prefetch(self.pointer.as_ptr().wrapping_byte_add(39));
    }

    /// Whether the entry may have something that expires.
    #[inline(always)]
    pub fn is_timed(self) -> bool {
        self.pointer.addr().get() & TIMED != 0
    }

    #[inline(always)]
    pub fn is_captured(self) -> bool {
        self.pointer.addr().get() & CAPTURED != 0
    }

    /// Points it at another entry for the same key.
    #[inline]
    pub fn refill(self, entry: Entry<'a>) -> Self {
        Self::store(self.cell, entry, false, self.is_captured())
    }

    #[inline]
    pub fn mark_timed(self, timed: bool) -> Self {
        Self::store(self.cell, self.entry(), timed, self.is_captured())
    }

    pub fn mark_captured(self, captured: bool) -> Self {
        Self::store(self.cell, self.entry(), self.is_timed(), captured)
    }
}

/// What only the writer uses.
struct Tally {
    len: plain::AtomicUsize,
    /// Nothing here expires before this time.
    earliest: plain::AtomicU64,
}

/// Clones share the buckets. Entries are owned by the table, and outlive any reference to their segment.
#[derive(Clone)]
#[repr(align(32))]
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

/// Twice the entries that a bucket holds on average, at most. In a small segment, few leave their homes.
#[inline]
fn fullest_halves(len: usize) -> usize {
    if len < SMALL { 7 } else { 11 }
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
    /// A segment with room for more than `len` entries: half as many again, or for a large one a fifth.
    pub fn for_len(len: usize, prefix_bits: u32) -> Self {
        debug_assert!(prefix_bits >= SHARD_BITS);
        let room = len + if len < SMALL { len / 2 } else { len / 5 };
        let least = (room * 2).div_ceil(fullest_halves(len)).max(1);
        // It may as well fill the block that it gets.
        let count =
            allocator::rounded((least + OVERHEAD) * size_of::<Bucket>()) / size_of::<Bucket>() - OVERHEAD;
        let bucket =
            |_| Bucket { tags: 0.into(), entries: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())) };
        let buckets = (0..count).map(bucket).collect();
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

    /// One of a kilobyte is kept, or a small store whose keys come and go would keep rebuilding it.
    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.len() < self.buckets.len() && self.bytes() > 1024
    }

    pub fn bytes(&self) -> usize {
        (self.buckets.len() + OVERHEAD) * size_of::<Bucket>()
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
    fn home_bucket(&self, hash: u64) -> &Bucket {
        // SAFETY: `scale` returns less than the length, which is never zero.
        unsafe { self.buckets.get_unchecked(self.home(hash)) }
    }

    /// Against a writer it may miss the key, but it always ends.
    #[inline(always)]
    pub fn find(&self, key: Key<'_>) -> Option<Slot<'_>> {
        // Nearly every search ends at the first match in the home bucket, or finds none and nothing passed.
        let home = self.home_bucket(key.hash);
        let tags = home.tags.load(Relaxed);
        match matches(tags, tag(key.hash)) {
            0 if tags < PASSED_ONE => return None,
            0 => {}
            candidates => {
                if let found @ Some(_) = home.first_of(candidates).filter(|slot| slot.has_key(key.name)) {
                    return found;
                }
            }
        }
        self.search(key.name, key.hash)
    }

    /// A `Key` would be passed in memory.
    #[cold]
    #[inline(never)]
    fn search(&self, name: &[u8], hash: u64) -> Option<Slot<'_>> {
        let mut place = self.home(hash);
        for _ in 0..self.buckets.len() {
            let bucket = &self.buckets[place];
            let tags = bucket.tags.load(Relaxed);
            let mut candidates = matches(tags, tag(hash));
            while candidates != 0 {
                if let found @ Some(_) = bucket.first_of(candidates).filter(|slot| slot.has_key(name)) {
                    return found;
                }
                candidates &= candidates - 1;
            }
            if tags < PASSED_ONE {
                break;
            }
            place = self.after(place);
        }
        None
    }

    /// Starts fetching the home bucket of `hash`.
    #[inline(always)]
    pub fn approach(&self, hash: u64) -> Approach<'_> {
        let bucket = self.home_bucket(hash);
        prefetch(bucket);
        Approach { segment: self, bucket, hash }
    }

    /// Adds an entry whose key is not here. The segment is not full.
    #[inline]
    pub fn insert<'a>(&'a self, hash: u64, entry: Entry<'a>, timed: bool, captured: bool) -> Slot<'a> {
        self.tally.len.store(self.len() + 1, Relaxed);
        let mut place = self.home(hash);
        loop {
            let Bucket { tags: word, entries } = &self.buckets[place];
            let tags = word.load(Relaxed);
            let index = matches(tags, 0).trailing_zeros() as usize / 8;
            if let Some(cell) = entries.get(index) {
                word.store(tags | u64::from(tag(hash)) << (index * 8), Relaxed);
                return Slot::store(cell, entry, timed, captured);
            }
            word.store(tags.checked_add(PASSED_ONE).unwrap_or(tags), Relaxed);
            place = self.after(place);
        }
    }

    #[inline]
    pub fn remove(&self, hash: u64, slot: Slot<'_>) {
        self.tally.len.store(self.len() - 1, Relaxed);
        let place =
            (ptr::from_ref(slot.cell).addr() - self.buckets[..].as_ptr().addr()) / size_of::<Bucket>();
        let Bucket { tags, entries } = &self.buckets[place];
        let index = entries.element_offset(slot.cell).expect("the slot is in its bucket");
        tags.store(tags.load(Relaxed) & !(0xff << (index * 8)), Relaxed);
        slot.cell.store(ptr::null_mut(), Relaxed);
        let mut passed = self.home(hash);
        while passed != place {
            let word = &self.buckets[passed].tags;
            let tags = word.load(Relaxed);
            word.store(if tags >= PASSED_MAX { tags } else { tags - PASSED_ONE }, Relaxed);
            passed = self.after(passed);
        }
    }

    fn slots_of(&self, bucket: usize) -> impl Iterator<Item = Slot<'_>> {
        self.buckets.get(bucket).into_iter().flat_map(|bucket| bucket.entries.iter().filter_map(Slot::load))
    }

    /// Every entry, starting at the home of `hash` and wrapping around. No entry's memory is touched.
    pub fn slots_from(&self, hash: u64) -> impl Iterator<Item = Slot<'_>> {
        let home = self.home(hash);
        (home..self.buckets.len()).chain(0..home).flat_map(|bucket| self.slots_of(bucket))
    }

    /// Visits at least the entries whose hashes are from `first` to `last`, each once, fetching them ahead.
    pub fn visit<'a>(&'a self, first: u64, last: u64, only_timed: bool, mut visit: impl FnMut(Slot<'a>)) {
        const AHEAD: usize = 3;
        let wanted = |slot: &Slot<'_>| slot.is_timed() || !only_timed;
        let mut bucket = self.home(first);
        let homes = self.home(last) - bucket + 1;
        for visited in 1..=self.buckets.len() {
            self.slots_of(bucket + AHEAD).filter(wanted).for_each(Slot::prefetch);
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

/// A search whose home bucket is on its way into the cache.
#[derive(Clone, Copy)]
pub struct Approach<'a> {
    segment: &'a Segment,
    bucket: &'a Bucket,
    hash: u64,
}

impl<'a> Approach<'a> {
    /// Starts fetching the entry that the search will look at first. If that may lie in the next bucket, it starts
    /// fetching that instead, and the search goes on from there.
    #[inline(always)]
    pub fn go_on(self) -> Option<Self> {
        let tags = self.bucket.tags.load(Relaxed);
        match matches(tags, tag(self.hash)) {
            0 if tags < PASSED_ONE => None,
            0 => self.pass(),
            candidates => {
                self.bucket.first_of(candidates)?.prefetch();
                None
            }
        }
    }

    #[inline(always)]
    fn pass(self) -> Option<Self> {
        let buckets: &'a [Bucket] = &self.segment.buckets;
        let bucket = buckets.get(buckets.element_offset(self.bucket)? + 1)?;
        prefetch(bucket);
        Some(Self { bucket, ..self })
    }
}
