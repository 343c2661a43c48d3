//! Unions, intersections and differences of sorted sets and plain sets.
//!
//! A result borrows its members from the operands, and is sorted, ready to be sent or built into a set.
//! Floating-point sums depend on their order, so operands are combined as in Redis: from the smallest up.

use std::cell::OnceCell;

use ahash::{AHashMap, AHashSet};

use super::{Entry, SortedSet};
use crate::types::set::Member;
use crate::types::{Collection, Set};

/// How the weighted scores of one member are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Aggregate {
    #[default]
    Sum,
    Min,
    Max,
    /// A sum in which every score is 1.
    Count,
}

impl Aggregate {
    #[inline]
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    #[inline]
    fn combine(self, total: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(total + score),
            Self::Min if score < total => score,
            Self::Max if score > total => score,
            Self::Min | Self::Max => total,
        }
    }
}

#[inline]
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Missing,
    Sorted(&'a SortedSet),
    /// Each member's score is 1.
    Plain(&'a Set),
}

pub struct Operand<'a> {
    source: Source<'a>,
    pub weight: f64,
    /// The text of a set of integers, which has none of its own to lend.
    digits: OnceCell<Vec<Member<'a>>>,
}

impl<'a> Operand<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self { source, weight: 1.0, digits: OnceCell::new() }
    }

    fn len(&self) -> usize {
        match self.source {
            Source::Missing => 0,
            Source::Sorted(set) => set.len(),
            Source::Plain(set) => set.len(),
        }
    }

    #[inline]
    fn score(&self, member: &[u8]) -> Option<f64> {
        match self.source {
            Source::Missing => None,
            Source::Sorted(set) => set.score(member),
            Source::Plain(set) => set.contains(member).then_some(1.0),
        }
    }

    fn entries(&self) -> Box<dyn Iterator<Item = Entry<'_>> + '_> {
        match self.source {
            Source::Missing => Box::new(std::iter::empty()),
            Source::Sorted(set) => Box::new(set.iter()),
            Source::Plain(set) => Box::new(set.iter().enumerate().map(|(index, member)| {
                let member = match member {
                    Member::Borrowed(bytes) => bytes,
                    Member::Digits(..) => &*self.digits.get_or_init(|| set.iter().collect())[index],
                };
                Entry { score: 1.0, member }
            })),
        }
    }
}

fn smallest_first<'a, 'set>(operands: &'a [Operand<'set>]) -> Vec<&'a Operand<'set>> {
    let mut operands: Vec<_> = operands.iter().collect();
    operands.sort_by_key(|operand| operand.len());
    operands
}

fn sorted<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<Entry<'a>> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_unstable_by(Entry::order);
    entries
}

pub fn union<'a>(operands: &'a [Operand], aggregate: Aggregate) -> Vec<Entry<'a>> {
    let total: usize = operands.iter().map(Operand::len).sum();
    let largest = operands.iter().map(Operand::len).max().unwrap_or(0);
    let mut scores = AHashMap::with_capacity(total.min(2 * largest));
    for operand in smallest_first(operands) {
        for entry in operand.entries() {
            let score = zero_if_nan(aggregate.weigh(entry.score, operand.weight));
            scores
                .entry(entry.member)
                .and_modify(|total| *total = aggregate.combine(*total, score))
                .or_insert(score);
        }
    }
    sorted(scores.into_iter().map(|(member, score)| Entry { score, member }))
}

pub fn intersection<'a>(operands: &'a [Operand], aggregate: Aggregate) -> Vec<Entry<'a>> {
    sorted(common_entries(&smallest_first(operands), aggregate))
}

/// The size of the intersection, counted no further than `limit`.
pub fn intersection_len(operands: &[Operand], limit: usize) -> usize {
    common_entries(&smallest_first(operands), Aggregate::Count).take(limit).count()
}

fn common_entries<'a>(operands: &[&'a Operand], aggregate: Aggregate) -> impl Iterator<Item = Entry<'a>> {
    let (first, others) = (operands[0], &operands[1..]);
    first.entries().filter_map(move |Entry { score, member }| {
        let score =
            others.iter().try_fold(zero_if_nan(aggregate.weigh(score, first.weight)), |total, other| {
                Some(aggregate.combine(total, aggregate.weigh(other.score(member)?, other.weight)))
            })?;
        Some(Entry { score, member })
    })
}

/// The entries of the first operand whose members are in none of the others.
pub fn difference<'a>(operands: &'a [Operand]) -> Vec<Entry<'a>> {
    let (first, others) = (&operands[0], &operands[1..]);
    let others_len: usize = others.iter().map(Operand::len).sum();
    if first.len().saturating_mul(others.len()) <= 2 * (first.len() + others_len) {
        return sorted(
            first.entries().filter(|entry| others.iter().all(|other| other.score(entry.member).is_none())),
        );
    }
    // Many small operands are cheaper to gather than to probe for each member.
    let excluded: AHashSet<_> = others.iter().flat_map(Operand::entries).map(|entry| entry.member).collect();
    sorted(first.entries().filter(|entry| !excluded.contains(entry.member)))
}
