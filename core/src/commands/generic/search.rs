//! Finding keys without knowing their names.

use crate::commands::elements::scan::{Scan, Subject, parse_cursor};
use crate::commands::prelude::*;
use crate::keyspace::{SHARDS, View};
use crate::text::glob_matcher;

pub fn keys(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (matches, now, place, mut count) = (glob_matcher(args.bytes()?), cx.now(), reply.defer(), 0);
    cx.locked.reach_all();
    for shard in 0..SHARDS {
        cx.locked.visit_shard(cx.client.database, shard, |view| {
            if matches(view.name()) && view.deadline().is_none_or(|deadline| deadline >= now) {
                count += 1;
                _ = reply.bulk(view.name());
            }
        });
    }
    reply.finish(place, Reply::array, count)
}

pub fn scan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (cursor, scan) = (parse_cursor(args.bytes()?)?, Scan::parse(args, Subject::Keys)?);
    let is_wanted =
        |view: View| scan.kind.is_none_or(|kind| kind.eq_ignore_ascii_case(view.kind().name().as_bytes()));
    let (now, database, mut due) = (cx.now(), cx.client.database, Vec::new());
    Scan::reply(reply, |page| {
        let next = cx.locked.scan(database, cursor, scan.count, |view| match view.next_deadline() {
            _ if !scan.matches(view.name()) => {}
            Some(deadline) if deadline < now => due.push(view.name().to_vec()),
            _ if is_wanted(view) => page.push(view.name()),
            _ => {}
        });
        due.iter()
            .filter(|name| cx.open_in(database, name).view().is_some_and(is_wanted))
            .for_each(|name| page.push(name));
        next
    })
}

pub fn randomkey(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    const MOST_HIDDEN: usize = 100;
    let database = cx.client.database;
    while let Some(name) = cx.locked.random_key(database) {
        // A replica may hold nothing but keys that are due. It then names one, as Redis does.
        if cx.hidden_keys() >= MOST_HIDDEN || cx.open_in(database, &name).exists() {
            return reply.bulk(name);
        }
    }
    reply.null()
}
