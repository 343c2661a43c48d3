//! Who may do what, client-side caches, and what a store without replicas says about them.

mod caches;
mod files;
mod replicas;
mod table;
mod users;

use kermes::reply::{Encoding, Protocol, Reply};
use kermes::session::Outcome;
use kermes::text::split_arguments;
use kermes::{Session, Store, Value};

/// Runs a command that is written as for `redis-cli`.
fn run(session: &mut Session, line: &str) -> Value {
    session.call(&split_arguments(line.as_bytes()).unwrap()).unwrap_or_else(Value::Error)
}

#[track_caller]
fn succeed(session: &mut Session, lines: &[&str]) {
    for line in lines {
        let reply = run(session, line);
        assert!(!matches!(reply, Value::Error(_)), "{line}: {reply:?}");
    }
}

#[track_caller]
fn refusal(session: &mut Session, line: &str) -> String {
    let reply = run(session, line);
    let Value::Error(error) = reply else { panic!("{line} gave {reply:?}") };
    error.to_string()
}

/// A session of a new user with these rules.
fn user(store: &Store, rules: &str) -> Session {
    let mut session = store.session();
    succeed(&mut session, &[&format!("ACL SETUSER ann reset on >secret {rules}"), "AUTH ann secret"]);
    session
}

/// Starts a command that has to wait.
fn block(session: &mut Session, line: &str) {
    let arguments = line.split(' ').map(str::as_bytes).collect::<Vec<_>>();
    let (command, mut reply) =
        (kermes::commands::resolve(&arguments).unwrap(), Reply::new(Encoding::Resp, Protocol::Resp2));
    assert_eq!(session.start(command, &arguments, &mut reply), Outcome::Blocked);
}

/// The reply to [`block`], in RESP.
fn answer(session: &mut Session) -> String {
    let mut reply = Reply::new(Encoding::Resp, Protocol::Resp2);
    while !session.wait_for_answer(None, &mut reply) {}
    String::from_utf8(reply.as_bytes().into()).unwrap()
}
