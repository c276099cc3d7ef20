//! Copies the rows that some ids name out of a table of features.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::cuda::GpuTable;
use super::ids::{Ids, id_array, with_ids};
use super::support::{
    Parts, STREAM_GRAIN, elements_mut, expect_random_reads, prefetch, prefetch_address, try_ranges,
};
use crate::context::Context;
use crate::device::Device;
use crate::device::cpu::{CACHE_LINE, Shared};
use crate::error::{Error, Result, bail, ensure, error};
use crate::memory::Recycler;
use crate::tensor::{DType, Layout, StridedCopy, Tensor, element_count};

/// About how many bytes are on their way from memory while a row is copied.
const BYTES_AHEAD: usize = 4096;
/// How many ids ahead an entry of the id map is asked for.
const IDS_AHEAD: usize = 32;
/// Bytes in one task: some tens of microseconds.
const GRAIN_BYTES: usize = 128 << 10;
/// The results of a few batches in flight.
const SPARE_BUFFERS: usize = 4;
/// The shared context lives as long as the process, so it must not hold on to a whole data set.
const MAX_KEPT_BYTES: usize = 1 << 30;

/// `table[ids]`, of the shape of `ids` followed by that of a row. The context keeps the memory of
/// the last two results that were dropped, up to 1 GiB each, for the next.
///
/// It runs on the context's GPU, or else on the table's device. The ids may be on any.
pub fn gather(context: &Context, table: &Tensor, ids: &Tensor) -> Result<Tensor> {
    let context = &context_for(context, &[table])?;
    let (table, unkept) = (Table::new(context, &[table], None)?, context.new_recycler(0));
    let is_kept = table.row_bytes.saturating_mul(ids.element_count()) <= MAX_KEPT_BYTES;
    table.gather(context, if is_kept { context.spare_results() } else { &unkept }, ids)
}

/// Writes `table[ids]` to `out`, which must be contiguous. A failure leaves it as it was.
///
/// # Safety
/// Nothing else may use the memory of `out` during the call.
pub unsafe fn gather_into(
    context: &Context,
    table: &Tensor,
    ids: &Tensor,
    out: &Tensor,
) -> Result<()> {
    let context = &context_for(context, &[table])?;
    // SAFETY: the caller has `out` alone.
    unsafe { Table::new(context, &[table], None)?.gather_into(context, ids, out) }
}

/// A context of the CPU stands for the shared one of the first GPU that has a part.
fn context_for(context: &Context, parts: &[&Tensor]) -> Result<Context> {
    let mut devices = [context.device()].into_iter().chain(parts.iter().map(|part| part.device()));
    context.on(devices.find(|&device| device != Device::CPU).unwrap_or(Device::CPU))
}

/// Tensors of any one dtype and any strides, joined along their first axis without a copy. Clones
/// share them, and calls may overlap.
#[derive(Clone)]
pub struct FeatureTable(Arc<(Table, Context, Recycler)>);

impl FeatureTable {
    /// With `id_map`, the row of an id is `id_map[id]`. An id with no row may map to -1.
    ///
    /// It gathers on the context's GPU, or else on the first that has a part. Parts on other GPUs
    /// then need peer access, and those of the host are pinned.
    pub fn new(context: &Context, parts: &[&Tensor], id_map: Option<&Tensor>) -> Result<Self> {
        let context = &context_for(context, parts)?;
        let table = Table::new(context, parts, id_map)?;
        let on_host =
            parts.iter().copied().chain(id_map).filter(|array| array.device() == Device::CPU);
        on_host.for_each(expect_random_reads);
        Ok(Self(Arc::new((table, context.clone(), context.new_recycler(SPARE_BUFFERS)))))
    }

    /// As [`gather`]. The table keeps the memory of a few results that were dropped, for the next.
    pub fn gather(&self, ids: &Tensor) -> Result<Tensor> {
        self.gather_on(&self.0.1, ids)
    }

    /// As [`gather_into`].
    ///
    /// # Safety
    /// Nothing else may use the memory of `out` during the call.
    pub unsafe fn gather_into(&self, ids: &Tensor, out: &Tensor) -> Result<()> {
        // SAFETY: the caller has `out` alone.
        unsafe { self.0.0.gather_into(&self.0.1, ids, out) }
    }

    /// Uses the threads or the stream of `context`, if that is of the table's device.
    pub(super) fn gather_on(&self, context: &Context, ids: &Tensor) -> Result<Tensor> {
        let (table, own, recycler) = &*self.0;
        table.gather(if context.device() == own.device() { context } else { own }, recycler, ids)
    }
}

