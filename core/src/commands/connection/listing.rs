//! Looking at other clients: `CLIENT INFO`, `LIST` and `KILL`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::tracking::redirection;
use crate::client::{Activity, Handle, Interest, Modes};
use crate::commands::prelude::*;
use crate::reply::Protocol;
use crate::settings::ClientClass;

/// One line of `CLIENT LIST`.
pub fn describe(client: &Handle) -> String {
    let (id, profile) = (client.id, &client.profile);
    let (address, local_address, origin) = (profile.address(), profile.local_address(), profile.origin.get());
    let (names, activity) = (profile.names.lock().clone(), profile.activity().clone());
    let Activity {
        database,
        watched_keys,
        waiting_input,
        queued_bytes,
        input_bytes,
        output_bytes,
        commands,
        ..
    } = activity;
    let [channels, patterns, shard_channels] = activity.subscriptions;
    let redirection = redirection(client.tracker.lock().as_deref());
    let output = activity.waiting_output + client.mailbox.waiting_bytes();
    format!(
        "id={id} addr={address} laddr={local_address} fd={descriptor} name={name} age={age} idle={idle} flags={flags} \
         db={database} sub={channels} psub={patterns} ssub={shard_channels} multi={queued} watch={watched_keys} \
         qbuf={waiting_input} qbuf-free={free_input} argv-mem=0 multi-mem={queued_bytes} rbs=0 rbp=0 obl=0 \
         oll={output_lists} omem={output} omem-shared=0 omem-unshared={output} tot-mem={memory} events={events} \
         cmd={command} user={user} redir={redirection} resp={protocol} lib-name={library} lib-ver={library_version} \
         io-thread={thread} tot-net-in={input_bytes} tot-net-out={output_bytes} tot-cmds={commands}\n",
        descriptor = origin.map_or(-1, |origin| origin.descriptor),
        name = names.own,
        user = String::from_utf8_lossy(&client.user().name),
        age = profile.created.elapsed().as_secs(),
        idle = activity.last_active.elapsed().as_secs(),
        flags = flags(client, &activity),
        queued = if activity.modes.contains(Modes::MULTI) { activity.queued_commands as i64 } else { -1 },
        free_input = activity.input_capacity - waiting_input,
        output_lists = u8::from(output != 0),
        memory = client.memory(),
        events = if activity.waiting_output == 0 { "r" } else { "rw" },
        command = activity.last_command.map_or("NULL", |command| command.name),
        protocol = if activity.protocol == Protocol::Resp3 { 3 } else { 2 },
        library = names.library,
        library_version = names.library_version,
        thread = origin.map_or(0, |origin| origin.thread),
    )
}

fn flags(client: &Handle, activity: &Activity) -> String {
    let is = |mode| activity.modes.contains(mode);
    let is_redirect_broken = client.tracker.lock().as_ref().is_some_and(|it| it.is_redirect_broken);
    let flags = [
        ('O', is(Modes::MONITOR)),
        ('S', is(Modes::REPLICA)),
        ('M', is(Modes::PRIMARY)),
        ('P', is(Modes::SUBSCRIBED)),
        ('x', is(Modes::MULTI)),
        ('b', client.is_blocked() || activity.is_stalled),
        ('t', client.interest().is_some()),
        ('R', is_redirect_broken),
        ('B', client.interest() == Some(Interest::Broadcast)),
        ('d', client.watch_broken.load(Relaxed)),
        ('c', is(Modes::CLOSING)),
        ('r', is(Modes::READS_REPLICA)),
        ('I', is(Modes::PEER)),
        ('U', client.profile.origin.get().is_some_and(|origin| origin.is_unix)),
        ('e', is(Modes::NO_EVICT)),
        ('T', is(Modes::NO_TOUCH)),
    ];
    let letters: String = flags.iter().filter(|(_, is_set)| *is_set).map(|(letter, _)| letter).collect();
    if letters.is_empty() { "N".into() } else { letters }
}

/// The caller's own profile is otherwise as old as its last turn.
fn refresh(cx: &Context, args: &Args, reply: &Reply) {
    let mut activity = cx.client.publish_state(reply.protocol());
    (activity.last_active, activity.last_command) = (Instant::now(), Some(args.command()));
}

