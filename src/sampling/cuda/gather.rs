//! Gathers rows on a GPU, from its own memory, its peers' and the host's.

use super::job::{Job, Mirror};
use super::resident::Resident;
use super::vectors::{Vector, fetch_id, ids_on};
use crate::context::Context;
use crate::device::Device;
use crate::device::cuda::kernels::{
    self, CopyRowsParams, FEATURE_MAX_PARTS, FEATURE_WORDS_IN_FLIGHT, FeaturePart, LocateRowsParams,
};
use crate::device::cuda::{DevicePtr, Launch, Stream};
use crate::error::{Error, Result, ensure};
use crate::sampling::CsrMode;
use crate::sampling::gather::unmapped;
use crate::sampling::ids::out_of_range;
use crate::tensor::Tensor;

pub struct GpuTable {
    parts: Vec<Part>,
    /// On the table's GPU.
    id_map: Option<Tensor>,
    row_count: usize,
    row_bytes: usize,
}

struct Part {
    /// There are no gaps within its rows.
    tensor: Tensor,
    /// Present if it is in the host's memory.
    pinned: Option<Resident>,
}

impl GpuTable {
    /// The parts have one dtype and one shape of row. `id_map` is on the context's GPU.
    pub fn new(
        context: &Context,
        tensors: &[&Tensor],
        id_map: Option<Tensor>,
        (row_count, row_bytes): (usize, usize),
    ) -> Result<Self> {
        let count = tensors.len();
        ensure!(
            count <= FEATURE_MAX_PARTS as usize,
            Unsupported,
            "the table has {count} parts; expected at most {FEATURE_MAX_PARTS} on a GPU"
        );
        let parts = tensors.iter().enumerate().map(|(index, tensor)| {
            Part::new(context, tensor).map_err(|error| error.about(format_args!("part {index}")))
        });
        Ok(Self { parts: parts.collect::<Result<_>>()?, id_map, row_count, row_bytes })
    }

    /// Queues the copy, and waits only for the check of the ids. A failure writes nothing.
    ///
    /// # Safety
    /// `ids` must be from `id_array`, and `out` be contiguous with a row for each.
    pub unsafe fn gather_into(&self, context: &Context, ids: &Tensor, out: &Tensor) -> Result<()> {
        let (mut job, count) = (Job::new(context, 1)?, ids.element_count());
        let (stream, addresses) = (job.stream, Vector::unwritten(context, count)?);
        let alarm = Mirror::take(stream.gpu(), 1)?;
        let locate = LocateRowsParams {
            ids: ids_on(stream, ids)?,
            count: count as i64,
            addresses: addresses.at,
            fault: job.fault(|index| self.explain(context, ids, index)),
            alarm: alarm.address(),
            ..self.describe(stream)?
        };
        let out = out.write_on(stream)?;
        // SAFETY: the alarm is this call's alone, and is read only after the kernel that sets it.
        // The copy does nothing unless every id has the address of a row.
        let is_bad = unsafe {
            alarm.as_ptr().write_volatile(0);
            job.run(kernels::FEATURES_LOCATE, count, &locate)?;
            let located = stream.record()?;
            self.copy_rows(stream, &locate, out)?;
            located.synchronize()?;
            alarm.as_ptr().read_volatile() != 0
        };
        alarm.give_back();
        if is_bad { job.wait() } else { Ok(()) }
    }

    /// The table's own part of the parameters, for kernels that are queued next on `stream`.
    fn describe(&self, stream: &Stream) -> Result<LocateRowsParams> {
        let id_map = self.id_map.as_ref().map(|map| ids_on(stream, map)).transpose()?;
        let mut params = LocateRowsParams {
            id_map: id_map.unwrap_or_default(),
            id_limit: self.id_limit() as u64,
            row_count: self.row_count as u64,
            part_count: self.parts.len() as i32,
            ..Default::default()
        };
        let mut first_row = 0_i64;
        for (place, Part { tensor, pinned }) in params.parts.iter_mut().zip(&self.parts) {
            let data = match pinned {
                Some(pinned) => pinned.at,
                None => tensor.read_from_peer_on(stream)?,
            };
            let stride_bytes = tensor.strides()[0].wrapping_mul(tensor.dtype().size() as isize);
            *place = FeaturePart { data, first_row, stride_bytes: stride_bytes as i64 };
            first_row = first_row.saturating_add(tensor.shape()[0] as i64);
        }
        Ok(params)
    }

    /// Copies in the widest words that every row is aligned for.
    unsafe fn copy_rows(
        &self,
        stream: &Stream,
        located: &LocateRowsParams,
        out: DevicePtr,
    ) -> Result<()> {
        let parts = located.parts.iter().map(|part| part.data.0 | part.stride_bytes as u64);
        let bits = parts.fold(out.0 | self.row_bytes as u64, |bits, part| bits | part);
        let (kernel, word_bytes) = match bits.trailing_zeros() {
            0 => (kernels::FEATURES_COPY_1, 1),
            1 => (kernels::FEATURES_COPY_2, 2),
            2 => (kernels::FEATURES_COPY_4, 4),
            3 => (kernels::FEATURES_COPY_8, 8),
            _ => (kernels::FEATURES_COPY_16, 16),
        };
        let LocateRowsParams { addresses, count: row_count, fault, .. } = *located;
        let row_words = (self.row_bytes / word_bytes) as i64;
        let threads = ((row_count * row_words) as usize).div_ceil(FEATURE_WORDS_IN_FLIGHT as usize);
        let params = CopyRowsParams { addresses, row_count, row_words, out, fault };
        // SAFETY: the caller vouches for `out`, and the parts' memory outlives the work on it.
        unsafe { stream.launch(kernel, Launch::for_items(stream.gpu(), threads), &params) }
    }

    fn id_limit(&self) -> usize {
        self.id_map.as_ref().map_or(self.row_count, Tensor::element_count)
    }

    fn explain(&self, context: &Context, ids: &Tensor, index: usize) -> Result<Error> {
        let id = fetch_id(context, ids, index)?;
        Ok(match self.id_map.as_ref().filter(|_| (id as usize) < self.id_limit()) {
            Some(map) => unmapped(index, id, fetch_id(context, map, id as usize)?, self.row_count),
            None => out_of_range("ids", index, id, self.id_limit()),
        })
    }
}

impl Part {
    fn new(context: &Context, tensor: &Tensor) -> Result<Self> {
        let row = tensor.layout().select(&Vec::from_iter(1..tensor.shape().len()));
        let tensor = match row.is_row_major() {
            true => tensor.clone(),
            false => tensor.copy(&context.on(tensor.device())?)?,
        };
        if let Some(buffer) = tensor.device_buffer() {
            buffer.allow_access_from(context.stream()?.gpu())?;
        }
        let pin = || Resident::of_tensor(context, &tensor, CsrMode::ZeroCopy);
        let pinned = (tensor.device() == Device::CPU).then(pin).transpose()?;
        Ok(Self { tensor, pinned })
    }
}
