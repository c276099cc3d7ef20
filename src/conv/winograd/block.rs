//! The work on one block of tiles: the input's transform, the products, and the output's transform.

use std::ops::Range;

use super::transforms::{MAX_SPAN, Stage, square};
use super::{MAX_TILES, TileSize, Winograd, pitch};
use crate::conv::{Images, Sweep, Target};
use crate::device::cpu::simd::{Cpu, Routine, Simd, Vector};
use crate::gemm::{Ahead, Tile, TileOutput};

pub struct Block<'a> {
    pub plan: &'a Winograd,
    pub group: usize,
    /// Counted through the batch.
    pub tiles: Range<usize>,
    pub input: Images<*const f32>,
    pub weights: *const f32,
    pub target: Target<'a>,
    pub workspace: *mut u8,
    /// Where its transformed input goes.
    pub inputs: *mut f32,
}

impl Block<'_> {
    /// Transforms some of its tiles, which are counted from its first.
    ///
    /// # Safety
    /// The input must be valid for the plan, and nothing else use those rows of the inputs.
    pub unsafe fn transform_input(&self, cpu: Cpu, rows: Range<usize>) {
        // SAFETY: the caller vouches for both.
        unsafe {
            match self.plan.size {
                TileSize::Two => cpu.run(TransformInput::<2> { block: self, rows }),
                TileSize::Four => cpu.run(TransformInput::<4> { block: self, rows }),
            }
        }
    }

    /// Computes and stores the filters of some panels.
    ///
    /// # Safety
    /// The input must be transformed, the operands valid for the plan, and the slot the caller's.
    pub unsafe fn multiply(&self, cpu: Cpu, panels: Range<usize>, slot: usize) {
        let products = self.plan.products.region.at(self.workspace, slot);
        for first in panels.clone().step_by(self.plan.panels_at_once) {
            let some = first..panels.end.min(first + self.plan.panels_at_once);
            let columns = self.plan.packing.panels.columns_of(some.clone());
            // SAFETY: the products have room for that many panels.
            unsafe {
                cpu.run(Multiply { block: self, panels: some, products });
                match self.plan.size {
                    TileSize::Two => {
                        cpu.run(TransformOutput::<2> { block: self, columns, products })
                    }
                    TileSize::Four => {
                        cpu.run(TransformOutput::<4> { block: self, columns, products })
                    }
                }
            }
        }
    }

    /// The image, row and column of the first output of one of its tiles.
    #[inline(always)]
    fn place(&self, row: usize) -> [usize; 3] {
        let (size, tile) = (self.plan.size, self.tiles.start + row);
        let [image, y, x] = size.grid(&self.plan.sweep).locate(tile);
        [image, y * size.side(), x * size.side()]
    }
}

struct TransformInput<'a, const SIDE: usize> {
    block: &'a Block<'a>,
    rows: Range<usize>,
}

impl<const SIDE: usize> Routine for TransformInput<'_, SIDE> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (inputs, channels) =
            (self.block.plan.inputs, self.block.plan.packing.shape.group_channels());
        let whole = channels - channels % S::LANES;
        for row in self.rows.clone() {
            let (pixels, target) =
                (self.pixels(row), self.block.inputs.wrapping_add(row * inputs.row_stride));
            // SAFETY: the caller vouches for the pixels' channels and for the row.
            unsafe {
                for channel in (0..whole).step_by(S::LANES) {
                    self.transform(
                        simd,
                        &pixels,
                        (target, inputs.position_stride),
                        (channel, S::LANES),
                    );
                }
                if whole < channels {
                    self.transform(
                        simd,
                        &pixels,
                        (target, inputs.position_stride),
                        (whole, channels - whole),
                    );
                }
            }
        }
    }
}

type Pixels = [[*const f32; MAX_SPAN]; MAX_SPAN];

impl<const SIDE: usize> TransformInput<'_, SIDE> {
    /// Transforms `count` channels from `channel` on, into one row of each position.
    #[inline(always)]
    unsafe fn transform<S: Simd>(
        &self,
        simd: S,
        pixels: &Pixels,
        (row, position_stride): (*mut f32, usize),
        (channel, count): (usize, usize),
    ) {
        // SAFETY: each pixel has `count` more channels, and the rows are padded to whole vectors.
        unsafe {
            square::<S, SIDE>(
                simd,
                Stage::Input,
                #[inline(always)]
                |y, x| simd.load_up_to(pixels[y][x].add(channel), count),
                #[inline(always)]
                |y, x, value| {
                    value.store(row.add((y * (SIDE + 2) + x) * position_stride + channel))
                },
            );
        }
    }

    /// The addresses of a tile's pixels, with zeros outside the image.
    #[inline(always)]
    fn pixels(&self, row: usize) -> Pixels {
        let (block, [image, top, left]) = (self.block, self.block.place(row));
        let Sweep { input: [height, width], windows: [down, across], .. } = block.plan.sweep;
        let channel = block.group * block.plan.packing.shape.group_channels();
        let mut pixels =
            [[block.plan.zeros.at(block.workspace, 0).cast_const(); MAX_SPAN]; MAX_SPAN];
        for (r, line) in pixels.iter_mut().enumerate().take(SIDE + 2) {
            for (s, pixel) in line.iter_mut().enumerate().take(SIDE + 2) {
                let (y, x) = (down.position(top, r) as usize, across.position(left, s) as usize);
                if y < height && x < width {
                    *pixel = block.input.at([image, y, x], channel);
                }
            }
        }
        pixels
    }
}

