//! Intersections, unions and differences.
//!
//! Members are looked up a batch at a time, so that cache misses overlap. Small results are built in the order
//! in which Redis builds them, which decides the order that they keep.

use std::ops::ControlFlow;

use super::{Form, Member, Set, SetLimits};
use crate::text::parse_integer;
use crate::types::packed::Packed;
use crate::types::table::BATCH;
use crate::types::{Collection, PackedLimits};

/// Receives a result's members some at a time, and may stop the work.
pub type Visitor<'v> = &'v mut dyn FnMut(&[Member]) -> ControlFlow<()>;

impl Set {
    /// Visits the members that all of `sets` have, in the order of the smallest.
    pub fn visit_intersection(sets: &mut [&Self], visit: Visitor) {
        sets.sort_by_key(|set| set.len());
        if let [smallest, others @ ..] = sets {
            smallest.sieve(others, true, visit);
        }
    }

    pub fn intersection(sets: &mut [&Self], limits: SetLimits) -> Self {
        sets.sort_by_key(|set| set.len());
        let Some((smallest, others)) = sets.split_first() else { return Self::default() };
        let start = if let Form::Integers(_) = smallest.0 {
            Self::default()
        } else {
            Self(Form::Packed(Packed::default()))
        };
        let mut result = start.with_sieved(smallest, others, true, limits);
        if result.len() <= limits.integers && result.iter().all(|member| parse_integer(&member).is_some()) {
            result = Self::default().with_sieved(&result, &[], true, limits);
        }
        result
    }

    pub fn union(sets: &[&Self], limits: SetLimits) -> Self {
        // A clone shares its segments, so the largest table is not inserted member by member.
        let too_large = limits.integers.max(limits.packed.entries);
        let base = sets.iter().max_by_key(|set| set.len()).filter(|largest| largest.len() > too_large);
        let rest = sets.iter().filter(|set| !base.is_some_and(|base| std::ptr::eq(*base, **set)));
        let start = base.map_or_else(Self::default, |base| (*base).clone());
        rest.fold(start, |result, set| result.with_sieved(set, &[], true, limits))
    }

    /// Visits the members that any of `sets` has. A few sets are checked against each other, and nothing is built.
    pub fn visit_union(sets: &mut [&Self], limits: SetLimits, visit: Visitor) {
        if sets.iter().all(|set| matches!(set.0, Form::Integers(_))) {
            return Self::union(sets, limits).sieve(&[], true, visit);
        }
        sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
        let cheap_to_search = |set: &&Self| set.len() <= BATCH || !matches!(set.0, Form::Packed(_));
        if sets.len() <= 4 && sets.iter().all(cheap_to_search) {
            return (0..sets.len()).for_each(|index| sets[index].sieve(&sets[..index], false, visit));
        }
        let table = SetLimits { integers: 0, packed: PackedLimits { entries: 0, value: 0 } };
        Self::union(sets, table).sieve(&[], true, visit);
    }

    /// The members that none of `others` has.
    #[must_use]
    pub fn difference(&self, others: &[&Self], limits: SetLimits) -> Self {
        if self.prefers_lookups(others) {
            return Self::default().with_sieved(self, others, false, limits);
        }
        let mut result = Self::union(&[self], limits);
        for member in others.iter().flat_map(|set| set.iter()) {
            if result.remove(&member) && result.is_empty() {
                break;
            }
        }
        result
    }

    /// Visits the members that none of `others` has, without building a set of them if that is quicker.
    pub fn visit_difference(&self, others: &[&Self], limits: SetLimits, visit: Visitor) {
        if others.len() <= 2 || self.prefers_lookups(others) {
            self.sieve(others, false, visit);
        } else {
            self.difference(others, limits).sieve(&[], false, visit);
        }
    }

    /// Whether to look each member up in `others`, or else to remove each of theirs from a copy.
    fn prefers_lookups(&self, others: &[&Self]) -> bool {
        let removals = self.len() + others.iter().map(|set| set.len()).sum::<usize>();
        self.len() * (others.len() + 1) / 2 <= removals
    }

    fn with_sieved(mut self, source: &Self, others: &[&Self], present: bool, limits: SetLimits) -> Self {
        source.sieve(others, present, &mut |batch| {
            self.insert_each(batch, limits);
            ControlFlow::Continue(())
        });
        self
    }

    /// Visits the members that are `present` in every one of `others`, or else absent from every one.
    fn sieve(&self, others: &[&Self], present: bool, visit: Visitor) {
        if let Form::Integers(integers) = &self.0 {
            // Integers are compared as they are, and only those that pass become text.
            let mut values = integers.values();
            for set in others {
                match &set.0 {
                    Form::Integers(other) => other.sift(&mut values, present),
                    _ => values.retain(|value| set.contains(&Member::from(*value)) == present),
                }
            }
            return visit_batches(values.iter().copied().map(Member::from), &[], present, visit);
        }
        match &self.0 {
            Form::Table(table) => {
                visit_batches(
                    table.iter().map(|(member, _)| Member::Borrowed(member)),
                    others,
                    present,
                    visit,
                );
            }
            _ => visit_batches(self.iter(), others, present, visit),
        }
    }
}

fn visit_batches<'a>(
    mut members: impl Iterator<Item = Member<'a>>,
    others: &[&Set],
    present: bool,
    visit: Visitor,
) {
    let mut batch = [Member::Borrowed(&[]); BATCH];
    loop {
        let mut count = 0;
        for (place, member) in batch.iter_mut().zip(&mut members) {
            *place = member;
            count += 1;
        }
        if count == 0 {
            return;
        }
        for set in others {
            let (mut failed, mut index) = (0_u32, 0);
            set.contains_each(&batch[..count], |found| {
                failed |= u32::from(found != present) << index;
                index += 1;
            });
            if failed != 0 {
                count = 0;
                for index in 0..index {
                    batch[count] = batch[index];
                    count += usize::from(failed >> index & 1 == 0);
                }
            }
            if count == 0 {
                break;
            }
        }
        if visit(&batch[..count]).is_break() {
            return;
        }
    }
}
