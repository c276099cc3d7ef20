//! Rearranges a product's right-hand matrix into the order in which the microkernel reads it.

use std::ops::Range;

use crate::context::Context;
use crate::device::cpu::simd::Cpu;
use crate::device::cpu::{CACHE_LINE, Shared, ThreadPool, share};
use crate::error::Result;
use crate::memory::Buffer;
use crate::tensor::{DType, Layout, Tensor, element_count};

/// How a matrix of `depth` rows is cut into panels of whole vectors. Each panel is stored row
/// after row, and the last is padded with zeros. Nothing here depends on the left-hand matrix.
#[derive(Clone, Copy, Debug)]
pub struct Panels {
    pub depth: usize,
    pub columns: usize,
    pub count: usize,
    lanes: usize,
}

impl Panels {
    pub fn new(cpu: Cpu, depth: usize, columns: usize) -> Self {
        let vectors = columns.div_ceil(cpu.lanes());
        // A panel of one vector has too few accumulators to hide the latency of a multiply-add.
        // So with 16 registers an odd vector widens a panel to three, and with 32 the panels are
        // evened out at up to four.
        let count = if cpu.registers() < 32 { (vectors / 2).max(1) } else { vectors.div_ceil(4) };
        Self { depth, columns, count: count.min(vectors), lanes: cpu.lanes() }
    }

    /// The columns of a panel, its padding included.
    #[inline]
    pub fn span(&self, panel: usize) -> Range<usize> {
        let vectors = share(self.columns.div_ceil(self.lanes), self.count, panel);
        vectors.start * self.lanes..vectors.end * self.lanes
    }

    pub fn padded_columns(&self) -> usize {
        self.columns.next_multiple_of(self.lanes)
    }

    /// How many values one packed matrix has.
    pub fn size(&self) -> usize {
        self.depth * self.padded_columns()
    }

    /// How many bytes that many packed matrices take.
    pub fn bytes(&self, matrices: usize) -> Result<usize> {
        Ok(element_count(&[matrices, self.depth, self.padded_columns()])? * size_of::<f32>())
    }

    /// Packs every matrix of `source`, on the pool's threads.
    ///
    /// # Safety
    /// `source` must be valid, and `target` writable for [`Self::bytes`].
    pub unsafe fn pack(&self, pool: &ThreadPool, source: Unpacked, target: *mut f32) -> Result<()> {
        /// Values that are worth a task: some microseconds of copying.
        const GRAIN: usize = 16384;
        let shared = Shared((source, target));
        let panels = source.groups.count() * self.count;
        let grain = GRAIN * self.count / self.size().max(1);
        pool.for_ranges(panels, grain, |panels, _| {
            let (source, target) = shared.get();
            for index in panels {
                let (group, span) = (index / self.count, self.span(index % self.count));
                // SAFETY: each panel has its own part of the target.
                unsafe {
                    let target = target.add(group * self.size() + span.start * self.depth);
                    let target = std::slice::from_raw_parts_mut(target, span.len() * self.depth);
                    source.pack_panel(group, span, target);
                }
            }
        })
    }
}

/// Right-hand matrices as they arrive, with any strides and alignment. A matrix's rows are indexed
/// by tap and then by channel; a plain matrix has one tap.
#[derive(Clone, Copy)]
pub struct Unpacked<'a> {
    pub data: *const f32,
    /// Where each matrix starts.
    pub groups: &'a Layout,
    /// Where each tap starts within a matrix.
    pub taps: &'a Layout,
    /// The count and stride of the channels.
    pub channels: (usize, isize),
    /// The count and stride of the columns.
    pub columns: (usize, isize),
    /// A factor for every value.
    pub scale: f32,
}

impl Unpacked<'_> {
    unsafe fn pack_panel(&self, group: usize, span: Range<usize>, panel: &mut [f32]) {
        /// Rows transposed at a time: one source line of each column.
        const ROWS: usize = CACHE_LINE / size_of::<f32>();
        let ((channels, channel_stride), (columns, column_stride)) = (self.channels, self.columns);
        let (width, filled) = (span.len(), span.len().min(columns - span.start));
        let start = self.groups.offset_of(group) + span.start as isize * column_stride;
        for first in (0..channels).step_by(ROWS) {
            for tap in 0..self.taps.count() {
                let start = start + self.taps.offset_of(tap) + first as isize * channel_stride;
                let rows = panel[(tap * channels + first) * width..].chunks_exact_mut(width);
                for (row, values) in rows.take(ROWS.min(channels - first)).enumerate() {
                    let start = start + row as isize * channel_stride;
                    for (column, value) in values[..filled].iter_mut().enumerate() {
                        let offset = start + column as isize * column_stride;
                        // SAFETY: the offset is that of an element, by the caller's strides.
                        *value = unsafe { self.data.offset(offset).read_unaligned() } * self.scale;
                    }
                    values[filled..].fill(0.0);
                }
            }
        }
    }
}

/// Constant right-hand matrices, packed once.
#[derive(Debug)]
pub struct PackedWeights {
    values: Buffer,
}

impl PackedWeights {
    /// Packs `scale * weights`, whose axes are the group, the column, any taps, and the channel.
    pub fn new(context: &Context, weights: &Tensor, scale: f32) -> Result<Self> {
        assert_eq!(weights.dtype(), DType::F32);
        let layout = weights.layout();
        let last = layout.rank() - 1;
        let source = Unpacked {
            data: weights.as_ptr().cast(),
            groups: &layout.select(&[0]),
            taps: &layout.select(&Vec::from_iter(2..last)),
            channels: layout.axis(last),
            columns: layout.axis(1),
            scale,
        };
        let depth = source.taps.count() * source.channels.0;
        let panels = Panels::new(context.cpu(), depth, source.columns.0);
        let values = context.allocate(panels.bytes(source.groups.count())?)?;
        // SAFETY: the source describes the tensor, and the buffer has the size asked for.
        unsafe { panels.pack(context.pool(), source, values.as_ptr().cast()) }?;
        Ok(Self { values })
    }

    pub fn as_ptr(&self) -> *const f32 {
        self.values.as_ptr().cast()
    }

    pub fn bytes(&self) -> usize {
        self.values.size()
    }
}
