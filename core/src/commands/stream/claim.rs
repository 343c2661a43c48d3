//! Taking over pending entries that other consumers have left idle.

use super::arguments::{Ids, parse_id, parse_start};
use super::turn::{Names, Turn, one_more, take_turn};
use super::{no_key_or_group, open_with_group, reply_entry, reply_id, wake_readers};
use crate::commands::prelude::*;
use crate::types::stream::{Delivery, Entry, StreamId};

/// How to claim an entry.
struct Claim {
    min_idle: i64,
    time: i64,
    count: Option<u64>,
    just_id: bool,
}

impl Claim {
    /// Claims and replies with `entry` if it is idle enough, and says whether it was. One with no owner always is.
    fn attempt(&self, turn: &mut Turn, entry: Entry, last: Delivery, reply: &mut Reply) -> Result<bool> {
        if last.owner.is_some() && self.min_idle > 0 && turn.now.saturating_sub(last.time) < self.min_idle {
            return Ok(false);
        }
        turn.deliver(
            entry.id,
            self.time,
            self.count.unwrap_or(if self.just_id { last.count } else { one_more(last.count) }),
        );
        turn.mark_active();
        if self.just_id { reply_id(entry.id, reply) } else { reply_entry(entry, reply) }.map(|()| true)
    }
}

fn parse_names<'a>(args: &mut Args<'a>) -> Result<Names<'a>> {
    Ok(Names { key: args.bytes()?, group: args.bytes()?, consumer: args.bytes()? })
}

pub fn xclaim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (names, now) = (parse_names(&mut args)?, cx.now() as i64);
    let mut stream = open_with_group(cx, names.key, names.group)?
        .ok_or_else(|| no_key_or_group(names.key, names.group))?;
    let min_idle = args.integer_or(Error::new("ERR Invalid min-idle-time argument for XCLAIM"))?;
    let ids: Ids = args.clone().map_while(|text| parse_id(text).ok()).collect();
    args.several(ids.len())?;
    let mut claim = Claim { min_idle, time: now, count: None, just_id: false };
    let (mut force, mut last_id) = (false, StreamId::MIN);
    while let Some(option) = args.next() {
        match (&*Keyword::new(option), args.len()) {
            (b"force", _) => force = true,
            (b"justid", _) => claim.just_id = true,
            (b"idle", 1..) => {
                claim.time = now.wrapping_sub(
                    args.integer_or(Error::new("ERR Invalid IDLE option argument for XCLAIM"))?,
                );
            }
            (b"time", 1..) => {
                claim.time = args.integer_or(Error::new("ERR Invalid TIME option argument for XCLAIM"))?;
            }
            (b"retrycount", 1..) => {
                let count =
                    args.integer_or(Error::new("ERR Invalid RETRYCOUNT option argument for XCLAIM"))?;
                claim.count = count.try_into().ok();
            }
            (b"lastid", 1..) => last_id = parse_id(args.bytes()?)?,
            _ => return Err(Error::quoting("ERR Unrecognized XCLAIM option '", option, "'")),
        }
    }
    if !(0..=now).contains(&claim.time) {
        claim.time = now;
    }
    take_turn(&mut stream, names, |turn| {
        turn.group.last_id = turn.group.last_id.max(last_id);
        let (header, mut claimed) = (reply.defer(), 0);
        for id in ids {
            let forced = force.then_some(Delivery { owner: None, time: 0, count: 1 });
            match (turn.entries.get(id), turn.group.pending(id).or(forced)) {
                (None, _) => turn.forget(id),
                (Some(entry), Some(last)) => claimed += usize::from(claim.attempt(turn, entry, last, reply)?),
                (Some(_), None) => {}
            }
        }
        reply.finish(header, Reply::array, claimed)
    })?;
    if force {
        drop(stream);
        wake_readers(cx, names.key);
    }
    Ok(())
}

/// How `XAUTOCLAIM` claims, from which entry on, and how many.
fn parse_search(mut args: Args, now: i64) -> Result<(Claim, StreamId, usize)> {
    const INVALID_COUNT: Error = Error::new("ERR COUNT must be > 0");
    const MOST: usize = i64::MAX as usize / 16;

    let min_idle = args.integer_or(Error::new("ERR Invalid min-idle-time argument for XAUTOCLAIM"))?;
    let (start, mut wanted) = (parse_start(args.bytes()?)?, 100);
    let mut claim = Claim { min_idle, time: now, count: None, just_id: false };
    while let Some(keyword) = args.keyword() {
        match &*keyword {
            b"count" => {
                wanted = Some(args.count_or(1, INVALID_COUNT)?)
                    .filter(|&count| count <= MOST)
                    .ok_or(INVALID_COUNT)?;
            }
            b"justid" => claim.just_id = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok((claim, start, wanted))
}

pub fn xautoclaim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    /// How many pending entries are looked at for each one wanted.
    const ATTEMPTS: usize = 10;

    let (names, now) = (parse_names(&mut args)?, cx.now() as i64);
    // Redis looks the key up first, so a refused command counts its hit or miss too.
    let (claim, start, wanted) = parse_search(args, now).inspect_err(|_| _ = cx.look_up(names.key))?;
    let mut stream = open_with_group(cx, names.key, names.group)?
        .ok_or_else(|| no_key_or_group(names.key, names.group))?;
    take_turn(&mut stream, names, |turn| {
        // The cursor comes first in the reply, but is known last.
        let (mut claims, mut claimed, mut deleted) = (reply.like(), 0, Ids::new());
        let mut next = turn.group.pending_from(start).next();
        for _ in 0..wanted * ATTEMPTS {
            let Some((id, last)) = next.filter(|_| claimed + deleted.len() < wanted) else { break };
            if let Some(entry) = turn.entries.get(id) {
                claimed += usize::from(claim.attempt(turn, entry, last, &mut claims)?);
            } else {
                turn.forget(id);
                deleted.push(id);
            }
            next = id.next().and_then(|after| turn.group.pending_from(after).next());
        }
        reply.array(3)?;
        reply_id(next.map_or(StreamId::MIN, |(id, _)| id), reply)?;
        reply.array(claimed)?;
        reply.append(&claims);
        reply.array(deleted.len())?;
        deleted.into_iter().try_for_each(|id| reply_id(id, reply))
    })
}
