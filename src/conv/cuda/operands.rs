//! What one launch reads and writes, as addresses on the device.

use crate::conv::Activation;
use crate::device::cuda::DevicePtr;
use crate::tensor::DType;

/// Images as N, H, W and C, or filters as K, R, S and C of one group, however they lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    /// That of the first element, which must be aligned for its dtype.
    pub address: DevicePtr,
    /// In elements. They may be 0 or negative.
    pub strides: [isize; 4],
}

impl View {
    pub fn contiguous(address: DevicePtr, shape: [usize; 4]) -> Self {
        let [_, rows, columns, channels] = shape.map(|size| size as isize);
        Self { address, strides: [rows * columns * channels, columns * channels, channels, 1] }
    }
}

/// A value for each of D's channels, in `F32`, `F16` or `BF16`.
#[derive(Clone, Copy, Debug)]
pub struct Values {
    pub address: DevicePtr,
    /// In elements.
    pub stride: isize,
    pub dtype: DType,
}

/// Operand B.
#[derive(Clone, Copy, Debug)]
pub enum Right {
    View(View),
    /// Where [`super::Convolution::pack`] has put the weights.
    Packed(DevicePtr),
}

/// `D = activation(alpha * scales * conv(A, B) + bias + beta * C)`, as in [`crate::conv::Arguments`].
#[derive(Clone, Copy, Debug)]
pub struct Operands {
    pub a: View,
    pub b: Right,
    /// It is read if it is there, whatever `beta` is. It may be D.
    pub c: Option<View>,
    pub d: View,
    pub alpha: f32,
    pub beta: f32,
    pub bias: Option<Values>,
    pub scales: Option<Values>,
    pub activation: Activation,
}

impl Operands {
    /// Those of `D = conv(A, B)`. A `c` that is then set is added as it is.
    pub fn new(a: View, b: Right, d: View) -> Self {
        let activation = Activation::Identity;
        Self { a, b, c: None, d, alpha: 1.0, beta: 1.0, bias: None, scales: None, activation }
    }
}
