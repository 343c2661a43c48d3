//! Snapshots are of one instant, and with the log they give back the live store.

use std::time::Duration;

use super::*;
use crate::keyspace::{Keeper, SharedString};
use crate::persist::directory::{Directory, Kind};
use crate::persist::disk::Access;
use crate::persist::export::{Sink, export};
use crate::persist::rdb::FileWriter;

/// Runs commands between the steps of an export.
struct Meddling<'a> {
    writer: FileWriter<'a>,
    meddle: &'a mut dyn FnMut(),
}

impl Sink for Meddling<'_> {
    fn path(&self) -> &Path {
        self.writer.path()
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        (self.meddle)();
        self.writer.write(bytes)
    }

    fn end_batch(&mut self) -> Result<(), StorageError> {
        self.writer.end_batch()
    }
}

fn random_command(random: &mut fastrand::Rng) -> String {
    let (key, other, database) = (random.u32(..400), random.u32(..400), random.u8(..3));
    let command = match random.u8(..12) {
        0 | 1 => format!("SET {key} {}", "v".repeat([1, 40, 100_000][random.usize(..3)])),
        2 | 3 => format!("DEL {key}"),
        4 => format!("APPEND {key} more"),
        5 => format!("PEXPIREAT {key} {}", 4_000_000_000_000 + u64::from(other)),
        6 => format!("RENAME {key} {other}"),
        7 => format!("MOVE {key} {}", random.u8(..3)),
        8 => format!("RPUSH list{} {}", key % 4, "e".repeat(3000)),
        9 => format!("HSET hash{} {other} {}", key % 4, "f".repeat(1000)),
        10 => format!("SADD set{} {other}", key % 4),
        _ => format!(
            "MSET {}",
            (0..30).map(|_| format!("new{} v ", random.u32(..))).collect::<Vec<_>>().concat()
        ),
    };
    format!("SELECT {database}; {command}")
}

#[test]
fn an_export_is_of_its_instant_whatever_happens_meanwhile() {
    let (store, mut random) = (Store::new(), fastrand::Rng::with_seed(8));
    // Each export also shows that the one before left no marks.
    for upheaval in ["PING", "SWAPDB 0 1", "SELECT 1; FLUSHDB", "SWAPDB 0 2; FLUSHDB", "FLUSHALL", "PING"] {
        (0..1500).for_each(|_| _ = run(&store, &random_command(&mut random)));
        let (disk, expected, mut pauses) = (SimulatedDisk::default(), contents(&store), 0);
        let mut meddle = || {
            pauses += 1;
            (0..15).for_each(|_| _ = run(&store, &random_command(&mut random)));
            if pauses == 4 {
                run(&store, upheaval).unwrap();
            }
        };
        let directory = Directory::new(Arc::new(disk.clone()), Path::new(PATH)).unwrap();
        let file = directory.open("dump.rdb", Access::Write).unwrap();
        let mut sink = Meddling { writer: FileWriter::start(&file).unwrap(), meddle: &mut meddle };
        let version = export(store.engine(), &mut sink, &mut || {}).unwrap();
        sink.writer.finish(version).unwrap();
        assert!(pauses > 4);
        assert!(contents(&open(&disk, "no").unwrap()) == expected, "with {upheaval}");
    }
}

#[test]
fn every_type_comes_back_from_the_log_and_from_a_snapshot() {
    let disk = SimulatedDisk::default();
    let store = open(&disk, "no").unwrap();
    run(&store, EVERY_TYPE).unwrap();
    let library = "#!lua name=library\nredis.register_function('one', function() return 1 end)";
    store.session().call(&["FUNCTION", "LOAD", library]).unwrap();
    for _ in 0..2 {
        let reopened = open(&disk.after_kill(), "no").unwrap();
        assert_eq!(contents(&reopened), contents(&store));
        assert_eq!(reopened.session().call(&["FCALL", "one", "0"]).unwrap(), 1.into());
        compact(&store).unwrap();
    }
}

#[test]
fn a_replayed_change_does_not_outlive_its_keys_deadline() {
    let disk = SimulatedDisk::default();
    let store = open(&disk, "no").unwrap();
    run(&store, "MULTI; SET n 1 PX 20; INCR n; EXEC").unwrap();
    let killed = disk.after_kill();
    std::thread::sleep(Duration::from_millis(25));
    assert_eq!(open(&killed, "no").unwrap().session().call(&["GET", "n"]).unwrap(), crate::Value::Null);
}

#[test]
fn the_log_compacts_itself() {
    let disk = SimulatedDisk::default();
    let store = open(&disk, "no").unwrap();
    store.engine().settings.set("auto-aof-rewrite-min-size", b"10kb").unwrap();
    while store.engine().persistence.history(Task::Compact).successes < 2 {
        run(&store, &format!("SET key {}; INCR count", "v".repeat(1000))).unwrap();
        std::thread::sleep(Duration::from_millis(1));
    }
    store.close().unwrap();
    let directory = Directory::new(Arc::new(disk.clone()), Path::new(PATH)).unwrap();
    assert!(directory.generations(Kind::Log).unwrap()[0] >= 3);
    assert_eq!(directory.generations(Kind::Snapshot).unwrap().len(), 1);
    assert_eq!(contents(&open(&disk, "no").unwrap()), contents(&store));
}

/// Passes on each value, which is a long string.
struct Sharer(std::sync::mpsc::Sender<SharedString>);

impl Keeper for Sharer {
    fn keep(&mut self, _: usize, view: View<'_>) {
        self.0.send(view.share().unwrap()).unwrap();
    }

    fn is_full(&self) -> bool {
        false
    }

    fn hand_over(&mut self) {}
}

#[test]
fn what_is_flushed_during_a_capture_counts_as_garbage_and_its_long_strings_outlive_it() {
    let (store, value, (sender, strings)) = (Store::new(), vec![b'v'; 100_000], std::sync::mpsc::channel());
    let keyspace = &store.engine().keyspace;
    store.session().set("key", &value).unwrap();
    let participant = keyspace.register();
    let mut locked = keyspace.begin(&participant);
    while !locked.acquire(Plan::GATE, Duration::from_secs(1)) {}
    locked.begin_capture(|| Box::new(Sharer(sender.clone())));
    locked.flush(0);
    assert!(keyspace.memory().1 > value.len());
    (0..SHARDS).for_each(|shard| while locked.continue_capture(shard) {});
    drop(locked);
    while keyspace.has_garbage() {
        participant.collect();
    }
    assert!(strings.try_recv().unwrap().as_bytes() == value);
}
