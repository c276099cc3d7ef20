//! Vectors of int64 on a GPU, and the small steps that several kinds of sample share.

use super::job::{Count, Job, Span};
use crate::context::Context;
use crate::device::cuda::kernels::{self, IdArray, KeepParams, OffsetsParams, ReadIdsParams};
use crate::device::cuda::{DevicePtr, Stream};
use crate::error::{Error, Result, error};
use crate::sampling::ids::{Ids, check_counts, id_array, out_of_range};
use crate::tensor::{DType, Layout, Tensor, TensorMap};

/// Memory of a context's pool, which may be dropped as soon as its last kernel is queued.
pub struct Vector {
    tensor: Tensor,
    pub at: DevicePtr,
}

impl Vector {
    pub fn unwritten(context: &Context, capacity: usize) -> Result<Self> {
        let layout = Layout::checked(&[capacity], None).map_err(|_| {
            error!(OutOfMemory, "cannot allocate {capacity} values on {}", context.device())
        })?;
        let tensor = Tensor::unwritten_on_gpu(context, DType::I64, layout)?;
        Ok(Self { at: tensor.write_on(context.stream()?)?, tensor })
    }

    /// One in which every byte is `byte`.
    pub fn filled(context: &Context, capacity: usize, byte: u8) -> Result<Self> {
        let vector = Self::unwritten(context, capacity)?;
        // SAFETY: these are the vector's bytes.
        unsafe { context.stream()?.fill(vector.at, byte, capacity * size_of::<i64>()) }?;
        Ok(vector)
    }

    pub fn capacity(&self) -> usize {
        self.tensor.element_count()
    }

    /// Makes room for `capacity` values, and keeps the first `kept`.
    pub fn grow(&mut self, context: &Context, capacity: usize, kept: usize) -> Result<()> {
        if capacity > self.capacity() {
            let larger = Self::unwritten(context, capacity)?;
            let size = kept.min(self.capacity()) * size_of::<i64>();
            // SAFETY: both hold that many bytes.
            unsafe { context.stream()?.copy(larger.at, self.at, size) }?;
            *self = larger;
        }
        Ok(())
    }

    /// A view of the values from `first` up to `end`.
    pub fn part(&self, first: usize, end: usize) -> Tensor {
        self.tensor.view(Layout::row_major(&[end - first]), first as isize)
    }

    pub fn as_ids(&self) -> IdArray {
        IdArray { data: self.at, is_narrow: 0 }
    }
}

pub fn address_of(vector: Option<&Vector>) -> DevicePtr {
    vector.map_or(DevicePtr::NULL, |vector| vector.at)
}

/// A result made of the first values of the vectors that are present.
pub fn named<const N: usize>(vectors: [(&str, Option<&Vector>, usize); N]) -> TensorMap {
    let mut map = TensorMap::new();
    for (name, vector, length) in vectors {
        vector.inspect(|vector| map.insert(name, vector.part(0, length)));
    }
    map
}

/// A tensor from [`id_array`], for a kernel that is queued next on `stream`.
pub fn ids_on(stream: &Stream, ids: &Tensor) -> Result<IdArray> {
    Ok(IdArray { data: ids.read_on(stream)?, is_narrow: (ids.dtype() == DType::I32).into() })
}

/// Fetches one id of a tensor from [`id_array`], for a message.
pub fn fetch_id(context: &Context, ids: &Tensor, index: usize) -> Result<i64> {
    let one = ids.view(Layout::row_major(&[1]), index as isize).copy(&context.host())?;
    Ok(Ids::of(&one).at(0))
}

/// Positions that go above the bits of ids, from `first` on.
#[derive(Clone, Copy)]
pub struct Tags {
    pub first: usize,
    pub id_bits: u32,
}

/// What a caller's ids are called, and the count that they must be below.
#[derive(Clone, Copy)]
pub struct IdLimit<'a> {
    pub name: &'a str,
    pub count: usize,
}

