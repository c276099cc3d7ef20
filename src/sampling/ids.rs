//! Arrays of ids, which are read in place whether they have 32 or 64 bits.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::support::{STREAM_GRAIN, elements_mut, try_ranges};
use crate::context::Context;
use crate::error::{Error, Result, ensure, error};
use crate::tensor::{DType, Element, Scalar, Tensor, with_element};

/// One of the two types that ids are stored in.
pub trait Id: Element + Ord + Into<i64> {}

impl Id for i32 {}
impl Id for i64 {}

#[derive(Clone, Copy)]
pub enum Ids<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

/// Evaluates `$body` with `$slice` as the slice inside some [`Ids`], once for each width.
macro_rules! with_ids {
    ($ids:expr, $slice:ident => $body:expr) => {
        match $ids {
            $crate::sampling::ids::Ids::Narrow($slice) => $body,
            $crate::sampling::ids::Ids::Wide($slice) => $body,
        }
    };
}

pub(super) use with_ids;

/// `i64::from`, for code that is written once for both widths.
#[inline(always)]
pub fn wide(id: impl Id) -> i64 {
    id.into()
}

impl<'a> Ids<'a> {
    /// The elements of a tensor that [`id_array`] gave.
    pub fn of(tensor: &'a Tensor) -> Self {
        let narrow = tensor.as_slice().map(Self::Narrow);
        narrow.or_else(|| tensor.as_slice().map(Self::Wide)).expect("ids are int32 or int64")
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        with_ids!(self, ids => ids.len())
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> i64 {
        with_ids!(self, ids => wide(ids[index]))
    }

    /// The elements from this one up to the next, which is how offsets describe a row.
    #[inline(always)]
    pub fn span(self, index: usize) -> Range<usize> {
        self.at(index) as usize..self.at(index + 1) as usize
    }

    /// Fills `out` with the elements from `first` on.
    #[inline]
    pub fn copy_to(self, first: usize, out: &mut [i64]) {
        with_ids!(self, ids => {
            let ids = &ids[first..][..out.len()];
            out.iter_mut().zip(ids).for_each(|(place, &id)| *place = wide(id));
        });
    }

    /// Checks that each id is below `count` and not negative, and gives the largest plus one.
    pub fn check_below(self, context: &Context, count: usize, name: &str) -> Result<usize> {
        let end = AtomicUsize::new(0);
        try_ranges(context, self.len(), STREAM_GRAIN, |mut range| {
            // A negative id looks larger than any other.
            let largest = with_ids!(self, ids => {
                ids[range.clone()].iter().fold(0, |most, &id| most.max(wide(id) as usize))
            });
            if largest >= count {
                let index = range.find(|&index| self.at(index) as usize >= count).unwrap_or(0);
                return Err(out_of_range(name, index, self.at(index), count));
            }
            end.fetch_max(largest + 1, Ordering::Relaxed);
            Ok(())
        })?;
        Ok(end.into_inner())
    }
}

/// A count of nodes that leaves room for any id.
pub const ANY_COUNT: usize = i64::MAX as usize;

pub fn out_of_range(name: &str, index: usize, id: i64, count: usize) -> Error {
    let expected = match count {
        0 => "no ids, as there is nothing for them to name".to_owned(),
        ANY_COUNT if id < 0 => "0 or more".to_owned(),
        _ => format!("0 to {}", count - 1),
    };
    error!(InvalidArgument, "{name}[{index}] is {id}; expected {expected}")
}

/// Checks that counts of neighbours are not negative, and add up to as many as there are.
pub fn check_counts(counts: Ids<'_>, neighbor_count: usize) -> Result<()> {
    let mut total = 0_u128;
    for index in 0..counts.len() {
        let count = counts.at(index);
        ensure!(count >= 0, InvalidArgument, "counts[{index}] is {count}; expected 0 or more");
        total += count as u128;
    }
    ensure!(
        total == neighbor_count as u128,
        InvalidArgument,
        "counts adds up to {total}; expected {neighbor_count}, the length of neighbors"
    );
    Ok(())
}

pub fn ensure_vector(tensor: &Tensor, name: &str) -> Result<()> {
    let shape = tensor.shape();
    ensure!(shape.len() == 1, InvalidArgument, "{name} has shape {shape:?}; expected one axis");
    Ok(())
}

/// A contiguous vector of int32 or int64 with these integers, on the context's device: the tensor
/// itself if it is one.
pub fn id_array(context: &Context, tensor: &Tensor, name: &str) -> Result<Tensor> {
    ensure_vector(tensor, name)?;
    let dtype = tensor.dtype();
    if matches!(dtype, DType::I32 | DType::I64) {
        return tensor.to_contiguous(context);
    }
    // An empty array made without a dtype is float, in numpy and in PyTorch.
    let is_integer = !dtype.is_float() && dtype != DType::Bool || tensor.element_count() == 0;
    ensure!(is_integer, InvalidArgument, "{name} has dtype {dtype}; expected int32 or int64");
    let host = context.host();
    widened(&host, &tensor.to_contiguous(&host)?, name)?.to_contiguous(context)
}

fn widened(context: &Context, tensor: &Tensor, name: &str) -> Result<Tensor> {
    let mut copy = Tensor::zeros(context, DType::I64, tensor.shape())?;
    let places = elements_mut::<i64>(&mut copy).iter_mut().enumerate();
    with_element!(tensor.dtype(), T => {
        for ((index, place), value) in places.zip(tensor.as_slice::<T>().unwrap_or_default()) {
            let Scalar::Int(value) = value.to_scalar() else { unreachable!("it has no floats") };
            *place = i64::try_from(value).map_err(|_| {
                error!(InvalidArgument, "{name}[{index}] is {value}; expected less than 2^63")
            })?;
        }
    });
    Ok(copy)
}
