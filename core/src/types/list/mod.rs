//! Lists: one allocation while they are short, then a deque of chunks.

mod chunk;
mod chunks;
mod run;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::Collection;
use super::packed::Buffer;
use chunks::Chunks;
use run::{Run, encode, encoded_size};

/// A change to a packed list moves its bytes, so it stays smaller than a chunk.
const PACKED_ELEMENTS: usize = 128;
const PACKED_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Left,
    Right,
}

impl End {
    /// The `count` indexes at this end of `length` elements.
    #[inline]
    pub fn span(self, length: usize, count: usize) -> Range<usize> {
        match self {
            Self::Left => 0..count,
            Self::Right => length - count..length,
        }
    }

    /// The index of the next copy of `wanted`, past the `searched` elements at this end, which grow to meet it.
    fn find(self, run: &Run, searched: &mut usize, wanted: &[u8]) -> Option<usize> {
        let is_wanted = |element| super::packed::same(element, wanted);
        if self == Self::Left {
            *searched += run.slice(*searched..run.len()).position(is_wanted)?;
            Some(*searched)
        } else {
            let index = run.slice(0..run.len() - *searched).rposition(is_wanted)?;
            *searched = run.len() - index - 1;
            Some(index)
        }
    }
}

#[derive(Clone, Default)]
pub struct List(Form);

#[derive(Clone)]
enum Form {
    /// A run's lengths, then its bytes.
    Packed(Buffer),
    Chunked(Box<Chunks>),
}

impl Default for Form {
    fn default() -> Self {
        Self::Packed(Buffer::new())
    }
}

#[inline]
fn packed_run(buffer: &Buffer) -> Run<'_> {
    let (lengths, bytes) = buffer.bytes().split_at(buffer.count.into());
    Run { lengths, bytes }
}

/// Replaces the elements in `range` with one or none.
fn splice_packed(buffer: &mut Buffer, range: Range<usize>, element: Option<&[u8]>) {
    splice_span(buffer, range.clone(), packed_run(buffer).span(range), element);
}

/// Replaces `count` elements at that end with one or none.
#[inline]
fn splice_packed_end(buffer: &mut Buffer, end: End, count: usize, element: Option<&[u8]>) {
    let run = packed_run(buffer);
    let (range, span) = (end.span(run.len(), count), end.span(run.bytes.len(), run.size_at(end, count)));
    splice_span(buffer, range, span, element);
}

/// `span` is the part of the run's bytes that the elements in `range` take.
#[inline]
fn splice_span(buffer: &mut Buffer, range: Range<usize>, span: Range<usize>, element: Option<&[u8]>) {
    let count = usize::from(buffer.count);
    let (added, size) = element.map_or((0, 0), |element| (1, encoded_size(element)));
    // One splice covers both changes, with the unchanged bytes between them moved by hand.
    let between = range.end..count + span.start;
    let moved_to = range.start + added;
    if added < range.len() {
        buffer.bytes_mut().copy_within(between.clone(), moved_to);
    }
    let kept = between.end - range.len().saturating_sub(added);
    buffer.splice(kept..count + span.end, size + added.saturating_sub(range.len()));
    let bytes = buffer.bytes_mut();
    if added > range.len() {
        bytes.copy_within(between.clone(), moved_to);
    }
    if let Some(element) = element {
        bytes[range.start] = encode(element, &mut bytes[moved_to + between.len()..][..size]);
    }
    buffer.count = (count - range.len() + added) as u16;
}

impl List {
    #[inline]
    pub fn push(&mut self, end: End, element: &[u8]) {
        self.make_room(element);
        match &mut self.0 {
            Form::Packed(buffer) => {
                buffer.reserve_ahead(1 + encoded_size(element));
                splice_packed_end(buffer, end, 0, Some(element));
            }
            Form::Chunked(chunks) => chunks.push(end, element),
        }
    }

    /// The element at that end.
    #[inline]
    pub fn peek(&self, end: End) -> Option<&[u8]> {
        let mut run = match &self.0 {
            Form::Packed(buffer) => packed_run(buffer),
            Form::Chunked(chunks) => chunks.run(chunks.outermost(end)?),
        };
        if end == End::Left { run.next() } else { run.next_back() }
    }

