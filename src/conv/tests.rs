//! Every kernel against plain `f64` loops, on every instruction set, with a guard page after each
//! operand. The values are small integers, so the results must be exact.

use proptest::prelude::*;

use super::*;
use crate::testing::{Guarded, seeded, small_integers};

/// What lies between the output's pixels, and must still be there afterwards.
const UNTOUCHED: f32 = 12345.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Residual {
    None,
    Separate,
    InPlace,
}

#[derive(Clone, Debug)]
struct Case {
    shape: FilterShape,
    batch: usize,
    input: [usize; 2],
    windows: [Window; 2],
    /// Unused values after each pixel of the input and of the output.
    gap: usize,
    residual: Residual,
    activation: Activation,
    threads: usize,
}

struct Data {
    input: Vec<f32>,
    weights: Vec<f32>,
    bias: Vec<f32>,
    residual: Vec<f32>,
}

impl Case {
    fn sweep(&self) -> Option<Sweep> {
        let [height, width] =
            [0, 1].map(|axis| self.windows[axis].output_size(self.input[axis]).ok());
        Some(Sweep {
            batch: self.batch,
            input: self.input,
            output: [height?, width?],
            windows: self.windows,
        })
    }

    fn strides(&self) -> ImageStrides {
        let ([height, width], channels) =
            (self.input.map(|size| size as isize), self.shape.channels as isize);
        if self.shape.reads_any_layout() && self.gap == 0 {
            return ImageStrides {
                image: channels * height * width,
                channel: height * width,
                row: width,
                pixel: 1,
            };
        }
        let pixel = channels + self.gap as isize;
        ImageStrides { image: height * width * pixel, row: width * pixel, pixel, channel: 1 }
    }

    fn output_stride(&self) -> usize {
        self.shape.filters + self.gap
    }

    fn data(&self, sweep: &Sweep) -> Data {
        let shape = self.shape;
        let mut residual = small_integers(sweep.pixels() * self.output_stride() - self.gap, 4);
        residual
            .chunks_mut(self.output_stride())
            .for_each(|pixel| pixel[shape.filters..].fill(UNTOUCHED));
        Data {
            input: small_integers(self.batch * self.strides().image as usize - self.gap, 1),
            weights: small_integers(shape.filters * shape.group_channels() * shape.taps(), 2),
            bias: small_integers(shape.filters, 3),
            residual,
        }
    }

    fn expected_sum(&self, sweep: &Sweep, data: &Data, pixel: usize, filter: usize) -> f64 {
        let (shape, strides, [height, width]) = (self.shape, self.strides(), sweep.output);
        let place = [pixel / width % height, pixel % width];
        let mut sum = f64::from(data.bias[filter]);
        for tap in 0..shape.taps() {
            let taps = [tap / shape.size[1], tap % shape.size[1]];
            let [y, x] = [0, 1].map(|axis| {
                let Window { stride, dilation, padding, .. } = self.windows[axis];
                (place[axis] * stride + taps[axis] * dilation)
                    .checked_sub(padding[0])
                    .filter(|&at| at < self.input[axis])
            });
            let (Some(y), Some(x)) = (y, x) else { continue };
            let start = pixel / width / height * strides.image as usize
                + y * strides.row as usize
                + x * strides.pixel as usize;
            for c in 0..shape.group_channels() {
                let channel = filter / shape.group_filters() * shape.group_channels() + c;
                let weight =
                    data.weights[(filter * shape.group_channels() + c) * shape.taps() + tap];
                sum += f64::from(data.input[start + channel * strides.channel as usize])
                    * f64::from(weight);
            }
        }
        sum
    }

    fn expected(&self, sweep: &Sweep, data: &Data) -> Vec<f32> {
        let mut output = data.residual.clone();
        for (pixel, values) in output.chunks_mut(self.output_stride()).enumerate() {
            for (filter, value) in values[..self.shape.filters].iter_mut().enumerate() {
                let residual = if self.residual == Residual::None { 0.0 } else { *value };
                let sum = self.expected_sum(sweep, data, pixel, filter) as f32 + residual;
                *value = match self.activation {
                    Activation::Clamp { low, high } => sum.clamp(low, high),
                    Activation::LeakyRelu { slope } if sum < 0.0 => sum * slope,
                    _ => sum,
                };
            }
        }
        output
    }

