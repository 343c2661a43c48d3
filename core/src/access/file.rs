//! Users in files: `aclfile`, and the `user` lines of a configuration.
//!
//! No error quotes a rule, which may hold a password.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::{DEFAULT, Roster, User, Users, is_valid_name};
use crate::settings::{Id, Settings, lines, replace_file};

/// `words` are a name and its rules.
pub(super) fn declare(words: &[impl AsRef<[u8]>], has_all_channels: bool) -> Result<User, &'static str> {
    match &words.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
        [name, rules @ ..] if is_valid_name(name) => {
            User::new(name, has_all_channels).with(rules, has_all_channels).map_err(|error| error.reason())
        }
        _ => Err("a user needs a name without spaces or null characters"),
    }
}

/// Why the words after `user` in a configuration are refused, if they are.
pub fn check_declaration(words: &[Vec<u8>]) -> Result<(), &'static str> {
    declare(words, false).map(drop)
}

/// Why a store with these settings would have no users to log in as, if so.
pub fn check_settings(settings: &Settings) -> Result<(), String> {
    starting_roster(settings).map(drop)
}

/// What the default user is, unless a file says otherwise.
fn default_user(settings: &Settings) -> User {
    User::clone(User::almighty()).requiring(&settings.text(const { Id::of("requirepass") }))
}

fn with_default(mut roster: Roster, settings: &Settings) -> Roster {
    roster.entry(DEFAULT.into()).or_insert_with(|| Arc::new(default_user(settings)));
    roster
}

pub(super) fn starting_roster(settings: &Settings) -> Result<Roster, String> {
    let declarations = settings.declared_users();
    if let Some(path) = settings.aclfile() {
        if !declarations.is_empty() {
            return Err("users come either from aclfile or from user directives, not from both".into());
        }
        return Users::read_file(&path, settings);
    }
    let mut roster = Roster::new();
    for words in declarations {
        let user = declare(&words, settings.gives_all_channels())
            .map_err(|reason| format!("user {}: {reason}", words[0].escape_ascii()))?;
        roster.insert(user.name.clone(), Arc::new(user));
    }
    Ok(with_default(roster, settings))
}

/// Words have no quoting here. The error has the number of its line.
fn parse(text: &[u8], has_all_channels: bool) -> Result<Roster, (usize, String)> {
    let mut roster = Roster::new();
    for (line, number) in lines(text).zip(1..) {
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect::<Vec<_>>();
        let user = match &words[..] {
            [] | [[b'#', ..], ..] => continue,
            [keyword, declaration @ ..] if keyword.eq_ignore_ascii_case(b"user") => {
                declare(declaration, has_all_channels)
            }
            _ => Err("line should start with user keyword"),
        };
        let user = user.map_err(|reason| (number, reason.into()))?;
        if let Some(earlier) = roster.insert(user.name.clone(), Arc::new(user)) {
            return Err((number, format!("Duplicate user '{}' found", earlier.name.escape_ascii())));
        }
    }
    Ok(roster)
}

impl Users {
    pub fn read_file(path: &Path, settings: &Settings) -> Result<Roster, String> {
        let shown = path.display();
        let text =
            fs::read(path).map_err(|error| format!("Error loading ACLs, opening file '{shown}': {error}"))?;
        let roster = parse(&text, settings.gives_all_channels());
        Ok(with_default(roster.map_err(|(line, reason)| format!("{shown}:{line}: {reason}"))?, settings))
    }

    pub fn write_file(&self, path: &Path) -> Result<(), String> {
        let mut text = Vec::new();
        for user in self.all() {
            // Without quoting, an empty name or a selector's pattern that ends in `)` would be read as something else.
            let read_back = parse(&user.line(), false).ok().and_then(|mut roster| roster.pop_first());
            if read_back.is_none_or(|(_, again)| again.declaration() != user.declaration()) {
                return Err(format!("an ACL file cannot express the user '{}'", user.name.escape_ascii()));
            }
            text.extend(user.line());
            text.push(b'\n');
        }
        replace_file(path, &text).map_err(|error| error.to_string())
    }

    /// Makes the settings' `user` directives say what is in force, before they are written to a file.
    ///
    /// A default user that `requirepass` explains gets none, or a later edit of that setting would do nothing.
    pub fn declare_in(&self, settings: &Settings) {
        if self.file.is_none() {
            let is_declared = settings.declared_users().iter().any(|words| words[0] == DEFAULT);
            let implied = (!is_declared).then(|| default_user(settings));
            let users = self.all().into_iter().filter(|user| Some(&**user) != implied.as_ref());
            settings.set_declared_users(users.map(|user| user.declaration()).collect());
        }
    }
}
