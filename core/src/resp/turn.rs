//! Running the requests in a piece of input.
//!
//! Requests run in batches: all are parsed and their keys prefetched before the first runs, so that the cache misses
//! overlap. Reading the clock costs a good part of a `GET`, so a run of short commands is timed as one lap.

mod routed;

use std::time::Instant;

use super::request::{Limits, Scanner, take_whole};
use crate::client::{Client, Modes};
use crate::commands::{self, BRIEF, Command, FAST, LockFree, PUBSUB, WHILE_SUBSCRIBED};
use crate::context::Door;
use crate::engine::Engine;
use crate::operations::Stopwatch;
use crate::reply::{Encoding, Protocol, Reply};
use crate::session::{Outcome, Worker};

const BATCH: usize = 32;

/// A turn ends once it has taken or written this many bytes, so that no pipeline starves the other connections.
pub(super) const TURN_BYTES: usize = 256 << 10;

/// The buffers that all connections of one thread share, so that an idle connection needs none.
pub struct Scratch {
    pub(super) reply: Reply,
    /// Always empty between batches; only its allocation is kept.
    arguments: Vec<&'static [u8]>,
    calls: Vec<Call>,
    stopwatch: Stopwatch,
    cluster: Option<std::sync::Arc<crate::cluster::Cluster>>,
}

impl Scratch {
    pub fn new(engine: &Engine) -> Self {
        let reply = Reply::new(Encoding::Resp, Protocol::Resp2);
        Self {
            reply,
            arguments: Vec::new(),
            calls: Vec::new(),
            stopwatch: Stopwatch::new(engine),
            cluster: None,
        }
    }
}

/// A parsed request of a batch.
#[derive(Clone, Copy)]
struct Call {
    command: &'static Command,
    /// Its place among the batch's arguments.
    start: usize,
    end: usize,
    /// How much input follows it.
    unread: usize,
}

/// Everything that a connection needs to run, and does not own.
pub struct Turn<'a> {
    pub worker: &'a mut Worker,
    pub client: &'a mut Client,
    pub scratch: &'a mut Scratch,
    pub door: &'a mut dyn Door,
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Halt {
    NeedsInput,
    Yielded,
    Blocked,
    Stalled,
    Closing,
}

/// What a turn has done so far.
pub(super) struct Progress {
    /// The start of the lap that is being timed.
    pub clock: Instant,
    pub commands: u64,
    pub last_command: Option<&'static Command>,
}

