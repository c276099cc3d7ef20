//! A model's tensors, in each of the ways that ONNX stores them.

use bytemuck::Pod;

use super::external::ExternalFiles;
use super::proto;
use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::formats::contents::{Contents, Stored, new_tensor};
use crate::tensor::{DType, Layout, Tensor, checked_shape};

pub struct TensorReader<'a> {
    pub context: &'a Context,
    /// What the messages were decoded from.
    pub model: &'a Contents,
    /// Absent if the model came from memory, and so has no folder.
    pub external: Option<ExternalFiles<'a>>,
}

impl TensorReader<'_> {
    pub fn read(&mut self, source: &proto::Tensor) -> Result<Tensor> {
        let dtype = dtype(source.data_type)?;
        let layout = Layout::row_major(&checked_shape(&source.dims)?);
        if source.is_external {
            let Some(files) = &mut self.external else {
                bail!(Unsupported, "its data is in an external file; load the model by its path");
            };
            return files.read(&source.external_data, dtype, layout);
        }
        if !source.raw_data.is_empty() {
            return self.model.view(Stored { dtype, layout, data: &source.raw_data });
        }
        match dtype {
            DType::F32 => self.narrow(&source.float_data, dtype, layout),
            DType::F64 => self.narrow(&source.double_data, dtype, layout),
            DType::I64 => self.narrow(&source.int64_data, dtype, layout),
            DType::U32 | DType::U64 => self.narrow(&source.uint64_data, dtype, layout),
            // The 16-bit floats are there too, as their bits.
            _ => self.narrow(&source.int32_data, dtype, layout),
        }
    }

    /// A tensor whose elements are the low bytes of `values`.
    fn narrow<T: Pod>(&self, values: &[T], dtype: DType, layout: Layout) -> Result<Tensor> {
        let (needed, found) = (layout.count(), values.len());
        ensure!(
            found == needed,
            InvalidData,
            "{dtype} {:?} has {needed} elements, but {found} are stored",
            layout.shape
        );
        new_tensor(self.context, dtype, layout, |bytes| {
            if dtype.size() == size_of::<T>() {
                return bytes.copy_from_slice(bytemuck::cast_slice(values));
            }
            for (element, value) in bytes.chunks_exact_mut(dtype.size()).zip(values) {
                element.copy_from_slice(&bytemuck::bytes_of(value)[..element.len()]);
            }
        })
    }
}

pub fn dtype(code: i32) -> Result<DType> {
    ensure!(code > 0, InvalidData, "it has no dtype");
    DType::from_onnx(code.into())
}
