//! Tensors: a dtype, a shape and strides over memory that Tenon owns or borrows.

mod copy;
mod cuda;
mod device_copy;
mod dlpack;
mod dtype;
mod layout;
mod map;
mod resizable;
mod transfer;
mod walk;

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{self, Ordering};

pub(crate) use copy::StridedCopy;
pub(crate) use device_copy::DeviceCopy;
pub use dlpack::{DLManagedTensor, DLManagedTensorVersioned};
pub(crate) use dtype::with_element;
pub use dtype::{Bool, DType, Element, Scalar};
pub use half::{bf16, f16};
pub use layout::MAX_RANK;
pub(crate) use layout::{Axes, Layout, checked_shape, element_count, in_order};
pub use map::TensorMap;
pub(crate) use resizable::{BufferOptions, ResizableBuffer};
pub(crate) use walk::{Patch, Walk};

use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::memory::{Buffer, Lease, MappedFile};

/// Whatever keeps a tensor's memory alive. It is dropped with the last tensor that uses it.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Memory that belongs to someone else, for [`Tensor::from_raw_parts`].
#[derive(Clone, Copy, Debug)]
pub struct RawParts<'a> {
    /// The address of the first element. It need not be aligned.
    pub data: *mut u8,
    /// The type of the elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: &'a [usize],
    /// The distance in elements between neighbours along each axis, or `None` for row-major.
    pub strides: Option<&'a [isize]>,
    /// Whether the memory must not be written.
    pub read_only: bool,
}

/// An array of up to [`MAX_RANK`] axes. A clone is another view of the same memory.
///
/// Safe code changes the elements only through [`Self::as_mut_slice`], while there is no other view.
/// Tenon keeps to the same rule, so what a tensor holds never changes under its readers.
#[derive(Clone)]
pub struct Tensor {
    data: *mut u8,
    dtype: DType,
    layout: Layout,
    read_only: bool,
    owner: Owner,
}

// SAFETY: safe code only reads shared memory, and `owner` keeps it alive on any thread.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

impl Tensor {
    /// Allocates a row-major tensor of zeros on the context's device.
    pub fn zeros(context: &Context, dtype: DType, shape: &[usize]) -> Result<Self> {
        let layout = Layout::checked(shape, None)?;
        match context.device() {
            Device::CPU => Self::zeros_in(context, dtype, layout),
            _ => Self::unwritten_on_gpu(context, dtype, layout)?.cleared(context.stream()?),
        }
    }

    /// Allocates a tensor of zeros on the host, in a layout that has no gaps.
    pub(crate) fn zeros_in(context: &Context, dtype: DType, layout: Layout) -> Result<Self> {
        Self::owning(context.allocate(layout.count() * dtype.size()), dtype, layout)
    }

