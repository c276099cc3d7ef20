//! Determinants, by Gaussian elimination in `f64`.

use super::Inputs;
use super::plain::{Plain, Work, words_as};
use super::table::{Definition, Dtypes};
use crate::error::{Result, bail};

pub const DEFINITIONS: &[Definition] =
    &[Definition::new("Det", 1..=1, |_| Plain::new("determinant", work).built())
        .dtypes(Dtypes::Floats)];

fn work(inputs: &Inputs) -> Result<Work> {
    let input = inputs[0];
    let (batch, size) = match input.shape() {
        &[ref batch @ .., rows, size] if rows == size && input.dtype.is_float() => (batch, size),
        _ => bail!(
            InvalidArgument,
            "the input is {}; expected square matrices of floats",
            input.tensor_type()
        ),
    };
    let work = Work::new(input.dtype, batch, move |run, words| {
        let (input, output, matrix) = (run.input(0), run.output(0), words_as::<f64>(words));
        for index in run.pieces() {
            matrix.iter_mut().zip(index * size * size..).for_each(|(x, at)| *x = input.float(at));
            output.set_float(index, determinant(matrix, size));
        }
        Ok(())
    });
    // SAFETY: each matrix has its own element of the output.
    Ok(unsafe { work.with_scratch(&[size, size]).in_pieces(batch.iter().product(), size * size) })
}

fn determinant(matrix: &mut [f64], size: usize) -> f64 {
    let mut product = 1.0;
    for step in 0..size {
        let magnitude = |row: &usize| matrix[row * size + step].abs();
        let best =
            (step..size).max_by(|a, b| magnitude(a).total_cmp(&magnitude(b))).unwrap_or(step);
        let (top, below) = matrix[step * size..].split_at_mut(size);
        if best != step {
            top.swap_with_slice(&mut below[(best - step - 1) * size..][..size]);
            product = -product;
        }
        if top[step] == 0.0 {
            return 0.0;
        }
        product *= top[step];
        for row in below.chunks_exact_mut(size) {
            let factor = row[step] / top[step];
            row.iter_mut().zip(&*top).skip(step).for_each(|(x, above)| *x -= factor * above);
        }
    }
    product
}
