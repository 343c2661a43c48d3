//! Strings as numbers.

use super::set::log_set;
use crate::clock::Timestamp;
use crate::commands::expire::Expiry;
use crate::commands::prelude::*;
use crate::context::OpenKey;
use crate::keyspace::{Content, Kind};
use crate::text::{LongDouble, parse_integer};

#[inline(always)]
fn integer_in(key: &OpenKey) -> Result<i64> {
    let Some(view) = key.view() else { return Ok(0) };
    view.integer()
        .ok_or_else(|| if view.kind() == Kind::String { Error::NOT_INTEGER } else { Error::WRONG_TYPE })
}

fn float_in(key: &OpenKey) -> Result<LongDouble> {
    key.string()?.map_or(Ok(LongDouble::ZERO), |text| LongDouble::parse(&text).ok_or(Error::NOT_FLOAT))
}

pub fn add(cx: &mut Context, name: &[u8], step: i64, reply: &mut Reply) -> Result<()> {
    let mut key = cx.open(name);
    let total = integer_in(&key)?.checked_add(step).ok_or(Error::OVERFLOW)?;
    key.update(Content::Integer(total));
    key.changed(Class::STRING, "incrby");
    reply.integer(total)
}

pub fn decrby(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, step) = (args.bytes()?, args.integer()?);
    add(cx, name, step.checked_neg().ok_or(Error::new("ERR decrement would overflow"))?, reply)
}

pub fn incrbyfloat(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut key = cx.open(args.bytes()?);
    let total = float_in(&key)? + LongDouble::parse(args.bytes()?).ok_or(Error::NOT_FLOAT)?;
    if !total.is_finite() {
        return Err(Error::NOT_FINITE);
    }
    let text = total.to_text();
    key.update(Content::Bytes(&text));
    key.changed(Class::STRING, "incrbyfloat");
    key.log_as(&[b"SET", key.name(), &text, b"KEEPTTL"]);
    reply.bulk(text)
}

#[derive(Clone, Copy)]
enum Step {
    Integer(i64),
    Float(LongDouble),
}

/// A number among the options of `INCREX`, whose errors name it.
fn named<T>(name: &str, number: Option<T>, kind: &str) -> Result<T> {
    number.ok_or_else(|| Error::from_text(format!("ERR {name} is not {kind}")))
}

const AN_INTEGER: &str = "an integer or out of range";
const CROSSED_BOUNDS: Error = Error::new("ERR LBOUND can't be greater than UBOUND");
const A_FLOAT: &str = "a valid float";

/// The options of `INCREX`. The bounds are read once it is known whether they are floats.
#[derive(Default)]
struct Bounded<'a> {
    step: Option<Step>,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
    /// Its word is `PERSIST`.
    expiry: Expiry<'a>,
    only_first_deadline: bool,
}

