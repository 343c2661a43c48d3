//! The connection to a primary. Every wait on it ends at `repl-timeout`, or when the link is cancelled.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::{Fault, Link};
use crate::client::Origin;
use crate::engine::Engine;
use crate::fork::Private;
use crate::replication::outgoing::request;
use crate::replication::{check_embedded, seconds};
use crate::settings::Id;

/// How long one read or write may block.
const TICK: Duration = Duration::from_millis(100);
/// A host that does not answer this soon is tried again, so that its return is noticed.
const LONGEST_CONNECT: Duration = Duration::from_secs(5);
/// How often a primary has to hear from its replica.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
const LONGEST_LINE: usize = 4096;

/// A connection, plain or with TLS.
pub trait Transport: Read + Write + Send {}

impl<T: Read + Write + Send> Transport for T {}

pub(crate) struct Plain(pub Arc<Private<TcpStream>>);

impl Read for Plain {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&**self.0).read(buffer)
    }
}

impl Write for Plain {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&**self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Wire<'a> {
    engine: &'a Engine,
    pub link: &'a Arc<Link>,
    socket: Arc<Private<TcpStream>>,
    transport: Box<dyn Transport>,
    pub last_heard: Instant,
    pub last_sent: Instant,
}

fn is_wait(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn dial(link: &Link, patience: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("its name has no address"));
    for address in (link.primary.host.as_str(), link.primary.port).to_socket_addrs()? {
        link.check()?;
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, patience));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TICK))?;
    socket.set_write_timeout(Some(TICK)).map(|()| socket)
}

impl<'a> Wire<'a> {
    pub fn open(engine: &'a Engine, link: &'a Arc<Link>) -> Result<Self, Fault> {
        let (settings, host) = (&engine.settings, engine.operations.host.get());
        if host.is_none() {
            check_embedded(settings).map_err(Fault::Lasting)?;
        }
        let socket = dial(link, seconds(settings, const { Id::of("repl-timeout") }).min(LONGEST_CONNECT))?;
        let socket = Arc::new(Private::open(|| Ok(socket))?);
        link.status.lock().socket = Some(Arc::clone(&socket));
        link.check()?;
        let mut transport: Box<dyn Transport> = Box::new(Plain(Arc::clone(&socket)));
        if let Some(host) = host.filter(|_| settings.is_on(const { Id::of("tls-replication") })) {
            transport = host.secure(settings, &link.primary.host, transport).map_err(Fault::Passing)?;
        }
        let now = Instant::now();
        Ok(Self { engine, link, socket, transport, last_heard: now, last_sent: now })
    }

    pub fn origin(&self) -> io::Result<Origin> {
        let peer = self.socket.peer_addr()?;
        Ok(Origin {
            address: peer.to_string(),
            local_address: self.socket.local_addr()?.to_string(),
            descriptor: self.socket.as_raw_fd(),
            is_unix: false,
            is_local: false,
            thread: 0,
        })
    }

    fn check_patience(&self, since: Instant) -> io::Result<()> {
        if since.elapsed() > seconds(&self.engine.settings, const { Id::of("repl-timeout") }) {
            return Err(io::Error::new(ErrorKind::TimedOut, "the primary has been silent for repl-timeout"));
        }
        self.link.check()
    }

    /// Gives 0 if nothing has come for a moment.
    pub fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.transport.read(buffer) {
            Ok(0) => Err(io::Error::new(ErrorKind::ConnectionAborted, "the connection was closed")),
            Err(error) if is_wait(&error) => self.check_patience(self.last_heard).map(|()| 0),
            outcome => outcome.inspect(|_| self.last_heard = Instant::now()),
        }
    }

    /// Whether everything that has arrived has been received.
    pub fn is_drained(&self) -> bool {
        rustix::io::ioctl_fionread(&**self.socket).is_ok_and(|waiting| waiting == 0)
    }

    fn send_bytes(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.last_sent = Instant::now();
        loop {
            let step = match bytes {
                [] => self.transport.flush().map(|()| None),
                _ => self.transport.write(bytes).map(Some),
            };
            match step {
                Ok(None) => return Ok(()),
                Ok(Some(0)) => return Err(ErrorKind::WriteZero.into()),
                Ok(Some(count)) => bytes = &bytes[count..],
                Err(error) if is_wait(&error) => self.check_patience(self.last_sent)?,
                Err(error) => return Err(error),
            }
        }
    }

    pub fn send(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<()> {
        self.send_bytes(&request(words))
    }

    /// The next line that is not empty. Nothing past its end is read.
    pub fn line(&mut self) -> io::Result<String> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while line.len() < LONGEST_LINE {
            match (self.receive(&mut byte)?, byte) {
                (0, _) | (_, [b'\r']) => {}
                (_, [b'\n']) if line.is_empty() => {}
                (_, [b'\n']) => return Ok(String::from_utf8_lossy(&line).into_owned()),
                (_, [other]) => line.push(other),
            }
        }
        Err(io::Error::new(ErrorKind::InvalidData, "the primary does not speak the Redis protocol"))
    }

    /// Does long `work`, while empty lines tell the primary that this replica is still there.
    pub fn keep_alive_during<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let (working, finished) = mpsc::channel::<()>();
        let wire = &mut *self;
        let result = std::thread::scope(|scope| {
            let beat = move || {
                while finished.recv_timeout(HEARTBEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
                    _ = wire.send_bytes(b"\n");
                }
            };
            _ = std::thread::Builder::new().name("kermes-link".into()).spawn_scoped(scope, beat);
            let _working = working;
            work()
        });
        self.last_heard = Instant::now();
        result
    }
}

/// For a snapshot.
impl Read for Wire<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.last_sent.elapsed() >= HEARTBEAT {
                self.send_bytes(b"\n")?;
            }
            if let count @ 1.. = self.receive(buffer)? {
                self.link.status.lock().loaded_bytes += count as u64;
                return self.link.check().map(|()| count);
            }
        }
    }
}
