//! One log file: its marks, and reading it back.
//!
//! Records are appended one after another, so a file is whole records and then, perhaps, a tail that a killed
//! writer or a power loss tore. A tear looks like damage. The marks in the header tell them apart.

use std::io::BufReader;

use crate::persist::directory::{Directory, Kind, NamedFile};
use crate::persist::disk::Access;
use crate::persist::error::{AtPath, Result, StorageError};
use crate::persist::frame::{self, FILE_HEADER_LENGTH, FRAME_HEADER_LENGTH};
use crate::persist::progress::Reporting;

pub const FIRST_RECORD: u64 = 64;

/// The offsets of the header's words, each of which is overwritten on its own.
#[derive(Clone, Copy)]
pub enum Mark {
    /// The boot in which the file was last opened for writing.
    Boot = 24,
    /// Every record before this offset reached the disk.
    Synced = 32,
    /// Every record before this offset reached the operating system, which keeps it until the next boot.
    Written = 40,
    /// The file's final length, once the next log has taken over; zero before.
    Sealed = 48,
}

pub struct LogFile {
    pub named: NamedFile,
    pub generation: u64,
}

/// Where a log's whole records end.
#[derive(Clone, Copy)]
pub struct Ending {
    pub offset: u64,
    /// Whether these are all of its records, and the next log continues from them.
    pub sealed: bool,
    /// Whether a torn tail follows.
    pub torn: bool,
}

impl LogFile {
    pub fn create(directory: &Directory, generation: u64) -> Result<Self> {
        let mut header = [0; FIRST_RECORD as usize];
        header[..FILE_HEADER_LENGTH].copy_from_slice(&frame::file_header(Kind::Log, generation));
        header[Mark::Boot as usize..][..8]
            .copy_from_slice(&directory.disk.boot_id().unwrap_or(0).to_le_bytes());
        let named = directory.publish(&Kind::Log.name(generation), |file| file.write_at(&header, 0))?;
        Ok(Self { named, generation })
    }

    pub fn open(directory: &Directory, generation: u64, access: Access) -> Result<Self> {
        Ok(Self { named: directory.open(&Kind::Log.name(generation), access)?, generation })
    }

    pub fn mark(&self, mark: Mark) -> Result<u64> {
        let header: [u8; FIRST_RECORD as usize] =
            frame::read_file_header(&self.named, Kind::Log, self.generation)?;
        Ok(u64::from_le_bytes(std::array::from_fn(|index| header[mark as usize + index])))
    }

    pub fn set_mark(&self, mark: Mark, value: u64) -> Result<()> {
        self.named.write_at(&value.to_le_bytes(), mark as u64)
    }

    /// The offset before which a bad record is damage.
    fn promised(&self, boot: Option<u64>) -> Result<u64> {
        let written = self.mark(Mark::Written)?.max(self.mark(Mark::Sealed)?);
        Ok(self.mark(Mark::Synced)?.max(if Some(self.mark(Mark::Boot)?) == boot { written } else { 0 }))
    }

    /// Passes each whole record to `apply`, with its offset.
    pub fn read(&self, boot: Option<u64>, apply: &mut dyn FnMut(u64, &[u8]) -> Result<()>) -> Result<Ending> {
        let (promised, seal) = (self.promised(boot)?, self.mark(Mark::Sealed)?);
        let mut reader = BufReader::with_capacity(1 << 18, Reporting::new(&self.named, FIRST_RECORD)?);
        let (mut offset, mut frames, mut record) = (FIRST_RECORD, 0, Vec::new());
        while let Some(header) = frame::read_frame(&mut reader, &mut record).at(&self.named.path)? {
            frames += 1;
            if !header.continues() {
                apply(offset, &record)?;
                offset += (frames * FRAME_HEADER_LENGTH + record.len()) as u64;
                frames = 0;
                record.clear();
            }
        }
        if offset < promised {
            return Err(StorageError::damaged(
                &self.named.path,
                offset,
                "a record is missing or fails its checksum",
            ));
        }
        Ok(Ending { offset, sealed: offset == seal, torn: !record.is_empty() })
    }

    /// Drops whatever follows `end`, and puts the rest on the disk.
    pub fn settle(&self, end: u64) -> Result<()> {
        self.named.file.truncate(end).at(&self.named.path)?;
        self.named.sync()
    }

    /// Takes over a file that an earlier process left, whose whole records were read.
    pub fn adopt(&self, ending: &Ending, boot: Option<u64>) -> Result<()> {
        let (synced, end) = (self.mark(Mark::Synced)?.max(FIRST_RECORD), ending.offset);
        // If that process had a sync fail, the system may hold pages that it will never write unless they change.
        self.named.each_chunk(synced..end, &mut |chunk, offset| self.named.write_at(chunk, offset))?;
        // In this order, no mark promises too much if the process dies between two of them.
        self.set_mark(Mark::Written, end)?;
        self.set_mark(Mark::Sealed, if ending.sealed { end } else { 0 })?;
        self.set_mark(Mark::Boot, boot.unwrap_or(0))?;
        self.settle(end)?;
        self.set_mark(Mark::Synced, end)
    }
}
