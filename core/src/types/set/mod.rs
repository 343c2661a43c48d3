//! Sets: sorted integers or packed in order of insertion while they are small, then a table.
//!
//! The form changes when Redis's does, because programs come to rely on the order that small sets have.

mod algebra;
mod integers;
mod member;
#[cfg(test)]
mod tests;

use fastrand::Rng;

use super::packed::Packed;
use super::table::{BATCH, Table};
use super::{Collection, PackedLimits};
use crate::text::parse_integer;
pub use algebra::Visitor;
use integers::Integers;
use member::Source;
pub use member::{Member, Members};

/// How large a set may grow in each of its small forms.
#[derive(Clone, Copy, Debug)]
pub struct SetLimits {
    /// `set-max-intset-entries`
    pub integers: usize,
    pub packed: PackedLimits,
}

#[derive(Clone, Default)]
pub struct Set(Form);

#[derive(Clone)]
enum Form {
    Integers(Integers),
    Packed(Packed),
    Table(Box<Table>),
}

impl Default for Form {
    fn default() -> Self {
        Self::Integers(Integers::default())
    }
}

impl Set {
    #[inline]
    pub fn contains(&self, member: &[u8]) -> bool {
        match &self.0 {
            Form::Integers(integers) => {
                parse_integer(member).is_some_and(|value| integers.search(value).is_ok())
            }
            Form::Packed(packed) => packed.find(member, 1).is_some(),
            Form::Table(table) => table.get(member).is_some(),
        }
    }

    /// Tells `visit` whether each of `members` is here, overlapping the cache misses of a large set.
    #[inline]
    pub fn contains_each<M: AsRef<[u8]>>(&self, members: &[M], mut visit: impl FnMut(bool)) {
        match &self.0 {
            Form::Table(table) => table.get_each(members, |value| visit(value.is_some())),
            _ => members.iter().for_each(|member| visit(self.contains(member.as_ref()))),
        }
    }

    /// Says whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: &[u8], limits: SetLimits) -> bool {
        let length = self.len();
        let fits_packed = length < limits.packed.entries;
        match &mut self.0 {
            Form::Table(table) => return table.insert(member, &[]),
            Form::Packed(packed) if packed.find(member, 1).is_some() => return false,
            Form::Packed(packed) => {
                if fits_packed && packed.admit(&[member], limits.packed.value) {
                    packed.push(&[member]);
                } else {
                    self.table().insert(member, &[]);
                }
            }
            Form::Integers(integers) => {
                match parse_integer(member).map(|value| (value, integers.search(value))) {
                    Some((_, Ok(_))) => return false,
                    Some((value, Err(index))) if length < limits.integers.min(Integers::MAX_LENGTH) => {
                        integers.insert(index, value);
                    }
                    None if fits_packed && self.iter().all(|old| old.len() <= limits.packed.value) => {
                        let mut packed = Packed::default();
                        self.iter().for_each(|old| packed.push(&[&old]));
                        self.0 = Form::Packed(packed);
                        return self.insert(member, limits);
                    }
                    _ => _ = self.table().insert(member, &[]),
                }
            }
        }
        true
    }

    /// Says how many members are new.
    pub fn insert_each<M: AsRef<[u8]>>(&mut self, members: &[M], limits: SetLimits) -> usize {
        let mut added = 0;
        for batch in members.chunks(BATCH) {
            if let (Form::Table(table), [_, _, ..]) = (&mut self.0, batch) {
                for (member, hash) in batch.iter().zip(table.prefetch(batch)) {
                    added += usize::from(table.insert_hashed(hash, member.as_ref(), &[]));
                }
            } else {
                added += batch.iter().filter(|member| self.insert(member.as_ref(), limits)).count();
            }
        }
        added
    }

    /// Leaves a small form at once if `count` members, starting with `first`, would not fit it even alone.
    #[inline]
    pub fn expect(&mut self, first: &[u8], count: usize, limits: SetLimits) {
        let limit = match &self.0 {
            _ if count <= limits.integers.min(limits.packed.entries) => return,
            Form::Integers(integers) if integers.len() > 0 || parse_integer(first).is_some() => {
                limits.integers
            }
            _ => limits.packed.entries,
        };
        if count > limit {
            self.table();
        }
    }

    /// Says whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Integers(integers) => {
                let index = parse_integer(member).and_then(|value| integers.search(value).ok());
                index.map(|index| integers.remove(index)).is_some()
            }
            Form::Packed(packed) => {
                packed.find(member, 1).map(|range| packed.splice(range, 1, &[])).is_some()
            }
            Form::Table(table) => table.remove(member),
        }
    }

    /// Any member, each as likely as the next.
    pub fn random(&self, random: &mut Rng) -> Option<Member<'_>> {
        match &self.0 {
            _ if self.is_empty() => None,
            Form::Integers(integers) => Some(integers.get(random.usize(..integers.len())).into()),
            Form::Packed(packed) => packed.iter().nth(random.usize(..packed.len())).map(Member::Borrowed),
            Form::Table(table) => table.random(random).map(|(member, _)| Member::Borrowed(member)),
        }
    }

    /// Shows a random member to `visit` and removes it.
    pub fn pop_random<R>(&mut self, random: &mut Rng, visit: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let length = self.len();
        match &mut self.0 {
            _ if length == 0 => None,
            Form::Integers(integers) => {
                let index = random.usize(..length);
                let result = visit(&Member::from(integers.get(index)));
                integers.remove(index);
                Some(result)
            }
            Form::Packed(packed) => {
                let start = (0..random.usize(..length)).fold(0, |offset, _| packed.get(offset).1);
                let (member, end) = packed.get(start);
                let result = visit(member);
                packed.splice(start..end, 1, &[]);
                Some(result)
            }
            Form::Table(table) => table.pop_random(random, |(member, _)| visit(member)),
        }
    }

    pub fn iter(&self) -> Members<'_> {
        Members(match &self.0 {
            Form::Integers(integers) => Source::Integers(integers, 0..integers.len()),
            Form::Packed(packed) => Source::Packed(packed.iter()),
            Form::Table(table) => Source::Table(table.iter()),
        })
    }

    /// One step of `SSCAN`; a small set is done in one.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        if let Form::Table(table) = &self.0 {
            return table.scan(cursor, count, |(member, _)| visit(Member::Borrowed(member)));
        }
        self.iter().for_each(visit);
        0
    }

    /// The table, made first if need be.
    fn table(&mut self) -> &mut Table {
        if !matches!(self.0, Form::Table(_)) {
            let mut table = Box::<Table>::default();
            self.iter().for_each(|member| _ = table.insert(&member, &[]));
            self.0 = Form::Table(table);
        }
        let Form::Table(table) = &mut self.0 else { unreachable!("the form was just set") };
        table
    }
}

impl Collection for Set {
    #[inline]
    fn len(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Packed(packed) => packed.len(),
            Form::Table(table) => table.len(),
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.heap_bytes(),
            Form::Packed(packed) => packed.heap_bytes(),
            Form::Table(table) => size_of::<Table>() + table.heap_bytes(),
        }
    }

    fn encoding(&self) -> &'static str {
        match &self.0 {
            Form::Integers(_) => "intset",
            Form::Packed(packed) if !packed.is_outgrown() => "listpack",
            _ => "hashtable",
        }
    }
}

impl<'a> IntoIterator for &'a Set {
    type Item = Member<'a>;
    type IntoIter = Members<'a>;

    fn into_iter(self) -> Members<'a> {
        self.iter()
    }
}
