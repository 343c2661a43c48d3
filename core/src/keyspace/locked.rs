//! The locks of one transaction.
//!
//! **Only the holder of the gate may wait while it holds a shard's lock.** Everyone else gets all their locks
//! without waiting, or lets go of all of them, so whatever the gate's holder waits for is about to be released.
//! No lock is released before the commit, which makes transactions strictly serializable.
//!
//! A command that reads one key may visit its shard in place of locking it. It can then read what the holder of the
//! lock could, and change nothing.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use super::reclaim::Participant;
use super::{Key, Keyspace, SHARDS, ShardState, members};
use crate::sync::atomic::Ordering::{Relaxed, Release};
use crate::sync::atomic::fence;
use crate::sync::{RawLock, spin_loop};

/// How often a set of locks is tried before its command queues at the gate.
const TRIES: usize = if cfg!(loom) { 1 } else { 4 };
/// How long to spin for a lock: about as long as a short command holds one.
const SPINS: usize = if cfg!(loom) { 0 } else { 32 };

/// What a transaction locks before it starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    shards: u64,
    /// With the gate, it may go on to lock any other shard.
    pub gate: bool,
}

impl Plan {
    pub const GATE: Self = Self { shards: 0, gate: true };

    pub fn shard(shard: usize) -> Self {
        Self { shards: 1 << shard, gate: false }
    }

    #[inline(always)]
    pub fn add(&mut self, key: Key<'_>) {
        self.shards |= 1 << key.shard();
    }

    pub fn merge(&mut self, other: Self) {
        self.shards |= other.shards;
        self.gate |= other.gate;
    }
}

/// Dropping it commits: the changes become visible to lock-free readers, and the locks are released.
pub struct Locked<'a> {
    pub(super) keyspace: &'a Keyspace,
    pub(super) participant: &'a Participant,
    held: u64,
    /// The shards whose sequences are odd.
    open: u64,
    gate: bool,
    /// One more than the shard that is being visited, or zero.
    visited: u8,
    /// Whether garbage went to the collector, which should be given a turn once the locks are released.
    pub(super) retired: bool,
}

#[cold]
fn wait(lock: &RawLock, patience: Duration) -> bool {
    let spin = |_| {
        spin_loop();
        lock.try_lock()
    };
    (0..SPINS).any(spin) || (!patience.is_zero() && lock.lock_within(patience))
}

impl Keyspace {
    /// A transaction that holds nothing yet.
    #[inline(always)]
    pub fn begin<'a>(&'a self, participant: &'a Participant) -> Locked<'a> {
        Locked { keyspace: self, participant, held: 0, open: 0, gate: false, visited: 0, retired: false }
    }
}

