//! `CONFIG`, on the table of settings.

use std::collections::BTreeMap;

use super::OPERATOR;
use crate::access::Users;
use crate::commands::prelude::*;
use crate::engine::Engine;
use crate::operations::Rates;
use crate::settings::{Id, SettingError, Settings};
use crate::text::glob_matches_ignoring_case;

pub const COMMANDS: &[Command] = &[
    container("config"),
    command("config|get", -3, OPERATOR, Keys::NONE, get),
    command("config|set", -4, OPERATOR, Keys::NONE, set),
    command("config|rewrite", 2, OPERATOR, Keys::NONE, rewrite),
    command("config|resetstat", 2, OPERATOR, Keys::NONE, reset_statistics),
    command("config|help", 2, LOADING | STALE, Keys::NONE, |_, _, reply| help("CONFIG", HELP, reply)),
];

const HELP: &[&str] = &[
    "GET <pattern> [<pattern> ...]",
    "    Show the settings whose names match.",
    "SET <name> <value> [<name> <value> ...]",
    "    Change settings: all of them, or none.",
    "REWRITE",
    "    Bring the configuration file up to date.",
    "RESETSTAT",
    "    Start the figures of INFO again from zero.",
];

fn get(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let mut found = BTreeMap::new();
    for pattern in args {
        // A plain name comes back as it was spelled.
        let is_plain = !pattern.iter().any(|byte| b"*?[".contains(byte));
        for id in Id::all() {
            for name in
                id.setting().names().filter(|name| glob_matches_ignoring_case(pattern, name.as_bytes()))
            {
                found.entry(name).or_insert((if is_plain { pattern } else { name.as_bytes() }, id));
            }
        }
    }
    reply.map(found.len())?;
    found.into_values().try_for_each(|(name, id)| reply.bulk(name).and(reply.bulk(cx.settings().text(id))))
}

fn set(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let pairs: Vec<_> =
        args.pairs().map_err(|_| Error::SYNTAX)?.iter().map(|&[name, value]| (name, value)).collect();
    let (operations, is_local) = (&cx.engine.operations, cx.client.handle.profile.is_local());
    let refuse = |error: SettingError| Error::from_text(format!("ERR {error}"));
    let _configuring = operations.configuring.lock();
    let proposed = cx.settings().clone();
    proposed.change(&pairs, is_local).map_err(refuse)?;
    let changed: Vec<_> = pairs.iter().filter_map(|(name, _)| Id::find(name)).collect();
    let name = changed[0].setting().name.into();
    adopt(cx.engine, &proposed, &changed).map_err(|reason| refuse(SettingError::Refused { name, reason }))?;
    cx.settings().change(&pairs, is_local).map_err(refuse)?;
    cx.engine.apply_settings();
    if changed.contains(&const { Id::of("requirepass") }) {
        Users::adopt_requirepass(cx.client)?;
    }
    cx.engine.sharing.bequeath_settings(cx.engine);
    reply.ok()
}

/// Refuses what a running store cannot honour, and tells the server of the rest.
fn adopt(engine: &Engine, proposed: &Settings, changed: &[Id]) -> Result<(), String> {
    if engine.persistence.is_durable() && proposed.dir() != engine.settings.dir() {
        return Err("a durable store cannot move while it is open".into());
    } else if !proposed.dir().is_dir() && changed.contains(&const { Id::of("dir") }) {
        return Err("No such file or directory".into());
    } else if !engine.persistence.is_durable()
        && changed.contains(&const { Id::of("appendonly") })
        && proposed.appendonly() == Some(true)
    {
        return Err("a store that was opened in memory only cannot start a log".into());
    }
    match engine.operations.host.get() {
        Some(host) => host.reconfigure(&engine.settings, proposed, changed),
        None => crate::replication::check_embedded(proposed),
    }
}

fn rewrite(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let file = cx.engine.operations.host.get().and_then(|host| host.configuration_file());
    let file = file.ok_or(Error::new("ERR The server is running without a config file"))?;
    let _configuring = cx.engine.operations.configuring.lock();
    cx.engine.users.declare_in(cx.settings());
    cx.settings()
        .rewrite_file(file)
        .map_err(|error| Error::from_text(format!("ERR Rewriting config file: {error}")))?;
    reply.ok()
}

fn reset_statistics(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    cx.engine.statistics.reset();
    cx.engine.replication.reset_statistics();
    cx.engine.users.log.lock().reset_totals();
    cx.engine.keyspace.disposer().reset_count();
    cx.engine.operations.timings.reset();
    *cx.engine.operations.rates.lock() = Rates::default();
    reply.ok()
}
