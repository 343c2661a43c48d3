//! What an operator sees and steers: timings, the slow log, monitors, pausing, and the server around the store.

mod hot_keys;
mod latency;
mod monitor;
mod pause;
mod rates;
mod saving;
mod slow_log;
pub(crate) mod system;
pub(crate) mod targets;
mod timings;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use hot_keys::{Brief, HotKeys, Ranking, Survey};
pub use latency::{Spike, Spikes};
pub use monitor::Monitors;
pub use pause::{Pause, Scope};
pub use rates::Rates;
pub use saving::{Shutdown, save_if_due, unsaved_changes};
pub use slow_log::SlowLog;
pub use timings::{Histogram, Stopwatch, Timings};

use crate::commands::Command;
use crate::lock::Mutex;
use crate::replication::Transport;
use crate::settings::{Id, Settings};

/// The server around a store.
pub trait Host: Send + Sync {
    fn configuration_file(&self) -> Option<&Path>;

    fn threads(&self) -> usize;

    /// Adopts the `changed` ones of the `proposed` settings, or says why it cannot.
    fn reconfigure(&self, current: &Settings, proposed: &Settings, changed: &[Id]) -> Result<(), String>;

    /// Begins TLS with the server `host` on a blocking connection.
    fn secure(
        &self,
        settings: &Settings,
        host: &str,
        plain: Box<dyn Transport>,
    ) -> Result<Box<dyn Transport>, String>;

    /// Begins to stop, and returns.
    fn stop(&self, shutdown: Shutdown);
}

#[derive(Default)]
pub struct Operations {
    /// An embedded store has none.
    pub host: OnceLock<Arc<dyn Host>>,
    pub timings: Arc<Timings>,
    pub slow_log: Mutex<SlowLog>,
    pub spikes: Mutex<Spikes>,
    pub monitors: Monitors,
    pub hot_keys: HotKeys,
    pub pause: Pause,
    pub rates: Mutex<Rates>,
    pub(crate) targets: targets::Targets,
    /// Held through a `CONFIG SET` or `REWRITE`, so that the host and the file see one state of the settings.
    pub configuring: Mutex<()>,
    run_id: OnceLock<String>,
}

impl Operations {
    /// Forty hexadecimal digits that differ each time a store is opened.
    pub fn run_id(&self) -> &str {
        self.run_id.get_or_init(|| (0..40).map(|_| fastrand::digit(16)).collect())
    }
}

/// A command's arguments as `MONITOR` and `SLOWLOG` may show them: without passwords.
fn redacted<'a>(command: &Command, arguments: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let follows = |position: usize, distance: usize, word: &str| {
        position > distance && arguments[position - distance].eq_ignore_ascii_case(word.as_bytes())
    };
    let is_secret = |position: usize| match command.name {
        "auth" => position > 0,
        "acl|setuser" | "acl|getuser" | "acl|deluser" => position > 1,
        "hello" => follows(position, 1, "auth") || follows(position, 2, "auth"),
        "migrate" => {
            follows(position, 1, "auth") || follows(position, 1, "auth2") || follows(position, 2, "auth2")
        }
        "config|set" => {
            position > 2 && Id::find(arguments[position - 1]).is_some_and(|id| id.setting().is_secret)
        }
        _ => false,
    };
    let shown = |(position, &argument)| if is_secret(position) { &b"(redacted)"[..] } else { argument };
    arguments.iter().enumerate().map(shown).collect()
}
