//! How the rows and columns of a product lie in C and D.

use super::geometry::Geometry;
use super::parameters::CHUNK_BYTES;
use super::{Operands, Values, View};
use crate::conv::{Operator, PlanOptions};
use crate::device::cuda::kernels::{ConvMatrix, ConvOutput, ConvVector, Divisor};
use crate::tensor::DType;

/// A pitch that no column reaches.
const ENDLESS: usize = 1 << 31;
/// Below this many columns, most of a warp that ran along them would be idle.
const FEW_COLUMNS: usize = 16;

#[derive(Debug)]
pub struct Target {
    /// All that is known before a launch.
    known: ConvOutput,
    /// For each digit of a row and of a column, the axis of D that it counts along, if any.
    row_axes: [Option<usize>; 3],
    column_axes: [Option<usize>; 3],
    /// The axis that groups lie along, and the size of each.
    group: (usize, usize),
    dtype: DType,
}

impl Target {
    pub fn new(geometry: &Geometry, options: &PlanOptions) -> Self {
        let Geometry { shape, columns, outer_rows, .. } = *geometry;
        let mut target = Self {
            known: ConvOutput {
                outer_rows: outer_rows as u32,
                column_pitches: [Divisor::new(ENDLESS); 2],
                column_limits: [1, 1, columns as u32],
                groups: geometry.groups as u32,
                most_rows: geometry.largest()[0] as u32,
                quads: geometry.quads() as u32,
                group_channels: columns as u32,
                dtype: options.result_dtype() as i32,
                zero_point: options.output_zero_point,
                ..ConvOutput::default()
            },
            row_axes: [Some(0), Some(1), Some(2)],
            column_axes: [None, None, Some(3)],
            group: (3, columns),
            dtype: options.result_dtype(),
        };
        if geometry.operator == Operator::Wgrad && geometry.is_depthwise() {
            target.column_axes[2] = Some(0);
        } else if geometry.operator == Operator::Wgrad {
            let (x, channels) = (geometry.image(), shape.group_channels());
            let padded = x.chunks() * CHUNK_BYTES / x.element_bytes;
            let pitches =
                [columns / shape.size[0], if x.unrolled.is_some() { channels } else { padded }];
            target.known.column_pitches = pitches.map(Divisor::new);
            target.known.column_limits = [shape.size[0], shape.size[1], channels].map(|n| n as u32);
            target.known.group_channels = 0;
            (target.column_axes, target.group) = ([Some(1), Some(2), Some(3)], (0, outer_rows));
        }
        target
    }

    /// All but the phases, the slices and what lies in the workspace.
    pub fn output(&self, operands: &Operands) -> ConvOutput {
        let (d, c) = (self.matrix(&operands.d), operands.c.map(|c| self.matrix(&c)));
        let channels = self.known.column_limits[2] as usize;
        // An i32 result is computed in f64, an element at a time.
        let has_whole_quads = channels.is_multiple_of(4)
            && self.dtype != DType::I32
            && self.has_aligned_quads(&d)
            && c.is_none_or(|c| self.has_aligned_quads(&c));
        let is_along_columns = d.column_strides[2] == self.dtype.size() as i64;
        let mut bias = vector(operands.bias);
        if self.column_axes[2] != Some(3) {
            // The bias lies along D's last axis, which for depthwise weights has one element.
            bias.stride = 0;
        }
        ConvOutput {
            d,
            c: c.unwrap_or_default(),
            bias,
            scales: vector(operands.scales),
            has_whole_quads,
            prefers_rows: !is_along_columns || self.known.quads as usize * 4 < FEW_COLUMNS,
            alpha: operands.alpha,
            beta: operands.beta,
            activation: operands.activation.into(),
            ..self.known
        }
    }

    fn matrix(&self, view: &View) -> ConvMatrix {
        let stride =
            |axis: usize| (view.strides[axis] as i64).wrapping_mul(self.dtype.size() as i64);
        let strides = |axes: [Option<usize>; 3]| axes.map(|axis| axis.map_or(0, stride));
        let (axis, size) = self.group;
        ConvMatrix {
            data: view.address,
            row_strides: strides(self.row_axes),
            column_strides: strides(self.column_axes),
            group_stride: stride(axis).wrapping_mul(size as i64),
        }
    }

    fn has_aligned_quads(&self, matrix: &ConvMatrix) -> bool {
        let ([outer, middle, inner], size) = (matrix.column_strides, self.dtype.size() as i64);
        let others = [outer, middle, matrix.group_stride, matrix.data.0 as i64];
        inner == size
            && matrix.row_strides.iter().chain(&others).all(|bytes| bytes % (4 * size) == 0)
    }
}

fn vector(values: Option<Values>) -> ConvVector {
    values.map_or_else(ConvVector::default, |Values { address, stride, dtype }| ConvVector {
        data: address,
        stride: (stride as i64).wrapping_mul(dtype.size() as i64),
        dtype: dtype as i32,
    })
}
