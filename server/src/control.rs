//! The server as its store's commands see it: `CONFIG SET` and `SHUTDOWN` arrive here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kermes::operations::{Host, Shutdown};
use kermes::replication::Transport;
use kermes::settings::{Id, Settings};
use parking_lot::Mutex;

use crate::inbox::Inbox;
use crate::listener::Listeners;
use crate::{logging, process, tls};

const ADDRESSES: [Id; 3] = [Id::of("bind"), Id::of("port"), Id::of("tls-port")];

pub struct Control {
    pub file: Option<PathBuf>,
    /// One for each event loop.
    pub inboxes: Vec<Arc<Inbox>>,
    pub listeners: Mutex<Listeners>,
    /// Of the thread that accepts connections.
    pub registry: mio::Registry,
    /// The request to stop, once there is one.
    pub shutdown: Mutex<Option<Shutdown>>,
    /// Wakes that thread.
    pub waker: mio::Waker,
}

impl Host for Control {
    fn configuration_file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn threads(&self) -> usize {
        self.inboxes.len()
    }

    fn reconfigure(&self, current: &Settings, proposed: &Settings, changed: &[Id]) -> Result<(), String> {
        if changed.contains(&const { Id::of("maxclients") }) {
            let room = process::make_room_for_clients(proposed, self.threads());
            if room < proposed.maxclients() {
                return Err(format!(
                    "The operating system is not able to handle the specified number of clients, try with {room}"
                ));
            }
        }
        let mut listeners = self.listeners.lock();
        if ADDRESSES.iter().any(|&id| current.text(id) != proposed.text(id)) && self.shutdown.lock().is_none()
        {
            let moved = listeners.open_ports(proposed);
            if moved.is_err()
                && let Err(reason) = listeners.open_ports(current)
            {
                tracing::error!("The earlier addresses are lost too: {reason}");
            }
            listeners.register(&self.registry).map_err(|error| error.to_string())?;
            moved.map_err(|reason| format!("Unable to listen on this port: {reason}"))?;
        } else if changed.iter().any(|id| id.setting().name.starts_with("tls-")) {
            listeners.renew_tls(proposed)?;
        }
        logging::follow_level(proposed);
        Ok(())
    }

    fn secure(
        &self,
        settings: &Settings,
        host: &str,
        plain: Box<dyn Transport>,
    ) -> Result<Box<dyn Transport>, String> {
        tls::secure(settings, host, plain)
    }

    fn stop(&self, shutdown: Shutdown) {
        self.shutdown.lock().get_or_insert(shutdown);
        self.waker.wake().expect("the listener can be woken");
    }
}
