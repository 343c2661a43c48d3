//! What a primary that has no replicas answers about them.

use std::time::Duration;

use super::prelude::*;
use crate::client::Wait;
use crate::keyspace::Kind;

pub const COMMANDS: &[Command] = &[
    command("wait", 3, BLOCKING, Keys::NONE, wait),
    command("waitaof", 4, BLOCKING, Keys::NONE, wait_for_log),
];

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
