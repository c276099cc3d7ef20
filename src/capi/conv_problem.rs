//! Convolution problems
//!
//! An image x of N x H x W x C and a filter w of K x R x S x C/groups give an output y of
//! N x P x Q x K. Each operator is a matrix product that takes A and B, and gives a D shaped as C:
//!
//! | Operator | A  | B | C and D |
//! |----------|----|---|---------|
//! | fprop    | x  | w | y       |
//! | dgrad    | dy | w | dx      |
//! | wgrad    | dy | x | dw      |

use super::auto::WIDE_AUTO;
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use crate::conv::{Mode, Operand, Operator, Problem};
use crate::error::{Result, bail, error};

/// What is computed: the output, or the gradient of the image or of the filter.
pub type tenon_conv_operator = i32;
pub const TENON_CONV_OPERATOR_FPROP: tenon_conv_operator = 0;
pub const TENON_CONV_OPERATOR_DGRAD: tenon_conv_operator = 1;
pub const TENON_CONV_OPERATOR_WGRAD: tenon_conv_operator = 2;

/// One of an operator's tensors. D is always like C.
pub type tenon_conv_operand = i32;
pub const TENON_CONV_OPERAND_A: tenon_conv_operand = 0;
pub const TENON_CONV_OPERAND_B: tenon_conv_operand = 1;
pub const TENON_CONV_OPERAND_C: tenon_conv_operand = 2;

/// Which way round the filter lies.
pub type tenon_conv_mode = i32;
/// As in PyTorch and ONNX.
pub const TENON_CONV_MODE_CROSS_CORRELATION: tenon_conv_mode = 0;
/// With the filter flipped in both axes.
pub const TENON_CONV_MODE_CONVOLUTION: tenon_conv_mode = 1;

/// The sizes of a 2-D convolution, which all three operators share. By default the batch, strides,
/// dilations and groups are 1, and there is no padding.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_conv_problem {
    pub struct_size: usize,
    /// N, H, W and C.
    pub batch: i64,
    pub height: i64,
    pub width: i64,
    pub channels: i64,
    /// K, R and S.
    pub filters: i64,
    pub filter_height: i64,
    pub filter_width: i64,
    pub pad_top: i64,
    pub pad_bottom: i64,
    pub pad_left: i64,
    pub pad_right: i64,
    pub stride_height: i64,
    pub stride_width: i64,
    pub dilation_height: i64,
    pub dilation_width: i64,
    /// It must divide both `channels` and `filters`.
    pub groups: i64,
    /// P and Q. By default both are TENON_AUTO, for the sizes that PyTorch and ONNX give. If
    /// you set them, whatever lies past the image counts as zero.
    pub output_height: i64,
    pub output_width: i64,
    pub mode: tenon_conv_mode,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_conv_problem {}

impl Default for tenon_conv_problem {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            batch: 1,
            height: 0,
            width: 0,
            channels: 0,
            filters: 0,
            filter_height: 0,
            filter_width: 0,
            pad_top: 0,
            pad_bottom: 0,
            pad_left: 0,
            pad_right: 0,
            stride_height: 1,
            stride_width: 1,
            dilation_height: 1,
            dilation_width: 1,
            groups: 1,
            output_height: WIDE_AUTO,
            output_width: WIDE_AUTO,
            mode: TENON_CONV_MODE_CROSS_CORRELATION,
            reserved: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_problem_init(
    problem: *mut tenon_conv_problem,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(problem, struct_size) }
}

/// Fills an array of 2 with P and Q. Like every call that takes a problem, it refuses one that is
/// empty, inconsistent or too large.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_problem_output_size(
    problem: *const tenon_conv_problem,
    out_sizes: *mut i64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (problem, out) = unsafe { (read(problem)?, ffi::out(out_sizes.cast(), "out_sizes")?) };
        out.set(signed(problem.output_size()?));
        Ok(())
    })
}

