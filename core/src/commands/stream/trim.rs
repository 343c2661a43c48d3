//! `XTRIM`, and its options, which `XADD` takes too.

use super::OpenStream;
use super::arguments::{parse_id, parse_references, references_option, unlimited_if_zero};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{References, StreamId, Threshold, Trim};

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<i64>,
    references: Option<References>,
}

impl TrimOptions {
    /// Takes the option that `keyword` starts, and says whether it is one of these.
    pub fn accept(&mut self, keyword: &[u8], args: &mut Args) -> Result<bool> {
        match keyword {
            b"maxlen" | b"minid" if args.peek().is_some() => {
                if self.threshold.is_some() {
                    return Err(Error::new(
                        "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                    ));
                }
                if let [sign @ (b"~" | b"="), _, ..] = *args.rest() {
                    self.approximate = sign == b"~";
                    args.next();
                }
                self.threshold = Some(if keyword == b"minid" {
                    Threshold::MinId(parse_id(args.bytes()?)?)
                } else {
                    let length = args.integer()?.try_into();
                    Threshold::MaxLength(
                        length.map_err(|_| Error::new("ERR The MAXLEN argument must be >= 0."))?,
                    )
                });
            }
            b"limit" if args.peek().is_some() => {
                let limit @ 0.. = args.integer()? else {
                    return Err(Error::new("ERR The LIMIT argument must be >= 0."));
                };
                self.limit = Some(limit);
            }
            _ if self.references.is_some() => return Ok(false),
            _ => {
                self.references = parse_references(keyword);
                return Ok(self.references.is_some());
            }
        }
        Ok(true)
    }

    /// What the options ask for, which may be nothing unless `is_required`.
    pub fn finish(&self, cx: &Context, is_required: bool) -> Result<Option<Trimming>> {
        if self.threshold.is_none() && self.limit > Some(0) {
            return Err(Error::new(
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
            ));
        }
        if self.threshold.is_none() && is_required {
            return Err(Error::new("ERR syntax error, XTRIM must be called with a trimming strategy"));
        }
        let limit = match (self.limit, self.approximate) {
            // Redis sends a replica an exact trim, but leaves the limit in.
            _ if cx.changes.is_replaying() => usize::MAX,
            (Some(limit), true) => unlimited_if_zero(limit),
            (Some(_), false) => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                ));
            }
            (None, true) => match cx.settings().stream_node_max_entries() {
                0 => 10_000,
                entries => 100 * entries.min(10_000),
            },
            (None, false) => usize::MAX,
        };
        let trim = self.threshold.map(|threshold| Trim { threshold, approximate: self.approximate, limit });
        Ok(trim.map(|trim| Trimming { trim, references: self.references.unwrap_or_default() }))
    }
}

pub struct Trimming {
    trim: Trim,
    references: References,
}

impl Trimming {
    /// Returns the number of entries removed. It is logged by where it stopped, which does not depend on nodes.
    pub fn apply(&self, stream: &mut OpenStream, key: &[u8]) -> usize {
        let trimmed = stream.trim(self.trim, self.references);
        if trimmed.count > 0 {
            stream.changed_for(Audience::Watchers);
            stream.notify(Class::STREAM, "xtrim");
            if stream.changes().is_logging() {
                let least = trimmed.through.next().map(StreamId::text);
                let [strategy, threshold]: [&[u8]; 2] =
                    least.as_deref().map_or([b"MAXLEN", b"0"], |id| [b"MINID", id]);
                match references_option(self.references) {
                    Some(option) => stream.log_as(&[b"XTRIM", key, strategy, threshold, option]),
                    None => stream.log_as(&[b"XTRIM", key, strategy, threshold]),
                }
            }
        }
        trimmed.count
    }
}

pub fn xtrim(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, mut options) = (args.bytes()?, TrimOptions::default());
    while let Some(keyword) = args.keyword() {
        if !options.accept(&keyword, &mut args)? {
            return Err(Error::SYNTAX);
        }
    }
    let trimming = options.finish(cx, true)?;
    reply.integer(
        trimming
            .zip(cx.write::<Stream>(key)?)
            .map_or(0, |(trimming, mut stream)| trimming.apply(&mut stream, key)),
    )
}
