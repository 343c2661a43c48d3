//! Native methods: a table of rows, and one path for each thing that a class can do with a row.

mod entry;
mod row;
mod table;

pub use entry::add_methods;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};
use row::Row;
use table::ROWS;

use crate::awaitable::Call;
use crate::interpreter::{Argument, bytes_of, raised, text_of};
use crate::line::{self, Attempt};
use crate::objects::Shape;
use crate::shortcut::{self, Level, Shortcut};
use crate::words::Words;

pub fn names() -> impl Iterator<Item = &'static str> {
    ROWS.iter().map(|row| row.method)
}

/// The parameters that a native method covers.
#[pyfunction]
pub fn parameters(method: &str) -> PyResult<Vec<&'static str>> {
    let row =
        ROWS.iter().find(|row| row.method == method).ok_or_else(|| PyKeyError::new_err(method.to_owned()))?;
    Ok(row.parameters.iter().map(|parameter| parameter.name).collect())
}

/// What `execute_command` needs to give the same result as the method that spelt these words.
pub fn as_command<'a, 'py>(
    py: Python<'py>,
    words: impl Iterator<Item = &'a [u8]>,
    shape: Shape,
) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyDict>)> {
    // redis-py looks up callbacks by the name, and quotes the rest in errors.
    let object = |(place, word): (usize, &[u8])| match place {
        0 => PyString::new(py, &String::from_utf8_lossy(word)).into_any(),
        _ => PyBytes::new(py, word).into_any(),
    };
    let options = PyDict::new(py);
    shape.option().map(|name| options.set_item(name, true)).transpose()?;
    Ok((PyTuple::new(py, words.enumerate().map(object).collect::<Vec<_>>())?, options))
}

/// One call of a method, as CPython passes it.
#[derive(Clone, Copy)]
struct Invocation<'a, 'py> {
    client: &'a Bound<'py, Shortcut>,
    /// Those given by position, and then those named by `keywords`.
    arguments: &'a [Argument<'a, 'py>],
    keywords: Option<Borrowed<'a, 'py, PyTuple>>,
}

/// What a class does with a row.
trait Manner {
    fn attempt<'py>(row: &'static Row, invocation: Invocation<'_, 'py>) -> Attempt<'py>;
}

/// Spells the command into `$words`, or declines. It cannot be a function, since the words borrow from its
/// stack.
macro_rules! spell {
    ($row:ident, $invocation:ident => $loans:pat, $command:ident, $words:ident, $shape:ident) => {
        let Some($loans) = shortcut::loans($invocation.client, Level::Methods) else {
            return Attempt::Declined;
        };
        let mut digits = [0; _];
        let mut $words = Words::new(&mut digits);
        let Some(($command, $shape)) = $row.spell($invocation.arguments, $invocation.keywords, &mut $words)
        else {
            return Attempt::Declined;
        };
    };
}

/// A client runs the command.
struct Run;

impl Manner for Run {
    #[inline(always)]
    fn attempt<'py>(row: &'static Row, invocation: Invocation<'_, 'py>) -> Attempt<'py> {
        spell!(row, invocation => loans, command, words, shape);
        let py = invocation.client.py();
        let Some(loan) = loans.borrow(py) else { return Attempt::Declined };
        line::run(py, loan, command, words.as_slices(), shape, false)
    }
}

/// A client's `get` copies the value straight from the store into its object.
struct Get;

impl Manner for Get {
    #[inline(always)]
    fn attempt<'py>(row: &'static Row, invocation: Invocation<'_, 'py>) -> Attempt<'py> {
        let py = invocation.client.py();
        if let (&[name], None) = (invocation.arguments, invocation.keywords)
            && let Some(name) = text_of(name).or_else(|| bytes_of(name))
            && let Some(mut loan) = shortcut::borrow(invocation.client, Level::Methods)
        {
            let line = loan.line();
            let style = line.style;
            let made = line.pipe.session.try_get(name, |value| match value {
                Some(value) => style.accepts(value).then(|| style.string(py, value)),
                None => Some(Some(py.None().into_bound(py))),
            });
            if let Some(Some(object)) = made {
                return Attempt::Made(object);
            }
        }
        get_in_full(row, invocation)
    }
}

#[cold]
fn get_in_full<'py>(row: &'static Row, invocation: Invocation<'_, 'py>) -> Attempt<'py> {
    Run::attempt(row, invocation)
}

/// A pipeline queues the command, and returns itself.
struct Enqueue;

impl Manner for Enqueue {
    #[inline(always)]
    fn attempt<'py>(row: &'static Row, invocation: Invocation<'_, 'py>) -> Attempt<'py> {
        spell!(row, invocation => _, command, words, shape);
        let pipeline = invocation.client;
        let Some(mut queue) = pipeline.get().queue.enter(pipeline.py()) else { return Attempt::Declined };
        queue.get_or_insert_default().push_method(command, words.as_slices(), shape);
        Attempt::Made(Some(pipeline.clone().into_any()))
    }
}

/// An asyncio client returns a coroutine that will run the command.
struct Defer;

impl Manner for Defer {
    #[inline(always)]
    fn attempt<'py>(row: &'static Row, invocation: Invocation<'_, 'py>) -> Attempt<'py> {
        spell!(row, invocation => _, command, words, shape);
        let py = invocation.client.py();
        let call = Bound::new(py, Call::new(invocation.client, command, words.as_slices(), shape));
        Attempt::Made(raised(py, call).map(Bound::into_any))
    }
}
