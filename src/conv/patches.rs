//! The ways to walk an image, which make it the rows of a matrix with no im2col buffer.
//!
//! An output pixel's row is its *patch*: a run of channels for each tap of the filter. A walk fills
//! a table with the runs' addresses, and gives the taps that fall in the padding a run of zeros.

use std::ops::Range;

use super::staging::{Interior, Staging};
use super::window::steps_inside;
use super::{FilterShape, Source, Sweep};
use crate::context::Context;
use crate::error::Result;
use crate::gemm::{Rows, Span};
use crate::memory::{Region, Scratch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// Derives every address and bound from the indices.
    Analytic,
    /// Adds a fixed step for each tap to a pixel's address, and tests a bit to see if it is inside.
    Masked,
    /// Steps along a row of pixels for each tap.
    Stepped,
    /// Copies each pixel of a patch with one access, so that the patch is one run.
    FixedChannels,
    /// Reads a padded copy of the image, in which each row of a patch is one run.
    FewChannels,
    /// Copies each patch from an image of any layout, which takes less room than staging it all.
    Gathered,
}

impl Walk {
    /// The bits in a mask, and so the greatest height and width of a filter for [`Self::Masked`].
    pub const MASK_BITS: usize = u32::BITS as usize;
    /// The numbers of channels for [`Self::FixedChannels`].
    pub const FIXED_CHANNELS: [usize; 5] = [1, 2, 4, 8, 16];
}

#[derive(Debug)]
pub struct Patches {
    walk: Walk,
    /// These two describe the staged image, if there is one.
    shape: FilterShape,
    sweep: Sweep,
    staging: Option<Staging>,
    padding: Region<f32>,
}

impl Patches {
    pub fn new(
        walk: Walk,
        shape: FilterShape,
        sweep: Sweep,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let staging = (walk == Walk::FewChannels)
            .then(|| Staging::new(shape.channels, sweep, scratch))
            .transpose()?;
        let (shape, sweep) =
            staging.as_ref().map_or((shape, sweep), |staging| staging.problem(shape));
        Ok(Self { walk, shape, sweep, staging, padding: scratch.reserve(&[shape.channels])? })
    }

    pub fn name(&self) -> &'static str {
        match self.walk {
            Walk::Analytic => "analytic",
            Walk::Masked | Walk::Stepped if self.sweep.is_pointwise() => "pointwise",
            Walk::Masked | Walk::Stepped => "implicit_gemm",
            Walk::FixedChannels => "fixed_channels",
            Walk::FewChannels => "few_channels",
            Walk::Gathered => "gathered",
        }
    }

    /// Whether it copies patches, and so needs room for them.
    pub fn gathers(&self) -> bool {
        matches!(self.walk, Walk::FixedChannels | Walk::Gathered)
    }

    /// How many runs a patch has, and how long each is.
    pub fn runs(&self) -> (usize, usize) {
        let (taps, channels) = (self.shape.taps(), self.shape.group_channels());
        if self.gathers() { (1, taps * channels) } else { (taps, channels) }
    }

    /// # Safety
    /// The source must be valid for the sweep, and the workspace be the one it was planned for.
    /// Both must outlive the result.
    pub unsafe fn of(
        &self,
        context: &Context,
        mut source: Source,
        workspace: *mut u8,
    ) -> Result<Walker<'_>> {
        let interior = self.staging.as_ref().and_then(|staging| staging.interior(source.images));
        // SAFETY: the caller vouches for both.
        let padding = unsafe {
            if let Some(staging) = &self.staging {
                source.images = staging.run(context.pool(), source, workspace)?;
            }
            self.padding.slice(workspace, 0)
        };
        padding.fill(f32::from_bits(source.padding));
        let is_matrix =
            self.sweep.is_pointwise() && matches!(self.walk, Walk::Masked | Walk::Stepped);
        let spacing =
            source.images.strides.spacing(self.sweep.batch, self.sweep.input).filter(|_| is_matrix);
        Ok(Walker { patches: self, source, padding: padding.as_ptr(), spacing, interior })
    }
}

/// The patches of one input.
#[derive(Clone, Copy)]
pub struct Walker<'a> {
    patches: &'a Patches,
    source: Source,
    padding: *const f32,
    /// The distance between rows, if the input is a plain matrix already.
    spacing: Option<isize>,
    /// What the source lacks, if that is a staged image.
    interior: Option<Interior>,
}

