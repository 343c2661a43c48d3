//! Strings.

use super::prelude::*;
use crate::keyspace::Content;

pub const COMMANDS: &[Command] = &[
    string_view("get", 2, READ_ONLY | FAST, |value, _, reply| reply.bulk_or_null(value)),
    command("setnx", 3, WRITE | DENY_OOM | FAST, Keys::FIRST, setnx).with(OW | INSERT),
];

fn setnx(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut key = cx.open(args.bytes()?);
    let is_new = !key.exists();
    if is_new {
        key.set(Content::Bytes(args.bytes()?), None);
        key.changed(Class::STRING, "set");
    }
    reply.integer(is_new)
}
