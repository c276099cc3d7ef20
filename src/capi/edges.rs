//! Edge lists
//!
//! SNAP, KONECT, Matrix Market, OGB, spreadsheet CSV and npy, gzipped or not. A bad line is named by
//! its number, and the message for an ambiguous file names the option that settles it.

use std::ffi::{c_char, c_void};
use std::ops::ControlFlow;
use std::ptr;

use super::auto::{self, TENON_AUTO, WIDE_AUTO};
use super::context::{self, tenon_context};
use super::csr::tenon_csr;
use super::dtype::{self, TENON_DTYPE_UNKNOWN, tenon_dtype};
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::error::Result;
use crate::formats::edges::{self, Progress, ReadOptions};

/// The length of a pipe that has not ended.
pub const TENON_UNKNOWN_BYTES: i64 = -1;

/// Hears how much of a file has been read, on the calling thread. `total_bytes` may be
/// TENON_UNKNOWN_BYTES, and equals `read_bytes` in the last call. Return 0 to go on, or anything
/// else to stop with TENON_CANCELLED.
pub type tenon_progress_fn =
    Option<unsafe extern "C" fn(user_data: *mut c_void, read_bytes: i64, total_bytes: i64) -> i32>;

/// How an edge list is read. What is NULL or TENON_AUTO is worked out from the file.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_csr_read_options {
    pub struct_size: usize,
    /// One ASCII character. " " stands for any run of spaces and tabs.
    pub separator: *const c_char,
    /// Each of these characters begins a comment. By default they are #, % and two slashes.
    pub comment_marks: *const c_char,
    /// A name in the header, or else a position from "0". Give both or neither.
    pub source_column: *const c_char,
    pub target_column: *const c_char,
    /// The graph has weights or times only if their column is given.
    pub weight_column: *const c_char,
    pub time_column: *const c_char,
    /// Lines to pass over at the start, whatever they hold.
    pub skip_lines: usize,
    /// The default, TENON_AUTO, is a matrix's declared size or else the largest id plus one.
    pub node_count: i64,
    /// 1 if the first row names the columns, 0 if not, or by default TENON_AUTO.
    pub header: i32,
    /// 1 to store each edge in both directions, or 0 not to. The default, TENON_AUTO, does so if
    /// the file declares symmetry.
    pub undirected: i32,
    /// Not 0 to take sources and targets for two kinds of node, even if the file does not say so.
    pub bipartite: i32,
    /// Not 0 to number the nodes from 0, in ascending order of their ids, which may then be text.
    /// tenon_csr_arrays gives the old ids.
    pub renumber: i32,
    /// These four are as in tenon_csr_build_options.
    pub index_dtype: tenon_dtype,
    pub sort_rows: i32,
    pub deduplicate: i32,
    pub number_edges: i32,
    /// May be NULL. Neither it nor `user_data` is kept after the call.
    pub progress: tenon_progress_fn,
    pub user_data: *mut c_void,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_csr_read_options {}

impl Default for tenon_csr_read_options {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            separator: ptr::null(),
            comment_marks: ptr::null(),
            source_column: ptr::null(),
            target_column: ptr::null(),
            weight_column: ptr::null(),
            time_column: ptr::null(),
            skip_lines: 0,
            node_count: WIDE_AUTO,
            header: TENON_AUTO,
            undirected: TENON_AUTO,
            bipartite: 0,
            renumber: 0,
            index_dtype: TENON_DTYPE_UNKNOWN,
            sort_rows: 1,
            deduplicate: 0,
            number_edges: 0,
            progress: None,
            user_data: ptr::null_mut(),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_read_options_init(
    options: *mut tenon_csr_read_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Reads an edge list from a file or a pipe, and builds its graph. Ids stay as they are written,
/// except that those of Matrix Market are shifted to start at 0. The log says, at TENON_LOG_INFO,
/// how the file was understood.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_read_edges(
    context: *const tenon_context,
    path: *const c_char,
    options: *const tenon_csr_read_options,
    out_csr: *mut *mut tenon_csr,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, path, options, given) = unsafe {
            let out = ffi::out_handle(out_csr, "out_csr")?;
            let given = sized::read_optional(options, "options")?.unwrap_or_default();
            (out, context::read(context)?, ffi::path(path)?, read_options(&given)?, given)
        };
        let mut watcher = |Progress { bytes_read, total_bytes }| {
            let total = total_bytes.map_or(TENON_UNKNOWN_BYTES, |total| total as i64);
            let answer = given.progress.map(|tell| {
                // SAFETY: the host gave this function for this pointer.
                unsafe { tell(given.user_data, bytes_read as i64, total) }
            });
            match answer {
                None | Some(0) => ControlFlow::Continue(()),
                Some(_) => ControlFlow::Break(()),
            }
        };
        out.give(tenon_csr(edges::read(&context, path, &options, &mut watcher)?.csr));
        Ok(())
    })
}

unsafe fn read_options(given: &tenon_csr_read_options) -> Result<ReadOptions> {
    let text = |string, name| -> Result<_> {
        // SAFETY: the caller vouches for the struct's strings.
        Ok(unsafe { ffi::optional_text(string, name) }?.map(str::to_owned))
    };
    Ok(ReadOptions {
        separator: text(given.separator, "options->separator")?,
        comment_marks: text(given.comment_marks, "options->comment_marks")?,
        source_column: text(given.source_column, "options->source_column")?,
        target_column: text(given.target_column, "options->target_column")?,
        weight_column: text(given.weight_column, "options->weight_column")?,
        time_column: text(given.time_column, "options->time_column")?,
        skip_lines: given.skip_lines,
        node_count: auto::count(given.node_count, "options->node_count")?,
        header: auto::switch(given.header, "options->header")?,
        undirected: auto::switch(given.undirected, "options->undirected")?,
        bipartite: given.bipartite != 0,
        renumber: given.renumber != 0,
        index_dtype: dtype::optional(given.index_dtype)?,
        sort_rows: given.sort_rows != 0,
        deduplicate: given.deduplicate != 0,
        number_edges: given.number_edges != 0,
    })
}
