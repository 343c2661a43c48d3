//! The short reads and writes of many connections, gathered so that they share their system calls.
//!
//! Connections are known here by their slots in the event loop, which delivers what is staged before it drops or
//! adopts one.

use std::ops::Range;
use std::os::fd::RawFd;

use crate::ring::{CAPACITY, Ring};
use crate::stream::Received;

/// A connection that sends more than this at once reads by itself. It is no power of two, so that the buffers start in
/// different sets of the cache.
pub const SHORT_READ: usize = 10 << 10;
/// Copying more would cost more than the system call that it saves.
const SHORT_WRITE: usize = 8 << 10;

/// What was read for a connection ahead of its turn.
pub struct Parcel {
    pub bytes: Vec<u8>,
    pub received: Received,
}

pub struct Courier {
    ring: Ring,
    spare_buffers: Vec<Vec<u8>>,
    reads: Vec<(usize, RawFd, Vec<u8>)>,
    /// Each with its part of `staged`.
    writes: Vec<(usize, RawFd, Range<usize>)>,
    staged: Vec<u8>,
}

impl Courier {
    /// `None` where the system has no way to batch.
    pub fn new() -> Option<Self> {
        let ring =
            Ring::new().inspect_err(|error| tracing::debug!("Going without io_uring: {error}")).ok()?;
        Some(Self {
            ring,
            spare_buffers: Vec::new(),
            reads: Vec::new(),
            writes: Vec::new(),
            staged: Vec::new(),
        })
    }

    /// Adds a socket to the next [`Self::fetch`].
    pub fn order(&mut self, slot: usize, socket: RawFd) {
        let buffer = self.spare_buffers.pop().unwrap_or_else(|| Vec::with_capacity(SHORT_READ));
        self.reads.push((slot, socket, buffer));
    }

    pub fn fetch(&mut self, mut hand_over: impl FnMut(usize, Parcel)) {
        self.ring.receive(&mut self.reads, |&slot, bytes, result| {
            hand_over(slot, Parcel { received: Received::of(result, bytes.capacity()), bytes });
        });
        self.reads.clear();
    }

    pub fn recycle(&mut self, parcel: Parcel) {
        self.spare_buffers.push(parcel.bytes);
    }

    /// Takes bytes for the next [`Self::deliver`], unless they had better be written at once.
    pub fn stage(&mut self, slot: usize, socket: RawFd, bytes: &[u8]) -> bool {
        let fits = bytes.len() <= SHORT_WRITE && self.writes.len() < CAPACITY;
        if fits {
            self.writes.push((slot, socket, self.staged.len()..self.staged.len() + bytes.len()));
            self.staged.extend_from_slice(bytes);
        }
        fits
    }

    /// Gives back the bytes that a socket did not take.
    pub fn deliver(&mut self, mut give_back: impl FnMut(usize, &[u8])) {
        let writes = self.writes.iter().map(|(_, socket, part)| (*socket, &self.staged[part.clone()]));
        for ((slot, _, part), result) in self.writes.iter().zip(self.ring.send(writes)) {
            // The connection meets any error again when it writes the rest.
            let rest = &self.staged[part.start + result.unwrap_or(0)..part.end];
            if !rest.is_empty() {
                give_back(*slot, rest);
            }
        }
        self.writes.clear();
        self.staged.clear();
    }
}
