//! A store's directory: the names of its files, its lock, and how a file appears whole or not at all.

use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::disk::{Access, Disk, File, FileReader};
use super::error::{AtPath, Result, StorageError};

const LOCK: &str = "kermes.lock";
const DRAFT_SUFFIX: &str = ".kermes-draft";

/// Snapshot N is the data as it was before the first record of log N.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Log,
    Snapshot,
}

impl Kind {
    fn extension(self) -> &'static str {
        match self {
            Self::Log => ".log",
            Self::Snapshot => ".snapshot",
        }
    }

    pub fn name(self, generation: u64) -> String {
        format!("kermes-{generation:08}{}", self.extension())
    }

    fn generation_of(self, name: &str) -> Option<u64> {
        let generation = name.strip_prefix("kermes-")?.strip_suffix(self.extension())?.parse().ok()?;
        (self.name(generation) == name).then_some(generation)
    }
}

#[derive(Clone)]
pub struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
}

/// An open file, and the path that errors name.
pub struct NamedFile {
    pub file: Box<dyn File>,
    pub path: PathBuf,
}

impl NamedFile {
    pub fn reader(&self, offset: u64) -> FileReader<'_> {
        FileReader { file: &*self.file, offset }
    }

    pub fn length(&self) -> Result<u64> {
        self.file.length().at(&self.path)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_at(bytes, offset).at(&self.path)
    }

    /// Passes the bytes of a range to `take`, a part at a time, with their offsets.
    pub fn each_chunk(
        &self,
        range: Range<u64>,
        take: &mut dyn FnMut(&[u8], u64) -> Result<()>,
    ) -> Result<()> {
        const CHUNK: u64 = 1 << 18;
        let mut buffer = Vec::new();
        for offset in range.clone().step_by(CHUNK as usize) {
            buffer.resize((range.end - offset).min(CHUNK) as usize, 0);
            self.reader(offset).read_exact(&mut buffer).at(&self.path)?;
            take(&buffer, offset)?;
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().at(&self.path)
    }
}

impl Directory {
    /// The path is made absolute, because the host program may change its working directory.
    pub fn new(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        Ok(Self { disk, path: std::path::absolute(path).at(path)? })
    }

    pub fn subdirectory(&self, name: &str) -> Self {
        Self { disk: self.disk.clone(), path: self.path.join(name) }
    }

    pub fn create(&self) -> Result<()> {
        self.disk.create_directory(&self.path).at(&self.path)
    }

    pub fn names(&self) -> Result<Vec<String>> {
        self.disk.list(&self.path).at(&self.path)
    }

    pub fn contains(&self, name: &str) -> Result<bool> {
        Ok(self.names()?.iter().any(|found| found == name))
    }

    /// The generations that have a file of this kind, oldest first.
    pub fn generations(&self, kind: Kind) -> Result<Vec<u64>> {
        let mut generations: Vec<_> =
            self.names()?.iter().filter_map(|name| kind.generation_of(name)).collect();
        generations.sort_unstable();
        Ok(generations)
    }

    pub fn open(&self, name: &str, access: Access) -> Result<NamedFile> {
        let path = self.path.join(name);
        Ok(NamedFile { file: self.disk.open(&path, access).at(&path)?, path })
    }

    /// Writes a file under a draft's name, and gives it `name` once it is on the disk.
    pub fn publish(&self, name: &str, write: impl FnOnce(&NamedFile) -> Result<()>) -> Result<NamedFile> {
        self.draft(name, write)?.publish()
    }

