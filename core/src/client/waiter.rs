//! A blocked command.
//!
//! The thread whose write feeds it runs it again, inside that write's transaction, so no other command gets in
//! between. Serving and giving up both go through the waiter's state, so exactly one of them happens: an element is
//! never popped for a client that has left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Client, Handle};
use crate::Error;
use crate::commands::Command;
use crate::engine::Engine;
use crate::keyspace::{Database, Kind};
use crate::replication::Awaited;
use crate::reply::Reply;
use crate::statistics::Counter;
use crate::sync::{Condvar, Mutex, MutexGuard};

/// What a command waits for.
pub struct Wait {
    pub keys: Vec<Box<[u8]>>,
    /// The command runs again when one of the keys changes and holds this type.
    pub kind: Kind,
    /// It also runs again when a key is deleted or changes its type, as `XREADGROUP` does.
    pub on_any_change: bool,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// The whole command to run again, if not the one that was sent: `XREAD` fixes its `$` here.
    pub arguments: Option<Vec<Box<[u8]>>>,
    /// It waits for replicas in place of keys, and answers with their number.
    pub(crate) for_replicas: Option<Awaited>,
}

impl Wait {
    pub fn new(keys: &[&[u8]], kind: Kind, timeout: Option<Duration>) -> Self {
        let keys = keys.iter().map(|&key| key.into()).collect();
        Self { keys, kind, on_any_change: false, timeout, arguments: None, for_replicas: None }
    }
}

enum State {
    Waiting,
    /// A writer is running the command, or has not committed yet.
    Claimed,
    Answered(Reply),
    Ended,
}

pub struct Waiter {
    /// Earlier tickets are served first.
    pub ticket: u64,
    pub command: &'static Command,
    pub arguments: Vec<Box<[u8]>>,
    pub database: Database,
    pub wait: Wait,
    /// Whether the command has keys in more than one shard, or may feed a waiter that has, so that only the gate's
    /// holder can run it.
    pub spans_shards: bool,
    pub deadline: Option<Instant>,
    pub client: Arc<Handle>,
    /// An empty reply in the client's form.
    pub form: Reply,
    state: Mutex<State>,
    settled: Condvar,
}

/// The right to answer a waiter. Dropped without an answer, it lets the waiter wait on.
pub struct Claim {
    waiter: Arc<Waiter>,
    pub answer: Option<Reply>,
}

impl Waiter {
    /// Blocks `client` in a command. The caller holds the shards of all its keys.
    pub fn register(
        client: &Client,
        command: &'static Command,
        arguments: &[&[u8]],
        mut wait: Wait,
        reply: &Reply,
    ) {
        let engine = client.engine();
        let mut shards = command.keys(arguments).map(|key| engine.keyspace.key(key).shard());
        let first_shard = shards.next();
        let waiter = Arc::new(Self {
            ticket: engine.observers.next_ticket(),
            command,
            arguments: wait
                .arguments
                .take()
                .unwrap_or_else(|| arguments.iter().map(|&each| each.into()).collect()),
            database: client.database,
            spans_shards: shards.any(|shard| Some(shard) != first_shard)
                || command.keys(arguments).count() > wait.keys.len(),
            deadline: wait.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            wait,
            client: Arc::clone(&client.handle),
            form: reply.like(),
            state: Mutex::new(State::Waiting),
            settled: Condvar::default(),
        });
        engine.observers.enqueue(engine, &waiter);
        *client.handle.waiter.lock() = Some(Arc::clone(&waiter));
        if waiter.wait.for_replicas.is_some() {
            engine.replication.enlist(engine, &waiter);
        }
    }

    pub fn claim(self: &Arc<Self>) -> Option<Claim> {
        let mut state = self.state.lock();
        matches!(*state, State::Waiting).then(|| {
            *state = State::Claimed;
            self.client.on_claim.get().inspect(|tell| tell(true));
            Claim { waiter: Arc::clone(self), answer: None }
        })
    }

    /// Whether it has no answer yet.
    pub fn is_waiting(&self) -> bool {
        matches!(*self.state.lock(), State::Waiting | State::Claimed)
    }

    fn settled(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        while matches!(*state, State::Claimed) {
            state = self.settled.wait(state, None);
        }
        state
    }

