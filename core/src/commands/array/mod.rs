//! The array commands: their rows, and those that go by index or by the cursor.

mod aggregate;
mod info;
mod search;

use super::prelude::*;
use crate::text::parse_unsigned;
use crate::types::array::MAX_INDEX;
use crate::types::{Array, Collection};

const UPDATED: Keys = Keys::FIRST.with(RW | UPDATE);
const DELETED_FROM: Keys = Keys::FIRST.with(RW | DELETE);

pub const COMMANDS: &[Command] = &[
    command("arcount", 2, READ_ONLY | FAST, Keys::FIRST, arcount),
    command("ardel", -3, WRITE | FAST, DELETED_FROM, ardel),
    command("ardelrange", -4, WRITE, DELETED_FROM, ardelrange),
    command("arget", 3, READ_ONLY | FAST, Keys::FIRST, arget),
    command("argetrange", 4, READ_ONLY, Keys::FIRST, argetrange),
    command("argrep", -6, READ_ONLY, Keys::FIRST, search::argrep),
    command("arinfo", -2, READ_ONLY, Keys::FIRST, info::arinfo),
    command("arinsert", -3, WRITE | DENY_OOM | FAST, UPDATED, arinsert),
    command("arlastitems", -3, READ_ONLY, Keys::FIRST, arlastitems),
    command("arlen", 2, READ_ONLY | FAST, Keys::FIRST, arlen),
    command("armget", -3, READ_ONLY | FAST, Keys::FIRST, armget),
    command("armset", -4, WRITE | DENY_OOM | FAST, UPDATED, armset),
    command("arnext", 2, READ_ONLY | FAST, Keys::FIRST, arnext),
    command("arop", -5, READ_ONLY, Keys::FIRST, aggregate::arop),
    command("arring", -4, WRITE | DENY_OOM, UPDATED, arring),
    command("arscan", -4, READ_ONLY, Keys::FIRST, search::arscan),
    command("arseek", 3, WRITE | FAST, UPDATED, arseek),
    command("arset", -4, WRITE | DENY_OOM | FAST, UPDATED, arset),
];

const INVALID_INDEX: Error = Error::new("ERR invalid array index");

fn parse_index(text: &[u8]) -> Result<u64> {
    parse_unsigned(text).filter(|&index| index <= MAX_INDEX).ok_or(INVALID_INDEX)
}

/// A write checks all its indices first, and reads them again as it goes, so that it needs no list of them.
fn check_indices<'a>(texts: impl IntoIterator<Item = &'a &'a [u8]>) -> Result<()> {
    texts.into_iter().try_for_each(|text| parse_index(text).map(drop))
}

/// An index too large for an integer reply goes out as a big number.
fn reply_index(index: u64, reply: &mut Reply) -> Result<()> {
    if i64::try_from(index).is_ok() {
        reply.integer(index)
    } else {
        reply.big_number(itoa::Buffer::new().format(index).as_bytes())
    }
}

/// The indices between two ends, which are included and may come in either order.
#[derive(Clone, Copy)]
struct Range {
    first: u64,
    last: u64,
    is_backwards: bool,
}

impl Range {
    fn new(start: u64, end: u64) -> Self {
        Self { first: start.min(end), last: start.max(end), is_backwards: start > end }
    }

    fn parse(args: &mut Args) -> Result<Self> {
        Ok(Self::new(parse_index(args.bytes()?)?, parse_index(args.bytes()?)?))
    }

    /// The values that are set, with their indices, from the start to the end.
    fn walk(self, array: Option<&Array>) -> impl Iterator<Item = (u64, &[u8])> {
        let mut values = array.map(|array| array.range(self.first, self.last));
        std::iter::from_fn(move || {
            if self.is_backwards { values.as_mut()?.next_back() } else { values.as_mut()?.next() }
        })
    }

    /// Writes one element for each index: its value or a null.
    fn reply_each(self, array: Option<&Array>, reply: &mut Reply) -> Result<()> {
        let (start, mut written) = (if self.is_backwards { self.last } else { self.first }, 0);
        for (index, value) in self.walk(array) {
            (written..index.abs_diff(start)).try_for_each(|_| reply.null())?;
            reply.bulk(value)?;
            written = index.abs_diff(start) + 1;
        }
        (written..=self.last - self.first).try_for_each(|_| reply.null())
    }
}

fn arcount(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(cx.read::<Array>(args.bytes()?)?.map_or(0, Array::len))
}

fn arlen(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply_index(cx.read::<Array>(args.bytes()?)?.map_or(0, Array::span), reply)
}

fn arget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let array = cx.read::<Array>(args.bytes()?)?;
    let index = parse_index(args.bytes()?)?;
    reply.bulk_or_null(array.and_then(|array| array.get(index)))
}

