//! Element by element: from floats to bytes and back, and the sum or product of two tensors of bytes.

use super::{Coding, ensure_dtype};
use crate::conv::quantized::Addition;
use crate::device::cpu::simd::bytes::{ByteRange, load_floats};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::Result;
use crate::ops::elementwise::{output_layout, required_for_rows, required_for_vectors};
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::{Arithmetic, Inputs, TensorType};
use crate::tensor::{DType, Layout, Patch, Walk};

#[derive(Clone, Copy, Debug)]
pub enum ByteMap {
    Quantize(Coding),
    Dequantize(Coding),
    /// Each operand less its zero point, then with its factor, and then combined.
    Pair {
        zeros: [u8; 2],
        factors: [f32; 2],
        multiplies: bool,
        range: ByteRange,
    },
}

impl ByteMap {
    /// For arithmetic whose operands and then result have these codings.
    pub fn pair(
        arithmetic: Arithmetic,
        [a, b, result]: [Coding; 3],
        range: ByteRange,
    ) -> Option<Self> {
        let factors = match arithmetic {
            Arithmetic::Add => [a.scale / result.scale, b.scale / result.scale],
            Arithmetic::Sub => [a.scale / result.scale, -b.scale / result.scale],
            Arithmetic::Mul => [a.scale * b.scale / result.scale, 1.0],
            _ => return None,
        };
        let pair = Self::Pair {
            zeros: [a.zero, b.zero],
            factors,
            multiplies: arithmetic == Arithmetic::Mul,
            range,
        };
        // Terms that overflowed could cancel to NaN.
        factors.iter().all(|factor| (factor * 256.0).is_finite()).then_some(pair)
    }

    /// If it is a sum, one operand's zero point, and the sum as a layer does it for that operand.
    pub fn as_addition(self, own: usize) -> Option<(u8, Addition)> {
        let Self::Pair { zeros, factors, multiplies: false, range } = self else { return None };
        let offset = -f32::from(zeros[1 - own]) * factors[1 - own];
        Some((zeros[own], Addition { factors: [factors[own], factors[1 - own]], offset, range }))
    }
}

impl Operator for ByteMap {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        if !matches!(self, Self::Quantize(_)) {
            inputs.present().try_for_each(|input| ensure_dtype(input, DType::U8))?;
        }
        let dtype = if matches!(self, Self::Dequantize(_)) { DType::F32 } else { DType::U8 };
        TensorType::single(dtype, inputs.broadcast_shape()?)
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        if matches!(self, Self::Pair { .. }) {
            return required_for_vectors(inputs, index, &output.shape);
        }
        required_for_rows(inputs, &output.shape)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(output_layout(inputs, &output.shape)))
    }

    fn can_overwrite(&self, _: usize) -> bool {
        matches!(self, Self::Pair { .. })
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (first, second) = (site.inputs[0], site.inputs.get(1).unwrap_or(site.inputs[0]));
        Ok(Box::new(MapKernel {
            map: *self,
            walk: Walk::new([site.output, first.layout, second.layout]),
        }))
    }
}

struct MapKernel {
    map: ByteMap,
    walk: Walk<3>,
}

impl Kernel for MapKernel {
    fn name(&self) -> &'static str {
        "bytes"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the caller vouches for the tensors, and patches do not overlap.
        self.walk.in_parallel(io.context.pool(), |patch| unsafe {
            io.context.cpu().run(MapPatch { map: self.map, io, patch })
        })
    }
}

struct MapPatch<'a> {
    map: ByteMap,
    io: Io<'a>,
    patch: Patch<3>,
}

impl Routine for MapPatch<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let Self { map, io, patch } = self;
        let (output, first, second) =
            (io.output::<u8>(), io.inputs[0], io.inputs[io.inputs.len() - 1]);
        for row in 0..patch.rows {
            for column in (0..patch.columns).step_by(S::LANES) {
                let ([to, a, b], left) = (patch.at(row, column), patch.columns - column);
                // SAFETY: no access goes beyond the row's elements, or its one if it is broadcast.
                unsafe {
                    let (values, range) = match map {
                        ByteMap::Quantize(Coding { scale, zero }) => (
                            simd.load_up_to(first.cast::<f32>().offset(a), left)
                                / simd.splat(scale),
                            ByteRange::whole(zero),
                        ),
                        ByteMap::Dequantize(Coding { scale, zero }) => {
                            let values = centred(simd, first.offset(a), Some(left), zero)
                                * simd.splat(scale);
                            values.store_up_to(output.cast::<f32>().offset(to), left);
                            continue;
                        }
                        ByteMap::Pair { zeros, factors, multiplies, range } => {
                            let count =
                                |input: usize| (patch.column_strides[input] != 0).then_some(left);
                            let a = centred(simd, first.offset(a), count(1), zeros[0]);
                            let b = centred(simd, second.offset(b), count(2), zeros[1]);
                            let factor = simd.splat(factors[0]);
                            (
                                if multiplies {
                                    a * b * factor
                                } else {
                                    a.mul_add(factor, b * simd.splat(factors[1]))
                                },
                                range,
                            )
                        }
                    };
                    range.store(simd, [values], output.offset(to), left.min(S::LANES));
                }
            }
        }
    }
}

/// Up to `count` bytes less their zero point, or without a count, one in every lane.
#[inline(always)]
unsafe fn centred<S: Simd>(
    simd: S,
    source: *const u8,
    count: Option<usize>,
    zero: u8,
) -> S::Vector {
    // SAFETY: the caller vouches for those bytes.
    let values = unsafe {
        match count {
            Some(count) => load_floats(simd, source, count),
            None => simd.splat(f32::from(*source)),
        }
    };
    values - simd.splat(zero.into())
}
