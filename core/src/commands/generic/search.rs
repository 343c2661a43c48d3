//! Finding keys without knowing their names.

use crate::commands::prelude::*;
use crate::keyspace::{SHARDS, View};
use crate::text::{glob_matches, parse_unsigned};

pub fn keys(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (pattern, now, place, mut count) = (args.bytes()?, cx.now(), reply.defer(), 0);
    for shard in 0..SHARDS {
        cx.locked.visit_shard(cx.client.database, shard, |view| {
            if view.deadline().is_none_or(|deadline| deadline >= now)
                && (pattern == b"*" || glob_matches(pattern, view.name()))
            {
                count += 1;
                _ = reply.bulk(view.name());
            }
        });
    }
    reply.finish(place, Reply::array, count)
}

pub fn scan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let cursor = parse_unsigned(args.bytes()?).ok_or(Error::new("ERR invalid cursor"))?;
    let (mut pattern, mut kind, mut count) = (None, None, 10);
    while let Some(option) = args.keyword() {
        match &*option {
            b"match" => pattern = Some(args.bytes()?).filter(|pattern| pattern != b"*"),
            b"type" => kind = Some(args.bytes()?),
            b"count" => {
                count =
                    usize::try_from(args.integer()?).ok().filter(|&count| count > 0).ok_or(Error::SYNTAX)?
            }
            b"novalues" => return Err(Error::new("ERR NOVALUES option can only be used in HSCAN")),
            _ => return Err(Error::SYNTAX),
        }
    }
    let is_wanted =
        |view: View| kind.is_none_or(|kind| kind.eq_ignore_ascii_case(view.kind().name().as_bytes()));
    let (now, database, mut names, mut found, mut due) =
        (cx.now(), cx.client.database, reply.like(), 0, Vec::new());
    let mut list = |name: &[u8]| {
        found += 1;
        _ = names.bulk(name);
    };
    let next = cx.locked.scan(database, cursor, count, |view| match view.next_deadline() {
        _ if pattern.is_some_and(|pattern| !glob_matches(pattern, view.name())) => {}
        Some(deadline) if deadline < now => due.push(view.name().to_vec()),
        _ if is_wanted(view) => list(view.name()),
        _ => {}
    });
    due.iter()
        .filter(|name| cx.open_in(database, name).view().is_some_and(is_wanted))
        .for_each(|name| list(name));
    reply.array(2)?;
    reply.bulk_integer(next)?;
    reply.array(found)?;
    reply.append(&names);
    Ok(())
}

pub fn randomkey(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let database = cx.client.database;
    while let Some(name) = cx.locked.random_key(database) {
        if cx.open_in(database, &name).exists() {
            return reply.bulk(name);
        }
    }
    reply.null()
}
