//! What a primary that has no replicas, and is in no cluster, answers about both.

use std::time::Duration;

use super::prelude::*;
use crate::client::Wait;
use crate::keyspace::Kind;

pub const COMMANDS: &[Command] = &[
    command("wait", 3, BLOCKING, Keys::NONE, wait),
    command("waitaof", 4, BLOCKING, Keys::NONE, wait_for_log),
];

const SHOWS: Flags = LOADING | STALE;
const STEERS: Flags = ADMIN | STALE | NO_ASYNC_LOADING;

/// Clients send these to learn which kind of server this is, and ACL rules name them.
pub const CLUSTER_COMMANDS: &[Command] = &[
    disabled("asking", 1, FAST),
    disabled("readonly", 1, SHOWS | FAST),
    disabled("readwrite", 1, SHOWS | FAST),
    container("cluster"),
    disabled("cluster|addslots", -3, STEERS),
    disabled("cluster|addslotsrange", -4, STEERS),
    disabled("cluster|bumpepoch", 2, STEERS),
    disabled("cluster|count-failure-reports", 3, SHOWS | ADMIN),
    disabled("cluster|countkeysinslot", 3, STALE),
    disabled("cluster|delslots", -3, STEERS),
    disabled("cluster|delslotsrange", -4, STEERS),
    disabled("cluster|failover", -2, STEERS),
    disabled("cluster|flushslots", 2, STEERS),
    disabled("cluster|forget", 3, STEERS),
    disabled("cluster|getkeysinslot", 4, STALE),
    disabled("cluster|help", 2, SHOWS),
    disabled("cluster|info", 2, SHOWS),
    disabled("cluster|keyslot", 3, SHOWS),
    disabled("cluster|links", 2, SHOWS),
    disabled("cluster|meet", -4, STEERS),
    disabled("cluster|migration", -4, STEERS),
    disabled("cluster|myid", 2, SHOWS),
    disabled("cluster|myshardid", 2, SHOWS),
    disabled("cluster|nodes", 2, SHOWS),
    disabled("cluster|replicas", 3, SHOWS | ADMIN),
    disabled("cluster|replicate", 3, STEERS),
    disabled("cluster|reset", -2, ADMIN | NO_SCRIPT | STALE),
    disabled("cluster|saveconfig", 2, STEERS),
    disabled("cluster|set-config-epoch", 3, STEERS),
    disabled("cluster|setslot", -4, STEERS),
    disabled("cluster|shards", 2, SHOWS),
    disabled("cluster|slaves", 3, SHOWS | ADMIN),
    disabled("cluster|slot-stats", -4, SHOWS),
    disabled("cluster|slots", 2, SHOWS),
    disabled("cluster|syncslots", -3, STEERS),
];

const fn disabled(name: &'static str, arity: i32, flags: Flags) -> Command {
    command(name, arity, flags, Keys::NONE, |_, _, _| {
        Err(Error::new("ERR This instance has cluster support disabled"))
    })
}

fn timeout(cx: &mut Context, args: &mut Args) -> Result<Option<Duration>> {
    let milliseconds = args.integer_or(Error::new("ERR timeout is not an integer or out of range"))?;
    timeout_in_milliseconds(milliseconds, cx.now())
}

/// No replica will ever answer, so a client that asks for one gets `answer` only at its timeout.
fn await_replicas(
    cx: &mut Context,
    is_any_wanted: bool,
    timeout: Option<Duration>,
    answer: Reply,
    reply: &mut Reply,
) -> Result<()> {
    if is_any_wanted && cx.may_block() {
        return cx
            .block_on(Wait { at_timeout: Some(answer), ..Wait::new(&[], Kind::String, timeout) }, reply);
    }
    reply.append(&answer);
    Ok(())
}

fn wait(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (replicas, timeout, mut answer) = (args.integer()?, timeout(cx, &mut args)?, reply.like());
    answer.integer(0)?;
    await_replicas(cx, replicas > 0, timeout, answer, reply)
}

fn wait_for_log(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let wants_sync = args.integer_in(0..=1)? == 1;
    let (replicas, timeout) = (args.count_or(0, Error::NOT_POSITIVE)?, timeout(cx, &mut args)?);
    let is_synced = match cx.engine.persistence.journal.get() {
        None if wants_sync => {
            return Err(Error::new(
                "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
            ));
        }
        None => false,
        Some(journal) if wants_sync && cx.may_block() => journal.sync(),
        // The writes of the enclosing transaction are not even in the log yet.
        Some(journal) => !cx.locked.has_written() && journal.is_synced(),
    };
    let mut answer = reply.like();
    answer.array(2).and(answer.integer(is_synced)).and(answer.integer(0))?;
    await_replicas(cx, replicas > 0, timeout, answer, reply)
}
