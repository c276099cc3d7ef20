//! Rearranges a product's right-hand matrix into the order in which the microkernel reads it.

use std::ops::Range;

use super::Gather;
use crate::context::Context;
use crate::device::cpu::simd::Cpu;
use crate::device::cpu::{CACHE_LINE, Shared};
use crate::error::Result;
use crate::tensor::Layout;

/// How a matrix of `depth` rows is cut into panels of whole vectors, the wider ones first. Each is
/// stored row after row, and the last is padded. Nothing here depends on the left-hand matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Panels {
    pub depth: usize,
    pub columns: usize,
    pub count: usize,
    lanes: usize,
    /// The width of most panels, and how many are one vector wider.
    width: usize,
    wider: usize,
}

impl Panels {
    pub fn new(cpu: Cpu, depth: usize, columns: usize) -> Self {
        let (lanes, vectors) = (cpu.lanes(), columns.div_ceil(cpu.lanes()));
        // A panel of one vector has too few accumulators to hide the latency of a multiply-add.
        // So with 16 registers an odd vector widens a panel to three, and with 32 the panels are
        // evened out at up to four.
        let count = if cpu.registers() < 32 { vectors / 2 } else { vectors.div_ceil(4) }.max(1);
        let (width, wider) = (vectors / count * lanes, vectors % count);
        Self { depth, columns, count: count.min(vectors), lanes, width, wider }
    }

    /// The columns of a panel, its padding included.
    #[inline(always)]
    pub fn span(&self, panel: usize) -> Range<usize> {
        let start = |panel: usize| panel * self.width + panel.min(self.wider) * self.lanes;
        start(panel)..start(panel + 1)
    }

    /// The real columns of some panels.
    #[inline(always)]
    pub fn columns_of(&self, panels: Range<usize>) -> Range<usize> {
        self.span(panels.start).start..self.span(panels.end).start.min(self.columns)
    }

    pub fn padded_columns(&self) -> usize {
        self.span(self.count).start
    }

    /// How many values one packed matrix has.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.depth * self.padded_columns()
    }

    /// Calls `fill(group, span, panel)` for every panel of `groups` matrices, on the pool's threads.
    ///
    /// # Safety
    /// `target` must be aligned, and writable for that many packed matrices.
    pub unsafe fn fill(
        &self,
        context: &Context,
        groups: usize,
        target: *mut f32,
        fill: impl Fn(usize, Range<usize>, &mut [f32]) + Sync,
    ) -> Result<()> {
        /// Values that are worth a task: some microseconds of copying.
        const GRAIN: usize = 16384;
        let (target, grain) = (Shared(target), GRAIN * self.count / self.size().max(1));
        context.pool().for_ranges(groups * self.count, grain, |panels, _| {
            for index in panels {
                let (group, span) = (index / self.count, self.span(index % self.count));
                // SAFETY: each panel has its own part of the target.
                let panel = unsafe {
                    let start = target.get().add(group * self.size() + span.start * self.depth);
                    std::slice::from_raw_parts_mut(start, span.len() * self.depth)
                };
                fill(group, span, panel);
            }
        })
    }

    /// Packs every matrix of `source`, whose size must be the one that it was made for.
    ///
    /// # Safety
    /// `data` must be valid for `source`, and `target` as for [`Self::fill`].
    pub unsafe fn pack(
        &self,
        context: &Context,
        source: &Unpacked,
        data: *const f32,
        target: *mut f32,
    ) -> Result<()> {
        let (cpu, data) = (context.cpu(), Shared(data));
        // SAFETY: the caller vouches for both.
        unsafe {
            self.fill(context, source.groups.count(), target, |group, span, panel| {
                source.pack_panel(
                    cpu,
                    data.get().wrapping_offset(source.groups.offset_of(group)),
                    span,
                    panel,
                );
            })
        }
    }
}

/// The layout of right-hand matrices as they arrive, with any strides and alignment. A matrix's
/// rows are indexed by tap and then by channel; a plain matrix has one tap.
#[derive(Clone, Debug)]
pub struct Unpacked {
    /// Where each matrix starts.
    pub groups: Layout,
    /// Where each tap starts within a matrix.
    pub taps: Layout,
    /// The count and stride of the channels.
    pub channels: (usize, isize),
    /// The count and stride of the columns.
    pub columns: (usize, isize),
}

impl Unpacked {
    /// From a layout whose axes are the group, the column, any taps, and the channel.
    pub fn of(layout: &Layout) -> Self {
        let last = layout.rank() - 1;
        let taps = layout.select(&Vec::from_iter(2..last));
        Self {
            groups: layout.select(&[0]),
            taps,
            channels: layout.axis(last),
            columns: layout.axis(1),
        }
    }

    /// Packs the columns in `span` of one `f32` matrix. Each tap gets an equal share of the panel.
    ///
    /// # Safety
    /// `matrix` must be valid for this layout, and `panel` hold `span` in every row.
    pub unsafe fn pack_panel(
        &self,
        cpu: Cpu,
        matrix: *const f32,
        span: Range<usize>,
        panel: &mut [f32],
    ) {
        let tap_size = panel.len() / self.taps.count();
        let ((channels, channel_stride), (columns, column_stride)) = (self.channels, self.columns);
        let (width, filled) = (span.len(), span.len().min(columns - span.start));
        if filled < width {
            panel.fill(0.0);
        }
        // Where taps are innermost, as in ONNX, a few channels at a time keep their lines cached.
        let step = if channel_stride == 1 || column_stride == 1 {
            channels.max(1)
        } else {
            CACHE_LINE / size_of::<f32>()
        };
        for first in (0..channels).step_by(step) {
            for tap in 0..self.taps.count() {
                let offset = self.taps.offset_of(tap)
                    + first as isize * channel_stride
                    + span.start as isize * column_stride;
                let gather = Gather {
                    rows: step.min(channels - first),
                    columns: filled,
                    source: matrix.wrapping_offset(offset),
                    source_strides: [channel_stride, column_stride],
                    target: panel[tap * tap_size + first * width..].as_mut_ptr(),
                    target_stride: width,
                };
                // SAFETY: these are elements of the matrix, and rows of the panel.
                unsafe { cpu.run(gather) };
            }
        }
    }
}
