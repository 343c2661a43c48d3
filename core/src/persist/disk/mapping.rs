//! A range of a file in memory: writing to it takes no system call, and outlives the process.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use memmap2::{MmapOptions, MmapRaw};

use crate::bytes::{SHORT, copy_short};

/// No reference to the mapped bytes is ever made, because the file is also written through its descriptor.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Maps a range that has its disk space, and takes its page faults now so that writers do not.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn new(file: &fs::File, range: Range<u64>) -> io::Result<Self> {
        let map =
            MmapOptions::new().offset(range.start).len((range.end - range.start) as usize).map_raw(file)?;
        #[cfg(target_os = "linux")]
        populate(&map)?;
        Ok(Self(map))
    }

    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset <= self.0.len() && bytes.len() <= self.0.len() - offset);
        // SAFETY: the range is inside the mapping, `&mut self` excludes its other writers, and `bytes` cannot
        // overlap it because nothing refers to it.
        unsafe { self.0.as_mut_ptr().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Writes `header` and then `payload`, a short one without a call.
    #[inline(always)]
    pub fn write_frame(&mut self, offset: usize, header: [u8; 8], payload: &[u8]) {
        assert!(offset.checked_add(header.len() + payload.len()).is_some_and(|end| end <= self.0.len()));
        // SAFETY: as in `write`.
        unsafe {
            let target = self.0.as_mut_ptr().add(offset);
            target.cast::<[u8; 8]>().write(header);
            let target = target.add(header.len());
            if payload.len() <= SHORT {
                copy_short(payload, target);
            } else {
                target.copy_from_nonoverlapping(payload.as_ptr(), payload.len());
            }
        }
    }

    #[inline]
    pub fn prefetch(&self, offset: usize) {
        crate::prefetch::prefetch(self.0.as_ptr().wrapping_add(offset));
    }

    /// Writes a little-endian word in one instruction, so that a killed process leaves all of it or none.
    #[inline]
    pub fn write_word(&mut self, offset: usize, word: u64) {
        assert!(offset < self.0.len().saturating_sub(7));
        let pointer = self.0.as_mut_ptr().wrapping_add(offset).cast::<()>().cast::<u64>();
        assert!(pointer.is_aligned());
        // SAFETY: the word is aligned and inside the mapping, and `&mut self` excludes its other writers.
        // Release keeps earlier writes before it for the next process to read the file.
        unsafe { AtomicU64::from_ptr(pointer) }.store(word.to_le(), Ordering::Release);
    }
}

#[cfg(target_os = "linux")]
fn populate(map: &MmapRaw) -> io::Result<()> {
    const STEP: usize = 256 << 10;
    let mut pace = crate::pace::Pace::new();
    for offset in (0..map.len()).step_by(STEP) {
        pace.breathe();
        match map.advise_range(memmap2::Advice::PopulateWrite, offset, STEP.min(map.len() - offset)) {
            // Kernels before 5.14 do not know this advice, and leave the faults to the writers.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => break,
            outcome => outcome?,
        }
    }
    Ok(())
}
