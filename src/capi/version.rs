//! What this build of the library has

use std::ffi::c_char;

use super::ffi;
use super::status::guard_answer;

/// The library's version, such as "1.2.3". The string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_version() -> *const c_char {
    guard_answer(|| Some(ffi::permanent_string(env!("CARGO_PKG_VERSION"))))
}

/// How many operator types Tenon runs: ONNX's, and its own, whose names begin with "tenon.".
#[unsafe(no_mangle)]
pub extern "C" fn tenon_operator_count() -> usize {
    guard_answer(|| Some(crate::operators().count()))
}

/// The operator type at a position in their sorted list, such as "Conv", or NULL past its end. The
/// string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_operator_name_at(index: usize) -> *const c_char {
    guard_answer(|| crate::operators().nth(index).map(ffi::permanent_string))
}

/// How many graph passes there are, any of which a session's options can disable.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_pass_count() -> usize {
    guard_answer(|| Some(crate::passes().count()))
}

/// The name of the pass at a position in the order that they run, such as "fold_constants", or NULL
/// past the end. The string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_pass_name_at(index: usize) -> *const c_char {
    guard_answer(|| crate::passes().nth(index).map(|(name, _)| ffi::permanent_string(name)))
}

/// One line on what that pass does, or NULL past the end. The string is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_pass_summary_at(index: usize) -> *const c_char {
    guard_answer(|| crate::passes().nth(index).map(|(_, summary)| ffi::permanent_string(summary)))
}
