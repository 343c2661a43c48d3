//! Access control: the users of a store, who each client is, and what it may do.
//!
//! A [`User`] never changes. A change makes a new one and hands it to that user's clients, so a check takes only the
//! client's own lock. Logging in and changing users both hold the lock of [`Users`], so no client keeps old rights.
//! Commands are checked only under [`Features::RESTRICTED`], which is off until some client lacks some right.

mod denial;
mod file;
mod log;
mod selector;
mod user;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use denial::{Denial, Scene};
pub use file::{check_declaration, check_settings};
pub use log::Log;
pub use selector::Selector;
pub use user::{DEFAULT, User, is_valid_name};

use crate::client::{Client, Handle, Modes};
use crate::cluster::PEER_USER;
use crate::commands::Command;
use crate::engine::{Engine, Features};
use crate::lock::{Mutex, RwLock};
use crate::settings::{Id, Settings};
use crate::{Error, Result};

/// Every user by name. It always has the default one.
pub type Roster = BTreeMap<Box<[u8]>, Arc<User>>;

pub struct Users {
    roster: RwLock<Roster>,
    /// `aclfile`, as it was found at the start.
    file: Option<PathBuf>,
    pub log: Mutex<Log>,
}

impl Users {
    /// If the settings' users cannot be read, nobody can log in. Doors ask [`check_settings`] first.
    pub fn new(settings: &Settings) -> Self {
        let roster = file::starting_roster(settings).unwrap_or_else(|reason| {
            tracing::error!("nobody can log in: {reason}");
            Roster::from([(DEFAULT.into(), Arc::new(User::new(DEFAULT, false)))])
        });
        let file = settings.aclfile().map(|path| std::path::absolute(&path).unwrap_or(path));
        Self { roster: RwLock::new(roster), file, log: Mutex::default() }
    }