    /// The first half of [`Self::publish`].
    pub fn draft(&self, name: &str, write: impl FnOnce(&NamedFile) -> Result<()>) -> Result<Draft<'_>> {
        let named = self.open(&format!("{name}{DRAFT_SUFFIX}"), Access::Write)?;
        let litter = Litter { disk: &*self.disk, path: Some(named.path.clone()) };
        named.file.truncate(0).at(&named.path)?;
        write(&named)?;
        named.sync()?;
        Ok(Draft { directory: self, named, path: self.path.join(name), litter })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        self.disk.remove(&path).at(&path)
    }

    /// Removes the logs and snapshots of earlier generations, and files that were never finished.
    pub fn remove_before(&self, generation: u64) -> Result<()> {
        let superseded =
            |name: &str, kind: Kind| kind.generation_of(name).is_some_and(|found| found < generation);
        let obsolete = |name: &&String| {
            name.ends_with(DRAFT_SUFFIX) || superseded(name, Kind::Log) || superseded(name, Kind::Snapshot)
        };
        self.names()?.iter().filter(obsolete).try_for_each(|name| self.remove(name))
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync_directory(&self.path).at(&self.path)
    }

    /// Makes this process the directory's one writer.
    pub fn lock(&self) -> Result<DirectoryLock> {
        let mut lock = self.take_lock(self.open(LOCK, Access::Write)?, false)?;
        let program = std::env::current_exe().unwrap_or_default();
        let holder = format!("process {} ({})\n", std::process::id(), program.display());
        lock.earlier_text = Some(lock.text());
        lock.set_text(&holder);
        Ok(lock)
    }

    /// Keeps writers out without changing anything.
    pub fn lock_for_reading(&self) -> Result<Option<DirectoryLock>> {
        self.contains(LOCK)?.then(|| self.take_lock(self.open(LOCK, Access::Read)?, true)).transpose()
    }

    fn take_lock(&self, named: NamedFile, shared: bool) -> Result<DirectoryLock> {
        let lock = DirectoryLock { named, earlier_text: None };
        // A holder that has only just won needs a moment to write its name.
        for pause in [10, 0] {
            if lock.named.file.try_lock(shared).at(&lock.named.path)? {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(pause));
        }
        let holder = lock.text().lines().next().unwrap_or("another process").to_owned();
        Err(StorageError::Locked { path: self.path.clone(), holder })
    }
}

/// A file that is on the disk, but not under its name yet. Dropping it removes it.
pub struct Draft<'a> {
    directory: &'a Directory,
    named: NamedFile,
    path: PathBuf,
    litter: Litter<'a>,
}

struct Litter<'a> {
    disk: &'a dyn Disk,
    path: Option<PathBuf>,
}

impl Drop for Litter<'_> {
    fn drop(&mut self) {
        // If this fails, the next open removes it.
        self.path.take().inspect(|path| _ = self.disk.remove(path));
    }
}

impl Draft<'_> {
    pub fn length(&self) -> Result<u64> {
        self.named.length()
    }

    /// Gives it its name, which a power loss can undo until the directory is synced.
    pub fn rename(mut self) -> Result<NamedFile> {
        self.directory.disk.rename(&self.named.path, &self.path).at(&self.path)?;
        self.litter.path = None;
        Ok(NamedFile { file: self.named.file, path: self.path })
    }

    pub fn publish(self) -> Result<NamedFile> {
        let (directory, file) = (self.directory, self.rename()?);
        directory.sync().map(|()| file)
    }
}

pub struct DirectoryLock {
    named: NamedFile,
    /// It is put back at the end, so that an open that fails leaves every file as it was.
    earlier_text: Option<String>,
}

impl DirectoryLock {
    fn text(&self) -> String {
        io::read_to_string(self.named.reader(0).take(4096)).unwrap_or_default()
    }

    /// The text is only for error messages, and a full disk must not keep readers out.
    fn set_text(&self, text: &str) {
        _ = self
            .named
            .file
            .write_at(text.as_bytes(), 0)
            .and_then(|()| self.named.file.truncate(text.len() as u64));
    }
}

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        if let Some(text) = &self.earlier_text {
            self.set_text(text);
        }
        // Closing is not enough while a child that another thread is starting has a copy of the descriptor.
        _ = self.named.file.unlock();
    }
}
