//! `MatMul`, with numpy's broadcasting, and `Gemm`.

use std::ops::Range;
use std::sync::Arc;

use super::gradient::{Backward, Gradients, Value};
use super::inputs::{broadcast, ensure_fits};
use super::operator::{Io, Kernel, Operator, Prepared, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType, Tuning, reference};
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::gemm::{
    self, Blocks, Direct, Epilogue, Gemm, Matrices, Output, Panels, Rows, Storage, Stored, Unpacked,
};
use crate::memory::{Region, Scratch};
use crate::tensor::{DType, Layout, Tensor};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("Gemm", 2..=3, gemm).attributes(&["alpha", "beta", "transA", "transB"]),
    Definition::new("MatMul", 2..=2, |_| built(MatMul::PLAIN)),
];

const ADDEND: usize = 2;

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

/// Computes `alpha * left * right + beta * addend`.
#[derive(Clone, Debug)]
struct MatMul {
    right_is_matrix: bool,
    transposed: [bool; 2],
    alpha: f32,
    beta: f32,
    /// A constant right-hand matrix, with the layout that it came in.
    packed: Option<(Arc<Stored>, Layout)>,
}

/// Both operands as stacks of matrices, and the shape of their stack of products.
struct Product {
    left: Layout,
    right: Layout,
    shape: Vec<usize>,
}

impl MatMul {
    const PLAIN: Self = Self {
        right_is_matrix: false,
        transposed: [false; 2],
        alpha: 1.0,
        beta: 1.0,
        packed: None,
    };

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
        let mut shapes = [left.shape, right.shape, shape];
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

    fn weight_bytes(&self) -> usize {
        self.packed.as_ref().map_or(0, |(weights, _)| weights.bytes())
    }

    fn storage(&self) -> Storage {
        self.packed.as_ref().map_or(Storage::Single, |(weights, _)| weights.storage())
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        inputs.ensure_f32()?;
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
        TensorType::single(DType::F32, shape)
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
                let (depth, stride) = left.axis(left.rank() - 1);
                let order = self.axes(0, layout.rank());
                (depth > 1 && stride != 1).then(|| Layout::dense(&layout.shape, &order))
            }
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

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let Product { left, right, shape } = self.product(site.inputs)?;
        if !site.tuning.is_tuned() {
            let factors = [self.alpha, self.beta];
            return reference::Product::kernel(site, [&left, &right], &shape, factors);
        }
        let (last, stack) = (shape.len() - 1, &shape[..shape.len() - 2]);
        let right_stack = right.select(&Vec::from_iter(0..right.rank() - 2));
        // With one right-hand matrix, the whole left-hand stack is the rows of one product.
        let groups = if right_stack.count() == 1 {
            Layout::row_major(&[])
        } else {
            right_stack.broadcast_to(stack)
        };
        let rows = left.select(&Vec::from_iter(0..left.rank() - 1)).broadcast_to(&shape[..last]);
        let source = unpacked(&right, groups);
        let groups = source.groups.count();
        let size = gemm::Shape {
            groups,
            rows: rows.count() / groups,
            columns: source.columns.0,
            runs: 1,
            run_length: source.channels.0,
        };
        let plan = |(blocks, at_once): (Blocks, usize)| {
            let (setup, mut scratch) =
                (site.tuning.setup(self.storage(), blocks), Scratch::default());
            let gemm = Gemm::new(
                site.context,
                gemm::Shape { groups: at_once, ..size },
                setup,
                &mut scratch,
            )?;
            let right = match &self.packed {
                Some((weights, _)) => Right::Packed(weights.clone()),
                None => {
                    let mut part = source.clone();
                    if at_once < groups {
                        part.groups = Layout::row_major(&[]);
                    }
                    Right::Input(part, scratch.reserve(&[at_once, gemm.panels().size()])?)
                }
            };
            Ok((gemm, right, scratch, at_once))
        };
        let plans = Blocks::BY_SPEED.iter().flat_map(|&blocks| [(blocks, groups), (blocks, 1)]);
        let (gemm, right, scratch, at_once) =
            site.tuning.first_that_fits(plans.map(plan), |plan| plan.2.bytes())?;
        let addend_stride =
            site.inputs.get(ADDEND).map(|_| self.addend_stride(site.inputs, &site.output.shape));
        ensure!(addend_stride != Some(None), Internal, "the addend's rows are not evenly spaced");
        Ok(Box::new(MatMulKernel {
            gemm,
            size,
            rows: rows.reshape(&[rows.count()]).unwrap_or(rows),
            right,
            right_starts: source.groups,
            at_once,
            addend_stride: addend_stride.flatten().filter(|_| self.beta != 0.0),
            epilogue: Epilogue {
                alpha: self.alpha,
                bias: None,
                beta: self.beta,
                activation: site.activation,
            },
            scratch,
        }))
    }
}

