//! Turns a packed reply into the objects that redis-py's parser and response callbacks would make of it.
//!
//! Every function gives `None` once it has raised an exception. Shapes accept both protocols' forms.

use std::ffi::CStr;

use kermes::reply::{Item, Reader};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PySet, PyString};
use pyo3::{IntoPyObjectExt, intern};

use crate::field_names;
use crate::interpreter::{Object, call, new_bytes, new_list, new_pair, new_text, raised};

/// What a response callback does to a reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Plain,
    /// `OK` or a count, as a boolean. A null stays `None`.
    Truth,
    /// A score or a null.
    Float,
    Set,
    Dict,
    /// Members with their scores, from a range.
    Scored,
    /// Members with their scores, from `ZPOPMIN` or `ZPOPMAX`.
    Popped,
    /// A key and its element, from a blocking pop.
    Pair,
    /// The old value, from `SET ... GET`.
    Previous,
}

impl Shape {
    /// The option that tells redis-py's callback to give this shape.
    pub fn option(self) -> Option<&'static str> {
        match self {
            Self::Scored | Self::Popped => Some("withscores"),
            Self::Previous => Some("get"),
            _ => None,
        }
    }
}

/// Which of redis-py's sets of response callbacks a client has.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Callbacks {
    #[default]
    Resp2,
    Resp3,
    Unified,
}

/// A client's choices about its results.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// The name of the error handler, if strings are decoded.
    errors: Option<&'static CStr>,
    callbacks: Callbacks,
}

impl Style {
    /// `None` for an error handler that is not built in, which would be Python code.
    pub fn new(errors: Option<&str>, callbacks: &str) -> Option<Self> {
        const HANDLERS: [&CStr; 5] =
            [c"strict", c"replace", c"ignore", c"surrogateescape", c"backslashreplace"];
        let errors = match errors {
            Some(name) => Some(HANDLERS.into_iter().find(|known| known.to_bytes() == name.as_bytes())?),
            None => None,
        };
        let callbacks = match callbacks {
            "resp3" => Callbacks::Resp3,
            "unified" => Callbacks::Unified,
            _ => Callbacks::Resp2,
        };
        Some(Self { errors, callbacks })
    }

    pub fn undecoded(self) -> Self {
        Self { errors: None, ..self }
    }

    #[inline(always)]
    pub fn decodes(self) -> bool {
        self.errors.is_some()
    }

    /// Whether [`Self::string`] is sure to run no Python code.
    #[inline(always)]
    pub fn accepts(self, bytes: &[u8]) -> bool {
        self.errors.is_none() || bytes.is_ascii() || str::from_utf8(bytes).is_ok()
    }

    #[inline(always)]
    pub fn string<'py>(self, py: Python<'py>, bytes: &[u8]) -> Option<Object<'py>> {
        match self.errors {
            None => new_bytes(py, bytes),
            Some(errors) => new_text(py, bytes, errors),
        }
    }

    /// The commonest replies, whose objects can be made without running any Python code.
    #[inline(always)]
    pub fn scalar<'py>(self, py: Python<'py>, item: Item<'_>, shape: Shape) -> Scalar<'py> {
        let truth = |value| PyBool::new(py, value).to_owned().into_any();
        Scalar::Made(Some(match (item, shape) {
            (Item::Integer(value), Shape::Truth) => truth(value != 0),
            (Item::Integer(value), _) => PyInt::new(py, value).into_any(),
            (Item::Status(_), Shape::Truth) => truth(true),
            (Item::Null, _) => py.None().into_bound(py),
            (Item::Double(value), _) => PyFloat::new(py, value).into_any(),
            (Item::Bulk(text), Shape::Float) => return Scalar::Made(parse_float(py, text)),
            (Item::Bulk(text) | Item::Status(text), _) if self.accepts(text) => {
                return Scalar::Made(self.string(py, text));
            }
            _ => return Scalar::Other,
        }))
    }
}

pub enum Scalar<'py> {
    Made(Option<Object<'py>>),
    Other,
}

pub struct Objects<'a, 'py> {
    py: Python<'py>,
    reader: Reader<'a>,
    style: Style,
}

impl<'a, 'py> Objects<'a, 'py> {
    pub fn new(py: Python<'py>, reader: Reader<'a>, style: Style) -> Self {
        Self { py, reader, style }
    }

    pub fn is_at_error(&self) -> bool {
        matches!(self.reader.clone().next(), Some(Item::Error(_)))
    }

    /// Steps into an array, so that its elements can have shapes of their own.
    pub fn skip_header(&mut self) {
        self.reader.next();
    }

