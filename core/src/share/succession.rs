//! Finding a store's owner, and becoming it.

use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::channel::is_timeout;
use super::greeting::Welcome;
use super::legacy::{self, Legacy};
use super::listener::Listener;
use super::meeting::{Crown, Found, Meeting};
use super::{CLOSED, Office, PATIENCE, Place, family, is_attached};
use crate::access::{User, Users};
use crate::engine::{Engine, Features};
use crate::fork::Socket;
use crate::persist::{Disk, Journal, RealDisk, StorageError};
use crate::settings::{Id, Settings};
use crate::{Error, Result, Store, replication};

pub const TIMED_OUT: Error =
    Error::new("OWNERTIMEOUT The store's owner does not answer; the command was not applied");

/// A killed owner's locks are freed one after another.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// What an opener will settle for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    OwnOrAttach,
    /// It also keeps its own settings.
    Own,
}

impl Claim {
    /// A server connects to its primary only once it can say where it listens.
    fn settle(self, store: Store) -> Store {
        if self == Self::OwnOrAttach {
            replication::connect(store.engine());
        }
        store
    }
}

fn failed(path: &Path, source: io::Error) -> StorageError {
    let silence = || io::Error::new(ErrorKind::TimedOut, "the store's owner does not answer");
    StorageError::Io { path: path.to_owned(), source: if is_timeout(&source) { silence() } else { source } }
}

pub fn unreachable(error: &io::Error) -> Error {
    if is_timeout(error) {
        return TIMED_OUT;
    }
    Error::from_text(format!("DISCONNECTED Cannot reach the store: {error}"))
}

pub fn open(path: &Path, wanted: Settings, claim: Claim) -> Result<Store, StorageError> {
    RealDisk.create_directory(path).map_err(|error| failed(path, error))?;
    let meeting = match Meeting::join(path) {
        Ok(meeting) => meeting,
        // A full disk must not keep readers out, and the directory's own lock still keeps a second owner out.
        Err(error) => {
            tracing::warn!("{} cannot be shared with other processes: {error}", path.display());
            return Store::open_on(Arc::new(RealDisk), path, wanted).map(|store| claim.settle(store));
        }
    };
    match meeting.find_owner(PATIENCE).map_err(|error| failed(path, error))? {
        Found::Owner(welcome) if claim == Claim::Own => Err(StorageError::Locked {
            path: meeting.directory.clone(),
            holder: format!(
                "process {}; start the server first, and the others will attach to it",
                welcome.process
            ),
        }),
        Found::Owner(welcome) => {
            let store = stand_in(&welcome, Place::Directory(meeting));
            agree(&wanted, &store.engine().settings)?;
            let (engine, socket) = (Arc::clone(store.engine()), Arc::clone(&welcome.channel.socket));
            let thread = std::thread::Builder::new().name("kermes-lookout".into());
            thread.spawn(move || look_out(&engine, socket)).map_err(|error| failed(path, error))?;
            Ok(store)
        }
        Found::Vacancy(crown) => {
            let inherited = Settings::default();
            let offset = legacy::inherit_settings(&meeting.path, &inherited);
            let inherits = offset.is_some() && claim != Claim::Own;
            let store = Store::loading(if inherits {
                agree(&wanted, &inherited).map(|()| inherited)?
            } else {
                wanted
            });
            let (engine, sharing) = (store.engine(), &store.engine().sharing);
            _ = sharing.place.set(Place::Directory(meeting));
            let ruled = rule(engine, &mut sharing.office.lock(), crown, offset, inherits);
            ruled.map(|()| claim.settle(store))
        }
    }
}

/// A store in the memory of a relative.
pub fn attach(address: &str, name: &str) -> io::Result<Store> {
    let place = Place::Relative { address: address.into(), name: name.into() };
    Ok(stand_in(&family::dial(address, name, PATIENCE)?, place))
}

fn stand_in(welcome: &Welcome, place: Place) -> Store {
    let settings = Settings::default();
    legacy::unpack_settings(&welcome.settings, &settings);
    let store = Store::loading(settings);
    // Who may do what is the owner's business, so here anyone may do anything.
    let anyone = User::almighty().declaration();
    Users::redeclare(store.engine(), std::iter::once(anyone.iter().map(Vec::as_slice).collect()));
    store.engine().set_feature(Features::ATTACHED, true);
    _ = store.engine().sharing.place.set(place);
    store
}

fn agree(wanted: &Settings, actual: &Settings) -> Result<(), StorageError> {
    let differs =
        |&id: &Id| id != const { Id::of("dir") } && wanted.is_set(id) && wanted.text(id) != actual.text(id);
    Id::all().find(differs).map_or(Ok(()), |id| Err(StorageError::Conflict { setting: id.setting().name }))
}