impl Rows for Walker<'_> {
    fn locate(&self, group: usize, rows: Range<usize>, table: &mut [*const f32], room: &mut [f32]) {
        let mut walker = *self;
        walker.source.images.data =
            self.source.images.at([0; 3], group * self.patches.shape.group_channels());
        match (self.spacing, self.patches.walk) {
            (Some(spacing), _) => walker.walk_matrix(rows, table, spacing),
            (_, Walk::Analytic) => walker.walk_analytically(rows, table),
            (_, Walk::Masked) => walker.walk_with_masks(rows, table),
            (_, Walk::Stepped | Walk::FewChannels) => walker.walk_along_rows(rows, table),
            (_, Walk::Gathered) => walker.gather_any(rows, table, room),
            (_, Walk::FixedChannels) => match self.patches.shape.channels {
                1 => walker.gather::<1>(rows, table, room),
                2 => walker.gather::<2>(rows, table, room),
                4 => walker.gather::<4>(rows, table, room),
                8 => walker.gather::<8>(rows, table, room),
                16 => walker.gather::<16>(rows, table, room),
                channels => unreachable!("no access is a pixel of {channels} channels"),
            },
        }
    }

    fn span(&self, _: usize, rows: Range<usize>) -> Span {
        let Patches { shape, sweep: sweep @ Sweep { windows: [down, across], .. }, .. } =
            self.patches;
        // With groups, or with a stride past the filter, much of it is not read.
        if shape.groups > 1 || down.extent() < down.stride {
            return Span::EMPTY;
        }
        let images = self.interior.map_or(self.source.images, |interior| interior.images);
        let corner = |pixel| {
            let [image, y, x] = sweep.locate(pixel);
            images.data.wrapping_offset(images.strides.offset(
                image,
                down.position(y, down.size - 1),
                across.position(x, across.size - 1),
            ))
        };
        let (first, last) = (corner(rows.start), corner(rows.end - 1));
        let count = last.addr().wrapping_sub(first.addr()) / size_of::<f32>();
        let most = (2 * rows.len() * shape.channels).saturating_mul(down.stride * across.stride);
        Span { first, count: if count < most { count + shape.channels } else { 0 } }
    }

    fn zeros(&self) -> *const f32 {
        if self.source.padding == 0 { self.padding } else { std::ptr::null() }
    }
}

