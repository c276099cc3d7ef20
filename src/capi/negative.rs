//! Negative sampling

use super::context::{self, tenon_context};
use super::csr::tenon_csr;
use super::ffi;
use super::sized::{self, Growable};
use super::status::{guard, tenon_status};
use super::tensor::tenon_tensor;
use super::tensor_map::tenon_tensor_map;
use crate::error::Result;
use crate::sampling::{NegativeOptions, NegativeSampler};

/// Draws pairs of a row and a column that are not edges. A result has the graph's own ids in "rows"
/// and "cols", and may hold a pair twice. Calls may overlap, and each advances the generator.
pub struct tenon_negative_sampler(NegativeSampler);

/// How a negative sampler starts.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct tenon_negative_sampler_options {
    pub struct_size: usize,
    /// The same seed gives the same sequence of samples.
    pub seed: u64,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_negative_sampler_options {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_negative_sampler_options_init(
    options: *mut tenon_negative_sampler_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Makes a sampler. If the graph's rows are not sorted, the graph keeps a copy of them that is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_negative_sampler_create(
    context: *const tenon_context,
    csr: *const tenon_csr,
    options: *const tenon_negative_sampler_options,
    out_sampler: *mut *mut tenon_negative_sampler,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, context, csr, given) = unsafe {
            let out = ffi::out_handle(out_sampler, "out_sampler")?;
            let given = sized::read_optional(options, "options")?.unwrap_or_default();
            (out, context::read(context)?, ffi::borrow(csr, "csr")?, given)
        };
        out.give(tenon_negative_sampler(NegativeSampler::new(&context, &csr.0, given.seed)?));
        Ok(())
    })
}

/// Frees a sampler. Its samples stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_negative_sampler_destroy(sampler: *mut tenon_negative_sampler) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { ffi::destroy(sampler) }
}

/// Starts the sequence of samples that a new sampler with this seed would give.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_negative_sampler_set_seed(
    sampler: *const tenon_negative_sampler,
    seed: u64,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        unsafe { ffi::borrow(sampler, "sampler") }?.0.set_seed(seed);
        Ok(())
    })
}

/// How one call looks for each pair.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct tenon_negative_pair_options {
    pub struct_size: usize,
    /// How many uniform draws each pair gets to find one that is not an edge. By default 5.
    pub trials: usize,
    /// Not 0 to draw a pair that finds none once more, unchecked, instead of leaving it out.
    pub padding: i32,
    /// Not 0 to count a node paired with itself as an edge.
    pub exclude_self_loops: i32,
}

// SAFETY: it holds only integers, without padding.
unsafe impl Growable for tenon_negative_pair_options {}

impl Default for tenon_negative_pair_options {
    fn default() -> Self {
        let trials = NegativeOptions::default().trials;
        Self { struct_size: size_of::<Self>(), trials, padding: 0, exclude_self_loops: 0 }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_negative_pair_options_init(
    options: *mut tenon_negative_pair_options,
    struct_size: usize,
) {
    // SAFETY: the caller keeps the header's rules.
    unsafe { sized::init(options, struct_size) }
}

/// Draws up to `count` pairs from all rows and columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_negative_sampler_sample(
    sampler: *const tenon_negative_sampler,
    count: usize,
    options: *const tenon_negative_pair_options,
    out_pairs: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, sampler, options) = unsafe {
            let out = ffi::out_handle(out_pairs, "out_pairs")?;
            (out, ffi::borrow(sampler, "sampler")?, checked(options)?)
        };
        out.give(tenon_tensor_map::new(sampler.0.sample(count, &options)?)?);
        Ok(())
    })
}

/// Draws up to `per_source` columns for each of `sources`, source after source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenon_negative_sampler_sample_for(
    sampler: *const tenon_negative_sampler,
    sources: *const tenon_tensor,
    per_source: usize,
    options: *const tenon_negative_pair_options,
    out_pairs: *mut *mut tenon_tensor_map,
) -> tenon_status {
    guard(|| {
        // SAFETY: the caller keeps the header's rules.
        let (out, sampler, sources, options) = unsafe {
            let out = ffi::out_handle(out_pairs, "out_pairs")?;
            let sampler = ffi::borrow(sampler, "sampler")?;
            (out, sampler, ffi::borrow_anywhere(sources, "sources")?, checked(options)?)
        };
        out.give(tenon_tensor_map::new(sampler.0.sample_for(&sources.0, per_source, &options)?)?);
        Ok(())
    })
}

unsafe fn checked(options: *const tenon_negative_pair_options) -> Result<NegativeOptions> {
    // SAFETY: the caller vouches for the struct.
    let given = unsafe { sized::read_optional(options, "options") }?.unwrap_or_default();
    Ok(NegativeOptions {
        trials: given.trials,
        padding: given.padding != 0,
        exclude_self_loops: given.exclude_self_loops != 0,
    })
}
