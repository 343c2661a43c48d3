//! One set of commands, keys and channels. A command is allowed if any one selector of the user allows all of it.

use std::fmt;

use super::Denial;
use crate::client::Topic;
use crate::commands::{self, ACCESS, CATEGORIES, Command, DELETE, INSERT, NO_AUTH, PUBSUB, UPDATE};
use crate::text::{glob_matches, is_space};

/// Why a rule was refused. It never quotes the rule, which may hold a password.
pub type Objection = &'static str;

pub const SYNTAX: Objection = "Syntax error";
const UNKNOWN: Objection = "Unknown command or category name in ACL";

/// Redis's commands that Kermes lacks. Rules may name them, so that existing files load.
const ABSENT: &str = "debug module|load module|loadex module|unload pfdebug pfselftest trimslots vadd vcard \
    vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim";

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Rights: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Selector {
    /// The rules for commands start from all of them, or from none.
    starts_from_all: bool,
    /// Those that still matter, in order and in lower case: whether each allows, and what.
    command_rules: Vec<(bool, Vec<u8>)>,
    /// What the rules come to, by the command's id.
    allowed: Vec<bool>,
    /// Commands that are allowed only with these first arguments.
    first_arguments: Vec<(usize, Vec<u8>)>,
    /// `None` stands for all, here and below.
    keys: Option<Vec<(Vec<u8>, Rights)>>,
    channels: Option<Vec<Vec<u8>>>,
}

impl fmt::Debug for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rules().join(&b' ').escape_ascii().to_string().fmt(out)
    }
}

pub fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|&byte| byte == 0 || is_space(byte))
}

impl Selector {
    pub fn new(has_all_channels: bool) -> Self {
        Self {
            starts_from_all: false,
            command_rules: Vec::new(),
            allowed: vec![false; commands::all().len()],
            first_arguments: Vec::new(),
            keys: Some(Vec::new()),
            channels: (!has_all_channels).then(Vec::new),
        }
    }

