//! The keys of one database in one shard: a directory of segments, by the leading bits of the hash.
//!
//! A directory never changes. Resizing rebuilds one segment, or splits it in two, and publishes a new directory,
//! so the pause is bounded by the size of a segment however large the table is.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use super::SHARD_BITS;
use super::segment::{Segment, scale};
use crate::clock::Timestamp;
use crate::hashing::KeyedHash;
use crate::sync::atomic::AtomicPtr;
use crate::sync::atomic::Ordering::{Acquire, Release};

/// A segment that would be rebuilt for more entries than this is split.
const SEGMENT_LIMIT: usize = 4096;
/// Splitting stops here, so that hashes that agree in many bits cannot blow up the directory.
const PREFIX_LIMIT: u32 = 30;
/// The bits of a root's pointer that hold the logarithm of the number of links. That saves every search a step.
const DEPTH: usize = align_of::<Segment>() - 1;

const _: () = assert!((PREFIX_LIMIT - SHARD_BITS) as usize <= DEPTH);

/// Where readers find a table, if it has been made.
pub struct Root(AtomicPtr<Segment>);

/// A power of two of links. A segment with a short prefix has several neighbouring links.
#[derive(Clone, Copy)]
pub struct Directory<'a>(&'a [Segment]);

/// Owns a directory, which readers may be following: a `Box` would claim to have it alone.
///
/// Dropping it leaves the entries, which a newer directory holds.
pub struct Links(NonNull<[Segment]>);

// SAFETY: segments are `Send`, and this is their owner.
unsafe impl Send for Links {}

#[inline(always)]
fn unpack(pointer: *mut Segment) -> Option<NonNull<[Segment]>> {
    let first = NonNull::new(pointer.map_addr(|address| address & !DEPTH))?;
    Some(NonNull::slice_from_raw_parts(first, 1 << (pointer.addr() & DEPTH)))
}

impl Root {
    pub fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// # Safety
    /// For as long as the result is used, the caller is pinned, or has the shard's lock and leaves the root alone.
    #[inline(always)]
    pub unsafe fn directory(&self) -> Option<Directory<'_>> {
        // SAFETY: links are dropped only after they have left their root. Acquire pairs with the release in `replace`.
        unpack(self.0.load(Acquire)).map(|links| Directory(unsafe { links.as_ref() }))
    }

    /// # Safety
    /// The caller has the shard's lock, and drops the result only when no reader can have it.
    pub unsafe fn replace(&self, links: Option<Links>) -> Option<Links> {
        let pack = |links: Links| {
            let links = ManuallyDrop::new(links).0;
            links.as_ptr().cast::<Segment>().map_addr(|address| address | links.len().ilog2() as usize)
        };
        unpack(self.0.swap(links.map_or(ptr::null_mut(), pack), Release)).map(Links)
    }
}

impl Links {
    /// An empty table.
    pub fn new() -> Self {
        Self::of(Box::new([Segment::for_len(0, SHARD_BITS)]))
    }

    fn of(links: Box<[Segment]>) -> Self {
        assert!(links.len().is_power_of_two());
        Self(NonNull::from(Box::leak(links)))
    }

    pub fn directory(&self) -> Directory<'_> {
        // SAFETY: this is its owner, and readers only read.
        Directory(unsafe { self.0.as_ref() })
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and whoever took it from its root has waited for the readers.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<'a> Directory<'a> {
    #[inline(always)]
    pub fn segment(self, hash: u64) -> &'a Segment {
        // SAFETY: `scale` returns less than the length, which is never zero.
        unsafe { self.0.get_unchecked(scale(hash << SHARD_BITS, self.0.len())) }
    }

    fn links_to(self, segment: &Segment) -> usize {
        self.0.len() >> (segment.prefix_bits - SHARD_BITS)
    }

    /// Each segment once.
    pub fn segments(self) -> impl Iterator<Item = &'a Segment> {
        let is_first = move |&(link, segment): &(usize, &Segment)| link & (self.links_to(segment) - 1) == 0;
        self.0.iter().enumerate().filter(is_first).map(|(_, segment)| segment)
    }

    pub fn bytes(self) -> usize {
        self.segments().map(Segment::bytes).sum()
    }

    /// A directory of the same entries with room for about `len`. It rebuilds all segments at once.
    pub fn sized_for(self, len: usize, hasher: &KeyedHash) -> Links {
        let bits = len.div_ceil(SEGMENT_LIMIT).next_power_of_two().ilog2().min(PREFIX_LIMIT - SHARD_BITS);
        // A segment is made with a fifth to spare, which is more than chance needs.
        let share = (len >> bits) * 9 / 10;
        Links::of(redistributed(self.segments(), SHARD_BITS, bits, hasher, |len| share.max(len + 1)))
    }

    /// A directory in which the segment of `hash` fits its entries, and the change in bytes.
    pub fn resized(self, hash: u64, hasher: &KeyedHash) -> (Links, isize) {
        let old = self.segment(hash);
        let split = old.len() > SEGMENT_LIMIT && old.prefix_bits < PREFIX_LIMIT;

        let parts = redistributed([old], old.prefix_bits, split.into(), hasher, |len| len + 1);

        let copies = if self.links_to(old) < parts.len() { 2 } else { 1 };
        let mut links: Box<[_]> =
            self.0.iter().flat_map(|link| std::iter::repeat_n(link, copies)).cloned().collect();
        let span = self.links_to(old) * copies;
        let first = scale(hash << SHARD_BITS, links.len()) / span * span;
        for (links, part) in links[first..first + span].chunks_mut(span / parts.len()).zip(&parts) {
            links.fill(part.clone());
        }
        (Links::of(links), parts.iter().map(Segment::bytes).sum::<usize>() as isize - old.bytes() as isize)
    }
}

/// New segments with the entries of `old`, one for each value of the `bits` after their common prefix.
fn redistributed<'a>(
    old: impl IntoIterator<Item = &'a Segment>,
    prefix_bits: u32,
    bits: u32,
    hasher: &KeyedHash,
    room: impl Fn(usize) -> usize,
) -> Box<[Segment]> {
    let part = |hash: u64| scale(hash << prefix_bits, 1 << bits);
    let (mut entries, mut lens, mut earliest) = (Vec::new(), vec![0; 1 << bits], Timestamp::MAX);
    for segment in old {
        entries.reserve(segment.len());
        segment.visit_all(false, |slot| entries.push((hasher.hash(slot.entry().key()), slot)));
        earliest = earliest.min(segment.earliest());
    }
    for &(hash, _) in &entries {
        lens[part(hash)] += 1;
    }
    let parts: Box<[_]> =
        lens.into_iter().map(|len| Segment::for_len(room(len), prefix_bits + bits)).collect();
    for (hash, slot) in entries {
        parts[part(hash)].insert(hash, slot.entry(), slot.is_timed(), slot.is_captured());
    }
    for part in &parts {
        part.set_earliest(earliest);
    }
    parts
}

/// A whole table that no root points to. Dropping it frees its entries and their objects.
pub struct Detached(Links);

impl Detached {
    /// # Safety
    /// No other directory that will be read again holds these entries, and this is dropped only when no reader has them.
    pub unsafe fn new(links: Links) -> Self {
        Self(links)
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        for segment in self.0.directory().segments() {
            // SAFETY: each entry is visited once, and `new`'s caller vouches for the rest.
            segment.visit_all(false, |slot| drop(unsafe { slot.entry().unlink() }));
        }
    }
}
