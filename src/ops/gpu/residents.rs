//! The constants on a GPU. Each is uploaded once, and stays for as long as some plan uses it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crate::context::Context;
use crate::conv::cuda::{Convolution, Packing, View};
use crate::device::Device;
use crate::device::cuda::DevicePtr;
use crate::error::Result;
use crate::fork::Lock;
use crate::tensor::{DType, Layout, Tensor};

/// Only the stream of the context that it was made in may use it.
pub struct Resident {
    /// That of the constant's first element, or of its packed form.
    pub address: DevicePtr,
    _copy: Tensor,
    /// It is known by this one's address, which must not become another's.
    source: Tensor,
    device: Device,
    packing: Option<(Packing, DType)>,
}

#[derive(Default)]
pub struct Residents(Lock<HashMap<usize, Vec<Weak<Resident>>>>);

/// How a convolution wants its weights.
pub struct Packer {
    pub convolution: Arc<Convolution>,
    /// The weights as filters, rows, columns and channels.
    pub layout: Layout,
    pub dtype: DType,
}

impl Residents {
    /// A copy with the constant's strides, or one that is packed.
    pub fn get(
        &self,
        context: &Context,
        constant: &Tensor,
        packer: Option<&Packer>,
    ) -> Result<Arc<Resident>> {
        let source =
            packer.map_or_else(|| constant.clone(), |it| constant.view(it.layout.clone(), 0));
        let (device, packing) =
            (context.device(), packer.map(|packer| (packer.convolution.packing(), packer.dtype)));
        let is_it = |known: &Arc<Resident>| known.device == device && known.packing == packing;
        if let Some(known) = self.copies_of(&source).into_iter().find(is_it) {
            return Ok(known);
        }
        let (copy, address) = match packer {
            Some(packer) => packer.upload(context, &source)?,
            None => upload(context, &source)?,
        };
        let made = Arc::new(Resident { address, _copy: copy, source, device, packing });
        // Another thread may have been quicker, and then its copy is the one to share.
        let others = self.0.with(|all| {
            let copies = all.entry(made.source.address()).or_default();
            let others = Vec::from_iter(copies.iter().filter_map(Weak::upgrade));
            copies.push(Arc::downgrade(&made));
            others
        });
        let twin = others.into_iter().find(|other| other.is_of(&made.source) && is_it(other));
        Ok(twin.unwrap_or(made))
    }

    /// Whether these weights are already held as `f16`.
    pub fn has_half(&self, weights: &Tensor) -> bool {
        self.copies_of(weights).iter().any(|copy| matches!(copy.packing, Some((_, DType::F16))))
    }

    /// Drops the entries of those that have gone.
    pub fn sweep(&self) {
        self.0.with(|all| {
            all.retain(|_, copies| {
                copies.retain(|copy| copy.strong_count() > 0);
                !copies.is_empty()
            });
        });
    }

    fn copies_of(&self, source: &Tensor) -> Vec<Arc<Resident>> {
        let copies = self.0.with(|all| all.get(&source.address()).cloned().unwrap_or_default());
        copies.iter().filter_map(Weak::upgrade).filter(|copy| copy.is_of(source)).collect()
    }
}

impl Resident {
    fn is_of(&self, source: &Tensor) -> bool {
        self.source.layout() == source.layout() && self.source.dtype() == source.dtype()
    }
}

fn upload(context: &Context, source: &Tensor) -> Result<(Tensor, DevicePtr)> {
    let extent = source.layout().extent();
    let copy = source.view(Layout::row_major(&[extent.len()]), extent.start).copy(context)?;
    let first = extent.start.unsigned_abs() * source.dtype().size();
    let address = copy.read_on(context.stream()?)?.plus(first);
    Ok((copy, address))
}

impl Packer {
    fn upload(&self, context: &Context, source: &Tensor) -> Result<(Tensor, DevicePtr)> {
        let (stream, plain) = (context.stream()?, source.cast(context, self.dtype)?);
        let bytes = Layout::row_major(&[self.convolution.packed_bytes()]);
        let packed = Tensor::unwritten_on_gpu(context, DType::U8, bytes)?;
        let shape = [0, 1, 2, 3].map(|axis| self.layout.shape[axis]);
        let (view, address) =
            (View::contiguous(plain.read_on(stream)?, shape), packed.write_on(stream)?);
        // SAFETY: these are the convolution's weights, and the target has their packed size.
        unsafe { self.convolution.pack(stream, &view, address) }?;
        Ok((packed, address))
    }
}
