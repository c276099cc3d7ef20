//! Pooling and resizing.

use super::{At, GpuKernel, as_images};
use crate::conv::Sweep;
use crate::device::cuda::kernels::{self, Divisor, PoolAxis, PoolImages, PoolParams};
use crate::device::cuda::kernels::{ResizeAxis, ResizeParams};
use crate::ops::Site;
use crate::ops::pool::Mode;
use crate::tensor::{Layout, Tensor};

/// For each index along an axis of the output, two of the input's, and the second one's weight.
pub type Taps = Vec<([usize; 2], f32)>;

impl GpuKernel {
    pub fn pooling(site: &Site, mode: Mode, sweep: &Sweep) -> Option<Self> {
        let params =
            PoolParams { input: images(site.inputs[0].layout), ..pool(site, mode, sweep)? };
        Self::of("cuda pool", |kernel| {
            kernel.launch((kernels::POOL_WINDOWS, site.output.count()), move |io| {
                let mut params = params;
                (params.result.data, params.input.data) = (io.outputs[0], io.inputs[0]);
                params
            });
            Some(())
        })
    }

    /// The site's inputs are the output's gradient, and for a maximum, the input.
    pub fn pooling_gradient(site: &Site, mode: Mode, sweep: &Sweep) -> Option<Self> {
        let params = PoolParams {
            gradient: images(site.inputs[0].layout),
            input: site.inputs.get(1).map(|input| images(input.layout)).unwrap_or_default(),
            ..pool(site, mode, sweep)?
        };
        Self::of("cuda pool gradient", |kernel| {
            kernel.launch((kernels::POOL_GRADIENT, site.output.count()), move |io| {
                let mut params = params;
                (params.result.data, params.gradient.data) = (io.outputs[0], io.inputs[0]);
                params.input.data = io.at(At::Input(1));
                params
            });
            Some(())
        })
    }

    /// Resizes a site's first input to a tensor of `layout`. At most two axes may blend.
    pub fn resize(
        &mut self,
        site: &Site,
        taps: &[Taps],
        (target, layout): (At, &Layout),
    ) -> Option<()> {
        let (mut params, mut table) = (ResizeParams::default(), Vec::<u32>::new());
        (params.blended, params.count) = ([-1; 2], layout.count() as u32);
        for (place, axis) in layout.order().into_iter().rev().enumerate() {
            *params.axes.get_mut(place)? = ResizeAxis {
                size: Divisor::new(layout.shape[axis]),
                output_stride: layout.strides[axis] as i32,
                first_tap: (table.len() / 3) as u32,
            };
            if taps[axis].iter().any(|tap| tap.1 != 0.0) {
                *params.blended.iter_mut().find(|blended| **blended < 0)? = place as i32;
            }
            let offset =
                |index: usize| (index as isize * site.inputs[0].layout.strides[axis]) as u32;
            let words = |&([near, far], weight): &([usize; 2], f32)| {
                [offset(near), offset(far), weight.to_bits()]
            };
            table.try_reserve_exact(3 * taps[axis].len()).ok()?;
            table.extend(taps[axis].iter().flat_map(words));
            params.rank += 1;
        }
        self.table = Some(Tensor::from_vec(&[table.len()], table).ok()?);
        self.launch((kernels::RESIZE_SAMPLES, layout.count()), move |io| {
            let mut params = params;
            (params.output, params.input, params.taps) =
                (io.at(target), io.inputs[0], io.at(At::Table));
            params
        });
        Some(())
    }
}

fn images(layout: &Layout) -> PoolImages {
    let strides = as_images(layout).strides;
    PoolImages { strides: [0, 1, 2, 3].map(|axis| strides[axis] as i32), ..Default::default() }
}

fn pool(site: &Site, mode: Mode, sweep: &Sweep) -> Option<PoolParams> {
    /// A thread goes through all of a window's taps, and adds positions in 32 bits.
    const MOST_REACH: usize = 1 << 16;
    let axis = |axis: usize| {
        let (window, input) = (sweep.windows[axis], sweep.input[axis]);
        let [before, after] = window.padding;
        let reach = window.extent() + window.stride + before + after;
        (reach < MOST_REACH && input < 1 << 30).then(|| PoolAxis {
            input: input as i32,
            output: sweep.output[axis] as i32,
            taps: window.size as i32,
            stride: window.stride as i32,
            dilation: window.dilation as i32,
            padding: before as i32,
            counted: match mode {
                Mode::Average { counts_padding: true } => {
                    [-(before as i32), (input + after) as i32]
                }
                _ => [0, input as i32],
            },
        })
    };
    let shape = as_images(site.output).shape;
    Some(PoolParams {
        result: images(site.output),
        axes: [axis(0)?, axis(1)?],
        sizes: [1, 2, 3].map(|axis| Divisor::new(shape[axis])),
        count: site.output.count() as u32,
        is_maximum: matches!(mode, Mode::Maximum),
        ..Default::default()
    })
}
