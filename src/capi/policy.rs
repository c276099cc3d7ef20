//! The buffer policy
//!
//! A handle that is given no policy takes its context's, and a context the process's default. At
//! first that comes from the environment variables TENON_BUFFER_GROWTH_FACTOR (both factors),
//! TENON_HOST_BUFFER_GROWTH_FACTOR, TENON_DEVICE_BUFFER_GROWTH_FACTOR,
//! TENON_BUFFER_SHRINK_THRESHOLD, TENON_BUFFER_SHRINK_DELAY and TENON_RESTRICT_PINNED_MEMORY. If
//! one has a bad value, each call that needs the default fails.

use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::error::Result;
use crate::memory::BufferPolicy;

/// How buffers grow and shrink. `_init` gives the built-in values, whatever the process's default.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_buffer_policy {
    pub struct_size: usize,
    /// From 1 to 4, and by default 1.1. A host buffer that is too small, pinned or not, grows by at
    /// least this factor.
    pub host_growth_factor: f64,
    /// The same for a buffer on a device.
    pub device_growth_factor: f64,
    /// From 0, which never shrinks, to 1, and by default 0.5. A use of less than this share of a
    /// buffer is a low one.
    pub shrink_threshold: f64,
    /// At least 1, and by default 256. An arena or a workspace shrinks after this many low uses in
    /// a row.
    pub shrink_delay: usize,
    /// Not 0 for transfers to and from devices to avoid pinned memory. By default 0.
    pub restrict_pinned_memory: i32,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only numbers, without padding.
unsafe impl Growable for tenon_buffer_policy {}

impl Default for tenon_buffer_policy {
    fn default() -> Self {
        BufferPolicy::default().into()
    }
}

impl From<BufferPolicy> for tenon_buffer_policy {
    fn from(policy: BufferPolicy) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            host_growth_factor: policy.host_growth_factor,
            device_growth_factor: policy.device_growth_factor,
            shrink_threshold: policy.shrink_threshold,
            shrink_delay: policy.shrink_delay,
            restrict_pinned_memory: policy.restrict_pinned_memory.into(),
            reserved: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_policy_init(
    policy: *mut tenon_buffer_policy,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(policy, struct_size) }
}

/// Fails if a setting is out of its range, or NaN, as does every call that takes a policy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_buffer_policy_check(
    policy: *const tenon_buffer_policy,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { read(policy, "policy") }.map(drop))
}

/// Gives the process's default policy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_process_buffer_policy(
    out_policy: *mut tenon_buffer_policy,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let out = unsafe { sized::out(out_policy, "out_policy") }?;
        out.set(BufferPolicy::process_default()?.into());
        Ok(())
    })
}

/// Sets the process's default policy, which is also the shared context's. Other contexts and
/// handles that exist keep theirs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_process_set_buffer_policy(
    policy: *const tenon_buffer_policy,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { read(policy, "policy") }?.set_process_default())
}

/// Sets the default, and also the policy of each existing context and handle that took a default,
/// from its next resize on. Any thread may call it, while others run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_process_apply_buffer_policy(
    policy: *const tenon_buffer_policy,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { read(policy, "policy") }?.apply_to_process())
}

unsafe fn read(given: *const tenon_buffer_policy, name: &str) -> Result<BufferPolicy> {
    // SAFETY: the caller vouches for the pointer.
    let given = unsafe { sized::read(given, name) }?;
    sized::ensure_unreserved(given.reserved, name)?;
    let policy = BufferPolicy {
        host_growth_factor: given.host_growth_factor,
        device_growth_factor: given.device_growth_factor,
        shrink_threshold: given.shrink_threshold,
        shrink_delay: given.shrink_delay,
        restrict_pinned_memory: given.restrict_pinned_memory != 0,
    };
    policy.check().map(|()| policy)
}

/// The `buffer_policy` field of some options, which may be NULL.
pub(super) unsafe fn read_optional(
    given: *const tenon_buffer_policy,
) -> Result<Option<BufferPolicy>> {
    // SAFETY: the caller vouches for the pointer.
    (!given.is_null()).then(|| unsafe { read(given, "buffer_policy") }).transpose()
}
