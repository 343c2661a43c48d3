use std::time::Duration;

use kermes::{Error, Result, Store};

const MINUTE: Duration = Duration::from_mins(1);

#[test]
fn strings_and_keys() -> Result<()> {
    let mut session = Store::new().session();
    assert!(session.set_nx("lock", "mine", Some(MINUTE))? && !session.set_nx("lock", "yours", None)?);
    session.mset(&[("a", "1"), ("b", "2")])?;
    assert_eq!(session.incr_by("a", -5)?, -4);
    assert_eq!(session.mget(&["a", "none"])?, [Some(b"-4".to_vec()), None]);
    assert_eq!(session.ttl("b")?, None);
    assert!(session.expire("b", MINUTE)? && session.ttl("b")?.is_some_and(|left| left <= MINUTE));
    assert!(session.del("b")? && !session.exists("b")?);
    Ok(())
}

#[test]
fn collections() -> Result<()> {
    let mut session = Store::new().session();
    assert_eq!(
        [session.rpush("list", "b")?, session.lpush("list", "a")?, session.rpush("list", "c")?],
        [1, 2, 3]
    );
    assert_eq!(session.lrange("list", 0, -2)?, [b"a", b"b"]);
    let popped = [session.lpop("list")?, session.rpop("list")?, session.brpop("list", MINUTE)?];
    assert_eq!(popped.map(Option::unwrap), [b"a", b"c", b"b"]);
    assert_eq!(session.brpop("list", Duration::from_millis(1))?, None);

    assert!(session.hset("hash", "field", "1")?);
    assert_eq!(session.hincr_by("hash", "field", 2)?, 3);
    assert_eq!(session.hget("hash", "none")?, None);
    assert_eq!(session.hgetall("hash")?, [(b"field".to_vec(), b"3".to_vec())]);

    assert!(session.sadd("set", "a")? && session.sismember("set", "a")?);
    assert_eq!(session.smembers("set")?, [b"a"]);

    assert!(session.zadd("board", 1.5, "a")?);
    assert_eq!(session.zincr_by("board", 1.0, "b")?, 1.0);
    assert_eq!(session.zscore("board", "a")?, Some(1.5));
    assert_eq!(session.zrange("board", 0, -1)?, [(b"b".to_vec(), 1.0), (b"a".to_vec(), 1.5)]);
    Ok(())
}

#[test]
fn errors_are_redis_s() {
    let mut session = Store::new().session();
    session.lpush("list", "a").unwrap();
    assert_eq!(session.get("list"), Err(Error::WRONG_TYPE));
    assert_eq!(
        session.call(&["GET"]).unwrap_err().to_string(),
        "ERR wrong number of arguments for 'get' command"
    );
    assert_eq!(session.call(&[""; 0]).unwrap_err().code(), "ERR");
}
