//! The optimisers' kernels, which pass over each weight and its moments once.

use std::ops::Range;

use crate::context::Context;
use crate::device::cpu::Shared;
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::device::cuda::kernels::{self, UpdateParams};
use crate::device::cuda::{DevicePtr, Launch, Stream};
use crate::error::Result;
use crate::tensor::Tensor;

/// Elements that are worth a task: some microseconds.
const PIECE: usize = 1 << 14;

#[derive(Clone, Copy)]
pub enum Formula {
    Sgd(Sgd),
    Adam(Adam),
}

#[derive(Clone, Copy)]
pub struct Sgd {
    pub rate: f32,
    pub momentum: Option<f32>,
    pub decay: f32,
    pub nesterov: bool,
}

#[derive(Clone, Copy)]
pub struct Adam {
    /// With the mean's correction for having started at zero.
    pub rate: f32,
    /// The newest gradient's share of the mean, and of the mean square.
    pub fresh: [f32; 2],
    pub beta2: f32,
    /// The same correction for the root of the mean square.
    pub correction: f32,
    pub epsilon: f32,
    pub decay: f32,
    pub shrink: f32,
}

/// One weight's step.
#[derive(Clone, Copy)]
pub struct Update {
    formula: Formula,
    count: usize,
    weight: *mut f32,
    gradient: *const f32,
    /// Null past those that the formula has.
    moments: [*mut f32; 2],
}

impl Update {
    /// All the tensors are on the context's device, and have the same layout, without gaps.
    pub fn new(
        context: &Context,
        formula: Formula,
        [weight, gradient]: [&Tensor; 2],
        moments: &[Tensor],
    ) -> Result<Self> {
        if let Ok(stream) = context.stream() {
            gradient.read_on(stream)?;
            moments
                .iter()
                .chain([weight])
                .try_for_each(|tensor| tensor.write_on(stream).map(drop))?;
        }
        let address = |tensor: &Tensor| std::ptr::with_exposed_provenance_mut(tensor.address());
        Ok(Self {
            formula,
            count: weight.element_count(),
            weight: address(weight),
            gradient: address(gradient),
            moments: [0, 1].map(|index| moments.get(index).map_or(std::ptr::null_mut(), address)),
        })
    }

    /// # Safety
    /// As for [`apply`], with the stream that it was made for.
    unsafe fn queue(&self, stream: &Stream) -> Result<()> {
        let [weights, gradients, means, squares] =
            [self.weight, self.gradient.cast_mut(), self.moments[0], self.moments[1]]
                .map(|at| DevicePtr(at.addr() as u64));
        let tensors = UpdateParams {
            weights,
            gradients,
            means,
            squares,
            count: self.count as i64,
            ..Default::default()
        };
        let params = match self.formula {
            Formula::Sgd(Sgd { rate, momentum, decay, nesterov }) => {
                UpdateParams { rate, momentum: momentum.unwrap_or(0.0), decay, nesterov, ..tensors }
            }
            Formula::Adam(Adam { rate, fresh, beta2, correction, epsilon, decay, shrink }) => {
                UpdateParams { rate, fresh, beta2, correction, epsilon, decay, shrink, ..tensors }
            }
        };
        // SAFETY: the caller vouches for the tensors, and a formula has its moments.
        unsafe {
            stream.launch(
                kernels::UPDATE_WEIGHTS,
                Launch::for_items(stream.gpu(), self.count),
                &params,
            )
        }
    }
}

/// # Safety
/// The updates' tensors must be alive, and nothing else may use their weights and moments.
pub unsafe fn apply(context: &Context, updates: &[Update]) -> Result<()> {
    if let Ok(stream) = context.stream() {
        // SAFETY: the caller vouches for the tensors.
        return updates.iter().try_for_each(|update| unsafe { update.queue(stream) });
    }
    let pieces = Vec::from_iter(updates.iter().flat_map(|update| {
        let starts = (0..update.count).step_by(PIECE);
        starts.map(move |start| Piece(update, start..update.count.min(start + PIECE)))
    }));
    let shared = Shared(&pieces);
    context.pool().for_each(pieces.len(), |index, _| {
        // SAFETY: the caller vouches for the tensors, and pieces do not overlap.
        unsafe { context.cpu().run(&shared.get()[index]) }
    })
}

struct Piece<'a>(&'a Update, Range<usize>);

impl Routine for &Piece<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (update, Range { start, end }) = (*self.0, self.1.clone());
        for index in (start..end).step_by(S::LANES) {
            let (count, weight) = (end - index, update.weight.wrapping_add(index));
            let moments =
                [update.moments[0].wrapping_add(index), update.moments[1].wrapping_add(index)];
            // SAFETY: each tensor has `count` more elements, and a formula has its moments.
            unsafe {
                let values = [
                    simd.load_up_to(weight, count),
                    simd.load_up_to(update.gradient.add(index), count),
                ];
                let new = match update.formula {
                    Formula::Sgd(sgd) => sgd.step(simd, values, moments[0], count),
                    Formula::Adam(adam) => adam.step(simd, values, moments, count),
                };
                new.store_up_to(weight, count);
            }
        }
    }
}

impl Sgd {
    /// Updates up to `count` velocities, and gives the new weights.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        self,
        simd: S,
        [weight, gradient]: [S::Vector; 2],
        velocities: *mut f32,
        count: usize,
    ) -> S::Vector {
        let mut direction = weight.mul_add(simd.splat(self.decay), gradient);
        if let Some(momentum) = self.momentum {
            let momentum = simd.splat(momentum);
            // SAFETY: the caller vouches for the velocities.
            let velocity = unsafe { simd.load_up_to(velocities, count) } * momentum + direction;
            // SAFETY: as above.
            unsafe { velocity.store_up_to(velocities, count) };
            direction =
                if self.nesterov { velocity.mul_add(momentum, direction) } else { velocity };
        }
        direction.mul_add(simd.splat(-self.rate), weight)
    }
}

impl Adam {
    /// Updates up to `count` of each moment, and gives the new weights.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        self,
        simd: S,
        [weight, gradient]: [S::Vector; 2],
        [means, squares]: [*mut f32; 2],
        count: usize,
    ) -> S::Vector {
        let gradient = weight.mul_add(simd.splat(self.decay), gradient);
        // SAFETY: the caller vouches for the moments.
        let (mean, square) =
            unsafe { (simd.load_up_to(means, count), simd.load_up_to(squares, count)) };
        let mean = (gradient - mean).mul_add(simd.splat(self.fresh[0]), mean);
        let square = (gradient * simd.splat(self.fresh[1]))
            .mul_add(gradient, square * simd.splat(self.beta2));
        // SAFETY: as above.
        unsafe {
            mean.store_up_to(means, count);
            square.store_up_to(squares, count);
        }
        let spread = square.sqrt().mul_add(simd.splat(self.correction), simd.splat(self.epsilon));
        (mean / spread).mul_add(simd.splat(-self.rate), weight * simd.splat(self.shrink))
    }
}
