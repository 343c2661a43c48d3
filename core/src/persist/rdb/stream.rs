//! Streams in RDB. Each of the five revisions adds to the one before.

use std::collections::BTreeMap;

use super::packed::{Element, Elements, Listpack, Packing};
use super::{Input, Invalid, NEWEST_VERSION, Output, Result, kind, require};
use crate::types::Stream;
use crate::types::stream::{
    Delivery, Entries, Group, History, MAX_ENTRY_BYTES, Node, NodeLimits, Producers, StreamId, Window,
};

const DELETED: i64 = 1;
const SAME_NAMES: i64 = 2;

/// Names the first thing that a revision can hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    Groups,
    Counters,
    ActiveTimes,
    Producers,
    Released,
}

impl Revision {
    /// The oldest that holds all of `stream`.
    pub fn needed_for(stream: &Stream) -> Self {
        let (entries, producers) = (stream.entries(), stream.producers());
        let any_group = |test: &dyn Fn(&Group) -> bool| stream.groups().any(|(_, group)| test(group));
        if any_group(&|group| group.released_len() > 0) {
            Self::Released
        } else if producers.window() != Window::default() || producers.added > 0 || producers.duplicates > 0 {
            Self::Producers
        } else if any_group(&|group| group.consumers().any(|one| one.active_time != Some(one.seen_time))) {
            Self::ActiveTimes
        } else if entries.is_empty() // Redis works out a wrong first ID for it.
            || entries.history != implied_history(entries.history.last_id, entries)
            || any_group(&|group| group.entries_read != entries.added_through(group.last_id))
        {
            Self::Counters
        } else {
            Self::Groups
        }
    }

    /// Its type byte, and the RDB version that brought it.
    pub fn kind_and_version(self) -> (u8, u16) {
        match self {
            Self::Groups => (kind::STREAM, 9),
            Self::Counters => (kind::STREAM_COUNTERS, 10),
            Self::ActiveTimes => (kind::STREAM_ACTIVE_TIMES, 11),
            Self::Producers => (kind::STREAM_PRODUCERS, 13),
            Self::Released => (kind::STREAM_RELEASED, 14),
        }
    }
}

fn implied_history(last_id: StreamId, entries: &Entries) -> History {
    History { last_id, max_deleted_id: StreamId::MIN, entries_added: entries.len() as u64 }
}

pub fn write(output: &mut Output, stream: &Stream, revision: Revision) {
    let entries = stream.entries();
    let nodes = entries.nodes().filter(|node| node.live() > 0);
    output.count(nodes.clone().count());
    let mut listpack = Listpack::default();
    nodes.for_each(|node| write_node(output, node, &mut listpack));
    if listpack.needs_newest_reader {
        output.needs_version(NEWEST_VERSION);
    }
    output.count(entries.len());
    write_id(output, entries.history.last_id);
    if revision >= Revision::Counters {
        write_id(output, entries.first_id());
        write_id(output, entries.history.max_deleted_id);
        output.length(entries.history.entries_added);
    }
    output.count(stream.groups().len());
    for (name, group) in stream.groups() {
        output.string(name);
        write_group(output, group, revision);
    }
    if revision >= Revision::Producers {
        write_producers(output, stream.producers());
    }
}

fn write_node(output: &mut Output, node: &Node, listpack: &mut Listpack) {
    let Some(first) = node.entries().next() else { return };
    let names = first.fields.map(|(name, _)| name);
    listpack.restart();
    for count in [node.live(), 0, names.len()] {
        listpack.integer(count as i64);
    }
    names.clone().for_each(|name| listpack.string(name));
    listpack.integer(0);
    for entry in node.entries() {
        let same_names = entry.fields.clone().map(|(name, _)| name).eq(names.clone());
        let pairs = entry.fields.len() as i64;
        listpack.integer(if same_names { SAME_NAMES } else { 0 });
        listpack.integer(entry.id.time.wrapping_sub(first.id.time) as i64);
        listpack.integer(entry.id.sequence.wrapping_sub(first.id.sequence) as i64);
        if !same_names {
            listpack.integer(pairs);
        }
        for (name, value) in entry.fields {
            if !same_names {
                listpack.string(name);
            }
            listpack.string(value);
        }
        // How many elements to step back over to reach the entry's start.
        listpack.integer(if same_names { pairs + 3 } else { 2 * pairs + 4 });
    }
    output.string(&raw_id(first.id));
    output.string(listpack.finish());
}

