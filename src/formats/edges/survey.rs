//! Works out from the start of a text file how all of it is to be read.

use std::fmt;

use super::columns::{Columns, Names};
use super::declared::{Declared, Origin};
use super::dialect::{BLANKS, Dialect, Kind, line_length, used_width};
use super::header::{self, Opening, Row, commonest};
use super::numbers::{Decimal, is_missing, is_number};
use super::options::ReadOptions;
use crate::error::{Result, bail, ensure};

const SAMPLE_ROWS: usize = 400;
/// More than a spreadsheet has. Some steps here take the square of it.
const MOST_COLUMNS: usize = 1 << 14;

/// Of those that split the sample equally well, the first is taken.
const SEPARATORS: [u8; 5] = [b'\t', b';', b'|', b',', BLANKS];

/// How the numbers of the sample are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    /// Most ids are numbers, so `nan` is a gap, and not a name.
    pub ids_are_numbers: bool,
    /// Some ids are text, so `1.0` and `1e2` are too.
    pub ids_have_names: bool,
    /// Every id ends in `.000`, so that is no thousands separator.
    pub ids_have_three_decimals: bool,
    pub weights_have_commas: bool,
}

#[derive(Debug)]
pub struct Survey<'a> {
    pub options: &'a ReadOptions,
    pub declared: Declared,
    pub dialect: Dialect<'a>,
    pub columns: Columns,
    pub habits: Habits,
    /// The line that says how many fields a row has.
    pub model_line: usize,
    /// The fewest fields in a row, and the most with values. Other counts suggest another format.
    pub widths: (usize, usize),
    /// The count of fields in the first edge's row.
    pub usual_width: usize,
    /// Where the edges start, in bytes and in lines.
    pub body: (usize, usize),
    pub opening: Opening,
    pub has_edges: bool,
}

impl<'a> Survey<'a> {
    /// `text` must end where a line does.
    pub fn of(text: &[u8], options: &'a ReadOptions) -> Result<Self> {
        let mut start = (0, 1);
        while start.0 < text.len() && start.1 <= options.skip_lines {
            start = (start.0 + line_length(&text[start.0..]), start.1 + 1);
        }
        let first_line = text[start.0..].trim_ascii_start();
        let first_line = &first_line[..line_length(first_line)];
        let mut declared = Declared::of_first_line(first_line)?;
        let mut separator = options.separator.as_ref().map(|text| text.as_bytes()[0]);
        // A spreadsheet may be told the separator in a line of its own.
        if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = text[start.0..] {
            separator = separator.or(Some(named));
            start = (start.0 + first_line.len(), start.1 + 1);
        }
        let comment_marks = options.comment_marks.as_deref().map(str::as_bytes);
        let sample = |separator| Sample::of(text, start, Dialect { separator, comment_marks });
        let mut sample = separator.map_or_else(|| best_sample(sample), sample);
        if let Some(row) = sample.rows.iter().find(|row| row.fields.len() > MOST_COLUMNS) {
            bail!(
                InvalidData,
                "line {}: it has {} fields; expected an edge",
                row.line,
                row.fields.len()
            );
        }
        if declared.origin == Origin::MatrixMarket {
            ensure!(!sample.rows.is_empty(), InvalidData, "it ends before the matrix's size");
            let size = sample.rows.remove(0);
            let fields = &size.fields[..used_width(&size.fields)];
            declared.set_matrix(fields).map_err(|e| e.about(format_args!("line {}", size.line)))?;
            sample.start = size.next;
        }
        Self::of_sample(&sample, declared, options)
    }

