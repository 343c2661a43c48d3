use kermes::{Error, Session, Value};

use crate::{assert_failures, assert_texts, eval, session};

fn load(session: &mut Session, library: &str, function: &str, body: &str) -> kermes::Result<Value> {
    let source = format!(
        "#!lua name={library}\nredis.register_function('{function}', function(keys, args) {body} end)"
    );
    session.call(&["FUNCTION", "LOAD", "REPLACE", &source])
}

#[test]
fn lua_values_become_replies() {
    let source = "return {KEYS[1], ARGV[1], 2.9, true, false, {ok = 'a\\nb'}, {err = 'NO way'}, {double = 0.5}, \
                  {map = {k = 1}}, {set = {m = 1}}, nil, 'after the end'}";
    let expected = [
        "key".into(),
        "argument".into(),
        2.into(),
        1.into(),
        Value::Null,
        Value::Status("a b".into()),
        Value::Error(Error::new("NO way")),
        Value::Double(0.5),
        Value::Map(vec![("k".into(), 1.into())]),
        ["m"].into(),
    ];
    assert_eq!(session().call(&["EVAL", source, "1", "key", "argument"]), Ok(expected.into()));
}

#[test]
fn replies_become_lua_values_in_the_protocol_that_the_script_chose() {
    assert_texts(&[
        ("redis.setresp(3) or redis.call('GET', 'missing')", "nil"),
        ("redis.call('GET', 'missing')", "false"),
        ("redis.call('SET', 'n', 2^53 - 1).ok", "OK"),
        ("redis.call('INCRBY', 'zero', -tonumber('0'))", "0"),
        ("redis.call('GET', 'n')", "9007199254740991"),
        ("redis.call('HSET', 'h', 'f', 0.1) + 1", "2"),
        ("redis.call('HGETALL', 'h')[2]", "0.1"),
        ("redis.setresp(3) or redis.call('HGETALL', 'h').map.f", "0.1"),
        ("redis.pcall('INCR', 'h').err:sub(1, 9)", "WRONGTYPE"),
        ("select(2, pcall(redis.call, 'nonsense'))", "ERR Unknown Redis command called from script"),
    ]);
}

#[test]
fn an_error_names_its_script_and_line() {
    let (mut session, source) = (session(), "#!lua\n\nredis.call('GET')");
    let Ok(Value::Bytes(digest)) = session.call(&["SCRIPT", "LOAD", source]) else { panic!("not loaded") };
    let digest = String::from_utf8(digest).unwrap();
    let expected = format!(
        "ERR Wrong number of args calling Redis command from script script: {digest}, on @user_script:3."
    );
    assert_eq!(session.call(&["EVALSHA", &digest.to_uppercase(), "0"]), Err(Error::from_text(expected)));
    assert_failures(&[
        ("error('a\\r\\n+OK', 0)", "ERR a  +OK script: "),
        ("error({})", "ERR unknown error"),
        ("redis.call('EVAL', 'return 1', 0)", "not allowed from script"),
        ("#!lua flags=no-writes\nredis.call('SET', 'k', 1)", "not allowed from read-only scripts"),
    ]);
}

#[test]
fn each_error_of_a_command_is_counted_once() {
    let mut session = session();
    session.call(&["SET", "k", "v"]).unwrap();
    eval(&mut session, "redis.pcall('LPOP', 'k') redis.call('LPOP', 'k')").unwrap_err();
    eval(&mut session, "redis.pcall('LPOP', 'k')").unwrap();
    let Ok(Value::Bytes(report)) = session.call(&["INFO", "errorstats"]) else { panic!("no report") };
    assert!(String::from_utf8_lossy(&report).contains("errorstat_WRONGTYPE:count=3\r"));
}

#[test]
fn a_script_selects_a_database_only_for_itself() {
    let mut session = session();
    eval(&mut session, "redis.call('SELECT', 1) redis.call('SET', 'k', 'v') error('late')").unwrap_err();
    assert_eq!(session.call(&["GET", "k"]), Ok(Value::Null));
    session.call(&["SELECT", "1"]).unwrap();
    assert_eq!(session.call(&["GET", "k"]), Ok("v".into()));
}

#[test]
fn the_cache_evicts_the_least_recently_used_of_the_scripts_that_were_not_loaded() {
    let mut session = session();
    let source = |number: usize| format!("return {number}");
    for number in 0..500 {
        eval(&mut session, &source(number)).unwrap();
    }
    session.call(&["SCRIPT", "LOAD", &source(0)]).unwrap();
    for number in [1, 500, 501] {
        eval(&mut session, &source(number)).unwrap();
    }
    for (number, is_cached) in [(0, 1), (1, 1), (2, 0), (3, 1), (501, 1)] {
        let digest = eval_digest(&source(number));
        assert_eq!(session.call(&[&b"SCRIPT"[..], b"EXISTS", &digest]), Ok([is_cached].into()), "{number}");
    }
}

fn eval_digest(source: &str) -> Vec<u8> {
    match session().call(&["EVAL", "return redis.sha1hex(ARGV[1])", "0", source]) {
        Ok(Value::Bytes(digest)) => digest,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_library_that_fails_to_load_changes_nothing() {
    let mut session = session();
    load(&mut session, "first", "one", "return keys[1] .. args[1]").unwrap();
    load(&mut session, "second", "two", "return 2").unwrap();
    assert_eq!(load(&mut session, "first", "TWO", ""), Err(Error::new("ERR Function TWO already exists")));
    load(&mut session, "first", "one", "end) redis.call('PING') (function()").unwrap_err();
    assert_eq!(session.call(&["FCALL", "ONE", "1", "a", "b"]), Ok("ab".into()));

    load(&mut session, "first", "three", "return math.floor(3.5)").unwrap();
    assert_eq!(session.call(&["FCALL", "three", "0"]), Ok(3.into()));
    assert_eq!(session.call(&["FCALL", "one", "0"]), Err(Error::new("ERR Function not found")));
}

#[test]
fn a_library_that_never_finishes_loading_is_stopped() {
    let mut session = session();
    let error = session.call(&["FUNCTION", "LOAD", "#!lua name=slow\nwhile true do end"]).unwrap_err();
    assert_eq!(error, Error::new("ERR Error registering functions: ERR FUNCTION LOAD timeout"));
    assert_eq!(load(&mut session, "quick", "one", ""), Ok("quick".into()));
}
