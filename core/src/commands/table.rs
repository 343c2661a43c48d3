//! The table of all commands, and finding a row by name.

use std::sync::LazyLock;

use super::{Command, FAMILIES};
use crate::{Error, Result};

const SLOTS: usize = 2048;

/// A name's length and its first and last four bytes, in one letter case. It tells apart all names of up to eight letters.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Sketch {
    ends: u64,
    length: u32,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    sketch: Sketch,
    /// Whether only the command's name, in any letter case, has this sketch.
    is_exact: bool,
    command: Option<&'static Command>,
}

static COMMANDS: LazyLock<Vec<Command>> = LazyLock::new(|| {
    let rows =
        FAMILIES.iter().flat_map(|&(group, rows)| rows.iter().map(move |&row| Command { group, ..row }));
    let mut commands: Vec<_> = rows.collect();
    let parents: Vec<_> =
        commands.iter().filter_map(|command| Some(command.name.split_once('|')?.0)).collect();
    for (id, command) in commands.iter_mut().enumerate() {
        command.id = id as u16;
        command.name_words = 1 + u8::from(command.name.contains('|'));
        command.has_subcommands = parents.contains(&command.name);
    }
    commands
});

/// Open addressing by sketch.
static BY_NAME: LazyLock<Box<[Slot; SLOTS]>> = LazyLock::new(|| {
    let mut slots: Box<[Slot; SLOTS]> =
        vec![Slot::default(); SLOTS].try_into().unwrap_or_else(|_| unreachable!());
    for command in all() {
        let (name, sketch) = (command.name.as_bytes(), Sketch::of(command.name.as_bytes()));
        let free = sketch.probe().find(|&slot| slots[slot].command.is_none()).expect("the table has room");
        let is_exact = name.len() <= 8 && name.iter().all(u8::is_ascii_lowercase);
        slots[free] = Slot { sketch, is_exact, command: Some(command) };
    }
    slots
});

impl Sketch {
    #[inline(always)]
    fn of(name: &[u8]) -> Self {
        let word = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        let ends = match (name.first_chunk(), name.last_chunk(), name) {
            (Some(first), Some(last), _) => word(first) | word(last) << 32,
            (.., &[first, second, third]) => word(&[first, second, third, 0]),
            _ => name.iter().fold(0, |ends, &byte| ends << 8 | u64::from(byte)),
        };
        Self { ends: ends | 0x2020_2020_2020_2020, length: name.len() as u32 }
    }

    #[inline(always)]
    fn probe(self) -> impl Iterator<Item = usize> {
        let home =
            (self.ends.wrapping_add(self.length.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 53) as usize;
        (home..).map(|slot| slot % SLOTS)
    }
}

/// Every row, subcommands too, in the order of their ids.
pub fn all() -> &'static [Command] {
    &COMMANDS
}

/// The row with this name, in any letter case. A subcommand's is like `object|encoding`.
#[inline(always)]
pub fn find(name: &[u8]) -> Option<&'static Command> {
    let (slots, sketch) = (&**BY_NAME, Sketch::of(name));
    for slot in sketch.probe().map(|slot| &slots[slot]) {
        let command = slot.command?;
        if slot.sketch == sketch && (slot.is_exact || command.name.as_bytes().eq_ignore_ascii_case(name)) {
            return Some(command);
        }
    }
    None
}

/// The row that a whole command asks for, which may be a subcommand's. Its arity is not checked.
#[inline(always)]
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

#[inline(never)]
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
