//! Samples whose hops are drawn apart, such as on the partitions of a graph

use std::ffi::c_char;
use std::ptr;

use super::context::{self, tenon_context};
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use super::tensor_map::tenon_tensor_map;
use crate::error::Result;
use crate::sampling::{self, HeteroHop, HeteroInducer, Inducer};

/// Merges the draws for a request of `node_count` nodes into one, with "neighbors", "counts" and
/// perhaps "edge_ids". Each part has those arrays for the nodes that it answered, and their
/// "positions" in the request. Either all parts have "edge_ids" or none does. A node that no part
/// answered gets a count of 0. It runs on the context's device, wherever the parts are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_stitch(
    context: *const tenon_context,
    node_count: usize,
    parts: *const *const tenon_tensor_map,
    part_count: usize,
    out_draws: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, parts) = unsafe {
            let out = ffi::out_handle(out_draws, "out_draws")?;
            (out, context::read(context)?, ffi::borrow_each_anywhere(parts, part_count, "parts")?)
        };
        let parts = Vec::from_iter(parts.iter().map(|part| &part.tensors));
        out.give(tenon_tensor_map::new(sampling::stitch(&context, node_count, &parts)?)?);
        Ok(())
    })
}

/// Keeps the local ids of one batch from hop to hop. Any id that is not negative will do.
pub struct tenon_inducer(Inducer);

/// Makes an inducer that knows no nodes, on the context's device. Its inputs may be on any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_inducer_create(
    context: *const tenon_context,
    out_inducer: *mut *mut tenon_inducer,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context) =
            unsafe { (ffi::out_handle(out_inducer, "out_inducer")?, context::read(context)?) };
        out.give(tenon_inducer(Inducer::new(&context)));
        Ok(())
    })
}

/// Frees an inducer. Its results stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_inducer_destroy(inducer: *mut tenon_inducer) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(inducer) }
}

/// Forgets every node, and then numbers the distinct seeds from 0 and gives them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_inducer_start(
    inducer: *mut tenon_inducer,
    seeds: *const tenon_tensor,
    out_nodes: *mut *mut tenon_tensor,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, inducer, seeds) = unsafe {
            let out = ffi::out_handle(out_nodes, "out_nodes")?;
            (out, ffi::borrow_mut(inducer, "inducer")?, ffi::borrow_anywhere(seeds, "seeds")?)
        };
        out.give(tenon_tensor(inducer.0.start(&seeds.0)?));
        Ok(())
    })
}

/// Takes `counts[i]` neighbours for each of `sources`, which must be nodes of the batch. It gives
/// the "nodes" that are new, which get the next numbers, and each edge's source and neighbour by
/// number in "rows" and "cols".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_inducer_induce(
    inducer: *mut tenon_inducer,
    sources: *const tenon_tensor,
    neighbors: *const tenon_tensor,
    counts: *const tenon_tensor,
    out_induced: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, inducer, sources, neighbors, counts) = unsafe {
            let out = ffi::out_handle(out_induced, "out_induced")?;
            let inducer = ffi::borrow_mut(inducer, "inducer")?;
            let sources = ffi::borrow_anywhere(sources, "sources")?;
            let neighbors = ffi::borrow_anywhere(neighbors, "neighbors")?;
            (out, inducer, sources, neighbors, ffi::borrow_anywhere(counts, "counts")?)
        };
        out.give(tenon_tensor_map::new(inducer.0.induce(&sources.0, &neighbors.0, &counts.0)?)?);
        Ok(())
    })
}

/// An inducer with a numbering for each type of node. A type exists once it is mentioned.
pub struct tenon_hetero_inducer(HeteroInducer);

/// Makes an inducer that knows no nodes, on the context's device. Its inputs may be on any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_hetero_inducer_create(
    context: *const tenon_context,
    out_inducer: *mut *mut tenon_hetero_inducer,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context) =
            unsafe { (ffi::out_handle(out_inducer, "out_inducer")?, context::read(context)?) };
        out.give(tenon_hetero_inducer(HeteroInducer::new(&context)));
        Ok(())
    })
}

/// Frees an inducer. Its results stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_hetero_inducer_destroy(inducer: *mut tenon_hetero_inducer) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(inducer) }
}

/// Forgets every node, and then numbers and gives the distinct seeds of each named type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_hetero_inducer_start(
    inducer: *mut tenon_hetero_inducer,
    seeds: *const tenon_tensor_map,
    out_nodes: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, inducer, seeds) = unsafe {
            let out = ffi::out_handle(out_nodes, "out_nodes")?;
            (out, ffi::borrow_mut(inducer, "inducer")?, ffi::borrow_anywhere(seeds, "seeds")?)
        };
        out.give(tenon_tensor_map::new(inducer.0.start(&seeds.tensors)?)?);
        Ok(())
    })
}

/// What one hop drew along one type of edge. Every field must be set.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_hetero_hop {
    pub struct_size: usize,
    /// The node types of `sources` and of `neighbors`.
    pub source_type: *const c_char,
    pub target_type: *const c_char,
    /// These three are as for tenon_inducer_induce.
    pub sources: *const tenon_tensor,
    pub neighbors: *const tenon_tensor,
    pub counts: *const tenon_tensor,
}

// SAFETY: it holds only an integer and pointers, without padding.
unsafe impl Growable for tenon_hetero_hop {}

impl Default for tenon_hetero_hop {
    fn default() -> Self {
        Self {
            struct_size: size_of::<Self>(),
            source_type: ptr::null(),
            target_type: ptr::null(),
            sources: ptr::null(),
            neighbors: ptr::null(),
            counts: ptr::null(),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_hetero_hop_init(hop: *mut tenon_hetero_hop, struct_size: usize) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(hop, struct_size) }
}

/// Numbers the neighbours of each hop in turn. It gives the new nodes of each target type, as in
/// "paper.nodes", and each hop's edges under its position: "0.rows", "0.cols", "1.rows" and so on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_hetero_inducer_induce(
    inducer: *mut tenon_hetero_inducer,
    hops: *const *const tenon_hetero_hop,
    hop_count: usize,
    out_induced: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, inducer, hops) = unsafe {
            let out = ffi::out_handle(out_induced, "out_induced")?;
            let inducer = ffi::borrow_mut(inducer, "inducer")?;
            let hops = ffi::array(hops, hop_count, "hops")?.iter().enumerate();
            let hops = hops.map(|(index, &hop)| checked(hop, &format!("hops[{index}]")));
            (out, inducer, hops.collect::<Result<Vec<_>>>()?)
        };
        out.give(tenon_tensor_map::new(inducer.0.induce(&hops)?)?);
        Ok(())
    })
}

unsafe fn checked<'a>(hop: *const tenon_hetero_hop, name: &str) -> Result<HeteroHop<'a>> {
    let field = |field| format!("{name}->{field}");
    // SAFETY: the caller vouches for the struct, and for what it points to.
    unsafe {
        let given = sized::read(hop, name)?;
        Ok(HeteroHop {
            source_type: ffi::text(given.source_type, &field("source_type"))?,
            target_type: ffi::text(given.target_type, &field("target_type"))?,
            sources: &ffi::borrow_anywhere(given.sources, &field("sources"))?.0,
            neighbors: &ffi::borrow_anywhere(given.neighbors, &field("neighbors"))?.0,
            counts: &ffi::borrow_anywhere(given.counts, &field("counts"))?.0,
        })
    }
}
