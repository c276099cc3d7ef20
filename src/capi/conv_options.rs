//! Convolution options

use super::conv_problem::{self, TENON_CONV_OPERATOR_FPROP, tenon_conv_operator};
use super::dtype::{self, TENON_DTYPE_F32, TENON_DTYPE_UNKNOWN, tenon_dtype};
use super::sized::{self, Growable};
use crate::conv::{Algorithm, AxisOrder, PlanOptions, SplitK, StrideSupport};
use crate::error::{Result, bail};

/// How a plan walks its input. docs/convolution.md gives the limits of each.
pub type tenon_conv_algorithm = i32;
/// Whichever is expected to be the fastest.
pub const TENON_CONV_ALGORITHM_AUTO: tenon_conv_algorithm = 0;
pub const TENON_CONV_ALGORITHM_ANALYTIC: tenon_conv_algorithm = 1;
pub const TENON_CONV_ALGORITHM_OPTIMIZED: tenon_conv_algorithm = 2;
pub const TENON_CONV_ALGORITHM_FIXED_CHANNELS: tenon_conv_algorithm = 3;
pub const TENON_CONV_ALGORITHM_FEW_CHANNELS: tenon_conv_algorithm = 4;
pub const TENON_CONV_ALGORITHM_DEPTHWISE: tenon_conv_algorithm = 5;
/// It multiplies less than the others, and rounds more.
pub const TENON_CONV_ALGORITHM_WINOGRAD: tenon_conv_algorithm = 6;

/// Which strides a dgrad plan accepts.
pub type tenon_conv_stride_support = i32;
pub const TENON_CONV_STRIDE_SUPPORT_STRIDED: tenon_conv_stride_support = 0;
/// Only 1.
pub const TENON_CONV_STRIDE_SUPPORT_UNITY: tenon_conv_stride_support = 1;

/// Whether each sum is cut into slices. In every mode, a plan's results repeat bit for bit.
pub type tenon_conv_split_k = i32;
pub const TENON_CONV_SPLIT_K_AUTO: tenon_conv_split_k = 0;
pub const TENON_CONV_SPLIT_K_NONE: tenon_conv_split_k = 1;
/// The slices are summed one after another.
pub const TENON_CONV_SPLIT_K_SERIAL: tenon_conv_split_k = 2;
/// The slices are summed side by side in the workspace, and then added up.
pub const TENON_CONV_SPLIT_K_PARALLEL: tenon_conv_split_k = 3;

/// The order of the axes in a tensor's shape. Its strides say where the elements are.
pub type tenon_conv_layout = i32;
/// Filters are K, R, S, C/groups. This is the fastest order for elements to lie in.
pub const TENON_CONV_LAYOUT_NHWC: tenon_conv_layout = 0;
/// Filters are K, C/groups, R, S.
pub const TENON_CONV_LAYOUT_NCHW: tenon_conv_layout = 1;

/// What a plan computes, and how. The default is an NHWC fprop of float32, done as Tenon sees fit.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_conv_options {
    pub struct_size: usize,
    pub op: tenon_conv_operator,
    pub algorithm: tenon_conv_algorithm,
    pub stride_support: tenon_conv_stride_support,
    pub split_k: tenon_conv_split_k,
    /// The default, 0, lets Tenon choose. There are fewer if a sum has fewer terms.
    pub split_k_slices: usize,
    pub layout: tenon_conv_layout,
    /// That of A and B: F32, F16 or BF16, all summed in float32. For fprop it may also be I8 or U8,
    /// summed in int32, and B is then I8.
    pub dtype: tenon_dtype,
    /// That of C and D: any of the three float types for floats, and I32, F32, I8 or U8 for
    /// integers. The default, TENON_DTYPE_UNKNOWN, means `dtype` for floats and I32 for integers.
    pub output_dtype: tenon_dtype,
    /// The value that stands for zero in an integer A, and in an 8-bit C and D.
    pub input_zero_point: i32,
    pub output_zero_point: i32,
    /// 0 forbids Winograd. The default is 1.
    pub allow_winograd: i32,
    /// Not 0 if the weights will be packed anew for each run, so that the choice of an algorithm
    /// should count that work. The default is 0.
    pub changing_weights: i32,
    /// Not 0 lets a GPU round F32 operands to tf32, which has 11 bits of precision, and so use its
    /// tensor cores. The default is 0. The CPU never rounds them.
    pub allow_tf32: i32,
    /// For a GPU only. Not 0 has the plan time its likeliest kernels, on memory that it allocates
    /// for that. Two such plans for one problem may round differently. The default is 0.
    pub autotune: i32,
    /// Must stay 0.
    pub reserved: i32,
    /// For a GPU only: the part of the matrix product that one block computes. docs/cuda.md lists
    /// the sizes. The default, 0 for both, lets Tenon choose.
    pub tile_rows: usize,
    pub tile_columns: usize,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_conv_options {}

