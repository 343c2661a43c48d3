//! The server as its store's commands see it: `CONFIG SET` and `SHUTDOWN` arrive here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kermes::operations::{Host, Shutdown};
use kermes::settings::{Id, Settings};
use parking_lot::Mutex;
use rustls::ServerConfig;

use crate::inbox::Inbox;
use crate::{logging, process, tls};

pub struct Control {
    pub file: Option<PathBuf>,
    /// One for each event loop.
    pub inboxes: Vec<Arc<Inbox>>,
    /// There is none without `tls-port`.
    pub tls: Mutex<Option<Arc<ServerConfig>>>,
    /// The request to stop, once there is one.
    pub shutdown: Mutex<Option<Shutdown>>,
    /// Wakes the thread that accepts connections.
    pub waker: mio::Waker,
}

impl Host for Control {
    fn configuration_file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn threads(&self) -> usize {
        self.inboxes.len()
    }

    fn reconfigure(&self, proposed: &Settings, changed: &[Id]) -> Result<(), String> {
        if changed.contains(&const { Id::of("maxclients") }) {
            let room = process::make_room_for_clients(proposed, self.threads());
            if room < proposed.maxclients() {
                return Err(format!(
                    "The operating system is not able to handle the specified number of clients, try with {room}"
                ));
            }
        }
        if changed.iter().any(|id| id.setting().name.starts_with("tls-")) && self.tls.lock().is_some() {
            *self.tls.lock() = Some(tls::configuration(proposed)?);
        }
        logging::follow_level(proposed);
        Ok(())
    }

    fn stop(&self, shutdown: Shutdown) {
        self.shutdown.lock().get_or_insert(shutdown);
        self.waker.wake().expect("the listener can be woken");
    }
}
