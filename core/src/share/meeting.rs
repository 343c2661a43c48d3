//! `kermes.shared`, where the processes that have a directory open find each other. It holds no data.
//!
//! Each of them has a shared lock on `members`, so whoever can lock it alone knows that the files are stale, or that
//! it is the last and may remove them. The owner is whoever has the lock on `owner`, which the system frees when a
//! process ends but not when it stops.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::net::SocketAddrUnix;

use super::greeting::{self, Welcome};
use super::region::Region;
use super::{PATIENCE, channel, runtime};
use crate::fork::Private;
use crate::lock::Mutex;

const MEMBERS: &str = "members";
const OWNER: &str = "owner";
const SOCKET: &str = "socket";
const RETRY: Duration = Duration::from_millis(2);
/// An owner that is closing has no socket, and may have much to sync.
const CLOSING_PATIENCE: Duration = Duration::from_secs(30);

pub struct Meeting {
    /// The store's.
    pub directory: PathBuf,
    pub path: PathBuf,
    /// Its first word counts the owners.
    membership: Mutex<Option<Lock>>,
}

pub enum Found {
    Owner(Box<Welcome>),
    Vacancy(Crown),
}

/// The right to own the store.
pub struct Crown {
    _lock: Lock,
}

struct Lock(Private<File>);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started has a copy of the descriptor.
        _ = self.0.unlock();
    }
}

pub fn open_file(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn is_taken(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Meeting {
    pub fn join(directory: &Path) -> io::Result<Self> {
        let (path, started) = (directory.canonicalize()?.join("kermes.shared"), Instant::now());
        let meeting = Self { directory: std::path::absolute(directory)?, path, membership: Mutex::default() };
        while started.elapsed() < PATIENCE {
            match meeting.try_join() {
                Ok(true) => return Ok(meeting),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => std::thread::sleep(RETRY),
            }
        }
        Err(ErrorKind::TimedOut.into())
    }

    fn try_join(&self) -> io::Result<bool> {
        match DirBuilder::new().mode(0o700).create(&self.path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let mut membership = self.membership.lock();
        let members = &membership.insert(self.open_lock(MEMBERS)?).0;
        // The last member may have removed the file since it was opened.
        let is_listed = || members.metadata().map(|found| found.nlink() != 0);
        if is_taken(members.try_lock())? && is_listed()? {
            self.remove_all_but_members();
            // A copy of the directory may have a looser mode.
            fs::set_permissions(&self.path, fs::Permissions::from_mode(0o700))?;
            members.write_all_at(&[0; 8], 0)?;
        }
        Ok(is_taken(members.try_lock_shared())? && is_listed()? && members.metadata()?.len() >= 8)
    }

    fn open_lock(&self, name: &str) -> io::Result<Lock> {
        Private::open(|| open_file(&self.path.join(name))).map(Lock)
    }

    fn remove_all_but_members(&self) {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name() != MEMBERS)
            .for_each(|entry| _ = fs::remove_file(entry.path()));
    }

    pub fn leave(&self) {
        let Some(Lock(members)) = &self.membership.lock().take() else { return };
        if !members.is_inherited()
            && members.unlock().is_ok()
            && members.try_lock().is_ok()
            && members.metadata().is_ok_and(|found| found.nlink() != 0)
        {
            self.remove_all_but_members();
            runtime::forget(&self.path);
            _ = fs::remove_file(self.path.join(MEMBERS));
            _ = fs::remove_dir(&self.path);
        }
    }

    pub fn socket(&self) -> io::Result<PathBuf> {
        Ok(runtime::shorten(&self.path)?.join(SOCKET))
    }

    pub fn dial(&self, patience: Duration) -> io::Result<Welcome> {
        greeting::greet(greeting::connect(&SocketAddrUnix::new(self.socket()?)?, patience)?, "", patience)
    }

    /// Waits until there is an owner that answers, or none. One that is silent for `patience` is an error.
    pub fn find_owner(&self, patience: Duration) -> io::Result<Found> {
        let mut sign_of_life = Instant::now();
        loop {
            let error = match self.dial(patience) {
                Ok(welcome) => return Ok(Found::Owner(Box::new(welcome))),
                Err(error) if channel::is_timeout(&error) || error.kind() == ErrorKind::Unsupported => {
                    return Err(error);
                }
                Err(error) => error,
            };
            let lock = self.open_lock(OWNER)?;
            if is_taken(lock.0.try_lock())? {
                _ = fs::remove_file(self.path.join(SOCKET));
                return Ok(Found::Vacancy(Crown { _lock: lock }));
            } else if error.kind() == ErrorKind::ResourceBusy {
                sign_of_life = Instant::now();
                std::thread::sleep(RETRY * 4);
            } else if sign_of_life.elapsed() > CLOSING_PATIENCE {
                return Err(io::Error::new(ErrorKind::TimedOut, error));
            }
            std::thread::sleep(RETRY);
        }
    }

    /// Voids every reply that other processes have kept, and returns the new epoch.
    pub fn begin_epoch(&self) -> io::Result<u64> {
        let (members, mut word) = (open_file(&self.path.join(MEMBERS))?, [0; 8]);
        members.read_exact_at(&mut word, 0)?;
        let epoch = u64::from_ne_bytes(word).wrapping_add(1);
        members.write_all_at(&epoch.to_ne_bytes(), 0).map(|()| epoch)
    }

    /// It opens the file again, because a mapping keeps a file's lock alive in a forked child.
    pub fn map_epoch(&self) -> io::Result<Region> {
        Region::map_to_read(&open_file(&self.path.join(MEMBERS))?, 1)
    }
}

impl Drop for Meeting {
    fn drop(&mut self) {
        self.leave();
    }
}
