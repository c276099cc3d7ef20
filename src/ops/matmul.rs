//! `MatMul`, with numpy's broadcasting, and `Gemm`.

use std::sync::Arc;

use super::gpu::{GpuKernel, Matrices};
use super::gradient::{Backward, Gradients, Value};
use super::indices::require_row_major;
use super::inputs::{broadcast, ensure_fits};
use super::matmul_kernel::{Finish, MatMulKernel, needs_gathering, unpacked};
use super::operator::{Kernel, Operator, Prepared, Site};
use super::table::{Built, Definition, Dtypes, NodeSpec, built};
use super::{Inputs, TensorType, Tuning, reference};
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::gemm::{Epilogue, Panels, Storage, Stored};
use crate::tensor::{DType, Layout, Tensor};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Gemm", 2..=3, gemm)
        .attributes(&["alpha", "beta", "transA", "transB"])
        .dtypes(Dtypes::Any)
        .differentiable(),
    Definition::new("MatMul", 2..=2, |_| built(MatMul::PLAIN)).dtypes(Dtypes::Any).differentiable(),
];

pub const ADDEND: usize = 2;
/// One value for each column. Only fusion gives it one.
pub const BIAS: usize = 3;

/// The most depth at which a task's copy of some strided left-hand rows stays in the cache.
const MOST_GATHERED: usize = 1024;

fn gemm(spec: &NodeSpec) -> Built {
    let attributes = spec.attributes;
    // Fusion may put an addend where `Gemm` has none, and that one is not to be scaled.
    let beta = attributes.float("beta")?.filter(|_| spec.has_input(ADDEND));
    built(MatMul {
        right_is_matrix: true,
        transposed: [attributes.flag("transA", false)?, attributes.flag("transB", false)?],
        alpha: attributes.float("alpha")?.unwrap_or(1.0),
        beta: beta.unwrap_or(1.0),
        packed: None,
    })
}

/// Computes `alpha * left * right + bias + beta * addend`.
#[derive(Clone, Debug)]
pub struct MatMul {
    pub right_is_matrix: bool,
    pub transposed: [bool; 2],
    pub alpha: f32,
    pub beta: f32,
    /// A constant right-hand matrix, with the layout that it came in.
    packed: Option<(Arc<Stored>, Layout)>,
}

/// Both operands as stacks of matrices, and the shape of their stack of products.
pub struct Product {
    pub left: Layout,
    pub right: Layout,
    pub shape: Vec<usize>,
}

impl MatMul {
    const PLAIN: Self = Self {
        right_is_matrix: false,
        transposed: [false; 2],
        alpha: 1.0,
        beta: 1.0,
        packed: None,
    };

    /// Whether it is ONNX's `MatMul`, with nothing transposed or scaled.
    pub fn is_plain(&self) -> bool {
        !self.right_is_matrix && self.transposed == [false; 2] && self.alpha == 1.0
    }

    /// The place of its addend, if that is added as it is.
    pub fn unscaled_addend(&self) -> Option<usize> {
        (self.beta == 1.0).then_some(ADDEND)
    }

    /// The place for an addend of this shape, if that can be its bias.
    pub fn bias_input(&self, inputs: &Inputs, shape: &[usize]) -> Option<usize> {
        let right = self.matrices(1, Some(self.operands(inputs)[1]).filter(|it| it.rank() == 2)?);
        let is_row = shape.last() == Some(&right.shape[1])
            && shape.iter().rev().skip(1).all(|&size| size == 1);
        (is_row && inputs[0].dtype == DType::F32).then_some(BIAS)
    }

    /// Sees an operand as matrices: a vector is one row on the left, and one column on the right.
    fn matrices(&self, side: usize, layout: &Layout) -> Layout {
        match layout.rank() {
            1 => layout.broadcast_to(&[1, layout.shape[0]]).select(&[side, 1 - side]),
            rank => layout.select(&self.axes(side, rank)),
        }
    }

    /// An operand's axes, with the last two swapped if it is to be transposed.
    fn axes(&self, side: usize, rank: usize) -> Vec<usize> {
        let mut axes = Vec::from_iter(0..rank);
        if self.transposed[side] && rank > 1 {
            axes.swap(rank - 2, rank - 1);
        }
        axes
    }

