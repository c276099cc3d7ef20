//! Copies and casts between tensors, on one device or across two.

use std::slice;

use super::{DType, DeviceCopy, Element, Layout, Scalar, StridedCopy, Tensor, Walk, with_element};
use crate::context::Context;
use crate::device::Device;
use crate::device::cpu::Shared;
use crate::error::{Result, ensure};

/// Larger uploads go straight from the host's memory, rather than keep so much of it pinned.
const MAX_STAGED_BYTES: usize = 16 << 20;

impl Tensor {
    /// Copies the elements into a new contiguous tensor of `dtype` on the context's device.
    /// Integers wrap, and floats are cut towards zero to become integers.
    pub fn cast(&self, context: &Context, dtype: DType) -> Result<Self> {
        self.converted(context, dtype, Layout::row_major(self.shape()))
    }

    /// Copies the elements into a new tensor on the context's device, in a layout without gaps.
    pub(crate) fn converted(
        &self,
        context: &Context,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self> {
        let target = Self::to_be_written(context, dtype, layout)?;
        // SAFETY: the target is new.
        unsafe { target.assign(context, self) }?;
        Ok(target)
    }

    /// Overwrites the elements with those of `source`, which has the same shape, and any dtype and
    /// device. The host's memory is done with on return; work within GPUs is only queued.
    ///
    /// # Safety
    /// No other thread may be using this tensor's elements, and no slice of them may exist.
    pub unsafe fn copy_from(&self, context: &Context, source: &Self) -> Result<()> {
        let (shape, given) = (self.shape(), source.shape());
        ensure!(
            shape == given,
            InvalidArgument,
            "the source has shape {given:?}; expected {shape:?}"
        );
        ensure!(!self.read_only, InvalidArgument, "the target is read-only");
        ensure!(
            self.element_count() == 0 || !self.layout.may_repeat(),
            InvalidArgument,
            "the target has shape {shape:?} and strides {:?}, so its elements may overlap",
            self.strides()
        );
        let overlaps = self.overlaps(source);
        let apart = if overlaps { &source.copy(&context.on(self.device())?)? } else { source };
        // SAFETY: the two share no element, and the caller vouches for the rest.
        unsafe { self.assign(context, apart) }
    }

    /// The caller has the only access to this tensor, which shares no element with `source`.
    unsafe fn assign(&self, context: &Context, source: &Self) -> Result<()> {
        if self.element_count() == 0 {
            return Ok(());
        }
        let (to, from) = (self.device(), source.device());
        let context = &context.on(if to == Device::CPU { from } else { to })?;
        // SAFETY: the caller vouches for the target, and each tensor is valid for its layout.
        unsafe {
            if to == from {
                return self.assign_nearby(context, source);
            }
            // Only plain runs of bytes cross, and a cast is done on the GPU.
            let crossing_dtype = if to == Device::CPU { self.dtype } else { source.dtype };
            if self.dtype != crossing_dtype || !self.layout.is_row_major() {
                return self.assign(context, &source.cast(&context.on(to)?, crossing_dtype)?);
            }
            if from == Device::CPU {
                return self.upload(context, source);
            }
            let is_ready = source.dtype == self.dtype && source.is_contiguous();
            let source =
                if is_ready { source } else { &source.cast(&context.on(from)?, self.dtype)? };
            let (stream, size) = (context.stream()?, self.addresses().len());
            let start = source.read_from_peer_on(stream)?;
            match source.device_buffer().filter(|_| to != Device::CPU) {
                Some(peer) => {
                    stream.copy_from_peer(self.write_on(stream)?, (peer.gpu(), start), size)
                }
                None => stream.download(slice::from_raw_parts_mut(self.data, size), start),
            }
        }
    }

    /// Both tensors are on the context's device.
    unsafe fn assign_nearby(&self, context: &Context, source: &Self) -> Result<()> {
        // SAFETY: as for `assign`.
        unsafe {
            if let Ok(stream) = context.stream() {
                let copy =
                    DeviceCopy::new((self.dtype, &self.layout), (source.dtype, &source.layout));
                copy.queue(stream, self.write_on(stream)?, source.read_on(stream)?)
            } else if self.dtype == source.dtype {
                let copy = StridedCopy::new(self.dtype, &self.layout, &source.layout);
                copy.run(context.pool(), self.data, source.data)
            } else {
                self.cast_on_host(context, source)
            }
        }
    }

    unsafe fn cast_on_host(&self, context: &Context, source: &Self) -> Result<()> {
        let load: unsafe fn(_, _) -> _ = with_element!(source.dtype, T => load::<T>);
        let store: unsafe fn(_, _, _) = with_element!(self.dtype, T => store::<T>);
        let addresses = Shared((self.data, source.data));
        Walk::new([&self.layout, &source.layout]).in_parallel(context.pool(), |patch| {
            let (target, source) = addresses.get();
            // SAFETY: patches lie within the layouts and do not overlap.
            patch.for_each(|[to, from]| unsafe { store(target, to, load(source, from)) });
        })
    }

    /// This tensor is row-major on the context's GPU, and `source` has its dtype, on the host.
    unsafe fn upload(&self, context: &Context, source: &Self) -> Result<()> {
        let (stream, policy) = (context.stream()?, context.buffer_policy());
        let (target, size) = (self.write_on(stream)?, self.addresses().len());
        if size <= MAX_STAGED_BYTES && !policy.restrict_pinned_memory {
            let (pool, factor) = (context.pinned_pool()?, policy.host_growth_factor);
            let copy = StridedCopy::new(self.dtype, &self.layout, &source.layout);
            // SAFETY: the pinned block and the target both have room for the layout.
            return unsafe {
                let fill = |block| copy.run(context.pool(), block, source.data);
                pool.upload(stream, (target, size), factor, fill)
            };
        }
        let source = source.to_contiguous(&context.host())?;
        // SAFETY: both tensors are `size` bytes without gaps.
        unsafe { stream.upload(target, slice::from_raw_parts(source.data, size)) }
    }
}

unsafe fn load<T: Element>(data: *mut u8, offset: isize) -> Scalar {
    // SAFETY: the caller vouches for the element.
    unsafe { data.cast::<T>().offset(offset).read_unaligned() }.to_scalar()
}

unsafe fn store<T: Element>(data: *mut u8, offset: isize, value: Scalar) {
    // SAFETY: the caller vouches for the element.
    unsafe { data.cast::<T>().offset(offset).write_unaligned(T::from_scalar(value)) }
}
