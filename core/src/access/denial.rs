//! What a user was refused: its wording, and its record in the log and the statistics.

use super::log::{Event, Reason};
use crate::Error;
use crate::client::{Client, Handle, Modes};
use crate::commands::{Command, describe_client};
use crate::engine::Engine;
use crate::settings::Id;

/// A key or channel comes with its position among the arguments.
#[derive(Clone, Copy)]
pub enum Denial<'a> {
    Command(&'static Command),
    Key(usize, &'a [u8]),
    Channel(usize, &'a [u8]),
}

/// Where a refused command stood.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scene {
    TopLevel,
    Transaction,
    Script,
}

impl Scene {
    pub fn of(client: &Client) -> Self {
        if client.modes.contains(Modes::MULTI) { Self::Transaction } else { Self::TopLevel }
    }
}

impl Denial<'_> {
    /// How far the check got.
    pub(super) fn progress(self) -> (u8, usize) {
        match self {
            Self::Command(_) => (0, 0),
            Self::Key(position, _) => (1, position),
            Self::Channel(position, _) => (2, position),
        }
    }

    /// In full, for an operator.
    pub fn explain(self, user: &[u8]) -> Vec<u8> {
        let (verb, object, noun) = match self {
            Self::Command(command) => ("run", command.name.as_bytes(), "command"),
            Self::Key(_, key) => ("access", key, "key"),
            Self::Channel(_, channel) => ("access", channel, "channel"),
        };
        let (before, after) = (format!(" has no permissions to {verb} the '"), format!("' {noun}"));
        [b"User ", user, before.as_bytes(), object, after.as_bytes()].concat()
    }

    /// Records the refusal, and gives the error for the client. `sent` is the command that it sent last.
    #[cold]
    pub fn report(self, engine: &Engine, client: &Handle, scene: Scene, sent: &'static Command) -> Error {
        let user = client.user();
        let (reason, object, message) = match self {
            Self::Command(command) => (Reason::Command, command.name.as_bytes(), self.explain(&user.name)),
            Self::Key(_, key) => (Reason::Key, key, b"No permissions to access a key".into()),
            Self::Channel(_, name) => (Reason::Channel, name, b"No permissions to access a channel".into()),
        };
        record(engine, client, sent, Event::new(reason, scene, object, &user.name));
        let code: &[u8] = if scene == Scene::Script { b"ERR ACL failure in script: " } else { b"NOPERM " };
        Error::from_text([code, &message].concat())
    }

    /// Like [`Self::report`], for a command that was allowed when it was queued.
    #[cold]
    pub fn report_at_exec(self, client: &Client, exec: &'static Command) -> Error {
        self.report(client.engine(), &client.handle, Scene::Transaction, exec);
        let lacking = match self {
            Self::Command(_) => "execute the command or subcommand",
            Self::Key(..) => "touch the specified keys",
            Self::Channel(..) => "access one of the channels used as arguments",
        };
        Error::from_text(format!(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. \
             This command is no longer allowed for the following reason: no permission to {lacking}"
        ))
    }
}

pub(super) fn record_failed_login(client: &Client, sent: &'static Command, name: &[u8]) {
    let object = sent.name.to_uppercase();
    let event = Event::new(Reason::Login, Scene::of(client), object.as_bytes(), name);
    record(client.engine(), &client.handle, sent, event);
}

fn record(engine: &Engine, client: &Handle, sent: &'static Command, event: Event) {
    client.profile.activity().last_command = Some(sent);
    let (description, longest) =
        (describe_client(client), engine.settings.number(const { Id::of("acllog-max-len") }));
    engine.users.log.lock().add(event, description.trim_end(), engine.clock.now(), longest as usize);
}
