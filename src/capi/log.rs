//! Logging
//!
//! Tenon prints nothing. Its messages go to one callback for the whole process, or nowhere.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::ffi;
use super::status::{guard, tenon_status};
use super::user_data::{UserData, tenon_release_fn};
use crate::error::bail;
use crate::log::{self, Level, Sink};

/// How much a message matters. A larger number matters more.
pub type tenon_log_level = i32;
/// Detail, such as the kernel chosen for each node.
pub const TENON_LOG_DEBUG: tenon_log_level = 1;
/// A summary of work done, such as a new plan's size.
pub const TENON_LOG_INFO: tenon_log_level = 2;
/// Something works, but not as was asked.
pub const TENON_LOG_WARNING: tenon_log_level = 3;

/// Receives one message, which is valid until it returns.
pub type tenon_log_fn = Option<
    unsafe extern "C" fn(user_data: *mut c_void, level: tenon_log_level, message: *const c_char),
>;

/// Sends messages of at least `level` to `callback`, or nowhere if that is NULL. The previous
/// callback's user data is released once the calls to it that are under way have returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_log_set_callback(
    level: tenon_log_level,
    callback: tenon_log_fn,
    user_data: *mut c_void,
    release: tenon_release_fn,
) -> tenon_status {
    guard(|| {
        let least = match level {
            TENON_LOG_DEBUG => Level::Debug,
            TENON_LOG_INFO => Level::Info,
            TENON_LOG_WARNING => Level::Warning,
            _ => bail!(InvalidArgument, "level is {level}; expected a TENON_LOG_ constant"),
        };
        let user_data = UserData::new(user_data, release);
        user_data.adopt();
        let sink = callback.map(|callback| -> Sink {
            Arc::new(move |level, message| {
                let message = ffi::readable_string(message);
                // SAFETY: the host gave this function for this pointer.
                unsafe { callback(user_data.pointer(), level_code(level), message.as_ptr()) };
            })
        });
        log::set_sink(least, sink);
        Ok(())
    })
}

fn level_code(level: Level) -> tenon_log_level {
    match level {
        Level::Debug => TENON_LOG_DEBUG,
        Level::Info => TENON_LOG_INFO,
        Level::Warning => TENON_LOG_WARNING,
    }
}
