//! A store: an engine and its background thread.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::Session;
use crate::background::Background;
use crate::engine::Engine;
use crate::settings::Settings;

/// A Redis inside this process. Clones and sessions share it, and it closes when the last of them is dropped.
#[derive(Clone)]
pub struct Store(Arc<Parts>);

struct Parts {
    _background: Background,
    engine: Arc<Engine>,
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
