//! A row of the table of settings, and how each kind of value is read.

use super::table::TABLE;
use crate::text::parse_integer;

/// Whether `CONFIG SET` may change a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutability {
    Free,
    /// Only where `enable-protected-configs` allows it.
    Protected,
    Fixed,
}

pub(super) struct Value {
    pub number: i64,
    pub text: Vec<u8>,
}

impl Value {
    pub fn of_text(text: impl Into<Vec<u8>>) -> Self {
        let text = text.into();
        Self { number: text.len() as i64, text }
    }
}

/// Reads a new text, given the current one, or says what is wrong with it.
type Parser = fn(&[u8], &[u8]) -> Result<Value, String>;

#[derive(Clone, Copy)]
enum Kind {
    Switch,
    Integer { least: i64, most: i64 },
    Size { least: i64, most: i64 },
    Choice(&'static [&'static str]),
    Text { default: &'static str, parse: Parser },
}

#[derive(Clone, Copy)]
pub struct Setting {
    pub name: &'static str,
    pub mutability: Mutability,
    /// The value must not appear in logs.
    pub is_secret: bool,
    /// The value is a list of words, which a configuration file gives as separate arguments.
    pub is_list: bool,
    pub(super) default_number: i64,
    alias: Option<&'static str>,
    kind: Kind,
    /// Kermes lacks the feature, so any value but the default is refused with this reason.
    refusal: Option<&'static str>,
}

const fn row(name: &'static str, default_number: i64, kind: Kind) -> Setting {
    let mutability = Mutability::Free;
    Setting {
        name,
        mutability,
        is_secret: false,
        is_list: false,
        default_number,
        alias: None,
        kind,
        refusal: None,
    }
}

pub(super) const fn switch(name: &'static str, default: bool) -> Setting {
    row(name, default as i64, Kind::Switch)
}

pub(super) const fn integer(name: &'static str, default: i64, least: i64, most: i64) -> Setting {
    row(name, default, Kind::Integer { least, most })
}

pub(super) const fn size(name: &'static str, default: i64, least: i64, most: i64) -> Setting {
    row(name, default, Kind::Size { least, most })
}

pub(super) const fn choice(name: &'static str, default: usize, choices: &'static [&'static str]) -> Setting {
    row(name, default as i64, Kind::Choice(choices))
}

pub(super) const fn text(name: &'static str, default: &'static str) -> Setting {
    parsed(name, default, |text, _| Ok(Value::of_text(text)))
}

pub(super) const fn parsed(name: &'static str, default: &'static str, parse: Parser) -> Setting {
    row(name, default.len() as i64, Kind::Text { default, parse })
}

impl Setting {
    pub fn all() -> &'static [Self] {
        static ALL: &[Setting] = TABLE;
        ALL
    }

    pub(super) const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub(super) const fn fixed(self) -> Self {
        Self { mutability: Mutability::Fixed, ..self }
    }

    pub(super) const fn protected(self) -> Self {
        Self { mutability: Mutability::Protected, ..self }
    }

    pub(super) const fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    pub(super) const fn list(self) -> Self {
        Self { is_list: true, ..self }
    }

    pub(super) const fn number(self, default_number: i64) -> Self {
        Self { default_number, ..self }
    }

    pub(super) const fn refused(self, reason: &'static str) -> Self {
        Self { refusal: Some(reason), ..self }
    }

    /// The name, then the old name if there is one.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.alias)
    }

    pub fn default_text(&self) -> Vec<u8> {
        self.show(self.default_number)
    }

    fn show(&self, number: i64) -> Vec<u8> {
        match self.kind {
            Kind::Switch => ["no", "yes"][number as usize].into(),
            Kind::Integer { .. } | Kind::Size { .. } => number.to_string().into(),
            Kind::Choice(choices) => choices[number as usize].into(),
            Kind::Text { default, .. } => default.into(),
        }
    }

    pub(super) fn parse(&self, text: &[u8], current: &[u8]) -> Result<Value, String> {
        let position =
            |choices: &[&str]| choices.iter().position(|word| word.as_bytes().eq_ignore_ascii_case(text));
        let numeric = |number| Value { number, text: self.show(number) };
        let value = match self.kind {
            Kind::Switch => numeric(position(&["no", "yes"]).ok_or("argument must be 'yes' or 'no'")? as i64),
            Kind::Integer { least, most } => {
                let number = parse_integer(text).ok_or("argument couldn't be parsed into an integer")?;
                numeric(within(number, least, most)?)
            }
            Kind::Size { least, most } => {
                numeric(within(parse_size(text).ok_or("argument must be a memory value")?, least, most)?)
            }
            Kind::Choice(choices) => {
                let wrong = || format!("argument(s) must be one of the following: {}", choices.join(", "));
                numeric(position(choices).ok_or_else(wrong)? as i64)
            }
            Kind::Text { parse, .. } => parse(text, current)?,
        };
        match self.refusal {
            Some(reason) if value.text != self.default_text() => Err(reason.into()),
            _ => Ok(value),
        }
    }
}

pub(super) fn within(number: i64, least: i64, most: i64) -> Result<i64, String> {
    if (least..=most).contains(&number) {
        Ok(number)
    } else {
        Err(format!("argument must be between {least} and {most} inclusive"))
    }
}

/// Reads `100`, `5k` (5,000), `5kb` (5,120), and likewise `m` and `g`. A size past `i64` is taken as its maximum.
pub(super) fn parse_size(text: &[u8]) -> Option<i64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let unit: i64 = match &unit.to_ascii_lowercase()[..] {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"kb" => 1 << 10,
        b"m" => 1_000_000,
        b"mb" => 1 << 20,
        b"g" => 1_000_000_000,
        b"gb" => 1 << 30,
        _ => return None,
    };
    let count: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
    Some(i64::try_from(count).unwrap_or(i64::MAX).saturating_mul(unit))
}
