//! A user: its passwords and selectors, read from rules and written as rules.

use std::sync::{Arc, LazyLock};

use sha2::{Digest as _, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::selector::{Objection, is_one_word};
use super::{Denial, Selector};
use crate::client::Topic;
use crate::commands::Command;

pub const DEFAULT: &[u8] = b"default";

type Digest = [u8; 32];

pub(super) fn digest(password: &[u8]) -> Digest {
    Sha256::digest(password).into()
}

pub fn is_valid_name(name: &[u8]) -> bool {
    is_one_word(name)
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(clippy::struct_excessive_bools)] // They are independent facts, not the states of one thing.
pub struct User {
    pub name: Box<[u8]>,
    is_enabled: bool,
    pub(super) takes_any_password: bool,
    /// It is only shown: Kermes checks every payload.
    skips_sanitizing: bool,
    passwords: Vec<Digest>,
    /// The first is the user's own, and the rest were given in parentheses.
    pub selectors: Vec<Selector>,
    pub(super) is_unrestricted: bool,
    /// What is left to the clients of a deleted user. A new user of that name is not theirs.
    pub(super) is_deleted: bool,
}

/// Why a list of rules was refused.
#[derive(Debug)]
pub enum RuleError {
    /// The word that opened a selector which nothing closes.
    Unclosed(Vec<u8>),
    Refused(Vec<u8>, Objection),
}

impl RuleError {
    /// Without the rule, which may hold a password.
    pub fn reason(&self) -> Objection {
        match self {
            Self::Unclosed(_) => "Unmatched parenthesis in acl selector",
            Self::Refused(_, objection) => objection,
        }
    }

    /// For the client that sent the rule.
    pub fn to_reply(&self) -> crate::Error {
        let reason = self.reason();
        match self {
            Self::Unclosed(word) => crate::Error::quoting(&format!("ERR {reason} starting at '"), word, "'."),
            Self::Refused(rule, _) => {
                crate::Error::quoting("ERR Error in ACL SETUSER modifier '", rule, &format!("': {reason}"))
            }
        }
    }
}

impl User {
    /// It is switched off and may run nothing.
    pub fn new(name: &[u8], has_all_channels: bool) -> Self {
        Self {
            name: name.into(),
            is_enabled: false,
            takes_any_password: false,
            skips_sanitizing: false,
            passwords: Vec::new(),
            selectors: vec![Selector::new(has_all_channels)],
            is_unrestricted: false,
            is_deleted: false,
        }
    }

    pub(super) fn deleted(name: &[u8]) -> Self {
        Self { is_deleted: true, ..Self::new(name, false) }
    }

    /// The default user as it starts, which is also who the store's own work runs as.
    pub fn almighty() -> &'static Arc<Self> {
        static ALMIGHTY: LazyLock<Arc<User>> = LazyLock::new(|| {
            let rules = [&b"on"[..], b"nopass", b"~*", b"+@all"];
            Arc::new(User::new(DEFAULT, true).with(&rules, true).expect("the rules are right"))
        });
        &ALMIGHTY
    }

    /// With this password alone, or with any if it is empty.
    pub(super) fn requiring(mut self, password: &[u8]) -> Self {
        self.takes_any_password = password.is_empty();
        self.passwords = Vec::from_iter((!password.is_empty()).then(|| digest(password)));
        self
    }

    /// Applies rules in order. A selector may be spread over several words. New ones may start with all channels.
    pub fn with(mut self, words: &[&[u8]], has_all_channels: bool) -> Result<Self, RuleError> {
        let (mut rules, mut rest) = (Vec::new(), words);
        while let Some(first) = rest.first() {
            let closing = || rest.iter().position(|word| word.ends_with(b")"));
            let last = if first.starts_with(b"(") { closing() } else { Some(0) };
            let (rule, after) = rest.split_at(last.ok_or_else(|| RuleError::Unclosed(first.to_vec()))? + 1);
            rules.push(rule.join(&b' '));
            rest = after;
        }
        for rule in rules {
            self.apply(&rule, has_all_channels).map_err(|objection| RuleError::Refused(rule, objection))?;
        }
        self.is_unrestricted = self.selectors.iter().any(Selector::is_unrestricted);
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], has_all_channels: bool) -> Result<(), Objection> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"", _) => {}
            (b"on", _) => self.is_enabled = true,
            (b"off", _) => self.is_enabled = false,
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (b"nopass", _) => (self.takes_any_password, self.passwords) = (true, Vec::new()),
            (b"resetpass", _) => (self.takes_any_password, self.passwords) = (false, Vec::new()),
            (b"clearselectors", _) => self.selectors.truncate(1),
            (b"reset", _) => *self = Self::new(&self.name, has_all_channels),
            (_, [b'>', password @ ..]) => self.add_password(digest(password)),
            (_, [b'#', digits @ ..]) => self.add_password(parse_digest(digits)?),
            (_, [b'<', password @ ..]) => self.remove_password(digest(password))?,
            (_, [b'!', digits @ ..]) => self.remove_password(parse_digest(digits)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::new(has_all_channels);
                let mut rules = rules.split(u8::is_ascii_whitespace).filter(|rule| !rule.is_empty());
                rules.try_for_each(|rule| selector.apply(rule))?;
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, digest: Digest) {
        self.takes_any_password = false;
        if !self.passwords.contains(&digest) {
            self.passwords.push(digest);
        }
    }

    fn remove_password(&mut self, digest: Digest) -> Result<(), Objection> {
        let place = self.passwords.iter().position(|known| *known == digest);
        self.passwords
            .remove(place.ok_or("The password you are trying to remove from the user does not exist")?);
        Ok(())
    }

    /// Every password is compared in full, so the time does not depend on which bytes agree.
    pub(super) fn accepts(&self, digest: &Digest) -> bool {
        let is_known = self.passwords.iter().fold(Choice::from(0), |any, known| any | known.ct_eq(digest));
        self.is_enabled && (self.takes_any_password || is_known.into())
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_enabled && self.takes_any_password
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_enabled { "on" } else { "off" }];
        flags.extend(self.takes_any_password.then_some("nopass"));
        flags.push(if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" });
        flags
    }

    /// In hexadecimal.
    pub fn password_digests(&self) -> impl ExactSizeIterator<Item = String> {
        self.passwords.iter().map(hex::encode)
    }

    /// The name, and then the rules that make this user out of a new one.
    pub fn declaration(&self) -> Vec<Vec<u8>> {
        let mut words = vec![self.name.to_vec()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(self.password_digests().map(|digest| format!("#{digest}").into_bytes()));
        words.extend(self.selectors[0].rules());
        let enclosed = |selector: &Selector| [b"(", &selector.rules().join(&b' ')[..], b")"].concat();
        words.extend(self.selectors[1..].iter().map(enclosed));
        words
    }

    /// As in `ACL LIST` and ACL files.
    pub fn line(&self) -> Vec<u8> {
        [b"user ", &self.declaration().join(&b' ')[..]].concat()
    }

    /// Of several selectors' objections, it gives that of the one that got furthest.
    pub fn check<'a>(&self, command: &'static Command, arguments: &'a [&'a [u8]]) -> Result<(), Denial<'a>> {
        if self.is_unrestricted {
            return Ok(());
        }
        let mut furthest = Denial::Command(command);
        for selector in &self.selectors {
            match selector.check(command, arguments) {
                Ok(()) => return Ok(()),
                Err(denial) if denial.progress() > furthest.progress() => furthest = denial,
                Err(_) => {}
            }
        }
        Err(furthest)
    }

    /// Whether the command may read keys that it does not name.
    pub fn reads_every_key(&self, command: &'static Command, arguments: &[&[u8]]) -> bool {
        self.selectors.iter().any(|each| each.reads_every_key() && each.check(command, arguments).is_ok())
    }

    /// Whether it has any right to the key.
    pub fn may_know_of(&self, key: &[u8]) -> bool {
        self.selectors.iter().any(|selector| selector.may_know_of(key))
    }

    pub fn may_use_channel(&self, topic: Topic, name: &[u8]) -> bool {
        self.selectors.iter().any(|selector| selector.may_use_channel(topic, name))
    }
}

