//! Edge lists as people have them: text or npy, gzipped or not.
//!
//! The start of a text file is surveyed for its separator, header and columns. The rest then streams
//! through in pieces, which threads parse, so only the edges are ever held and never the file.

mod array;
mod columns;
mod declared;
mod dialect;
mod encoding;
mod header;
mod input;
mod numbers;
mod options;
mod pairs;
mod renumber;
mod rows;
mod survey;
mod text;
mod words;

#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::path::Path;

use self::declared::Declared;
use self::input::Input;
pub use self::options::ReadOptions;
use self::pairs::Pairs;
use super::signature::NPY_MAGIC;
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::log::log;
use crate::sampling::{BuildOptions, Csr};

/// How far a read has come. After the last call, in which all bytes are read, the graph is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Of the file as it is stored, compressed or not.
    pub bytes_read: u64,
    /// `None` for a pipe, until it has ended.
    pub total_bytes: Option<u64>,
}

/// Told of progress every few megabytes, on the calling thread. It may stop the read.
pub type Watcher<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// A graph, and how its file was understood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The graph.
    pub csr: Csr,
    /// For people: the format, and which lines and columns were used.
    pub description: String,
}

/// What either kind of file gives.
struct Listing {
    pairs: Pairs,
    declared: Declared,
    description: String,
}

/// Reads an edge list and builds its graph, which is the same at any count of threads.
pub fn read(
    context: &Context,
    path: &Path,
    options: &ReadOptions,
    watcher: Watcher<'_>,
) -> Result<Reading> {
    context.ensure_cpu()?;
    options.check()?;
    let reading = Input::open(path, watcher).and_then(|input| {
        let listing = match input.head().starts_with(NPY_MAGIC) {
            true => array::read(input, options)?,
            false => text::read(context, input, options)?,
        };
        build(context, listing, options)
    });
    let reading = reading.map_err(|error| error.about(path.display()))?;
    log!(Info, "{}: {}", path.display(), reading.description);
    Ok(reading)
}

fn build(context: &Context, listing: Listing, options: &ReadOptions) -> Result<Reading> {
    let Listing { mut pairs, declared, description } = listing;
    let undirected = options.undirected.unwrap_or(declared.is_symmetric);
    let bipartite = options.bipartite || declared.is_bipartite;
    let labels = options.renumber.then(|| renumber::apply(context, &mut pairs, bipartite));
    let labels = labels.transpose()?;
    let has_two_sides = bipartite && !options.renumber;
    ensure!(
        !(undirected && has_two_sides),
        InvalidArgument,
        "its sources and targets are two kinds of node, whose ids may clash; \
         specify `renumber` as well as `undirected`"
    );
    let [rows, columns] = node_counts(&pairs, &declared, options, has_two_sides)?;
    let (sources, targets, edge_data) = pairs.into_tensors()?;
    let build_options = BuildOptions {
        edge_data,
        row_count: Some(rows),
        column_count: Some(columns),
        index_dtype: options.index_dtype,
        undirected,
        sort_rows: options.sort_rows,
        deduplicate: options.deduplicate,
        number_edges: options.number_edges,
    };
    let csr = Csr::from_edges(context, &sources, &targets, &build_options)?;
    let csr = match labels {
        Some(labels) => csr.with_labels(context, labels)?,
        None => csr,
    };
    let direction = if undirected { "undirected" } else { "directed" };
    let kind = if bipartite { " and bipartite" } else { "" };
    Ok(Reading { csr, description: format!("{description}; {direction}{kind}") })
}

/// The counts of rows and of columns.
fn node_counts(
    pairs: &Pairs,
    declared: &Declared,
    options: &ReadOptions,
    has_two_sides: bool,
) -> Result<[usize; 2]> {
    /// Offsets for this many rows take 1 GiB, whatever the size of the file.
    const MANY_ROWS: usize = 1 << 27;
    const MOST_ROWS_PER_EDGE: usize = 16;

    if let Some(count) = options.node_count {
        ensure!(
            !has_two_sides,
            InvalidArgument,
            "its sources and targets are two kinds of node; expected no `node_count`"
        );
        return Ok([count; 2]);
    }
    let declared_shape = declared.matrix.filter(|_| !options.renumber).map(|matrix| matrix.shape);
    let [sources, targets] = declared_shape.unwrap_or_else(|| pairs.ends());
    let rows = if has_two_sides { sources } else { sources.max(targets) };
    ensure!(
        rows <= MANY_ROWS.max(pairs.len().saturating_mul(MOST_ROWS_PER_EDGE)),
        InvalidData,
        "its ids reach {} with only {} edges, and every id below that would take 8 bytes; \
         specify `renumber`, or `node_count` to keep the ids as they are",
        rows - 1,
        pairs.len()
    );
    Ok([rows, if has_two_sides { targets } else { rows }])
}
