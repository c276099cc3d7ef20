//! A session's constant weights, packed once for each algorithm and shared by every input size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::packing::{Form, Packing};
use super::winograd::{self, TileSize};
use super::{FilterShape, Freedom};
use crate::context::Context;
use crate::device::cpu::halves;
use crate::error::Result;
use crate::fork::Lock;
use crate::gemm::{Storage, Stored, Unpacked};
use crate::memory::Buffer;
use crate::tensor::{Layout, Tensor};

/// How many bytes of Winograd's weights may still be made, on top of the direct ones.
#[derive(Debug, Default)]
pub struct WeightBudget {
    total: usize,
    left: AtomicUsize,
}

impl WeightBudget {
    /// Enough for every layer of the usual image networks.
    pub const USUAL_BYTES: usize = 128 << 20;

    pub fn new(bytes: usize) -> Self {
        Self { total: bytes, left: bytes.into() }
    }

    /// Weights that change take nothing from it, but one layer's may fill only a quarter as much of
    /// the workspace. That would otherwise rival all that training keeps for backward.
    pub fn freedom(&self, changing_weights: bool) -> Freedom {
        let room = if changing_weights || self.total == 0 { self.total / 4 } else { usize::MAX };
        Freedom { winograd_bytes: room, changing_weights }
    }

    fn take(&self, bytes: usize) -> bool {
        self.left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes))
            .is_ok()
    }

    fn give_back(&self, bytes: usize) {
        self.left.fetch_add(bytes, Ordering::Relaxed);
    }
}

#[derive(Debug)]
pub struct Filter {
    packing: Packing,
    direct: Stored,
    /// For each [`TileSize`], made when a plan first wants it.
    transformed: Lock<[Option<Arc<Buffer>>; 2]>,
}

impl Filter {
    /// Describes weights of shape `[filters, channels / groups, height, width]`, with any strides
    /// and perhaps no height.
    pub fn unpacked(weights: &Layout, groups: usize) -> Unpacked {
        Unpacked::of(&Self::by_group(weights, groups).select(&[0, 1, 3, 4, 2]))
    }

    /// Their layout by group, filter, channel, row of taps and tap.
    pub(super) fn by_group(weights: &Layout, groups: usize) -> Layout {
        let shape = FilterShape::new(&weights.shape, groups);
        let by_group = weights.reshape(&[
            groups,
            shape.group_filters(),
            shape.group_channels(),
            shape.size[0],
            shape.size[1],
        ]);
        by_group.expect("splitting an axis is a view")
    }

    /// Packs such weights of `f32`, as for [`Stored::new`]. `groups` must divide `filters`.
    pub fn new(
        context: &Context,
        weights: &Tensor,
        groups: usize,
        wants_half: bool,
    ) -> Result<Self> {
        let shape = FilterShape::new(weights.shape(), groups);
        let is_by_lane = shape.is_depthwise() || shape.has_narrow_groups(context.cpu().lanes());
        let form = if is_by_lane { Form::Depthwise } else { Form::Panels };
        let packing = Packing::new(context.cpu(), form, shape)?;
        let (source, direct) =
            (Self::unpacked(weights.layout(), groups), context.allocate(packing.bytes())?);
        // SAFETY: the source describes the tensor, and the buffer has the packed size.
        unsafe { packing.pack(context, &source, weights.as_ptr().cast(), direct.as_ptr().cast()) }?;
        let direct = Stored::new(context, direct, wants_half)?;
        Ok(Self { packing, direct, transformed: Lock::default() })
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        let transformed: usize =
            self.transformed.with(|forms| forms.iter().flatten().map(|form| form.size()).sum());
        self.direct.bytes() + transformed
    }

    /// The weights for every method but Winograd.
    pub fn direct(&self) -> &Stored {
        &self.direct
    }

    pub fn storage(&self) -> Storage {
        self.direct.storage()
    }

    /// Writes weights that are kept as `f16` in `f32`, in any packing of their shape.
    ///
    /// # Safety
    /// `target` must be as for [`Packing::pack`].
    pub unsafe fn widen(
        &self,
        context: &Context,
        packing: &Packing,
        target: *mut f32,
    ) -> Result<()> {
        let source = self.direct.halves().expect("only f16 weights are widened");
        // SAFETY: the caller vouches for the target.
        unsafe {
            if let Form::Winograd(size) = packing.form {
                return winograd::widen(context, size, packing, source, target);
            }
            let target = std::slice::from_raw_parts_mut(target, packing.size);
            halves::widen(context.cpu(), source, target);
        }
        Ok(())
    }

    /// The weights for Winograd, unless making them would exceed the budget.
    pub fn transformed(
        &self,
        context: &Context,
        size: TileSize,
        budget: &WeightBudget,
    ) -> Result<Option<Arc<Buffer>>> {
        let packing = Packing::new(context.cpu(), Form::Winograd(size), self.packing.shape)?;
        let existing = self.transformed.with(|forms| forms[size as usize].clone());
        if existing.is_some() || !budget.take(packing.bytes()) {
            return Ok(existing);
        }
        let made = self
            .transform(context, size, &packing)
            .inspect_err(|_| budget.give_back(packing.bytes()))?;
        let kept = self
            .transformed
            .with(|forms| forms[size as usize].get_or_insert_with(|| made.clone()).clone());
        if !Arc::ptr_eq(&kept, &made) {
            // Another thread got there first.
            budget.give_back(packing.bytes());
        }
        Ok(Some(kept))
    }

    fn transform(
        &self,
        context: &Context,
        size: TileSize,
        packing: &Packing,
    ) -> Result<Arc<Buffer>> {
        assert!(self.direct.halves().is_none(), "f16 weights are transformed by each run");
        let buffer = context.allocate(packing.bytes())?;
        // SAFETY: both buffers have the sizes of their packings.
        unsafe {
            winograd::repack(context, size, packing, self.direct.as_ptr(), buffer.as_ptr().cast())
        }?;
        Ok(Arc::new(buffer))
    }
}
