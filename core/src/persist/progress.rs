//! Tells, through `tracing`, how far a long load has come.

use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use super::directory::NamedFile;
use super::disk::FileReader;
use super::error::Result;

const INTERVAL: Duration = Duration::from_secs(2);

pub struct Progress<'a> {
    path: &'a Path,
    length: u64,
    last_report: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(file: &'a NamedFile) -> Result<Self> {
        Ok(Self { path: &file.path, length: file.length()?, last_report: Instant::now() })
    }

    pub fn reach(&mut self, offset: u64) {
        if self.last_report.elapsed() >= INTERVAL {
            self.last_report = Instant::now();
            let percent = offset * 100 / self.length.max(1);
            tracing::info!("loading {}: {percent}% of {} MB", self.path.display(), self.length >> 20);
        }
    }
}

/// Reads a file, reporting as it goes.
pub struct Reporting<'a> {
    reader: FileReader<'a>,
    progress: Progress<'a>,
}

impl<'a> Reporting<'a> {
    pub fn new(file: &'a NamedFile, offset: u64) -> Result<Self> {
        Ok(Self { reader: file.reader(offset), progress: Progress::new(file)? })
    }
}

impl Read for Reporting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.progress.reach(self.reader.offset);
        self.reader.read(buffer)
    }
}
