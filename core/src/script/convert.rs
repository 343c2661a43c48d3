//! Replies as Lua values, and Lua values as replies.

use super::library::read_only;
use super::lua::{self, Slot, Stack, Value, truncate};
use crate::Error;
use crate::reply::{Item, Protocol, Reader, Reply};

/// The deepest table that a reply can hold, which is also what ends a cycle.
const NESTING_LIMIT: usize = 1000;

/// Tables that share their parts can stand for a reply far larger than the memory that they take.
const REPLY_LIMIT: usize = 1 << 30;

/// Pushes the next whole reply.
pub fn push_reply(stack: &mut Stack, reader: &mut Reader, protocol: Protocol) -> lua::Result<Slot> {
    match reader.next().unwrap_or(Item::Null) {
        Item::Null if protocol == Protocol::Resp2 => stack.push(Value::Boolean(false)),
        Item::Null => stack.push(Value::Nil),
        Item::Integer(integer) => stack.push(Value::Number(integer as f64)),
        Item::Boolean(truth) => stack.push(Value::Boolean(truth)),
        Item::Bulk(bytes) => stack.push(Value::String(bytes)),
        Item::Status(text) => push_tagged(stack, "ok", Value::String(text)),
        Item::Error(text) => push_command_error(stack, text),
        Item::Double(number) => push_tagged(stack, "double", Value::Number(number)),
        Item::BigNumber(digits) => push_tagged(stack, "big_number", Value::String(digits)),
        Item::Verbatim { format, text } => {
            let outer = stack.push_table(0, 1)?;
            let inner = push_tagged(stack, "string", Value::String(text))?;
            stack.put(inner, "format", Value::String(format))?;
            stack.set_field(outer, "verbatim_string").map(|()| outer)
        }
        Item::Array(length) | Item::Push(length) => {
            let array = stack.push_table(length, 0)?;
            for index in 1..=length as i32 {
                push_reply(stack, reader, protocol)?;
                stack.set_item(array, index)?;
            }
            Ok(array)
        }
        item @ (Item::Map(length) | Item::Set(length)) => {
            let is_map = matches!(item, Item::Map(_));
            let outer = stack.push_table(0, 1)?;
            let inner = stack.push_table(0, 0)?;
            for _ in 0..length {
                push_reply(stack, reader, protocol)?;
                if is_map { push_reply(stack, reader, protocol) } else { stack.push(Value::Boolean(true)) }?;
                stack.set_pair(inner)?;
            }
            stack.set_field(outer, if is_map { "map" } else { "set" }).map(|()| outer)
        }
    }
}

/// Pushes a table whose one field tells which type of reply it stands for.
pub fn push_tagged(stack: &mut Stack, tag: &str, value: Value) -> lua::Result<Slot> {
    let table = stack.push_table(0, 1)?;
    stack.put(table, tag, value).map(|()| table)
}

/// Pushes the error of a command, with the second field that it has in Redis.
pub fn push_command_error(stack: &mut Stack, text: &[u8]) -> lua::Result<Slot> {
    let table = push_tagged(stack, "err", Value::String(text))?;
    stack.put(table, "ignore_error_stats_update", Value::Boolean(true)).map(|()| table)
}

/// What Redis keeps of a text that goes on one line: it ends at a NUL, and line breaks become spaces.
pub fn one_line(text: &[u8]) -> Vec<u8> {
    without_breaks(text.split(|&byte| byte == 0).next().unwrap_or_default())
}

fn without_breaks(text: &[u8]) -> Vec<u8> {
    text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }).collect()
}

/// Writes the value in `slot`. `protocol` is the script's own, which decides what its booleans mean.
#[inline]
pub fn write_reply(
    stack: &mut Stack,
    slot: Slot,
    protocol: Protocol,
    reply: &mut Reply,
) -> crate::Result<()> {
    let start = reply.len();
    let mut writer = Writer { reply, protocol, end: start + REPLY_LIMIT, failure: None };
    if writer.value(stack, slot, 0).is_err() {
        writer.reply.truncate(start);
        return Err(Error::new("ERR the script's reply is too large"));
    }
    writer.failure.map_or(Ok(()), Err)
}

struct Writer<'a> {
    reply: &'a mut Reply,
    protocol: Protocol,
    /// The length that `reply` may reach.
    end: usize,
    /// The error, if that is the whole reply.
    failure: Option<Error>,
}

