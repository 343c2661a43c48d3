//! Making a durable store's directory hold other data, wholly or not at all.
//!
//! The new data becomes the next generation's snapshot. While that is a draft, recovery sees the old data. Giving it
//! its name is the commit, which the caller makes with every shard locked, as it changes the data in memory.

use std::io;
use std::sync::MutexGuard;

use super::directory::Draft;
use super::error::{AtPath, Result};
use super::log::Successor;
use super::{Journal, snapshot};
use crate::engine::Engine;

/// For a store in memory there is nothing to do.
pub struct Replacement<'a>(Option<Files<'a>>);

struct Files<'a> {
    journal: &'a Journal,
    generation: u64,
    /// Until the commit.
    prepared: Option<(Draft<'a>, Successor)>,
    is_committed: bool,
    _turn: MutexGuard<'a, ()>,
}

impl<'a> Replacement<'a> {
    /// Writes the data of `other` to the directory of `engine`.
    pub fn prepare(engine: &'a Engine, other: &Engine) -> Result<Self> {
        let Some(journal) = engine.persistence.journal.get() else { return Ok(Self(None)) };
        let directory = &journal.directory;
        let turn = engine.persistence.tasks.take_turn().at(&directory.path)?;
        journal.refusal().map_or(Ok(()), |refusal| Err(io::Error::other(refusal))).at(&directory.path)?;
        let generation = journal.generation() + 1;
        let log = journal.create_log(generation)?;
        let prepared = Some((snapshot::draft(other, directory, generation, &mut || {})?, log));
        Ok(Self(Some(Files { journal, generation, prepared, is_committed: false, _turn: turn })))
    }

    /// After an error the directory is as it was.
    pub fn commit(&mut self) -> Result<()> {
        let Some(files) = &mut self.0 else { return Ok(()) };
        let Some((draft, log)) = files.prepared.take() else { return Ok(()) };
        let bytes = draft.length()?;
        draft.rename()?;
        files.is_committed = files.journal.continue_from(log, bytes);
        Ok(())
    }
}

impl Drop for Files<'_> {
    /// Removing the old files takes a while, so it waits until the shards are free.
    fn drop(&mut self) {
        self.prepared = None;
        if self.is_committed
            && let Err(error) = self.journal.directory.remove_before(self.generation)
        {
            tracing::warn!("the earlier data could not be removed: {error}");
        }
    }
}
