//! Reads that take no lock and write no shared line.
#![allow(unsafe_code)]

use super::reclaim::{Participant, Pinned};
use super::segment::Segment;
use super::{Database, Key, Keyspace, SHARDS, Scratch, members, shard_of};
use crate::clock::Timestamp;
use crate::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::sync::atomic::fence;
use crate::sync::spin_loop;

/// How often a read starts again because of a writer, before it takes the lock.
const RETRIES: usize = if cfg!(loom) { 0 } else { 7 };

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

/// The sequences that a read of several keys started from.
pub struct Sequences {
    shards: u64,
    values: [u64; SHARDS],
}

impl Default for Sequences {
    fn default() -> Self {
        Self { shards: 0, values: [0; SHARDS] }
    }
}

impl Keyspace {
    #[inline(always)]
    pub fn reader<'a>(&'a self, participant: &'a Participant) -> Reader<'a> {
        assert!(self.reclaimer.owns(participant));
        Reader { keyspace: self, _pinned: participant.pin() }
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
    fn segment(&self, database: Database, hash: u64) -> Option<&Segment> {
        // SAFETY: `self` is pinned, and the result borrows it.
        unsafe { self.keyspace.directory(database, shard_of(hash)) }.map(|directory| directory.segment(hash))
    }

    /// Acquire pairs with the release that ends a transaction.
    #[inline(always)]
    fn begin(&self, shard: usize) -> u64 {
        self.keyspace.shards[shard].sequence.load(Acquire)
    }

    /// The fence pairs with the one that follows making a sequence odd: if we saw a change, we see that too.
    #[inline(always)]
    fn is_unchanged(&self, shard: usize, sequence: u64) -> bool {
        fence(Acquire);
        sequence.is_multiple_of(2) && self.keyspace.shards[shard].sequence.load(Relaxed) == sequence
    }

    #[inline(always)]
    fn look<'s>(&'s self, database: Database, key: Key<'_>, scratch: &'s mut Scratch) -> Seen<'s> {
        let Some(slot) = self.segment(database, key.hash).and_then(|segment| segment.find(key)) else {
            return Seen::Missing;
        };
        let Some(bytes) = slot.entry.bytes(scratch) else { return Seen::Unknown };
        self.keyspace.usage.touch(slot.entry.stamp(), false);
        Seen::String(bytes, slot.entry.deadline())
    }

    /// Gives `answer` what the key holds, or [`Seen::Unknown`] if writers keep getting in the way.
    #[inline(always)]
    pub fn read<R>(&self, database: Database, key: Key<'_>, answer: impl FnOnce(Seen<'_>) -> R) -> R {
        let mut scratch = Scratch::default();
        match self.try_read(database, key, &mut scratch) {
            Some(seen) => answer(seen),
            None => self.read_again(database, key.name, answer),
        }
    }

    /// `None` if a writer got in the way.
    #[inline(always)]
    pub fn try_read<'s>(
        &'s self,
        database: Database,
        key: Key<'_>,
        scratch: &'s mut Scratch,
    ) -> Option<Seen<'s>> {
        let sequence = self.begin(key.shard());
        let seen = self.look(database, key, scratch);
        self.is_unchanged(key.shard(), sequence).then_some(seen)
    }

    #[cold]
    #[inline(never)]
    fn read_again<R>(&self, database: Database, name: &[u8], answer: impl FnOnce(Seen<'_>) -> R) -> R {
        let (key, mut scratch) = (self.keyspace.key(name), Scratch::default());
        for _ in 0..RETRIES {
            spin_loop();
            if let Some(seen) = self.try_read(database, key, &mut scratch) {
                return answer(seen);
            }
        }
        answer(Seen::Unknown)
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
            sequences.values[key.shard()] = self.begin(key.shard());
        }
        self.look(database, key, scratch)
    }

    /// Whether all the keys were read as they stood at one moment.
    pub fn confirm(&self, sequences: &Sequences) -> bool {
        members(sequences.shards).all(|shard| self.is_unchanged(shard, sequences.values[shard]))
    }

    /// Fetches the buckets of up to 32 keys and then their entries, so that the cache misses overlap.
    #[inline]
    pub fn prefetch<'k>(&self, database: Database, keys: impl Iterator<Item = Key<'k>>) {
        const AT_ONCE: usize = 32;
        let (mut searches, mut entries, mut count) = ([None; AT_ONCE], [None; AT_ONCE], 0);
        for (search, key) in searches.iter_mut().zip(keys) {
            *search = self.segment(database, key.hash).map(|segment| (segment, key.hash));
            search.inspect(|(segment, hash)| segment.prefetch(*hash));
            count += 1;
        }
        for (entry, search) in entries.iter_mut().zip(&searches[..count]) {
            *entry = search.and_then(|(segment, hash)| segment.guess(hash));
        }
        // These are real loads, because a processor drops hints when this many are under way.
        for entry in entries[..count].iter().flatten() {
            std::hint::black_box(entry.key().last().copied());
        }
    }
}
