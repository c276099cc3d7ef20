//! Each refusal has its kind and its reason, and writes nothing.

use super::case::CONTEXTS;
use super::tensors::values;
use crate::ErrorKind::{InvalidArgument, Unsupported};
use crate::conv::*;
use crate::tensor::Layout;
use crate::{DType, ErrorKind, Result, Tensor};

fn usual() -> Problem {
    Problem {
        input: [6, 6],
        channels: 12,
        filters: 12,
        filter_size: [3, 3],
        padding: [[1; 2]; 2],
        ..Problem::default()
    }
}

#[track_caller]
fn assert_refused(outcome: Result<()>, kind: ErrorKind, reason: &str) {
    let error = outcome.expect_err(reason);
    assert!(
        error.kind() == kind && error.to_string().contains(reason),
        "{:?}: {error}",
        error.kind()
    );
}

#[test]
fn impossible_problems() {
    for (problem, reason) in [
        (Problem { batch: 0, ..usual() }, "batch is 0"),
        (Problem { input: [6, 0], ..usual() }, "the input's width is 0"),
        (Problem { filter_size: [0, 3], ..usual() }, "the filter's height is 0"),
        (Problem { output: Some([1, 0]), ..usual() }, "the output's width is 0"),
        (Problem { stride: [0, 1], ..usual() }, "along the height: the stride is 0"),
        (Problem { groups: 5, ..usual() }, "12 channels do not divide into 5 groups"),
        (
            Problem { dilation: [1, 4], ..usual() },
            "covers 9 elements, but the padded input has only 8",
        ),
        (Problem { batch: usize::MAX, ..usual() }, "too large"),
        (Problem { padding: [[usize::MAX; 2]; 2], ..usual() }, "the padding is"),
    ] {
        assert_refused(
            Plan::can_implement(&CONTEXTS[0][0], &problem, &PlanOptions::default()),
            InvalidArgument,
            reason,
        );
    }
}

#[test]
fn options_beyond_their_limits() {
    let with = |algorithm| PlanOptions { algorithm, ..PlanOptions::default() };
    let (auto, dgrad) = (
        with(Algorithm::Auto),
        PlanOptions { operator: Operator::Dgrad, ..PlanOptions::default() },
    );
    let strided = Problem { stride: [1, 2], ..usual() };
    let huge = Problem { input: [300; 2], filter_size: [300; 2], stride: [300; 2], ..usual() };
    for (problem, options, kind, reason) in [
        (huge, with(Algorithm::Optimized), Unsupported, "at most 32x32"),
        (huge, dgrad, Unsupported, "90000 stride phases"),
        (huge, PlanOptions { dtype: DType::I8, ..auto }, Unsupported, "could overflow"),
        (usual(), with(Algorithm::FixedChannels), Unsupported, "12 channels"),
        (Problem { groups: 2, ..usual() }, with(Algorithm::FewChannels), Unsupported, "2 groups"),
        (usual(), with(Algorithm::Depthwise), Unsupported, "all three equal"),
        (strided, with(Algorithm::Winograd), Unsupported, "stride [1, 2]"),
        (
            usual(),
            PlanOptions { allow_winograd: false, ..with(Algorithm::Winograd) },
            InvalidArgument,
            "allow_winograd is off",
        ),
        (
            strided,
            PlanOptions { stride_support: StrideSupport::Unity, ..dgrad },
            Unsupported,
            "unity",
        ),
        (
            usual(),
            PlanOptions { split_k: SplitK::None, split_k_slices: Some(2), ..auto },
            InvalidArgument,
            "mode is none",
        ),
        (usual(), PlanOptions { dtype: DType::I8, ..dgrad }, Unsupported, "only fprop"),
        (usual(), PlanOptions { dtype: DType::F64, ..auto }, Unsupported, "float64"),
        (
            usual(),
            PlanOptions { output_dtype: Some(DType::I8), ..auto },
            Unsupported,
            "dtype is int8",
        ),
        (
            usual(),
            PlanOptions { dtype: DType::I8, input_zero_point: 128, ..auto },
            InvalidArgument,
            "-128 to 127",
        ),
    ] {
        assert_refused(Plan::can_implement(&CONTEXTS[0][0], &problem, &options), kind, reason);
    }
}

