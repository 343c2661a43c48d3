//! A member with its score, their order, and ranges in that order.

use std::cmp::Ordering;
use std::ops::Range;

/// Entries sort by score and then by member. A score is never NaN, and `-0` equals `0`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    pub score: f64,
    pub member: &'a [u8],
}

impl Entry<'_> {
    #[inline]
    pub fn precedes(self, other: Entry) -> bool {
        self.score < other.score || (self.score == other.score && self.member < other.member)
    }

    #[inline]
    pub fn order(&self, other: &Entry) -> Ordering {
        let by_score = self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal);
        by_score.then_with(|| self.member.cmp(other.member))
    }
}

/// One end of a range of scores.
#[derive(Clone, Copy, Debug)]
pub struct ScoreBound {
    pub score: f64,
    pub inclusive: bool,
}

impl ScoreBound {
    /// Whether a range that starts here starts after `score`.
    #[inline]
    pub(super) fn starts_after(self, score: f64) -> bool {
        if self.inclusive { score < self.score } else { score <= self.score }
    }

    /// Whether a range that ends here goes as far as `score`.
    #[inline]
    pub(super) fn reaches(self, score: f64) -> bool {
        if self.inclusive { score <= self.score } else { score < self.score }
    }
}

/// One end of a range of members.
#[derive(Clone, Copy, Debug)]
pub enum LexBound<'a> {
    Lowest,
    Highest,
    Inclusive(&'a [u8]),
    Exclusive(&'a [u8]),
}

impl LexBound<'_> {
    /// Whether a range that starts here starts after `member`.
    #[inline]
    pub(super) fn starts_after(self, member: &[u8]) -> bool {
        match self {
            Self::Lowest => false,
            Self::Highest => true,
            Self::Inclusive(bound) => member < bound,
            Self::Exclusive(bound) => member <= bound,
        }
    }

    /// Whether a range that ends here goes as far as `member`.
    #[inline]
    pub(super) fn reaches(self, member: &[u8]) -> bool {
        match self {
            Self::Lowest => false,
            Self::Highest => true,
            Self::Inclusive(bound) => member <= bound,
            Self::Exclusive(bound) => member < bound,
        }
    }
}

/// The end of a sorted set from which a walk starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// The ranks that a walk over `ranks` reaches at `steps`, which may go past its end.
    #[inline]
    pub fn within(self, ranks: Range<usize>, steps: Range<usize>) -> Range<usize> {
        let (first, end) = (steps.start.min(ranks.len()), steps.end.min(ranks.len()));
        match self {
            Self::Ascending => ranks.start + first..ranks.start + end,
            Self::Descending => ranks.end - end..ranks.end - first,
        }
    }
}
