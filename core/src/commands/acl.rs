//! `ACL`: managing users, and seeing what they were refused.

use std::path::Path;
use std::sync::Arc;

use super::prelude::*;
use super::{CATEGORIES, all, resolve};
use crate::access::{DEFAULT, Selector, User, Users, is_valid_name};

const ANYONE: Flags = NO_SCRIPT | LOADING | STALE;
const OPERATOR: Flags = ANYONE | ADMIN;

pub const COMMANDS: &[Command] = &[
    container("acl"),
    command("acl|whoami", 2, ANYONE, Keys::NONE, |cx, _, reply| reply.bulk(&cx.client.handle.user().name)),
    command("acl|cat", -2, ANYONE, Keys::NONE, categories),
    command("acl|genpass", -2, ANYONE, Keys::NONE, generate_password),
    command("acl|users", 2, OPERATOR, Keys::NONE, |cx, _, reply| {
        reply.bulks(cx.engine.users.all().iter().map(|user| &user.name))
    }),
    command("acl|list", 2, OPERATOR, Keys::NONE, |cx, _, reply| {
        reply.bulks(cx.engine.users.all().iter().map(|user| user.line()))
    }),
    command("acl|getuser", 3, OPERATOR, Keys::NONE, get_user),
    command("acl|setuser", -3, OPERATOR, Keys::NONE, set_user),
    command("acl|deluser", -3, OPERATOR, Keys::NONE, delete_users),
    command("acl|dryrun", -4, OPERATOR, Keys::NONE, dry_run),
    command("acl|log", -2, OPERATOR, Keys::NONE, log),
    command("acl|load", 2, OPERATOR, Keys::NONE, load),
    command("acl|save", 2, OPERATOR, Keys::NONE, save),
    command("acl|help", 2, LOADING | STALE, Keys::NONE, |_, _, reply| help("ACL", HELP, reply)),
];

const HELP: &[&str] = &[
    "WHOAMI | USERS | LIST | GETUSER <user>",
    "    Show this connection's user, all names, all rules, or one user in detail.",
    "SETUSER <user> [<rule> ...] | DELUSER <user> [<user> ...]",
    "    Create or change a user, or delete users and close their connections.",
    "CAT [<category>]",
    "    Name the categories, or the commands in one.",
    "DRYRUN <user> <command> [<argument> ...]",
    "    Say whether a user may run a command, without running it.",
    "GENPASS [<bits>]",
    "    Make a random password, of 256 bits by default.",
    "LOG [<count>|RESET]",
    "    Show or forget the latest refusals.",
    "LOAD | SAVE",
    "    Read all users from aclfile, or write them to it.",
];

/// The only argument, if there is one.
fn optional<'a>(args: &Args<'a>) -> Result<Option<&'a [u8]>> {
    if args.rest().len() > 1 { Err(args.subcommand_syntax()) } else { Ok(args.peek()) }
}

fn categories(_: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let Some(name) = optional(&args)? else { return reply.bulks(CATEGORIES) };
    let category = CATEGORIES.iter().find(|category| name.eq_ignore_ascii_case(category.as_bytes()));
    let category = category.ok_or_else(|| Error::quoting("ERR Unknown category '", name, "'"))?;
    let members = all().iter().filter(|command| command.is_in_category(category));
    reply.bulks(members.map(|command| command.name).collect::<Vec<_>>())
}

fn generate_password(_: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let bits @ 1..=4096 = (if optional(&args)?.is_some() { args.integer()? } else { 256 }) else {
        return Err(Error::new(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096",
        ));
    };
    let mut random = vec![0; (bits as usize).div_ceil(8)];
    getrandom::fill(&mut random)
        .map_err(|error| Error::from_text(format!("ERR No random bytes: {error}")))?;
    reply.bulk(&hex::encode(random)[..(bits as usize).div_ceil(4)])
}

fn get_user(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    fn describe(selector: &Selector, reply: &mut Reply) -> Result<()> {
        reply.bulk("commands").and(reply.bulk(selector.command_rules().join(&b' ')))?;
        reply.bulk("keys").and(reply.bulk(selector.key_rules().join(&b' ')))?;
        reply.bulk("channels").and(reply.bulk(selector.channel_rules().join(&b' ')))
    }
    let Some(user) = cx.engine.users.get(args.bytes()?) else { return reply.null() };
    reply.map(6)?;
    reply.bulk("flags").and(reply.set(user.flags().len()))?;
    user.flags().iter().try_for_each(|flag| reply.bulk(flag))?;
    reply.bulk("passwords").and(reply.bulks(user.password_digests()))?;
    describe(&user.selectors[0], reply)?;
    reply.bulk("selectors").and(reply.array(user.selectors.len() - 1))?;
    user.selectors[1..].iter().try_for_each(|selector| reply.map(3).and(describe(selector, reply)))
}

fn set_user(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, has_all_channels) = (args.bytes()?, cx.settings().gives_all_channels());
    if !is_valid_name(name) {
        return Err(Error::new("ERR Usernames can't contain spaces or null characters"));
    }
    Users::change(cx.client, |roster| {
        let old =
            roster.get(name).map_or_else(|| User::new(name, has_all_channels), |user| User::clone(user));
        let new = old.with(args.rest(), has_all_channels).map_err(|error| error.to_reply())?;
        roster.insert(name.into(), Arc::new(new));
        Ok(())
    })?;
    reply.ok()
}

fn delete_users(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    if args.rest().contains(&DEFAULT) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    reply.integer(Users::change(cx.client, |roster| Ok(args.filter_map(|name| roster.remove(name)).count()))?)
}

fn dry_run(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, arguments) = (args.bytes()?, args.rest());
    let user = cx.engine.users.get(name).ok_or_else(|| Error::quoting("ERR User '", name, "' not found"))?;
    let command =
        resolve(arguments).map_err(|_| Error::quoting("ERR Command '", arguments[0], "' not found"))?;
    if !command.takes(arguments.len()) {
        return Err(Error::wrong_arity(command.name));
    }
    match user.check(command, arguments) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(denial.explain(name)),
    }
}

fn log(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let count = match optional(&args)? {
        None => 10,
        Some(word) if word.eq_ignore_ascii_case(b"reset") => {
            cx.engine.users.log.lock().clear();
            return reply.ok();
        }
        Some(_) => args.integer()?.max(0) as usize,
    };
    cx.engine.users.log.lock().show(count, cx.now(), reply)
}

fn file(users: &Users) -> Result<&Path> {
    users.file().ok_or(Error::new(
        "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL \
         SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in \
         order to store users in the Redis configuration.",
    ))
}

fn load(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let _configuring = cx.engine.operations.configuring.lock();
    let loaded = Users::read_file(file(&cx.engine.users)?, cx.settings()).map_err(|reason| {
        Error::from_text(format!(
            "ERR {reason}. WARNING: ACL errors detected, no change to the previously active ACL rules was performed"
        ))
    })?;
    Users::change(cx.client, |roster| {
        *roster = loaded;
        Ok(())
    })?;
    reply.ok()
}

fn save(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let (users, _configuring) = (&cx.engine.users, cx.engine.operations.configuring.lock());
    users.write_file(file(users)?).map_err(|reason| {
        Error::from_text(format!("ERR There was an error trying to save the ACLs: {reason}"))
    })?;
    reply.ok()
}
