//! The keys of one database in one shard: a directory of segments, by the leading bits of the hash.
//!
//! A directory never changes. Resizing rebuilds one segment, or splits it in two, and publishes a new directory,
//! so the pause is bounded by the size of a segment however large the table is.
#![allow(unsafe_code)]

use super::SHARD_BITS;
use super::segment::{Segment, scale};
use crate::hashing::KeyedHash;

/// A segment that would be rebuilt for more entries than this is split.
const SEGMENT_LIMIT: usize = 4096;
/// Splitting stops here, so that hashes that agree in many bits cannot blow up the directory.
const PREFIX_LIMIT: u32 = 30;

/// A power of two of links. A segment with a short prefix has several neighbouring links.
pub struct Directory {
    /// The only segment, if there is but one. Reading it here saves a small store two steps of every search.
    only: Option<Segment>,
    links: Box<[Segment]>,
}

impl Directory {
    pub fn new() -> Self {
        Self::of(Box::new([Segment::for_len(0, SHARD_BITS)]))
    }

    fn of(links: Box<[Segment]>) -> Self {
        Self { only: (links.len() == 1).then(|| links[0].clone()), links }
    }

    #[inline(always)]
    pub fn segment(&self, hash: u64) -> &Segment {
        if let Some(only) = &self.only {
            return only;
        }
        // Without this the choice is made with no branch, and waits for both sides.
        std::hint::cold_path();
        // SAFETY: `scale` returns less than the length, which is never zero.
        unsafe { self.links.get_unchecked(scale(hash << SHARD_BITS, self.links.len())) }
    }

    fn links_to(&self, segment: &Segment) -> usize {
        self.links.len() >> (segment.prefix_bits - SHARD_BITS)
    }

    /// Each segment once.
    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.links
            .iter()
            .enumerate()
            .filter(|(link, segment)| link & (self.links_to(segment) - 1) == 0)
            .map(|(_, segment)| segment)
    }

    /// A directory in which the segment of `hash` fits its entries, and the change in bytes.
    pub fn resized(&self, hash: u64, hasher: &KeyedHash) -> (Self, isize) {
        let old = self.segment(hash);
        let split = old.len() > SEGMENT_LIMIT && old.prefix_bits < PREFIX_LIMIT;
        let half = |hash: u64| usize::from(split && (hash << old.prefix_bits) >> 63 == 1);

        let mut entries = Vec::with_capacity(old.len());
        old.visit_all(false, |slot| entries.push((hasher.hash(slot.entry.key()), slot)));
        let upper: usize = entries.iter().map(|&(hash, _)| half(hash)).sum();
        let parts: Vec<_> = [entries.len() - upper, upper][..=usize::from(split)]
            .iter()
            .map(|len| Segment::for_len(len + 1, old.prefix_bits + u32::from(split)))
            .collect();
        for (hash, slot) in entries {
            parts[half(hash)].insert(hash, slot.entry, slot.timed, slot.captured);
        }
        for part in &parts {
            part.set_earliest(old.earliest());
        }

        let copies = if self.links_to(old) < parts.len() { 2 } else { 1 };
        let mut links: Box<[_]> =
            self.links.iter().flat_map(|link| std::iter::repeat_n(link, copies)).cloned().collect();
        let span = self.links_to(old) * copies;
        let first = scale(hash << SHARD_BITS, links.len()) / span * span;
        for (links, part) in links[first..first + span].chunks_mut(span / parts.len()).zip(&parts) {
            links.fill(part.clone());
        }
        (Self::of(links), parts.iter().map(Segment::bytes).sum::<usize>() as isize - old.bytes() as isize)
    }
}

/// A directory that no root points to. Dropping it frees its entries and their objects.
pub struct Detached(Box<Directory>);

impl Detached {
    /// # Safety
    /// No other directory that will be read again holds these entries, and this is dropped only when no reader has them.
    pub unsafe fn new(directory: Box<Directory>) -> Self {
        Self(directory)
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        for segment in self.0.segments() {
            // SAFETY: each entry is visited once, and `new`'s caller vouches for the rest.
            segment.visit_all(false, |slot| drop(unsafe { slot.entry.unlink() }));
        }
    }
}
