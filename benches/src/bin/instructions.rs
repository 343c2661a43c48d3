//! The hot paths, for `instructions.py` to count under callgrind. Each call of `measured` runs one work `CALLS` times.
//!
//! It prints the names of the works in their order. Arguments are settings, as in `maxmemory 1gb`, or `dir PATH`.

use std::hint::black_box;

use kermes::reply::{Encoding, Protocol, Reply};
use kermes::resp::Pipe;
use kermes::{Settings, Store};

const CALLS: usize = 6400;
const DEPTH: usize = 64;

/// Each finds the keys that those before it have left. `#` is the number of the call.
const COMMANDS: &[&str] = &[
    "SET key:# 0123456789abcdef",
    "GET key:#",
    "MGET key:# key:# key:#",
    "EXISTS key:#",
    "SET key:# 0123456789abcdef EX 1000",
    "SET new:# 0123456789abcdef;DEL new:#",
    "INCR count:#",
    "HSET hash:# field 0123456789abcdef",
    "HGET hash:# field",
    "RPUSH list:# a b 0123456789abcdef;LRANGE list:# 0 2;LPOP list:#",
    "SADD set:# member;SISMEMBER set:# member",
    "ZINCRBY scores:# 1 member;ZSCORE scores:# member",
];

#[inline(never)]
fn measured(work: &mut dyn FnMut()) {
    black_box(work)();
}

/// The first run makes the keys and grows the buffers.
fn count(name: &str, mut work: impl FnMut()) {
    work();
    measured(&mut work);
    println!("{CALLS}\t{name}");
}

fn spell(commands: &str) -> Vec<Vec<String>> {
    let numbered = (0..CALLS).map(|number| commands.replace('#', &format!("{number:012}")));
    let words = |command: &str| command.split(' ').map(String::from).collect();
    numbered.flat_map(|unit| unit.split(';').map(words).collect::<Vec<_>>()).collect()
}

fn encode(commands: &[Vec<String>]) -> Vec<u8> {
    let mut request = Reply::new(Encoding::Resp, Protocol::Resp2);
    for words in commands {
        request.bulks(words).unwrap();
    }
    request.as_bytes().to_vec()
}

fn main() {
    let (settings, mut directory) = (Settings::default(), None);
    for [name, value] in std::env::args().skip(1).collect::<Vec<_>>().as_chunks().0 {
        if name == "dir" {
            directory = Some(value.clone());
        } else {
            settings.set(name, value.as_bytes()).unwrap();
        }
    }
    let store = match directory {
        Some(path) => Store::open_with(path, settings).unwrap(),
        None => Store::with_settings(settings),
    };
    let (mut session, mut pipe) = (store.session(), Pipe::new(store.session()));
    let keys: Vec<_> = spell("key:#").concat();
    count("Rust|set", || keys.iter().for_each(|key| session.set(key, key).unwrap()));
    count("Rust|get_with", || {
        for key in &keys {
            assert!(session.get_with(key, |value| black_box(value).is_some()).unwrap());
        }
    });
    let mut reply = Reply::new(Encoding::Packed, Protocol::Resp3);
    for name in COMMANDS {
        let commands = spell(name);
        let calls: Vec<Vec<_>> =
            commands.iter().map(|words| words.iter().map(String::as_bytes).collect()).collect();
        count(&format!("in process|{name}"), || {
            for words in &calls {
                reply.clear();
                session.execute(words, &mut reply);
                assert_ne!(reply.as_bytes()[0], b'-');
            }
        });
        let batches: Vec<_> = commands.chunks(DEPTH).map(encode).collect();
        count(&format!("RESP|{name}"), || {
            for batch in &batches {
                pipe.exchange(batch, &mut (), |replies| Ok(black_box(replies).len()));
                assert!(pipe.connection.is_idle());
            }
        });
    }
}
