//! Reading entries by their IDs.

use super::arguments::{parse_end, parse_start};
use super::{reply_each, reply_entry};
use crate::commands::prelude::*;
use crate::types::{Collection, Stream};

pub fn xlen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<Stream>(args.bytes()?)?.map_or(0, Stream::len))
}

pub fn xrange(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(cx, args, false, reply)
}

pub fn xrevrange(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(cx, args, true, reply)
}

fn range(cx: &mut Context, mut args: Args, is_backwards: bool, reply: &mut Reply) -> Result<()> {
    let (key, first, second) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (start, end) = if is_backwards { (second, first) } else { (first, second) };
    let (start, end, mut count) = (parse_start(start)?, parse_end(end)?, usize::MAX);
    while args.accept("count") {
        count = args.integer()?.max(0) as usize;
    }
    args.end()?;
    let Some(entries) = cx.read::<Stream>(key)?.map(Stream::entries) else { return reply.array(0) };
    if count == 0 {
        reply.null_array()
    } else if is_backwards {
        reply_each(
            entries.descending(end).take(count).take_while(|entry| entry.id >= start),
            reply,
            reply_entry,
        )
    } else {
        reply_each(
            entries.ascending(start).take(count).take_while(|entry| entry.id <= end),
            reply,
            reply_entry,
        )
    }
}