    /// The next reply. An error becomes an exception object, which is returned and not raised.
    #[inline(never)]
    pub fn next(&mut self, shape: Shape) -> Option<Object<'py>> {
        let item = self.item()?;
        match self.style.scalar(self.py, item, shape) {
            Scalar::Made(object) => object,
            Scalar::Other => self.other(item, shape),
        }
    }

    /// A command's one reply, which [`Style::scalar`] has turned down. An error is raised.
    #[inline(always)]
    pub fn result(&mut self, shape: Shape) -> Option<Object<'py>> {
        if shape == Shape::Plain
            && let Some(length) = self.reader.next_array()
        {
            return new_list(self.py, length, || self.element());
        }
        match self.item()? {
            Item::Error(text) => {
                raised(self.py, exception(self.py, text).and_then(|error| Err(PyErr::from_value(error))))
            }
            item => self.other(item, shape),
        }
    }

    /// An element of an aggregate, which is nearly always a string.
    #[inline(always)]
    fn element(&mut self) -> Option<Object<'py>> {
        match self.reader.next_bulk() {
            Some(text) => self.style.string(self.py, text),
            None => self.next(Shape::Plain),
        }
    }

    #[inline(always)]
    fn item(&mut self) -> Option<Item<'a>> {
        self.reader.next().or_else(|| raised(self.py, Err(PyRuntimeError::new_err("a reply ended early"))))
    }

    fn other(&mut self, item: Item<'_>, shape: Shape) -> Option<Object<'py>> {
        let py = self.py;
        match (item, shape) {
            (Item::Map(pairs), _) => self.dict(pairs),
            (Item::Array(length), Shape::Dict) => self.dict(length / 2),
            (Item::Array(length) | Item::Set(length), Shape::Set) => self.set(length),
            (Item::Array(length), Shape::Scored | Shape::Popped) => self.scored(length, shape),
            (Item::Array(2), Shape::Pair) => self.pair(Shape::Plain),
            (Item::Array(length) | Item::Set(length) | Item::Push(length), _) => {
                new_list(py, length, || self.element())
            }
            (Item::Bulk(text) | Item::Status(text) | Item::Verbatim { text, .. }, _) => {
                self.style.string(py, text)
            }
            (Item::Boolean(value), _) => raised(py, value.into_bound_py_any(py)),
            (Item::BigNumber(digits), _) => {
                raised(py, py.get_type::<PyInt>().call1((new_bytes(py, digits)?,)))
            }
            (Item::Error(text), _) => raised(py, exception(py, text)),
            (Item::Null | Item::Integer(_) | Item::Double(_), _) => unreachable!("scalars have been made"),
        }
    }

    fn dict(&mut self, pairs: usize) -> Option<Object<'py>> {
        let dict = PyDict::new(self.py);
        for _ in 0..pairs {
            let name = match (pairs <= field_names::MOST_FIELDS).then(|| self.reader.next_bulk()).flatten() {
                Some(name) => field_names::object(self.py, self.style, name),
                None => self.element(),
            };
            raised(self.py, dict.set_item(name?, self.element()?))?;
        }
        Some(dict.into_any())
    }

    fn set(&mut self, length: usize) -> Option<Object<'py>> {
        let set = raised(self.py, PySet::empty(self.py))?;
        for _ in 0..length {
            raised(self.py, set.add(self.element()?))?;
        }
        Some(set.into_any())
    }

    /// RESP3 nests each member with its score, except in a pop without a count.
    fn scored(&mut self, length: usize, shape: Shape) -> Option<Object<'py>> {
        let nested = self.reader.clone().next_array().is_some();
        if !nested && shape == Shape::Popped && self.style.callbacks == Callbacks::Resp3 {
            return self.other(Item::Array(length), Shape::Plain);
        }
        new_list(self.py, if nested { length } else { length / 2 }, || {
            if nested {
                self.reader.next_array();
            }
            self.pair(Shape::Float)
        })
    }

    #[inline(always)]
    fn pair(&mut self, shape: Shape) -> Option<Object<'py>> {
        let first = self.element()?;
        let second = match self.reader.next_double() {
            Some(score) => PyFloat::new(self.py, score).into_any(),
            None => self.next(shape)?,
        };
        match self.style.callbacks {
            Callbacks::Resp2 => new_pair(first, second),
            Callbacks::Resp3 | Callbacks::Unified => {
                raised(self.py, PyList::new(self.py, [first, second]).map(Bound::into_any))
            }
        }
    }
}

fn parse_float<'py>(py: Python<'py>, text: &[u8]) -> Option<Object<'py>> {
    let value = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    let value = value.ok_or_else(|| PyValueError::new_err("a reply is not a number"));
    Some(PyFloat::new(py, raised(py, value)?).into_any())
}

/// redis-py chooses the class and the message.
#[cold]
fn exception<'py>(py: Python<'py>, text: &[u8]) -> PyResult<Object<'py>> {
    static PARSER: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
    let parser = PARSER.import(py, "redis._parsers.base", "BaseParser")?;
    let text = PyString::new(py, &String::from_utf8_lossy(text)).into_any();
    call(intern!(py, "parse_error"), &[parser.as_borrowed(), text.as_borrowed()], None)
}
