//! Reads a directory's latest snapshot and the logs after it into a store. Reading changes no file.

use std::sync::Arc;

use super::directory::{Directory, Kind};
use super::disk::Access;
use super::error::{Result, StorageError};
use super::loader::{Loader, limits};
use super::log::{Ending, FIRST_RECORD, LogFile, Mark};
use super::rdb::{self, NEWEST_VERSION};
use super::snapshot::Batches;
use crate::engine::Engine;

/// A new store has this log, and no snapshot unless it was imported.
pub const FIRST_GENERATION: u64 = 1;

/// Decides what a problem means: an error stops the reading, and `Ok` goes on without what cannot be read.
pub type OnProblem<'a> = &'a (dyn Fn(StorageError) -> Result<()> + Sync);

#[derive(Default)]
pub struct Recovered {
    pub snapshot_bytes: u64,
    /// The logs that were replayed, oldest first.
    pub logs: Vec<(u64, Ending)>,
    pub records: u64,
}

pub fn has_store(directory: &Directory) -> Result<bool> {
    Ok(!directory.generations(Kind::Log)?.is_empty() || !directory.generations(Kind::Snapshot)?.is_empty())
}

pub fn read(directory: &Directory, engine: &Arc<Engine>, on_problem: OnProblem) -> Result<Recovered> {
    let mut recovered = Recovered::default();
    let snapshot = directory.generations(Kind::Snapshot)?.pop();
    if let Some(generation) = snapshot {
        match load_snapshot(directory, generation, engine, on_problem) {
            Ok(bytes) => recovered.snapshot_bytes = bytes,
            Err(problem) => on_problem(problem)?,
        }
    }
    let logs = directory.generations(Kind::Log)?;
    let mut first = snapshot.unwrap_or(FIRST_GENERATION);
    if let (None, Some(&oldest)) = (snapshot, logs.first().filter(|&&oldest| oldest > first)) {
        on_problem(missing(directory, Kind::Snapshot, oldest))?;
        first = oldest;
    }
    replay_logs(directory, first, &logs, engine, &mut recovered).or_else(on_problem)?;
    Ok(recovered)
}

fn missing(directory: &Directory, kind: Kind, generation: u64) -> StorageError {
    StorageError::damaged(&directory.path.join(kind.name(generation)), 0, "the file is missing")
}

/// Returns the length of the file.
fn load_snapshot(
    directory: &Directory,
    generation: u64,
    engine: &Arc<Engine>,
    on_problem: OnProblem,
) -> Result<u64> {
    const BYTES_FOR_A_THREAD: u64 = 1 << 20;
    let file = directory.open(&Kind::Snapshot.name(generation), Access::Read)?;
    let (batches, length) = (Batches::new(&file, generation)?, file.length()?);
    let work = || {
        let mut loader = Loader::new(engine);
        let limits = limits(&engine.settings);
        let mut load = |input: &mut rdb::Input| {
            loader.load_all(|load| rdb::read_body(input, NEWEST_VERSION, &limits, load))
        };
        while batches.load_next(&mut load).or_else(|problem| on_problem(problem).map(|()| true))? {}
        Ok(())
    };
    let work = || work().inspect_err(|_| batches.abandon());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let helpers = (1..cores.min((length / BYTES_FOR_A_THREAD) as usize).min(16))
            .filter_map(|_| {
                std::thread::Builder::new().name("kermes-load".into()).spawn_scoped(scope, work).ok()
            })
            .collect::<Vec<_>>();
        let join = |helper: std::thread::ScopedJoinHandle<_>| {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        let own = work();
        helpers.into_iter().map(join).fold(own, Result::and).map(|()| length)
    })
}

fn replay_logs(
    directory: &Directory,
    first: u64,
    logs: &[u64],
    engine: &Arc<Engine>,
    recovered: &mut Recovered,
) -> Result<()> {
    let (mut loader, boot) = (Loader::new(engine), directory.disk.boot_id());
    let mut generation = first;
    let (last, end) = loop {
        if !logs.contains(&generation) {
            return Err(missing(directory, Kind::Log, generation));
        }
        let log = LogFile::open(directory, generation, Access::Read)?;
        let ending = log.read(boot, &mut |offset, record| {
            recovered.records += 1;
            loader.replay(record).map_err(|reason| {
                StorageError::unsupported(
                    &log.named.path,
                    format!("the record at offset {offset} fails: {reason}"),
                )
            })
        })?;
        recovered.logs.push((generation, ending));
        if !ending.sealed {
            break (log.named.path, ending.offset);
        }
        generation += 1;
    };
    // Later logs follow a hole, so they are dropped. That is right only if none of them was promised to be kept.
    for &later in logs.iter().filter(|&&later| later > generation) {
        if LogFile::open(directory, later, Access::Read)?.mark(Mark::Synced)? > FIRST_RECORD {
            return Err(StorageError::damaged(&last, end, "the log ends here, but a later one has records"));
        }
    }
    Ok(())
}

impl Recovered {
    /// Drops whatever was not replayed, puts the rest on the disk, and returns the last log with its length.
    pub fn adopt(&self, directory: &Directory) -> Result<(LogFile, u64)> {
        let (first, (last, ending)) = (self.logs[0].0, self.logs[self.logs.len() - 1]);
        for later in directory.generations(Kind::Log)?.into_iter().filter(|&later| later > last) {
            directory.remove(&Kind::Log.name(later))?;
        }
        // This also makes the snapshot's name durable, before the files that it replaces go.
        directory.sync()?;
        directory.remove_before(first)?;
        for (generation, ending) in &self.logs {
            let log = LogFile::open(directory, *generation, Access::Write)?;
            if ending.torn {
                tracing::warn!(
                    "dropped an unfinished record at offset {} of {}",
                    ending.offset,
                    log.named.path.display()
                );
            }
            log.adopt(ending, directory.disk.boot_id())?;
        }
        Ok((LogFile::open(directory, last, Access::Write)?, ending.offset))
    }
}
