//! Reads that take no lock and write no shared line.
#![allow(unsafe_code)]

use super::reclaim::{Participant, Pinned};
use super::segment::Segment;
use super::{Database, Key, Keyspace, SHARDS, Scratch, SharedString, members, shard_of};
use crate::clock::Timestamp;
use crate::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::sync::atomic::fence;
use crate::sync::spin_loop;

/// A pinned thread's view of the keyspace. Keep it briefly: garbage piles up behind it.
pub struct Reader<'a> {
    keyspace: &'a Keyspace,
    _pinned: Pinned<'a>,
}

/// What a key held at one moment. Its deadline may have passed.
#[derive(Clone, Copy)]
pub enum Seen<'a> {
    Missing,
    String(&'a [u8], Option<Timestamp>),
    /// Only the holder of the lock can tell.
    Unknown,
}

/// The sequences that a read of several keys started from. They only rise, so their sum tells whether any has.
#[derive(Default)]
pub struct Sequences {
    shards: u64,
    sum: u64,
}

impl Keyspace {
    #[inline(always)]
    pub fn reader<'a>(&'a self, participant: &'a Participant) -> Reader<'a> {
        assert!(self.reclaimer.owns(participant));
        Reader { keyspace: self, _pinned: participant.pin() }
    }

    /// The first database's number of keys at one moment, unless a writer gets in the way.
    pub fn count_first_keys(&self) -> Option<u64> {
        let (mut keys, mut sum) = (0, 0_u64);
        for shard in 0..SHARDS {
            sum = sum.wrapping_add(self.begin_read(shard));
            keys += self.shards[shard].first_keys.load(Relaxed);
        }
        self.are_unchanged(0..SHARDS, sum).then_some(keys)
    }

    /// An odd sequence is rounded down, so that it counts as changed from the start.
    #[inline(always)]
    fn begin_read(&self, shard: usize) -> u64 {
        // Acquire pairs with the release that ends a transaction.
        self.shards[shard].sequence.load(Acquire) & !1
    }

    /// The fence pairs with the one that follows making a sequence odd: if we saw a change, we see that too.
    #[inline(always)]
    fn are_unchanged(&self, shards: impl Iterator<Item = usize>, sum: u64) -> bool {
        fence(Acquire);
        shards.map(|shard| self.shards[shard].sequence.load(Relaxed)).fold(0, u64::wrapping_add) == sum
    }
}

impl super::Locked<'_> {
    /// For prefetching.
    #[inline]
    pub fn reader(&self) -> Reader<'_> {
        self.keyspace.reader(self.participant)
    }
}

impl Reader<'_> {
    #[inline(always)]
    pub(super) fn segment(&self, database: Database, hash: u64) -> Option<&Segment> {
        // SAFETY: `self` is pinned, and the result borrows it.
        Some(unsafe { self.keyspace.roots[database][shard_of(hash)].directory() }?.segment(hash))
    }

    #[inline(always)]
    fn look<'s>(&'s self, database: Database, key: Key<'_>, scratch: &'s mut Scratch) -> Seen<'s> {
        let Some(slot) = self.segment(database, key.hash).and_then(|segment| segment.find(key)) else {
            return Seen::Missing;
        };
        let Some(bytes) = slot.entry().bytes(scratch) else { return Seen::Unknown };
        self.keyspace.usage.touch(slot.entry().stamp(), false, || true);
        Seen::String(bytes, slot.entry().deadline())
    }

    /// Gives `answer` what the key holds, or [`Seen::Unknown`] if writers get in the way of all `tries`.
    #[inline(always)]
    pub fn read<R>(
        &self,
        database: Database,
        key: Key<'_>,
        tries: usize,
        answer: impl FnOnce(Seen<'_>) -> R,
    ) -> R {
        let (mut scratch, mut failures) = (Scratch::default(), 0);
        answer(loop {
            let sequence = self.keyspace.begin_read(key.shard());
            let seen = self.look(database, key, &mut scratch);
            if self.keyspace.are_unchanged([key.shard()].into_iter(), sequence) {
                break seen;
            }
            std::hint::cold_path();
            failures += 1;
            if failures >= tries {
                break Seen::Unknown;
            }
            spin_loop();
        })
    }

    /// A share of the long string that this reader has just seen, if the key still holds it.
    #[cold]
    pub fn share(&self, database: Database, key: Key<'_>, seen: &[u8]) -> Option<SharedString> {
        let string = self.segment(database, key.hash)?.find(key)?.entry().share()?;
        std::ptr::eq(string.as_bytes(), seen).then_some(string)
    }

    /// Reads one of several keys. None of the results means anything unless [`Self::confirm`] agrees afterwards.
    #[inline]
    pub fn read_among<'s>(
        &'s self,
        sequences: &mut Sequences,
        database: Database,
        key: Key<'_>,
        scratch: &'s mut Scratch,
    ) -> Seen<'s> {
        if sequences.shards & 1 << key.shard() == 0 {
            sequences.shards |= 1 << key.shard();
            sequences.sum = sequences.sum.wrapping_add(self.keyspace.begin_read(key.shard()));
        }
        self.look(database, key, scratch)
    }

    /// Shows `visit` each key with its deadline, if there are few. None of it means anything unless this returns true.
    pub fn visit_few(&self, database: Database, mut visit: impl FnMut(&[u8], Option<Timestamp>)) -> bool {
        /// With more, locking every shard is a small part of the work.
        const FEW: usize = 128;
        let (mut keys, mut sum) = (0, 0_u64);
        for (shard, root) in self.keyspace.roots[database].iter().enumerate() {
            sum = sum.wrapping_add(self.keyspace.begin_read(shard));
            // SAFETY: `self` is pinned.
            let Some(table) = (unsafe { root.directory() }) else { continue };
            for segment in table.segments() {
                keys += segment.len();
                if keys > FEW {
                    return false;
                }
                segment.slots_from(0).for_each(|slot| visit(slot.entry().key(), slot.entry().deadline()));
            }
        }
        self.keyspace.are_unchanged(0..SHARDS, sum)
    }

    /// Whether all the keys were read as they stood at one moment.
    pub fn confirm(&self, sequences: &Sequences) -> bool {
        self.keyspace.are_unchanged(members(sequences.shards), sequences.sum)
    }
}
