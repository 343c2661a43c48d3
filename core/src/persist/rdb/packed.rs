//! The four ways in which Redis has packed a small collection into one string. We write only listpacks, and
//! only for streams, which have no other form.

use super::{Invalid, Result};
use crate::text::parse_integer;

const END: u8 = 0xff;
const BROKEN: Invalid = Invalid::Malformed("a packed collection is inconsistent");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Listpack,
    Ziplist,
    Zipmap,
    Intset,
}

#[derive(Clone, Copy)]
pub enum Element<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl<'a> Element<'a> {
    pub fn text<'b>(self, digits: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Integer(integer) => digits.format(integer).as_bytes(),
        }
    }
}

pub struct Elements<'a> {
    packing: Packing,
    /// Without the header and the end marker.
    rest: &'a [u8],
    /// The number of elements, if the header has room for it.
    declared: Option<u64>,
    seen: u64,
    integer_width: usize,
}

impl<'a> Elements<'a> {
    pub fn new(packing: Packing, bytes: &'a [u8]) -> Result<Self> {
        let mut elements = Self { packing, rest: bytes, declared: None, seen: 0, integer_width: 0 };
        match packing {
            Packing::Listpack | Packing::Ziplist => {
                if elements.unsigned(4)? != bytes.len() as u64 {
                    return Err(BROKEN);
                }
                elements.take(if packing == Packing::Ziplist { 4 } else { 0 })?;
                elements.declared = Some(elements.unsigned(2)?).filter(|&count| count != 0xffff);
            }
            Packing::Zipmap => _ = elements.take(1)?,
            Packing::Intset => {
                elements.integer_width = elements.unsigned(4)? as usize;
                elements.declared = Some(elements.unsigned(4)?);
                return if matches!(elements.integer_width, 2 | 4 | 8) { Ok(elements) } else { Err(BROKEN) };
            }
        }
        elements.rest = elements.rest.strip_suffix(&[END]).ok_or(BROKEN)?;
        Ok(elements)
    }

    /// Whether there is another element.
    pub fn remain(&self) -> Result<bool> {
        if self.rest.is_empty() && self.declared.is_some_and(|declared| declared != self.seen) {
            return Err(BROKEN);
        }
        Ok(!self.rest.is_empty())
    }

    pub fn element(&mut self) -> Result<Element<'a>> {
        self.seen += 1;
        match self.packing {
            Packing::Listpack => self.listpack_element(),
            Packing::Ziplist => self.ziplist_element(),
            Packing::Zipmap => self.zipmap_element(),
            Packing::Intset => self.signed(self.integer_width),
        }
    }

    pub fn integer(&mut self) -> Result<i64> {
        match self.element()? {
            Element::Integer(integer) => Ok(integer),
            Element::Bytes(bytes) => parse_integer(bytes).ok_or(BROKEN),
        }
    }

    fn listpack_element(&mut self) -> Result<Element<'a>> {
        let before = self.rest.len();
        let element = match self.unsigned(1)? {
            small @ 0..0x80 => Element::Integer(small as i64),
            first @ 0x80..0xc0 => self.bytes(first & 0x3f)?,
            first @ 0xc0..0xe0 => Element::Integer(((first << 8 | self.unsigned(1)?) as i64) << 51 >> 51),
            first @ 0xe0..0xf0 => self.unsigned(1).and_then(|low| self.bytes((first & 0xf) << 8 | low))?,
            0xf0 => self.unsigned(4).and_then(|length| self.bytes(length))?,
            first @ 0xf1..=0xf4 => self.signed([2, 3, 4, 8][first as usize - 0xf1])?,
            _ => return Err(BROKEN),
        };
        // The element's size follows, for walking backwards. Older releases give a few sizes a leading zero.
        let padding = usize::from(self.rest.first() == Some(&0));
        self.take(padding + size_groups(before - self.rest.len()))?;
        Ok(element)
    }

    fn ziplist_element(&mut self) -> Result<Element<'a>> {
        let _previous_size = self.short_or_long()?;
        match self.unsigned(1)? {
            length @ 0..0x40 => self.bytes(length),
            first @ 0x40..0x80 => self.unsigned(1).and_then(|low| self.bytes((first & 0x3f) << 8 | low)),
            0x80..0xc0 => self.unsigned(4).and_then(|length| self.bytes((length as u32).swap_bytes().into())),
            0xc0 => self.signed(2),
            0xd0 => self.signed(4),
            0xe0 => self.signed(8),
            0xf0 => self.signed(3),
            0xfe => self.signed(1),
            first @ 0xf1..=0xfd => Ok(Element::Integer(first as i64 - 0xf1)),
            _ => Err(BROKEN),
        }
    }

    fn zipmap_element(&mut self) -> Result<Element<'a>> {
        let length = self.short_or_long()?;
        let is_value = self.seen.is_multiple_of(2);
        let unused = if is_value { self.unsigned(1)? } else { 0 };
        let element = self.bytes(length)?;
        self.take(unused as usize)?;
        Ok(element)
    }

    fn short_or_long(&mut self) -> Result<u64> {
        match self.unsigned(1)? {
            0xfe => self.unsigned(4),
            short => Ok(short),
        }
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..count).ok_or(BROKEN)
    }

    fn bytes(&mut self, length: u64) -> Result<Element<'a>> {
        self.take(length as usize).map(Element::Bytes)
    }

    fn unsigned(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn signed(&mut self, width: usize) -> Result<Element<'a>> {
        let unused_bits = 64 - 8 * width;
        Ok(Element::Integer((self.unsigned(width)? as i64) << unused_bits >> unused_bits))
    }
}

