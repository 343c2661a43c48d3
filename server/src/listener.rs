//! Opening the sockets that the settings name.

use std::io::{self, ErrorKind};
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{fmt, fs};

use kermes::settings::{Id, Settings};
use mio::event::Source;
use mio::net::{TcpListener, UnixListener};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::process::Temporary;

pub enum Listener {
    Tcp(TcpListener),
    Tls(TcpListener),
    Unix(UnixListener, Temporary),
}

impl Listener {
    pub fn open_all(settings: &Settings) -> Result<Vec<Self>, String> {
        let sockets =
            |port| Ok::<_, String>(open_port(settings, port)?.into_iter().map(TcpListener::from_std));
        let mut listeners: Vec<_> = sockets(const { Id::of("port") })?.map(Self::Tcp).collect();
        listeners.extend(sockets(const { Id::of("tls-port") })?.map(Self::Tls));
        if let Some(path) = settings.path(const { Id::of("unixsocket") }) {
            let socket = open_path(settings, &path)
                .map_err(|error| format!("Failed opening Unix socket {}: {error}", path.display()))?;
            listeners.push(Self::Unix(socket, Temporary(path)));
        }
        if listeners.is_empty() {
            return Err("Configured to not listen anywhere".into());
        }
        Ok(listeners)
    }

    pub fn source(&mut self) -> &mut dyn Source {
        match self {
            Self::Tcp(socket) | Self::Tls(socket) => socket,
            Self::Unix(socket, _) => socket,
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address =
            |socket: &TcpListener| socket.local_addr().map(|address| address.to_string()).unwrap_or_default();
        match self {
            Self::Tcp(socket) => write!(out, "tcp {}", address(socket)),
            Self::Tls(socket) => write!(out, "tls {}", address(socket)),
            Self::Unix(_, path) => write!(out, "unix {}", path.0.display()),
        }
    }
}

/// Listens on each address of `bind`, unless the port is 0. An address after a dash may be unavailable.
pub fn open_port(settings: &Settings, port: Id) -> Result<Vec<net::TcpListener>, String> {
    let port = settings.number(port) as u16;
    let mut listeners = Vec::new();
    for word in settings.words(const { Id::of("bind") }).iter().filter(|_| port != 0) {
        let host = word.strip_prefix('-').unwrap_or(word);
        match resolve(host, port).and_then(|address| open_address(settings, address)) {
            Ok(listener) => listeners.push(listener),
            Err(error) if host != word && error.kind() != ErrorKind::AddrInUse => {
                tracing::debug!("Not listening on {host}: {error}");
            }
            Err(error) => return Err(format!("Could not listen on {host}:{port}: {error}")),
        }
    }
    Ok(listeners)
}

fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    match host {
        "*" => Ok((Ipv4Addr::UNSPECIFIED, port).into()),
        "::*" => Ok((Ipv6Addr::UNSPECIFIED, port).into()),
        _ => (host, port)
            .to_socket_addrs()?
            .min_by_key(SocketAddr::is_ipv6)
            .ok_or(ErrorKind::AddrNotAvailable.into()),
    }
}

fn open_address(settings: &Settings, address: SocketAddr) -> io::Result<net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    listen(settings, socket).map(Into::into)
}

fn open_path(settings: &Settings, path: &Path) -> io::Result<UnixListener> {
    // Only a socket that a dead server left behind is replaced.
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && UnixStream::connect(path).is_err() {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Nobody can connect before `listen`, so nobody gets in under the default permissions.
    if let mode @ 1.. = settings.number(const { Id::of("unixsocketperm") }) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode as u32))?;
    }
    listen(settings, socket).map(|socket| UnixListener::from_std(socket.into()))
}

fn listen(settings: &Settings, socket: Socket) -> io::Result<Socket> {
    socket.listen(settings.number(const { Id::of("tcp-backlog") }) as i32)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