impl Walker<'_> {
    /// The patches as a matrix and its stride, if the input is one already.
    pub fn as_matrix(&self) -> Option<(*const f32, isize)> {
        self.spacing.map(|spacing| (self.source.images.data, spacing))
    }

    /// The address of an input pixel, inside the image or not.
    #[inline(always)]
    fn address(&self, image: usize, y: isize, x: isize) -> *const f32 {
        self.source.images.data.wrapping_offset(self.source.images.strides.offset(image, y, x))
    }

    /// The address of an input pixel, or else of the padding.
    #[inline(always)]
    fn pixel(&self, image: usize, y: isize, x: isize) -> *const f32 {
        let [height, width] = self.patches.sweep.input;
        if (y as usize) < height && (x as usize) < width {
            self.address(image, y, x)
        } else {
            self.padding
        }
    }

    fn walk_matrix(&self, rows: Range<usize>, table: &mut [*const f32], spacing: isize) {
        for (entry, row) in table.iter_mut().zip(rows) {
            *entry = self.source.images.data.wrapping_offset(row as isize * spacing);
        }
    }

    fn walk_analytically(&self, rows: Range<usize>, table: &mut [*const f32]) {
        let sweep @ Sweep { windows: [down, across], .. } = self.patches.sweep;
        for (tap, run) in table.chunks_exact_mut(rows.len()).enumerate() {
            let (r, s) = (tap / across.size, tap % across.size);
            for (entry, row) in run.iter_mut().zip(rows.clone()) {
                let [image, y, x] = sweep.locate(row);
                *entry = self.pixel(image, down.position(y, r), across.position(x, s));
            }
        }
    }

    fn walk_with_masks(&self, rows: Range<usize>, table: &mut [*const f32]) {
        let Sweep { input, windows: [down, across], .. } = self.patches.sweep;
        let strides = self.source.images.strides;
        let step_down = strides.row.wrapping_mul(down.dilation as isize);
        let step_across = strides.pixel.wrapping_mul(across.dilation as isize);
        let mask = |taps: Range<usize>| ((1_u64 << taps.end) - (1 << taps.start)) as u32;
        self.for_each_stretch(rows.clone(), |first, count, [image, y, left]| {
            let rows_inside = mask(down.taps_inside(y, input[0]));
            for (index, x) in (first..first + count).zip(left..) {
                let columns_inside = mask(across.taps_inside(x, input[1]));
                let mut start = self.address(image, down.position(y, 0), across.position(x, 0));
                let mut entry = index;
                for r in 0..down.size {
                    let (inside, mut pixel) =
                        (if rows_inside >> r & 1 == 1 { columns_inside } else { 0 }, start);
                    for s in 0..across.size {
                        table[entry] = if inside >> s & 1 == 1 { pixel } else { self.padding };
                        (entry, pixel) = (entry + rows.len(), pixel.wrapping_offset(step_across));
                    }
                    start = start.wrapping_offset(step_down);
                }
            }
        });
    }

    fn walk_along_rows(&self, rows: Range<usize>, table: &mut [*const f32]) {
        let Sweep { input: [height, width], windows: [down, across], .. } = self.patches.sweep;
        let step = self.source.images.strides.pixel.wrapping_mul(across.stride as isize);
        self.for_each_stretch(rows.clone(), |first, count, [image, y, x]| {
            for s in 0..across.size {
                let left = across.position(x, s);
                let inside = steps_inside(left, across.stride, count, width);
                for r in 0..down.size {
                    let top = down.position(y, r);
                    let run = &mut table[(r * across.size + s) * rows.len() + first..][..count];
                    if top as usize >= height {
                        run.fill(self.padding);
                        continue;
                    }
                    let first = self.address(image, top, left);
                    if let Some(Interior { images, rows, outputs }) = self.interior
                        && (rows[0]..rows[1]).contains(&(top as usize))
                    {
                        let [start, end] =
                            outputs.map(|output| output.saturating_sub(x).min(count));
                        step_along(&mut run[..start], first, step);
                        step_along(
                            &mut run[start..end],
                            images.at(
                                [image, top as usize, left as usize + start * across.stride],
                                0,
                            ),
                            step,
                        );
                        step_along(
                            &mut run[end..],
                            first.wrapping_offset(end as isize * step),
                            step,
                        );
                        continue;
                    }
                    step_along(run, first, step);
                    run[..inside.start].fill(self.padding);
                    run[inside.end..].fill(self.padding);
                }
            }
        });
    }

    fn gather<const CHANNELS: usize>(
        &self,
        rows: Range<usize>,
        table: &mut [*const f32],
        room: &mut [f32],
    ) {
        let sweep @ Sweep { windows: [down, across], .. } = self.patches.sweep;
        let patches = room.as_chunks_mut::<CHANNELS>().0.chunks_exact_mut(down.size * across.size);
        for ((entry, row), patch) in table.iter_mut().zip(rows).zip(patches) {
            let [image, y, x] = sweep.locate(row);
            for (r, line) in patch.chunks_exact_mut(across.size).enumerate() {
                for (s, pixel) in line.iter_mut().enumerate() {
                    let source = self.pixel(image, down.position(y, r), across.position(x, s));
                    // SAFETY: a walker's source is valid, and the padding is as long as a pixel.
                    *pixel = unsafe { source.cast::<[f32; CHANNELS]>().read() };
                }
            }
            *entry = patch.as_ptr().cast();
        }
    }

    /// For a single group.
    fn gather_any(&self, rows: Range<usize>, table: &mut [*const f32], room: &mut [f32]) {
        let Patches { shape, sweep: sweep @ Sweep { windows: [down, across], .. }, .. } =
            self.patches;
        let patches = room.chunks_exact_mut(shape.taps() * shape.channels);
        for ((entry, row), patch) in table.iter_mut().zip(rows).zip(patches) {
            let ([image, y, x], mut values) = (sweep.locate(row), patch.iter_mut());
            for r in 0..down.size {
                for s in 0..across.size {
                    let source = self.pixel(image, down.position(y, r), across.position(x, s));
                    let step =
                        if source == self.padding { 0 } else { self.source.images.strides.channel };
                    for (channel, value) in (0..shape.channels as isize).zip(&mut values) {
                        // SAFETY: this is a channel of one of the source's pixels, or the padding.
                        *value = unsafe { *source.offset(channel * step) };
                    }
                }
            }
            *entry = patch.as_ptr();
        }
    }

    /// Cuts output pixels into stretches that lie in one row. `visit` gets a stretch's index among
    /// those pixels, its length, and the place of its first.
    #[inline(always)]
    fn for_each_stretch(
        &self,
        pixels: Range<usize>,
        mut visit: impl FnMut(usize, usize, [usize; 3]),
    ) {
        let (sweep, mut pixel) = (&self.patches.sweep, pixels.start);
        while pixel < pixels.end {
            let place @ [_, _, x] = sweep.locate(pixel);
            let count = (sweep.output[1] - x).min(pixels.end - pixel);
            visit(pixel - pixels.start, count, place);
            pixel += count;
        }
    }
}

#[inline(always)]
fn step_along(entries: &mut [*const f32], mut pixel: *const f32, step: isize) {
    for entry in entries {
        (*entry, pixel) = (pixel, pixel.wrapping_offset(step));
    }
}
