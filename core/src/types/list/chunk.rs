//! One bounded piece of a long list, which changes at either end without moving the rest.

use std::ops::Range;

use super::End;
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
    /// An empty one, with room for `size` bytes at that end.
    fn with_room(end: End, size: usize) -> Self {
        let start = if end == End::Left { size } else { 0 };
        Self { storage: vec![0; size].into(), start, end: start }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.storage[self.start..self.end]
    }

    /// Adds `size` bytes at that end, for the caller to overwrite.
    #[inline]
    fn grow(&mut self, end: End, size: usize) -> &mut [u8] {
        let room = size + (self.end - self.start) / 2 + 16;
        if end == End::Left {
            if size > self.start {
                self.reallocate(room, 0);
            }
            self.start -= size;
            &mut self.storage[self.start..][..size]
        } else {
            if size > self.storage.len() - self.end {
                self.reallocate(0, room);
            }
            self.end += size;
            &mut self.storage[self.end - size..self.end]
        }
    }

    #[inline]
    fn trim(&mut self, end: End, size: usize) {
        match end {
            End::Left => self.start += size,
            End::Right => self.end -= size,
        }
    }

    /// Replaces `range` with `size` bytes for the caller to overwrite, by moving the shorter side.
    fn splice(&mut self, range: Range<usize>, size: usize) -> &mut [u8] {
        let (before, after) = (range.start, self.bytes().len() - range.end);
        let (growth, loss) = (size.saturating_sub(range.len()), range.len().saturating_sub(size));
        let shorter = if before < after { End::Left } else { End::Right };
        self.grow(shorter, growth);
        let bytes = &mut self.storage[self.start..self.end];
        match shorter {
            _ if growth == loss => {}
            End::Left => bytes.copy_within(growth..growth + before, loss),
            End::Right => bytes.copy_within(range.end..range.end + after, before + size),
        }
        self.trim(shorter, loss);
        // A huge element has given way to a small one.
        if loss > MAX_BYTES {
            self.shrink();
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
            chunks.last_mut().expect("one was just pushed").push(End::Right, element);
        }
        chunks.iter_mut().for_each(Self::shrink);
        chunks
    }

    /// An empty chunk with room at that end for as much as this one holds.
    pub fn successor(&self, end: End) -> Self {
        let bytes = Window::with_room(end, self.bytes.bytes().len().min(MAX_BYTES));
        Self { lengths: Window::with_room(end, self.len()), bytes }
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

    #[inline]
    pub fn push(&mut self, end: End, element: &[u8]) {
        self.lengths.grow(end, 1)[0] = encode(element, self.bytes.grow(end, encoded_size(element)));
    }

    #[inline]
    pub fn discard(&mut self, end: End, count: usize) {
        self.bytes.trim(end, self.run().size_at(end, count));
        self.lengths.trim(end, count);
    }

    /// Replaces the elements in `range` with one or none.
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
