//! Judging whether a command may run on this node.
//!
//! While a slot moves, that depends on which of the keys are here, so the verdict that counts is the one under the
//! command's locks. Admission asks beforehand too, which gives Redis's order of errors.

use super::{Cluster, Node, Routes, Slot, host_for, port_for, slot_of};
use crate::client::{Client, Handle, Modes, Topic};
use crate::commands::{ASKING, Command, NOT_KEY, RUNS_QUEUE, WRITE};
use crate::context::Context;
use crate::engine::Engine;
use crate::settings::Id;
use crate::{Error, Result};

const CROSS_SLOT: Error = Error::new("CROSSSLOT Keys in request don't hash to the same slot");
const TRY_AGAIN: Error = Error::new("TRYAGAIN Multiple keys request during rehashing of slot");
pub const DOWN: Error = Error::new("CLUSTERDOWN The cluster is down");
const DOWN_FOR_WRITES: Error = Error::new("CLUSTERDOWN The cluster is down and only accepts read commands");
const UNSERVED: Error = Error::new("CLUSTERDOWN Hash slot not served");

pub enum Route {
    Here,
    /// The slot is changing hands. Try again in a moment.
    Unsettled,
    /// It is here if the right keys are.
    Moving(Move),
}

pub enum Move {
    /// With the redirection for keys that have left.
    Out(Error),
    In,
}

/// What routing needs to know of a command, or of a transaction.
#[derive(Default)]
struct Request {
    slot: Option<Slot>,
    spans_slots: bool,
    /// Otherwise it names only shard channels, for which the rules are looser.
    has_keys: bool,
    writes: bool,
}

impl Request {
    fn add(&mut self, command: &Command, arguments: &[&[u8]]) {
        self.writes |= command.is(WRITE);
        for span in command.key_spec.spans.iter().flatten() {
            for slot in span.find.positions(arguments).map(|position| slot_of(arguments[position])) {
                self.spans_slots |= *self.slot.get_or_insert(slot) != slot;
                self.has_keys |= span.access & NOT_KEY == 0;
            }
        }
    }
}

