//! One problem with random options, operands and epilogue, and what it must give.
//!
//! The operands are small integers and the factors powers of two, so a direct kernel has nothing to
//! round before the conversion to D's dtype, whatever the order of its sums.

use std::sync::LazyLock;

use fastrand::Rng;

use super::tensors::{Placement, Recipe, gaps_are_untouched, values};
use crate::conv::*;
use crate::tensor::{DType, Element, Scalar, Tensor, with_element};
use crate::testing::{Guard, Guarded};
use crate::{Context, ErrorKind};

/// Those for one thread, and then those for three.
pub static CONTEXTS: LazyLock<[Vec<Context>; 2]> =
    LazyLock::new(|| [1, 3].map(Context::for_each_isa));

/// The documented bounds on Winograd's error, as a share of `max|A| * sum|w|`.
pub fn winograd_bound(plan: &Plan) -> f64 {
    match plan.kernel_name() {
        name if name.contains("winograd_2x2") => 4e-6,
        name if name.contains("winograd_4x4") => 2e-5,
        _ => 0.0,
    }
}

#[derive(Debug)]
pub struct Case {
    pub problem: Problem,
    pub options: PlanOptions,
    seed: u64,
}

struct Operands {
    a: Tensor,
    b: Tensor,
    c: Tensor,
    bias: Option<Tensor>,
    scales: Option<Tensor>,
    alpha: f32,
    beta: f32,
    activation: Activation,
}

impl Operands {
    fn arguments(&self) -> Arguments<'_> {
        let Self { alpha, beta, activation, .. } = *self;
        Arguments {
            c: Some(&self.c),
            bias: self.bias.as_ref(),
            scales: self.scales.as_ref(),
            alpha,
            beta,
            activation,
            ..Arguments::new(&self.a, &self.b)
        }
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Case {
    /// Draws options until the problem is within their limits. `fix` may overrule any of them.
    pub fn new(problem: Problem, rng: &mut Rng, fix: impl Fn(&mut PlanOptions)) -> Self {
        for _ in 0..1000 {
            let mut options = random_options(rng);
            fix(&mut options);
            match Plan::can_implement(&CONTEXTS[0][0], &problem, &options) {
                Ok(()) => return Self { problem, options, seed: rng.u64(..) },
                Err(error) => assert!(
                    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidArgument),
                    "{error}"
                ),
            }
        }
        panic!("no options can take {problem:?}");
    }

    pub fn check(&self) {
        let mut rng = Rng::with_seed(self.seed);
        let contexts = &CONTEXTS[rng.usize(..2)];
        let plans = Vec::from_iter(
            contexts
                .iter()
                .map(|context| Plan::new(context, &self.problem, &self.options).unwrap()),
        );
        let guard = pick(&mut rng, &[Guard::Behind, Guard::Behind, Guard::Before]);
        let operands = self.operands(&plans[0], guard, &mut rng);
        let expected = self.expected(&contexts[0], &operands);
        for plan in &plans {
            assert!(
                [Algorithm::Auto, plan.algorithm()].contains(&self.options.algorithm),
                "{plan:?} for {self:?}"
            );
            let found = values(&self.channels_last(&self.run(plan, &operands, guard, &mut rng)));
            let tolerance = self.tolerance(plan, &operands);
            for (index, (found, &expected)) in found.into_iter().zip(&expected).enumerate() {
                let [low, high] =
                    [expected - tolerance, expected + tolerance].map(|value| self.converted(value));
                assert!(
                    (low..=high).contains(&found),
                    "element {index} is {found}, not {low}, from {} for {self:?}",
                    plan.kernel_name()
                );
            }
        }
    }

