//! Reading requests: arrays of bulk strings, and inline lines.
//!
//! [`take_whole`] is the common case: a well-formed request that has arrived whole, whose arguments are borrowed from
//! the input. Everything else goes to a [`Scanner`], which remembers how far it has checked, so that a request that
//! arrives in pieces is read in linear time. Neither allocates for a length that is only announced.

use std::borrow::Cow;

use crate::Error;
use crate::text::{parse_integer, split_arguments};

/// The longest inline request or header line.
const MAX_LINE: usize = 64 * 1024;

/// The largest request that a client may announce.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// `proto-max-bulk-len`.
    pub bulk_length: usize,
    /// A client that still has to authenticate may send only small requests.
    pub is_authenticated: bool,
}

impl Limits {
    const STRANGER_ARGUMENTS: usize = 10;
    const STRANGER_BULK_LENGTH: usize = 16 * 1024;
}

/// Appends the arguments of the request at the head of `input`, and gives the input that follows it.
///
/// Gives `None`, and appends nothing, unless the request is whole and plain. It checks no limit: it is for clients that
/// have authenticated, and for input no longer than `proto-max-bulk-len`.
#[inline(always)]
pub fn take_whole<'a>(input: &'a [u8], arguments: &mut Vec<&'a [u8]>) -> Option<&'a [u8]> {
    let (count @ 1.., rest) = plain_header(b'*', input)? else { return None };
    take_strings(count, None, rest, arguments)
}

/// The word after the command's name in a plain request, which is nearly always a key.
#[inline]
pub fn second_word(input: &[u8]) -> Option<&[u8]> {
    let (2.., rest) = plain_header(b'*', input)? else { return None };
    Some(take_string(take_string(rest)?.1)?.0)
}

/// How a request begins: its number of arguments and its command's name. A pipeline often repeats that.
pub struct Opening<'a> {
    bytes: u128,
    /// Covers `bytes` to the end of the name.
    mask: u128,
    length: usize,
    name: &'a [u8],
    count: usize,
}

impl<'a> Opening<'a> {
    /// `arguments` are what [`take_whole`] found at the head of `input`. `None` if the name ends too late.
    #[inline(always)]
    pub fn of(input: &[u8], arguments: &[&'a [u8]]) -> Option<Self> {
        let (name, bytes) = (*arguments.first()?, u128::from_le_bytes(*input.first_chunk()?));
        let end = name.as_ptr_range().end.addr() - input.as_ptr().addr();
        let mask = u128::MAX >> (16_usize.checked_sub(end)? * 8 % 128);
        Some(Self { bytes: bytes & mask, mask, length: end + 2, name, count: arguments.len() })
    }

    /// Like [`take_whole`], for a request that begins in this way.
    #[inline(always)]
    pub fn take_whole(&self, input: &'a [u8], arguments: &mut Vec<&'a [u8]>) -> Option<&'a [u8]> {
        let is_same = u128::from_le_bytes(*input.first_chunk()?) & self.mask == self.bytes;
        take_strings(self.count, Some(self.name), input.get(self.length..).filter(|_| is_same)?, arguments)
    }
}

/// Appends `count` arguments, or none. The first may have been read already.
#[inline(always)]
#[allow(unsafe_code)]
fn take_strings<'a>(
    count: usize,
    first: Option<&'a [u8]>,
    mut rest: &'a [u8],
    arguments: &mut Vec<&'a [u8]>,
) -> Option<&'a [u8]> {
    if count > arguments.capacity() - arguments.len() {
        std::hint::cold_path();
        (count <= rest.len() / b"$0\r\n\r\n".len()).then(|| arguments.reserve(count))?;
    }
    let mut places = arguments.spare_capacity_mut()[..count].iter_mut();
    if let Some(first) = first {
        places.next()?.write(first);
    }
    for place in places {
        let (string, after) = take_string(rest)?;
        place.write(string);
        rest = after;
    }
    // SAFETY: that many have been written.
    unsafe { arguments.set_len(arguments.len() + count) };
    Some(rest)
}

