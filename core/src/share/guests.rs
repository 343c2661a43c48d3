//! The connections that a store is serving, and seeing them out when it closes.

use std::io::{self, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;
use std::time::{Duration, Instant};

use slab::Slab;

use super::PATIENCE;
use crate::engine::Engine;
use crate::fork::Socket;
use crate::lock::Mutex;

/// How long a closing store waits for guests to fetch what is theirs.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Guests(Mutex<Slab<Arc<Guest>>>);

pub struct Guest {
    socket: Arc<Socket>,
    /// It does not block, since any thread may ring it.
    bell: Socket,
    /// A reply or messages may be waiting for it.
    pub lingers: AtomicBool,
}

/// Dropping it tells a closing store that the guest has gone.
pub struct Visit<'a> {
    guests: &'a Guests,
    place: usize,
    pub guest: Arc<Guest>,
}

impl Guests {
    pub fn admit<'a>(engine: &'a Engine, socket: &Arc<Socket>, bell: Socket) -> io::Result<Visit<'a>> {
        let guests = &engine.sharing.guests;
        let mut present = guests.0.lock();
        if engine.sharing.has_ended() || present.len() >= engine.settings.maxclients() {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let guest = Arc::new(Guest { socket: Arc::clone(socket), bell, lingers: false.into() });
        Ok(Visit { guests, place: present.insert(Arc::clone(&guest)), guest })
    }

    /// Waits for the commands that are running, though not for ever. The store has ended, so no others start.
    pub fn dismiss(&self) {
        let started = Instant::now();
        while !self.0.lock().is_empty() && started.elapsed() < PATIENCE {
            for (_, guest) in &*self.0.lock() {
                if guest.lingers.load(Relaxed) && started.elapsed() < GRACE {
                    Wake::wake_by_ref(guest);
                } else {
                    _ = guest.socket.shutdown(Shutdown::Read);
                }
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.0.lock().iter().for_each(|(_, guest)| guest.socket.hang_up());
    }
}

impl Wake for Guest {
    fn wake(self: Arc<Self>) {
        // A full buffer is readable already.
        _ = (&*self.bell).write(&[0]);
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        // Others may keep the descriptors open for a while, through the mailbox.
        self.guest.socket.hang_up();
        self.guest.bell.hang_up();
        self.guests.0.lock().remove(self.place);
    }
}
