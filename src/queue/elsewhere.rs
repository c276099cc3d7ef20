//! Takes the place of `linux.rs` on other systems, where no queue can be made.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use libc::pthread_mutex_t;

use crate::error::{Result, bail};

pub unsafe fn init_robust(_: *mut pthread_mutex_t) -> Result<()> {
    bail!(Unsupported, "this system is {}; queues need Linux", std::env::consts::OS)
}

pub unsafe fn lock_within(_: *mut pthread_mutex_t, _: Duration) -> i32 {
    libc::ENOTSUP
}

pub unsafe fn mark_repaired(_: *mut pthread_mutex_t) {}

pub fn sleep_on(_: &AtomicU32, _: u32, _: Duration) -> bool {
    false
}

pub fn wake_all(_: &AtomicU32) {}

pub fn current_cpu() -> u32 {
    0
}
