//! One bounded piece of a long list, which changes at either end without moving the rest.

use std::ops::Range;

use super::run::{Run, encode, encoded_size};

const MAX_ELEMENTS: usize = 512;
const MAX_BYTES: usize = 8192;

/// Bytes with spare room on both sides.
#[derive(Clone, Default)]
struct Window {
    storage: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Window {
    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.storage[self.start..self.end]
    }

    /// Replaces `range` with `size` bytes for the caller to overwrite, by moving the shorter side.
    #[inline]
    fn splice(&mut self, range: Range<usize>, size: usize) -> &mut [u8] {
        let (length, removed) = (self.end - self.start, range.len());
        let (before, after) = (range.start, length - range.end);
        let growth = size.saturating_sub(removed);
        if before < after {
            if growth > self.start {
                self.reallocate(growth + length / 2 + 16, 0);
            }
            let start = self.start + removed - size;
            if before > 0 && start != self.start {
                self.storage.copy_within(self.start..self.start + before, start);
            }
            self.start = start;
        } else {
            if growth > self.storage.len() - self.end {
                self.reallocate(0, growth + length / 2 + 16);
            }
            let end = self.end + size - removed;
            if after > 0 && end != self.end {
                self.storage.copy_within(self.end - after..self.end, end - after);
            }
            self.end = end;
        }
        if self.storage.len() > 2 * MAX_BYTES + 2 * (self.end - self.start) {
            self.reallocate(0, 0);
        }
        &mut self.storage[self.start + before..][..size]
    }

    #[cold]
    fn reallocate(&mut self, front: usize, back: usize) {
        let end = front + self.bytes().len();
        let mut storage = vec![0; end + back].into_boxed_slice();
        storage[front..end].copy_from_slice(self.bytes());
        *self = Self { storage, start: front, end };
    }

    fn shrink(&mut self) {
        if self.storage.len() - self.bytes().len() > self.storage.len() / 32 {
            self.reallocate(0, 0);
        }
    }
}

#[derive(Clone, Default)]
pub struct Chunk {
    lengths: Window,
    bytes: Window,
}

impl Chunk {
    /// Packs elements into as many chunks as it takes, leaving room in each to insert more.
    pub fn pack<'a>(elements: impl Iterator<Item = &'a [u8]>) -> Vec<Self> {
        let mut chunks = Vec::<Self>::new();
        for element in elements {
            if !chunks
                .last()
                .is_some_and(|last| last.has_room(MAX_ELEMENTS / 3, MAX_BYTES / 3 + element.len()))
            {
                chunks.push(Self::default());
            }
            let last = chunks.last_mut().expect("one was just pushed");
            last.splice(last.len()..last.len(), Some(element));
        }
        chunks.iter_mut().for_each(Self::shrink);
        chunks
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.lengths.end - self.lengths.start
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        Run { lengths: self.lengths.bytes(), bytes: self.bytes.bytes() }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        size_of::<usize>() + size_of::<Self>() + self.lengths.storage.len() + self.bytes.storage.len()
    }

    /// An element that no chunk has room for gets one to itself.
    #[inline]
    pub fn has_room(&self, elements: usize, bytes: usize) -> bool {
        self.len() + elements <= MAX_ELEMENTS && self.bytes.end - self.bytes.start + bytes <= MAX_BYTES
    }

    /// Replaces the elements in `range` with one or none.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, element: Option<&[u8]>) {
        let gap = self.bytes.splice(self.run().span(range.clone()), element.map_or(0, encoded_size));
        match element {
            Some(element) => self.lengths.splice(range, 1)[0] = encode(element, gap),
            None => _ = self.lengths.splice(range, 0),
        }
    }

    /// Inserts a whole run before the element at `index`.
    pub fn insert_run(&mut self, index: usize, run: &Run) {
        self.bytes.splice(self.run().span(index..index), run.bytes.len()).copy_from_slice(run.bytes);
        self.lengths.splice(index..index, run.len()).copy_from_slice(run.lengths);
    }

    /// Gives back the spare room, once the list's end has moved on to another chunk.
    pub fn shrink(&mut self) {
        self.lengths.shrink();
        self.bytes.shrink();
    }
}
