//! Turns C's pointers into Rust values and back.
//!
//! Each function refuses what it can see to be wrong, naming the argument. Its caller vouches for
//! the rest: that a pointer which is not NULL is valid, in the way that the header asks.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::slice;

use super::placement;
use super::status::guard;
use crate::error::{Error, Result, ensure, error};
use crate::fork::Lock;
use crate::memory;
use crate::tensor::MAX_RANK;

/// Refuses a pointer that is NULL or misaligned.
pub fn non_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    let sound = NonNull::new(pointer.cast_mut()).filter(|pointer| pointer.is_aligned());
    sound.ok_or_else(|| bad_pointer(pointer.cast(), align_of::<T>(), name))
}

#[cold]
#[inline(never)]
fn bad_pointer(pointer: *const u8, alignment: usize, name: &str) -> Error {
    if pointer.is_null() {
        return error!(InvalidArgument, "{name} is NULL");
    }
    error!(
        InvalidArgument,
        "{name} is {pointer:p}; expected an address aligned to {alignment} bytes"
    )
}

/// Refuses a tensor that is on a GPU too, and a map that has one.
pub unsafe fn borrow<'a, T: 'static>(handle: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller vouches for the pointer.
    let handle = unsafe { borrow_anywhere(handle, name) }?;
    placement::ensure_on_host(handle, name).map(|()| handle)
}

/// As [`borrow`], for a function that takes tensors on any device.
pub unsafe fn borrow_anywhere<'a, T>(handle: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller vouches for the pointer.
    Ok(unsafe { non_null(handle, name)?.as_ref() })
}

/// As [`borrow`], but NULL is allowed.
pub unsafe fn borrow_optional<'a, T: 'static>(
    handle: *const T,
    name: &str,
) -> Result<Option<&'a T>> {
    // SAFETY: the caller vouches for the pointer.
    (!handle.is_null()).then(|| unsafe { borrow(handle, name) }).transpose()
}

/// As [`borrow_anywhere`], but NULL is allowed.
pub unsafe fn borrow_optional_anywhere<'a, T>(
    handle: *const T,
    name: &str,
) -> Result<Option<&'a T>> {
    // SAFETY: the caller vouches for the pointer.
    (!handle.is_null()).then(|| unsafe { borrow_anywhere(handle, name) }).transpose()
}

/// Refuses what [`borrow`] does.
pub unsafe fn borrow_mut<'a, T: 'static>(handle: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller vouches for the pointer, and that no other call is using it.
    let handle = unsafe { borrow_mut_anywhere(handle, name) }?;
    placement::ensure_on_host(&*handle, name).map(|()| handle)
}

/// As [`borrow_mut`], for a function that takes tensors on any device.
pub unsafe fn borrow_mut_anywhere<'a, T>(handle: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller vouches for the pointer, and that no other call is using it.
    Ok(unsafe { non_null(handle, name)?.as_mut() })
}

/// Frees a handle that [`Out::give`] made, unless it is NULL.
pub unsafe fn destroy<T>(handle: *mut T) {
    if !handle.is_null() {
        guard(|| {
            // SAFETY: the caller vouches that this is the handle's last use.
            drop(unsafe { Box::from_raw(handle) });
            Ok(())
        });
    }
}

/// An array, which may be NULL if it is empty.
pub unsafe fn array<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    let first = non_null(first, name)?;
    let fits = std::alloc::Layout::array::<T>(count).is_ok();
    ensure!(fits, InvalidArgument, "{name} has a count of {count}, whose size overflows");
    // SAFETY: the caller vouches for the pointer, and the size fits.
    Ok(unsafe { slice::from_raw_parts(first.as_ptr(), count) })
}

/// The handles that an array points to. Tensors may be on any device.
pub unsafe fn borrow_each_anywhere<'a, T>(
    first: *const *const T,
    count: usize,
    name: &str,
) -> Result<Vec<&'a T>> {
    // SAFETY: the caller vouches for the array and for each handle.
    unsafe {
        let handles = array(first, count, name)?.iter().enumerate();
        handles
            .map(|(index, &handle)| borrow_anywhere(handle, &format!("{name}[{index}]")))
            .collect()
    }
}

