//! `OBJECT`: how a value is kept, and how it has been used.

use crate::commands::prelude::*;
use crate::keyspace::View;

pub const HELP: &[&str] = &[
    "ENCODING <key>",
    "    Return the kind of internal representation used in order to store the value",
    "    associated with a <key>.",
    "FREQ <key>",
    "    Return the access frequency index of the <key>. The returned integer is",
    "    proportional to the logarithm of the recent access frequency of the key.",
    "IDLETIME <key>",
    "    Return the idle time of the <key>, that is the approximated number of",
    "    seconds elapsed since the last access to the key.",
    "REFCOUNT <key>",
    "    Return the number of references of the value associated with the specified",
    "    <key>.",
];

/// Answers for a key without counting that as a use of it.
fn describe(
    cx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    answer: impl FnOnce(View, &mut Reply) -> Result<()>,
) -> Result<()> {
    match cx.open_in(cx.client.database, args.bytes()?).view() {
        Some(view) => answer(view, reply),
        None => reply.null(),
    }
}

pub fn encoding(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    const LONGEST_EMBEDDED: usize = 44;
    describe(cx, args, reply, |view, reply| {
        reply.bulk(match view.object() {
            Some(object) => object.encoding(),
            None if view.integer().is_some() => "int",
            None if view.text().is_some_and(|text| text.len() <= LONGEST_EMBEDDED) => "embstr",
            None => "raw",
        })
    })
}

/// No value is shared between keys.
pub fn refcount(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    describe(cx, args, reply, |_, reply| reply.integer(1))
}

fn untracked(reason: &str) -> Error {
    Error::from_text(format!(
        "ERR An LFU maxmemory policy is {reason} not tracked. Please note that when switching between policies at \
         runtime LRU and LFU data will take some time to adjust."
    ))
}

pub fn idletime(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let usage = &cx.engine.keyspace.usage;
    describe(cx, args, reply, |view, reply| {
        if usage.counts_frequency() {
            return Err(untracked("selected, idle time"));
        }
        reply.integer(usage.idle_milliseconds(view.stamp()) / 1000)
    })
}

pub fn freq(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let usage = &cx.engine.keyspace.usage;
    describe(cx, args, reply, |view, reply| {
        if !usage.counts_frequency() {
            return Err(untracked("not selected, access frequency"));
        }
        reply.integer(usage.frequency(view.stamp()))
    })
}