#[test]
fn sizes_at_their_limits_are_planned_or_refused_without_overflow() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..super::families::scaled(20_000) {
        let mut size = || [1, 1, 1, 1, 1, 3, 3, 1 << 14, 1 << 28, Window::LIMIT][rng.usize(..10)];
        let (groups, mut pair) = (size(), || [size(), size()]);
        let ([batch, channels], [filters, slices]) = (pair(), pair());
        let (input, filter_size, padding, stride, dilation) =
            (pair(), pair(), [pair(), pair()], pair(), pair());
        let output = Some(pair()).filter(|_| rng.bool());
        let problem = Problem {
            batch,
            input,
            channels: channels * groups,
            filters: filters * groups,
            filter_size,
            padding,
            stride,
            dilation,
            groups,
            output,
            ..usual()
        };
        let case = super::case::random_options(&mut rng);
        let options = PlanOptions { split_k_slices: case.split_k_slices.map(|_| slices), ..case };
        if let Err(error) = Plan::new(&CONTEXTS[1][1], &problem, &options) {
            assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
        }
    }
}

#[test]
fn bad_arguments_leave_the_output_untouched() {
    let context = &CONTEXTS[0][0];
    let plan = Plan::new(context, &usual(), &PlanOptions::default()).unwrap();
    let filled =
        |shape: &[usize]| Tensor::from_vec(shape, vec![7.0_f32; shape.iter().product()]).unwrap();
    let (x, w, memory) = (filled(&[1, 6, 6, 12]), filled(&[12, 3, 3, 12]), filled(&[433]));
    let [y, shifted] = [0, 1].map(|offset| memory.view(Layout::row_major(x.shape()), offset));
    let repeated = memory.view(Layout::row_major(&[12]).broadcast_to(x.shape()), 0);
    let (half, good) =
        (Tensor::zeros(context, DType::F16, x.shape()).unwrap(), Arguments::new(&x, &w));
    let other = Plan::new(
        context,
        &Problem { mode: Mode::Convolution, ..usual() },
        &PlanOptions::default(),
    )
    .unwrap();
    let packed = other.pack_weights(&w).unwrap();
    for (arguments, d, reason) in [
        (Arguments::new(&w, &w), &y, "x has shape [12, 3, 3, 12]; expected [1, 6, 6, 12]"),
        (Arguments::new(&half, &w), &y, "x has dtype float16; expected float32"),
        (Arguments::new(&x, &packed), &y, "packed for another"),
        (Arguments::new(&shifted, &w), &y, "y overlaps x"),
        (Arguments { c: Some(&shifted), beta: 1.0, ..good }, &y, "y overlaps C"),
        (Arguments { beta: 1.0, ..good }, &y, "there is no C"),
        (Arguments { bias: Some(&x), ..good }, &y, "the bias has shape"),
        (Arguments { scales: Some(&x), ..good }, &y, "for integer plans"),
        (
            Arguments { activation: Activation::Clamp { low: 1.0, high: 0.0 }, ..good },
            &y,
            "lower bound first",
        ),
        (good, &repeated, "overlap one another"),
    ] {
        // SAFETY: nothing else uses D.
        assert_refused(unsafe { plan.run_into(&arguments, d, None) }, InvalidArgument, reason);
    }
    let mut short = vec![0; plan.workspace_bytes() - 1];
    // SAFETY: as above.
    assert_refused(
        unsafe { plan.run_into(&good, &y, Some(&mut short)) },
        InvalidArgument,
        "the workspace has",
    );
    assert_eq!(values(&memory), [7.0; 433]);
}
