//! A pipeline's commands in native form, and running them together.

use std::ops::Range;

use kermes::commands::{self, BLOCKING, Command};
use kermes::context::Door;
use kermes::reply::Item;
use kermes::session::Outcome;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::doors::Detaching;
use crate::interpreter::{Object, fetched, new_list, raised};
use crate::line::{self, Line};
use crate::loans::Loan;
use crate::methods::as_command;
use crate::objects::Shape;
use crate::words::{Recording, Slices};

/// How many commands have their keys fetched together.
const BATCH: usize = 16;
/// A longer pipeline lets other threads run meanwhile.
const LONGEST_ATTACHED: usize = 1000;

#[derive(Default)]
pub struct Queue {
    words: Recording,
    entries: Vec<Entry>,
}

struct Entry {
    command: &'static Command,
    words: Range<usize>,
    source: Source,
}

enum Source {
    Method(Shape),
    /// The arguments and options of `execute_command`.
    Call(Py<PyTuple>, Py<PyDict>),
}

/// The replies; the place, command name and options of those that still need their callbacks; and whether any
/// is an error.
pub type Replies<'py> = (Object<'py>, Vec<(usize, Object<'py>, Py<PyDict>)>, bool);

impl Queue {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn push_method(&mut self, command: &'static Command, words: &[&[u8]], shape: Shape) {
        self.push(command, words, Source::Method(shape));
    }

    pub fn push_call(
        &mut self,
        command: &'static Command,
        words: &[&[u8]],
        arguments: &Bound<'_, PyTuple>,
        options: &Bound<'_, PyDict>,
    ) {
        self.push(command, words, Source::Call(arguments.clone().unbind(), options.clone().unbind()));
    }

    #[inline]
    fn push(&mut self, command: &'static Command, words: &[&[u8]], source: Source) {
        self.entries.push(Entry { command, words: self.words.add(words), source });
    }

    pub fn to_commands<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let commands = self.entries.iter().map(|entry| match &entry.source {
            Source::Method(shape) => as_command(py, self.words.words(&entry.words), *shape),
            Source::Call(arguments, options) => Ok((arguments.bind(py).clone(), options.bind(py).clone())),
        });
        PyList::new(py, commands.collect::<PyResult<Vec<_>>>()?)
    }

    /// `None` means that nothing was done.
    pub fn run<'py>(
        &self,
        py: Python<'py>,
        mut loan: Loan<'_>,
        atomic: bool,
    ) -> PyResult<Option<Replies<'py>>> {
        if !atomic && self.entries.iter().any(|entry| entry.command.is(BLOCKING)) {
            return Ok(None);
        }
        let line = loan.line();
        line.reply.clear();
        let is_long = self.len() > LONGEST_ATTACHED
            || self.entries.iter().any(|entry| line::may_take_long(entry.command));
        let work = |line: &mut Line, door: &mut dyn Door, from| {
            if atomic { self.transact(line, door) } else { self.run_from(from, line, door) }
        };
        let mut done = if is_long {
            line.detached(py, |line, door| work(line, door, 0))?
        } else {
            work(line, &mut Detaching(py), 0)
        };
        if done == 0 {
            return Ok(None);
        }
        // It is too late to leave the rest to redis-py, so wait here for whoever has the lock.
        while done < self.len() {
            py.check_signals()?;
            done = line.detached(py, |line, door| work(line, door, done))?;
        }
        let style = line.style;
        line::read_reply(py, loan, style, |objects| {
            if atomic && objects.is_at_error() {
                return Err(PyErr::from_value(fetched(py, objects.next(Shape::Plain))?));
            } else if atomic {
                objects.skip_header();
            }
            let (mut unfinished, mut failed, mut entries) =
                (Vec::new(), false, self.entries.iter().enumerate());
            let replies = new_list(py, self.len(), || {
                let Some((place, entry)) = entries.next() else {
                    return raised(py, Err(PyRuntimeError::new_err("a pipeline lost a command")));
                };
                let is_error = objects.is_at_error();
                failed |= is_error;
                match &entry.source {
                    Source::Method(shape) => return objects.next(*shape),
                    Source::Call(..) if is_error => {}
                    Source::Call(arguments, options) => {
                        unfinished.push((
                            place,
                            raised(py, arguments.bind(py).get_item(0))?,
                            options.clone_ref(py),
                        ));
                    }
                }
                objects.next(Shape::Plain)
            });
            Ok(Some((fetched(py, replies)?, unfinished, failed)))
        })
    }

    /// Returns how many commands have run, in all. It stops at one that meets a lock.
    fn run_from(&self, from: usize, line: &mut Line, door: &mut dyn Door) -> usize {
        let (session, reply) = (&mut line.pipe.session, &mut line.reply);
        let (mut done, mut words) = (from, Slices::new());
        'all: while done < self.len() {
            let (rest, is_remote) = (&self.entries[done..], !session.store().is_owner());
            let commands = rest.iter().map(|entry| self.words.words(&entry.words).collect::<Slices>());
            if is_remote && let answered @ 1.. = session.run_together(commands, reply, door) {
                done += answered;
                continue;
            }
            let batch = &rest[..if is_remote { 1 } else { rest.len().min(BATCH) }];
            session.begin_batch(batch.iter().filter_map(|entry| self.words.words(&entry.words).nth(1)));
            for entry in batch {
                self.words.read(&entry.words, &mut words);
                if session.start_with(entry.command, &words, reply, door) != Outcome::Done {
                    break 'all;
                }
                done += 1;
            }
        }
        session.end_batch();
        done
    }

    /// Runs all the commands, or none if the transaction is refused or meets a lock.
    fn transact(&self, line: &mut Line, door: &mut dyn Door) -> usize {
        let mut send = |line: &mut Line, name: &[u8]| {
            line.reply.clear();
            let outcome = commands::find(name)
                .map(|row| line.pipe.session.start_with(row, &[name], &mut line.reply, door));
            let is_refusal = |text: &[u8]| name != b"EXEC" || text.starts_with(b"EXECABORT");
            outcome == Some(Outcome::Done)
                && !matches!(line.reply.reader().next(), Some(Item::Error(text)) if is_refusal(text))
        };
        if !send(line, b"MULTI") {
            return 0;
        }
        if self.run_from(0, line, &mut ()) == self.len() && send(line, b"EXEC") {
            return self.len();
        }
        // After a refused EXEC there is nothing to discard, but the line must not be left in a transaction.
        if !send(line, b"DISCARD") {
            line.bell.ring();
        }
        0
    }
}
