//! Starts the threads that are Tenon's own.

use std::thread::{Builder, JoinHandle};
use std::{io, mem, ptr};

/// These concern the thread that gets them: its own faults, and a profiler's samples.
const THREAD_SIGNALS: [i32; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGPROF,
];

/// Starts a thread that takes none of the process's signals. A host that blocks one in its own
/// threads, to wait for it with `sigwait`, would otherwise die of its reaching this one.
pub fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // A thread inherits the mask, so there is no moment at which it takes signals.
    let callers_mask = block_process_signals();
    let thread = Builder::new().name(name).spawn(work);
    // SAFETY: the mask is one that the system gave.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &callers_mask, ptr::null_mut()) };
    thread
}

/// Gives the mask that the thread had.
fn block_process_signals() -> libc::sigset_t {
    // SAFETY: a set of zeros is valid, and each call is given whole sets.
    unsafe {
        let [mut blocked, mut previous] = mem::zeroed::<[libc::sigset_t; 2]>();
        libc::sigfillset(&mut blocked);
        for signal in THREAD_SIGNALS {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut previous);
        previous
    }
}
