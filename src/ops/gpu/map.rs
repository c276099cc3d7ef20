//! Work element by element, and copies.

use super::{At, GpuKernel};
use crate::device::cuda::kernels::{self, Divisor, MapParams};
use crate::device::cuda::{DevicePtr, Launch};
use crate::gemm::Activation;
use crate::ops::Site;
use crate::tensor::{DType, DeviceCopy, Layout, Walk};

const INPUTS: usize = kernels::MAP_INPUTS as usize;
/// The floats of a vector.
const LANES: usize = 4;

/// One of the `MAP_` functions, and then an activation.
#[derive(Clone, Copy)]
pub struct Map {
    pub function: i32,
    /// The one whose slope the function takes, if it does.
    pub differentiated: Activation,
    pub activation: Activation,
}

impl Map {
    pub const fn new(function: i32) -> Self {
        Self { function, differentiated: Activation::Identity, activation: Activation::Identity }
    }

    pub fn then(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    pub fn slope(function: i32, differentiated: Activation) -> Self {
        Self { differentiated, ..Self::new(function) }
    }

    /// The kernel that applies it to a site's first `count` inputs, if they are all `f32`.
    pub fn kernel(self, site: &Site, count: usize) -> Option<GpuKernel> {
        let inputs = (0..count).map(|index| {
            let input = site.inputs.get(index).filter(|input| input.dtype == DType::F32)?;
            Some((At::Input(index), input.layout))
        });
        let inputs = inputs.collect::<Option<Vec<_>>>()?;
        GpuKernel::of("cuda map", |kernel| kernel.map(self, (At::Output(0), site.output), &inputs))
    }
}

impl GpuKernel {
    /// The inputs are broadcast to the output's shape.
    pub fn map(&mut self, map: Map, output: (At, &Layout), inputs: &[(At, &Layout)]) -> Option<()> {
        self.map_at_offset(map, (output, 0), inputs)
    }

    fn map_at_offset(
        &mut self,
        map: Map,
        ((output, layout), byte_offset): ((At, &Layout), isize),
        inputs: &[(At, &Layout)],
    ) -> Option<()> {
        let nothing = Layout::row_major(&[]);
        let input = |index: usize| inputs.get(index).copied().unwrap_or((At::Null, &nothing));
        let layouts: [_; INPUTS + 1] =
            std::array::from_fn(|index| index.checked_sub(1).map_or(layout, |at| input(at).1));
        let mut axes = Vec::from_iter(Walk::new(layouts).axes().filter(|&(size, _)| size > 1));
        let (scalar, places) = (params(map, &axes)?, [0, 1, 2, 3, 4, 5].map(|at| input(at).0));
        let vector = join_lanes(&mut axes).and_then(|()| params(map, &axes));
        self.add(move |stream, io| {
            let output = DevicePtr(io.at(output).0.wrapping_add_signed(byte_offset as i64));
            let is_aligned = |address: DevicePtr| address.0.is_multiple_of(4 * LANES as u64);
            let fits = |params: &MapParams| {
                let mut inputs = params.inputs.iter().zip(places);
                is_aligned(output)
                    && inputs.all(|(input, at)| input.strides[0] == 0 || is_aligned(io.at(at)))
            };
            let (kernel, mut params) = match vector.filter(fits) {
                Some(vector) => (kernels::MAP_4, vector),
                None => (kernels::MAP_1, scalar),
            };
            params.output.data = output;
            params.inputs.iter_mut().zip(places).for_each(|(input, at)| input.data = io.at(at));
            let launch = Launch::for_items(stream.gpu(), params.count as usize);
            // SAFETY: the kernel touches only the layouts' elements.
            unsafe { stream.launch(kernel, launch, &params) }
        });
        Some(())
    }

    /// Copies or casts an input to some part of the first output, which starts `offset` elements in.
    pub fn copy_input(&mut self, site: &Site, index: usize, (part, offset): (&Layout, isize)) {
        let (input, dtype) = (site.inputs[index], site.outputs[0].dtype);
        self.takes_any_dtype = true;
        let byte_offset = offset * dtype.size() as isize;
        let (copy, target) = (Map::new(kernels::MAP_COPY), ((At::Output(0), part), byte_offset));
        let are_floats = (input.dtype, dtype) == (DType::F32, DType::F32);
        let source = (At::Input(index), input.layout);
        if !(are_floats && self.map_at_offset(copy, target, &[source]).is_some()) {
            let copy = DeviceCopy::new((dtype, part), (input.dtype, input.layout));
            self.add(move |stream, io| {
                let target = DevicePtr(io.outputs[0].0.wrapping_add_signed(byte_offset as i64));
                // SAFETY: `queue` demands addresses that are valid for these layouts.
                unsafe { copy.queue(stream, target, io.inputs[index]) }
            });
        }
        // The input of a concatenation may have been written into its place already.
        self.skip_last_if(move |io| {
            io.inputs[index].0 == io.outputs[0].0.wrapping_add_signed(byte_offset as i64)
        });
    }

    /// Rounds some floats to `f16` in the workspace, and says where they then are.
    pub(super) fn halved(&mut self, (source, layout): (At, Layout)) -> (At, Layout) {
        let (target, dense) =
            (self.scratch(layout.count().div_ceil(2)), Layout::row_major(&layout.shape));
        let copy = DeviceCopy::new((DType::F16, &dense), (DType::F32, &layout));
        // SAFETY: `queue` demands addresses that are valid for these layouts.
        self.add(move |stream, io| unsafe { copy.queue(stream, io.at(target), io.at(source)) });
        (target, dense)
    }

    /// The kernel that copies or casts a site's first input.
    pub fn copying(site: &Site) -> Option<Self> {
        Self::of("cuda copy", |kernel| {
            kernel.copy_input(site, 0, (site.output, 0));
            Some(())
        })
    }
}

type Axis = (usize, [isize; INPUTS + 1]);

fn params(map: Map, axes: &[Axis]) -> Option<MapParams> {
    let mut params = MapParams {
        count: axes.iter().map(|&(size, _)| size).product::<usize>() as u32,
        rank: axes.len() as i32,
        function: map.function,
        differentiated: map.differentiated.into(),
        activation: map.activation.into(),
        ..Default::default()
    };
    for (axis, (size, strides)) in axes.iter().enumerate() {
        *params.sizes.get_mut(axis)? = Divisor::new(*size);
        let operands = [&mut params.output].into_iter().chain(&mut params.inputs);
        operands.zip(strides).for_each(|(operand, &stride)| operand.strides[axis] = stride as i32);
    }
    Some(params)
}

/// Has the innermost axis count vectors, if every operand is then a vector or a single number.
fn join_lanes(axes: &mut [Axis]) -> Option<()> {
    let ((size, inner), outer) = axes.split_first_mut()?;
    let is_even = |operand: usize| outer.iter().all(|axis| axis.1[operand] % LANES as isize == 0);
    let fits = |operand: usize| inner[operand] == 0 || inner[operand] == 1 && is_even(operand);
    (size.is_multiple_of(LANES) && (0..=INPUTS).all(fits)).then_some(())?;
    (*size, *inner) = (*size / LANES, inner.map(|stride| stride * LANES as isize));
    Some(())
}
