//! The kernels behind a plan, chosen from its problem and options.

use super::edge::Encoding;
use super::weights::Parts;
use crate::context::Context;
use crate::conv::depthwise::{DepthwiseWgrad, IntegerDepthwise};
use crate::conv::patches::Walk;
use crate::conv::phases::{Gaps, Phase, Phases};
use crate::conv::wgrad::Wgrad;
use crate::conv::{
    Algorithm, FilterShape, Forward, Freedom, Method, Operator, PlanOptions, Spec, SplitK, Sweep,
    winograd,
};
use crate::device::cpu::simd::{Word, WordCpu};
use crate::error::Result;
use crate::gemm::{Setup, Split};
use crate::memory::Scratch;
use crate::tensor::DType;

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a plan has just one")]
pub enum Kernels {
    /// Fprop, or dgrad.
    Passes(Passes),
    IntegerDepthwise(IntegerDepthwise),
    Wgrad(Wgrad),
    DepthwiseWgrad(DepthwiseWgrad),
}

#[derive(Debug)]
pub struct Passes {
    pub list: Vec<(Phase, Forward)>,
    pub step: [usize; 2],
    pub gaps: Option<Gaps>,
}

#[derive(Debug)]
pub struct Engine {
    pub kernels: Kernels,
    pub algorithm: Algorithm,
    /// As it turned out, which may be fewer slices than were asked for.
    pub split: Split,
    /// What the kernels multiply, if not `f32`.
    pub word: Option<Word>,
}

/// A problem and options that have been checked.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub context: &'a Context,
    pub shape: FilterShape,
    pub sweep: Sweep,
    pub options: &'a PlanOptions,
}

impl Engine {
    pub fn new(request: Request, scratch: &mut Scratch) -> Result<Self> {
        let Request { context, shape, sweep, options } = request;
        match options.operator {
            Operator::Fprop if options.is_integer() && request.is_depthwise() => {
                let kernels = Kernels::IntegerDepthwise(IntegerDepthwise::new(
                    context,
                    shape.channels,
                    sweep,
                    scratch,
                )?);
                Ok(Self {
                    kernels,
                    algorithm: Algorithm::Depthwise,
                    split: Split::NONE,
                    word: None,
                })
            }
            Operator::Fprop => request.passes(Phases::of_fprop(shape, sweep), scratch),
            Operator::Dgrad => request.passes(Phases::of_dgrad(shape, sweep)?, scratch),
            Operator::Wgrad => request.wgrad(scratch),
        }
    }

    /// The method, and then the numbers that it multiplies.
    pub fn name(&self) -> String {
        let method = match &self.kernels {
            Kernels::Passes(passes) => passes
                .list
                .iter()
                .map(|(_, pass)| pass)
                .max_by_key(|pass| pass.flops())
                .map_or("fill", Forward::name),
            Kernels::IntegerDepthwise(_) => return "depthwise_i16".to_owned(),
            Kernels::Wgrad(wgrad) => wgrad.name(),
            Kernels::DepthwiseWgrad(_) => "depthwise",
        };
        let numbers = match self.word {
            None => "f32",
            Some(Word::Bf16Pair) => "bf16x2",
            Some(Word::I16Pair) => "i16x2",
            Some(Word::ByteQuad) => "i8x4",
        };
        format!("{method}_{numbers}")
    }

    /// What A and B must be turned into.
    pub fn encodings(&self, options: &PlanOptions) -> [Encoding; 2] {
        let (dtypes, zero_point) = match self.word {
            None if options.is_integer() => ([options.dtype, DType::I16], 0),
            None => ([DType::F32; 2], 0),
            Some(Word::Bf16Pair) => ([DType::BF16; 2], 0),
            Some(Word::I16Pair) => ([DType::I16; 2], options.input_zero_point),
            Some(Word::ByteQuad) => ([DType::U8, DType::I8], 0),
        };
        let per_word = self.word.map_or(1, Word::values);
        [
            Encoding { dtype: dtypes[0], per_word, zero_point },
            Encoding { dtype: dtypes[1], per_word, zero_point: 0 },
        ]
    }

    /// How its weights are packed, if B is weights.
    pub fn parts(&self) -> Option<Parts> {
        match &self.kernels {
            Kernels::Passes(passes) => Some(Parts::Passes(
                passes.list.iter().map(|(phase, pass)| (phase.taps, pass.packing())).collect(),
            )),
            Kernels::IntegerDepthwise(_) => Some(Parts::ByTap),
            Kernels::Wgrad(_) | Kernels::DepthwiseWgrad(_) => None,
        }
    }
}

