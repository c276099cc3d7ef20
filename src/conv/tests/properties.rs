//! What holds of plans beyond their agreement with the reference on small integers.

use fastrand::Rng;

use super::case::{CONTEXTS, winograd_bound};
use super::families::{AWKWARD, Family, SMALL, scaled, seed};
use super::tensors::{uniform, values};
use crate::conv::*;
use crate::{Context, DType, Tensor};

const OPERATORS: [Operator; 3] = [Operator::Fprop, Operator::Dgrad, Operator::Wgrad];

fn same_size(side: usize, channels: usize, filters: usize) -> Problem {
    Problem {
        input: [side; 2],
        channels,
        filters,
        filter_size: [3, 3],
        padding: [[1; 2]; 2],
        ..Problem::default()
    }
}

fn plan(context: &Context, problem: &Problem, operator: Operator) -> Plan {
    Plan::new(context, problem, &PlanOptions { operator, ..PlanOptions::default() }).unwrap()
}

fn operands(problem: &Problem, operator: Operator, low: f32, rng: &mut Rng) -> [Tensor; 2] {
    [Operand::A, Operand::B]
        .map(|operand| uniform(problem.extent(operator, operand).unwrap(), low, rng))
}

#[test]
fn the_reference_gives_what_was_worked_out_on_paper() {
    let problem = Problem {
        input: [1, 4],
        channels: 1,
        filters: 1,
        filter_size: [1, 2],
        stride: [1, 2],
        padding: [[0, 0], [1, 0]],
        ..Problem::default()
    };
    let row = |values: &[i8]| Tensor::from_vec(&[1, 1, values.len(), 1], values.to_vec()).unwrap();
    let (x, w, dy) = (row(&[1, 2, 3, 4]), row(&[10, 1]), row(&[5, 7]));
    let compute = |mode, operator, a, b| {
        values(&reference(&CONTEXTS[0][0], &Problem { mode, ..problem }, operator, a, b).unwrap())
    };
    assert_eq!(compute(Mode::CrossCorrelation, Operator::Fprop, &x, &w), [1.0, 23.0]);
    assert_eq!(compute(Mode::Convolution, Operator::Fprop, &x, &w), [10.0, 32.0]);
    assert_eq!(compute(Mode::CrossCorrelation, Operator::Dgrad, &dy, &w), [5.0, 70.0, 7.0, 0.0]);
    assert_eq!(compute(Mode::CrossCorrelation, Operator::Wgrad, &dy, &x), [14.0, 26.0]);
}

#[test]
fn the_gradients_are_the_adjoints_of_fprop() {
    let mut rng = Rng::with_seed(seed());
    let dot =
        |a: &Tensor, b: &Tensor| values(a).iter().zip(values(b)).map(|(a, b)| a * b).sum::<f64>();
    for _ in 0..scaled(100) {
        let problem = AWKWARD.problem(&mut rng);
        let [x, w] = operands(&problem, Operator::Fprop, 0.0, &mut rng);
        let [dy, _] = operands(&problem, Operator::Dgrad, 0.0, &mut rng);
        for context in &CONTEXTS[1] {
            let run = |operator, a: &Tensor, b: &Tensor| {
                plan(context, &problem, operator).run(&Arguments::new(a, b)).unwrap()
            };
            let forward = dot(&dy, &run(Operator::Fprop, &x, &w));
            for backward in
                [dot(&run(Operator::Dgrad, &dy, &w), &x), dot(&run(Operator::Wgrad, &dy, &x), &w)]
            {
                assert!(
                    (backward - forward).abs() <= 1e-5 * forward,
                    "{backward} is not {forward} for {problem:?}"
                );
            }
        }
    }
}

#[test]
fn results_repeat_to_the_bit_on_any_number_of_threads_and_callers() {
    let mut rng = Rng::with_seed(seed());
    let dense = Family {
        side: 16..=30,
        channels: 16..=48,
        filters: 16..=48,
        filter_side: 3..=3,
        stride: 1..=2,
        ..SMALL
    };
    let depthwise = Family { channels: 1..=1, filters: 1..=1, groups: 30..=90, ..dense.clone() };
    for (family, operator) in
        [dense, depthwise].iter().flat_map(|family| OPERATORS.map(|operator| (family, operator)))
    {
        for split_k in [SplitK::Auto, SplitK::Parallel].repeat(scaled(2)) {
            let (problem, options) = (
                family.problem(&mut rng),
                PlanOptions { operator, split_k, ..PlanOptions::default() },
            );
            let [a, b] = operands(&problem, operator, -1.0, &mut rng);
            let [alone, shared] =
                [0, 1].map(|threads| Plan::new(&CONTEXTS[threads][1], &problem, &options).unwrap());
            let run = |plan: &Plan| values(&plan.run(&Arguments::new(&a, &b)).unwrap());
            let expected = run(&alone);
            std::thread::scope(|scope| {
                (0..3).for_each(|_| {
                    drop(scope.spawn(|| assert!(run(&shared) == expected, "{shared:?}")))
                })
            });
        }
    }
}

