//! A buffer of bytes that its user resizes, under a buffer policy.

use super::{DType, Layout, RawParts, Tensor};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::memory::{Buffer, BufferPolicy, MemoryKind, Shrinking, Sizing};

/// How a [`ResizableBuffer`] behaves. Start from `default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BufferOptions {
    /// By default, the context's.
    pub buffer_policy: Option<BufferPolicy>,
    /// Whether it waits for the policy's `shrink_delay` before it shrinks, as an arena does.
    pub delay_shrinking: bool,
}

/// Host memory with a size, and a capacity that is no less. It starts out empty.
///
/// The contents stay for as long as the capacity does. A new block holds zeros, and a call that
/// fails changes nothing.
#[derive(Debug)]
pub struct ResizableBuffer {
    context: Context,
    sizing: Sizing,
    /// All the bytes of the capacity, if there are any or they are borrowed.
    block: Option<Tensor>,
    is_borrowed: bool,
    size: usize,
}

impl ResizableBuffer {
    /// An empty buffer that will allocate in `context`.
    pub fn new(context: &Context, options: &BufferOptions) -> Result<Self> {
        context.ensure_cpu()?;
        let policy = context.heap().policy_or(options.buffer_policy)?;
        let shrinking =
            if options.delay_shrinking { Shrinking::AfterDelay } else { Shrinking::AtOnce };
        let sizing = Sizing::new(policy, MemoryKind::Host, shrinking);
        Ok(Self { context: context.clone(), sizing, block: None, is_borrowed: false, size: 0 })
    }

    /// The bytes in use.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The bytes that it has room for.
    pub fn capacity(&self) -> usize {
        self.block.as_ref().map_or(0, Tensor::element_count)
    }

    /// Whether the memory came from [`Self::borrow`].
    pub fn is_borrowed(&self) -> bool {
        self.is_borrowed
    }

    /// The address of the first byte, or null while it has no memory.
    pub fn as_ptr(&self) -> *mut u8 {
        self.block.as_ref().map_or(std::ptr::null_mut(), Tensor::as_ptr)
    }

    /// The bytes in use, as a uint8 tensor that keeps them alive after the buffer has moved on.
    pub fn tensor(&self) -> Result<Tensor> {
        match &self.block {
            Some(block) => Ok(block.view(Layout::checked(&[self.size], None)?, 0)),
            None => Tensor::from_vec::<u8>(&[0], Vec::new()),
        }
    }

    /// Sets the size. Past the capacity, that grows by the policy's factor, or to `size` if that is
    /// more. Below the policy's threshold it shrinks to `size`, unless that is 0.
    pub fn resize(&mut self, size: usize) -> Result<()> {
        if self.is_borrowed {
            self.ensure_borrowed_room(size)?;
        } else {
            let mut sizing = self.sizing.clone();
            let capacity = sizing.next_capacity(self.capacity(), size);
            if size > self.capacity() {
                self.reallocate(capacity, size)?;
            } else if capacity < self.capacity() {
                // If there is no room for a smaller block, the present one still serves.
                let _ = self.reallocate(capacity, capacity);
            }
            self.sizing = sizing;
        }
        self.size = size;
        Ok(())
    }

    /// Grows the capacity to exactly `capacity`, unless it is as large. The size stays.
    pub fn reserve(&mut self, capacity: usize) -> Result<()> {
        if self.is_borrowed {
            self.ensure_borrowed_room(capacity)?;
        } else if capacity > self.capacity() {
            self.reallocate(capacity, capacity)?;
        }
        self.sizing.forget_low_uses();
        Ok(())
    }

    /// Lets go of the memory, borrowed or not, and is empty again.
    pub fn reset(&mut self) {
        (self.block, self.is_borrowed, self.size) = (None, false, 0);
        self.sizing.forget_low_uses();
    }

    /// Uses the bytes of a contiguous, writable tensor until a reset, in place of its own. They
    /// are its size and its capacity, and the capacity cannot change.
    pub fn borrow(&mut self, memory: &Tensor) -> Result<()> {
        ensure!(!memory.is_read_only(), InvalidArgument, "the memory to borrow is read-only");
        ensure!(memory.is_contiguous(), InvalidArgument, "the memory to borrow is not contiguous");
        let size = memory.element_count() * memory.dtype().size();
        let (data, dtype) = (memory.as_ptr(), DType::U8);
        let parts = RawParts { data, dtype, shape: &[size], strides: None, read_only: false };
        // SAFETY: these are the bytes of `memory`, with its owner.
        let block = unsafe { Tensor::from_raw_parts(parts, memory.owner.clone()) }?;
        (self.block, self.is_borrowed, self.size) = (Some(block), true, size);
        Ok(())
    }

    fn ensure_borrowed_room(&self, size: usize) -> Result<()> {
        let capacity = self.capacity();
        ensure!(
            size <= capacity,
            InvalidArgument,
            "{size} bytes were asked of a buffer that borrows {capacity}; reset it first"
        );
        Ok(())
    }

    /// The old block goes last, so that a failure leaves it in place.
    fn reallocate(&mut self, wanted: usize, needed: usize) -> Result<()> {
        let allocate = || {
            let block = Buffer::with_room(self.context.heap(), wanted, needed)?;
            let layout = Layout::checked(&[block.size()], None)?;
            Tensor::owning(Ok(block), DType::U8, layout)
        };
        self.block = (wanted > 0).then(allocate).transpose()?;
        Ok(())
    }
}
