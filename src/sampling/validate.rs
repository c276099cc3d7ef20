//! The checks that a CSR's arrays pass, once, when it is made.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::ids::{Id, Ids, ensure_vector, out_of_range, wide, with_ids};
use super::support::{STREAM_GRAIN, try_ranges};
use crate::context::Context;
use crate::error::{Result, bail, ensure, error};
use crate::tensor::{DType, Element, Tensor};

/// Rows in one task: a few tens of thousands of edges in a usual graph.
pub const ROW_GRAIN: usize = 1 << 11;

/// Checks that the offsets start at 0, never fall, and end at the count of edges.
pub fn offsets(context: &Context, indptr: Ids<'_>, edge_count: usize) -> Result<()> {
    let Some(rows) = indptr.len().checked_sub(1) else {
        bail!(InvalidArgument, "indptr is empty; expected one offset more than there are rows");
    };
    let (first, last) = (indptr.at(0), indptr.at(rows));
    ensure!(first == 0, InvalidArgument, "indptr[0] is {first}; expected 0");
    try_ranges(context, rows, STREAM_GRAIN, |mut range| {
        match range.find(|&row| indptr.at(row + 1) < indptr.at(row)) {
            Some(row) => bail!(
                InvalidArgument,
                "indptr[{}] is {}; expected at least the offset before it, {}",
                row + 1,
                indptr.at(row + 1),
                indptr.at(row)
            ),
            None => Ok(()),
        }
    })?;
    ensure!(
        last as usize == edge_count,
        InvalidArgument,
        "indptr[{rows}] is {last}; expected {edge_count}, the length of indices"
    );
    Ok(())
}

/// Checks that each neighbour is a column, and tells whether every row is in ascending order.
pub fn neighbors(
    context: &Context,
    indptr: Ids<'_>,
    indices: Ids<'_>,
    column_count: usize,
) -> Result<bool> {
    let sorted = AtomicBool::new(true);
    try_ranges(context, indptr.len() - 1, ROW_GRAIN, |rows| {
        // Short runs, so that the second look at each finds it in the cache.
        for first in rows.clone().step_by(ROW_GRAIN) {
            let rows = first..rows.end.min(first + ROW_GRAIN);
            if !with_ids!(indices, indices => check_rows(indptr, indices, rows, column_count))? {
                sorted.store(false, Ordering::Relaxed);
            }
        }
        Ok(())
    })?;
    Ok(sorted.into_inner())
}

fn check_rows(
    indptr: Ids<'_>,
    indices: &[impl Id],
    rows: Range<usize>,
    column_count: usize,
) -> Result<bool> {
    let edges = indptr.at(rows.start) as usize..indptr.at(rows.end) as usize;
    let run = &indices[edges.clone()];
    if let Some(index) = run.iter().position(|&id| wide(id) as usize >= column_count) {
        let id = wide(run[index]);
        let error = out_of_range("indices", edges.start + index, id, column_count);
        let advice = if id < 0 { "" } else { ", or a larger column_count" };
        return Err(error!(InvalidArgument, "{error}{advice}"));
    }
    // Counting needs no branch for each row's end: all is sorted if only rows' starts step down.
    let steps_down = run.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let starts = rows.map(|row| indptr.span(row)).filter(|row| !row.is_empty()).skip(1);
    Ok(steps_down == starts.filter(|row| indices[row.start] < indices[row.start - 1]).count())
}

/// A contiguous vector of these weights, each of which is finite and not negative.
pub fn weights(context: &Context, tensor: &Tensor) -> Result<Tensor> {
    ensure_vector(tensor, "weights")?;
    let tensor = tensor.to_contiguous(context)?;
    match tensor.dtype() {
        DType::F32 => check_weights::<f32>(context, &tensor)?,
        DType::F64 => check_weights::<f64>(context, &tensor)?,
        dtype => bail!(InvalidArgument, "weights has dtype {dtype}; expected float32 or float64"),
    }
    Ok(tensor)
}

fn check_weights<T: Element + Into<f64>>(context: &Context, tensor: &Tensor) -> Result<()> {
    let weights = tensor.as_slice::<T>().unwrap_or_default();
    try_ranges(context, weights.len(), STREAM_GRAIN, |mut range| {
        match range.find(|&edge| !(0.0..f64::INFINITY).contains(&weights[edge].into())) {
            Some(edge) => bail!(
                InvalidArgument,
                "weights[{edge}] is {}; expected a finite number that is not negative",
                weights[edge].into()
            ),
            None => Ok(()),
        }
    })
}