impl Job<'_> {
    /// A copy of ids from any device. One that is out of range is a fault, and becomes 0.
    pub fn read_ids(&mut self, ids: &Tensor, limit: IdLimit, tags: Option<Tags>) -> Result<Vector> {
        let (context, name, limit) = (self.context, limit.name.to_owned(), limit.count);
        let ids = id_array(context, ids, &name)?;
        let (count, given) = (ids.element_count(), ids_on(self.stream, &ids)?);
        let copy = Vector::unwritten(context, count)?;
        let params = ReadIdsParams {
            ids: given,
            count: count as i64,
            limit: limit as u64,
            first_tag: tags.map_or(-1, |tags| tags.first as i64),
            id_bits: tags.map_or(0, |tags| tags.id_bits as i32),
            out: copy.at,
            fault: self
                .fault(move |at| Ok(out_of_range(&name, at, fetch_id(context, &ids, at)?, limit))),
        };
        // SAFETY: both vectors have `count` values, and the fault keeps the ids.
        unsafe { self.run(kernels::IDS_READ, count, &params) }.map(|()| copy)
    }

    /// The offsets of a caller's counts, which are from [`id_array`]. It is a fault unless they
    /// share out `total` neighbours. It takes two counters.
    pub fn read_counts(&mut self, counts: &Tensor, total: usize) -> Result<Vector> {
        let (context, kept) = (self.context, counts.clone());
        let explain = move |_| {
            let counts = kept.copy(&context.host())?;
            Ok(check_counts(Ids::of(&counts), total).err().unwrap_or_else(changed_meanwhile))
        };
        let (counts, length) = (ids_on(self.stream, counts)?, counts.element_count());
        let (fault, expected_end) = (self.fault(explain), total as i64);
        let params = OffsetsParams { counts, fault, expected_end, ..Default::default() };
        Ok(self.sum_counts(params, length)?.0)
    }

    /// The offsets of a vector of counts, and their total.
    pub fn offsets_of(&mut self, counts: &Vector) -> Result<(Vector, Count)> {
        let params = OffsetsParams { counts: counts.as_ids(), ..Default::default() };
        self.sum_counts(params, counts.capacity())
    }

    fn sum_counts(&mut self, given: OffsetsParams, length: usize) -> Result<(Vector, Count)> {
        let (offsets, (total, end)) =
            (Vector::unwritten(self.context, length + 1)?, self.counter());
        let (span, block_sums) = (self.span(Span::of_length(length)), self.block_sums());
        let params = OffsetsParams { span, block_sums, offsets: offsets.at, end, ..given };
        // SAFETY: there are `length` counts, and one offset more.
        unsafe {
            self.run(kernels::IDS_SUM_COUNTS, length, &params)?;
            self.run(kernels::IDS_OFFSETS, length, &params)?;
        }
        Ok((offsets, total))
    }

    /// Copies of two or three columns without the entries whose first is negative, and their count.
    /// The span starts at 0.
    pub fn keep(&mut self, columns: &[&Vector], span: Span) -> Result<(Vec<Vector>, Count)> {
        assert!(columns.iter().all(|column| column.capacity() >= span.most));
        let copies = columns.iter().map(|_| Vector::unwritten(self.context, span.most));
        let (copies, (count, kept)) = (copies.collect::<Result<Vec<_>>>()?, self.counter());
        let params = KeepParams {
            from: [0, 1, 2].map(|index| address_of(columns.get(index).copied())),
            to: [0, 1, 2].map(|index| address_of(copies.get(index))),
            count: self.tally(span.end),
            block_sums: self.block_sums(),
            kept,
        };
        // SAFETY: every column and copy has room for the span.
        unsafe {
            self.run(kernels::IDS_COUNT_KEPT, span.most, &params)?;
            self.run(kernels::IDS_KEEP, span.most, &params)?;
        }
        Ok((copies, count))
    }
}

/// For input that the GPU found bad, but the CPU then does not.
pub fn changed_meanwhile() -> Error {
    error!(InvalidArgument, "an input changed during the call")
}
