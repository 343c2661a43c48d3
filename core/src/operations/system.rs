//! What the operating system says about this process.
#![allow(unsafe_code)]

use std::fs;

/// Seconds in the kernel and in user code.
pub fn processor_seconds() -> (f64, f64) {
    // SAFETY: `rusage` is plain numbers, so zeros are a value of it, and `getrusage` writes only there.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    (seconds(usage.ru_stime), seconds(usage.ru_utime))
}

/// Zero where there is no `/proc`, here and below.
pub fn resident_bytes() -> usize {
    size_in("/proc/self/status", "VmRSS:").unwrap_or(0)
}

pub fn installed_bytes() -> usize {
    size_in("/proc/meminfo", "MemTotal:").unwrap_or(0)
}

fn size_in(file: &str, label: &str) -> Option<usize> {
    let text = fs::read_to_string(file).ok()?;
    let kilobytes: usize = text.split_once(label)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes * 1024)
}