    /// Removes up to `count` elements from that end.
    #[inline]
    pub fn discard(&mut self, end: End, count: usize) {
        let length = self.len();
        match &mut self.0 {
            Form::Packed(buffer) => splice_packed_end(buffer, end, count.min(length), None),
            Form::Chunked(chunks) => chunks.discard(end, count),
        }
    }

    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let (run, index) = match &self.0 {
            _ if index >= self.len() => return None,
            Form::Packed(buffer) => (packed_run(buffer), index),
            Form::Chunked(chunks) => {
                let (number, index) = chunks.locate(index);
                (chunks.run(number), index)
            }
        };
        run.slice(index..index + 1).next()
    }

    /// `index` must be below the length.
    pub fn set(&mut self, index: usize, element: &[u8]) {
        self.put(index, 1, element);
    }

    /// `index` must not be above the length.
    pub fn insert(&mut self, index: usize, element: &[u8]) {
        if index == self.len() { self.push(End::Right, element) } else { self.put(index, 0, element) }
    }

    /// Removes up to `limit` copies of `element`, nearest to `end` first, and says how many.
    pub fn remove_equal(&mut self, end: End, element: &[u8], limit: usize) -> usize {
        match &mut self.0 {
            Form::Packed(buffer) => {
                let (mut searched, mut removed) = (0, 0);
                while removed < limit
                    && let Some(index) = end.find(&packed_run(buffer), &mut searched, element)
                {
                    splice_packed(buffer, index..index + 1, None);
                    removed += 1;
                }
                removed
            }
            Form::Chunked(chunks) => chunks.remove_equal(end, element, limit),
        }
    }

    pub fn iter(&self) -> Elements<'_> {
        self.range(0..self.len())
    }

    /// `range` must lie within the list.
    #[inline(always)]
    pub fn range(&self, range: Range<usize>) -> Elements<'_> {
        match &self.0 {
            _ if range.is_empty() => Elements::default(),
            Form::Packed(buffer) => {
                Elements { front: packed_run(buffer).slice(range), ..Elements::default() }
            }
            Form::Chunked(chunks) => Self::range_of(chunks, range),
        }
    }

    fn range_of(chunks: &Chunks, range: Range<usize>) -> Elements<'_> {
        let ((first, start), (last, end)) = (chunks.locate(range.start), chunks.locate(range.end - 1));
        let front = chunks.run(first);
        if first == last {
            return Elements { front: front.slice(start..end + 1), ..Elements::default() };
        }
        Elements {
            front: front.slice(start..front.len()),
            between: first + 1..last,
            chunks: Some(chunks),
            back: chunks.run(last).slice(0..end + 1),
        }
    }

    fn put(&mut self, index: usize, removed: usize, element: &[u8]) {
        self.make_room(element);
        match &mut self.0 {
            Form::Packed(buffer) => splice_packed(buffer, index..index + removed, Some(element)),
            Form::Chunked(chunks) => chunks.put(index, removed, element),
        }
    }

    #[inline]
    fn make_room(&mut self, element: &[u8]) {
        if let Form::Packed(buffer) = &self.0
            && (usize::from(buffer.count) >= PACKED_ELEMENTS
                || buffer.bytes().len() + element.len() > PACKED_BYTES)
        {
            self.0 = Form::Chunked(Box::new(Chunks::from_run(&packed_run(buffer))));
        }
    }
}

impl Collection for List {
    #[inline]
    fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(buffer) => buffer.count.into(),
            Form::Chunked(chunks) => chunks.len(),
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Packed(buffer) => buffer.heap_bytes(),
            Form::Chunked(chunks) => chunks.heap_bytes(),
        }
    }

    fn encoding(&self) -> &'static str {
        match &self.0 {
            Form::Chunked(chunks) if !chunks.is_small() => "quicklist",
            _ => "listpack",
        }
    }
}

impl<'a> IntoIterator for &'a List {
    type Item = &'a [u8];
    type IntoIter = Elements<'a>;

    fn into_iter(self) -> Elements<'a> {
        self.iter()
    }
}

#[derive(Default)]
pub struct Elements<'a> {
    front: Run<'a>,
    /// The numbers of the whole chunks between `front` and `back`.
    between: Range<usize>,
    chunks: Option<&'a Chunks>,
    back: Run<'a>,
}

impl<'a> Elements<'a> {
    #[inline]
    pub fn next_from(&mut self, end: End) -> Option<&'a [u8]> {
        if end == End::Left { self.next() } else { self.next_back() }
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        if self.front.len() == 0 {
            self.front = match self.between.next() {
                Some(number) => self.chunks?.run(number),
                None => std::mem::take(&mut self.back),
            };
        }
        self.front.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let between = self.chunks.map_or(0, |chunks| chunks.len_of(self.between.clone()));
        let length = self.front.len() + between + self.back.len();
        (length, Some(length))
    }

    #[inline]
    fn fold<T, F: FnMut(T, Self::Item) -> T>(mut self, mut result: T, mut step: F) -> T {
        loop {
            result = self.front.fold(result, &mut step);
            self.front = match self.between.next().zip(self.chunks) {
                Some((number, chunks)) => chunks.run(number),
                None if self.back.len() == 0 => return result,
                None => std::mem::take(&mut self.back),
            };
        }
    }
}

impl ExactSizeIterator for Elements<'_> {}

impl DoubleEndedIterator for Elements<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.len() == 0 {
            self.back = match self.between.next_back() {
                Some(number) => self.chunks?.run(number),
                None => std::mem::take(&mut self.front),
            };
        }
        self.back.next_back()
    }
}
