//! Puts the answers of a graph's partitions back in the order of the request, on a GPU.

use super::job::Job;
use super::vectors::{IdLimit, Vector, changed_meanwhile, ids_on, named};
use crate::context::Context;
use crate::device::cuda::kernels::{self, StitchParams};
use crate::error::{ErrorKind, Result};
use crate::sampling::stitch::{Part, stitch_on_host};
use crate::tensor::{Tensor, TensorMap};

pub fn stitch(context: &Context, count: usize, parts: &[&TensorMap]) -> Result<TensorMap> {
    // The CPU's checks say which value of which part is at fault.
    merge(context, count, parts).map_err(|error| match error.kind() {
        ErrorKind::InvalidArgument => {
            stitch_on_host(&context.host(), count, parts).err().unwrap_or(error)
        }
        _ => error,
    })
}

/// A part whose counts have been noted.
struct Noted {
    part: Part,
    params: StitchParams,
    /// The positions and the offsets that the parameters point to.
    _vectors: [Vector; 2],
}

fn merge(context: &Context, count: usize, parts: &[&TensorMap]) -> Result<TensorMap> {
    let has_edge_ids = parts.iter().any(|part| part.get("edge_ids").is_some());
    let mut job = Job::new(context, 4 * parts.len() + 1)?;
    // A bad position has become 0, even in a request for nothing.
    let answered = Vector::filled(context, count.max(1), 0)?;
    let counts = Vector::filled(context, count.max(1), 0)?;
    let request =
        StitchParams { all_counts: counts.at, is_answered: answered.at, ..Default::default() };
    let note = |part: &&_| note(&mut job, Part::new(context, part, has_edge_ids)?, count, request);
    let noted = parts.iter().map(note).collect::<Result<Vec<_>>>()?;
    let (offsets, total) = job.offsets_of(&counts)?;
    job.wait()?;

    let total = job.value(total);
    let scatter = |array: fn(&Part) -> Option<&Tensor>| {
        let merged = Vector::unwritten(context, total)?;
        for Noted { part, params, .. } in &noted {
            let Some(values) = array(part) else { continue };
            let params = StitchParams {
                all_offsets: offsets.at,
                values: ids_on(job.stream, values)?,
                value_count: values.element_count() as i64,
                merged: merged.at,
                ..*params
            };
            // SAFETY: the wait has shown that the positions are distinct and the counts add up.
            unsafe { job.run(kernels::STITCH_SCATTER, values.element_count(), &params) }?;
        }
        Ok(merged)
    };
    let neighbors = scatter(|part| Some(&part.neighbors))?;
    let edge_ids = has_edge_ids.then(|| scatter(|part| part.edge_ids.as_ref())).transpose()?;
    Ok(named([
        ("neighbors", Some(&neighbors), total),
        ("counts", Some(&counts), count),
        ("edge_ids", edge_ids.as_ref(), total),
    ]))
}

fn note(job: &mut Job<'_>, part: Part, count: usize, request: StitchParams) -> Result<Noted> {
    let positions = job.read_ids(&part.positions, IdLimit { name: "positions", count }, None)?;
    let offsets = job.read_counts(&part.counts, part.neighbors.element_count())?;
    let params = StitchParams {
        positions: positions.at,
        offsets: offsets.at,
        position_count: positions.capacity() as i64,
        fault: job.fault(|_| Ok(changed_meanwhile())),
        ..request
    };
    // SAFETY: every position is within the request's vectors, and has an offset and one after it.
    unsafe { job.run(kernels::STITCH_NOTE_COUNTS, positions.capacity(), &params) }?;
    Ok(Noted { part, params, _vectors: [positions, offsets] })
}
