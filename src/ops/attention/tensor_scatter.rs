//! `TensorScatter`: writes new keys or values into a cache, at a place for each sequence.

use crate::error::{Result, bail, ensure};
use crate::ops::indices::{Indices, ensure_integers, require_row_major};
use crate::ops::table::{Built, Definition, Dtypes, built};
use crate::ops::{Halves, Inputs, Io, Kernel, NodeSpec, Operator, Site, TensorType};
use crate::tensor::Layout;

pub const DEFINITION: Definition = Definition::new("TensorScatter", 2..=3, tensor_scatter)
    .attributes(&["axis", "mode"])
    .dtypes(Dtypes::Any);

const UPDATE: usize = 1;
const STARTS: usize = 2;

fn tensor_scatter(spec: &NodeSpec) -> Built {
    let wraps = match spec.attributes.string("mode")?.unwrap_or("linear") {
        "linear" => false,
        "circular" => true,
        other => bail!(InvalidArgument, "mode is {other:?}; expected \"linear\" or \"circular\""),
    };
    built(TensorScatter { axis: spec.attributes.int("axis")?.unwrap_or(-2), wraps })
}

#[derive(Debug)]
struct TensorScatter {
    axis: i64,
    wraps: bool,
}

impl Operator for TensorScatter {
    fn halves(&self) -> Halves {
        Halves::Moved
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let dtype = Inputs(inputs.0[..STARTS].to_vec()).common_dtype()?;
        let (cache, update, axis) =
            (inputs[0].shape(), inputs[UPDATE].shape(), inputs[0].axis(self.axis)?);
        ensure!(
            axis > 0,
            InvalidArgument,
            "axis {} is the batch's; expected a later one",
            self.axis
        );
        let fits = |at: usize| update[at] == cache[at] || at == axis && update[at] < cache[at];
        ensure!(
            update.len() == cache.len() && (0..cache.len()).all(fits),
            InvalidArgument,
            "an update of shape {update:?} does not fit along axis {axis} of a cache of {cache:?}"
        );
        if let Some(starts) = inputs.get(STARTS) {
            ensure_integers("the write indices", starts)?;
            let (found, expected) = (starts.shape(), &cache[..1]);
            ensure!(
                found == expected,
                InvalidArgument,
                "write_indices has shape {found:?}; expected {expected:?}"
            );
        }
        TensorType::single(dtype, cache)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index])
    }

    fn uses_threads(&self) -> bool {
        false
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let (cache, axis) = (site.inputs[0], site.inputs[0].axis(self.axis)?);
        let shape = cache.shape();
        Ok(Box::new(ScatterKernel {
            sequences: shape[0],
            caches_each: shape[1..axis].iter().product(),
            capacity: shape[axis],
            written: site.inputs[UPDATE].shape()[axis],
            entry_bytes: shape[axis + 1..].iter().product::<usize>() * cache.dtype.size(),
            starts: site.inputs.get(STARTS).map(|starts| Indices::new(STARTS, starts)),
            wraps: self.wraps,
        }))
    }
}

struct ScatterKernel {
    sequences: usize,
    caches_each: usize,
    /// The entries in a cache, and in its update.
    capacity: usize,
    written: usize,
    entry_bytes: usize,
    starts: Option<Indices>,
    wraps: bool,
}

impl ScatterKernel {
    unsafe fn start(&self, io: Io, sequence: usize) -> Result<usize> {
        // SAFETY: the caller gives one of the sequences.
        let start = self.starts.map_or(0, |starts| unsafe { starts.get(io, sequence) });
        let last = self.capacity - self.written;
        ensure!(
            self.wraps || (0..=last as i64).contains(&start),
            InvalidArgument,
            "write_indices has {start}; expected 0 to {last}"
        );
        Ok(start.rem_euclid(self.capacity as i64) as usize)
    }
}

impl Kernel for ScatterKernel {
    fn name(&self) -> &'static str {
        "tensor scatter"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let Self { capacity, written, entry_bytes, .. } = *self;
        for index in 0..self.sequences * self.caches_each {
            // SAFETY: all tensors are row-major, and both parts of an update lie within its cache.
            unsafe {
                let start = self.start(io, index / self.caches_each)?;
                let (place, before_end) =
                    (index * capacity * entry_bytes, written.min(capacity - start));
                let cache = io.output::<u8>().add(place);
                let update = io.input::<u8>(UPDATE).add(index * written * entry_bytes);
                cache.copy_from(io.input::<u8>(0).add(place), capacity * entry_bytes);
                cache.add(start * entry_bytes).copy_from(update, before_end * entry_bytes);
                cache.copy_from(
                    update.add(before_end * entry_bytes),
                    (written - before_end) * entry_bytes,
                );
            }
        }
        Ok(())
    }
}
