//! A scheduler's options

use std::ffi::c_char;
use std::ptr;

use super::ffi;
use super::sized::{self, Growable};
use crate::error::{Result, bail, ensure};
use crate::schedule::{ForwardOptions, Order, SchedulerOptions, Training};

/// The order that nodes run in.
pub type tenon_order = i32;
/// One in which few bytes are live at once.
pub const TENON_ORDER_LOW_MEMORY: tenon_order = 0;
/// By each node's earliest slot.
pub const TENON_ORDER_EARLIEST: tenon_order = 1;
/// By each node's latest slot.
pub const TENON_ORDER_LATEST: tenon_order = 2;

/// How a scheduler works. Its switches are on if not 0; only `fuse` and `reuse_memory` start on.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_scheduler_options {
    pub struct_size: usize,
    pub order: tenon_order,
    /// Independent branches run side by side, which takes a larger arena.
    pub parallel: i32,
    /// One kernel may do the work of several nodes.
    pub fuse: i32,
    /// Values share the arena's memory over time.
    pub reuse_memory: i32,
    /// An output may overwrite the part of its input that is used up.
    pub wrap_around: i32,
    /// Weights and inputs are copied into the arena for as long as they are needed, rather than
    /// read where they are.
    pub plan_weights: i32,
    /// The arena's dead bytes are filled with NaN, which shows up an operator that reads what it
    /// should not, or fails to write.
    pub poison: i32,
    /// Each kernel call is timed.
    pub timing: i32,
    /// There is a backward, and the weights can be read and replaced.
    pub training: i32,
    /// As for a session, and only for a GPU. A GPU refuses `parallel`, `wrap_around`,
    /// `plan_weights` and `poison`.
    pub allow_tf32: i32,
    /// For dropout. The same seed gives the same runs.
    pub seed: u64,
    /// As for a session.
    pub winograd_budget_bytes: usize,
    /// In training, the outputs that backward starts from. With none, that is the graph's first.
    pub losses: *const *const c_char,
    pub loss_count: usize,
    /// In training, the weights, inputs and other values whose gradients backward gives. With none,
    /// those are all the weights that have one.
    pub variables: *const *const c_char,
    pub variable_count: usize,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_scheduler_options {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_scheduler_options_init(
    options: *mut tenon_scheduler_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

impl Default for tenon_scheduler_options {
    fn default() -> Self {
        let usual = SchedulerOptions::default();
        Self {
            struct_size: size_of::<Self>(),
            order: TENON_ORDER_LOW_MEMORY,
            parallel: usual.parallel.into(),
            fuse: usual.fuse.into(),
            reuse_memory: usual.reuse_memory.into(),
            wrap_around: usual.wrap_around.into(),
            plan_weights: usual.plan_weights.into(),
            poison: usual.poison.into(),
            timing: usual.timing.into(),
            training: 0,
            allow_tf32: usual.allow_tf32.into(),
            seed: usual.seed,
            winograd_budget_bytes: usual.winograd_budget_bytes,
            losses: ptr::null(),
            loss_count: 0,
            variables: ptr::null(),
            variable_count: 0,
        }
    }
}

/// How one forward runs, or is planned.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_forward_options {
    pub struct_size: usize,
    /// If not 0, inputs of other shapes than the last are refused, rather than planned for.
    pub keep_shapes: i32,
    /// If not 0, a scheduler that trains runs as others always do: with no dropout, with batch
    /// normalisation's stored statistics, and keeping nothing for backward.
    pub inference: i32,
}

// SAFETY: it holds only numbers and pointers, without padding.
unsafe impl Growable for tenon_forward_options {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_forward_options_init(
    options: *mut tenon_forward_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

pub(super) unsafe fn read(options: *const tenon_scheduler_options) -> Result<SchedulerOptions> {
    // SAFETY: the caller vouches for the struct, and for the names that it points to.
    let (given, losses, variables) = unsafe {
        let given = sized::read_optional(options, "options")?.unwrap_or_default();
        let losses = ffi::texts(given.losses, given.loss_count, "options->losses")?;
        (given, losses, ffi::texts(given.variables, given.variable_count, "options->variables")?)
    };
    ensure!(
        given.training != 0 || losses.is_empty() && variables.is_empty(),
        InvalidArgument,
        "the options name losses or variables, but training is off"
    );
    Ok(SchedulerOptions {
        order: order(given.order)?,
        parallel: given.parallel != 0,
        fuse: given.fuse != 0,
        reuse_memory: given.reuse_memory != 0,
        wrap_around: given.wrap_around != 0,
        plan_weights: given.plan_weights != 0,
        poison: given.poison != 0,
        timing: given.timing != 0,
        allow_tf32: given.allow_tf32 != 0,
        seed: given.seed,
        winograd_budget_bytes: given.winograd_budget_bytes,
        training: (given.training != 0).then_some(Training { losses, variables }),
    })
}

pub(super) unsafe fn read_forward(options: *const tenon_forward_options) -> Result<ForwardOptions> {
    // SAFETY: the caller vouches for the pointer.
    let given = unsafe { sized::read_optional(options, "options") }?.unwrap_or_default();
    Ok(ForwardOptions { keep_shapes: given.keep_shapes != 0, inference: given.inference != 0 })
}

fn order(code: tenon_order) -> Result<Order> {
    Ok(match code {
        TENON_ORDER_LOW_MEMORY => Order::LowMemory,
        TENON_ORDER_EARLIEST => Order::Earliest,
        TENON_ORDER_LATEST => Order::Latest,
        _ => bail!(
            InvalidArgument,
            "options->order is {code}; expected one such as TENON_ORDER_LOW_MEMORY"
        ),
    })
}
