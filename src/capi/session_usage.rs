//! What a session has run, and the memory that it holds

use std::ffi::c_char;

use super::ffi;
use super::session::tenon_session;
use super::sized::{self, Growable};
use super::statistics::{self, tenon_memory_kind, tenon_memory_statistics};
use super::status::{guard, tenon_status};
use crate::error::Result;
use crate::{Context, session::SessionStatistics};

/// Counts of a session's work.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_run_statistics {
    pub struct_size: usize,
    /// The runs that have succeeded.
    pub runs: u64,
    /// It stands still while every run finds its plans in the cache.
    pub plans_made: u64,
    /// How many are in the cache now.
    pub plans_kept: usize,
    /// With `cuda_graphs`, how many have been captured, and how often one has been queued.
    pub graphs_captured: u64,
    pub graphs_replayed: u64,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_run_statistics {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_run_statistics_init(
    statistics: *mut tenon_run_statistics,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(statistics, struct_size) }
}

/// Counts a session's runs and plans.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_run_statistics(
    session: *const tenon_session,
    out_statistics: *mut tenon_run_statistics,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (session, out) = unsafe {
            (ffi::borrow(session, "session")?, sized::out(out_statistics, "out_statistics")?)
        };
        let SessionStatistics { runs, plans_made, plans_kept, graphs_captured, graphs_replayed } =
            session.session.statistics();
        out.set(tenon_run_statistics {
            runs,
            plans_made,
            plans_kept,
            graphs_captured,
            graphs_replayed,
            ..Default::default()
        });
        Ok(())
    })
}

/// Gives a session's use of one kind of memory: its weights, its arenas and its live outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_memory_statistics(
    session: *const tenon_session,
    kind: tenon_memory_kind,
    out_statistics: *mut tenon_memory_statistics,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe {
        let context = context_of(session)?;
        statistics::write(kind, out_statistics, |kind| context.memory_statistics(kind))
    })
}

/// Lowers a session's peaks to the present levels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_reset_memory_peaks(
    session: *const tenon_session,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { context_of(session) }.map(Context::reset_memory_peaks))
}

/// Frees the arenas that no run is using. The weights and the plans stay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_release_unused_memory(
    session: *const tenon_session,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe { context_of(session) }.map(Context::release_unused_memory))
}

/// Writes the least, commonest and greatest shapes of the runs so far, with any that the session was
/// loaded with, as JSON. Its `collect_shape_ranges` must be on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_session_save_shape_ranges(
    session: *const tenon_session,
    path: *const c_char,
) -> tenon_status {
    // SAFETY: the caller keeps the header's rules.
    guard(|| unsafe {
        ffi::borrow(session, "session")?.session.save_shape_ranges(ffi::path(path)?)
    })
}

unsafe fn context_of<'a>(session: *const tenon_session) -> Result<&'a Context> {
    // SAFETY: the caller vouches for the pointer.
    Ok(unsafe { ffi::borrow(session, "session") }?.session.context())
}
