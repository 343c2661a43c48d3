//! `SET` and its relatives.

use super::Condition;
use crate::clock::Timestamp;
use crate::commands::expire::{Expiry, Unit};
use crate::commands::prelude::*;
use crate::context::OpenKey;
use crate::keyspace::Content;

struct Options<'a> {
    /// `NX` or `XX`, which may follow a comparison but not come before one.
    condition: Condition<'a>,
    comparison: Condition<'a>,
    /// Its word is `KEEPTTL`.
    expiry: Expiry<'a>,
    get: bool,
}

impl<'a> Options<'a> {
    /// `MSETEX` has neither `GET` nor the comparisons.
    fn parse(args: &mut Args<'a>, for_one_key: bool) -> Result<Self> {
        let (condition, comparison) = (Condition::Always, Condition::Always);
        let mut options = Self { condition, comparison, expiry: Expiry::Absent, get: false };
        while let Some(option) = args.keyword() {
            match &*option {
                b"nx" => options.condition.choose(Condition::Missing)?,
                b"xx" => options.condition.choose(Condition::Exists)?,
                b"get" if for_one_key => options.get = true,
                [b'i', b'f', ..] if for_one_key && options.condition == Condition::Always => {
                    options
                        .comparison
                        .choose(Condition::comparing(&option, args.bytes()?).ok_or(Error::SYNTAX)?)?;
                }
                other => options.expiry.take(other, b"keepttl", args)?,
            }
        }
        Ok(options)
    }
}

/// Sets a key that is to have no deadline, or the one that it has.
#[inline(always)]
fn store(key: &mut OpenKey, value: &[u8], kept_deadline: Option<Timestamp>) {
    key.store(Content::Bytes(value), kept_deadline, Class::STRING, "set");
}

#[inline]
fn store_until(key: &mut OpenKey, value: &[u8], deadline: Timestamp) {
    if key.changes.is_past(deadline) {
        return key.delete_as_expired();
    }
    store(key, value, Some(deadline));
    key.notify(Class::GENERIC, "expire");
    log_set(key, value, deadline);
}

#[inline]
pub fn log_set(key: &mut OpenKey, value: &[u8], deadline: Timestamp) {
    if key.changes.is_logging() {
        key.log_as(&[b"SET", key.name(), value, b"PXAT", itoa::Buffer::new().format(deadline).as_bytes()]);
    }
}

pub fn set(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, value) = (args.bytes()?, args.bytes()?);
    if !args.is_empty() {
        return set_with_options(cx, name, value, args, reply);
    }
    store(&mut cx.open(name), value, None);
    reply.ok()
}

#[inline(never)]
fn set_with_options(
    cx: &mut Context,
    name: &[u8],
    value: &[u8],
    mut args: Args,
    reply: &mut Reply,
) -> Result<()> {
    let options = Options::parse(&mut args, true)?;
    let deadline = options.expiry.deadline(&mut cx.changes, "set")?;
    if options.get {
        reply.bulk_or_null(cx.read_string(name)?)?;
    }
    let mut key = cx.open(name);
    let allowed = options.condition.holds(&key)? && options.comparison.holds(&key)?;
    let kept_deadline = key.deadline().filter(|_| options.expiry == Expiry::Word);
    match deadline {
        _ if !allowed => {}
        Some(deadline) => store_until(&mut key, value, deadline),
        None => store(&mut key, value, kept_deadline),
    }
    match (options.get, allowed) {
        (true, _) => Ok(()),
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    }
}

pub fn setnx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut key = cx.open(args.bytes()?);
    let is_new = !key.exists();
    if is_new {
        store(&mut key, args.bytes()?, None);
    }
    reply.integer(is_new)
}

pub fn setex(cx: &mut Context, mut args: Args, reply: &mut Reply, unit: Unit) -> Result<()> {
    let (name, time, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let deadline = unit.positive_deadline(time, &mut cx.changes, args.command().name)?;
    store_until(&mut cx.open(name), value, deadline);
    reply.ok()
}

pub fn getset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut key = cx.look_up(args.bytes()?);
    reply.bulk_or_null(key.string()?)?;
    store(&mut key, args.bytes()?, None);
    Ok(())
}

fn store_all(cx: &mut Context, pairs: &[[&[u8]; 2]]) {
    for pairs in pairs.chunks(16) {
        cx.prefetch(pairs.iter().map(|[name, _]| *name));
        for [name, value] in pairs {
            store(&mut cx.open(name), value, None);
        }
    }
}

fn holds_for_all(cx: &mut Context, condition: Condition, pairs: &[[&[u8]; 2]]) -> bool {
    condition == Condition::Always
        || pairs.iter().all(|[name, _]| condition.holds(&cx.open(name)) == Ok(true))
}

pub fn mset(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    store_all(cx, args.pairs()?);
    reply.ok()
}

pub fn msetnx(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let allowed = holds_for_all(cx, Condition::Missing, args.pairs()?);
    if allowed {
        store_all(cx, args.pairs()?);
    }
    reply.integer(allowed)
}

pub fn msetex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    const INVALID_COUNT: Error = Error::new("ERR invalid numkeys value");
    let count = i32::try_from(args.count_or(1, INVALID_COUNT)?).map_err(|_| INVALID_COUNT)?;
    let pairs = args
        .several(count as usize * 2)
        .map_err(|_| Error::new("ERR wrong number of key-value pairs"))?
        .as_chunks()
        .0;
    let options = Options::parse(&mut args, false)?;
    let deadline = options.expiry.deadline(&mut cx.changes, "msetex")?;
    if !holds_for_all(cx, options.condition, pairs) {
        return reply.integer(0);
    }
    for [name, value] in pairs {
        let mut key = cx.open(name);
        key.set(
            Content::Bytes(value),
            deadline.or(key.deadline().filter(|_| options.expiry == Expiry::Word)),
        );
        if let Some(deadline) = deadline {
            key.notify(Class::GENERIC, "expire");
            log_set(&mut key, value, deadline);
        }
        key.changed(Class::STRING, "set");
    }
    reply.integer(1)
}
