//! `tenon csr`: turns an edge list into npy arrays that load by mmap.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Command};
use tenon::formats::csr;
use tenon::formats::edges::{self, ReadOptions, Reading};
use tenon::{Context, ContextOptions, DType};

use crate::progress::Meter;

#[derive(Args)]
pub struct Arguments {
    /// SNAP, KONECT, Matrix Market, OGB, CSV or npy, gzipped or not; - is standard input
    #[arg(value_name = "EDGES")]
    path: PathBuf,

    /// The folder for indptr.npy, indices.npy and the rest, in place of any graph that is there
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// How many threads to use [default: as many as the process may]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Show neither progress nor a summary
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    file: FileOptions,

    #[command(flatten)]
    graph: GraphOptions,
}

#[derive(Args)]
#[command(next_help_heading = "The file (worked out from it by default)")]
struct FileOptions {
    /// One character, or "tab"; a space stands for any run of spaces and tabs
    #[arg(long, value_name = "CHAR", allow_hyphen_values = true)]
    separator: Option<String>,

    /// Characters that begin a comment [default: #, % and //]
    #[arg(long, value_name = "CHARS", allow_hyphen_values = true)]
    comment_marks: Option<String>,

    /// Lines to pass over at the start
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip_lines: usize,

    /// The first row names the columns
    #[arg(long)]
    header: bool,

    /// The first row is an edge
    #[arg(long, conflicts_with = "header")]
    no_header: bool,

    /// A name in the header, or a position from 0
    #[arg(long, value_name = "COLUMN")]
    source_column: Option<String>,

    /// A name in the header, or a position from 0
    #[arg(long, value_name = "COLUMN")]
    target_column: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "The graph")]
struct GraphOptions {
    /// Read weights from this column
    #[arg(long, value_name = "COLUMN")]
    weight_column: Option<String>,

    /// Read times, which are whole numbers, from this column
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,

    /// Store each edge in both directions
    #[arg(long)]
    undirected: bool,

    /// Store each edge once, even if the file declares symmetry
    #[arg(long, conflicts_with = "undirected")]
    directed: bool,

    /// Take sources and targets for two kinds of node
    #[arg(long)]
    bipartite: bool,

    /// Number sparse or text ids from 0, and save the old ones
    #[arg(long)]
    renumber: bool,

    /// How many nodes there are [default: the largest id plus one]
    #[arg(long, value_name = "N")]
    node_count: Option<usize>,

    /// Keep only the first of the edges from one node to another
    #[arg(long)]
    deduplicate: bool,

    /// Save each edge's position in the file as its id
    #[arg(long)]
    number_edges: bool,

    /// Leave each row's neighbours in the order of the file
    #[arg(long, conflicts_with = "deduplicate")]
    no_sort: bool,

    /// Save indices as int64, even if int32 would do
    #[arg(long)]
    int64: bool,
}

pub fn execute(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let Arguments { path, output, .. } = arguments;
    ensure!(
        output.is_dir() || !output.exists(),
        "{}: it is a file; expected --output to be a folder",
        output.display()
    );
    let mut options = ContextOptions::default();
    options.threads = arguments.threads;
    let context = Context::new(options)?;
    let path = if path.as_os_str() == "-" { "/dev/stdin".as_ref() } else { path.as_path() };

    let mut meter = Meter::new(!arguments.quiet);
    let reading = edges::read(&context, path, &arguments.read_options(), &mut |progress| {
        match progress.total_bytes == Some(progress.bytes_read) {
            true => meter.begin("building the graph"),
            false => meter.advance(progress.bytes_read, progress.total_bytes),
        }
        ControlFlow::Continue(())
    });
    let reading = reading.map_err(|error| anyhow!(with_flags(&error.to_string())))?;
    meter.begin("saving");
    csr::save(output, &reading.csr)?;
    drop(meter);
    if arguments.quiet { Ok(()) } else { summarise(&reading, arguments, out) }
}

impl Arguments {
    fn read_options(&self) -> ReadOptions {
        let Self { file, graph, .. } = self;
        let mut options = ReadOptions::default();
        options.separator = match file.separator.as_deref() {
            Some("tab" | "\\t") => Some("\t".to_owned()),
            _ => file.separator.clone(),
        };
        options.comment_marks = file.comment_marks.clone();
        options.skip_lines = file.skip_lines;
        options.header = (file.header || file.no_header).then_some(file.header);
        options.source_column = file.source_column.clone();
        options.target_column = file.target_column.clone();
        options.weight_column = graph.weight_column.clone();
        options.time_column = graph.time_column.clone();
        options.undirected = (graph.undirected || graph.directed).then_some(graph.undirected);
        options.bipartite = graph.bipartite;
        options.renumber = graph.renumber;
        options.node_count = graph.node_count;
        options.deduplicate = graph.deduplicate;
        options.number_edges = graph.number_edges;
        options.sort_rows = !graph.no_sort;
        options.index_dtype = graph.int64.then_some(DType::I64);
        options
    }
}

/// The library names its options in backquotes, as C and Python spell them.
fn with_flags(message: &str) -> String {
    let message = message.replace("specify `header`", "specify --header or --no-header");
    let command = Arguments::augment_args(Command::new("csr"));
    command.get_arguments().fold(message, |message, argument| match argument.get_long() {
        Some(flag) => message.replace(&format!("`{}`", argument.get_id()), &format!("--{flag}")),
        None => message,
    })
}

fn summarise(reading: &Reading, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let Reading { csr, description, .. } = reading;
    writeln!(out, "read   {description}")?;
    match (csr.row_count(), csr.column_count()) {
        (rows, columns) if rows == columns => writeln!(out, "nodes  {rows}")?,
        (rows, columns) => writeln!(out, "nodes  {rows} sources and {columns} targets")?,
    }
    writeln!(out, "edges  {}", csr.edge_count())?;
    for (name, array) in csr.arrays().iter() {
        let file = arguments.output.join(format!("{name}.npy"));
        writeln!(out, "saved  {}: {} {:?}", file.display(), array.dtype(), array.shape())?;
    }
    Ok(())
}
