//! The bytes of a file, and tensors made from them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::Access;
use super::signature::Format;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::log::log;
use crate::memory::{Buffer, MappedFile};
use crate::tensor::{DType, Layout, Owner, RawParts, Tensor};

/// Bytes copied out of a mapped file before their pages are let go, so that a large file is never
/// resident beside its copy.
const COPY_STEP: usize = 8 << 20;

/// A whole file: mapped where that is allowed and possible, and else read.
pub struct Contents {
    bytes: Bytes,
    owner: Owner,
}

/// Elements that lie without gaps somewhere in a [`Contents`].
pub struct Stored<'a> {
    pub dtype: DType,
    pub layout: Layout,
    pub data: &'a [u8],
}

/// Opens a file and gives it to `parse`, whose errors then name the file.
pub fn parse_file<T>(
    path: &Path,
    format: Format,
    access: Access,
    parse: impl FnOnce(&Contents) -> Result<T>,
) -> Result<T> {
    let parsed = Contents::open(path, access).and_then(|contents| {
        let value = contents.parse(format, parse)?;
        if access == Access::Map && contents.mapping().is_none() {
            log!(Warning, "{} cannot be mapped, so it was read into memory", path.display());
        }
        Ok(value)
    });
    parsed.map_err(|error| error.about(path.display()))
}

impl Contents {
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let mut file = open_file(path)?;
        if access != Access::Read
            && let Ok(mapping) = MappedFile::new(&file)
        {
            let mapping = Arc::new(mapping);
            let bytes = Bytes::from_owner(Backing::Mapped(mapping.clone()));
            return Ok(Self { bytes, owner: mapping });
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(unreadable)?;
        Ok(Self::in_memory(bytes.into()))
    }

    pub fn copy_of(context: &Context, bytes: &[u8]) -> Result<Self> {
        let mut buffer = context.allocate(bytes.len())?;
        buffer.as_mut_slice().copy_from_slice(bytes);
        Ok(Self::in_memory(Bytes::from_owner(Backing::Copied(buffer))))
    }

    fn in_memory(bytes: Bytes) -> Self {
        Self { owner: Arc::new(bytes.clone()), bytes }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Runs `parse`. If that finds fault with bytes that are of another format, says which.
    pub fn parse<T>(&self, format: Format, parse: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let parsed = parse(self).map_err(|error| match error.kind() {
            // An impossible shape or name came from the file, and not from the caller.
            ErrorKind::InvalidData | ErrorKind::InvalidArgument => match Format::of(&self.bytes) {
                Some(found) if found != format => {
                    error!(InvalidData, "it is {found}; expected {format}")
                }
                _ => error!(InvalidData, "{error}"),
            },
            _ => error,
        });
        // The kernel maps many pages around each one that is read.
        self.evict(&self.bytes);
        parsed
    }

    /// A tensor of the stored elements: a copy for [`Access::Copy`], and else a view.
    pub fn tensor(&self, context: &Context, stored: Stored<'_>, access: Access) -> Result<Tensor> {
        match access {
            Access::Copy => self.copy(context, stored, |_| ()),
            Access::Read | Access::Map => self.view(stored),
        }
    }

    /// A read-only tensor that keeps these contents alive.
    pub fn view(&self, stored: Stored<'_>) -> Result<Tensor> {
        stored.check_size()?;
        let Stored { dtype, layout, data } = stored;
        let (whole, part) = (self.bytes.as_ptr_range(), data.as_ptr_range());
        let inside = whole.start <= part.start && part.end <= whole.end;
        assert!(inside || data.is_empty(), "a view must lie within its file");
        let parts = RawParts {
            data: if data.is_empty() { std::ptr::null_mut() } else { data.as_ptr().cast_mut() },
            dtype,
            shape: &layout.shape,
            strides: Some(&layout.strides),
            read_only: true,
        };
        // SAFETY: the elements fill `data`, which is part of what `owner` keeps alive.
        unsafe { Tensor::from_raw_parts(parts, self.owner.clone()) }
    }

    /// A new tensor in the same layout, after `convert` has seen each run of whole elements.
    pub fn copy(
        &self,
        context: &Context,
        stored: Stored<'_>,
        convert: impl Fn(&mut [u8]),
    ) -> Result<Tensor> {
        stored.check_size()?;
        new_tensor(context, stored.dtype, stored.layout, |bytes| {
            for (target, source) in bytes.chunks_mut(COPY_STEP).zip(stored.data.chunks(COPY_STEP)) {
                target.copy_from_slice(source);
                convert(target);
                self.evict(source);
            }
        })
    }

    fn mapping(&self) -> Option<&MappedFile> {
        self.owner.downcast_ref()
    }

    fn evict(&self, part: &[u8]) {
        if let Some(mapping) = self.mapping() {
            let part = part.as_ptr_range();
            mapping.evict(part.start.addr()..part.end.addr());
        }
    }
}

impl Stored<'_> {
    fn check_size(&self) -> Result<()> {
        let Self { dtype, layout, data } = self;
        let (needed, found) = (layout.count() * dtype.size(), data.len());
        let fault = if found < needed { "truncated" } else { "too long" };
        ensure!(
            found == needed,
            InvalidData,
            "the data is {fault}: {dtype} {:?} takes {needed} bytes, but there are {found}",
            layout.shape
        );
        Ok(())
    }
}

/// Allocates a tensor in a layout without gaps, and has `fill` write its bytes.
pub fn new_tensor(
    context: &Context,
    dtype: DType,
    layout: Layout,
    fill: impl FnOnce(&mut [u8]),
) -> Result<Tensor> {
    let tensor = Tensor::zeros_in(context, dtype, layout)?;
    let size = tensor.element_count() * dtype.size();
    // SAFETY: the tensor is new, and its buffer holds `size` initialised bytes.
    fill(unsafe { std::slice::from_raw_parts_mut(tensor.as_ptr(), size) });
    Ok(tensor)
}

/// Opens a file or a pipe.
pub fn open_file(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(unreadable)?;
    let file_type = file.metadata().map_err(unreadable)?.file_type();
    ensure!(!file_type.is_dir(), Io, "it is a folder; expected a file");
    // Reading a device might never end.
    ensure!(file_type.is_file() || file_type.is_fifo(), Io, "it is a device; expected a file");
    Ok(file)
}

pub fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::OutOfMemory => error!(OutOfMemory, "cannot read it: {cause}"),
        _ => error!(Io, "cannot read it: {cause}"),
    }
}

/// Memory that `Bytes` can share.
enum Backing {
    Mapped(Arc<MappedFile>),
    Copied(Buffer),
}

impl AsRef<[u8]> for Backing {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => MappedFile::as_ref(mapping),
            Self::Copied(buffer) => buffer.as_slice(),
        }
    }
}
