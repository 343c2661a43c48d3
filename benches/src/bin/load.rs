//! One round of load on a server at 127.0.0.1, for `server.py`.
//!
//! `load FILE UNIT_BYTES REPLIES_PER_UNIT PORT CONNECTIONS DEPTH MILLISECONDS SUBSCRIBERS`
//!
//! The file holds encoded commands in units of equal length. Each connection sends `DEPTH` units and waits for their
//! replies. With zero milliseconds the file is sent once; otherwise the round starts anywhere in it and wraps around.
//! An error reply fails the round. It prints the units done and the seconds taken.

use std::error::Error;
use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Connection<'a> {
    stream: TcpStream,
    is_readable: bool,
    unsent: &'a [u8],
    /// Replies and elements that have not begun to arrive.
    outstanding: i64,
    /// What is left of a string's bytes.
    skip: usize,
    /// The start of a line that was cut.
    partial: Vec<u8>,
}

impl Connection<'_> {
    fn open(port: usize) -> Result<Self> {
        let stream = std::net::TcpStream::connect(("127.0.0.1", port as u16))?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream: TcpStream::from_std(stream),
            is_readable: true,
            unsent: &[],
            outstanding: 0,
            skip: 0,
            partial: Vec::new(),
        })
    }

    fn is_idle(&self) -> bool {
        self.outstanding == 0 && self.skip == 0
    }

    fn send(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.unsent = &self.unsent[unless_blocked(self.stream.write(self.unsent))?.unwrap_or(0)..];
        }
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Result<()> {
        let kept = self.partial.len();
        buffer[..kept].copy_from_slice(&self.partial);
        let length = unless_blocked(self.stream.read(&mut buffer[kept..]))?;
        self.is_readable = length == Some(buffer.len() - kept);
        let Some(length) = length else { return Ok(()) };
        if length == 0 {
            return Err("the server closed a connection".into());
        }
        let (bytes, mut at) = (&buffer[..kept + length], self.skip);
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

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let file = std::fs::read(arguments.next().ok_or("see the head of load.rs")?)?;
    let numbers = arguments.map(|number| number.parse()).collect::<std::result::Result<Vec<usize>, _>>()?;
    let &[unit, replies, port, connections, depth, milliseconds, subscribers] = &numbers[..] else {
        return Err("see the head of load.rs".into());
    };
    let mut buffer = vec![0; 256 << 10];
    let mut all =
        (0..connections + subscribers).map(|_| Connection::open(port)).collect::<Result<Vec<_>>>()?;
    for subscriber in &mut all[connections..] {
        (subscriber.unsent, subscriber.outstanding) = (b"*2\r\n$9\r\nSUBSCRIBE\r\n$7\r\nchannel\r\n", 1);
        subscriber.send()?;
        while !subscriber.is_idle() {
            subscriber.receive(&mut buffer)?;
        }
    }

    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(all.len()));
    for (index, connection) in all.iter_mut().enumerate() {
        poll.registry().register(&mut connection.stream, Token(index), Interest::READABLE)?;
    }

    let batches: Vec<_> = file.chunks(unit * depth).collect();
    let (first, count) =
        if milliseconds == 0 { (0, batches.len()) } else { (fastrand::usize(..batches.len()), usize::MAX) };
    let mut batches = batches.iter().cycle().skip(first).take(count);
    let (started, mut units) = (Instant::now(), 0);
    // It polls and never sleeps, so that the server is not charged for waking it.
    loop {
        poll.poll(&mut events, Some(Duration::ZERO))?;
        events.iter().for_each(|event| all[event.token().0].is_readable = true);
        let in_time = milliseconds == 0 || started.elapsed() < Duration::from_millis(milliseconds as u64);
        // Publishing waits for the subscribers, so that the rate is that of delivery.
        let may_send = in_time && all[connections..].iter().all(Connection::is_idle);
        let (before, mut sends_more) = (units, in_time && !may_send);
        for (index, connection) in all.iter_mut().enumerate() {
            connection.send()?;
            if connection.is_readable && !connection.is_idle() {
                connection.receive(&mut buffer)?;
            }
            if may_send
                && index < connections
                && connection.is_idle()
                && let Some(batch) = batches.next()
            {
                units += batch.len() / unit;
                (connection.unsent, connection.outstanding) = (batch, (batch.len() / unit * replies) as i64);
                connection.send()?;
                sends_more = true;
            }
        }
        all[connections..]
            .iter_mut()
            .for_each(|subscriber| subscriber.outstanding += (units - before) as i64);
        if !sends_more && all.iter().all(Connection::is_idle) {
            break;
        }
    }
    println!("{units} {}", started.elapsed().as_secs_f64());
    Ok(())
}
