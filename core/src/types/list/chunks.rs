//! A long list: a deque of shared chunks, none of them empty.
//!
//! Each chunk knows the position of its first element on a number line along which the list's ends move, so a
//! push or pop renumbers nothing and an index is a binary search.

use std::collections::VecDeque;
use std::ops::Range;

use triomphe::Arc;

use super::End;
use super::chunk::Chunk;
use super::run::{Run, encoded_size};

#[derive(Clone)]
struct Link {
    position: i64,
    chunk: Arc<Chunk>,
}

#[derive(Clone, Default)]
pub struct Chunks {
    links: VecDeque<Link>,
    length: usize,
    chunk_bytes: usize,
}

impl Chunks {
    pub fn from_run(run: &Run) -> Self {
        let (mut chunks, mut chunk) = (Self::default(), Chunk::default());
        if run.len() > 0 {
            chunk.insert_run(0, run);
            chunks.attach(End::Right, Arc::new(chunk));
        }
        chunks
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.links.capacity() * size_of::<Link>() + self.chunk_bytes
    }

    /// Whether one chunk could hold everything.
    pub fn is_small(&self) -> bool {
        let sizes = self.links.iter().take(8).map(|link| link.chunk.run().bytes.len() + 2 * link.chunk.len());
        self.links.len() <= 8 && Chunk::default().has_room(0, sizes.sum())
    }

