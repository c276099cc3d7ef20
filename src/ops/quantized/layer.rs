//! A convolution or matrix product of bytes with constant weights.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::{Coding, SIGN, ensure_dtype, unsigned_bytes};
use crate::context::Context;
use crate::conv::quantized::{
    Addition, ByteFilter, ByteOperands, BytePass, ByteWeights, Ending, Finish, SLACK,
};
use crate::conv::{FilterShape, ImageStrides, Sweep, Window};
use crate::device::cpu::simd::bytes::ByteRange;
use crate::error::{Result, ensure, error};
use crate::memory::{Region, Scratch};
use crate::ops::image;
use crate::ops::lists::list_of;
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::{Conv, Inputs, MatMul, Operand, TensorType};
use crate::tensor::{DType, Layout, Tensor};

/// Constant weights, as a `DequantizeLinear` takes them.
pub struct Weights<'a> {
    pub values: Tensor,
    pub scales: Option<&'a Tensor>,
    pub zeros: Option<&'a Tensor>,
    /// The one that several scales or zero points run along, if it is not the filters' by rule.
    pub axis: Option<i64>,
}

#[derive(Clone)]
enum Form {
    Image(Conv),
    /// A `Gemm`'s input has just two axes, and a `MatMul`'s any number.
    Rows {
        is_matrix: bool,
    },
}

/// Its inputs are the bytes, and then perhaps [`Layer::ZERO`] and [`Layer::ADDEND`].
#[derive(Clone)]
pub struct Layer {
    form: Form,
    /// The weights' shape, with the filters first.
    shape: Vec<usize>,
    filter: Arc<ByteFilter>,
    /// The input's zero point, unless that is an input too.
    zero: u8,
    /// For each filter, the integer that its sum starts from, and then what scales and shifts it.
    /// The floats end in [`SLACK`] zeros.
    biases: Arc<Vec<i32>>,
    scales: Arc<Vec<f32>>,
    shifts: Arc<Vec<f32>>,
    ending: Ending,
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("QuantizedLayer")
    }
}

/// A value for each of `count` filters, from that many or from one.
fn for_each_filter<T: Copy>(values: Vec<T>, count: usize) -> Option<Vec<T>> {
    if let [value] = values[..] {
        list_of(count, |_| value).ok()
    } else {
        (values.len() == count).then_some(values)
    }
}

impl Layer {
    pub const ZERO: usize = 1;
    pub const ADDEND: usize = 2;

    /// The sums of a `Conv`, `Gemm` or `MatMul`, if it has a form that the kernels take. With no
    /// `zero`, the input's zero point is an input too.
    pub fn of_sums(
        context: &Context,
        operator: &dyn Operator,
        weights: Weights,
        zero: Option<u8>,
    ) -> Result<Option<Self>> {
        let (operator, Weights { values, axis, .. }) = (operator as &dyn Any, &weights);
        let rank = values.shape().len();
        let (form, filter_axis) =
            match (operator.downcast_ref::<Conv>(), operator.downcast_ref::<MatMul>()) {
                (Some(conv), _) if rank <= 4 && conv.check_shape(values.shape()).is_ok() => {
                    (Form::Image(conv.clone()), 0)
                }
                (_, Some(product))
                    if rank == 2 && !product.transposed[0] && values.element_count() > 0 =>
                {
                    (
                        Form::Rows { is_matrix: product.right_is_matrix },
                        usize::from(!product.transposed[1]),
                    )
                }
                _ => return Ok(None),
            };
        let filters = values.shape()[filter_axis];
        let is_by_filter = axis.is_none_or(|axis| {
            axis == filter_axis as i64 || axis == filter_axis as i64 - rank as i64
        });
        let fits =
            |list: &Tensor| list.element_count() == 1 || is_by_filter && list.shape() == [filters];
        let flip = if values.dtype() == DType::I8 { SIGN } else { 0 };
        let agree = matches!(values.dtype(), DType::I8 | DType::U8)
            && weights.zeros.is_none_or(|zeros| fits(zeros) && zeros.dtype() == values.dtype())
            && weights.scales.is_none_or(fits);
        if !agree {
            return Ok(None);
        }
        let zeros = weights.zeros.map_or(Some(vec![flip]), unsigned_bytes);
        let scales = weights.scales.map_or(Some(vec![1.0]), |scales| scales.to_vec().ok());
        let lists = (
            zeros.and_then(|it| for_each_filter(it, filters)),
            scales.and_then(|it| for_each_filter(it, filters)),
        );
        let (Some(zeros), Some(scales)) = lists else { return Ok(None) };
        let by_filter = match filter_axis {
            0 => values.to_contiguous(context)?,
            _ => values.view(values.layout().select(&[1, 0]), 0).copy(context)?,
        };
        let (shape, bytes) =
            (by_filter.shape().to_vec(), by_filter.as_bytes().expect("it is contiguous"));
        let weights =
            ByteWeights { shape: filter_shape(&form, &shape), bytes, flip, zeros: &zeros };
        let Some(filter) = ByteFilter::new(context, weights, zero)?.map(Arc::new) else {
            return Ok(None);
        };
        let padded = |values: &[f32]| {
            list_of(filters + SLACK, |index| values.get(index).copied().unwrap_or(0.0))
                .map(Arc::new)
        };
        let (biases, scales, shifts) =
            (Arc::new(list_of(filters, |_| 0)?), padded(&scales)?, padded(&[])?);
        let zero = zero.unwrap_or(0);
        Ok(Some(Self { form, shape, filter, zero, biases, scales, shifts, ending: Ending::Sums }))
    }

