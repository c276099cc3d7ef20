//! Shapes, and where each element of one sits in memory.

use std::ops::Range;

use smallvec::SmallVec;

use crate::error::{Result, ensure, error};
use crate::sort;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 32;

/// Tensors span at most 2^56 elements. That is more than any address space holds, and leaves room
/// to multiply by an element's size, or to add a few such counts, without overflow.
const MAX_ELEMENTS: usize = 1 << 56;

/// The number of elements in a shape, if its rank and size are within the limits.
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    check_rank(shape.len())?;
    // Strides and partial products ignore empty axes, so those must not hide an overflow.
    let span = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1)));
    ensure!(
        span.is_some_and(|span| span <= MAX_ELEMENTS),
        InvalidArgument,
        "shape {shape:?} is too large: its size overflows"
    );
    Ok(shape.iter().product())
}

fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, InvalidArgument, "the rank is {rank}; expected at most {MAX_RANK}");
    Ok(())
}

/// Converts sizes that came from a file or from C, and checks them as [`element_count`] does.
pub(crate) fn checked_shape(sizes: &[i64]) -> Result<Vec<usize>> {
    check_rank(sizes.len())?;
    let shape = sizes.iter().map(|&size| usize::try_from(size)).collect::<Result<Vec<_>, _>>();
    let shape =
        shape.map_err(|_| error!(InvalidArgument, "shape {sizes:?} has a negative size"))?;
    element_count(&shape)?;
    Ok(shape)
}

/// A value for each axis. Planning makes thousands, and up to an image's rank they allocate nothing.
pub(crate) type Axes<T> = SmallVec<[T; 4]>;

/// The axes of that rank, from the first to the last.
pub(crate) fn in_order(rank: usize) -> Axes<usize> {
    (0..rank).collect()
}

/// A shape with strides, which count elements and may be zero or negative.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Axes<usize>,
    pub strides: Axes<isize>,
}

// Inlined at their hundreds of callers, this and the methods marked so would take 100 KB.
impl Clone for Layout {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self { shape: self.shape[..].into(), strides: self.strides[..].into() }
    }
}

impl Layout {
    /// Checks a shape and strides that came from outside. No strides means row-major.
    pub fn checked(shape: &[usize], strides: Option<&[isize]>) -> Result<Self> {
        element_count(shape)?;
        let Some(strides) = strides else { return Ok(Self::row_major(shape)) };
        ensure!(
            strides.len() == shape.len(),
            InvalidArgument,
            "shape {shape:?} and strides {strides:?} differ in rank"
        );
        let reach = shape.iter().zip(strides).try_fold(0_usize, |reach, (size, stride)| {
            reach.checked_add(size.saturating_sub(1).checked_mul(stride.unsigned_abs())?)
        });
        ensure!(
            reach.is_some_and(|reach| reach <= MAX_ELEMENTS),
            InvalidArgument,
            "strides {strides:?} are too large for shape {shape:?}: the offsets overflow"
        );
        Ok(Self { shape: shape.into(), strides: strides.into() })
    }

    /// No gaps, with the last axis innermost.
    #[inline(never)]
    pub fn row_major(shape: &[usize]) -> Self {
        Self::dense(shape, &in_order(shape.len()))
    }

    /// No gaps, with the axes nested in `order`, outermost first.
    #[inline(never)]
    pub fn dense(shape: &[usize], order: &[usize]) -> Self {
        let mut strides = Axes::from_elem(0, shape.len());
        let mut stride = 1;
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Self { shape: shape.into(), strides }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline(never)]
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size and stride of an axis.
    pub fn axis(&self, axis: usize) -> (usize, isize) {
        (self.shape[axis], self.strides[axis])
    }

    /// The offset of the element that is `index` from the first in row-major order.
    #[inline]
    pub fn offset_of(&self, mut index: usize) -> isize {
        let mut offset = 0;
        for (&size, &stride) in self.shape.iter().zip(&self.strides).rev() {
            offset += (index % size) as isize * stride;
            index /= size;
        }
        offset
    }

    /// Whether both put every element in the same place. An axis of one element has no stride.
    #[inline(never)]
    pub fn matches(&self, other: &Self) -> bool {
        let same = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == other.strides[axis];
        self.shape == other.shape && (self.count() == 0 || (0..self.rank()).all(same))
    }

    #[inline(never)]
    pub fn is_row_major(&self) -> bool {
        // Every run asks this, so it builds no layout to compare with.
        let mut axes = self.shape.iter().zip(&self.strides).rev();
        let next = |step: usize, (&size, &stride): (&usize, &isize)| {
            (size == 1 || stride == step as isize).then(|| step * size)
        };
        self.count() == 0 || axes.try_fold(1, next).is_some()
    }

    /// Whether it has no gaps or repeats, with the axes nested in `order`.
    #[inline(never)]
    pub fn is_dense_in(&self, order: &[usize]) -> bool {
        self.matches(&Self::dense(&self.shape, order))
    }

