//! One call of a compiled script or function, from its arguments to its reply or Redis's words for its failure.

use super::convert::{one_line, write_reply};
use super::library::{self, read_only};
use super::lua::{self, Slot, Stack, Value};
use crate::reply::Reply;
use crate::{Error, Result};

pub const KILLED: &str = "ERR Script killed by user with SCRIPT KILL...";

/// What a client passes to a script.
#[derive(Clone, Copy)]
pub struct Parameters<'a> {
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
}

/// Seals a new interpreter. Its globals become a view, which this pushes, of a table that it pushes before.
pub fn push_sealed_globals(
    stack: &mut Stack,
    push_redis: fn(&mut Stack) -> lua::Result<Slot>,
) -> lua::Result<Slot> {
    let globals = library::push_globals(stack)?;
    let view = read_only::push_view(stack, globals)?;
    let redis = push_redis(stack)?;
    read_only::push_view(stack, redis)?;
    stack.set_field(globals, "redis")?;
    let metatable = read_only::refuse_unknown_names(stack, globals)?;
    read_only::show_as_metatable(stack, view, metatable)?;
    stack.push_copy(view)?;
    stack.set_field(globals, "_G")?;
    stack.push_copy(view)?;
    stack.set_globals();
    stack.pop_from(redis);
    Ok(globals)
}

#[inline]
pub fn push_strings(stack: &mut Stack, strings: &[&[u8]]) -> lua::Result<Slot> {
    let table = stack.push_table(strings.len(), 0)?;
    for (index, string) in (1..).zip(strings) {
        stack.push(Value::String(string))?;
        stack.set_item(table, index)?;
    }
    Ok(table)
}

/// Replies with the outcome of running the script called `name`.
#[inline]
pub fn conclude(stack: &mut Stack, outcome: lua::Result<Slot>, name: &[u8], reply: &mut Reply) -> Result<()> {
    match outcome.and_then(|result| stack.with_host(|_, host| Ok((result, host.protocol())))) {
        Ok((result, protocol)) => write_reply(stack, result, protocol, reply),
        Err(error) => Err(describe(stack, &error, name)),
    }
}

#[cold]
fn describe(stack: &mut Stack, error: &lua::Error, name: &[u8]) -> Error {
    let location = stack.take_failure();
    let mut text = match error {
        lua::Error::OutOfMemory => {
            return Error::quoting("ERR Error running script ", name, ", not enough memory");
        }
        error => error_text(stack, error, KILLED),
    };
    if let Some(lua::Location { source, line }) = location {
        text.extend([b" script: ", name, b", on ", &source, format!(":{line}.").as_bytes()].concat());
    }
    Error::from_text(text)
}

/// The text of a failure, with its code. `stopped` is the text for code that its host stopped.
pub fn error_text(stack: &mut Stack, error: &lua::Error, stopped: &str) -> Vec<u8> {
    let thrown = stack.top();
    match (error, stack.get(thrown)) {
        (lua::Error::Stopped, _) => stopped.into(),
        (lua::Error::Thrown, Value::Table) => {
            let text = stack.push_field(thrown, "err").ok().and_then(|field| stack.text(field));
            text.map_or_else(|| "ERR unknown error".into(), one_line)
        }
        (lua::Error::Thrown, Value::Boolean(truth)) => format!("ERR {truth}").into(),
        (lua::Error::Thrown, other) => {
            let kind = other.type_name();
            one_line(&[b"ERR ", stack.text(thrown).unwrap_or(kind.as_bytes())].concat())
        }
        _ => "ERR not enough memory".into(),
    }
}

/// Compiles `code` and pushes it. A failure is reported after `context`.
pub fn compile(stack: &mut Stack, code: &[u8], name: &str, context: &str) -> Result<Slot> {
    stack.compile(code, name.as_bytes()).map_err(|error| {
        let message = if let lua::Error::Thrown = error { stack.text(stack.top()) } else { None };
        Error::quoting(context, message.unwrap_or(b"not enough memory"), "")
    })
}