#[inline(always)]
fn take_string(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, body) = plain_header(b'$', input)?;
    let (framed, after) = body.split_at_checked(length + 2)?;
    Some((&framed[..framed.len() - 2], after))
}

#[inline(always)]
fn plain_header(kind: u8, input: &[u8]) -> Option<(usize, &[u8])> {
    let (head, rest) = input.split_first_chunk::<4>()?;
    // What is left of the header without its fixed bytes and its digits' zeros, starting at the first digit.
    let without = |form| (u32::from_le_bytes(*head) ^ u32::from_le_bytes(form)).rotate_right(8) as usize;
    let (digit, digits) = (without([kind, b'0', b'\r', b'\n']), without([kind, b'0', b'0', b'\r']));
    match (digit, digits & 0xff, digits >> 8) {
        (..10, ..) => Some((digit, rest)),
        (_, tens @ 1..10, ones @ ..10) => Some((tens * 10 + ones, rest.get(1..)?)),
        (_, 1..10, _) => long_header(input.strip_prefix(&[kind])?),
        _ => None,
    }
}

#[inline(always)]
fn long_header(digits: &[u8]) -> Option<(usize, &[u8])> {
    let mut number = 0;
    for (place, &byte) in digits.iter().enumerate().take(10) {
        match byte {
            b'0'..=b'9' => number = number * 10 + usize::from(byte - b'0'),
            b'\r' => return Some((number, digits.get(place + 2..)?)),
            _ => break,
        }
    }
    None
}

/// A whole request at the head of the input. It may have no arguments, and is then skipped.
#[derive(Debug, PartialEq, Eq)]
pub enum Request<'a> {
    Array(Vec<&'a [u8]>),
    Inline(Vec<Vec<u8>>),
}

impl Request<'_> {
    pub fn arguments(&self) -> Cow<'_, [&[u8]]> {
        match self {
            Self::Array(arguments) => Cow::Borrowed(arguments),
            Self::Inline(words) => words.iter().map(Vec::as_slice).collect(),
        }
    }
}

/// How far the request at the head of the input is known to be good. Offsets count from the request's first byte.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scanner {
    /// Where the next line starts. It lies past the input while a bulk string is arriving.
    next_line: usize,
    /// That line does not end before this offset.
    searched: usize,
    /// How many bulk strings have yet to be announced.
    missing: usize,
}

impl Scanner {
    /// How long the input has to be, at least, before the scanner can go on.
    pub fn awaited_length(&self) -> usize {
        self.next_line
    }

    /// Whether part of a request has been seen.
    #[inline]
    pub fn has_begun(&self) -> bool {
        self.next_line | self.searched != 0
    }

    /// Gives the request and its length in bytes once it is whole. Until then, call again with more of the same input.
    pub fn scan<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
    ) -> Result<Option<(Request<'a>, usize)>, Error> {
        let request = match input.first() {
            None => None,
            Some(b'*') => self.array(input, limits)?,
            Some(_) => self.inline(input)?,
        };
        if request.is_some() {
            *self = Self::default();
        }
        Ok(request)
    }

    fn inline<'a>(&mut self, input: &[u8]) -> Result<Option<(Request<'a>, usize)>, Error> {
        let Some(end) = self.line_end(b'\n', input, "too big inline request")? else { return Ok(None) };
        let words = split_arguments(&input[..end]).ok_or_else(|| fault("unbalanced quotes in request"))?;
        Ok(Some((Request::Inline(words), end + 1)))
    }

    fn array<'a>(&mut self, input: &'a [u8], limits: Limits) -> Result<Option<(Request<'a>, usize)>, Error> {
        if self.next_line == 0 {
            let Some(line) = self.header(input, "too big mbulk count string")? else { return Ok(None) };
            let count = parse_integer(&line[1..]).filter(|&count| count <= i32::MAX.into());
            self.missing = count.ok_or_else(|| fault("invalid multibulk length"))?.max(0) as usize;
            if !limits.is_authenticated && self.missing > Limits::STRANGER_ARGUMENTS {
                return Err(fault("unauthenticated multibulk length"));
            }
        }
        while self.missing > 0 {
            let Some(line) = self.header(input, "too big bulk count string")? else { return Ok(None) };
            self.next_line = self.next_line.saturating_add(bulk_length(line, limits)? + 2);
            self.missing -= 1;
        }
        Ok(input.get(..self.next_line).map(|whole| (Request::Array(checked_arguments(whole)), whole.len())))
    }

    /// Takes the next line. As in Redis, it ends at a carriage return and whichever byte follows.
    fn header<'a>(&mut self, input: &'a [u8], too_long: &str) -> Result<Option<&'a [u8]>, Error> {
        let end = self.line_end(b'\r', input, too_long)?.filter(|end| end + 2 <= input.len());
        Ok(end.map(|end| &input[std::mem::replace(&mut self.next_line, end + 2)..end]))
    }

    fn line_end(&mut self, mark: u8, input: &[u8], too_long: &str) -> Result<Option<usize>, Error> {
        let start = self.searched.max(self.next_line);
        let Some(unsearched) = input.get(start..) else { return Ok(None) };
        let found = memchr::memchr(mark, unsearched).map(|offset| start + offset);
        self.searched = found.unwrap_or(input.len());
        if found.is_none() && input.len() - self.next_line > MAX_LINE {
            return Err(fault(too_long));
        }
        Ok(found)
    }
}

