//! Tells titles and a header from the first edge.

use std::cmp::Ordering;

use super::columns::Names;
use super::dialect::used_width;
use super::numbers::{is_missing, is_number};
use super::options::ReadOptions;
use crate::error::{Error, Result, error};

/// Titles and the header must be among this many rows.
const MOST_OPENING_ROWS: usize = 50;

/// A record of the sample that has values.
#[derive(Debug)]
pub struct Row<'a> {
    pub fields: Vec<&'a [u8]>,
    pub line: usize,
    /// Where the next record starts, in bytes and in lines.
    pub next: (usize, usize),
}

impl Row<'_> {
    pub fn field(&self, column: usize) -> &[u8] {
        self.fields.get(column).copied().unwrap_or_default()
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().copied().filter(|field| !field.is_empty())
    }

    /// Whether it has no letters, or would be an edge with another separator.
    fn is_no_title(&self) -> bool {
        let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
        let parts = self.values().flat_map(|value| value.split(|byte| b" \t,;|".contains(byte)));
        let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()));
        let is_one_word = self.values().count() == 1 && !self.values().any(|v| v.contains(&b' '));
        !self.values().flatten().any(is_letter)
            || parts.len() >= 2 && (is_one_word || parts[..2].iter().all(|part| is_number(part)))
    }

    /// Whether half its values are numbers, other than after a label such as `Rows:`. It takes more
    /// in a row that is wider than the table, such as `node 1 node 2`.
    fn is_mostly_numbers(&self, width: usize) -> bool {
        let has_label = self.values().next().is_some_and(|value| value.ends_with(b":"));
        let numbers = self.values().filter(|value| is_number(value)).count();
        let count = self.values().count();
        !has_label && 2 * numbers >= count + usize::from(count > width)
    }
}

/// The value that occurs most often, and how often. Of several, it is the largest.
pub fn commonest(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    let longest = values.chunk_by(usize::eq).max_by_key(|run| run.len());
    longest.map_or((0, 0), |run| (run[0], run.len()))
}

/// The rows that come before the edges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Opening {
    pub titles: usize,
    pub has_header: bool,
}

pub fn find(rows: &[Row<'_>], options: &ReadOptions) -> Result<Opening> {
    let table = Table::of(rows, options);
    let opening = table.opening()?;
    table.check_titles(opening)?;
    Ok(opening)
}

/// The rows, and what they look like well after the start.
struct Table<'a> {
    rows: &'a [Row<'a>],
    options: &'a ReadOptions,
    width: usize,
    /// The columns that hold numbers.
    numeric: Vec<usize>,
}

