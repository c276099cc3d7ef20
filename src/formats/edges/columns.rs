//! Which columns hold what.

use std::fmt;

use super::options::ReadOptions;
use crate::error::{Result, bail, ensure, error};

/// Two names that differ only in one of these pairs of words are a source's and a target's.
const DIRECTED_WORDS: &[(&str, &str)] = &[
    ("source", "target"),
    ("source", "destination"),
    ("source", "dest"),
    ("source", "sink"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("src", "trg"),
    ("src", "target"),
    ("from", "to"),
    ("origin", "destination"),
    ("origin", "dest"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("startid", "endid"),
    ("startnode", "endnode"),
];

/// These mark the two ends too, but not which is which, and could as well be ids.
const PAIRED_WORDS: &[(&str, &str)] =
    &[("head", "tail"), ("row", "col"), ("1", "2"), ("a", "b"), ("u", "v"), ("i", "j")];

const TIME_WORDS: &[&str] = &["time", "date", "year"];
const DATA_WORDS: &[&str] = &[
    "weight", "rating", "score", "value", "label", "type", "sign", "cost", "count", "amount",
    "length", "distance", "note", "comment",
];

/// The header's names, as they are written.
#[derive(Clone, Debug, Default)]
pub struct Names(pub Vec<String>);

impl Names {
    pub fn of(fields: &[&[u8]]) -> Self {
        Self(fields.iter().map(|field| String::from_utf8_lossy(field).into_owned()).collect())
    }

    /// Whether they say beyond doubt that they are a header.
    pub fn are_telling(&self, options: &ReadOptions) -> bool {
        let is_named =
            |wanted: &str| wanted.parse::<usize>().is_err() && self.find(wanted).is_some();
        options.columns().iter().filter_map(|(_, wanted)| *wanted).any(is_named)
            || !self.pairs(DIRECTED_WORDS).is_empty()
    }

    fn find(&self, wanted: &str) -> Option<usize> {
        let exact = self.0.iter().position(|name| name == wanted);
        exact.or_else(|| self.0.iter().position(|name| name.eq_ignore_ascii_case(wanted)))
    }

    fn pairs(&self, words: &[(&str, &str)]) -> Vec<[usize; 2]> {
        let keys = Vec::from_iter(self.0.iter().map(|name| key(name)));
        let mut pairs = Vec::new();
        for (source, name) in keys.iter().enumerate() {
            for (word, opposite) in words.iter().filter(|(word, _)| name.contains(word)) {
                let wanted = name.replacen(word, opposite, 1);
                let target = keys.iter().position(|name| *name == wanted);
                pairs.extend(target.filter(|_| !has_any(name, TIME_WORDS)).map(|t| [source, t]));
            }
        }
        pairs.dedup();
        pairs
    }

    /// The source and target, among the columns that have values.
    fn ends(&self, filled: &[usize]) -> Option<[usize; 2]> {
        if let [pair] = self.pairs(DIRECTED_WORDS)[..] {
            return Some(pair);
        }
        let name = |column: usize| self.0.get(column).map_or(String::new(), |name| key(name));
        let is_data = |column: &usize| {
            let name = name(*column);
            has_any(&name, TIME_WORDS)
                || has_any(&name, DATA_WORDS)
                || ["w", "ts"].contains(&&*name)
        };
        // pandas and R write the rows' numbers first, without a name.
        let filled = match filled {
            [first, rest @ ..] if rest.len() >= 2 && name(*first).is_empty() => rest,
            _ => filled,
        };
        let others = Vec::from_iter(filled.iter().copied().filter(|column| !is_data(column)));
        match (filled, &others[..], &self.pairs(PAIRED_WORDS)[..]) {
            (&[source, target], ..) | (_, &[source, target], _) => Some([source, target]),
            (.., &[[one, other]]) => Some([one.min(other), one.max(other)]),
            _ => None,
        }
    }
}

/// A name in lower case, with only its letters and digits.
fn key(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn has_any(key: &str, words: &[&str]) -> bool {
    words.iter().any(|word| key.contains(word))
}

/// The position of each column that is read.
#[derive(Clone, Debug)]
pub struct Columns {
    pub ends: [usize; 2],
    pub weight: Option<usize>,
    pub time: Option<usize>,
    pub names: Option<Names>,
}

impl Columns {
    /// `filled` lists the columns that have values, and `width` counts them all.
    pub fn choose(
        names: Option<Names>,
        filled: &[usize],
        width: usize,
        options: &ReadOptions,
    ) -> Result<Self> {
        let [source, target, weight, time] = options.columns().map(|(option, wanted)| {
            wanted.map(|wanted| position(option, wanted, names.as_ref(), width)).transpose()
        });
        let (weight, time) = (weight?, time?);
        let is_free = |column: &usize| ![weight, time].contains(&Some(*column));
        let free = Vec::from_iter(filled.iter().copied().filter(is_free));
        let ends = match (source?.zip(target?), &names, &free[..]) {
            (Some(given), ..) => given.into(),
            (_, Some(names), [_, _, ..]) => names.ends(&free).ok_or_else(|| {
                error!(
                    InvalidData,
                    "its columns are {:?}; specify `source_column` and `target_column`", names.0
                )
            })?,
            (_, _, &[source, target, ..]) => [source, target],
            _ => [0, 1],
        };
        let mut used = Vec::from_iter(ends.into_iter().chain(weight).chain(time));
        used.sort_unstable();
        if let Some(pair) = used.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!(InvalidArgument, "column {} is given two uses; expected one", pair[0]);
        }
        Ok(Self { ends, weight, time, names })
    }

    /// The count of columns up to the last that is read.
    pub fn needed(&self) -> usize {
        1 + self.ends.into_iter().chain(self.weight).chain(self.time).max().unwrap_or(0)
    }
}

fn position(option: &str, wanted: &str, names: Option<&Names>, width: usize) -> Result<usize> {
    if let Some(names) = names
        && let Some(position) = names.find(wanted)
    {
        let count = names.0.iter().filter(|&name| *name == names.0[position]).count();
        ensure!(
            count == 1,
            InvalidArgument,
            "`{option}` is {wanted:?}, which names {count} columns; specify a position, from 0"
        );
        return Ok(position);
    }
    wanted.parse().ok().filter(|&position| position < width).ok_or_else(|| {
        let named = match names {
            Some(names) => format!("or one of {:?}", names.0),
            None => "as the columns have no names".to_owned(),
        };
        let last = width.max(1) - 1;
        error!(InvalidArgument, "`{option}` is {wanted:?}; expected 0 to {last}, {named}")
    })
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [source, target] = self.ends.map(Some);
        let uses = [
            ("sources", source),
            (", targets", target),
            (", weights", self.weight),
            (", times", self.time),
        ];
        for (what, column) in uses.into_iter().filter_map(|(what, column)| Some((what, column?))) {
            write!(f, "{what} in column {column}")?;
            if let Some(name) = self.names.as_ref().and_then(|names| names.0.get(column)) {
                write!(f, " ({name:?})")?;
            }
        }
        Ok(())
    }
}