    /// Allocates a row-major tensor, and has `fill` turn its zeros into its values.
    pub(crate) fn filled_by<T: Element>(
        context: &Context,
        shape: &[usize],
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Self> {
        let tensor = Self::zeros_in(context, T::DTYPE, Layout::checked(shape, None)?)?;
        // SAFETY: the tensor is new, aligned and has this many elements.
        fill(unsafe {
            std::slice::from_raw_parts_mut(tensor.data.cast(), tensor.element_count())
        })?;
        Ok(tensor)
    }

    /// Allocates a row-major tensor without the cost of clearing it.
    ///
    /// # Safety
    /// Each element must be written before it is read.
    pub(crate) unsafe fn unwritten(
        context: &Context,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        let layout = Layout::checked(shape, None)?;
        // SAFETY: the caller vouches for that.
        Self::owning(
            unsafe { context.allocate_unwritten(layout.count() * dtype.size()) },
            dtype,
            layout,
        )
    }

    /// Allocates a tensor on the context's device, in a layout without gaps, for work to fill.
    pub(crate) fn to_be_written(context: &Context, dtype: DType, layout: Layout) -> Result<Self> {
        match context.device() {
            Device::CPU => Self::zeros_in(context, dtype, layout),
            _ => Self::unwritten_on_gpu(context, dtype, layout),
        }
    }

    fn owning(buffer: Result<Buffer>, dtype: DType, layout: Layout) -> Result<Self> {
        let buffer = buffer.map_err(|e| e.about(format_args!("{dtype} {:?}", layout.shape)))?;
        Ok(Self { data: buffer.as_ptr(), dtype, layout, read_only: false, owner: Arc::new(buffer) })
    }

    /// A row-major tensor whose buffer is recycled when the last view of it is gone.
    pub(crate) fn leased(lease: Lease, dtype: DType, shape: &[usize]) -> Result<Self> {
        let (layout, data) = (Layout::checked(shape, None)?, lease.buffer().as_ptr());
        assert!(layout.count() * dtype.size() <= lease.buffer().size());
        Ok(Self { data, dtype, layout, read_only: false, owner: Arc::new(lease) })
    }

    /// Makes a row-major tensor of `values`, without a copy.
    pub fn from_vec<T: Element>(shape: &[usize], mut values: Vec<T>) -> Result<Self> {
        let layout = Layout::checked(shape, None)?;
        let (needed, given) = (layout.count(), values.len());
        ensure!(
            needed == given,
            InvalidArgument,
            "shape {shape:?} has {needed} elements, but {given} values were given"
        );
        let data = values.as_mut_ptr().cast();
        Ok(Self { data, dtype: T::DTYPE, layout, read_only: false, owner: Arc::new(values) })
    }

    /// Wraps host memory without a copy.
    ///
    /// # Safety
    /// Every element must stay readable while `owner` lives. None may change while Tenon reads it,
    /// while a slice of it is borrowed, or while a [`Csr`](crate::sampling::Csr) shares it. Unless
    /// `read_only` is set they must be writable too, by whoever has the only reference to `owner`.
    pub unsafe fn from_raw_parts(parts: RawParts<'_>, owner: Owner) -> Result<Self> {
        let RawParts { data, dtype, shape, strides, read_only } = parts;
        let layout = Layout::checked(shape, strides)?;
        ensure!(
            !data.is_null() || layout.count() == 0,
            InvalidArgument,
            "data is NULL, but shape {shape:?} has elements"
        );
        // Slices may not start at NULL even when they are empty.
        let data = if data.is_null() { std::ptr::dangling_mut::<u64>().cast() } else { data };
        Ok(Self { data, dtype, layout, read_only, owner })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The distance in elements between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// The number of elements.
    pub fn element_count(&self) -> usize {
        self.layout.count()
    }

    /// Where the memory is.
    pub fn device(&self) -> Device {
        self.device_buffer().map_or(Device::CPU, |buffer| buffer.gpu().device())
    }

    /// For work that has no kernels for a GPU. `name` says which tensor this is.
    pub(crate) fn ensure_on_host(&self, name: impl fmt::Display) -> Result<()> {
        let device = self.device();
        ensure!(
            device == Device::CPU,
            Unsupported,
            "{name} is on {device}, but this takes only tensors on the CPU; copy it there first"
        );
        Ok(())
    }

    /// Whether the memory must not be written, as that of a mapped file.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// The address of the first element in the host's memory.
    ///
    /// # Panics
    /// If the tensor is on a GPU, so that no code for the CPU can ever read through that address.
    pub(crate) fn as_ptr(&self) -> *mut u8 {
        assert!(self.device() == Device::CPU, "code for the CPU was given {self:?}");
        self.data
    }

    /// The address of the first element on its own device.
    pub fn address(&self) -> usize {
        self.data.expose_provenance()
    }

    /// Whether it is row-major, without gaps, and aligned for its dtype.
    pub fn is_contiguous(&self) -> bool {
        self.is_aligned() && self.layout.is_row_major()
    }

    /// The elements' bytes, if the tensor is on the CPU and row-major without gaps.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        let size = self.element_count() * self.dtype.size();
        let is_plain = self.layout.is_row_major() && self.device() == Device::CPU;
        // SAFETY: a row-major tensor's elements are the `size` bytes at `data`.
        is_plain.then(|| unsafe { std::slice::from_raw_parts(self.data, size) })
    }

    /// The elements, if the tensor is on the CPU, is contiguous and holds `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        let bytes = self.as_bytes().filter(|_| self.dtype == T::DTYPE)?;
        bytemuck::try_cast_slice(bytes).ok()
    }

