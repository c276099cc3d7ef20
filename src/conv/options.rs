//! What a caller may ask of a plan, and the limits of each request.

use super::patches::Walk;
use super::{FilterShape, Operator, Sweep, winograd};
use crate::error::{Result, bail, ensure};
use crate::tensor::DType;

/// How a convolution is computed. All but Winograd do the same multiplications.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// The fastest that can take the problem.
    #[default]
    Auto,
    /// Derives every address from the indices. It takes any problem.
    Analytic,
    /// Steps from one address to the next. For fprop and dgrad, filters are at most 32x32.
    Optimized,
    /// Copies a whole pixel with each access. For fprop with one group of 1, 2, 4, 8 or 16 channels.
    FixedChannels,
    /// Reads a row of the filter at a time from a padded copy of the image. For one group.
    FewChannels,
    /// For as many groups as there are channels and filters.
    Depthwise,
    /// For fprop and dgrad of floats, with a 3x3 filter at stride 1 and no dilation.
    Winograd,
}

/// Which strides a dgrad plan must take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StrideSupport {
    /// Any.
    #[default]
    Strided,
    /// Only 1, so that the plan is a single pass. Another stride is refused.
    Unity,
}

/// Whether each sum is cut into slices. Either way, slices are added in a fixed order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SplitK {
    /// Parallel for wgrad where that is faster, or where slices are asked for, and else none.
    #[default]
    Auto,
    /// One slice.
    None,
    /// One thread sums the slices one after another, with no workspace for them.
    Serial,
    /// Slices are separate tasks, each with a copy of the result in the workspace.
    Parallel,
}

/// The order of the axes in the shapes of a plan's tensors. Their strides are free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AxisOrder {
    /// Channels last, with KRSC weights.
    #[default]
    Nhwc,
    /// Channels second, with KCRS weights, as in PyTorch.
    Nchw,
}

/// What a [`super::Plan`] computes, and how. Start from `default()` and set fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PlanOptions {
    /// By default, fprop.
    pub operator: Operator,
    /// By default, the fastest.
    pub algorithm: Algorithm,
    /// By default, any stride.
    pub stride_support: StrideSupport,
    /// By default, Tenon's choice.
    pub split_k: SplitK,
    /// By default, Tenon's choice. There are fewer if a sum has fewer terms.
    pub split_k_slices: Option<usize>,
    /// By default, NHWC.
    pub axis_order: AxisOrder,
    /// That of A and B: `F32`, `F16` or `BF16`. For fprop also `I8` or `U8`, with B always `I8`.
    pub dtype: DType,
    /// That of C and D. For floats, any of the three, and by default the same. For integers, `I32`
    /// by default, or `F32`, `I8` or `U8`.
    pub output_dtype: Option<DType>,
    /// The value of an integer A that stands for zero, as its padding does.
    pub input_zero_point: i32,
    /// The value of an 8-bit C and D that stands for zero.
    pub output_zero_point: i32,
    /// Whether [`Algorithm::Auto`] may choose Winograd, which by default it may.
    pub allow_winograd: bool,
    /// Whether each run will be given unpacked weights, so that packing counts in the choice.
    pub changing_weights: bool,
    /// Whether a GPU may round `F32` operands to tf32's 11 bits, and so use its tensor cores.
    pub allow_tf32: bool,
    /// Whether a GPU's plan times its likeliest kernels. Two plans may then round differently.
    pub autotune: bool,
    /// The rows and columns of the product that a GPU's block computes. By default, Tenon's choice.
    pub tile: Option<[usize; 2]>,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self {
            operator: Operator::Fprop,
            algorithm: Algorithm::Auto,
            stride_support: StrideSupport::Strided,
            split_k: SplitK::Auto,
            split_k_slices: None,
            axis_order: AxisOrder::Nhwc,
            dtype: DType::F32,
            output_dtype: None,
            input_zero_point: 0,
            output_zero_point: 0,
            allow_winograd: true,
            changing_weights: false,
            allow_tf32: false,
            autotune: false,
            tile: None,
        }
    }
}

impl PlanOptions {
    pub(super) fn is_integer(&self) -> bool {
        matches!(self.dtype, DType::I8 | DType::U8)
    }

    pub(super) fn result_dtype(&self) -> DType {
        self.output_dtype.unwrap_or(if self.is_integer() { DType::I32 } else { self.dtype })
    }

    /// Whether the caller insists on more than one slice.
    pub(super) fn asks_for_slices(&self) -> bool {
        self.split_k_slices
            .map_or(matches!(self.split_k, SplitK::Serial | SplitK::Parallel), |slices| slices > 1)
    }

