//! Copies: to another dtype, or to another layout.

use std::slice;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::gpu::GpuKernel;
use super::gradient::{Backward, Gradients};
use super::operator::{Io, Kernel, Operator, Placement, Site, View};
use super::plain::{Plain, Work};
use super::scalar::ScalarKernel;
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Halves, Inputs, TensorType, elementwise};
use crate::error::{Result, ensure, error};
use crate::tensor::{DType, Element, Patch, StridedCopy, Walk, with_element};

// `saturate` and `round_mode` concern only 8-bit floats, which are refused as dtypes.
pub const DEFINITIONS: &[Definition] = &[
    Definition::new("BitCast", 1..=1, bit_cast).attributes(&["to"]).dtypes(Dtypes::Any),
    Definition::new("Cast", 1..=1, cast)
        .attributes(&["to", "saturate", "round_mode"])
        .dtypes(Dtypes::Any)
        .gradient("from float32 to itself"),
    Definition::new("CastLike", 2..=2, |_| built(Cast(None)))
        .attributes(&["saturate", "round_mode"])
        .dtypes(Dtypes::Any)
        .gradient("from float32 to itself"),
];

fn cast(spec: &NodeSpec) -> Built {
    built(Cast(Some(target(spec)?)))
}

fn target(spec: &NodeSpec) -> Result<DType> {
    dtype_attribute(spec, "to")?.ok_or_else(|| error!(InvalidArgument, "attribute to is missing"))
}

/// An attribute that is the number of one of ONNX's types, where 0 stands for none.
pub fn dtype_attribute(spec: &NodeSpec, name: &str) -> Result<Option<DType>> {
    let code = spec.attributes.int(name)?.filter(|&code| code != 0);
    code.map(|code| DType::from_onnx(code).map_err(|e| e.about(format_args!("attribute {name}"))))
        .transpose()
}

fn bit_cast(spec: &NodeSpec) -> Built {
    let dtype = target(spec)?;
    let rule = move |inputs: &Inputs| {
        let source = inputs[0].dtype;
        ensure!(
            source.size() == dtype.size(),
            InvalidArgument,
            "{source} and {dtype} differ in size"
        );
        Ok(Work::new(dtype, inputs[0].shape(), |run, _| {
            run.output(0).copy(0, &run.input(0), 0, run.input(0).count);
            Ok(())
        }))
    };
    Plain::new("copy", rule).built()
}

/// Converts to a dtype, or else to that of its second input.
#[derive(Debug)]
pub struct Cast(pub Option<DType>);

impl Cast {
    fn target(&self, inputs: &Inputs) -> DType {
        self.0.unwrap_or_else(|| inputs[1].dtype)
    }
}

impl Operator for Cast {
    fn halves(&self) -> Halves {
        Halves::Exact
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        TensorType::single(self.target(inputs), inputs[0].shape())
    }

    /// Only `f32` has gradients, so this is a cast that changes nothing.
    fn gradient(&self, backward: &mut Backward) -> Gradients {
        Ok(vec![Some(backward.gradient(0)?)])
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        if output.dtype == inputs[0].dtype {
            return Ok(Placement::Views(vec![View {
                layout: inputs[0].layout.clone(),
                offset: 0,
            }]));
        }
        Ok(Placement::Fresh(elementwise::output_layout(&inputs.first(), &output.shape)))
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        GpuKernel::copying(site)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (input, target) = (site.inputs[0], self.target(site.inputs));
        let site = &Site { inputs: &site.inputs.first(), ..*site };
        let convert: unsafe fn(Patch<2>, Io) = match (input.dtype, target) {
            (DType::F16, DType::F32) => |patch, io| {
                // SAFETY: the kernel vouches for the patch and the dtypes.
                unsafe { convert_rows::<f16, f32>(patch, io, <[f16]>::convert_to_f32_slice) }
            },
            (DType::F32, DType::F16) => |patch, io| {
                // SAFETY: as above.
                unsafe {
                    convert_rows::<f32, f16>(patch, io, |from, to| to.convert_from_f32_slice(from))
                }
            },
            (source, DType::F32) => with_element!(source, From => convert::<From, f32> as _),
            (DType::F32, _) => with_element!(target, To => convert::<f32, To> as _),
            (DType::I32, DType::I64) => convert::<i32, i64>,
            (DType::I64, DType::I32) => convert::<i64, i32>,
            // Code for each of the other pairs would add over 100 KB to the library.
            _ => return Ok(Box::new(ScalarKernel::new(site, target, |[x, ..]| Some(x)))),
        };
        Ok(Box::new(CastKernel { walk: Walk::new([site.output, input.layout]), convert }))
    }
}

struct CastKernel {
    walk: Walk<2>,
    convert: unsafe fn(Patch<2>, Io),
}

unsafe fn convert<From: Element, To: Element>(patch: Patch<2>, io: Io) {
    let (target, source) = (io.output::<To>(), io.input::<From>(0));
    // SAFETY: the caller vouches for the patch and the dtypes.
    patch.for_each(|[to, from]| unsafe {
        *target.offset(to) = To::from_scalar((*source.offset(from)).to_scalar())
    });
}

/// The same, with a function for whole rows that can use the processor's own conversions.
unsafe fn convert_rows<From: Element, To: Element>(
    patch: Patch<2>,
    io: Io,
    row: fn(&[From], &mut [To]),
) {
    // SAFETY: the caller vouches for the patch and the dtypes, and the output overlaps no input.
    unsafe {
        if patch.column_strides != [1, 1] {
            return convert::<From, To>(patch, io);
        }
        for [to, from] in (0..patch.rows).map(|index| patch.at(index, 0)) {
            row(
                slice::from_raw_parts(io.input::<From>(0).offset(from), patch.columns),
                slice::from_raw_parts_mut(io.output::<To>().offset(to), patch.columns),
            );
        }
    }
}

impl Kernel for CastKernel {
    fn name(&self) -> &'static str {
        "cast"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: patches lie within both tensors, and the function was chosen for their dtypes.
        self.walk.in_parallel(io.context.pool(), |patch| unsafe { (self.convert)(patch, io) })
    }
}

/// Moves a value into the layout that an operator or the caller needs.
#[derive(Debug)]
pub struct Relayout;

impl Operator for Relayout {
    fn halves(&self) -> Halves {
        Halves::Exact
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].tensor_type()])
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        GpuKernel::copying(site)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let input = site.inputs[0];
        Ok(Box::new(CopyKernel(StridedCopy::new(input.dtype, site.output, input.layout))))
    }
}

struct CopyKernel(StridedCopy);

impl Kernel for CopyKernel {
    fn name(&self) -> &'static str {
        "copy"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the caller vouches for both addresses.
        unsafe { self.0.run(io.context.pool(), io.output(), io.input(0)) }
    }
}
