//! The sizes of a convolution, and what follows from them for each operator.

use super::{FilterShape, Sweep, Window};
use crate::error::{Result, ensure};
use crate::tensor::element_count;

/// What is computed, from the activations `x`, the weights `w` and the output's gradient `dy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operator {
    /// The output `y`, from `x` and `w`.
    #[default]
    Fprop,
    /// The gradient `dx`, from `dy` and `w`.
    Dgrad,
    /// The gradient `dw`, from `dy` and `x`.
    Wgrad,
}

/// Which way round the filter lies on the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// As it is, which is what neural networks call convolution.
    #[default]
    CrossCorrelation,
    /// Flipped along both axes.
    Convolution,
}

/// A tensor's part in `D = alpha * conv(A, B) + beta * C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operand {
    /// `x` for fprop, and `dy` for both gradients.
    A,
    /// `x` for wgrad, and else `w`.
    B,
    /// The addend, and the result `D` too.
    C,
}

/// The sizes of a convolution. Start from `default()` and set fields. Pairs are the height and the
/// width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Problem {
    /// N, by default 1.
    pub batch: usize,
    /// H and W.
    pub input: [usize; 2],
    /// C, over all groups.
    pub channels: usize,
    /// K, over all groups.
    pub filters: usize,
    /// R and S.
    pub filter_size: [usize; 2],
    /// `[[top, bottom], [left, right]]`.
    pub padding: [[usize; 2]; 2],
    /// By default 1.
    pub stride: [usize; 2],
    /// By default 1.
    pub dilation: [usize; 2],
    /// By default 1. It must divide both the channels and the filters.
    pub groups: usize,
    /// By default, cross-correlation.
    pub mode: Mode,
    /// P and Q, in place of what the bottom and right padding would give. Whatever the filter then
    /// reaches outside the image is zero.
    pub output: Option<[usize; 2]>,
}

impl Default for Problem {
    fn default() -> Self {
        Self {
            batch: 1,
            input: [0; 2],
            channels: 0,
            filters: 0,
            filter_size: [0; 2],
            padding: [[0; 2]; 2],
            stride: [1; 2],
            dilation: [1; 2],
            groups: 1,
            mode: Mode::CrossCorrelation,
            output: None,
        }
    }
}

impl Operator {
    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fprop => "fprop",
            Self::Dgrad => "dgrad",
            Self::Wgrad => "wgrad",
        }
    }

    /// The name of the tensor that plays a part.
    pub(super) fn tensor_name(self, operand: Operand) -> &'static str {
        let names = match self {
            Self::Fprop => ["x", "w", "y"],
            Self::Dgrad => ["dy", "w", "dx"],
            Self::Wgrad => ["dy", "x", "dw"],
        };
        names[operand as usize]
    }
}

impl Problem {
    /// P and Q: those given, or else as many as fit, as in PyTorch and ONNX.
    pub fn output_size(&self) -> Result<[usize; 2]> {
        Ok(self.checked()?.1.output)
    }

    /// M, N and K of the matrix product that the operator amounts to. K, or for wgrad N, counts the
    /// channels of one group.
    pub fn gemm_size(&self, operator: Operator) -> Result<[usize; 3]> {
        let (shape, sweep) = self.checked()?;
        let patch = shape.taps() * shape.group_channels();
        Ok(match operator {
            Operator::Fprop => [sweep.pixels(), self.filters, patch],
            Operator::Dgrad => [
                self.batch * self.input[0] * self.input[1],
                self.channels,
                shape.taps() * shape.group_filters(),
            ],
            Operator::Wgrad => [self.filters, patch, sweep.pixels()],
        })
    }

    /// An operand's shape: NHWC, NPQK, or KRSC with the channels of one group.
    pub fn extent(&self, operator: Operator, operand: Operand) -> Result<[usize; 4]> {
        let [x, w, y] = self.extents(self.output_size()?);
        let extents = match operator {
            Operator::Fprop => [x, w, y],
            Operator::Dgrad => [y, w, x],
            Operator::Wgrad => [y, x, w],
        };
        Ok(extents[operand as usize])
    }

    /// How many elements an operand has.
    pub fn size(&self, operator: Operator, operand: Operand) -> Result<usize> {
        Ok(self.extent(operator, operand)?.iter().product())
    }

    /// The problem as kernels take it, if it is a possible one.
    pub(super) fn checked(&self) -> Result<(FilterShape, Sweep)> {
        let Self { batch, input, channels, filters, filter_size: size, groups, .. } = *self;
        for (name, count) in
            [("batch", batch), ("channels", channels), ("filters", filters), ("groups", groups)]
        {
            ensure!(count > 0, InvalidArgument, "{name} is 0; expected at least 1");
        }
        for (name, count) in [("channels", channels), ("filters", filters)] {
            ensure!(
                count.is_multiple_of(groups),
                InvalidArgument,
                "{count} {name} do not divide into {groups} groups"
            );
        }
        let [(down, height), (across, width)] = [self.axis(0, "height")?, self.axis(1, "width")?];
        for extent in self.extents([height, width]) {
            element_count(&extent)?;
        }
        let sweep = Sweep { batch, input, output: [height, width], windows: [down, across] };
        let shape = FilterShape { channels, filters, groups, size };
        // That would run for years, and below it no product of a kernel's sizes can overflow.
        ensure!(
            shape.flops(&sweep) < 1 << 60,
            InvalidArgument,
            "the problem is too large: it has 2^59 multiply-adds or more"
        );
        Ok((shape, sweep))
    }

    /// The window along an axis, and the output's size.
    fn axis(&self, axis: usize, side: &str) -> Result<(Window, usize)> {
        let within_limits = |name: &str, size: usize| {
            let limit = Window::LIMIT;
            ensure!(
                (1..=limit).contains(&size),
                InvalidArgument,
                "the {name}'s {side} is {size}; expected 1 to {limit}"
            );
            Ok(size)
        };
        let (input, size) = (
            within_limits("input", self.input[axis])?,
            within_limits("filter", self.filter_size[axis])?,
        );
        let window = Window {
            size,
            stride: self.stride[axis],
            dilation: self.dilation[axis],
            padding: self.padding[axis],
        };
        let output = window.check().and_then(|()| {
            self.output.map_or_else(|| window.output_size(input), |output| Ok(output[axis]))
        });
        Ok((
            window,
            within_limits(
                "output",
                output.map_err(|error| error.about(format_args!("along the {side}")))?,
            )?,
        ))
    }

    /// Those of `x`, `w` and `y`.
    fn extents(&self, [p, q]: [usize; 2]) -> [[usize; 4]; 3] {
        let Self { batch, input: [h, w], channels, filters, filter_size: [r, s], groups, .. } =
            *self;
        [[batch, h, w, channels], [filters, r, s, channels / groups], [batch, p, q, filters]]
    }
}
