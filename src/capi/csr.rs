//! Data graphs in compressed sparse rows
//!
//! Wherever a tensor holds ids, it is a vector of integers. A contiguous int32 or int64 one is read
//! in place, and any other is copied first.

use std::ffi::c_char;
use std::ptr;

use super::auto::{self, WIDE_AUTO};
use super::context::{self, tenon_context};
use super::device::{self, tenon_device_type};
use super::dtype::{self, TENON_DTYPE_UNKNOWN, tenon_dtype};
use super::ffi;
use super::files::{self, tenon_access};
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor::{self, tenon_tensor};
use super::tensor_map::tenon_tensor_map;
use crate::error::{Result, bail};
use crate::formats;
use crate::sampling::{BuildOptions, Csr, CsrMode, CsrOptions, EdgeData};

/// A graph in which node v has the neighbours `indices[indptr[v]]` to `indices[indptr[v + 1] - 1]`.
/// It never changes, and any number of threads and samplers may use it at once. If it has more
/// columns than rows, the nodes past the last row have no neighbours.
pub struct tenon_csr(pub(super) Csr);

/// What a graph has besides its two arrays. Each tensor has a value for each edge, or is NULL.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_csr_options {
    pub struct_size: usize,
    /// Integers that samples report in place of the edges' positions.
    pub edge_ids: *const tenon_tensor,
    /// float32 or float64, finite and not negative, for weighted sampling.
    pub weights: *const tenon_tensor,
    /// Integers in any unit and any order, for temporal sampling.
    pub times: *const tenon_tensor,
    /// Every neighbour's id is less than this. The default, TENON_AUTO, is the count of rows.
    pub column_count: i64,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_csr_options {}

impl Default for tenon_csr_options {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            edge_ids: ptr::null(),
            weights: ptr::null(),
            times: ptr::null(),
            column_count: WIDE_AUTO,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_options_init(
    options: *mut tenon_csr_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Checks every element of the arrays, and makes a graph that shares their memory. Do not change
/// that memory while the graph lives. A large read-only array is taken for a mapped file, and the
/// system is asked to put it on huge pages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_create(
    context: *const tenon_context,
    indptr: *const tenon_tensor,
    indices: *const tenon_tensor,
    options: *const tenon_csr_options,
    out_csr: *mut *mut tenon_csr,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, indptr, indices, options) = unsafe {
            let out = ffi::out_handle(out_csr, "out_csr")?;
            let given = sized::read_optional(options, "options")?.unwrap_or_default();
            let options = CsrOptions {
                edge_data: edge_data(given.edge_ids, given.weights, given.times)?,
                column_count: auto::count(given.column_count, "options->column_count")?,
            };
            let indptr = ffi::borrow(indptr, "indptr")?;
            (out, context::read(context)?, indptr, ffi::borrow(indices, "indices")?, options)
        };
        out.give(tenon_csr(Csr::new(&context, &indptr.0, &indices.0, &options)?));
        Ok(())
    })
}

/// How a graph is built from pairs of ids.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_csr_build_options {
    pub struct_size: usize,
    /// These three are as in tenon_csr_options, but have a value for each pair.
    pub edge_ids: *const tenon_tensor,
    pub weights: *const tenon_tensor,
    pub times: *const tenon_tensor,
    /// The default, TENON_AUTO, is the largest id plus one: that of the sources alone if
    /// `column_count` is given.
    pub row_count: i64,
    /// The default, TENON_AUTO, is the count of rows. Give it if the targets are another kind
    /// of node.
    pub column_count: i64,
    /// int32 or int64, for `indices`. By default the smallest that holds every column.
    pub index_dtype: tenon_dtype,
    /// Not 0 to store each pair in both directions, with the same data, and a self-loop once.
    pub undirected: i32,
    /// 0 to leave each row in the order of the pairs. By default its neighbours ascend.
    pub sort_rows: i32,
    /// Not 0 to keep only the first of the edges from one node to another. It needs `sort_rows`.
    pub deduplicate: i32,
    /// Not 0 to give each edge the position of its pair as its id, in place of `edge_ids`.
    pub number_edges: i32,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_csr_build_options {}

impl Default for tenon_csr_build_options {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            edge_ids: ptr::null(),
            weights: ptr::null(),
            times: ptr::null(),
            row_count: WIDE_AUTO,
            column_count: WIDE_AUTO,
            index_dtype: TENON_DTYPE_UNKNOWN,
            undirected: 0,
            sort_rows: 1,
            deduplicate: 0,
            number_edges: 0,
            reserved: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_build_options_init(
    options: *mut tenon_csr_build_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Builds a graph in which each `targets[i]` is in the row of `sources[i]`. It shares no memory
/// with its inputs, and is the same at any count of threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_from_edges(
    context: *const tenon_context,
    sources: *const tenon_tensor,
    targets: *const tenon_tensor,
    options: *const tenon_csr_build_options,
    out_csr: *mut *mut tenon_csr,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, sources, targets, options) = unsafe {
            let out = ffi::out_handle(out_csr, "out_csr")?;
            let options = build_options(options)?;
            let sources = ffi::borrow(sources, "sources")?;
            (out, context::read(context)?, sources, ffi::borrow(targets, "targets")?, options)
        };
        out.give(tenon_csr(Csr::from_edges(&context, &sources.0, &targets.0, &options)?));
        Ok(())
    })
}

/// Loads and checks a graph from a folder with indptr.npy and indices.npy in it. It may also hold
/// the others of tenon_csr_arrays, and shape.npy with the counts of rows and columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_load(
    context: *const tenon_context,
    path: *const c_char,
    access: tenon_access,
    out_csr: *mut *mut tenon_csr,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, path) = unsafe {
            (ffi::out_handle(out_csr, "out_csr")?, context::read(context)?, ffi::path(path)?)
        };
        out.give(tenon_csr(formats::csr::load(&context, path, files::checked(access)?)?));
        Ok(())
    })
}