    pub fn get(&self, name: &[u8]) -> Option<Arc<User>> {
        self.roster.read().get(name).cloned()
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<Arc<User>> {
        self.roster.read().values().cloned().collect()
    }

    /// Whether the default user takes any password.
    pub fn lacks_password(&self) -> bool {
        self.roster.read()[DEFAULT].takes_any_password
    }

    /// Whether a client may act as the default user without logging in.
    pub fn is_open(&self) -> bool {
        self.roster.read()[DEFAULT].is_open()
    }

    /// Gives a new or reset client the default user. It is listed already, so later changes reach it.
    pub fn greet(client: &mut Client) {
        let is_open = {
            let roster = client.engine().users.roster.read();
            assign(client.engine(), &client.handle, &roster[DEFAULT]);
            roster[DEFAULT].is_open()
        };
        client.modes.set(Modes::UNAUTHENTICATED, !is_open);
        client.modes.remove(Modes::PEER);
    }

    /// A failure leaves the client as it was.
    pub fn log_in(
        client: &mut Client,
        command: &'static Command,
        name: &[u8],
        password: &[u8],
    ) -> Result<()> {
        // The password is hashed even for a user that does not exist, so the time tells nothing.
        let digest = user::digest(password);
        let steward = client.engine().cluster.as_ref().and_then(|cluster| cluster.steward.get());
        let is_peer =
            name == PEER_USER.as_bytes() && steward.is_some_and(|steward| steward.accepts(password));
        let is_accepted = {
            let roster = client.engine().users.roster.read();
            let user = roster.get(name).filter(|user| user.accepts(&digest));
            let user = user.or(is_peer.then(User::almighty));
            user.inspect(|user| assign(client.engine(), &client.handle, user)).is_some()
        };
        if !is_accepted {
            denial::record_failed_login(client, command, name);
            return Err(Error::new("WRONGPASS invalid username-password pair or user is disabled."));
        }
        client.modes.set(Modes::PEER, is_peer);
        client.modes.remove(Modes::UNAUTHENTICATED);
        Ok(())
    }

    /// Changes the users, and cuts off the clients that lose their user or a channel that they listen to.
    ///
    /// `change` must leave the roster alone if it fails.
    pub fn change<R>(caller: &mut Client, change: impl FnOnce(&mut Roster) -> Result<R>) -> Result<R> {
        let engine = Arc::clone(caller.engine());
        let mut roster = engine.users.roster.write();
        let result = change(&mut roster)?;
        let (clients, mut changed, mut ousted) = (engine.clients.all(), BTreeSet::new(), BTreeSet::new());
        for client in &clients {
            let old = client.user();
            match roster.get(&old.name) {
                // The other nodes of a cluster have a user that no rule changes.
                _ if old.is_deleted || (engine.cluster.is_some() && Arc::ptr_eq(&old, User::almighty())) => {}
                Some(new) if Arc::ptr_eq(new, &old) => {}
                Some(new) => {
                    assign(&engine, client, new);
                    changed.insert(client.id);
                }
                None => {
                    assign(&engine, client, &Arc::new(User::deleted(&old.name)));
                    ousted.insert(client.id);
                }
            }
        }
        let is_restricted = clients.iter().any(|client| !client.user().is_unrestricted);
        engine.set_feature(Features::RESTRICTED, is_restricted);
        engine.channels.for_each_subscription(|topic, name, client| {
            if changed.contains(&client.id) && !client.user().may_use_channel(topic, name) {
                ousted.insert(client.id);
            }
        });
        drop(roster);
        engine.sharing.note_new_users(&engine);
        for client in clients.iter().filter(|client| ousted.contains(&client.id)) {
            if client.id == caller.handle.id {
                caller.close_after_reply();
            } else {
                client.disconnect(&engine);
            }
        }
        Ok(result)
    }

    /// Gives a client the user that it has logged in as in another process, or cuts it off if there is none.
    pub(crate) fn resume(client: &mut Client, name: &[u8]) {
        let engine = Arc::clone(client.engine());
        let roster = engine.users.roster.read();
        if engine.features().contains(Features::ATTACHED) {
            // Only the name matters until a takeover brings the real users.
            let mut user = User::clone(User::almighty());
            user.name = name.into();
            assign(&engine, &client.handle, &Arc::new(user));
        } else if let Some(user) = roster.get(name) {
            assign(&engine, &client.handle, user);
            client.modes.remove(Modes::UNAUTHENTICATED);
        } else {
            client.handle.mailbox.close();
        }
    }

    /// Replaces the users by those of [`User::declaration`]s. If one cannot be read, nobody can log in as it.
    pub(crate) fn redeclare<'a>(engine: &Arc<Engine>, declarations: impl Iterator<Item = Vec<&'a [u8]>>) {
        let users = declarations.filter_map(|words| file::declare(&words, false).ok());
        let mut new = Roster::from([(DEFAULT.into(), Arc::new(User::new(DEFAULT, false)))]);
        new.extend(users.map(|user| (user.name.clone(), Arc::new(user))));
        _ = Self::change(&mut Client::internal(engine), |roster| Ok(std::mem::replace(roster, new)));
    }

    /// Makes `requirepass` the default user's only password.
    pub fn adopt_requirepass(caller: &mut Client) -> Result<()> {
        let password = caller.engine().settings.text(const { Id::of("requirepass") });
        Self::change(caller, |roster| {
            let user = User::clone(&roster[DEFAULT]).requiring(&password);
            roster.insert(DEFAULT.into(), Arc::new(user));
            Ok(())
        })
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}

/// The caller holds the roster's lock.
fn assign(engine: &Engine, client: &Handle, user: &Arc<User>) {
    if !user.is_unrestricted {
        engine.set_feature(Features::RESTRICTED, true);
    }
    *client.user.lock() = Arc::clone(user);
}

/// What the client's user objects to in a command whose arity is right.
#[inline]
pub fn check<'a>(
    engine: &Engine,
    client: &Handle,
    command: &'static Command,
    arguments: &'a [&'a [u8]],
) -> Result<(), Denial<'a>> {
    if engine.features().contains(Features::RESTRICTED) {
        client.user.lock().check(command, arguments)
    } else {
        Ok(())
    }
}

/// Refuses a client that has to log in first.
pub fn require_login(client: &mut Client, refusal: Error) -> Result<()> {
    if client.modes.contains(Modes::UNAUTHENTICATED) && !client.engine().users.is_open() {
        return Err(refusal);
    }
    client.modes.remove(Modes::UNAUTHENTICATED);
    Ok(())
}
