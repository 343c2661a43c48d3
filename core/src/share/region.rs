//! Memory that another process has too. It may write anything there at any time, so all of it is atomic words.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::{MmapOptions, MmapRaw};

use crate::sync::atomic::AtomicU64;

pub struct Region(MmapRaw);

impl Region {
    /// Zeroed memory with no name, and the file through which another process can map it.
    pub fn create(words: usize) -> io::Result<(Self, File)> {
        let file = nameless_file(words as u64 * 8)?;
        Ok((Self::map(&file, words)?, file))
    }

    pub fn map(file: &File, words: usize) -> io::Result<Self> {
        options(file, words)?.map_raw(file).map(Self)
    }

    /// For words that others depend on, and this process only loads.
    pub fn map_to_read(file: &File, words: usize) -> io::Result<Self> {
        options(file, words)?.map_raw_read_only(file).map(Self)
    }

    #[inline(always)]
    #[allow(clippy::cast_ptr_alignment)]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: a mapping is page-aligned and lasts as long as `self`, and any bits are a valid atomic.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}

fn options(file: &File, words: usize) -> io::Result<MmapOptions> {
    if file.metadata()?.len() < words as u64 * 8 {
        return Err(io::Error::other("the shared memory is too short"));
    }
    let mut options = MmapOptions::new();
    options.len(words * 8);
    Ok(options)
}

/// It is sealed, because shortening it would raise SIGBUS in the other process.
#[cfg(target_os = "linux")]
fn nameless_file(length: u64) -> io::Result<File> {
    use rustix::fs::{MemfdFlags, SealFlags};

    let file =
        File::from(rustix::fs::memfd_create("kermes", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.set_len(length)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
    Ok(file)
}

#[cfg(not(target_os = "linux"))]
fn nameless_file(length: u64) -> io::Result<File> {
    let file = tempfile::tempfile()?;
    file.set_len(length).map(|()| file)
}
