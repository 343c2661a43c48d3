//! What the load generators share: a connection to 127.0.0.1 that counts replies, and fails at an error.

mod bundle;
mod waits;

use std::error::Error;
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;

pub use bundle::Bundle;
use mio::net::TcpStream;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
pub use waits::{NAP, Waits};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The arguments of a generator: a file of commands, and numbers.
pub fn arguments<const N: usize>() -> Result<(Vec<u8>, [usize; N])> {
    const USAGE: &str = "see the head of this program's source";
    let mut arguments = std::env::args().skip(1);
    let file = std::fs::read(arguments.next().ok_or(USAGE)?)?;
    let numbers = arguments.map(|number| number.parse()).collect::<std::result::Result<Vec<usize>, _>>()?;
    Ok((file, numbers.try_into().or(Err(USAGE))?))
}

/// With `LOAD_AUTHORITY`, the path of a certificate, connections use TLS and trust that one.
#[allow(deprecated)] // As in the server, whose provider has no post-quantum key exchange either.
fn start_tls(socket: &mut std::net::TcpStream) -> Result<Option<Box<ClientConnection>>> {
    let Some(authority) = std::env::var_os("LOAD_AUTHORITY") else { return Ok(None) };
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority)?)?;
    let configuration = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut tls = ClientConnection::new(Arc::new(configuration), "127.0.0.1".try_into()?)?;
    tls.complete_io(socket)?;
    Ok(Some(tls.into()))
}

pub struct Connection<'a> {
    pub stream: TcpStream,
    tls: Option<Box<ClientConnection>>,
    pub is_readable: bool,
    pub unsent: &'a [u8],
    /// Replies and elements that have not begun to arrive.
    pub outstanding: i64,
    /// What is left of a string's bytes.
    skip: usize,
    /// The start of a line that was cut.
    partial: Vec<u8>,
}

impl Connection<'_> {
    pub fn open(port: usize) -> Result<Self> {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", port as u16))?;
        stream.set_nodelay(true)?;
        let tls = start_tls(&mut stream)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream: TcpStream::from_std(stream),
            tls,
            is_readable: true,
            unsent: &[],
            outstanding: 0,
            skip: 0,
            partial: Vec::new(),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.outstanding == 0 && self.skip == 0
    }

    pub fn send(&mut self) -> Result<()> {
        let sent = match &mut self.tls {
            Some(tls) if !self.unsent.is_empty() || tls.wants_write() => {
                rustls::Stream::new(&mut **tls, &mut self.stream).write(self.unsent)
            }
            _ if self.unsent.is_empty() => return Ok(()),
            _ => self.stream.write(self.unsent),
        };
        self.unsent = &self.unsent[unless_blocked(sent)?.unwrap_or(0)..];
        Ok(())
    }

    /// Has the kernel drop the middle of a long string. Copying it would make the generator slower than any server.
    fn discard(&mut self, buffer: &mut [u8]) -> Result<()> {
        let dropped = rustix::net::recv(&self.stream, &mut *buffer, rustix::net::RecvFlags::TRUNC);
        let length = unless_blocked(dropped.map(|(_, length)| length).map_err(Into::into))?;
        self.is_readable = length == Some(buffer.len());
        self.skip -= length.unwrap_or(0);
        if length == Some(0) { Err("the server closed the connection".into()) } else { Ok(()) }
    }

    pub fn receive(&mut self, buffer: &mut [u8]) -> Result<()> {
        if self.skip > buffer.len() && self.tls.is_none() {
            return self.discard(buffer);
        }
        let kept = self.partial.len();
        buffer[..kept].copy_from_slice(&self.partial);
        let room = &mut buffer[kept..];
        let length = unless_blocked(match &mut self.tls {
            None => self.stream.read(room),
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.stream).read(room),
        })?;
        // TLS reads in pieces of its own.
        self.is_readable = length.is_some_and(|length| length == room.len() || self.tls.is_some());
        length.map_or(Ok(()), |length| self.count_replies(&buffer[..kept + length]))
    }

    /// `bytes` begin with the line that was cut.
    fn count_replies(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() == self.partial.len() {
            return Err("the server closed a connection".into());
        }
        let mut at = self.skip;
        while let Some(end) = bytes.get(at..).and_then(|rest| rest.iter().position(|&byte| byte == b'\n')) {
            let line = &bytes[at..at + end - 1];
            let number = || line[1..].iter().fold(0, |number, digit| number * 10 + usize::from(digit - b'0'));
            self.outstanding -= 1;
            at += end + 1;
            match line {
                [b'-', ..] => return Err(String::from_utf8_lossy(line).into()),
                [_, b'-', ..] => {}
                [b'$', ..] => at += number() + 2,
                [b'*', ..] => self.outstanding += number() as i64,
                _ => {}
            }
        }
        self.skip = at.saturating_sub(bytes.len());
        self.partial.clear();
        self.partial.extend_from_slice(bytes.get(at..).unwrap_or_default());
        Ok(())
    }
}

fn unless_blocked(result: std::io::Result<usize>) -> Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => Ok(Some(result?)),
    }
}
