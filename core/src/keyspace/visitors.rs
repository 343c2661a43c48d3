//! Letting several threads read one shard's collections at once: a lock that is biased towards readers.
//!
//! A shard whose lock keeps passing from one reader to another, with no write between, is opened to visitors. A
//! visitor writes only to its own thread's seat. Whoever takes the lock next closes the shard, and waits until no seat
//! names it. A visitor waits for no lock, so that wait ends.

use std::sync::atomic as plain;

use crossbeam_utils::CachePadded;

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU8, fence};

/// Threads beyond this many share seats, and one that finds its seat taken uses the lock.
pub const SEATS: usize = if cfg!(loom) { 2 } else { 64 };
/// Closing a shard costs about as much as this many handovers of its lock.
const HANDOVERS: u8 = if cfg!(debug_assertions) { 2 } else { 16 };

const CLOSED: u8 = 0;
const OPEN: u8 = 1;
/// No visitor may enter, but some may still be inside.
const CLOSING: u8 = 2;
const EMPTY: u8 = u8::MAX;

/// The shard that each thread is visiting.
pub struct Seats(Box<[CachePadded<AtomicU8>]>);

/// A shard's part. Only the holder of its lock writes to it.
#[derive(Default)]
pub struct Entrance {
    state: AtomicU8,
    last_seat: plain::AtomicU8,
    /// How often the lock has changed readers since the shard had `sequence`.
    handovers: plain::AtomicU8,
    sequence: plain::AtomicU32,
}

impl Entrance {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.state.load(Relaxed) == OPEN
    }

    /// Whether the lock is enough to have the shard alone.
    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.state.load(Relaxed) == CLOSED
    }

    /// Whether the last reader under the lock was another thread. Tests pretend so, to run more reads as visitors.
    #[inline(always)]
    pub fn is_handover(&self, seat: u8) -> bool {
        self.last_seat.load(Relaxed) != seat || cfg!(debug_assertions)
    }

    /// Counts a handover, and returns whether that has opened the shard. The lock must then be released unused.
    pub fn count_handover(&self, seat: u8, sequence: u64) -> bool {
        let is_unwritten = self.sequence.load(Relaxed) == sequence as u32;
        let handovers = if is_unwritten { self.handovers.load(Relaxed) + 1 } else { 1 } % HANDOVERS;
        self.last_seat.store(seat, Relaxed);
        self.sequence.store(sequence as u32, Relaxed);
        self.handovers.store(handovers, Relaxed);
        if handovers == 0 {
            // Release pairs with the acquire in `enter`, and shows visitors all that was done under the lock.
            self.state.store(OPEN, Release);
        }
        handovers == 0
    }
}

impl Seats {
    pub fn new() -> Self {
        Self((0..SEATS).map(|_| CachePadded::new(AtomicU8::new(EMPTY))).collect())
    }

    /// Begins a visit, unless the seat is taken or the shard is not open.
    pub fn enter(&self, seat: u8, shard: usize, entrance: &Entrance) -> bool {
        // Acquire passes on the release of another thread that had this seat.
        if self.0[usize::from(seat)].compare_exchange(EMPTY, shard as u8, Acquire, Relaxed).is_err() {
            return false;
        }
        // Pairs with the fence in `close`: either that sees our seat, or we see the shard closing.
        fence(SeqCst);
        if entrance.state.load(Acquire) != OPEN {
            self.leave(seat);
            return false;
        }
        true
    }

    pub fn leave(&self, seat: u8) {
        // Release pairs with the acquire in `close`, so the visitor's reads come before the next write.
        self.0[usize::from(seat)].store(EMPTY, Release);
    }

    /// Closes a shard whose lock is held, calling `wait` while visitors are inside. It gives up if that returns false.
    pub fn close(&self, shard: usize, entrance: &Entrance, mut wait: impl FnMut() -> bool) -> bool {
        entrance.state.store(CLOSING, Relaxed);
        fence(SeqCst);
        for seat in &self.0 {
            while seat.load(Acquire) == shard as u8 {
                if !wait() {
                    return false;
                }
            }
        }
        entrance.state.store(CLOSED, Relaxed);
        true
    }
}