    pub(super) fn check(&self, shape: FilterShape, sweep: &Sweep) -> Result<()> {
        self.check_dtypes()?;
        self.check_zero_points()?;
        self.check_algorithm(shape, sweep)?;
        let stride = sweep.windows.map(|window| window.stride);
        let needs_unity =
            self.operator == Operator::Dgrad && self.stride_support == StrideSupport::Unity;
        ensure!(
            !needs_unity || stride == [1, 1],
            Unsupported,
            "the stride is {stride:?}, but unity stride support takes only [1, 1]"
        );
        let slices = self.split_k_slices.unwrap_or(1);
        ensure!(slices > 0, InvalidArgument, "split_k_slices is 0; expected at least 1");
        ensure!(
            slices == 1 || self.split_k != SplitK::None,
            InvalidArgument,
            "split_k_slices is {slices}, but the split-K mode is none; use serial or parallel"
        );
        /// The most products of 255 and -128 whose sum fits an `i32`.
        const MAX_INTEGER_DEPTH: usize = (1 << 31) / (255 * 128);
        let depth = shape.taps() * shape.group_channels();
        ensure!(
            !self.is_integer() || depth <= MAX_INTEGER_DEPTH,
            Unsupported,
            "each filter has {depth} weights, so its int32 sum could overflow; expected at most {MAX_INTEGER_DEPTH}"
        );
        Ok(())
    }

    fn check_dtypes(&self) -> Result<()> {
        use DType::{BF16, F16, F32, I8, I32, U8};
        let (dtype, result, operator) = (self.dtype, self.result_dtype(), self.operator);
        let (results, expected): (&[DType], _) = match dtype {
            F32 | F16 | BF16 => (&[F32, F16, BF16], "float32, float16 or bfloat16"),
            I8 | U8 if operator == Operator::Fprop => {
                (&[I32, F32, I8, U8], "int32, float32, int8 or uint8")
            }
            I8 | U8 => bail!(
                Unsupported,
                "the dtype is {dtype}, which only fprop takes, not {}",
                operator.name()
            ),
            _ => bail!(
                Unsupported,
                "the dtype is {dtype}; expected float32, float16, bfloat16, int8 or uint8"
            ),
        };
        ensure!(
            results.contains(&result),
            Unsupported,
            "the output's dtype is {result}; with {dtype} inputs, expected {expected}"
        );
        Ok(())
    }

    fn check_zero_points(&self) -> Result<()> {
        for (name, value, dtype) in [
            ("input", self.input_zero_point, self.dtype),
            ("output", self.output_zero_point, self.result_dtype()),
        ] {
            let (fits, expected) = match dtype {
                DType::I8 => (i8::try_from(value).is_ok(), "-128 to 127"),
                DType::U8 => (u8::try_from(value).is_ok(), "0 to 255"),
                _ => (value == 0, "0"),
            };
            ensure!(
                fits,
                InvalidArgument,
                "{name}_zero_point is {value}; for {dtype}, expected {expected}"
            );
        }
        Ok(())
    }

    fn check_algorithm(&self, shape: FilterShape, sweep: &Sweep) -> Result<()> {
        let FilterShape { channels, filters, groups, size: [height, width] } = shape;
        let (operator, is_wgrad) = (self.operator.name(), self.operator == Operator::Wgrad);
        match self.algorithm {
            Algorithm::Auto | Algorithm::Analytic => {}
            Algorithm::Optimized => {
                let limit = Walk::MASK_BITS;
                ensure!(
                    is_wgrad || height.max(width) <= limit,
                    Unsupported,
                    "the filter is {height}x{width}, but optimized {operator} takes at most {limit}x{limit}"
                );
            }
            Algorithm::FixedChannels => {
                let counts = Walk::FIXED_CHANNELS;
                ensure!(
                    self.operator == Operator::Fprop,
                    Unsupported,
                    "fixed_channels is for fprop, not {operator}"
                );
                ensure!(
                    groups == 1,
                    Unsupported,
                    "there are {groups} groups, but fixed_channels takes only one"
                );
                ensure!(
                    counts.contains(&channels),
                    Unsupported,
                    "there are {channels} channels, but fixed_channels takes one of {counts:?}"
                );
            }
            Algorithm::FewChannels => ensure!(
                groups == 1,
                Unsupported,
                "there are {groups} groups, but few_channels takes only one"
            ),
            Algorithm::Depthwise => {
                ensure!(
                    [channels, filters] == [groups; 2],
                    Unsupported,
                    "there are {channels} channels, {filters} filters and {groups} groups, but depthwise needs all three equal"
                );
                ensure!(
                    is_wgrad || !self.asks_for_slices(),
                    Unsupported,
                    "depthwise {operator} has no split-K"
                );
            }
            Algorithm::Winograd => self.check_winograd(shape, sweep)?,
        }
        Ok(())
    }

    fn check_winograd(
        &self,
        FilterShape { size: [height, width], .. }: FilterShape,
        sweep: &Sweep,
    ) -> Result<()> {
        ensure!(
            self.allow_winograd,
            InvalidArgument,
            "the algorithm is winograd, but allow_winograd is off"
        );
        ensure!(
            self.operator != Operator::Wgrad,
            Unsupported,
            "winograd is for fprop and dgrad, not wgrad"
        );
        ensure!(!self.is_integer(), Unsupported, "winograd is for floats, not {}", self.dtype);
        ensure!(!self.asks_for_slices(), Unsupported, "winograd has no split-K");
        let (stride, dilation) =
            (sweep.windows.map(|w| w.stride), sweep.windows.map(|w| w.dilation));
        ensure!(
            winograd::fits(sweep),
            Unsupported,
            "the filter is {height}x{width} with stride {stride:?} and dilation {dilation:?}, but winograd takes only 3x3 with both 1"
        );
        Ok(())
    }
}
