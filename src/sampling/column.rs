//! A growing vector of int64 in a recycled buffer, which becomes a tensor without a copy.

use crate::error::Result;
use crate::memory::{Lease, Recycler};
use crate::tensor::{DType, Tensor, TensorMap};

pub struct Column {
    lease: Lease,
    len: usize,
}

impl Column {
    pub fn with_capacity(recycler: &Recycler, capacity: usize) -> Result<Self> {
        Ok(Self { lease: recycler.take(capacity.saturating_mul(size_of::<i64>()))?, len: 0 })
    }

    /// A column of `len` values that the caller must overwrite.
    pub fn unwritten(recycler: &Recycler, len: usize) -> Result<Self> {
        Ok(Self { len, ..Self::with_capacity(recycler, len)? })
    }

    pub fn copy_of(recycler: &Recycler, values: &[i64]) -> Result<Self> {
        let mut column = Self::unwritten(recycler, values.len())?;
        column.values_mut().copy_from_slice(values);
        Ok(column)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.lease.buffer().size() / size_of::<i64>()
    }

    pub fn values(&self) -> &[i64] {
        // SAFETY: the buffer is aligned and initialised, and holds at least `len` values.
        unsafe { std::slice::from_raw_parts(self.lease.buffer().as_ptr().cast(), self.len) }
    }

    pub fn values_mut(&mut self) -> &mut [i64] {
        let len = self.len;
        &mut self.room()[..len]
    }

    /// The values, and the room after them.
    pub fn room(&mut self) -> &mut [i64] {
        let first = self.lease.buffer().as_ptr().cast();
        // SAFETY: the buffer is aligned and initialised, and this column is its only user.
        unsafe { std::slice::from_raw_parts_mut(first, self.capacity()) }
    }

    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity());
        self.len = len;
    }

    /// Makes room for `more` values.
    pub fn reserve(&mut self, recycler: &Recycler, more: usize) -> Result<()> {
        let needed = self.len.saturating_add(more);
        if needed > self.capacity() {
            let mut larger = Self::with_capacity(recycler, needed)?;
            larger.room()[..self.len].copy_from_slice(self.values());
            self.lease = larger.lease;
        }
        Ok(())
    }

    /// Appends `more` values that the caller must overwrite.
    pub fn extend(&mut self, recycler: &Recycler, more: usize) -> Result<&mut [i64]> {
        self.reserve(recycler, more)?;
        self.len += more;
        let start = self.len - more;
        Ok(&mut self.values_mut()[start..])
    }

    pub fn into_tensor(self) -> Result<Tensor> {
        Tensor::leased(self.lease, DType::I64, &[self.len])
    }
}

/// A result made of the columns that are present.
pub fn named<const N: usize>(columns: [(&str, Option<Column>); N]) -> Result<TensorMap> {
    let mut map = TensorMap::new();
    for (name, column) in columns {
        if let Some(column) = column {
            map.insert(name, column.into_tensor()?);
        }
    }
    Ok(map)
}
