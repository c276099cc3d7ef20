//! System V shared memory that only its user may attach, and that goes with its last process.
//!
//! Unlike a file in `/dev/shm`, it needs no name that someone must remove, and a container's small
//! `/dev/shm` does not limit it.

use std::ptr::{self, NonNull};
use std::{io, mem};

use crate::error::{Result, ensure, error};

#[derive(Debug)]
pub struct Segment {
    id: i32,
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: it only hands out an address; each use of that is an `unsafe` block of its own.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Makes `size` bytes of zeros. A page takes memory only once it is touched.
    pub fn create(size: usize) -> Result<Self> {
        let refused = |cause| {
            error!(
                OutOfMemory,
                "cannot make {size} bytes of shared memory: {cause}; \
                 `ipcs -l` shows the system's limits"
            )
        };
        // SAFETY: the call takes no pointers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, size, libc::IPC_CREAT | 0o600) };
        if id < 0 {
            return Err(refused(io::Error::last_os_error()));
        }
        let segment = Self::map(id, size);
        // Linux keeps a removed segment, and lets others attach it, until the last one detaches.
        // SAFETY: this command reads no buffer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
        segment.map_err(refused)
    }

    /// Attaches a segment of this user's, whatever it holds.
    pub fn attach(id: i32) -> Result<Self> {
        let failed = |cause: io::Error| match cause.raw_os_error() {
            Some(libc::ENOMEM) => error!(OutOfMemory, "cannot attach it: {cause}"),
            Some(libc::EACCES) => error!(InvalidArgument, "it belongs to another user"),
            _ => error!(InvalidArgument, "{NO_SUCH_QUEUE}"),
        };
        // SAFETY: zeros are a valid `shmid_ds`, and the call writes only to that.
        let (status, user) = unsafe {
            let mut status: libc::shmid_ds = mem::zeroed();
            if libc::shmctl(id, libc::IPC_STAT, &mut status) < 0 {
                return Err(failed(io::Error::last_os_error()));
            }
            (status, libc::geteuid())
        };
        ensure!(status.shm_perm.cuid == user, InvalidArgument, "it belongs to another user");
        Self::map(id, status.shm_segsz).map_err(failed)
    }

    fn map(id: i32, size: usize) -> io::Result<Self> {
        // SAFETY: the kernel chooses an address that nothing uses.
        let start = unsafe { libc::shmat(id, ptr::null(), 0) };
        let start = NonNull::new(start.cast()).filter(|start| start.addr().get() != usize::MAX);
        Ok(Self { id, start: start.ok_or_else(io::Error::last_os_error)?, size })
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    /// The first byte, which begins a page.
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

pub const NO_SUCH_QUEUE: &str =
    "no queue has it; a queue lasts only while some process has it open";

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: whatever points into the segment keeps it alive.
        unsafe { libc::shmdt(self.start().cast()) };
    }
}
