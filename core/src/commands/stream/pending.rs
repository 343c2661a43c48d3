//! Acknowledging, releasing and listing a group's pending entries.

use super::arguments::{parse_end, parse_ids, parse_start};
use super::{no_key_or_group, reply_each, reply_id, wake_readers};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Consumer, Delivery, Group, StreamId};

pub fn xack(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let Some(mut stream) = cx.look_up(key).into_write::<Stream>()? else { return reply.integer(0) };
    let Some((mut group, _)) = stream.group_mut(name) else { return reply.integer(0) };
    let acknowledged = parse_ids(args.rest())?.into_iter().filter(|&id| group.acknowledge(id)).count();
    drop(group);
    if acknowledged > 0 {
        stream.changes().count_change();
    }
    reply.integer(acknowledged)
}

pub fn xnack(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let stream = cx.write::<Stream>(key)?.filter(|stream| stream.group(name).is_some());
    let mut stream = stream.ok_or_else(|| no_key_or_group(key, name))?;
    let recount: fn(u64) -> u64 = match &*Keyword::new(args.bytes()?) {
        b"silent" => |count| count.saturating_sub(1),
        b"fail" => |count| count,
        b"fatal" => |_| i64::MAX as u64,
        _ => return Err(Error::new("ERR mode must be SILENT, FAIL, or FATAL")),
    };
    let (mut ids, mut force, mut new_count) = (None, false, None);
    while let Some(option) = args.next() {
        match (&*Keyword::new(option), args.len()) {
            (b"ids", 1..) => {
                let count = args.small_count_or(Error::new("ERR numids must be a positive integer"))?;
                ids =
                    Some(args.several(count).or(Err(Error::new("ERR number of IDs doesn't match numids")))?);
            }
            (b"force", _) => force = true,
            (b"retrycount", 1..) => {
                let count = args.integer()?.try_into();
                new_count =
                    Some(count.map_err(|_| Error::new("ERR Invalid RETRYCOUNT value, must be >= 0"))?);
            }
            _ => return Err(Error::quoting("ERR Unrecognized XNACK option '", option, "'")),
        }
    }
    let ids = parse_ids(ids.ok_or(Error::new("ERR syntax error, expected IDS keyword"))?)?;
    let mut released = 0;
    if let Some((mut group, entries)) = stream.group_mut(name) {
        for id in ids {
            let forced = || (force && entries.get(id).is_some()).then_some(0);
            if let Some(count) = group.pending(id).map(|delivery| delivery.count).or_else(forced) {
                group.deliver(
                    id,
                    Delivery { owner: None, time: 0, count: new_count.unwrap_or(recount(count)) },
                );
                released += 1;
            }
        }
    }
    if released > 0 {
        stream.changes().count_change();
        drop(stream);
        wake_readers(cx, key);
    }
    reply.integer(released)
}

/// The long form of `XPENDING`.
struct Listing<'a> {
    min_idle: i64,
    count: usize,
    start: StreamId,
    end: StreamId,
    consumer: Option<&'a [u8]>,
}

impl<'a> Listing<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        if !(3..=6).contains(&args.len()) {
            return Err(Error::SYNTAX);
        }
        let min_idle = if args.accept("idle") { args.integer()? } else { 0 };
        let (start, end, count) = (args.bytes()?, args.bytes()?, args.integer()?.max(0) as usize);
        Ok(Self { min_idle, count, start: parse_start(start)?, end: parse_end(end)?, consumer: args.next() })
    }

    fn reply(
        &self,
        group: &Group,
        pending: impl Iterator<Item = (StreamId, Delivery)>,
        now: i64,
        reply: &mut Reply,
    ) -> Result<()> {
        let idle = |delivery: Delivery| delivery.owner.map(|_| now.saturating_sub(delivery.time).max(0));
        let pending = pending.take_while(|&(id, _)| id <= self.end);
        let idle_enough =
            pending.filter(|&(_, delivery)| idle(delivery).is_none_or(|idle| idle >= self.min_idle));
        reply_each(idle_enough.take(self.count), reply, |(id, delivery), reply| {
            reply.array(4)?;
            reply_id(id, reply)?;
            reply.bulk(group.owner_name(delivery))?;
            reply.integer(idle(delivery).unwrap_or(-1))?;
            reply.integer(delivery.count)
        })
    }
}

pub fn xpending(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, now) = (args.bytes()?, args.bytes()?, cx.now() as i64);
    let listing = (!args.is_empty()).then(|| Listing::parse(args)).transpose()?;
    let group = cx
        .read::<Stream>(key)?
        .and_then(|stream| stream.group(name))
        .ok_or_else(|| no_key_or_group(key, name))?;
    let Some(listing) = listing else { return reply_summary(group, reply) };
    match listing.consumer.map(|name| group.find_consumer(name)) {
        None => listing.reply(group, group.pending_from(listing.start), now, reply),
        Some(Some(id)) => {
            listing.reply(group, group.pending_of(group.consumer(id), listing.start), now, reply)
        }
        Some(None) => reply.array(0),
    }
}

fn reply_summary(group: &Group, reply: &mut Reply) -> Result<()> {
    reply.array(4)?;
    reply.integer(group.pending_len())?;
    let Some(((first, _), last)) = group.pending_from(StreamId::MIN).next().zip(group.last_pending_id())
    else {
        reply.null()?;
        reply.null()?;
        return reply.null_array();
    };
    reply_id(first, reply)?;
    reply_id(last, reply)?;
    reply_each(
        group.consumers().filter(|consumer| consumer.pending_len() > 0),
        reply,
        |consumer: &Consumer, reply| {
            reply.array(2)?;
            reply.bulk(consumer.name())?;
            reply.bulk_integer(consumer.pending_len())
        },
    )
}
