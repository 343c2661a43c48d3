//! `MIGRATE`. As in Redis, the keys stay locked until the target has answered.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::commands::prelude::*;
use crate::fork::Private;
use crate::operations::targets::{Address, Connection};
use crate::persist::rdb::{ValueRef, payload};
use crate::replication::{Plain, Transport};
use crate::reply::{Encoding, Protocol};
use crate::settings::Id;

const FIRST_OPTION: usize = 6;
/// Replies are read after this many commands, so that they cannot fill the socket and stall the target.
const COMMANDS_AT_ONCE: usize = 256;
const NO_CONNECTION: Error = Error::new("IOERR error or timeout connecting to the client");

pub fn keys(arguments: &[&[u8]]) -> Range<usize> {
    let mut position = FIRST_OPTION;
    while let Some(argument) = arguments.get(position) {
        position += match &*Keyword::new(argument) {
            b"keys" if arguments[3].is_empty() => return position + 1..arguments.len(),
            b"auth" => 2,
            b"auth2" => 3,
            _ => 1,
        };
    }
    3..4
}

#[derive(Default)]
struct Options<'a> {
    copy: bool,
    replace: bool,
    credentials: &'a [&'a [u8]],
    keys: &'a [&'a [u8]],
}

impl<'a> Options<'a> {
    fn parse(key: &'a [&'a [u8]], args: &mut Args<'a>) -> Result<Self> {
        let mut options = Self { keys: key, ..Self::default() };
        while let Some(keyword) = args.keyword() {
            match &*keyword {
                b"copy" => options.copy = true,
                b"replace" => options.replace = true,
                b"auth" => options.credentials = args.several(1)?,
                b"auth2" => options.credentials = args.several(2)?,
                b"keys" if key[0].is_empty() => options.keys = args.several(args.len())?,
                b"keys" => {
                    return Err(Error::new(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

pub fn migrate(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (host, port, key) = (args.bytes()?, args.bytes()?, args.several(1)?);
    let mut numbers = args.clone();
    args.several(2)?;
    let options = Options::parse(key, &mut args)?;
    let (database, timeout) = (numbers.integer()?, numbers.integer()?);
    let timeout = Duration::from_millis(if timeout > 0 { timeout as u64 } else { 1000 });
    let names: Vec<_> = options.keys.iter().copied().filter(|name| cx.view(name).is_some()).collect();
    if names.is_empty() {
        return reply.status("NOKEY");
    }

    let targets = &cx.engine.operations.targets;
    let address: Address = [host, port].iter().chain(options.credentials).map(|&word| word.into()).collect();
    let greet = |mut connection: Connection| {
        let welcome = Target::new(&mut connection, timeout)?.greet(options.credentials, database)?;
        Ok((connection, welcome))
    };
    let started = Instant::now();
    let (mut connection, welcome) = match targets.take(&address).map(greet) {
        Some(greeted) if greeted.is_ok() || started.elapsed() >= timeout => greeted,
        // The target may have closed a kept connection. No key has been sent on it.
        _ => connect(cx, host, port, timeout).and_then(greet),
    }?;
    let answer = match welcome {
        Ok(()) => send_keys(cx, &mut Target::new(&mut connection, timeout)?, &names, &options)?,
        refusal => refusal,
    };
    targets.keep(address, connection);
    answer.and_then(|()| reply.ok())
}

fn send_keys(cx: &mut Context, target: &mut Target, names: &[&[u8]], options: &Options) -> Result<Answer> {
    let (now, mut refusal) = (cx.now(), None);
    let restore: &[u8] = if cx.engine.cluster.is_some() { b"RESTORE-ASKING" } else { b"RESTORE" };
    for names in names.chunks(COMMANDS_AT_ONCE) {
        let mut sent = Vec::new();
        for &name in names {
            let key = cx.open(name);
            let Some(view) = key.view() else { continue };
            let life = view.deadline().map_or(0, |deadline| deadline.saturating_sub(now).max(1)).to_string();
            let command = [restore, name, life.as_bytes(), &ValueRef::with(view, payload::dump), b"REPLACE"];
            target.send(&command[..4 + usize::from(options.replace)])?;
            sent.push(name);
        }
        for name in sent {
            match target.receive()? {
                Ok(()) if !options.copy && cx.open(name).delete() => cx.log_as(&[b"DEL", name]),
                answer => refusal = refusal.or(answer.err()),
            }
        }
    }
    Ok(refusal.map_or(Ok(()), Err))
}

fn connect(cx: &Context, host: &[u8], port: &[u8], timeout: Duration) -> Result<Connection> {
    let connect = || {
        let address = (str::from_utf8(host).ok()?, str::from_utf8(port).ok()?.parse().ok()?);
        let mut addresses = ToSocketAddrs::to_socket_addrs(&address).ok()?;
        let stream = addresses.find_map(|address| TcpStream::connect_timeout(&address, timeout).ok())?;
        stream.set_nodelay(true).ok()?;
        let socket = Arc::new(Private::open(|| Ok(stream)).ok()?);
        let mut stream: Box<dyn Transport> = Box::new(Plain(Arc::clone(&socket)));
        if cx.settings().is_on(const { Id::of("tls-cluster") }) {
            stream = cx.engine.operations.host.get()?.secure(cx.settings(), address.0, stream).ok()?;
        }
        Some(Connection { socket, stream: BufReader::new(stream) })
    };
    connect().ok_or(NO_CONNECTION)
}

/// What the target said. An error around it is the connection's, which cannot be used again.
type Answer = Result<()>;

struct Target<'a>(&'a mut BufReader<Box<dyn Transport>>);

impl<'a> Target<'a> {
    fn new(Connection { socket, stream }: &'a mut Connection, timeout: Duration) -> Result<Self> {
        let limited = socket.set_read_timeout(Some(timeout)).and(socket.set_write_timeout(Some(timeout)));
        limited.map(|()| Self(stream)).or(Err(NO_CONNECTION))
    }

    /// A key must not be sent until the target is known to be in the right database.
    fn greet(&mut self, credentials: &[&[u8]], database: i64) -> Result<Answer> {
        if !credentials.is_empty() {
            self.send(&[&[&b"AUTH"[..]], credentials].concat())?;
            if let refusal @ Err(_) = self.receive()? {
                return Ok(refusal);
            }
        }
        self.send(&[b"SELECT", database.to_string().as_bytes()])?;
        self.receive()
    }

    fn send(&mut self, command: &[&[u8]]) -> Result<()> {
        let mut request = Reply::new(Encoding::Resp, Protocol::Resp2);
        request.bulks(command)?;
        let written = self.0.get_mut().write_all(request.as_bytes()).and_then(|()| self.0.get_mut().flush());
        written.or(Err(Error::new("IOERR error or timeout writing to target instance")))
    }

    fn receive(&mut self) -> Result<Answer> {
        let mut line = Vec::new();
        let read: io::Result<_> = self.0.by_ref().take(4096).read_until(b'\n', &mut line);
        match (read, line.strip_suffix(b"\r\n")) {
            (Ok(_), Some([b'+', ..])) => Ok(Ok(())),
            (Ok(_), Some([b'-', text @ ..])) => {
                Ok(Err(Error::quoting("ERR Target instance replied with error: ", text, "")))
            }
            _ => Err(Error::new("IOERR error or timeout reading to target instance")),
        }
    }
}