fn write_group(output: &mut Output, group: &Group, revision: Revision) {
    write_id(output, group.last_id);
    if revision >= Revision::Counters {
        output.length(group.entries_read.unwrap_or(u64::MAX));
    }
    output.count(group.pending_len());
    for (id, delivery) in group.pending_from(StreamId::MIN) {
        output.raw(&raw_id(id));
        output.time(delivery.time);
        output.length(delivery.count);
    }
    output.count(group.consumers().len());
    for consumer in group.consumers() {
        output.string(consumer.name());
        output.time(consumer.seen_time);
        if revision >= Revision::ActiveTimes {
            output.time(consumer.active_time.unwrap_or(-1));
        }
        output.count(consumer.pending_len());
        consumer.pending_from(StreamId::MIN).for_each(|id| output.raw(&raw_id(id)));
    }
    if revision >= Revision::Released {
        output.count(group.released_len());
        group.released().into_iter().for_each(|id| output.raw(&raw_id(id)));
    }
}

fn write_producers(output: &mut Output, producers: &Producers) {
    output.length(producers.window().seconds);
    output.count(producers.window().size);
    // At time zero no token is too old. Readers skip those that are.
    output.count(producers.remembered(0).count());
    for (name, tokens) in producers.remembered(0) {
        output.string(name);
        output.count(tokens.len());
        for (token, id) in tokens {
            output.string(token);
            write_id(output, id);
        }
    }
    output.length(producers.added);
    output.length(producers.duplicates);
}

fn write_id(output: &mut Output, id: StreamId) {
    output.length(id.time);
    output.length(id.sequence);
}

fn raw_id(id: StreamId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}

pub fn read(input: &mut Input, revision: Revision) -> Result<Stream> {
    let mut stream = Stream::default();
    let entries = stream.entries_mut();
    for _ in 0..input.length()? {
        let base = input.string()?.try_into().map_err(|_| Invalid::Malformed("a stream node has no ID"))?;
        let base = StreamId::from(u128::from_be_bytes(base));
        read_node(Elements::new(Packing::Listpack, input.string()?)?, base, entries)?;
    }
    require(input.length()? == entries.len() as u64, "a stream's length is not that of its entries")?;
    let mut history = implied_history(read_id(input)?, entries);
    if revision >= Revision::Counters {
        let _first_id = read_id(input)?;
        (history.max_deleted_id, history.entries_added) = (read_id(input)?, input.length()?);
    }
    require(history.last_id >= entries.history.last_id, "a stream has an entry after its last ID")?;
    require(history.entries_added >= entries.len() as u64, "a stream has more entries than were added")?;
    entries.history = history;
    for _ in 0..input.length()? {
        read_group(input, &mut stream, revision)?;
    }
    if revision >= Revision::Producers {
        read_producers(input, stream.producers_mut())?;
    }
    Ok(stream)
}

fn read_node(mut elements: Elements, base: StreamId, entries: &mut Entries) -> Result<()> {
    let (live, _deleted, length_before) = (elements.integer()?, elements.integer()?, entries.len());
    let names = (0..elements.integer()?).map(|_| elements.element()).collect::<Result<Vec<_>>>()?;
    require(elements.integer()? == 0, "a stream node's names do not end")?;
    let mut strings = Strings::default();
    while elements.remain()? {
        let flags = elements.integer()?;
        let time = base.time.wrapping_add(elements.integer()? as u64);
        let id = StreamId::new(time, base.sequence.wrapping_add(elements.integer()? as u64));
        strings.clear();
        if flags & SAME_NAMES == 0 {
            (0..elements.integer()?.saturating_mul(2)).try_for_each(|_| strings.push(elements.element()?))?;
        } else {
            names
                .iter()
                .try_for_each(|&name| strings.push(name).and_then(|()| strings.push(elements.element()?)))?;
        }
        let _steps_back = elements.integer()?;
        if flags & DELETED == 0 {
            require(id > entries.history.last_id, "a stream's IDs do not increase")?;
            require(!strings.ranges.is_empty(), "a stream entry has no field")?;
            // Nodes keep their bounds, because approximate trimming shows them.
            let limits = NodeLimits { entries: usize::from(entries.len() == length_before), bytes: 0 };
            entries.append(id, strings.ranges.iter().map(|range| &strings.bytes[range.clone()]), limits);
        }
    }
    require((entries.len() - length_before) as i64 == live, "a stream node miscounts its entries")
}

