//! A product's left-hand rows, in the form that its microkernel reads.

use std::ops::Range;

use super::patches::Patches;
use super::{ByteFilter, ByteOperands, Multiplier};
use crate::context::Context;
use crate::device::cpu::avx2_bytes::{Form, OCTET, Outlier, RowCopy};
use crate::device::cpu::{CACHE_LINE, amx};
use crate::error::Result;
use crate::memory::{Region, Scratch};

const WORD: usize = size_of::<u32>();
/// In each column, an outlier costs about what this many octets save.
const OCTETS_PER_OUTLIER: usize = 3;
/// Finding one is a branch that cannot be predicted, and costs as much as this many columns.
const OUTLIER_COLUMNS: usize = 96;

/// A matrix of bytes: its first row, and the distance to the next.
type Matrix = (*const u8, usize);

pub struct Left<'a> {
    matrix: Matrix,
    /// Only [`Multiplier::Avx2`] asks: the others have one form for each kind of word.
    pub form: Form,
    outliers: &'a [Outlier],
}

impl Left<'_> {
    pub fn rows_from(&self, row: usize) -> Matrix {
        (self.matrix.0.wrapping_add(row * self.matrix.1), self.matrix.1)
    }

    pub fn outliers_in(&self, rows: Range<usize>) -> &[Outlier] {
        let before = |row| self.outliers.partition_point(|outlier| (outlier.row as usize) < row);
        &self.outliers[before(rows.start)..before(rows.end)]
    }
}

/// Each thread's room for a block of rows.
pub struct LeftRoom {
    gathered: Region<u8>,
    /// For rows that are widened, or that lose their outliers.
    changed: Region<u8>,
    outliers: Region<Outlier>,
}

impl LeftRoom {
    /// The distance between rows of so many bytes. An odd number of lines spreads them over all of
    /// the cache's sets.
    pub fn pitch(bytes: usize) -> usize {
        (bytes.div_ceil(CACHE_LINE) | 1) * CACHE_LINE
    }

    pub fn new(
        context: &Context,
        filter: &ByteFilter,
        rows: usize,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (threads, depth, has_octets) = (context.threads(), filter.depth(), filter.has_octets());
        let is_changed = has_octets || filter.per_word() == 2;
        let outliers = (depth / OCTET).div_ceil(OCTETS_PER_OUTLIER);
        Ok(Self {
            gathered: scratch.reserve_copies(threads, &[rows, Self::pitch(depth)])?,
            changed: scratch
                .reserve_copies(threads, &[is_changed.into(), rows, Self::pitch(2 * depth)])?,
            outliers: scratch.reserve_copies(threads, &[has_octets.into(), rows, outliers])?,
        })
    }

    /// Makes the rows of some patches, which will be multiplied by that many columns.
    ///
    /// # Safety
    /// The operands must be valid, the patches no more than planned, and the slot the caller's.
    pub unsafe fn fill<'a>(&self, slot: usize, patches: &Patches, columns: usize) -> Left<'a> {
        let ByteOperands { filter, workspace, .. } = *patches.operands;
        let (rows, depth) = (patches.pixels.len(), filter.depth());
        let source = in_place(patches).unwrap_or_else(|| {
            let target = (self.gathered.at(workspace, slot), Self::pitch(depth));
            // SAFETY: the room has a row for each patch.
            unsafe { patches.copy(target) };
            (target.0, target.1)
        });
        let target = |bytes| (self.changed.at(workspace, slot), Self::pitch(bytes));
        let left = |copy: RowCopy, form| Left {
            matrix: (copy.target.0, copy.target.1),
            form,
            outliers: &[],
        };
        let real_depth = filter.shape.taps() * filter.shape.group_channels();
        let wide = RowCopy { rows, depth: real_depth, source, target: target(2 * depth) };
        // SAFETY: the source has these rows, and the room holds them in any form.
        unsafe {
            match (filter.multiplier, filter.per_word()) {
                (Multiplier::Avx2(unit), 4) => {
                    let narrow = RowCopy { rows, depth, source, target: target(depth) };
                    let worth = worthwhile_outliers(rows * depth / OCTET, columns);
                    let outliers = &mut self.outliers.slice(workspace, slot)[..worth];
                    if let Some(count) = unit.limit(narrow, outliers) {
                        return Left { outliers: &outliers[..count], ..left(narrow, Form::Octets) };
                    }
                    unit.widen(wide);
                    return left(wide, Form::Mixed);
                }
                (_, 4) => return Left { matrix: source, form: Form::Octets, outliers: &[] },
                (Multiplier::Avx2(unit), _) => unit.widen(wide),
                _ => widen(wide),
            }
        }
        left(wide, Form::Pairs)
    }
}

/// With more than this many, widening the rows is faster.
fn worthwhile_outliers(octets: usize, columns: usize) -> usize {
    let columns = columns.min(u16::MAX.into());
    octets * columns / (columns + OUTLIER_COLUMNS) / OCTETS_PER_OUTLIER
}

/// The patches in the input, if that is a matrix already and they can be read there.
fn in_place(patches: &Patches) -> Option<Matrix> {
    let (ByteOperands { input, strides, filter, .. }, sweep) = (*patches.operands, patches.sweep);
    let spacing = strides.spacing(sweep.batch, sweep.input).filter(|_| sweep.is_pointwise())?;
    let (spacing, skipped) =
        (usize::try_from(spacing).ok()?, patches.group * filter.shape.group_channels());
    let first = input.wrapping_add(patches.pixels.start * spacing + skipped);
    // Whole steps are read, of depth and perhaps of rows. The surplus meets zeros or is dropped.
    let rows = match filter.multiplier {
        Multiplier::Amx(_) => patches.pixels.len().next_multiple_of(amx::SIDE),
        _ => patches.pixels.len(),
    };
    let end = (patches.pixels.start + rows - 1) * spacing + skipped + filter.depth();
    let is_inside = end <= (sweep.pixels() - 1) * spacing + filter.shape.channels;
    let is_aligned = (first.addr() | spacing).is_multiple_of(WORD);
    (filter.per_word() == 2 || is_inside && is_aligned).then_some((first, spacing))
}

/// Copies bytes as 16-bit numbers.
unsafe fn widen(RowCopy { rows, depth, source, target }: RowCopy) {
    for row in 0..rows {
        // SAFETY: the caller vouches for both matrices, and the target is aligned.
        let (source, target) = unsafe {
            (
                std::slice::from_raw_parts(source.0.add(row * source.1), depth),
                std::slice::from_raw_parts_mut(target.0.add(row * target.1).cast::<u16>(), depth),
            )
        };
        target.iter_mut().zip(source).for_each(|(wide, &byte)| *wide = byte.into());
    }
}
