//! The `HyperLogLog` commands. Their values are strings, and the long ones are edited in place.

use super::prelude::*;
use crate::context::OpenKey;
use crate::keyspace::Content;
use crate::types::hyperloglog::{self, HyperLogLog, Invalid, Union};

/// Up to this length a value stays in its key's entry, where a read finds it with no more cache misses.
const SHORT: usize = 160;

const MERGED: Keys = Keys::FIRST.with(RW | ACCESS | INSERT).and(Keys::range(2, -1, 1).with(RO | ACCESS));

pub const COMMANDS: &[Command] = &[
    command("pfadd", -2, WRITE | DENY_OOM | FAST, Keys::FIRST, pfadd).with(RW | INSERT),
    command("pfcount", -2, READ_ONLY | MAY_REPLICATE, Keys::ALL, pfcount).with(RW | ACCESS),
    command("pfmerge", -2, WRITE | DENY_OOM, MERGED, pfmerge),
];

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::new(match invalid {
            Invalid::Foreign => "WRONGTYPE Key is not a valid HyperLogLog string value.",
            Invalid::Corrupt => "INVALIDOBJ Corrupted HLL object detected",
        })
    }
}

/// What an edit did to a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    None,
    /// It has no keyspace notification.
    Silent,
    Announced,
}

/// Edits a value, which is empty if the key is new. Any other string is left in the form that it has.
#[inline]
fn edit(mut key: OpenKey, change: impl FnOnce(&mut Vec<u8>) -> Change) -> Result<Change> {
    let text = key.string()?;
    let old = text.as_deref().unwrap_or(hyperloglog::EMPTY);
    HyperLogLog::new(old)?;
    if old.len() > SHORT {
        let mut value = key.into_buffer()?;
        let change = change(value.bytes_mut());
        match change {
            Change::None => {}
            Change::Silent => value.changed_silently(),
            Change::Announced => value.changed(Class::STRING, "pfadd"),
        }
        return Ok(change);
    }
    let mut value = Vec::with_capacity(2 * SHORT);
    value.extend_from_slice(old);
    let change = change(&mut value);
    if change != Change::None {
        key.update(Content::Bytes(&value));
        key.changed_silently();
    }
    if change == Change::Announced {
        key.notify(Class::STRING, "pfadd");
    }
    Ok(change)
}

fn union_of(cx: &mut Context, keys: &[&[u8]], union: &mut Union) -> Result<()> {
    for key in keys {
        if let Some(text) = cx.read_string(key)? {
            union.include(HyperLogLog::new(&text)?)?;
        }
    }
    Ok(())
}

fn pfadd(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let sparse_limit = cx.settings().hll_sparse_max_bytes();
    let key = cx.open(args.bytes()?);
    let (mut is_changed, mut outcome) = (!key.exists(), Ok(()));
    // Damage shows only when an element reaches it, and the elements before that one stay.
    let change = edit(key, |value| {
        outcome = args.try_for_each(|element| {
            hyperloglog::add(value, element, sparse_limit).map(|is_raised| is_changed |= is_raised)
        });
        match outcome {
            _ if !is_changed => Change::None,
            Ok(()) => Change::Announced,
            Err(_) => Change::Silent,
        }
    })?;
    if change == Change::Silent {
        cx.log_as(&args.whole()[..args.whole().len() - args.len() - 1]);
    }
    outcome?;
    reply.integer(is_changed)
}

fn pfcount(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let &[key] = args.rest() else { return count_union(cx, args.rest(), reply) };
    let Some(text) = cx.read_string(key)? else { return reply.integer(0) };
    let value = HyperLogLog::new(&text)?;
    if let Some(count) = value.cached_count() {
        return reply.integer(count);
    }
    let count = value.count()?;
    edit(cx.open(key), |value| {
        hyperloglog::cache_count(value, count);
        Change::Silent
    })?;
    reply.integer(count)
}

/// Kept apart, so that counting one key does not pay for a stack frame of 16 KB.
#[inline(never)]
fn count_union(cx: &mut Context, keys: &[&[u8]], reply: &mut Reply) -> Result<()> {
    let mut union = Union::default();
    union_of(cx, keys, &mut union)?;
    reply.integer(union.count())
}

fn pfmerge(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (mut union, sparse_limit) = (Union::default(), cx.settings().hll_sparse_max_bytes());
    union_of(cx, args.rest(), &mut union)?;
    edit(cx.open(args.bytes()?), |value| {
        union.store(value, sparse_limit);
        Change::Announced
    })?;
    reply.ok()
}