    fn operands(&self, plan: &Plan, guard: Guard, rng: &mut Rng) -> Operands {
        let number = |dtype: DType, rng: &mut Rng| match dtype {
            // The extremes come often, because those are what a narrow sum would saturate on.
            DType::I8 => [-128, 127, rng.i32(-128..=127)][rng.usize(..3)],
            DType::U8 => [255, rng.i32(0..=255)][rng.usize(..2)],
            _ => rng.i32(-4..=4),
        };
        let [a, b, c] = [Operand::A, Operand::B, Operand::C].map(|operand| {
            let shape = plan.shape(operand);
            let recipe = self.recipe(plan.dtype(operand), &shape, guard, rng);
            recipe.make(rng, |rng| number(recipe.dtype, rng).into())
        });
        let channels = [self.problem.extent(self.options.operator, Operand::C).unwrap()[3]];
        let vector = |dtype: DType, choices: &[f64], rng: &mut Rng| {
            let recipe = Recipe { channel_axis: 0, ..self.recipe(dtype, &channels, guard, rng) };
            rng.bool().then(|| recipe.make(rng, |rng| pick(rng, choices)))
        };
        let is_integer = self.options.is_integer();
        let bias_dtype = if is_integer || rng.bool() { DType::F32 } else { self.options.dtype };
        let (clamp, leaky) =
            (Activation::Clamp { low: -9.0, high: 20.0 }, Activation::LeakyRelu { slope: 0.25 });
        let activations =
            [Activation::Identity, Activation::Identity, Activation::RELU, clamp, leaky];
        Operands {
            bias: vector(bias_dtype, &[-3.0, 0.0, 0.5, 7.0], rng),
            scales: vector(DType::F32, &[1.0 / 512.0, 1.0 / 2048.0, -1.0 / 1024.0], rng)
                .filter(|_| is_integer),
            alpha: pick(rng, &[1.0, 1.0, 2.0, -0.5]),
            beta: pick(rng, &[0.0, 0.0, 1.0, 2.0]),
            activation: pick(rng, &activations[..if c.dtype() == DType::I32 { 4 } else { 5 }]),
            a,
            b,
            c,
        }
    }

    fn recipe<'a>(
        &self,
        dtype: DType,
        shape: &'a [usize],
        guard: Guard,
        rng: &mut Rng,
    ) -> Recipe<'a> {
        let channel_axis = if self.options.axis_order == AxisOrder::Nchw { 1 } else { 3 };
        Recipe { dtype, shape, channel_axis, placement: Placement::random(rng), guard }
    }

    fn channels_last(&self, tensor: &Tensor) -> Tensor {
        let axes =
            if self.options.axis_order == AxisOrder::Nchw { [0, 2, 3, 1] } else { [0, 1, 2, 3] };
        tensor.view(tensor.layout().select(&axes), 0)
    }

    /// Runs in one of the ways that a caller can.
    fn run(&self, plan: &Plan, operands: &Operands, guard: Guard, rng: &mut Rng) -> Tensor {
        let packed = (self.options.operator != Operator::Wgrad && rng.bool())
            .then(|| plan.pack_weights(&operands.b).unwrap());
        let mut arguments = operands.arguments();
        arguments.b = packed.as_ref().map_or(arguments.b, Weights::Packed);
        if rng.usize(..5) == 0 {
            return plan.run(&arguments).unwrap();
        }
        let (shape, in_place, mut c) =
            (plan.shape(Operand::C), rng.bool(), values(&operands.c).into_iter());
        // With beta 0, this NaN stands in for C as well, and must not be read.
        let d = self.recipe(plan.dtype(Operand::C), &shape, guard, rng).make(rng, |_| {
            c.next().filter(|_| in_place && operands.beta != 0.0).unwrap_or(f64::NAN)
        });
        arguments.c = if in_place { Some(&d) } else { arguments.c };
        let mut workspace = Guarded::new(
            if packed.is_some() { plan.packed_workspace_bytes() } else { plan.workspace_bytes() },
            guard,
        );
        // SAFETY: nothing else uses D.
        unsafe { plan.run_into(&arguments, &d, Some(workspace.bytes())) }.unwrap();
        assert!(
            gaps_are_untouched(&d),
            "{} wrote between D's elements for {self:?}",
            plan.kernel_name()
        );
        d
    }

    /// D before it is converted.
    fn expected(&self, context: &Context, operands: &Operands) -> Vec<f64> {
        let PlanOptions { operator, input_zero_point, output_zero_point, .. } = self.options;
        let [a, b, c] =
            [&operands.a, &operands.b, &operands.c].map(|tensor| self.channels_last(tensor));
        let a = Tensor::from_vec(
            a.shape(),
            values(&a).iter().map(|value| value - f64::from(input_zero_point)).collect(),
        )
        .unwrap();
        let sums = values(&reference(context, &self.problem, operator, &a, &b).unwrap());
        let (channels, bias, scales) = (
            c.shape()[3],
            operands.bias.as_ref().map(values),
            operands.scales.as_ref().map(values),
        );
        let finish = |(index, (sum, c)): (usize, (f64, f64))| {
            let of =
                |vector: &Option<Vec<f64>>| vector.as_ref().map(|vector| vector[index % channels]);
            let addend = f64::from(operands.beta) * (c - f64::from(output_zero_point));
            let value = f64::from(operands.alpha) * of(&scales).unwrap_or(1.0) * sum
                + of(&bias).unwrap_or(0.0)
                + addend;
            match operands.activation {
                Activation::Clamp { low, high } => value.clamp(low.into(), high.into()),
                Activation::LeakyRelu { slope } if value < 0.0 => value * f64::from(slope),
                _ => value,
            }
        };
        sums.into_iter().zip(values(&c)).enumerate().map(finish).collect()
    }

    /// How far a value may be off before it is converted.
    fn tolerance(&self, plan: &Plan, operands: &Operands) -> f64 {
        let depth = self.problem.gemm_size(self.options.operator).unwrap()[2] as f64;
        let largest_sum = f64::from(operands.alpha.abs())
            * depth
            * if self.options.is_integer() { 255.0 * 128.0 } else { 16.0 };
        // Integer sums may have more digits than the `f32` in which they are scaled.
        let is_rounded = self.options.is_integer()
            && self.options.result_dtype() != DType::I32
            && largest_sum > f64::from(1 << 21);
        let scale = if operands.scales.is_some() { 1.0 / 512.0 } else { 1.0 };
        largest_sum
            * if is_rounded { scale * f64::from(f32::EPSILON) } else { winograd_bound(plan) }
    }

    fn converted(&self, value: f64) -> f64 {
        let integer = |low: f64, high: f64| {
            (value.round_ties_even() + f64::from(self.options.output_zero_point)).clamp(low, high)
        };
        match self.options.result_dtype() {
            DType::I8 => integer(-128.0, 127.0),
            DType::U8 => integer(0.0, 255.0),
            DType::I32 => integer(i32::MIN.into(), i32::MAX.into()),
            float => {
                with_element!(float, T => T::from_scalar(Scalar::Float(value)).to_scalar().to_f64())
            }
        }
    }
}

