//! `COMMAND`: the command table, as clients read it.

use super::manual;
use crate::commands::prelude::*;
use crate::commands::{all, find, resolve};
use crate::text::glob_matches_ignoring_case;

const OPEN: Flags = LOADING | STALE;

pub const COMMANDS: &[Command] = &[
    command("command", -1, OPEN, Keys::NONE, info),
    command("command|info", -2, OPEN, Keys::NONE, info),
    command("command|count", 2, OPEN, Keys::NONE, |_, _, reply| reply.integer(top_level().len())),
    command("command|docs", -2, OPEN, Keys::NONE, docs),
    command("command|list", -2, OPEN, Keys::NONE, list),
    command("command|getkeys", -3, OPEN, Keys::NONE, get_keys),
    command("command|getkeysandflags", -3, OPEN, Keys::NONE, get_keys_and_flags),
    command("command|help", 2, OPEN, Keys::NONE, |_, _, reply| help("COMMAND", HELP, reply)),
];

const HELP: &[&str] = &[
    "(no subcommand) | INFO [<command> ...]",
    "    Show the arity, flags, keys and categories of commands.",
    "DOCS [<command> ...]",
    "    Show the purpose and syntax of commands.",
    "COUNT | LIST [FILTERBY (ACLCAT|PATTERN|MODULE) <value>]",
    "    Count the commands, or name them.",
    "GETKEYS <command> [<argument> ...] | GETKEYSANDFLAGS <command> [<argument> ...]",
    "    Pick out the keys of a command, and what it does to them.",
];

const FLAG_NAMES: [(Flags, &str); 18] = [
    (WRITE, "write"),
    (READ_ONLY, "readonly"),
    (DENY_OOM, "denyoom"),
    (ADMIN, "admin"),
    (PUBSUB, "pubsub"),
    (NO_SCRIPT, "noscript"),
    (BLOCKING, "blocking"),
    (LOADING, "loading"),
    (STALE, "stale"),
    (SKIP_MONITOR, "skip_monitor"),
    (SKIP_SLOWLOG, "skip_slowlog"),
    (ASKING, "asking"),
    (FAST, "fast"),
    (NO_AUTH, "no_auth"),
    (NO_MANDATORY_KEYS, "no_mandatory_keys"),
    (NO_ASYNC_LOADING, "no_async_loading"),
    (NO_MULTI, "no_multi"),
    (ALLOW_BUSY, "allow_busy"),
];

const ACCESS_NAMES: [(Access, &str); 9] = [
    (RO, "RO"),
    (RW, "RW"),
    (OW, "OW"),
    (RM, "RM"),
    (ACCESS, "access"),
    (UPDATE, "update"),
    (INSERT, "insert"),
    (DELETE, "delete"),
    (NOT_KEY, "not_key"),
];

fn top_level() -> Vec<&'static Command> {
    all().iter().filter(|command| !command.is_subcommand()).collect()
}

fn statuses(words: impl Iterator<Item: AsRef<[u8]>>, reply: &mut Reply) -> Result<()> {
    let words: Vec<_> = words.collect();
    reply.set(words.len())?;
    words.iter().try_for_each(|word| reply.status(word))
}

fn info(_: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let commands: Vec<_> =
        if args.is_empty() { top_level().into_iter().map(Some).collect() } else { args.map(find).collect() };
    reply.array(commands.len())?;
    commands.into_iter().try_for_each(|command| {
        if let Some(command) = command { describe(command, reply) } else { reply.null() }
    })
}

fn describe(command: &Command, reply: &mut Reply) -> Result<()> {
    let spans: Vec<_> = command.key_spec.spans.iter().flatten().collect();
    let (range, has_movable_keys) = match (command.name, fixed_range(&spans)) {
        // Its patterns reach keys that no row can declare.
        ("sort_ro", (range, _)) => (range, true),
        // Its search usually finds the third argument.
        ("migrate", _) => ([3, 3, 1], true),
        (_, found) => found,
    };
    reply.array(10)?;
    reply.bulk(command.name)?;
    reply.integer(command.arity)?;
    let flags = FLAG_NAMES.iter().filter(|(flag, _)| command.is(*flag)).map(|&(_, name)| name);
    statuses(flags.chain(has_movable_keys.then_some("movablekeys")), reply)?;
    range.into_iter().try_for_each(|number| reply.integer(number))?;
    statuses(command.categories().map(|category| format!("@{category}")), reply)?;
    let tips = manual::tips(command);
    reply.set(tips.len())?;
    tips.iter().try_for_each(|tip| reply.bulk(tip))?;
    reply.set(spans.len())?;
    spans.iter().try_for_each(|span| describe_span(command, span, reply))?;
    reply.set(command.subcommands().count())?;
    command.subcommands().try_for_each(|subcommand| describe(subcommand, reply))
}

