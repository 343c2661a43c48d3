//! Walking a range of ranks from either end, a leaf at a time.

use std::ops::Range;

use super::leaf::View;
use super::{Direction, Entry, Form, SortedSet};

/// The entries of a range of ranks, in one direction.
#[derive(Clone)]
pub struct Entries<'a> {
    set: &'a SortedSet,
    direction: Direction,
    leaf: View<'a>,
    /// What remains of `leaf`.
    positions: Range<usize>,
    /// What remains after `leaf`.
    ranks: Range<usize>,
}

impl<'a> Entries<'a> {
    #[inline]
    pub(super) fn new(set: &'a SortedSet, ranks: Range<usize>, direction: Direction) -> Self {
        match &set.0 {
            Form::Packed(leaf) => Self { set, direction, leaf: leaf.view(), positions: ranks, ranks: 0..0 },
            Form::Tree(_) => Self { set, direction, leaf: View::default(), positions: 0..0, ranks },
        }
    }

    fn enter_next_leaf(&mut self) {
        let position;
        if self.direction == Direction::Ascending {
            (self.leaf, position) = self.set.locate(self.ranks.start);
            self.positions = position..self.leaf.len().min(position + self.ranks.len());
            self.ranks.start += self.positions.len();
        } else {
            (self.leaf, position) = self.set.locate(self.ranks.end - 1);
            self.positions = (position + 1).saturating_sub(self.ranks.len())..position + 1;
            self.ranks.end -= self.positions.len();
        }
        if !self.ranks.is_empty() {
            let ascends = self.direction == Direction::Ascending;
            self.set.prefetch_leaf(if ascends { self.ranks.start } else { self.ranks.end - 1 });
        }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        if self.positions.is_empty() {
            if self.ranks.is_empty() {
                return None;
            }
            self.enter_next_leaf();
        }
        let position = match self.direction {
            Direction::Ascending => self.positions.next(),
            Direction::Descending => self.positions.next_back(),
        };
        position.map(|position| self.leaf.get(position))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.positions.len() + self.ranks.len();
        (len, Some(len))
    }
}

impl ExactSizeIterator for Entries<'_> {}
