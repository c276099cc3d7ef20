//! How likely uniform sampling is to reach each node, for choosing which features to cache.

use super::csr::Csr;
use super::cuda;
use super::ids::{Ids, ensure_vector, wide, with_ids};
use super::options;
use super::support::{Parts, elements_mut, filled};
use super::tables::Weights;
use super::validate::ROW_GRAIN;
use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Tensor};

impl Csr {
    /// The float32 probability that each node is in a batch with these fanouts, given that of its
    /// being a seed. It takes all paths to a node as independent, as on a directed tree.
    pub fn neighbor_probabilities(
        &self,
        context: &Context,
        seed_probabilities: &Tensor,
        fanouts: &[i64],
    ) -> Result<Tensor> {
        let (count, name) = (self.node_count(), "seed_probabilities");
        let (context, length) = (&self.context_for(context)?, seed_probabilities.element_count());
        check_form(seed_probabilities, count, name)?;
        ensure!(length == count, InvalidArgument, "{name} has length {length}; expected {count}");
        let fanouts: Vec<_> = fanouts.iter().map(|&f| options::fanout(f)).collect::<Result<_>>()?;
        if let Some(placed) = self.placed() {
            return cuda::neighbor_probabilities(context, placed, seed_probabilities, &fanouts);
        }
        let seeds = probabilities(context, seed_probabilities, count, name)?;
        let (mut reached, mut next) = (filled(count, 0.0)?, filled(count, 0.0)?);
        let mut edge_chances = filled(self.row_count(), 0.0_f64)?;
        next.copy_from_slice(&seeds);
        for fanout in fanouts {
            // A node is expanded only once, so its chances at different hops add up.
            for (row, chance) in edge_chances.iter_mut().enumerate() {
                let fresh = next[row] - reached[row];
                *chance = (*chance + fresh * self.share_drawn(row, fanout)).clamp(0.0, 1.0);
            }
            reached.copy_from_slice(&next);
            next.copy_from_slice(&seeds);
            self.push_chances(&edge_chances, &mut next);
        }
        let mut result = Tensor::zeros(context, DType::F32, &[count])?;
        elements_mut(&mut result).iter_mut().zip(next).for_each(|(to, p)| *to = p as f32);
        Ok(result)
    }

    /// Adds to `drawn` each node's chance of being drawn, from that of any one edge of each row.
    fn push_chances(&self, edge_chances: &[f64], drawn: &mut [f64]) {
        let indptr = Ids::of(self.indptr());
        for (row, &chance) in edge_chances.iter().enumerate().filter(|&(_, &chance)| chance > 0.0) {
            with_ids!(Ids::of(self.indices()), indices => {
                for node in indices[indptr.span(row)].iter().map(|&id| wide(id) as usize) {
                    drawn[node] = either(drawn[node], chance);
                }
            });
        }
    }

    /// One hop of that, between any two types of node. Row `v` of this graph lists the nodes that
    /// may draw `v`, and `sources` has their own rows. It gives the probability that `v` was
    /// reached before, by `own`, or is drawn by one that is expanded, by `source_probabilities`.
    pub fn spread_probabilities(
        &self,
        context: &Context,
        own: &Tensor,
        sources: &Self,
        source_probabilities: &Tensor,
        fanout: i64,
    ) -> Result<Tensor> {
        let (fanout, indptr) = (options::fanout(fanout)?, Ids::of(self.indptr()));
        let (context, device, theirs) =
            (&self.context_for(context)?, self.device(), sources.device());
        ensure!(theirs == device, InvalidArgument, "sources is on {theirs}; expected {device}");
        if let Some((placed, sources)) = self.placed().zip(sources.placed()) {
            let sources = (sources, source_probabilities);
            return cuda::spread_probabilities(context, (placed, own), sources, fanout);
        }
        let own = probabilities(context, own, self.row_count(), "probabilities")?;
        let name = "source_probabilities";
        let mut chances = probabilities(context, source_probabilities, sources.row_count(), name)?;
        chances.truncate(sources.row_count());
        chances.iter_mut().enumerate().for_each(|(row, p)| *p *= sources.share_drawn(row, fanout));

        let mut result = Tensor::zeros(context, DType::F32, &[own.len()])?;
        let (places, indices) = (Parts::new(elements_mut(&mut result)), Ids::of(self.indices()));
        context.pool().for_ranges(own.len(), ROW_GRAIN, |nodes, _| {
            for node in nodes {
                let edges = if node < self.row_count() { indptr.span(node) } else { 0..0 };
                let drawers = edges.filter_map(|edge| chances.get(indices.at(edge) as usize));
                // SAFETY: each node is visited once.
                unsafe { places.set(node, drawers.copied().fold(own[node], either) as f32) };
            }
        })?;
        Ok(result)
    }

    /// The chance that any one edge of a row is drawn.
    fn share_drawn(&self, row: usize, fanout: usize) -> f64 {
        let degree = Ids::of(self.indptr()).span(row).len();
        fanout.min(degree) as f64 / degree.max(1) as f64
    }
}

/// The chance of either of two independent events, in a form that keeps tiny chances precise.
fn either(first: f64, second: f64) -> f64 {
    first + second * (1.0 - first)
}

/// Checks that a tensor is a vector of at least `count` floats.
pub fn check_form(tensor: &Tensor, count: usize, name: &str) -> Result<()> {
    ensure_vector(tensor, name)?;
    let (dtype, length) = (tensor.dtype(), tensor.element_count());
    ensure!(
        matches!(dtype, DType::F32 | DType::F64),
        InvalidArgument,
        "{name} has dtype {dtype}; expected float32 or float64"
    );
    ensure!(length >= count, InvalidArgument, "{name} has length {length}; expected {count}");
    Ok(())
}

/// A copy of a vector of at least `count` probabilities.
pub fn probabilities(
    context: &Context,
    tensor: &Tensor,
    count: usize,
    name: &str,
) -> Result<Vec<f64>> {
    check_form(tensor, count, name)?;
    let (mut copy, tensor) = (filled(tensor.element_count(), 0.0)?, tensor.to_contiguous(context)?);
    let given = Weights::of(&tensor);
    for (index, place) in copy.iter_mut().enumerate() {
        *place = given.at(index);
        if !(0.0..=1.0).contains(place) {
            bail!(InvalidArgument, "{name}[{index}] is {place}; expected 0 to 1");
        }
    }
    Ok(copy)
}