    fn operands<'a>(&'a self, inputs: &Inputs<'a>) -> [&'a Layout; 2] {
        [
            inputs[0].layout,
            self.packed.as_ref().map_or_else(|| inputs[1].layout, |(_, layout)| layout),
        ]
    }

    fn product(&self, inputs: &Inputs) -> Result<Product> {
        let [a, b] = self.operands(inputs);
        let mismatch = |why: &str| {
            error!(InvalidArgument, "cannot multiply shapes {:?} and {:?}: {why}", a.shape, b.shape)
        };
        if self.right_is_matrix && b.rank() != 2 || a.rank().min(b.rank()) == 0 {
            return Err(mismatch("they are not matrices"));
        }
        let (left, right) = (self.matrices(0, a), self.matrices(1, b));
        let (left_stack, left_size) = left.shape.split_at(left.rank() - 2);
        let (right_stack, right_size) = right.shape.split_at(right.rank() - 2);
        if left_size[1] != right_size[0] {
            return Err(mismatch("their inner sizes differ"));
        }
        let mut shape = broadcast(left_stack, right_stack)
            .map_err(|_| mismatch("their stacks do not broadcast"))?;
        shape.extend([left_size[0], right_size[1]]);
        Ok(Product { left, right, shape })
    }

    /// The distance between the addend's rows in a product's shape, if it is even.
    fn addend_stride(&self, inputs: &Inputs, output: &[usize]) -> Option<isize> {
        let addend = inputs[ADDEND].layout.broadcast_to(output);
        addend.reshape(&self.product(inputs).ok()?.shape)?.row_stride()
    }

    /// The operands and the output's gradient, with vectors made matrices. A stack times one matrix
    /// becomes a single product, so that the matrix's gradient needs no sum over the stack.
    fn as_matrices(&self, backward: &mut Backward) -> Result<[Value; 3]> {
        let mut values = [backward.input(0), backward.input(1), backward.gradient(0)?];
        let Product { left, right, shape } = self.product(&backward.operands())?;
        let mut shapes = [left.shape.into_vec(), right.shape.into_vec(), shape];
        for side in (0..2).filter(|&side| self.transposed[side]) {
            let rank = shapes[side].len();
            shapes[side].swap(rank - 2, rank - 1);
        }
        if shapes[1].len() == 2 && !self.transposed[0] {
            for shape in shapes.iter_mut().step_by(2) {
                let last = shape.len() - 1;
                *shape = vec![shape[..last].iter().product(), shape[last]];
            }
        }
        for (value, shape) in values.iter_mut().zip(shapes) {
            *value = backward.reshape(*value, &shape)?;
        }
        Ok(values)
    }

    /// Adds this product to a backward pass. A left operand that is transposed has to be copied, so
    /// where it is much the larger, as a wide layer's input is, the operands change sides.
    fn append(self, backward: &mut Backward, [left, right]: [Value; 2]) -> Result<Value> {
        let is_lopsided = match (self.transposed, &*backward.shape(left), &*backward.shape(right)) {
            ([true, false], &[depth, rows], &[_, columns]) => {
                depth * rows > (2 * (depth + rows)).saturating_mul(columns)
            }
            _ => false,
        };
        if !is_lopsided {
            return backward.apply("MatMul", self, &[left, right]);
        }
        let turned = backward.apply("MatMul", self, &[right, left])?;
        backward.node("Transpose", &[turned], &[])
    }
}

impl Operator for MatMul {
    fn prepare(
        &self,
        context: &Context,
        tuning: &Tuning,
        constants: &[Option<&Tensor>],
    ) -> Result<Option<Prepared>> {
        let is_matrix = |right: &&Tensor| {
            right.shape().len() == 2 && right.element_count() > 0 && right.dtype() == DType::F32
        };
        let Some(right) = constants[1].filter(is_matrix).filter(|_| tuning.is_tuned()) else {
            return Ok(None);
        };
        let source = unpacked(&self.matrices(1, right.layout()), Layout::row_major(&[]));
        let panels = Panels::new(context.cpu(), source.channels.0, source.columns.0);
        let weights = context.allocate(panels.size() * size_of::<f32>())?;
        // SAFETY: the source describes the tensor, and the buffer holds one packed matrix.
        unsafe { panels.pack(context, &source, right.as_ptr().cast(), weights.as_ptr().cast()) }?;
        let weights = Stored::new(context, weights, tuning.half_storage)?;
        let packed =
            Self { packed: Some((Arc::new(weights), right.layout().clone())), ..self.clone() };
        Ok(Some(Prepared { operator: Arc::new(packed), absorbed: &[1] }))
    }

