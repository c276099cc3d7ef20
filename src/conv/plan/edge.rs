//! Where a caller's tensor meets a kernel: as it is if the kernel can take that, or else copied.

use std::sync::Arc;

use super::transfer::transfer;
use crate::context::Context;
use crate::error::Result;
use crate::memory::{Region, Scratch};
use crate::tensor::{DType, RawParts, Tensor};

/// What a kernel's operand is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub dtype: DType,
    /// How many values the kernel takes at once. Each group's channels are padded to whole words.
    pub per_word: usize,
    /// What is taken from bytes as they are widened.
    pub zero_point: i32,
}

impl Encoding {
    pub fn plain(dtype: DType) -> Self {
        Self { dtype, per_word: 1, zero_point: 0 }
    }
}

/// The strides that a kernel can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// The last axis is contiguous, and the others amount to one.
    EvenRows,
    Contiguous,
}

/// The form that a kernel wants an operand in.
#[derive(Clone, Copy, Debug)]
pub struct Form<'a> {
    /// The channels are last.
    pub shape: &'a [usize],
    pub groups: usize,
    pub encoding: Encoding,
    pub fit: Fit,
}

#[derive(Debug)]
pub struct Edge {
    /// The shape of a copy, with its channels padded.
    shape: Vec<usize>,
    groups: usize,
    is_padded: bool,
    encoding: Encoding,
    fit: Fit,
    /// Room for the copy, if a contiguous tensor needs one. Other copies are allocated.
    region: Option<Region<u8>>,
}

impl Edge {
    /// `is_usual` says whether the caller's tensor is expected to have the kernel's dtype and order.
    pub fn new(
        Form { shape, groups, encoding, fit }: Form,
        is_usual: bool,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (channels, others) = shape.split_last().expect("an operand has channels");
        let padded = (channels / groups).next_multiple_of(encoding.per_word) * groups;
        let (shape, is_padded) = ([others, &[padded]].concat(), padded != *channels);
        let sizes = [&shape[..], &[encoding.dtype.size()]].concat();
        let region = (is_padded || !is_usual).then(|| scratch.reserve(&sizes)).transpose()?;
        Ok(Self { shape, groups, is_padded, encoding, fit, region })
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub fn accepts(&self, tensor: &Tensor) -> bool {
        let Encoding { dtype, per_word, .. } = self.encoding;
        let is_encoded = tensor.dtype() == dtype && !self.is_padded;
        let fits = || match self.fit {
            Fit::EvenRows => {
                tensor.layout().row_stride().is_some_and(|stride| stride % per_word as isize == 0)
            }
            Fit::Contiguous => tensor.layout().is_row_major(),
        };
        is_encoded && tensor.as_ptr().addr().is_multiple_of(per_word * dtype.size()) && fits()
    }

    /// A contiguous tensor in the kernel's form, whose values are yet to be written.
    ///
    /// # Safety
    /// The workspace must be the one it was planned for, and outlive the result.
    pub unsafe fn room(&self, context: &Context, workspace: *mut u8) -> Result<Tensor> {
        let (dtype, shape) = (self.encoding.dtype, &self.shape[..]);
        let Some(region) = self.region else { return Tensor::zeros(context, dtype, shape) };
        let parts = RawParts {
            data: region.at(workspace, 0),
            dtype,
            shape,
            strides: None,
            read_only: false,
        };
        // SAFETY: the region has this size, and the caller vouches for its life.
        unsafe {
            if self.is_padded {
                region.slice(workspace, 0).fill(0);
            }
            Tensor::from_raw_parts(parts, Arc::new(()))
        }
    }

    /// The tensor, or a copy of it in the kernel's form.
    ///
    /// # Safety
    /// As for [`Self::room`].
    pub unsafe fn admit(
        &self,
        context: &Context,
        tensor: Tensor,
        workspace: *mut u8,
    ) -> Result<Tensor> {
        if self.accepts(&tensor) {
            return Ok(tensor);
        }
        let by_group = |tensor: &Tensor, count: Option<usize>| {
            let (channels, others) = tensor.shape().split_last().expect("an operand has channels");
            let layout =
                tensor.layout().reshape(&[others, &[self.groups, channels / self.groups]].concat());
            let layout = layout.expect("splitting an axis is a view");
            tensor.view(
                layout.slice(others.len() + 1, 0..count.unwrap_or(channels / self.groups)).0,
                0,
            )
        };
        // SAFETY: the caller vouches for the workspace, in which this room is the edge's own.
        unsafe {
            let (room, source) = (self.room(context, workspace)?, by_group(&tensor, None));
            transfer(
                context,
                &by_group(&room, source.shape().last().copied()),
                &source,
                self.encoding.zero_point,
            )?;
            Ok(room)
        }
    }
}
