//! Checking a closed store, and salvaging what can be read of a damaged one.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use super::directory::Directory;
use super::error::{AtPath, Result, StorageError};
use super::{RealDisk, journal, lock, recovery};
use crate::{Settings, Store};

/// What was found in a directory.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The keys that could be read, including any that have expired since.
    pub keys: usize,
    /// The transactions that could be read from the log.
    pub transactions: u64,
    /// Whether the log ends in an unfinished record. A crash leaves one, and opening drops it.
    pub torn_tail: bool,
    /// If there is any, the store does not open.
    pub problems: Vec<StorageError>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problems.iter().try_for_each(|problem| writeln!(f, "{problem}"))?;
        if self.torn_tail {
            writeln!(f, "The log ends in an unfinished record, which opening drops.")?;
        }
        let verdict = if self.problems.is_empty() {
            "The store is sound"
        } else {
            "The store is damaged. Still readable"
        };
        write!(f, "{verdict}: {} keys, after {} logged transactions.", self.keys, self.transactions)
    }
}

/// Reads all of a store that is not open, and changes nothing.
pub fn check(path: impl AsRef<Path>, settings: Settings) -> Result<Report> {
    read(path.as_ref(), settings).map(|(_, report)| report)
}

/// Like [`check`], and writes what could be read as a store in `new_path`, which is missing or empty.
pub fn salvage(path: impl AsRef<Path>, new_path: impl AsRef<Path>, settings: Settings) -> Result<Report> {
    let target = Directory::new(Arc::new(RealDisk), new_path.as_ref())?;
    target.create()?;
    if !target.names()?.is_empty() {
        return Err(io::Error::from(io::ErrorKind::DirectoryNotEmpty)).at(&target.path);
    }
    let (store, report) = read(path.as_ref(), settings)?;
    let _lock = target.lock()?;
    journal::found_store(store.engine(), &target).map(|_| report)
}

fn read(path: &Path, settings: Settings) -> Result<(Store, Report)> {
    let directory = Directory::new(Arc::new(RealDisk), path)?;
    let _lock = directory.lock_for_reading()?;
    if !recovery::has_store(&directory)? {
        return Err(io::Error::other("there is no Kermes store here")).at(path);
    }
    let (store, problems) = (Store::loading(settings), Mutex::new(Vec::new()));
    let recovered = recovery::read(&directory, store.engine(), &|problem| match problem {
        StorageError::NewerFormat { .. } => Err(problem),
        problem => {
            lock(&problems).push(problem);
            Ok(())
        }
    })?;
    let keyspace = &store.engine().keyspace;
    let participant = keyspace.register();
    let mut locked = keyspace.begin(&participant);
    while !locked.acquire(crate::keyspace::Plan::GATE, std::time::Duration::from_secs(1)) {}
    let report = Report {
        keys: (0..keyspace.databases()).map(|database| locked.totals(database).keys).sum(),
        transactions: recovered.records,
        torn_tail: recovered.logs.last().is_some_and(|(_, ending)| ending.torn),
        problems: std::mem::take(&mut lock(&problems)),
    };
    drop(locked);
    Ok((store, report))
}