impl Turn<'_> {
    /// Runs requests from the head of `input`, and advances it past them.
    pub(super) fn run(&mut self, input: &mut &[u8], scanner: &mut Scanner, progress: &mut Progress) -> Halt {
        let length = input.len();
        let mut calls = std::mem::take(&mut self.scratch.calls);
        let mut arguments: Vec<&[u8]> = std::mem::take(&mut self.scratch.arguments);
        let halt = loop {
            if input.is_empty() {
                break Halt::NeedsInput;
            } else if length - input.len() >= TURN_BYTES {
                break Halt::Yielded;
            }
            let limits = Limits {
                bulk_length: self.worker.engine().settings.proto_max_bulk_len(),
                is_authenticated: !self.client.modes.contains(Modes::UNAUTHENTICATED),
            };
            calls.clear();
            arguments.clear();
            if limits.is_authenticated && !scanner.has_begun() {
                parse_batch(input, limits, &mut calls, &mut arguments);
            }
            let halt = if calls.is_empty() {
                self.run_unusual(input, scanner, limits, progress)
            } else if self.client.modes.contains(Modes::ROUTED) {
                self.run_routed(input, &calls, &arguments, progress)
            } else {
                self.run_batch(input, &calls, &arguments, progress)
            };
            if let Some(halt) = halt {
                break halt;
            }
        };
        arguments.clear();
        arguments.shrink_to(4096);
        // Collecting in place keeps the allocation, and sheds the lifetime of the input.
        self.scratch.arguments = arguments.into_iter().map(|_| &[][..]).collect();
        self.scratch.calls = calls;
        halt
    }

    fn run_batch(
        &mut self,
        input: &mut &[u8],
        calls: &[Call],
        arguments: &[&[u8]],
        progress: &mut Progress,
    ) -> Option<Halt> {
        if calls.len() > 1 {
            let keyed =
                calls.iter().filter(|call| call.command.key_spec.is_first && call.end - call.start > 1);
            self.worker.begin_batch(self.client.database, keyed.map(|call| arguments[call.start + 1]));
        }
        let shareable = if Stopwatch::is_exact(self.worker.engine()) { 0 } else { FAST | BRIEF };
        let (mut timed, mut done, mut halt) = (0, 0, None);
        while let Some(call) = calls.get(done) {
            if shareable != 0 && self.read_run(&calls[done..], arguments, &mut done) {
                continue;
            }
            let has_own_lap = !call.command.is(shareable) || call.end - call.start > 32;
            if has_own_lap {
                self.lap(&calls[timed..done], arguments, progress);
                timed = done;
            }
            halt = self.run_command(call.command, &arguments[call.start..call.end]);
            done += usize::from(halt != Some(Halt::Stalled));
            if has_own_lap {
                self.lap(&calls[timed..done], arguments, progress);
                timed = done;
            }
            if halt.is_some() {
                break;
            }
        }
        self.lap(&calls[timed..done], arguments, progress);
        self.worker.end_batch();
        if let Some(last) = calls[..done].last() {
            *input = &input[input.len() - last.unread..];
        }
        halt
    }

    /// Answers the lock-free reads of one kind that `calls` begin with, if there are several, and counts them as `done`.
    #[inline(always)]
    fn read_run(&mut self, calls: &[Call], arguments: &[&[u8]], done: &mut usize) -> bool {
        let (command, reply) = (calls[0].command, &mut self.scratch.reply);
        let is_alike = |call: &&Call| std::ptr::eq(call.command, command);
        let is_run =
            matches!(command.lock_free, LockFree::View(_)) && calls.get(1).as_ref().is_some_and(is_alike);
        if !is_run || self.client.modes.intersects(Modes::DELIVERY) || reply.len() >= TURN_BYTES {
            return false;
        }
        let run = calls.iter().take_while(is_alike).map(|call| &arguments[call.start..call.end]);
        let answered = self.worker.read_run(self.client, command, run, reply, TURN_BYTES);
        *done += answered;
        answered > 0
    }

    /// Divides the time since the last lap among `calls`.
    #[inline]
    fn lap(&mut self, calls: &[Call], arguments: &[&[u8]], progress: &mut Progress) {
        let Some(last) = calls.last() else { return };
        let now = Instant::now();
        let each = (now - std::mem::replace(&mut progress.clock, now)).as_nanos() as u64 / calls.len() as u64;
        let runs = calls.chunk_by(|one, next| std::ptr::eq(one.command, next.command));
        self.scratch.stopwatch.record(runs.map(|run| (run[0].command, run.len())), each);
        if Stopwatch::is_slow(self.worker.engine(), each) {
            for call in calls {
                Stopwatch::report(self.client, call.command, &arguments[call.start..call.end], each);
            }
        }
        progress.commands += calls.len() as u64;
        progress.last_command = Some(last.command);
    }

    #[inline(always)]
    fn run_command(&mut self, command: &'static Command, arguments: &[&[u8]]) -> Option<Halt> {
        let start = self.scratch.reply.len();
        let outcome = self.worker.start(self.client, command, arguments, &mut self.scratch.reply, self.door);
        match outcome {
            Outcome::Done if !self.client.modes.intersects(Modes::DELIVERY) => {
                (self.scratch.reply.len() >= TURN_BYTES).then_some(Halt::Yielded)
            }
            Outcome::Done => self.deliver(Some(command), start),
            Outcome::Blocked => Some(Halt::Blocked),
            Outcome::Stalled => Some(Halt::Stalled),
        }
    }

    /// Applies the client's modes to the reply that begins at `start`.
    #[inline(never)]
    pub(super) fn deliver(&mut self, command: Option<&Command>, start: usize) -> Option<Halt> {
        let (modes, reply) = (&mut self.client.modes, &mut self.scratch.reply);
        // The confirmation of a subscription is a push, which `CLIENT REPLY` does not silence.
        let is_push = command.is_some_and(|command| command.is(PUBSUB) && command.is(WHILE_SUBSCRIBED));
        if modes.intersects(Modes::REPLY_OFF | Modes::SKIP_THIS_REPLY) && !is_push {
            reply.truncate(start);
        }
        modes.set(Modes::SKIP_THIS_REPLY, modes.contains(Modes::SKIP_NEXT_REPLY));
        modes.remove(Modes::SKIP_NEXT_REPLY);
        if modes.contains(Modes::CLOSING) {
            return Some(Halt::Closing);
        }
        if modes.intersects(Modes::LISTENING | Modes::TRACKING) {
            self.client.handle.mailbox.take_messages(reply);
        }
        (reply.len() >= TURN_BYTES).then_some(Halt::Yielded)
    }

    /// Runs one request that is inline, in pieces, malformed, unknown or from a stranger.
    fn run_unusual(
        &mut self,
        input: &mut &[u8],
        scanner: &mut Scanner,
        limits: Limits,
        progress: &mut Progress,
    ) -> Option<Halt> {
        let start = self.scratch.reply.len();
        let (request, length) = match scanner.scan(input, limits) {
            Ok(Some(found)) => found,
            Ok(None) => return Some(Halt::NeedsInput),
            Err(error) => {
                tracing::debug!("Closing client {}: {error}", self.client.handle.id);
                _ = self.worker.refuse(self.client, None, &error, &mut self.scratch.reply);
                return Some(Halt::Closing);
            }
        };
        let (arguments, unread) = (request.arguments(), input.len() - length);
        let halt = match commands::resolve(&arguments) {
            Ok(command) => {
                let call = Call { command, start: 0, end: arguments.len(), unread };
                return self.run_batch(input, &[call], &arguments, progress);
            }
            Err(_) if arguments.is_empty() => None,
            // A web page can make a browser send any text to this port, but only after these words.
            Err(_) if [&b"post"[..], b"host:"].iter().any(|word| arguments[0].eq_ignore_ascii_case(word)) => {
                tracing::warn!(
                    "Dropped a connection that sent an HTTP request: possibly a cross-protocol attack"
                );
                self.scratch.reply.clear();
                Some(Halt::Closing)
            }
            Err(error) => {
                _ = self.worker.refuse(self.client, None, &error, &mut self.scratch.reply);
                self.deliver(None, start)
            }
        };
        *input = &input[length..];
        halt
    }
}

/// Takes requests for as long as they are whole, plain and known.
#[inline(always)]
fn parse_batch<'a>(
    mut input: &'a [u8],
    limits: Limits,
    calls: &mut Vec<Call>,
    arguments: &mut Vec<&'a [u8]>,
) {
    // A batch that halts is parsed again, so it stays short in bytes too.
    let least_unread = input.len().saturating_sub(TURN_BYTES / 4);
    while calls.len() < BATCH && input.len() > least_unread {
        let start = arguments.len();
        let Some(rest) = take_whole(input, limits.bulk_length, arguments) else { return };
        let Ok(command) = commands::resolve(&arguments[start..]) else { return };
        calls.push(Call { command, start, end: arguments.len(), unread: rest.len() });
        input = rest;
    }
}
