//! The options and the reply of `SCAN` and its kin.

use crate::commands::prelude::*;
use crate::text::{glob_matches, parse_unsigned};

/// What is scanned, which decides the options that there are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Keys,
    Fields,
    Members,
}

pub fn parse_cursor(text: &[u8]) -> Result<u64> {
    parse_unsigned(text).ok_or(Error::new("ERR invalid cursor"))
}

pub struct Scan<'a> {
    pattern: Option<&'a [u8]>,
    pub count: usize,
    /// The argument of `TYPE`.
    pub kind: Option<&'a [u8]>,
    /// False after `NOVALUES`.
    pub with_values: bool,
}

/// The strings of one reply.
pub struct Page<'r> {
    reply: &'r mut Reply,
    length: usize,
}

impl Page<'_> {
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.length += 1;
        _ = self.reply.bulk(bytes);
    }
}

impl<'a> Scan<'a> {
    /// `args` stand after the cursor.
    pub fn parse(mut args: Args<'a>, subject: Subject) -> Result<Self> {
        let mut scan = Self { pattern: None, count: 10, kind: None, with_values: true };
        while let Some(option) = args.keyword() {
            match &*option {
                b"match" => scan.pattern = Some(args.bytes()?).filter(|pattern| pattern != b"*"),
                b"count" => match args.integer()? {
                    ..1 => return Err(Error::SYNTAX),
                    count => scan.count = count as usize,
                },
                b"type" if subject == Subject::Keys => scan.kind = Some(args.bytes()?),
                b"novalues" if subject == Subject::Fields => scan.with_values = false,
                b"novalues" => return Err(Error::new("ERR NOVALUES option can only be used in HSCAN")),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(scan)
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob_matches(pattern, name))
    }

    /// `fill` returns the next cursor.
    pub fn reply(reply: &mut Reply, fill: impl FnOnce(&mut Page) -> u64) -> Result<()> {
        let start = reply.len();
        let mut page = Page { reply, length: 0 };
        let (cursor, length) = (fill(&mut page), page.length);
        let end = reply.len();
        reply.array(2)?;
        reply.bulk_integer(cursor)?;
        reply.array(length)?;
        // The heading is known last and goes first.
        let heading = reply.len() - end;
        reply.buffer()[start..].rotate_right(heading);
        Ok(())
    }

    /// The reply for a missing key, whose options Redis does not look at.
    pub fn reply_nothing(reply: &mut Reply) -> Result<()> {
        Self::reply(reply, |_| 0)
    }
}
