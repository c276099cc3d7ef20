//! NumPy's file of one array.

mod header;

#[cfg(test)]
mod tests;

use std::path::Path;

pub(super) use self::header::Header;
use super::contents::{Contents, Stored, parse_file};
use super::signature::Format;
use super::{Access, output};
use crate::context::Context;
use crate::error::Result;
use crate::log::log;
use crate::tensor::{Layout, Tensor, element_count};

/// Reads an npy file of version 1, 2 or 3. An array in Fortran order keeps it, as strides.
///
/// A big-endian array has to be converted, so even [`Access::Map`] copies it, with a warning in
/// the log.
pub fn load(context: &Context, path: &Path, access: Access) -> Result<Tensor> {
    context.ensure_cpu()?;
    parse_file(path, Format::Npy, access, |contents: &Contents| {
        let (header, data) = Header::parse(contents.bytes())?;
        let stored = Stored { dtype: header.dtype, layout: layout(&header)?, data };
        if !header.big_endian {
            return contents.tensor(context, stored, access);
        }
        if access == Access::Map {
            log!(Warning, "{} is big-endian, so it is copied and not mapped", path.display());
        }
        let size = header.dtype.size();
        contents.copy(context, stored, |run| run.chunks_exact_mut(size).for_each(<[u8]>::reverse))
    })
}

/// Writes a tensor of any strides in row-major order. The format has no bfloat16.
pub fn save(path: &Path, tensor: &Tensor) -> Result<()> {
    let header = header::encode(tensor.dtype(), tensor.shape());
    output::save(path, &header.map_err(|error| error.about(path.display()))?, &[tensor])
}

fn layout(header: &Header) -> Result<Layout> {
    element_count(&header.shape)?;
    let mut order = Vec::from_iter(0..header.shape.len());
    if header.fortran_order {
        order.reverse();
    }
    Ok(Layout::dense(&header.shape, &order))
}
