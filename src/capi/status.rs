//! Statuses and error messages

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::ptr;

use super::ffi;
use super::float_mode::DefaultMode;
use crate::error::{Error, ErrorKind, Result};
use crate::panic;

/// What became of a call. Later versions may add failures, so compare with TENON_OK.
pub type tenon_status = i32;
pub const TENON_OK: tenon_status = 0;
/// A NULL pointer, or a wrong shape, name, dtype or option.
pub const TENON_INVALID_ARGUMENT: tenon_status = 1;
/// The request is valid, but Tenon or this machine cannot do it.
pub const TENON_UNSUPPORTED: tenon_status = 2;
/// An allocation failed.
pub const TENON_OUT_OF_MEMORY: tenon_status = 3;
/// The system refused to read or write a file.
pub const TENON_IO_ERROR: tenon_status = 4;
/// A file or byte string is truncated, damaged or of another format.
pub const TENON_INVALID_DATA: tenon_status = 5;
/// A device is absent, or it or its driver failed.
pub const TENON_HARDWARE_ERROR: tenon_status = 6;
/// A bug in Tenon.
pub const TENON_INTERNAL_ERROR: tenon_status = 7;
/// The time allowed for a wait has passed.
pub const TENON_TIMED_OUT: tenon_status = 8;
/// A signal's handler ran during a wait. You may call again.
pub const TENON_INTERRUPTED: tenon_status = 9;
/// A callback of yours failed, for a reason that no other status fits.
pub const TENON_CALLBACK_ERROR: tenon_status = 10;
/// The work was stopped through its cancel token, or by its progress callback.
pub const TENON_CANCELLED: tenon_status = 11;

const FAILURES: [(ErrorKind, tenon_status); 11] = [
    (ErrorKind::InvalidArgument, TENON_INVALID_ARGUMENT),
    (ErrorKind::Unsupported, TENON_UNSUPPORTED),
    (ErrorKind::OutOfMemory, TENON_OUT_OF_MEMORY),
    (ErrorKind::Io, TENON_IO_ERROR),
    (ErrorKind::InvalidData, TENON_INVALID_DATA),
    (ErrorKind::Device, TENON_HARDWARE_ERROR),
    (ErrorKind::Internal, TENON_INTERNAL_ERROR),
    (ErrorKind::TimedOut, TENON_TIMED_OUT),
    (ErrorKind::Interrupted, TENON_INTERRUPTED),
    (ErrorKind::Callback, TENON_CALLBACK_ERROR),
    (ErrorKind::Cancelled, TENON_CANCELLED),
];

thread_local! {
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
    /// How often that has been set, which tells a callback's message from an older one.
    static MESSAGES: Cell<u64> = const { Cell::new(0) };
}

/// Runs the body of an entry point. An error or a panic becomes a status and the thread's message.
pub(super) fn guard(body: impl FnOnce() -> Result<()>) -> tenon_status {
    let _mode = DefaultMode::enter();
    panic::catch(body).map_or_else(record, |()| TENON_OK)
}

#[cold]
fn record(error: Error) -> tenon_status {
    let message = ffi::readable_string(&error.to_string());
    // The slot is gone only while the thread exits; the status still reaches the caller.
    let _ = LAST_ERROR.try_with(|slot| slot.replace(Some(message)));
    MESSAGES.set(MESSAGES.get() + 1);
    let known = FAILURES.iter().find(|(kind, _)| *kind == error.kind());
    known.map_or(TENON_INTERNAL_ERROR, |&(_, status)| status)
}

/// The reverse of [`guard`]: a callback's status and message become an error.
pub(super) fn call_host(name: &str, callback: impl FnOnce() -> tenon_status) -> Result<()> {
    let before = MESSAGES.get();
    let status = callback();
    if status == TENON_OK {
        return Ok(());
    }
    let known = FAILURES.iter().find(|&&(_, known)| known == status);
    let message = LAST_ERROR.try_with(|slot| slot.borrow().clone()).ok().flatten();
    let message = match message.filter(|_| MESSAGES.get() != before) {
        Some(reason) => format!("its {name} failed: {}", reason.to_string_lossy()),
        None => format!("its {name} failed with status {status}"),
    };
    Err(Error::new(known.map_or(ErrorKind::Callback, |&(kind, _)| kind), message))
}

