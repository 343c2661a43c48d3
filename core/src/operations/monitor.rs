//! `MONITOR`: showing each command to the clients that asked.

use std::sync::Arc;

use crate::client::{Client, Handle, Modes};
use crate::commands::{ADMIN, Command};
use crate::engine::Features;
use crate::lock::Mutex;
use crate::settings::ClientClass;
use crate::text::quoted;

#[derive(Default)]
pub struct Monitors(Mutex<Vec<Arc<Handle>>>);

impl Monitors {
    /// Starts or stops showing commands to `client`.
    pub fn set(client: &mut Client, is_on: bool) {
        if client.modes.contains(Modes::MONITOR) == is_on {
            return;
        }
        client.modes.set(Modes::MONITOR, is_on);
        let mut monitors = client.engine().operations.monitors.0.lock();
        monitors.retain(|monitor| !Arc::ptr_eq(monitor, &client.handle));
        monitors.extend(is_on.then(|| Arc::clone(&client.handle)));
        client.engine().set_feature(Features::MONITORED, !monitors.is_empty());
    }

    /// Call it under the command's locks, so that commands on one key are shown in their true order.
    #[cold]
    pub fn show(client: &Client, is_from_script: bool, command: &Command, arguments: &[&[u8]]) {
        if command.is(ADMIN) {
            return;
        }
        let (engine, profile) = (client.engine(), &client.handle.profile);
        let source = match profile.origin.get() {
            _ if is_from_script => "lua".into(),
            Some(origin) if origin.is_unix => format!("unix:{}", origin.address.trim_end_matches(":0")),
            _ => profile.address().into(),
        };
        let time = engine.clock.since_epoch();
        let mut line =
            format!("{}.{:06} [{} {source}]", time.as_secs(), time.subsec_micros(), client.database)
                .into_bytes();
        for argument in super::redacted(command, arguments) {
            line.push(b' ');
            line.extend(quoted(argument));
        }
        let limit = engine.settings.output_limit(ClientClass::Subscriber).hard;
        let is_leaving = |monitor: &Handle| command.name == "reset" && monitor.id == client.handle.id;
        for monitor in engine.operations.monitors.0.lock().iter().filter(|monitor| !is_leaving(monitor)) {
            if monitor.mailbox.post(limit, |messages| _ = messages.status(&line)) {
                monitor.mailbox.wake();
            }
        }
    }
}