/// Visits the command, or for `EXEC` those that it runs.
fn for_each_call(
    client: &Client,
    command: &'static Command,
    arguments: &[&[u8]],
    mut visit: impl FnMut(&'static Command, &[&[u8]]),
) {
    if command.is(RUNS_QUEUE) { client.queue.for_each(visit) } else { visit(command, arguments) }
}

pub fn redirection(code: &str, slot: Slot, node: &Node, engine: &Engine, client: &Handle) -> Error {
    let host = host_for(&engine.settings, &node.endpoint).unwrap_or_default();
    Error::from_text(format!("{code} {slot} {host}:{}", port_for(client, &engine.settings, &node.endpoint)))
}

/// The answer to a client that has come to the wrong node.
pub fn moved(routes: &Routes, slot: Slot, engine: &Engine, client: &Handle) -> Error {
    routes.topology.owner(slot).map_or(UNSERVED, |owner| redirection("MOVED", slot, owner, engine, client))
}

fn refusal_while_down(engine: &Engine, request: &Request) -> Option<Error> {
    if !request.has_keys {
        (!engine.settings.is_on(const { Id::of("cluster-allow-pubsubshard-when-down") })).then_some(DOWN)
    } else if engine.settings.is_on(const { Id::of("cluster-allow-reads-when-down") }) {
        request.writes.then_some(DOWN_FOR_WRITES)
    } else {
        Some(DOWN)
    }
}

impl Cluster {
    /// The verdict as far as it goes without a look at the keys.
    pub fn route(&self, client: &Client, command: &'static Command, arguments: &[&[u8]]) -> Result<Route> {
        let mut request = Request::default();
        for_each_call(client, command, arguments, |command, arguments| request.add(command, arguments));
        let Some(slot) = request.slot else { return Ok(Route::Here) };
        if client.modes.contains(Modes::REPLAYING)
            || (client.modes.contains(Modes::PEER) && !request.has_keys)
        {
            return Ok(Route::Here);
        }
        let (engine, routes) = (client.engine(), self.routes());
        if !routes.own().slots.contains(slot) && routes.topology.owner(slot).is_none() {
            return Err(UNSERVED);
        } else if request.spans_slots {
            return Err(CROSS_SLOT);
        } else if !self.is_up(routes.is_covered, &engine.settings)
            && let Some(refusal) = refusal_while_down(engine, &request)
        {
            return Err(refusal);
        }
        locate(&routes, client, command, slot, &request)
    }

    /// Takes from a subscriber's own list the channels that have left with their slots.
    pub fn forget_lost_channels(&self, client: &mut Client) {
        let Some(names) = self.lost_channels.lock().remove(&client.handle.id) else { return };
        let engine = std::sync::Arc::clone(client.engine());
        for name in names {
            engine.channels.unsubscribe(
                Topic::ShardChannel,
                &name,
                &mut client.subscriptions,
                &client.handle,
            );
        }
        client.modes.set(Modes::SUBSCRIBED, !client.subscriptions.is_empty());
    }
}

fn locate(
    routes: &Routes,
    client: &Client,
    command: &Command,
    slot: Slot,
    request: &Request,
) -> Result<Route> {
    let (own, engine) = (routes.own(), client.engine());
    let moves_keys = command.name == "migrate";
    if routes.unsettled.contains(slot) {
        return Ok(Route::Unsettled);
    } else if own.slots.contains(slot) {
        let target = own.migrating.get(&slot).filter(|_| !moves_keys && request.has_keys);
        let ask = |target| match routes.topology.nodes.get(target) {
            Some(target) => redirection("ASK", slot, target, engine, &client.handle),
            None => TRY_AGAIN,
        };
        return Ok(target.map_or(Route::Here, |target| Route::Moving(Move::Out(ask(target)))));
    }
    let is_asking = client.modes.contains(Modes::ASKING) || command.is(ASKING);
    if own.importing.contains_key(&slot) && (moves_keys || is_asking) {
        return Ok(if moves_keys || !request.has_keys { Route::Here } else { Route::Moving(Move::In) });
    }
    let takes_replica = client.modes.contains(Modes::READS_REPLICA) || !request.has_keys;
    if takes_replica && !request.writes && routes.shard_slots().contains(slot) {
        return Ok(Route::Here);
    }
    Err(moved(routes, slot, engine, &client.handle))
}

impl Move {
    /// Refuses keys that are not all on one side of the move. They are locked.
    fn check(self, cx: &mut Context, names: &[impl AsRef<[u8]>]) -> Result<()> {
        let present = names.iter().filter(|name| cx.open_in(0, name.as_ref()).exists()).count();
        match self {
            _ if present == names.len() => Ok(()),
            Self::Out(ask) if present == 0 => Err(ask),
            Self::In if names.iter().all(|name| name.as_ref() == names[0].as_ref()) => Ok(()),
            Self::Out(_) | Self::In => Err(TRY_AGAIN),
        }
    }
}

/// The verdict for a command that has its locks. False if it has to start again later.
#[cold]
pub fn confirm(cx: &mut Context, command: &'static Command, arguments: &[&[u8]]) -> Result<bool> {
    let Some(cluster) = cx.engine.cluster.as_ref().filter(|_| cx.client.modes.contains(Modes::ROUTED)) else {
        return Ok(true);
    };
    match cluster.route(cx.client, command, arguments)? {
        Route::Here => Ok(true),
        Route::Unsettled => Ok(false),
        Route::Moving(movement) => {
            let mut names = Vec::new();
            for_each_call(cx.client, command, arguments, |command, arguments| {
                names.extend(command.keys(arguments).map(<[u8]>::to_vec));
            });
            movement.check(cx, &names).map(|()| true)
        }
    }
}

/// Refuses to serve a blocked command that would bring a key back which has moved on, as `BLMOVE` could.
pub fn confirm_waiter(cx: &mut Context, command: &Command, arguments: &[&[u8]]) -> Result<()> {
    let Some(cluster) = &cx.engine.cluster else { return Ok(()) };
    let names: Vec<_> = command.keys(arguments).collect();
    let is_migrating = |name: &&[u8]| cluster.routes().own().migrating.contains_key(&slot_of(name));
    if names.len() > 1 && names.first().is_some_and(is_migrating) {
        return Move::Out(TRY_AGAIN).check(cx, &names);
    }
    Ok(())
}

/// `ASKING` holds for one command, or for one transaction.
pub fn end_asking(client: &mut Client, command: Option<&Command>) {
    if client.modes.contains(Modes::ASKING)
        && !client.modes.contains(Modes::MULTI)
        && command.is_none_or(|command| command.name != "asking")
    {
        client.modes.remove(Modes::ASKING);
    }
}

/// Which keys a running script may reach.
pub struct Reach {
    allows_any_slot: bool,
    slot: Option<Slot>,
    has_written_key: bool,
}

impl Reach {
    pub fn new(allows_any_slot: bool) -> Self {
        Self { allows_any_slot, slot: None, has_written_key: false }
    }

    /// Judges one call of the `script`. Its declared keys were judged when it began, and stay its own even if it
    /// deletes them while their slot moves. Once it has written a key it is not stopped for the lease.
    #[inline(never)]
    pub fn admit(
        &mut self,
        cx: &mut Context,
        script: &[&[u8]],
        command: &'static Command,
        arguments: &[&[u8]],
    ) -> Result<()> {
        let (Some(cluster), mut request) = (&cx.engine.cluster, Request::default()) else { return Ok(()) };
        request.add(command, arguments);
        let Some(slot) = request.slot else { return Ok(()) };
        if request.spans_slots {
            return Err(Error::from_text(format!(
                "ERR Command '{}' in script attempted to access keys that don't hash to the same slot",
                command.name
            )));
        }
        let declared = || crate::commands::resolve(script).into_iter().flat_map(|row| row.keys(script));
        let routes = cluster.routes();
        let (is_up, route) = (
            self.has_written_key || cluster.is_up(routes.is_covered, &cx.engine.settings),
            locate(&routes, cx.client, command, slot, &request),
        );
        drop(routes);
        match refusal_while_down(cx.engine, &request).filter(|_| !is_up) {
            Some(refusal) if refusal == DOWN_FOR_WRITES => {
                return Err(Error::new(
                    "ERR Script attempted to execute a write command while the cluster is down and readonly",
                ));
            }
            Some(_) => {
                return Err(Error::new("ERR Script attempted to access a key while the cluster is down"));
            }
            None => {}
        }
        let is_local = route.and_then(|route| match route {
            Route::Here => Ok(()),
            // Another node may be serving it already, and a script cannot start again.
            Route::Unsettled => Err(TRY_AGAIN),
            Route::Moving(movement) => {
                let is_undeclared = |name: &&[u8]| declared().all(|own| own != *name);
                movement.check(cx, &command.keys(arguments).filter(is_undeclared).collect::<Vec<_>>())
            }
        });
        is_local.or(Err(Error::new("ERR Script attempted to access a non local key in a cluster node")))?;
        let own_slot = *self.slot.get_or_insert_with(|| declared().next().map_or(slot, slot_of));
        if slot != own_slot && !self.allows_any_slot {
            return Err(Error::new("ERR Script attempted to access keys that do not hash to the same slot"));
        }
        self.has_written_key |= request.writes;
        Ok(())
    }
}
