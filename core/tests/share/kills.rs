//! Real processes, which are this test program again. `KERMES_KILLS` says how many owners to kill.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use kermes::{Store, Value};

use crate::{call, wait_until};

const DIRECTORY: &str = "KERMES_TEST_DIRECTORY";

struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn start(scratch: &Path) -> Worker {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "kills::every_acknowledged_increment_counts_once"]).env(DIRECTORY, scratch);
    Worker(command.stdout(Stdio::null()).spawn().unwrap())
}

/// Writes down each total that it is told, or `?` if it is told none.
fn work(scratch: &Path) -> ! {
    let mut session = Store::open(scratch.join("data")).unwrap().session();
    let mut record = File::create(scratch.join(format!("{}.record", std::process::id()))).unwrap();
    loop {
        let line = match session.incr_by("n", 1) {
            Ok(total) => {
                // A kept reply must never be older than this process's own write.
                let read = session.get("n").unwrap().unwrap();
                let is_fresh = str::from_utf8(&read).unwrap().parse::<i64>().unwrap() >= total;
                if is_fresh { format!("{total}\n") } else { "stale\n".into() }
            }
            Err(error) if error.code() == "INDOUBT" => "?\n".into(),
            Err(error) => format!("{error}\n"),
        };
        record.write_all(line.as_bytes()).unwrap();
        std::thread::sleep(Duration::from_micros(100));
    }
}

fn owner_of(scratch: &Path) -> Option<u32> {
    fs::read_to_string(scratch.join("data/kermes.lock")).ok()?.split(' ').nth(1)?.parse().ok()
}

#[test]
fn every_acknowledged_increment_counts_once() {
    const WORKERS: usize = 8;
    if let Some(scratch) = std::env::var_os(DIRECTORY) {
        work(&PathBuf::from(scratch));
    }
    let kills = std::env::var("KERMES_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (scratch, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let scratch = scratch.path();
    let mut workers = [(); WORKERS].map(|()| start(scratch));
    let has_worked = |worker: &Worker| {
        scratch.join(format!("{}.record", worker.0.id())).metadata().is_ok_and(|record| record.len() != 0)
    };
    for _ in 0..kills {
        let owner =
            |workers: &[Worker]| workers.iter().position(|worker| Some(worker.0.id()) == owner_of(scratch));
        wait_until(|| owner(&workers).is_some() && (random.bool() || workers.iter().all(has_worked)));
        std::thread::sleep(Duration::from_millis(random.u64(..60)));
        let place = owner(&workers).unwrap_or(0);
        assert!(workers.iter_mut().all(|worker| worker.0.try_wait().unwrap().is_none()), "a worker failed");
        workers[place] = start(scratch);
    }
    wait_until(|| workers.iter().all(has_worked));
    drop(workers);

    let (mut acknowledged, mut unknown) = (HashSet::new(), 0);
    for path in scratch.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        // Its last increment may have been cut short.
        unknown += 1;
        for line in
            fs::read_to_string(path).unwrap().split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'))
        {
            if line == "?" {
                unknown += 1;
            } else {
                let total: i64 = line.parse().expect(line);
                assert!(acknowledged.insert(total), "{total} was lost and counted again");
            }
        }
    }
    let Value::Integer(total) = call(&mut Store::open(scratch.join("data")).unwrap().session(), "INCRBY n 0")
    else {
        panic!("the counter is no integer")
    };
    assert!(acknowledged.iter().all(|&told| told <= total));
    assert!(total <= acknowledged.len() as i64 + unknown, "an increment was applied twice");
    assert!(!scratch.join("data/kermes.shared").exists());
}
