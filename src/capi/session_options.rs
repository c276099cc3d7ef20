//! A session's options

use std::ffi::c_char;
use std::path::Path;
use std::ptr;

use super::ffi;
use super::policy::{self, tenon_buffer_policy};
use super::sized::{self, Growable};
use crate::error::{Result, bail};
use crate::{Kernels, SessionOptions};

/// Which kernels compute a session's convolutions and matrix products.
pub type tenon_kernels = i32;
/// The fastest that Tenon has.
pub const TENON_KERNELS_TUNED: tenon_kernels = 0;
/// Plain loops with no packing and no fusion, to check the others against.
pub const TENON_KERNELS_REFERENCE: tenon_kernels = 1;

/// How a session works. Its switches are on if not 0; only `reuse_memory` starts on.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_session_options {
    pub struct_size: usize,
    /// Each set of input shapes needs a plan. This many are kept, at least 1 and by default 16; the
    /// one that was used longest ago makes way.
    pub plan_cache_size: usize,
    /// The most memory that may go to filters transformed for Winograd convolution, which is faster
    /// and rounds more. The default is 128 MiB, and 0 forbids Winograd.
    pub winograd_budget_bytes: usize,
    /// A run that needs more for its arenas, workspace and new outputs fails with
    /// TENON_OUT_OF_MEMORY. With 0 there is no limit.
    pub memory_limit_bytes: usize,
    /// If not NULL, it is copied and takes the place of the context's.
    pub buffer_policy: *const tenon_buffer_policy,
    /// If not NULL, a file from tenon_session_save_shape_ranges, to plan for and size the arena from.
    pub shape_ranges_path: *const c_char,
    /// If not 0, a batch runs this many rows at a time. Its rows lie along the first axis of every
    /// input and output, and must not depend on each other.
    pub micro_batch_size: usize,
    /// How many groups of threads each take a share of a batch's rows, at least 1.
    pub replicas: usize,
    /// How many groups of threads each take a share of a replica's steps, at least 1. On a GPU, how
    /// many GPUs do, from the context's on.
    pub stages: usize,
    /// How many micro-batches a replica's stages work on at once. With 0, one for each stage.
    pub micro_batches_in_flight: usize,
    /// Values share the arena's memory over time. Without it, tenon_session_intermediates works.
    pub reuse_memory: i32,
    /// The shapes of the first run that succeeds are the only ones allowed. A later run whose
    /// outputs are bound allocates nothing.
    pub fixed_size: i32,
    /// The inputs' shapes are recorded, for tenon_session_save_shape_ranges.
    pub collect_shape_ranges: i32,
    /// Its passes, kernels and memory are logged whatever the log's level, and to standard error if
    /// there is no log callback.
    pub verbose: i32,
    /// The names of passes to skip, as from tenon_pass_name_at. They are copied.
    pub disabled_passes: *const *const c_char,
    pub disabled_pass_count: usize,
    /// If not 0, kernels are chosen to need no more workspace than this. Where none does, making the
    /// plan fails with TENON_OUT_OF_MEMORY.
    pub workspace_limit_bytes: usize,
    /// The same as a share of what the fastest kernels need: more than 0 and at most 1, which is the
    /// default. Where no kernel fits, the leanest runs and a warning is logged.
    pub workspace_proportion: f64,
    pub kernels: tenon_kernels,
    /// The weights of convolutions and matrix products are held as float16. It needs tuned kernels.
    pub half_storage: i32,
    /// Those layers round their running sums to float16. It needs `half_storage`.
    pub half_partial_sums: i32,
    /// On a GPU, runs of steps are captured as CUDA graphs, and then queued with one call. This and
    /// the next three options are errors on the CPU.
    pub cuda_graphs: i32,
    /// Operator types, or the names of nodes, that run unfused on the CPU. They are copied.
    pub excluded_operators: *const *const c_char,
    pub excluded_operator_count: usize,
    /// How much memory the pool of each GPU takes at the start, and keeps until a release.
    pub device_reserve_bytes: usize,
    /// Convolutions and matrix products may round their operands to tf32, and so use tensor cores.
    pub allow_tf32: i32,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_session_options {}