    /// Answers as at a timeout, or with `error`, unless there is an answer already. Returns whether it did.
    pub fn end(&self, engine: &Engine, error: Option<&Error>) -> bool {
        let mut state = self.settled();
        if !matches!(*state, State::Waiting) {
            return false;
        }
        *state = State::Answered(self.empty_answer(engine, error));
        drop(state);
        engine.observers.dequeue(engine, self);
        self.client.mailbox.ring();
        true
    }

    /// The answer to a command that was not served, which now counts as called.
    fn empty_answer(&self, engine: &Engine, error: Option<&Error>) -> Reply {
        engine.statistics.add_one(Counter::Calls(self.command));
        if error.is_some() {
            engine.statistics.add_one(Counter::Failed(self.command));
        }
        let mut answer = self.form.like();
        match (error, self.wait.for_replicas) {
            (Some(error), _) => _ = answer.error(error),
            (None, Some(awaited)) => awaited.answer(engine, &mut answer),
            (None, None) => _ = answer.null_array(),
        }
        answer
    }

    pub fn take_answer(&self) -> Option<Reply> {
        let mut state = self.state.lock();
        match std::mem::replace(&mut *state, State::Ended) {
            State::Answered(answer) => Some(answer),
            other => {
                *state = other;
                None
            }
        }
    }
}

impl Claim {
    /// If its client keeps a cache, the answer may go into it, though the write that it waited for is announced.
    pub fn track(&self, engine: &Engine) {
        let Waiter { client, command, arguments, .. } = &*self.waiter;
        if client.interest().is_some_and(|interest| interest != super::Interest::Broadcast) {
            let arguments = arguments.iter().map(AsRef::as_ref).collect::<Vec<_>>();
            super::Tracking::remember(engine, client.id, command, &arguments);
        }
    }

    pub fn client(&self) -> &Handle {
        &self.waiter.client
    }

    /// Answers as at a timeout, or with `error`.
    pub fn cancel(mut self, engine: &Engine, error: Option<&Error>) {
        engine.observers.dequeue(engine, &self.waiter);
        self.answer = Some(self.waiter.empty_answer(engine, error));
    }
}

impl Claim {
    /// Answers with an error, because the transaction that served the waiter did not hold.
    pub fn fail(&mut self, error: &Error) {
        _ = self.answer.insert(self.waiter.form.like()).error(error);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let answered = self.answer.is_some();
        self.waiter.client.on_claim.get().filter(|_| !answered).inspect(|tell| tell(false));
        *self.waiter.state.lock() = self.answer.take().map_or(State::Waiting, State::Answered);
        self.waiter.settled.notify_all();
        if answered {
            self.waiter.client.mailbox.ring();
        }
    }
}

/// The door's side of a blocked command.
impl Client {
    /// When the blocked command times out.
    pub fn blocked_until(&self) -> Option<Instant> {
        if let Some(remote) = self.remote.as_ref().filter(|remote| remote.is_blocked()) {
            return remote.deadline();
        }
        self.handle.waiter.lock().as_ref()?.deadline
    }

    /// Adds the blocked command's reply to `reply`, if it has one or has timed out. Silence the bell before asking.
    pub fn poll_answer(&mut self, reply: &mut Reply) -> bool {
        if let Some(remote) = self.remote.as_mut().filter(|remote| remote.is_blocked()) {
            return remote.poll(&self.engine, false, reply).is_some();
        }
        let Some(waiter) = self.handle.waiter.lock().clone() else { return false };
        if waiter.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            waiter.end(self.engine(), None);
        }
        let Some(answer) = waiter.take_answer() else { return false };
        *self.handle.waiter.lock() = None;
        reply.append(&answer);
        true
    }

    /// Ends the wait now, and adds the reply to `reply`. Returns false if the command had been served after all,
    /// so that the reply holds data.
    pub fn give_up(&mut self, reply: &mut Reply) -> bool {
        if let Some(remote) = self.remote.as_mut().filter(|remote| remote.is_blocked()) {
            return remote.poll(&self.engine, true, reply) == Some(true);
        }
        let waiter = self.handle.waiter.lock().clone();
        let ended = waiter.is_none_or(|waiter| waiter.end(self.engine(), None));
        self.poll_answer(reply);
        ended
    }
}
