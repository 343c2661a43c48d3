//! The `struct` library: numbers and strings to and from binary records.

use crate::script::lua::{Done, Error, Native, Result, Stack, Value, truncate};

pub const FUNCTIONS: &[(&str, Native)] = &[("pack", pack), ("size", size), ("unpack", unpack)];

const WIDEST_INTEGER: usize = 32;
const NATURAL_ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// So many bytes; with a size of zero, as many as the value or the number before it says.
    Characters,
    /// Bytes up to a NUL.
    Terminated,
}

#[derive(Clone, Copy)]
struct Field {
    kind: Kind,
    size: usize,
    big_endian: bool,
    /// Where the field starts, after alignment.
    start: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(stack: &mut Stack<'a>) -> Result<Self> {
        Ok(Self { rest: stack.string_argument(1)?, big_endian: cfg!(target_endian = "big"), alignment: 1 })
    }

    fn number(&mut self, default: usize) -> Result<usize> {
        let length = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.rest.split_off(..length).unwrap_or_default();
        if digits.is_empty() {
            return Ok(default);
        }
        let number = String::from_utf8_lossy(digits).parse::<i32>();
        number.map(|number| number as usize).map_err(|_| Error::located("integral size overflow"))
    }

    /// The next field, when the record so far ends at `position`.
    fn next(&mut self, position: usize) -> Result<Option<Field>> {
        while let Some(&option @ 1..) = self.rest.split_off_first() {
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size()?),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Characters, self.number(1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.control(option)?;
                    continue;
                }
            };
            let alignment = if kind == Kind::Characters { 1 } else { size.clamp(1, self.alignment) };
            // Redis masks even where the size is no power of two.
            let start = position + ((alignment - (position & (alignment - 1))) & (alignment - 1));
            return Ok(Some(Field { kind, size, big_endian: self.big_endian, start }));
        }
        Ok(None)
    }

    fn integer_size(&mut self) -> Result<usize> {
        match self.number(4)? {
            size @ ..=WIDEST_INTEGER => Ok(size),
            size => {
                Err(Error::located(format!("integral size {size} is larger than limit of {WIDEST_INTEGER}")))
            }
        }
    }

    fn control(&mut self, option: u8) -> Result<()> {
        match option {
            b' ' => {}
            b'>' | b'<' => self.big_endian = option == b'>',
            b'!' => match self.number(NATURAL_ALIGNMENT)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => return Err(Error::located(format!("alignment {other} is not a power of 2"))),
            },
            _ => return Err(Error::argument(1, format!("invalid format option '{}'", option as char))),
        }
        Ok(())
    }
}

fn pack(stack: &mut Stack) -> Result<Done> {
    let mut format = Format::new(stack)?;
    let mut record = Vec::new();
    let mut slot = 1;
    while let Some(field) = format.next(record.len())? {
        record.resize(field.start, 0);
        if field.kind == Kind::Padding {
            record.push(0);
            continue;
        }
        slot += 1;
        let is_text = matches!(field.kind, Kind::Characters | Kind::Terminated);
        if slot > stack.argument_count() {
            return Err(Error::argument(
                slot,
                if is_text { "string expected, got nil" } else { "number expected, got nil" },
            ));
        }
        if is_text {
            let text = stack.string_argument(slot)?;
            let text = if field.size == 0 { Some(text) } else { text.get(..field.size) };
            record.extend(text.ok_or_else(|| Error::argument(slot + 1, "string too short"))?);
            record.extend((field.kind == Kind::Terminated).then_some(0));
        } else {
            write_number(&mut record, field, stack.number_argument(slot)?);
        }
        stack.afford(record.len())?;
    }
    stack.give(Value::String(&record))
}

fn write_number(record: &mut Vec<u8>, field: Field, number: f64) {
    let bits = match (field.kind, field.size) {
        (Kind::Float, 4) => u64::from((number as f32).to_bits()),
        (Kind::Float, _) => number.to_bits(),
        _ if number < 0.0 => truncate(number) as u64,
        _ => number as u64,
    };
    record.extend(bits.to_le_bytes());
    record.truncate(field.start + field.size.min(8));
    record.resize(field.start + field.size, 0);
    if field.big_endian {
        record[field.start..].reverse();
    }
}

fn read_number(bytes: &[u8], field: Field) -> f64 {
    let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
    let bits = if field.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
    match (field.kind, field.size) {
        (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
        (Kind::Float, _) => f64::from_bits(bits),
        (Kind::Signed, 1..) => {
            let unused = 64 - 8 * field.size.min(8);
            ((bits << unused) as i64 >> unused) as f64
        }
        _ => bits as f64,
    }
}

fn unpack(stack: &mut Stack) -> Result<Done> {
    let mut format = Format::new(stack)?;
    let record = stack.string_argument(2)?;
    let mut position = match stack.optional_integer(3)?.unwrap_or(1) {
        0 => return Err(Error::argument(3, "offset must be 1 or greater")),
        offset => offset as u32 as usize - 1,
    };
    let too_short = || Error::argument(2, "data string too short");
    while let Some(field) = format.next(position)? {
        let rest = record.get(field.start..).ok_or_else(too_short)?;
        let size = match field.kind {
            Kind::Terminated => memchr::memchr(0, rest).ok_or(Error::located("unfinished string in data"))?,
            Kind::Characters if field.size == 0 => take_size(stack)?,
            _ => field.size,
        };
        let bytes = rest.get(..size).ok_or_else(too_short)?;
        position = field.start + size + usize::from(field.kind == Kind::Terminated);
        match field.kind {
            Kind::Padding => continue,
            Kind::Characters | Kind::Terminated => stack.push(Value::String(bytes))?,
            _ => stack.push(Value::Number(read_number(bytes, field)))?,
        };
    }
    stack.push(Value::Number(position as f64 + 1.0))?;
    Ok(Done::Values(stack.top() - stack.argument_count()))
}

/// Takes back the last result, which was the length of the string that follows.
fn take_size(stack: &mut Stack) -> Result<usize> {
    let size = stack.number(stack.top()).filter(|_| stack.top() > stack.argument_count());
    let size = size.ok_or(Error::located("format 'c0' needs a previous size"))?;
    stack.pop(1);
    Ok(truncate(size) as usize)
}

fn size(stack: &mut Stack) -> Result<Done> {
    let mut format = Format::new(stack)?;
    let mut position = 0;
    while let Some(field) = format.next(position)? {
        match field.kind {
            Kind::Terminated => return Err(Error::argument(1, "option 's' has no fixed size")),
            Kind::Characters if field.size == 0 => {
                return Err(Error::argument(1, "option 'c0' has no fixed size"));
            }
            _ => position = field.start + field.size,
        }
    }
    stack.give(Value::Number(position as f64))
}
