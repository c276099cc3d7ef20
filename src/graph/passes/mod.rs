//! Rewrites that keep a program's results and make it faster.
//!
//! They come in two stages. The first runs once and ends by packing the weights, so it cannot
//! depend on shapes. The second runs for each new set of input shapes, and touches no weights.

mod activations;
mod batch_norm;
mod constants;
mod fusion;
mod matcher;
mod shapes;
mod weights;

pub(super) use matcher::producers;

use super::program::Content;
use super::{Graph, Program, resolve};
use crate::context::Context;
use crate::error::Result;
use crate::log::log;
use crate::ops::TensorType;

type Pass = fn(&Context, &mut Program) -> Result<()>;

const ONCE: &[(&str, Pass)] = &[
    ("remove_identities", constants::remove_identities),
    ("fold_constants", constants::fold),
    ("fold_batch_norm", batch_norm::fold),
    ("pack_weights", weights::pack),
    ("own_constants", weights::own_constants),
];

const FOR_EACH_SHAPE: &[(&str, Pass)] = &[
    ("infer_shapes", shapes::infer),
    ("recognize_activations", activations::recognize),
    ("fuse_padding", fusion::fuse_padding),
    ("fuse_epilogues", fusion::fuse_epilogues),
];

impl Program {
    /// Checks a graph and packs its weights. The result refers to none of the graph's memory.
    pub fn new(context: &Context, graph: &Graph) -> Result<Self> {
        resolve::resolve(graph)?.apply(context, ONCE)
    }

    /// The program for inputs of these types, in which every value has a shape.
    pub fn specialize(&self, context: &Context, input_types: &[TensorType]) -> Result<Self> {
        let mut program = self.clone();
        for (&input, input_type) in self.inputs.iter().zip(input_types) {
            program.values[input].content = Content::typed(input_type);
        }
        program.apply(context, FOR_EACH_SHAPE)
    }

    fn apply(mut self, context: &Context, passes: &[(&str, Pass)]) -> Result<Self> {
        for (name, pass) in passes {
            pass(context, &mut self)?;
            self.prune();
            log!(Debug, "pass {name} leaves {} operations", self.operations.len());
        }
        Ok(self)
    }
}