/// Writing to a reply cannot fail, so its results are dropped.
impl Writer<'_> {
    fn value(&mut self, stack: &mut Stack, slot: Slot, depth: usize) -> lua::Result<()> {
        _ = match stack.get(slot) {
            Value::String(bytes) => self.reply.bulk(bytes),
            Value::Number(number) => self.reply.integer(truncate(number)),
            Value::Boolean(truth) if self.protocol == Protocol::Resp3 => self.reply.boolean(truth),
            Value::Boolean(true) => self.reply.integer(1),
            Value::Table if depth < NESTING_LIMIT && stack.descend().is_ok() => {
                let above = stack.top() + 1;
                self.table(stack, slot, depth + 1)?;
                stack.pop_from(above);
                Ok(())
            }
            Value::Table => self.reply.error(&Error::new("ERR reached lua stack limit")),
            _ => self.reply.null(),
        };
        if self.reply.len() > self.end { Err(lua::Error::OutOfMemory) } else { Ok(()) }
    }

    fn table(&mut self, stack: &mut Stack, table: Slot, depth: usize) -> lua::Result<()> {
        let table = read_only::contents(stack, table)?;
        if self.scalar(stack, table, depth)? || self.unordered(stack, table, depth)? {
            return Ok(());
        }
        // An array ends at its first nil, wherever Lua's length operator would put the end.
        let mut length = 0;
        while let item = stack.push_item(table, length + 1)?
            && stack.get(item) != Value::Nil
        {
            stack.pop(1);
            length += 1;
        }
        _ = self.reply.array(length as usize);
        for index in 1..=length {
            let item = stack.push_item(table, index)?;
            self.value(stack, item, depth)?;
            stack.pop(1);
        }
        Ok(())
    }

    /// Writes a table that stands for an error, a status or one of RESP3's scalars, and tells whether it does.
    #[inline(never)]
    fn scalar(&mut self, stack: &mut Stack, table: Slot, depth: usize) -> lua::Result<bool> {
        for tag in ["err", "ok", "double", "big_number", "verbatim_string"] {
            let field = stack.push_field(table, tag)?;
            _ = match (stack.get(field), tag) {
                (Value::String(text), "err") if depth == 1 => {
                    self.failure = Some(Error::from_text(one_line(text)));
                    Ok(())
                }
                (Value::String(text), "err") => self.reply.error(&Error::from_text(one_line(text))),
                (Value::String(text), "ok") => self.reply.status(one_line(text)),
                (Value::Number(number), "double") => self.reply.double(number),
                (Value::String(digits), "big_number") => self.reply.big_number(&without_breaks(digits)),
                (Value::Table, "verbatim_string") => return self.verbatim(stack, field),
                _ => {
                    stack.pop(1);
                    continue;
                }
            };
            return Ok(true);
        }
        Ok(false)
    }

    fn verbatim(&mut self, stack: &mut Stack, fields: Slot) -> lua::Result<bool> {
        let (format, text) = (stack.push_field(fields, "format")?, stack.push_field(fields, "string")?);
        let (Value::String(format), Value::String(text)) = (stack.get(format), stack.get(text)) else {
            stack.pop_from(fields);
            return Ok(false);
        };
        let format = one_line(format);
        _ = self.reply.verbatim(std::array::from_fn(|at| format.get(at).copied().unwrap_or(b' ')), text);
        Ok(true)
    }

    /// Writes a table that stands for a map or a set, and tells whether it does.
    fn unordered(&mut self, stack: &mut Stack, table: Slot, depth: usize) -> lua::Result<bool> {
        for (tag, is_map) in [("map", true), ("set", false)] {
            let field = stack.push_field(table, tag)?;
            if stack.get(field) == Value::Table {
                let pairs = read_only::contents(stack, field)?;
                let mut count = 0;
                stack.for_each_pair(pairs, &mut |_, _, _| {
                    count += 1;
                    Ok(())
                })?;
                _ = if is_map { self.reply.map(count) } else { self.reply.set(count) };
                stack.for_each_pair(pairs, &mut |stack, key, value| {
                    self.value(stack, key, depth)?;
                    if is_map { self.value(stack, value, depth) } else { Ok(()) }
                })?;
                return Ok(true);
            }
            stack.pop(1);
        }
        Ok(false)
    }
}
