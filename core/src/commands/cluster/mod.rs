//! `CLUSTER`, and the commands with which a client steers its own routing.

mod orders;
mod views;

use std::sync::Arc;

use crate::client::Modes;
use crate::cluster::{Cluster, Order, SLOTS, Slot, slot_of};
use crate::commands::prelude::*;

const SHOWS: Flags = LOADING | STALE;
const STEERS: Flags = ADMIN | STALE | NO_ASYNC_LOADING | GATE;

const fn subcommand(name: &'static str, arity: i32, flags: Flags, handler: Handler) -> Command {
    command(name, arity, flags, Keys::NONE, handler)
}

pub const COMMANDS: &[Command] = &[
    command("asking", 1, FAST, Keys::NONE, |cx, _, reply| set_mode(cx, Modes::ASKING, true, reply)),
    command("readonly", 1, SHOWS | FAST, Keys::NONE, |cx, _, reply| {
        set_mode(cx, Modes::READS_REPLICA, true, reply)
    }),
    command("readwrite", 1, SHOWS | FAST, Keys::NONE, |cx, _, reply| {
        set_mode(cx, Modes::READS_REPLICA, false, reply)
    }),
    container("cluster"),
    subcommand("cluster|addslots", -3, STEERS, orders::add_slots),
    subcommand("cluster|addslotsrange", -4, STEERS, orders::add_slots),
    subcommand("cluster|bumpepoch", 2, STEERS, |cx, args, reply| {
        orders::give(cx, args, reply, |_, _| Ok(Order::BumpEpoch))
    }),
    subcommand("cluster|count-failure-reports", 3, SHOWS | ADMIN, views::count_failure_reports),
    subcommand("cluster|countkeysinslot", 3, STALE | GATE, count_keys_in_slot),
    subcommand("cluster|delslots", -3, STEERS, orders::delete_slots),
    subcommand("cluster|delslotsrange", -4, STEERS, orders::delete_slots),
    subcommand("cluster|failover", -2, STEERS, orders::failover),
    subcommand("cluster|flushslots", 2, STEERS, |cx, args, reply| {
        orders::give(cx, args, reply, |_, _| Ok(Order::FlushSlots))
    }),
    subcommand("cluster|forget", 3, STEERS, |cx, args, reply| {
        orders::give(cx, args, reply, |_, args| node_id(args).map(Order::Forget))
    }),
    subcommand("cluster|getkeysinslot", 4, STALE | GATE, get_keys_in_slot),
    subcommand("cluster|help", 2, SHOWS, |cx, _, reply| {
        cluster(cx).and_then(|_| help("CLUSTER", HELP, reply))
    }),
    subcommand("cluster|info", 2, SHOWS, views::info),
    subcommand("cluster|keyslot", 3, SHOWS, |cx, mut args, reply| {
        cluster(cx).and_then(|_| reply.integer(usize::from(slot_of(args.bytes()?))))
    }),
    subcommand("cluster|links", 2, SHOWS, views::links),
    subcommand("cluster|meet", -4, STEERS, orders::meet),
    subcommand("cluster|migration", -4, STEERS, left_out),
    subcommand("cluster|myid", 2, SHOWS, |cx, _, reply| reply.bulk(&cluster(cx)?.routes().myself)),
    subcommand("cluster|myshardid", 2, SHOWS, |cx, _, reply| reply.bulk(&cluster(cx)?.routes().own().shard)),
    subcommand("cluster|nodes", 2, SHOWS, views::nodes),
    subcommand("cluster|replicas", 3, SHOWS | ADMIN, views::replicas),
    subcommand("cluster|replicate", 3, STEERS, |cx, args, reply| {
        orders::give(cx, args, reply, |_, args| node_id(args).map(Order::Replicate))
    }),
    subcommand("cluster|reset", -2, ADMIN | NO_SCRIPT | STALE | GATE, orders::reset),
    subcommand("cluster|saveconfig", 2, STEERS, |cx, args, reply| {
        orders::give(cx, args, reply, |_, _| Ok(Order::Save))
    }),
    subcommand("cluster|set-config-epoch", 3, STEERS, orders::set_epoch),
    subcommand("cluster|setslot", -4, STEERS, orders::set_slot),
    subcommand("cluster|shards", 2, SHOWS, views::shards),
    subcommand("cluster|slaves", 3, SHOWS | ADMIN, views::replicas),
    subcommand("cluster|slot-stats", -4, SHOWS, left_out),
    subcommand("cluster|slots", 2, SHOWS, views::slots),
    subcommand("cluster|syncslots", -3, STEERS, left_out),
];

