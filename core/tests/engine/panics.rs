use kermes::commands::{Command, Keys, WRITE, command};
use kermes::keyspace::Content;
use kermes::reply::{Encoding, Protocol, Reply};
use kermes::session::Outcome;
use kermes::{Session, Store};

fn fail(session: &mut Session, command: &'static Command) {
    let mut reply = Reply::new(Encoding::Resp, Protocol::Resp2);
    assert_eq!(session.start(command, &[b"fail", b"key"], &mut reply), Outcome::Done);
    assert!(reply.as_bytes().starts_with(b"-ERR internal error"));
}

#[test]
fn a_panic_before_any_write_is_only_an_error() {
    static FAIL: Command = command("fail", 2, WRITE, Keys::FIRST, |_, _, _| panic!("a bug"));
    let mut session = Store::new().session();
    fail(&mut session, &FAIL);
    assert_eq!(session.incr_by("key", 1), Ok(1));
}

#[test]
fn a_panic_in_the_middle_of_a_write_never_shows_it() {
    static FAIL: Command = command("fail", 2, WRITE, Keys::FIRST, |cx, _, _| {
        cx.open(b"key").set(Content::Bytes(b"half"), None);
        panic!("a bug")
    });
    let store = Store::new();
    fail(&mut store.session(), &FAIL);
    assert!(store.session().get("key").unwrap_err().to_string().contains("refuses all commands"));
}
