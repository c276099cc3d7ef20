//! One run of a weight gradient: where each task finds its operands, and where its sums go.

use std::ops::Range;

use super::chunk::{Chunk, Pack, Right};
use super::{Task, Wgrad};
use crate::context::Context;
use crate::conv::Target;
use crate::conv::images::StoreSums;
use crate::conv::patches::Walker;
use crate::gemm::{
    Activate, AddSlices, Direct, Epilogue, Gather, Matrices, Rows, Span, Steps, Sums, Turn,
};

/// Rows of `dy` that are further apart crowd into a few of the cache's sets, so they are copied:
/// past the first distance if many panels read them, and else past the second.
const NEAR_STRIDE: usize = 200;
const FAR_STRIDE: usize = 512;
/// The same for `x`, which every tile reads.
const X_STRIDE: usize = 256;

pub struct Run<'a> {
    pub plan: &'a Wgrad,
    pub context: &'a Context,
    pub dy: *const f32,
    pub dy_stride: isize,
    pub x: Walker<'a>,
    pub target: Target<'a>,
    pub workspace: *mut u8,
}

impl Run<'_> {
    fn output(&self, slice: usize) -> Direct<'_> {
        let (plan, columns) = (self.plan, self.plan.panels.columns);
        if plan.split.parallel_slices() == 1 {
            return self.target.as_matrices(1, [1, plan.shape.filters], 0);
        }
        let data =
            plan.partial.at(self.workspace, 0).wrapping_add(slice * plan.shape.filters * columns);
        Direct {
            matrices: Matrices { data, row_stride: columns as isize, group_stride: 0 },
            addend: None,
            epilogue: Epilogue::PLAIN,
        }
    }

    pub unsafe fn task(&self, task: Task, slot: usize) {
        let (plan, cpu, output) = (self.plan, self.context.cpu(), self.output(task.slice));
        let mut chunks = plan.chunks(task.slice).enumerate().peekable();
        // SAFETY: the caller vouches for the operands and the slot, whose regions fit any task.
        unsafe {
            while let Some((index, pixels)) = chunks.next() {
                let next = chunks.peek().map(|(_, next)| next.clone());
                cpu.run(Chunk {
                    plan,
                    task: &task,
                    pixels: pixels.len(),
                    dy: self.dy_of(&task, pixels.clone(), slot),
                    x: self.x_of(&task, pixels, slot),
                    output,
                    turn: Turn { is_first: index == 0, is_last: next.is_none() },
                    ahead: next.map_or([Span::EMPTY; 3], |next| self.spans(&task, next)),
                });
            }
            let columns = plan.panels.columns_of(task.panels);
            let first = output.matrices.data.offset(output.matrices.offset(
                0,
                task.filters.start,
                columns.start,
            ));
            let (activation, size) =
                (output.epilogue.activation.split().1, [task.filters.len(), columns.len()]);
            if let Some(activate) =
                Activate::in_place(activation, first, size, output.matrices.row_stride)
            {
                cpu.run(activate);
            }
        }
    }

    fn dy_at(&self, task: &Task, pixel: usize) -> *const f32 {
        self.dy.wrapping_offset(pixel as isize * self.dy_stride).wrapping_add(task.filters.start)
    }

    /// A task's part of `dy` for some pixels, in place or copied.
    unsafe fn dy_of(&self, task: &Task, pixels: Range<usize>, slot: usize) -> Steps {
        let (plan, source) = (self.plan, self.dy_at(task, pixels.start));
        let limit = if task.panels.len() > 2 { NEAR_STRIDE } else { FAR_STRIDE };
        if self.dy_stride.unsigned_abs() <= limit {
            return Steps { data: source, stride: self.dy_stride };
        }
        let (target, target_stride) = (plan.copied.at(self.workspace, slot), plan.copy_stride);
        let (rows, columns, source_strides) =
            (pixels.len(), task.filters.len(), [self.dy_stride, 1]);
        // SAFETY: the caller vouches for `dy` and the slot.
        unsafe {
            self.context.cpu().run(Gather {
                rows,
                columns,
                source,
                source_strides,
                target,
                target_stride,
            })
        };
        Steps { data: target, stride: target_stride as isize }
    }

    /// A task's part of the patches of some pixels, in place or packed.
    unsafe fn x_of(&self, task: &Task, pixels: Range<usize>, slot: usize) -> Right {
        let (plan, cpu) = (self.plan, self.context.cpu());
        if let Some((data, stride)) = self.x.as_matrix()
            && stride.unsigned_abs() <= X_STRIDE
            && plan.panels.columns.is_multiple_of(cpu.lanes())
        {
            let first = data.wrapping_offset(pixels.start as isize * stride);
            return Right::InPlace(Steps {
                data: first.wrapping_add(task.group * plan.panels.columns),
                stride,
            });
        }
        let packed = plan.packed.at(self.workspace, slot);
        // SAFETY: the caller vouches for `x` and the slot.
        unsafe {
            let table =
                &mut plan.table.slice(self.workspace, slot)[..plan.patches.runs().0 * pixels.len()];
            self.x.locate(task.group, pixels.clone(), table, &mut []);
            cpu.run(Pack { plan, task, pixels: pixels.len(), table, packed });
        }
        Right::Packed(packed)
    }

    /// What a task reads for some pixels.
    fn spans(&self, task: &Task, pixels: Range<usize>) -> [Span; 3] {
        let dy = Span::of_matrix(
            self.dy_at(task, pixels.start),
            [pixels.len(), task.filters.len()],
            self.dy_stride,
        );
        let columns = self.plan.panels.columns_of(task.panels.clone()).len();
        let reads_most = 2 * columns >= self.plan.shape.channels;
        [dy, if reads_most { self.x.span(task.group, pixels) } else { Span::EMPTY }, Span::EMPTY]
    }

    pub unsafe fn reduce(&self, rows: Range<usize>) {
        let (plan, cpu, stride) = (self.plan, self.context.cpu(), self.plan.panels.columns);
        let first = plan.partial.at(self.workspace, 0).wrapping_add(rows.start * stride);
        let (slices, slice_stride) = (plan.split.parallel_slices(), plan.shape.filters * stride);
        // SAFETY: every slice has these rows, and the caller vouches for the target.
        unsafe {
            cpu.run(AddSlices { first, count: rows.len() * stride, slices, slice_stride });
            let sums = Sums { data: first, stride, rows, columns: 0..stride };
            cpu.run(StoreSums { target: &self.target, size: [1, plan.shape.filters], sums });
        }
    }
}
