//! Loading batches in the background

use std::ffi::c_char;
use std::ptr;

use super::features::tenon_feature_table;
use super::ffi;
use super::sampler::tenon_neighbor_sampler;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor::{self, tenon_tensor};
use super::tensor_map::tenon_tensor_map;
use crate::error::Result;
use crate::sampling::{Epoch, Loader, LoaderOptions};

/// Seeds, a sampler and tables of features, from which any number of epochs can be run. A batch has
/// the sampler's arrays, "seed_positions" with its seeds' places among the loader's, and the
/// features. It does not depend on the workers: without shuffling, an epoch has the batches that as
/// many calls of the sampler would give.
pub struct tenon_loader(Loader);

/// How a loader cuts its seeds into batches.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_loader_options {
    pub struct_size: usize,
    /// The type of the seeds if the graph has types, and otherwise NULL.
    pub node_type: *const c_char,
    /// One for each seed if the sampler is temporal, and otherwise NULL. They are copied.
    pub times: *const tenon_tensor,
    /// By default 1024.
    pub batch_size: usize,
    /// How many threads make batches. The default, 0, is as many as the sampler's context has. They
    /// are Tenon's own even if that context has the host's pool, which only a lone worker uses.
    /// For a GPU each has a stream of its own, and the default is at most 4.
    pub workers: usize,
    /// How many batches each worker may be ahead of the consumer. By default 2.
    pub prefetch: usize,
    /// Not 0 to take the seeds in a new random order in each epoch.
    pub shuffle: i32,
    /// Not 0 to leave out a last batch that would be short.
    pub drop_last: i32,
}

// SAFETY: it holds only integers and pointers, without padding.
unsafe impl Growable for tenon_loader_options {}

impl Default for tenon_loader_options {
    fn default() -> Self {
        let LoaderOptions { batch_size, prefetch, .. } = LoaderOptions::default();
        Self {
            struct_size: size_of::<Self>(),
            node_type: ptr::null(),
            times: ptr::null(),
            batch_size,
            workers: 0,
            prefetch,
            shuffle: 0,
            drop_last: 0,
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_loader_options_init(
    options: *mut tenon_loader_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Checks and copies the seeds, and makes a loader that shares the sampler's context and generator.
/// No thread starts before an epoch does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_loader_create(
    sampler: *const tenon_neighbor_sampler,
    seeds: *const tenon_tensor,
    options: *const tenon_loader_options,
    out_loader: *mut *mut tenon_loader,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, sampler, seeds, options) = unsafe {
            let out = ffi::out_handle(out_loader, "out_loader")?;
            (
                out,
                ffi::borrow(sampler, "sampler")?,
                ffi::borrow_anywhere(seeds, "seeds")?,
                checked(options)?,
            )
        };
        out.give(tenon_loader(Loader::new(&sampler.0, &seeds.0, &options)?));
        Ok(())
    })
}

/// Frees a loader. Its epochs go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_loader_destroy(loader: *mut tenon_loader) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(loader) }
}

/// Has later epochs add `name` to each batch: the rows of `table` for the batch's array `ids`, such
/// as "nodes", "paper.nodes", "edge_ids" or "seed_positions".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_loader_add_features(
    loader: *mut tenon_loader,
    name: *const c_char,
    table: *const tenon_feature_table,
    ids: *const c_char,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (loader, name, table, ids) = unsafe {
            let (loader, name) = (ffi::borrow_mut(loader, "loader")?, ffi::text(name, "name")?);
            (loader, name, ffi::borrow(table, "table")?, ffi::text(ids, "ids")?)
        };
        loader.0.add_features(name, &table.0, ids)
    })
}

/// Counts the batches of an epoch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_loader_batch_count(
    loader: *const tenon_loader,
    out_count: *mut usize,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (loader, out) =
            unsafe { (ffi::borrow(loader, "loader")?, ffi::out(out_count, "out_count")?) };
        out.set(loader.0.batch_count());
        Ok(())
    })
}

/// One pass over a loader's seeds.
pub struct tenon_epoch(Epoch);

/// Starts to make an epoch's batches, and advances the sampler's generator past them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_epoch_create(
    loader: *const tenon_loader,
    out_epoch: *mut *mut tenon_epoch,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, loader) =
            unsafe { (ffi::out_handle(out_epoch, "out_epoch")?, ffi::borrow(loader, "loader")?) };
        out.give(tenon_epoch(loader.0.start()?));
        Ok(())
    })
}

/// Stops the workers, once each has finished the batch that it is making. Batches stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_epoch_destroy(epoch: *mut tenon_epoch) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(epoch) }
}

/// Waits for the next batch, or gives NULL after the last. A batch that cannot be made is a failure
/// in its turn, and the next call goes on with the one after it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_epoch_next(
    epoch: *mut tenon_epoch,
    out_batch: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, epoch) =
            unsafe { (ffi::out_handle(out_batch, "out_batch")?, ffi::borrow_mut(epoch, "epoch")?) };
        if let Some(batch) = epoch.0.next() {
            out.give(tenon_tensor_map::new(batch?)?);
        }
        Ok(())
    })
}

unsafe fn checked(options: *const tenon_loader_options) -> Result<LoaderOptions> {
    // SAFETY: the caller vouches for the struct, and for what it points to.
    let (given, node_type, times) = unsafe {
        let given = sized::read_optional(options, "options")?.unwrap_or_default();
        let node_type = ffi::optional_text(given.node_type, "options->node_type")?;
        (given, node_type, tensor::optional_anywhere(given.times, "options->times")?)
    };
    Ok(LoaderOptions {
        node_type: node_type.map(str::to_owned),
        times: times.cloned(),
        batch_size: given.batch_size,
        shuffle: given.shuffle != 0,
        drop_last: given.drop_last != 0,
        workers: (given.workers != 0).then_some(given.workers),
        prefetch: given.prefetch,
    })
}
