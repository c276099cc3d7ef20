//! Reading an image between its pixels.

use crate::ops::image::cubic_weight;

/// The most spatial axes that are sampled, each of which doubles the work or more.
pub const MAX_AXES: usize = 6;

/// The few elements along one axis that a sample blends: their indices and weights.
#[derive(Clone, Copy, Default)]
pub struct Blend {
    taps: [(isize, f32); 4],
    count: usize,
}

impl Blend {
    pub fn nearest(position: f32) -> Self {
        Self { taps: [(position.round_ties_even() as isize, 1.0); 4], count: 1 }
    }

    pub fn linear(position: f32) -> Self {
        Self::around(position, 2, |distance| 1.0 - distance)
    }

    pub fn cubic(position: f32) -> Self {
        Self::around(position, 4, |distance| cubic_weight(-0.75, distance))
    }

    fn around(position: f32, count: usize, weight: fn(f32) -> f32) -> Self {
        let (below, first) = (position.floor(), 1 - count as isize / 2);
        let tap = |i| {
            let step = first + i as isize;
            ((below as isize).saturating_add(step), weight((position - below - step as f32).abs()))
        };
        Self { taps: std::array::from_fn(tap), count }
    }

    /// Has each tap read where `index` says, or drops it where that is outside `size` elements.
    pub fn within(self, size: usize, index: impl Fn(isize) -> isize) -> Self {
        let mut kept = Self::default();
        for (at, weight) in self.taps[..self.count].iter().map(|&(at, weight)| (index(at), weight))
        {
            if (0..size as isize).contains(&at) {
                kept.taps[kept.count] = (at, weight);
                kept.count += 1;
            }
        }
        kept
    }
}

/// Calls `visit(offset, weight)` for each pixel of a sample, given a blend and a stride for each axis.
pub fn for_each_corner(blends: &[Blend], strides: &[isize], visit: &mut dyn FnMut(isize, f32)) {
    let corners: usize = blends.iter().map(|blend| blend.count).product();
    for mut corner in 0..corners {
        let (mut offset, mut weight) = (0, 1.0);
        for (blend, stride) in blends.iter().zip(strides) {
            let (index, share) = blend.taps[corner % blend.count];
            (offset, weight, corner) =
                (offset + index * stride, weight * share, corner / blend.count);
        }
        visit(offset, weight);
    }
}
