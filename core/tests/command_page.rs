//! Keeps the list of commands in `docs/commands.md` equal to the command table.
//!
//! `UPDATE_DOCS=1 cargo test --test command_page` writes it.

use std::fmt::Write;
use std::{env, fs};

use kermes::commands::{self, BLOCKING, Command, Group, WRITE};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
const START: &str = "<!-- From the command table: UPDATE_DOCS=1 cargo test --test command_page -->\n";
const END: &str = "<!-- End of the generated part. -->\n";

fn title(group: Group) -> String {
    match group {
        Group::Generic => "Any key".into(),
        Group::SortedSet => "Sorted set".into(),
        Group::PubSub => "Publish/subscribe".into(),
        other => format!("{other:?}"),
    }
}

/// A command with its subcommands, as in `` `XINFO` (`GROUPS`, `STREAM`) ``.
fn entry(command: &Command) -> String {
    let mut subcommands: Vec<_> = command
        .subcommands()
        .map(|subcommand| format!("`{}`", subcommand.name[command.name.len() + 1..].to_uppercase()))
        .collect();
    subcommands.sort();
    let name = format!("`{}`", command.name.to_uppercase());
    let mark = if command.is(BLOCKING) { "†" } else { "" };
    if subcommands.is_empty() { name + mark } else { format!("{name} ({})", subcommands.join(", ")) }
}

fn listing() -> String {
    let mut all: Vec<_> = commands::all().iter().filter(|command| !command.is_subcommand()).collect();
    all.sort_by_key(|command| (command.group as u8, command.name));
    let mut text = format!("Kermes has {} commands. Those marked † can block.\n\n", all.len());
    text += "| Group | Flagged `write` | Others |\n|---|---|---|\n";
    for group in all.chunk_by(|one, next| one.group == next.group) {
        let [writers, others] = [true, false].map(|wanted| {
            let writes =
                |command: &Command| command.is(WRITE) || command.subcommands().any(|one| one.is(WRITE));
            let chosen = group.iter().filter(|command| writes(command) == wanted);
            chosen.map(|command| entry(command)).collect::<Vec<_>>().join(", ")
        });
        writeln!(text, "| {} | {writers} | {others} |", title(group[0].group)).unwrap();
    }
    text
}

#[test]
fn the_command_page_lists_the_whole_table() {
    let page = fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once(START).expect("the page has its first marker");
    let (_, after) = rest.split_once(END).expect("the page has its second marker");
    let fresh = format!("{before}{START}\n{}\n{END}{after}", listing());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &fresh).unwrap();
    }
    let is_fresh = fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n") == fresh;
    assert!(is_fresh, "docs/commands.md is stale: run UPDATE_DOCS=1 cargo test --test command_page");
}
