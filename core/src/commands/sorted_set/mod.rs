//! The sorted-set commands.

pub(super) mod add;
mod algebra;
mod member;
mod pop;
mod range;

use super::prelude::*;
use crate::types::sorted_set::Direction::{Ascending, Descending};
use crate::types::sorted_set::Entry;
use algebra::Operation::{Difference, Intersection, Union};
use range::By;

const DESTINATION: Keys = Keys::FIRST.with(OW | UPDATE);
const OPERANDS: Keys = Keys::counted(1, 1);
const STORED_OPERANDS: Keys = DESTINATION.and(Keys::counted(2, 1).with(RO | ACCESS));
pub(super) const STORED_SOURCE: Keys = DESTINATION.and(Keys::at(2).with(RO | ACCESS));
const POPPED: Access = RW | ACCESS | DELETE;
const BEFORE_TIMEOUT: Keys = Keys::range(1, -2, 1).with(POPPED);
const TRIMMED: Keys = Keys::FIRST.with(RW | DELETE);

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    command("zadd", -4, WRITE | DENY_OOM | FAST, Keys::FIRST, add::zadd).with(RW | UPDATE),
    command("zincrby", 4, WRITE | DENY_OOM | FAST, Keys::FIRST, add::zincrby),
    command("zrem", -3, WRITE | FAST, TRIMMED, member::zrem),
    command("zcard", 2, READ_ONLY | FAST, Keys::FIRST, member::zcard).with(RO),
    command("zscore", 3, READ_ONLY | FAST, Keys::FIRST, member::zscore),
    command("zmscore", -3, READ_ONLY | FAST, Keys::FIRST, member::zmscore),
    command("zrank", -3, READ_ONLY | FAST, Keys::FIRST, |cx, args, reply| member::rank(cx, args, reply, Ascending)),
    command("zrevrank", -3, READ_ONLY | FAST, Keys::FIRST, |cx, args, reply| member::rank(cx, args, reply, Descending)),
    command("zrandmember", -2, READ_ONLY, Keys::FIRST, member::zrandmember),
    command("zscan", -3, READ_ONLY, Keys::FIRST, member::zscan),

    command("zrange", -4, READ_ONLY, Keys::FIRST, |cx, args, reply| range::read(cx, args, reply, None)),
    command("zrevrange", -4, READ_ONLY, Keys::FIRST, |cx, args, reply| range::read(cx, args, reply, Some((By::Rank, Descending)))),
    command("zrangebyscore", -4, READ_ONLY, Keys::FIRST, |cx, args, reply| range::read(cx, args, reply, Some((By::Score, Ascending)))),
    command("zrevrangebyscore", -4, READ_ONLY, Keys::FIRST, |cx, args, reply| range::read(cx, args, reply, Some((By::Score, Descending)))),
    command("zrangebylex", -4, READ_ONLY, Keys::FIRST, |cx, args, reply| range::read(cx, args, reply, Some((By::Member, Ascending)))),
    command("zrevrangebylex", -4, READ_ONLY, Keys::FIRST, |cx, args, reply| range::read(cx, args, reply, Some((By::Member, Descending)))),
    command("zrangestore", -5, WRITE | DENY_OOM, STORED_SOURCE, range::zrangestore),
    command("zcount", 4, READ_ONLY | FAST, Keys::FIRST, |cx, args, reply| range::count(cx, args, reply, By::Score)),
    command("zlexcount", 4, READ_ONLY | FAST, Keys::FIRST, |cx, args, reply| range::count(cx, args, reply, By::Member)),
    command("zremrangebyrank", 4, WRITE, TRIMMED, |cx, args, reply| range::remove(cx, args, reply, By::Rank)),
    command("zremrangebyscore", 4, WRITE, TRIMMED, |cx, args, reply| range::remove(cx, args, reply, By::Score)),
    command("zremrangebylex", 4, WRITE, TRIMMED, |cx, args, reply| range::remove(cx, args, reply, By::Member)),

    command("zpopmin", -2, WRITE | FAST, Keys::FIRST, |cx, args, reply| pop::pop(cx, args, reply, Ascending)).with(POPPED),
    command("zpopmax", -2, WRITE | FAST, Keys::FIRST, |cx, args, reply| pop::pop(cx, args, reply, Descending)).with(POPPED),
    command("bzpopmin", -3, WRITE | BLOCKING | FAST, BEFORE_TIMEOUT, |cx, args, reply| pop::pop_or_block(cx, args, reply, Ascending)),
    command("bzpopmax", -3, WRITE | BLOCKING | FAST, BEFORE_TIMEOUT, |cx, args, reply| pop::pop_or_block(cx, args, reply, Descending)),
    command("zmpop", -4, WRITE, Keys::counted(1, 1), pop::zmpop).with(POPPED),
    command("bzmpop", -5, WRITE | BLOCKING, Keys::counted(2, 1), pop::bzmpop).with(POPPED),

    command("zunion", -3, READ_ONLY, OPERANDS, |cx, args, reply| algebra::read(cx, args, reply, Union)),
    command("zinter", -3, READ_ONLY, OPERANDS, |cx, args, reply| algebra::read(cx, args, reply, Intersection)),
    command("zdiff", -3, READ_ONLY, OPERANDS, |cx, args, reply| algebra::read(cx, args, reply, Difference)),
    command("zunionstore", -4, WRITE | DENY_OOM, STORED_OPERANDS, |cx, args, reply| algebra::store(cx, args, reply, Union)),
    command("zinterstore", -4, WRITE | DENY_OOM, STORED_OPERANDS, |cx, args, reply| algebra::store(cx, args, reply, Intersection)),
    command("zdiffstore", -4, WRITE | DENY_OOM, STORED_OPERANDS, |cx, args, reply| algebra::store(cx, args, reply, Difference)),
    command("zintercard", -3, READ_ONLY, OPERANDS, algebra::zintercard),
];

/// How a list of entries is laid out in a reply.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Members,
    /// Members and scores take turns in one array.
    Flat,
    Pairs,
}

impl Layout {
    /// The layout of the commands that take `WITHSCORES`.
    fn new(with_scores: bool, reply: &Reply) -> Self {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Self::Members,
            (true, false) => Self::Flat,
            (true, true) => Self::Pairs,
        }
    }

    #[inline(always)]
    fn write<'a>(self, entries: impl ExactSizeIterator<Item = Entry<'a>>, reply: &mut Reply) -> Result<()> {
        reply.array(entries.len() * if self == Self::Flat { 2 } else { 1 })?;
        for entry in entries {
            if self == Self::Pairs {
                reply.array(2)?;
            }
            reply.element(entry.member);
            if self != Self::Members {
                reply.double(entry.score)?;
            }
        }
        Ok(())
    }
}

fn score_or_null(score: Option<f64>, reply: &mut Reply) -> Result<()> {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}
