//! The `HyperLogLog` commands. Their values are strings, which are edited in place.

use super::prelude::*;
use crate::context::Write;
use crate::keyspace::Buffer;
use crate::types::hyperloglog::{self, HyperLogLog, Invalid, Union};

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

/// A value to change, which is empty if the key is new. Any other string is left in the form that it has.
#[inline]
fn edit<'k, 'a>(cx: &'k mut Context<'a>, name: &'k [u8]) -> Result<Write<'k, 'a, Buffer>> {
    let key = cx.open(name);
    if let Some(text) = key.string()? {
        HyperLogLog::new(&text)?;
    }
    let mut value = key.into_buffer()?;
    if value.is_new() {
        value.bytes_mut().extend_from_slice(hyperloglog::EMPTY);
    }
    Ok(value)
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
    let mut value = edit(cx, args.bytes()?)?;
    let mut is_changed = value.is_new();
    let bytes = value.bytes_mut();
    while let Some(element) = args.next() {
        match hyperloglog::add(bytes, element, sparse_limit) {
            Ok(is_raised) => is_changed |= is_raised,
            Err(invalid) => {
                // Damage shows only when an element reaches it, and the elements before that one stay.
                if is_changed {
                    value.changed_silently();
                    value.log_as(&args.whole()[..args.whole().len() - args.len() - 1]);
                }
                return Err(invalid.into());
            }
        }
    }
    if is_changed {
        value.changed(Class::STRING, "pfadd");
    }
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
    let mut value = cx.edit_string(key)?;
    hyperloglog::cache_count(value.bytes_mut(), count);
    value.changed_silently();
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
    let mut value = edit(cx, args.bytes()?)?;
    union.store(value.bytes_mut(), sparse_limit);
    value.changed(Class::STRING, "pfadd");
    reply.ok()
}
