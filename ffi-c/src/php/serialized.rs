//! The format of PHP's `serialize`. PHP writes and reads it several times faster than it can fill or walk C arrays.

use kermes_core::reply::{Item, Reader};

use crate::session::Words;

/// Reads lists of strings and integers. Anything else gives `None`.
pub struct Parser<'a>(pub &'a [u8]);

impl<'a> Parser<'a> {
    pub fn words(&mut self) -> Option<Words<'a>> {
        self.list(Self::word)
    }

    pub fn command(&mut self) -> Option<Words<'a>> {
        self.words().filter(|words| !words.is_empty())
    }

    /// `a:2:{i:0;…i:1;…}`. The keys are ignored.
    pub fn list<T, List: Default + Extend<T>>(
        &mut self,
        element: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<List> {
        self.skip(b"a:")?;
        let (length, mut list) = (self.length()?, List::default());
        self.skip(b"{")?;
        for _ in 0..length {
            self.word()?;
            list.extend([element(self)?]);
        }
        self.skip(b"}").map(|()| list)
    }

    /// `i:12;` or `s:2:"ab";`.
    fn word(&mut self) -> Option<&'a [u8]> {
        if self.skip(b"i:").is_some() {
            return self.until(b';');
        }
        self.skip(b"s:")?;
        let length = self.length()?;
        self.skip(b"\"")?;
        let word = self.0.split_off(..length)?;
        self.skip(b"\";").map(|()| word)
    }

    fn length(&mut self) -> Option<usize> {
        self.until(b':')?.iter().try_fold(0_usize, |length, &digit| {
            length.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as usize)
        })
    }

    fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        let (before, rest) = self.0.split_at(self.0.iter().position(|&byte| byte == end)?);
        self.0 = &rest[1..];
        Some(before)
    }

    fn skip<const N: usize>(&mut self, expected: &[u8; N]) -> Option<()> {
        self.0.strip_prefix(expected).map(|rest| self.0 = rest)
    }
}

/// Writes the next `length` replies as a list.
pub fn write_list(reader: &mut Reader, length: usize, output: &mut Vec<u8>) {
    write_number(b"a:", length, b":{", output);
    for index in 0..length {
        write_number(b"i:", index, b";", output);
        write(reader, output);
    }
    output.push(b'}');
}

/// Writes the next reply. `OK` is true, a missing string false and a missing array null. Any other status is a
/// `Kermes\Status`, and an error a `Kermes\Failure`.
pub fn write(reader: &mut Reader, output: &mut Vec<u8>) {
    let is_array = reader.rest().first() == Some(&b'*');
    match reader.next().unwrap_or(Item::Null) {
        Item::Null if is_array => output.extend_from_slice(b"N;"),
        Item::Null | Item::Boolean(false) => output.extend_from_slice(b"b:0;"),
        Item::Status(b"OK") | Item::Boolean(true) => output.extend_from_slice(b"b:1;"),
        Item::Integer(number) => write_number(b"i:", number, b";", output),
        Item::Double(number) => write_string(number.to_string().as_bytes(), output),
        Item::Bulk(text) | Item::BigNumber(text) | Item::Verbatim { text, .. } => write_string(text, output),
        Item::Status(text) => write_object(br"Kermes\Status", text, output),
        Item::Error(text) => write_object(br"Kermes\Failure", text, output),
        Item::Array(length) | Item::Set(length) | Item::Push(length) => write_list(reader, length, output),
        Item::Map(pairs) => write_list(reader, pairs * 2, output),
    }
}

fn write_object(class: &[u8], text: &[u8], output: &mut Vec<u8>) {
    write_number(b"O:", class.len(), b":\"", output);
    output.extend_from_slice(class);
    output.extend_from_slice(br#"":1:{s:4:"text";"#);
    write_string(text, output);
    output.push(b'}');
}

fn write_string(text: &[u8], output: &mut Vec<u8>) {
    write_number(b"s:", text.len(), b":\"", output);
    output.extend_from_slice(text);
    output.extend_from_slice(b"\";");
}

#[inline(always)]
fn write_number(before: &[u8], number: impl itoa::Integer, after: &[u8], output: &mut Vec<u8>) {
    for part in [before, itoa::Buffer::new().format(number).as_bytes(), after] {
        output.extend_from_slice(part);
    }
}
