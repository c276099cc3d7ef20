//! Structs that begin with `struct_size`, which the caller may know in an older or newer form.

use std::ptr::{self, NonNull};
use std::slice;

use super::ffi;
use super::status::guard;
use crate::error::{Result, ensure};

/// Every version of a struct ends on a multiple of this, and no field straddles one.
const STEP: usize = size_of::<usize>();

/// No struct will grow this large, so a larger size is memory that `_init` never saw.
const LARGEST: usize = 4096;

/// A struct that may gain fields at its end. `default()` gives what `_init` writes.
///
/// # Safety
/// It must be `repr(C)`, begin with `struct_size: usize`, have no padding, and be valid with any
/// bytes in it. `tests/ffi/test_abi.py` checks that it has no padding, and pins its layout.
pub unsafe trait Growable: Copy + Default {}

fn check_size<T>(size: usize, name: &str) -> Result<()> {
    ensure!(
        (STEP..=LARGEST).contains(&size) && size.is_multiple_of(STEP),
        InvalidArgument,
        "{name}->struct_size is {size}; expected a sizeof, such as {}, set by its _init function",
        size_of::<T>()
    );
    Ok(())
}

/// The caller's struct, with a size that has been checked.
pub struct Place<T> {
    start: NonNull<T>,
    size: usize,
}

impl<T: Growable> Place<T> {
    /// Fills in the fields that both sides know, apart from `struct_size`.
    pub fn set(self, value: T) {
        let (from, to) = (ptr::from_ref(&value).cast::<u8>(), self.start.as_ptr().cast::<u8>());
        let size = self.size.min(size_of::<T>());
        // SAFETY: both structs have at least `size` bytes, and that is at least `STEP`.
        unsafe { to.add(STEP).copy_from_nonoverlapping(from.add(STEP), size - STEP) };
    }
}

/// A struct for Tenon to fill in.
pub unsafe fn out<T: Growable>(place: *mut T, name: &str) -> Result<Place<T>> {
    let start = ffi::non_null(place, name)?;
    // SAFETY: the caller vouches for the pointer, and every version has this field.
    let size = unsafe { start.cast::<usize>().read() };
    check_size::<T>(size, name)?;
    Ok(Place { start, size })
}

/// Copies the caller's struct, with defaults for the fields that it lacks.
pub unsafe fn read<T: Growable>(given: *const T, name: &str) -> Result<T> {
    // SAFETY: the caller vouches for `struct_size` bytes, and nothing is written to them.
    let bytes = unsafe {
        let Place { start, size } = out(given.cast_mut(), name)?;
        slice::from_raw_parts(start.as_ptr().cast::<u8>(), size)
    };
    let (known, unknown) = bytes.split_at(bytes.len().min(size_of::<T>()));
    ensure!(
        unknown.iter().all(|&byte| byte == 0),
        Unsupported,
        "{name} sets a field past its first {} bytes, which Tenon {} does not know",
        known.len(),
        env!("CARGO_PKG_VERSION")
    );
    let mut value = T::default();
    // SAFETY: the bytes fit, and any are valid.
    unsafe { (&raw mut value).cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len()) };
    Ok(value)
}

/// As [`read`], but NULL is allowed.
pub unsafe fn read_optional<T: Growable>(given: *const T, name: &str) -> Result<Option<T>> {
    // SAFETY: the caller vouches for the pointer.
    (!given.is_null()).then(|| unsafe { read(given, name) }).transpose()
}

/// A later version may give a reserved field a use, which this one could not honour.
pub fn ensure_unreserved(reserved: i32, name: &str) -> Result<()> {
    ensure!(reserved == 0, Unsupported, "{name}->reserved is {reserved}; expected 0");
    Ok(())
}

/// The body of every `_init` function.
pub unsafe fn init<T: Growable>(place: *mut T, size: usize) {
    guard(|| {
        let start = ffi::non_null(place, "the struct")?;
        if size >= STEP {
            // SAFETY: the caller vouches for `size` bytes. A bad size is recorded too, so that the
            // call which gets the struct, and can return a status, refuses it.
            unsafe { start.cast::<usize>().write(size) };
        }
        check_size::<T>(size, "the struct")?;
        // SAFETY: as above.
        unsafe { start.cast::<u8>().add(STEP).write_bytes(0, size - STEP) };
        Place { start, size }.set(T::default());
        Ok(())
    });
}