fn parse_digest(digits: &[u8]) -> Result<Digest, Objection> {
    let mut digest = Digest::default();
    if hex::decode_to_slice(digits, &mut digest).is_err() || digits.iter().any(u8::is_ascii_uppercase) {
        return Err(
            "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters",
        );
    }
    Ok(digest)
}

#[cfg(test)]
mod tests {
    use super::User;
    use crate::commands::all;

    const RULES: &str = "on off nopass resetpass reset clearselectors >secret <secret allkeys resetkeys ~a* %R~b \
        %W~b %RW~* %R~* &news allchannels resetchannels +@all -@all +@read -@dangerous +@fast -@connection +get \
        -get +select|0 -select +config -config|set +client|id -debug (+set ~c) ( ) (&*) \
        #2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b";

    #[test]
    fn damaged_rules_are_refused_or_give_a_user_that_reads_back_the_same() {
        let (mut random, rules) = (fastrand::Rng::with_seed(7), RULES.split(' ').collect::<Vec<_>>());
        let mut accepted = 0;
        for _ in 0..3000 {
            let mut words: Vec<Vec<u8>> =
                (0..random.usize(1..8)).map(|_| rules[random.usize(..rules.len())].into()).collect();
            for word in &mut words {
                let place = random.usize(..word.len());
                match random.u8(..18) {
                    0 => word.truncate(place),
                    1 => word[place] = random.u8(..),
                    2 => word.insert(place, random.choice(*b"()|@~%& \0\n\"").unwrap()),
                    _ => {}
                }
            }
            let read = |words: &[Vec<u8>], has_all_channels| {
                User::new(b"u", has_all_channels)
                    .with(&words.iter().map(Vec::as_slice).collect::<Vec<_>>(), has_all_channels)
            };
            let Ok(user) = read(&words, random.bool()) else { continue };
            accepted += 1;
            let again = read(&user.declaration()[1..], random.bool()).unwrap();
            assert_eq!(again.line(), user.line(), "{words:?}");
            assert!(!user.line().contains(&b'\n'));
            for command in all().iter().filter(|command| command.takes(2)) {
                let arguments = [command.name.as_bytes(), b"0"];
                let allows = |user: &User| user.check(command, &arguments).is_ok();
                assert_eq!(allows(&again), allows(&user), "{} after {words:?}", command.name);
            }
        }
        assert!((500..2900).contains(&accepted), "{accepted}");
    }
}
