//! Turns panics into errors, and keeps their text off the host's standard error.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::error::{Error, Result, error};
use crate::fork;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static REPORT: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs `body`, reporting a panic inside it as an internal error.
pub(crate) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    // Every C function has a copy of this one, so the work is in two that they share.
    let was_catching = start_catching();
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    CATCHING.set(was_catching);
    outcome.unwrap_or_else(|payload| Err(reported(payload)))
}

/// Says whether this thread was catching already.
#[inline(never)]
fn start_catching() -> bool {
    static HOOK: Once = Once::new();
    // A hook cannot be set while unwinding, which a destructor in a Rust host may be.
    if !HOOK.is_completed() && !std::thread::panicking() {
        fork::hold_off(|| HOOK.call_once(install_hook));
    }
    CATCHING.replace(true)
}

/// The hook has kept the payload's text, with its place in the source.
#[cold]
#[inline(never)]
fn reported(_payload: Box<dyn Any + Send>) -> Error {
    let report = REPORT.try_with(RefCell::take).unwrap_or_default();
    error!(Internal, "internal error, please report it: {report}")
}

/// A Rust host shares the hook with Tenon, so panics outside [`catch`] go where they went before.
fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if CATCHING.get() {
            // The slot is gone only while the thread exits; the status still reaches the caller.
            let _ = REPORT.try_with(|report| report.replace(info.to_string().replace('\n', " ")));
        } else {
            previous(info);
        }
    }));
}

#[cfg(test)]
mod tests {
    use crate::ErrorKind;

    #[test]
    fn a_panic_becomes_an_error_with_its_text_and_place() {
        let error = super::catch::<()>(|| panic!("lost {}", 7)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Internal);
        assert!(error.to_string().contains("lost 7"), "{error}");
        assert!(error.to_string().contains("panic.rs"), "{error}");
    }
}