    fn computed(&self, context: &Context, sweep: Sweep, data: &Data) -> Vec<f32> {
        let FilterShape { filters, size: [height, width], groups, .. } = self.shape;
        let weights = Tensor::from_vec(
            &[filters, self.shape.group_channels(), height, width],
            data.weights.clone(),
        );
        let bias = Tensor::from_vec(&[filters], data.bias.clone()).unwrap();
        let filter = &Filter::new(context, &weights.unwrap(), Some(&bias), groups).unwrap();
        let plan = Convolution::new(context, self.shape, sweep, self.strides()).unwrap();
        let [mut input, mut separate, mut output] =
            [&data.input, &data.residual, &data.residual].map(|values| Guarded::new(values));
        let mut workspace =
            Guarded::new(&vec![f32::NAN; plan.workspace_bytes().next_multiple_of(64) / 4]);
        let (target, stride) = (output.as_ptr(), self.output_stride() as isize);
        let residual = match self.residual {
            Residual::None => None,
            Residual::Separate => Some(separate.as_ptr()),
            Residual::InPlace => Some(target),
        };
        let operands = Operands {
            input: input.as_ptr(),
            filter,
            residual: residual.map(|data| Pixels { data: data.cast_const(), stride }),
            activation: self.activation,
            output: Pixels { data: target, stride },
        };
        // SAFETY: every operand has the size that the plan was made for.
        unsafe { plan.run(context, operands, workspace.as_ptr().cast()) }.unwrap();
        output.values().to_vec()
    }

    fn check(&self) -> Result<(), TestCaseError> {
        let sweep = self.sweep().ok_or_else(|| TestCaseError::reject("the window does not fit"))?;
        let data = self.data(&sweep);
        let expected = self.expected(&sweep, &data);
        for context in Context::for_each_isa(self.threads) {
            let computed = self.computed(&context, sweep, &data);
            let wrong = computed
                .iter()
                .zip(&expected)
                .position(|(computed, expected)| computed != expected);
            prop_assert_eq!(wrong, None, "on {:?}", context);
        }
        Ok(())
    }
}

fn any_window() -> impl Strategy<Value = Window> {
    let dilation = prop_oneof![3 => Just(1), 1 => 2..=3_usize];
    (1..=7_usize, 1..=3_usize, dilation, [0..=4_usize, 0..=4])
        .prop_map(|(size, stride, dilation, padding)| Window { size, stride, dilation, padding })
}

fn small_window() -> impl Strategy<Value = Window> {
    (1..=3_usize, 1..=2_usize, [0..=1_usize, 0..=1]).prop_map(|(size, stride, padding)| Window {
        size,
        stride,
        dilation: 1,
        padding,
    })
}

/// `channels` gives the number of groups, and the channels and filters in each.
fn cases<W: Strategy<Value = Window>>(
    channels: impl Strategy<Value = (usize, usize, usize)>,
    window: impl Fn() -> W,
    largest_side: usize,
) -> impl Strategy<Value = Case> {
    let residual =
        prop::sample::select(&[Residual::None, Residual::Separate, Residual::InPlace][..]);
    let clamp = Activation::Clamp { low: -9.0, high: 30.0 };
    let activation = prop::sample::select(vec![
        Activation::Identity,
        clamp,
        Activation::LeakyRelu { slope: 0.25 },
    ]);
    let image = (1..=2_usize, [1..=largest_side, 1..=largest_side], 0..=2_usize);
    (channels, [window(), window()], image, residual, activation, 1..=3_usize).prop_map(
        |(
            (groups, channels, filters),
            windows,
            (batch, input, gap),
            residual,
            activation,
            threads,
        )| {
            let size = windows.map(|window| window.size);
            let shape = FilterShape {
                channels: channels * groups,
                filters: filters * groups,
                groups,
                size,
            };
            Case { shape, batch, input, windows, gap, residual, activation, threads }
        },
    )
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn any_window_and_groups(case in cases((1..=3_usize, 1..=12_usize, 1..=20_usize), any_window, 14)) {
        case.check()?;
    }

    #[test]
    fn few_channels(case in cases((Just(1), 1..=4_usize, 1..=40_usize), any_window, 20)) {
        case.check()?;
    }

    #[test]
    fn pointwise_with_every_tile_size(case in cases((Just(1), 8..=40_usize, 1..=150_usize), || Just(Window::UNIT), 16)) {
        case.check()?;
    }

    #[test]
    fn depth_in_several_blocks(case in cases((Just(1), 60..=1100_usize, 1..=36_usize), small_window, 4)) {
        case.check()?;
    }

    #[test]
    fn depthwise(case in cases((2..=40_usize, Just(1), Just(1)), any_window, 24)) {
        case.check()?;
    }

    #[test]
    fn depthwise_with_small_filters(case in cases((2..=70_usize, Just(1), Just(1)), small_window, 30)) {
        case.check()?;
    }
}

#[test]
fn a_layer_wider_than_the_cache_is_cut_into_blocks_of_columns() {
    let case = Case {
        shape: FilterShape { channels: 9, filters: 6000, groups: 1, size: [1, 1] },
        batch: 1,
        input: [10, 11],
        windows: [Window::UNIT; 2],
        gap: 1,
        residual: Residual::InPlace,
        activation: Activation::LeakyRelu { slope: 0.5 },
        threads: 1,
    };
    case.check().unwrap();
}
