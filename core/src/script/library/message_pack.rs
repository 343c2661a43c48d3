//! The `cmsgpack` library. Like Redis's, it knows neither the binary nor the extension types of the format.

use super::{Keys, json, read_only};
use crate::script::lua::{Done, Error, Result, Slot, Stack, Value, truncate};

/// Deeper tables are packed as nil, which is also what ends a cycle.
const NESTING_LIMIT: usize = 16;

const NIL: u8 = 0xC0;
const FALSE: u8 = 0xC2;
const TRUE: u8 = 0xC3;
const FLOAT: u8 = 0xCA;
const DOUBLE: u8 = 0xCB;
/// Each of these is followed by the tags for twice the width.
const UNSIGNED_8: u8 = 0xCC;
const SIGNED_8: u8 = 0xD0;
const STRING_8: u8 = 0xD9;
const ARRAY_16: u8 = 0xDC;
const MAP_16: u8 = 0xDE;
/// These hold a small length in their low bits.
const SHORT_MAP: u8 = 0x80;
const SHORT_ARRAY: u8 = 0x90;
const SHORT_STRING: u8 = 0xA0;

pub fn open(stack: &mut Stack) -> Result<Slot> {
    let library = stack.push_library(&[
        ("pack", pack),
        ("unpack", |stack| unpack(stack, 0, 0)),
        ("unpack_one", |stack| unpack(stack, 1, stack.optional_integer(2)?.unwrap_or(0))),
        ("unpack_limit", |stack| {
            unpack(stack, stack.integer_argument(2)?, stack.optional_integer(3)?.unwrap_or(0))
        }),
    ])?;
    stack.put(library, "_NAME", Value::String(b"cmsgpack"))?;
    stack.put(library, "_VERSION", Value::String(b"lua-cmsgpack 0.4.0"))?;
    Ok(library)
}

fn pack(stack: &mut Stack) -> Result<Done> {
    if stack.argument_count() == 0 {
        return Err(Error::argument(0, "MessagePack pack needs input."));
    }
    let mut packer = Packer(Vec::new());
    for slot in 1..=stack.argument_count() {
        packer.value(stack, slot, 0)?;
    }
    stack.give(Value::String(&packer.0))
}

struct Packer(Vec<u8>);

impl Packer {
    fn tagged(&mut self, tag: u8, bits: u64, width: usize) {
        self.0.push(tag);
        self.0.extend(&bits.to_be_bytes()[8 - width..]);
    }

    /// Writes `bits` in the narrowest width that holds `significant` of them, from `narrowest` bytes up.
    fn widening(&mut self, first_tag: u8, narrowest: usize, bits: u64, significant: u32) {
        let width = (significant.div_ceil(8) as usize).next_power_of_two().max(narrowest);
        self.tagged(first_tag + (width / narrowest).ilog2() as u8, bits, width);
    }

    fn length(&mut self, length: usize, short_tag: u8, long_tag: u8) {
        let (short_limit, narrowest) = if short_tag == SHORT_STRING { (32, 1) } else { (16, 2) };
        if length < short_limit {
            self.0.push(short_tag | length as u8);
        } else {
            self.widening(long_tag, narrowest, length as u64, length.ilog2() + 1);
        }
    }

    fn number(&mut self, number: f64) {
        match truncate(number) {
            integer if integer as f64 != number && f64::from(number as f32) == number => {
                self.tagged(FLOAT, (number as f32).to_bits().into(), 4);
            }
            integer if integer as f64 != number => self.tagged(DOUBLE, number.to_bits(), 8),
            integer @ -32..=127 => self.0.push(integer as u8),
            integer @ 0.. => self.widening(UNSIGNED_8, 1, integer as u64, 64 - integer.leading_zeros()),
            integer => self.widening(SIGNED_8, 1, integer as u64, 65 - integer.leading_ones()),
        }
    }

    fn value(&mut self, stack: &mut Stack, slot: Slot, depth: usize) -> Result<()> {
        match stack.get(slot) {
            Value::Boolean(truth) => self.0.push(if truth { TRUE } else { FALSE }),
            Value::Number(number) => self.number(number),
            Value::String(bytes) => {
                self.length(bytes.len(), SHORT_STRING, STRING_8);
                self.0.extend(bytes);
            }
            Value::Table if depth < NESTING_LIMIT => {
                let above = stack.top() + 1;
                self.table(stack, slot, depth + 1)?;
                stack.pop_from(above);
            }
            _ => self.0.push(NIL),
        }
        stack.afford(self.0.len())
    }