/// Refuses settings that differ from those that the store has now.
pub fn require(engine: &Arc<Engine>, wanted: &Settings) -> Result<(), StorageError> {
    if is_attached(engine) && Id::all().any(|id| wanted.is_set(id)) {
        let lost = |error: Error| failed(&engine.settings.dir(), io::Error::other(error));
        if let Some(welcome) = reach(engine, false, PATIENCE).map_err(lost)? {
            let actual = Settings::default();
            legacy::unpack_settings(&welcome.settings, &actual);
            return agree(wanted, &actual);
        }
    }
    agree(wanted, &engine.settings)
}

/// Loads the directory into an empty engine. Others are told to wait meanwhile.
fn rule(
    engine: &Arc<Engine>,
    office: &mut Office,
    crown: Crown,
    offset: Option<Duration>,
    inherits_users: bool,
) -> Result<(), StorageError> {
    let (sharing, started) = (&engine.sharing, Instant::now());
    let meeting = sharing.meeting().expect("a crown is a directory's");
    _ = sharing.epoch.set(meeting.begin_epoch().map_err(|error| failed(&meeting.path, error))?);
    let listener = meeting.socket().and_then(|path| Listener::for_store(engine, &path));
    let listener =
        listener.inspect_err(|error| tracing::warn!("other processes cannot attach: {error}")).ok();
    engine.clock.advance(offset.unwrap_or_default());
    engine.apply_settings();
    loop {
        match Journal::open(engine, Arc::new(RealDisk), &meeting.directory) {
            Err(StorageError::Locked { .. }) if started.elapsed() < LOCK_PATIENCE => {}
            opened => break opened?,
        }
    }
    if inherits_users {
        legacy::inherit_users(&meeting.path, engine).map_err(|error| failed(&meeting.path, error))?;
    }
    *sharing.legacy.lock() = Some(Legacy::inherit(&meeting.path, engine));
    sharing.bequeath_settings(engine);
    (office.crown, office.listener) = (Some(crown), listener);
    replication::open(engine);
    engine.statistics.reset();
    // One change, so that no session sees an owned store that is still loading.
    engine.set_feature(Features::ATTACHED | Features::LOADING, false);
    Ok(())
}

/// A new connection to the owner. If that is this process, or it takes over now, there is one only if it `insists`.
pub fn reach(engine: &Arc<Engine>, insists: bool, patience: Duration) -> Result<Option<Welcome>> {
    let sharing = &engine.sharing;
    loop {
        if let Some(reason) = sharing.ended.get() {
            return Err(reason.clone());
        } else if !is_attached(engine) && !insists {
            return Ok(None);
        }
        let meeting = match sharing.place.get().ok_or(CLOSED)? {
            Place::Directory(meeting) => meeting,
            Place::Relative { address, name } => {
                return family::dial(address, name, patience).map(Some).map_err(|error| unreachable(&error));
            }
        };
        match meeting.find_owner(patience).map_err(|error| unreachable(&error))? {
            Found::Owner(welcome) if is_attached(engine) || insists => return Ok(Some(*welcome)),
            Found::Owner(_) => {}
            Found::Vacancy(crown) => take_over(engine, meeting, crown),
        }
    }
}

fn take_over(engine: &Arc<Engine>, meeting: &Meeting, crown: Crown) {
    let office = &mut *engine.sharing.office.lock();
    if !engine.sharing.has_ended() {
        let offset = legacy::inherit_settings(&meeting.path, &engine.settings);
        // The engine may now hold a part of the data, so it cannot try again.
        if let Err(error) = rule(engine, office, crown, offset, true) {
            tracing::error!("cannot take the store over: {error}");
            _ = engine
                .sharing
                .ended
                .set(Error::from_text(format!("DISCONNECTED Cannot take the store over: {error}")));
        }
        replication::connect(engine);
    }
}

pub fn is_owner_stopped(engine: &Engine, patience: Duration) -> bool {
    let dialled = engine.sharing.place.get().map(|place| match place {
        Place::Directory(meeting) => meeting.dial(patience),
        Place::Relative { address, name } => family::dial(address, name, patience),
    });
    dialled.is_some_and(|dialled| dialled.is_err_and(|error| is_timeout(&error)))
}

/// Takes over as soon as the owner goes, so that stock clients and expiry do not wait for a command of ours.
fn look_out(engine: &Arc<Engine>, mut socket: Arc<Socket>) {
    let sharing = &engine.sharing;
    loop {
        sharing.office.lock().lookout = Some(Arc::clone(&socket));
        _ = socket.set_read_timeout(None);
        while !sharing.has_ended()
            && (&**socket).read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::Interrupted)
        {}
        socket = loop {
            match reach(engine, false, PATIENCE) {
                Ok(Some(welcome)) => break welcome.channel.socket,
                Err(_) if !sharing.has_ended() => std::thread::sleep(Duration::from_secs(1)),
                _ => return,
            }
        };
        // An owner that has too many clients hangs up at once.
        std::thread::sleep(Duration::from_millis(10));
    }
}
