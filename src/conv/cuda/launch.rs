//! Queues the kernels of one convolution: any copies, the product, and any reduction.

use super::form::Form;
use super::geometry::Geometry;
use super::phases::Phases;
use super::{Convolution, Operands, Right, View};
use crate::conv::{Algorithm, Operator};
use crate::device::cuda::kernels::*;
use crate::device::cuda::{DevicePtr, Launch, Stream};
use crate::error::{Result, ensure};
use crate::memory::Region;
use crate::tensor::DType;

const THREADS: usize = CONV_THREADS as usize;
/// A grid's limit, which is also that of the numbers that kernels can divide.
const MAX_BLOCKS: usize = i32::MAX as usize;

impl Convolution {
    /// Queues the convolution. It checks nothing that [`crate::conv::Plan`] does.
    ///
    /// # Safety
    /// The operands must have the problem's shapes and the options' dtypes, and the workspace must
    /// be aligned to 16 bytes and hold [`Self::workspace_bytes`]. All must be on the stream's GPU
    /// until the work is done. D and the workspace may overlap nothing, except that C may be D.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        operands: &Operands,
        workspace: DevicePtr,
    ) -> Result<()> {
        let (parts, [a_form, b_form]) =
            (self.workspace(&operands.a, &operands.b)?, &self.geometry.forms);
        let mut product = self.product(operands);
        product.output.corrections = address(workspace, parts.corrections);
        product.output.partials = address(workspace, parts.partials);
        let [a_room, b_room] = parts.copies.map(|region| address(workspace, region));
        // SAFETY: the caller vouches for the operands, and each kernel has its part of the workspace.
        unsafe {
            product.a = admit(stream, a_form, &operands.a, (a_room, product.padding & 0xff))?;
            product.b = match &operands.b {
                Right::View(b) => admit(stream, b_form, b, (b_room, 0))?,
                Right::Packed(packed) => b_form.copied(*packed),
            };
            if parts.corrections.is_some() {
                self.correct(stream, &product)?;
            }
            let [down, across] = &self.geometry.phases;
            for pair in down.iter().flat_map(|down| across.iter().map(move |across| [down, across]))
            {
                self.launch_phases(stream, &mut product, pair)?;
            }
        }
        Ok(())
    }

    /// Queues a copy of the weights, for [`Right::Packed`].
    ///
    /// # Safety
    /// As for [`Self::launch`], with a target like its workspace, of [`Self::packed_bytes`].
    pub unsafe fn pack(&self, stream: &Stream, weights: &View, target: DevicePtr) -> Result<()> {
        // SAFETY: the caller vouches for both.
        unsafe { copy(stream, &self.geometry.forms[1], weights, (target, 0)) }
    }

    pub(super) fn check_grid(&self) -> Result<()> {
        let (blocks, slices) = (self.blocks(), self.choice.slices);
        ensure!(
            blocks <= MAX_BLOCKS,
            Unsupported,
            "{slices} slices make {blocks} blocks; CUDA takes at most {MAX_BLOCKS}"
        );
        Ok(())
    }

    /// Those of each phase of a launch.
    fn blocks(&self) -> usize {
        let Geometry { columns, groups, operator, .. } = self.geometry;
        let [down, across] = self.choice.tile.counts(self.geometry.largest()[0], columns);
        if self.geometry.is_depthwise() && operator != Operator::Wgrad {
            return (down * across).div_ceil(THREADS);
        }
        down * across * groups * self.parallel_slices()
    }

    /// All but the phases and the addresses of A, B and the workspace.
    fn product(&self, operands: &Operands) -> ConvProduct {
        let Self { geometry, choice, options, .. } = self;
        let [down, across] = choice.tile.counts(geometry.largest()[0], geometry.columns);
        let mut sizes = [geometry.shape.group_channels(), geometry.shape.group_filters()];
        if geometry.operator == Operator::Dgrad {
            sizes.reverse();
        }
        ConvProduct {
            window: ConvWindow { batch: geometry.batch as u32, ..ConvWindow::default() },
            chunks: Divisor::new(geometry.image().chunks()),
            channels: sizes[0] as u32,
            filters: sizes[1] as u32,
            column_tiles: Divisor::new(across),
            row_tiles: Divisor::new(down),
            groups: Divisor::new(geometry.groups),
            stages_per_slice: choice.stages_per_slice as u32,
            is_analytic: geometry.algorithm == Algorithm::Analytic,
            padding: u32::from_ne_bytes([options.input_zero_point as u8; 4]),
            sign_flip: if options.dtype == DType::U8 { 0x8080_8080 } else { 0 },
            output: ConvOutput {
                slices: self.parallel_slices() as u32,
                ..self.target.output(operands)
            },
            ..ConvProduct::default()
        }
    }

    unsafe fn launch_phases(
        &self,
        stream: &Stream,
        product: &mut ConvProduct,
        [down, across]: [&Phases; 2],
    ) -> Result<()> {
        (product.window.down, product.window.across) = (down.axis, across.axis);
        (product.output.down, product.output.across) = (down.spans, across.spans);
        let (tile, phases) = (self.choice.tile, [across.count, down.count]);
        let launch = Launch {
            blocks: [self.blocks(), phases[0], phases[1]],
            threads: [THREADS, 1, 1],
            shared_bytes: if self.geometry.is_depthwise() { 0 } else { tile.shared_bytes() },
        };
        // Only the stream keeps serial slices in order, so no block waits for another.
        for slice in (0..self.choice.slices).step_by(self.parallel_slices()) {
            product.first_slice = slice as u32;
            // SAFETY: the caller vouches for the addresses.
            unsafe { stream.launch(tile.kernel, launch, product) }?;
        }
        if self.has_partials() {
            // SAFETY: as above.
            unsafe { self.reduce(stream, &product.output, phases) }?;
        }
        Ok(())
    }

    unsafe fn reduce(
        &self,
        stream: &Stream,
        output: &ConvOutput,
        [y, z]: [usize; 2],
    ) -> Result<()> {
        /// A thread has the loads of this many slices in flight.
        const SLICES_PER_THREAD: usize = 4;
        /// The rest of a block's threads then still read whole cache lines.
        const MOST_THREADS_PER_QUAD: usize = 16;
        let (quads, rows) = (output.quads as usize, output.most_rows as usize);
        let sharing = (output.slices as usize / SLICES_PER_THREAD).clamp(1, MOST_THREADS_PER_QUAD);
        let sharing = 1 << sharing.ilog2();
        let width = CONV_REDUCTION_THREADS as usize / sharing;
        let blocks = (quads * rows * self.geometry.groups).div_ceil(width);
        let launch =
            Launch { blocks: [blocks, y, z], threads: [width, sharing, 1], shared_bytes: 0 };
        let reduction =
            ConvReduction { output: *output, quads: Divisor::new(quads), rows: Divisor::new(rows) };
        let kernel =
            if self.options.is_integer() { CONV_REDUCE_INTEGERS } else { CONV_REDUCE_FLOATS };
        // SAFETY: the caller vouches for the addresses.
        unsafe { stream.launch(kernel, launch, &reduction) }
    }

    unsafe fn correct(&self, stream: &Stream, product: &ConvProduct) -> Result<()> {
        let (form, shape) = (&self.geometry.forms[1], self.geometry.shape);
        let columns = if form.unrolled.is_some() { 1 } else { shape.size[1] };
        let correction = ConvCorrection {
            weights: product.b,
            target: product.output.corrections,
            group_filters: Divisor::new(shape.group_filters()),
            tap_columns: Divisor::new(columns),
            chunks: Divisor::new(form.chunks()),
            count: (shape.size[0] * columns * form.chunks()) as u32,
            zero: self.signed_zero(),
        };
        // SAFETY: the caller vouches for the addresses.
        unsafe { stream.launch(CONV_CORRECT, Launch::new(shape.filters, 32), &correction) }
    }
}

/// NULL if there is no region.
fn address<T>(workspace: DevicePtr, region: Option<Region<T>>) -> DevicePtr {
    region.map_or(DevicePtr::NULL, |region| workspace.plus(region.offset()))
}

/// Where a copy goes, and the bits of an element of its padding.
type Room = (DevicePtr, u32);

/// The view, or a copy of it that a kernel can read.
unsafe fn admit(stream: &Stream, form: &Form, view: &View, room: Room) -> Result<ConvSource> {
    match form.direct(view) {
        Some(source) => Ok(source),
        // SAFETY: the caller vouches for the view and the room.
        None => unsafe { copy(stream, form, view, room) }.map(|()| form.copied(room.0)),
    }
}

unsafe fn copy(stream: &Stream, form: &Form, view: &View, (target, padding): Room) -> Result<()> {
    let kernel = match form.element_bytes {
        1 => CONV_STAGE_1,
        2 => CONV_STAGE_2,
        _ => CONV_STAGE_4,
    };
    let launch = Launch::new(form.total_chunks().div_ceil(THREADS), THREADS);
    // SAFETY: the caller vouches for the view and the room.
    unsafe { stream.launch(kernel, launch, &form.staging(view, target, padding)) }
}
