//! RDB's numbers and strings, written to a buffer that a large value drains as it goes.

use super::{OLDEST_WRITTEN_VERSION, opcode};

/// How much to gather before writing.
pub const BATCH: usize = 1 << 18;

type Drain<'a> = &'a mut dyn FnMut(&[u8]);

pub struct Output<'a> {
    pub bytes: &'a mut Vec<u8>,
    /// The oldest RDB version that can hold what was written.
    pub version: u16,
    drain: Option<Drain<'a>>,
}

impl<'a> Output<'a> {
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        Self { bytes, version: OLDEST_WRITTEN_VERSION, drain: None }
    }

    /// Passes the buffer to `drain`, and empties it, whenever it grows large.
    pub fn draining(bytes: &'a mut Vec<u8>, drain: Drain<'a>) -> Self {
        Self { drain: Some(drain), ..Self::new(bytes) }
    }

    pub fn needs_version(&mut self, version: u16) {
        self.version = self.version.max(version);
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        match &mut self.drain {
            Some(drain) if self.bytes.len() + bytes.len() > BATCH => {
                drain(self.bytes);
                self.bytes.clear();
                drain(bytes);
            }
            _ => self.bytes.extend_from_slice(bytes),
        }
    }

    /// Unix milliseconds.
    pub fn time(&mut self, time: i64) {
        self.raw(&time.to_le_bytes());
    }

    #[inline]
    pub fn length(&mut self, length: u64) {
        match length {
            0..0x40 => self.byte(length as u8),
            0x40..0x4000 => self.raw(&(length as u16 | 0x4000).to_be_bytes()),
            0x4000..=0xffff_ffff => {
                self.byte(0x80);
                self.raw(&(length as u32).to_be_bytes());
            }
            _ => {
                self.byte(0x81);
                self.raw(&length.to_be_bytes());
            }
        }
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.length(count as u64);
    }

    #[inline]
    pub fn string(&mut self, string: &[u8]) {
        self.count(string.len());
        self.raw(string);
    }

    /// The keys that follow belong to this database.
    pub fn select(&mut self, database: usize) {
        self.byte(opcode::SELECT);
        self.count(database);
    }

    /// The source of a library of functions.
    /// Announces the size of the selected database.
    pub fn database_size(&mut self, keys: usize, deadlines: usize) {
        self.byte(opcode::DATABASE_SIZE);
        self.count(keys);
        self.count(deadlines);
    }

    pub fn library(&mut self, code: &[u8]) {
        self.needs_version(10);
        self.byte(opcode::FUNCTION);
        self.string(code);
    }
}
