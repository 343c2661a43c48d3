//! The end of the log, where records are appended.
//!
//! A window is a stretch of the file that has its disk space and, usually, a mapping. A record that fits the
//! windows is copied into them. Any other goes through a system call, so a writer never waits for a window.

use std::ops::Range;
use std::sync::Arc;

use super::file::{LogFile, Mark};
use crate::persist::disk::Mapping;
use crate::persist::error::Result;
use crate::persist::frame::{self, FRAME_HEADER_LENGTH, FrameHeader};

const PREFETCH_DISTANCE: usize = 512;

#[derive(Default)]
pub struct Window {
    pub range: Range<u64>,
    pub mapping: Option<Mapping>,
}

pub struct Tail {
    pub file: Arc<LogFile>,
    /// The offset of the next record.
    pub end: u64,
    /// Added to an offset, it gives a position that grows across files.
    pub base: u64,
    /// The mapped header of the file.
    pub marks: Option<Mapping>,
    pub window: Window,
    pub next: Option<Window>,
    /// Unmapping is slow, so it is left to the thread that prepares windows.
    pub spent: Vec<Window>,
    /// The file has its disk space up to this offset.
    pub reserved: u64,
    pub wants_window: bool,
    /// Whether the file takes no more records: one was lost, or the log was closed.
    pub shut: bool,
    pub closed: bool,
    /// Earlier files that are not yet synced, with their lengths.
    pub sealed: Vec<(Arc<LogFile>, u64)>,
}

impl Tail {
    pub fn new(file: LogFile, end: u64) -> Self {
        Self {
            file: Arc::new(file),
            end,
            base: 0,
            marks: None,
            window: Window::default(),
            next: None,
            spent: Vec::new(),
            reserved: 0,
            wants_window: false,
            shut: false,
            closed: false,
            sealed: Vec::new(),
        }
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.base + self.end
    }

    /// Appends a record of one frame, if it fits the window.
    #[inline]
    pub fn copy(&mut self, header: FrameHeader, record: &[u8]) -> bool {
        let after = self.end + (FRAME_HEADER_LENGTH + record.len()) as u64;
        let Window { range, mapping: Some(mapping) } = &mut self.window else { return false };
        if after > range.end {
            return false;
        }
        let start = (self.end - range.start) as usize;
        // Unlocking waits for these stores, so their cache lines should be here by the time they are needed.
        mapping.prefetch(start + PREFETCH_DISTANCE);
        mapping.write_frame(start, header.to_bytes(), record);
        self.advance(after);
        true
    }

    /// Appends a record of one frame, if it runs from this window into the next.
    pub fn copy_across(&mut self, header: FrameHeader, record: &[u8]) -> bool {
        let after = self.end + (FRAME_HEADER_LENGTH + record.len()) as u64;
        let Window { range, mapping: Some(first) } = &mut self.window else { return false };
        let Some(Window { range: next, mapping: Some(second) }) = &mut self.next else { return false };
        if range.end != next.start || !(self.end..after).contains(&next.start) || after > next.end {
            return false;
        }
        let frame = [&header.to_bytes(), record].concat();
        let (start, rest) = frame.split_at((next.start - self.end) as usize);
        first.write((self.end - range.start) as usize, start);
        second.write(0, rest);
        self.advance(after);
        true
    }

    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        let after = frame::write_frames(&self.file.named, self.end, record, true)?;
        self.advance(after);
        Ok(())
    }

    #[inline]
    fn advance(&mut self, after: u64) {
        if let Some(marks) = &mut self.marks {
            marks.write_word(Mark::Written as usize, self.end);
        }
        self.end = after;
    }

    /// Moves on to the next window if this one is used up. True if another has to be prepared.
    pub fn turn_window(&mut self) -> bool {
        if self.end < self.window.range.end {
            return false;
        }
        if let Some(next) = self.next.take() {
            self.spent.push(std::mem::replace(&mut self.window, next));
        }
        !std::mem::replace(&mut self.wants_window, true)
    }

    /// Stops using the file's mappings.
    pub fn retire_windows(&mut self) {
        let marks = Window { range: 0..0, mapping: self.marks.take() };
        self.spent.extend([marks, std::mem::take(&mut self.window)].into_iter().chain(self.next.take()));
    }
}
