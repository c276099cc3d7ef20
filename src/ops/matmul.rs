//! `MatMul`, with numpy's broadcasting, and `Gemm`.

use std::ops::Range;
use std::sync::Arc;

use super::inputs::{broadcast, ensure_fits};
use super::operator::{Io, Kernel, Operator, Prepared, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType};
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::gemm::{self, Activation, Gemm, Matrices, PackedWeights, Rows, Unpacked};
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
    packed: Option<(Arc<PackedWeights>, Layout)>,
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
}

impl Operator for MatMul {
    fn prepare(
        &self,
        context: &Context,
        constants: &[Option<&Tensor>],
    ) -> Result<Option<Prepared>> {
        let is_matrix = |right: &&Tensor| {
            right.shape().len() == 2 && right.element_count() > 0 && right.dtype() == DType::F32
        };
        let Some(right) = constants[1].filter(is_matrix) else { return Ok(None) };
        let by_column = self.matrices(1, right.layout()).select(&[1, 0]);
        let one_group = by_column.broadcast_to(&[&[1], &by_column.shape[..]].concat());
        let weights = PackedWeights::new(context, &right.view(one_group, 0), self.alpha)?;
        let packed =
            Self { packed: Some((Arc::new(weights), right.layout().clone())), ..self.clone() };
        Ok(Some(Prepared { operator: Arc::new(packed), absorbed: &[1] }))
    }

    fn weight_bytes(&self) -> usize {
        self.packed.as_ref().map_or(0, |(weights, _)| weights.bytes())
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
        let (last, stack) = (shape.len() - 1, &shape[..shape.len() - 2]);
        let right_stack = right.select(&Vec::from_iter(0..right.rank() - 2));
        // With one right-hand matrix, the whole left-hand stack is the rows of one product.
        let groups = if right_stack.count() == 1 {
            Layout::row_major(&[])
        } else {
            right_stack.broadcast_to(stack)
        };
        let rows = left.select(&Vec::from_iter(0..left.rank() - 1)).broadcast_to(&shape[..last]);
        let (channels, columns) = (right.axis(right.rank() - 2), right.axis(right.rank() - 1));
        let size = gemm::Shape {
            groups: groups.count(),
            rows: rows.count() / groups.count(),
            columns: columns.0,
            runs: 1,
            run_length: channels.0,
        };
        let gemm = Gemm::new(site.context, size)?;
        let right = match &self.packed {
            Some((weights, _)) => Right::Packed(weights.clone()),
            None => Right::Input {
                bytes: gemm.panels().bytes(size.groups)?,
                groups,
                channels,
                columns,
                scale: self.alpha,
            },
        };
        let addend_stride =
            site.inputs.get(ADDEND).map(|_| self.addend_stride(site.inputs, &site.output.shape));
        ensure!(addend_stride != Some(None), Internal, "the addend's rows are not evenly spaced");
        Ok(Box::new(MatMulKernel {
            gemm,
            size,
            rows: rows.reshape(&[rows.count()]).unwrap_or(rows),
            right,
            addend_stride: addend_stride.flatten().filter(|_| self.beta != 0.0),
            beta: self.beta,
            activation: site.activation,
        }))
    }
}

enum Right {
    Packed(Arc<PackedWeights>),
    /// Each run packs it into `bytes` of the workspace.
    Input {
        bytes: usize,
        groups: Layout,
        channels: (usize, isize),
        columns: (usize, isize),
        scale: f32,
    },
}

struct MatMulKernel {
    gemm: Gemm,
    size: gemm::Shape,
    /// Where each left-hand row starts, through all groups.
    rows: Layout,
    right: Right,
    addend_stride: Option<isize>,
    beta: f32,
    activation: Activation,
}

impl MatMulKernel {
    unsafe fn weights(&self, io: Io) -> Result<*const f32> {
        match self.right {
            Right::Packed(ref weights) => Ok(weights.as_ptr()),
            Right::Input { ref groups, channels, columns, scale, .. } => {
                let source = Unpacked {
                    data: io.input(1),
                    groups,
                    taps: &Layout::row_major(&[]),
                    channels,
                    columns,
                    scale,
                };
                // SAFETY: the source describes the input, and the workspace has room after the
                // product's own part.
                unsafe {
                    let target = io.workspace.add(self.gemm.workspace_bytes()).cast();
                    self.gemm.panels().pack(io.context.pool(), source, target)?;
                    Ok(target)
                }
            }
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
        self.gemm.flops()
    }

    fn workspace_bytes(&self) -> usize {
        match self.right {
            Right::Packed(_) => self.gemm.workspace_bytes(),
            Right::Input { bytes, .. } => self.gemm.workspace_bytes() + bytes,
        }
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: the product and every stride come from this site.
        unsafe {
            let operands = gemm::Operands {
                rows: &Left { kernel: self, data: io.input(0) },
                weights: self.weights(io)?,
                bias: None,
                addend: self.addend_stride.map(|stride| self.matrices(io.input(ADDEND), stride)),
                addend_scale: self.beta,
                activation: self.activation,
                output: self.matrices(io.output(), self.size.columns as isize),
            };
            self.gemm.run(io.context, operands, io.workspace)
        }
    }
}

struct Left<'a> {
    kernel: &'a MatMulKernel,
    data: *const f32,
}

impl Rows for Left<'_> {
    fn locate(&self, group: usize, rows: Range<usize>, table: &mut [*const f32]) {
        for (entry, row) in table.iter_mut().zip(rows) {
            *entry = self
                .data
                .wrapping_offset(self.kernel.rows.offset_of(group * self.kernel.size.rows + row));
        }
    }
}
