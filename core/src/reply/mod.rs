//! The one sink that every command writes its reply to, in RESP3's types.
//!
//! It is a buffer, so no door's code runs under a lock. The network gets RESP. Doors in this process get the
//! packed form, where nothing has to be printed and parsed again, and read it with [`Reader`].
//!
//! Every method returns `Ok`, so that a handler can end with one.

mod loans;
mod reader;
mod value;

pub use loans::Loans;
pub use reader::{Item, Reader};
pub use value::Value;

use crate::bytes::{Edge, ROOM, SHORT, append_framed, can_frame};
use crate::text::FloatText;
use crate::{Error, Result};

/// RESP's line for the length of a short string, with a zero for its type byte.
const LENGTH_LINES: [u64; SHORT + 1] = {
    let (mut lines, mut length) = ([0; SHORT + 1], 0);
    while length <= SHORT {
        let (tens, ones) = (b'0' + length as u8 / 10, b'0' + length as u8 % 10);
        lines[length] = u64::from_le_bytes(match length {
            0..10 => [0, ones, b'\r', b'\n', 0, 0, 0, 0],
            _ => [0, tens, ones, b'\r', b'\n', 0, 0, 0],
        });
        length += 1;
    }
    lines
};

/// How a reply is laid out in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Resp,
    /// RESP's type byte, a little-endian `i64` (a length, or the value itself) and then any bytes.
    Packed,
}

/// Which types and shapes a client is sent. RESP2 gets maps and sets as arrays, and doubles as strings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// The place of an aggregate's header, when its length is known only after its elements.
#[must_use]
pub struct Deferred(usize);

#[derive(Clone, Debug)]
pub struct Reply {
    bytes: Vec<u8>,
    encoding: Encoding,
    protocol: Protocol,
}

impl Reply {
    pub const fn new(encoding: Encoding, protocol: Protocol) -> Self {
        Self { bytes: Vec::new(), encoding, protocol }
    }

    /// An empty reply in the same form.
    #[must_use]
    pub fn like(&self) -> Self {
        Self::new(self.encoding, self.protocol)
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    #[inline]
    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The buffer itself, for a door that drains or swaps it.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn truncate(&mut self, length: usize) {
        self.bytes.truncate(length);
    }

    /// Empties the reply, and gives back the memory of an unusually large one.
    #[inline]
    pub fn clear(&mut self) {
        const KEPT_CAPACITY: usize = 4 << 20;
        self.bytes.clear();
        if self.bytes.capacity() > KEPT_CAPACITY {
            self.bytes = Vec::new();
        }
    }

    /// Reads a packed reply from its start.
    #[inline]
    pub fn reader(&self) -> Reader<'_> {
        debug_assert_eq!(self.encoding, Encoding::Packed);
        Reader::new(&self.bytes)
    }

    /// Appends replies that were written in the same form.
    pub fn append(&mut self, other: &Self) {
        self.bytes.extend_from_slice(&other.bytes);
    }

    #[inline]
    pub fn ok(&mut self) -> Result<()> {
        match self.encoding {
            Encoding::Resp => self.bytes.extend_from_slice(b"+OK\r\n"),
            Encoding::Packed => self.bytes.extend_from_slice(b"+\x02\0\0\0\0\0\0\0OK"),
        }
        Ok(())
    }

    /// `text` has no line break.
    #[inline]
    pub fn status(&mut self, text: impl AsRef<[u8]>) -> Result<()> {
        self.line(b'+', text.as_ref())
    }

    /// An error as an element or a whole reply. A handler that fails returns its error instead.
    pub fn error(&mut self, error: &Error) -> Result<()> {
        self.line(b'-', error.as_bytes())
    }

    #[inline]
    pub fn integer(&mut self, value: impl Integer) -> Result<()> {
        self.header(b':', value.to_i64())
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.blob(b'$', bytes.as_ref())
    }

    /// [`Self::bulk`], compiled into a loop over a collection.
    #[inline(always)]
    pub fn element(&mut self, bytes: &[u8]) {
        _ = self.blob(b'$', bytes);
    }

    /// An integer as a string.
    pub fn bulk_integer(&mut self, value: impl itoa::Integer) -> Result<()> {
        self.bulk(itoa::Buffer::new().format(value))
    }

