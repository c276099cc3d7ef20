//! Rewrites that keep a program's results and make it faster.
//!
//! They come in two stages. The first runs once and ends by packing the weights, so it cannot
//! depend on shapes. The second runs for each new set of input shapes, and touches no weights.

mod activations;
mod attention;
mod chains;
mod changes;
mod composites;
mod constants;
mod fusion;
mod gates;
mod halves;
mod lines;
mod log_sum_exp;
mod matcher;
mod norms;
mod pools;
mod quantized;
mod ranks;
mod shapes;
mod weights;

use changes::Census;
pub(super) use shapes::infer_one;

use super::program::Content;
use super::unroll::unroll;
use super::{Graph, Program, resolve};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::log::{self, Level, log};
use crate::ops::Tuning;

/// The kinds of rewrite that are allowed.
#[derive(Clone, Copy, Debug)]
pub struct Rewrites {
    /// Whether one operation may do the work of several nodes.
    pub fuse: bool,
    /// Whether operators may take their constants in, which the graph then no longer shows.
    pub pack: bool,
    /// Whether whole layers may run as one, so that what lies between them is never there to read.
    pub chain: bool,
}

impl Rewrites {
    pub const ALL: Self = Self { fuse: true, pack: true, chain: true };
}

struct Pass {
    name: &'static str,
    /// What it does, as users see it listed. A step that results depend on has none: it is not
    /// listed, and cannot be disabled.
    summary: Option<&'static str>,
    is_allowed: fn(Rewrites) -> bool,
    run: fn(&Context, &mut Program) -> Result<()>,
}

const RECOGNIZE_ACTIVATIONS: Pass = Pass {
    name: "recognize_activations",
    summary: Some("Makes one node of a SiLU, HardSwish or GELU that is spelt out in several"),
    is_allowed: |r| r.fuse,
    run: activations::recognize,
};

const ONCE: &[Pass] = &[
    // A gradient may be asked for on either side of an `Identity`, and training packs nothing.
    Pass {
        name: "remove_identities",
        summary: Some("Has the readers of an Identity node read its input"),
        is_allowed: |r| r.fuse && r.pack,
        run: constants::remove_identities,
    },
    Pass {
        name: "fold_settings",
        summary: None,
        is_allowed: |_| true,
        run: constants::fold_settings,
    },
    // This comes while quantised weights are still bytes.
    Pass {
        name: "use_integer_kernels",
        summary: Some("Has a quantised model's layers take and give bytes, and not floats"),
        is_allowed: |r| r.fuse && r.pack,
        run: quantized::use_integers,
    },
    Pass {
        name: "fold_constants",
        summary: Some("Computes at load, and not for each plan, what depends on no input"),
        is_allowed: |_| true,
        run: constants::fold,
    },
    // This adds an `f32` constant, so it comes while weights still show a model's dtype.
    Pass {
        name: "merge_gate_residuals",
        summary: Some("Computes x + x * gate, as in squeeze-and-excite, as x * (gate + 1)"),
        is_allowed: |r| r.fuse && r.pack,
        run: gates::merge_residuals,
    },
    Pass {
        name: "widen_weights",
        summary: None,
        is_allowed: |r| r.pack,
        run: halves::widen_weights,
    },
    Pass {
        name: "fold_batch_norm",
        summary: Some("Folds a batch normalisation into the weights of the convolution before it"),
        is_allowed: |r| r.fuse,
        run: lines::fold_batch_norm,
    },
    // What is found now need not be found again for each shape.
    Pass { is_allowed: |r| r.fuse && r.pack, ..RECOGNIZE_ACTIVATIONS },
    Pass {
        name: "fold_arithmetic",
        summary: Some("Folds constant scales and shifts into the convolution before them"),
        is_allowed: |r| r.fuse && r.pack,
        run: lines::fold_arithmetic,
    },
    Pass {
        name: "pool_before_convolutions",
        summary: Some("Moves an average pool in front of the 1x1 convolution that it follows"),
        is_allowed: |r| r.fuse && r.pack,
        run: pools::move_before_convolutions,
    },
    Pass {
        name: "flush_subnormal_biases",
        summary: Some("Makes zero a convolution's biases below 1.2e-38, which slow the next layer"),
        is_allowed: |r| r.fuse && r.pack,
        run: weights::flush_biases,
    },
    Pass {
        name: "scale_activations",
        summary: Some("Has a HardSwish do the constant scale and shift after it"),
        is_allowed: |r| r.fuse && r.pack,
        run: lines::scale_activations,
    },
    Pass {
        name: "prepare_bodies",
        summary: None,
        is_allowed: |r| r.pack,
        run: super::nested::prepare_bodies,
    },
    Pass {
        name: "recognize_norms",
        summary: Some(
            "Makes one node of a layer or RMS normalisation that is spelt out in several",
        ),
        is_allowed: |r| r.fuse && r.pack,
        run: norms::recognize,
    },
    Pass { name: "pack_weights", summary: None, is_allowed: |r| r.pack, run: weights::pack },
    Pass {
        name: "own_constants",
        summary: None,
        is_allowed: |_| true,
        run: weights::own_constants,
    },
];

