//! A store: an engine and its background thread.

use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::background::Background;
use crate::engine::{Engine, Features};
use crate::persist::{self, Disk, Journal, StorageError};
use crate::settings::Settings;
use crate::share::{self, Claim};
use crate::{Session, replication};

/// A Redis inside this process. Clones and sessions share it, and it closes when the last of them is dropped.
#[derive(Clone)]
pub struct Store(Arc<Parts>);

struct Parts {
    /// A borrowed store has none, and does not close the engine.
    background: Option<Background>,
    engine: Arc<Engine>,
}

impl Drop for Parts {
    fn drop(&mut self) {
        if self.background.is_some()
            && let Err(error) = share::close(&self.engine)
        {
            tracing::error!("the store did not close cleanly: {error}");
        }
    }
}

impl Store {
    /// An empty store in memory, with Redis's default settings.
    pub fn new() -> Self {
        Self::with_settings(Settings::default())
    }

    /// An empty store in memory.
    pub fn with_settings(settings: Settings) -> Self {
        let store = Self::empty(settings);
        replication::open(store.engine());
        replication::connect(store.engine());
        store
    }

    fn empty(settings: Settings) -> Self {
        let (disposer, disposals) = mpsc::channel();
        let engine = Arc::new(Engine::new(settings, disposer.clone()));
        Self(Arc::new(Parts { background: Some(Background::start(&engine, disposer, disposals)), engine }))
    }

    /// For the store's own threads, which must not keep it open.
    pub(crate) fn borrowed(engine: &Arc<Engine>) -> Self {
        Self(Arc::new(Parts { background: None, engine: Arc::clone(engine) }))
    }

    /// A durable store in a directory, which is created if need be. Redis's files there are imported.
    ///
    /// Every process that opens the directory sees the one store. The first owns it, and when that one goes,
    /// another takes over.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// kermes::Store::open(&directory)?.session().call(&["SET", "greeting", "hello"])?;
    ///
    /// let mut later = kermes::Store::open(&directory)?.session();
    /// assert_eq!(later.call(&["GET", "greeting"])?, "hello".into());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StorageError> {
        Self::open_with(path, Settings::default())
    }

    /// Like [`Self::open`]. The setting `dir` becomes `path`. If the store is open already, each setting that has
    /// been set must be as it is there.
    pub fn open_with(path: impl AsRef<Path>, settings: Settings) -> Result<Self, StorageError> {
        share::open(path.as_ref(), settings, Claim::OwnOrAttach)
    }

    /// Like [`Self::open_with`], but it fails where that would attach to another owner, and leaves connecting a
    /// replica to the caller.
    #[doc(hidden)]
    pub fn own(path: impl AsRef<Path>, settings: Settings) -> Result<Self, StorageError> {
        share::open(path.as_ref(), settings, Claim::Own)
    }

    /// A store of another process's [`share::Family`].
    #[doc(hidden)]
    pub fn attach(address: &str, name: &str) -> io::Result<Self> {
        share::attach(address, name)
    }

    /// Refuses settings that differ from the store's.
    #[doc(hidden)]
    pub fn require(&self, settings: &Settings) -> Result<(), StorageError> {
        share::require(self.engine(), settings)
    }

    /// Whether the data is in this process.
    pub fn is_owner(&self) -> bool {
        !share::is_attached(self.engine())
    }

    /// A `unix://` address at which any Redis client of this user reaches the store.
    ///
    /// A directory's is the same in every process, whichever is the owner.
    pub fn url(&self) -> io::Result<String> {
        share::url(self.engine())
    }

    pub(crate) fn open_on(
        disk: Arc<dyn Disk>,
        path: &Path,
        settings: Settings,
    ) -> Result<Self, StorageError> {
        Self::loading(settings).load(|engine| Journal::open(engine, disk, path))
    }

    /// A store in memory that starts with the `dump.rdb` in the setting `dir`, if there is one, as Redis does.
    ///
    /// It is for the server, which connects a replica to its primary later.
    #[doc(hidden)]
    pub fn from_dump(settings: Settings) -> Result<Self, StorageError> {
        Self::loading(settings).load(persist::load_saved)
    }

    pub(crate) fn loading(settings: Settings) -> Self {
        let store = Self::empty(settings);
        store.engine().set_feature(Features::LOADING, true);
        store
    }

    fn load(self, load: impl FnOnce(&Arc<Engine>) -> Result<(), StorageError>) -> Result<Self, StorageError> {
        load(self.engine())?;
        replication::open(self.engine());
        self.engine().statistics.reset();
        self.engine().set_feature(Features::LOADING, false);
        Ok(self)
    }

    /// Writes the data to `dump.rdb`, as `SAVE` does.
    pub fn save(&self) -> Result<(), StorageError> {
        if self.is_owner() {
            return persist::save(self.engine());
        }
        let failed =
            |error| StorageError::Io { path: self.engine().settings.dir(), source: io::Error::other(error) };
        self.session().call(&["SAVE"]).map(drop).map_err(failed)
    }

    /// Syncs a durable store and frees its directory now, without waiting for its clones and sessions to be dropped.
    /// Those can still read, but their writes are refused. If another process owns the store, all their
    /// commands are.
    pub fn close(&self) -> Result<(), StorageError> {
        share::close(self.engine())
    }

    /// A new client.
    pub fn session(&self) -> Session {
        Session::new(self)
    }

    /// Moves the store's clock forward, so that a test sees keys expire without sleeping.
    pub fn advance_clock(&self, by: Duration) {
        if let Err(error) = self.try_advance_clock(by) {
            tracing::error!("the clock may not have moved: {error}");
        }
    }

    /// The same, with an error if the store's owner cannot be reached.
    pub fn try_advance_clock(&self, by: Duration) -> crate::Result<()> {
        share::advance_clock(self.engine(), by)
    }

    /// The inside of the store, for doors.
    #[doc(hidden)]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }
}

impl Default for Store {
    fn default() -> Self {
        Self::new()
    }
}
