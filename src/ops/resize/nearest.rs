//! Nearest-neighbour resizing, which moves elements of any size and can add `f32`s to another value.

use std::ops::Range;

use super::Resize;
use super::axis::{Axis, Rounding};
use crate::device::cpu::simd::{Routine, Simd, Vector};
use crate::error::Result;
use crate::ops::lists::list_of;
use crate::ops::operator::{Io, Kernel, Site};
use crate::tensor::DType;

/// Elements that are worth a task: some microseconds of copying.
const GRAIN: usize = 16384;

/// One loop over the output.
struct Level {
    /// The offset in the input for each index, unless it is cropped from outside.
    sources: Vec<Option<isize>>,
    /// In the output, the addend and its factor.
    strides: [isize; 3],
}

struct Nearest {
    /// Innermost first. The first makes a *line*.
    levels: Vec<Level>,
    /// How many neighbouring elements move together, such as a pixel's channels.
    run: usize,
    dtype: DType,
    extrapolation: f32,
}

pub fn kernel(
    site: &Site,
    axes: &[Axis],
    rounding: Rounding,
    extrapolation: f32,
) -> Result<Box<dyn Kernel>> {
    let (input, output) = (site.inputs[0], site.output);
    let [addend, factor] = [Resize::ADDEND, Resize::ADDEND_FACTOR].map(|index| {
        site.inputs.get(index).map_or(output, |other| other.layout).broadcast_to(&output.shape)
    });
    let (mut levels, mut run) = (Vec::new(), 1);
    for index in output.order().into_iter().rev() {
        let (axis, stride) = (axes[index], input.layout.strides[index]);
        let strides = [output, &addend, &factor].map(|layout| layout.strides[index]);
        let extends_run = levels.is_empty() && stride == run && strides == [run; 3];
        if !axis.changes() && (axis.output == 1 || extends_run) {
            run *= axis.output as isize;
            continue;
        }
        let source = |i| axis.nearest(i, rounding).map(|source| source as isize * stride);
        levels.push(Level { sources: list_of(axis.output, source)?, strides });
    }
    if levels.is_empty() {
        levels.push(Level { sources: vec![Some(0)], strides: [0; 3] });
    }
    Ok(Box::new(Nearest { levels, run: run as usize, dtype: input.dtype, extrapolation }))
}

impl Nearest {
    /// Where a line starts in the input, and in the tensors of [`Level::strides`].
    #[inline(always)]
    fn locate(&self, mut line: usize) -> (Option<isize>, [isize; 3]) {
        let (mut source, mut offsets) = (Some(0), [0; 3]);
        for Level { sources, strides } in &self.levels[1..] {
            let index = line % sources.len();
            source = source.zip(sources[index]).map(|(sum, part)| sum + part);
            (0..3).for_each(|i| offsets[i] += index as isize * strides[i]);
            line /= sources.len();
        }
        (source, offsets)
    }

    unsafe fn move_bytes(&self, io: Io, lines: Range<usize>) {
        let (size, level) = (self.dtype.size() as isize, &self.levels[0]);
        for (start, [offset, ..]) in lines.map(|line| self.locate(line)) {
            for (index, source) in (0..).zip(&level.sources) {
                let source = start.unwrap_or(0) + source.unwrap_or(0);
                // SAFETY: both are runs of their tensors.
                unsafe {
                    io.input::<u8>(0).offset(source * size).copy_to_nonoverlapping(
                        io.output::<u8>().offset((offset + index * level.strides[0]) * size),
                        self.run * size as usize,
                    )
                };
            }
        }
    }
}

impl Kernel for Nearest {
    fn name(&self) -> &'static str {
        "resize_nearest"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let count = self.levels[1..].iter().map(|level| level.sources.len()).product();
        let grain = GRAIN / (self.levels[0].sources.len() * self.run);
        // SAFETY: the caller vouches for the tensors, and tasks write separate lines.
        io.context.pool().for_ranges(count, grain, |lines, _| unsafe {
            match self.dtype {
                DType::F32 => io.context.cpu().run(Lines { kernel: self, io, lines }),
                _ => self.move_bytes(io, lines),
            }
        })
    }
}

struct Lines<'a> {
    kernel: &'a Nearest,
    io: Io<'a>,
    lines: Range<usize>,
}

impl Routine for Lines<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let (io, &Nearest { ref levels, run, extrapolation, .. }) = (self.io, self.kernel);
        let (input, output, strides) = (io.input::<f32>(0), io.output::<f32>(), levels[0].strides);
        let [addend, factor] =
            [Resize::ADDEND, Resize::ADDEND_FACTOR].map(|index| io.optional_input::<f32>(index));
        for line in self.lines {
            let (start, mut offsets) = self.kernel.locate(line);
            for &source in &levels[0].sources {
                let source = start.zip(source).map(|(a, b)| input.wrapping_offset(a + b));
                // SAFETY: no more than a run of each tensor is touched.
                unsafe {
                    let target = output.offset(offsets[0]);
                    if run == 1 && addend.is_none() {
                        *target = source.map_or(extrapolation, |source| *source);
                        offsets[0] += strides[0];
                        continue;
                    }
                    for done in (0..run).step_by(S::LANES) {
                        let left = run - done;
                        let mut values = match source {
                            Some(source) => simd.load_up_to(source.add(done), left),
                            None => simd.splat(extrapolation),
                        };
                        if let Some(addend) = addend {
                            let mut term =
                                simd.load_up_to(addend.offset(offsets[1]).add(done), left);
                            if let Some(factor) = factor {
                                term = term
                                    * simd.load_up_to(factor.offset(offsets[2]).add(done), left);
                            }
                            values = values + term;
                        }
                        values.store_up_to(target.add(done), left);
                    }
                }
                (0..3).for_each(|i| offsets[i] += strides[i]);
            }
        }
    }
}
