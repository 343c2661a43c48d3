//! Scripts and functions, through a session. Expected texts and bytes are Redis 8.8's.

mod commands;
mod concurrency;
mod libraries;
mod sandbox;

use kermes::{Result, Session, Store, Value};

fn session() -> Session {
    Store::new().session()
}

fn eval(session: &mut Session, source: &str) -> Result<Value> {
    session.call(&["EVAL", source, "0"])
}

/// Checks what `tostring` makes of each expression.
#[track_caller]
fn assert_texts(cases: &[(&str, &str)]) {
    let mut session = session();
    for &(expression, expected) in cases {
        let reply = eval(&mut session, &format!("return tostring({expression})"));
        assert_eq!(reply, Ok(expected.into()), "{expression}");
    }
}

/// Checks that each script fails with an error that contains the text.
#[track_caller]
fn assert_failures(cases: &[(&str, &str)]) {
    let mut session = session();
    for &(source, expected) in cases {
        let error = eval(&mut session, source).expect_err(source).to_string();
        assert!(error.contains(expected), "{source}: {error}");
    }
}
