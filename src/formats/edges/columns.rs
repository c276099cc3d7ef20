//! Which columns hold what.

use std::fmt;

use super::options::ReadOptions;
use super::words::{Likeness, Words};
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

/// The header's names, as they are written.
#[derive(Clone, Debug, Default)]
pub struct Names(pub Vec<String>);

impl Names {
    pub fn of(fields: &[&[u8]]) -> Self {
        Self(fields.iter().map(|field| String::from_utf8_lossy(field).into_owned()).collect())
    }

    /// Whether they say that they are a header.
    pub fn are_telling(&self, options: &ReadOptions) -> bool {
        let is_telling = |&(_, likeness): &Pair| likeness != Likeness::Numbered;
        self.are_asked_for(options) || pairs(&self.words(), DIRECTED_WORDS).iter().any(is_telling)
    }

    /// Whether the caller chose a column by one of them.
    pub fn are_asked_for(&self, options: &ReadOptions) -> bool {
        let is_named =
            |wanted: &str| wanted.parse::<usize>().is_err() && self.find(wanted).is_some();
        options.columns().iter().filter_map(|(_, wanted)| *wanted).any(is_named)
    }

    fn find(&self, wanted: &str) -> Option<usize> {
        let exact = self.0.iter().position(|name| name == wanted);
        exact.or_else(|| self.0.iter().position(|name| name.eq_ignore_ascii_case(wanted)))
    }

    fn words(&self) -> Vec<Words> {
        self.0.iter().map(|name| Words::of(name)).collect()
    }

    /// The source and target, among the columns that have values.
    fn ends(&self, filled: &[usize]) -> Option<[usize; 2]> {
        let names = self.words();
        // pandas and R write the rows' numbers first, without a name.
        let filled = match filled {
            [first, rest @ ..]
                if rest.len() >= 2 && names.get(*first).is_none_or(Words::is_empty) =>
            {
                rest
            }
            _ => filled,
        };
        let is_data = |column: usize| names.get(column).is_some_and(Words::is_data);
        let others = Vec::from_iter(filled.iter().copied().filter(|&column| !is_data(column)));
        let has_no_rival =
            |pair: [usize; 2]| others.iter().filter(|column| !pair.contains(column)).count() < 2;
        let directed = pairs(&names, DIRECTED_WORDS);
        let by_direction = only(&directed, |(_, likeness)| likeness == Likeness::Ids)
            .or_else(|| only(&directed, |(pair, _)| has_no_rival(pair)));
        by_direction
            .or_else(|| filled.try_into().ok())
            .or_else(|| others[..].try_into().ok())
            .or_else(|| {
                let in_order = |[one, other]: [usize; 2]| [one.min(other), one.max(other)];
                let is_likely = |(pair, likeness)| {
                    likeness == Likeness::Ids || others.starts_with(&in_order(pair))
                };
                only(&pairs(&names, PAIRED_WORDS), is_likely).map(in_order)
            })
    }
}

type Pair = ([usize; 2], Likeness);

/// The columns whose names differ only in one of these pairs of words.
fn pairs(names: &[Words], words: &[(&str, &str)]) -> Vec<Pair> {
    let keys = Vec::from_iter(names.iter().map(Words::key));
    let mut pairs = Vec::new();
    for (source, name) in names.iter().enumerate().filter(|(_, name)| !name.is_time()) {
        let wanted = words.iter().filter_map(|(word, opposite)| name.counterpart(word, opposite));
        for (wanted, likeness) in wanted {
            let target = keys.iter().position(|key| *key == wanted);
            pairs.extend(target.map(|target| ([source, target], likeness)));
        }
    }
    pairs.dedup();
    pairs
}

/// The pair that passes a test, if no other does.
fn only(pairs: &[Pair], test: impl Fn(Pair) -> bool) -> Option<[usize; 2]> {
    let mut passing = pairs.iter().filter(|&&pair| test(pair));
    passing.next().filter(|_| passing.next().is_none()).map(|&(columns, _)| columns)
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