/// Those whose results still have gradients.
const SIMPLIFYING: &[Pass] = &[
    Pass { name: "widen_halves", summary: None, is_allowed: |_| true, run: halves::widen },
    Pass {
        name: "recognize_log_sum_exp",
        summary: Some("Makes a stable ReduceLogSumExp of an Exp, a ReduceSum and a Log"),
        is_allowed: |r| r.fuse,
        run: log_sum_exp::recognize,
    },
    Pass {
        name: "expand_composites",
        summary: None,
        is_allowed: |_| true,
        run: composites::expand,
    },
    Pass {
        name: "remove_no_ops",
        summary: Some("Skips casts, reshapes, sums and products that change nothing"),
        is_allowed: |r| r.fuse && r.pack,
        run: constants::remove_no_ops,
    },
    Pass {
        name: "specialize_activations",
        summary: Some("Gives nodes such as a Clip with constant bounds a vector kernel"),
        is_allowed: |_| true,
        run: activations::specialize,
    },
    RECOGNIZE_ACTIVATIONS,
    Pass {
        name: "fuse_padding",
        summary: Some("Has a convolution add the zeros of a Pad before it"),
        is_allowed: |r| r.fuse,
        run: fusion::fuse_padding,
    },
    Pass {
        name: "fuse_training_norm",
        summary: Some("Has a batch normalisation in training do the Add and activation after it"),
        is_allowed: |r| r.fuse,
        run: fusion::fuse_training_norm,
    },
];

const FUSING: &[Pass] = &[
    Pass {
        name: "fuse_attention",
        summary: Some(
            "Has one kernel do two matrix products and the scaling, masks and softmax between",
        ),
        is_allowed: |r| r.fuse,
        run: attention::fuse,
    },
    Pass {
        name: "fuse_norm_parameters",
        summary: Some("Has a layer or RMS normalisation do the Mul and Add after it"),
        is_allowed: |r| r.fuse,
        run: norms::fuse_parameters,
    },
    Pass {
        name: "fuse_bias",
        summary: Some("Has a matrix product add a bias, beside any other Add"),
        is_allowed: |r| r.fuse,
        run: fusion::fuse_bias,
    },
    Pass {
        name: "fuse_concat_norm",
        summary: Some("Has a batch normalisation read the parts of the Concat before it"),
        is_allowed: |r| r.fuse && r.pack,
        run: fusion::fuse_concat_norm,
    },
    Pass {
        name: "fuse_epilogues",
        summary: Some("Has a convolution or matrix product do the Add and activation after it"),
        is_allowed: |r| r.fuse,
        run: fusion::fuse_epilogues,
    },
    Pass {
        name: "fuse_quantized_additions",
        summary: Some("Has a quantised convolution or matrix product do the Add after it"),
        is_allowed: |r| r.fuse,
        run: quantized::fuse_additions,
    },
    Pass {
        name: "fuse_resize_gates",
        summary: Some("Has a Resize that adds a product to its result do the multiplication too"),
        is_allowed: |r| r.fuse,
        run: gates::fuse_into_resize,
    },
    Pass {
        name: "chain_layers",
        summary: Some("Runs convolutions and pools on a large image together, band by band"),
        is_allowed: |r| r.fuse && r.chain,
        run: chains::join,
    },
];

