//! Operators that a host defines.

use std::fmt;
use std::sync::Arc;

use super::gradient::{Backward, Gradients};
use super::indices::require_row_major;
use super::operator::{Io, Kernel, Operator, Placement, Site};
use super::{Halves, Inputs, TensorType};
use crate::error::{Result, bail, ensure};
use crate::tensor::{DType, Element, Layout};

/// A host's own operator, for [`crate::Node::custom`]. Any threads may call it, several at once.
///
/// Its results must follow from its inputs alone: a node that no output depends on does not run.
pub trait CustomOperator: Send + Sync {
    /// Checks the inputs, and gives each output's dtype and shape. An input that the node leaves
    /// out is `None`.
    fn infer(&self, inputs: &[Option<TensorType>], outputs: usize) -> Result<Vec<TensorType>>;

    /// Writes every element of the outputs.
    fn forward(&self, inputs: &Buffers, outputs: &mut Buffers) -> Result<()>;

    /// Whether [`Self::backward`] may be called.
    fn has_backward(&self) -> bool {
        false
    }

    /// Writes every element of the inputs' gradients, but for those that are absent because nothing
    /// needs them.
    fn backward(&self, _saved: &Saved, _input_gradients: &mut Buffers) -> Result<()> {
        bail!(Unsupported, "it has no gradient")
    }
}

impl fmt::Debug for dyn CustomOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CustomOperator")
    }
}

/// What a custom operator's backward reads.
#[derive(Debug)]
#[non_exhaustive]
pub struct Saved<'a> {
    /// Those of its forward.
    pub inputs: Buffers<'a>,
    /// Likewise.
    pub outputs: Buffers<'a>,
    /// There is one for each output of `f32`.
    pub output_gradients: Buffers<'a>,
}

/// Contiguous row-major tensors that are lent for one call. Some places may be empty.
#[derive(Debug)]
pub struct Buffers<'a> {
    types: &'a [Option<TensorType>],
    addresses: &'a [*const u8],
    is_writable: bool,
}

impl<'a> Buffers<'a> {
    /// Each one's dtype and shape, or `None` if it is absent.
    pub fn types(&self) -> &'a [Option<TensorType>] {
        self.types
    }

    /// Where one starts, or null if it is absent.
    pub fn as_ptr(&self, index: usize) -> *mut u8 {
        // A gradient that is not wanted has an address, but no bytes there.
        let is_present = matches!(self.types.get(index), Some(Some(_)));
        if is_present { self.addresses[index].cast_mut() } else { std::ptr::null_mut() }
    }

    pub(crate) fn addresses(&self) -> &'a [*const u8] {
        self.addresses
    }

    /// The elements of one, if it is there and holds `T`.
    pub fn get<T: Element>(&self, index: usize) -> Option<&[T]> {
        // SAFETY: a plan's tensors are aligned, initialised, and changed by nothing else meanwhile.
        self.elements(index).map(|elements| unsafe { &*elements })
    }

    /// The same, for a result.
    pub fn get_mut<T: Element>(&mut self, index: usize) -> Option<&mut [T]> {
        // SAFETY: as above, and a result shares its memory with no other operand.
        self.elements(index).filter(|_| self.is_writable).map(|elements| unsafe { &mut *elements })
    }

    fn elements<T: Element>(&self, index: usize) -> Option<*mut [T]> {
        let TensorType { shape, .. } =
            self.types.get(index)?.as_ref().filter(|found| found.dtype == T::DTYPE)?;
        Some(std::ptr::slice_from_raw_parts_mut(self.as_ptr(index).cast(), shape.iter().product()))
    }

    /// Removes the first `count`.
    fn take(&mut self, count: usize) -> Self {
        let (types, addresses);
        (types, self.types) = self.types.split_at(count);
        (addresses, self.addresses) = self.addresses.split_at(count);
        Self { types, addresses, ..*self }
    }
}

/// A custom operator's forward or its backward.
#[derive(Clone, Debug)]
pub struct Custom {
    host: Arc<dyn CustomOperator>,
    /// How many the forward has.
    outputs: usize,
    /// For the backward, which inputs get gradients. It reads the inputs, then the outputs, and
    /// then the outputs' gradients.
    wanted: Option<Vec<bool>>,
}

impl Custom {
    pub fn new(host: Arc<dyn CustomOperator>, outputs: usize) -> Result<Self> {
        ensure!(outputs > 0, InvalidArgument, "it has no output");
        Ok(Self { host, outputs, wanted: None })
    }

    fn infer_forward(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let types = self.host.infer(&types_of(inputs), self.outputs)?;
        let (given, expected) = (types.len(), self.outputs);
        ensure!(
            given == expected,
            InvalidArgument,
            "its operator gave {given} shapes; expected {expected}"
        );
        Ok(types)
    }
}

fn types_of(operands: &Inputs) -> Vec<Option<TensorType>> {
    operands.0.iter().map(|operand| operand.map(|operand| operand.tensor_type())).collect()
}

impl Operator for Custom {
    fn halves(&self) -> Halves {
        Halves::Exact
    }

    fn can_fold(&self) -> bool {
        false
    }

    fn uses_threads(&self) -> bool {
        false
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let Some(wanted) = &self.wanted else { return self.infer_forward(inputs) };
        // A gradient that is not wanted is empty.
        let shape =
            |index: usize| if wanted[index] { inputs[index].shape().to_vec() } else { vec![0] };
        Ok((0..wanted.len())
            .map(|index| TensorType { dtype: DType::F32, shape: shape(index) })
            .collect())
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index])
    }

    fn placement(&self, _: &Inputs, _: &TensorType) -> Result<Placement> {
        Ok(Placement::Several(Vec::new()))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        let mut types = [types_of(site.inputs), types_of(site.outputs)].concat();
        for (gradient, &is_wanted) in
            types[site.inputs.0.len()..].iter_mut().zip(self.wanted.iter().flatten())
        {
            gradient.take_if(|_| !is_wanted);
        }
        Ok(Box::new(CustomKernel { operator: self.clone(), types }))
    }

    fn gradient(&self, backward: &mut Backward) -> Gradients {
        ensure!(self.host.has_backward(), Unsupported, "it has no gradient");
        let mut inputs = backward.inputs.to_vec();
        inputs.extend(backward.outputs.iter().copied().map(Some));
        for (index, &output) in backward.outputs.iter().enumerate() {
            let is_float = backward.builder.operand(output).dtype == DType::F32;
            inputs.push(is_float.then(|| backward.gradient(index)).transpose()?);
        }
        let operator = Self { wanted: Some(backward.wanted.to_vec()), ..self.clone() };
        let gradients = backward.builder.add("CustomGradient", Arc::new(operator), inputs)?;
        Ok(gradients.into_iter().map(Some).collect())
    }
}

struct CustomKernel {
    operator: Custom,
    /// Those of what it reads, and then of what it writes.
    types: Vec<Option<TensorType>>,
}

impl Kernel for CustomKernel {
    fn name(&self) -> &'static str {
        "custom"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        let (Custom { host, outputs, wanted }, (read, written)) =
            (&self.operator, self.types.split_at(io.inputs.len()));
        let mut read = Buffers { types: read, addresses: io.inputs, is_writable: false };
        let mut written = Buffers { types: written, addresses: io.outputs, is_writable: true };
        let Some(wanted) = wanted else { return host.forward(&read, &mut written) };
        let (inputs, outputs) = (read.take(wanted.len()), read.take(*outputs));
        host.backward(&Saved { inputs, outputs, output_gradients: read }, &mut written)
    }
}
