use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::types::Collection;

type Model = BTreeMap<StreamId, Vec<Vec<u8>>>;

fn owned<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<(StreamId, Vec<Vec<u8>>)> {
    let strings = |fields: Fields| fields.flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect();
    entries.map(|entry| (entry.id, strings(entry.fields))).collect()
}

fn assert_holds(stream: &Stream, model: &Model, probe: StreamId) {
    let entries = stream.entries();
    let cloned = |(id, strings): (&StreamId, &Vec<Vec<u8>>)| (*id, strings.clone());
    assert_eq!(stream.len(), model.len());
    assert_eq!(entries.first_id(), model.keys().next().copied().unwrap_or_default());
    assert_eq!(entries.get(probe).is_some(), model.contains_key(&probe));
    assert_eq!(owned(entries.ascending(probe)), model.range(probe..).map(cloned).collect::<Vec<_>>());
    assert_eq!(owned(entries.descending(probe)), model.range(..=probe).rev().map(cloned).collect::<Vec<_>>());
}

fn numbered(count: u64, value: &[u8], limits: NodeLimits) -> Stream {
    let mut stream = Stream::default();
    for time in 1..=count {
        stream.entries_mut().append(StreamId::new(time, 0), [b"field", value].into_iter(), limits);
    }
    stream
}

#[test]
fn entries_behave_as_a_sorted_map_and_clones_stay_as_they_were() {
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let limits = NodeLimits { entries: random.usize(0..8), bytes: random.usize(0..600) };
        let (mut stream, mut model) = (Stream::default(), Model::new());
        let mut snapshot = (stream.clone(), model.clone());
        for _ in 0..300 {
            let last = stream.entries().history.last_id;
            let probe = StreamId::new(last.time.saturating_sub(random.u64(0..12)), random.u64(0..2));
            match random.u8(0..20) {
                0..12 => {
                    let id = StreamId::new(last.time + random.u64(0..3), 0).max(last.next().unwrap());
                    let pair = |_| [vec![random.u8(0..2)], vec![random.u8(..); random.usize(0..150)]];
                    let strings: Vec<_> = (0..=seed % 2).flat_map(pair).collect();
                    stream.entries_mut().append(id, strings.iter().map(Vec::as_slice), limits);
                    model.insert(id, strings);
                }
                12..16 => assert_eq!(stream.entries_mut().delete(probe), model.remove(&probe).is_some()),
                16 => {
                    let most = random.usize(0..30);
                    let threshold =
                        if random.bool() { Threshold::MaxLength(most) } else { Threshold::MinId(probe) };
                    let surplus = match threshold {
                        Threshold::MaxLength(_) => model.len().saturating_sub(most),
                        Threshold::MinId(_) => model.range(..probe).count(),
                    };
                    let trim = Trim { threshold, approximate: random.bool(), limit: usize::MAX };
                    let trimmed =
                        stream.trim(trim, if random.bool() { References::Keep } else { References::Delete });
                    assert!(trimmed.count == surplus || (trim.approximate && trimmed.count < surplus));
                    model.retain(|&id, _| id > trimmed.through);
                }
                17 => {
                    // As XSETID may.
                    stream.entries_mut().history.last_id =
                        model.keys().next_back().copied().unwrap_or_default();
                }
                _ => {
                    assert_holds(&snapshot.0, &snapshot.1, StreamId::MIN);
                    snapshot = (stream.clone(), model.clone());
                }
            }
            assert_holds(&stream, &model, probe);
        }
        stream.trim(
            Trim { threshold: Threshold::MinId(StreamId::MAX), approximate: false, limit: usize::MAX },
            References::Keep,
        );
        assert!(stream.heap_bytes() < Stream::default().heap_bytes() + 200);
    }
}

#[test]
fn deleting_most_entries_frees_their_bytes_and_keeps_the_rest() {
    let (mut random, value) = (Rng::with_seed(1), [b'x'; 25]);
    let mut stream = numbered(1000, &value, NodeLimits::default());
    let (mut model, full): (Model, _) =
        (owned(stream.entries().ascending(StreamId::MIN)).into_iter().collect(), stream.heap_bytes());
    let mut ids: Vec<_> = model.keys().copied().collect();
    random.shuffle(&mut ids);
    for id in &ids[..960] {
        assert!(stream.entries_mut().delete(*id) && model.remove(id).is_some());
        assert_holds(&stream, &model, ids[random.usize(..ids.len())]);
    }
    assert!(stream.heap_bytes() < full / 3);
}

#[test]
fn nodes_end_where_those_of_redis_do() {
    let first_node =
        |value: &[u8]| numbered(200, value, NodeLimits::default()).entries().nodes().next().unwrap().live();
    assert_eq!(first_node(b"short"), 100);
    assert_eq!(first_node(&[b'x'; 50]), 67);
    assert_eq!(first_node(&[b'x'; 200]), 19);
}