impl fmt::Debug for FeatureTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Table { dtype, row_count, row_shape, .. } = &self.0.0;
        write!(f, "FeatureTable({row_count} rows of {dtype} {row_shape:?})")
    }
}

struct Table {
    parts: Vec<Part>,
    id_map: Option<Tensor>,
    dtype: DType,
    row_shape: Vec<usize>,
    row_bytes: usize,
    row_count: usize,
    /// Present if a GPU does the gathering.
    gpu: Option<GpuTable>,
}

struct Part {
    tensor: Tensor,
    first_row: usize,
    stride_bytes: isize,
    /// For rows that have gaps within them.
    copy: Option<StridedCopy>,
}

impl Table {
    fn new(context: &Context, tensors: &[&Tensor], id_map: Option<&Tensor>) -> Result<Self> {
        let Some(model) = tensors.first() else {
            bail!(InvalidArgument, "the table has no parts; expected one or more");
        };
        let (dtype, row_shape) = (model.dtype(), model.shape().get(1..).unwrap_or_default());
        let (mut parts, mut row_count) = (Vec::new(), 0_usize);
        for (index, &tensor) in tensors.iter().enumerate() {
            let Some((&rows, shape)) = tensor.shape().split_first() else {
                bail!(InvalidArgument, "the table is a scalar; expected an axis of rows");
            };
            ensure!(
                (tensor.dtype(), shape) == (dtype, row_shape),
                InvalidArgument,
                "part {index} has rows of {} {shape:?}; expected {dtype} {row_shape:?} like part 0",
                tensor.dtype()
            );
            let row = tensor.layout().select(&Vec::from_iter(1..=shape.len()));
            let plan = || StridedCopy::new(dtype, &Layout::row_major(shape), &row);
            parts.push(Part {
                tensor: tensor.clone(),
                first_row: row_count,
                stride_bytes: tensor.strides()[0].wrapping_mul(dtype.size() as isize),
                copy: (!row.is_row_major()).then(plan),
            });
            row_count = row_count.saturating_add(rows).min(i64::MAX as usize);
        }
        let id_map = id_map.map(|map| id_array(context, map, "id_map")).transpose()?;
        let row_bytes = element_count(row_shape)? * dtype.size();
        let place = || GpuTable::new(context, tensors, id_map.clone(), (row_count, row_bytes));
        let gpu = (context.device() != Device::CPU).then(place).transpose()?;
        Ok(Self { parts, id_map, dtype, row_shape: row_shape.to_vec(), row_bytes, row_count, gpu })
    }

    fn gather(&self, context: &Context, recycler: &Recycler, ids: &Tensor) -> Result<Tensor> {
        let (rows, shape) = (self.rows(context, ids)?, [ids.shape(), &self.row_shape].concat());
        if let Some(gpu) = &self.gpu {
            let out =
                Tensor::unwritten_on_gpu(context, self.dtype, Layout::checked(&shape, None)?)?;
            // SAFETY: `out` is new, and has a row for each id.
            return unsafe { gpu.gather_into(context, &rows, &out) }.map(|()| out);
        }
        let lease = recycler.take(element_count(&shape)? * self.dtype.size())?;
        // SAFETY: the lease is this call's alone, and has room for every row.
        unsafe { self.copy(context, Ids::of(&rows), lease.buffer().as_ptr()) }?;
        Tensor::leased(lease, self.dtype, &shape)
    }

    unsafe fn gather_into(&self, context: &Context, ids: &Tensor, out: &Tensor) -> Result<()> {
        let (dtype, shape) = (self.dtype, [ids.shape(), &self.row_shape].concat());
        ensure!(
            out.dtype() == dtype && out.shape() == shape,
            InvalidArgument,
            "out is {} {:?}; expected {dtype} {shape:?}",
            out.dtype(),
            out.shape()
        );
        ensure!(
            !out.is_read_only(),
            InvalidArgument,
            "out is read-only; expected a writable tensor"
        );
        ensure!(
            out.layout().is_row_major(),
            InvalidArgument,
            "out has strides {:?}; expected a contiguous tensor",
            out.strides()
        );
        let (device, found) = (context.device(), out.device());
        ensure!(found == device, InvalidArgument, "out is on {found}; expected {device}");
        let rows = self.rows(context, ids)?;
        let mut inputs = self.parts.iter().map(|part| &part.tensor).chain([&rows]);
        ensure!(
            !inputs.any(|input| input.overlaps(out)),
            InvalidArgument,
            "out shares memory with the table or the ids; expected memory of its own"
        );
        // SAFETY: `out` has room for every row, and nothing else uses it.
        unsafe {
            match &self.gpu {
                Some(gpu) => gpu.gather_into(context, &rows, out),
                None => self.copy(context, Ids::of(&rows), out.as_ptr()),
            }
        }
    }

