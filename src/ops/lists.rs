//! Lists whose length comes from a model, and so may not fit in memory.

use crate::error::{Result, error};

/// An empty list with room for `count` entries.
pub fn room_for<T>(count: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    let reserved = list.try_reserve_exact(count);
    reserved.map_err(|_| error!(OutOfMemory, "cannot allocate a list of {count} entries"))?;
    Ok(list)
}

/// The list that has `entry(index)` at each index below `count`.
pub fn list_of<T>(count: usize, entry: impl FnMut(usize) -> T) -> Result<Vec<T>> {
    let mut list = room_for(count)?;
    list.extend((0..count).map(entry));
    Ok(list)
}