#[test]
fn trimming_acknowledged_entries_spares_the_pending_and_the_unread() {
    let mut stream = numbered(9, b"value", NodeLimits { entries: 2, bytes: 0 });
    let mut group = stream.create_group(b"group", StreamId::new(7, 0), None).unwrap();
    group.deliver(StreamId::new(2, 0), Delivery { owner: None, time: 0, count: 1 });
    drop(group);
    let trim = Trim { threshold: Threshold::MaxLength(0), approximate: false, limit: usize::MAX };
    assert_eq!(stream.trim(trim, References::Respect).count, 6);
    assert_eq!(
        stream.entries().ascending(StreamId::MIN).map(|entry| entry.id.time).collect::<Vec<_>>(),
        [2, 8, 9]
    );
    stream.trim(trim, References::Delete);
    assert_eq!(stream.group(b"group").unwrap().pending_len(), 0);
}

#[test]
fn pending_entries_agree_by_id_by_owner_and_by_age() {
    for seed in 0..10 {
        let mut random = Rng::with_seed(seed);
        let mut stream = Stream::default();
        let mut group = stream.create_group(b"group", StreamId::MIN, None).unwrap();
        // In the order of delivery.
        let mut model = Vec::<(StreamId, Delivery)>::new();
        for step in 0..500 {
            let (id, name) = (StreamId::new(random.u64(0..60), 0), [random.u8(0..3)]);
            let (consumer, _) = group.find_or_create_consumer(&name, 0);
            let before = model.len();
            match random.u8(0..40) {
                0 => {
                    model.retain(|(_, delivery)| delivery.owner != Some(consumer));
                    assert_eq!(group.delete_consumer(&name), Some(before - model.len()));
                    continue;
                }
                1..20 => {
                    model.retain(|item| item.0 != id);
                    assert_eq!(group.acknowledge(id), model.len() < before);
                }
                choice => {
                    let time = if choice < 24 { 0 } else { random.i64(1..9) };
                    let delivery = Delivery { owner: (time > 0).then_some(consumer), time, count: step };
                    model.retain(|item| item.0 != id);
                    model.push((id, delivery));
                    group.deliver(id, delivery);
                }
            }
            let mut sorted = model.clone();
            sorted.sort_by_key(|item| item.1.time);
            if step > 100 {
                assert!(group.pending_by_age().eq(sorted.iter().map(|(id, delivery)| (*id, delivery.time))));
            }
            assert!(group.released().iter().eq(sorted[..group.released_len()].iter().map(|item| &item.0)));
            sorted.sort_by_key(|item| item.0);
            sorted.retain(|item| item.0 >= id);
            assert!(group.pending_from(id).eq(sorted.iter().copied()));
            sorted.retain(|item| item.1.owner == Some(consumer));
            assert!(group.consumer(consumer).pending_from(id).eq(sorted.iter().map(|item| item.0)));
        }
        drop(group);
        stream.destroy_group(b"group");
        assert_eq!(stream.heap_bytes(), Stream::default().heap_bytes());
    }
}

#[test]
fn lag_is_unknown_only_while_a_deleted_entry_lies_ahead() {
    let mut stream = numbered(4, b"value", NodeLimits::default());
    stream.create_group(b"group", StreamId::MIN, None);
    stream.entries_mut().delete(StreamId::new(3, 0));
    let (mut group, entries) = stream.group_mut(b"group").unwrap();
    for entry in entries.ascending(StreamId::MIN) {
        assert_eq!(group.lag(entries), None);
        group.advance(entries, entry.id);
    }
    assert_eq!((group.lag(entries), group.entries_read), (Some(0), Some(4)));
}

#[test]
fn tokens_are_forgotten_by_age_and_by_number() {
    let mut producers = Producers::default();
    producers.set_window(Window { seconds: 1, size: 2 });
    for (token, time) in [(b"a", 10), (b"b", 20), (b"c", 30)] {
        producers.record(b"first", token, StreamId::new(time, 0), time);
    }
    assert_eq!(producers.find(b"first", b"a", 30), None);
    assert_eq!(producers.find(b"first", b"b", 1019), Some(StreamId::new(20, 0)));
    assert_eq!(producers.find(b"first", b"b", 1020), None);
    let bytes = producers.heap_bytes();
    producers.record(b"other", b"a", StreamId::new(2000, 0), 2000);
    assert_eq!(producers.remembered(0).map(|(name, _)| name).collect::<Vec<_>>(), [b"other"]);
    assert!(producers.heap_bytes() < bytes);
}
