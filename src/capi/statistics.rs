//! Memory statistics, and the release of unused memory
//!
//! The statistics cover tensors, weights, arenas, workspaces and buffers, from the system's
//! allocator or yours. They leave out memory that you lend, mapped files, queues and bookkeeping.
//! Any thread may call these functions, while others run.

use super::context::{self, tenon_context};
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::error::{Result, bail};
use crate::memory::{self, MemoryKind, MemoryStatistics};

/// Where a block lies.
pub type tenon_memory_kind = i32;
pub const TENON_MEMORY_HOST: tenon_memory_kind = 0;
/// Host memory that is locked in place for transfers to and from devices.
pub const TENON_MEMORY_PINNED: tenon_memory_kind = 1;
pub const TENON_MEMORY_DEVICE: tenon_memory_kind = 2;

/// The blocks of one kind of memory, those that are kept for reuse included.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_memory_statistics {
    pub struct_size: usize,
    pub live_bytes: usize,
    /// The most that `live_bytes` has been since the start, or since the peaks were reset.
    pub peak_bytes: usize,
    pub live_allocations: usize,
    pub peak_allocations: usize,
    /// How many blocks have ever been allocated. It stands still while memory is only reused.
    pub total_allocations: usize,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_memory_statistics {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_memory_statistics_init(
    statistics: *mut tenon_memory_statistics,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(statistics, struct_size) }
}

/// Gives the process's use of one kind of memory, over all contexts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_process_memory_statistics(
    kind: tenon_memory_kind,
    out_statistics: *mut tenon_memory_statistics,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { write(kind, out_statistics, memory::statistics) })
}

/// Lowers the process's peaks to the present levels. Those of contexts and sessions stay.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_process_reset_memory_peaks() -> tenon_status {
    guard(|| {
        memory::reset_peaks();
        Ok(())
    })
}

/// Frees what any context or handle keeps only for reuse, and hands the pages back to the system.
#[unsafe(no_mangle)]
pub extern "C" fn tenon_process_release_unused_memory() -> tenon_status {
    guard(|| {
        memory::release_unused();
        Ok(())
    })
}

/// Gives a context's use of one kind of memory, with that of all that was made in it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_memory_statistics(
    context: *const tenon_context,
    kind: tenon_memory_kind,
    out_statistics: *mut tenon_memory_statistics,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe {
        let context = context::read(context)?;
        write(kind, out_statistics, |kind| context.memory_statistics(kind))
    })
}

/// Lowers a context's peaks to the present levels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_reset_memory_peaks(
    context: *const tenon_context,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { context::read(context) }.map(|context| context.reset_memory_peaks()))
}

/// Frees what a context and its handles keep only for reuse, and hands the pages back to the system.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_context_release_unused_memory(
    context: *const tenon_context,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { context::read(context) }.map(|context| context.release_unused_memory()))
}

/// The body of a function that gives statistics.
pub(super) unsafe fn write(
    kind: tenon_memory_kind,
    out_statistics: *mut tenon_memory_statistics,
    read: impl FnOnce(MemoryKind) -> MemoryStatistics,
) -> Result<()> {
    // SAFETY: the caller vouches for the pointer.
    let out = unsafe { sized::out(out_statistics, "out_statistics") }?;
    let statistics = read(match kind {
        TENON_MEMORY_HOST => MemoryKind::Host,
        TENON_MEMORY_PINNED => MemoryKind::Pinned,
        TENON_MEMORY_DEVICE => MemoryKind::Device,
        _ => bail!(InvalidArgument, "kind is {kind}; expected a TENON_MEMORY_ constant"),
    });
    out.set(tenon_memory_statistics {
        struct_size: size_of::<tenon_memory_statistics>(),
        live_bytes: statistics.live_bytes,
        peak_bytes: statistics.peak_bytes,
        live_allocations: statistics.live_allocations,
        peak_allocations: statistics.peak_allocations,
        total_allocations: statistics.total_allocations,
    });
    Ok(())
}
