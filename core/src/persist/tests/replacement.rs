//! A replica's directory while a snapshot from its primary takes the place of its data.

use super::*;
use crate::persist::Replacement;

/// Returns the states that a recovery may find.
fn workload(store: &Store) -> Vec<Contents> {
    let mut states = vec![contents(store)];
    let mut aside = Arc::new(store.engine().sibling());
    run(&Store::borrowed(&aside), "SET new 1; RPUSH shared new").unwrap();
    let aside = Arc::get_mut(&mut aside).unwrap();
    let Ok(mut replacement) = Replacement::prepare(store.engine(), aside) else { return states };
    let mut session = store.session();
    let (worker, client) = session.parts();
    worker.patience = std::time::Duration::from_mins(1);
    let swap = worker.transact(client, Plan::GATE, |cx| {
        cx.locked.reach_all();
        replacement.commit().map(|()| cx.locked.replace_with(&mut aside.keyspace))
    });
    drop(replacement);
    if swap.unwrap().is_ok() {
        states.push(contents(store));
    }
    if run(store, "RPUSH shared later").is_ok() {
        states.clear();
    }
    states.push(contents(store));
    states
}

#[test]
fn whichever_call_fails_the_directory_holds_the_old_data_or_the_new() {
    let mut random = fastrand::Rng::with_seed(7);
    for lasting in [false, true] {
        for call in 0.. {
            let disk = SimulatedDisk::default();
            let store = open(&disk, "always").unwrap();
            run(&store, "SET old 1; RPUSH shared old").unwrap();
            let failing = disk.calls() + call;
            disk.fail(failing..if lasting { u64::MAX } else { failing + 1 });
            let states = workload(&store);
            let is_past_the_end = disk.calls() <= failing;
            for after in [disk.after_kill(), disk.after_power_loss(&mut random)] {
                assert!(states.contains(&contents(&open(&after, "always").unwrap())), "call {call}");
            }
            if is_past_the_end {
                assert!(states[0].contains_key(&(0, b"new".into())) && call > 5);
                break;
            }
        }
    }
}