    /// The same to write to, if the memory is this tensor's alone. A clone shares it, and so does a
    /// map, graph or scheduler that holds one. A [`copy`](Self::copy) on the CPU always gives it.
    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        let count = self.as_slice::<T>()?.len();
        // Any other owner may be one of several that keep the same memory.
        let owner = Arc::get_mut(&mut self.owner).filter(|_| !self.read_only)?;
        let is_sole = owner.is::<Buffer>() || owner.is::<Lease>() || owner.is::<Vec<T>>();
        // SAFETY: these are `count` aligned elements, which nothing else can reach.
        is_sole.then(|| unsafe { std::slice::from_raw_parts_mut(self.data.cast(), count) })
    }

    /// Copies the elements out in row-major order. The tensor must hold `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let (dtype, count) = (self.dtype, self.element_count());
        ensure!(dtype == T::DTYPE, InvalidArgument, "the dtype is {dtype}; expected {}", T::DTYPE);
        if self.device() != Device::CPU {
            return self.copy(&Context::shared()?)?.to_vec();
        }
        let mut values = Vec::new();
        values
            .try_reserve_exact(count)
            .map_err(|_| error!(OutOfMemory, "cannot allocate {count} values of {dtype}"))?;
        values.resize(count, T::zeroed());
        let copy = StridedCopy::new(dtype, &Layout::row_major(self.shape()), &self.layout);
        // SAFETY: `values` is new and holds every element.
        unsafe { copy.run_here(values.as_mut_ptr().cast(), self.data) };
        Ok(values)
    }

    /// Copies the elements into a new contiguous tensor on the context's device.
    pub fn copy(&self, context: &Context) -> Result<Self> {
        self.copy_in(context, Layout::row_major(self.shape()))
    }

    /// This tensor if it is contiguous and on the context's device, and else a copy that is.
    pub fn to_contiguous(&self, context: &Context) -> Result<Self> {
        let will_do = self.is_contiguous() && self.device() == context.device();
        if will_do { Ok(self.clone()) } else { self.copy(context) }
    }

    /// Copies the elements into a new tensor whose layout has no gaps.
    pub(crate) fn copy_in(&self, context: &Context, layout: Layout) -> Result<Self> {
        self.converted(context, self.dtype, layout)
    }

    /// Another view of the same elements, through which they must not be written.
    pub(crate) fn to_read_only(&self) -> Self {
        Self { read_only: true, ..self.clone() }
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn is_aligned(&self) -> bool {
        self.data.addr().is_multiple_of(self.dtype.size())
    }

    /// Whether its memory is a buffer of Tenon's that nothing else can reach.
    pub(crate) fn is_private(&self) -> bool {
        let is_own =
            self.owner.is::<Buffer>() || self.device_buffer().is_some_and(|it| it.is_pooled());
        let is_private = is_own && Arc::strong_count(&self.owner) == 1;
        // What another thread read before it dropped its view must come before the caller's writes.
        atomic::fence(Ordering::Acquire);
        is_private
    }

    /// Another view of this tensor's elements, which starts `offset` elements further on.
    pub(crate) fn view(&self, layout: Layout, offset: isize) -> Self {
        let (own, new) = (self.layout.extent(), layout.extent());
        let inside = own.start <= new.start + offset && new.end + offset <= own.end;
        assert!(new.is_empty() || inside, "a view must lie within its tensor");
        let offset = if new.is_empty() { 0 } else { offset };
        let data = self.data.wrapping_offset(offset * self.dtype.size() as isize);
        Self { data, layout, owner: self.owner.clone(), ..*self }
    }

    /// Some of its memory as other elements, of which the first is `offset` bytes after its own.
    pub(crate) fn reinterpreted(&self, offset: usize, dtype: DType, layout: Layout) -> Self {
        let data = self.data.wrapping_add(offset);
        let view = Self { data, dtype, layout, owner: self.owner.clone(), ..*self };
        let (own, new) = (self.addresses(), view.addresses());
        assert!(
            new.is_empty() || own.start <= new.start && new.end <= own.end,
            "a view must lie within its tensor"
        );
        view
    }

    /// What keeps its memory, without keeping that.
    pub(crate) fn weak_owner(&self) -> std::sync::Weak<dyn Any + Send + Sync> {
        Arc::downgrade(&self.owner)
    }

    /// Itself if it is contiguous, and else a copy on the same device.
    pub(crate) fn compacted(&self, context: &Context) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.copy(&context.on(self.device())?) }
    }

    /// Says that the elements will not be read again soon. If they are in a mapped file, they stop
    /// counting towards the process's memory.
    pub(crate) fn evict(&self) {
        if let Some(file) = self.owner.downcast_ref::<MappedFile>() {
            file.evict(self.addresses());
        }
    }

    /// The addresses between which all its bytes lie.
    pub(crate) fn addresses(&self) -> Range<usize> {
        let (size, extent) = (self.dtype.size() as isize, self.layout.extent());
        let address = |offset: isize| self.data.wrapping_offset(offset * size).addr();
        address(extent.start)..address(extent.end)
    }

    /// Whether the addresses of the two meet, even if their elements only interleave.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (own, other) = (self.addresses(), other.addresses());
        own.start.max(other.start) < own.end.min(other.end)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device() {
            Device::CPU => write!(f, "Tensor({} {:?})", self.dtype, self.shape()),
            device => write!(f, "Tensor({} {:?} on {device})", self.dtype, self.shape()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_strides_are_read_in_row_major_order() {
        let base = Tensor::from_vec(&[2, 3], vec![0_i16, 1, 2, 3, 4, 5]).unwrap();
        let read = |shape: &[usize], strides: &[isize], offset| {
            let view = base.view(Layout::checked(shape, Some(strides)).unwrap(), offset);
            view.to_vec::<i16>().unwrap()
        };
        assert_eq!(read(&[3, 2], &[1, 3], 0), [0, 3, 1, 4, 2, 5]);
        assert_eq!(read(&[2, 3], &[-3, -1], 5), [5, 4, 3, 2, 1, 0]);
        assert_eq!(read(&[2, 2], &[0, 2], 3), [3, 5, 3, 5]);
        assert_eq!(read(&[], &[], 4), [4]);
        assert!(read(&[0, 2], &[1, 1], 0).is_empty());
    }

    #[test]
    fn only_memory_that_nothing_shares_can_be_written() {
        let mut tensor = Tensor::from_vec(&[2], vec![1_i32, 2]).unwrap();
        let (clone, weak) = (tensor.clone(), tensor.weak_owner());
        assert!(tensor.as_mut_slice::<i32>().is_none());
        drop(clone);
        assert!(tensor.as_mut_slice::<i32>().is_none());
        drop(weak);
        assert!(tensor.as_mut_slice::<u32>().is_none());
        tensor.as_mut_slice().unwrap()[1] = 5_i32;
        assert_eq!(tensor.as_slice(), Some(&[1_i32, 5][..]));

        let mut copy = tensor.copy(&Context::shared().unwrap()).unwrap();
        assert!(copy.as_mut_slice::<i32>().is_some());
        copy = copy.to_read_only();
        assert!(copy.as_mut_slice::<i32>().is_none());
    }

    #[test]
    fn a_large_transposing_copy_is_right_on_several_threads() {
        let context = &Context::for_each_isa(3)[0];
        let base = Tensor::from_vec(&[37, 41, 43], (0..37 * 41 * 43).collect()).unwrap();
        let copy = base.view(base.layout().select(&[2, 0, 1]), 0).copy(context).unwrap();
        let expected = (0..43).flat_map(|c| (0..37 * 41).map(move |pixel| pixel * 43 + c));
        assert_eq!(copy.as_slice::<i32>().unwrap(), Vec::from_iter(expected));
    }
}
