//! Histories of real processes, which are this test program again, while their owners exit and are killed.
//!
//! Each thread writes a line before a call and ends it afterwards, so a killed one leaves half a line. Actions follow
//! from the thread's seed, and times are those of the system's monotonic clock.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kermes::{Store, Value};
use rustix::time::{ClockId, clock_gettime};

use crate::checker::{Operation, Told, is_linearizable};
use crate::model::{Action, LISTS, STRINGS};
use crate::{for_each_round, load};

const DIRECTORY: &str = "KERMES_TEST_DIRECTORY";
const SEED: &str = "KERMES_TEST_SEED";
const PROCESSES: usize = 4;
const THREADS: u64 = 2;
const TAKEOVERS: usize = 6;
/// How many calls are made under each owner, at least.
const REIGN: usize = 400;

fn now() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap().as_nanos() as u64
}

/// Most are runs of one read, which a kept reply can answer.
fn actions(seed: u64) -> impl Iterator<Item = Action> {
    let mut rng = Rng::with_seed(seed);
    let runs = std::iter::repeat_with(move || match rng.u8(..6) {
        0 | 1 => vec![Action::Get(rng.usize(..STRINGS)); rng.usize(2..8)],
        2 => vec![Action::Length(rng.usize(..LISTS)); 2],
        _ => vec![load::random_action(&mut rng)],
    });
    runs.flatten()
}

fn record_path(scratch: &Path, seed: u64) -> PathBuf {
    scratch.join(format!("{seed}.record"))
}

/// It closes the store when its input ends.
fn work(scratch: &Path, first_seed: u64) {
    let (store, is_leaving) = (Store::open(scratch.join("data")).unwrap(), AtomicBool::new(false));
    let client = |seed| {
        let (mut session, mut record) = (store.session(), File::create(record_path(scratch, seed)).unwrap());
        for action in actions(seed).take_while(|_| !is_leaving.load(Relaxed)) {
            record.write_all(format!("{} ", now()).as_bytes()).unwrap();
            let reply = load::perform(&mut session, &action);
            let returned = now();
            let told = match reply {
                None => "-".into(),
                Some(Value::Error(error)) if error.code() == "INDOUBT" => "?".into(),
                Some(reply) => format!("{reply:?}"),
            };
            record.write_all(format!("{returned} {told}\n").as_bytes()).unwrap();
        }
    };
    thread::scope(|scope| {
        for seed in first_seed..first_seed + THREADS {
            scope.spawn(move || client(seed));
        }
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        is_leaving.store(true, Relaxed);
    });
}

fn history_of(scratch: &Path, seed: u64) -> Vec<Operation> {
    let record = fs::read_to_string(record_path(scratch, seed)).unwrap_or_default();
    let read = |(line, action): (&str, Action)| {
        let (called, rest) = line.split_once(' ')?;
        let (returned, told) = match rest.strip_suffix('\n').and_then(|rest| rest.split_once(' ')) {
            Some((_, "-")) => return None,
            Some((returned, "?")) => (returned.parse().unwrap(), Told::Nothing),
            Some((returned, reply)) => (returned.parse().unwrap(), Told::Text(reply.into())),
            None => (u64::MAX, Told::Nothing),
        };
        Some(Operation { called: called.parse().unwrap(), returned, action, told })
    };
    record.split_inclusive('\n').zip(actions(seed)).filter_map(read).collect()
}

/// With the seed of its first thread.
struct Worker(Child, u64);

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Worker {
    /// It is the owner, so what it had under way cannot take effect afterwards.
    fn kill(self, scratch: &Path) {
        let seeds = self.1..self.1 + THREADS;
        drop(self);
        for path in seeds.map(|seed| record_path(scratch, seed)) {
            if let Some(record) = fs::read_to_string(&path).ok().filter(|record| record.ends_with(' ')) {
                fs::write(path, format!("{record}{} ?\n", now())).unwrap();
            }
        }
    }

    fn leave(mut self) {
        self.0.stdin = None;
        assert!(self.0.wait().unwrap().success());
    }
}

struct Crowd<'a> {
    scratch: &'a Path,
    seeds: std::ops::Range<u64>,
    workers: Vec<Worker>,
}

