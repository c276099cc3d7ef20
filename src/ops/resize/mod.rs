//! `Resize`, and the `Upsample` that it replaced. The output keeps the input's order in memory.

mod axis;
mod blend;
mod nearest;

use axis::{Axis, Filter, Rounding, Transform};

use super::gpu::{At, GpuKernel, Map, Taps};
use super::inputs::{checked_axes, ensure_f32};
use super::lists::room_for;
use super::operator::{Kernel, Operator, Placement, Site};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Inputs, TensorType, elementwise, image};
use crate::device::cuda::kernels;
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Layout, MAX_RANK, Tensor};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Resize", 1..=4, resize)
        .attributes(&[
            "antialias",
            "axes",
            "coordinate_transformation_mode",
            "cubic_coeff_a",
            "exclude_outside",
            "extrapolation_value",
            "keep_aspect_ratio_policy",
            "mode",
            "nearest_mode",
        ])
        .dtypes(Dtypes::Other("any for `nearest` with no crop; else float32, halves")),
    Definition::new("Upsample", 1..=2, upsample)
        .attributes(&["mode", "scales"])
        .dtypes(Dtypes::Other("any for `nearest`; else float32, halves")),
];

const ROI: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Mode {
    Nearest(Rounding),
    Blend(Filter),
}

/// What `sizes` means where it would change the proportions.
#[derive(Clone, Copy, Debug)]
enum Aspect {
    Stretch,
    NotLarger,
    NotSmaller,
}

#[derive(Debug)]
pub struct Resize {
    mode: Mode,
    transform: Transform,
    aspect: Aspect,
    axes: Option<Vec<i64>>,
    extrapolation: f32,
    /// Before opset 11 the scales are the second input, and before 9 an attribute.
    scales_input: usize,
    scales: Option<Vec<f32>>,
}

fn resize(spec: &NodeSpec) -> Built {
    // Opset 10 has only an input and its scales, a form that no later one allows.
    if spec.inputs.len() == 2 {
        return upsample(spec);
    }
    let attributes = spec.attributes;
    let aspects = [
        ("stretch", Aspect::Stretch),
        ("not_larger", Aspect::NotLarger),
        ("not_smaller", Aspect::NotSmaller),
    ];
    built(Resize {
        mode: mode(spec, attributes.choice("nearest_mode", Rounding::NAMES)?)?,
        transform: attributes.choice("coordinate_transformation_mode", Transform::NAMES)?,
        aspect: attributes.choice("keep_aspect_ratio_policy", &aspects)?,
        axes: attributes.ints("axes")?.map(<[i64]>::to_vec),
        extrapolation: attributes.float("extrapolation_value")?.unwrap_or(0.0),
        scales_input: SCALES,
        scales: None,
    })
}

fn upsample(spec: &NodeSpec) -> Built {
    let is_old = |name: &&String| matches!(name.as_str(), "mode" | "scales");
    if let Some(name) = spec.attributes.values.keys().find(|name| !is_old(name)) {
        bail!(InvalidArgument, "attribute {name} needs the scales as input 2 or sizes as input 3");
    }
    built(Resize {
        mode: mode(spec, Rounding::Early)?,
        transform: Transform::Asymmetric,
        aspect: Aspect::Stretch,
        axes: None,
        extrapolation: 0.0,
        scales_input: 1,
        scales: spec.attributes.floats("scales")?.map(<[f32]>::to_vec),
    })
}

fn mode(spec: &NodeSpec, rounding: Rounding) -> Result<Mode> {
    let attributes = spec.attributes;
    let linear = Filter {
        cubic: None,
        antialias: attributes.flag("antialias", false)?,
        excludes_outside: attributes.flag("exclude_outside", false)?,
    };
    let cubic = Some(attributes.float("cubic_coeff_a")?.unwrap_or(-0.75));
    let modes = [
        ("nearest", Mode::Nearest(rounding)),
        ("linear", Mode::Blend(linear)),
        ("cubic", Mode::Blend(Filter { cubic, ..linear })),
    ];
    let mode = attributes.choice("mode", &modes)?;
    let is_idle = linear.antialias && matches!(mode, Mode::Nearest(_));
    ensure!(!is_idle, InvalidArgument, "antialias needs the linear or the cubic mode");
    Ok(mode)
}

