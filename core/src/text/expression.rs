//! POSIX extended regular expressions over bytes, with the extensions and the error texts that Redis has.
//!
//! An expression is rewritten for the `regex` crate, which searches in linear time. Every literal goes out as
//! `\xNN`, so nothing that is ordinary in POSIX can mean something there.

use std::fmt::Write;

use regex::bytes::{Regex, RegexBuilder};

const MOST_REPEATS: u32 = 255;
const CLASSES: [&str; 12] = [
    "alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper",
    "xdigit",
];

/// Why an expression is refused.
#[derive(Debug, PartialEq, Eq)]
pub enum ExpressionError {
    Invalid(&'static str),
    Backreference,
}

use ExpressionError::{Backreference, Invalid};

type Result<T = ()> = std::result::Result<T, ExpressionError>;

/// A compiled regular expression.
pub struct Expression(Regex);

impl Expression {
    /// `most_bytes` bounds its compiled form, and again the cache that searching builds.
    pub fn new(pattern: &[u8], ignore_case: bool, most_bytes: usize) -> Result<Self> {
        let rewritten = Rewriter { rest: pattern, ..Rewriter::default() }.rewrite()?;
        let mut builder = RegexBuilder::new(&rewritten);
        builder.unicode(false).dot_matches_new_line(true).case_insensitive(ignore_case);
        builder.line_terminator(0).size_limit(most_bytes).dfa_size_limit(most_bytes);
        // What is left to fail is the library's bound on size or nesting.
        builder.build().map(Self).map_err(|_| Invalid("Out of memory"))
    }

    /// Whether it matches anywhere in `text`.
    pub fn matches(&self, text: &[u8]) -> bool {
        self.0.is_match(text)
    }
}

#[derive(Default)]
struct Rewriter<'a> {
    rest: &'a [u8],
    output: String,
    /// What `switches` was outside each open group.
    open: Vec<usize>,
    /// How many `(?i)` the innermost group has had. Each becomes a group around all the rest of it.
    switches: usize,
    groups: u32,
    greatest_backreference: Option<u32>,
}