#[test]
#[cfg_attr(emulated, ignore = "too slow under emulation")]
fn winograd_keeps_its_bound_when_errors_cannot_cancel() {
    let (mut rng, mut kernels) = (Rng::with_seed(seed()), Vec::new());
    let options = PlanOptions { algorithm: Algorithm::Winograd, ..PlanOptions::default() };
    for (side, channels) in [(2, 1), (2, 2048), (6, 300), (32, 1), (32, 3), (24, 64), (16, 2048)] {
        for low in [-1.0, 0.0, 0.999] {
            let problem = same_size(side, channels, 8);
            let [x, w] = operands(&problem, Operator::Fprop, low, &mut rng);
            let expected =
                values(&reference(&CONTEXTS[0][0], &problem, Operator::Fprop, &x, &w).unwrap());
            let sizes = Vec::from_iter(
                values(&w)
                    .chunks(9 * channels)
                    .map(|filter| filter.iter().map(|w| w.abs()).sum::<f64>()),
            );
            for context in &CONTEXTS[0] {
                let plan = Plan::new(context, &problem, &options).unwrap();
                let found = values(&plan.run(&Arguments::new(&x, &w)).unwrap());
                let errors = found
                    .iter()
                    .zip(&expected)
                    .zip(sizes.iter().cycle())
                    .map(|((found, expected), size)| (found - expected).abs() / size);
                let worst = errors.fold(0.0, f64::max);
                assert!(worst <= winograd_bound(&plan), "{plan:?} is off by {worst}");
                kernels.push(plan.kernel_name().to_owned());
            }
        }
    }
    assert!(["2x2", "4x4"].iter().all(|size| kernels.iter().any(|kernel| kernel.contains(size))));
}

#[test]
fn auto_takes_winograd_only_where_it_is_allowed_and_saves_work() {
    let context = &CONTEXTS[0][1];
    let algorithm = |problem: Problem, options: PlanOptions| {
        Plan::new(context, &problem, &options).unwrap().algorithm()
    };
    let usual = PlanOptions::default();
    assert_eq!(algorithm(same_size(56, 64, 64), usual), Algorithm::Winograd);
    assert_eq!(
        algorithm(same_size(56, 64, 64), PlanOptions { allow_winograd: false, ..usual }),
        Algorithm::Optimized
    );
    assert_eq!(algorithm(same_size(2, 512, 512), usual), Algorithm::Optimized);
    assert_eq!(algorithm(same_size(56, 3, 64), usual), Algorithm::FewChannels);
}

#[test]
fn packed_weights_serve_another_size_of_image() {
    let (context, mut rng) = (&CONTEXTS[0][0], Rng::with_seed(seed()));
    let [small, large] = [5, 12].map(|side| Problem { stride: [2, 2], ..same_size(side, 9, 10) });
    for operator in [Operator::Fprop, Operator::Dgrad] {
        let [a, w] = operands(&large, operator, -1.0, &mut rng);
        let (packed, plan) = (
            plan(context, &small, operator).pack_weights(&w).unwrap(),
            plan(context, &large, operator),
        );
        assert_eq!(
            values(&plan.run(&Arguments::new(&a, &packed)).unwrap()),
            values(&plan.run(&Arguments::new(&a, &w)).unwrap())
        );
    }
}

#[test]
fn the_deepest_integer_sum_that_is_accepted_is_exact() {
    let problem = Problem {
        input: [1, 1],
        channels: 65_793,
        filters: 1,
        filter_size: [1, 1],
        ..Problem::default()
    };
    let shape = [1, 1, 1, problem.channels];
    let w = Tensor::from_vec(&shape, vec![-128_i8; problem.channels]).unwrap();
    for (value, input_zero_point, expected) in
        [(255_u8, 0, -2_147_483_520), (0, 255, 2_147_483_520)]
    {
        let x = Tensor::from_vec(&shape, vec![value; problem.channels]).unwrap();
        let options = PlanOptions { dtype: DType::U8, input_zero_point, ..PlanOptions::default() };
        for context in &CONTEXTS[0] {
            let y = Plan::new(context, &problem, &options)
                .unwrap()
                .run(&Arguments::new(&x, &w))
                .unwrap();
            assert_eq!(y.to_vec::<i32>().unwrap(), [expected]);
        }
    }
}

