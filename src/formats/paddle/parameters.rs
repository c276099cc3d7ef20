//! Reads a `.pdiparams` file. It has no names: its tensors are the model's, sorted by name.

use prost::Message;

use super::program::{self, Program};
use super::proto;
use crate::error::{Result, ensure, error};
use crate::formats::contents::{Contents, Stored};
use crate::formats::footprint;
use crate::graph::{Graph, ValueInfo};
use crate::sort;
use crate::tensor::{Layout, checked_shape};

pub fn add_to(graph: &mut Graph, program: &Program, file: &Contents) -> Result<()> {
    let mut names = Vec::from_iter(&program.parameters);
    sort::ascending(&mut names);
    names.dedup();
    let (mut records, count) = (Records(file.bytes()), names.len());
    for (index, name) in names.into_iter().enumerate() {
        ensure!(
            !records.0.is_empty(),
            InvalidData,
            "it is truncated or for another model: it has {index} of the model's {count} parameters"
        );
        let stored = records.next(program.variable(name)?);
        let tensor = stored.and_then(|stored| file.view(stored));
        graph.add_constant(name, tensor.map_err(|e| e.about(format!("parameter {name:?}")))?)?;
    }
    ensure!(
        records.0.is_empty(),
        InvalidData,
        "it is for another model: {} bytes follow the model's {count} parameters",
        records.0.len()
    );
    Ok(())
}

/// What is left of the file.
struct Records<'a>(&'a [u8]);

impl<'a> Records<'a> {
    fn next(&mut self, declared: &ValueInfo) -> Result<Stored<'a>> {
        self.version()?;
        // The lengths of sequences, which weights have no use for.
        for _ in 0..self.integer(8)? {
            let size = self.integer(8)?;
            self.take(size)?;
        }
        self.version()?;
        let size = self.integer(4)?;
        let header = self.take(size)?;
        footprint::check_message(header, &proto::TENSOR)?;
        let header = proto::Tensor::decode(header)
            .map_err(|cause| error!(InvalidData, "its header is damaged: {cause}"))?;
        let dtype = program::dtype_of_code(header.dtype).ok_or_else(|| {
            error!(Unsupported, "its dtype is Paddle's type {}, which Tenon lacks", header.dtype)
        })?;
        let layout = Layout::row_major(&checked_shape(&header.dims)?);
        let found = ValueInfo::fixed(&declared.name, dtype, &layout.shape);
        ensure!(
            fits(&found, declared),
            InvalidData,
            "it is {found}, but the model expects {declared}; the file may be for another model"
        );
        let data = self.take(layout.count().saturating_mul(dtype.size()))?;
        Ok(Stored { dtype, layout, data })
    }

    fn version(&mut self) -> Result<()> {
        let version = self.integer(4)?;
        ensure!(
            version == 0,
            InvalidData,
            "the file is damaged, or holds no Paddle parameters: version {version}; expected 0"
        );
        Ok(())
    }

    /// A little-endian one of that many bytes.
    fn integer(&mut self, size: usize) -> Result<usize> {
        Ok(self.take(size)?.iter().rev().fold(0, |high, &byte| high << 8 | usize::from(byte)))
    }

    fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        let left = self.0.len();
        self.0.split_off(..size).ok_or_else(|| {
            error!(InvalidData, "the file is truncated: {size} bytes are needed, and {left} left")
        })
    }
}

fn fits(found: &ValueInfo, declared: &ValueInfo) -> bool {
    let shapes = found.shape.iter().zip(&declared.shape);
    found.dtype == declared.dtype
        && shapes.into_iter().all(|(found, declared)| {
            let agree =
                |(found, declared): (_, &Option<_>)| declared.is_none() || found == declared;
            found.len() == declared.len() && found.iter().zip(declared).all(agree)
        })
}
