//! How likely uniform sampling is to reach each node, on a GPU.

use super::graph::PlacedCsr;
use super::job::Job;
use super::vectors::{Vector, changed_meanwhile};
use crate::context::Context;
use crate::device::cuda::kernels::{self, CheckChancesParams, ReachParams, SpreadParams};
use crate::error::Result;
use crate::sampling::probability::{check_form, probabilities};
use crate::tensor::{DType, Layout, Tensor};

/// The threads that share a row.
const WARP_SIZE: usize = 32;

/// There is a probability for each node, and the fanouts have been checked.
pub fn neighbor_probabilities(
    context: &Context,
    placed: &PlacedCsr,
    seed_probabilities: &Tensor,
    fanouts: &[usize],
) -> Result<Tensor> {
    let (count, rows) = (seed_probabilities.element_count(), placed.arrays.row_count as usize);
    let mut job = Job::new(context, 1)?;
    let seeds = read_chances(&mut job, seed_probabilities, count, "seed_probabilities")?;
    let (reached, zeros) = (seeds.copy(context)?, |length| Vector::filled(context, length, 0));
    let (earlier, edge_chances, missed) = (zeros(count)?, zeros(rows)?, zeros(count)?);
    for &fanout in fanouts {
        let params = ReachParams {
            csr: placed.arrays,
            fanout: fanout as u64,
            node_count: count as i64,
            seeds: seeds.read_on(job.stream)?,
            earlier: earlier.at,
            reached: reached.write_on(job.stream)?,
            edge_chances: edge_chances.at,
            missed: missed.at,
        };
        // SAFETY: the vectors have a word for each node or row, and every neighbour is a node.
        unsafe {
            job.run(kernels::CHANCES_PUSH, rows * WARP_SIZE, &params)?;
            job.run(kernels::CHANCES_SETTLE, count, &params)?;
        }
    }
    job.wait()?;
    reached.cast(context, DType::F32)
}

/// Each graph comes with the probabilities of its rows.
pub fn spread_probabilities(
    context: &Context,
    (placed, own): (&PlacedCsr, &Tensor),
    (sources, theirs): (&PlacedCsr, &Tensor),
    fanout: usize,
) -> Result<Tensor> {
    let (mut job, rows) = (Job::new(context, 2)?, |csr: &PlacedCsr| csr.arrays.row_count as usize);
    let own = read_chances(&mut job, own, rows(placed), "probabilities")?;
    let theirs = read_chances(&mut job, theirs, rows(sources), "source_probabilities")?;
    let count = own.element_count();
    let result = Tensor::unwritten_on_gpu(context, DType::F32, Layout::row_major(&[count]))?;
    let params = SpreadParams {
        csr: placed.arrays,
        sources: sources.arrays,
        fanout: fanout as u64,
        own: own.read_on(job.stream)?,
        source_chances: theirs.read_on(job.stream)?,
        count: count as i64,
        out: result.write_on(job.stream)?,
    };
    // SAFETY: each vector has a value for every row that is read.
    unsafe { job.run(kernels::CHANCES_SPREAD, count, &params) }?;
    job.wait().map(|()| result)
}

/// A float64 copy of at least `least` probabilities. One that is not from 0 to 1 is a fault.
fn read_chances<'a>(
    job: &mut Job<'a>,
    given: &'a Tensor,
    least: usize,
    name: &'a str,
) -> Result<Tensor> {
    check_form(given, least, name)?;
    let (context, count) = (job.context, given.element_count());
    let copy = given.cast(context, DType::F64)?;
    let fault = job.fault(move |_| {
        let refusal = probabilities(&context.host(), given, least, name).err();
        Ok(refusal.unwrap_or_else(changed_meanwhile))
    });
    let params =
        CheckChancesParams { chances: copy.read_on(job.stream)?, count: count as i64, fault };
    // SAFETY: the copy has `count` values.
    unsafe { job.run(kernels::CHANCES_CHECK, count, &params) }.map(|()| copy)
}