impl Rewriter<'_> {
    fn rewrite(mut self) -> Result<String> {
        // A repetition with nothing before it repeats the empty string.
        let mut has_atom = false;
        while let Some(byte) = self.next() {
            if matches!(byte, b'*' | b'+' | b'?' | b'{') {
                self.output.push_str(if has_atom { "" } else { "(?:)" });
                self.repetition(byte)?;
                has_atom = true;
            } else {
                has_atom = self.atom(byte)?;
            }
        }
        match self.greatest_backreference {
            _ if !self.open.is_empty() => Err(Invalid("Missing ')'")),
            Some(group) if group > self.groups => Err(Invalid("Invalid back reference")),
            Some(_) => Err(Backreference),
            None => Ok(self.output + &")".repeat(self.switches)),
        }
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn skip(&mut self, prefix: &[u8]) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Reads up to and past `end`, and returns what came before it.
    fn until(&mut self, end: &[u8]) -> Option<Vec<u8>> {
        let (before, rest) = self.rest.split_at(memchr::memmem::find(self.rest, end)?);
        self.rest = &rest[end.len()..];
        Some(before.to_vec())
    }

    /// Reads at most `most` digits.
    fn number(&mut self, radix: u32, most: usize) -> Option<u32> {
        let digits = self.rest.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        let add = |(len, number): (usize, u32), digit| {
            (len + 1, number.saturating_mul(radix).saturating_add(digit))
        };
        let (len, number) = digits.fold((0, 0), add);
        self.rest = &self.rest[len..];
        (len > 0).then_some(number)
    }

    fn push(&mut self, text: std::fmt::Arguments) {
        self.output.write_fmt(text).expect("a string takes every write");
    }

    fn literal(&mut self, byte: u8) {
        self.push(format_args!(r"\x{byte:02x}"));
    }

    /// Says whether a repetition that follows has something to repeat.
    fn atom(&mut self, byte: u8) -> Result<bool> {
        match byte {
            b'(' => return self.group().map(|()| false),
            b'|' | b'.' | b'^' => self.output.push(byte.into()),
            // Redis's library takes any NUL for the end of the text, so NUL is the line terminator here.
            b'$' => self.output.push_str("(?m:$)"),
            b')' if let Some(outer) = self.open.pop() => {
                self.output += &")".repeat(1 + std::mem::replace(&mut self.switches, outer));
            }
            b'[' => self.bracket()?,
            b'\\' if self.skip(b"Q") => {
                let quoted = self.until(br"\E").unwrap_or_else(|| std::mem::take(&mut self.rest).to_vec());
                for &byte in &quoted {
                    self.literal(byte);
                }
                return Ok(!quoted.is_empty());
            }
            b'\\' => self.escape()?,
            _ => self.literal(byte),
        }
        Ok(byte != b'|')
    }

    fn repetition(&mut self, operator: u8) -> Result {
        if operator == b'{' {
            self.bounds()?;
        } else {
            self.output.push(operator.into());
        }
        if matches!(self.rest.first(), Some(b'*' | b'+')) {
            return Err(Invalid("Invalid use of repetition operators"));
        }
        // A lazy repetition matches the same texts as a greedy one.
        self.skip(b"?");
        Ok(())
    }

    fn bounds(&mut self) -> Result {
        let malformed = Err(Invalid("Invalid contents of {}"));
        let least = self.number(10, usize::MAX);
        let is_range = self.skip(b",");
        let most = if is_range { self.number(10, usize::MAX) } else { least };
        if most.is_some() && least > most {
            return malformed;
        }
        if least.max(most) > Some(MOST_REPEATS) {
            return Err(Invalid("Maximum repetition in {} larger than 255"));
        }
        if self.next().ok_or(Invalid("Missing '}'"))? != b'}' || (least.is_none() && !is_range) {
            return malformed;
        }
        match (least.unwrap_or(0), most) {
            (least, Some(most)) => self.push(format_args!("{{{least},{most}}}")),
            (least, None) => self.push(format_args!("{{{least},}}")),
        }
        Ok(())
    }

    fn group(&mut self) -> Result {
        if self.skip(b"?#") {
            return self.until(b")").map(drop).ok_or(Invalid("Invalid regexp"));
        }
        let (mut case, mut negated, mut end) = ("", false, b':');
        if self.skip(b"?") {
            end = loop {
                match self.next() {
                    Some(b'i') => case = if negated { "-i" } else { "i" },
                    Some(b'-') => negated = true,
                    // These choose among matches, and only whether there is one matters.
                    Some(b'r' | b'U') => {}
                    Some(end @ (b':' | b')')) => break end,
                    _ => return Err(Invalid("Invalid regexp")),
                }
            };
        } else {
            self.groups += 1;
        }
        self.push(format_args!("(?{case}:"));
        if end == b':' {
            self.open.push(std::mem::take(&mut self.switches));
        } else {
            self.switches += 1;
        }
        Ok(())
    }

    fn escape(&mut self) -> Result {
        match self.next().ok_or(Invalid("Trailing backslash"))? {
            byte @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'<' | b'>' | b'a' | b'f' | b'n' | b'r'
            | b't') => {
                self.push(format_args!(r"\{}", char::from(byte)));
            }
            // For Redis, both ends of the text are always boundaries.
            b'b' => self.output.push_str(r"(?:\b|^|$)"),
            b'B' => self.output.push_str(r"\B"),
            b'e' => self.literal(0x1b),
            b'x' => {
                let braced = self.skip(b"{");
                let code = self.number(16, if braced { usize::MAX } else { 2 }).unwrap_or(0);
                if braced && !self.skip(b"}") {
                    return Err(Invalid("Missing '}'"));
                }
                match u8::try_from(code) {
                    Ok(byte) => self.literal(byte),
                    Err(_) => self.output.push_str(r"[^\x00-\xff]"),
                }
            }
            digit @ b'0'..=b'9' => {
                self.greatest_backreference = self.greatest_backreference.max(Some((digit - b'0').into()));
            }
            byte => self.literal(byte),
        }
        Ok(())
    }

    /// In brackets a backslash is ordinary, and so are `]` at the start and `-` at either end.
    fn bracket(&mut self) -> Result {
        let opening = if self.skip(b"^") { "[^" } else { "[" };
        self.output.push_str(opening);
        let start = self.rest.len();
        loop {
            let is_first = self.rest.len() == start;
            match *self.rest {
                [] => return Err(Invalid("Missing ']'")),
                [b']', ..] if !is_first => break,
                [low, b'-', high, ..] if high != b']' && low <= high => {
                    self.push(format_args!(r"\x{low:02x}-\x{high:02x}"));
                    self.rest = &self.rest[3..];
                }
                [_, b'-', high, ..] if high != b']' => return Err(Invalid("Invalid character range")),
                [b'-', after, ..] if !is_first && after != b']' => {
                    return Err(Invalid("Invalid character range"));
                }
                [b'[', b'.' | b'=', ..] => return Err(Invalid("Unknown collating element")),
                [b'[', b':', ..] => {
                    self.rest = &self.rest[2..];
                    let name = self.until(b":]");
                    let class = CLASSES.iter().find(|class| Some(class.as_bytes()) == name.as_deref());
                    self.push(format_args!("[:{}:]", class.ok_or(Invalid("Unknown character class name"))?));
                }
                [byte, ..] => {
                    self.literal(byte);
                    self.next();
                }
            }
        }
        self.next();
        self.output.push(']');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{Backreference, Expression, Invalid};

    #[test]
    fn expressions_mean_what_they_do_in_redis() {
        for (pattern, matching, other) in [
            (r"^\d{2,3}$", "123", "123\n"),
            ("a.b", "a\nb", "ab"),
            ("^a$", "a\0b", "b\0a"),
            (r"[\d]", r"\", "1"),
            ("[]a&&b-]", "&", "c"),
            ("[^[:alpha:]]", "a1", "aB"),
            ("*a)", "a)", "a"),
            ("a(?i)b|c", "aC", "c"),
            ("^(?i:a|b){,2}c$", "ABc", "ABC"),
            (r"\<\Qa.\E+\x21", " a..!", "ba.!"),
        ] {
            let expression = Expression::new(pattern.as_bytes(), false, 1 << 20).unwrap();
            assert!(
                expression.matches(matching.as_bytes()) && !expression.matches(other.as_bytes()),
                "{pattern}"
            );
        }
    }

    #[test]
    fn malformed_and_enormous_expressions_are_refused() {
        for (pattern, error) in [
            ("(a", Invalid("Missing ')'")),
            ("[]", Invalid("Missing ']'")),
            ("a**", Invalid("Invalid use of repetition operators")),
            ("a{2,1}", Invalid("Invalid contents of {}")),
            (r"(a)\2", Invalid("Invalid back reference")),
            (r"(a)\1", Backreference),
            ("a{255}{255}{255}{255}", Invalid("Out of memory")),
            (&format!("{}{}", "(".repeat(1000), ")".repeat(1000)), Invalid("Out of memory")),
        ] {
            assert_eq!(Expression::new(pattern.as_bytes(), false, 1 << 20).err(), Some(error), "{pattern}");
        }
    }
}
