//! RDB's numbers and strings, read from a file or a connection.
//!
//! Nothing is allocated for a length that is only announced.

use std::io::{ErrorKind, Read};

use super::{CHECKSUM, Checksum, Invalid, Result};

const CHUNK: u64 = 1 << 16;
/// Three bytes of LZF stand for at most 264.
const BEST_COMPRESSION: u64 = 88;

pub struct Input<'a> {
    source: &'a mut dyn Read,
    unread: u64,
    buffer: Vec<u8>,
    /// The bytes of `buffer` before this were consumed.
    start: usize,
    /// The offset of `buffer` in the input.
    passed: u64,
    /// Covers the bytes before `buffer`.
    digest: Option<Checksum>,
    /// The latest string, if it was stored compressed or as an integer.
    expanded: Vec<u8>,
}

impl<'a> Input<'a> {
    /// Reads no more than `length` bytes of `source`.
    pub fn new(source: &'a mut dyn Read, length: u64) -> Self {
        Self {
            source,
            unread: length,
            buffer: Vec::new(),
            start: 0,
            passed: 0,
            digest: None,
            expanded: Vec::new(),
        }
    }

    pub fn with_checksum(self) -> Self {
        Self { digest: Some(CHECKSUM.digest()), ..self }
    }

    /// The checksum of all that was consumed.
    pub fn checksum(&self) -> Option<u64> {
        let mut digest = self.digest.clone()?;
        digest.update(&self.buffer[..self.start]);
        Some(digest.finalize())
    }

    pub fn offset(&self) -> u64 {
        self.passed + self.start as u64
    }

    pub fn is_finished(&self) -> bool {
        self.unread == 0 && self.is_drained()
    }

    /// Whether all that was read from the source has been consumed.
    pub fn is_drained(&self) -> bool {
        self.start == self.buffer.len()
    }

    #[inline]
    pub fn take(&mut self, count: u64) -> Result<&[u8]> {
        if count > (self.buffer.len() - self.start) as u64 {
            self.refill(count)?;
        }
        let start = self.start;
        self.start += count as usize;
        Ok(&self.buffer[start..self.start])
    }

    #[cold]
    fn refill(&mut self, count: u64) -> Result<()> {
        let missing = count - (self.buffer.len() - self.start) as u64;
        if missing > self.unread {
            return Err(Invalid::Truncated);
        }
        if let Some(digest) = &mut self.digest {
            digest.update(&self.buffer[..self.start]);
        }
        self.buffer.drain(..self.start);
        self.passed += std::mem::take(&mut self.start) as u64;
        // A connection may have no more to give than is missing.
        while (self.buffer.len() as u64) < count {
            let kept = self.buffer.len();
            self.buffer.resize(kept + CHUNK.min(self.unread) as usize, 0);
            let outcome = self.source.read(&mut self.buffer[kept..]);
            self.buffer.truncate(kept + *outcome.as_ref().unwrap_or(&0));
            match outcome {
                Ok(0) => return Err(Invalid::Io(ErrorKind::UnexpectedEof.into())),
                Ok(read) => self.unread -= read as u64,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Invalid::Io(error)),
            }
        }
        Ok(())
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N as u64)?.try_into().map_err(|_| Invalid::Truncated)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    /// Unix milliseconds.
    pub fn time(&mut self) -> Result<i64> {
        self.array().map(i64::from_le_bytes)
    }

    pub fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline]
    fn length_from(&mut self, first: u8) -> Result<u64> {
        match first {
            0..0x40 => Ok(first.into()),
            0x40..0x80 => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            0x80 => Ok(u32::from_be_bytes(self.array()?).into()),
            0x81 => self.array().map(u64::from_be_bytes),
            _ => Err(Invalid::Malformed("a length has an unknown encoding")),
        }
    }

    pub fn string(&mut self) -> Result<&[u8]> {
        let integer: i32 = match self.byte()? {
            0xc0 => i8::from_le_bytes(self.array()?).into(),
            0xc1 => i16::from_le_bytes(self.array()?).into(),
            0xc2 => i32::from_le_bytes(self.array()?),
            0xc3 => return self.compressed_string(),
            first => {
                let length = self.length_from(first)?;
                return self.take(length);
            }
        };
        self.expanded.clear();
        self.expanded.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
        Ok(&self.expanded)
    }

    /// Reads a string that has to outlive the next read.
    pub fn string_into(&mut self, target: &mut Vec<u8>) -> Result<()> {
        target.clear();
        target.extend_from_slice(self.string()?);
        Ok(())
    }

    fn compressed_string(&mut self) -> Result<&[u8]> {
        let (stored, length) = (self.length()?, self.length()?);
        let compressed = self.take(stored)?;
        self.expanded = (length <= stored * BEST_COMPRESSION)
            .then(|| lzf::decompress(compressed, length as usize).ok())
            .flatten()
            .filter(|expanded| expanded.len() as u64 == length)
            .ok_or(Invalid::Malformed("a compressed string does not expand to its length"))?;
        Ok(&self.expanded)
    }
}
