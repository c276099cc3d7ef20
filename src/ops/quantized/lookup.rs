//! Any function of one byte, as a table.

use super::{SIGN, ensure_dtype};
use crate::device::cpu::Isa;
use crate::error::Result;
use crate::ops::elementwise::{output_layout, required_for_rows};
use crate::ops::operator::{Io, Kernel, Operator, Placement, Site};
use crate::ops::{Inputs, TensorType};
use crate::tensor::{DType, Layout, Walk};

#[derive(Clone, Debug)]
pub struct Lookup {
    pub table: [u8; 256],
    /// Those of the input and of the output.
    pub dtypes: [DType; 2],
}

impl Lookup {
    /// From `int8` to the `uint8` that stands for it, or back.
    pub fn of_sign(dtypes: [DType; 2]) -> Self {
        Self { table: std::array::from_fn(|byte| byte as u8 ^ SIGN), dtypes }
    }
}

impl Operator for Lookup {
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        ensure_dtype(inputs[0], self.dtypes[0])?;
        TensorType::single(self.dtypes[1], inputs[0].shape())
    }

    fn required_layout(&self, inputs: &Inputs, _: usize, output: &TensorType) -> Option<Layout> {
        required_for_rows(inputs, &output.shape)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(output_layout(inputs, &output.shape)))
    }

    fn can_overwrite(&self, _: usize) -> bool {
        true
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (walk, row) =
            (Walk::new([site.output, site.inputs[0].layout]), fastest_row(site.context.isa()));
        Ok(Box::new(LookupKernel { table: self.table, walk, row }))
    }
}

/// Looks `count` bytes up. The target may be the source.
type Row = unsafe fn(table: &[u8; 256], target: *mut u8, source: *const u8, count: usize);

fn fastest_row(isa: Isa) -> Row {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 if is_x86_feature_detected!("avx512vbmi") => permuted_row,
        _ => plain_row,
    }
}

unsafe fn plain_row(table: &[u8; 256], target: *mut u8, source: *const u8, count: usize) {
    for at in 0..count {
        // SAFETY: the caller vouches for `count` of each.
        unsafe { *target.add(at) = table[usize::from(*source.add(at))] };
    }
}

/// The table fits in four registers, and a permutation reads two.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
unsafe fn permuted_row(table: &[u8; 256], target: *mut u8, source: *const u8, count: usize) {
    use std::arch::x86_64::*;
    // SAFETY: any bits are a vector, and the masks keep to `count` bytes.
    unsafe {
        let [a, b, c, d]: [__m512i; 4] = std::mem::transmute(*table);
        for at in (0..count).step_by(64) {
            let mask = u64::MAX >> 64_usize.saturating_sub(count - at);
            let bytes = _mm512_maskz_loadu_epi8(mask, source.add(at).cast());
            let (low, high) =
                (_mm512_permutex2var_epi8(a, bytes, b), _mm512_permutex2var_epi8(c, bytes, d));
            let found = _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high);
            _mm512_mask_storeu_epi8(target.add(at).cast(), mask, found);
        }
    }
}

struct LookupKernel {
    table: [u8; 256],
    walk: Walk<2>,
    row: Row,
}

impl Kernel for LookupKernel {
    fn name(&self) -> &'static str {
        "lookup"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        self.walk.in_parallel(io.context.pool(), |patch| {
            for [to, from] in (0..patch.rows).map(|row| patch.at(row, 0)) {
                // SAFETY: these are contiguous rows of the two, and the CPU can run the function.
                unsafe {
                    (self.row)(
                        &self.table,
                        io.output::<u8>().offset(to),
                        io.input::<u8>(0).offset(from),
                        patch.columns,
                    )
                };
            }
        })
    }
}
