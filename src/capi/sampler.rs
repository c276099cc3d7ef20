//! Neighbour sampling
//!
//! A sample is a map of int64 vectors. Their memory is reused for later samples once no handle
//! refers to it. Every draw is a function of the seed, the number of the call and the draw's place
//! in the result, so it is the same at any count of threads, with any instruction set and on any
//! device. It is on the graph's device, except for its counts by hop, and seeds may be on any.

use std::ffi::c_char;

use super::context::{self, tenon_context};
use super::csr::tenon_csr;
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor::{self, tenon_tensor};
use super::tensor_map::tenon_tensor_map;
use crate::error::{Result, bail};
use crate::sampling::{self, EdgeIds, HeteroCsr, NeighborSampler, SamplerOptions};

/// Samples neighbours hop by hop, and numbers the nodes that it finds. Each call that succeeds
/// advances its generator. Calls may overlap, and then take their turns in the order they began.
pub struct tenon_neighbor_sampler(pub(super) NeighborSampler);

/// Whether a result has "edge_ids".
pub type tenon_edge_ids = i32;
/// If the graph has edge ids.
pub const TENON_EDGE_IDS_IF_STORED: tenon_edge_ids = 0;
pub const TENON_EDGE_IDS_NEVER: tenon_edge_ids = 1;
/// They are positions in `indices` if the graph has no edge ids.
pub const TENON_EDGE_IDS_ALWAYS: tenon_edge_ids = 2;

/// The fanout that takes every neighbour once.
pub const TENON_ALL_NEIGHBORS: i64 = -1;

const _: () = assert!(TENON_ALL_NEIGHBORS == sampling::ALL_NEIGHBORS);

/// How neighbours are drawn: by default uniformly, without replacement. Not 0 turns a flag on.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_neighbor_sampler_options {
    pub struct_size: usize,
    /// The same seed gives the same sequence of samples.
    pub seed: u64,
    /// Each draw takes an edge in proportion to its weight. One of weight 0 is never taken.
    pub weighted: i32,
    /// An edge may be drawn again, so every node with an edge gets the whole fanout.
    pub replace: i32,
    /// A row no longer than the fanout is taken whole and once, despite `replace` and weights of 0.
    pub keep_short_rows: i32,
    /// Takes only edges from strictly before the seed's time, at every hop. It implies `disjoint`.
    pub temporal: i32,
    /// With `temporal`, takes the most recent of those edges, and draws nothing.
    pub latest: i32,
    /// Gives each seed a subgraph of its own, so that a node appears once for each that reaches it.
    pub disjoint: i32,
    pub edge_ids: tenon_edge_ids,
    /// Must stay 0.
    pub reserved: i32,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_neighbor_sampler_options {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_neighbor_sampler_options_init(
    options: *mut tenon_neighbor_sampler_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Makes a sampler that draws up to `fanouts[h]` neighbours of each node that hop h expands. The
/// first one for a graph's weights or times builds tables, which the graph keeps for later ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_neighbor_sampler_create(
    context: *const tenon_context,
    csr: *const tenon_csr,
    fanouts: *const i64,
    fanout_count: usize,
    options: *const tenon_neighbor_sampler_options,
    out_sampler: *mut *mut tenon_neighbor_sampler,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, csr, fanouts, options) = unsafe {
            let out = ffi::out_handle(out_sampler, "out_sampler")?;
            let (context, csr) = (context::read(context)?, ffi::borrow(csr, "csr")?);
            (out, context, csr, ffi::array(fanouts, fanout_count, "fanouts")?, checked(options)?)
        };
        let sampler = NeighborSampler::new(&context, &csr.0, fanouts, &options)?;
        out.give(tenon_neighbor_sampler(sampler));
        Ok(())
    })
}

/// Frees a sampler. Its samples stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_neighbor_sampler_destroy(sampler: *mut tenon_neighbor_sampler) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(sampler) }
}

/// Starts the sequence of samples that a new sampler with this seed would give.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_neighbor_sampler_set_seed(
    sampler: *const tenon_neighbor_sampler,
    seed: u64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        unsafe { ffi::borrow(sampler, "sampler") }?.0.set_seed(seed);
        Ok(())
    })
}

/// Samples every hop. Each expands only the nodes that the one before it saw first. `times` has one
/// for each seed if the sampler is temporal, and is NULL otherwise. The batch has:
///
/// - "nodes"          the distinct seeds, then the other nodes by first appearance
/// - "rows", "cols"   each edge's node and its neighbour, as positions in "nodes"
/// - "nodes_per_hop"  how many nodes the seeds are, and then how many each hop added
/// - "edges_per_hop"  how many edges each hop added
/// - "local_seeds"    each seed's position in "nodes"
/// - "edge_ids"       each edge's id, if the options ask for that
/// - "node_seeds"     if disjoint, the position of the seed that each node belongs to
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_neighbor_sampler_sample(
    sampler: *const tenon_neighbor_sampler,
    seeds: *const tenon_tensor,
    times: *const tenon_tensor,
    out_batch: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, sampler, seeds, times) = unsafe {
            let out = ffi::out_handle(out_batch, "out_batch")?;
            let sampler = ffi::borrow(sampler, "sampler")?;
            (
                out,
                sampler,
                ffi::borrow_anywhere(seeds, "seeds")?,
                tensor::optional_anywhere(times, "times")?,
            )
        };
        out.give(tenon_tensor_map::new(sampler.0.sample(&seeds.0, times)?)?);
        Ok(())
    })
}

