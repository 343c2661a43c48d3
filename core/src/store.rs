//! A store: an engine and its background thread.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::Session;
use crate::background::Background;
use crate::engine::{Engine, Features};
use crate::persist::{self, Disk, Journal, RealDisk, StorageError};
use crate::settings::Settings;

/// A Redis inside this process. Clones and sessions share it, and it closes when the last of them is dropped.
#[derive(Clone)]
pub struct Store(Arc<Parts>);

struct Parts {
    _background: Background,
    engine: Arc<Engine>,
}

impl Drop for Parts {
    fn drop(&mut self) {
        if let Err(error) = persist::close(&self.engine) {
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
        let (disposer, disposals) = mpsc::channel();
        let engine = Arc::new(Engine::new(settings, disposer.clone()));
        Self(Arc::new(Parts { _background: Background::start(&engine, disposer, disposals), engine }))
    }

    /// A durable store in a directory, which is created if need be. Redis's files there are imported.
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

    /// Like [`Self::open`]. The setting `dir` becomes `path`.
    pub fn open_with(path: impl AsRef<Path>, settings: Settings) -> Result<Self, StorageError> {
        Self::open_on(Arc::new(RealDisk), path.as_ref(), settings)
    }

    pub(crate) fn open_on(
        disk: Arc<dyn Disk>,
        path: &Path,
        settings: Settings,
    ) -> Result<Self, StorageError> {
        Self::loading(settings).load(|engine| Journal::open(engine, disk, path))
    }

    /// A store in memory that starts with the `dump.rdb` in the setting `dir`, if there is one, as Redis does.
    pub fn from_dump(settings: Settings) -> Result<Self, StorageError> {
        Self::loading(settings).load(persist::load_saved)
    }

    pub(crate) fn loading(settings: Settings) -> Self {
        let store = Self::with_settings(settings);
        store.engine().set_feature(Features::LOADING, true);
        store
    }

    fn load(self, load: impl FnOnce(&Arc<Engine>) -> Result<(), StorageError>) -> Result<Self, StorageError> {
        load(self.engine())?;
        self.engine().statistics.reset();
        self.engine().set_feature(Features::LOADING, false);
        Ok(self)
    }

    /// Writes the data to `dump.rdb`, as `SAVE` does.
    pub fn save(&self) -> Result<(), StorageError> {
        persist::save(self.engine())
    }

    /// Syncs a durable store and frees its directory now, without waiting for its clones and sessions to be dropped.
    /// Those can still read, but their writes are refused.
    pub fn close(&self) -> Result<(), StorageError> {
        persist::close(self.engine())
    }

    /// A new client.
    pub fn session(&self) -> Session {
        Session::new(self)
    }

    /// Moves the store's clock forward, so that a test sees keys expire without sleeping.
    pub fn advance_clock(&self, by: Duration) {
        self.engine().clock.advance(by);
        crate::background::catch_up(self.engine());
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
