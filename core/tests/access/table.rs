//! Every row of the command table, against every kind of refusal.

use kermes::commands::{Command, GATE, Group, NO_AUTH, NO_SCRIPT, READ_ONLY, WRITE, all};
use kermes::{Session, Settings, Store, Value};

use crate::{refusal, run, succeed, user};

/// A command that got through would save into the directory, and would find no address among its arguments.
fn store(directory: &tempfile::TempDir) -> Store {
    let settings = Settings::default();
    settings.set("dir", directory.path().as_os_str().as_encoded_bytes()).unwrap();
    Store::with_settings(settings)
}

/// A call with the right arity, in which every span of keys has some.
fn call_of(command: &Command) -> Vec<String> {
    let rest = match command.name {
        "xread" => "STREAMS a b 0 0",
        "xreadgroup" => "GROUP g c STREAMS a b 0 0",
        "sort" => "a STORE b",
        "georadius" => "a 0 0 1 m STORE b",
        "georadiusbymember" => "a b 1 m STOREDIST c",
        _ => "",
    };
    let mut words: Vec<String> =
        command.name.split('|').chain(rest.split_whitespace()).map(Into::into).collect();
    let has_keys = command.key_spec.spans[0].is_some();
    let length = command.arity.unsigned_abs() as usize + if command.arity < 0 && has_keys { 4 } else { 0 };
    while rest.is_empty() && words.len() < length {
        words.push(format!("k{}", words.len()));
    }
    for span in command.key_spec.spans.iter().flatten() {
        if let kermes::commands::Find::Counted { at, .. } = span.find {
            words[usize::from(at)] = "2".into();
        }
    }
    words
}

/// A container alone has the wrong arity.
fn runnable() -> impl Iterator<Item = &'static Command> {
    all().iter().filter(|command| command.subcommands().next().is_none() || command.takes(1))
}

/// The errors for a call on its own, when it is queued, and from a script where that is possible.
fn refusals(session: &mut Session, command: &Command, call: &str) -> Vec<String> {
    let mut errors = vec![refusal(session, call)];
    if !command.is(kermes::commands::NO_MULTI) && command.group != Group::Transactions {
        succeed(session, &["MULTI"]);
        errors.push(refusal(session, call));
        assert!(refusal(session, "EXEC").starts_with("EXECABORT"));
    }
    if !command.is(NO_SCRIPT) {
        errors.push(refusal(session, &format!("EVAL 'return redis.call(unpack(ARGV))' 0 {call}")));
    }
    errors
}

#[test]
fn only_the_handshake_runs_before_logging_in() {
    let directory = tempfile::tempdir().unwrap();
    let store = store(&directory);
    succeed(&mut store.session(), &["SET k1 hidden", "CONFIG SET requirepass secret"]);
    let mut stranger = store.session();
    let is_refused = |reply| matches!(reply, Value::Error(error) if error.to_string().contains("NOAUTH"));
    let passed = runnable().filter(|command| !is_refused(run(&mut stranger, &call_of(command).join(" "))));
    assert_eq!(passed.map(|command| command.name).collect::<Vec<_>>(), ["auth", "quit", "reset"]);
    assert_eq!(stranger.get("k1").unwrap_err().code(), "NOAUTH");
}

#[test]
fn no_command_runs_once_it_is_taken_away() {
    let directory = tempfile::tempdir().unwrap();
    let store = store(&directory);
    let carriers = ["multi", "exec", "eval"];
    for command in runnable().filter(|command| !command.is(NO_AUTH)) {
        let (mut ann, call) =
            (user(&store, &format!("~* &* +@all -{}", command.name)), call_of(command).join(" "));
        let errors = if carriers.contains(&command.name) {
            vec![refusal(&mut ann, &call)]
        } else {
            refusals(&mut ann, command, &call)
        };
        for error in errors {
            assert!(
                error.contains(&format!("no permissions to run the '{}' command", command.name)),
                "{error}"
            );
        }
    }
}

#[test]
fn no_command_runs_if_any_one_of_its_keys_is_forbidden() {
    let directory = tempfile::tempdir().unwrap();
    let store = store(&directory);
    let (mut ann, mut checked) = (user(&store, "~[^x]* &* +@all"), 0);
    for command in
        runnable().filter(|command| command.key_spec.spans[0].is_some() && command.group != Group::PubSub)
    {
        let words = call_of(command);
        let arguments = words.iter().map(String::as_bytes).collect::<Vec<_>>();
        let positions = command.key_spec.positions(&arguments).collect::<Vec<_>>();
        assert!(positions.len() >= command.key_spec.spans.iter().flatten().count(), "{words:?}");
        for (position, _) in positions {
            let mut words = words.clone();
            words[position] = "x".into();
            for error in refusals(&mut ann, command, &words.join(" ")) {
                assert!(error.contains("No permissions to access a key"), "{words:?}: {error}");
            }
            checked += 1;
        }
    }
    assert!(checked > 250);
}

/// Only a command with the gate can open a key that its row does not declare. A new one has to be thought about.
#[test]
fn the_commands_that_reach_undeclared_keys_are_known() {
    let reaching =
        all().iter().filter(|it| it.is(GATE) && it.is(READ_ONLY | WRITE) && it.group != Group::Scripting);
    let mut names = reaching.map(|command| command.name).collect::<Vec<_>>();
    names.sort_unstable();
    assert_eq!(
        names,
        ["dbsize", "flushall", "flushdb", "keys", "randomkey", "scan", "sort", "sort_ro", "swapdb"]
    );
}

#[test]
fn sort_follows_patterns_only_for_a_user_that_reads_every_key() {
    let store = Store::new();
    succeed(&mut store.session(), &["RPUSH list 1", "SET value1 2"]);
    for call in ["SORT list GET value*", "SORT_RO list BY value*", "SORT list BY value* STORE list"] {
        for rules in ["~list ~value* +@all", "~list %W~* +@all", "~list +@all (+get ~*)"] {
            let mut ann = user(&store, rules);
            assert!(refusal(&mut ann, call).contains("denied due to insufficient ACL permissions"));
            let script = format!("EVAL 'return redis.call(unpack(ARGV))' 0 {call}");
            assert!(refusal(&mut ann, &script).contains("denied"));
        }
        succeed(&mut user(&store, "~list %R~* +@all"), &[call]);
    }
}
