//! Turns Python's values into a command's words, exactly as redis-py's encoder would.
//!
//! Strings are borrowed, not copied. Whatever redis-py would refuse, or might treat in a way of its own,
//! gives `None`, and the caller leaves the call to redis-py.
#![allow(unsafe_code)]

use std::{mem, ptr};

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMemoryView, PyTuple};
use pyo3::{Borrowed, ffi};
use smallvec::SmallVec;

use crate::interpreter::{Argument, Object, bytes_of, integer_of, text_of};

/// Room on the caller's stack for the digits of a few numbers.
pub type Digits = [u8; 64];

pub type Slices<'a> = SmallVec<[&'a [u8]; 12]>;

pub struct Words<'a, 'py> {
    slices: Slices<'a>,
    digits: &'a mut [u8],
    /// Objects that were made here, and that some of the slices point into.
    kept: Vec<Object<'py>>,
}

impl<'a, 'py> Words<'a, 'py> {
    #[inline(always)]
    pub fn new(digits: &'a mut Digits) -> Self {
        Self { slices: SmallVec::new(), digits, kept: Vec::new() }
    }

    /// Words from a list or a dict are good only until Python code next runs or the thread detaches.
    #[inline(always)]
    pub fn as_slices(&self) -> &[&[u8]] {
        &self.slices
    }

    #[inline(always)]
    pub fn push(&mut self, word: &'a [u8]) {
        self.slices.push(word);
    }

    /// Starts again from the command's name.
    pub fn keep_name(&mut self) {
        self.slices.truncate(1);
    }

    #[inline(always)]
    pub fn push_value(&mut self, value: Argument<'a, 'py>) -> Option<()> {
        match text_of(value).or_else(|| bytes_of(value)) {
            Some(word) => self.push(word),
            None => self.push_other(value)?,
        }
        Some(())
    }

    pub fn push_integer(&mut self, py: Python<'py>, integer: i64) -> Option<()> {
        const SINGLE: &[u8] = b"0123456789";
        match integer {
            0..=9 => self.push(&SINGLE[integer as usize..=integer as usize]),
            -1 => self.push(b"-1"),
            _ => self.push_digits(py, itoa::Buffer::new().format(integer))?,
        }
        Some(())
    }

    fn push_other(&mut self, value: Argument<'a, 'py>) -> Option<()> {
        let py = value.py();
        if let Some(integer) = integer_of(value) {
            return self.push_integer(py, integer);
        }
        if let Ok(float) = value.cast_exact::<PyFloat>() {
            // In this range `repr` writes the shortest digits with no exponent, as ryu does.
            if (1e-4..1e15).contains(&float.value().abs()) || float.value() == 0.0 {
                return self.push_digits(py, ryu::Buffer::new().format_finite(float.value()));
            }
        } else if value.is_exact_instance_of::<PyByteArray>() || value.is_exact_instance_of::<PyMemoryView>()
        {
            return self.push_kept(py.get_type::<PyBytes>().call1((value,)).ok()?);
        } else if !value.is_exact_instance_of::<PyInt>() {
            return None;
        }
        self.push_kept(value.repr().ok()?.into_any())
    }

    fn push_digits(&mut self, py: Python<'py>, digits: &str) -> Option<()> {
        if digits.len() > self.digits.len() {
            return self.push_kept(PyBytes::new(py, digits.as_bytes()).into_any());
        }
        let (word, rest) = mem::take(&mut self.digits).split_at_mut(digits.len());
        word.copy_from_slice(digits.as_bytes());
        self.digits = rest;
        self.push(word);
        Some(())
    }

    fn push_kept(&mut self, string: Object<'py>) -> Option<()> {
        let string = self.keep(string);
        self.push(text_of(string).or_else(|| bytes_of(string))?);
        Some(())
    }

    fn keep(&mut self, object: Object<'py>) -> Argument<'a, 'py> {
        // SAFETY: `kept` holds the object until `self` goes, and slices are lent out only for borrows of
        // `self`.
        let borrowed = unsafe { Borrowed::from_ptr(object.py(), object.as_ptr()) };
        self.kept.push(object);
        borrowed
    }

    /// A value from a container. Only strings and numbers are taken: converting anything else could run the
    /// garbage collector, and with it code that empties the container.
    #[inline]
    fn push_item(&mut self, py: Python<'py>, item: *mut ffi::PyObject) -> Option<()> {
        // SAFETY: the container outlives `self`, and nothing can change it before the words have been used.
        let item = unsafe { Borrowed::from_ptr(py, item) };
        if item.is_exact_instance_of::<PyByteArray>() || item.is_exact_instance_of::<PyMemoryView>() {
            return None;
        }
        self.push_value(item)
    }

    /// The items of a list or a tuple that is not empty, or else one value.
    pub fn push_list(&mut self, mut list: Argument<'a, 'py>) -> Option<()> {
        if let Ok(mutable) = list.cast_exact::<PyList>() {
            list = self.keep(mutable.to_tuple().into_any());
        }
        let Ok(tuple) = list.cast_exact::<PyTuple>() else { return self.push_value(list) };
        let items = tuple.as_slice();
        self.slices.reserve(items.len());
        items.first()?;
        items.iter().try_for_each(|item| self.push_item(list.py(), item.as_ptr()))
    }

    /// The keys and values of a `dict` that is not empty. It must come last.
    pub fn push_pairs(&mut self, mut mapping: Argument<'a, 'py>, value_first: bool) -> Option<()> {
        let dict = mapping.cast_exact::<PyDict>().ok().filter(|dict| !dict.is_empty())?;
        if cfg!(Py_GIL_DISABLED) {
            mapping = self.keep(dict.copy().ok()?.into_any());
        }
        let (mut position, mut key, mut value) = (0, ptr::null_mut(), ptr::null_mut());
        // SAFETY: it is a dict, and the interpreter's lock or the copy keeps other threads from changing it.
        while unsafe { ffi::PyDict_Next(mapping.as_ptr(), &raw mut position, &raw mut key, &raw mut value) }
            != 0
        {
            let (first, second) = if value_first { (value, key) } else { (key, value) };
            self.push_item(mapping.py(), first)?;
            self.push_item(mapping.py(), second)?;
        }
        Some(())
    }
}

/// Words that own their bytes, for commands that run later.
#[derive(Default)]
pub struct Recording {
    bytes: SmallVec<[u8; 64]>,
    ends: SmallVec<[usize; 4]>,
}

impl Recording {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn extend(&mut self, words: &[&[u8]]) {
        for word in words {
            self.bytes.extend_from_slice(word);
            self.ends.push(self.bytes.len());
        }
    }

    #[inline]
    pub fn word(&self, place: usize) -> &[u8] {
        &self.bytes[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]]
    }

    #[inline]
    pub fn words(&self, places: std::ops::Range<usize>) -> Slices<'_> {
        places.map(|place| self.word(place)).collect()
    }
}