/// Fills an array of 3 with the M, N and K of an operator's matrix product. K, or for wgrad N,
/// counts the channels of one group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_problem_gemm_size(
    problem: *const tenon_conv_problem,
    op: tenon_conv_operator,
    out_sizes: *mut i64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (problem, out) = unsafe { (read(problem)?, ffi::out(out_sizes.cast(), "out_sizes")?) };
        out.set(signed(problem.gemm_size(operator(op)?)?));
        Ok(())
    })
}

/// Fills an array of 4 with an operand's shape, channels last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_problem_extent(
    problem: *const tenon_conv_problem,
    op: tenon_conv_operator,
    operand: tenon_conv_operand,
    out_sizes: *mut i64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (problem, out) = unsafe { (read(problem)?, ffi::out(out_sizes.cast(), "out_sizes")?) };
        out.set(signed(problem.extent(operator(op)?, self::operand(operand)?)?));
        Ok(())
    })
}

/// Counts an operand's elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_conv_problem_element_count(
    problem: *const tenon_conv_problem,
    op: tenon_conv_operator,
    operand: tenon_conv_operand,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (problem, out) = unsafe { (read(problem)?, ffi::out(out_count, "out_count")?) };
        out.set(problem.size(operator(op)?, self::operand(operand)?)?);
        Ok(())
    })
}

/// The problem that an argument describes. Only its signs and codes have been checked.
pub(super) unsafe fn read(problem: *const tenon_conv_problem) -> Result<Problem> {
    // SAFETY: the caller vouches for the pointer.
    let given = unsafe { sized::read(problem, "problem") }?;
    sized::ensure_unreserved(given.reserved, "problem")?;
    macro_rules! size {
        ($field:ident) => {
            unsigned(given.$field, stringify!($field))?
        };
    }
    let output = match [given.output_height, given.output_width] {
        [WIDE_AUTO, WIDE_AUTO] => None,
        _ => Some([size!(output_height), size!(output_width)]),
    };
    Ok(Problem {
        batch: size!(batch),
        input: [size!(height), size!(width)],
        channels: size!(channels),
        filters: size!(filters),
        filter_size: [size!(filter_height), size!(filter_width)],
        padding: [[size!(pad_top), size!(pad_bottom)], [size!(pad_left), size!(pad_right)]],
        stride: [size!(stride_height), size!(stride_width)],
        dilation: [size!(dilation_height), size!(dilation_width)],
        groups: size!(groups),
        mode: mode(given.mode)?,
        output,
    })
}

fn unsigned(size: i64, name: &str) -> Result<usize> {
    usize::try_from(size)
        .map_err(|_| error!(InvalidArgument, "{name} is {size}; expected no negative size"))
}

/// Sizes of a checked problem, which are far below the limit of either type.
pub(super) fn signed<const N: usize>(sizes: [usize; N]) -> [i64; N] {
    sizes.map(|size| size as i64)
}

pub(super) fn operator(code: tenon_conv_operator) -> Result<Operator> {
    Ok(match code {
        TENON_CONV_OPERATOR_FPROP => Operator::Fprop,
        TENON_CONV_OPERATOR_DGRAD => Operator::Dgrad,
        TENON_CONV_OPERATOR_WGRAD => Operator::Wgrad,
        _ => bail!(InvalidArgument, "op is {code}; expected a TENON_CONV_OPERATOR_ constant"),
    })
}

fn operand(code: tenon_conv_operand) -> Result<Operand> {
    Ok(match code {
        TENON_CONV_OPERAND_A => Operand::A,
        TENON_CONV_OPERAND_B => Operand::B,
        TENON_CONV_OPERAND_C => Operand::C,
        _ => bail!(InvalidArgument, "operand is {code}; expected a TENON_CONV_OPERAND_ constant"),
    })
}

fn mode(code: tenon_conv_mode) -> Result<Mode> {
    Ok(match code {
        TENON_CONV_MODE_CROSS_CORRELATION => Mode::CrossCorrelation,
        TENON_CONV_MODE_CONVOLUTION => Mode::Convolution,
        _ => bail!(InvalidArgument, "mode is {code}; expected a TENON_CONV_MODE_ constant"),
    })
}
