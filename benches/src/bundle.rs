//! The reads and writes of many connections in few system calls. One call for each would cost the load generator more
//! than a quick server spends, and every such server would measure the same.

use std::os::fd::AsRawFd;

use kermes_server::ring::{CAPACITY, Ring};

use crate::{Connection, Result, unless_blocked};

const READ_BYTES: usize = 65 << 10;

pub struct Bundle {
    ring: Ring,
    buffers: Vec<Vec<u8>>,
}

impl Bundle {
    /// `None` for a few connections, for TLS, and where there is no `io_uring`.
    pub fn new(all: &[Connection]) -> Option<Self> {
        let is_worthwhile = all.len() > CAPACITY / 2 && all.iter().all(|connection| connection.tls.is_none());
        Some(Self { ring: is_worthwhile.then(Ring::new)?.ok()?, buffers: Vec::new() })
    }

    /// Reads once for each connection that awaits replies and may have some.
    pub fn receive(&mut self, all: &mut [Connection]) -> Result<()> {
        let mut outcome = Ok(());
        for group in all.chunks_mut(CAPACITY) {
            let waiting = group.iter().enumerate().filter(|(_, it)| it.is_readable && !it.is_idle());
            let mut buffer = || self.buffers.pop().unwrap_or_else(|| Vec::with_capacity(READ_BYTES));
            let mut reads: Vec<_> =
                waiting.map(|(place, it)| (place, it.stream.as_raw_fd(), buffer())).collect();
            self.ring.receive(&mut reads, |&place, bytes, result| {
                let connection = &mut group[place];
                connection.is_readable = bytes.len() == bytes.capacity();
                let counted = unless_blocked(result).and_then(|length| match length {
                    None => Ok(()),
                    Some(_) if connection.partial.is_empty() => connection.count_replies(&bytes),
                    Some(_) => connection.count_replies(&[&connection.partial[..], &bytes].concat()),
                });
                outcome = counted.and(std::mem::replace(&mut outcome, Ok(())));
                self.buffers.push(bytes);
            });
        }
        outcome
    }

    pub fn send(&mut self, all: &mut [Connection]) -> Result<()> {
        for group in all.chunks_mut(CAPACITY) {
            let mut senders: Vec<_> = group.iter_mut().filter(|it| !it.unsent.is_empty()).collect();
            let results = self.ring.send(senders.iter().map(|it| (it.stream.as_raw_fd(), it.unsent)));
            for (sender, result) in senders.iter_mut().zip(results) {
                sender.unsent = &sender.unsent[unless_blocked(result)?.unwrap_or(0)..];
            }
        }
        Ok(())
    }
}