#[test]
fn an_infinite_input_reaches_only_the_gradients_that_use_it() {
    let problem = Problem {
        input: [1, 5],
        channels: 2,
        filters: 2,
        groups: 2,
        filter_size: [1, 3],
        ..Problem::default()
    };
    let x =
        Tensor::from_vec(&[1, 1, 5, 2], [vec![1.0; 8], vec![f32::INFINITY; 2]].concat()).unwrap();
    let dy = Tensor::from_vec(&[1, 1, 3, 2], vec![1.0_f32; 6]).unwrap();
    for context in &CONTEXTS[0] {
        let dw = plan(context, &problem, Operator::Wgrad).run(&Arguments::new(&dy, &x)).unwrap();
        assert_eq!(values(&dw), [3.0, 3.0, f64::INFINITY].repeat(2));
    }
}

#[test]
fn interleaving_follows_the_formulas_and_can_be_undone() {
    let (context, [k, r, s, c]) = (&CONTEXTS[0][0], [64, 2, 3, 64]);
    let plain = Tensor::from_vec(&[k, r, s, c], (0..(k * r * s * c) as i32).collect()).unwrap();
    let [activations, filters] = [Interleaved::Activations, Interleaved::Filters].map(|kind| {
        let blocks = interleave(context, &plain, kind, 32).unwrap();
        assert_eq!(values(&deinterleave(context, &blocks, kind).unwrap()), values(&plain));
        blocks
    });
    let element = |filter: usize| (((filter * r + 1) * s + 2) * c + 37) as f64;
    assert_eq!(values(&activations)[(((34 * 2 + 1) * r + 1) * s + 2) * 32 + 5], element(34));
    let place = |filter: usize| (((r + 1) * s + 2) * k + filter) * 32 + 5;
    assert_eq!(values(&filters)[place(34)], element(34));
    let reordered = reorder_filters(context, &filters).unwrap();
    for (from, to) in (32..).zip([0, 1, 8, 9, 16, 17, 24, 25, 2, 3]) {
        assert_eq!(values(&reordered)[place(32 + to)], element(from));
    }
    assert_eq!(values(&reorder_filters(context, &reordered).unwrap()), values(&filters));
}

#[test]
#[ignore = "takes 18 GB; run with --release"]
fn more_than_two_to_the_31_elements() {
    let (context, side, channels) = (Context::shared().unwrap(), 16_400, 8);
    let problem = Problem {
        input: [side; 2],
        channels,
        filters: channels,
        filter_size: [2, 2],
        ..Problem::default()
    };
    assert!(problem.size(Operator::Fprop, Operand::C).unwrap() > 1 << 31);
    let tensor_of = |shape: [usize; 4], value: fn(usize) -> f32| {
        Tensor::from_vec(&shape, (0..shape.iter().product()).map(value).collect()).unwrap()
    };
    let run = |operator, a: &Tensor, b: &Tensor| {
        plan(&context, &problem, operator).run(&Arguments::new(a, b)).unwrap()
    };
    // Each filter picks its own channel of the last tap, so every operator shifts the image.
    let w = tensor_of([channels, 2, 2, channels], |index| (index % 32 == 24 + index / 32).into());
    let value: fn(usize) -> f32 =
        |index| (index.is_multiple_of(1009) || index > 1 << 31 && index.is_multiple_of(7)).into();
    let is_kept =
        |index: usize| index / channels / side > 0 && !(index / channels).is_multiple_of(side);
    let x = tensor_of([1, side, side, channels], value);
    let y = run(Operator::Fprop, &x, &w);
    let dw = values(&run(Operator::Wgrad, &y, &x));
    let ones = (0..x.element_count())
        .step_by(channels)
        .filter(|&index| is_kept(index) && value(index) == 1.0)
        .count();
    assert_eq!(dw[24], ones as f64);
    drop(x);
    let dx = run(Operator::Dgrad, &y, &w);
    let mut elements = dx.as_slice::<f32>().unwrap().iter().enumerate();
    assert!(
        elements.all(|(index, &found)| found == if is_kept(index) { value(index) } else { 0.0 })
    );
}
