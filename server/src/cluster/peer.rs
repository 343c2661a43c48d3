//! A connection to another node. It goes to the clients' port, and logs in with the cluster's secret.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use kermes::cluster::{Endpoint, PEER_USER};
use kermes::replication::Transport;
use kermes::reply::{Encoding, Protocol, Reply};
use kermes::settings::{Id, Settings};
use kermes::{Error, Result};

const GREETING_PATIENCE: Duration = Duration::from_secs(2);
/// An order may wait for others, and then for etcd.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Peer {
    stream: BufReader<Box<dyn Transport>>,
    socket: TcpStream,
    name: String,
}

pub fn request(words: &[&[u8]]) -> Reply {
    let mut request = Reply::new(Encoding::Resp, Protocol::Resp2);
    _ = request.bulks(words);
    request
}

fn uses_tls(settings: &Settings) -> bool {
    settings.is_on(const { Id::of("tls-cluster") })
}

impl Peer {
    pub fn connect(settings: &Settings, endpoint: &Endpoint, secret: &str) -> Result<Self> {
        let (host, port) = (&endpoint.ip[..], endpoint.port(uses_tls(settings)));
        let name = format!("{host}:{port}");
        let open = || {
            let address = (host, port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable)?;
            let socket = TcpStream::connect_timeout(&address, GREETING_PATIENCE)?;
            socket.set_nodelay(true)?;
            socket.set_read_timeout(Some(GREETING_PATIENCE))?;
            socket.set_write_timeout(Some(PATIENCE))?;
            let mut stream: Box<dyn Transport> = Box::new(socket.try_clone()?);
            if uses_tls(settings) {
                stream = crate::tls::secure(settings, host, stream).map_err(io::Error::other)?;
            }
            Ok((socket, BufReader::new(stream)))
        };
        let (socket, stream) = open().map_err(|error| unreachable(&name, &error))?;
        let mut peer = Self { stream, socket, name };
        match peer.call(&["AUTH", PEER_USER, secret]) {
            Err(error) if error.code() == "WRONGPASS" => Err(Error::from_text(format!(
                "ERR {} is not a Kermes node with this cluster-etcd and cluster-name",
                peer.name
            ))),
            Err(error) => Err(error),
            Ok(_) => match peer.socket.set_read_timeout(Some(PATIENCE)) {
                Ok(()) => Ok(peer),
                Err(error) => Err(unreachable(&peer.name, &error)),
            },
        }
    }

    /// The address from which this node has reached the other.
    pub fn own_ip(&self) -> Result<IpAddr> {
        self.socket.local_addr().map(|address| address.ip()).map_err(|error| unreachable(&self.name, &error))
    }

    /// For commands that answer with a status or one line of text. The other node's errors are passed on.
    pub fn call(&mut self, words: &[&str]) -> Result<String> {
        self.send(request(&words.iter().map(|word| word.as_bytes()).collect::<Vec<_>>()).as_bytes())?;
        let line = self.line()?;
        match line.split_at_checked(1) {
            Some(("+", status)) => Ok(status.into()),
            Some(("$", _)) => self.line(),
            Some(("-", error)) => Err(Error::from_text(error)),
            _ => Err(unreachable(&self.name, &ErrorKind::InvalidData.into())),
        }
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let stream = self.stream.get_mut();
        stream.write_all(bytes).and_then(|()| stream.flush()).map_err(|error| unreachable(&self.name, &error))
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        let read = self.stream.by_ref().take(4096).read_line(&mut line);
        let whole = read
            .and_then(|_| line.strip_suffix("\r\n").map(String::from).ok_or(ErrorKind::UnexpectedEof.into()));
        whole.map_err(|error| unreachable(&self.name, &error))
    }

    /// Whether the other node has hung up. It owes no reply, so anything to read says that it has.
    pub fn has_ended(&self) -> bool {
        let looked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
        self.socket.set_nonblocking(false).is_err()
            || !looked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

fn unreachable(name: &str, error: &io::Error) -> Error {
    let is_late = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
    let reason: &dyn std::fmt::Display = if is_late { &"it took too long" } else { error };
    Error::from_text(format!("ERR The node at {name} does not answer: {reason}"))
}
