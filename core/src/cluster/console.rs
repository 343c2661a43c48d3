//! How the steward acts on its node's store.

use std::sync::{Arc, PoisonError};

use super::routing::{DOWN, moved};
use super::{Cluster, PlainSlots, Routes, Slot, Slots, Ticket, slot_of};
use crate::Result;
use crate::client::{Client, Handle, Topic};
use crate::context::Context;
use crate::engine::{Engine, Features};
use crate::keyspace::Plan;
use crate::reply::{Encoding, Protocol, Reply};
use crate::session::{Outcome, Worker};

pub struct Console {
    cluster: Arc<Cluster>,
    worker: Worker,
    client: Client,
}

impl PlainSlots {
    fn of(routes: &Routes) -> Self {
        let moving: Slots = routes.own().migrating.keys().copied().collect();
        let unusual = routes.unsettled.union(&moving);
        let (own, readable) = (routes.own().slots.without(&unusual), routes.shard_slots().without(&unusual));
        Self { own, readable, is_covered: routes.is_covered }
    }
}

impl Console {
    pub fn new(engine: &Arc<Engine>, cluster: &Arc<Cluster>) -> Self {
        Self { cluster: Arc::clone(cluster), worker: Worker::new(engine), client: Client::internal(engine) }
    }

    /// Runs `work` once no script or order holds the gate. A store that refuses all commands runs nothing.
    fn at_gate<R>(&mut self, mut work: impl FnMut(&mut Context) -> R) -> Option<R> {
        loop {
            let result = self.worker.transact(&mut self.client, Plan::GATE, &mut work);
            if result.is_some() || self.worker.engine().features().contains(Features::POISONED) {
                return result;
            }
        }
    }

    /// When it returns, every command that was judged by the earlier routes has ended.
    pub fn install(&mut self, routes: Routes) {
        let cluster = Arc::clone(&self.cluster);
        let replace = |routes| *cluster.routes.write().unwrap_or_else(PoisonError::into_inner) = routes;
        let is_same_here = {
            let old = cluster.routes();
            old.own() == routes.own()
                && old.shard_slots() == routes.shard_slots()
                && (&old.unsettled, old.is_covered) == (&routes.unsettled, routes.is_covered)
        };
        if is_same_here {
            return replace(routes);
        }
        let mut plain = cluster.plain.write().unwrap_or_else(PoisonError::into_inner);
        *plain = PlainSlots::of(&routes);
        let mut routes = Some(routes);
        self.at_gate(|cx| {
            cx.locked.reach_all();
            cx.engine.sharing.versions.get().inspect(|versions| versions.void());
            routes.take().map(replace)
        });
    }

    /// Answers the clients that wait here in vain: for a slot that is elsewhere, or while the cluster is down.
    pub fn dismiss_strays(&self) {
        let (engine, routes) = (self.worker.engine(), self.cluster.routes().clone());
        let is_up = self.cluster.is_up(routes.is_covered, &engine.settings);
        let is_here =
            |slot| routes.shard_slots().contains(slot) || routes.own().importing.contains_key(&slot);
        for client in engine.clients.all() {
            let Some(waiter) = client.waiter.lock().clone() else { continue };
            let Some(slot) = waiter.wait.keys.first().map(|name| slot_of(name)) else { continue };
            let is_writer_on_replica =
                routes.own().primary.is_some() && waiter.command.is(crate::commands::WRITE);
            if (is_up && is_here(slot) && !is_writer_on_replica) || !waiter.is_waiting() {
                continue;
            }
            let error = if is_up { moved(&routes, slot, engine, &client) } else { DOWN };
            waiter.claim().into_iter().for_each(|claim| claim.cancel(engine, Some(&error)));
        }

        let mut lost = self.cluster.lost_channels.lock();
        lost.retain(|&id, _| engine.clients.get(id).is_some());
        let subscribers = engine.channels.evict_shard_channels(|name| !is_here(slot_of(name)));
        for (client, names) in &subscribers {
            announce_loss(engine, client, names);
            lost.entry(client.id).or_default().extend(names.iter().cloned());
        }
    }

    pub fn count_keys(&mut self, slot: Option<Slot>) -> usize {
        let count = |cx: &mut Context| match slot {
            Some(slot) => cx.locked.count_in_slot(slot),
            None => cx.locked.totals(0).keys,
        };
        self.at_gate(count).unwrap_or(usize::MAX)
    }

    /// Deletes every key.
    pub fn flush(&mut self) {
        let (command, mut reply) = (
            crate::commands::find(b"flushall").expect("it has a row"),
            Reply::new(Encoding::Packed, Protocol::Resp2),
        );
        while self.worker.start(&mut self.client, command, &[b"FLUSHALL"], &mut reply, &mut ())
            != Outcome::Done
        {}
    }

    /// Waits for the end of the command or transaction that is giving orders. Its client then counts as blocked.
    pub fn await_orders(&mut self) {
        self.at_gate(|_| ());
    }

    /// Gives the client of an order its status or error.
    pub fn answer(&mut self, ticket: &Ticket, outcome: &Result<String>) {
        let Some(client) = &ticket.client else { return };
        self.await_orders();
        let waiter =
            client.waiter.lock().clone().filter(|waiter| std::ptr::eq(waiter.command, ticket.command));
        let Some((mut claim, waiter)) = waiter.and_then(|waiter| Some((waiter.claim()?, waiter))) else {
            return;
        };
        let engine = self.worker.engine();
        engine.observers.dequeue(engine, &waiter);
        let reply = claim.answer.insert(waiter.form.like());
        _ = match outcome {
            Ok(status) => reply.status(status),
            Err(error) => reply.error(error),
        };
    }
}

/// Tells a subscriber that it no longer has these shard channels.
fn announce_loss(engine: &Engine, client: &Handle, names: &[Box<[u8]>]) {
    let kept = engine.channels.names_of(Topic::ShardChannel, client).len();
    let write = |reply: &mut Reply| {
        for (later, name) in (0..names.len()).rev().zip(names) {
            _ = reply
                .push(3)
                .and(reply.bulk("sunsubscribe"))
                .and(reply.bulk(name))
                .and(reply.integer(kept + later));
        }
    };
    if client.mailbox.post(0, write) {
        client.mailbox.wake();
    }
}
