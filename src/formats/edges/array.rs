//! Edges in an npy file, which streams through as text does, so it may be gzipped too.

use super::Listing;
use super::columns::Columns;
use super::declared::Declared;
use super::input::{Input, Stream};
use super::numbers::checked_weight;
use super::options::ReadOptions;
use super::pairs::{Batch, ID_LIMIT, Pairs};
use crate::error::{Result, bail, ensure, error};
use crate::formats::npy::Header;
use crate::tensor::{DType, Element, Scalar, element_count, with_element};

/// With more values to an edge than this, an array is more likely a matrix of some other kind.
const MOST_USUAL_COLUMNS: usize = 4;

pub fn read(input: Input<'_>, options: &ReadOptions) -> Result<Listing> {
    check_options(options)?;
    let (header, data) = Header::parse(input.head())?;
    let header_size = input.head().len() - data.len();
    let mut table = Table::new(&header, options)?;
    let (bytes, mut meter) = input.into_reader(header_size);
    let (mut stream, mut block) = (Stream::new(bytes), Vec::new());
    let (mut pairs, mut batch) = (Pairs::new(&table.columns), Batch::default());
    let size = header.dtype.size();
    let (needed, mut found, mut has_ended) = (element_count(&header.shape)? * size, 0, false);
    while !has_ended {
        block.clear();
        has_ended = stream.append_block(&mut block)?;
        found += block.len();
        ensure!(
            found == needed || found < needed && !has_ended,
            InvalidData,
            "the data is {}: {} {:?} takes {needed} bytes",
            if found < needed { "truncated" } else { "too long" },
            header.dtype,
            header.shape
        );
        if header.big_endian {
            block.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        batch.reset(block.len() / size, &table.columns)?;
        with_element!(header.dtype, T => table.take::<T>(&block, &mut batch))?;
        pairs.append(&mut batch)?;
        meter.report(has_ended)?;
    }
    let layout = if table.has_edge_rows {
        table.columns.to_string()
    } else {
        "an edge in each column".to_owned()
    };
    let description = format!("an npy array of {} {:?}; {layout}", header.dtype, header.shape);
    Ok(Listing { pairs, declared: Declared::default(), description })
}

fn check_options(options: &ReadOptions) -> Result<()> {
    let for_text = [
        ("separator", options.separator.is_some()),
        ("comment_marks", options.comment_marks.is_some()),
        ("skip_lines", options.skip_lines > 0),
        ("header", options.header == Some(true)),
    ];
    match for_text.into_iter().find(|&(_, is_given)| is_given) {
        Some((name, _)) => bail!(InvalidArgument, "it is an npy file; expected no `{name}`"),
        None => Ok(()),
    }
}

/// Follows which edge and column each stored element belongs to.
struct Table {
    columns: Columns,
    has_edge_rows: bool,
    /// The counts of edges and of columns, and the next element's place among each.
    counts: [usize; 2],
    place: [usize; 2],
    /// Which of the two changes from one element to the next.
    inner: usize,
    id_limit: i64,
}

impl Table {
    fn new(header: &Header, options: &ReadOptions) -> Result<Self> {
        let (shape, dtype) = (&header.shape, header.dtype);
        ensure!(dtype != DType::Bool, InvalidData, "it has dtype bool; expected ids");
        let is_told = options.source_column.is_some();
        let (has_edge_rows, counts) = match shape[..] {
            [2, 2] if !is_told => bail!(
                InvalidData,
                "its shape is [2, 2], so its rows or its columns may be the edges; \
                 specify `source_column` and `target_column` if the rows are"
            ),
            [2, edges] if edges != 2 => (false, [edges, 2]),
            [edges, 2] => (true, [edges, 2]),
            [edges, width @ (3..)] if is_told || width <= MOST_USUAL_COLUMNS && edges > width => {
                (true, [edges, width])
            }
            _ => bail!(
                InvalidData,
                "its shape is {shape:?}; expected [edges, 2] or [2, edges], \
                 or specify `source_column` and `target_column` if each row is an edge"
            ),
        };
        let first = Vec::from_iter(0..counts[1].min(MOST_USUAL_COLUMNS));
        Ok(Self {
            columns: Columns::choose(None, &first, counts[1], options)?,
            has_edge_rows,
            counts,
            place: [0, 0],
            inner: usize::from(has_edge_rows != header.fortran_order),
            id_limit: options.node_count.unwrap_or(ID_LIMIT).min(ID_LIMIT) as i64,
        })
    }

    fn take<T: Element>(&mut self, block: &[u8], batch: &mut Batch) -> Result<()> {
        for bytes in block.chunks_exact(size_of::<T>()) {
            let value = bytemuck::pod_read_unaligned::<T>(bytes).to_scalar();
            if self.store(value, T::DTYPE, batch).is_none() {
                return Err(self.refusal(value, T::DTYPE));
            }
            self.place[self.inner] += 1;
            if self.place[self.inner] == self.counts[self.inner] {
                self.place[self.inner] = 0;
                self.place[1 - self.inner] += 1;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn store(&self, value: Scalar, dtype: DType, batch: &mut Batch) -> Option<()> {
        let (Columns { ends, weight, time, .. }, column) = (&self.columns, self.place[1]);
        if let Some(side) = ends.iter().position(|&end| end == column) {
            batch.ends[side]
                .push(whole(value, dtype).filter(|id| (0..self.id_limit).contains(id))?);
        } else if Some(column) == *weight {
            let weight = value.to_f64();
            batch.weights.push(checked_weight(weight as f32, || weight == 0.0)?);
        } else if Some(column) == *time {
            batch.times.push(whole(value, DType::F64)?);
        }
        Some(())
    }

    #[cold]
    fn refusal(&self, value: Scalar, dtype: DType) -> crate::Error {
        let [edge, column] = self.place;
        let expected = match Some(column) {
            column if column == self.columns.weight => {
                "a finite weight that is 0 or more".to_owned()
            }
            column if column == self.columns.time => "a whole number for a time".to_owned(),
            _ => format!("an id from 0 to {}", (self.id_limit - 1).min(largest_exact(dtype))),
        };
        let place = if self.has_edge_rows { [edge, column] } else { [column, edge] };
        match value {
            Scalar::Int(value) => {
                error!(InvalidData, "element {place:?} is {value}; expected {expected}")
            }
            Scalar::Float(value) => {
                error!(InvalidData, "element {place:?} is {value:?}; expected {expected}")
            }
        }
    }
}

/// A larger value may have been another whole number before it was stored.
fn largest_exact(dtype: DType) -> i64 {
    match dtype {
        DType::F16 => (1 << 11) - 1,
        DType::F32 => (1 << 24) - 1,
        DType::F64 => (1 << 53) - 1,
        _ => i64::MAX,
    }
}

#[inline(always)]
fn whole(value: Scalar, dtype: DType) -> Option<i64> {
    match value {
        Scalar::Int(value) => value.try_into().ok(),
        Scalar::Float(value) => {
            let is_exact =
                value as i64 as f64 == value && value.abs() <= largest_exact(dtype) as f64;
            is_exact.then_some(value as i64)
        }
    }
}
