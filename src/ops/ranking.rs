//! Operators that find the greatest or the least elements along an axis. Of equal elements the
//! first wins, and NaN is greater than any number.

use std::ops::Range;

use super::composite::Composite;
use super::elements::{Reader, rank_of_float};
use super::inputs::checked_axis;
use super::plain::{Plain, Run, Work, around, words_as};
use super::table::{Built, Definition, Dtypes, NodeSpec};
use super::{Attribute, Inputs, Operand};
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Layout};

const ARG_ATTRIBUTES: &[&str] = &["axis", "keepdims", "select_last_index"];

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("ArgMax", 1..=1, |spec| arg(spec, true))
        .attributes(ARG_ATTRIBUTES)
        .dtypes(Dtypes::Any),
    Definition::new("ArgMin", 1..=1, |spec| arg(spec, false))
        .attributes(ARG_ATTRIBUTES)
        .dtypes(Dtypes::Any),
    Definition::new("Hardmax", 1..=1, hardmax).attributes(&["axis"]).dtypes(Dtypes::Any),
    Definition::new("TopK", 1..=2, top_k)
        .attributes(&["axis", "k", "largest", "sorted"])
        .outputs(2)
        .dtypes(Dtypes::Any),
];

/// Elements that loops take at a time, so that they compile to vectors.
const LANES: usize = 16;

/// The runs of a dense tensor's elements along one axis.
struct Lines {
    /// Where each starts, in the row-major order of the other axes.
    starts: Layout,
    length: usize,
    stride: usize,
}

impl Lines {
    fn new(input: Operand, axis: usize) -> Self {
        let others = Vec::from_iter((0..input.rank()).filter(|&other| other != axis));
        let (starts, (length, stride)) = (input.layout.select(&others), input.layout.axis(axis));
        // Fewer axes take fewer divisions for each line.
        let starts = starts.reshape(&[starts.count()]).unwrap_or(starts);
        Self { starts, length, stride: if length > 1 { stride as usize } else { 1 } }
    }

    fn start(&self, line: usize) -> usize {
        self.starts.offset_of(line) as usize
    }

    /// Calls `visit` with some positions along a line, and the rank of the element at each.
    #[inline(always)]
    fn for_each(
        &self,
        input: &Reader,
        start: usize,
        positions: Range<usize>,
        mut visit: impl FnMut(usize, u64),
    ) {
        let places = positions.map(|position| (position, start + position * self.stride));
        match input.as_slice::<f32>() {
            Some(values) => places.for_each(|(i, at)| visit(i, rank_of_float(values[at].into()))),
            None => places.for_each(|(i, at)| visit(i, input.rank_of(at))),
        }
    }

    /// Whether [`LANES`] lines from this one on start side by side.
    fn are_adjacent(&self, line: usize) -> bool {
        let Some(innermost) = self.starts.shape.iter().rposition(|&size| size > 1) else {
            return false;
        };
        let (size, stride) = self.starts.axis(innermost);
        stride == 1 && line % size + LANES <= size
    }
}

#[derive(Clone, Copy)]
struct Arg {
    axis: i64,
    keep_axis: bool,
    greatest: bool,
    last: bool,
}

fn arg(spec: &NodeSpec, greatest: bool) -> Built {
    let arg = Arg {
        axis: spec.attributes.int("axis")?.unwrap_or(0),
        keep_axis: spec.attributes.flag("keepdims", true)?,
        last: spec.attributes.flag("select_last_index", false)?,
        greatest,
    };
    Plain::new("arg", move |inputs| arg.work(inputs)).in_any_order().built()
}

impl Arg {
    fn work(self, inputs: &Inputs) -> Result<Work> {
        let (input, axis) = (inputs[0], inputs[0].axis(self.axis)?);
        let (mut shape, lines) = (input.shape().to_vec(), Lines::new(input, axis));
        let size = [lines.starts.count(), lines.length];
        ensure!(size[1] > 0 || size[0] == 0, InvalidArgument, "axis {axis} of {shape:?} is empty");
        shape.splice(axis..=axis, self.keep_axis.then_some(1));
        let work = Work::new(DType::I64, shape, move |run, _| {
            self.write(run, &lines);
            Ok(())
        });
        // SAFETY: each line has its own element of the output.
        Ok(unsafe { work.in_pieces(size[0], size[1]) })
    }

