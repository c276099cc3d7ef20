//! All that a plan depends on.

use std::fmt;

use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, error};
use crate::graph::Content;
use crate::memory::copy_of;
use crate::ops::TensorType;
use crate::tensor::{DType, Tensor};

/// The types of some inputs, and the values of those that decide shapes.
#[derive(Debug, Default)]
pub struct Signature {
    /// Those from `count` on are kept only for their memory.
    entries: Vec<Entry>,
    count: usize,
}

#[derive(Debug, PartialEq)]
struct Entry {
    tensor_type: TensorType,
    is_deciding: bool,
    bytes: Vec<u8>,
}

impl Entry {
    fn new(tensor_type: TensorType) -> Self {
        Self { tensor_type, is_deciding: false, bytes: Vec::new() }
    }
}

impl Signature {
    pub fn of_types(types: &[TensorType]) -> Self {
        Self { entries: types.iter().cloned().map(Entry::new).collect(), count: types.len() }
    }

    /// Makes it that of some contiguous tensors, in the memory that it already has.
    pub fn set<'a>(
        &mut self,
        inputs: impl Iterator<Item = &'a Tensor>,
        is_deciding: &[bool],
    ) -> Result<()> {
        self.count = is_deciding.len();
        let blank = || Entry::new(TensorType { dtype: DType::F32, shape: Vec::new() });
        self.entries.resize_with(self.count.max(self.entries.len()), blank);
        for ((entry, input), &is_deciding) in self.entries.iter_mut().zip(inputs).zip(is_deciding) {
            (entry.tensor_type.dtype, entry.is_deciding) = (input.dtype(), is_deciding);
            input.shape().clone_into(&mut entry.tensor_type.shape);
            let is_remote = is_deciding && input.device() != Device::CPU;
            let input = if is_remote { &input.copy(&Context::shared()?)? } else { input };
            let bytes = if is_deciding { input.as_bytes().expect("it is contiguous") } else { &[] };
            entry.bytes.clear();
            (entry.bytes.try_reserve(bytes.len()))
                .map_err(|_| error!(OutOfMemory, "cannot copy {}", entry.tensor_type))?;
            entry.bytes.extend_from_slice(bytes);
        }
        Ok(())
    }

    /// A copy without the spare entries.
    pub fn compact(&self) -> Result<Self> {
        let copy = |Entry { tensor_type, is_deciding, bytes }: &Entry| {
            let bytes = copy_of(bytes).map_err(|error| error.about(tensor_type))?;
            Ok(Entry { tensor_type: tensor_type.clone(), is_deciding: *is_deciding, bytes })
        };
        let entries = self.entries().iter().map(copy).collect::<Result<_>>()?;
        Ok(Self { entries, count: self.count })
    }

    pub fn types(&self) -> impl Iterator<Item = &TensorType> + Clone {
        self.entries().iter().map(|entry| &entry.tensor_type)
    }

    /// Changes the size of the first axis, which every input must have.
    pub fn set_rows(&mut self, rows: usize) {
        self.entries[..self.count].iter_mut().for_each(|entry| entry.tensor_type.shape[0] = rows);
    }

    /// What a program may take for granted of each input.
    pub fn contents(&self, context: &Context) -> Result<Vec<Content>> {
        let content = |Entry { tensor_type, is_deciding, bytes }: &Entry| {
            if !is_deciding {
                return Ok(Content::typed(tensor_type));
            }
            let tensor = Tensor::zeros(context, tensor_type.dtype, &tensor_type.shape)?;
            // SAFETY: the tensor is new, and of the type that these bytes came from.
            unsafe { tensor.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            Ok(Content::Constant(tensor))
        };
        self.entries().iter().map(content).collect()
    }

    fn entries(&self) -> &[Entry] {
        &self.entries[..self.count]
    }
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        self.entries() == other.entries()
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", Vec::from_iter(self.types().map(TensorType::to_string)).join(", "))
    }
}
