//! The first line of a script or a library, and the flags that a script or function can declare.

use bitflags::bitflags;

use crate::text::split_arguments;
use crate::{Error, Result};

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

impl Flags {
    const WORDS: [(&str, Self); 5] = [
        ("no-writes", Self::NO_WRITES),
        ("allow-oom", Self::ALLOW_OOM),
        ("allow-stale", Self::ALLOW_STALE),
        ("no-cluster", Self::NO_CLUSTER),
        ("allow-cross-slot-keys", Self::ALLOW_CROSS_SLOT_KEYS),
    ];

    pub fn from_word(word: &[u8]) -> Option<Self> {
        Self::WORDS.into_iter().find(|(known, _)| known.as_bytes() == word).map(|(_, flag)| flag)
    }

    pub fn words(self) -> Vec<&'static str> {
        Self::WORDS.into_iter().filter(|(_, flag)| self.contains(*flag)).map(|(word, _)| word).collect()
    }
}

/// The first line and the rest. The rest keeps the line break, so that Lua counts lines as the author does.
fn split(source: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', source).map(|end| source.split_at(end))
}

/// A script's flags, if it has a shebang, and its code.
pub fn of_script(source: &[u8]) -> Result<(Option<Flags>, &[u8])> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let (line, code) = split(source).ok_or(Error::new("ERR Invalid script shebang"))?;
    let words = split_arguments(line).unwrap_or_default();
    let (engine, options) = words.split_first().ok_or(Error::new("ERR Invalid engine in script shebang"))?;
    if engine != b"#!lua" {
        return Err(Error::quoting("ERR Unexpected engine in script shebang: ", engine, ""));
    }
    let mut flags = Flags::empty();
    for option in options {
        let list = option.strip_prefix(b"flags=");
        let list = list.ok_or_else(|| Error::quoting("ERR Unknown lua shebang option: ", option, ""))?;
        for word in list.split(|&byte| byte == b',').filter(|_| !list.is_empty()) {
            let flag = Flags::from_word(word);
            flags |=
                flag.ok_or_else(|| Error::quoting("ERR Unexpected flag in script shebang: ", word, ""))?;
        }
    }
    Ok((Some(flags), code))
}

/// A library's name and its code.
pub fn of_library(source: &[u8]) -> Result<(String, &[u8])> {
    const INVALID: Error = Error::new("ERR Invalid library metadata");
    if !source.starts_with(b"#!") {
        return Err(Error::new("ERR Missing library metadata"));
    }
    let (line, code) = split(source).ok_or(INVALID)?;
    let words = split_arguments(line).unwrap_or_default();
    let (engine, options) = words.split_first().ok_or(INVALID)?;
    let mut name = None;
    for option in options {
        let value = option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let (_, value) =
            value.ok_or_else(|| Error::quoting("ERR Invalid metadata value given: ", option, ""))?;
        if name.replace(value).is_some() {
            return Err(Error::new("ERR Invalid metadata value, name argument was given multiple times"));
        }
    }
    let name = checked_name(name.ok_or(Error::new("ERR Library name was not given"))?)?;
    if !engine.eq_ignore_ascii_case(b"#!lua") {
        return Err(Error::quoting("ERR Engine '", &engine[2..], "' not found"));
    }
    Ok((name, code))
}

/// The name of a library or a function.
pub fn checked_name(name: &[u8]) -> Result<String> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(Error::new(
            "ERR Library names can only contain letters, numbers, or underscores(_) \
             and must be at least one character long",
        ));
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}