impl<'a> Bounded<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"byint" if options.step.is_none() => {
                    options.step =
                        Some(Step::Integer(named("Increment", parse_integer(args.bytes()?), AN_INTEGER)?));
                }
                b"byfloat" if options.step.is_none() => {
                    let step = named("Increment", LongDouble::parse(args.bytes()?), A_FLOAT)?;
                    if !step.is_finite() {
                        return Err(Error::new("ERR BYFLOAT increment cannot be Infinity"));
                    }
                    options.step = Some(Step::Float(step));
                }
                b"lbound" if options.lower.is_none() => options.lower = Some(args.bytes()?),
                b"ubound" if options.upper.is_none() => options.upper = Some(args.bytes()?),
                b"saturate" if !options.saturate => options.saturate = true,
                b"enx" if !options.only_first_deadline => options.only_first_deadline = true,
                other if options.expiry == Expiry::Absent => options.expiry.take(other, b"persist", args)?,
                _ => return Err(Error::SYNTAX),
            }
            if options.only_first_deadline && options.expiry == Expiry::Word {
                return Err(Error::SYNTAX);
            }
        }
        Ok(options)
    }

    fn bounds<T: PartialOrd>(
        &self,
        parse: impl Fn(&[u8]) -> Option<T>,
        kind: &str,
    ) -> Result<(Option<T>, Option<T>)> {
        let lower = self.lower.map(|text| named("LBOUND", parse(text), kind)).transpose()?;
        let upper = self.upper.map(|text| named("UBOUND", parse(text), kind)).transpose()?;
        if upper.is_some() && lower > upper {
            return Err(CROSSED_BOUNDS);
        }
        Ok((lower, upper))
    }

    fn deadline(&self, cx: &mut Context) -> Result<Option<Timestamp>> {
        if self.only_first_deadline && self.expiry == Expiry::Absent {
            return Err(Error::new("ERR ENX flag requires an expiration"));
        }
        self.expiry.deadline(&mut cx.changes, "increx")
    }

    /// `total` if it is within the bounds, or else the nearer bound if the counter saturates.
    fn bound<T: PartialOrd + Copy>(&self, total: T, lower: Option<T>, upper: Option<T>) -> Option<T> {
        let passed = lower.filter(|&lower| total < lower).or(upper.filter(|&upper| total > upper));
        if passed.is_none() { Some(total) } else { passed.filter(|_| self.saturate) }
    }

    fn store(&self, key: &mut OpenKey, text: &[u8], deadline: Option<Timestamp>, event: &str) {
        let had_deadline = key.deadline().is_some();
        let deadline = deadline.filter(|_| !(self.only_first_deadline && had_deadline));
        if deadline.is_some_and(|deadline| key.changes.is_past(deadline)) {
            return key.delete_as_expired();
        }
        key.update(Content::Bytes(text));
        key.changed(Class::STRING, event);
        if let Some(deadline) = deadline {
            key.set_deadline(Some(deadline));
            key.notify(Class::GENERIC, "expire");
            log_set(key, text, deadline);
        } else if self.expiry == Expiry::Word && had_deadline {
            key.set_deadline(None);
            key.notify(Class::GENERIC, "persist");
            key.log_as(&[b"SET", key.name(), text]);
        } else {
            key.log_as(&[b"SET", key.name(), text, b"KEEPTTL"]);
        }
    }
}

pub fn increx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let name = args.bytes()?;
    let options = Bounded::parse(&mut args)?;
    reply.array(2)?;
    match options.step.unwrap_or(Step::Integer(1)) {
        Step::Integer(step) => increx_integer(cx, name, step, &options, reply),
        Step::Float(step) => increx_float(cx, name, step, &options, reply),
    }
}

fn increx_integer(
    cx: &mut Context,
    name: &[u8],
    step: i64,
    options: &Bounded,
    reply: &mut Reply,
) -> Result<()> {
    let (lower, upper) = options.bounds(parse_integer, AN_INTEGER)?;
    let deadline = options.deadline(cx)?;
    let mut key = cx.open(name);
    let old = integer_in(&key)?;
    let (lower, upper) = (lower.unwrap_or(i64::MIN).into(), upper.unwrap_or(i64::MAX).into());
    let total =
        options.bound(i128::from(old) + i128::from(step), Some(lower), Some(upper)).map(|total| total as i64);
    let applied =
        total.unwrap_or(old).checked_sub(old).ok_or(Error::new("ERR applied increment would overflow"))?;
    if let Some(total) = total {
        options.store(&mut key, itoa::Buffer::new().format(total).as_bytes(), deadline, "incrby");
    }
    reply.integer(total.unwrap_or(old))?;
    reply.integer(applied)
}

fn increx_float(
    cx: &mut Context,
    name: &[u8],
    step: LongDouble,
    options: &Bounded,
    reply: &mut Reply,
) -> Result<()> {
    let (lower, upper) = options.bounds(LongDouble::parse, A_FLOAT)?;
    // A bound that is left out is the furthest finite number.
    let is_crossed = match (lower, upper) {
        (Some(lower), None) => !lower.is_finite() && lower > LongDouble::ZERO,
        (None, Some(upper)) => !upper.is_finite() && upper < LongDouble::ZERO,
        _ => false,
    };
    if is_crossed {
        return Err(CROSSED_BOUNDS);
    }
    let deadline = options.deadline(cx)?;
    let mut key = cx.open(name);
    let old = float_in(&key)?;
    if !old.is_finite() {
        return Err(Error::new("ERR value cannot be Infinity"));
    }
    let total = options.bound(old + step, lower, upper);
    let applied = total.unwrap_or(old) - old;
    if !applied.is_finite() {
        return Err(Error::new("ERR applied increment would be Infinity"));
    }
    let text = total.unwrap_or(old).to_text();
    if total.is_some() {
        options.store(&mut key, &text, deadline, "incrbyfloat");
    }
    reply.double_text(&text)?;
    reply.double_text(&applied.to_text())
}
