//! What concerns many keys at once: counting, scanning, sampling, finding the expired, flushing and swapping.
#![allow(unsafe_code)]

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

use super::segment::{Segment, Slot};
use super::table::{Directory, Links};
use super::{Database, Keyspace, Locked, SHARD_BITS, SHARDS, Stored, View, shard_of};
use crate::clock::Timestamp;
use crate::types::Hash;

/// A cursor is the top 52 bits of a hash, so that it survives being a double in a script.
const CURSOR_SHIFT: u32 = 12;

/// The size of a database, or of its part in one shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub keys: usize,
    /// The number of keys that have a deadline.
    pub deadlines: usize,
    /// The number of keys with an element that has one.
    pub timed_objects: usize,
    pub bytes: usize,
}

impl Keyspace {
    /// Makes a new keyspace put each key where `other` would.
    pub fn hash_like(&mut self, other: &Self) {
        assert!(self.shards.iter().all(|shard| shard.bytes.load(Relaxed) == 0));
        self.hasher = other.hasher.clone();
    }
}

impl Locked<'_> {
    #[allow(clippy::unused_self)] // It lends its lifetime to the view.
    fn view_of<'s>(&'s self, slot: Slot<'s>) -> View<'s> {
        // SAFETY: slots come from `table`, which checks the lock, and changes need `&mut self`.
        unsafe { View::new(slot.entry()) }
    }

    pub fn shard_totals(&mut self, database: Database, shard: usize) -> Totals {
        self.reach(shard);
        self.state(shard).totals.get(database).copied().unwrap_or_default()
    }

    pub fn totals(&mut self, database: Database) -> Totals {
        (0..SHARDS).map(|shard| self.shard_totals(database, shard)).fold(Totals::default(), |sum, part| {
            Totals {
                keys: sum.keys + part.keys,
                deadlines: sum.deadlines + part.deadlines,
                timed_objects: sum.timed_objects + part.timed_objects,
                bytes: sum.bytes + part.bytes,
            }
        })
    }

    /// Visits about `count` keys, expired or not, and returns the next cursor, or 0 after the last key.
    ///
    /// It goes through the hashes in order, so no resize makes it miss or repeat a key.
    pub fn scan(
        &mut self,
        database: Database,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(View<'_>),
    ) -> u64 {
        let Some(mut first) = cursor.checked_mul(1 << CURSOR_SHIFT) else { return 0 };
        let mut visited = 0;
        loop {
            self.reach(shard_of(first));
            let segment = self.table(database, shard_of(first)).map(|table| table.segment(first));
            let span = u64::MAX >> segment.map_or(SHARD_BITS, |segment| segment.prefix_bits);
            let mut last = first | span;
            if let Some(segment) = segment.filter(|segment| segment.len() > 0) {
                // Going on over empty shards first lets a small database end in one call, as it does in Redis.
                if visited >= count.max(1) {
                    return first >> CURSOR_SHIFT;
                }
                let width = (span / segment.len() as u64).saturating_mul((count - visited).max(4) as u64);
                last = last.min(first.saturating_add(width) | ((1 << CURSOR_SHIFT) - 1));
                segment.visit(first, last, false, |slot| {
                    if (first..=last).contains(&self.keyspace.hasher.hash(slot.entry().key())) {
                        visited += 1;
                        visit(self.view_of(slot));
                    }
                });
            }
            let Some(next) = last.checked_add(1) else { return 0 };
            first = next;
        }
    }

    /// Visits the keys with these hashes, which all lie in one segment of a held shard.
    pub(super) fn visit_hashes(
        &self,
        database: Database,
        hashes: &RangeInclusive<u64>,
        mut visit: impl FnMut(View<'_>),
    ) {
        let (&first, &last) = (hashes.start(), hashes.end());
        let Some(table) = self.table(database, shard_of(first)) else { return };
        table.segment(first).visit(first, last, false, |slot| {
            let view = self.view_of(slot);
            if hashes.contains(&self.keyspace.key(view.name()).hash) {
                visit(view);
            }
        });
    }

    /// Visits every key of one shard, expired or not.
    #[inline]
    pub fn visit_shard(&mut self, database: Database, shard: usize, mut visit: impl FnMut(View<'_>)) {
        self.reach(shard);
        let Some(table) = self.table(database, shard) else { return };
        for segment in table.segments().filter(|segment| segment.len() > 0) {
            segment.visit_all(false, |slot| visit(self.view_of(slot)));
        }
    }

    /// Visits the keys in the segment of `hash`, whose shard is held. Returns where the next segment begins.
    pub fn visit_segment(
        &self,
        database: Database,
        hash: u64,
        mut visit: impl FnMut(View<'_>),
    ) -> Option<u64> {
        let segment = self.table(database, shard_of(hash)).map(|table| table.segment(hash));
        segment.inspect(|segment| segment.visit_all(false, |slot| visit(self.view_of(slot))));
        (hash | u64::MAX >> segment.map_or(SHARD_BITS, |segment| segment.prefix_bits)).checked_add(1)
    }

    /// The keys of a held shard, from a random one on and within its segment. With `only_volatile`, those with deadlines.
    pub fn sample(
        &self,
        database: Database,
        shard: usize,
        only_volatile: bool,
    ) -> impl Iterator<Item = View<'_>> {
        let hash = fastrand::u64(..);
        let is_wanted =
            move |slot: &Slot<'_>| !only_volatile || (slot.is_timed() && slot.entry().deadline().is_some());
        // A segment's earliest deadline outlasts the key that had it, so it can only rule a segment out.
        let suits = |segment: &&Segment| {
            (!only_volatile || segment.earliest() < Timestamp::MAX)
                && segment.slots_from(hash).any(|slot| is_wanted(&slot))
        };
        let table = self.table(database, shard);
        let segment = table.and_then(|table| {
            Some(table.segment(hash)).filter(suits).or_else(|| table.segments().find(suits))
        });
        let slots = segment.into_iter().flat_map(move |segment| segment.slots_from(hash));
        slots.filter(is_wanted).map(|slot| self.view_of(slot))
    }

    /// The name of a random key, expired or not. As in Redis, the choice is only roughly fair.
    pub fn random_key(&mut self, database: Database) -> Option<Box<[u8]>> {
        // An odd stride reaches every shard, and a random one favours none for lying behind empty ones.
        let (first, stride) = (fastrand::usize(..SHARDS), fastrand::usize(..SHARDS) | 1);
        let mut shards = (0..SHARDS).map(|step| (first + step * stride) % SHARDS);
        let (shard, keys) = shards.find_map(|shard| {
            Some((shard, self.shard_totals(database, shard).keys)).filter(|&(_, keys)| keys > 0)
        })?;
        let near = self.sample(database, shard, false).take(fastrand::usize(1..=keys.min(12)));
        near.last().map(|view| view.name().into())
    }

    /// The database of a held shard in which something may expire first, and when.
    pub fn earliest_deadline(&self, shard: usize) -> Option<(Database, Timestamp)> {
        let earliest = |database| {
            Some((database, self.table(database, shard)?.segments().map(Segment::earliest).min()?))
        };
        (0..self.keyspace.databases()).filter_map(earliest).min_by_key(|&(_, deadline)| deadline)
    }

    /// Keys that are due before `now` in the most overdue segment of a held shard, about a millisecond's work, and
    /// that work in keys. The caller must expire them.
    ///
    /// There is no index of deadlines: each segment knows its earliest, and timed entries are marked in their slots.
    pub fn find_due(&mut self, database: Database, shard: usize, now: Timestamp) -> (Vec<Box<[u8]>>, usize) {
        const MOST_WORK: usize = 2048;
        let segments = self.table(database, shard).into_iter().flat_map(Directory::segments);
        let Some(segment) = segments.min_by_key(|segment| segment.earliest()) else { return (Vec::new(), 0) };
        let (mut due, mut work, mut earliest) = (Vec::new(), 0, Timestamp::MAX);
        segment.visit_all(true, |slot| {
            let view = self.view_of(slot);
            match view.next_deadline() {
                Some(deadline) if deadline < now && work < MOST_WORK => {
                    let hash = view.object().and_then(Hash::of);
                    work += 1 + hash.map_or(0, |hash| hash.count_due(now as i64 - 1).min(Hash::EXPIRY_STEP));
                    due.push(view.name().into());
                    // A key that only loses elements keeps its own deadline.
                    earliest = earliest.min(view.deadline().filter(|&own| own >= now).unwrap_or(earliest));
                }
                Some(deadline) => earliest = earliest.min(deadline),
                None => _ = slot.mark_timed(false),
            }
        });
        segment.set_earliest(earliest);
        (due, work)
    }

    /// Removes every key of a database, in constant time, and returns how many there were.
    pub fn flush(&mut self, database: Database) -> usize {
        let mut keys = 0;
        for shard in 0..SHARDS {
            let totals = self.shard_totals(database, shard);
            if self.table(database, shard).is_some() {
                self.open(shard);
                // SAFETY: we hold the lock, and the table goes to the collector, by way of the capture or at once.
                let table =
                    unsafe { self.keyspace.roots[database][shard].replace(None) }.expect("it was there");
                let unwanted = match &mut self.state(shard).capture {
                    Some(capture) => capture.adopt(database, table, totals.bytes),
                    None => Some(table),
                };
                if let Some(table) = unwanted {
                    self.retire_table(table, totals.bytes);
                }
                self.count(
                    database,
                    shard,
                    -(totals.keys as isize),
                    -(totals.deadlines as isize),
                    -(totals.bytes as isize),
                );
                self.totals_mut(database, shard).timed_objects = 0;
                if let Some(index) = &mut self.state(shard).slots {
                    **index = super::slot_index::SlotIndex::default();
                }
                keys += totals.keys;
            }
        }
        keys
    }

    pub(super) fn retire_table(&mut self, table: Links, bytes: usize) {
        assert!(self.keyspace.reclaimer.owns(self.participant));
        self.keyspace.reclaimer.retire_table(self.participant, table, bytes);
        self.retired = true;
    }

    /// Flushes every database, and gives it the keys of `other`, which hashes alike. It takes constant time.
    pub fn replace_with(&mut self, other: &mut Keyspace) {
        assert_eq!(self.keyspace.key(b"").hash, other.key(b"").hash);
        assert_eq!(self.keyspace.databases(), other.databases());
        for database in 0..self.keyspace.databases() {
            self.flush(database);
        }
        for shard in 0..SHARDS {
            self.open(shard);
            for (own, new) in self.keyspace.roots.iter().zip(&other.roots) {
                // SAFETY: we hold our lock, nobody else has `other`, and our root is empty, so no table is dropped.
                unsafe { own[shard].replace(new[shard].replace(None)) };
            }
            let new = &mut other.shards[shard];
            self.keyspace.shards[shard].bytes.store(std::mem::take(new.bytes.get_mut()), Relaxed);
            let (own, new) = (self.state(shard), new.state.get_mut());
            own.totals = std::mem::take(&mut new.totals);
            std::mem::swap(&mut own.slots, &mut new.slots);
            self.show_first_keys(shard);
        }
    }

    pub fn swap(&mut self, first: Database, second: Database) {
        for shard in 0..SHARDS {
            self.reach(shard);
            self.open(shard);
            let [one, other] = [first, second].map(|database| &self.keyspace.roots[database][shard]);
            // SAFETY: we hold the lock, and no table is dropped.
            unsafe { one.replace(other.replace(one.replace(None))) };
            self.totals_mut(first.max(second), shard);
            self.state(shard).totals.swap(first, second);
            self.show_first_keys(shard);
            if let Some(capture) = &mut self.state(shard).capture {
                capture.swap(first, second);
            }
        }
    }
}