impl Default for tenon_conv_options {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            op: TENON_CONV_OPERATOR_FPROP,
            algorithm: TENON_CONV_ALGORITHM_AUTO,
            stride_support: TENON_CONV_STRIDE_SUPPORT_STRIDED,
            split_k: TENON_CONV_SPLIT_K_AUTO,
            split_k_slices: 0,
            layout: TENON_CONV_LAYOUT_NHWC,
            dtype: TENON_DTYPE_F32,
            output_dtype: TENON_DTYPE_UNKNOWN,
            input_zero_point: 0,
            output_zero_point: 0,
            allow_winograd: 1,
            changing_weights: 0,
            allow_tf32: 0,
            autotune: 0,
            reserved: 0,
            tile_rows: 0,
            tile_columns: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_options_init(
    options: *mut tenon_conv_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// The options that an argument stands for.
pub(super) unsafe fn read(options: *const tenon_conv_options) -> Result<PlanOptions> {
    // SAFETY: the caller vouches for the pointer.
    let given = unsafe { sized::read_optional(options, "options") }?.unwrap_or_default();
    sized::ensure_unreserved(given.reserved, "options")?;
    Ok(PlanOptions {
        operator: conv_problem::operator(given.op)?,
        algorithm: algorithm(given.algorithm)?,
        stride_support: stride_support(given.stride_support)?,
        split_k: split_k(given.split_k)?,
        split_k_slices: Some(given.split_k_slices).filter(|&slices| slices != 0),
        axis_order: axis_order(given.layout)?,
        dtype: dtype::dtype(given.dtype)?,
        output_dtype: dtype::optional(given.output_dtype).map_err(|e| e.about("output_dtype"))?,
        input_zero_point: given.input_zero_point,
        output_zero_point: given.output_zero_point,
        allow_winograd: given.allow_winograd != 0,
        changing_weights: given.changing_weights != 0,
        allow_tf32: given.allow_tf32 != 0,
        autotune: given.autotune != 0,
        tile: Some([given.tile_rows, given.tile_columns]).filter(|&tile| tile != [0, 0]),
    })
}

fn algorithm(code: tenon_conv_algorithm) -> Result<Algorithm> {
    Ok(match code {
        TENON_CONV_ALGORITHM_AUTO => Algorithm::Auto,
        TENON_CONV_ALGORITHM_ANALYTIC => Algorithm::Analytic,
        TENON_CONV_ALGORITHM_OPTIMIZED => Algorithm::Optimized,
        TENON_CONV_ALGORITHM_FIXED_CHANNELS => Algorithm::FixedChannels,
        TENON_CONV_ALGORITHM_FEW_CHANNELS => Algorithm::FewChannels,
        TENON_CONV_ALGORITHM_DEPTHWISE => Algorithm::Depthwise,
        TENON_CONV_ALGORITHM_WINOGRAD => Algorithm::Winograd,
        _ => {
            bail!(InvalidArgument, "algorithm is {code}; expected a TENON_CONV_ALGORITHM_ constant")
        }
    })
}

pub(super) fn algorithm_code(algorithm: Algorithm) -> tenon_conv_algorithm {
    match algorithm {
        Algorithm::Auto => TENON_CONV_ALGORITHM_AUTO,
        Algorithm::Analytic => TENON_CONV_ALGORITHM_ANALYTIC,
        Algorithm::Optimized => TENON_CONV_ALGORITHM_OPTIMIZED,
        Algorithm::FixedChannels => TENON_CONV_ALGORITHM_FIXED_CHANNELS,
        Algorithm::FewChannels => TENON_CONV_ALGORITHM_FEW_CHANNELS,
        Algorithm::Depthwise => TENON_CONV_ALGORITHM_DEPTHWISE,
        Algorithm::Winograd => TENON_CONV_ALGORITHM_WINOGRAD,
    }
}

fn stride_support(code: tenon_conv_stride_support) -> Result<StrideSupport> {
    Ok(match code {
        TENON_CONV_STRIDE_SUPPORT_STRIDED => StrideSupport::Strided,
        TENON_CONV_STRIDE_SUPPORT_UNITY => StrideSupport::Unity,
        _ => bail!(
            InvalidArgument,
            "stride_support is {code}; expected a TENON_CONV_STRIDE_SUPPORT_ constant"
        ),
    })
}

fn split_k(code: tenon_conv_split_k) -> Result<SplitK> {
    Ok(match code {
        TENON_CONV_SPLIT_K_AUTO => SplitK::Auto,
        TENON_CONV_SPLIT_K_NONE => SplitK::None,
        TENON_CONV_SPLIT_K_SERIAL => SplitK::Serial,
        TENON_CONV_SPLIT_K_PARALLEL => SplitK::Parallel,
        _ => bail!(InvalidArgument, "split_k is {code}; expected a TENON_CONV_SPLIT_K_ constant"),
    })
}

pub(super) fn split_k_code(split_k: SplitK) -> tenon_conv_split_k {
    match split_k {
        SplitK::Auto => TENON_CONV_SPLIT_K_AUTO,
        SplitK::None => TENON_CONV_SPLIT_K_NONE,
        SplitK::Serial => TENON_CONV_SPLIT_K_SERIAL,
        SplitK::Parallel => TENON_CONV_SPLIT_K_PARALLEL,
    }
}

fn axis_order(code: tenon_conv_layout) -> Result<AxisOrder> {
    Ok(match code {
        TENON_CONV_LAYOUT_NHWC => AxisOrder::Nhwc,
        TENON_CONV_LAYOUT_NCHW => AxisOrder::Nchw,
        _ => bail!(InvalidArgument, "layout is {code}; expected a TENON_CONV_LAYOUT_ constant"),
    })
}