    /// The axes from the outermost in memory to the innermost. Those that have no say, being
    /// broadcast or of one element, keep their places.
    #[inline(never)]
    pub fn order(&self) -> Axes<usize> {
        let moves = |axis: &usize| self.shape[*axis] > 1 && self.strides[*axis] != 0;
        let mut sorted: Axes<usize> = (0..self.rank()).filter(moves).collect();
        sort::by_key(&mut sorted, |&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs()));
        let mut order = in_order(self.rank());
        for (place, axis) in (0..self.rank()).filter(moves).zip(sorted) {
            order[place] = axis;
        }
        order
    }

    /// Whether two elements may share a place. Axes that interleave are taken to, though a few
    /// such layouts do not.
    #[inline(never)]
    pub fn may_repeat(&self) -> bool {
        let reach =
            |axis: usize| self.shape[axis].saturating_sub(1) * self.strides[axis].unsigned_abs();
        let rank_of = |axis: usize| (self.strides[axis].unsigned_abs(), axis);
        (0..self.rank()).filter(|&axis| self.shape[axis] > 1).any(|axis| {
            let inner = (0..self.rank()).filter(|&other| rank_of(other) < rank_of(axis));
            self.strides[axis].unsigned_abs() <= inner.map(reach).sum()
        })
    }

    /// The offsets between which all elements lie, relative to the first element.
    #[inline(never)]
    pub fn extent(&self) -> Range<isize> {
        if self.count() == 0 {
            return 0..0;
        }
        let reaches = self.shape.iter().zip(&self.strides);
        let reaches = reaches.map(|(&size, stride)| (size as isize - 1) * stride);
        reaches.fold(0..1, |extent, reach| extent.start + reach.min(0)..extent.end + reach.max(0))
    }

    /// The same elements with only `axes`, in that order.
    #[inline(never)]
    pub fn select(&self, axes: &[usize]) -> Self {
        Self {
            shape: axes.iter().map(|&axis| self.shape[axis]).collect(),
            strides: axes.iter().map(|&axis| self.strides[axis]).collect(),
        }
    }

    /// Part of one axis, and the offset at which it starts.
    #[inline(never)]
    pub fn slice(&self, axis: usize, range: Range<usize>) -> (Self, isize) {
        let mut slice = self.clone();
        slice.shape[axis] = range.len();
        (slice, if range.is_empty() { 0 } else { range.start as isize * self.strides[axis] })
    }

    /// The distance between rows along the last axis, if they are contiguous and evenly spaced.
    #[inline(never)]
    pub fn row_stride(&self) -> Option<isize> {
        let (&columns, others) = self.shape.split_last()?;
        let matrix = self.reshape(&[others.iter().product(), columns])?;
        (columns <= 1 || matrix.strides[1] == 1).then_some(matrix.strides[0])
    }

    /// The same memory repeated to fill `shape`, which it must broadcast to.
    #[inline(never)]
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        let mut strides = Axes::from_elem(0, shape.len());
        for (axis, stride) in strides[shape.len() - self.rank()..].iter_mut().enumerate() {
            *stride = if self.shape[axis] == 1 { 0 } else { self.strides[axis] };
        }
        Self { shape: shape.into(), strides }
    }

    /// The same elements in row-major order under `shape`, if strides can express that.
    #[inline(never)]
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut reshaped = Self::row_major(shape);
        if self.count() == 0 {
            return Some(reshaped);
        }
        // New axes are carved, innermost first, out of runs of old axes that are evenly spaced.
        let mut old_axes =
            self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| **size > 1);
        let (mut left, mut stride) = (1, 1);
        for axis in (0..shape.len()).rev() {
            while left % shape[axis] != 0 {
                let (&size, &old_stride) = old_axes.next()?;
                if left == 1 {
                    stride = old_stride;
                } else if old_stride != stride * left as isize {
                    return None;
                }
                left *= size;
            }
            reshaped.strides[axis] = stride;
            left /= shape[axis];
            stride *= shape[axis] as isize;
        }
        Some(reshaped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_that_overflow_are_refused_even_beside_an_empty_axis() {
        assert_eq!(element_count(&[2, 0, 3]).unwrap(), 0);
        assert!(element_count(&[1 << 40, 1 << 40]).is_err());
        assert!(element_count(&[0, 1 << 40, 1 << 40]).is_err());
        assert!(element_count(&[1; MAX_RANK + 1]).is_err());
        assert!(checked_shape(&[2, -1]).is_err());
        assert!(Layout::checked(&[3], Some(&[isize::MIN])).is_err());
    }

    #[test]
    fn a_reshape_is_a_view_exactly_when_strides_allow() {
        let channels_last = Layout::dense(&[2, 6, 4, 5], &[0, 2, 3, 1]);
        let strides =
            |shape: &[usize]| channels_last.reshape(shape).map(|layout| layout.strides.to_vec());
        assert_eq!(strides(&[2, 6, 20]), Some(vec![120, 1, 6]));
        assert_eq!(strides(&[2, 2, 3, 10, 2]), Some(vec![120, 3, 1, 12, 6]));
        assert_eq!(strides(&[2, 120]), None);
        assert_eq!(*channels_last.order(), [0, 2, 3, 1]);
    }
}