    fn write(self, run: &Run, lines: &Lines) {
        let (input, output, Range { start: mut line, end }) =
            (run.input(0), run.output(0), run.pieces());
        while line < end {
            let values =
                input.as_slice().filter(|_| line + LANES <= end && lines.are_adjacent(line));
            if let Some(found) = values.and_then(|values| self.find_in_columns(values, lines, line))
            {
                (line..).zip(found).for_each(|(line, position)| output.set_int(line, position));
                line += LANES;
            } else {
                output.set_int(line, self.find(&input, lines, line) as u64);
                line += 1;
            }
        }
    }

    /// As in numpy, NaN is found before any number, as the least too.
    fn find(self, input: &Reader, lines: &Lines, line: usize) -> usize {
        if let Some(values) = input.as_slice::<f32>().filter(|_| lines.stride == 1)
            && let Some(found) = self.find_in_row(&values[lines.start(line)..][..lines.length])
        {
            return found;
        }
        let (is_float, mut best) = (input.dtype.is_float(), (0, 0));
        lines.for_each(input, lines.start(line), 0..lines.length, |position, rank| {
            let score = if self.greatest || (is_float && rank == u64::MAX) { rank } else { !rank };
            if score > best.1 || (self.last && score == best.1) {
                best = (position, score);
            }
        });
        best.0
    }

    /// The same in loops that compile to vectors. It gives up on a row that is not all finite.
    fn find_in_row(self, row: &[f32]) -> Option<usize> {
        let sign = if self.greatest { 1.0 } else { -1.0 };
        let (mut most, mut zeros) = ([f32::NEG_INFINITY; LANES], [0.0; LANES]);
        let mut take = |lane: usize, value: f32| {
            most[lane] = if value * sign > most[lane] { value * sign } else { most[lane] };
            zeros[lane] += value * 0.0;
        };
        let (chunks, rest) = row.as_chunks::<LANES>();
        chunks.iter().for_each(|chunk| (0..LANES).for_each(|lane| take(lane, chunk[lane])));
        rest.iter().for_each(|&value| take(0, value));
        (zeros.iter().sum::<f32>() == 0.0).then_some(())?;
        let best = most.into_iter().fold(f32::NEG_INFINITY, f32::max) * sign;
        let is_best = |&value: &f32| value == best;
        if self.last { row.iter().rposition(is_best) } else { row.iter().position(is_best) }
    }

    /// The same for adjacent lines, one to a lane.
    fn find_in_columns(self, values: &[f32], lines: &Lines, first: usize) -> Option<[u32; LANES]> {
        let (sign, length) =
            (if self.greatest { 1.0 } else { -1.0 }, u32::try_from(lines.length).ok()?);
        let (mut most, mut found, mut zeros) =
            ([f32::NEG_INFINITY; LANES], [0; LANES], [0.0; LANES]);
        let values = &values[lines.start(first)..];
        for position in (0..length).map(|turn| if self.last { length - 1 - turn } else { turn }) {
            let row = values[position as usize * lines.stride..].first_chunk::<LANES>()?;
            for lane in 0..LANES {
                let (value, old) = (row[lane] * sign, most[lane]);
                let wins = u32::from(value > old).wrapping_neg();
                found[lane] = position & wins | found[lane] & !wins;
                most[lane] = if value > old { value } else { old };
                zeros[lane] += value * 0.0;
            }
        }
        (zeros.iter().sum::<f32>() == 0.0).then_some(found)
    }
}

/// Before opset 13, it works on all the axes from `axis` on as one.
fn hardmax(spec: &NodeSpec) -> Built {
    let is_flat = spec.attributes.opset < 13;
    let axis = spec.attributes.int("axis")?.unwrap_or(if is_flat { 1 } else { -1 });
    Composite::new(move |builder, inputs| {
        let (shape, dtype) = (builder.shape(inputs.at(0)), builder.operand(inputs.at(0)).dtype);
        let [outer, size, inner] = around(&shape, checked_axis(axis, shape.len())?);
        if outer * size * inner == 0 {
            return Ok(inputs.at(0));
        }
        let grouped = if is_flat { [outer, size * inner, 1] } else { [outer, size, inner] };
        let lines = builder.reshape(inputs.at(0), &grouped)?;
        let best = builder.node("ArgMax", &[lines], &[("axis", Attribute::Int(1))])?;
        let positions = builder.positions(grouped[1])?;
        let positions = builder.reshape(positions, &[grouped[1], 1])?;
        let is_best = builder.node("Equal", &[best, positions], &[])?;
        let ones = builder.cast(is_best, dtype)?;
        builder.reshape(ones, &shape)
    })
    .built()
}

