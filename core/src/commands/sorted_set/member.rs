//! Commands that pick out members by name, at random or by a cursor.

use super::score_or_null;
use crate::commands::prelude::*;
use crate::types::sorted_set::Direction;
use crate::types::{Collection, SortedSet};

pub fn zcard(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<SortedSet>(args.bytes()?)?.map_or(0, SortedSet::len))
}

pub fn zscore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, member) = (args.bytes()?, args.bytes()?);
    score_or_null(cx.read::<SortedSet>(key)?.and_then(|set| set.score(member)), reply)
}

pub fn zmscore(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let set = cx.read::<SortedSet>(args.bytes()?)?;
    reply.array(args.len())?;
    args.try_for_each(|member| score_or_null(set.and_then(|set| set.score(member)), reply))
}

pub fn rank(cx: &mut Context, mut args: Args, reply: &mut Reply, direction: Direction) -> Result<()> {
    let (key, member) = (args.bytes()?, args.bytes()?);
    if args.len() > 1 {
        return Err(args.wrong_arity());
    }
    let with_score = args.accept("withscore");
    args.end()?;
    let found = cx.read::<SortedSet>(key)?.and_then(|set| {
        let (rank, score) = set.rank(member)?;
        Some((if direction == Direction::Ascending { rank } else { set.len() - 1 - rank }, score))
    });
    match (found, with_score) {
        (None, false) => reply.null(),
        (None, true) => reply.null_array(),
        (Some((rank, _)), false) => reply.integer(rank),
        (Some((rank, score)), true) => {
            reply.array(2)?;
            reply.integer(rank)?;
            reply.double(score)
        }
    }
}

pub fn zrem(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let Some(mut set) = cx.write::<SortedSet>(args.bytes()?)? else { return reply.integer(0) };
    let removed = args.filter(|member| set.remove(member)).count();
    if removed > 0 {
        set.changed(Class::SORTED_SET, "zrem");
    }
    reply.integer(removed)
}
