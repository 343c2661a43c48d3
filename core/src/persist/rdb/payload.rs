//! What `DUMP` and `FUNCTION DUMP` return: a value or some libraries, then an RDB version and a checksum.

use super::read_value::read_value;
use super::write_value::write_value;
use super::{CHECKSUM, Input, Invalid, Limits, Output, Result, ValueRef, is_known_version, opcode, require};
use crate::keyspace::Content;

pub(in crate::persist) fn seal(write: impl FnOnce(&mut Output)) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut output = Output::new(&mut bytes);
    write(&mut output);
    output.raw(&output.version.to_le_bytes());
    bytes.extend(CHECKSUM.checksum(&bytes).to_le_bytes());
    bytes
}

pub fn dump(value: ValueRef) -> Vec<u8> {
    seal(|output| write_value(output, None, value))
}

pub fn dump_libraries<'a>(libraries: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    seal(|output| libraries.for_each(|code| output.library(code)))
}

/// A payload whose version is known and whose checksum is right.
pub struct Payload<'a> {
    body: &'a [u8],
    version: u16,
}

impl<'a> Payload<'a> {
    pub fn verify(payload: &'a [u8]) -> Option<Self> {
        let (covered, checksum) = payload.split_last_chunk()?;
        let (body, version) = covered.split_last_chunk()?;
        let version = u16::from_le_bytes(*version);
        (is_known_version(version) && CHECKSUM.checksum(covered) == u64::from_le_bytes(*checksum))
            .then_some(Self { body, version })
    }

    /// Decodes the value, and lends it to `take`.
    pub fn with_value<T>(mut self, limits: &Limits, take: impl FnOnce(Content) -> T) -> Result<T> {
        let length = self.body.len() as u64;
        let mut input = Input::new(&mut self.body, length);
        let kind = input.byte()?;
        read_value(&mut input, kind, self.version, limits)?
            .map(take)
            .ok_or(Invalid::Malformed("the value is empty"))
    }

    /// The source of each library.
    pub fn libraries(mut self) -> Result<Vec<Vec<u8>>> {
        let length = self.body.len() as u64;
        let (mut input, mut libraries) = (Input::new(&mut self.body, length), Vec::new());
        while !input.is_finished() {
            require(input.byte()? == opcode::FUNCTION, "given type is not a function")?;
            libraries.push(input.string()?.to_vec());
        }
        Ok(libraries)
    }
}
