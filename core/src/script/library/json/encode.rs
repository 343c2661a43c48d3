//! `cjson.encode`.

use super::{AS_NULL, OFF, Setting, begin, is_marked_as_array};
use crate::script::library::{Keys, read_only};
use crate::script::lua::{Done, Error, Result, Slot, Stack, Value};

pub fn encode(stack: &mut Stack) -> Result<Done> {
    let options = begin(stack)?;
    let mut encoder = Encoder {
        json: Vec::with_capacity(128),
        options,
        depth_limit: Setting::EncodeDepth.get(stack, options)?,
        precision: Setting::Precision.get(stack, options)?,
    };
    encoder.value(stack, 1, 0)?;
    stack.give(Value::String(&encoder.json))
}

fn cannot_serialise(value: Value, reason: &str) -> Error {
    Error::located(format!("Cannot serialise {}: {reason}", value.type_name()))
}

struct Encoder {
    json: Vec<u8>,
    options: Slot,
    depth_limit: i32,
    precision: i32,
}

impl Encoder {
    fn value(&mut self, stack: &mut Stack, slot: Slot, depth: i32) -> Result<()> {
        match stack.get(slot) {
            Value::Nil | Value::Null => self.json.extend(b"null"),
            Value::Boolean(truth) => self.json.extend(if truth { &b"true"[..] } else { b"false" }),
            Value::Number(number) => self.number(stack, number)?,
            Value::String(bytes) => self.string(bytes),
            Value::Table => self.table(stack, slot, depth + 1)?,
            other => return Err(cannot_serialise(other, "type not supported")),
        }
        stack.afford(self.json.len())
    }

    fn table(&mut self, stack: &mut Stack, table: Slot, depth: i32) -> Result<()> {
        if depth > self.depth_limit || stack.descend().is_err() {
            return Err(too_deep(depth));
        }
        let above = stack.top() + 1;
        let table = read_only::contents(stack, table)?;
        let length = self.array_length(stack, table)?;
        let [open, close] = if length.is_some() { *b"[]" } else { *b"{}" };
        self.json.push(open);
        if let Some(length) = length {
            for index in 1..=length {
                let item = stack.push_item(table, index)?;
                self.value(stack, item, depth)?;
                stack.pop(1);
                self.json.push(b',');
            }
        } else {
            stack.for_each_pair(table, &mut |stack, key, value| {
                self.key(stack, key)?;
                self.value(stack, value, depth)?;
                self.json.push(b',');
                Ok(())
            })?;
        }
        self.json.pop_if(|last| *last == b',');
        self.json.push(close);
        stack.pop_from(above);
        Ok(())
    }

    fn array_length(&self, stack: &mut Stack, table: Slot) -> Result<Option<i32>> {
        if is_marked_as_array(stack, table)? {
            return Ok(Some(stack.length(table) as i32));
        }
        let Keys { count, highest: Some(highest @ 1..) } = Keys::of(stack, table)? else { return Ok(None) };
        if highest > count {
            let ratio = Setting::SparseRatio.get(stack, self.options)? as usize;
            let safe = Setting::SparseSafe.get(stack, self.options)? as usize;
            if ratio > 0 && highest > safe.max(count * ratio) {
                return match Setting::ConvertSparse.get(stack, self.options)? {
                    OFF => Err(cannot_serialise(Value::Table, "excessively sparse array")),
                    _ => Ok(None),
                };
            }
        }
        stack.afford(highest)?;
        Ok(Some(highest as i32))
    }

    fn key(&mut self, stack: &mut Stack, key: Slot) -> Result<()> {
        match stack.get(key) {
            Value::String(bytes) => self.string(bytes),
            Value::Number(number) => {
                self.json.push(b'"');
                self.number(stack, number)?;
                self.json.push(b'"');
            }
            other => return Err(cannot_serialise(other, "table key must be a number or string")),
        }
        self.json.push(b':');
        Ok(())
    }

    fn string(&mut self, mut bytes: &[u8]) {
        self.json.push(b'"');
        while let Some(at) = bytes.iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\' | b'/' | 0x7F))
        {
            self.json.extend(&bytes[..at]);
            match super::decode::ESCAPES.iter().find(|(_, meaning)| *meaning == bytes[at]) {
                Some(&(letter, _)) => self.json.extend([b'\\', letter]),
                None => self.json.extend(format!("\\u{:04x}", bytes[at]).bytes()),
            }
            bytes = &bytes[at + 1..];
        }
        self.json.extend(bytes);
        self.json.push(b'"');
    }

    fn number(&mut self, stack: &mut Stack, number: f64) -> Result<()> {
        if number.is_finite() {
            write_significant(&mut self.json, number, self.precision);
            return Ok(());
        }
        match Setting::EncodeInvalidNumbers.get(stack, self.options)? {
            OFF => return Err(cannot_serialise(Value::Number(number), "must not be NaN or Inf")),
            AS_NULL => self.json.extend(b"null"),
            _ => self.json.extend(number.to_string().to_lowercase().bytes()),
        }
        Ok(())
    }
}

#[cold]
fn too_deep(depth: i32) -> Error {
    Error::located(format!("Cannot serialise, excessive nesting ({depth})"))
}

/// Writes a finite number as C's `%.*g` does.
fn write_significant(json: &mut Vec<u8>, number: f64, precision: i32) {
    let integer = number as i64;
    if (integer as f64).to_bits() == number.to_bits() && integer.unsigned_abs() < 10u64.pow(precision as u32)
    {
        json.extend(itoa::Buffer::new().format(integer).bytes());
        return;
    }
    let scientific = format!("{number:.*e}", precision as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    let mut write_trimmed = |digits: &str| {
        let trimmed =
            if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
        json.extend(trimmed.bytes());
    };
    if (-4..precision).contains(&exponent) {
        write_trimmed(&format!("{number:.*}", (precision - 1 - exponent) as usize));
    } else {
        write_trimmed(mantissa);
        json.extend(format!("e{exponent:+03}").bytes());
    }
}
