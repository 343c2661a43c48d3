//! The table of all commands, and finding a row by name.

use std::sync::LazyLock;

use super::{Command, FAMILIES};
use crate::{Error, Result};

const SLOTS: usize = 2048;

struct Table {
    commands: Vec<Command>,
    /// Open addressing by name. A slot holds a command's id plus one, or zero.
    slots: Box<[u16; SLOTS]>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let rows =
        FAMILIES.iter().flat_map(|&(group, rows)| rows.iter().map(move |&row| Command { group, ..row }));
    let mut table = Table { commands: rows.collect(), slots: Box::new([0; SLOTS]) };
    let parents: Vec<_> =
        table.commands.iter().filter_map(|command| Some(command.name.split_once('|')?.0)).collect();
    for (id, command) in table.commands.iter_mut().enumerate() {
        command.id = id as u16;
        command.name_words = 1 + u8::from(command.name.contains('|'));
        command.has_subcommands = parents.contains(&command.name);
        let free =
            probe(command.name.as_bytes()).find(|&slot| table.slots[slot] == 0).expect("the table has room");
        table.slots[free] = command.id + 1;
    }
    table
});

/// The slots where `name` may be, in any letter case. Five of its letters and its length choose the first.
#[inline(always)]
fn probe(name: &[u8]) -> impl Iterator<Item = usize> + use<> {
    let at = |index: usize| u64::from(name.get(index).copied().unwrap_or(0) | 0x20);
    let length = name.len();
    let mixed = at(0)
        | at(1) << 8
        | at(length / 2) << 16
        | at(length.wrapping_sub(2)) << 24
        | at(length.wrapping_sub(1)) << 32;
    let home = ((mixed | (length as u64) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 53) as usize;
    (home..home + SLOTS).map(|slot| slot % SLOTS)
}

/// Every row, subcommands too, in the order of their ids.
pub fn all() -> &'static [Command] {
    &TABLE.commands
}

/// The row with this name, in any letter case. A subcommand's is like `object|encoding`.
#[inline]
pub fn find(name: &[u8]) -> Option<&'static Command> {
    let table = &*TABLE;
    let mut candidates =
        probe(name).map_while(|slot| table.commands.get(usize::from(table.slots[slot]).wrapping_sub(1)));
    candidates.find(|command| {
        command.name.len() == name.len()
            && command.name.bytes().zip(name).all(|(own, byte)| own == byte.to_ascii_lowercase())
    })
}

/// The row that a whole command asks for, which may be a subcommand's. Its arity is not checked.
#[inline]
pub fn resolve(arguments: &[&[u8]]) -> Result<&'static Command> {
    let command = arguments.first().and_then(|name| find(name)).filter(|command| !command.is_subcommand());
    match (command, arguments.get(1)) {
        (Some(parent), Some(name)) if parent.has_subcommands => subcommand(parent, name),
        (Some(command), _) => Ok(command),
        (None, _) => Err(unknown(arguments)),
    }
}

/// An error quotes no more of a client's text than this.
const QUOTED: usize = 128;

fn shortened(text: &[u8], limit: usize) -> &[u8] {
    &text[..text.iter().take(limit).take_while(|&&byte| byte != 0).count()]
}

fn subcommand(parent: &Command, name: &[u8]) -> Result<&'static Command> {
    let name = &name[..name.len().min(QUOTED)];
    find(&[parent.name.as_bytes(), b"|", name].concat()).ok_or_else(|| {
        Error::quoting(
            "ERR unknown subcommand '",
            name,
            &format!("'. Try {} HELP.", parent.name.to_uppercase()),
        )
    })
}

#[cold]
fn unknown(arguments: &[&[u8]]) -> Error {
    let name = shortened(arguments.first().copied().unwrap_or_default(), QUOTED);
    let mut quoted = Vec::new();
    for argument in arguments.iter().skip(1) {
        let Some(room @ 1..) = QUOTED.checked_sub(quoted.len()) else { break };
        quoted.extend([b"'", shortened(argument, room), b"' "].concat());
    }
    let introduction: &[u8] = if quoted.is_empty() { b"" } else { b", with args beginning with: " };
    Error::from_text([b"ERR unknown command '", name, b"'", introduction, &quoted].concat())
}

impl Command {
    pub fn is_subcommand(&self) -> bool {
        self.name_words == 2
    }

    pub fn subcommands(&self) -> impl Iterator<Item = &'static Self> {
        all()
            .iter()
            .filter(|command| command.name.split_once('|').is_some_and(|(parent, _)| parent == self.name))
    }
}