    fn table(&mut self, stack: &mut Stack, table: Slot, depth: usize) -> Result<()> {
        let table = read_only::contents(stack, table)?;
        let keys = Keys::of(stack, table)?;
        let length = if json::is_marked_as_array(stack, table)? {
            stack.length(table)
        } else if keys.highest == Some(keys.count) {
            keys.count
        } else {
            self.length(keys.count, SHORT_MAP, MAP_16);
            return stack.for_each_pair(table, &mut |stack, key, value| {
                self.value(stack, key, depth)?;
                self.value(stack, value, depth)
            });
        };
        self.length(length, SHORT_ARRAY, ARRAY_16);
        for index in 1..=length as i32 {
            let item = stack.push_item(table, index)?;
            self.value(stack, item, depth)?;
            stack.pop(1);
        }
        Ok(())
    }
}

/// Gives up to `limit` values from `offset`, after the offset of the next one (-1 at the end). With neither a
/// limit nor an offset it gives all the values, and nothing else.
fn unpack(stack: &mut Stack, limit: i32, offset: i32) -> Result<Done> {
    let input = stack.string_argument(1)?;
    let length = input.len();
    if limit < 0 || offset < 0 {
        return Err(Error::located(format!(
            "Invalid request to unpack with offset of {offset} and limit of {length}."
        )));
    }
    let Some(rest) = input.get(offset as usize..) else {
        return Err(Error::located(format!("Start offset {offset} greater than input length {length}.")));
    };
    let everything = limit == 0 && offset == 0;
    let mut unpacker = Unpacker(rest);
    // The offset comes first but is known last, so the values wait in a table.
    let values = stack.push_table(0, 0)?;
    let mut count = 0;
    while !unpacker.0.is_empty() && (everything || count < limit) {
        unpacker.value(stack)?;
        count += 1;
        stack.set_item(values, count)?;
    }
    stack.reserve(count + 1).map_err(|_| {
        Error::located(
            "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)",
        )
    })?;
    stack.push(Value::Number(if unpacker.0.is_empty() {
        -1.0
    } else {
        (length - unpacker.0.len()) as f64
    }))?;
    for index in 1..=count {
        stack.push_item(values, index)?;
    }
    Ok(Done::Values(count + i32::from(!everything)))
}

struct Unpacker<'a>(&'a [u8]);

impl<'a> Unpacker<'a> {
    fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        self.0.split_off(..length as usize).ok_or(Error::located("Missing bytes in input."))
    }

    fn unsigned(&mut self, width: u64) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    fn value(&mut self, stack: &mut Stack) -> Result<Slot> {
        let tag = self.take(1)?[0];
        let value = match tag {
            0x00..=0x7F | 0xE0.. => Value::Number((tag as i8).into()),
            SHORT_MAP..SHORT_ARRAY => return self.table(stack, (tag - SHORT_MAP).into(), true),
            SHORT_ARRAY..SHORT_STRING => return self.table(stack, (tag - SHORT_ARRAY).into(), false),
            SHORT_STRING..NIL => Value::String(self.take((tag - SHORT_STRING).into())?),
            NIL => Value::Nil,
            FALSE | TRUE => Value::Boolean(tag == TRUE),
            FLOAT => Value::Number(f32::from_bits(self.unsigned(4)? as u32).into()),
            DOUBLE => Value::Number(f64::from_bits(self.unsigned(8)?)),
            // Redis reads the widest unsigned integers as signed.
            UNSIGNED_8..SIGNED_8 => Value::Number(self.unsigned(1 << (tag - UNSIGNED_8))? as i64 as f64),
            SIGNED_8..=0xD3 => {
                let width = 1 << (tag - SIGNED_8);
                let unused = 64 - 8 * width;
                Value::Number(((self.unsigned(width)? << unused) as i64 >> unused) as f64)
            }
            STRING_8..ARRAY_16 => {
                let length = self.unsigned(1 << (tag - STRING_8))?;
                Value::String(self.take(length)?)
            }
            ARRAY_16..=0xDF => {
                let length = self.unsigned(2 << (tag & 1))?;
                return self.table(stack, length, tag >= MAP_16);
            }
            _ => return Err(Error::located("Bad data format in input.")),
        };
        stack.push(value)
    }

    /// The table is not sized in advance: the length is only a claim, and the order of `pairs` depends on growth.
    fn table(&mut self, stack: &mut Stack, length: u64, is_map: bool) -> Result<Slot> {
        stack.descend()?;
        let table = stack.push_table(0, 0)?;
        for index in 1..=length {
            self.value(stack)?;
            if is_map {
                self.value(stack)?;
                stack.set_pair(table)?;
            } else {
                stack.set_item(table, index as i32)?;
            }
        }
        Ok(table)
    }
}
