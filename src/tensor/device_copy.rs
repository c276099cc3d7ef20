//! Copies and casts between any two layouts of one shape, within a GPU.

use super::{DType, Layout, Walk};
use crate::device::cuda::kernels::{self, CopyAxis, CopyParams};
use crate::device::cuda::{DevicePtr, Launch, Stream};
use crate::error::Result;

/// A copy that is planned once and queued for any two addresses that are aligned for their dtypes.
#[derive(Debug)]
pub(crate) struct DeviceCopy {
    params: CopyParams,
    /// The bytes of an element, or `None` if the dtypes differ.
    element_size: Option<usize>,
}

impl DeviceCopy {
    /// `source` is broadcast to the shape of `target`.
    pub fn new(target: (DType, &Layout), source: (DType, &Layout)) -> Self {
        let mut params = CopyParams {
            count: target.1.count() as i64,
            target_dtype: target.0 as i32,
            source_dtype: source.0 as i32,
            ..Default::default()
        };
        for (size, [to, from]) in Walk::new([target.1, source.1]).axes() {
            if size > 1 || params.rank == 0 {
                params.axes[params.rank as usize] = CopyAxis {
                    size: size as i64,
                    target_stride: to as i64,
                    source_stride: from as i64,
                };
                params.rank += 1;
            }
        }
        Self { params, element_size: (target.0 == source.0).then(|| target.0.size()) }
    }

    /// # Safety
    /// Both addresses must be valid for their layouts until the copy is done, and share no element.
    pub unsafe fn queue(
        &self,
        stream: &Stream,
        target: DevicePtr,
        source: DevicePtr,
    ) -> Result<()> {
        let mut params = CopyParams { target, source, ..self.params };
        let kernel = match self.element_size {
            None => kernels::COPY_CAST,
            Some(size)
                if params.rank == 1 && has_unbroken_rows(&params) && !stream.is_capturing() =>
            {
                // SAFETY: the caller vouches for both, which are plain runs of bytes.
                return unsafe { stream.copy(target, source, params.count as usize * size) };
            }
            Some(size) => match widen(&mut params, size) {
                1 => kernels::COPY_1,
                2 => kernels::COPY_2,
                4 => kernels::COPY_4,
                8 => kernels::COPY_8,
                _ => kernels::COPY_16,
            },
        };
        let launch = Launch::for_items(stream.gpu(), params.count as usize);
        // SAFETY: the kernel touches only the layouts' elements.
        unsafe { stream.launch(kernel, launch, &params) }
    }
}

fn has_unbroken_rows(params: &CopyParams) -> bool {
    params.axes[0].target_stride == 1 && params.axes[0].source_stride == 1
}

/// Joins neighbouring elements into words of up to 16 bytes, and gives the size of a word.
fn widen(params: &mut CopyParams, element_size: usize) -> usize {
    if !has_unbroken_rows(params) {
        return element_size;
    }
    let [row, outer @ ..] = &mut params.axes;
    let counts =
        outer.iter().fold(row.size, |bits, axis| bits | axis.target_stride | axis.source_stride);
    let bytes =
        params.target.0 | params.source.0 | (counts as u64).wrapping_mul(element_size as u64);
    let word_size = (1 << (bytes | 16).trailing_zeros()).max(element_size);
    let joined = (word_size / element_size) as i64;
    (row.size, params.count) = (row.size / joined, params.count / joined);
    for axis in outer {
        axis.target_stride /= joined;
        axis.source_stride /= joined;
    }
    word_size
}
