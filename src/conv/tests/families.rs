//! Seeded random problems of each kind that CUTLASS tests, and of those that it leaves out.

use std::ops::RangeInclusive;

use fastrand::Rng;

use super::case::{Case, pick};
use crate::conv::*;

type Sizes = RangeInclusive<usize>;

/// The ranges that a problem's sizes are drawn from. Channels and filters are those of one group.
#[derive(Clone)]
pub struct Family {
    pub batch: Sizes,
    pub side: Sizes,
    pub channels: Sizes,
    pub filters: Sizes,
    pub groups: Sizes,
    pub filter_side: Sizes,
    pub padding: Sizes,
    pub stride: Sizes,
    pub dilation: Sizes,
}

pub const SMALL: Family = Family {
    batch: 1..=3,
    side: 1..=9,
    channels: 1..=20,
    filters: 1..=20,
    groups: 1..=1,
    filter_side: 1..=7,
    padding: 0..=3,
    stride: 1..=1,
    dilation: 1..=1,
};

pub const AWKWARD: Family = Family {
    side: 1..=14,
    channels: 1..=10,
    groups: 1..=2,
    filter_side: 1..=5,
    padding: 0..=11,
    stride: 1..=6,
    dilation: 1..=3,
    ..SMALL
};

const DEPTHWISE: Family = Family {
    batch: 1..=2,
    side: 1..=24,
    channels: 1..=1,
    filters: 1..=1,
    groups: 1..=70,
    stride: 1..=2,
    ..SMALL
};

impl Family {
    /// Draws until the filter fits in the padded image, or the output's size is explicit.
    pub fn problem(&self, rng: &mut Rng) -> Problem {
        loop {
            let groups = rng.usize(self.groups.clone());
            let mut pair = |sizes: &Sizes| [rng.usize(sizes.clone()), rng.usize(sizes.clone())];
            let problem = Problem {
                input: pair(&self.side),
                filter_size: pair(&self.filter_side),
                padding: [pair(&self.padding), pair(&self.padding)],
                stride: pair(&self.stride),
                dilation: pair(&self.dilation),
                output: Some(pair(&self.side)).filter(|_| rng.usize(..6) == 0),
                batch: rng.usize(self.batch.clone()),
                channels: groups * rng.usize(self.channels.clone()),
                filters: groups * rng.usize(self.filters.clone()),
                groups,
                mode: pick(rng, &[Mode::CrossCorrelation, Mode::Convolution]),
            };
            if problem.output_size().is_ok() {
                return problem;
            }
        }
    }

    fn check(&self, cases: usize) {
        self.check_with(cases, |_| ());
    }

    fn check_with(&self, cases: usize, fix: impl Fn(&mut PlanOptions)) {
        let mut rng = Rng::with_seed(seed());
        for _ in 0..scaled(cases) {
            Case::new(self.problem(&mut rng), &mut rng, &fix).check();
        }
    }
}

