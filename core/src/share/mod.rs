//! One store for many processes. docs/processes.md has the guarantees.
//!
//! One process *owns* a store. Each other has an empty stand-in engine with [`Features::ATTACHED`], under which
//! admission hands commands to [`forward`]. So no door knows the difference, and an owned store pays nothing. To
//! take over, a process loads the directory into its stand-in and clears the feature: its sessions stay as they are.

mod batch;
mod cache;
mod channel;
mod family;
mod forward;
mod greeting;
mod guests;
mod host;
mod legacy;
mod line;
mod listener;
mod meeting;
mod region;
mod runtime;
mod slot;
mod stock;
mod succession;
mod versions;
mod wire;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use batch::run_together;
pub use family::Family;
pub(crate) use forward::{Remote, forward, set_timeout};
pub use slot::{Side, Slot};
pub(crate) use succession::{Claim, attach, open, require};
pub use versions::Versions;

use crate::Error;
use crate::engine::{Engine, Features};
use crate::fork::{Process, Socket};
use crate::lock::Mutex;
use crate::persist::{self, StorageError};

/// An owner that does not greet a new connection for this long counts as stopped.
const PATIENCE: Duration = Duration::from_secs(5);

const CLOSED: Error = Error::new("DISCONNECTED The store is closed");

/// Where a store's owner is found.
enum Place {
    Directory(meeting::Meeting),
    Relative { address: String, name: String },
}

/// A store's dealings with other processes.
pub struct Sharing {
    process: Process,
    place: OnceLock<Place>,
    /// Why this process has no more to do with the others.
    ended: OnceLock<Error>,
    /// Held for the whole of a takeover, and of closing.
    office: Mutex<Office>,
    guests: guests::Guests,
    legacy: Mutex<Option<legacy::Legacy>>,
    /// They exist once a process has attached.
    pub versions: OnceLock<Versions>,
    /// Which of its directory's owners this is.
    epoch: OnceLock<u64>,
    /// Held while the clock or the counters are being set.
    turn: Mutex<()>,
}

#[derive(Default)]
struct Office {
    crown: Option<meeting::Crown>,
    listener: Option<listener::Listener>,
    /// The socket of a store without a directory.
    own_socket: Option<PathBuf>,
    /// The connection whose end tells that the owner has gone.
    lookout: Option<Arc<Socket>>,
}

impl Default for Sharing {
    fn default() -> Self {
        Self {
            process: Process::current(),
            place: OnceLock::new(),
            ended: OnceLock::new(),
            office: Mutex::default(),
            guests: guests::Guests::default(),
            legacy: Mutex::default(),
            versions: OnceLock::new(),
            epoch: OnceLock::new(),
            turn: Mutex::default(),
        }
    }
}

impl Sharing {
    pub(crate) fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    /// For a change that takes no shard's lock, but that the replies which others have kept depend on.
    pub(crate) fn void_during(&self, change: impl FnOnce()) {
        let _turn = self.turn.lock();
        match self.versions.get() {
            Some(versions) => versions.void_during(change),
            None => change(),
        }
    }

    pub(crate) fn note_new_users(&self, engine: &Engine) {
        self.void_during(|| {});
        self.bequeath_settings(engine);
    }

    fn meeting(&self) -> Option<&meeting::Meeting> {
        match self.place.get()? {
            Place::Directory(meeting) => Some(meeting),
            Place::Relative { .. } => None,
        }
    }
}

pub(crate) fn is_attached(engine: &Engine) -> bool {
    engine.features().contains(Features::ATTACHED)
}

/// The address of a socket that speaks RESP.
pub(crate) fn url(engine: &Arc<Engine>) -> io::Result<String> {
    let sharing = &engine.sharing;
    if sharing.has_ended() || !sharing.process.is_current() {
        return Err(io::Error::other("the store is closed"));
    }
    let path = if let Some(meeting) = sharing.meeting() {
        meeting.socket()?
    } else {
        let office = &mut *sharing.office.lock();
        if office.listener.is_none() {
            let path = runtime::new_socket()?;
            office.listener = Some(listener::Listener::for_store(engine, &path)?);
            office.own_socket = Some(path);
        }
        office.own_socket.clone().unwrap_or_default()
    };
    Ok(format!("unix://{}", path.display()))
}

pub(crate) fn advance_clock(engine: &Arc<Engine>, by: Duration) -> crate::Result<()> {
    if is_attached(engine) && forward::advance_clock(engine, by)? {
        return Ok(());
    }
    engine.sharing.void_during(|| engine.sharing.advance_clock(engine, by));
    crate::background::catch_up(engine);
    Ok(())
}

/// Answers what other processes have under way, closes the files, and only then lets a successor in.
pub(crate) fn close(engine: &Engine) -> Result<(), StorageError> {
    let sharing = &engine.sharing;
    if !sharing.process.is_current() {
        return Ok(());
    }
    let office = &mut *sharing.office.lock();
    office.listener = None;
    _ = sharing.ended.set(CLOSED);
    office.lookout.take().inspect(|socket| socket.hang_up());
    sharing.guests.dismiss();
    *sharing.legacy.lock() = None;
    crate::replication::close(engine);
    let closed = persist::close(engine);
    office.crown = None;
    sharing.meeting().inspect(|meeting| meeting.leave());
    closed
}
