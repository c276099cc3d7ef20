//! What keeps the library usable in a forked child.
//!
//! A child inherits memory but only the thread that called `fork`. A lock that another thread
//! held would stay locked for ever, so `fork` waits until no thread is inside a [`Lock`]. Worker
//! threads are gone too, which their pool learns from [`generation`].

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::mutex::Mutex;

/// The low half counts threads inside a lock, the high half forks in progress.
static GATE: AtomicU64 = AtomicU64::new(0);
const ONE_FORK: u64 = 1 << 32;
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// How many locks this thread is inside; only the outermost one passes the gate.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// A number that differs between a process and each of its ancestors.
pub(crate) fn generation() -> u64 {
    watch_forks();
    GENERATION.load(Ordering::Relaxed)
}

/// Has `fork` on any other thread wait for `body`, so that no child inherits it half done.
pub(crate) fn hold_off<R>(body: impl FnOnce() -> R) -> R {
    let _pass = Pass::enter();
    body()
}

/// A mutex that is never inherited locked. Keep what runs under it short: it delays `fork`.
#[derive(Debug, Default)]
pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Runs `body` with the only access to the value.
    pub fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        let _pass = Pass::enter();
        body(&mut self.0.lock())
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

/// While one exists, `fork` on any other thread waits.
struct Pass;

impl Pass {
    fn enter() -> Self {
        watch_forks();
        if DEPTH.replace(DEPTH.get() + 1) == 0 {
            let join = |gate| (gate < ONE_FORK).then_some(gate + 1);
            while GATE.fetch_update(Ordering::Acquire, Ordering::Relaxed, join).is_err() {
                std::thread::yield_now();
            }
        }
        Self
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            GATE.fetch_sub(1, Ordering::Release);
        }
    }
}

/// A `fork` that is already running other libraries' handlers skips any that are registered
/// meanwhile, so the first call would be too late.
#[cfg(target_os = "linux")]
#[used]
// SAFETY: the loader calls each function in this section, and this one needs only libc.
#[unsafe(link_section = ".init_array")]
static WATCH_FROM_THE_START: extern "C" fn() = watch_forks;

/// Where the loader has not called this, threads that race here may each register the handlers,
/// which work as well twice over. A `Once` could be inherited unfinished.
extern "C" fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handlers touch only atomics and a plain thread-local, as `fork` requires.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        IS_WATCHING.store(true, Ordering::Release);
    }
}

fn own_passes() -> u64 {
    u64::from(DEPTH.get() > 0)
}

extern "C" fn before_fork() {
    GATE.fetch_add(ONE_FORK, Ordering::Relaxed);
    while GATE.load(Ordering::Acquire) % ONE_FORK > own_passes() {
        std::thread::yield_now();
    }
}

extern "C" fn in_parent() {
    GATE.fetch_sub(ONE_FORK, Ordering::Release);
}

extern "C" fn in_child() {
    GATE.store(own_passes(), Ordering::Relaxed);
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

#[cfg(test)]
pub(crate) mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::Lock;

    /// Runs `check` in a forked child, which is killed if it hangs.
    pub fn holds_in_child(check: impl FnOnce() -> bool) -> bool {
        // SAFETY: the child runs only the check and leaves through `_exit`.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(30);
                libc::_exit(i32::from(!check()));
            }
            let mut status = -1;
            libc::waitpid(child, &mut status, 0);
            status == 0
        }
    }

    #[test]
    fn a_contended_lock_is_free_in_the_child() {
        let (lock, stop) = (Lock::new(0_u64), AtomicBool::new(false));
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    while !stop.load(Ordering::Relaxed) {
                        lock.with(|_| std::thread::yield_now());
                    }
                });
            }
            let all_free = (0..20).all(|_| holds_in_child(|| lock.with(|value| *value == 0)));
            stop.store(true, Ordering::Relaxed);
            assert!(all_free);
        });
    }

    #[test]
    fn a_lock_works_after_a_panic_inside_it() {
        let lock = Lock::new(1);
        assert!(crate::panic::catch::<()>(|| lock.with(|_| panic!("inside"))).is_err());
        lock.with(|value| *value += 1);
        assert_eq!(lock.into_inner(), 2);
    }
}