/// A list of floats that is known, unless it is left out or empty.
fn floats(inputs: &Inputs, index: usize, name: &str) -> Result<Option<Vec<f32>>> {
    let count = inputs.get(index).map_or(0, |input| input.layout.count());
    if count == 0 {
        return Ok(None);
    }
    ensure!(
        count <= 2 * MAX_RANK,
        InvalidArgument,
        "{name} has {count} values; expected at most two for each axis"
    );
    let convert = |tensor: &Tensor| match tensor.dtype() {
        DType::F32 => tensor.to_vec(),
        DType::F64 => Ok(tensor.to_vec::<f64>()?.into_iter().map(|x| x as f32).collect()),
        DType::F16 => Ok(tensor.to_vec::<half::f16>()?.into_iter().map(f32::from).collect()),
        other => bail!(InvalidArgument, "{name} is {other}; expected floats"),
    };
    inputs.known(index, name)?.map(convert).transpose()
}

impl Resize {
    /// Not ONNX's: fusion puts the other operand of a following `Add` here, and what scales it.
    pub const ADDEND: usize = 4;
    pub const ADDEND_FACTOR: usize = 5;

    /// How each of the input's axes is resized.
    fn axes(&self, inputs: &Inputs) -> Result<Vec<Axis>> {
        let shape = inputs[0].shape();
        let mut axes = Vec::from_iter(shape.iter().map(|&size| Axis::kept(size, self.transform)));
        let chosen = match &self.axes {
            Some(chosen) => checked_axes(chosen, shape.len())?,
            None => Vec::from_iter(0..shape.len()),
        };
        let count = chosen.len();
        let expect = |name: &str, given: usize, expected: usize| {
            ensure!(
                given == expected,
                InvalidArgument,
                "{name} has {given} values; expected {expected}"
            );
            Ok(())
        };
        if self.transform == Transform::Crop
            && let Some(roi) = floats(inputs, ROI, "roi")?
        {
            expect("roi", roi.len(), 2 * count)?;
            (0..count).for_each(|i| axes[chosen[i]].region = [roi[i], roi[count + i]]);
        }
        let scales = floats(inputs, self.scales_input, "scales")?.or_else(|| self.scales.clone());
        match (scales, inputs.ints(SIZES, "sizes")?.filter(|sizes| !sizes.is_empty())) {
            (Some(scales), None) => {
                expect("scales", scales.len(), count)?;
                let are_valid = scales.iter().all(|scale| scale.is_finite() && *scale > 0.0);
                ensure!(are_valid, InvalidArgument, "scales is {scales:?}; expected all above 0");
                chosen.iter().zip(scales).for_each(|(&axis, scale)| axes[axis].scale_by(scale));
            }
            (None, Some(sizes)) => {
                expect("sizes", sizes.len(), count)?;
                self.set_sizes(&mut axes, &chosen, &sizes)?;
            }
            _ => bail!(InvalidArgument, "exactly one of scales and sizes must be given"),
        }
        Ok(axes)
    }

    fn set_sizes(&self, axes: &mut [Axis], chosen: &[usize], sizes: &[i64]) -> Result<()> {
        for (&axis, &size) in chosen.iter().zip(sizes) {
            let input = axes[axis].input;
            let is_valid = size >= 0 && (input > 0 || size == 0);
            ensure!(is_valid, InvalidArgument, "axis {axis} cannot go from size {input} to {size}");
            axes[axis].stretch_to(size as usize);
        }
        let scales = chosen.iter().map(|&axis| axes[axis].scale);
        let common = match self.aspect {
            Aspect::Stretch => return Ok(()),
            Aspect::NotLarger => scales.fold(f32::INFINITY, f32::min),
            Aspect::NotSmaller => scales.fold(0.0, f32::max),
        };
        chosen.iter().for_each(|&axis| axes[axis].scale_to_nearest(common));
        Ok(())
    }

