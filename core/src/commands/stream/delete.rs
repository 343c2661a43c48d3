//! Deleting entries by their IDs.

use super::OpenStream;
use super::arguments::{parse_ids, parse_references};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::References;

const NOT_FOUND: i64 = -1;
const DELETED: i64 = 1;
const STILL_REFERENCED: i64 = 2;

pub fn xdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let Some(mut stream) = cx.write::<Stream>(args.bytes()?)? else { return reply.integer(0) };
    let deleted = parse_ids(args.rest())?.into_iter().filter(|&id| stream.entries_mut().delete(id)).count();
    if deleted > 0 {
        stream.changed_for(Audience::Watchers);
        stream.notify(Class::STREAM, "xdel");
    }
    reply.integer(deleted)
}

pub fn xdelex(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    delete_each(cx.write(args.bytes()?)?, None, args, reply)
}

pub fn xackdel(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, group) = (args.bytes()?, args.bytes()?);
    delete_each(super::open_with_group(cx, key, group)?, Some(group), args, reply)
}

fn parse_options(mut args: Args<'_>) -> Result<(References, &[&[u8]])> {
    let (mut references, mut ids) = (None, None);
    while let Some(keyword) = args.keyword() {
        if &*keyword == b"ids" {
            let count = args.count_or(1, Error::new("ERR Number of IDs must be a positive integer"))?;
            let mismatch = Error::new("ERR The `numids` parameter must match the number of arguments");
            ids = Some(args.several(count).or(Err(mismatch))?);
        } else if references.replace(parse_references(&keyword).ok_or(Error::SYNTAX)?).is_some() {
            return Err(Error::SYNTAX);
        }
    }
    Ok((references.unwrap_or_default(), ids.ok_or(Error::new("ERR IDS option is required"))?))
}

/// With a group, only the entries that are pending in it count, and it acknowledges them first.
fn delete_each(
    stream: Option<OpenStream>,
    group: Option<&[u8]>,
    args: Args,
    reply: &mut Reply,
) -> Result<()> {
    let (references, ids) = parse_options(args)?;
    reply.array(ids.len())?;
    let Some(mut stream) = stream else { return ids.iter().try_for_each(|_| reply.integer(NOT_FOUND)) };
    let (mut has_deleted, mut has_acknowledged) = (false, false);
    for id in parse_ids(ids)? {
        if let Some((mut group, _)) = group.and_then(|name| stream.group_mut(name)) {
            if !group.acknowledge(id) {
                reply.integer(NOT_FOUND)?;
                continue;
            }
            has_acknowledged = true;
        }
        has_acknowledged |=
            references == References::Delete && stream.groups().any(|(_, group)| group.pending(id).is_some());
        if stream.release(id, references) {
            let existed = stream.entries_mut().delete(id);
            has_deleted |= existed;
            reply.integer(if existed || group.is_some() { DELETED } else { NOT_FOUND })?;
        } else {
            reply.integer(STILL_REFERENCED)?;
        }
    }
    if has_deleted {
        stream.changed_for(Audience::Watchers);
        stream.notify(Class::STREAM, "xdel");
    } else if has_acknowledged {
        stream.changes().count_change();
    }
    Ok(())
}
