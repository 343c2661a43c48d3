//! The latest commands that ran for longer than `slowlog-log-slower-than`.

use std::collections::VecDeque;

use crate::client::Client;
use crate::settings::{Id, Settings};

pub struct Entry {
    pub id: u64,
    /// In seconds since 1970.
    pub time: u64,
    pub microseconds: u64,
    pub arguments: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: String,
}

#[derive(Default)]
pub struct SlowLog {
    /// Newest first.
    pub entries: VecDeque<Entry>,
    next_id: u64,
}

impl SlowLog {
    pub(super) fn add(&mut self, client: &Client, arguments: &[&[u8]], microseconds: u64) {
        let (engine, profile) = (client.engine(), &client.handle.profile);
        self.entries.push_front(Entry {
            id: self.next_id,
            time: engine.clock.now() / 1000,
            microseconds,
            arguments: abridged(&engine.settings, arguments),
            address: profile.address().into(),
            client_name: profile.names.lock().own.clone(),
        });
        self.next_id += 1;
        self.entries.truncate(engine.settings.number(const { Id::of("slowlog-max-len") }) as usize);
    }
}

fn abridged(settings: &Settings, arguments: &[&[u8]]) -> Vec<Vec<u8>> {
    let most = settings.number(const { Id::of("slowlog-entry-max-argc") }) as usize;
    let longest = settings.number(const { Id::of("slowlog-entry-max-string-len") }) as usize;
    let shorten = |argument: &&[u8]| match argument.split_at_checked(longest) {
        Some((head, rest @ [_, ..])) => {
            [head, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => argument.to_vec(),
    };
    let (shown, rest) = arguments.split_at(if arguments.len() > most { most - 1 } else { arguments.len() });
    let remark = (!rest.is_empty()).then(|| format!("... ({} more arguments)", rest.len()).into_bytes());
    shown.iter().map(shorten).chain(remark).collect()
}
