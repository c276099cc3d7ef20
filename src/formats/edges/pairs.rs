//! The edges that have been read, in the order of the file.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::columns::Columns;
use crate::error::{Error, Result, error};
use crate::sampling::EdgeData;
use crate::tensor::{Element, Tensor};

/// Ids that are numbers lie below this. A name is the complement of its place in a list of names.
pub const ID_LIMIT: usize = i64::MAX as usize;

pub fn no_room<E>(_: E) -> Error {
    error!(OutOfMemory, "cannot allocate room for its edges")
}

/// The edges of one piece of a file.
#[derive(Default)]
pub struct Batch {
    pub ends: [Vec<i64>; 2],
    pub weights: Vec<f32>,
    pub times: Vec<i64>,
    pub lines: usize,
    /// Whether an id such as `1e2` was taken for a number, where it might have been a name.
    pub has_float_id: bool,
    /// Each with a NUL after it.
    names: String,
    name_count: i64,
}

impl Batch {
    /// Empties it, and makes room for `count` edges.
    pub fn reset(&mut self, count: usize, columns: &Columns) -> Result<()> {
        fn reset<T>(values: &mut Vec<T>, count: usize) -> Result<()> {
            values.clear();
            values.try_reserve(count).map_err(no_room)
        }
        self.names.clear();
        (self.lines, self.name_count, self.has_float_id) = (0, 0, false);
        self.ends.iter_mut().try_for_each(|ids| reset(ids, count))?;
        reset(&mut self.weights, columns.weight.map_or(0, |_| count))?;
        reset(&mut self.times, columns.time.map_or(0, |_| count))
    }

    /// Makes room for the names in so many bytes of text.
    pub fn reserve_names(&mut self, bytes: usize) -> Result<()> {
        self.names.try_reserve(bytes + 1).map_err(no_room)
    }

    /// Gives what stands for the name in `ends`.
    pub fn add_name(&mut self, field: &[u8]) -> Result<i64, &'static str> {
        let name = str::from_utf8(field).ok().filter(|name| !name.contains('\0'));
        match name.ok_or("expected Unicode text, so save the file as UTF-8")? {
            name if name.contains('"') => self.names.push_str(&name.replace("\"\"", "\"")),
            name => self.names.push_str(name),
        }
        self.names.push('\0');
        self.name_count += 1;
        Ok(!(self.name_count - 1))
    }
}

/// Ids, in 32 bits for as long as they fit.
pub enum Ids {
    Narrow(Vec<i32>),
    Wide(Vec<i64>),
}

impl Ids {
    fn extend(&mut self, more: &[i64]) -> Result<()> {
        let fits = more.iter().fold(true, |fits, &id| fits & (id as i32 as i64 == id));
        match self {
            Self::Narrow(ids) if fits => extend(ids, more.iter().map(|&id| id as i32)),
            Self::Wide(ids) => extend(ids, more.iter().copied()),
            Self::Narrow(ids) => {
                let mut wide = Vec::new();
                extend(&mut wide, ids.iter().map(|&id| id.into()))?;
                *self = Self::Wide(wide);
                self.extend(more)
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        let (narrow, wide): (&[i32], &[i64]) = match self {
            Self::Narrow(ids) => (ids, &[]),
            Self::Wide(ids) => (&[], ids),
        };
        narrow.iter().map(|&id| id.into()).chain(wide.iter().copied())
    }

    fn into_tensor(self) -> Result<Tensor> {
        match self {
            Self::Narrow(ids) => vector(ids),
            Self::Wide(ids) => vector(ids),
        }
    }
}

pub fn extend<T>(values: &mut Vec<T>, more: impl ExactSizeIterator<Item = T>) -> Result<()> {
    values.try_reserve(more.len()).map_err(no_room)?;
    values.extend(more);
    Ok(())
}

pub fn vector<T: Element>(values: Vec<T>) -> Result<Tensor> {
    Tensor::from_vec(&[values.len()], values)
}

pub struct Pairs {
    /// The sources and the targets.
    pub ends: [Ids; 2],
    pub names: IndexSet<Box<str>, RandomState>,
    pub has_float_id: bool,
    weights: Option<Vec<f32>>,
    times: Option<Vec<i64>>,
}

impl Pairs {
    pub fn new(columns: &Columns) -> Self {
        Self {
            ends: [Ids::Narrow(Vec::new()), Ids::Narrow(Vec::new())],
            names: IndexSet::default(),
            has_float_id: false,
            weights: columns.weight.map(|_| Vec::new()),
            times: columns.time.map(|_| Vec::new()),
        }
    }

    pub fn len(&self) -> usize {
        self.ends[0].iter().size_hint().0
    }

    pub fn append(&mut self, batch: &mut Batch) -> Result<()> {
        self.has_float_id |= batch.has_float_id;
        if batch.name_count > 0 {
            self.adopt_names(batch)?;
        }
        self.ends.iter_mut().zip(&batch.ends).try_for_each(|(ids, more)| ids.extend(more))?;
        self.weights.iter_mut().try_for_each(|all| extend(all, batch.weights.iter().copied()))?;
        self.times.iter_mut().try_for_each(|all| extend(all, batch.times.iter().copied()))
    }

    /// Makes a batch's ids refer to the one list of distinct names.
    fn adopt_names(&mut self, batch: &mut Batch) -> Result<()> {
        self.names.try_reserve(batch.name_count as usize).map_err(no_room)?;
        let places = batch.names.split_terminator('\0').map(|name| self.place_of(name));
        let places = places.collect::<Result<Vec<_>>>()?;
        for id in batch.ends.iter_mut().flatten().filter(|id| **id < 0) {
            *id = !(places[!*id as usize] as i64);
        }
        Ok(())
    }

    fn place_of(&mut self, name: &str) -> Result<usize> {
        if let Some(place) = self.names.get_index_of(name) {
            return Ok(place);
        }
        let mut owned = String::new();
        owned.try_reserve_exact(name.len()).map_err(no_room)?;
        owned.push_str(name);
        Ok(self.names.insert_full(owned.into()).0)
    }

    /// The largest source and the largest target, each plus one.
    pub fn ends(&self) -> [usize; 2] {
        self.ends.each_ref().map(|ids| (ids.iter().fold(-1, i64::max) + 1) as usize)
    }

    /// Whether the first pair is just what the counts of nodes and of the other pairs would be.
    pub fn starts_with_counts(&self) -> bool {
        let [Some(nodes), Some(edges)] = self.ends.each_ref().map(|ids| ids.iter().next()) else {
            return false;
        };
        let others = || self.ends.iter().flat_map(|ids| ids.iter().skip(1));
        // Ids that start at 1 reach the count, and those that start at 0 do not.
        let are_within =
            || others().all(|id| id < nodes) || others().all(|id| (1..=nodes).contains(&id));
        edges >= 2 && edges as usize == self.len() - 1 && self.names.is_empty() && are_within()
    }

    pub fn into_tensors(self) -> Result<(Tensor, Tensor, EdgeData)> {
        let [sources, targets] = self.ends.map(Ids::into_tensor);
        let (weights, times) = (self.weights.map(vector), self.times.map(vector));
        let data =
            EdgeData { edge_ids: None, weights: weights.transpose()?, times: times.transpose()? };
        Ok((sources?, targets?, data))
    }
}
