//! Reads a packed reply one item at a time, without allocating.

/// One scalar, or the header of an aggregate whose elements come next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    Null,
    Integer(i64),
    Double(f64),
    Boolean(bool),
    Bulk(&'a [u8]),
    Status(&'a [u8]),
    /// The text, starting with its code.
    Error(&'a [u8]),
    BigNumber(&'a [u8]),
    Verbatim {
        format: &'a [u8],
        text: &'a [u8],
    },
    Array(usize),
    /// The number of pairs.
    Map(usize),
    Set(usize),
    Push(usize),
}

/// The items of one or more packed replies, depth first. It ends early at bytes that are no reply.
#[derive(Clone, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(packed: &'a [u8]) -> Self {
        Self(packed)
    }

    /// The next item if it is a string, without the cost of telling the other kinds apart.
    #[inline(always)]
    pub fn next_bulk(&mut self) -> Option<&'a [u8]> {
        let (&[b'$', length @ ..], rest) = self.0.split_first_chunk::<9>()? else { return None };
        let (bytes, rest) = rest.split_at_checked(u64::from_le_bytes(length).try_into().ok()?)?;
        self.0 = rest;
        Some(bytes)
    }

    /// The same for the header of an array.
    #[inline(always)]
    pub fn next_array(&mut self) -> Option<usize> {
        self.next_number(b'*', |length| usize::try_from(length).ok())
    }

    /// The same for a double.
    #[inline(always)]
    pub fn next_double(&mut self) -> Option<f64> {
        self.next_number(b',', |bits| Some(f64::from_bits(bits as u64)))
    }

    #[inline(always)]
    fn next_number<T>(&mut self, wanted: u8, convert: impl FnOnce(i64) -> Option<T>) -> Option<T> {
        let (&[kind, number @ ..], rest) = self.0.split_first_chunk::<9>()?;
        convert(i64::from_le_bytes(number)).filter(|_| kind == wanted).inspect(|_| self.0 = rest)
    }

    /// The bytes that have not been read.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        let (&[kind, number @ ..], rest) = self.0.split_first_chunk::<9>()?;
        self.0 = rest;
        let number = i64::from_le_bytes(number);
        let length = number as usize;
        let mut bytes = || self.0.split_off(..length);
        Some(match kind {
            b':' => Item::Integer(number),
            b'$' | b'*' if number < 0 => Item::Null,
            b'$' => Item::Bulk(bytes()?),
            b'+' => Item::Status(bytes()?),
            b'_' => Item::Null,
            b',' => Item::Double(f64::from_bits(number as u64)),
            b'*' => Item::Array(length),
            b'%' => Item::Map(length),
            b'~' => Item::Set(length),
            b'>' => Item::Push(length),
            b'-' => Item::Error(bytes()?),
            b'#' => Item::Boolean(bytes()? == b"t"),
            b'(' => Item::BigNumber(bytes()?),
            b'=' => {
                let whole = bytes()?;
                Item::Verbatim { format: whole.get(..3)?, text: whole.get(4..)? }
            }
            _ => return None,
        })
    }
}