/// A copy of an array.
pub unsafe fn vector<T: Copy>(first: *const T, count: usize, name: &str) -> Result<Vec<T>> {
    // SAFETY: the caller vouches for the pointer.
    memory::copy_of(unsafe { array(first, count, name) }?).map_err(|error| error.about(name))
}

/// A shape or strides. An impossible rank is refused before anything is read.
pub unsafe fn axes<'a>(first: *const i64, rank: usize, name: &str) -> Result<&'a [i64]> {
    ensure!(rank <= MAX_RANK, InvalidArgument, "rank is {rank}; expected at most {MAX_RANK}");
    // SAFETY: the caller vouches for the pointer.
    unsafe { array(first, rank, name) }
}

pub unsafe fn c_str<'a>(string: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller vouches that the string ends with a NUL.
    Ok(unsafe { CStr::from_ptr(non_null(string, name)?.as_ptr()) })
}

pub unsafe fn text<'a>(string: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller vouches for the pointer.
    let string = unsafe { c_str(string, name) }?;
    string.to_str().map_err(|_| error!(InvalidArgument, "{name} is {string:?}; expected UTF-8"))
}

/// As [`text`], but NULL is allowed.
pub unsafe fn optional_text<'a>(string: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller vouches for the pointer.
    (!string.is_null()).then(|| unsafe { text(string, name) }).transpose()
}

/// Copies of an array's strings.
pub unsafe fn texts(first: *const *const c_char, count: usize, name: &str) -> Result<Vec<String>> {
    // SAFETY: the caller vouches for the array, and for each string in it.
    unsafe {
        let strings = array(first, count, name)?.iter().enumerate();
        strings.map(|(i, &string)| Ok(text(string, &format!("{name}[{i}]"))?.to_owned())).collect()
    }
}

pub unsafe fn path<'a>(path: *const c_char) -> Result<&'a Path> {
    // SAFETY: the caller vouches for the pointer.
    Ok(Path::new(OsStr::from_bytes(unsafe { c_str(path, "path") }?.to_bytes())))
}

/// A place for a result, which stays as it was unless the call succeeds.
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    pub fn set(self, value: T) {
        // SAFETY: the caller of `out` vouched for the pointer.
        unsafe { self.0.write(value) };
    }
}

impl<T> Out<*mut T> {
    /// Hands the caller a new handle.
    pub fn give(self, handle: T) {
        self.set(Box::into_raw(Box::new(handle)));
    }
}

pub unsafe fn out<T>(place: *mut T, name: &str) -> Result<Out<T>> {
    non_null(place, name).map(Out)
}

/// A place for a handle, which holds NULL from now on. So take it before any other argument.
pub unsafe fn out_handle<T>(place: *mut *mut T, name: &str) -> Result<Out<*mut T>> {
    let place = non_null(place, name)?;
    Out(place).set(ptr::null_mut());
    Ok(Out(place))
}

/// The item at a position that the caller chose.
pub fn at<'a, T>(items: &'a [T], index: usize, what: &str) -> Result<&'a T> {
    items.get(index).ok_or_else(|| past_end(index, items.len(), what))
}

pub fn past_end(index: usize, count: usize, what: &str) -> Error {
    error!(InvalidArgument, "index is {index}; expected less than {count}, the count of {what}")
}

/// Text that C must get exactly, such as a name. A file may hold one that it cannot.
pub fn exact_string(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| error!(Unsupported, "{text:?} has a NUL in it, which a C string cannot hold"))
}

/// Text for people to read, with any NUL spelled out.
pub fn readable_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// A copy that is never freed, for the few names that are built in.
pub fn permanent_string(text: &str) -> *const c_char {
    static STRINGS: Lock<BTreeSet<&CStr>> = Lock::new(BTreeSet::new());
    let string = readable_string(text);
    STRINGS.with(|strings| {
        if let Some(known) = strings.get(string.as_c_str()) {
            return known.as_ptr();
        }
        let new: &CStr = Box::leak(string.into_boxed_c_str());
        strings.insert(new);
        new.as_ptr()
    })
}