    #[inline(always)]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) -> Result<()> {
        match bytes {
            Some(bytes) => self.blob(b'$', bytes.as_ref()),
            None => self.null(),
        }
    }

    /// An array of strings.
    pub fn bulks(
        &mut self,
        items: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    ) -> Result<()> {
        let items = items.into_iter();
        self.array(items.len())?;
        items.for_each(|item| self.element(item.as_ref()));
        Ok(())
    }

    /// A missing string.
    #[inline]
    pub fn null(&mut self) -> Result<()> {
        if self.is_resp3() { self.line(b'_', b"") } else { self.header(b'$', -1) }
    }

    /// A missing array, which RESP2 tells from a missing string.
    pub fn null_array(&mut self) -> Result<()> {
        if self.is_resp3() { self.null() } else { self.header(b'*', -1) }
    }

    #[inline]
    pub fn double(&mut self, value: f64) -> Result<()> {
        match (self.protocol, self.encoding) {
            (Protocol::Resp3, Encoding::Packed) => self.header(b',', value.to_bits() as i64),
            _ => self.print_double(value),
        }
    }

    #[inline(never)]
    fn print_double(&mut self, value: f64) -> Result<()> {
        self.double_text(FloatText::new(value).as_bytes())
    }

    /// A double that the command prints in a way of its own.
    pub fn double_text(&mut self, text: &[u8]) -> Result<()> {
        match (self.protocol, self.encoding) {
            (Protocol::Resp2, _) => self.bulk(text),
            (Protocol::Resp3, Encoding::Resp) => self.line(b',', text),
            (Protocol::Resp3, Encoding::Packed) => {
                let value = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
                self.header(b',', value.unwrap_or(f64::NAN).to_bits() as i64)
            }
        }
    }

    /// RESP3's boolean. Most commands answer 0 or 1 in both protocols: they use [`Self::integer`].
    pub fn boolean(&mut self, value: bool) -> Result<()> {
        if self.is_resp3() { self.line(b'#', if value { b"t" } else { b"f" }) } else { self.integer(value) }
    }

    pub fn big_number(&mut self, digits: &[u8]) -> Result<()> {
        if self.is_resp3() { self.line(b'(', digits) } else { self.bulk(digits) }
    }

    /// Text for people to read, in a `format` such as `txt`.
    pub fn verbatim(&mut self, format: [u8; 3], text: &[u8]) -> Result<()> {
        if self.is_resp3() {
            self.blob(b'=', &[&format, b":".as_slice(), text].concat())
        } else {
            self.bulk(text)
        }
    }

    /// The header of an array. Its `length` elements follow.
    #[inline]
    pub fn array(&mut self, length: usize) -> Result<()> {
        self.header(b'*', length as i64)
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) -> Result<()> {
        if self.is_resp3() { self.header(b'%', pairs as i64) } else { self.array(pairs * 2) }
    }

    #[inline]
    pub fn set(&mut self, length: usize) -> Result<()> {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, length as i64)
    }

    #[inline]
    pub fn push(&mut self, length: usize) -> Result<()> {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, length as i64)
    }

    /// Starts an aggregate of unknown length. Finish inner ones before outer ones.
    pub fn defer(&self) -> Deferred {
        Deferred(self.len())
    }

    /// Puts a header in the deferred place: `reply.finish(place, Reply::array, count)`.
    #[allow(clippy::needless_pass_by_value)] // A place is filled once.
    pub fn finish(
        &mut self,
        place: Deferred,
        header: fn(&mut Self, usize) -> Result<()>,
        length: usize,
    ) -> Result<()> {
        let end = self.len();
        header(self, length)?;
        let header_length = self.len() - end;
        self.bytes[place.0..].rotate_right(header_length);
        Ok(())
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, number: i64) -> Result<()> {
        let digit = |value: i64| b'0' + (value % 10) as u8;
        match (self.encoding, number) {
            (Encoding::Packed, _) => {
                let mut header = [kind; 9];
                header[1..].copy_from_slice(&number.to_le_bytes());
                self.bytes.extend_from_slice(&header);
            }
            (Encoding::Resp, 0..10) => self.bytes.extend_from_slice(&[kind, digit(number), b'\r', b'\n']),
            (Encoding::Resp, 10..100) => {
                self.bytes.extend_from_slice(&[kind, digit(number / 10), digit(number), b'\r', b'\n']);
            }
            (Encoding::Resp, _) => self.long_header(kind, number),
        }
        Ok(())
    }

    fn long_header(&mut self, kind: u8, number: i64) {
        _ = self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    fn line(&mut self, kind: u8, text: &[u8]) -> Result<()> {
        match self.encoding {
            Encoding::Packed => return self.blob(kind, text),
            Encoding::Resp => {
                self.bytes.push(kind);
                self.bytes.extend_from_slice(text);
                self.bytes.extend_from_slice(b"\r\n");
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn blob(&mut self, kind: u8, bytes: &[u8]) -> Result<()> {
        const LINE_END: Edge = Edge { word: u16::from_le_bytes(*b"\r\n") as u64, length: 2 };
        let length = bytes.len();
        match self.encoding {
            _ if !can_frame(&self.bytes, bytes) => return self.any_blob(kind, bytes),
            Encoding::Resp => {
                let head =
                    Edge { word: LENGTH_LINES[length] | u64::from(kind), length: 4 + u8::from(length >= 10) };
                append_framed(&mut self.bytes, head, bytes, LINE_END);
            }
            Encoding::Packed => {
                let head = Edge { word: (length as u64) << 8 | u64::from(kind), length: 9 };
                append_framed(&mut self.bytes, head, bytes, Edge { word: 0, length: 0 });
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn any_blob(&mut self, kind: u8, bytes: &[u8]) -> Result<()> {
        // Growing again for the line end would copy a large value twice.
        self.bytes.reserve(bytes.len() + ROOM);
        self.header(kind, bytes.len() as i64)?;
        bytes.chunks(crate::bytes::PIECE).for_each(|piece| self.bytes.extend_from_slice(piece));
        if self.encoding == Encoding::Resp {
            self.bytes.extend_from_slice(b"\r\n");
        }
        Ok(())
    }
}

/// What can stand in an integer reply: numbers, lengths, and booleans as 0 or 1.
pub trait Integer {
    fn to_i64(self) -> i64;
}

macro_rules! integers {
    ($($kind:ty),*) => {$(
        impl Integer for $kind {
            #[inline]
            #[allow(clippy::cast_lossless)]
            fn to_i64(self) -> i64 {
                self as i64
            }
        }
    )*};
}
integers!(bool, u8, u16, i32, u32, i64, u64, isize, usize);
