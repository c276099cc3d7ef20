//! What the queue needs of Linux: futexes, and a mutex that survives its owner's death.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::time::{Duration, SystemTime};
use std::{io, ptr};

use libc::pthread_mutex_t;

use crate::error::{Result, ensure};

/// # Safety
/// `mutex` must be writable, and in use by nobody.
pub unsafe fn init_robust(mutex: *mut pthread_mutex_t) -> Result<()> {
    let mut attributes = MaybeUninit::uninit();
    let attributes = attributes.as_mut_ptr();
    // SAFETY: the attributes are initialised first, and the caller vouches for the mutex.
    let codes = unsafe {
        [
            libc::pthread_mutexattr_init(attributes),
            libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED),
            libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST),
            libc::pthread_mutex_init(mutex, attributes),
            libc::pthread_mutexattr_destroy(attributes),
        ]
    };
    ensure!(codes == [0; 5], Unsupported, "this system has no robust mutexes, which queues need");
    Ok(())
}

/// As `pthread_mutex_lock`, but gives `ETIMEDOUT` after `limit`.
///
/// # Safety
/// `mutex` must have been through [`init_robust`].
pub unsafe fn lock_within(mutex: *mut pthread_mutex_t, limit: Duration) -> i32 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    // SAFETY: the caller vouches for the mutex.
    unsafe { libc::pthread_mutex_timedlock(mutex, &timespec(now + limit)) }
}

/// # Safety
/// This thread must hold `mutex`.
pub unsafe fn mark_repaired(mutex: *mut pthread_mutex_t) {
    // SAFETY: the caller vouches for the mutex.
    unsafe { libc::pthread_mutex_consistent(mutex) };
}

/// Sleeps while `word` holds `value`, for at most `limit`. Says whether a signal's handler ran.
///
/// The kernel restarts a wait that has a limit only if no handler ran, whatever `SA_RESTART` says.
pub fn sleep_on(word: &AtomicU32, value: u32, limit: Duration) -> bool {
    let limit = timespec(limit);
    // SAFETY: the kernel only reads the word and the limit.
    let result = unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &raw const limit)
    };
    result < 0 && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
}

pub fn wake_all(word: &AtomicU32) {
    let no_limit = ptr::null::<libc::timespec>();
    // SAFETY: the kernel uses the address only to find who sleeps on it.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX, no_limit) };
}

pub fn current_cpu() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sched_getcpu() as u32 }
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}
