//! A pipeline takes shortcuts where a command repeats. None may show.

use std::io::{ErrorKind, Write};

use kermes::reply::{Encoding, Protocol, Reply};
use kermes::resp::{Pipe, Status};
use kermes::{Session, Store};

use super::{run, text};

fn encode(lines: &[String]) -> Vec<u8> {
    let mut request = Reply::new(Encoding::Resp, Protocol::Resp2);
    for line in lines {
        request.bulks(line.split(' ').collect::<Vec<_>>()).unwrap();
    }
    request.as_bytes().to_vec()
}

fn talk(pipe: &mut Pipe, mut input: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    while pipe.exchange(std::mem::take(&mut input), &mut (), |bytes| output.write(bytes)) == Status::Ready {}
    output
}

/// The counts of calls, errors, hits and misses.
fn counts(session: &mut Session) -> Vec<String> {
    let report = text(run(session, "info commandstats errorstats stats"));
    let lines = report.lines().filter(|line| line.contains("stat_") || line.starts_with("keyspace_"));
    lines.map(|line| line.split(',').filter(|part| !part.starts_with("usec")).collect()).collect()
}

#[test]
fn runs_of_a_command_are_answered_and_counted_as_if_sent_one_by_one() {
    const FORMS: &[&str] = &[
        "set # 1",
        "set # 2 nx",
        "set # 3 ex 1000",
        "get #",
        "incr #",
        "append # 0",
        "rpush # a",
        "lpop #",
        "llen #",
        "hset # f v",
        "hget # f",
        "hget #",
        "del #",
        "exists #",
        "object encoding #",
        "client reply skip",
        "select 1",
        "select 0",
    ];
    for seed in 0..20 {
        let (mut random, mut lines) = (fastrand::Rng::with_seed(seed), Vec::new());
        for _ in 0..60 {
            let form = random.choice(FORMS).unwrap();
            let repeats = random.choice([1, 2, 3, 70]).unwrap();
            lines.extend((0..repeats).map(|_| form.replace('#', &random.u8(..12).to_string())));
        }
        let [mut at_once, mut singly] = [(); 2].map(|()| Pipe::new(Store::new().session()));
        let expected: Vec<_> = lines.chunks(1).flat_map(|line| talk(&mut singly, &encode(line))).collect();
        assert_eq!(talk(&mut at_once, &encode(&lines)), expected, "seed {seed}");
        assert_eq!(counts(&mut at_once.session), counts(&mut singly.session), "seed {seed}");
    }
}

#[test]
fn an_unsent_string_stays_as_it_was_read_while_its_key_is_edited() {
    let store = Store::new();
    let (mut pipe, mut writer, value) = (Pipe::new(store.session()), store.session(), "v".repeat(300_000));
    run(&mut writer, &format!("append k {value}"));
    run(&mut writer, "append k !");
    pipe.exchange(&encode(&["get k".into()]), &mut (), |_| Err(ErrorKind::WouldBlock.into()));
    run(&mut writer, "setrange k 0 edited");
    assert!(talk(&mut pipe, &[]) == format!("$300001\r\n{value}!\r\n").as_bytes());
    assert!(text(run(&mut writer, "get k")).starts_with("editedv"));
}

#[test]
fn an_edited_string_is_not_sent_after_its_deadline() {
    let store = Store::new();
    let (mut pipe, mut writer) = (Pipe::new(store.session()), store.session());
    run(&mut writer, "setrange k 300000 v");
    run(&mut writer, "pexpire k 1");
    std::thread::sleep(std::time::Duration::from_millis(3));
    assert_eq!(talk(&mut pipe, &encode(&["get k".into()])), b"$-1\r\n");
}