impl Crowd<'_> {
    fn calls(&self) -> usize {
        let lines =
            |seed| fs::read_to_string(record_path(self.scratch, seed)).unwrap_or_default().lines().count();
        self.seeds.clone().map(lines).sum()
    }

    /// Makes up its number, and lets it work. Returns the owner's place.
    fn reign(&mut self) -> usize {
        while self.workers.len() < PROCESSES {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.args([
                "--exact",
                "processes::processes_are_linearizable_through_exits_and_kills",
                "--nocapture",
            ]);
            command.env(DIRECTORY, self.scratch).env(SEED, self.seeds.end.to_string());
            self.workers.push(Worker(
                command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap(),
                self.seeds.end,
            ));
            self.seeds.end += THREADS;
        }
        let (started, mut enough) = (Instant::now(), None);
        loop {
            assert!(started.elapsed() < Duration::from_mins(2), "the workers have stopped");
            assert!(
                self.workers.iter_mut().all(|worker| worker.0.try_wait().unwrap().is_none()),
                "a worker failed"
            );
            let lock = fs::read_to_string(self.scratch.join("data/kermes.lock")).unwrap_or_default();
            let is_owner = |worker: &Worker| lock.split(' ').nth(1) == Some(&worker.0.id().to_string());
            if let Some(owner) = self.workers.iter().position(is_owner)
                && self.calls() >= *enough.get_or_insert_with(|| self.calls() + REIGN)
            {
                return owner;
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Whether the workers make more calls of `GET` for a while than the owner sees.
    fn uses_kept_replies(&mut self) -> bool {
        let mut session = Store::open(self.scratch.join("data")).unwrap().session();
        session.call(&["CONFIG", "RESETSTAT"]).unwrap();
        let started = now();
        self.reign();
        let ended = now();
        let Ok(Value::Bytes(report)) = session.call(&["INFO", "commandstats"]) else { panic!("INFO failed") };
        let report = String::from_utf8(report).unwrap();
        let seen = report.split_once("cmdstat_get:calls=").unwrap().1.split_once(',').unwrap().0;
        let made = self.seeds.clone().flat_map(|seed| history_of(self.scratch, seed)).filter(|operation| {
            matches!(operation.action, Action::Get(_))
                && started < operation.called
                && operation.returned < ended
        });
        made.count() > seen.parse().unwrap()
    }
}

#[test]
fn processes_are_linearizable_through_exits_and_kills() {
    if let Some(scratch) = std::env::var_os(DIRECTORY) {
        return work(Path::new(&scratch), std::env::var(SEED).unwrap().parse().unwrap());
    }
    let (mut operations, mut unknown) = (0, 0);
    let rounds = for_each_round(3, |round| {
        let (scratch, first_seed) = (tempfile::tempdir().unwrap(), round * 1000);
        let mut crowd = Crowd { scratch: scratch.path(), seeds: first_seed..first_seed, workers: Vec::new() };
        // A third of the rounds have only clean exits, and a third only kills.
        let is_killed = |takeover: usize| [false, true, takeover.is_multiple_of(2)][round as usize % 3];
        for takeover in 0..TAKEOVERS {
            let place = crowd.reign();
            let owner = crowd.workers.swap_remove(place);
            if is_killed(takeover) { owner.kill(scratch.path()) } else { owner.leave() }
        }
        crowd.reign();
        assert!(round != 0 || (0..20).any(|_| crowd.uses_kept_replies()));
        crowd.workers.drain(..).for_each(Worker::leave);

        let history: Vec<_> = crowd.seeds.map(|seed| history_of(scratch.path(), seed)).collect();
        let doubts =
            history.iter().flatten().filter(|operation| matches!(operation.told, Told::Nothing)).count();
        assert!(is_killed(0) || doubts == 0, "a clean exit left a call in doubt");
        assert!(is_linearizable(&history), "round {round}, in {}", scratch.keep().display());
        operations += history.iter().map(Vec::len).sum::<usize>();
        unknown += doubts;
    });
    println!("{rounds} histories with {operations} calls, {unknown} of them in doubt, were linearizable");
}
