//! The keys and functions between a file's header and its checksum.

use super::read_value::{Limits, module_name, read_value};
use super::{Input, Invalid, Result, opcode, require};
use crate::clock::Timestamp;
use crate::keyspace::Content;

pub enum Item<'a> {
    Key(Record<'a>),
    /// How many keys the file claims to have for a database.
    Size {
        database: usize,
        keys: usize,
    },
    /// The source of a library of functions.
    Library(&'a [u8]),
    /// A name and its value, which say something of the file.
    Property(&'a [u8], &'a [u8]),
}

pub struct Record<'a> {
    pub database: usize,
    pub key: &'a [u8],
    pub deadline: Option<Timestamp>,
    pub value: Content<'a>,
}

/// Passes each item to `take`, up to and including the end marker.
pub fn read_body(
    input: &mut Input,
    version: u16,
    limits: &Limits,
    take: &mut dyn FnMut(Item) -> Result<()>,
) -> Result<()> {
    let (mut database, mut deadline, mut key) = (0, None, Vec::new());
    loop {
        match input.byte()? {
            opcode::END => return Ok(()),
            opcode::SELECT => database = input.length()? as usize,
            opcode::DEADLINE => deadline = Some(input.time()?),
            opcode::DEADLINE_IN_SECONDS => {
                deadline = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000);
            }
            opcode::DATABASE_SIZE => {
                let (keys, _deadlines) = (input.length()? as usize, input.length()?);
                take(Item::Size { database, keys })?;
            }
            opcode::FUNCTION => take(Item::Library(input.string()?))?,
            opcode::PROPERTY => {
                input.string_into(&mut key)?;
                take(Item::Property(&key, input.string()?))?;
            }
            opcode::SLOT_SIZE => (0..3).try_for_each(|_| input.length().map(drop))?,
            opcode::IDLE_TIME => _ = input.length()?,
            opcode::FREQUENCY => _ = input.byte()?,
            opcode::MODULE_STATE => skip_module_state(input)?,
            opcode::EARLY_FUNCTION => {
                return Err(unsupported("a function from a release candidate of Redis 7.0"));
            }
            opcode::KEY_NOTE => {
                return Err(unsupported("a module's notes on a key, or a slot that was being moved"));
            }
            kind => {
                input.string_into(&mut key)?;
                let value = read_value(input, kind, version, limits).map_err(|invalid| match invalid {
                    Invalid::Unsupported(what) => {
                        Invalid::Unsupported(format!("key {:?} holds {what}", String::from_utf8_lossy(&key)))
                    }
                    invalid => invalid,
                })?;
                // Some releases wrote empty collections, which stand for no key.
                if let (deadline, Some(value)) = (deadline.take(), value) {
                    let deadline = deadline.map(|time| time.max(1) as Timestamp);
                    take(Item::Key(Record { database, key: &key, deadline, value }))?;
                }
            }
        }
    }
}

fn unsupported(what: &str) -> Invalid {
    Invalid::Unsupported(format!("it holds {what}"))
}

/// Redis 8's bundled modules write their state even if they were never used, so it does not stop an import.
fn skip_module_state(input: &mut Input) -> Result<()> {
    let name = module_name(input.length()?);
    loop {
        match input.length()? {
            0 => break,
            1 | 2 => _ = input.length()?,
            3 => _ = input.take(4)?,
            4 => _ = input.take(8)?,
            other => {
                require(other == 5, "a module's state has an unknown part").and(input.string().map(drop))?;
            }
        }
    }
    tracing::warn!("left out the state of the module {name}, which is no part of any key");
    Ok(())
}
