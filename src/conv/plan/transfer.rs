//! Copies between a caller's tensor and a kernel's, which may differ in strides and dtype.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::context::Context;
use crate::device::cpu::Shared;
use crate::device::cpu::simd::{Routine, Simd};
use crate::error::Result;
use crate::gemm::Gather;
use crate::tensor::{DType, Patch, StridedCopy, Tensor, Walk};

/// Copies `source`, broadcast to the shape of `target`. Floats round to nearest even. Bytes that
/// become `I16` lose `zero_point`, and `I8` that becomes `U8` gains 128.
///
/// # Safety
/// Nothing else may use the target meanwhile, and the two must share no element.
pub unsafe fn transfer(
    context: &Context,
    target: &Tensor,
    source: &Tensor,
    zero_point: i32,
) -> Result<()> {
    use DType::{BF16, F16, F32, I8, I16, U8};
    let (job, zero) = (Job { context, target, source }, zero_point as i16);
    // SAFETY: the caller vouches for the tensors, and each arm has their types.
    unsafe {
        match (source.dtype(), target.dtype()) {
            (F32, F32) if target.is_aligned() => job.copy_floats(),
            (from, to) if from == to => job.copy(),
            // The `half` crate uses F16C or NEON, but only on whole slices.
            (F16, F32) => job.convert(f16::to_f32, Some(<[f16]>::convert_to_f32_slice)),
            (F32, F16) => {
                job.convert(f16::from_f32, Some(|from, to| to.convert_from_f32_slice(from)))
            }
            (BF16, F32) => {
                job.convert(|value: bf16| f32::from_bits(u32::from(value.to_bits()) << 16), None)
            }
            (F32, BF16) => job.convert(bf16::from_f32, None),
            (I8, I16) => job.convert(move |value: i8| i16::from(value) - zero, None),
            (U8, I16) => job.convert(move |value: u8| i16::from(value) - zero, None),
            (I8, U8) => job.convert(|value: u8| value ^ 0x80, None),
            (from, to) => unreachable!("no plan turns {from} into {to}"),
        }
    }
}

type ConvertSlice<From, To> = fn(&[From], &mut [To]);

#[derive(Clone, Copy)]
struct Job<'a> {
    context: &'a Context,
    target: &'a Tensor,
    source: &'a Tensor,
}

impl Job<'_> {
    unsafe fn copy(self) -> Result<()> {
        let copy =
            StridedCopy::new(self.target.dtype(), self.target.layout(), self.source.layout());
        // SAFETY: the caller vouches for the tensors.
        unsafe { copy.run(self.context.pool(), self.target.as_ptr(), self.source.as_ptr()) }
    }

    /// As `copy`, but it transposes in registers.
    unsafe fn copy_floats(self) -> Result<()> {
        let target = self.target.layout();
        if !target.is_dense_in(&target.order()) {
            // SAFETY: the caller vouches for the tensors.
            return unsafe { self.copy() };
        }
        self.for_each_patch(|patch, target: *mut f32, source: *const f32| {
            let gather = Gather {
                rows: patch.rows,
                columns: patch.columns,
                source: source.wrapping_offset(patch.offsets[1]),
                source_strides: [patch.row_strides[1], patch.column_strides[1]],
                target: target.wrapping_offset(patch.offsets[0]),
                target_stride: patch.row_strides[0] as usize,
            };
            // SAFETY: the patch lies within both, and a target without gaps has contiguous rows.
            unsafe { self.context.cpu().run(gather) }
        })
    }

    unsafe fn convert<From: Copy, To: Copy>(
        self,
        each: impl Fn(From) -> To + Copy + Sync,
        slice: Option<ConvertSlice<From, To>>,
    ) -> Result<()> {
        let is_aligned = self.target.is_aligned() && self.source.is_aligned();
        self.for_each_patch(|patch, target, source| {
            let has_slices = is_aligned && patch.column_strides == [1, 1];
            // SAFETY: the patch lies within both tensors.
            unsafe {
                self.context.cpu().run(Convert { patch, target, source, has_slices, each, slice })
            }
        })
    }

    fn for_each_patch<From, To>(
        self,
        visit: impl Fn(Patch<2>, *mut To, *const From) + Sync,
    ) -> Result<()> {
        let addresses = Shared((self.target.as_ptr(), self.source.as_ptr()));
        Walk::new([self.target.layout(), self.source.layout()]).in_parallel(
            self.context.pool(),
            |patch| {
                let (target, source) = addresses.get();
                visit(patch, target.cast(), source.cast());
            },
        )
    }
}

struct Convert<From, To, Each> {
    patch: Patch<2>,
    target: *mut To,
    source: *const From,
    /// Whether the rows are contiguous and aligned.
    has_slices: bool,
    each: Each,
    slice: Option<ConvertSlice<From, To>>,
}

/// The plain loops are vectorised for the instruction set that runs them.
impl<From: Copy, To: Copy, Each: Fn(From) -> To> Routine for Convert<From, To, Each> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, _: S) {
        let Self { patch, target, source, has_slices, each, slice } = self;
        // SAFETY: the caller vouches for the patch in both tensors.
        unsafe {
            if !has_slices {
                return patch.for_each(|[to, from]| {
                    target.offset(to).write_unaligned(each(source.offset(from).read_unaligned()))
                });
            }
            for [to, from] in (0..patch.rows).map(|row| patch.at(row, 0)) {
                let from = std::slice::from_raw_parts(source.offset(from), patch.columns);
                let to = std::slice::from_raw_parts_mut(target.offset(to), patch.columns);
                match slice {
                    Some(convert) => convert(from, to),
                    None => to.iter_mut().zip(from).for_each(
                        #[inline(always)]
                        |(to, &from)| *to = each(from),
                    ),
                }
            }
        }
    }
}