    /// From sums to `sum * input_scale * weights' scale + bias * beta`, in floats.
    pub fn scaled(mut self, input_scale: f32, bias: Option<&Tensor>, beta: f32) -> Option<Self> {
        /// Twice the error of a bias that was a whole number of units before it became a float.
        const ROUNDING: f64 = 2.0 * f32::EPSILON as f64;
        let filters = self.shape[0];
        let is_row = |bias: &Tensor| match self.form {
            Form::Image(_) => bias.shape() == [filters],
            Form::Rows { .. } => matches!(bias.shape(), [] | [_] | [1, _]),
        };
        let biases = bias
            .map_or(Some(vec![0.0]), |bias| bias.to_vec::<f32>().ok().filter(|_| is_row(bias)))?;
        // Only a layer fresh from `of_sums` is scaled, so these copy nothing.
        let (scales, shifts) = (Arc::make_mut(&mut self.scales), Arc::make_mut(&mut self.shifts));
        let wholes = Arc::make_mut(&mut self.biases);
        for (index, bias) in for_each_filter(biases, filters)?.into_iter().enumerate() {
            scales[index] *= input_scale;
            let units = f64::from(bias * beta) / f64::from(scales[index]);
            let whole = (units + 0.5_f64.copysign(units)) as i32;
            let fits = whole.unsigned_abs() <= (i32::MAX - self.filter.reach) as u32;
            if fits
                && (units - f64::from(whole)).abs() <= ROUNDING * units.abs()
                && units.is_finite()
            {
                wholes[index] = whole;
            } else {
                shifts[index] = bias * beta;
            }
        }
        Some(Self { ending: Ending::Floats, ..self })
    }

    /// From floats to bytes.
    pub fn quantized(&self, coding: Coding, range: ByteRange) -> Option<Self> {
        let Ending::Floats = self.ending else { return None };
        let divided = |factors: &[f32]| {
            let factors = list_of(factors.len(), |index| factors[index] / coding.scale).ok()?;
            factors.iter().all(|factor| factor.is_finite()).then(|| Arc::new(factors))
        };
        let (scales, shifts) = (divided(&self.scales)?, divided(&self.shifts)?);
        Some(Self { ending: Ending::Bytes(range), scales, shifts, ..self.clone() })
    }

    /// From bytes to their sum with an addend of the same shape. `zero` is what the addition takes
    /// their zero point to be.
    pub fn added(&self, zero: u8, addition: Addition) -> Option<Self> {
        let Ending::Bytes(own) = self.ending else { return None };
        (own.zero == zero).then(|| Self { ending: Ending::Added(own, addition), ..self.clone() })
    }

    fn is_image(&self) -> bool {
        matches!(self.form, Form::Image(_))
    }

    /// The distance between the rows that a tensor has as a matrix, if they are evenly spaced.
    #[inline(never)]
    fn row_stride(&self, layout: &Layout) -> Option<isize> {
        if self.is_image() { image::pixel_stride(layout) } else { layout.row_stride() }
    }

    #[inline(never)]
    fn dense_layout(&self, shape: &[usize]) -> Layout {
        if self.is_image() { image::channels_last(shape) } else { Layout::row_major(shape) }
    }

    /// A matrix is an image of one row of pixels.
    fn geometry(&self, input: Operand) -> Result<(Sweep, ImageStrides)> {
        if let Form::Image(conv) = &self.form {
            return Ok((
                conv.window.sweep(input.shape(), &self.shape[2..])?,
                image::strides(input.layout),
            ));
        }
        let size = [1, input.layout.count() / self.shape[1]];
        let sweep = Sweep { batch: 1, input: size, output: size, windows: [Window::UNIT; 2] };
        Ok((sweep, ImageStrides::even(size, self.checked_stride(input)?)))
    }