impl Request<'_> {
    fn is_depthwise(&self) -> bool {
        let can_slice = self.options.operator == Operator::Wgrad;
        match self.options.algorithm {
            Algorithm::Auto => {
                self.shape.is_depthwise() && (can_slice || !self.options.asks_for_slices())
            }
            algorithm => algorithm == Algorithm::Depthwise,
        }
    }

    /// `usual` is how many slices the kernel would take by itself.
    fn split(&self, usual: usize) -> Split {
        let slices = self.options.split_k_slices.unwrap_or(match self.options.split_k {
            SplitK::Auto => usual,
            SplitK::None => 1,
            SplitK::Serial | SplitK::Parallel => usual.max(2),
        });
        Split { slices, parallel: self.options.split_k != SplitK::Serial }
    }

    fn walk(&self, shape: FilterShape, sweep: Sweep) -> Walk {
        match self.options.algorithm {
            Algorithm::Analytic => Walk::Analytic,
            Algorithm::Optimized => Walk::Masked,
            Algorithm::FixedChannels => Walk::FixedChannels,
            Algorithm::FewChannels => Walk::FewChannels,
            _ => Method::best_walk(shape, sweep),
        }
    }

    fn wgrad(&self, scratch: &mut Scratch) -> Result<Engine> {
        let Self { context, shape, sweep, .. } = *self;
        if self.is_depthwise() {
            let split = self.split(DepthwiseWgrad::usual_slices(&sweep));
            let kernel = DepthwiseWgrad::new(context, shape.channels, sweep, split, scratch)?;
            let split = Split { slices: kernel.slices(), ..split };
            return Ok(Engine {
                kernels: Kernels::DepthwiseWgrad(kernel),
                algorithm: Algorithm::Depthwise,
                split,
                word: None,
            });
        }
        let (walk, split) =
            (self.walk(shape, sweep), self.split(Wgrad::usual_slices(shape, &sweep)));
        let kernel = Wgrad::new(context, (shape, sweep), walk, split, scratch)?;
        let split = Split { slices: kernel.slices(), ..split };
        Ok(Engine {
            kernels: Kernels::Wgrad(kernel),
            algorithm: Method::Gemm(walk).algorithm(),
            split,
            word: None,
        })
    }

    /// The instruction that multiplies the operands in a narrow form, if one is to be used.
    fn words(&self) -> Option<WordCpu> {
        let is_product = !self.is_depthwise() && self.options.algorithm != Algorithm::Winograd;
        match self.options.dtype {
            DType::I8 | DType::U8 => Some(WordCpu::for_integers(self.context.cpu())),
            DType::BF16 if is_product => WordCpu::for_bf16(self.context.cpu()),
            _ => None,
        }
    }

    fn method(&self, shape: FilterShape, sweep: Sweep, setup: Setup) -> Method {
        let (cpu, PlanOptions { allow_winograd, changing_weights, .. }) =
            (self.context.cpu(), *self.options);
        let is_plain = setup.is_plain();
        match self.options.algorithm {
            _ if self.is_depthwise() => Method::Depthwise,
            Algorithm::Winograd => Method::Winograd(
                winograd::Costs { cpu, shape, sweep, changing_weights }.better_size(),
            ),
            Algorithm::Auto if is_plain => {
                let winograd_bytes = if allow_winograd { usize::MAX } else { 0 };
                Method::fastest(cpu, shape, sweep, Freedom { winograd_bytes, changing_weights })
            }
            _ => Method::Gemm(self.walk(shape, sweep)),
        }
    }

    fn passes(&self, Phases { list, step, gaps }: Phases, scratch: &mut Scratch) -> Result<Engine> {
        let (words, split) = (self.words(), self.split(1));
        let setup = Setup {
            words,
            split,
            buffered: step != [1, 1] || self.options.is_integer(),
            ..Setup::PLAIN
        };
        let (word, start) = (words.map(WordCpu::word), *scratch);
        let (mut passes, mut algorithm, mut slices) = (Vec::new(), self.options.algorithm, 1);
        for phase in list {
            let group_words = phase.shape.group_channels().div_ceil(word.map_or(1, Word::values));
            let (shape, sweep) = (
                FilterShape { channels: group_words * phase.shape.groups, ..phase.shape },
                phase.sweep,
            );
            let method = self.method(shape, sweep, setup);
            // Other passes run one after another, so they share their part of the workspace.
            let mut own = if method == Method::Depthwise { *scratch } else { start };
            let pass = Forward::new(self.context, Spec { shape, sweep, method, setup }, &mut own)?;
            scratch.cover(own);
            (algorithm, slices) = (method.algorithm(), slices.max(pass.slices()));
            passes.push((phase, pass));
        }
        let algorithm = if algorithm == Algorithm::Auto { Algorithm::Analytic } else { algorithm };
        Ok(Engine {
            kernels: Kernels::Passes(Passes { list: passes, step, gaps }),
            algorithm,
            split: Split { slices, ..split },
            word,
        })
    }
}
