//! The commands that read a string as bits.

mod field;

use super::prelude::*;
use crate::keyspace::Buffer;
use crate::text::parse_integer;
use crate::types::bits::{self, Operator};

const BITOP_KEYS: Keys = Keys::at(2).with(OW | UPDATE).and(Keys::range(3, -1, 1).with(RO | ACCESS));

pub const COMMANDS: &[Command] = &[
    command("bitcount", -2, READ_ONLY, Keys::FIRST, bitcount),
    command("bitfield", -2, WRITE | DENY_OOM | BRIEF, Keys::FIRST, field::bitfield),
    command("bitfield_ro", -2, READ_ONLY | FAST, Keys::FIRST, field::bitfield),
    command("bitop", -4, WRITE | DENY_OOM, BITOP_KEYS, bitop),
    command("bitpos", -3, READ_ONLY, Keys::FIRST, bitpos),
    command("getbit", 3, READ_ONLY | FAST, Keys::FIRST, getbit),
    command("setbit", 4, WRITE | DENY_OOM | BRIEF, Keys::FIRST, setbit),
];

/// Reads an offset in units of `width` bits, and refuses one beyond the longest string.
fn parse_offset(cx: &Context, text: &[u8], width: u64) -> Result<u64> {
    let longest =
        if cx.changes.is_replaying() { u64::MAX } else { cx.settings().proto_max_bulk_len() as u64 };
    parse_integer(text)
        .and_then(|units| u64::try_from(units.checked_mul(width as i64)?).ok())
        .filter(|bit| bit / 8 < longest)
        .ok_or(Error::new("ERR bit offset is not an integer or out of range"))
}

fn getbit(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, bit) = (args.bytes()?, parse_offset(cx, args.bytes()?, 1)?);
    reply.integer(cx.read_string(key)?.is_some_and(|bytes| bits::get(&bytes, bit)))
}

fn setbit(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, bit) = (args.bytes()?, parse_offset(cx, args.bytes()?, 1)?);
    let value = match args.bytes()? {
        b"0" => false,
        b"1" => true,
        _ => return Err(Error::new("ERR bit is not an integer or out of range")),
    };
    let mut string = cx.edit_string(key)?;
    let (buffer, length) = (&mut *string, (bit / 8) as usize + 1);
    let grows = buffer.as_bytes().len() < length;
    let was = bits::set(buffer.padded_to(length), bit, value);
    if grows || was != value {
        string.changed(Class::STRING, "setbit");
    }
    reply.integer(was)
}

/// A range as given: both ends included, and counted from the string's end when negative.
struct Span {
    start: i64,
    end: i64,
    /// The bits in one step.
    unit: u64,
}

impl Span {
    const WHOLE: Self = Self { start: 0, end: -1, unit: 8 };

    /// The first and the last bit within `bytes`, unless the range is empty.
    fn within(&self, bytes: &[u8]) -> Option<(u64, u64)> {
        let length = (bytes.len() as u64 * 8 / self.unit) as i64;
        let place = |index: i64| if index < 0 { (index + length).max(0) } else { index };
        let (start, end) = (place(self.start), place(self.end).min(length - 1));
        (start <= end).then(|| (start as u64 * self.unit, (end as u64 + 1) * self.unit - 1))
    }
}

fn parse_unit(text: Option<&[u8]>) -> Result<u64> {
    match text.map(Keyword::new).as_deref() {
        None | Some(b"byte") => Ok(8),
        Some(b"bit") => Ok(1),
        _ => Err(Error::SYNTAX),
    }
}

fn bitcount(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.bytes()?;
    let span = match args.len() {
        0 => Span::WHOLE,
        2 | 3 => Span { start: args.integer()?, end: args.integer()?, unit: parse_unit(args.next())? },
        _ => return Err(Error::SYNTAX),
    };
    let string = cx.read_string(key)?;
    let bytes = string.as_deref().unwrap_or_default();
    // Two ends before the string's start would both land on its first byte.
    let is_backwards = span.end < span.start && span.start < 0;
    let range = span.within(bytes).filter(|_| !is_backwards);
    reply.integer(range.map_or(0, |(first, last)| bits::count(bytes, first, last)))
}

fn bitpos(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.bytes()?;
    let value = match args.integer()? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    let has_end = args.len() > 1;
    let span = match args.len() {
        0 => Span::WHOLE,
        1 => Span { start: args.integer()?, ..Span::WHOLE },
        2 | 3 => Span {
            start: args.integer()?,
            unit: parse_unit(args.rest().get(1).copied())?,
            end: args.integer()?,
        },
        _ => return Err(Error::SYNTAX),
    };
    let Some(bytes) = cx.read_string(key)? else { return reply.integer(-i64::from(value)) };
    let found = span.within(&bytes).and_then(|(first, last)| {
        // With no end given, the zeros after the string count too.
        bits::position(&bytes, value, first, last).or((!value && !has_end).then_some(last + 1))
    });
    reply.integer(found.map_or(-1, |bit| bit as i64))
}

fn bitop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, destination, sources) = (Keyword::new(args.bytes()?), args.bytes()?, args.rest());
    let (operator, least_sources) = match &*name {
        b"and" => (Operator::And, 1),
        b"or" => (Operator::Or, 1),
        b"xor" => (Operator::Xor, 1),
        b"one" => (Operator::One, 1),
        b"diff" => (Operator::Diff, 2),
        b"diff1" => (Operator::Diff1, 2),
        b"andor" => (Operator::AndOr, 2),
        b"not" if sources.len() == 1 => (Operator::Not, 1),
        b"not" => return Err(Error::new("ERR BITOP NOT must be called with a single source key.")),
        _ => return Err(Error::SYNTAX),
    };
    if sources.len() < least_sources {
        let name = name.to_ascii_uppercase();
        return Err(Error::quoting("ERR BITOP ", &name, " must be called with at least two source keys."));
    }
    let result = {
        let strings = cx.read_strings(sources)?;
        operator
            .apply(&strings.iter().map(|string| string.as_deref().unwrap_or_default()).collect::<Vec<_>>())
    };
    reply.integer(result.len())?;
    cx.store(destination, Buffer::from(result), Class::STRING, "set");
    Ok(())
}
