//! How a list's neighbouring elements are laid out: a byte of length for each, and apart from those, their bytes.
//!
//! Lengths side by side can be summed with vector instructions and read from either end. An element of 255
//! bytes or more has the length `LONG`, and its true length on both sides of its bytes.

use std::ops::Range;

use super::End;

const LONG: u8 = u8::MAX;
const WIDTH: usize = 5;

/// Some neighbouring elements, borrowed.
#[derive(Clone, Default)]
pub struct Run<'a> {
    pub lengths: &'a [u8],
    pub bytes: &'a [u8],
}

/// How many of a run's `bytes` the element takes.
#[inline]
pub fn encoded_size(element: &[u8]) -> usize {
    element.len() + if element.len() < LONG.into() { 0 } else { 2 * WIDTH }
}

/// Fills `gap`, which has the element's encoded size, and returns its byte of length.
#[inline]
pub fn encode(element: &[u8], gap: &mut [u8]) -> u8 {
    if element.len() < LONG.into() {
        gap.copy_from_slice(element);
        return element.len() as u8;
    }
    let length = &(element.len() as u64).to_le_bytes()[..WIDTH];
    gap[..WIDTH].copy_from_slice(length);
    gap[WIDTH..][..element.len()].copy_from_slice(element);
    gap[WIDTH + element.len()..].copy_from_slice(length);
    LONG
}

fn long_length(bytes: &[u8]) -> usize {
    bytes[..WIDTH].iter().rfold(0, |length, &byte| length << 8 | usize::from(byte))
}

/// The sum of `lengths`, unless one is long.
#[inline]
fn short_total(lengths: &[u8]) -> Option<usize> {
    let (total, longest) = lengths
        .iter()
        .fold((0_u32, 0), |(total, longest), &next| (total + u32::from(next), next.max(longest)));
    (longest < LONG).then_some(total as usize)
}

impl Run<'_> {
    /// Where the element at `index` starts in `bytes`, counted from the nearer end.
    #[inline]
    fn offset(&self, index: usize) -> usize {
        let mut rest = self.clone();
        let (before, after) = self.lengths.split_at(index);
        let all = self.bytes.len();
        if before.len() <= after.len() {
            short_total(before).unwrap_or_else(|| {
                rest.nth(index - 1);
                all - rest.bytes.len()
            })
        } else if let Some(total) = short_total(after) {
            all - total
        } else {
            rest.nth_back(after.len() - 1);
            rest.bytes.len()
        }
    }

    /// How many of `bytes` the `count` elements at that end take.
    #[inline]
    pub fn size_at(&self, end: End, count: usize) -> usize {
        let range = end.span(self.len(), count);
        match self.lengths[range.clone()] {
            [] => 0,
            [length] if length < LONG => length.into(),
            _ => self.span(range).len(),
        }
    }

    /// The part of `bytes` that the elements in `range` take.
    #[inline]
    pub fn span(&self, range: Range<usize>) -> Range<usize> {
        let start = self.offset(range.start);
        let rest = Self { lengths: &self.lengths[range.start..], bytes: &self.bytes[start..] };
        start..start + rest.offset(range.len())
    }

    #[inline(always)]
    pub fn slice(&self, range: Range<usize>) -> Self {
        if range == (0..self.len()) {
            return self.clone();
        }
        Self { bytes: &self.bytes[self.span(range.clone())], lengths: &self.lengths[range] }
    }
}

impl<'a> Iterator for Run<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let length = *self.lengths.split_off_first()?;
        if length < LONG {
            return self.bytes.split_off(..length.into());
        }
        let length = long_length(self.bytes);
        Some(&self.bytes.split_off(..length + 2 * WIDTH)?[WIDTH..][..length])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.lengths.len(), Some(self.lengths.len()))
    }
}

impl DoubleEndedIterator for Run<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let (length, end) = (*self.lengths.split_off_last()?, self.bytes.len());
        if length < LONG {
            return self.bytes.split_off(end - usize::from(length)..);
        }
        let length = long_length(&self.bytes[end - WIDTH..]);
        Some(&self.bytes.split_off(end - length - 2 * WIDTH..)?[WIDTH..][..length])
    }
}

impl ExactSizeIterator for Run<'_> {}
