//! What logs and snapshots share: a header that names the format, and checksummed frames.
//!
//! A record is one frame, or several of which all but the last say that they continue. docs/persistence.md
//! describes the bytes.

use std::io::{self, Read};

use xxhash_rust::xxh3::xxh3_64;

use super::directory::{Kind, NamedFile};
use super::error::{AtPath, Result, StorageError};

pub const FORMAT_VERSION: u32 = 1;

pub const FILE_HEADER_LENGTH: usize = 24;
pub const FRAME_HEADER_LENGTH: usize = 8;

/// Bounds what a damaged length can make a reader allocate.
pub const LONGEST_FRAME: usize = 1 << 20;
const CONTINUES: u32 = 1 << 31;

pub fn file_header(kind: Kind, generation: u64) -> [u8; FILE_HEADER_LENGTH] {
    let mut header = [0; FILE_HEADER_LENGTH];
    header[..8].copy_from_slice(if kind == Kind::Log { b"KERMESLG" } else { b"KERMESSN" });
    header[8..12].copy_from_slice(&FORMAT_VERSION.to_le_bytes());
    header[12..20].copy_from_slice(&generation.to_le_bytes());
    let checksum = xxh3_64(&header[..20]) as u32;
    header[20..].copy_from_slice(&checksum.to_le_bytes());
    header
}

/// Reads the first `N` bytes of a file, and checks that they start with the header that its name promises.
pub fn read_file_header<const N: usize>(file: &NamedFile, kind: Kind, generation: u64) -> Result<[u8; N]> {
    let mut found = [0; N];
    let whole = fill(&mut file.reader(0), &mut found).at(&file.path)?;
    let expected = file_header(kind, generation);
    let version = u32::from_le_bytes([found[8], found[9], found[10], found[11]]);
    if found[..8] == expected[..8] && version > FORMAT_VERSION {
        return Err(StorageError::NewerFormat { path: file.path.clone(), version });
    }
    if !whole || !found.starts_with(&expected) {
        return Err(StorageError::damaged(&file.path, 0, "the header is not that of this file"));
    }
    Ok(found)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FrameHeader(u64);

impl FrameHeader {
    /// The payload is not empty, so that no header is all zeros, like unwritten space.
    #[inline]
    pub fn new(payload: &[u8], continues: bool) -> Self {
        debug_assert!((1..=LONGEST_FRAME).contains(&payload.len()));
        let length = payload.len() as u32 | if continues { CONTINUES } else { 0 };
        Self(u64::from(length) | u64::from(xxh3_64(payload) as u32 ^ length) << 32)
    }

    /// `None` if what follows cannot be a header.
    pub fn read(reader: &mut impl Read) -> io::Result<Option<Self>> {
        let mut bytes = [0; FRAME_HEADER_LENGTH];
        let whole = fill(reader, &mut bytes)?;
        let header = Self(u64::from_le_bytes(bytes));
        Ok((whole && (1..=LONGEST_FRAME).contains(&header.payload_length())).then_some(header))
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; FRAME_HEADER_LENGTH] {
        self.0.to_le_bytes()
    }

    pub fn payload_length(self) -> usize {
        (self.0 as u32 & !CONTINUES) as usize
    }

    pub fn continues(self) -> bool {
        self.0 as u32 & CONTINUES != 0
    }
}

/// Writes bytes of a record at `offset`, as frames, and returns the offset after them.
pub fn write_frames(file: &NamedFile, mut offset: u64, bytes: &[u8], ends_record: bool) -> Result<u64> {
    let mut payloads = bytes.chunks(LONGEST_FRAME).peekable();
    while let Some(payload) = payloads.next() {
        let header = FrameHeader::new(payload, payloads.peek().is_some() || !ends_record).to_bytes();
        if payload.len() <= 4096 {
            file.write_at(&[&header, payload].concat(), offset)?;
        } else {
            file.write_at(&header, offset)?;
            file.write_at(payload, offset + FRAME_HEADER_LENGTH as u64)?;
        }
        offset += (FRAME_HEADER_LENGTH + payload.len()) as u64;
    }
    Ok(offset)
}

/// Appends the next frame's payload to `record`. `None` if the frame is missing, cut short or changed.
pub fn read_frame(reader: &mut impl Read, record: &mut Vec<u8>) -> io::Result<Option<FrameHeader>> {
    let Some(header) = FrameHeader::read(reader)? else { return Ok(None) };
    let start = record.len();
    record.resize(start + header.payload_length(), 0);
    let sound = fill(reader, &mut record[start..])?
        && header == FrameHeader::new(&record[start..], header.continues());
    Ok(sound.then_some(header))
}

/// False if the input ends first.
fn fill(reader: &mut impl Read, buffer: &mut [u8]) -> io::Result<bool> {
    match reader.read_exact(buffer) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
