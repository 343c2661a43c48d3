//! The hash table of large hashes, sets and sorted sets: byte strings to byte strings.
//!
//! It uses extendible hashing. The first bits of a hash pick a segment of at most 1,024 entries through a
//! directory; a full segment splits and sparse neighbours merge, so no change moves more than a segment or two.
//! A clone shares the segments, and a later change copies the one it touches. Each table has its own hash keys,
//! so filling one in the order of another does not pile entries up.

mod arena;
mod segment;
#[cfg(test)]
mod tests;

use triomphe::Arc;

use super::stagger::stagger;
use crate::hashing::KeyedHash;
pub use arena::Entry;
use segment::Segment;

/// A cursor is the first 52 bits of a hash, because scripts hold it in a double.
const CURSOR_SHIFT: u32 = 12;

/// How many lookups it pays to overlap.
pub const BATCH: usize = 16;

#[derive(Clone)]
pub struct Table {
    hasher: KeyedHash,
    /// For each value of a hash's first `depth` bits, an index into `segments`.
    directory: Vec<u32>,
    segments: Vec<Arc<Segment>>,
    depth: u32,
    /// How many segments are as deep as the directory.
    deepest: usize,
    /// No segment has more slots than this.
    widest: usize,
    length: usize,
    segment_bytes: usize,
}

/// A lookup that has got as far as the first slot to compare.
#[derive(Clone, Copy)]
struct Search<'a> {
    hash: u64,
    segment: &'a Segment,
    slot: usize,
}

impl Default for Table {
    fn default() -> Self {
        let segment = Segment::new();
        Self {
            hasher: KeyedHash::random(),
            directory: vec![0],
            depth: 0,
            deepest: 1,
            widest: segment.slot_count(),
            length: 0,
            segment_bytes: segment.heap_bytes(),
            segments: vec![Arc::new(segment)],
        }
    }
}