fn bulk_length(line: &[u8], limits: Limits) -> Result<usize, Error> {
    let [b'$', digits @ ..] = line else {
        let found = line.first().copied().unwrap_or(b'\r');
        return Err(Error::from_text(
            [b"ERR Protocol error: expected '$', got '".as_slice(), &[found, b'\'']].concat(),
        ));
    };
    match parse_integer(digits).and_then(|length| usize::try_from(length).ok()) {
        Some(length) if length <= limits.bulk_length => {
            let is_allowed = limits.is_authenticated || length <= Limits::STRANGER_BULK_LENGTH;
            is_allowed.then_some(length).ok_or_else(|| fault("unauthenticated bulk length"))
        }
        _ => Err(fault("invalid bulk length")),
    }
}

/// The arguments of an array that the scanner has passed.
fn checked_arguments(whole: &[u8]) -> Vec<&[u8]> {
    fn split_line(input: &[u8]) -> Option<(i64, &[u8])> {
        let end = input.iter().position(|&byte| byte == b'\r')?;
        Some((parse_integer(&input[1..end])?, &input[end + 2..]))
    }
    let (count, mut rest) = split_line(whole).unwrap_or_default();
    let mut arguments = Vec::with_capacity(count.max(0) as usize);
    while let Some((length, body)) = split_line(rest) {
        arguments.push(&body[..length as usize]);
        rest = &body[length as usize + 2..];
    }
    arguments
}

#[cold]
fn fault(what: &str) -> Error {
    Error::from_text(format!("ERR Protocol error: {what}"))
}

#[cfg(test)]
mod tests {
    use super::{Limits, Opening, Scanner, take_whole};

    const LIMITS: Limits = Limits { bulk_length: 1 << 20, is_authenticated: true };

    type Reading = Result<Option<(Vec<Vec<u8>>, usize)>, String>;

    fn scan_in_steps(input: &[u8], step: usize, limits: Limits) -> Reading {
        let mut scanner = Scanner::default();
        for end in (0..input.len()).step_by(step).chain([input.len()]) {
            if let Some((request, length)) =
                scanner.scan(&input[..end], limits).map_err(|error| error.to_string())?
            {
                return Ok(Some((request.arguments().iter().copied().map(Vec::from).collect(), length)));
            }
        }
        Ok(None)
    }

    fn encode(arguments: &[Vec<u8>]) -> Vec<u8> {
        let mut bytes = format!("*{}\r\n", arguments.len()).into_bytes();
        for argument in arguments {
            bytes.extend([format!("${}\r\n", argument.len()).as_bytes(), argument, b"\r\n"].concat());
        }
        bytes
    }

