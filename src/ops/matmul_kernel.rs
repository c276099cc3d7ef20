//! The kernel of `f32` matrix products, which reads both operands with the strides that they have.

use std::ops::Range;
use std::sync::Arc;

use super::matmul::{ADDEND, BIAS, Product};
use super::operator::{Io, Kernel, Site};
use crate::device::cpu::simd::Cpu;
use crate::error::Result;
use crate::gemm::{
    self, Blocks, Direct, Epilogue, Gather, Gemm, Matrices, Output, Rows, Setup, Storage, Stored,
    Unpacked,
};
use crate::memory::{Region, Scratch};
use crate::tensor::Layout;

/// The matrices of a right-hand stack, each of which starts where `groups` says.
pub fn unpacked(right: &Layout, groups: Layout) -> Unpacked {
    let last = right.rank() - 1;
    Unpacked {
        groups,
        taps: Layout::row_major(&[]),
        channels: right.axis(last - 1),
        columns: right.axis(last),
    }
}

/// Whether a left-hand stack's rows are strided, so that each task copies its own.
pub fn needs_gathering(left: &Layout) -> bool {
    let (depth, stride) = left.axis(left.rank() - 1);
    depth > 1 && stride != 1
}

/// What happens to the sums.
#[derive(Clone, Copy)]
pub struct Finish {
    /// Between the addend's rows, if it counts.
    pub addend_stride: Option<isize>,
    pub epilogue: Epilogue<'static>,
}

#[allow(clippy::large_enum_variant, reason = "each is boxed with its kernel")]
enum Right {
    Packed(Arc<Stored>),
    /// Each run packs it into the workspace.
    Input(Unpacked, Region<f32>),
}

pub struct MatMulKernel {
    gemm: Gemm,
    size: gemm::Shape,
    /// Where each left-hand row starts, through all groups.
    rows: Layout,
    /// The distance between a row's values, if they must be gathered.
    depth_stride: Option<isize>,
    right: Right,
    right_starts: Layout,
    /// How many groups are packed and multiplied together: all, or to save workspace, one.
    at_once: usize,
    finish: Finish,
    scratch: Scratch,
}

impl MatMulKernel {
    pub fn new(
        site: &Site,
        Product { left, right, shape }: &Product,
        packed: Option<&Arc<Stored>>,
        finish: Finish,
    ) -> Result<Self> {
        let (last, stack) = (shape.len() - 1, &shape[..shape.len() - 2]);
        let right_stack = right.select(&Vec::from_iter(0..right.rank() - 2));
        // With one right-hand matrix, the whole left-hand stack is the rows of one product.
        let groups = if right_stack.count() == 1 {
            Layout::row_major(&[])
        } else {
            right_stack.broadcast_to(stack)
        };
        let rows = left.select(&Vec::from_iter(0..left.rank() - 1)).broadcast_to(&shape[..last]);
        let source = unpacked(right, groups);
        let groups = source.groups.count();
        let size = gemm::Shape {
            groups,
            rows: rows.count() / groups,
            columns: source.columns.0,
            runs: 1,
            run_length: source.channels.0,
        };
        let (storage, gathers) =
            (packed.map_or(Storage::Single, |it| it.storage()), needs_gathering(left));
        let plan = |(blocks, at_once): (Blocks, usize)| {
            let (setup, mut scratch) =
                (Setup { gathers, ..site.tuning.setup(storage, blocks) }, Scratch::default());
            let gemm = Gemm::new(
                site.context,
                gemm::Shape { groups: at_once, ..size },
                setup,
                &mut scratch,
            )?;
            let right = match packed {
                Some(weights) => Right::Packed(weights.clone()),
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
        Ok(Self {
            gemm,
            size,
            rows: rows.reshape(&[rows.count()]).unwrap_or(rows),
            depth_stride: gathers.then(|| left.strides[left.rank() - 1]),
            right,
            right_starts: source.groups,
            at_once,
            finish,
            scratch,
        })
    }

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
        let Finish { addend_stride, epilogue } = self.finish;
        // SAFETY: the product and every stride come from this site, and a bias is one row.
        unsafe {
            let bias = io.optional_input(BIAS).map(|row| std::slice::from_raw_parts(row, columns));
            let addend = |stride| {
                self.matrices(io.input::<f32>(ADDEND).offset(first_row as isize * stride), stride)
            };
            let output = io.output::<f32>().add(first_row * columns);
            let operands = gemm::Operands {
                rows: &Left { kernel: self, cpu: io.context.cpu(), data: io.input(0), first_row },
                weights: self.weights(io, first_group)?,
                output: Output::Direct(Direct {
                    matrices: self.matrices(output, columns as isize),
                    addend: addend_stride.map(addend),
                    epilogue: Epilogue { bias, ..epilogue },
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
    cpu: Cpu,
    data: *const f32,
    first_row: usize,
}

impl Rows for Left<'_> {
    fn locate(&self, group: usize, rows: Range<usize>, table: &mut [*const f32], room: &mut [f32]) {
        let MatMulKernel { rows: starts, size, depth_stride, .. } = self.kernel;
        let first = self.first_row + group * size.rows + rows.start;
        let start = |index: usize| self.data.wrapping_offset(starts.offset_of(first + index));
        let Some(depth_stride) = *depth_stride else {
            return table.iter_mut().enumerate().for_each(|(index, entry)| *entry = start(index));
        };
        // Rows are evenly spaced only up to the end of the innermost of their axes.
        let ((count, row_stride), depth) = (starts.axis(starts.rank() - 1), size.run_length);
        let mut done = 0;
        while done < rows.len() {
            let gather = Gather {
                rows: (count - (first + done) % count).min(rows.len() - done),
                columns: depth,
                source: start(done),
                source_strides: [row_stride, depth_stride],
                target: room[done * depth..rows.len() * depth].as_mut_ptr(),
                target_stride: depth,
            };
            // SAFETY: these are rows of the operand, and the room holds all of the task's.
            unsafe { self.cpu.run(gather) };
            done += gather.rows;
        }
        table.iter_mut().zip(room.chunks(depth)).for_each(|(entry, row)| *entry = row.as_ptr());
    }
}
