//! Puts back what a blocking pop took for a client that left before it could be told.
//!
//! A writer serves a blocked client at once, which keeps the order fair. So an element can be on its way just
//! as a task is cancelled, a socket times out or Ctrl-C arrives. Other blocking commands need none of this: a
//! move leaves its element in the destination, and a stream keeps its entries.

use kermes::Session;

/// Ends the wait of a session that speaks RESP, if it has one.
pub fn unpop(session: &mut Session) {
    let Some(waiter) = session.client().handle.waiter.lock().clone() else { return };
    let mut answer = waiter.form.like();
    if !session.give_up(&mut answer)
        && let Some((name, options)) = inverse(waiter.command.name, &waiter.arguments)
        && let [key, popped @ ..] = strings(answer.as_bytes()).as_slice()
    {
        let mut command = [&[name, key], options].concat();
        // Backwards, a list gets its order back, and each score comes before its member.
        command.extend(popped.iter().rev());
        session.execute(&command, &mut answer.like());
    }
}

type Inverse = (&'static [u8], &'static [&'static [u8]]);

/// The name and the options of the command that undoes a pop.
fn inverse(name: &str, arguments: &[Box<[u8]>]) -> Option<Inverse> {
    let is_left = match name {
        "bzpopmin" | "bzpopmax" | "bzmpop" => return Some((b"ZADD", &[b"NX"])),
        "blpop" => true,
        "brpop" => false,
        "blmpop" => arguments.get(3 + number(arguments.get(2)?)?)?.eq_ignore_ascii_case(b"LEFT"),
        _ => return None,
    };
    Some((if is_left { b"LPUSH" } else { b"RPUSH" }, &[]))
}

/// The strings and scores of a RESP reply, without the arrays around them.
fn strings(mut reply: &[u8]) -> Vec<&[u8]> {
    let mut strings = Vec::new();
    while let Some(end) = reply.iter().position(|&byte| byte == b'\r') {
        let (line, rest) = (&reply[..end], &reply[end + 2..]);
        reply = rest;
        match line {
            [b',', score @ ..] => strings.push(score),
            [b'$', digits @ ..] if let Some(length) = number(digits) => {
                strings.push(&rest[..length]);
                reply = &rest[length + 2..];
            }
            _ => {}
        }
    }
    strings
}

fn number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse().ok()
}
