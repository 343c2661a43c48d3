//! The `CLUSTER` commands that change something. Each is read here, and its client waits for the steward.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::{as_slot, cluster, node_id};
use crate::client::{Modes, Wait};
use crate::cluster::routing::DOWN;
use crate::cluster::{Failover, Order, Slot, SlotChange, Slots, Ticket};
use crate::commands::prelude::*;
use crate::keyspace::Kind;
use crate::text::parse_integer;

/// `read` is told whether the client is another node.
pub fn give(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    read: fn(bool, &mut Args) -> Result<Order>,
) -> Result<()> {
    let steward = cluster(cx)?.steward.get().ok_or(DOWN)?;
    let is_from_peer = cx.client.modes.contains(Modes::PEER);
    let order = read(is_from_peer, &mut args)?;
    let client = cx.may_block().then(|| Arc::clone(&cx.client.handle));
    steward.submit(order, Ticket { is_from_peer, command: args.command(), client });
    if cx.may_block() { cx.block_on(Wait::new(&[], Kind::String, None), reply) } else { reply.ok() }
}

fn slot(args: &mut Args) -> Result<Slot> {
    parse_integer(args.bytes()?).and_then(as_slot).ok_or(Error::new("ERR Invalid or out of range slot"))
}

/// Single slots, or pairs for the commands that take ranges.
fn slots(args: &mut Args) -> Result<Slots> {
    let takes_ranges = args.command().name.ends_with("range");
    if takes_ranges && !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let mut slots = Slots::default();
    while args.peek().is_some() {
        let first = slot(args)?;
        let last = if takes_ranges { slot(args)? } else { first };
        if first > last {
            return Err(Error::from_text(format!(
                "ERR start slot number {first} is greater than end slot number {last}"
            )));
        }
        for slot in first..=last {
            if slots.contains(slot) {
                return Err(Error::from_text(format!("ERR Slot {slot} specified multiple times")));
            }
            slots.insert(slot);
        }
    }
    Ok(slots)
}

pub fn add_slots(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    give(cx, args, reply, |_, args| slots(args).map(Order::AddSlots))
}

pub fn delete_slots(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    give(cx, args, reply, |_, args| slots(args).map(Order::DeleteSlots))
}

pub fn set_slot(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    give(cx, args, reply, |_, args| {
        let slot = slot(args)?;
        let change = match (&*Keyword::new(args.bytes()?), args.len()) {
            (b"migrating", 1) => SlotChange::Migrating(node_id(args)?),
            (b"importing", 1) => SlotChange::Importing(node_id(args)?),
            (b"node", 1) => SlotChange::Owner(node_id(args)?),
            (b"stable", 0) => SlotChange::Stable,
            _ => {
                return Err(Error::new(
                    "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
                ));
            }
        };
        Ok(Order::SetSlot(slot, change))
    })
}

/// A third argument is the port of Redis's cluster bus, which has no counterpart here.
pub fn meet(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    give(cx, args, reply, |is_from_peer, args| {
        if args.len() > 3 {
            return Err(args.subcommand_syntax());
        }
        let (ip, port) = (args.bytes()?, args.bytes()?);
        let number = parse_integer(port)
            .ok_or_else(|| Error::quoting("ERR Invalid base port specified: ", port, ""))?;
        if let Some(bus_port) = args.next().filter(|port| parse_integer(port).is_none()) {
            return Err(Error::quoting("ERR Invalid bus port specified: ", bus_port, ""));
        }
        let address = str::from_utf8(ip).ok().and_then(|ip| ip.parse::<IpAddr>().ok());
        let address = address.zip(u16::try_from(number).ok().filter(|&port| port != 0)).map(SocketAddr::from);
        let address = address.ok_or_else(|| {
            Error::quoting("ERR Invalid node address specified: ", ip, &format!(":{number}"))
        })?;
        Ok(if is_from_peer { Order::Join(address.ip()) } else { Order::Meet(address) })
    })
}

pub fn reset(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    give(cx, args, reply, |_, args| {
        if args.len() > 1 {
            return Err(args.subcommand_syntax());
        }
        let is_hard = !args.accept("soft") && args.accept("hard");
        args.end().map(|()| Order::Reset { is_hard })
    })
}

pub fn set_epoch(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    give(cx, args, reply, |_, args| {
        let epoch = args.integer()?;
        let invalid = |_| Error::from_text(format!("ERR Invalid config epoch specified: {epoch}"));
        epoch.try_into().map(Order::SetEpoch).map_err(invalid)
    })
}

pub fn failover(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    give(cx, args, reply, |is_from_peer, args| match (args.keyword().as_deref(), args.len()) {
        (None, _) => Ok(Order::Failover(Failover::Lossless)),
        (Some(b"force" | b"takeover"), 0) => Ok(Order::Failover(Failover::Forced)),
        (Some(b"hold"), 0) if is_from_peer => Ok(Order::Hold),
        (Some(b"yield"), 1 | 2) if is_from_peer => {
            let successor = node_id(args)?;
            let offset = args.peek().map(|_| args.integer()).transpose()?.map(|offset| offset as u64);
            Ok(Order::Yield { successor, offset })
        }
        (_, 0) => Err(Error::SYNTAX),
        _ => Err(args.subcommand_syntax()),
    })
}
