//! Commands that pick out members by name, at random or by a cursor.

use fastrand::Rng;

use super::score_or_null;
use crate::commands::elements::sample::{Population, Sample};
use crate::commands::elements::scan::{Scan, Subject, parse_cursor};
use crate::commands::prelude::*;
use crate::text::{FloatText, significant_text};
use crate::types::sorted_set::{Direction, Entry};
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

impl<'a> Population for &'a SortedSet {
    type Item = Entry<'a>;

    fn size(self) -> usize {
        self.len()
    }

    /// From the highest, as Redis lists a whole set.
    fn all(self) -> impl Iterator<Item = Entry<'a>> {
        self.range(0..self.len(), Direction::Descending)
    }

    fn draw(self, random: &mut Rng) -> Option<Entry<'a>> {
        Some(self.get(random.usize(..self.len())))
    }

    fn name<'m>(entry: &'m Entry<'a>) -> &'m [u8] {
        entry.member
    }
}

pub fn zrandmember(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.bytes()?;
    if args.is_empty() {
        let entry = cx.read::<SortedSet>(key)?.and_then(|set| set.draw(&mut Rng::new()));
        return reply.bulk_or_null(entry.map(|entry| entry.member));
    }
    let sample = Sample::parse(args, "withscores", cx.settings())?;
    let Some(set) = cx.read::<SortedSet>(key)? else { return reply.array(0) };
    sample.reply(set, reply, |entry, reply| reply.double(entry.score))
}

pub fn zscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let Some(set) = cx.read::<SortedSet>(key)? else { return Scan::reply_nothing(reply) };
    let scan = Scan::parse(args, Subject::Members)?;
    Scan::reply(reply, |page| {
        set.scan(cursor, scan.count, |Entry { score, member }| {
            if !scan.matches(member) {
                return;
            }
            page.push(member);
            // Redis prints the scores of a large set to 17 digits. For short integers that is the usual text.
            if set.is_packed() || score.fract() == 0.0 && score.abs() < 1e15 {
                page.push(FloatText::new(score).as_bytes());
            } else {
                page.push(significant_text(score).as_bytes());
            }
        })
    })
}
