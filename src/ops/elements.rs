//! Checked access to contiguous elements whose dtype is known only at run time. With it, an operator
//! whose speed matters little is written, and compiled, once for all dtypes.

use std::marker::PhantomData;
use std::slice;

use crate::tensor::{DType, Element, Scalar, Tensor, with_element};

pub type Read = unsafe fn(*const u8, isize) -> Scalar;
pub type Write = unsafe fn(*mut u8, isize, Scalar);

/// The function that reads the element at an offset from an address.
pub fn read_function(dtype: DType) -> Read {
    unsafe fn read<T: Element>(data: *const u8, offset: isize) -> Scalar {
        // SAFETY: the caller gives the offset of an element.
        unsafe { *data.cast::<T>().offset(offset) }.to_scalar()
    }
    with_element!(dtype, T => read::<T> as Read)
}

/// The function that writes it.
pub fn write_function(dtype: DType) -> Write {
    unsafe fn write<T: Element>(data: *mut u8, offset: isize, value: Scalar) {
        // SAFETY: the caller gives the offset of an element.
        unsafe { *data.cast::<T>().offset(offset) = T::from_scalar(value) }
    }
    with_element!(dtype, T => write::<T> as Write)
}

/// The least and the greatest value of a dtype.
pub fn bounds(dtype: DType) -> [Scalar; 2] {
    let bits = 8 * dtype.size();
    match dtype {
        _ if dtype.is_float() => [f64::NEG_INFINITY, f64::INFINITY].map(Scalar::Float),
        DType::Bool => [0, 1].map(Scalar::Int),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => [0, (1 << bits) - 1].map(Scalar::Int),
        _ => [-(1 << (bits - 1)), (1 << (bits - 1)) - 1].map(Scalar::Int),
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    data: *const u8,
    pub dtype: DType,
    pub count: usize,
    read: Read,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> Reader<'a> {
    /// # Safety
    /// The address must be aligned, and hold that many elements which do not change for `'a`.
    pub unsafe fn new(data: *const u8, dtype: DType, count: usize) -> Self {
        Self { data, dtype, count, read: read_function(dtype), memory: PhantomData }
    }

    /// The tensor must be contiguous and aligned, as an eager operator's inputs are.
    pub fn of(tensor: &'a Tensor) -> Self {
        assert!(tensor.is_contiguous() && tensor.is_aligned());
        // SAFETY: that was just checked.
        unsafe { Self::new(tensor.as_ptr(), tensor.dtype(), tensor.element_count()) }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Scalar {
        assert!(index < self.count);
        // SAFETY: the index is in range, and the function is the dtype's.
        unsafe { (self.read)(self.data, index as isize) }
    }

    #[inline]
    pub fn float(&self, index: usize) -> f64 {
        self.get(index).to_f64()
    }

    /// A float is cut towards zero, and what is out of range becomes the nearest `i64`.
    #[inline]
    pub fn int(&self, index: usize) -> i64 {
        match self.get(index) {
            Scalar::Int(value) => value.min(i64::MAX.into()) as i64,
            Scalar::Float(value) => value as i64,
        }
    }

    /// The low 64 bits of an integer.
    #[inline]
    pub fn bits(&self, index: usize) -> u64 {
        match self.get(index) {
            Scalar::Int(value) => value as u64,
            Scalar::Float(value) => value as u64,
        }
    }

    /// All the elements, if they are of that type.
    pub fn as_slice<T: Element>(&self) -> Option<&'a [T]> {
        (self.dtype == T::DTYPE).then(|| match self.count {
            0 => &[][..],
            // SAFETY: the dtype is right, and `new`'s caller vouched for the rest.
            count => unsafe { slice::from_raw_parts(self.data.cast(), count) },
        })
    }

    /// A number that sorts as the element does, with NaN above all else.
    #[inline]
    pub fn rank_of(&self, index: usize) -> u64 {
        match self.get(index) {
            Scalar::Int(value) if self.dtype == DType::U64 => value as u64,
            Scalar::Int(value) => (value as u64) ^ (1 << 63),
            Scalar::Float(value) => rank_of_float(value),
        }
    }
}

/// As [`Reader::rank_of`].
#[inline(always)]
pub fn rank_of_float(value: f64) -> u64 {
    // Adding zero makes -0 equal to 0.
    let bits = (value + 0.0).to_bits();
    let flipped = ((bits as i64 >> 63) as u64) | 1 << 63;
    if value.is_nan() { u64::MAX } else { bits ^ flipped }
}

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    data: *mut u8,
    size: usize,
    pub count: usize,
    write: Write,
    memory: PhantomData<&'a mut [u8]>,
}

impl Writer<'_> {
    /// # Safety
    /// The address must be aligned, with room for that many elements. For as long as the writer
    /// lives, no other thread and no reference may touch those that it writes.
    pub unsafe fn new(data: *mut u8, dtype: DType, count: usize) -> Self {
        Self { data, size: dtype.size(), count, write: write_function(dtype), memory: PhantomData }
    }

    #[inline]
    pub fn set(&self, index: usize, value: Scalar) {
        assert!(index < self.count);
        // SAFETY: the index is in range, and the function is the dtype's.
        unsafe { (self.write)(self.data, index as isize, value) }
    }

    #[inline]
    pub fn set_float(&self, index: usize, value: f64) {
        self.set(index, Scalar::Float(value));
    }

    #[inline]
    pub fn set_int(&self, index: usize, value: impl Into<i128>) {
        self.set(index, Scalar::Int(value.into()));
    }

    /// As [`Self::set`], with no conversion. `T` must have the elements' size.
    #[inline]
    pub fn put<T: Element>(&self, index: usize, value: T) {
        assert!(size_of::<T>() == self.size && index < self.count);
        // SAFETY: both were just checked.
        unsafe { *self.data.cast::<T>().add(index) = value }
    }

    /// Sets each element to a function of its counterpart in `source`, in a loop that can be
    /// vectorised. `To` must have the elements' size.
    #[inline]
    pub fn map<From: Copy, To: Element>(&self, source: &[From], function: impl Fn(From) -> To) {
        assert!(size_of::<To>() == self.size && source.len() == self.count);
        for (at, &value) in source.iter().enumerate() {
            // SAFETY: both sizes were just checked.
            unsafe { *self.data.cast::<To>().add(at) = function(value) };
        }
    }

    pub fn clear(&self) {
        // SAFETY: these are its own elements, and zeros are valid in every dtype.
        unsafe { self.data.write_bytes(0, self.count * self.size) }
    }

    /// Copies the bits of `count` elements of the same size, from `from` in the source to `to`.
    #[inline]
    pub fn copy(&self, to: usize, source: &Reader, from: usize, count: usize) {
        assert!(source.dtype.size() == self.size && count <= self.count.min(source.count));
        assert!(to <= self.count - count && from <= source.count - count);
        let size = self.size;
        // SAFETY: both ranges were just checked.
        unsafe { source.data.add(from * size).copy_to(self.data.add(to * size), count * size) }
    }
}