    /// What a GPU reads along an axis, unless an output blends more than two elements.
    fn taps(&self, axis: &Axis) -> Option<Taps> {
        let tap = |index| match self.mode {
            Mode::Nearest(rounding) => Some(([axis.nearest(index, rounding)?; 2], 0.0)),
            Mode::Blend(_) if !axis.changes() => Some(([index; 2], 0.0)),
            Mode::Blend(filter) => {
                let mut pair = [(0, 0.0); 2];
                let position = axis.position(index).filter(|_| filter.taps(axis) == pair.len())?;
                filter.fill(axis, position, &mut pair);
                Some((pair.map(|(index, _)| index as usize), pair[1].1))
            }
        };
        let mut taps = room_for(axis.output).ok()?;
        for index in 0..axis.output {
            taps.push(tap(index)?);
        }
        Some(taps)
    }

    fn output_layout(input: &Layout, shape: &[usize]) -> Layout {
        // An image of one pixel has no order of its own, and convolutions will read it next.
        match input.rank() > 2 && input.shape[1] > 1 && input.strides[1] == 1 {
            true => image::channels_last(shape),
            false => Layout::dense(shape, &input.order()),
        }
    }
}

impl Operator for Resize {
    fn deciding_inputs(&self) -> &'static [usize] {
        &[ROI, SCALES, SIZES]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        if matches!(self.mode, Mode::Blend(_)) || self.transform == Transform::Crop {
            ensure_f32(inputs[0].dtype)?;
        }
        let shape = Vec::from_iter(self.axes(inputs)?.iter().map(|axis| axis.output));
        TensorType::single(inputs[0].dtype, shape)
    }

    fn addend_input(&self) -> Option<usize> {
        matches!(self.mode, Mode::Nearest(_)).then_some(Self::ADDEND)
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        let layout = Self::output_layout(inputs[0].layout, &output.shape);
        (index >= Self::ADDEND
            && !matches!(elementwise::inner_stride(inputs[index].layout, &layout), 0 | 1))
        .then_some(layout)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(Self::output_layout(inputs[0].layout, &output.shape)))
    }

    fn can_write(&self, _: &Layout) -> bool {
        true
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == Self::ADDEND
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let is_plain = site.inputs[0].dtype == DType::F32 && self.transform != Transform::Crop;
        let axes = self.axes(site.inputs).ok().filter(|_| is_plain)?;
        let taps = axes.iter().map(|axis| self.taps(axis)).collect::<Option<Vec<_>>>()?;
        let output = (At::Output(0), site.output);
        GpuKernel::of("cuda resize", |kernel| {
            let operand = |index| Some((At::Input(index), site.inputs.get(index)?.layout));
            let Some(addend) = operand(Self::ADDEND) else {
                return kernel.resize(site, &taps, output);
            };
            // The output may be where the addend is.
            let dense = Layout::dense(&site.output.shape, &site.output.order());
            let resized = (kernel.scratch(dense.count()), &dense);
            kernel.resize(site, &taps, resized)?;
            match operand(Self::ADDEND_FACTOR) {
                Some(factor) => {
                    kernel.map(Map::new(kernels::MAP_LINE), output, &[addend, factor, resized])
                }
                None => kernel.map(Map::new(kernels::MAP_ADD), output, &[resized, addend]),
            }
        })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let axes = self.axes(site.inputs)?;
        match self.mode {
            Mode::Blend(filter) if axes.iter().any(Axis::changes) => {
                blend::kernel(site, &axes, filter, self.extrapolation)
            }
            Mode::Blend(_) => nearest::kernel(site, &axes, Rounding::Floor, self.extrapolation),
            Mode::Nearest(rounding) => nearest::kernel(site, &axes, rounding, self.extrapolation),
        }
    }
}
