//! The arguments of the commands that name their fields after `FIELDS`. Redis reads them in three ways, each with
//! errors of its own.

use crate::commands::expire::Unit;
use crate::commands::prelude::*;

/// The latest deadline that a field can have.
const LAST_DEADLINE: i64 = (1 << 46) - 1;

const MISSING_FIELDS: Error = Error::new("ERR missing FIELDS argument");
const REPEATED_FIELDS: Error = Error::new("ERR FIELDS keyword specified multiple times");

/// The next argument as a field's deadline.
pub fn field_deadline(unit: Unit, args: &mut Args, now: i64) -> Result<i64> {
    let time = args.integer()?;
    if time < 0 {
        return Err(Error::new("ERR invalid expire time, must be >= 0"));
    }
    let deadline = unit.deadline(time, || now).filter(|&deadline| deadline <= LAST_DEADLINE);
    deadline.ok_or_else(|| Error::invalid_expire_time(args.command().name))
}

/// `FIELDS`, a count and that many fields, with nothing before or after.
pub fn counted_fields(mut args: Args<'_>) -> Result<&[&[u8]]> {
    if !args.accept("fields") {
        return Err(Error::new("ERR Mandatory argument FIELDS is missing or not at the right position"));
    }
    if args.count_or(1, Error::new("ERR Number of fields must be a positive integer"))? != args.len() {
        return Err(Error::new("ERR The `numfields` parameter must match the number of arguments"));
    }
    Ok(args.rest())
}

/// What follows `FIELDS` where options may come after it: a count, and `width` arguments for each.
fn field_block<'a>(args: &mut Args<'a>, width: usize, bad_count: Error) -> Result<&'a [&'a [u8]]> {
    let count = args.small_count_or(bad_count)?;
    args.several(count * width).map_err(|_| Error::new("ERR wrong number of arguments"))
}

fn unknown(argument: &[u8]) -> Error {
    Error::quoting("ERR unknown argument: ", argument, "")
}

/// Which fields the `HEXPIRE` family changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Always,
    WithoutDeadline,
    WithDeadline,
    IfLater,
    IfEarlier,
}

impl Condition {
    /// Reads the condition and the fields, in either order.
    pub fn parse(mut args: Args<'_>) -> Result<(Self, &[&[u8]])> {
        let (mut condition, mut conflict, mut fields) = (Self::Always, false, None);
        while let Some(argument) = args.next() {
            let next = match &*Keyword::new(argument) {
                b"fields" if fields.is_some() => return Err(REPEATED_FIELDS),
                b"fields" if args.len() < 2 => {
                    return Err(Error::new("ERR FIELDS requires at least numfields and one field argument"));
                }
                b"fields" => {
                    let bad_count = Error::new("ERR Parameter `numFields` should be greater than 0");
                    fields = Some(field_block(&mut args, 1, bad_count)?);
                    continue;
                }
                b"nx" => Self::WithoutDeadline,
                b"xx" => Self::WithDeadline,
                b"gt" => Self::IfLater,
                b"lt" => Self::IfEarlier,
                _ => return Err(unknown(argument)),
            };
            conflict |= condition != Self::Always && condition != next;
            condition = next;
        }
        let fields = fields.ok_or(MISSING_FIELDS)?;
        if conflict {
            Err(Error::new("ERR Multiple condition flags specified"))
        } else {
            Ok((condition, fields))
        }
    }

    /// Having no deadline counts as having the latest.
    pub fn allows(self, old: Option<i64>, new: i64) -> bool {
        match self {
            Self::Always => true,
            Self::WithoutDeadline => old.is_none(),
            Self::WithDeadline => old.is_some(),
            Self::IfLater => old.is_some_and(|old| new > old),
            Self::IfEarlier => old.is_none_or(|old| new < old),
        }
    }
}

/// What becomes of the deadlines of a command's fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    Keep,
    Persist,
    At(i64),
}

/// The options of `HGETEX` and `HSETEX`, in any order.
pub struct Options<'a> {
    pub expiry: Option<Expiry>,
    /// `FXX` or `FNX`: whether all of the fields have to exist, or none.
    pub must_exist: Option<bool>,
    /// With their values, for `HSETEX`.
    pub fields: &'a [&'a [u8]],
}

impl<'a> Options<'a> {
    pub fn parse(mut args: Args<'a>, sets: bool, now: i64) -> Result<Self> {
        let (mut expiry, mut must_exist, mut fields) = (None, None, None);
        let (timeless, its_expiry) =
            if sets { ("KEEPTTL", Expiry::Keep) } else { ("PERSIST", Expiry::Persist) };
        while let Some(argument) = args.next() {
            let option = Keyword::new(argument);
            let time = Unit::of_option(&option);
            match &*option {
                b"fields" if fields.is_some() => return Err(REPEATED_FIELDS),
                b"fields" if args.is_empty() => return Err(Error::new("ERR wrong number of arguments")),
                b"fields" => {
                    let bad_count = Error::new("ERR invalid number of fields");
                    fields = Some(field_block(&mut args, 1 + usize::from(sets), bad_count)?);
                }
                b"fxx" | b"fnx" if sets => {
                    if must_exist.replace(&*option == b"fxx").is_some() {
                        return Err(Error::new("ERR Only one of FXX or FNX arguments can be specified"));
                    }
                }
                _ if time.is_none() && !argument.eq_ignore_ascii_case(timeless.as_bytes()) => {
                    return Err(unknown(argument));
                }
                _ if expiry.is_some() => {
                    let text = format!(
                        "ERR Only one of EX, PX, EXAT, PXAT or {timeless} arguments can be specified"
                    );
                    return Err(Error::from_text(text));
                }
                _ => {
                    expiry = Some(match time {
                        None => its_expiry,
                        Some(_) if args.is_empty() => return Err(Error::new("ERR missing expire time")),
                        Some(time) => Expiry::At(field_deadline(time, &mut args, now)?),
                    });
                }
            }
        }
        Ok(Self { expiry, must_exist, fields: fields.ok_or(MISSING_FIELDS)? })
    }
}