    fn packs_on_gpu(&self) -> bool {
        true
    }

    fn weight_bytes(&self) -> usize {
        self.packed.as_ref().map_or(0, |(weights, _)| weights.bytes())
    }

    fn storage(&self) -> Storage {
        self.packed.as_ref().map_or(Storage::Single, |(weights, _)| weights.storage())
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let dtype = inputs.common_dtype()?;
        ensure!(dtype != DType::Bool, InvalidArgument, "the inputs are bool; expected numbers");
        let fits_weights = dtype == DType::F32 || self.packed.is_none();
        ensure!(fits_weights, InvalidArgument, "the inputs mix {dtype} and float32");
        let mut shape = self.product(inputs)?.shape;
        let rows_axis = shape.len() - 2;
        for (side, operand) in self.operands(inputs).iter().enumerate().rev() {
            if operand.rank() == 1 {
                shape.remove(rows_axis + side);
            }
        }
        if let Some(addend) = inputs.get(ADDEND) {
            ensure_fits("C", addend.shape(), &shape)?;
        }
        TensorType::single(dtype, shape)
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        let (matrices @ [left, right, gradient], [turn_left, turn_right]) =
            (self.as_matrices(backward)?, self.transposed);
        backward.for_each_input(&|backward, index| {
            let (operands, transposed) = match index {
                0 if turn_left => ([right, gradient], [turn_right, true]),
                0 => ([gradient, right], [false, !turn_right]),
                1 if turn_right => ([gradient, left], [true, turn_left]),
                1 => ([left, gradient], [!turn_left, false]),
                _ => return backward.gradient(0).and_then(|all| backward.scale(all, self.beta)),
            };
            let product = Self { transposed, alpha: self.alpha, ..Self::PLAIN };
            let stack = product.append(backward, operands)?;
            let summed = backward.sum_to(stack, &backward.shape(matrices[index]))?;
            backward.reshape(summed, &backward.shape(backward.input(index)))
        })
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn addend_input(&self) -> Option<usize> {
        Some(ADDEND)
    }

    fn required_layout(
        &self,
        inputs: &Inputs,
        index: usize,
        output: &TensorType,
    ) -> Option<Layout> {
        let layout = inputs[index].layout;
        match index {
            0 => {
                let left = self.matrices(0, layout);
                let is_too_deep = left.shape[left.rank() - 1] > MOST_GATHERED;
                (needs_gathering(&left) && is_too_deep)
                    .then(|| Layout::dense(&layout.shape, &self.axes(0, layout.rank())))
            }
            BIAS => require_row_major(inputs[BIAS]),
            ADDEND => self
                .addend_stride(inputs, &output.shape)
                .is_none()
                .then(|| Layout::row_major(&output.shape)),
            _ => None,
        }
    }

    fn can_overwrite(&self, index: usize) -> bool {
        index == ADDEND
    }

    fn gpu_kernel(&self, site: &Site) -> Option<GpuKernel> {
        let product = self.product(site.inputs).ok().filter(|_| site.inputs[0].dtype == DType::F32);
        let Product { left, right, shape } = &product?;
        let addend = match site.inputs.get(ADDEND).filter(|_| self.beta != 0.0) {
            Some(addend) => {
                Some((ADDEND, addend.layout.broadcast_to(&site.output.shape).reshape(shape)?))
            }
            None => None,
        };
        Matrices { left, right, shape, addend, bias: BIAS, factors: [self.alpha, self.beta] }
            .kernel(site)
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let product = self.product(site.inputs)?;
        let Product { left, right, shape } = &product;
        if !site.tuning.is_tuned() || site.inputs[0].dtype != DType::F32 {
            let factors = [self.alpha, self.beta];
            return reference::Product::kernel(site, [left, right], shape, factors);
        }
        let addend_stride =
            site.inputs.get(ADDEND).map(|_| self.addend_stride(site.inputs, &site.output.shape));
        ensure!(addend_stride != Some(None), Internal, "the addend's rows are not evenly spaced");
        let (alpha, beta) = (self.alpha, self.beta);
        let finish = Finish {
            addend_stride: addend_stride.flatten().filter(|_| beta != 0.0),
            epilogue: Epilogue { alpha, bias: None, beta, activation: site.activation },
        };
        let packed = self.packed.as_ref().map(|(weights, _)| weights);
        Ok(Box::new(MatMulKernel::new(site, &product, packed, finish)?))
    }
}