pub fn random_options(rng: &mut Rng) -> PlanOptions {
    use Algorithm::*;
    use DType::{BF16, F16, F32, I8, I32, U8};
    let (dtype, output_dtype) = match pick(rng, &[F32, F32, F32, F16, BF16, BF16, I8, I8, U8, U8]) {
        dtype @ (I8 | U8) => (dtype, pick(rng, &[I32, F32, I8, U8])),
        dtype => (dtype, pick(rng, &[dtype, dtype, dtype, F32, F16, BF16])),
    };
    let mut zero_point = |dtype: DType| match dtype {
        I8 if rng.bool() => rng.i32(-128..=127),
        U8 if rng.bool() => rng.i32(0..=255),
        _ => 0,
    };
    let (input_zero_point, output_zero_point) = (zero_point(dtype), zero_point(output_dtype));
    let split_k =
        pick(rng, &[SplitK::Auto, SplitK::Auto, SplitK::None, SplitK::Serial, SplitK::Parallel]);
    let slices = pick(rng, &[None, Some(1), Some(2), Some(3), Some(4), Some(201)]);
    PlanOptions {
        operator: pick(rng, &[Operator::Fprop, Operator::Dgrad, Operator::Wgrad]),
        algorithm: pick(
            rng,
            &[
                Auto,
                Auto,
                Auto,
                Analytic,
                Optimized,
                FixedChannels,
                FewChannels,
                Depthwise,
                Winograd,
            ],
        ),
        stride_support: pick(
            rng,
            &[StrideSupport::Strided, StrideSupport::Strided, StrideSupport::Unity],
        ),
        split_k,
        split_k_slices: slices.filter(|_| matches!(split_k, SplitK::Serial | SplitK::Parallel)),
        axis_order: pick(rng, &[AxisOrder::Nhwc, AxisOrder::Nhwc, AxisOrder::Nchw]),
        dtype,
        output_dtype: Some(output_dtype),
        input_zero_point,
        output_zero_point,
        allow_winograd: rng.usize(..4) > 0,
        changing_weights: rng.bool(),
        ..PlanOptions::default()
    }
}