/// Saves a graph as those files, in place of any that the folder holds. It makes the folder if need
/// be. A folder that holds no graph, but a file with one of those names, is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_save(
    csr: *const tenon_csr,
    path: *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (csr, path) = unsafe { (ffi::borrow(csr, "csr")?, ffi::path(path)?) };
        formats::csr::save(path, &csr.0)
    })
}

/// Where a GPU's kernels find a graph.
pub type tenon_csr_mode = i32;
/// In a copy in the GPU's memory.
pub const TENON_CSR_MODE_DMA: tenon_csr_mode = 0;
/// In the host's memory, which is pinned. It is slower, and takes none of the GPU's.
pub const TENON_CSR_MODE_ZERO_COPY: tenon_csr_mode = 1;

/// Gives the same graph for the context's device. It shares the host's arrays, which are still
/// those of tenon_csr_arrays. The CPU reads them in place in either mode.
///
/// Samplers, subgraphs and probabilities run on their graph's device. Given NULL or a context of
/// the CPU, they use that device's shared context. A context of another GPU is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_place(
    context: *const tenon_context,
    csr: *const tenon_csr,
    mode: tenon_csr_mode,
    out_csr: *mut *mut tenon_csr,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, csr) = unsafe {
            let out = ffi::out_handle(out_csr, "out_csr")?;
            (out, context::read(context)?, ffi::borrow(csr, "csr")?)
        };
        let mode = match mode {
            TENON_CSR_MODE_DMA => CsrMode::Dma,
            TENON_CSR_MODE_ZERO_COPY => CsrMode::ZeroCopy,
            _ => bail!(InvalidArgument, "mode is {mode}; expected a TENON_CSR_MODE_ constant"),
        };
        out.give(tenon_csr(csr.0.place(&context, mode)?));
        Ok(())
    })
}

/// Frees a handle, and the graph too if no sampler uses it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_destroy(csr: *mut tenon_csr) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(csr) }
}

/// The size of a graph, and its place.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_csr_info {
    pub struct_size: usize,
    pub row_count: i64,
    pub column_count: i64,
    /// The larger of those two.
    pub node_count: i64,
    /// An undirected edge counts once for each direction.
    pub edge_count: i64,
    /// Not 0 if each row's neighbours are in ascending order.
    pub has_sorted_rows: i32,
    /// TENON_CSR_MODE_ZERO_COPY for the CPU.
    pub mode: tenon_csr_mode,
    /// Where work on it runs.
    pub device_type: tenon_device_type,
    pub device_index: i32,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_csr_info {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_info_init(info: *mut tenon_csr_info, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(info, struct_size) }
}

/// Describes a graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_describe(
    csr: *const tenon_csr,
    out_info: *mut tenon_csr_info,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (csr, out) =
            unsafe { (&ffi::borrow(csr, "csr")?.0, sized::out(out_info, "out_info")?) };
        let (device_type, device_index) = device::device_codes(csr.device());
        let is_copied = csr.mode() == Some(CsrMode::Dma);
        out.set(tenon_csr_info {
            row_count: csr.row_count() as i64,
            column_count: csr.column_count() as i64,
            node_count: csr.node_count() as i64,
            edge_count: csr.edge_count() as i64,
            has_sorted_rows: csr.has_sorted_rows().into(),
            mode: if is_copied { TENON_CSR_MODE_DMA } else { TENON_CSR_MODE_ZERO_COPY },
            device_type,
            device_index,
            ..Default::default()
        });
        Ok(())
    })
}

/// Gives contiguous, read-only views of "indptr", "indices" and whichever of "edge_ids", "weights"
/// and "times" the graph has. One that was renumbered as it was read also has its nodes' old ids:
/// "node_ids" if all were numbers, and else "node_names", bytes of UTF-8 with a NUL after each name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_arrays(
    csr: *const tenon_csr,
    out_arrays: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, csr) =
            unsafe { (ffi::out_handle(out_arrays, "out_arrays")?, ffi::borrow(csr, "csr")?) };
        out.give(tenon_tensor_map::new(csr.0.arrays())?);
        Ok(())
    })
}

unsafe fn build_options(options: *const tenon_csr_build_options) -> Result<BuildOptions> {
    // SAFETY: the caller vouches for the struct.
    let given = unsafe { sized::read_optional(options, "options") }?.unwrap_or_default();
    sized::ensure_unreserved(given.reserved, "options")?;
    Ok(BuildOptions {
        // SAFETY: the caller vouches for the struct's handles.
        edge_data: unsafe { edge_data(given.edge_ids, given.weights, given.times) }?,
        row_count: auto::count(given.row_count, "options->row_count")?,
        column_count: auto::count(given.column_count, "options->column_count")?,
        index_dtype: dtype::optional(given.index_dtype)?,
        undirected: given.undirected != 0,
        sort_rows: given.sort_rows != 0,
        deduplicate: given.deduplicate != 0,
        number_edges: given.number_edges != 0,
    })
}

unsafe fn edge_data(
    edge_ids: *const tenon_tensor,
    weights: *const tenon_tensor,
    times: *const tenon_tensor,
) -> Result<EdgeData> {
    // SAFETY: the caller vouches for the handles.
    unsafe {
        Ok(EdgeData {
            edge_ids: tensor::optional(edge_ids, "options->edge_ids")?.cloned(),
            weights: tensor::optional(weights, "options->weights")?.cloned(),
            times: tensor::optional(times, "options->times")?.cloned(),
        })
    }
}