impl Default for tenon_session_options {
    fn default() -> Self {
        let usual = SessionOptions::default();
        Self {
            struct_size: size_of::<Self>(),
            plan_cache_size: usual.plan_cache_size,
            winograd_budget_bytes: usual.winograd_budget_bytes,
            memory_limit_bytes: 0,
            buffer_policy: ptr::null(),
            shape_ranges_path: ptr::null(),
            micro_batch_size: 0,
            replicas: usual.replicas,
            stages: usual.stages,
            micro_batches_in_flight: 0,
            reuse_memory: usual.reuse_memory.into(),
            fixed_size: usual.fixed_size.into(),
            collect_shape_ranges: usual.collect_shape_ranges.into(),
            verbose: usual.verbose.into(),
            disabled_passes: ptr::null(),
            disabled_pass_count: 0,
            workspace_limit_bytes: 0,
            workspace_proportion: usual.workspace_proportion,
            kernels: TENON_KERNELS_TUNED,
            half_storage: usual.half_storage.into(),
            half_partial_sums: usual.half_partial_sums.into(),
            cuda_graphs: usual.cuda_graphs.into(),
            excluded_operators: ptr::null(),
            excluded_operator_count: 0,
            device_reserve_bytes: usual.device_reserve_bytes,
            allow_tf32: usual.allow_tf32.into(),
            reserved: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_options_init(
    options: *mut tenon_session_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

pub(super) unsafe fn read(options: *const tenon_session_options) -> Result<SessionOptions> {
    // SAFETY: the caller vouches for the struct, and for what it points to.
    let (given, buffer_policy, path) = unsafe {
        let given = sized::read_optional(options, "options")?.unwrap_or_default();
        let path = given.shape_ranges_path;
        let path = (!path.is_null()).then(|| ffi::path(path)).transpose()?;
        (given, policy::read_optional(given.buffer_policy)?, path)
    };
    let (names, count) = (given.disabled_passes, given.disabled_pass_count);
    // SAFETY: as above.
    let disabled_passes = unsafe { ffi::texts(names, count, "options->disabled_passes") }?;
    let (names, count) = (given.excluded_operators, given.excluded_operator_count);
    // SAFETY: as above.
    let excluded_operators = unsafe { ffi::texts(names, count, "options->excluded_operators") }?;
    sized::ensure_unreserved(given.reserved, "options")?;
    let unless_zero = |count: usize| (count != 0).then_some(count);
    Ok(SessionOptions {
        plan_cache_size: given.plan_cache_size,
        winograd_budget_bytes: given.winograd_budget_bytes,
        reuse_memory: given.reuse_memory != 0,
        fixed_size: given.fixed_size != 0,
        memory_limit_bytes: unless_zero(given.memory_limit_bytes),
        buffer_policy,
        collect_shape_ranges: given.collect_shape_ranges != 0,
        shape_ranges_path: path.map(Path::to_owned),
        verbose: given.verbose != 0,
        micro_batch_size: unless_zero(given.micro_batch_size),
        replicas: given.replicas,
        stages: given.stages,
        micro_batches_in_flight: unless_zero(given.micro_batches_in_flight),
        kernels: kernels(given.kernels)?,
        disabled_passes,
        half_storage: given.half_storage != 0,
        half_partial_sums: given.half_partial_sums != 0,
        workspace_limit_bytes: unless_zero(given.workspace_limit_bytes),
        workspace_proportion: given.workspace_proportion,
        cuda_graphs: given.cuda_graphs != 0,
        excluded_operators,
        device_reserve_bytes: given.device_reserve_bytes,
        allow_tf32: given.allow_tf32 != 0,
    })
}

fn kernels(code: tenon_kernels) -> Result<Kernels> {
    Ok(match code {
        TENON_KERNELS_TUNED => Kernels::Tuned,
        TENON_KERNELS_REFERENCE => Kernels::Reference,
        _ => bail!(
            InvalidArgument,
            "options->kernels is {code}; expected TENON_KERNELS_TUNED or TENON_KERNELS_REFERENCE"
        ),
    })
}