fn armget(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let array = cx.read::<Array>(args.bytes()?)?;
    reply.array(args.len())?;
    args.map(parse_index).try_for_each(|index| {
        index.and_then(|index| reply.bulk_or_null(array.and_then(|array| array.get(index))))
    })
}

fn argetrange(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, range) = (args.bytes()?, Range::parse(&mut args)?);
    let array = cx.read::<Array>(key)?;
    let length = range.last - range.first + 1;
    if length > 1_000_000 {
        return Err(Error::new("ERR range exceeds maximum of 1000000 items"));
    }
    reply.array(length as usize)?;
    range.reply_each(array, reply)
}

fn arset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, start) = (args.bytes()?, parse_index(args.bytes()?)?);
    let end = start.checked_add(args.len() as u64).ok_or(Error::new("ERR array index overflow"))?;
    let mut array = cx.write_or_create::<Array>(key)?;
    let added = (start..end).zip(args).filter(|&(index, value)| array.set(index, value)).count();
    array.changed(Class::ARRAY, "arset");
    reply.integer(added)
}

fn armset(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, pairs) = (args.bytes()?, args.pairs()?);
    check_indices(pairs.iter().map(|[index, _]| index))?;
    let (mut array, mut added) = (cx.write_or_create::<Array>(key)?, 0);
    for [index, value] in pairs {
        added += usize::from(array.set(parse_index(index)?, value));
    }
    array.changed(Class::ARRAY, "armset");
    reply.integer(added)
}

fn ardel(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    delete(cx, args, 1, reply)
}

fn ardelrange(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    delete(cx, args, 2, reply)
}

/// Deletes ranges that are each given by `ends` arguments.
fn delete(cx: &mut Context, mut args: Args, ends: usize, reply: &mut Reply) -> Result<()> {
    let key = args.bytes()?;
    if !args.len().is_multiple_of(ends) {
        return Err(args.wrong_arity());
    }
    check_indices(args.rest())?;
    let Some(mut array) = cx.write::<Array>(key)? else { return reply.integer(0) };
    let mut removed = 0;
    for texts in args.rest().chunks(ends) {
        let range = Range::new(parse_index(texts[0])?, parse_index(texts[ends - 1])?);
        removed += array.remove(range.first, range.last);
    }
    if removed > 0 {
        array.changed(Class::ARRAY, args.command().name);
    }
    reply.integer(removed)
}

fn arinsert(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut array = cx.write_or_create::<Array>(args.bytes()?)?;
    let start = array.cursor();
    let end = start.checked_add(args.len() as u64).ok_or(Error::new("ERR insert index overflow"))?;
    for (index, value) in (start..end).zip(args) {
        array.set(index, value);
    }
    array.seek(end);
    array.changed(Class::ARRAY, "arinsert");
    reply_index(end - 1, reply)
}

fn arring(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.bytes()?;
    let size @ 1.. = args.integer_or(Error::new("ERR invalid size"))? else {
        return Err(Error::new("ERR size must be positive"));
    };
    let mut array = cx.write_or_create::<Array>(key)?;
    array.fit_ring(size as u64);
    let newest = args.fold(0, |_, value| array.push_ring(size as u64, value));
    array.changed(Class::ARRAY, "arring");
    reply_index(newest, reply)
}

fn arnext(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    match cx.read::<Array>(args.bytes()?)?.map_or(0, Array::cursor) {
        cursor @ ..=MAX_INDEX => reply_index(cursor, reply),
        _ => reply.null(),
    }
}

fn arseek(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor) = (args.bytes()?, parse_unsigned(args.bytes()?).ok_or(INVALID_INDEX)?);
    let Some(mut array) = cx.write::<Array>(key)? else { return reply.integer(0) };
    array.seek(cursor);
    array.changed(Class::ARRAY, "arseek");
    reply.integer(1)
}

fn arlastitems(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.bytes()?;
    let count @ 1.. = args.integer_or(Error::new("ERR invalid COUNT"))? else { return reply.array(0) };
    if args.len() > 1 {
        return Err(args.wrong_arity());
    }
    let is_backwards = args.accept("rev");
    args.end()?;
    let Some(array) = cx.read::<Array>(key)? else { return reply.array(0) };
    let (count, newest) = (array.len().min(count as usize), array.newest());
    let oldest = Array::step_back(newest, count as u64 - 1, array.span());
    // The items run from the oldest to the end of the span, and on from zero, if the ring has wrapped.
    let has_wrapped = count as u64 - 1 > newest;
    let older = has_wrapped.then(|| Range { first: oldest, last: array.span() - 1, is_backwards });
    let newer = Some(Range { first: if has_wrapped { 0 } else { oldest }, last: newest, is_backwards });
    reply.array(count)?;
    let ranges = if is_backwards { [newer, older] } else { [older, newer] };
    ranges.into_iter().flatten().try_for_each(|range| range.reply_each(Some(array), reply))
}
