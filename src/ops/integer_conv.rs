//! Convolution of 8-bit integers, with exact sums.

use super::Inputs;
use super::conv::ATTRIBUTES;
use super::exact_product::{ensure_bytes, zero_point};
use super::image::{self, WindowAttributes};
use super::plain::{Plain, Run, Work, words_as};
use super::quantize::integer_form;
use super::table::{Definition, Dtypes, NodeSpec};
use crate::conv::Sweep;
use crate::error::{Result, ensure};
use crate::tensor::DType;

pub const DEFINITIONS: &[Definition] = &[Definition::new("ConvInteger", 2..=4, |spec| {
    integer_form(spec, "Conv", IntegerConv::new(spec)?.operator())
})
.attributes(ATTRIBUTES)
.dtypes(Dtypes::Other("int8, uint8"))
.limits("one or two spatial axes")];

#[derive(Clone)]
pub struct IntegerConv {
    window: WindowAttributes,
    groups: usize,
}

impl IntegerConv {
    pub fn new(spec: &NodeSpec) -> Result<Self> {
        let groups = spec.attributes.positive("group", Some(1))?;
        Ok(Self { window: WindowAttributes::new(spec.attributes)?, groups })
    }

    pub fn operator(self) -> Plain {
        Plain::new("integer convolution", move |inputs| self.work(inputs))
    }

    fn work(&self, inputs: &Inputs) -> Result<Work> {
        let (input, weights, groups) = (inputs[0].shape(), inputs[1].shape(), self.groups);
        ensure!(
            weights.len() <= 4,
            Unsupported,
            "the weights have shape {weights:?}; only 1-D and 2-D are supported"
        );
        let fits = weights.len() >= 3
            && !weights.contains(&0)
            && weights[0].is_multiple_of(groups)
            && input.get(1).copied() == weights[1].checked_mul(groups)
            && (self.window.size.is_empty() || self.window.size == weights[2..]);
        ensure!(
            fits,
            InvalidArgument,
            "weights of shape {weights:?} do not fit shape {input:?}, group {groups} and kernel_shape"
        );
        for (index, most) in [1, weights[0]].into_iter().enumerate() {
            ensure_bytes(inputs[index], inputs.get(index + 2))?;
            let count = inputs.get(index + 2).map_or(1, |zeros| zeros.layout.count());
            ensure!(
                count == 1 || count == most,
                InvalidArgument,
                "there are {count} zero points; expected 1, or one for each filter of the weights"
            );
        }
        let slides = self.window.slides(input, &weights[2..])?;
        let sweep = image::sweep_of(input[0], &slides);
        let planes = Planes { sweep, filters: weights[0], channels: weights[1], groups };
        let work = Work::new(
            DType::I32,
            image::output_shape(input[0], weights[0], &slides),
            move |run, words| {
                for plane in run.pieces() {
                    match (run.input(0).as_slice::<u8>(), run.input(0).as_slice::<i8>()) {
                        (Some(images), _) => planes.write(run, images, plane, words_as(words)),
                        (_, images) => planes.write(
                            run,
                            images.expect("it is of bytes"),
                            plane,
                            words_as(words),
                        ),
                    }
                }
                Ok(())
            },
        );
        let size = sweep.output.iter().fold(weights[1], |size, &more| size.saturating_mul(more));
        // SAFETY: each piece is one channel of one image of the output.
        Ok(unsafe {
            work.with_scratch(&sweep.output).in_pieces(sweep.batch.saturating_mul(weights[0]), size)
        })
    }
}

struct Planes {
    sweep: Sweep,
    filters: usize,
    /// Those that one filter reads.
    channels: usize,
    groups: usize,
}

impl Planes {
    fn write<T: Copy + Into<i16>>(&self, run: &Run, images: &[T], plane: usize, sums: &mut [i32]) {
        let Sweep { input, output, windows: [down, across], .. } = self.sweep;
        let (filter, taps, pixels) =
            (plane % self.filters, down.size * across.size, input[0] * input[1]);
        let first_channel = plane / (self.filters / self.groups) * self.channels;
        let zeros = [zero_point(run.optional(2), 0), zero_point(run.optional(3), filter)];
        let (weights, sums) = (run.input(1), &mut sums[..output[0] * output[1]]);
        sums.fill(0);
        for at in 0..self.channels * taps {
            let weight = weights.int(filter * self.channels * taps + at) as i32 - zeros[1];
            let channel = &images[(first_channel + at / taps) * pixels..][..pixels];
            let tap = [at % taps / across.size, at % across.size];
            self.add_tap(sums, channel, tap, [weight as i16, zeros[0] as i16]);
        }
        let result = run.output(0);
        (plane * sums.len()..).zip(&*sums).for_each(|(at, &sum)| result.set_int(at, sum));
    }

    fn add_tap<T: Copy + Into<i16>>(
        &self,
        sums: &mut [i32],
        channel: &[T],
        tap: [usize; 2],
        [weight, zero]: [i16; 2],
    ) {
        let Sweep { input: [height, width], output, windows: [down, across], .. } = self.sweep;
        let Some(skipped) = (0..output[1]).find(|&column| across.position(column, tap[1]) >= 0)
        else {
            return;
        };
        let start = width.min(across.position(skipped, tap[1]) as usize);
        let add = |(sum, &x): (&mut i32, &T)| {
            *sum = sum.wrapping_add(i32::from(weight) * i32::from(x.into() - zero));
        };
        for (row, sums) in sums.chunks_exact_mut(output[1]).enumerate() {
            let Some(y) = usize::try_from(down.position(row, tap[0])).ok().filter(|&y| y < height)
            else {
                continue;
            };
            let (sums, line) = (sums[skipped..].iter_mut(), &channel[y * width..][start..width]);
            match across.stride {
                1 => sums.zip(line).for_each(add),
                stride => sums.zip(line.iter().step_by(stride)).for_each(add),
            }
        }
    }
}
