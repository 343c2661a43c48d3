//! One round of load on a server at 127.0.0.1, for `server.py`.
//!
//! `load FILE UNIT_BYTES REPLIES_PER_UNIT PORT CONNECTIONS DEPTH MILLISECONDS SUBSCRIBERS`
//!
//! The file holds encoded commands in units of equal length. Each connection sends `DEPTH` units and waits for their
//! replies. With zero milliseconds the file is sent once; otherwise the round starts anywhere in it and wraps around.
//! An error reply fails the round. It prints the units done, the seconds taken, and the two longest waits of [`Waits`].
//! With `LOAD_SLEEPS` set, it sleeps while it waits for replies, as a real client does.

use std::time::{Duration, Instant};

use kermes_benches::{Bundle, Connection, NAP, Result, Waits, arguments};
use mio::{Events, Interest, Poll, Token};

fn main() -> Result<()> {
    let (file, [unit, replies, port, connections, depth, milliseconds, subscribers]) = arguments()?;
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
    let (mut sent_at, mut waits) = (vec![None; all.len()], Waits::new()?);
    let mut bundle = Bundle::new(&all);
    // Otherwise it polls, so that the server is not charged for waking it.
    let (may_sleep, mut timeout) = (std::env::var_os("LOAD_SLEEPS").is_some(), Duration::ZERO);
    loop {
        poll.poll(&mut events, Some(timeout))?;
        events.iter().for_each(|event| all[event.token().0].is_readable = true);
        bundle.as_mut().map(|bundle| bundle.receive(&mut all)).transpose()?;
        let now = waits.look();
        let in_time = milliseconds == 0 || now - started < Duration::from_millis(milliseconds as u64);
        // Publishing waits for the subscribers, so that the rate is that of delivery.
        let may_send = in_time && all[connections..].iter().all(Connection::is_idle);
        let (before, mut sends_more) = (units, in_time && !may_send);
        for (index, connection) in all.iter_mut().enumerate() {
            if bundle.is_none() && connection.is_readable && !connection.is_idle() {
                connection.receive(&mut buffer)?;
            }
            if let Some(sent_at) = sent_at[index].take_if(|_| connection.is_idle()) {
                waits.add(sent_at, now)?;
            }
            if may_send
                && index < connections
                && connection.is_idle()
                && let Some(batch) = batches.next()
            {
                units += batch.len() / unit;
                (connection.unsent, connection.outstanding) = (batch, (batch.len() / unit * replies) as i64);
                (sent_at[index], sends_more) = (Some(now), true);
            }
            if bundle.is_none() {
                connection.send()?;
            }
        }
        bundle.as_mut().map(|bundle| bundle.send(&mut all)).transpose()?;
        all[connections..]
            .iter_mut()
            .for_each(|subscriber| subscriber.outstanding += (units - before) as i64);
        if !sends_more && all.iter().all(Connection::is_idle) {
            break;
        }
        let awaits_news = |it: &Connection| !it.is_readable && !it.is_idle() && it.unsent.is_empty();
        timeout = if may_sleep && all.iter().all(awaits_news) { NAP } else { Duration::ZERO };
    }
    let (seconds, [undisturbed, longest]) =
        (started.elapsed().as_secs_f64(), waits.finish()?.map(|wait| wait.as_secs_f64()));
    println!("{units} {seconds} {undisturbed} {longest}");
    Ok(())
}
