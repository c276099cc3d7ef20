//! Turns panics into errors, and keeps their text off the host's standard error.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::error::{Result, error};
use crate::fork;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static REPORT: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs `body`, reporting a panic inside it as an internal error.
pub(crate) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    // A hook cannot be set while unwinding, which a destructor in a Rust host may be.
    if !HOOK.is_completed() && !std::thread::panicking() {
        fork::hold_off(|| HOOK.call_once(install_hook));
    }
    let was_catching = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    CATCHING.set(was_catching);
    outcome.unwrap_or_else(|_| {
        let report = REPORT.try_with(RefCell::take).unwrap_or_default();
        Err(error!(Internal, "internal error, please report it: {report}"))
    })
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
