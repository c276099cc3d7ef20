//! Transformed weights: by group, by panel of filters, by position, and then by channel.

use half::f16;

use super::TileSize;
use super::transforms::{Stage, square};
use crate::context::Context;
use crate::conv::packing::Packing;
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::device::cpu::{Shared, halves};
use crate::error::Result;
use crate::gemm::Unpacked;

const TAPS: usize = 9;

/// The rows of a panel from one position to the next. With a power of two between them, the
/// transform's writes would all compete for one set of each cache.
pub fn pitch(channels: usize) -> usize {
    channels | 1
}

/// Packs each panel as for a direct kernel, in the place of its first positions, and transforms it
/// there while it is in the cache.
///
/// # Safety
/// As for [`Packing::pack`].
pub unsafe fn pack(
    context: &Context,
    size: TileSize,
    packing: &Packing,
    (source, data): (&Unpacked, *const f32),
    target: *mut f32,
) -> Result<()> {
    let (cpu, channels, data) = (context.cpu(), packing.shape.group_channels(), Shared(data));
    // SAFETY: the caller vouches for both, and a panel has more positions than taps.
    unsafe {
        packing.panels.fill(context, packing.shape.groups, target, |group, span, panel| {
            let (count, tap_stride) = (channels * span.len(), pitch(channels) * span.len());
            let matrix = data.get().wrapping_offset(source.groups.offset_of(group));
            source.pack_panel(cpu, matrix, span, &mut panel[..TAPS * tap_stride]);
            let target = panel.as_mut_ptr();
            cpu.run(Transform {
                size,
                count,
                source: target,
                tap_stride,
                target,
                position_stride: tap_stride,
            });
        })
    }
}

/// Transforms weights that are packed for a direct kernel.
///
/// # Safety
/// `direct` must be such weights of the same shape, and `target` as for [`Packing::pack`].
pub unsafe fn repack(
    context: &Context,
    size: TileSize,
    packing: &Packing,
    direct: *const f32,
    target: *mut f32,
) -> Result<()> {
    let (channels, direct) = (packing.shape.group_channels(), Shared(direct));
    // SAFETY: both forms cut the filters into the same panels.
    unsafe {
        packing.panels.fill(context, packing.shape.groups, target, |group, span, panel| {
            let (count, position_stride) = (channels * span.len(), pitch(channels) * span.len());
            let source = direct
                .get()
                .add((group * packing.panels.padded_columns() + span.start) * TAPS * channels);
            context.cpu().run(Transform {
                size,
                count,
                source,
                tap_stride: count,
                target: panel.as_mut_ptr(),
                position_stride,
            });
        })
    }
}

/// The same from `f16`. Each panel is widened in the place of its first positions.
///
/// # Safety
/// As for [`repack`].
pub unsafe fn widen(
    context: &Context,
    size: TileSize,
    packing: &Packing,
    direct: &[f16],
    target: *mut f32,
) -> Result<()> {
    let (cpu, channels) = (context.cpu(), packing.shape.group_channels());
    // SAFETY: both forms cut the filters into the same panels, with more positions than taps.
    unsafe {
        packing.panels.fill(context, packing.shape.groups, target, |group, span, panel| {
            let (count, tap_stride) = (channels * span.len(), pitch(channels) * span.len());
            let first = (group * packing.panels.padded_columns() + span.start) * TAPS * channels;
            for (tap, source) in direct[first..].chunks_exact(count).take(TAPS).enumerate() {
                halves::widen(cpu, source, &mut panel[tap * tap_stride..][..count]);
            }
            let (target, position_stride) = (panel.as_mut_ptr(), tap_stride);
            cpu.run(Transform { size, count, source: target, tap_stride, target, position_stride });
        })
    }
}

/// Turns `count` values of each tap into as many of each position. The two may start together.
#[derive(Clone, Copy)]
struct Transform {
    size: TileSize,
    count: usize,
    source: *const f32,
    tap_stride: usize,
    target: *mut f32,
    position_stride: usize,
}

impl Routine for Transform {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for both panels.
        unsafe {
            match self.size {
                TileSize::Two => self.transform::<S, 2>(simd),
                TileSize::Four => self.transform::<S, 4>(simd),
            }
        }
    }
}

impl Transform {
    #[inline(always)]
    unsafe fn transform<S: Simd, const SIDE: usize>(self, simd: S) {
        for index in (0..self.count).step_by(S::LANES) {
            // SAFETY: panels are whole vectors wide, and all of a square is read before any is written.
            unsafe {
                square::<S, SIDE>(
                    simd,
                    Stage::Weights,
                    #[inline(always)]
                    |r, s| simd.load(self.source.add((r * 3 + s) * self.tap_stride + index)),
                    #[inline(always)]
                    |y, x, value| {
                        value.store(
                            self.target.add((y * (SIDE + 2) + x) * self.position_stride + index),
                        )
                    },
                );
            }
        }
    }
}
