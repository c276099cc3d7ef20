//! Operators that place elements by their positions: triangles, diagonals, and parts of sequences.

use super::Inputs;
use super::cast::dtype_attribute;
use super::indices::ensure_integers;
use super::inputs::checked_axis;
use super::plain::{Plain, Work, around};
use super::table::{Built, Definition, Dtypes, NodeSpec};
use crate::error::{bail, ensure};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("EyeLike", 1..=1, eye_like).attributes(&["dtype", "k"]).dtypes(Dtypes::Any),
    Definition::new("OneHot", 3..=3, one_hot).attributes(&["axis"]).dtypes(Dtypes::Any),
    Definition::new("ReverseSequence", 2..=2, reverse_sequence)
        .attributes(&["batch_axis", "time_axis"])
        .dtypes(Dtypes::Any),
    Definition::new("Trilu", 1..=2, trilu).attributes(&["upper"]).dtypes(Dtypes::Any),
];

fn eye_like(spec: &NodeSpec) -> Built {
    let (dtype, k) = (dtype_attribute(spec, "dtype")?, spec.attributes.int("k")?.unwrap_or(0));
    let rule = move |inputs: &Inputs| {
        let &[rows, columns] = inputs[0].shape() else {
            bail!(
                InvalidArgument,
                "the input has shape {:?}; expected a matrix",
                inputs[0].shape()
            );
        };
        Ok(Work::new(dtype.unwrap_or(inputs[0].dtype), [rows, columns], move |run, _| {
            let output = run.output(0);
            output.clear();
            for row in 0..rows {
                if let Some(column) = row.checked_add_signed(k as isize).filter(|&at| at < columns)
                {
                    output.set_int(row * columns + column, 1);
                }
            }
            Ok(())
        }))
    };
    Plain::new("eye", rule).built()
}

fn one_hot(spec: &NodeSpec) -> Built {
    let axis = spec.attributes.int("axis")?.unwrap_or(-1);
    let counts_from_end = spec.attributes.opset >= 11;
    let rule = move |inputs: &Inputs| {
        let (depth, values) = (inputs.required_number(1, "depth")?.to_f64() as i64, inputs[2]);
        ensure!(depth >= 0, InvalidArgument, "depth is {depth}; expected at least 0");
        let is_pair = values.layout.count() == 2;
        ensure!(is_pair, InvalidArgument, "values has shape {:?}; expected [2]", values.shape());
        let (mut shape, axis) =
            (inputs[0].shape().to_vec(), checked_axis(axis, inputs[0].rank() + 1)?);
        let inner: usize = shape[axis..].iter().product();
        shape.insert(axis, depth as usize);
        Ok(Work::new(values.dtype, shape, move |run, _| {
            let (indices, values, output) = (run.input(0), run.input(2), run.output(0));
            let [off, on] = [0, 1].map(|index| values.get(index));
            (0..output.count).for_each(|at| output.set(at, off));
            for at in 0..indices.count {
                let index = indices.int(at);
                let index = if index < 0 && counts_from_end { index + depth } else { index };
                if (0..depth).contains(&index) {
                    output.set(
                        (at / inner * depth as usize + index as usize) * inner + at % inner,
                        on,
                    );
                }
            }
            Ok(())
        }))
    };
    Plain::new("one hot", rule).deciding(&[1]).built()
}

fn reverse_sequence(spec: &NodeSpec) -> Built {
    let batch_axis = spec.attributes.int("batch_axis")?.unwrap_or(1);
    let time_axis = spec.attributes.int("time_axis")?.unwrap_or(0);
    ensure!(
        matches!([batch_axis, time_axis], [0, 1] | [1, 0]),
        InvalidArgument,
        "batch_axis is {batch_axis} and time_axis {time_axis}; expected 0 and 1, in either order"
    );
    let rule = move |inputs: &Inputs| {
        let (shape, [_, second, inner]) =
            (inputs[0].shape(), around(inputs[0].shape(), inputs[0].axis(1)?));
        let [batch, time] = [batch_axis, time_axis].map(|axis| shape[axis as usize]);
        let [batch_step, time_step] =
            [batch_axis, time_axis].map(|axis| [second * inner, inner][axis as usize]);
        let given = inputs[1].shape();
        ensure!(
            given == [batch],
            InvalidArgument,
            "the lengths have shape {given:?}; expected [{batch}]"
        );
        ensure_integers("the lengths", inputs[1])?;
        Ok(Work::new(inputs[0].dtype, shape, move |run, _| {
            let (input, lengths, output) = (run.input(0), run.input(1), run.output(0));
            for sample in 0..batch {
                let (length, first) = (lengths.int(sample), sample * batch_step);
                let in_range = (0..=time as i64).contains(&length);
                ensure!(in_range, InvalidArgument, "a length is {length}; expected 0 to {time}");
                for to in 0..time {
                    let from = (length as usize).checked_sub(to + 1).unwrap_or(to);
                    output.copy(first + to * time_step, &input, first + from * time_step, inner);
                }
            }
            Ok(())
        }))
    };
    Plain::new("reverse", rule).moving().built()
}

fn trilu(spec: &NodeSpec) -> Built {
    let is_upper = spec.attributes.flag("upper", true)?;
    let rule = move |inputs: &Inputs| {
        let shape = inputs[0].shape();
        let &[.., rows, columns] = shape else {
            bail!(InvalidArgument, "the input has shape {shape:?}; expected at least 2 axes");
        };
        if let Some(k) = inputs.get(1) {
            ensure!(
                k.layout.count() == 1,
                InvalidArgument,
                "k has shape {:?}; expected []",
                k.shape()
            );
            ensure_integers("the diagonal's numbers", k)?;
        }
        Ok(Work::new(inputs[0].dtype, shape, move |run, _| {
            let (input, output, k) =
                (run.input(0), run.output(0), run.optional(1).map_or(0, |k| k.int(0)));
            output.clear();
            for row in 0..output.count / columns {
                let edge = k.saturating_add((row % rows) as i64 + i64::from(!is_upper));
                let edge = edge.clamp(0, columns as i64) as usize;
                let kept = if is_upper { edge..columns } else { 0..edge };
                let first = row * columns + kept.start;
                output.copy(first, &input, first, kept.len());
            }
            Ok(())
        }))
    };
    Plain::new("triangle", rule).moving().built()
}