/// One entry's names and values, as text.
#[derive(Default)]
struct Strings {
    bytes: Vec<u8>,
    ranges: Vec<std::ops::Range<usize>>,
}

impl Strings {
    fn clear(&mut self) {
        self.bytes.clear();
        self.ranges.clear();
    }

    fn push(&mut self, element: Element) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(element.text(&mut itoa::Buffer::new()));
        self.ranges.push(start..self.bytes.len());
        require(self.bytes.len() <= MAX_ENTRY_BYTES, "a stream entry is too large")
    }
}

fn read_group(input: &mut Input, stream: &mut Stream, revision: Revision) -> Result<()> {
    let (name, last_id) = (input.string()?.to_vec(), read_id(input)?);
    let entries_read = if revision >= Revision::Counters {
        Some(input.length()?).filter(|&read| read != u64::MAX)
    } else {
        stream.entries().added_through(last_id)
    };
    let mut group = stream
        .create_group(&name, last_id, entries_read)
        .ok_or(Invalid::Malformed("a stream repeats a group"))?;
    let mut unclaimed = BTreeMap::new();
    for _ in 0..input.length()? {
        let (id, time, count) = (read_raw_id(input)?, input.time()?, input.length()?);
        let repeated = unclaimed.insert(id, Delivery { owner: None, time, count }).is_some();
        require(!repeated, "a group repeats a pending entry")?;
    }
    let mut claim = |input: &mut Input, group: &mut Group, owner| {
        for _ in 0..input.length()? {
            let id = read_raw_id(input)?;
            let delivery =
                unclaimed.remove(&id).ok_or(Invalid::Malformed("a consumer's entry is not pending"))?;
            group.deliver(id, Delivery { owner, ..delivery });
        }
        Ok(())
    };
    for _ in 0..input.length()? {
        let (id, created) = group.find_or_create_consumer(input.string()?, 0);
        require(created, "a group repeats a consumer")?;
        let consumer = group.consumer_mut(id);
        consumer.seen_time = input.time()?;
        let active_time = if revision >= Revision::ActiveTimes { input.time()? } else { consumer.seen_time };
        consumer.active_time = (active_time != -1).then_some(active_time);
        claim(input, &mut group, Some(id))?;
    }
    if revision >= Revision::Released {
        claim(input, &mut group, None)?;
    }
    require(unclaimed.is_empty(), "a pending entry has no consumer")
}

fn read_producers(input: &mut Input, producers: &mut Producers) -> Result<()> {
    let window = Window { seconds: input.length()?, size: input.length()? as usize };
    require(window.seconds > 0 && window.size > 0, "a stream's window for repeats is empty")?;
    producers.set_window(window);
    let (mut name, mut token) = (Vec::new(), Vec::new());
    for _ in 0..input.length()? {
        input.string_into(&mut name)?;
        for _ in 0..input.length()? {
            input.string_into(&mut token)?;
            producers.record(&name, &token, read_id(input)?, 0);
        }
    }
    (producers.added, producers.duplicates) = (input.length()?, input.length()?);
    Ok(())
}

fn read_id(input: &mut Input) -> Result<StreamId> {
    Ok(StreamId::new(input.length()?, input.length()?))
}

fn read_raw_id(input: &mut Input) -> Result<StreamId> {
    input.array().map(|bytes| u128::from_be_bytes(bytes).into())
}
