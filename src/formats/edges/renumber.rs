//! Numbers the nodes from 0: those whose ids are numbers in ascending order, and then the names.

use std::borrow::Cow;
use std::iter;

use foldhash::HashMap;

use super::pairs::{Ids, Pairs, extend, no_room, vector};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::mutex::Mutex;
use crate::sampling::NodeLabels;

/// Ids in one task.
const GRAIN: usize = 1 << 16;

/// Replaces each id, and gives the old ones. With two kinds of node, the sources come first.
pub fn apply(context: &Context, pairs: &mut Pairs, bipartite: bool) -> Result<NodeLabels> {
    let Pairs { ends, names, .. } = pairs;
    let name_of = |id: i64| (id < 0).then(|| &*names[!id as usize]);
    let mut old_ids = Vec::new();
    for kind in ends.chunks_mut(if bipartite { 1 } else { 2 }) {
        let mut numbers = distinct(kind)?;
        let first = old_ids.len();
        extend(&mut old_ids, numbers.keys().copied())?;
        old_ids[first..].sort_unstable_by_key(|&id| (name_of(id), id));
        ensure!(old_ids.len() <= 1 << 31, Unsupported, "it has over 2^31 nodes to renumber");
        for (number, id) in old_ids.iter().enumerate().skip(first) {
            numbers.entry(*id).insert_entry(number as i32);
        }
        kind.iter_mut().try_for_each(|ids| match ids {
            Ids::Narrow(ids) => replace(context, ids, &numbers),
            Ids::Wide(ids) => replace(context, ids, &numbers),
        })?;
    }
    if names.is_empty() {
        return vector(old_ids).map(NodeLabels::Ids);
    }
    let mut text = Vec::new();
    for id in old_ids {
        let name = name_of(id).map_or_else(|| Cow::from(id.to_string()), Cow::from);
        extend(&mut text, name.bytes())?;
        extend(&mut text, iter::once(0))?;
    }
    vector(text).map(NodeLabels::Names)
}

fn distinct(columns: &[Ids]) -> Result<HashMap<i64, i32>> {
    let mut numbers = HashMap::default();
    for ids in columns {
        ids.iter().try_for_each(|id| {
            numbers.try_reserve(1).map_err(no_room)?;
            numbers.entry(id).or_insert(0);
            Result::<()>::Ok(())
        })?;
    }
    Ok(numbers)
}

fn replace<T>(context: &Context, ids: &mut [T], numbers: &HashMap<i64, i32>) -> Result<()>
where
    T: Copy + Send + Into<i64> + From<i32>,
{
    let parts = Vec::from_iter(ids.chunks_mut(GRAIN).map(Mutex::new));
    context.pool().for_each(parts.len(), |part, _| {
        parts[part].lock().iter_mut().for_each(|id| *id = numbers[&(*id).into()].into());
    })
}