    pub fn apply(&mut self, rule: &[u8]) -> Result<(), Objection> {
        let lower = rule.to_ascii_lowercase();
        match &lower[..] {
            _ if !is_one_word(rule) => return Err(SYNTAX),
            b"allkeys" | b"~*" => self.keys = None,
            b"resetkeys" => self.keys = Some(Vec::new()),
            b"allchannels" | b"&*" => self.channels = None,
            b"resetchannels" => self.channels = Some(Vec::new()),
            b"allcommands" | b"+@all" => self.start_from(true),
            b"nocommands" | b"-@all" => self.start_from(false),
            [b'~' | b'%', ..] => self.add_keys(rule)?,
            [b'&', ..] => self.add_channels(&rule[1..])?,
            [sign @ (b'+' | b'-'), subject @ ..] => self.add_command_rule(*sign == b'+', subject)?,
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn start_from(&mut self, all: bool) {
        self.starts_from_all = all;
        self.allowed.fill(all);
        self.command_rules.clear();
        self.first_arguments.clear();
    }

    fn add_keys(&mut self, rule: &[u8]) -> Result<(), Objection> {
        let keys = self.keys.as_mut().ok_or(
            "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any \
             effect. Try 'resetkeys' to start with an empty list of patterns",
        )?;
        let mut parts = rule.splitn(2, |&byte| byte == b'~');
        let rights = match &parts.next().unwrap_or_default().to_ascii_lowercase()[..] {
            b"" | b"%rw" | b"%wr" => Rights::all(),
            b"%r" => Rights::READ,
            b"%w" => Rights::WRITE,
            _ => return Err(SYNTAX),
        };
        let pattern = parts.next().unwrap_or_default();
        match keys.iter_mut().find(|(known, _)| known == pattern) {
            Some((_, known)) => *known |= rights,
            None => keys.push((pattern.into(), rights)),
        }
        // It is written as `~*`, after which no other pattern could be read back.
        if keys.iter().any(|(pattern, rights)| pattern == b"*" && rights.is_all()) {
            self.keys = None;
        }
        Ok(())
    }

    fn add_channels(&mut self, pattern: &[u8]) -> Result<(), Objection> {
        let channels = self.channels.as_mut().ok_or(
            "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any \
             effect. Try 'resetchannels' to start with an empty list of channels",
        )?;
        if !channels.iter().any(|known| known == pattern) {
            channels.push(pattern.into());
        }
        Ok(())
    }

    fn add_command_rule(&mut self, allows: bool, subject: &[u8]) -> Result<(), Objection> {
        let is_within = |name: &[u8], parent: &[u8]| {
            name.strip_prefix(parent).is_some_and(|rest| matches!(rest, [] | [b'|', ..]))
        };
        if let Some(name) = subject.strip_prefix(b"@") {
            let category = CATEGORIES.iter().find(|category| category.as_bytes() == name).ok_or(UNKNOWN)?;
            self.set(commands::all().iter().filter(|command| command.is_in_category(category)), allows);
        } else if let Some(command) = commands::find(subject) {
            self.set(command.subcommands().chain([command]), allows);
        } else if !ABSENT.split(' ').any(|absent| is_within(subject, absent.as_bytes())) {
            let bar = memchr::memrchr(b'|', subject).filter(|_| allows).ok_or(UNKNOWN)?;
            self.allow_first_argument(&subject[..bar], &subject[bar + 1..])?;
        }
        self.command_rules.retain(|(_, earlier)| !is_within(earlier, subject));
        self.command_rules.push((allows, subject.into()));
        Ok(())
    }

    fn set(&mut self, commands: impl Iterator<Item = &'static Command>, allows: bool) {
        for command in commands {
            self.allowed[command.id()] = allows;
            self.first_arguments.retain(|(id, _)| *id != command.id());
        }
    }

    fn allow_first_argument(&mut self, name: &[u8], argument: &[u8]) -> Result<(), Objection> {
        let command = commands::find(name).ok_or(UNKNOWN)?;
        if command.is_subcommand() {
            return Err("Allowing first-arg of a subcommand is not supported");
        } else if argument.is_empty() {
            return Err(SYNTAX);
        } else if command.subcommands().next().is_some() {
            return Err(UNKNOWN);
        }
        let entry = (command.id(), argument.to_vec());
        self.first_arguments.retain(|known| *known != entry);
        self.first_arguments.push(entry);
        Ok(())
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        let signed = |allows: bool, subject: &[u8]| [if allows { b"+" } else { b"-" }, subject].concat();
        let rules = self.command_rules.iter().map(|(allows, subject)| signed(*allows, subject));
        [signed(self.starts_from_all, b"@all")].into_iter().chain(rules).collect()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        let rule = |(pattern, rights): &(Vec<u8>, Rights)| {
            let prefix: &[u8] = match *rights {
                Rights::READ => b"%R~",
                Rights::WRITE => b"%W~",
                _ => b"~",
            };
            [prefix, pattern].concat()
        };
        self.keys.as_ref().map_or_else(|| vec![b"~*".into()], |keys| keys.iter().map(rule).collect())
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        let rule = |pattern: &Vec<u8>| [b"&", &pattern[..]].concat();
        self.channels.as_ref().map_or_else(|| vec![b"&*".into()], |each| each.iter().map(rule).collect())
    }

    /// The rules that make this selector out of a new one, whatever `acl-pubsub-default` says.
    pub fn rules(&self) -> Vec<Vec<u8>> {
        let reset = Vec::from_iter(self.channels.is_some().then(|| b"resetchannels".to_vec()));
        [self.key_rules(), reset, self.channel_rules(), self.command_rules()].concat()
    }

    pub fn is_unrestricted(&self) -> bool {
        self.keys.is_none() && self.channels.is_none() && !self.allowed.contains(&false)
    }

    pub fn check<'a>(&self, command: &'static Command, arguments: &'a [&'a [u8]]) -> Result<(), Denial<'a>> {
        let is_first_argument = |(id, allowed): &(usize, Vec<u8>)| {
            *id == command.id() && arguments.get(1).is_some_and(|first| first.eq_ignore_ascii_case(allowed))
        };
        if !(self.allowed[command.id()]
            || command.is(NO_AUTH)
            || self.first_arguments.iter().any(is_first_argument))
        {
            return Err(Denial::Command(command));
        }
        if self.keys.is_some() {
            for (position, access) in command.accesses(arguments) {
                let mut needed = Rights::empty();
                needed.set(Rights::READ, access & ACCESS != 0);
                needed.set(Rights::WRITE, access & (INSERT | UPDATE | DELETE) != 0);
                if !self.grants(needed, arguments[position]) {
                    return Err(Denial::Key(position, arguments[position]));
                }
            }
        }
        let (topic, end) = match command.name {
            _ if !command.is(PUBSUB) => return Ok(()),
            "publish" | "spublish" => (Topic::Channel, 2),
            "subscribe" | "ssubscribe" => (Topic::Channel, arguments.len()),
            "psubscribe" => (Topic::Pattern, arguments.len()),
            _ => return Ok(()),
        };
        let refused = (1..end).find(|&position| !self.may_use_channel(topic, arguments[position]));
        refused.map_or(Ok(()), |position| Err(Denial::Channel(position, arguments[position])))
    }

    /// One pattern has to grant all that is needed.
    fn grants(&self, needed: Rights, key: &[u8]) -> bool {
        self.keys.as_ref().is_none_or(|keys| {
            keys.iter().any(|(pattern, rights)| rights.contains(needed) && glob_matches(pattern, key))
        })
    }

    pub fn may_know_of(&self, key: &[u8]) -> bool {
        self.grants(Rights::empty(), key)
    }

    pub fn reads_every_key(&self) -> bool {
        self.keys.as_ref().is_none_or(|keys| {
            keys.iter().any(|(pattern, rights)| pattern == b"*" && rights.contains(Rights::READ))
        })
    }

    /// A subscription to a pattern needs that very pattern, since a narrower look may hide a wider reach.
    pub fn may_use_channel(&self, topic: Topic, name: &[u8]) -> bool {
        let matches = |pattern: &Vec<u8>| {
            if topic == Topic::Pattern { pattern == name } else { glob_matches(pattern, name) }
        };
        self.channels.as_ref().is_none_or(|patterns| patterns.iter().any(matches))
    }
}