/// The passes whose results have no kernel for a GPU, while what they replace has.
const ONLY_FOR_THE_CPU: &[&str] =
    &["use_integer_kernels", "fuse_attention", "fuse_concat_norm", "chain_layers"];

/// The name of each pass that can be disabled, and a line on what it does, in the order they run.
pub fn passes() -> impl Iterator<Item = (&'static str, &'static str)> {
    let all = [ONCE, SIMPLIFYING, FUSING].into_iter().flatten();
    // A pass that runs in both stages is listed once.
    let mut listed = std::collections::HashSet::new();
    all.filter_map(|pass| Some((pass.name, pass.summary?)))
        .filter(move |(name, _)| listed.insert(*name))
}

fn check(tuning: &Tuning) -> Result<()> {
    let known = Vec::from_iter(passes().map(|(name, _)| name));
    for name in &tuning.disabled_passes {
        ensure!(
            known.contains(&name.as_str()),
            InvalidArgument,
            "disabled_passes has the unknown pass {name:?}; expected any of {}",
            known.join(", ")
        );
    }
    tuning.check()
}

impl Program {
    /// Checks a graph, and changes nothing in it. Its values are the graph's inputs, then its
    /// constants, and then the rest.
    pub fn new(graph: &Graph) -> Result<Self> {
        resolve::resolve(graph)
    }

    /// The first stage. The result refers to none of the graph's memory.
    pub fn prepare(self, context: &Context, rewrites: Rewrites) -> Result<Self> {
        check(&self.tuning)?;
        self.apply(context, ONCE, rewrites)
    }

    /// The program for such inputs, with its loops written out and a shape for every value. It
    /// keeps the operations whose results have turned out to be constants.
    pub fn with_shapes(
        &self,
        context: &Context,
        inputs: impl IntoIterator<Item = Content>,
    ) -> Result<Self> {
        let mut program = self.clone();
        for (&input, content) in self.inputs.iter().zip(inputs) {
            program.values[input].content = content;
        }
        unroll(&mut program, &mut |program, operation| infer_one(context, program, operation))?;
        Ok(program)
    }

    /// The program with its loops written out, as far as that can be done with no shapes.
    pub fn without_shapes(&self) -> Result<Self> {
        let mut program = self.clone();
        unroll(&mut program, &mut |_, _| Ok(()))?;
        Ok(program)
    }

    /// The part of the second stage that comes before differentiation.
    pub fn simplify(mut self, context: &Context, rewrites: Rewrites) -> Result<Self> {
        self.prune();
        self.apply(context, SIMPLIFYING, rewrites)
    }

    /// The rest of the second stage.
    pub fn fuse(mut self, context: &Context, rewrites: Rewrites) -> Result<Self> {
        self.prune();
        self.apply(context, FUSING, rewrites)
    }

    fn apply(mut self, context: &Context, passes: &[Pass], rewrites: Rewrites) -> Result<Self> {
        let tuning = self.tuning.clone();
        let rewrites = Rewrites { fuse: rewrites.fuse && tuning.is_tuned(), ..rewrites };
        for pass @ Pass { name, .. } in passes.iter().filter(|pass| (pass.is_allowed)(rewrites)) {
            if tuning.gpu.is_some() && ONLY_FOR_THE_CPU.contains(name) {
                continue;
            }
            if tuning.disabled_passes.iter().any(|disabled| disabled == name) {
                log!(Info, "pass {name} is disabled");
                continue;
            }
            let is_logged = pass.summary.is_some() && log::is_wanted(Level::Info);
            let before = is_logged.then(|| Census::of(&self));
            (pass.run)(context, &mut self)?;
            self.prune();
            if let Some(before) = before {
                log!(Info, "pass {name}: {}", before.changes_in(&Census::of(&self)));
            }
        }
        Ok(self)
    }
}
