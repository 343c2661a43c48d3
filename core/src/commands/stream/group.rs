//! `XGROUP`: making, moving and removing groups and their consumers.

use super::arguments::{parse_bound, parse_id};
use super::{OpenStream, no_group, open, wake_readers};
use crate::commands::prelude::{self, *};
use crate::types::Stream;

const NO_STREAM: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM \
     option to create an empty stream automatically.",
);

pub fn help(_: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let lines = [
        "CREATE <key> <groupname> <id|$> [option]",
        "    Create a new consumer group. Options are:",
        "    * MKSTREAM",
        "      Create the empty stream if it does not exist.",
        "    * ENTRIESREAD entries_read",
        "      Set the group's entries_read counter (internal use).",
        "CREATECONSUMER <key> <groupname> <consumer>",
        "    Create a new consumer in the specified group.",
        "DELCONSUMER <key> <groupname> <consumer>",
        "    Remove the specified consumer.",
        "DESTROY <key> <groupname>",
        "    Remove the specified group.",
        "SETID <key> <groupname> <id|$> [ENTRIESREAD entries_read]",
        "    Set the current group ID and entries_read counter.",
    ];
    prelude::help("XGROUP", &lines, reply)
}

/// Returns whether there is a `MKSTREAM`, which only `CREATE` takes, and the `ENTRIESREAD`.
fn parse_options(mut args: Args, may_create: bool) -> Result<(bool, Option<u64>)> {
    let (mut create, mut entries_read) = (false, None);
    while let Some(keyword) = args.keyword() {
        match &*keyword {
            b"mkstream" if may_create => create = true,
            b"entriesread" if !args.is_empty() => match args.integer()? {
                ..-1 => return Err(Error::new("ERR value for ENTRIESREAD must be positive or -1")),
                count => entries_read = count.try_into().ok(),
            },
            _ => return Err(args.subcommand_syntax()),
        }
    }
    Ok((create, entries_read))
}

fn at_most_added(entries_read: Option<u64>, stream: &Stream) -> Option<u64> {
    entries_read.map(|read| read.min(stream.entries().history.entries_added))
}

fn announce(stream: &mut OpenStream, event: &str) {
    if stream.is_new() {
        stream.changed_silently();
    } else {
        stream.changes().count_change();
    }
    stream.notify(Class::STREAM, event);
}

pub fn create(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (create, entries_read) = parse_options(args.clone(), true)?;
    let mut stream = open(cx, key, create)?.ok_or(NO_STREAM)?;
    if args.len() > 3 {
        return Err(args.subcommand_syntax());
    }
    let id = if id == b"$" { stream.entries().history.last_id } else { parse_id(id)? };
    let entries_read = at_most_added(entries_read, &stream);
    stream
        .create_group(name, id, entries_read)
        .ok_or(Error::new("BUSYGROUP Consumer Group name already exists"))?;
    announce(&mut stream, "xgroup-create");
    reply.ok()
}

pub fn set_id(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (_, entries_read) = parse_options(args.clone(), false)?;
    let mut stream = cx.write::<Stream>(key)?.ok_or(NO_STREAM)?;
    let entries_read = at_most_added(entries_read, &stream);
    let (mut group, entries) = stream.group_mut(name).ok_or_else(|| no_group(key, name))?;
    if args.len() > 2 {
        return Err(args.subcommand_syntax());
    }
    let id = if id == b"$" { entries.history.last_id } else { parse_bound(id, 0)? };
    (group.last_id, group.entries_read) = (id, entries_read);
    drop(group);
    announce(&mut stream, "xgroup-setid");
    reply.ok()
}

pub fn destroy(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let mut stream = cx.write::<Stream>(key)?.ok_or(NO_STREAM)?;
    if !stream.destroy_group(name) {
        return reply.integer(0);
    }
    announce(&mut stream, "xgroup-destroy");
    drop(stream);
    wake_readers(cx, key);
    reply.integer(1)
}

pub fn create_consumer(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, consumer, now) = (args.bytes()?, args.bytes()?, args.bytes()?, cx.now());
    let mut stream = cx.write::<Stream>(key)?.ok_or(NO_STREAM)?;
    let (_, is_new) = stream
        .group_mut(name)
        .ok_or_else(|| no_group(key, name))?
        .0
        .find_or_create_consumer(consumer, now as i64);
    if is_new {
        stream.changes().log_time();
        announce(&mut stream, "xgroup-createconsumer");
    }
    reply.integer(is_new)
}

pub fn delete_consumer(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let mut stream = cx.write::<Stream>(key)?.ok_or(NO_STREAM)?;
    let pending = stream.group_mut(name).ok_or_else(|| no_group(key, name))?.0.delete_consumer(consumer);
    if pending.is_some() {
        announce(&mut stream, "xgroup-delconsumer");
    }
    reply.integer(pending.unwrap_or(0))
}
