//! Matrix products that must not pass through `float32`: those of integers and of `float64`.

use std::ops::Range;

use super::elements::Reader;
use super::inputs::broadcast;
use super::plain::{Plain, Run, Work, words_as};
use super::quantize::integer_form;
use super::table::{Definition, Dtypes};
use super::{Inputs, Operand};
use crate::error::{Result, ensure};
use crate::tensor::{DType, Layout, element_count};

pub const DEFINITIONS: &[Definition] = &[Definition::new("MatMulInteger", 2..=4, |spec| {
    integer_form(spec, "MatMul", integer_product())
})
.dtypes(Dtypes::Other("int8, uint8"))];

/// The shapes of a product, as numpy's `matmul` takes them.
struct Product {
    output: Vec<usize>,
    /// For each operand, which of its matrices goes with each of the output's.
    batches: [Layout; 2],
    rows: usize,
    depth: usize,
    columns: usize,
}

impl Product {
    fn new(a: &[usize], b: &[usize]) -> Result<Self> {
        let [(batch_a, a_end), (batch_b, b_end)] =
            [a, b].map(|shape| shape.split_at(shape.len().saturating_sub(2)));
        let fits = a.last().is_some_and(|depth| Some(depth) == b_end.first());
        ensure!(fits, InvalidArgument, "cannot multiply shapes {a:?} and {b:?}");
        let (rows, columns, batch) =
            (&a_end[..a_end.len() - 1], &b_end[1..], broadcast(batch_a, batch_b)?);
        let output = [&batch, rows, columns].concat();
        element_count(&output)?;
        Ok(Self {
            output,
            batches: [batch_a, batch_b].map(|own| Layout::row_major(own).broadcast_to(&batch)),
            rows: rows.iter().product(),
            depth: b_end[0],
            columns: columns.iter().product(),
        })
    }

    /// The row of the first operand and the matrix of the second that give a row of the output.
    fn sources(&self, row: usize) -> [usize; 2] {
        let [a, b] = self.batches.each_ref().map(|batch| batch.offset_of(row / self.rows) as usize);
        [a * self.rows + row % self.rows, b]
    }

    /// The elements of one row of one of the second operand's matrices.
    fn span(&self, matrix: usize, row: usize) -> Range<usize> {
        let start = (matrix * self.depth + row) * self.columns;
        start..start + self.columns
    }

    /// Has `body` write each row of the output, with a word of scratch for each column.
    fn by_rows(self, dtype: DType, body: fn(&Self, &Run, usize, &mut [u64])) -> Work {
        let count = self.batches[0].count() * self.rows;
        let (columns, size) = (self.columns, self.depth.saturating_mul(self.columns));
        let work = Work::new(dtype, self.output.clone(), move |run, words| {
            for row in run.pieces() {
                words.fill(0);
                body(&self, run, row, words);
            }
            Ok(())
        });
        // SAFETY: both bodies write only the row that they are given.
        unsafe { work.with_scratch(&[columns]).in_pieces(count, size) }
    }
}

/// `MatMul` for any dtype.
pub fn exact_product() -> Plain {
    Plain::new("exact product", |inputs| {
        Ok(Product::new(inputs[0].shape(), inputs[1].shape())?
            .by_rows(inputs.common_dtype()?, exact_row))
    })
}

fn exact_row(product: &Product, run: &Run, row: usize, sums: &mut [u64]) {
    let (a, b, output) = (run.input(0), run.input(1), run.output(0));
    let ([source, matrix], first) = (product.sources(row), row * product.columns);
    for step in 0..product.depth {
        let (at, span) = (source * product.depth + step, product.span(matrix, step));
        if let Some(b) = b.as_slice::<f64>() {
            let factor = a.float(at);
            words_as::<f64>(sums).iter_mut().zip(&b[span]).for_each(|(sum, b)| *sum += factor * b);
        } else {
            let factor = a.bits(at);
            for (sum, at) in sums.iter_mut().zip(span) {
                *sum = sum.wrapping_add(factor.wrapping_mul(b.bits(at)));
            }
        }
    }
    for (at, &sum) in (first..).zip(&*sums) {
        match a.dtype {
            DType::F64 => output.set_float(at, f64::from_bits(sum)),
            _ => output.set_int(at, sum),
        }
    }
}

/// Checks that a tensor is of 8-bit integers, and its zero point of the same.
pub fn ensure_bytes(tensor: Operand, zero_point: Option<Operand>) -> Result<()> {
    let dtype = Inputs(vec![Some(tensor), zero_point]).common_dtype()?;
    let are_bytes = matches!(dtype, DType::I8 | DType::U8);
    ensure!(are_bytes, Unsupported, "an input is {dtype}; expected int8 or uint8");
    Ok(())
}

/// `MatMulInteger`. A zero point is one number, or one for each row of the first operand or each
/// column of the second.
pub fn integer_product() -> Plain {
    Plain::new("integer product", |inputs| {
        let product = Product::new(inputs[0].shape(), inputs[1].shape())?;
        for (index, lines) in [product.rows, product.columns].into_iter().enumerate() {
            let (tensor, zero_point) = (inputs[index], inputs.get(index + 2));
            ensure_bytes(tensor, zero_point)?;
            let mut each = tensor.shape().to_vec();
            each[tensor.rank().saturating_sub(index + 1)] = 1;
            let shape = zero_point.map_or(&[][..], |zero_point| zero_point.shape());
            let fits = shape.iter().all(|&size| size == 1) || shape == [lines] || shape == each;
            ensure!(
                fits,
                InvalidArgument,
                "a zero point has shape {shape:?}; expected [], [{lines}] or {each:?}"
            );
        }
        Ok(product.by_rows(DType::I32, integer_row))
    })
}

/// The zero point of a line, where the list may be shared by all lines or by all matrices.
pub fn zero_point(list: Option<Reader>, line: usize) -> i32 {
    list.map_or(0, |list| list.int(line % list.count) as i32)
}

fn integer_row(product: &Product, run: &Run, row: usize, words: &mut [u64]) {
    fn add<T: Copy + Into<i16>>(sums: &mut [i32], factor: i16, row: &[T]) {
        for (sum, &b) in sums.iter_mut().zip(row) {
            *sum = sum.wrapping_add(i32::from(factor) * i32::from(b.into()));
        }
    }
    let (a, b, output) = (run.input(0), run.input(1), run.output(0));
    let ([source, matrix], sums) =
        (product.sources(row), &mut words_as::<i32>(words)[..product.columns]);
    let (zero, mut total) = (zero_point(run.optional(2), source), 0_i32);
    for step in 0..product.depth {
        let factor = a.int(source * product.depth + step) as i32 - zero;
        let span = product.span(matrix, step);
        match (b.as_slice::<u8>(), b.as_slice::<i8>()) {
            (Some(b), _) => add(sums, factor as i16, &b[span]),
            (_, b) => add(sums, factor as i16, &b.expect("it is of bytes")[span]),
        }
        total = total.wrapping_add(factor);
    }
    let zeros = run.optional(3);
    for (column, sum) in sums.iter().enumerate() {
        let excess = total.wrapping_mul(zero_point(zeros, matrix * product.columns + column));
        output.set_int(row * product.columns + column, sum.wrapping_sub(excess));
    }
}