/// `TENON_TEST_SEED` tries other problems than the usual ones.
pub fn seed() -> u64 {
    std::env::var("TENON_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// Emulation is some fifty times slower.
pub fn scaled(cases: usize) -> usize {
    if cfg!(emulated) { cases.div_ceil(12) } else { cases }
}

#[test]
fn tiny_images_with_filters_of_any_shape() {
    SMALL.check(250);
}

#[test]
fn strides_above_and_below_the_filter_size() {
    Family { side: 1..=15, filter_side: 1..=4, stride: 1..=4, ..SMALL }.check(250);
}

#[test]
fn wide_padding_unequal_strides_and_dilation() {
    AWKWARD.check(400);
}

#[test]
fn pointwise_with_every_width_of_panel() {
    Family { channels: 1..=70, filters: 1..=150, filter_side: 1..=1, padding: 0..=0, ..SMALL }
        .check(150);
}

#[test]
fn medium_layers_in_several_blocks() {
    Family {
        batch: 1..=1,
        side: 3..=8,
        channels: 60..=288,
        filters: 60..=512,
        filter_side: 1..=3,
        padding: 0..=1,
        stride: 1..=2,
        ..SMALL
    }
    .check(16);
}

#[test]
fn channels_deeper_or_wider_than_the_cache() {
    let family = Family { batch: 1..=1, side: 3..=4, filter_side: 1..=2, padding: 0..=1, ..SMALL };
    Family { channels: 500..=1100, ..family.clone() }.check(20);
    Family { side: 10..=11, channels: 9..=9, filters: 3000..=6000, filter_side: 1..=1, ..family }
        .check(4);
}

#[test]
fn large_batches_and_images() {
    Family { batch: 32..=32, filter_side: 1..=3, stride: 1..=2, ..SMALL }.check(20);
    Family {
        batch: 1..=1,
        side: 224..=224,
        channels: 3..=8,
        filters: 2..=4,
        filter_side: 3..=7,
        stride: 2..=2,
        ..SMALL
    }
    .check(4);
}

#[test]
fn few_and_fixed_channels() {
    for algorithm in [Algorithm::FewChannels, Algorithm::Auto] {
        Family {
            side: 4..=20,
            channels: 1..=7,
            filters: 1..=40,
            stride: 1..=2,
            dilation: 1..=2,
            ..SMALL
        }
        .check_with(60, |options| options.algorithm = algorithm);
    }
    for channels in [1, 2, 4, 8, 16] {
        let family = Family { channels: channels..=channels, groups: 1..=1, ..AWKWARD };
        family.check_with(25, |options| options.algorithm = Algorithm::FixedChannels);
    }
}

#[test]
fn filters_too_large_for_masks() {
    Family {
        batch: 1..=1,
        side: 30..=36,
        channels: 1..=9,
        filters: 1..=2,
        filter_side: 31..=34,
        ..SMALL
    }
    .check(12);
}

#[test]
fn groups() {
    Family { groups: 2..=4, filters: 1..=36, filter_side: 1..=3, stride: 1..=2, ..SMALL }
        .check(150);
    Family { groups: 2..=9, channels: 1..=4, filters: 1..=3, ..AWKWARD }.check(100);
}

#[test]
fn groups_that_are_narrower_than_a_vector() {
    for width in [2..=2, 4..=4, 8..=8] {
        let family = Family { groups: 2..=11, channels: width.clone(), filters: width, ..SMALL };
        let automatic = |options: &mut PlanOptions| options.algorithm = Algorithm::Auto;
        Family { side: 1..=19, stride: 1..=2, ..family }.check_with(60, automatic);
    }
}

#[test]
fn depthwise() {
    DEPTHWISE.check_with(200, |options| options.algorithm = Algorithm::Depthwise);
    Family { stride: 1..=4, dilation: 1..=3, padding: 0..=9, ..DEPTHWISE }.check(100);
}

#[test]
fn winograd() {
    let family = Family {
        side: 1..=20,
        channels: 1..=40,
        filters: 1..=90,
        groups: 1..=2,
        filter_side: 3..=3,
        ..SMALL
    };
    family.check_with(50, |options| options.algorithm = Algorithm::Winograd);
    Family { side: 1..=5, ..family }
        .check_with(80, |options| options.algorithm = Algorithm::Winograd);
}

#[test]
#[cfg_attr(emulated, ignore = "too slow under emulation")]
fn split_k_with_few_slices_and_with_more_than_there_are_pixels() {
    let problem = Problem {
        input: [17, 11],
        channels: 288,
        filters: 32,
        filter_size: [3, 3],
        padding: [[1; 2]; 2],
        ..Problem::default()
    };
    let mut rng = Rng::with_seed(seed());
    for operator in [Operator::Fprop, Operator::Dgrad, Operator::Wgrad] {
        for (split_k, slices) in
            [SplitK::Serial, SplitK::Parallel].into_iter().flat_map(|mode| [(mode, 3), (mode, 201)])
        {
            let fix = |options: &mut PlanOptions| {
                *options =
                    PlanOptions { operator, split_k, split_k_slices: Some(slices), ..*options }
            };
            Case::new(problem, &mut rng, fix).check();
        }
    }
}
