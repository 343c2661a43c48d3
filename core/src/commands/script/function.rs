//! `FUNCTION`: the libraries. They are part of the data, so their changes are logged, as they were sent.

use super::{is_flush_mode, kill};
use crate::commands::prelude::*;
use crate::script::{Kind, Library, Policy};
use crate::text::glob_matches_ignoring_case;

pub const COMMANDS: &[Command] = &[
    container("function"),
    command("function|delete", 3, WRITE | NO_SCRIPT | GATE, Keys::NONE, delete),
    command("function|flush", -2, WRITE | NO_SCRIPT | GATE, Keys::NONE, flush),
    command("function|help", 2, LOADING | STALE, Keys::NONE, |_, _, reply| help("FUNCTION", HELP, reply)),
    command("function|kill", 2, NO_SCRIPT | ALLOW_BUSY, Keys::NONE, |cx, _, reply| {
        kill(cx, Kind::Function, reply)
    }),
    command("function|list", -2, NO_SCRIPT | GATE, Keys::NONE, list),
    command("function|load", -3, WRITE | DENY_OOM | NO_SCRIPT | GATE, Keys::NONE, load),
    command("function|stats", 2, NO_SCRIPT | ALLOW_BUSY, Keys::NONE, stats),
];

const HELP: &[&str] = &[
    "LOAD [REPLACE] <code>",
    "    Load a library, and return its name.",
    "DELETE <library>",
    "    Delete a library with its functions.",
    "LIST [LIBRARYNAME <pattern>] [WITHCODE]",
    "    Describe the libraries and their functions.",
    "STATS",
    "    Describe the running function, and count the libraries and functions.",
    "KILL",
    "    Stop the running function, unless it has written.",
    "FLUSH [ASYNC|SYNC]",
    "    Delete all libraries.",
    "DUMP",
    "    Return all libraries as one payload.",
    "RESTORE <payload> [FLUSH|APPEND|REPLACE]",
    "    Load the libraries of a payload, after deleting all others, beside them (the default) or over them.",
];

const ENGINE: &str = "LUA";

fn load(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let (source, options) = args.rest().split_last().ok_or(Error::SYNTAX)?;
    if let Some(unknown) = options.iter().find(|option| !option.eq_ignore_ascii_case(b"REPLACE")) {
        return Err(Error::quoting("ERR Unknown option given: ", unknown, ""));
    }
    let policy = if options.is_empty() { Policy::Create } else { Policy::Replace };
    let names = cx.engine.scripts.load_libraries(&[source], policy, cx.changes.is_replaying())?;
    cx.changes.count_change();
    reply.bulk(&names[0])
}

fn delete(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let name = args.bytes()?;
    if !cx
        .engine
        .scripts
        .with_libraries(|libraries| libraries.as_mut().is_some_and(|libraries| libraries.delete(name)))
    {
        return Err(Error::new("ERR Library not found"));
    }
    cx.changes.count_change();
    reply.ok()
}

fn flush(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    if args.rest().len() > 1 {
        return Err(args.subcommand_syntax());
    }
    let is_lazy = args.clone().accept("async");
    if !is_flush_mode(args) {
        return Err(Error::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    if let Some(libraries) = cx.engine.scripts.with_libraries(Option::take).filter(|_| is_lazy) {
        // The interpreter is one more object.
        let functions: usize = libraries.iter().map(|library| library.functions.len()).sum();
        cx.engine.keyspace.disposer().send(libraries, functions + 1);
    }
    cx.changes.count_change();
    reply.ok()
}

fn list(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (mut with_code, mut pattern) = (false, None);
    while let Some(argument) = args.peek() {
        if !with_code && args.accept("WITHCODE") {
            with_code = true;
        } else if pattern.is_none() && args.accept("LIBRARYNAME") {
            pattern = Some(args.bytes().map_err(|_| Error::new("ERR library name argument was not given"))?);
        } else {
            return Err(Error::quoting("ERR Unknown argument ", argument, ""));
        }
    }
    let matches = |library: &&Library| {
        pattern.is_none_or(|pattern| glob_matches_ignoring_case(pattern, library.name.as_bytes()))
    };
    cx.engine.scripts.with_libraries(|libraries| {
        let listed: Vec<_> =
            libraries.iter().flat_map(|libraries| libraries.iter()).filter(matches).collect();
        reply.array(listed.len())?;
        listed.into_iter().try_for_each(|library| describe(library, with_code, reply))
    })
}

/// Writes a map's key, for the caller to write its value.
fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    _ = reply.bulk(name);
    reply
}

fn describe(library: &Library, with_code: bool, reply: &mut Reply) -> Result<()> {
    reply.map(3 + usize::from(with_code))?;
    field(reply, "library_name").bulk(&library.name)?;
    field(reply, "engine").bulk(ENGINE)?;
    field(reply, "functions").array(library.functions.len())?;
    for function in &library.functions {
        let flags = function.flags.words();
        reply.map(3)?;
        field(reply, "name").bulk(&function.name)?;
        field(reply, "description").bulk_or_null(function.description.as_ref())?;
        field(reply, "flags").set(flags.len())?;
        flags.into_iter().try_for_each(|flag| reply.status(flag))?;
    }
    if with_code { field(reply, "library_code").bulk(&library.source) } else { Ok(()) }
}

fn stats(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let scripts = &cx.engine.scripts;
    reply.map(2)?;
    reply.bulk("running_script")?;
    match &*scripts.slow.current() {
        None => reply.null()?,
        Some(script) if script.kind == Kind::Script => return Err(script.kind.busy_error()),
        Some(function) => {
            reply.map(3)?;
            field(reply, "name").bulk(&function.command[1])?;
            field(reply, "command").bulks(&function.command)?;
            field(reply, "duration_ms").integer(function.started.elapsed().as_millis() as u64)?;
        }
    }
    field(reply, "engines").map(1)?;
    field(reply, ENGINE).map(2)?;
    field(reply, "libraries_count").integer(scripts.gauges.libraries.get())?;
    field(reply, "functions_count").integer(scripts.gauges.functions.get())
}
