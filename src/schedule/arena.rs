//! The memory that runs take turns to use.

use super::plan::Plan;
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::memory::{ALIGNMENT, Elastic, HeldPolicy, Shrinking};
use crate::tensor::Tensor;

/// The memory of one run at a time: intermediate values, and the kernels' workspace.
///
/// It grows by its policy's factor, and shrinks when `shrink_delay` runs in a row have each used
/// less than `shrink_threshold` of it.
pub struct Arena {
    own: Option<Elastic>,
    /// The caller's memory for the values. Only the workspace is then its own.
    given: Option<Tensor>,
}

impl Arena {
    /// An empty arena. Its capacity never passes `cap`: a run that needs more fails, and leaves
    /// the arena as it was.
    pub fn new(policy: HeldPolicy, cap: Option<usize>) -> Self {
        let mut own = Elastic::new(policy);
        own.sizing.limit = cap.unwrap_or(usize::MAX);
        Self { own: Some(own), given: None }
    }

    /// As [`Self::new`], but it keeps its largest size for as long as it lives.
    pub fn never_shrinking(policy: HeldPolicy, cap: Option<usize>) -> Self {
        let mut arena = Self::new(policy, cap);
        arena.own.iter_mut().for_each(|own| own.sizing.shrinking = Shrinking::Never);
        arena
    }

    /// An arena whose workspace follows the policy of its first run's context.
    ///
    /// # Safety
    /// Nothing else may use the tensor's memory while the arena does.
    pub unsafe fn in_memory_of(given: Tensor) -> Result<Self> {
        ensure!(!given.is_read_only(), InvalidArgument, "the arena is read-only");
        ensure!(given.is_contiguous(), InvalidArgument, "the arena is not contiguous");
        let is_aligned =
            given.as_ptr().addr().is_multiple_of(ALIGNMENT) || given.element_count() == 0;
        ensure!(
            is_aligned,
            InvalidArgument,
            "the arena starts at {:p}; expected a multiple of {ALIGNMENT}",
            given.as_ptr()
        );
        Ok(Self { own: None, given: Some(given) })
    }

    pub fn is_given(&self) -> bool {
        self.given.is_some()
    }

    /// Grows to exactly `bytes`, unless it has as many, and makes them resident. No frame may be
    /// using the arena.
    pub fn reserve_bytes(&mut self, context: &Context, bytes: usize) -> Result<()> {
        let own = self.own_within_cap(context, bytes)?;
        own.reserve(context.heap(), bytes).map_err(|error| error.about("the arena"))
    }

    /// Notes one run of `plan`, and gives the addresses of its values and of its workspace.
    pub(super) fn reserve(&mut self, plan: &Plan) -> Result<[*mut u8; 2]> {
        let mut values = plan.arena.bytes;
        if let Some(given) = &self.given {
            let size = given.addresses().len();
            ensure!(
                size >= values,
                InvalidArgument,
                "the arena has {size} bytes; the plan needs {values}"
            );
            values = 0;
        }
        let bytes = values
            .checked_add(plan.workspace_bytes)
            .ok_or_else(|| error!(OutOfMemory, "the arena's size overflows"))?;
        let own = self.fit(&plan.context, bytes)?;
        Ok([self.given.as_ref().map_or(own, Tensor::as_ptr), own.wrapping_add(values)])
    }

    /// Notes one run that needs `bytes` of its own memory, and gives their address.
    pub(super) fn fit(&mut self, context: &Context, bytes: usize) -> Result<*mut u8> {
        let own = self.own_within_cap(context, bytes)?;
        own.fit(context.heap(), bytes).map_err(|error| error.about("the arena"))
    }

    /// The same for a part of a run, which never makes it shrink.
    pub(super) fn lend(&mut self, context: &Context, bytes: usize) -> Result<*mut u8> {
        let own = self.own_within_cap(context, bytes)?;
        own.lend(context.heap(), bytes).map_err(|error| error.about("the arena"))
    }

    fn own_within_cap(&mut self, context: &Context, bytes: usize) -> Result<&mut Elastic> {
        let own = self.own.get_or_insert_with(|| Elastic::new(context.heap().policy()));
        let cap = own.sizing.limit;
        ensure!(
            bytes <= cap,
            OutOfMemory,
            "the arena needs {bytes} bytes; the memory cap leaves {cap}"
        );
        Ok(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;
    use crate::memory::{BufferPolicy, MemoryKind};

    fn capacities(mut arena: Arena, sizes: [usize; 4]) -> [Result<usize, ErrorKind>; 4] {
        let context = Context::shared().unwrap().child(None).unwrap();
        arena.reserve_bytes(&context, 100).unwrap();
        sizes.map(|size| {
            arena.fit(&context, size).map_err(|error| error.kind())?;
            Ok(context.memory_statistics(MemoryKind::Host).live_bytes)
        })
    }

    #[test]
    fn it_keeps_within_its_cap_and_shrinks_only_if_it_may() {
        let eager = BufferPolicy { host_growth_factor: 4.0, shrink_delay: 1, ..Default::default() };
        let (policy, sizes) = (HeldPolicy::own(eager).unwrap(), [101, 301, 200, 10]);
        let capped = capacities(Arena::new(policy, Some(300)), sizes);
        assert_eq!(capped, [Ok(300), Err(ErrorKind::OutOfMemory), Ok(300), Ok(10)]);
        assert_eq!(capacities(Arena::never_shrinking(policy, None), sizes), [Ok(400); 4]);
    }
}
