//! A node's side of a cluster: which commands it runs, and where it sends the others.
//!
//! The server's [`Steward`] agrees on the topology with the other nodes, and hands the result to a [`Console`].
//! Nothing here waits for it, except the commands for a slot at the moment that it changes hands.
//!
//! **The routes never change under a command.** A connection takes a [`Pass`] for a run of commands in slots that
//! are plainly this node's, and runs them as a lone server would. Every other command is judged under its locks. New
//! routes wait for all passes, and then for all locks.

mod console;
mod order;
pub(crate) mod routing;
mod slot;
mod topology;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

pub use console::Console;
pub use order::{Failover, Link, Order, SlotChange, Steward, Ticket};
use rustix::time::{ClockId, clock_gettime};
pub use slot::{SLOTS, Slot, Slots, hash_tag, slot_of};
pub use topology::{Endpoint, Health, Node, NodeId, Routes, Topology};

use crate::client::{Client, Modes};
use crate::commands::{Command, GATE, READ_ONLY};
use crate::lock::Mutex;
use crate::settings::{Id, Settings};
use crate::sync::{ShardedLock, ShardedLockReadGuard};

/// The name under which one node logs in to another. No user can have it.
pub const PEER_USER: &str = "internal connection";

/// Whoever reads etcd can log in as a node, so a node gets no key, setting or message that it did not send.
pub(crate) fn admit_peer(command: &Command) -> crate::Result<()> {
    const ALLOWED: [&str; 7] = [
        "cluster|myid",
        "cluster|meet",
        "cluster|setslot",
        "cluster|failover",
        "client|reply",
        "publish",
        "spublish",
    ];
    let refusal = crate::Error::new("NOPERM One node may not ask that of another");
    ALLOWED.contains(&command.name).then_some(()).ok_or(refusal)
}

pub struct Cluster {
    pub steward: OnceLock<Box<dyn Steward>>,
    /// What they say of this node changes only with every shard locked.
    routes: ShardedLock<Routes>,
    plain: ShardedLock<PlainSlots>,
    /// On the clock of [`uptime`], in milliseconds. It publishes nothing else: the steward moves it only after the
    /// routes that it vouches for are in place, and those have their own locks.
    lease_end: AtomicU64,
    /// By client, the shard channels that it has lost with their slots, and that its own list still has.
    lost_channels: Mutex<HashMap<u64, Vec<Box<[u8]>>>>,
}

/// The slots whose commands need no closer look.
#[derive(Default, PartialEq, Eq)]
struct PlainSlots {
    own: Slots,
    /// Also those of this node's primary.
    readable: Slots,
    is_covered: bool,
}

/// While a connection has this, the routes stay as they are.
pub struct Pass<'a> {
    slots: ShardedLockReadGuard<'a, PlainSlots>,
    reads_replicas: bool,
}

/// A monotonic clock that goes on while the process is stopped or the machine is suspended.
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Cluster {
    /// It refuses every key until its steward has given it routes and a lease.
    pub fn new(settings: &Settings) -> Option<Arc<Self>> {
        settings.is_on(const { Id::of("cluster-enabled") }).then(|| {
            Arc::new(Self {
                steward: OnceLock::new(),
                routes: ShardedLock::new(Routes::alone(Node::default())),
                plain: ShardedLock::default(),
                lease_end: AtomicU64::new(0),
                lost_channels: Mutex::default(),
            })
        })
    }

    /// Do not wait for anything while holding it.
    pub fn routes(&self) -> ShardedLockReadGuard<'_, Routes> {
        self.routes.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets this node serve its slots until `end`, by [`uptime`].
    pub fn set_lease_end(&self, end: Duration) {
        self.lease_end.store(end.as_millis().min(u64::MAX.into()) as u64, Relaxed);
    }

    pub fn shorten_lease(&self, end: Duration) {
        self.lease_end.fetch_min(end.as_millis() as u64, Relaxed);
    }

    /// The clock is read after a request has arrived, so no pause can get one past the end of the lease.
    #[inline]
    pub fn has_lease(&self) -> bool {
        let now = uptime();
        now.as_secs() * 1000 + u64::from(now.subsec_millis()) < self.lease_end.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_up(&self, is_covered: bool, settings: &Settings) -> bool {
        (is_covered || !settings.is_on(const { Id::of("cluster-require-full-coverage") })) && self.has_lease()
    }

    /// For requests that have all arrived. There is none while anything is out of the ordinary.
    #[inline]
    pub fn pass(&self, client: &Client) -> Option<Pass<'_>> {
        if client.modes.intersects((Modes::GUARDED - Modes::ROUTED) | Modes::ASKING) {
            return None;
        }
        let slots = self.plain.try_read().ok()?;
        let reads_replicas = client.modes.contains(Modes::READS_REPLICA);
        self.is_up(slots.is_covered, &client.engine().settings).then_some(Pass { slots, reads_replicas })
    }
}

impl Pass<'_> {
    /// Whether a command with this one key may run without being routed.
    #[inline(always)]
    pub fn covers_key(&self, command: &Command, name: &[u8]) -> bool {
        self.covers_slot(command, slot_of(name))
    }

    #[inline(never)]
    pub fn covers(&self, command: &Command, arguments: &[&[u8]]) -> bool {
        let mut slots = command.keys(arguments).map(slot_of);
        slots.next().is_some_and(|first| self.covers_slot(command, first) && slots.all(|slot| slot == first))
    }

    /// What takes the gate may reach keys that it does not name.
    #[inline(always)]
    fn covers_slot(&self, command: &Command, slot: Slot) -> bool {
        !command.is(GATE)
            && (self.slots.own.contains(slot)
                || (self.reads_replicas && command.is(READ_ONLY) && self.slots.readable.contains(slot)))
    }
}

/// The port of `endpoint` that suits the way in which `client` has connected.
pub(crate) fn port_for(client: &crate::client::Handle, settings: &Settings, endpoint: &Endpoint) -> u16 {
    let own_port =
        client.profile.local_address().rsplit(':').next().and_then(|port| port.parse::<i64>().ok());
    let tls_port = settings.number(const { Id::of("tls-port") });
    endpoint.port(tls_port != 0 && own_port == Some(tls_port))
}

/// The name that `cluster-preferred-endpoint-type` asks for. `None` stands for the one that the client has used.
pub(crate) fn host_for<'a>(settings: &Settings, endpoint: &'a Endpoint) -> Option<&'a str> {
    match settings.number(const { Id::of("cluster-preferred-endpoint-type") }) {
        0 => Some(&endpoint.ip),
        1 if endpoint.hostname.is_empty() => Some("?"),
        1 => Some(&endpoint.hostname),
        _ => None,
    }
}