/// How many groups of seven bits a size has.
fn size_groups(size: usize) -> usize {
    size.ilog2() as usize / 7 + 1
}

/// A listpack being written.
#[derive(Default)]
pub struct Listpack {
    bytes: Vec<u8>,
    count: usize,
    /// Whether an element's size lacks the leading zero that Redis 7.4 and earlier expect. They would crash on it.
    pub needs_newest_reader: bool,
}

impl Listpack {
    const HEADER: usize = 6;

    pub fn restart(&mut self) {
        self.bytes.clear();
        self.bytes.resize(Self::HEADER, 0);
        self.count = 0;
    }

    pub fn integer(&mut self, integer: i64) {
        let bytes = integer.to_le_bytes();
        match integer {
            0..0x80 => self.push(&bytes[..1], &[]),
            -0x1000..0x1000 => self.push(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            -0x8000..0x8000 => self.push(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.push(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.push(&[0xf3], &bytes[..4]),
            _ => self.push(&[0xf4], &bytes),
        }
    }

    pub fn string(&mut self, string: &[u8]) {
        let length = (string.len() as u32).to_le_bytes();
        match (parse_integer(string), string.len()) {
            (Some(integer), _) => self.integer(integer),
            (None, 0..0x40) => self.push(&[0x80 | length[0]], string),
            (None, 0x40..0x1000) => self.push(&[0xe0 | length[1], length[0]], string),
            (None, _) => self.push(&[0xf0, length[0], length[1], length[2], length[3]], string),
        }
    }

    fn push(&mut self, head: &[u8], body: &[u8]) {
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        let size = head.len() + body.len();
        let groups = size_groups(size);
        self.needs_newest_reader |= groups > 1 && size_groups(size + 1) > groups;
        for group in (0..groups).rev() {
            self.bytes.push((size >> (7 * group)) as u8 & 0x7f | if group + 1 == groups { 0 } else { 0x80 });
        }
        self.count += 1;
    }

    pub fn finish(&mut self) -> &[u8] {
        self.bytes.push(END);
        let length = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&length.to_le_bytes());
        self.bytes[4..Self::HEADER]
            .copy_from_slice(&u16::try_from(self.count).unwrap_or(u16::MAX).to_le_bytes());
        &self.bytes
    }
}