const HELP: &[&str] = &[
    "INFO | NODES | SHARDS | SLOTS | LINKS",
    "    Describe the cluster as this node sees it.",
    "MYID | MYSHARDID",
    "    Return the id of this node, or of its shard.",
    "REPLICAS <node-id> | COUNT-FAILURE-REPORTS <node-id>",
    "    Return the replicas of a primary, or 1 if a node has no lease.",
    "KEYSLOT <key>",
    "    Return the slot of a key.",
    "COUNTKEYSINSLOT <slot> | GETKEYSINSLOT <slot> <count>",
    "    Return the number or the names of this node's keys in a slot.",
    "ADDSLOTS <slot> [<slot> ...] | ADDSLOTSRANGE <first> <last> [<first> <last> ...]",
    "    Give free slots to this node.",
    "DELSLOTS <slot> [<slot> ...] | DELSLOTSRANGE <first> <last> [<first> <last> ...] | FLUSHSLOTS",
    "    Free slots of this node, or of one that has failed.",
    "SETSLOT <slot> (IMPORTING <node-id>|MIGRATING <node-id>|STABLE|NODE <node-id>)",
    "    Begin, abandon or finish moving a slot.",
    "MEET <ip> <port>",
    "    Make this node and the other one members of the cluster.",
    "FORGET <node-id>",
    "    Remove a node from the cluster.",
    "RESET [HARD|SOFT]",
    "    Leave the cluster. HARD also draws a new id.",
    "REPLICATE <node-id>",
    "    Make this node a replica.",
    "FAILOVER [FORCE|TAKEOVER]",
    "    Make this replica the primary of its shard.",
    "SET-CONFIG-EPOCH <epoch> | BUMPEPOCH",
    "    Set or advance this node's epoch.",
    "SAVECONFIG",
    "    Write the node's file now.",
];

fn cluster<'a>(cx: &Context<'a>) -> Result<&'a Arc<Cluster>> {
    cx.engine.cluster.as_ref().ok_or(Error::new("ERR This instance has cluster support disabled"))
}

/// An error, in a cluster, for a command that needs a second database.
pub fn refuse_in_cluster(cx: &Context, name: &str) -> Result<()> {
    cluster(cx)
        .map_or(Ok(()), |_| Err(Error::from_text(format!("ERR {name} is not allowed in cluster mode"))))
}

fn left_out(cx: &mut Context, args: Args, _: &mut Reply) -> Result<()> {
    cluster(cx)?;
    let name = args.command().name.replace('|', " ").to_uppercase();
    Err(Error::from_text(format!("ERR Kermes does not support {name}")))
}

fn set_mode(cx: &mut Context, mode: Modes, is_on: bool, reply: &mut Reply) -> Result<()> {
    cluster(cx)?;
    cx.client.modes.set(mode, is_on);
    reply.ok()
}

/// No id is this long, and an error may quote it.
fn node_id(args: &mut Args) -> Result<String> {
    let text = args.bytes()?;
    Ok(String::from_utf8_lossy(&text[..text.len().min(128)]).into_owned())
}

fn as_slot(number: i64) -> Option<Slot> {
    Slot::try_from(number).ok().filter(|&slot| usize::from(slot) < SLOTS)
}

fn count_keys_in_slot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    cluster(cx)?;
    let slot = as_slot(args.integer()?).ok_or(Error::new("ERR Invalid slot"))?;
    reply.integer(cx.locked.count_in_slot(slot))
}

fn get_keys_in_slot(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    cluster(cx)?;
    let (slot, most) = (as_slot(args.integer()?), usize::try_from(args.integer()?).ok());
    let (slot, most) = slot.zip(most).ok_or(Error::new("ERR Invalid slot or number of keys"))?;
    reply.bulks(cx.locked.names_in_slot(slot, most))
}
