//! Induced subgraphs, and how likely sampling is to reach a node

use super::context::{self, tenon_context};
use super::csr::tenon_csr;
use super::ffi;
use super::sampler::{checked_edge_ids, tenon_edge_ids};
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use super::tensor_map::tenon_tensor_map;

/// Gives the distinct "nodes" by first appearance, and every edge between two of them: "rows" and
/// "cols" as positions in "nodes", and perhaps "edge_ids". The edges are in the order of "rows",
/// and then as they are stored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_subgraph(
    context: *const tenon_context,
    csr: *const tenon_csr,
    nodes: *const tenon_tensor,
    edge_ids: tenon_edge_ids,
    out_subgraph: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, csr, nodes) = unsafe {
            let out = ffi::out_handle(out_subgraph, "out_subgraph")?;
            let context = context::read(context)?;
            (out, context, ffi::borrow(csr, "csr")?, ffi::borrow_anywhere(nodes, "nodes")?)
        };
        let subgraph = csr.0.subgraph(&context, &nodes.0, checked_edge_ids(edge_ids)?)?;
        out.give(tenon_tensor_map::new(subgraph)?);
        Ok(())
    })
}

/// Gives the float32 probability that each node is in a uniform sample with these fanouts, from
/// that of its being a seed. It takes all paths to a node as independent, as on a directed tree.
/// The likeliest nodes are those whose features are worth caching.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_neighbor_probabilities(
    context: *const tenon_context,
    csr: *const tenon_csr,
    seed_probabilities: *const tenon_tensor,
    fanouts: *const i64,
    fanout_count: usize,
    out_probabilities: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, csr, seeds, fanouts) = unsafe {
            let out = ffi::out_handle(out_probabilities, "out_probabilities")?;
            let (context, csr) = (context::read(context)?, ffi::borrow(csr, "csr")?);
            let seeds = ffi::borrow_anywhere(seed_probabilities, "seed_probabilities")?;
            (out, context, csr, seeds, ffi::array(fanouts, fanout_count, "fanouts")?)
        };
        out.give(tenon_tensor(csr.0.neighbor_probabilities(&context, &seeds.0, fanouts)?));
        Ok(())
    })
}

/// One hop of that, between any two types of node. Row v of `csr` lists the nodes that may draw v,
/// and `sources` has their own rows. It gives the probability that v was reached before, by
/// `probabilities`, or is drawn by a node that is expanded, by `source_probabilities`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_csr_spread_probabilities(
    context: *const tenon_context,
    csr: *const tenon_csr,
    probabilities: *const tenon_tensor,
    sources: *const tenon_csr,
    source_probabilities: *const tenon_tensor,
    fanout: i64,
    out_probabilities: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, csr, own, sources, theirs) = unsafe {
            let out = ffi::out_handle(out_probabilities, "out_probabilities")?;
            let (context, csr) = (context::read(context)?, ffi::borrow(csr, "csr")?);
            let own = ffi::borrow_anywhere(probabilities, "probabilities")?;
            let theirs = ffi::borrow_anywhere(source_probabilities, "source_probabilities")?;
            (out, context, csr, own, ffi::borrow(sources, "sources")?, theirs)
        };
        let spread = csr.0.spread_probabilities(&context, &own.0, &sources.0, &theirs.0, fanout)?;
        out.give(tenon_tensor(spread));
        Ok(())
    })
}
