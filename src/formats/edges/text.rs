//! Streams a text file through the parser, a block at a time.

use std::mem;
use std::ops::Range;

use memchr::{memchr, memrchr2};

use super::Listing;
use super::declared::Origin;
use super::dialect::{Dialect, Kind, line_length};
use super::encoding::as_utf8;
use super::input::{BLOCK_BYTES, Input, Stream};
use super::numbers::is_number;
use super::options::ReadOptions;
use super::pairs::{Batch, Pairs};
use super::rows::Parser;
use super::survey::Survey;
use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::formats::signature::Format;
use crate::mutex::Mutex;

/// One thread's work at a time. Its text and its edges fit the L2 cache together.
const PIECE_BYTES: usize = BLOCK_BYTES / 32;

pub fn read(context: &Context, input: Input<'_>, options: &ReadOptions) -> Result<Listing> {
    if let Some(format) = Format::of(input.head()) {
        bail!(InvalidData, "it is {format}; expected an edge list as text or npy, gzipped or not");
    }
    let (stream, mut meter) = as_utf8(input);
    let mut source = Source { stream, block: Vec::new(), has_ended: false };
    source.fetch(&[])?;
    let head = whole_lines(&source.block, source.has_ended);
    ensure!(
        memchr(0, &source.block[..source.block.len().min(1024)]).is_none(),
        InvalidData,
        "it has NUL bytes; expected text in UTF-8, or in UTF-16 with a byte-order mark"
    );
    let survey = Survey::of(head, options)?;
    ensure!(
        source.has_ended || survey.has_edges,
        InvalidData,
        "its first {BLOCK_BYTES} bytes hold no whole line with an edge"
    );
    source.block.drain(..survey.body.0);

    let mut body = Body::new(&survey);
    let mut block = Vec::new();
    loop {
        mem::swap(&mut block, &mut source.block);
        let is_last = source.has_ended;
        body.parse_block(context, &block, &mut source)?;
        meter.report(is_last)?;
        if is_last {
            check_count(&body.pairs, &survey)?;
            check_floats(&body.pairs)?;
            let description = survey.to_string();
            return Ok(Listing { pairs: body.pairs, declared: survey.declared, description });
        }
    }
}

struct Source {
    stream: Stream,
    block: Vec<u8>,
    has_ended: bool,
}

impl Source {
    /// Makes the next block, which begins with what was left of the last.
    fn fetch(&mut self, left: &[u8]) -> Result<()> {
        self.block.clear();
        self.block.extend_from_slice(left);
        self.has_ended = self.has_ended || self.stream.append_block(&mut self.block)?;
        Ok(())
    }
}

struct Body<'a> {
    dialect: Dialect<'a>,
    parser: Parser<'a>,
    batches: Vec<Mutex<(Batch, Result<()>)>>,
    pairs: Pairs,
    line: usize,
}

impl<'a> Body<'a> {
    fn new(survey: &'a Survey<'a>) -> Self {
        let (parser, pairs) = (Parser::new(survey), Pairs::new(&survey.columns));
        Self { dialect: survey.dialect, parser, batches: Vec::new(), pairs, line: survey.body.1 }
    }

    /// One task fetches the next block meanwhile, since decompressing takes as long as parsing.
    fn parse_block(&mut self, context: &Context, block: &[u8], source: &mut Source) -> Result<()> {
        let pieces = cut(block, &self.dialect, source.has_ended);
        let left = &block[pieces.last().map_or(0, |piece| piece.end)..];
        self.batches.resize_with(pieces.len(), || Mutex::new((Batch::default(), Ok(()))));
        let fetching = Mutex::new((source, Ok(())));
        context.pool().for_each(1 + pieces.len(), |task, _| match task.checked_sub(1) {
            None => {
                let (source, outcome) = &mut *fetching.lock();
                *outcome = source.fetch(left);
            }
            Some(piece) => {
                let (batch, outcome) = &mut *self.batches[piece].lock();
                *outcome = self.parser.parse(&block[pieces[piece].clone()], batch);
            }
        })?;
        for (batch, outcome) in self.batches.iter_mut().map(Mutex::get_mut) {
            self.line += batch.lines;
            outcome.clone().map_err(|error| error.about(format_args!("line {}", self.line)))?;
            self.pairs.append(batch)?;
        }
        ensure!(
            left.len() < BLOCK_BYTES,
            InvalidData,
            "line {}: it runs on for over {BLOCK_BYTES} bytes, or opens a quote that does",
            self.line
        );
        fetching.into_inner().1
    }
}

/// Unless this is the end, a CR in the last byte may be half of a CRLF.
fn whole_lines(text: &[u8], is_last: bool) -> &[u8] {
    let searched = text.strip_suffix(b"\r").unwrap_or(text);
    if is_last { text } else { &text[..memrchr2(b'\n', b'\r', searched).map_or(0, |end| end + 1)] }
}

/// Cuts a block into pieces of whole records. What they do not cover belongs with the next block.
fn cut(block: &[u8], dialect: &Dialect<'_>, is_last: bool) -> Vec<Range<usize>> {
    let text = whole_lines(block, is_last);
    let (mut pieces, mut fields, mut start) = (Vec::new(), Vec::new(), 0);
    while start < text.len() {
        let least = text.len().min(start + PIECE_BYTES);
        let mut end = least + line_length(&text[least..]);
        // A line end may lie inside quotes, which only reading the records shows.
        if memchr(b'"', &text[start..end]).is_some() {
            end = start;
            while end < least {
                let record = dialect.split(&text[end..], &mut fields);
                if record.kind == Kind::Unclosed && !is_last {
                    pieces.push(start..end);
                    return pieces;
                }
                end += record.length;
            }
        }
        pieces.push(mem::replace(&mut start, end)..end);
    }
    pieces
}

/// The first rows had no name, so floats were taken for numbers. A later name puts that in doubt.
fn check_floats(pairs: &Pairs) -> Result<()> {
    if pairs.has_float_id
        && let Some(name) = pairs.names.iter().find(|name| !is_number(name.as_bytes()))
    {
        bail!(
            InvalidData,
            "it has the id {name:?} far below ids that are numbers, so those such as 1e2 or 1.0 \
             may be numbers or names; write them as integers, or move a row with a name to the top"
        );
    }
    Ok(())
}

/// Holds the count of edges against what the file says, or seems to say.
fn check_count(pairs: &Pairs, survey: &Survey<'_>) -> Result<()> {
    let (count, options) = (pairs.len(), survey.options);
    if let Some(declared) = survey.declared.matrix.map(|matrix| matrix.entries) {
        ensure!(
            count == declared,
            InvalidData,
            "it has {count} entries; expected {declared}, as it declares"
        );
        return Ok(());
    }
    ensure!(count > 0 || options.node_count.is_some(), InvalidData, "it holds no edges");
    let is_bare = survey.declared.origin == Origin::Unknown && survey.columns.names.is_none();
    ensure!(
        !(is_bare
            && options.header.is_none()
            && survey.usual_width == 2
            && pairs.starts_with_counts()),
        InvalidData,
        "line {}: it may be the counts of nodes and edges, or an edge; specify `header`",
        survey.model_line
    );
    Ok(())
}
