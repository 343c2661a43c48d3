//! The packed form of a small collection: byte strings end to end in one allocation.
//!
//! Each element follows its length: one byte, or `LONG` and four more. Elements are addressed by byte offset,
//! and a change invalidates the offsets after it. A hash or sorted set keeps each pair as two elements.

mod buffer;

use std::ops::Range;

use crate::bytes::same_bytes;
pub use buffer::Buffer;

const LONG: u8 = u8::MAX;

/// However high the settings are, a collection leaves the packed form at this size.
const MAX_BYTES: usize = 1 << 30;

/// Up to this size a collection stays packed even with long elements, because a table would be mostly overhead.
const FEW_ELEMENTS: usize = 64;
const FEW_BYTES: usize = 4096;

#[derive(Clone, Default)]
pub struct Packed(Buffer);

impl Packed {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.count.into()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The offset after the last element.
    #[inline]
    pub fn end(&self) -> usize {
        self.0.bytes().len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    /// Whether the form can take these as well, where the settings allow elements of `longest` bytes. Ask before
    /// adding.
    #[inline]
    pub fn admit(&mut self, elements: &[&[u8]], longest: usize) -> bool {
        if elements.iter().any(|element| element.len() > longest) {
            self.0.mark();
        }
        let (count, bytes) =
            if self.is_outgrown() { (FEW_ELEMENTS, FEW_BYTES) } else { (u16::MAX.into(), MAX_BYTES) };
        self.len() + elements.len() <= count && self.end() + encoded_size(elements) <= bytes
    }

    /// Whether it has had an element that makes Redis change to a table.
    #[inline]
    pub fn is_outgrown(&self) -> bool {
        self.0.is_marked()
    }

    /// An empty one that is as outgrown as this.
    #[must_use]
    pub fn like(&self) -> Self {
        let mut empty = Self::default();
        if self.is_outgrown() {
            empty.0.mark();
        }
        empty
    }

    #[inline]
    pub fn iter(&self) -> Elements<'_> {
        self.iter_from(0)
    }

    #[inline]
    pub fn iter_from(&self, offset: usize) -> Elements<'_> {
        Elements { rest: &self.0.bytes()[offset..], end: self.end() }
    }

    /// The element at `offset`, and the offset of the next.
    #[inline]
    pub fn get(&self, offset: usize) -> (&[u8], usize) {
        let mut elements = self.iter_from(offset);
        (elements.next().expect("an element starts at the offset"), elements.offset())
    }

    /// The bytes that `wanted` occupies, looking only at the first of every `stride` elements.
    #[inline]
    pub fn find(&self, wanted: &[u8], stride: usize) -> Option<Range<usize>> {
        let mut elements = self.iter();
        loop {
            let start = elements.offset();
            if same(elements.next()?, wanted) {
                return Some(start..elements.offset());
            }
            for _ in 1..stride {
                elements.next();
            }
        }
    }

    #[inline]
    pub fn push(&mut self, elements: &[&[u8]]) {
        self.splice(self.end()..self.end(), 0, elements);
    }

    /// Replaces the bytes in `range`, which are exactly `removed` elements, with `elements`.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, removed: usize, elements: &[&[u8]]) {
        let count =
            u16::try_from(self.len() - removed + elements.len()).expect("the caller checked for room");
        let mut gap = self.0.splice(range, encoded_size(elements));
        for element in elements {
            let header = header_size(element);
            if header == 1 {
                gap[0] = element.len() as u8;
            } else {
                gap[0] = LONG;
                gap[1..header].copy_from_slice(&(element.len() as u32).to_le_bytes());
            }
            gap[header..header + element.len()].copy_from_slice(element);
            gap = &mut gap[header + element.len()..];
        }
        self.0.count = count;
    }
}

/// Equality for a linear search. Names often share a prefix and a length, so the last byte saves most calls.
#[inline]
pub fn same(element: &[u8], wanted: &[u8]) -> bool {
    element.len() == wanted.len() && element.last() == wanted.last() && same_bytes(element, wanted)
}

#[inline]
fn header_size(element: &[u8]) -> usize {
    if element.len() < LONG.into() { 1 } else { 5 }
}

#[inline]
fn encoded_size(elements: &[&[u8]]) -> usize {
    elements.iter().map(|element| header_size(element) + element.len()).sum()
}

impl<'a> IntoIterator for &'a Packed {
    type Item = &'a [u8];
    type IntoIter = Elements<'a>;

    fn into_iter(self) -> Elements<'a> {
        self.iter()
    }
}

#[derive(Clone)]
pub struct Elements<'a> {
    rest: &'a [u8],
    end: usize,
}

impl<'a> Elements<'a> {
    /// The offset of the element that comes next.
    #[inline]
    pub fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    #[inline]
    pub fn next_pair(&mut self) -> Option<(&'a [u8], &'a [u8])> {
        Some((self.next()?, self.next()?))
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (&first, rest) = self.rest.split_first()?;
        let (element, rest) = if first == LONG {
            let (length, rest) = rest.split_first_chunk()?;
            rest.split_at(u32::from_le_bytes(*length) as usize)
        } else {
            rest.split_at(first.into())
        };
        self.rest = rest;
        Some(element)
    }
}

#[cfg(test)]
mod tests {
    use super::Packed;

    #[test]
    fn splices_match_a_vector() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut packed, mut model) = (Packed::default(), Vec::<Vec<u8>>::new());
        for _ in 0..2000 {
            let first = random.usize(..=model.len());
            let removed = random.usize(..=(model.len() - first).min(3));
            let added: Vec<_> = (0..random.usize(..4))
                .map(|_| vec![random.u8(..); random.choice([0, 1, 9, 254, 255, 300]).unwrap()])
                .collect();
            let offset_of = |index| (0..index).fold(0, |offset, _| packed.get(offset).1);
            let range = offset_of(first)..offset_of(first + removed);
            packed.splice(range, removed, &added.iter().map(Vec::as_slice).collect::<Vec<_>>());
            model.splice(first..first + removed, added);
            assert_eq!(packed.len(), model.len());
            assert!(packed.clone().iter().eq(model.iter().map(Vec::as_slice)));
        }
    }
}