/// The matrices of a right-hand stack, each of which starts where `groups` says.
fn unpacked(right: &Layout, groups: Layout) -> Unpacked {
    let last = right.rank() - 1;
    Unpacked {
        groups,
        taps: Layout::row_major(&[]),
        channels: right.axis(last - 1),
        columns: right.axis(last),
    }
}

enum Right {
    Packed(Arc<Stored>),
    /// Each run packs it into the workspace.
    Input(Unpacked, Region<f32>),
}

struct MatMulKernel {
    gemm: Gemm,
    size: gemm::Shape,
    /// Where each left-hand row starts, through all groups.
    rows: Layout,
    right: Right,
    right_starts: Layout,
    /// How many groups are packed and multiplied together: all, or to save workspace, one.
    at_once: usize,
    addend_stride: Option<isize>,
    epilogue: Epilogue<'static>,
    scratch: Scratch,
}

impl MatMulKernel {
    unsafe fn weights(&self, io: Io, first_group: usize) -> Result<*const f32> {
        match &self.right {
            Right::Packed(weights) => Ok(weights.as_ptr()),
            Right::Input(source, region) => {
                let target = region.at(io.workspace, 0);
                let data =
                    io.input::<f32>(1).wrapping_offset(self.right_starts.offset_of(first_group));
                // SAFETY: the source describes those groups, and the region holds them packed.
                unsafe { self.gemm.panels().pack(io.context, source, data, target) }?;
                Ok(target)
            }
        }
    }

    /// Does the groups that start at one.
    unsafe fn multiply(&self, io: Io, first_group: usize) -> Result<()> {
        let (first_row, columns) = (first_group * self.size.rows, self.size.columns);
        // SAFETY: the product and every stride come from this site.
        unsafe {
            let addend = |stride| {
                self.matrices(io.input::<f32>(ADDEND).offset(first_row as isize * stride), stride)
            };
            let output = io.output::<f32>().add(first_row * columns);
            let operands = gemm::Operands {
                rows: &Left { kernel: self, data: io.input(0), first_row },
                weights: self.weights(io, first_group)?,
                output: Output::Direct(Direct {
                    matrices: self.matrices(output, columns as isize),
                    addend: self.addend_stride.map(addend),
                    epilogue: self.epilogue,
                }),
            };
            self.gemm.run(io.context, operands, io.workspace)
        }
    }

    fn matrices<Pointer>(&self, data: Pointer, row_stride: isize) -> Matrices<Pointer> {
        Matrices { data, row_stride, group_stride: row_stride * self.size.rows as isize }
    }
}

impl Kernel for MatMulKernel {
    fn name(&self) -> &'static str {
        "gemm"
    }

    fn flops(&self) -> u64 {
        self.gemm.flops().saturating_mul((self.size.groups / self.at_once) as u64)
    }

    fn workspace_bytes(&self) -> usize {
        self.scratch.bytes()
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the caller vouches for the addresses.
        (0..self.size.groups)
            .step_by(self.at_once)
            .try_for_each(|first| unsafe { self.multiply(io, first) })
    }
}

struct Left<'a> {
    kernel: &'a MatMulKernel,
    data: *const f32,
    first_row: usize,
}

impl Rows for Left<'_> {
    fn locate(&self, group: usize, rows: Range<usize>, table: &mut [*const f32], _: &mut [f32]) {
        let first = self.first_row + group * self.kernel.size.rows;
        for (entry, row) in table.iter_mut().zip(rows) {
            *entry = self.data.wrapping_offset(self.kernel.rows.offset_of(first + row));
        }
    }
}
