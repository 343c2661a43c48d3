//! The connections that `MIGRATE` keeps between calls, because moving a slot takes thousands of them.

use std::io::BufReader;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::fork::Private;
use crate::lock::Mutex;
use crate::replication::Transport;

const MOST_KEPT: usize = 64;
const LONGEST_IDLE: Duration = Duration::from_secs(10);

/// The host, the port and any credentials: a connection that one caller has logged in is not for another.
pub type Address = Vec<Box<[u8]>>;

pub(crate) struct Connection {
    pub socket: Arc<Private<TcpStream>>,
    /// The socket, or TLS over it.
    pub stream: BufReader<Box<dyn Transport>>,
}

/// Idle connections, oldest first. No reply is outstanding on any.
#[derive(Default)]
pub struct Targets(Mutex<Vec<(Address, Connection, Instant)>>);

impl Targets {
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub(crate) fn take(&self, address: &Address) -> Option<Connection> {
        let mut idle = self.0.lock();
        idle.iter().rposition(|(kept, ..)| kept == address).map(|place| idle.remove(place).1)
    }

    pub(crate) fn keep(&self, address: Address, connection: Connection) {
        let mut idle = self.0.lock();
        if idle.len() == MOST_KEPT {
            idle.remove(0);
        }
        idle.push((address, connection, Instant::now()));
    }

    pub fn close_idle(&self) {
        self.0.lock().retain(|(.., since)| since.elapsed() < LONGEST_IDLE);
    }
}