impl<'a> Table<'a> {
    fn of(rows: &'a [Row<'a>], options: &'a ReadOptions) -> Self {
        let later = &rows[rows.len() / 2..];
        let (width, _) = commonest(later.iter().map(|row| used_width(&row.fields)));
        // Where ids may be text, it takes more to be sure that a row without numbers is no edge.
        let enough = if options.renumber { later.len() } else { later.len().div_ceil(2) };
        let count = |column| later.iter().filter(|row| is_number(row.field(column))).count();
        let numeric = (0..width).filter(|&column| count(column) >= enough).collect();
        Self { rows, options, width, numeric }
    }

    fn opening(&self) -> Result<Opening> {
        let titles = self.count_titles();
        match (self.options.header, self.telling_header(titles)) {
            (None, Some(at)) if self.may_name_nodes(at) => Err(self.doubt(at)),
            (None | Some(true), Some(titles)) => Ok(Opening { titles, has_header: true }),
            (Some(has_header), _) => Ok(Opening { titles, has_header }),
            (None, None) if self.is_numbered_header(titles) => {
                Ok(Opening { titles, has_header: true })
            }
            (None, None) if self.numeric.is_empty() => self.open_with_names(titles),
            (None, None) => self.open_with_numbers(titles),
        }
    }

    /// No row that may be an edge, sound or not, is passed over unasked.
    fn check_titles(&self, Opening { titles, has_header }: Opening) -> Result<()> {
        let is_sure = has_header
            && self.is_telling(titles)
            && used_width(&self.rows[titles].fields) >= self.width;
        let may_be_edge = |row: &Row<'_>| {
            let has_ids = self.options.renumber && (2..=self.width).contains(&row.values().count());
            row.is_no_title() || !is_sure && (has_ids || row.is_mostly_numbers(self.width))
        };
        let Some(row) = self.rows[..titles].iter().find(|row| may_be_edge(row)) else {
            return Ok(());
        };
        let (line, names) = (row.line, Names::of(&row.fields).0);
        Err(error!(
            InvalidData,
            "line {line}: {names:?} is unlike the rows below, and may be a title or an edge; \
             mend it, or specify `skip_lines`"
        ))
    }

    /// The first row from `start` on that passes a test.
    fn first(&self, start: usize, test: impl Fn(usize) -> bool) -> Option<usize> {
        (start..self.rows.len().min(MOST_OPENING_ROWS)).find(|&at| test(at))
    }

    fn count_titles(&self) -> usize {
        let has_no_header = self.options.header == Some(false);
        let is_edge = |at: usize| has_no_header && self.rows[at].values().count() >= 2;
        self.first(0, |at| is_edge(at) || !self.is_title(at)).unwrap_or(0)
    }

    fn is_telling(&self, at: usize) -> bool {
        let row = &self.rows[at];
        row.values().count() >= 2 && Names::of(&row.fields).are_telling(self.options)
    }

    /// Among text ids, `from` and `to` may be nodes too, if the rows below have such names.
    fn may_name_nodes(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let is_alike = |next: usize| self.rows[next].fields != row.fields && self.is_telling(next);
        self.numeric.is_empty()
            && !Names::of(&row.fields).are_asked_for(self.options)
            && (self.has_known_node(at) || at + 1 < self.rows.len() && is_alike(at + 1))
    }

    /// A row before any edge that has names such as "source" and "target", or the caller's.
    fn telling_header(&self, titles: usize) -> Option<usize> {
        let is_telling = |at| self.is_telling(at);
        // Without numbers, nothing shows that the rows above a later one are no edges.
        if self.numeric.is_empty() {
            return is_telling(titles).then_some(titles);
        }
        let first_edge = self.first(0, |at| self.has_every_number(at)).unwrap_or(usize::MAX);
        let whole = self.first(0, |at| at < first_edge && self.fits(at) && is_telling(at));
        whole
            .or_else(|| self.first(0, |at| at < first_edge && !self.is_title(at) && is_telling(at)))
    }

    /// pandas names its columns 0, 1 and so on, after an unnamed one for the rows' numbers.
    fn is_numbered_header(&self, at: usize) -> bool {
        let (row, later) = (&self.rows[at], &self.rows[at + 1..]);
        row.field(0).is_empty()
            && row.fields.len() > 2
            && counts_from(0, row.fields[1..].iter().copied())
            && later.first().is_some_and(|next| !next.field(0).is_empty())
    }

    /// R's header has no place at all for the rows' numbers.
    fn is_short_header(&self, at: usize) -> bool {
        let (width, later) = (self.rows[at].fields.len(), &self.rows[at + 1..]);
        width >= 2
            && width + 1 == self.width
            && !later.is_empty()
            && counts_from(1, later.iter().map(|row| row.field(0)))
    }

    /// With no column of numbers, a header looks much like an edge.
    fn open_with_names(&self, titles: usize) -> Result<Opening> {
        let has_number = self.rows[titles].values().any(is_number);
        let is_edge = has_number && self.first(titles, |at| self.is_telling(at)).is_none();
        match !self.options.renumber || is_edge || self.has_known_node(titles) {
            true => Ok(Opening { titles, has_header: false }),
            false => Err(self.doubt(titles)),
        }
    }

    fn open_with_numbers(&self, titles: usize) -> Result<Opening> {
        let edge = self.first(titles, |at| self.may_be_edge(at)).unwrap_or(titles);
        if self.options.renumber && (titles..edge).filter(|&at| self.fits(at)).count() > 1 {
            return Err(self.doubt(titles));
        }
        let has_header = edge > titles && self.fits(edge - 1);
        let has_gap = |at: usize| self.numeric.iter().any(|&c| is_missing(self.rows[at].field(c)));
        if has_header && self.options.renumber && has_gap(edge - 1) {
            return Err(self.doubt(edge - 1));
        }
        Ok(Opening { titles: edge - usize::from(has_header), has_header })
    }

    fn doubt(&self, at: usize) -> Error {
        let (line, names) = (self.rows[at].line, Names::of(&self.rows[at].fields).0);
        error!(
            InvalidData,
            "line {line}: {names:?} may be a header or an edge; \
             specify `header`, or `skip_lines` if it is a title"
        )
    }

    /// Whether a row has a header's shape, which may name last columns that are mostly empty.
    fn fits(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let is_wide = row.fields.len() == self.width || used_width(&row.fields) >= self.width;
        row.values().count() >= 2 && is_wide || self.is_short_header(at)
    }

    fn may_be_edge(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let has_number = self.numeric.iter().any(|&column| is_number(row.field(column)));
        !self.is_title(at) && (has_number || row.values().all(is_number) || self.has_known_node(at))
    }

    fn has_every_number(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let has_numbers = self.numeric.iter().all(|&column| is_number(row.field(column)));
        !self.numeric.is_empty() && has_numbers && used_width(&row.fields) == self.width
    }

    /// Whether one of a row's first two words is also in a later row that is no copy of it.
    fn has_known_node(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let others = self.rows[at + 1..].iter().filter(|other| other.fields != row.fields);
        let recurs = |word| others.clone().any(|other| other.values().take(2).any(|v| v == word));
        self.options.renumber && row.values().take(2).any(|word| !is_number(word) && recurs(word))
    }

    /// Words in a row that has another shape than the table's.
    fn is_title(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let has_other_shape = match used_width(&row.fields).cmp(&self.width) {
            _ if row.values().count() == 1 => true,
            Ordering::Less => !self.numeric.is_empty() && !self.is_short_header(at),
            Ordering::Equal => false,
            Ordering::Greater => self.numeric.len() == self.width && row.values().any(is_number),
        };
        has_other_shape && !row.values().next().is_some_and(is_number) && !self.has_known_node(at)
    }
}

fn counts_from<'a>(first: usize, fields: impl Iterator<Item = &'a [u8]>) -> bool {
    fields.zip(first..).all(|(field, number)| field == number.to_string().as_bytes())
}
