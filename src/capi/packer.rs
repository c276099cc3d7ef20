//! The memory packer

use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::schedule::{PackerOptions, plan_memory};

/// How tenon_plan_memory works.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_packer_options {
    pub struct_size: usize,
    /// Every offset is a multiple of this. By default 1.
    pub alignment: usize,
    /// How many steps, of a few nanoseconds each, the search may take. By default 500 million. With
    /// 0 there is no search.
    pub search_steps: usize,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_packer_options {}

impl Default for tenon_packer_options {
    fn default() -> Self {
        let PackerOptions { alignment, search_steps } = PackerOptions::default();
        Self { struct_size: size_of::<Self>(), alignment, search_steps }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_packer_options_init(
    options: *mut tenon_packer_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Places `count` blocks in a small arena, so that no two which are live together share a byte.
///
/// Block i takes `size_bytes[i]` and is live while `lower[i] <= time < upper[i]`. One that is empty
/// or never live gets the offset 0 and takes no room. `out_offsets` has room for `count` values.
/// The search stops when the arena is the least possible, or when its steps are spent, so the same
/// arguments always give the same offsets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_plan_memory(
    lower: *const i64,
    upper: *const i64,
    size_bytes: *const i64,
    count: usize,
    options: *const tenon_packer_options,
    out_offsets: *mut i64,
    out_arena_bytes: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (lower, upper, size, given, out_arena_bytes) = unsafe {
            (
                ffi::array(lower, count, "lower")?,
                ffi::array(upper, count, "upper")?,
                ffi::array(size_bytes, count, "size_bytes")?,
                sized::read_optional(options, "options")?.unwrap_or_default(),
                ffi::out(out_arena_bytes, "out_arena_bytes")?,
            )
        };
        if count > 0 {
            ffi::non_null(out_offsets, "out_offsets")?;
        }
        let options =
            PackerOptions { alignment: given.alignment, search_steps: given.search_steps };
        let packing = plan_memory(lower, upper, size, &options)?;
        for (index, offset) in packing.offsets.into_iter().enumerate() {
            // SAFETY: the caller vouches for `count` values, and the inputs are not read again.
            unsafe { out_offsets.add(index).write(offset as i64) };
        }
        out_arena_bytes.set(packing.arena_bytes);
        Ok(())
    })
}
