//! Matrix products with packed weights and a fused epilogue, under convolution and `MatMul` alike.

mod activation;
mod ahead;
mod block;
mod blocking;
mod epilogue;
mod gather;
mod local;
mod outer;
mod pack;
mod product;
mod registers;
mod stored;
mod tile;

use std::ops::Range;

pub use activation::{Activate, Activation};
pub use ahead::{Ahead, Span};
pub use blocking::{Blocks, MAX_DEPTH};
pub use epilogue::{AddSlices, Epilogue, Sums};
pub use gather::Gather;
pub use local::LocalProduct;
pub use outer::{OuterTile, Steps};
pub use pack::{Panels, Unpacked};
pub use product::{Gemm, Setup};
pub use registers::{TileOutput, step};
pub use stored::{Storage, Stored, flush_subnormals};
pub use tile::{MAX_ROWS, Tile};

/// The size of `groups` independent products. A left-hand row is `runs` separate runs of
/// `run_length` contiguous values, so the depth is their product. There is at least one run.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub groups: usize,
    pub rows: usize,
    pub columns: usize,
    pub runs: usize,
    pub run_length: usize,
}

/// How a product's depth is sliced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    /// There are fewer if the depth is less.
    pub slices: usize,
    /// Whether slices are tasks of their own, added up afterwards, or are summed one after another.
    pub parallel: bool,
}

impl Split {
    pub const NONE: Self = Self { slices: 1, parallel: false };

    /// How many slices are summed apart from one another.
    pub fn parallel_slices(&self) -> usize {
        if self.parallel { self.slices } else { 1 }
    }
}

/// Says where the left-hand matrices' rows are.
pub trait Rows {
    /// Sets `table[run * rows.len() + i]` to the address of that run of row `rows.start + i`. With
    /// [`Setup::gathers`], `room` can hold a copy of those rows; otherwise it is empty.
    fn locate(&self, group: usize, rows: Range<usize>, table: &mut [*const f32], room: &mut [f32]);

    /// The memory that those rows read and the rows before them do not, if it has few gaps.
    fn span(&self, _group: usize, _rows: Range<usize>) -> Span {
        Span::EMPTY
    }

    /// The address that stands for a run of zeros, if any does.
    fn zeros(&self) -> *const f32 {
        std::ptr::null()
    }
}

/// One matrix for each group, with contiguous rows.
#[derive(Clone, Copy, Debug)]
pub struct Matrices<Pointer> {
    pub data: Pointer,
    pub row_stride: isize,
    pub group_stride: isize,
}

impl<Pointer> Matrices<Pointer> {
    #[inline(always)]
    pub fn offset(&self, group: usize, row: usize, column: usize) -> isize {
        group as isize * self.group_stride + row as isize * self.row_stride + column as isize
    }
}

/// The operands of one run of a [`Gemm`].
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub rows: &'a dyn Rows,
    /// Packed matrices, one after another: of `f16` with [`Setup::half_weights`].
    pub weights: *const f32,
    pub output: Output<'a>,
}

#[derive(Clone, Copy)]
pub enum Output<'a> {
    /// Straight from registers to their places.
    Direct(Direct<'a>),
    /// Each part is handed over while it is in the cache. This is for [`Gemm::is_buffered`].
    Buffered(&'a dyn Fn(Sums)),
}

#[derive(Clone, Copy)]
pub struct Direct<'a> {
    pub matrices: Matrices<*mut f32>,
    /// It may be the output itself, but must not overlap it otherwise.
    pub addend: Option<Matrices<*const f32>>,
    pub epilogue: Epilogue<'a>,
}

/// Which of the passes over a product's depth one is. It may be both ends, or neither.
#[derive(Clone, Copy)]
pub struct Turn {
    pub is_first: bool,
    pub is_last: bool,
}

impl Direct<'_> {
    /// The output of the tile at a group, row and columns, whose bias starts at `bias_index`.
    #[inline(always)]
    pub fn tile(
        &self,
        (group, row, columns): (usize, usize, Range<usize>),
        bias_index: usize,
        turn: Turn,
    ) -> TileOutput {
        let Self { matrices, addend, epilogue } = *self;
        let mut tile = TileOutput {
            columns: columns.len(),
            alpha: epilogue.alpha,
            clamp: epilogue.activation.split().0.filter(|_| turn.is_last),
            data: matrices.data.wrapping_offset(matrices.offset(group, row, columns.start)),
            stride: matrices.row_stride,
            ..TileOutput::PLAIN
        };
        if !turn.is_first {
            // The addend went into the first sums, because it may have been where they are now.
            return tile.adding_to_output();
        }
        if let Some(bias) = epilogue.bias {
            tile.bias = bias[bias_index..].as_ptr();
        }
        if let Some(addend) = addend {
            tile.addend = addend.data.wrapping_offset(addend.offset(group, row, columns.start));
            (tile.addend_stride, tile.beta) = (addend.row_stride, epilogue.beta);
        }
        tile
    }
}
