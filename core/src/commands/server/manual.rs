//! What clients are told of a command beyond its row: the syntax in `manual.txt`, and how a cluster's client routes it.

use std::collections::HashMap;

use crate::commands::prelude::*;

const MANUAL: &str = include_str!("manual.txt");

/// Each tip, with the commands that have it.
const TIPS: &[(&str, &str)] = &[
    (
        "request_policy:all_nodes",
        "acl|deluser acl|save acl|setuser client|setinfo client|setname config|resetstat config|rewrite config|set \
         latency|doctor latency|graph latency|histogram latency|history latency|latest latency|reset script|flush \
         script|load slowlog|get slowlog|len slowlog|reset",
    ),
    (
        "request_policy:all_shards",
        "cluster|slot-stats dbsize flushall flushdb function|delete function|flush function|kill function|load \
         function|restore function|stats info keys memory|doctor memory|malloc-stats memory|purge memory|stats ping \
         randomkey script|exists script|kill wait waitaof",
    ),
    ("request_policy:multi_shard", "del exists mget mset msetex touch unlink"),
    ("request_policy:special", "hotkeys|get hotkeys|reset hotkeys|start hotkeys|stop scan"),
    (
        "response_policy:all_succeeded",
        "acl|deluser acl|save acl|setuser client|setinfo client|setname config|resetstat config|rewrite config|set \
         flushall flushdb function|delete function|flush function|load function|restore memory|purge mset msetex \
         ping script|flush script|load slowlog|reset",
    ),
    ("response_policy:one_succeeded", "function|kill script|kill"),
    ("response_policy:agg_logical_and", "script|exists"),
    ("response_policy:agg_min", "wait waitaof"),
    ("response_policy:agg_sum", "dbsize del exists latency|reset slowlog|len touch unlink"),
    (
        "response_policy:special",
        "function|stats hotkeys|get info latency|doctor latency|graph latency|histogram latency|history latency|latest \
         memory|doctor memory|malloc-stats memory|stats randomkey scan",
    ),
    (
        "nondeterministic_output",
        "client|info client|list cluster|bumpepoch cluster|count-failure-reports cluster|getkeysinslot cluster|info \
         cluster|links cluster|myshardid cluster|nodes cluster|replicas cluster|shards cluster|slaves \
         cluster|slot-stats cluster|slots cluster|syncslots dump function|stats hotkeys|get hpttl hrandfield hscan httl info lastsave \
         latency|doctor latency|graph latency|histogram latency|history latency|latest memory|doctor \
         memory|malloc-stats memory|stats migrate object|encoding object|freq object|idletime object|refcount pttl \
         randomkey scan slowlog|get slowlog|len spop srandmember sscan time ttl xadd xautoclaim xclaim \
         xinfo|consumers xpending xtrim zrandmember zscan",
    ),
    (
        "nondeterministic_output_order",
        "command command|docs command|info command|list function|list hgetall hkeys hvals keys module|list sdiff \
         sinter smembers sunion",
    ),
];

pub fn tips(command: &Command) -> Vec<&'static str> {
    let has = |names: &str| names.contains(command.name) && names.split(' ').any(|name| name == command.name);
    TIPS.iter().filter(|(_, names)| has(names)).map(|&(tip, _)| tip).collect()
}

/// The reply to `COMMAND DOCS`.
pub fn document(commands: &[&Command], reply: &mut Reply) -> Result<()> {
    write_pages(commands, &MANUAL.lines().filter_map(|line| line.split_once(' ')).collect(), reply)
}

fn write_pages(commands: &[&Command], lines: &HashMap<&str, &'static str>, reply: &mut Reply) -> Result<()> {
    reply.map(commands.len())?;
    for command in commands {
        let (usage, summary) = lines.get(command.name).and_then(|line| line.split_once(" -- ")).unzip();
        let (since, mut syntax) =
            usage.and_then(|usage| usage.split_once(' ')).unwrap_or((usage.unwrap_or(""), ""));
        let (arguments, subcommands) = (sequence(&mut syntax), command.subcommands().collect::<Vec<_>>());
        let texts =
            [("summary", summary), ("since", usage.and(Some(since))), ("group", Some(command.group.name()))];
        reply.bulk(command.name)?;
        start_map(&texts, [arguments.len(), subcommands.len()], reply)?;
        write_arguments(&arguments, reply)?;
        if !subcommands.is_empty() {
            reply.bulk("subcommands")?;
            write_pages(&subcommands, lines, reply)?;
        }
    }
    Ok(())
}

