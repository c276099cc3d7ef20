//! Channels-last data as a matrix with a column for each channel, and sums down those columns.

use std::ops::Range;

use crate::device::cpu::simd::{Simd, Vector};
use crate::error::Result;
use crate::memory::{Region, Scratch};
use crate::ops::{Io, Operand, image};
use crate::tensor::Layout;

/// Values that are worth a task: some microseconds.
const SLICE_VALUES: usize = 1 << 15;
/// Fewer rows would leave much of the work to the serial sum over slices, and more would lose bits.
const SLICE_ROWS: [usize; 2] = [48, 512];
/// Rows that share the loading of a vector of channels' parameters.
const TILE_ROWS: usize = 8;
/// How many values ahead lines are fetched, at least.
const AHEAD: usize = 1024;

/// Asks for a copy of data that is no such matrix, or of a vector that has gaps.
pub fn required_layout(input: &Layout) -> Option<Layout> {
    let wanted = match input.rank() {
        1 => Layout::row_major(&input.shape),
        _ => image::channels_last(&input.shape),
    };
    (!input.matches(&wanted)).then_some(wanted)
}

/// It is cut into slices of rows by its size alone, so sums are the same on any number of threads.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub rows: usize,
    pub channels: usize,
    slice_rows: usize,
}

impl Matrix {
    pub fn of(data: Operand) -> Self {
        let channels = data.shape()[1];
        let slice_rows = (SLICE_VALUES / channels).clamp(SLICE_ROWS[0], SLICE_ROWS[1]);
        Self { rows: data.layout.count() / channels, channels, slice_rows }
    }

    pub fn slices(self) -> usize {
        self.rows.div_ceil(self.slice_rows)
    }

    pub fn slice(self, index: usize) -> Range<usize> {
        index * self.slice_rows..self.rows.min((index + 1) * self.slice_rows)
    }

    pub fn for_slices(self, io: Io, body: impl Fn(usize) + Sync) -> Result<()> {
        let grain = SLICE_VALUES / (self.slice_rows * self.channels);
        io.context.pool().for_ranges(self.slices(), grain, |slices, _| slices.for_each(&body))
    }

    /// Visits a slice in the order of memory, more or less.
    #[inline(always)]
    pub fn for_tiles<S: Simd>(self, slice: usize, mut body: impl FnMut(Tile)) {
        let (Range { start, end }, stride) = (self.slice(slice), self.channels);
        for first in (start..end).step_by(TILE_ROWS) {
            let rows = TILE_ROWS.min(end - first);
            for channel in (0..stride).step_by(S::LANES) {
                let count = S::LANES.min(stride - channel);
                body(Tile { start: first * stride + channel, stride, rows, channel, count });
            }
        }
    }
}

/// A few rows of up to a vector of channels. Its methods need a pointer to a whole matrix, or to a
/// value for each channel.
#[derive(Clone, Copy)]
pub struct Tile {
    start: usize,
    stride: usize,
    pub rows: usize,
    channel: usize,
    count: usize,
}

impl Tile {
    #[inline(always)]
    pub unsafe fn load<S: Simd>(self, simd: S, matrix: *const f32, row: usize) -> S::Vector {
        let source = matrix.wrapping_add(self.start + row * self.stride);
        simd.prefetch_l2(source.wrapping_add(AHEAD.max(TILE_ROWS * self.stride)));
        // SAFETY: the caller vouches for the matrix.
        unsafe { simd.load_up_to(source, self.count) }
    }

    #[inline(always)]
    pub unsafe fn store(self, values: impl Vector, matrix: *mut f32, row: usize) {
        // SAFETY: the caller vouches for the matrix.
        unsafe { values.store_up_to(matrix.add(self.start + row * self.stride), self.count) }
    }

    #[inline(always)]
    pub unsafe fn parameter<S: Simd>(self, simd: S, by_channel: *const f32) -> S::Vector {
        // SAFETY: the caller vouches for the channels.
        unsafe { simd.load_up_to(by_channel.add(self.channel), self.count) }
    }

    #[inline(always)]
    pub unsafe fn add_to<S: Simd>(self, simd: S, by_channel: *mut f32, values: S::Vector) {
        // SAFETY: the caller vouches for the channels.
        unsafe {
            let sums = self.parameter(simd, by_channel) + values;
            sums.store_up_to(by_channel.add(self.channel), self.count);
        }
    }
}

/// Room in the workspace for `N` numbers about each channel, once or for each slice.
#[derive(Clone, Copy)]
pub struct Table<T, const N: usize>(Region<T>);

impl<T: Copy + Default, const N: usize> Table<T, N> {
    pub fn reserve(scratch: &mut Scratch, copies: usize, channels: usize) -> Result<Self> {
        scratch.reserve_copies(copies * N, &[channels]).map(Self)
    }

    #[inline(always)]
    pub fn at(self, io: Io, copy: usize) -> [*mut T; N] {
        std::array::from_fn(|index| self.0.at(io.workspace, copy * N + index))
    }

    /// # Safety
    /// As for [`Region::slice`].
    pub unsafe fn slices<'a>(self, io: Io, copy: usize) -> [&'a mut [T]; N] {
        // SAFETY: the caller vouches for this copy.
        std::array::from_fn(|index| unsafe { self.0.slice(io.workspace, copy * N + index) })
    }

    /// # Safety
    /// As for [`Region::slice`].
    pub unsafe fn zeroed<'a>(self, io: Io, copy: usize) -> [&'a mut [T]; N] {
        // SAFETY: the caller vouches for this copy.
        let mut slices = unsafe { self.slices(io, copy) };
        slices.iter_mut().for_each(|slice| slice.fill(T::default()));
        slices
    }
}
