//! Tells which process holds a message, and whether it has ended.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::fork;

/// A process id in the low half. The high half is when it started, or 0 if that is unknown, which
/// tells it from a later process with the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Process(pub u64);

impl Process {
    pub fn current() -> Self {
        static KNOWN: AtomicU64 = AtomicU64::new(0);
        static KNOWN_IN_GENERATION: AtomicU64 = AtomicU64::new(u64::MAX);
        let generation = fork::generation();
        if KNOWN_IN_GENERATION.load(Ordering::Acquire) != generation {
            let id = std::process::id();
            let started = Status::read(id).map_or(0, |status| status.started);
            KNOWN.store(u64::from(started) << 32 | u64::from(id), Ordering::Relaxed);
            KNOWN_IN_GENERATION.store(generation, Ordering::Release);
        }
        Self(KNOWN.load(Ordering::Relaxed))
    }

    /// True only if it is certain that none of its threads will touch memory again.
    pub fn has_ended(self) -> bool {
        let (id, started) = (self.0 as u32, (self.0 >> 32) as u32);
        if let Some(status) = Status::read(id) {
            return status.is_zombie || (started != 0 && status.started != started);
        }
        // SAFETY: signal 0 is never sent; the call only looks the process up.
        let found = unsafe { libc::kill(id as i32, 0) } == 0;
        !found && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
    }
}

/// Process ids mean the same to two processes if this does. It is 0 where it is unknown.
pub fn id_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |file| file.ino())
}

struct Status {
    is_zombie: bool,
    started: u32,
}

impl Status {
    fn read(id: u32) -> Option<Self> {
        // A `/proc` that was mounted for another namespace describes other processes.
        let own_id = fs::read_link("/proc/self").ok()?.to_str()?.parse::<u32>().ok()?;
        if own_id != std::process::id() {
            return None;
        }
        Self::parse(&fs::read(format!("/proc/{id}/stat")).ok()?)
    }

    fn parse(line: &[u8]) -> Option<Self> {
        // The command's name, in brackets, may hold any bytes.
        let after_name = line.rsplit(|&byte| byte == b')').next()?;
        let fields = Vec::from_iter(str::from_utf8(after_name).ok()?.split_ascii_whitespace());
        let (state, threads, started) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
        Some(Self {
            // The state is that of the first thread, which others may outlive.
            is_zombie: matches!(state, "Z" | "X") && matches!(threads, "0" | "1"),
            started: started.parse::<u64>().ok()? as u32,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_a_zombie_only_when_its_last_thread_has_gone() {
        let parse = |state, threads| {
            let line =
                format!("7 (a) R (b) {state} 1 7 7 0 -1 4 0 0 0 0 0 0 0 0 20 0 {threads} 0 99 0");
            Status::parse(line.as_bytes()).map(|status| (status.is_zombie, status.started))
        };
        assert_eq!(parse("S", 1), Some((false, 99)));
        assert_eq!(parse("Z", 2), Some((false, 99)));
        assert_eq!(parse("Z", 1), Some((true, 99)));
    }

    #[test]
    #[cfg_attr(emulated, ignore = "qemu-user makes up /proc/self/stat")]
    fn a_reused_id_is_not_taken_for_its_earlier_process() {
        let current = Process::current();
        assert!(!current.has_ended());
        assert!(Process(current.0 + (1 << 32)).has_ended());
    }
}
