//! User data
//!
//! Wherever Tenon keeps something of yours past the end of a call, it takes a `user_data` pointer
//! and a `release` function. Either may be NULL. Each callback gets `user_data` first.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

/// Called once, when Tenon has finished with `user_data` and all that came with it. If the call
/// that was given it fails, it is never called.
pub type tenon_release_fn = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// The host's pointer. It is released when dropped, but only once it has been adopted.
pub(super) struct UserData {
    pointer: *mut c_void,
    release: tenon_release_fn,
    adopted: AtomicBool,
}

// SAFETY: by the header's rules, callbacks may be called on any thread.
unsafe impl Send for UserData {}
// SAFETY: as above, and on several at once.
unsafe impl Sync for UserData {}

impl UserData {
    pub fn new(pointer: *mut c_void, release: tenon_release_fn) -> Self {
        Self { pointer, release, adopted: AtomicBool::new(false) }
    }

    pub fn pointer(&self) -> *mut c_void {
        self.pointer
    }

    /// Takes on the duty to release it. Call this when the entry point can no longer fail.
    pub fn adopt(&self) {
        self.adopted.store(true, Ordering::Relaxed);
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(release) = self.release.filter(|_| *self.adopted.get_mut()) {
            // SAFETY: the host gave this function for this pointer.
            unsafe { release(self.pointer) };
        }
    }
}
