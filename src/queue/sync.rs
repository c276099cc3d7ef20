//! A lock and an event for processes that share memory, any of which may be killed at any point.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{hint, io};

use super::system;
use crate::error::{Result, bail, ensure};

/// A reading of the clock that all processes share, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Time(u64);

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    pub fn now() -> Self {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes only to `now`.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
        Self(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
    }

    pub fn after(self, delay: Duration) -> Self {
        Self(self.0.saturating_add(delay.as_nanos().try_into().unwrap_or(u64::MAX)))
    }

    fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

#[repr(C, align(64))]
pub struct Mutex(UnsafeCell<libc::pthread_mutex_t>);

/// How the last holder of a [`Mutex`] let go of it.
#[derive(PartialEq, Eq)]
pub enum LastHolder {
    Unlocked,
    /// Put right what it guards, and then call [`Mutex::mark_repaired`].
    Died,
}

impl Mutex {
    /// It is held for well under a microsecond, so this many tries nearly always get it.
    const TRIES: usize = 100;
    /// A holder that takes this long is stopped, as by a debugger, and not merely preempted.
    const PATIENCE: Duration = Duration::from_secs(1);

    /// # Safety
    /// This must be its first use, and nobody else may be using it.
    pub unsafe fn init(&self) -> Result<()> {
        // SAFETY: the caller vouches for that.
        unsafe { system::init_robust(self.0.get()) }
    }

    pub fn lock(&self, deadline: Time) -> Result<LastHolder> {
        let mut tries = 0;
        loop {
            tries += 1;
            // SAFETY: a mutex is initialised before anyone else can reach it.
            let code = unsafe {
                match tries <= Self::TRIES {
                    true => libc::pthread_mutex_trylock(self.0.get()),
                    false => system::lock_within(self.0.get(), Self::PATIENCE),
                }
            };
            match code {
                0 => return Ok(LastHolder::Unlocked),
                libc::EOWNERDEAD => return Ok(LastHolder::Died),
                libc::EBUSY => (0..4).for_each(|_| hint::spin_loop()),
                libc::ETIMEDOUT => ensure!(
                    Time::now() < deadline,
                    TimedOut,
                    "the time ran out while a stopped process held the queue's lock"
                ),
                _ => bail!(
                    InvalidData,
                    "the queue's lock is damaged: {}",
                    io::Error::from_raw_os_error(code)
                ),
            }
        }
    }

    /// # Safety
    /// This thread must hold it.
    pub unsafe fn mark_repaired(&self) {
        // SAFETY: the caller vouches for that.
        unsafe { system::mark_repaired(self.0.get()) }
    }

    /// # Safety
    /// This thread must hold it.
    pub unsafe fn unlock(&self) {
        // SAFETY: the caller vouches for that.
        unsafe { libc::pthread_mutex_unlock(self.0.get()) };
    }
}

/// A count of changes, above a bit that says that someone may be asleep.
///
/// [`Self::announce`] comes before the change, with the lock held. So if the announcer dies, either
/// nothing has changed, or the waiters are already on their way to the lock, and will repair it.
#[repr(C, align(64))]
pub struct Event {
    count: AtomicU32,
    /// Where the last announcer ran, and so the next probably will.
    announcer_cpu: AtomicU32,
}

/// The state of an [`Event`] when a waiter last looked at the queue.
pub struct Seen(u32);

impl Event {
    const SLEEPERS: u32 = 1;
    /// About what it takes to wake the other side and have its answer.
    const SPIN: Duration = Duration::from_micros(100);
    const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 3600);

    /// Wakes every waiter, since one alone might be killed before it acts. Hold the lock.
    pub fn announce(&self) {
        self.announcer_cpu.store(system::current_cpu(), Ordering::Relaxed);
        if self.count.fetch_add(2, Ordering::SeqCst) & Self::SLEEPERS != 0 {
            system::wake_all(&self.count);
            self.count.fetch_and(!Self::SLEEPERS, Ordering::SeqCst);
        }
    }

    /// Hold the lock.
    pub fn observe(&self) -> Seen {
        Seen(self.count.load(Ordering::SeqCst) | Self::SLEEPERS)
    }

    /// Returns after an announcement, at the deadline, or perhaps sooner. Do not hold the lock.
    pub fn wait(&self, Seen(seen): Seen, deadline: Time, may_spin: bool) -> Result<()> {
        let is_unchanged = |word| word | Self::SLEEPERS == seen;
        // Spinning on the announcer's CPU would only keep it from running. Yielding that CPU is no
        // cure: on a busy machine, it goes to some other process for milliseconds.
        let may_spin =
            may_spin && self.announcer_cpu.load(Ordering::Relaxed) != system::current_cpu();
        let spin_end = deadline.min(Time::now().after(Self::SPIN));
        while may_spin && is_unchanged(self.count.load(Ordering::Relaxed)) && Time::now() < spin_end
        {
            hint::spin_loop();
        }
        let mark = |word| is_unchanged(word).then_some(seen);
        if self.count.fetch_update(Ordering::SeqCst, Ordering::SeqCst, mark).is_ok() {
            let limit = deadline.since(Time::now()).min(Self::LONGEST_SLEEP);
            let interrupted = system::sleep_on(&self.count, seen, limit);
            ensure!(!interrupted, Interrupted, "a signal interrupted the wait");
        }
        Ok(())
    }
}