/// Begins a map with the `texts` that are there, and leaves room for the `lists` whose lengths are not zero.
fn start_map(texts: &[(&str, Option<&str>)], lists: [usize; 2], reply: &mut Reply) -> Result<()> {
    let mut texts = texts.iter().filter_map(|&(name, text)| Some((name, text?)));
    reply.map(texts.clone().count() + lists.iter().filter(|&&length| length > 0).count())?;
    texts.try_for_each(|(name, text)| reply.bulk(name).and(reply.bulk(text)))
}

fn write_arguments(arguments: &[Argument], reply: &mut Reply) -> Result<()> {
    if !arguments.is_empty() {
        reply.bulk("arguments")?;
        reply.array(arguments.len())?;
    }
    for Argument { name, kind, token, flags, parts } in arguments {
        let name = name.to_ascii_lowercase();
        let texts = [("name", Some(&*name)), ("type", Some(kind)), ("token", *token)];
        start_map(&texts, [flags.len(), parts.len()], reply)?;
        if !flags.is_empty() {
            reply.bulk("flags")?;
            reply.set(flags.len())?;
            flags.iter().try_for_each(|flag| reply.status(flag))?;
        }
        write_arguments(parts, reply)?;
    }
    Ok(())
}

#[derive(Default)]
struct Argument {
    name: &'static str,
    kind: &'static str,
    token: Option<&'static str>,
    flags: Vec<&'static str>,
    parts: Vec<Argument>,
}

impl Argument {
    fn group(kind: &'static str, parts: Vec<Self>) -> Self {
        Self { name: parts[0].name, kind, parts, ..Self::default() }
    }

    /// A group, unless there is only one part.
    fn joined(kind: &'static str, mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 { parts.remove(0) } else { Self::group(kind, parts) }
    }
}

// The manual's notation is explained at its head. These take what they have read off `text`.

fn accept(text: &mut &'static str, mark: &str) -> bool {
    text.trim_start().strip_prefix(mark).map(|rest| *text = rest).is_some()
}

fn word(text: &mut &'static str) -> &'static str {
    let start = text.trim_start();
    let word;
    (word, *text) = start.split_at(start.find([' ', '=', '/', '.', ')', ']']).unwrap_or(start.len()));
    word
}

fn sequence(text: &mut &'static str) -> Vec<Argument> {
    let goes_on = |text: &str| text.trim_start().starts_with(|next| !"|)]".contains(next));
    std::iter::from_fn(|| goes_on(text).then(|| argument(text))).collect()
}

/// What stands between two brackets. `join` makes one argument of a lone sequence.
fn bracketed(
    text: &mut &'static str,
    end: &str,
    join: fn(&'static str, Vec<Argument>) -> Argument,
) -> Argument {
    let mut choices = vec![sequence(text)];
    while accept(text, "|") {
        choices.push(sequence(text));
    }
    assert!(accept(text, end), "a bracket of the manual is not closed before {text}");
    if choices.len() == 1 {
        return join("block", choices.remove(0));
    }
    Argument::group("oneof", choices.into_iter().map(|choice| Argument::joined("block", choice)).collect())
}

fn argument(text: &mut &'static str) -> Argument {
    let mut argument = once(text);
    if accept(text, "...") {
        argument.flags.push("multiple");
    } else if accept(text, "..*") {
        argument.flags.extend(["multiple", "multiple_token"]);
    }
    argument
}

fn once(text: &mut &'static str) -> Argument {
    let bare =
        |token| Argument { name: token, kind: "pure-token", token: Some(token), ..Argument::default() };
    if accept(text, "(") {
        return bracketed(text, ")", Argument::group);
    } else if accept(text, "[") {
        let mut optional = bracketed(text, "]", Argument::joined);
        optional.flags.insert(0, "optional");
        return optional;
    } else if accept(text, "'") {
        let token;
        (token, *text) = text.split_once('\'').expect("the manual closes its quotes");
        return bare(token);
    }
    let name = word(text);
    if accept(text, "=") {
        Argument { token: Some(name), ..once(text) }
    } else if name.starts_with(char::is_uppercase) {
        bare(name)
    } else {
        let usual = if name == "key" { "key" } else { "string" };
        Argument { name, kind: if accept(text, "/") { word(text) } else { usual }, ..Argument::default() }
    }
}
