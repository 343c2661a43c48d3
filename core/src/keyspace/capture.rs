//! Capturing every key as it was at one instant, while writes go on.
//!
//! A walk goes through each table's segments in order. Ahead of the walk, an entry is either as it was at the
//! instant, or marked in its slot: it has been kept already, or it is newer. So a write keeps an unmarked entry
//! before changing it, and the walk keeps the unmarked ones and clears the marks. Segments split but never merge,
//! so the walk is always at the start of one.
#![allow(unsafe_code)]

use super::reclaim::Waiting;
use super::segment::{Segment, Slot};
use super::table::Links;
use super::{Database, Key, Locked, SHARD_BITS, SHARDS, View};

/// Receives the entries of one shard, under its lock.
pub trait Keeper: Send {
    /// `database` is where the key was at the instant.
    fn keep(&mut self, database: Database, view: View<'_>);

    /// Whether the walk should pause, and let go of the lock.
    fn is_full(&self) -> bool;

    /// Passes on what has been kept so far.
    fn hand_over(&mut self);
}

/// The part of a table that the walk has not reached.
#[derive(Clone, Copy)]
struct Ahead {
    database: Database,
    first_hash: u64,
}

/// It lives in its shard's state, so whoever has it has the lock.
pub(super) struct Capture {
    keeper: Box<dyn Keeper>,
    /// By the database that each table is in now.
    ahead: Vec<Option<Ahead>>,
    /// Tables that were flushed before the walk got through them, with their bytes, which count as garbage.
    flushed: Vec<(Ahead, Links, Waiting)>,
    garbage: Waiting,
}

impl Capture {
    /// Whether a key's slot has to be marked once it has been changed or added.
    pub(super) fn is_ahead(&self, database: Database, key: Key<'_>) -> bool {
        self.ahead[database].is_some_and(|ahead| ahead.first_hash <= key.hash)
    }

    /// Keeps an unmarked entry of this shard that is ahead of the walk.
    pub(super) fn keep(&mut self, database: Database, slot: Slot<'_>) {
        if let Some(ahead) = self.ahead[database] {
            self.keep_as(ahead.database, slot);
        }
    }

    fn keep_as(&mut self, database: Database, slot: Slot<'_>) {
        // SAFETY: the shard is locked, and the view ends here.
        self.keeper.keep(database, unsafe { View::new(slot.entry()) });
    }

    /// Takes over a flushed table, or gives it back if the walk has no need of it.
    pub(super) fn adopt(&mut self, database: Database, table: Links, bytes: usize) -> Option<Links> {
        let Some(ahead) = self.ahead[database].take() else { return Some(table) };
        self.flushed.push((ahead, table, self.garbage.more(bytes)));
        None
    }

    pub(super) fn swap(&mut self, first: Database, second: Database) {
        self.ahead.swap(first, second);
    }

    /// Walks on through a segment, and returns what is left of its table.
    fn walk(&mut self, ahead: Ahead, segment: &Segment) -> Option<Ahead> {
        let (mut finished, mut passed) = (true, Vec::with_capacity(segment.len()));
        segment.visit_all(false, |slot| {
            if !slot.is_captured() {
                finished &= !self.keeper.is_full();
                if !finished {
                    return;
                }
                self.keep_as(ahead.database, slot);
            }
            passed.push(slot);
        });
        // In a segment that has to be visited again, marks tell how far the walk got.
        passed
            .into_iter()
            .filter(|slot| slot.is_captured() == finished)
            .for_each(|slot| _ = slot.mark_captured(!finished));
        if !finished {
            return Some(ahead);
        }
        let next = (ahead.first_hash | u64::MAX >> segment.prefix_bits).wrapping_add(1);
        (next << SHARD_BITS != 0).then_some(Ahead { first_hash: next, ..ahead })
    }
}

impl Locked<'_> {
    /// Makes now the instant. It needs the gate, and every shard's walk must then be taken to its end.
    pub fn begin_capture(&mut self, mut keeper: impl FnMut() -> Box<dyn Keeper>) {
        self.reach_all();
        for shard in 0..SHARDS {
            let first_hash = (shard as u64) << (64 - SHARD_BITS);
            let whole = |database| self.table(database, shard).map(|_| Ahead { database, first_hash });
            let ahead = (0..self.keyspace.databases()).map(whole).collect();
            let garbage = self.keyspace.reclaimer.count(0);
            let capture = Capture { keeper: keeper(), ahead, flushed: Vec::new(), garbage };
            assert!(self.state(shard).capture.replace(Box::new(capture)).is_none(), "one capture at a time");
        }
    }

    /// Walks one segment of a held shard, and has its keeper hand over. Returns whether more is left.
    pub fn continue_capture(&mut self, shard: usize) -> bool {
        let Some(mut capture) = self.state(shard).capture.take() else { return false };
        let unwalked =
            capture.ahead.iter().enumerate().find_map(|(database, ahead)| Some((database, (*ahead)?)));
        if let Some((ahead, table, bytes)) = capture.flushed.pop() {
            match capture.walk(ahead, table.directory().segment(ahead.first_hash)) {
                Some(ahead) => capture.flushed.push((ahead, table, bytes)),
                None => self.retire_table(table, bytes.count()),
            }
        } else if let Some((database, ahead)) = unwalked {
            let table = self.table(database, shard).expect("only a flush takes a table away");
            capture.ahead[database] = capture.walk(ahead, table.segment(ahead.first_hash));
        }
        capture.keeper.hand_over();
        let more = !capture.flushed.is_empty() || capture.ahead.iter().any(Option::is_some);
        self.state(shard).capture = more.then_some(capture);
        more
    }
}