impl Locked<'_> {
    /// Takes the locks of `plan` if all are free and it needs no gate. Otherwise [`Self::acquire`] has to follow.
    #[inline(always)]
    #[must_use]
    pub fn try_acquire(&mut self, plan: Plan) -> bool {
        debug_assert!(self.is_released());
        !plan.gate && self.try_all(plan.shards)
    }

    /// Takes the lock of one shard, if it is free.
    #[inline(always)]
    #[must_use]
    pub fn try_shard(&mut self, shard: usize) -> bool {
        self.keyspace.shards[shard].lock.try_lock() && self.hold(shard, Some(Duration::ZERO))
    }

    /// Keeps a lock that has just been taken, unless visitors stay in its shard for longer than `patience`.
    #[inline(always)]
    fn hold(&mut self, shard: usize, patience: Option<Duration>) -> bool {
        if !self.keyspace.shards[shard].entrance.is_closed() && !self.outwait_visitors(shard, patience) {
            // SAFETY: the caller has taken it.
            unsafe { self.keyspace.shards[shard].lock.unlock() }
            return false;
        }
        self.held |= 1 << shard;
        true
    }

    #[cold]
    fn outwait_visitors(&self, shard: usize, patience: Option<Duration>) -> bool {
        let (mut spins, mut started) = (0, None);
        self.keyspace.seats.close(shard, &self.keyspace.shards[shard].entrance, || {
            spins += 1;
            if cfg!(loom) || spins <= 4 * SPINS {
                spin_loop();
            } else if patience
                .is_some_and(|limit| started.get_or_insert_with(Instant::now).elapsed() >= limit)
            {
                return false;
            } else {
                std::thread::sleep(Duration::from_micros(50));
            }
            true
        })
    }

    /// Like [`Self::try_shard`], for a command that only reads. It may visit the shard instead.
    #[inline(always)]
    #[must_use]
    pub fn try_read(&mut self, shard: usize) -> bool {
        let entrance = &self.keyspace.shards[shard].entrance;
        if entrance.is_open() {
            return self.try_visit(shard);
        }
        self.try_shard(shard) && (!entrance.is_handover(self.participant.seat) || self.take_over(shard))
    }

    #[inline(never)]
    fn take_over(&mut self, shard: usize) -> bool {
        let entrance = &self.keyspace.shards[shard].entrance;
        if !entrance.count_handover(self.participant.seat, self.keyspace.sequence(shard)) {
            return true;
        }
        self.release();
        self.try_visit(shard)
    }

    #[inline(never)]
    fn try_visit(&mut self, shard: usize) -> bool {
        debug_assert!(self.is_released());
        if self.keyspace.seats.enter(self.participant.seat, shard, &self.keyspace.shards[shard].entrance) {
            self.visited = shard as u8 + 1;
        }
        self.visits(shard)
    }

    #[inline(always)]
    pub fn visits(&self, shard: usize) -> bool {
        usize::from(self.visited) == shard + 1
    }

    #[inline(always)]
    fn try_all(&mut self, shards: u64) -> bool {
        members(shards).all(|shard| self.try_shard(shard))
    }

    /// Takes the locks of `plan`, or none if that means waiting longer than `patience` for one.
    #[inline(never)]
    #[must_use]
    pub fn acquire(&mut self, plan: Plan, patience: Duration) -> bool {
        if !plan.gate {
            for _ in 0..TRIES {
                let busy = (plan.shards & !self.held).trailing_zeros() as usize;
                self.release();
                if !wait(&self.keyspace.shards[busy].lock, patience) || !self.hold(busy, Some(patience)) {
                    return false;
                }
                if self.try_all(plan.shards & !self.held) {
                    return true;
                }
            }
            self.release();
        }
        self.gate = self.keyspace.gate.try_lock() || wait(&self.keyspace.gate, patience);
        if self.gate {
            members(plan.shards).for_each(|shard| self.reach(shard));
        }
        self.gate
    }

    pub fn is_released(&self) -> bool {
        self.held == 0 && !self.gate && self.visited == 0
    }

    pub fn has_gate(&self) -> bool {
        self.gate
    }

    #[inline(always)]
    pub fn holds(&self, shard: usize) -> bool {
        self.held & 1 << shard != 0
    }

    /// Whether anything has been changed.
    pub fn has_written(&self) -> bool {
        self.open != 0
    }

    /// Makes sure that a shard is held. Without the gate it must have been in the plan.
    #[inline(always)]
    pub fn reach(&mut self, shard: usize) {
        if !self.holds(shard) {
            self.reach_further(shard);
        }
    }

    #[inline(never)]
    fn reach_further(&mut self, shard: usize) {
        if !self.visits(shard) {
            self.wait_for(shard);
        }
    }

    #[inline(always)]
    fn wait_for(&mut self, shard: usize) {
        assert!(self.gate, "a command used a key that its row does not declare");
        self.keyspace.shards[shard].lock.lock();
        self.hold(shard, None);
    }

    pub fn reach_all(&mut self) {
        members(!self.held & u64::MAX >> (64 - SHARDS)).for_each(|shard| self.wait_for(shard));
    }

    /// Turns lock-free readers away from a held shard until the commit. It comes before any change there.
    #[inline(always)]
    pub(super) fn open(&mut self, shard: usize) {
        assert!(self.holds(shard), "a command that only reads made a change");
        if self.open & 1 << shard == 0 {
            self.open |= 1 << shard;
            let sequence = &self.keyspace.shards[shard].sequence;
            sequence.store(sequence.load(Relaxed) + 1, Relaxed);
            // Pairs with the fence of a reader's second look at the sequence.
            fence(Release);
        }
    }

    #[inline(always)]
    pub(super) fn state(&mut self, shard: usize) -> &mut ShardState {
        assert!(self.holds(shard));
        // SAFETY: we hold the lock, and the result borrows `self` mutably.
        unsafe { &mut *self.keyspace.shards[shard].state.get() }
    }

    /// Leaves the changed shards closed to lock-free readers for good, after a panic in the middle of a change.
    pub fn spoil(&mut self) {
        self.open = 0;
    }

    /// Commits, and lets go of everything.
    #[inline(always)]
    pub fn release(&mut self) {
        // All shards were opened before the first is closed, so no reader sees a part of the transaction.
        for index in members(self.held) {
            let shard = &self.keyspace.shards[index];
            if self.open & 1 << index != 0 {
                // Release pairs with the acquire that a reader begins with.
                shard.sequence.store(shard.sequence.load(Relaxed) + 1, Release);
            }
            // SAFETY: it is in `held`.
            unsafe { shard.lock.unlock() }
        }
        (self.held, self.open) = (0, 0);
        if self.gate || self.retired || self.visited != 0 {
            self.release_rest();
        }
    }

    #[inline(never)]
    fn release_rest(&mut self) {
        if std::mem::take(&mut self.gate) {
            // SAFETY: we had the gate.
            unsafe { self.keyspace.gate.unlock() }
        }
        if std::mem::take(&mut self.visited) != 0 {
            self.keyspace.seats.leave(self.participant.seat);
        }
        if std::mem::take(&mut self.retired) {
            self.participant.collect();
        }
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}