/// `None` stands for `master`, which has no limits.
fn parse_class(name: &[u8]) -> Result<Option<ClientClass>> {
    match &*Keyword::new(name) {
        b"normal" => Ok(Some(ClientClass::Normal)),
        b"pubsub" => Ok(Some(ClientClass::Subscriber)),
        b"replica" | b"slave" => Ok(Some(ClientClass::Replica)),
        b"master" => Ok(None),
        _ => Err(Error::quoting("ERR Unknown client type '", name, "'")),
    }
}

fn class_of(client: &Handle) -> Option<ClientClass> {
    match client.profile.activity().modes {
        modes if modes.contains(Modes::PRIMARY) => None,
        modes if modes.contains(Modes::REPLICA) => Some(ClientClass::Replica),
        modes if modes.contains(Modes::SUBSCRIBED) => Some(ClientClass::Subscriber),
        _ => Some(ClientClass::Normal),
    }
}

pub fn info(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    refresh(cx, &args, reply);
    reply.verbatim(*b"txt", describe(&cx.client.handle).as_bytes())
}

pub fn list(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    refresh(cx, &args, reply);
    let mut clients = Vec::new();
    match (args.keyword().as_deref(), args.len()) {
        (None, _) => clients = cx.engine.clients.all(),
        (Some(b"type"), 1) => {
            let class = parse_class(args.bytes()?)?;
            clients.extend(cx.engine.clients.all().into_iter().filter(|client| class_of(client) == class));
        }
        (Some(b"id"), 1..) => {
            while !args.is_empty() {
                clients.extend(
                    cx.engine.clients.get(args.integer_or(Error::new("ERR Invalid client ID"))? as u64),
                );
            }
        }
        _ => return Err(Error::SYNTAX),
    }
    let lines = clients.iter().filter(|client| !client.mailbox.is_closed()).map(|client| describe(client));
    reply.verbatim(*b"txt", lines.collect::<String>().as_bytes())
}

pub fn kill(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut victims = cx.engine.clients.all();
    // A caller in this process has no connection to open again, so it is spared.
    victims.retain(|client| {
        !client.mailbox.is_closed() && (client.profile.origin.get().is_some() || client.mailbox.speaks_resp())
    });
    let (is_old_form, mut spares_caller) = (args.len() == 1, args.len() > 1);
    if let &[address] = args.rest() {
        victims.retain(|client| client.profile.address().as_bytes() == address);
    }
    while !is_old_form && let Some(filter) = args.keyword() {
        let value = args.peek().ok_or(Error::SYNTAX)?;
        match &*filter {
            b"id" => {
                let id = args.clone().count_or(1, Error::new("ERR client-id should be greater than 0"))?;
                victims.retain(|client| client.id == id as u64);
            }
            b"maxage" => {
                match args.clone().integer_or(Error::new("ERR maxage is not an integer or out of range"))? {
                    ..=0 => return Err(Error::new("ERR maxage should be greater than 0")),
                    age => victims.retain(|client| client.profile.created.elapsed().as_secs() >= age as u64),
                }
            }
            b"type" => {
                let class = parse_class(value)?;
                victims.retain(|client| class_of(client) == class);
            }
            b"addr" => victims.retain(|client| client.profile.address().as_bytes() == value),
            b"laddr" => victims.retain(|client| client.profile.local_address().as_bytes() == value),
            b"user" if cx.engine.users.get(value).is_some() => {
                victims.retain(|client| *client.user().name == *value);
            }
            b"user" => return Err(Error::quoting("ERR No such user '", value, "'")),
            b"skipme" if value.eq_ignore_ascii_case(b"yes") => spares_caller = true,
            b"skipme" if value.eq_ignore_ascii_case(b"no") => spares_caller = false,
            _ => return Err(Error::SYNTAX),
        }
        args.next();
    }
    victims.retain(|client| !(spares_caller && client.id == cx.client.handle.id));
    for victim in &victims {
        if victim.id == cx.client.handle.id {
            cx.client.modes.insert(Modes::CLOSING);
        } else {
            victim.disconnect(cx.engine);
        }
    }
    match victims.len() {
        0 if is_old_form => Err(Error::new("ERR No such client")),
        _ if is_old_form => reply.ok(),
        count => reply.integer(count),
    }
}
