//! Waiting for replicas and for the disk.

use kermes::{Store, Value};

use crate::{answer, block, refusal, run, succeed};

fn pair(local: i64) -> Value {
    Value::Array(vec![local.into(), 0.into()])
}

#[test]
fn waiting_for_a_replica_ends_at_the_timeout_with_none() {
    let mut session = Store::new().session();
    assert_eq!(run(&mut session, "WAIT 0 0"), 0.into());
    assert_eq!(run(&mut session, "EVAL \"return redis.call('wait', 1, 0)\" 0"), 0.into());
    block(&mut session, "WAIT 1 5");
    assert_eq!(answer(&mut session), ":0\r\n");
    assert_eq!(run(&mut session, "WAITAOF 0 1 5"), pair(0));
    assert!(refusal(&mut session, "WAITAOF 1 0 0").contains("appendonly is disabled"));
}

#[test]
fn waitaof_syncs_the_log_and_vouches_for_nothing_else() {
    let directory = tempfile::tempdir().unwrap();
    let mut session = Store::open(&directory).unwrap().session();
    succeed(&mut session, &["CONFIG SET appendfsync no", "SET k v"]);
    assert_eq!(run(&mut session, "WAITAOF 1 0 0"), pair(1));
    succeed(&mut session, &["MULTI", "INCR n", "WAITAOF 1 0 0"]);
    assert_eq!(run(&mut session, "EXEC"), Value::Array(vec![1.into(), pair(0)]));
}

#[test]
fn writes_are_refused_while_replicas_are_required() {
    let mut session = Store::new().session();
    succeed(&mut session, &["CONFIG SET min-replicas-to-write 1", "GET k", "EVAL 'return 1' 0"]);
    for call in ["SET k v", "EVAL \"redis.call('del', 'k')\" 0", "EVAL \"#!lua\\nreturn 1\" 0"] {
        assert!(refusal(&mut session, call).starts_with("NOREPLICAS"));
    }
    succeed(&mut session, &["CONFIG SET min-replicas-max-lag 0", "SET k v"]);
}
