//! Batch normalisation and its gradient on a GPU, from reductions and element-wise passes.

use super::gradient::{GRADIENT, NormGradient, RESULT};
use super::training::{MEASURED, RUNNING};
use super::{ADDEND, BIAS, BatchNorm, MEAN, SCALE, VARIANCE};
use crate::device::cuda::kernels::{self, ChannelGradientParams, ChannelParams};
use crate::gemm::Activation;
use crate::ops::Site;
use crate::ops::gpu::{At, Fold, GpuKernel, Map};
use crate::tensor::Layout;

/// A site's first input, seen as a value for each channel in each of some rows.
struct Channels {
    sizes: [usize; 3],
    /// That of one value for each channel.
    layout: Layout,
}

impl Channels {
    fn of(site: &Site) -> Option<Self> {
        let (shape, count) = (site.inputs[0].shape(), site.inputs[0].layout.count());
        let mut per_channel = vec![1; shape.len() - 1];
        per_channel[0] = shape[1];
        (SCALE..=VARIANCE).all(|index| site.inputs[index].layout.is_row_major()).then(|| Self {
            sizes: [1, count / shape[1], shape[1]],
            layout: Layout::row_major(&per_channel),
        })
    }

    /// Adds the work of finding the factors and the shifts. With a momentum, the statistics are the
    /// measured outputs, and the running ones are written too.
    fn lines(&self, kernel: &mut GpuKernel, norm: BatchNorm, momentum: Option<f32>) -> [At; 2] {
        let (count, stored) = (self.sizes[2], BatchNorm::STATISTICS.map(At::Input));
        let (lines, statistics, running) = (
            [(); 2].map(|()| kernel.scratch(count)),
            momentum.map_or(stored, |_| MEASURED.map(At::Output)),
            momentum.map_or([At::Null; 2], |_| RUNNING.map(At::Output)),
        );
        kernel.launch((kernels::CHANNEL_LINES, count), move |io| ChannelParams {
            scale: io.inputs[SCALE],
            bias: io.inputs[BIAS],
            mean: io.at(statistics[0]),
            variance: io.at(statistics[1]),
            factors: io.at(lines[0]),
            shifts: io.at(lines[1]),
            old_mean: io.at(stored[0]),
            old_variance: io.at(stored[1]),
            new_mean: io.at(running[0]),
            new_variance: io.at(running[1]),
            count: count as u32,
            epsilon: norm.epsilon,
            momentum: momentum.unwrap_or(0.0),
        });
        lines
    }
}

pub fn clamp(bounds: Option<[f32; 2]>) -> Activation {
    bounds.map_or(Activation::Identity, |[low, high]| Activation::Clamp { low, high })
}

/// With a momentum it measures the input, which is then channels-last.
pub fn forward(
    site: &Site,
    norm: BatchNorm,
    momentum: Option<f32>,
    activation: Activation,
) -> Option<GpuKernel> {
    let channels = Channels::of(site)?;
    GpuKernel::of("cuda batch norm", |kernel| {
        if momentum.is_some() {
            let [mean, variance] = MEASURED.map(At::Output);
            let divisor = channels.sizes[1] as f32;
            let average = Fold { divisor, ..Fold::sum(At::Input(0), channels.sizes) };
            kernel.fold(average, mean);
            kernel.fold(Fold { kind: kernels::REDUCE_SQUARES, centres: mean, ..average }, variance);
        }
        let lines = channels.lines(kernel, norm, momentum).map(|at| (at, &channels.layout));
        let mut inputs = vec![(At::Input(0), site.inputs[0].layout), lines[0], lines[1]];
        inputs.extend(site.inputs.get(ADDEND).map(|addend| (At::Input(ADDEND), addend.layout)));
        let map = Map::new(kernels::MAP_LINE).then(activation);
        kernel.map(map, (At::Output(0), site.output), &inputs)
    })
}

/// All the large tensors have the first output's layout, which is channels-last.
pub fn backward(site: &Site, rule: NormGradient) -> Option<GpuKernel> {
    let channels = Channels::of(site)?;
    let (whole, small) = (|at| (at, site.output), |at| (at, &channels.layout));
    let (x, mean, [_, rows, count]) = (At::Input(0), At::Input(MEAN), channels.sizes);
    GpuKernel::of("cuda batch norm gradient", |kernel| {
        let [factors, shifts] = channels.lines(kernel, rule.stored, None);
        let (given, mut gradient) = (whole(At::Input(GRADIENT)), At::Input(GRADIENT));
        if rule.is_clamped_sum {
            gradient = At::Output(ADDEND);
            let slope = Map::slope(kernels::MAP_SLOPE, clamp(rule.clamp));
            kernel.map(slope, whole(gradient), &[whole(At::Input(RESULT)), given])?;
        } else if rule.clamp.is_some() {
            gradient = kernel.scratch(rows * count);
            let slope = Map::slope(kernels::MAP_SLOPE_OF_LINE, clamp(rule.clamp));
            kernel.map(
                slope,
                whole(gradient),
                &[whole(x), small(factors), small(shifts), given],
            )?;
        }
        let [weighted, slopes, constants] = [(); 3].map(|()| kernel.scratch(count));
        kernel.fold(Fold::sum(gradient, channels.sizes), At::Output(BIAS));
        let products = Fold { centres: mean, factors: gradient, ..Fold::sum(x, channels.sizes) };
        kernel.fold(products, weighted);
        kernel.launch((kernels::CHANNEL_GRADIENTS, count), move |io| ChannelGradientParams {
            factors: io.at(factors),
            variance: io.inputs[VARIANCE],
            plain: io.outputs[BIAS],
            weighted: io.at(weighted),
            of_scale: io.outputs[SCALE],
            of_mean: io.outputs[MEAN],
            of_variance: io.outputs[VARIANCE],
            slopes: io.at(slopes),
            constants: io.at(constants),
            count: count as u32,
            epsilon: rule.stored.epsilon,
            share: if rule.is_measured { 1.0 / rows as f32 } else { 0.0 },
        });
        let inputs = [
            whole(gradient),
            small(factors),
            whole(x),
            small(mean),
            small(slopes),
            small(constants),
        ];
        kernel.map(Map::new(kernels::MAP_NORM_GRADIENT), whole(At::Output(0)), &inputs)
    })
}
