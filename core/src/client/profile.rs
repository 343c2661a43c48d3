//! What other threads may know of a client: who it is, and how it stood at the end of its last turn.

use std::sync::OnceLock;
use std::time::Instant;

use super::{Client, Modes, Topic};
use crate::commands::Command;
use crate::keyspace::Database;
use crate::lock::{Mutex, MutexGuard};
use crate::reply::Protocol;

/// Where a client's socket leads.
pub struct Origin {
    pub address: String,
    pub local_address: String,
    pub descriptor: i32,
    pub is_unix: bool,
    /// It comes through loopback or a Unix socket.
    pub is_local: bool,
    pub thread: usize,
}

#[derive(Clone, Default)]
pub struct Names {
    pub own: String,
    pub library: String,
    pub library_version: String,
}

#[derive(Clone)]
pub struct Activity {
    pub last_active: Instant,
    pub last_command: Option<&'static Command>,
    pub database: Database,
    pub modes: Modes,
    pub protocol: Protocol,
    /// By [`Topic`].
    pub subscriptions: [usize; 3],
    pub queued_commands: usize,
    pub queued_bytes: usize,
    pub watched_keys: usize,
    pub commands: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub waiting_input: usize,
    pub input_capacity: usize,
    pub waiting_output: usize,
    pub is_stalled: bool,
}

pub struct Profile {
    pub created: Instant,
    /// A client in this process has none.
    pub origin: OnceLock<Origin>,
    pub names: Mutex<Names>,
    activity: Mutex<Activity>,
}

impl Default for Profile {
    fn default() -> Self {
        let created = Instant::now();
        let activity = Activity {
            last_active: created,
            last_command: None,
            database: 0,
            modes: Modes::empty(),
            protocol: Protocol::Resp2,
            subscriptions: [0; 3],
            queued_commands: 0,
            queued_bytes: 0,
            watched_keys: 0,
            commands: 0,
            input_bytes: 0,
            output_bytes: 0,
            waiting_input: 0,
            input_capacity: 0,
            waiting_output: 0,
            is_stalled: false,
        };
        Self { created, origin: OnceLock::new(), names: Mutex::default(), activity: Mutex::new(activity) }
    }
}

impl Profile {
    #[inline]
    pub fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock()
    }

    pub fn address(&self) -> &str {
        self.origin.get().map_or("embedded:0", |origin| &origin.address)
    }

    pub fn local_address(&self) -> &str {
        self.origin.get().map_or("embedded:0", |origin| &origin.local_address)
    }

    pub fn is_local(&self) -> bool {
        self.origin.get().is_none_or(|origin| origin.is_local)
    }
}

impl Client {
    /// Copies the client's state to its profile.
    #[inline]
    pub fn publish_state(&self, protocol: Protocol) -> MutexGuard<'_, Activity> {
        let mut activity = self.handle.profile.activity();
        (activity.database, activity.modes, activity.protocol) = (self.database, self.modes, protocol);
        activity.subscriptions = [Topic::Channel, Topic::Pattern, Topic::ShardChannel]
            .map(|topic| self.subscriptions.count(topic));
        (activity.queued_commands, activity.queued_bytes) = (self.queue.len(), self.queue.bytes());
        activity.watched_keys = self.watched.len();
        activity
    }
}