    /// A vector of the rows that the ids name, all checked before any is copied. For a GPU it has
    /// just the ids, since the kernels do the rest.
    fn rows(&self, context: &Context, ids: &Tensor) -> Result<Tensor> {
        let flat = ids.to_contiguous(context)?.view(Layout::row_major(&[ids.element_count()]), 0);
        let flat = id_array(context, &flat, "ids")?;
        if self.gpu.is_some() {
            return Ok(flat);
        }
        let (ids, map) = (Ids::of(&flat), self.id_map.as_ref().map(Ids::of));
        ids.check_below(context, map.map_or(self.row_count, Ids::len), "ids")?;
        let Some(map) = map else { return Ok(flat) };
        let mut rows = Tensor::zeros(context, DType::I64, &[ids.len()])?;
        let places = Parts::new(elements_mut(&mut rows));
        try_ranges(context, ids.len(), STREAM_GRAIN / 16, |range| {
            for index in range.clone() {
                let later = ids.at((index + IDS_AHEAD).min(range.end - 1));
                with_ids!(map, map => prefetch(map, later as usize));
                let (id, row) = (ids.at(index), map.at(ids.at(index) as usize));
                if row as usize >= self.row_count {
                    return Err(unmapped(index, id, row, self.row_count));
                }
                // SAFETY: the ranges do not overlap.
                unsafe { places.set(index, row) };
            }
            Ok(())
        })?;
        Ok(rows)
    }

    /// # Safety
    /// `out` must have room for the rows, and nothing else may use it.
    unsafe fn copy(&self, context: &Context, rows: Ids<'_>, out: *mut u8) -> Result<()> {
        let (out, size) = (Shared(out), self.row_bytes);
        if size == 0 {
            return Ok(());
        }
        context.pool().for_ranges(rows.len(), GRAIN_BYTES / size.max(CACHE_LINE), |range, _| {
            // SAFETY: each task writes only its own rows. A size that the compiler knows needs no
            // call to copy, which matters for labels and other single values.
            unsafe {
                match size {
                    4 => self.copy_rows(rows, range, out.get(), 4),
                    8 => self.copy_rows(rows, range, out.get(), 8),
                    _ => self.copy_rows(rows, range, out.get(), size),
                }
            }
        })
    }

    #[inline(always)]
    unsafe fn copy_rows(&self, rows: Ids<'_>, range: Range<usize>, out: *mut u8, size: usize) {
        let (ahead, asked) = ((BYTES_AHEAD / size).clamp(1, 32), size.min(BYTES_AHEAD));
        for index in range.clone() {
            let (_, later) = self.locate(rows.at((index + ahead).min(range.end - 1)));
            let lines = (0..asked).step_by(CACHE_LINE).chain([asked - 1]);
            lines.for_each(|offset| prefetch_address(later.wrapping_add(offset)));
            let (part, source) = self.locate(rows.at(index));
            // SAFETY: the row is in its part, and the caller vouches for `out`.
            unsafe {
                match &part.copy {
                    None => out.add(index * size).copy_from_nonoverlapping(source, size),
                    Some(copy) => copy.run_here(out.add(index * size), source),
                }
            }
        }
    }

    /// A row's part and address.
    #[inline(always)]
    fn locate(&self, row: i64) -> (&Part, *const u8) {
        let row = row as usize;
        // It was checked, but the host may have broken its promise not to change the ids.
        assert!(row < self.row_count);
        let part = &self.parts[self.parts[1..].partition_point(|part| part.first_row <= row)];
        let offset = (row - part.first_row) as isize * part.stride_bytes;
        (part, part.tensor.as_ptr().wrapping_offset(offset))
    }
}

pub fn unmapped(index: usize, id: i64, row: i64, row_count: usize) -> Error {
    error!(
        InvalidArgument,
        "ids[{index}] is {id}, which maps to {row}; expected one of {row_count} rows"
    )
}