/// Draws up to `fanout` neighbours of each node, repeated ones afresh, and numbers nothing. `times`
/// is as above. The result has "neighbors", node after node, their "counts", and perhaps
/// "edge_ids".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_neighbor_sampler_draw(
    sampler: *const tenon_neighbor_sampler,
    nodes: *const tenon_tensor,
    times: *const tenon_tensor,
    fanout: i64,
    out_draws: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, sampler, nodes, times) = unsafe {
            let out = ffi::out_handle(out_draws, "out_draws")?;
            let sampler = ffi::borrow(sampler, "sampler")?;
            (
                out,
                sampler,
                ffi::borrow_anywhere(nodes, "nodes")?,
                tensor::optional_anywhere(times, "times")?,
            )
        };
        out.give(tenon_tensor_map::new(sampler.0.draw(&nodes.0, times, fanout)?)?);
        Ok(())
    })
}

/// A graph with a CSR for each type of edge. Each type of node has its own ids, from 0.
pub struct tenon_hetero_csr(HeteroCsr);

/// Makes a graph with no types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_hetero_csr_create(
    out_hetero_csr: *mut *mut tenon_hetero_csr,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        unsafe { ffi::out_handle(out_hetero_csr, "out_hetero_csr") }?
            .give(tenon_hetero_csr(HeteroCsr::new()));
        Ok(())
    })
}

/// Frees a graph. Samplers that were made from it stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_hetero_csr_destroy(hetero_csr: *mut tenon_hetero_csr) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(hetero_csr) }
}

/// Adds a type of edge, whose rows are nodes of `source_type` and whose neighbours are nodes of
/// `target_type`. A type has as many nodes as the most rows or columns that any CSR gives it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_hetero_csr_add(
    hetero_csr: *mut tenon_hetero_csr,
    name: *const c_char,
    source_type: *const c_char,
    target_type: *const c_char,
    csr: *const tenon_csr,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (hetero_csr, name, source, target, csr) = unsafe {
            let (hetero_csr, name) =
                (ffi::borrow_mut(hetero_csr, "hetero_csr")?, ffi::text(name, "name")?);
            let source = ffi::text(source_type, "source_type")?;
            (
                hetero_csr,
                name,
                source,
                ffi::text(target_type, "target_type")?,
                ffi::borrow(csr, "csr")?,
            )
        };
        hetero_csr.0.add(name, source, target, &csr.0)
    })
}

/// Makes a sampler for the types that the graph has now. `fanouts` has one for each hop of the
/// first type of edge, then as many for the second, and so on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_neighbor_sampler_from_hetero_csr(
    context: *const tenon_context,
    hetero_csr: *const tenon_hetero_csr,
    fanouts: *const i64,
    fanout_count: usize,
    options: *const tenon_neighbor_sampler_options,
    out_sampler: *mut *mut tenon_neighbor_sampler,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, hetero_csr, fanouts, options) = unsafe {
            let out = ffi::out_handle(out_sampler, "out_sampler")?;
            let (context, hetero_csr) =
                (context::read(context)?, ffi::borrow(hetero_csr, "hetero_csr")?);
            (
                out,
                context,
                hetero_csr,
                ffi::array(fanouts, fanout_count, "fanouts")?,
                checked(options)?,
            )
        };
        let sampler = NeighborSampler::hetero(&context, &hetero_csr.0, fanouts, &options)?;
        out.give(tenon_neighbor_sampler(sampler));
        Ok(())
    })
}

/// Samples from seeds, and times or NULL, that are named by their node types. Each hop takes the
/// types of edge in the order they were added. Every array of the batch has its type and a dot in
/// front of its name, as in "paper.nodes" and "cites.rows". Only types with seeds have
/// "local_seeds", and "node_seeds" counts through the seeds of all types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_neighbor_sampler_sample_by_type(
    sampler: *const tenon_neighbor_sampler,
    seeds: *const tenon_tensor_map,
    times: *const tenon_tensor_map,
    out_batch: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, sampler, seeds, times) = unsafe {
            let out = ffi::out_handle(out_batch, "out_batch")?;
            let times = ffi::borrow_optional_anywhere(times, "times")?;
            (out, ffi::borrow(sampler, "sampler")?, ffi::borrow_anywhere(seeds, "seeds")?, times)
        };
        let batch = sampler.0.sample_by_type(&seeds.tensors, times.map(|times| &times.tensors))?;
        out.give(tenon_tensor_map::new(batch)?);
        Ok(())
    })
}

unsafe fn checked(options: *const tenon_neighbor_sampler_options) -> Result<SamplerOptions> {
    // SAFETY: the caller vouches for the struct.
    let given = unsafe { sized::read_optional(options, "options") }?.unwrap_or_default();
    sized::ensure_unreserved(given.reserved, "options")?;
    Ok(SamplerOptions {
        seed: given.seed,
        weighted: given.weighted != 0,
        replace: given.replace != 0,
        keep_short_rows: given.keep_short_rows != 0,
        temporal: given.temporal != 0,
        latest: given.latest != 0,
        disjoint: given.disjoint != 0,
        edge_ids: checked_edge_ids(given.edge_ids)?,
    })
}

pub(super) fn checked_edge_ids(edge_ids: tenon_edge_ids) -> Result<EdgeIds> {
    match edge_ids {
        TENON_EDGE_IDS_IF_STORED => Ok(EdgeIds::IfStored),
        TENON_EDGE_IDS_NEVER => Ok(EdgeIds::Never),
        TENON_EDGE_IDS_ALWAYS => Ok(EdgeIds::Always),
        _ => bail!(InvalidArgument, "edge_ids is {edge_ids}; expected a TENON_EDGE_IDS_ constant"),
    }
}
