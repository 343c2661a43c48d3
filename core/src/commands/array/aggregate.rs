//! `AROP`: one figure from the values in a range. Values that are not numbers are passed over.

use super::Range;
use crate::commands::prelude::*;
use crate::text::{FloatText, LongDouble, parse_float, parse_integer};
use crate::types::Array;

enum Operation<'a> {
    Sum,
    /// Keeps the first value unless a later one compares like this with it.
    Extreme(std::cmp::Ordering),
    Bitwise(fn(i64, i64) -> i64),
    Match(&'a [u8]),
    Used,
}

pub fn arop(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, range) = (args.bytes()?, Range::parse(&mut args)?);
    let operation = match &*Keyword::new(args.bytes()?) {
        b"sum" => Operation::Sum,
        b"min" => Operation::Extreme(std::cmp::Ordering::Less),
        b"max" => Operation::Extreme(std::cmp::Ordering::Greater),
        b"and" => Operation::Bitwise(|left, right| left & right),
        b"or" => Operation::Bitwise(|left, right| left | right),
        b"xor" => Operation::Bitwise(|left, right| left ^ right),
        b"match" if args.len() == 1 => Operation::Match(args.bytes()?),
        b"match" => return Err(Error::new("ERR MATCH requires a value argument")),
        b"used" => Operation::Used,
        _ => return Err(Error::new("ERR unknown operation")),
    };
    if !args.is_empty() {
        return Err(args.wrong_arity());
    }
    let array = cx.read::<Array>(key)?;
    let values = range.walk(array).map(|(_, value)| value);
    let number = match operation {
        Operation::Sum => reduce(values, i64::checked_add, |sum, value| sum + value),
        Operation::Extreme(wanted) => reduce(
            values,
            |best, value| Some(if value.cmp(&best) == wanted { value } else { best }),
            |best, value| if value.partial_cmp(&best) == Some(wanted) { value } else { best },
        ),
        Operation::Bitwise(combine) => {
            let integers =
                values.filter_map(|value| parse_integer(value).or_else(|| parse_number(value)?.truncate()));
            return if let Some(bits) = integers.reduce(combine) {
                reply.integer(bits)
            } else {
                reply.null()
            };
        }
        Operation::Match(wanted) => return reply.integer(values.filter(|&value| value == wanted).count()),
        Operation::Used => {
            return reply.integer(array.map_or(0, |array| array.count(range.first, range.last)));
        }
    };
    reply.bulk_or_null(number.map(LongDouble::to_significant_text))
}

/// Redis stores a decimal as a double when that prints back the same and leaves two bits free for a tag. Such a
/// value then counts with a double's precision, which shows in the result's last digits.
fn parse_number(text: &[u8]) -> Option<LongDouble> {
    let is_stored = |double: &f64| {
        double.to_bits().trailing_zeros() >= 2
            && !text.contains(&b'e')
            && FloatText::new(*double).as_bytes() == text
    };
    let double = text.contains(&b'.').then(|| parse_float(text)).flatten().filter(is_stored);
    double.map(LongDouble::from).or_else(|| LongDouble::parse(text))
}

/// Combines numbers as long doubles. Those hold every `i64` exactly, so `integers` gives the same result, much
/// sooner, for as long as it applies.
fn reduce<'a>(
    mut values: impl Iterator<Item = &'a [u8]>,
    integers: impl Fn(i64, i64) -> Option<i64>,
    floats: impl Fn(LongDouble, LongDouble) -> LongDouble,
) -> Option<LongDouble> {
    let mut exact = None;
    let first_float = values.find_map(|value| {
        match parse_integer(value).and_then(|value| exact.map_or(Some(value), |exact| integers(exact, value)))
        {
            Some(result) => exact = Some(result),
            None => return parse_number(value),
        }
        None
    });
    exact
        .map(LongDouble::from)
        .into_iter()
        .chain(first_float)
        .chain(values.filter_map(parse_number))
        .reduce(floats)
}
