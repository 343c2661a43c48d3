//! The stream commands: their rows, and what they share.
//!
//! As in Redis, a change to a group or to a stream's counters is logged but does not break a `WATCH`.

mod add;
mod arguments;
mod claim;
mod delete;
mod group;
mod info;
mod pending;
mod range;
mod read;
mod trim;
mod turn;

use super::prelude::*;
use crate::context::Write;
use crate::types::Stream;
use crate::types::stream::{Entry, StreamId, Window};

const UPDATED: Keys = Keys::FIRST.with(RW | UPDATE);
const DELETED_FROM: Keys = Keys::FIRST.with(RW | DELETE);
const READ: Keys = Keys::search(read::keys).with(RO | ACCESS);
const SECOND: Keys = Keys::at(2);

pub const COMMANDS: &[Command] = &[
    command("xack", -4, WRITE | FAST, UPDATED, pending::xack),
    command("xackdel", -6, WRITE | FAST, Keys::FIRST.with(RW | UPDATE | DELETE), delete::xackdel),
    command("xadd", -5, WRITE | DENY_OOM | FAST, UPDATED, add::xadd),
    command("xautoclaim", -6, WRITE | FAST, DELETED_FROM, claim::xautoclaim),
    command("xcfgset", -2, WRITE | FAST, UPDATED, add::xcfgset),
    command("xclaim", -6, WRITE | FAST, UPDATED, claim::xclaim),
    command("xdel", -3, WRITE | FAST, DELETED_FROM, delete::xdel),
    command("xdelex", -5, WRITE | FAST, DELETED_FROM, delete::xdelex),
    container("xgroup"),
    command("xgroup|create", -5, WRITE | DENY_OOM, SECOND.with(RW | INSERT), group::create),
    command("xgroup|createconsumer", 5, WRITE | DENY_OOM, SECOND.with(RW | INSERT), group::create_consumer),
    command("xgroup|delconsumer", 5, WRITE, SECOND.with(RW | DELETE), group::delete_consumer),
    command("xgroup|destroy", 4, WRITE, SECOND.with(RW | DELETE), group::destroy),
    command("xgroup|help", 2, LOADING | STALE, Keys::NONE, group::help),
    command("xgroup|setid", -5, WRITE, SECOND.with(RW | UPDATE), group::set_id),
    command("xidmprecord", 5, WRITE | DENY_OOM | FAST, UPDATED, add::xidmprecord),
    container("xinfo"),
    command("xinfo|consumers", 4, READ_ONLY, SECOND, info::consumers),
    command("xinfo|groups", 3, READ_ONLY, SECOND, info::groups),
    command("xinfo|help", 2, LOADING | STALE, Keys::NONE, info::help),
    command("xinfo|stream", -3, READ_ONLY, SECOND, info::stream),
    command("xlen", 2, READ_ONLY | FAST, Keys::FIRST.with(RO), range::xlen),
    command("xnack", -7, WRITE | FAST, UPDATED, pending::xnack),
    command("xpending", -3, READ_ONLY, Keys::FIRST, pending::xpending),
    command("xrange", -4, READ_ONLY, Keys::FIRST, range::xrange),
    command("xread", -4, READ_ONLY | BLOCKING, READ, read::xread),
    command("xreadgroup", -7, WRITE | BLOCKING, READ, read::xread),
    command("xrevrange", -4, READ_ONLY, Keys::FIRST, range::xrevrange),
    command("xsetid", -3, WRITE | DENY_OOM | FAST, UPDATED, add::xsetid),
    command("xtrim", -4, WRITE, DELETED_FROM, trim::xtrim),
];

type OpenStream<'k, 'a> = Write<'k, 'a, Stream>;

/// Opens a stream, making it first if `create` allows. A new one takes its window from the settings.
fn open<'k, 'a>(cx: &'k mut Context<'a>, key: &'k [u8], create: bool) -> Result<Option<OpenStream<'k, 'a>>> {
    if !create {
        return cx.write(key);
    }
    let settings = cx.settings();
    let mut stream = cx.write_or_create::<Stream>(key)?;
    if stream.is_new() {
        let window =
            Window { seconds: settings.stream_idmp_duration(), size: settings.stream_idmp_maxsize() };
        stream.producers_mut().set_window(window);
    }
    Ok(Some(stream))
}

/// Opens a stream if it has this group. Redis counts the look-up as a read.
fn open_with_group<'k, 'a>(
    cx: &'k mut Context<'a>,
    key: &'k [u8],
    group: &[u8],
) -> Result<Option<OpenStream<'k, 'a>>> {
    Ok(cx.look_up(key).into_write::<Stream>()?.filter(|stream| stream.group(group).is_some()))
}

/// Runs the key's blocked readers again, after a change to its groups that may concern them.
fn wake_readers(cx: &mut Context, key: &[u8]) {
    cx.serve_at_commit(cx.client.database, key.into());
}

/// An error that quotes two arguments, between three texts.
#[cold]
fn quoting_two([before, between, after]: [&str; 3], first: &[u8], second: &[u8]) -> Error {
    Error::from_text(
        [Error::quoting(before, first, between), Error::quoting("", second, after)]
            .map(|part| part.as_bytes().to_vec())
            .concat(),
    )
}

fn no_key_or_group(key: &[u8], group: &[u8]) -> Error {
    quoting_two(["NOGROUP No such key '", "' or consumer group '", "'"], key, group)
}

fn no_group(key: &[u8], group: &[u8]) -> Error {
    quoting_two(["NOGROUP No such consumer group '", "' for key name '", "'"], group, key)
}

#[inline]
fn reply_id(id: StreamId, reply: &mut Reply) -> Result<()> {
    reply.bulk(&*id.text())
}

#[inline]
fn reply_entry(entry: Entry, reply: &mut Reply) -> Result<()> {
    reply.array(2)?;
    reply_id_and_fields(entry, reply)
}

fn reply_id_and_fields(mut entry: Entry, reply: &mut Reply) -> Result<()> {
    reply_id(entry.id, reply)?;
    reply.array(2 * entry.fields.len())?;
    entry.fields.try_for_each(|(name, value)| reply.bulk(name).and_then(|()| reply.bulk(value)))
}

/// An array with an element for each item, when their number is not known beforehand.
fn reply_each<T>(
    items: impl Iterator<Item = T>,
    reply: &mut Reply,
    mut element: impl FnMut(T, &mut Reply) -> Result<()>,
) -> Result<()> {
    let (header, mut count) = (reply.defer(), 0);
    for item in items {
        element(item, reply)?;
        count += 1;
    }
    reply.finish(header, Reply::array, count)
}
