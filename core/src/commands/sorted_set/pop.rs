//! Taking the lowest or the highest members, from one key or from the first of several that exists.
//!
//! Every form is logged as `ZPOPMIN` or `ZPOPMAX` of the key that it chose.

use super::Layout;
use crate::commands::elements::MultiPop;
use crate::commands::prelude::*;
use crate::context::Write;
use crate::types::sorted_set::Direction;
use crate::types::{Collection, SortedSet};

fn name_of(direction: Direction) -> &'static str {
    if direction == Direction::Ascending { "zpopmin" } else { "zpopmax" }
}

/// Removes up to `count` members, which the reply has been given.
fn discard(set: &mut Write<SortedSet>, direction: Direction, count: usize) {
    let ranks = direction.within(0..set.len(), 0..count);
    set.remove_ranks(ranks);
    set.changed(Class::SORTED_SET, name_of(direction));
}

fn write_first(
    set: &SortedSet,
    direction: Direction,
    count: usize,
    layout: Layout,
    reply: &mut Reply,
) -> Result<()> {
    layout.write(set.range(direction.within(0..set.len(), 0..count), direction), reply)
}

pub fn pop(cx: &mut Context, mut args: Args, reply: &mut Reply, direction: Direction) -> Result<()> {
    let key = args.bytes()?;
    let (count, layout) = match args.len() {
        0 => (1, Layout::Flat),
        1 => (args.count_or(0, Error::NOT_POSITIVE)?, Layout::new(true, reply)),
        _ => return Err(Error::SYNTAX),
    };
    let Some(mut set) = cx.write::<SortedSet>(key)?.filter(|_| count > 0) else { return reply.array(0) };
    write_first(&set, direction, count, layout, reply)?;
    discard(&mut set, direction, count);
    Ok(())
}

pub fn pop_or_block(cx: &mut Context, mut args: Args, reply: &mut Reply, direction: Direction) -> Result<()> {
    let keys = args.several(args.len() - 1)?;
    let timeout = timeout_in_seconds(args.bytes()?, cx.now())?;
    for key in keys {
        let Some(mut set) = cx.write::<SortedSet>(key)? else { continue };
        let entry = set.get(direction.within(0..set.len(), 0..1).start);
        reply.array(3)?;
        reply.bulk(key)?;
        reply.bulk(entry.member)?;
        reply.double(entry.score)?;
        discard(&mut set, direction, 1);
        set.log_as(&[name_of(direction).as_bytes(), key]);
        return Ok(());
    }
    cx.block::<SortedSet>(keys, timeout, reply)
}

fn parse_end(text: &[u8]) -> Result<Direction> {
    match &*Keyword::new(text) {
        b"min" => Ok(Direction::Ascending),
        b"max" => Ok(Direction::Descending),
        _ => Err(Error::SYNTAX),
    }
}

/// Returns whether any of the keys exists.
fn pop_from_first(cx: &mut Context, request: &MultiPop<Direction>, reply: &mut Reply) -> Result<bool> {
    let &MultiPop { keys, end, count } = request;
    for key in keys {
        let Some(mut set) = cx.write::<SortedSet>(key)? else { continue };
        reply.array(2)?;
        reply.bulk(key)?;
        write_first(&set, end, count, Layout::Pairs, reply)?;
        discard(&mut set, end, count);
        set.log_as(&[name_of(end).as_bytes(), key, itoa::Buffer::new().format(count).as_bytes()]);
        return Ok(true);
    }
    Ok(false)
}

pub fn zmpop(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    if pop_from_first(cx, &MultiPop::parse(args, parse_end)?, reply)? { Ok(()) } else { reply.null_array() }
}

pub fn bzmpop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (timeout, request) = (args.bytes()?, MultiPop::parse(args, parse_end)?);
    let timeout = timeout_in_seconds(timeout, cx.now())?;
    if pop_from_first(cx, &request, reply)? {
        Ok(())
    } else {
        cx.block::<SortedSet>(request.keys, timeout, reply)
    }
}