    fn of_sample(
        sample: &Sample<'a, '_>,
        declared: Declared,
        options: &'a ReadOptions,
    ) -> Result<Self> {
        let is_plain = declared.origin == Origin::Unknown;
        let opening = match !sample.rows.is_empty() && (is_plain || options.header.is_some()) {
            true => header::find(&sample.rows, options)?,
            false => Opening::default(),
        };
        let (before, edges) =
            sample.rows.split_at(opening.titles + usize::from(opening.has_header));
        let commented = sample.commented_header(options).filter(|_| is_plain && before.is_empty());
        let header = before.last().filter(|_| opening.has_header).or(commented.as_ref());

        let model = header.or(edges.first());
        let usual_width = edges.first().map_or(2, |row| row.fields.len());
        let width = usual_width.max(model.map_or(0, |row| row.fields.len()));
        let filled = candidates(edges, width);
        let names = header.map(|row| Names::of(&row.fields));
        let columns = Columns::choose(names, &filled, width, options)?;
        let is_free = !is_plain || options.source_column.is_some() && header.is_none();
        let widths = match model {
            Some(row) if !is_free && header.is_none() => {
                (used_width(&row.fields), row.fields.len())
            }
            Some(row) if !is_free && !is_by_position(options) => (0, row.fields.len()),
            _ => (0, usize::MAX),
        };
        let survey = Self {
            options,
            declared,
            dialect: sample.dialect,
            habits: habits(edges, &columns),
            columns,
            model_line: model.map_or(0, |row| row.line),
            widths,
            usual_width,
            body: before.last().or(header).map_or(sample.start, |row| row.next),
            opening,
            has_edges: !edges.is_empty(),
        };
        survey.check_not_triples(edges, &filled)?;
        Ok(survey)
    }

    /// In a knowledge graph's triples, the relation may be second or third.
    fn check_not_triples(&self, edges: &[Row<'_>], filled: &[usize]) -> Result<()> {
        let is_guess = self.columns.names.is_none() && self.options.source_column.is_none();
        let is_text = |&column: &usize| !edges.iter().any(|row| is_number(row.field(column)));
        ensure!(
            !(is_guess
                && self.options.renumber
                && filled.len() > 2
                && filled[1..3].iter().all(is_text)),
            InvalidData,
            "it has {} columns without names, and text in several; \
             specify `source_column` and `target_column`, from 0",
            filled.len()
        );
        Ok(())
    }
}

/// The columns that may hold ids: those with values, apart from text after two of numbers.
fn candidates(edges: &[Row<'_>], width: usize) -> Vec<usize> {
    let has_values = |&column: &usize| edges.iter().any(|row| !row.field(column).is_empty());
    let has_numbers = |&column: &usize| edges.iter().any(|row| is_number(row.field(column)));
    let mut columns = Vec::from_iter((0..width).filter(has_values));
    if columns.iter().skip(2).all(|column| !has_numbers(column))
        && columns.iter().take(2).all(has_numbers)
    {
        columns.truncate(2);
    }
    columns
}

fn is_by_position(options: &ReadOptions) -> bool {
    options.source_column.as_ref().is_some_and(|column| column.parse::<usize>().is_ok())
}

impl fmt::Display for Survey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.declared.origin, self.dialect.separator) {
            (Origin::MatrixMarket, _) => write!(f, "Matrix Market, with ids shifted to start at 0"),
            (Origin::Konect, _) => write!(f, "KONECT"),
            (_, BLANKS) => write!(f, "text separated by spaces or tabs"),
            (_, separator) => write!(f, "text separated by {:?}", char::from(separator)),
        }?;
        if self.opening.titles > 0 || self.opening.has_header {
            write!(f, ", with edges from line {}", self.body.1)?;
        }
        write!(f, "; {}", self.columns)
    }
}