    #[inline]
    pub fn run(&self, number: usize) -> Run<'_> {
        self.links[number].chunk.run()
    }

    /// The elements in the chunks of those numbers, which come before the last.
    pub fn len_of(&self, numbers: Range<usize>) -> usize {
        if numbers.is_empty() {
            return 0;
        }
        (self.links[numbers.end].position - self.links[numbers.start].position) as usize
    }

    /// The number of the chunk that holds `index`, and the index within it.
    #[inline]
    pub fn locate(&self, index: usize) -> (usize, usize) {
        if index < self.links[0].chunk.len() {
            return (0, index);
        }
        let position = self.links[0].position + index as i64;
        let number = self.links.partition_point(|link| link.position <= position) - 1;
        (number, (position - self.links[number].position) as usize)
    }

    /// The number of the chunk at that end.
    #[inline]
    pub fn outermost(&self, end: End) -> Option<usize> {
        (!self.links.is_empty()).then(|| end.span(self.links.len(), 1).start)
    }

    #[inline]
    pub fn push(&mut self, end: End, element: &[u8]) {
        let outermost = self.outermost(end);
        match outermost.filter(|&number| self.links[number].chunk.has_room(1, encoded_size(element))) {
            Some(number) => self.edit_end(number, end, |chunk| chunk.push(end, element)),
            None => self.push_chunk(end, element),
        }
    }

    fn push_chunk(&mut self, end: End, element: &[u8]) {
        let mut chunk = Chunk::default();
        if let Some(number) = self.outermost(end) {
            self.edit(number, Chunk::shrink);
            // A list that is long already is likely to fill another such chunk.
            if self.links.len() > 2 {
                chunk = self.links[number].chunk.successor(end);
            }
        }
        chunk.push(end, element);
        self.attach(end, Arc::new(chunk));
    }

    #[inline]
    pub fn discard(&mut self, end: End, mut count: usize) {
        while let Some(number) = self.outermost(end).filter(|_| count > 0) {
            let length = self.links[number].chunk.len();
            if count < length {
                return self.edit_end(number, end, |chunk| chunk.discard(end, count));
            }
            self.detach(end);
            count -= length;
        }
    }

    /// Replaces `removed` elements at `index`, none or one, with `element`.
    pub fn put(&mut self, index: usize, removed: usize, element: &[u8]) {
        let (number, index) = self.locate(index);
        let (added, range) = (1 - removed, index..index + removed);
        let growth = encoded_size(element).saturating_sub(self.run(number).span(range.clone()).len());
        let mut following = number + 1;
        if self.links[number].chunk.has_room(added, growth) {
            self.edit(number, |chunk| chunk.splice(range, Some(element)));
        } else {
            following = self.split_to_put(number, range, element);
        }
        if added == 0 {
            return;
        }
        if number < self.links.len() / 2 {
            self.links.range_mut(..following).for_each(|link| link.position -= 1);
        } else {
            self.links.range_mut(following..).for_each(|link| link.position += 1);
        }
    }

    /// Returns the number of the chunk after the new ones.
    fn split_to_put(&mut self, mut number: usize, range: Range<usize>, element: &[u8]) -> usize {
        let Link { mut position, chunk: old } = self.links.remove(number).expect("the chunk was located");
        self.length -= old.len();
        self.chunk_bytes -= old.heap_bytes();
        for chunk in
            Chunk::pack(old.run().take(range.start).chain([element]).chain(old.run().skip(range.end)))
        {
            let length = chunk.len();
            self.length += length;
            self.chunk_bytes += chunk.heap_bytes();
            self.links.insert(number, Link { position, chunk: Arc::new(chunk) });
            position += length as i64;
            number += 1;
        }
        number
    }

    /// Takes chunks off `end` until `limit` copies of `element` are gone, and puts back what is left of them.
    pub fn remove_equal(&mut self, end: End, element: &[u8], limit: usize) -> usize {
        let (mut visited, mut removed) = (Vec::new(), 0);
        while removed < limit
            && let Some(mut chunk) = self.detach(end)
        {
            let mut searched = 0;
            while removed < limit
                && let Some(index) = end.find(&chunk.run(), &mut searched, element)
            {
                Arc::make_mut(&mut chunk).splice(index..index + 1, None);
                removed += 1;
            }
            visited.push(chunk);
        }
        for chunk in visited.into_iter().rev().filter(|chunk| chunk.len() > 0) {
            self.attach_or_merge(end, chunk);
        }
        removed
    }

    fn attach_or_merge(&mut self, end: End, chunk: Arc<Chunk>) {
        let run = chunk.run();
        let has_room = |&number: &usize| self.links[number].chunk.has_room(run.len(), run.bytes.len());
        let Some(number) = self.outermost(end).filter(has_room) else { return self.attach(end, chunk) };
        self.edit_end(number, end, |outermost| {
            outermost.insert_run(end.span(outermost.len(), 0).start, &run);
        });
    }

    /// For a change to the chunk at `end`, which moves that end.
    #[inline]
    fn edit_end(&mut self, number: usize, end: End, change: impl FnOnce(&mut Chunk)) {
        let length = self.length;
        self.edit(number, change);
        if end == End::Left {
            self.links[number].position += length as i64 - self.length as i64;
        }
    }

    #[inline]
    fn edit(&mut self, number: usize, change: impl FnOnce(&mut Chunk)) {
        let chunk = Arc::make_mut(&mut self.links[number].chunk);
        let (length, bytes) = (chunk.len(), chunk.heap_bytes());
        change(chunk);
        self.length = self.length - length + chunk.len();
        self.chunk_bytes = self.chunk_bytes - bytes + chunk.heap_bytes();
    }

    fn attach(&mut self, end: End, chunk: Arc<Chunk>) {
        let (first, old_length) = (self.links.front().map_or(0, |link| link.position), self.length);
        self.length += chunk.len();
        self.chunk_bytes += chunk.heap_bytes();
        match end {
            End::Left => self.links.push_front(Link { position: first - chunk.len() as i64, chunk }),
            End::Right => self.links.push_back(Link { position: first + old_length as i64, chunk }),
        }
    }

    fn detach(&mut self, end: End) -> Option<Arc<Chunk>> {
        let Link { chunk, .. } =
            if end == End::Left { self.links.pop_front() } else { self.links.pop_back() }?;
        self.length -= chunk.len();
        self.chunk_bytes -= chunk.heap_bytes();
        if self.links.capacity() > 4 * self.links.len() + 16 {
            self.links.shrink_to(2 * self.links.len());
        }
        Some(chunk)
    }
}
