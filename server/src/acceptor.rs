//! The main thread's work: accepting connections, dealing them out to the event loops, and keeping time.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kermes::client::Origin;
use kermes::engine::Engine;
use kermes::operations::{Rates, Shutdown, save_if_due};
use kermes::settings::Id;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Poll};
use rustls::ServerConnection;
use socket2::{SockRef, TcpKeepalive};

use crate::control::Control;
use crate::listener::Listener;
use crate::peer::Arrival;
use crate::stream::Stream;

const TICK: Duration = Duration::from_secs(1);
/// How soon accepting is tried again after it failed, as it does while there is no free descriptor.
const RETRY: Duration = Duration::from_millis(50);
/// So many connections are accepted before the thread looks whether it has to stop.
const AT_ONCE: usize = 256;
/// So many connections past `maxclients` may wait for their refusal, which over TLS needs a handshake.
const SPARE_SEATS: usize = 32;

const FULL: &str = "-ERR max number of clients reached\r\n";
const PROTECTED: &str = "-DENIED Kermes is running in protected mode, because the default user has no password. \
    It serves only the loopback interface and Unix sockets. Set a password with requirepass, or, on a network that \
    you trust, set protected-mode to no.\r\n";

pub struct Acceptor<'a> {
    engine: &'a Arc<Engine>,
    control: &'a Control,
    /// Each client holds a clone of the first, and each refused connection one of the second.
    seats: [Arc<()>; 2],
    next_thread: usize,
}

impl<'a> Acceptor<'a> {
    pub fn new(engine: &'a Arc<Engine>, control: &'a Control) -> Self {
        Self { engine, control, seats: Default::default(), next_thread: 0 }
    }

    /// Returns when the server has to stop. The listeners are closed by then.
    pub fn run(&mut self, mut poll: Poll) -> io::Result<Shutdown> {
        let (mut events, mut next_tick, mut failure) = (Events::with_capacity(16), Instant::now(), None);
        loop {
            let shutdown = *self.control.shutdown.lock();
            if let Some(shutdown) = shutdown {
                self.control.listeners.lock().0.clear();
                return Ok(shutdown);
            }
            let mut timeout = TICK;
            for listener in &self.control.listeners.lock().0 {
                match (0..AT_ONCE).try_for_each(|_| self.accept(listener)) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Ok(()) => timeout = Duration::ZERO,
                    Err(error) => (failure, timeout) = (Some(error), timeout.min(RETRY)),
                }
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                failure.take().inspect(|error| tracing::warn!("Accepting a client connection: {error}"));
                self.tick();
            }
            poll.poll(&mut events, Some(timeout))
                .or_else(|error| if error.kind() == ErrorKind::Interrupted { Ok(()) } else { Err(error) })?;
        }
    }

    fn tick(&self) {
        Rates::sample(self.engine);
        save_if_due(self.engine);
        // An event loop that sleeps without a limit has to learn that an idle timeout was set.
        if self.engine.settings.is_on(const { Id::of("timeout") }) {
            self.control.inboxes.iter().for_each(|inbox| inbox.post(|_| {}));
        }
    }

    fn accept(&mut self, listener: &Listener) -> io::Result<()> {
        let (stream, addresses, peer) = match listener {
            Listener::Unix(listener, path) => {
                let address = format!("{}:0", path.0.display());
                (Stream::Unix(listener.accept()?.0), [address.clone(), address], None)
            }
            Listener::Tcp(tcp) | Listener::Tls(tcp, _) => {
                let (socket, addresses) = self.accept_tcp(tcp)?;
                let stream = if let Listener::Tls(_, tls) = listener {
                    Stream::Tls(
                        socket,
                        ServerConnection::new(Arc::clone(tls)).map_err(io::Error::other)?.into(),
                    )
                } else {
                    Stream::Tcp(socket)
                };
                (stream, addresses.map(|address| address.to_string()), Some(addresses[0].ip()))
            }
        };
        let [clients, refused] = self.seats.each_ref().map(|seats| Arc::strong_count(seats) - 1);
        let settings = &self.engine.settings;
        let refusal = if clients >= settings.maxclients() {
            Some(FULL)
        } else {
            peer.filter(|&peer| is_protected(self.engine, peer)).map(|_| PROTECTED)
        };
        let (is_unix, is_local) = (peer.is_none(), peer.is_none_or(is_local));
        if refusal.is_some() && refused >= SPARE_SEATS && stream.is_handshaking() {
            return Ok(());
        }
        let (thread, [address, local_address]) = (self.next_thread, addresses);
        tracing::debug!("Accepted {address}");
        self.next_thread = (thread + 1) % self.control.inboxes.len();
        let origin =
            Origin { address, local_address, descriptor: stream.descriptor(), is_unix, is_local, thread };
        let seat = Arc::clone(&self.seats[usize::from(refusal.is_some())]);
        self.control.inboxes[thread]
            .post(|mail| mail.arrivals.push(Arrival { stream, origin, seat, refusal }));
        Ok(())
    }

    /// Gives the peer's address and then the local one.
    fn accept_tcp(&self, listener: &TcpListener) -> io::Result<(TcpStream, [SocketAddr; 2])> {
        let (socket, address) = listener.accept()?;
        // These fail only for a connection that is already gone, which its first read will show.
        _ = socket.set_nodelay(true);
        if let seconds @ 1.. = self.engine.settings.number(const { Id::of("tcp-keepalive") }) as u64 {
            let (silence, interval) =
                (Duration::from_secs(seconds), Duration::from_secs((seconds / 3).max(1)));
            _ = SockRef::from(&socket).set_tcp_keepalive(
                &TcpKeepalive::new().with_time(silence).with_interval(interval).with_retries(3),
            );
        }
        let local_address = socket.local_addr()?;
        Ok((socket, [address, local_address]))
    }
}

/// Whether protected mode shuts out a peer.
pub fn is_protected(engine: &Engine, peer: IpAddr) -> bool {
    engine.settings.is_on(const { Id::of("protected-mode") })
        && engine.users.lacks_password()
        && !is_local(peer)
}

fn is_local(peer: IpAddr) -> bool {
    peer.to_canonical().is_loopback()
}

#[cfg(test)]
mod tests {
    use super::is_protected;

    #[test]
    fn protected_mode_refuses_only_other_hosts() {
        let store = kermes::Store::new();
        let mut operator = store.session();
        let refused = || {
            ["127.0.0.1", "::1", "::ffff:127.0.0.1", "192.0.2.1"]
                .map(|peer| is_protected(store.engine(), peer.parse().unwrap()))
        };
        assert_eq!(refused(), [false, false, false, true]);
        operator.call(&["ACL", "SETUSER", "default", ">secret"]).unwrap();
        assert_eq!(refused(), [false; 4]);
        operator.call(&["CONFIG", "SET", "requirepass", "", "protected-mode", "no"]).unwrap();
        assert_eq!(refused(), [false; 4]);
    }
}
