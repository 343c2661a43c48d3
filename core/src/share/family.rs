//! The stores in one process's memory that its children can attach to, each by a name.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustix::net::SocketAddrUnix;

use super::channel::is_timeout;
use super::greeting::{self, Welcome};
use super::listener::Listener;
use super::{host, runtime};
use crate::Store;
use crate::engine::Engine;
use crate::fork::{Private, Socket};
use crate::lock::Mutex;

/// The stores with names like this are made when they are first asked for, and last as long as the family.
const DEFAULT_PREFIX: &str = "port-";

pub struct Family {
    address: String,
    stores: Arc<Mutex<Stores>>,
    _listener: Listener,
}

#[derive(Default)]
struct Stores {
    defaults: HashMap<String, Store>,
    offered: HashMap<String, Weak<Engine>>,
}

impl Stores {
    fn find(&mut self, name: &str) -> Option<Arc<Engine>> {
        if name.starts_with(DEFAULT_PREFIX) {
            return Some(Arc::clone(self.defaults.entry(name.into()).or_default().engine()));
        }
        self.offered.get(name)?.upgrade().filter(|engine| !engine.sharing.has_ended())
    }
}

impl Family {
    pub fn start() -> io::Result<Self> {
        let (address, stores) = (system::new_address()?, Arc::<Mutex<Stores>>::default());
        let (socket, shared) = (system::resolve(&address)?, Arc::clone(&stores));
        let serve = move |first, socket: Socket| {
            system::check_peer(&socket)?;
            if first == greeting::MARK {
                host::serve(socket, &|name| shared.lock().find(name))
            } else {
                Ok(())
            }
        };
        let (listener, path) = (Private::open(|| UnixListener::bind_addr(&socket))?, socket.as_pathname());
        Ok(Self {
            address,
            stores,
            _listener: Listener::start(listener, path.map(PathBuf::from), Arc::new(serve))?,
        })
    }

    /// What [`Store::attach`] needs beside a name.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The name of the store that stands for a local port.
    pub fn default_name(port: u16) -> String {
        format!("{DEFAULT_PREFIX}{port}")
    }

    pub fn default_store(&self, port: u16) -> Store {
        self.stores.lock().defaults.entry(Self::default_name(port)).or_default().clone()
    }

    /// Gives a store a name, without keeping it alive.
    pub fn offer(&self, store: &Store) -> String {
        let (name, offered) = (runtime::unique_name(), &mut self.stores.lock().offered);
        if offered.len() == offered.capacity() {
            offered.retain(|_, engine| engine.strong_count() != 0);
        }
        offered.insert(name.clone(), Arc::downgrade(store.engine()));
        name
    }
}

pub fn dial(address: &str, name: &str, patience: Duration) -> io::Result<Welcome> {
    let greet =
        |socket: Socket| system::check_peer(&socket).and_then(|()| greeting::greet(socket, name, patience));
    greeting::connect(&system::target(address)?, patience).and_then(greet).map_err(|error| {
        use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
        match error.kind() {
            ConnectionRefused | ConnectionReset | BrokenPipe | NotFound | UnexpectedEof => io::Error::new(
                ConnectionRefused,
                "the process that had the store in its memory has exited; set KERMES_PATH to keep it in a directory",
            ),
            _ if is_timeout(&error) => io::Error::new(ErrorKind::TimedOut, "the store's owner does not answer"),
            _ => error,
        }
    })
}

/// An abstract socket leaves no file behind. Anyone can reach it, so each side asks who the other is.
#[cfg(target_os = "linux")]
mod system {
    use std::os::linux::net::SocketAddrExt;

    use super::{ErrorKind, Socket, SocketAddr, SocketAddrUnix, io, runtime};

    pub fn new_address() -> io::Result<String> {
        Ok(format!("kermes-{}", runtime::unique_name()))
    }

    pub fn resolve(address: &str) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(address)
    }

    pub fn target(address: &str) -> io::Result<SocketAddrUnix> {
        Ok(SocketAddrUnix::new_abstract_name(address.as_bytes())?)
    }

    pub fn check_peer(socket: &Socket) -> io::Result<()> {
        let is_same = rustix::net::sockopt::socket_peercred(&**socket)?.uid == rustix::process::geteuid();
        let refusal =
            || io::Error::new(ErrorKind::PermissionDenied, "the store is in another user's process");
        is_same.then_some(()).ok_or_else(refusal)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Socket, SocketAddr, SocketAddrUnix, io, runtime};

    pub fn new_address() -> io::Result<String> {
        Ok(runtime::new_socket()?.display().to_string())
    }

    pub fn resolve(address: &str) -> io::Result<SocketAddr> {
        SocketAddr::from_pathname(address)
    }

    pub fn target(address: &str) -> io::Result<SocketAddrUnix> {
        Ok(SocketAddrUnix::new(address)?)
    }

    /// The socket's directory has done this.
    pub fn check_peer(_: &Socket) -> io::Result<()> {
        Ok(())
    }
}
