//! One round of requests that arrive at random, whether or not the server keeps up, for `operations.py`.
//!
//! `arrivals FILE UNIT_BYTES PORT CONNECTIONS REQUESTS_A_SECOND MILLISECONDS`
//!
//! Each unit of the file is one command with a plain reply. A wait counts from when its request was due, so a stall
//! is charged to every request that it holds up. It prints each wait in nanoseconds.

use std::collections::VecDeque;
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

use kermes_benches::{Connection, Result, arguments};
use mio::{Events, Interest, Poll, Token};

fn main() -> Result<()> {
    let (file, [unit, port, connections, rate, milliseconds]) = arguments()?;
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(connections));
    let mut all = Vec::new();
    for index in 0..connections {
        let mut connection = Connection::open(port)?;
        poll.registry().register(&mut connection.stream, Token(index), Interest::READABLE)?;
        // Its first request pays for being accepted, and is not timed.
        (connection.unsent, connection.outstanding) = (&file[..unit], 1);
        connection.send()?;
        while !connection.is_idle() {
            connection.receive(&mut [0; 4096])?;
        }
        all.push((connection, VecDeque::new()));
    }

    let count = rate * milliseconds / 1000;
    let (mut buffer, mut waits) = (vec![0; 64 << 10], vec![Duration::MAX; count]);
    let mut requests =
        file.chunks(unit).cycle().skip(fastrand::usize(..file.len() / unit)).take(count).peekable();
    let (mut due, mut answered) = (Instant::now(), 0);
    while answered < count {
        if let Some(request) = requests.next_if(|_| due <= Instant::now()) {
            let (connection, dues) = &mut all[fastrand::usize(..connections)];
            (connection.unsent, connection.outstanding) = (request, connection.outstanding + 1);
            while !connection.unsent.is_empty() {
                connection.send()?;
            }
            dues.push_back(due);
            due += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / rate as f64);
        }
        poll.poll(&mut events, Some(Duration::ZERO))?;
        for event in &events {
            let (connection, dues) = &mut all[event.token().0];
            connection.is_readable = true;
            while connection.is_readable {
                connection.receive(&mut buffer)?;
            }
            for due in dues.drain(..dues.len() - connection.outstanding as usize) {
                (waits[answered], answered) = (due.elapsed(), answered + 1);
            }
        }
    }
    let mut output = BufWriter::new(std::io::stdout().lock());
    waits.iter().try_for_each(|wait| writeln!(output, "{}", wait.as_nanos()))?;
    Ok(output.flush()?)
}
