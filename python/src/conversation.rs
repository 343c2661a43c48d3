//! The RESP side of a link: the engine's connection state machine, and the replies that Python has yet to
//! take.

use std::io::Write;
use std::mem;
use std::time::Instant;

use kermes::client::Modes;
use kermes::operations::Stopwatch;
use kermes::resp::Status;
use kermes::settings::AppendFsync;
use pyo3::prelude::*;

use crate::line::Line;
use crate::link::RETRY;

#[derive(Default)]
pub struct Conversation {
    output: Vec<u8>,
    /// How much of `output` has been taken.
    taken: usize,
    is_stalled: bool,
}

impl Conversation {
    /// Runs all that can run now. Returns whether the connection is still open.
    pub fn work(&mut self, py: Python<'_>, line: &mut Line, input: &[u8]) -> PyResult<bool> {
        let output = &mut self.output;
        let mut exchange = |line: &mut Line, door: &mut dyn kermes::context::Door| {
            let mut input = input;
            loop {
                match line.pipe.exchange(mem::take(&mut input), door, |bytes| output.write(bytes)) {
                    Status::Ready => {}
                    status => return status,
                }
            }
        };
        // Looking for messages is too short to be worth letting other threads in.
        let is_only_mail = input.is_empty() && line.pipe.connection.is_idle();
        let status = if is_only_mail { exchange(line, &mut ()) } else { line.detached(py, exchange)? };
        self.is_stalled = status == Status::Stalled;
        Ok(status != Status::Closed)
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    pub fn take_output<R>(&mut self, limit: usize, take: impl FnOnce(&[u8]) -> R) -> R {
        let untaken = &self.output[self.taken..];
        let piece = &untaken[..untaken.len().min(limit)];
        let result = take(piece);
        self.taken += piece.len();
        if self.taken == self.output.len() {
            (self.output, self.taken) = (Vec::new(), 0);
        }
        result
    }

    /// How many seconds may pass before the next turn, if the bell does not ring.
    pub fn patience(&self, line: &Line) -> f64 {
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now()).as_secs_f64();
        if self.is_stalled { RETRY } else { line.pipe.deadline().map_or(f64::INFINITY, left) }
    }

    /// Readies the line for native calls, unless it is in the middle of something.
    pub fn hand_over(&self, line: &mut Line) -> bool {
        let (client, mailbox) = (line.pipe.session.client(), line.pipe.session.mailbox());
        mailbox.silence();
        let is_plain =
            (Modes::NO_TOUCH | Modes::NO_EVICT).contains(client.modes) && client.watched.is_empty();
        let is_idle = line.pipe.connection.is_idle() && !self.has_output() && mailbox.waiting_bytes() == 0;
        let (protocol, is_open) = (client.handle.profile.activity().protocol, !mailbox.is_closed());
        // Native calls are not timed, and must not wait for the disk with the interpreter's lock held.
        let is_quick = !Stopwatch::is_exact(client.engine())
            && client.engine().settings.appendfsync() != AppendFsync::Always;
        line.reply.set_protocol(protocol);
        is_plain && is_idle && is_open && is_quick
    }
}

/// Dropping the last line of a store closes it, which may take a while.
pub fn end(py: Python<'_>, mut line: Box<Line>) {
    py.detach(move || _ = line.pipe.session.unpop());
}