/// The results are sorted whether or not that is asked for. `k` is an attribute before opset 10.
fn top_k(spec: &NodeSpec) -> Built {
    let (axis, stated) = (spec.attributes.int("axis")?.unwrap_or(-1), spec.attributes.int("k")?);
    let largest = spec.attributes.flag("largest", true)?;
    ensure!(
        stated.is_some() != spec.has_input(1),
        InvalidArgument,
        "k must be given once, as an attribute or as an input"
    );
    let rule = move |inputs: &Inputs| {
        let (input, axis) = (inputs[0], inputs[0].axis(axis)?);
        let (mut shape, lines) = (input.shape().to_vec(), Lines::new(input, axis));
        let (count, length) = (lines.starts.count(), lines.length);
        let k = match stated.or(inputs.int(1, "k")?).map(usize::try_from) {
            Some(Ok(k)) if k <= length => k,
            _ => bail!(InvalidArgument, "k is out of range; expected 0 to {length}"),
        };
        shape[axis] = k;
        let top = Top { lines, k, largest, inner: around(&shape, axis)[2] };
        let work = Work::new(input.dtype, &*shape, move |run, words| {
            run.pieces().for_each(|line| top.write(run, line, words_as(words)));
            Ok(())
        });
        let work = work.and_output(DType::I64, shape).with_scratch(&[2 * k + LANES, 2]);
        // SAFETY: each line has its own elements of the outputs.
        Ok(unsafe { work.in_pieces(count, length) })
    };
    Plain::new("top k", rule).deciding(&[1]).moving().in_any_order().built()
}

struct Top {
    lines: Lines,
    k: usize,
    largest: bool,
    /// The distance between a line's results.
    inner: usize,
}

impl Top {
    /// Finds a line's best elements, and leaves them in order at the start of `candidates`. Each is
    /// a cost and a position. Once `k` are known, most elements just fall short of the worst of them.
    fn select(&self, input: &Reader, start: usize, candidates: &mut [[u64; 2]]) {
        let (k, length) = (self.k, self.lines.length);
        let (flip, sign) = if self.largest { (u64::MAX, 1.0) } else { (0, -1.0) };
        let row = input
            .as_slice::<f32>()
            .filter(|_| self.lines.stride == 1)
            .map(|all| &all[start..][..length]);
        let (mut count, mut bar) = (0, None::<[u64; 2]>);
        for first in (0..length).step_by(LANES) {
            if let (Some(row), Some([_, worst])) = (row, bar)
                && let Some(chunk) = row[first..].first_chunk::<LANES>()
                && chunk.iter().fold(true, |all, x| all & (x * sign <= row[worst as usize] * sign))
            {
                continue;
            }
            self.lines.for_each(
                input,
                start,
                first..length.min(first + LANES),
                |position, rank| {
                    candidates[count] = [rank ^ flip, position as u64];
                    count += usize::from(bar.is_none_or(|[cost, _]| rank ^ flip < cost));
                },
            );
            if count >= 2 * k {
                (count, bar) = (k, Some(*candidates[..count].select_nth_unstable(k - 1).1));
            }
        }
        candidates[..count].sort_unstable();
    }

    fn write(&self, run: &Run, line: usize, candidates: &mut [[u64; 2]]) {
        let (input, k, start) = (run.input(0), self.k, self.lines.start(line));
        let (values, indices) = (run.output(0), run.output(1));
        self.select(&input, start, candidates);
        let first = line / self.inner * k * self.inner + line % self.inner;
        for (to, &[_, position]) in (first..).step_by(self.inner).zip(&candidates[..k]) {
            values.copy(to, &input, start + position as usize * self.lines.stride, 1);
            indices.set_int(to, position);
        }
    }
}
