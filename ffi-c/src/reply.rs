//! Replies as trees of plain structs, whose strings point into the session's packed reply.

use std::ffi::{c_char, c_int};
use std::ptr;

use kermes_core::reply::{Item, Reader, Reply};

/// Which fields of a kermes_reply hold its value.
pub type kermes_type = c_int;

pub const KERMES_NULL: kermes_type = 0;
/// `integer`.
pub const KERMES_INTEGER: kermes_type = 1;
/// `real`.
pub const KERMES_DOUBLE: kermes_type = 2;
/// `integer`, which is 0 or 1.
pub const KERMES_BOOLEAN: kermes_type = 3;
/// `string` and `length`.
pub const KERMES_STRING: kermes_type = 4;
/// `string` and `length`: a short answer such as OK.
pub const KERMES_STATUS: kermes_type = 5;
/// `string` and `length`: a code such as WRONGTYPE, a space and a message.
pub const KERMES_ERROR: kermes_type = 6;
/// `elements` and `length`: an array, a set or a message.
pub const KERMES_ARRAY: kermes_type = 7;
/// `elements` and `length`: keys and values in turn, both counted.
pub const KERMES_MAP: kermes_type = 8;

/// A reply in RESP3's shape, or in RESP2's after HELLO 2. The fields that its type does not use are zero.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct kermes_reply {
    pub r#type: kermes_type,
    pub integer: i64,
    pub real: f64,
    /// It may contain NUL bytes, and one more follows it.
    pub string: *const c_char,
    pub length: usize,
    pub elements: *const kermes_reply,
}

const NULL: kermes_reply = kermes_reply {
    r#type: KERMES_NULL,
    integer: 0,
    real: 0.0,
    string: ptr::null(),
    length: 0,
    elements: ptr::null(),
};

#[derive(Default)]
pub struct Tree(Vec<kermes_reply>);

impl Tree {
    /// Lays out the `count` replies in `reply`, which cannot be read again, and gives the first.
    pub fn build(&mut self, reply: &mut Reply, count: usize) -> *const kermes_reply {
        const KEPT_NODES: usize = 1 << 16;
        self.0.clear();
        self.0.shrink_to(KEPT_NODES);
        let buffer = reply.buffer();
        buffer.push(0);
        self.read(&mut Reader::new(buffer), count);

        // Only now do the nodes stay put. The byte after a string is the next item's type, which has been read.
        let (nodes, start) = (self.0.as_ptr(), buffer.as_ptr().addr());
        for node in &mut self.0 {
            if !node.string.is_null() {
                let offset = node.string.addr() - start;
                buffer[offset + node.length] = 0;
                node.string = buffer.as_ptr().wrapping_add(offset).cast();
            } else if node.length > 0 {
                node.elements = nodes.wrapping_add(std::mem::take(&mut node.integer) as usize);
            }
        }
        self.0.as_ptr()
    }

    /// Adds `count` neighbours, and gives the index of the first, which an aggregate keeps in `integer` for now.
    fn read(&mut self, reader: &mut Reader, count: usize) -> usize {
        let first = self.0.len();
        self.0.resize(first + count, NULL);
        for index in first..first + count {
            let string = |r#type, text: &[u8]| kermes_reply {
                r#type,
                string: text.as_ptr().cast(),
                length: text.len(),
                ..NULL
            };
            self.0[index] = match reader.next().unwrap_or(Item::Null) {
                Item::Null => NULL,
                Item::Integer(integer) => kermes_reply { r#type: KERMES_INTEGER, integer, ..NULL },
                Item::Double(real) => kermes_reply { r#type: KERMES_DOUBLE, real, ..NULL },
                Item::Boolean(truth) => {
                    kermes_reply { r#type: KERMES_BOOLEAN, integer: truth.into(), ..NULL }
                }
                Item::Bulk(text) | Item::BigNumber(text) | Item::Verbatim { text, .. } => {
                    string(KERMES_STRING, text)
                }
                Item::Status(text) => string(KERMES_STATUS, text),
                Item::Error(text) => string(KERMES_ERROR, text),
                Item::Array(length) | Item::Set(length) | Item::Push(length) => {
                    self.aggregate(reader, KERMES_ARRAY, length)
                }
                Item::Map(pairs) => self.aggregate(reader, KERMES_MAP, pairs * 2),
            };
        }
        first
    }

    fn aggregate(&mut self, reader: &mut Reader, r#type: kermes_type, length: usize) -> kermes_reply {
        let integer = if length == 0 { 0 } else { self.read(reader, length) as i64 };
        kermes_reply { r#type, integer, length, ..NULL }
    }
}

/// How many whole replies there are in `packed`.
pub fn count(packed: &[u8]) -> usize {
    let (mut replies, mut owed) = (0, 0);
    for item in Reader::new(packed) {
        if owed == 0 {
            replies += 1;
        } else {
            owed -= 1;
        }
        owed += match item {
            Item::Array(length) | Item::Set(length) | Item::Push(length) => length,
            Item::Map(pairs) => pairs * 2,
            _ => 0,
        };
    }
    replies
}