    fn random_arguments(random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
        let count = random.usize(1..14);
        let argument = |_| {
            let longest = random.choice([4, 4, 20, 20, 150]).unwrap();
            (0..random.usize(..longest)).map(|_| random.choice(*b"a1*$\r\n\0").unwrap()).collect()
        };
        (0..count).map(argument).collect()
    }

    #[test]
    fn a_request_reads_the_same_however_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let arguments = random_arguments(&mut random);
            let input = encode(&arguments);
            let mut taken = Vec::new();
            assert_eq!(take_whole(&input, &mut taken), Some(&[][..]));
            assert_eq!(taken, arguments);
            assert_eq!(scan_in_steps(&input, random.usize(1..9), LIMITS), Ok(Some((arguments, input.len()))));
        }
    }

    #[test]
    fn an_opening_takes_only_requests_with_its_name_and_count() {
        let (mut random, mut repeats) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..2000 {
            let [first, second] = [(); 2].map(|()| {
                let mut arguments = random_arguments(&mut random);
                arguments.truncate(random.choice([2, 2, 3, 12]).unwrap());
                arguments[0] = random.choice(["get", "GET", "gets", "getrange", "getranges"]).unwrap().into();
                arguments
            });
            let (input, mut taken) = ([encode(&first), encode(&second)].concat(), Vec::new());
            let rest = take_whole(&input, &mut taken).unwrap();
            if Opening::of(&input, &taken).and_then(|opening| opening.take_whole(rest, &mut taken)).is_some()
            {
                assert_eq!(taken, [first, second].concat());
                repeats += 1;
            } else {
                assert_eq!(taken, first);
            }
        }
        assert!(repeats > 50);
    }

    #[test]
    fn both_readers_agree_on_damaged_requests() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let mut input = encode(&random_arguments(&mut random));
            for _ in 0..random.usize(1..4) {
                let (place, byte) =
                    (random.usize(..input.len().min(40)), random.choice(*b"0159:-*$\r\n\"x").unwrap());
                match random.u8(..3) {
                    0 => input[place] = byte,
                    1 => input.insert(place, byte),
                    _ => _ = input.remove(place),
                }
            }
            let whole = scan_in_steps(&input, usize::MAX, LIMITS);
            assert_eq!(scan_in_steps(&input, 7, LIMITS), whole);
            let mut taken = Vec::new();
            if let Some(rest) = take_whole(&input, &mut taken) {
                assert_eq!(
                    whole,
                    Ok(Some((taken.into_iter().map(Vec::from).collect(), input.len() - rest.len())))
                );
            }
        }
    }

    #[test]
    fn faults_get_the_words_of_redis() {
        let stranger = Limits { is_authenticated: false, ..LIMITS };
        let long = "1".repeat(70_000);
        for (input, limits, words) in [
            ("*01\r\n", LIMITS, "invalid multibulk length"),
            ("*2147483648\r\n", LIMITS, "invalid multibulk length"),
            ("*1\r\n$-1\r\n", LIMITS, "invalid bulk length"),
            ("*1\r\n$1048577\r\n", LIMITS, "invalid bulk length"),
            ("*1\r\nfoo\r\n", LIMITS, "expected '$', got 'f'"),
            ("*1\r\n\r\n", LIMITS, "expected '$', got ' '"),
            ("get \"a\r\n", LIMITS, "unbalanced quotes in request"),
            (&long, LIMITS, "too big inline request"),
            (&format!("*{long}"), LIMITS, "too big mbulk count string"),
            (&format!("*1\r\n${long}"), LIMITS, "too big bulk count string"),
            ("*11\r\n", stranger, "unauthenticated multibulk length"),
            ("*1\r\n$16385\r\n", stranger, "unauthenticated bulk length"),
        ] {
            assert_eq!(
                scan_in_steps(input.as_bytes(), 1000, limits),
                Err(format!("ERR Protocol error: {words}"))
            );
        }
    }

    #[test]
    fn empty_requests_have_no_arguments() {
        for input in ["*0\r\n", "*-5\r\n", "\n", "  \r\n"] {
            assert_eq!(scan_in_steps(input.as_bytes(), 1, LIMITS), Ok(Some((vec![], input.len()))));
        }
    }
}