/// As [`guard`], for an entry point that returns an answer. The default stands for "none".
pub(super) fn guard_answer<T: Default>(body: impl FnOnce() -> Option<T>) -> T {
    let mut answer = None;
    guard(|| {
        answer = body();
        Ok(())
    });
    answer.unwrap_or_default()
}

/// The name of a status's constant, such as "TENON_IO_ERROR", or NULL if it is not a status. The
/// string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_status_name(status: tenon_status) -> *const c_char {
    guard_answer(|| {
        Some(match status {
            TENON_OK => c"TENON_OK".as_ptr(),
            TENON_INVALID_ARGUMENT => c"TENON_INVALID_ARGUMENT".as_ptr(),
            TENON_UNSUPPORTED => c"TENON_UNSUPPORTED".as_ptr(),
            TENON_OUT_OF_MEMORY => c"TENON_OUT_OF_MEMORY".as_ptr(),
            TENON_IO_ERROR => c"TENON_IO_ERROR".as_ptr(),
            TENON_INVALID_DATA => c"TENON_INVALID_DATA".as_ptr(),
            TENON_HARDWARE_ERROR => c"TENON_HARDWARE_ERROR".as_ptr(),
            TENON_INTERNAL_ERROR => c"TENON_INTERNAL_ERROR".as_ptr(),
            TENON_TIMED_OUT => c"TENON_TIMED_OUT".as_ptr(),
            TENON_INTERRUPTED => c"TENON_INTERRUPTED".as_ptr(),
            TENON_CALLBACK_ERROR => c"TENON_CALLBACK_ERROR".as_ptr(),
            TENON_CANCELLED => c"TENON_CANCELLED".as_ptr(),
            _ => ptr::null(),
        })
    })
}

/// Why this thread's latest failed call failed, or "" if none has. It is never NULL, and is valid
/// until this thread's next failure or its exit. Calls that succeed leave it as it is.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_last_error() -> *const c_char {
    guard_answer(|| {
        let message = LAST_ERROR.try_with(|slot| slot.borrow().as_deref().unwrap_or(c"").as_ptr());
        Some(message.unwrap_or(c"no message is kept while a thread exits".as_ptr()))
    })
}

/// Sets this thread's message, for a callback that is about to return a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_set_last_error(message: *const c_char) {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let message = unsafe { ffi::c_str(message, "message") }?;
        Err(Error::new(ErrorKind::Callback, message.to_string_lossy()))
    });
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;
    use crate::error::bail;

    fn last_error() -> String {
        // SAFETY: the message is a C string, and is copied before any other call.
        unsafe { CStr::from_ptr(tenon_last_error()) }.to_str().unwrap().to_owned()
    }

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guard(|| panic!("lost {}", 7)), TENON_INTERNAL_ERROR);
        assert!(last_error().contains("lost 7"));
        assert_eq!(guard_answer::<usize>(|| panic!("lost {}", 8)), 0);
        assert!(last_error().contains("lost 8"));
    }

    #[test]
    fn a_panic_in_a_destructor_stops_at_the_guard() {
        struct Faulty;
        impl Drop for Faulty {
            fn drop(&mut self) {
                panic!("in a destructor");
            }
        }
        // SAFETY: the box is made as a handle's is.
        unsafe { ffi::destroy(Box::into_raw(Box::new(Faulty))) };
        assert!(last_error().contains("in a destructor"));
    }

    #[test]
    fn a_message_is_whole_and_belongs_to_its_thread() {
        assert_eq!(guard(|| bail!(Io, "before\0after")), TENON_IO_ERROR);
        assert_eq!(guard(|| Ok(())), TENON_OK);
        assert_eq!(last_error(), "before\\0after");
        assert_eq!(std::thread::spawn(last_error).join().unwrap(), "");
    }
}
