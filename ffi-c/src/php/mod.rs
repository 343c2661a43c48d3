//! The calls behind `Kermes\Redis`, which `php/kermes-php.h` declares. They are no part of the C interface.
//!
//! Arguments and replies cross in the format of PHP's `serialize`.

#![allow(unsafe_code)]

mod pool;
mod serialized;

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use serialized::Parser;

use crate::boundary::{Failure, KERMES_MISSING, KERMES_OK, Result, bytes, guard, kermes_status, required};
use crate::session::kermes_session;

/// A serialized reply, which belongs to the session.
#[repr(C)]
pub struct kermes_php_reply {
    start: *const c_char,
    length: usize,
}

fn parsed<T>(list: Option<T>) -> Result<T> {
    list.ok_or_else(|| Failure::invalid("arguments", "must be strings and integers"))
}

/// Lends the one reply in the session, or a list of `several`.
fn answer(
    session: &mut kermes_session,
    several: Option<usize>,
    reply: Option<&mut MaybeUninit<kermes_php_reply>>,
) -> Result {
    session.end_loan();
    let (reader, lent) = (&mut session.reply.reader(), &mut session.lent);
    match several {
        Some(length) => serialized::write_list(reader, length, lent),
        None => serialized::write(reader, lent),
    }
    required(reply, "reply")?.write(kermes_php_reply { start: lent.as_ptr().cast(), length: lent.len() });
    Ok(KERMES_OK)
}

/// Lends a session of the store at `path`, or of the process's store in memory if that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kermes_php_connect(
    path: *const c_char,
    path_length: usize,
    settings: *const c_char,
    settings_length: usize,
    session: Option<&mut MaybeUninit<*mut kermes_session>>,
) -> kermes_status {
    guard(|| {
        // SAFETY: PHP passes each string with its length.
        let (directory, settings) =
            unsafe { (bytes(path, path_length, "path")?, bytes(settings, settings_length, "settings")?) };
        let settings = parsed(Parser(settings).words())?;
        required(session, "session")?.write(pool::lend((!path.is_null()).then_some(directory), &settings)?);
        Ok(KERMES_OK)
    })
}

/// See [`pool::release`].
#[unsafe(no_mangle)]
pub extern "C" fn kermes_php_release(session: *mut kermes_session) -> kermes_status {
    guard(|| {
        pool::release(session);
        Ok(KERMES_OK)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kermes_php_command(
    session: Option<&mut kermes_session>,
    command: *const c_char,
    length: usize,
    reply: Option<&mut MaybeUninit<kermes_php_reply>>,
) -> kermes_status {
    guard(|| {
        let session = kermes_session::enter(session)?;
        // SAFETY: PHP passes a string with its length.
        pool::run(session, &[parsed(Parser(unsafe { bytes(command, length, "command") }?).command())?]);
        answer(session, None, reply)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kermes_php_pipeline(
    session: Option<&mut kermes_session>,
    commands: *const c_char,
    length: usize,
    reply: Option<&mut MaybeUninit<kermes_php_reply>>,
) -> kermes_status {
    guard(|| {
        let session = kermes_session::enter(session)?;
        // SAFETY: PHP passes a string with its length.
        let mut parser = Parser(unsafe { bytes(commands, length, "commands") }?);
        let commands: Vec<_> = parsed(parser.list(Parser::command))?;
        pool::run(session, &commands);
        answer(session, Some(commands.len()), reply)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kermes_php_next_message(
    session: Option<&mut kermes_session>,
    timeout_ms: c_int,
    reply: Option<&mut MaybeUninit<kermes_php_reply>>,
) -> kermes_status {
    guard(|| {
        let session = kermes_session::enter(session)?;
        if session.receive(timeout_ms)? { answer(session, None, reply) } else { Ok(KERMES_MISSING) }
    })
}
