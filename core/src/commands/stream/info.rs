//! `XINFO`: what there is to know about a stream, its groups and their consumers.

use super::arguments::unlimited_if_zero;
use super::{no_group, reply_entry, reply_id};
use crate::commands::prelude::{self, *};
use crate::reply::Integer;
use crate::types::Stream;
use crate::types::stream::{Consumer, Entries, Group, StreamId};

pub fn help(_: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let lines = [
        "CONSUMERS <key> <groupname>",
        "    Show consumers of <groupname>.",
        "GROUPS <key>",
        "    Show the stream consumer groups.",
        "STREAM <key> [FULL [COUNT <count>]",
        "    Show information about the stream.",
    ];
    prelude::help("XINFO", &lines, reply)
}

/// Writes the name of a map's field, and returns the reply for its value.
fn field<'a>(name: &str, reply: &'a mut Reply) -> Result<&'a mut Reply> {
    reply.bulk(name).map(|()| reply)
}

fn integer_or_null(value: Option<impl Integer>, reply: &mut Reply) -> Result<()> {
    if let Some(value) = value { reply.integer(value) } else { reply.null() }
}

pub fn consumers(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, now) = (args.bytes()?, args.bytes()?, cx.now() as i64);
    let group =
        cx.read::<Stream>(key)?.ok_or(Error::NO_SUCH_KEY)?.group(name).ok_or_else(|| no_group(key, name))?;
    reply.array(group.consumers().len())?;
    group.consumers().try_for_each(|consumer| {
        reply.map(4)?;
        field("name", reply)?.bulk(consumer.name())?;
        field("pending", reply)?.integer(consumer.pending_len())?;
        field("idle", reply)?.integer(now.saturating_sub(consumer.seen_time).max(0))?;
        field("inactive", reply)?.integer(consumer.active_time.map_or(-1, |time| now.saturating_sub(time)))
    })
}

pub fn groups(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let stream = cx.read::<Stream>(args.bytes()?)?.ok_or(Error::NO_SUCH_KEY)?;
    reply.array(stream.groups().len())?;
    stream.groups().try_for_each(|(name, group)| {
        reply.map(6)?;
        field("name", reply)?.bulk(name)?;
        field("consumers", reply)?.integer(group.consumers().len())?;
        field("pending", reply)?.integer(group.pending_len())?;
        reply_progress(group, stream.entries(), reply)
    })
}

fn reply_progress(group: &Group, entries: &Entries, reply: &mut Reply) -> Result<()> {
    reply_id(group.last_id, field("last-delivered-id", reply)?)?;
    integer_or_null(group.entries_read, field("entries-read", reply)?)?;
    integer_or_null(group.lag(entries), field("lag", reply)?)
}

/// With `FULL`, how many items each list may have.
fn parse_full(mut args: Args) -> Result<Option<usize>> {
    const USUAL: usize = 10;
    match args.len() {
        0 => Ok(None),
        1 if args.accept("full") => Ok(Some(USUAL)),
        3 if args.accept("full") && args.accept("count") => {
            args.integer().map(|count| Some(if count < 0 { USUAL } else { unlimited_if_zero(count) }))
        }
        _ => Err(args.subcommand_syntax()),
    }
}

pub fn stream(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, now) = (args.bytes()?, cx.now());
    let stream = cx.read::<Stream>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    let (full, entries, producers) = (parse_full(args)?, stream.entries(), stream.producers());
    reply.map(if full.is_some() { 15 } else { 16 })?;
    field("length", reply)?.integer(entries.len())?;
    // The nodes hang from one list here, which stands for the root of Redis's tree.
    field("radix-tree-keys", reply)?.integer(entries.nodes().len())?;
    field("radix-tree-nodes", reply)?.integer(entries.nodes().len() + 1)?;
    reply_id(entries.history.last_id, field("last-generated-id", reply)?)?;
    reply_id(entries.history.max_deleted_id, field("max-deleted-entry-id", reply)?)?;
    field("entries-added", reply)?.integer(entries.history.entries_added)?;
    reply_id(entries.first_id(), field("recorded-first-entry-id", reply)?)?;
    field("idmp-duration", reply)?.integer(producers.window().seconds)?;
    field("idmp-maxsize", reply)?.integer(producers.window().size)?;
    field("pids-tracked", reply)?.integer(producers.remembered(now).count())?;
    field("iids-tracked", reply)?
        .integer(producers.remembered(now).map(|(_, tokens)| tokens.len()).sum::<usize>())?;
    field("iids-added", reply)?.integer(producers.added)?;
    field("iids-duplicates", reply)?.integer(producers.duplicates)?;
    let Some(most) = full else {
        field("groups", reply)?.integer(stream.groups().len())?;
        for (name, entry) in
            [("first-entry", entries.get(entries.first_id())), ("last-entry", entries.last())]
        {
            reply.bulk(name)?;
            if let Some(entry) = entry { reply_entry(entry, reply) } else { reply.null() }?;
        }
        return Ok(());
    };
    field("entries", reply)?.array(entries.len().min(most))?;
    entries.ascending(StreamId::MIN).take(most).try_for_each(|entry| reply_entry(entry, reply))?;
    field("groups", reply)?.array(stream.groups().len())?;
    stream.groups().try_for_each(|(name, group)| reply_full_group(name, group, entries, most, reply))
}

fn reply_full_group(
    name: &[u8],
    group: &Group,
    entries: &Entries,
    most: usize,
    reply: &mut Reply,
) -> Result<()> {
    reply.map(8)?;
    field("name", reply)?.bulk(name)?;
    reply_progress(group, entries, reply)?;
    field("pel-count", reply)?.integer(group.pending_len())?;
    field("nacked-count", reply)?.integer(group.released_len())?;
    field("pending", reply)?.array(group.pending_len().min(most))?;
    for (id, delivery) in group.pending_from(StreamId::MIN).take(most) {
        reply.array(4)?;
        reply_id(id, reply)?;
        reply.bulk(group.owner_name(delivery))?;
        reply.integer(delivery.time)?;
        reply.integer(delivery.count)?;
    }
    field("consumers", reply)?.array(group.consumers().len())?;
    group.consumers().try_for_each(|consumer| reply_full_consumer(consumer, group, most, reply))
}

fn reply_full_consumer(consumer: &Consumer, group: &Group, most: usize, reply: &mut Reply) -> Result<()> {
    reply.map(5)?;
    field("name", reply)?.bulk(consumer.name())?;
    field("seen-time", reply)?.integer(consumer.seen_time)?;
    field("active-time", reply)?.integer(consumer.active_time.unwrap_or(-1))?;
    field("pel-count", reply)?.integer(consumer.pending_len())?;
    field("pending", reply)?.array(consumer.pending_len().min(most))?;
    group.pending_of(consumer, StreamId::MIN).take(most).try_for_each(|(id, delivery)| {
        reply.array(3)?;
        reply_id(id, reply)?;
        reply.integer(delivery.time)?;
        reply.integer(delivery.count)
    })
}