/// The first key, last key and step, for clients that do not read key specifications, and whether that misses any.
fn fixed_range(spans: &[&Span]) -> ([i64; 3], bool) {
    let (mut range, mut misses_keys) = ([0; 3], false);
    for span in spans {
        match span.find {
            Find::Range { first, last, step } if range[0] == 0 => {
                range = [first.into(), last.into(), step.into()];
            }
            Find::Range { first, last, step: 1 } if range[1] + 1 == first.into() => range[1] = last.into(),
            _ => misses_keys = true,
        }
    }
    (range, misses_keys)
}

fn describe_span(command: &Command, span: &Span, reply: &mut Reply) -> Result<()> {
    let step_of = |name, kind, fields: &[(&str, i64)], reply: &mut Reply| {
        reply.bulk(name)?;
        reply.map(2)?;
        ["type", kind, "spec"].iter().try_for_each(|word| reply.bulk(word))?;
        reply.map(fields.len())?;
        fields.iter().try_for_each(|&(name, value)| reply.bulk(name).and(reply.integer(value)))
    };
    reply.map(3)?;
    reply.bulk("flags")?;
    describe_access(command, span.access, reply)?;
    match span.find {
        Find::Range { first, last, step } => {
            let last = if last < 0 { last.into() } else { i64::from(last) - i64::from(first) };
            step_of("begin_search", "index", &[("index", first.into())], reply)?;
            step_of("find_keys", "range", &[("lastkey", last), ("keystep", step.into()), ("limit", 0)], reply)
        }
        Find::Counted { at, step } => {
            step_of("begin_search", "index", &[("index", at.into())], reply)?;
            step_of(
                "find_keys",
                "keynum",
                &[("keynumidx", 0), ("firstkey", 1), ("keystep", step.into())],
                reply,
            )
        }
        Find::Search(_) => {
            step_of("begin_search", "unknown", &[], reply).and(step_of("find_keys", "unknown", &[], reply))
        }
    }
}

fn describe_access(command: &Command, access: Access, reply: &mut Reply) -> Result<()> {
    let access = command.access(access);
    statuses(ACCESS_NAMES.iter().filter(|(flag, _)| access & flag != 0).map(|(_, name)| name), reply)
}

fn docs(_: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    manual::document(&if args.is_empty() { top_level() } else { args.filter_map(find).collect() }, reply)
}

fn list(_: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut commands: Vec<_> = all().iter().collect();
    if args.len() == 3 && args.accept("filterby") {
        let (filter, value) = (Keyword::new(args.bytes()?), args.bytes()?);
        match &*filter {
            b"pattern" => {
                commands.retain(|command| glob_matches_ignoring_case(value, command.name.as_bytes()));
            }
            b"aclcat" => commands.retain(|command| {
                command.categories().any(|name| value.eq_ignore_ascii_case(name.as_bytes()))
            }),
            b"module" => commands.clear(),
            _ => return Err(Error::SYNTAX),
        }
    }
    args.end()?;
    reply.bulks(commands.iter().map(|command| command.name))
}

type Key<'a> = (&'a [u8], Access);

/// The command that `arguments` spell, with its keys.
fn keys_of<'a>(arguments: &[&'a [u8]]) -> Result<(&'static Command, Vec<Key<'a>>)> {
    let command = resolve(arguments).map_err(|_| Error::new("ERR Invalid command specified"))?;
    if command.key_spec.spans.iter().flatten().all(|span| span.access & NOT_KEY != 0) {
        return Err(Error::new("ERR The command has no key arguments"));
    } else if !command.takes(arguments.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let mut keys: Vec<_> =
        command.accesses(arguments).map(|(position, access)| (arguments[position], access)).collect();
    if command.key_spec.is_miscounted(arguments) {
        keys.clear();
    }
    if keys.is_empty() && !command.is(NO_MANDATORY_KEYS) {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    Ok((command, keys))
}

fn get_keys(_: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.bulks(keys_of(args.rest())?.1.into_iter().map(|(key, _)| key))
}

fn get_keys_and_flags(_: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let (command, keys) = keys_of(args.rest())?;
    reply.array(keys.len())?;
    keys.into_iter().try_for_each(|(key, access)| {
        reply.array(2)?;
        reply.bulk(key)?;
        describe_access(command, access, reply)
    })
}