    /// In bytes.
    #[inline(never)]
    fn checked_stride(&self, operand: Operand) -> Result<isize> {
        let stride = self
            .row_stride(operand.layout)
            .ok_or_else(|| error!(Internal, "the rows are not evenly spaced"))?;
        Ok(stride * operand.dtype.size() as isize)
    }

    /// Sets what each sum starts from, for an input with this zero point.
    fn write_starts(&self, zero: u8, starts: &mut [i32]) {
        for ((start, bias), total) in starts.iter_mut().zip(&*self.biases).zip(&self.filter.totals)
        {
            *start = bias.wrapping_sub(total.wrapping_mul(zero.into()));
        }
    }
}

fn filter_shape(form: &Form, shape: &[usize]) -> FilterShape {
    match form {
        Form::Image(conv) => FilterShape::new(shape, conv.groups),
        Form::Rows { .. } => FilterShape::new(&[shape[0], shape[1], 1], 1),
    }
}

impl Operator for Layer {
    fn weight_bytes(&self) -> usize {
        self.filter.bytes()
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        ensure_dtype(inputs[0], DType::U8)?;
        let input = inputs[0].shape();
        let shape = match &self.form {
            Form::Image(conv) => conv.output_shape(input, &self.shape)?,
            Form::Rows { is_matrix } => {
                let weights = [self.shape[1], self.shape[0]];
                let fits = input.last() == Some(&weights[0]) && (!is_matrix || input.len() == 2);
                ensure!(fits, InvalidArgument, "cannot multiply shapes {input:?} and {weights:?}");
                [&input[..input.len() - 1], &weights[1..]].concat()
            }
        };
        let dtype = match self.ending {
            Ending::Sums => DType::I32,
            Ending::Floats => DType::F32,
            Ending::Bytes(_) | Ending::Added(..) => DType::U8,
        };
        TensorType::single(dtype, shape)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        let layout = inputs[index].layout;
        let suits = match index {
            Self::ZERO => true,
            0 if self.filter.is_depthwise() => layout.matches(&self.dense_layout(&layout.shape)),
            0 if self.is_image() => return image::require_adjacent_channels(layout),
            _ => self.row_stride(layout).is_some(),
        };
        (!suits).then(|| self.dense_layout(&layout.shape))
    }

    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(self.dense_layout(&output.shape)))
    }

    fn can_write(&self, layout: &Layout) -> bool {
        self.row_stride(layout).is_some()
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == Self::ADDEND
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let ((sweep, strides), mut scratch) = (self.geometry(site.inputs[0])?, Scratch::default());
        Ok(Box::new(LayerKernel {
            pass: BytePass::new(site.context, &self.filter, sweep, &mut scratch)?,
            flops: filter_shape(&self.form, &self.shape).flops(&sweep),
            strides,
            addend_stride: site
                .inputs
                .get(Self::ADDEND)
                .map_or(Ok(0), |it| self.checked_stride(it))?,
            output_stride: self.checked_stride(site.outputs[0])?,
            starts: scratch.reserve(&[self.shape[0] + SLACK])?,
            scratch,
            layer: self.clone(),
        }))
    }
}

struct LayerKernel {
    layer: Layer,
    pass: BytePass,
    flops: u64,
    strides: ImageStrides,
    addend_stride: isize,
    output_stride: isize,
    starts: Region<i32>,
    scratch: Scratch,
}

impl Kernel for LayerKernel {
    fn name(&self) -> &'static str {
        self.layer.filter.kernel_name()
    }

    fn flops(&self) -> u64 {
        self.flops
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (layer, Io { context, workspace, .. }) = (&self.layer, io);
        let finish = Finish {
            ending: layer.ending,
            scales: layer.scales.as_ptr(),
            shifts: layer.shifts.as_ptr(),
            addend: (
                io.optional_input(Layer::ADDEND).unwrap_or(std::ptr::null()),
                self.addend_stride,
            ),
            output: (io.output(), self.output_stride),
        };
        // SAFETY: the pass, the strides and the scratch all come from this site.
        unsafe {
            let zero = io.optional_input::<u8>(Layer::ZERO).map_or(layer.zero, |zero| *zero);
            layer.write_starts(zero, self.starts.slice(workspace, 0));
            let (input, strides, starts) =
                (io.input(0), self.strides, self.starts.at(workspace, 0));
            self.pass.run(&ByteOperands {
                context,
                input,
                strides,
                zero,
                filter: &layer.filter,
                starts,
                finish,
                workspace,
            })
        }
    }
}