impl Table {
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The bytes allocated, not counting the `Table` itself.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.segment_bytes + size_of_val(&*self.directory) + size_of_val(&*self.segments)
    }

    /// It holds only for this table and its clones.
    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        stagger(self.hasher.hash(key))
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let hash = self.hash(key);
        let segment = self.segment(hash);
        segment.arena.prefetch_page_list();
        segment.find(hash, key).ok().map(|(_, value)| value)
    }

    /// Hashes up to `BATCH` keys and starts loading their entries, so that the cache misses overlap.
    #[inline]
    pub fn prefetch(&self, keys: &[impl AsRef<[u8]>]) -> [u64; BATCH] {
        self.search(keys).map(|search| search.hash)
    }

    /// Shows `visit` the value of each of `keys`, with their cache misses overlapping.
    #[inline]
    pub fn get_each<'a>(&'a self, keys: &[impl AsRef<[u8]>], mut visit: impl FnMut(Option<&'a [u8]>)) {
        for batch in keys.chunks(BATCH) {
            for (key, search) in batch.iter().zip(&self.search(batch)) {
                visit(
                    search
                        .segment
                        .find_from(search.slot, search.hash, key.as_ref())
                        .ok()
                        .map(|(_, value)| value),
                );
            }
        }
    }

    #[inline(always)]
    fn search(&self, keys: &[impl AsRef<[u8]>]) -> [Search<'_>; BATCH] {
        let mut searches = [Search { hash: 0, segment: &self.segments[0], slot: 0 }; BATCH];
        for (search, key) in searches.iter_mut().zip(keys) {
            search.hash = self.hash(key.as_ref());
            search.segment = self.segment(search.hash);
            search.segment.prefetch_slot(search.hash);
        }
        for search in searches.iter_mut().take(keys.len()) {
            search.slot = search.segment.prefetch_entry(search.hash);
        }
        searches
    }

    /// Adds or replaces, and says whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> bool {
        let hash = self.hash(key);
        self.segment(hash).arena.prefetch_page_list();
        self.insert_hashed(hash, key, value)
    }

    /// `hash` comes from [`Self::prefetch`].
    pub fn insert_hashed(&mut self, hash: u64, key: &[u8], value: &[u8]) -> bool {
        while self.segment(hash).is_full() {
            self.make_room(self.locate(hash));
        }
        let added = self.edit(self.locate(hash), |segment| segment.insert(hash, key, value));
        self.length += usize::from(added);
        added
    }

    /// Says whether the key was there.
    #[inline]
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let hash = self.hash(key);
        let index = self.locate(hash);
        let Ok((slot, _)) = self.segments[index].find(hash, key) else { return false };
        self.remove_slot(index, slot);
        true
    }

    /// Any entry, each as likely as the next.
    pub fn random(&self, random: &mut fastrand::Rng) -> Option<Entry<'_>> {
        self.random_slot(random).map(|(_, _, entry)| entry)
    }

    /// Shows a random entry to `visit` and removes it.
    pub fn pop_random<R>(&mut self, random: &mut fastrand::Rng, visit: impl FnOnce(Entry) -> R) -> Option<R> {
        let (index, slot, entry) = self.random_slot(random)?;
        let result = visit(entry);
        self.remove_slot(index, slot);
        Some(result)
    }

    /// Every entry, in the order of memory.
    pub fn iter(&self) -> Entries<'_> {
        Entries { walk: self.segments[0].arena.walk(), rest: &self.segments[1..], remaining: self.length }
    }

    /// Visits about `count` entries from `cursor` on, and returns the next cursor; zero starts and ends a scan.
    /// Whatever happens between calls, a scan meets every entry that was there throughout.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Entry<'a>)) -> u64 {
        let (mut hash, mut budget) = (cursor << CURSOR_SHIFT, count.max(1));
        loop {
            hash = self.segment(hash).scan(hash, &mut budget, &mut visit);
            if hash == 0 || budget == 0 {
                return hash >> CURSOR_SHIFT;
            }
        }
    }

    #[inline]
    fn directory_index(&self, hash: u64) -> usize {
        // Two shifts, because one of 64 bits would overflow.
        (hash >> 1 >> (63 - self.depth)) as usize
    }

    #[inline]
    fn locate(&self, hash: u64) -> usize {
        self.directory[self.directory_index(hash)] as usize
    }

    #[inline]
    fn segment(&self, hash: u64) -> &Segment {
        &self.segments[self.locate(hash)]
    }

    #[inline]
    fn edit<R>(&mut self, index: usize, change: impl FnOnce(&mut Segment) -> R) -> R {
        let before = self.segments[index].heap_bytes();
        let segment = Arc::make_mut(&mut self.segments[index]);
        let result = change(segment);
        self.segment_bytes = self.segment_bytes - before + segment.heap_bytes();
        self.widest = self.widest.max(segment.slot_count());
        result
    }

    /// Draws from a grid that covers every slot once, until it hits one in use. Merging keeps the grid dense.
    fn random_slot(&self, random: &mut fastrand::Rng) -> Option<(usize, usize, Entry<'_>)> {
        let width = if let [only] = &*self.segments { only.slot_count() } else { self.widest };
        if self.is_empty() {
            return None;
        }
        loop {
            let (index, slot) = (random.usize(..self.segments.len()), random.usize(..width));
            if let Some(entry) = self.segments[index].entry(slot) {
                return Some((index, slot, entry));
            }
        }
    }

    fn remove_slot(&mut self, index: usize, slot: usize) {
        self.edit(index, |segment| segment.remove(slot));
        self.length -= 1;
        let hash = self.segments[index].start;
        while self.merge_around(hash) {}
    }

    #[cold]
    fn make_room(&mut self, index: usize) {
        if !self.segments[index].must_split() {
            return self.edit(index, Segment::rebuild);
        }
        let halves = self.segments[index].split(|key| self.hash(key));
        if halves[0].depth > self.depth {
            self.directory = self.directory.iter().flat_map(|&index| [index, index]).collect();
            self.depth += 1;
            self.deepest = 0;
        }
        self.detach(index);
        for half in halves {
            self.attach(half);
        }
    }

    /// Merges the segment of `hash` with the other half of its parent's range, if both are sparse.
    #[inline]
    fn merge_around(&mut self, hash: u64) -> bool {
        let segment = self.segment(hash);
        if segment.depth == 0 || !segment.is_sparse_with(None) {
            return false;
        }
        let bit = 1 << (64 - segment.depth);
        let (lower, upper) = (self.segment(segment.start & !bit), self.segment(segment.start | bit));
        if lower.depth != upper.depth || !lower.is_sparse_with(Some(upper)) {
            return false;
        }
        let merged = Segment::merge(lower, upper);
        self.detach(self.locate(merged.start));
        self.detach(self.locate(merged.start | bit));
        self.attach(merged);
        if self.deepest == 0 {
            self.directory = self.directory.iter().copied().step_by(2).collect();
            self.depth -= 1;
            self.deepest = self.segments.iter().filter(|segment| segment.depth == self.depth).count();
            self.segments.shrink_to_fit();
        }
        true
    }

    /// Drops a segment, leaving its part of the directory for `attach` to fill.
    fn detach(&mut self, index: usize) {
        let segment = self.segments.swap_remove(index);
        self.segment_bytes -= segment.heap_bytes();
        self.deepest -= usize::from(segment.depth == self.depth);
        if index < self.segments.len() {
            self.point_to(index);
        }
    }

    fn attach(&mut self, segment: Segment) {
        self.segment_bytes += segment.heap_bytes();
        self.deepest += usize::from(segment.depth == self.depth);
        self.widest = self.widest.max(segment.slot_count());
        self.segments.push(Arc::new(segment));
        self.point_to(self.segments.len() - 1);
    }

    fn point_to(&mut self, index: usize) {
        let segment = &self.segments[index];
        let first = self.directory_index(segment.start);
        self.directory[first..][..1 << (self.depth - segment.depth)].fill(index as u32);
    }
}

impl<'a> IntoIterator for &'a Table {
    type Item = Entry<'a>;
    type IntoIter = Entries<'a>;

    fn into_iter(self) -> Entries<'a> {
        self.iter()
    }
}

#[derive(Clone)]
pub struct Entries<'a> {
    walk: arena::Walk<'a>,
    rest: &'a [Arc<Segment>],
    remaining: usize,
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        loop {
            if let Some(entry) = self.walk.next() {
                self.remaining -= 1;
                return Some(entry);
            }
            self.walk = self.rest.split_off_first()?.arena.walk();
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Entries<'_> {}