struct Multiply<'a> {
    block: &'a Block<'a>,
    panels: Range<usize>,
    products: *mut f32,
}

impl Routine for Multiply<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (block, Winograd { size, packing, inputs, products, .. }) =
            (self.block, self.block.plan);
        let table: [_; MAX_TILES] = std::array::from_fn(|row| {
            block.inputs.wrapping_add(row * inputs.row_stride).cast_const()
        });
        let first_column = packing.panels.span(self.panels.start).start;
        for position in 0..size.positions() {
            for panel in self.panels.clone() {
                let span = packing.panels.span(panel);
                let (length, column) = (packing.shape.group_channels(), span.start - first_column);
                let output = TileOutput {
                    columns: span.len(),
                    data: self.products.wrapping_add(position * products.position_stride + column),
                    stride: products.row_stride as isize,
                    ..TileOutput::PLAIN
                };
                let tile = Tile {
                    table: table[..block.tiles.len()].as_ptr(),
                    table_stride: 0,
                    runs: 1,
                    start: position * inputs.position_stride,
                    length,
                    zeros: std::ptr::null(),
                    weights: self.weights(position, panel),
                    output,
                };
                let mut ahead =
                    Ahead::one(self.weights_after(position, panel), length * span.len());
                // SAFETY: both sets of matrices have a row for each tile, and whole panels' columns.
                unsafe { tile.sweep(simd, block.tiles.len(), &mut ahead) };
            }
        }
    }
}

impl Multiply<'_> {
    #[inline(always)]
    fn weights(&self, position: usize, panel: usize) -> *const f32 {
        let packing = &self.block.plan.packing;
        let (panels, span) = (&packing.panels, packing.panels.span(panel));
        let first_row = position * pitch(packing.shape.group_channels());
        self.block.weights.wrapping_add(
            self.block.group * panels.size() + span.start * panels.depth + first_row * span.len(),
        )
    }

    #[inline(always)]
    fn weights_after(&self, position: usize, panel: usize) -> *const f32 {
        if panel + 1 < self.panels.end {
            self.weights(position, panel + 1)
        } else if position + 1 < self.block.plan.size.positions() {
            self.weights(position + 1, self.panels.start)
        } else {
            self.weights(0, self.panels.end % self.block.plan.packing.panels.count)
        }
    }
}

struct TransformOutput<'a, const SIDE: usize> {
    block: &'a Block<'a>,
    /// Within the group.
    columns: Range<usize>,
    products: *const f32,
}

impl<const SIDE: usize> Routine for TransformOutput<'_, SIDE> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (block, target, count) = (self.block, self.block.target, self.columns.len());
        let first = block.group * block.plan.packing.shape.group_filters() + self.columns.start;
        for row in 0..block.tiles.len() {
            let place @ [image, top, left] = block.place(row);
            let [height, width] = block.plan.sweep.output;
            let size = [SIDE.min(height - top), SIDE.min(width - left)];
            // SAFETY: only pixels inside the output, and only these columns, are touched.
            unsafe {
                for done in (0..count).step_by(S::LANES) {
                    let products = self.products.add(row * block.plan.products.row_stride + done);
                    // The usual case tests nothing inside.
                    if count - done >= S::LANES && size == [SIDE; 2] {
                        self.store(
                            simd,
                            &target,
                            products,
                            (place, [SIDE; 2]),
                            (first + done, S::LANES),
                        );
                    } else {
                        self.store(
                            simd,
                            &target,
                            products,
                            (place, size),
                            (first + done, count - done),
                        );
                    }
                }
                for y in top..top + size[0] {
                    target.activate(
                        simd,
                        target.output.at([image, y, left], first),
                        [size[1], count],
                    );
                }
            }
        }
    }
}

impl<const SIDE: usize> TransformOutput<'_, SIDE> {
    /// Stores `count` channels from `channel` on, in `size` pixels from `place` on.
    #[inline(always)]
    unsafe fn store<S: Simd>(
        &self,
        simd: S,
        target: &Target,
        products: *const f32,
        (place, size): ([usize; 3], [usize; 2]),
        (channel, count): (usize, usize),
    ) {
        let (epilogue, position_stride) = (
            target.epilogue.for_columns(simd, channel, count),
            self.block.plan.products.position_stride,
        );
        let output = Images { data: target.output.at(place, channel), ..target.output };
        let addend =
            target.addend.map(|addend| Images { data: addend.at(place, channel), ..addend });
        // SAFETY: the products are whole vectors, and the caller vouches for the pixels.
        unsafe {
            square::<S, SIDE>(
                simd,
                Stage::Output,
                #[inline(always)]
                |y, x| simd.load(products.add((y * (SIDE + 2) + x) * position_stride)),
                #[inline(always)]
                |y, x, sums| {
                    if y < size[0] && x < size[1] {
                        epilogue.store(
                            sums,
                            addend.map(|addend| addend.at([0, y, x], 0)),
                            output.at([0, y, x], 0),
                        );
                    }
                },
            );
        }
    }
}