fn habits(edges: &[Row<'_>], columns: &Columns) -> Habits {
    let ids = edges.iter().flat_map(|row| columns.ends.map(|column| row.field(column)));
    let has_name = ids.clone().any(|id| !id.is_empty() && !is_number(id) && !is_missing(id));
    let numbers = Vec::from_iter(ids.filter_map(Decimal::parse));
    let weights = edges.iter().filter_map(|row| Some(row.field(columns.weight?)));
    let mut with_comma = weights.filter(|text| text.contains(&b',')).filter_map(Decimal::parse);
    Habits {
        ids_are_numbers: numbers.len() > edges.len(),
        ids_have_names: has_name || numbers.len() <= edges.len(),
        ids_have_three_decimals: numbers.iter().all(|number| number.has_three_decimals()),
        weights_have_commas: with_comma.any(|number| !number.may_be_grouped()),
    }
}

/// The first rows of a file, as one dialect splits them.
struct Sample<'a, 't> {
    dialect: Dialect<'a>,
    start: (usize, usize),
    rows: Vec<Row<'t>>,
    /// The last comment before the first row, split as if it were a row.
    comment: Option<Row<'t>>,
}

impl<'a, 't> Sample<'a, 't> {
    fn of(text: &'t [u8], start: (usize, usize), dialect: Dialect<'a>) -> Self {
        let mut sample = Self { dialect, start, rows: Vec::new(), comment: None };
        let (mut offset, mut line) = start;
        while offset < text.len() && sample.rows.len() < SAMPLE_ROWS {
            let mut fields = Vec::new();
            let record = dialect.split(&text[offset..], &mut fields);
            let next = (offset + record.length, line + record.lines);
            if record.kind == Kind::Comment && sample.rows.is_empty() {
                let mut words = text[offset..next.0].trim_ascii_start();
                while dialect.starts_comment(words) || words.starts_with(b"/") {
                    words = &words[1..];
                }
                dialect.split(words.trim_ascii_start(), &mut fields);
                sample.comment = Some(Row { fields, line, next });
            } else if used_width(&fields) > 0 {
                sample.rows.push(Row { fields, line, next });
            }
            (offset, line) = next;
        }
        sample
    }

    /// SNAP and NumPy put the header in a comment.
    fn commented_header(&self, options: &ReadOptions) -> Option<Row<'t>> {
        let (Row { fields, line, next }, first) = (self.comment.as_ref()?, self.rows.first()?);
        let fits = fields.len() == first.fields.len() && Names::of(fields).are_telling(options);
        (fits && options.header.is_none()).then(|| Row {
            fields: fields.clone(),
            line: *line,
            next: *next,
        })
    }

    /// Whether most rows have two numbers, and then how many do, or else how many split alike.
    fn score(&self) -> (bool, usize) {
        // Names with spaces often have numbers in them, though seldom two at the start.
        let reach = if self.dialect.separator == BLANKS { 2 } else { usize::MAX };
        let numbers = |row: &Row<'_>| row.values().take(reach).filter(|v| is_number(v)).count();
        let numeric = self.rows.iter().filter(|row| numbers(row) >= 2).count();
        let split = self.rows.iter().filter(|row| row.values().count() >= 2);
        match numeric > 0 && 3 * numeric >= self.rows.len() {
            true => (true, numeric),
            false => (false, commonest(split.map(|row| row.fields.len())).1),
        }
    }
}

fn best_sample<'a, 't>(sample: impl Fn(u8) -> Sample<'a, 't>) -> Sample<'a, 't> {
    let mut best = sample(SEPARATORS[0]);
    for other in SEPARATORS[1..].iter().map(|&separator| sample(separator)) {
        if other.score() > best.score() || is_as_good_with_blanks(&best, &other) {
            best = other;
        }
    }
    best
}

/// Files of bare numbers often have spaces in some lines and tabs in others.
fn is_as_good_with_blanks(best: &Sample<'_, '_>, other: &Sample<'_, '_>) -> bool {
    let is_bare = |row: &Row<'_>| row.fields.iter().all(|field| is_number(field));
    let has_no_gap = |row: &Row<'_>| !row.fields.contains(&&b""[..]);
    [best, other].map(|sample| sample.dialect.separator) == [b'\t', BLANKS]
        && other.rows.iter().all(is_bare)
        && best.rows.iter().all(has_no_gap)
}
