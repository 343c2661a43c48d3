//! Blocking a command, and serving blocked commands at the end of the transaction that feeds them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Context;
use crate::Result;
use crate::access::{self, Scene};
use crate::client::{Wait, Waiter};
use crate::cluster::routing;
use crate::keyspace::{Database, Stored, View};
use crate::reply::Reply;
use crate::statistics::Counter;

type Address = (Database, Box<[u8]>);

/// Changed keys that clients may be blocked on, in the order of their first changes. Each is here once, however
/// often a transaction writes it.
#[derive(Default)]
pub(super) struct ReadyKeys {
    order: VecDeque<Address>,
    /// All but the first, so that a lone key costs no copy.
    later: BTreeSet<Address>,
}

impl ReadyKeys {
    pub fn push(&mut self, key: Address) {
        if self.order.front().is_none_or(|first| *first != key && self.later.insert(key.clone())) {
            self.order.push_back(key);
        }
    }

    fn pop(&mut self) -> Option<Address> {
        let key = self.order.pop_front();
        if let Some(next) = self.order.front() {
            self.later.remove(next);
        }
        key
    }
}

impl Context<'_> {
    /// False inside a transaction or a script, where a command answers as if it had timed out.
    pub fn may_block(&self) -> bool {
        !self.nested
    }

    /// Ends a command that found nothing. It runs again when one of `keys` holds a `T`, or gets a null array at the timeout.
    pub fn block<T: Stored>(
        &mut self,
        keys: &[&[u8]],
        timeout: Option<Duration>,
        reply: &mut Reply,
    ) -> Result<()> {
        self.block_on(Wait::new(keys, T::KIND, timeout), reply)
    }

    pub fn block_on(&mut self, wait: Wait, reply: &mut Reply) -> Result<()> {
        if !self.may_block() {
            return reply.null_array();
        }
        self.changes.workspace.wait = Some(Box::new(wait));
        self.changes.has_news = true;
        Ok(())
    }

    /// Has the waiters for a key looked at before the commit.
    pub fn serve_at_commit(&mut self, database: Database, name: Box<[u8]>) {
        self.changes.workspace.ready.push((database, name));
        self.changes.has_news = true;
    }

    /// Serving one waiter may feed others, as `BLMOVE` does.
    pub(super) fn serve_waiters(&mut self) {
        let own_database = self.client.database;
        while let Some((database, name)) = self.changes.workspace.ready.pop() {
            self.client.database = database;
            self.serve_key(database, &name);
        }
        self.client.database = own_database;
    }

    fn serve_key(&mut self, database: Database, name: &[u8]) {
        let (engine, mut ticket, mut existed) = (self.engine, 0, false);
        let key = engine.keyspace.key(name);
        self.locked.reach(key.shard());
        loop {
            let kind = self.locked.view(database, key).map(View::kind);
            if existed && kind.is_none() {
                return;
            }
            existed = kind.is_some();
            let Some(waiter) = engine.observers.waiter_after(database, key, kind, ticket) else { return };
            ticket = waiter.ticket;
            // A write takes the gate beforehand if it has to. Expiry and eviction cannot know.
            if waiter.spans_shards && !self.locked.has_gate() {
                return engine.observers.owe(database, name);
            }
            self.serve(&waiter);
        }
    }

    fn serve(&mut self, waiter: &Arc<Waiter>) {
        let Some(mut claim) = waiter.claim() else { return };
        // It may have been cut off just before it began to wait, or for its unread messages.
        if waiter.client.mailbox.is_closed() {
            return claim.cancel(self.engine, None);
        }
        let arguments: Vec<&[u8]> = waiter.arguments.iter().map(AsRef::as_ref).collect();
        let mut answer = waiter.form.like();
        // Its user may have lost the right while it waited.
        let admitted =
            access::check(self.engine, &waiter.client, waiter.command, &arguments).map_err(|denial| {
                self.changes.count(Counter::Rejected(waiter.command), 1);
                denial.report(self.engine, &waiter.client, Scene::TopLevel, waiter.command)
            });
        let runs = admitted.is_ok();
        let admitted = admitted.and_then(|()| routing::confirm_waiter(self, waiter.command, &arguments));
        if let Err(error) = admitted.and_then(|()| self.run(waiter.command, &arguments, &mut answer)) {
            self.changes.count_error(&error);
            _ = answer.error(&error);
        }
        if self.changes.workspace.wait.take().is_none() {
            self.changes.count(Counter::Calls(waiter.command), runs.into());
            self.engine.observers.dequeue(self.engine, waiter);
            claim.answer = Some(answer);
            self.changes.workspace.answers.push(claim);
        }
    }
}
