//! `ARSCAN` and `ARGREP`: the values that are set in a range, or those of them that pass some tests.

use memchr::memmem::Finder;

use super::{Range, parse_index, reply_index};
use crate::commands::prelude::*;
use crate::text::{Expression, ExpressionError, glob_matches, glob_matches_ignoring_case};
use crate::types::Array;

const MOST_PREDICATES: usize = 250;
const LONGEST_EXPRESSION: usize = 2048;
/// The most that one command's expressions compile to. A short pattern can ask for millions of states.
const EXPRESSION_BYTES: usize = 32 << 20;

fn parse_limit(args: &mut Args) -> Result<usize> {
    let limit @ 1.. = args.integer()? else { return Err(Error::new("ERR LIMIT must be positive")) };
    Ok(limit as usize)
}

fn reply_found<'a>(
    found: impl Iterator<Item = (u64, &'a [u8])>,
    with_values: bool,
    reply: &mut Reply,
) -> Result<()> {
    let (header, mut count) = (reply.defer(), 0);
    for (index, value) in found {
        if with_values {
            reply.array(2)?;
            reply_index(index, reply)?;
            reply.bulk(value)?;
        } else {
            reply_index(index, reply)?;
        }
        count += 1;
    }
    reply.finish(header, Reply::array, count)
}

pub fn arscan(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, range) = (args.bytes()?, Range::parse(&mut args)?);
    let limit = match args.len() {
        0 => usize::MAX,
        2 if args.accept("limit") => parse_limit(&mut args)?,
        2 => return Err(Error::SYNTAX),
        _ => return Err(args.wrong_arity()),
    };
    reply_found(range.walk(cx.read::<Array>(key)?).take(limit), true, reply)
}

/// What a test depends on that is known only after the last argument.
#[derive(Clone, Copy)]
struct Options {
    ignore_case: bool,
    /// Its share of [`EXPRESSION_BYTES`].
    most_bytes: usize,
}

type Compiler = fn(&[u8], Options) -> Result<Test<'_>>;
type Test<'a> = Box<dyn FnMut(&[u8]) -> bool + 'a>;

fn exact(wanted: &[u8], Options { ignore_case, .. }: Options) -> Result<Test<'_>> {
    Ok(Box::new(move |value| if ignore_case { value.eq_ignore_ascii_case(wanted) } else { value == wanted }))
}

fn substring(wanted: &[u8], Options { ignore_case, .. }: Options) -> Result<Test<'_>> {
    if !ignore_case {
        let finder = Finder::new(wanted);
        return Ok(Box::new(move |value| finder.find(value).is_some()));
    }
    let (finder, mut lowered) = (Finder::new(&wanted.to_ascii_lowercase()).into_owned(), Vec::new());
    Ok(Box::new(move |value| {
        lowered.clear();
        lowered.extend(value.iter().map(u8::to_ascii_lowercase));
        finder.find(&lowered).is_some()
    }))
}

fn glob(pattern: &[u8], Options { ignore_case, .. }: Options) -> Result<Test<'_>> {
    let matches = if ignore_case { glob_matches_ignoring_case } else { glob_matches };
    // Here not even `*` matches an empty value.
    Ok(Box::new(move |value| (pattern.is_empty() || !value.is_empty()) && matches(pattern, value)))
}

fn expression(pattern: &[u8], options: Options) -> Result<Test<'_>> {
    if pattern.is_empty() {
        return Err(Error::new("ERR regular expression is empty"));
    }
    match Expression::new(pattern, options.ignore_case, options.most_bytes) {
        Ok(expression) => Ok(Box::new(move |value| expression.matches(value))),
        Err(ExpressionError::Invalid(reason)) => {
            Err(Error::from_text(format!("ERR invalid regular expression: {reason}")))
        }
        Err(ExpressionError::Backreference) => {
            Err(Error::new("ERR regular expression backreferences are not supported"))
        }
    }
}

/// `None` stands for `+`, the last index that is set.
fn parse_bound(text: &[u8]) -> Result<Option<u64>> {
    match text {
        b"-" => Ok(Some(0)),
        b"+" => Ok(None),
        _ => parse_index(text).map(Some),
    }
}

pub fn argrep(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, start, end) = (args.bytes()?, parse_bound(args.bytes()?)?, parse_bound(args.bytes()?)?);
    let (mut needs_all, mut ignore_case, mut with_values, mut limit) = (false, false, false, usize::MAX);
    let mut predicates = Vec::new();
    while let Some(keyword) = args.keyword() {
        match &*keyword {
            b"and" => needs_all = true,
            b"or" => needs_all = false,
            b"nocase" => ignore_case = true,
            b"withvalues" => with_values = true,
            b"limit" => limit = parse_limit(&mut args)?,
            kind => predicates.push(parse_predicate(kind, args.bytes()?, predicates.len())?),
        }
    }
    if predicates.is_empty() {
        return Err(Error::SYNTAX);
    }
    let options = Options { ignore_case, most_bytes: EXPRESSION_BYTES / predicates.len().max(4) };
    let tests = predicates.into_iter().map(|(compile, pattern)| compile(pattern, options));
    let mut tests = tests.collect::<Result<Vec<_>>>()?;
    let Some(array) = cx.read::<Array>(key)? else { return reply.array(0) };
    let last = array.span() - 1;
    let found =
        Range::new(start.unwrap_or(last), end.unwrap_or(last)).walk(Some(array)).filter(|(_, value)| {
            let mut results = tests.iter_mut().map(|test| test(value));
            if needs_all { results.all(|passed| passed) } else { results.any(|passed| passed) }
        });
    reply_found(found.take(limit), with_values, reply)
}

fn parse_predicate<'a>(kind: &[u8], pattern: &'a [u8], earlier: usize) -> Result<(Compiler, &'a [u8])> {
    let compiler: Compiler = match kind {
        b"exact" => exact,
        b"match" => substring,
        b"glob" => glob,
        b"re" => expression,
        _ => return Err(Error::SYNTAX),
    };
    if earlier == MOST_PREDICATES {
        return Err(Error::from_text(format!("ERR too many predicates, maximum is {MOST_PREDICATES}")));
    }
    if kind == b"re" && pattern.len() > LONGEST_EXPRESSION {
        return Err(Error::from_text(format!(
            "ERR regular expression is too long, maximum is {LONGEST_EXPRESSION} bytes"
        )));
    }
    Ok((compiler, pattern))
}
