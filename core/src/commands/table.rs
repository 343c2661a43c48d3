//! The table of all commands, and finding a row by name.

use std::sync::LazyLock;

use super::{BRIEF, Command, FAMILIES, FAST};
use crate::{Error, Result};

const SLOTS: usize = 2048;

/// The number of rows.
pub const COUNT: usize = {
    let (mut count, mut family) = (0, 0);
    while family < FAMILIES.len() {
        count += FAMILIES[family].1.len();
        family += 1;
    }
    count
};

/// A name's length and its two ends, in one letter case. It tells apart all names of up to 16 letters.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Sketch {
    ends: (u64, u64),
    length: usize,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// Only for a command that needs no second look: no other name has this sketch, and it has no subcommands.
    sketch: Sketch,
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
    // The commonest commands get the first choice of slots.
    let mut commands: Vec<_> = all().iter().collect();
    commands.sort_by_key(|command| !command.is(FAST | BRIEF));
    for command in commands {
        let (name, sketch) = (command.name.as_bytes(), Sketch::of(command.name.as_bytes()));
        let free = sketch.probe().find(|&slot| slots[slot].command.is_none()).expect("the table has room");
        let is_plain =
            name.len() <= 16 && name.iter().all(u8::is_ascii_lowercase) && !command.has_subcommands;
        slots[free] =
            Slot { sketch: if is_plain { sketch } else { Sketch::default() }, command: Some(command) };
    }
    slots
});

impl Sketch {
    #[inline(always)]
    fn of(name: &[u8]) -> Self {
        let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        let ends = if let &[first, second, third] = name {
            [half(&[first, second, third, 0]), 0]
        } else if let Some((first, last)) = name.first_chunk::<8>().zip(name.last_chunk()) {
            [u64::from_le_bytes(*first), u64::from_le_bytes(*last)]
        } else if let Some((first, last)) = name.first_chunk::<4>().zip(name.last_chunk()) {
            [half(first), half(last)]
        } else {
            [name.iter().fold(0, |ends, &byte| ends << 8 | u64::from(byte)), 0]
        };
        Self { ends: ends.map(|end| end | 0x2020_2020_2020_2020).into(), length: name.len() }
    }

    #[inline(always)]
    fn probe(self) -> impl Iterator<Item = usize> {
        let mixed = (self.ends.0 ^ self.ends.1.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed >> 53) as usize..).map(|slot| slot % SLOTS)
    }
}

/// Every row, subcommands too, in the order of their ids.
pub fn all() -> &'static [Command] {
    &COMMANDS
}

/// The row with this name, in any letter case. A subcommand's is like `object|encoding`.
pub fn find(name: &[u8]) -> Option<&'static Command> {
    let mut candidates = Sketch::of(name).probe().map_while(|slot| BY_NAME[slot].command);
    candidates.find(|command| command.name.as_bytes().eq_ignore_ascii_case(name))
}

/// What [`resolve`] gives for most names, whatever follows them.
#[inline(always)]
fn find_plain(name: &[u8]) -> Option<&'static Command> {
    let (slots, sketch) = (&**BY_NAME, Sketch::of(name));
    for slot in sketch.probe().map(|slot| &slots[slot]) {
        if slot.sketch == sketch || slot.command.is_none() {
            return slot.command;
        }
    }
    None
}

/// The row that a whole command asks for, which may be a subcommand's. Its arity is not checked.
#[inline(always)]
pub fn resolve(arguments: &[&[u8]]) -> Result<&'static Command> {
    arguments.first().and_then(|name| find_plain(name)).map_or_else(|| resolve_any(arguments), Ok)
}

#[inline(never)]
fn resolve_any(arguments: &[&[u8]]) -> Result<&'static Command> {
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
