//! A message's bytes: a description, and then each tensor's elements on a cache line of their own.
//!
//! The description is three counts and then what they count: the words of the layouts, the bytes
//! of the names, and the bytes of the metadata. Every string ends with a NUL.

use std::{iter, slice};

use crate::error::{ErrorKind, Result, bail, ensure, error};
use crate::memory::{ALIGNMENT, copy_of};
use crate::sort;
use crate::tensor::{
    DType, Layout, MAX_RANK, Owner, RawParts, StridedCopy, Tensor, TensorMap, element_count,
};

type Counts = [usize; 3];
const WORD: usize = size_of::<i64>();

/// Row-major tensors, described without a handle for each.
#[derive(Clone, Copy, Debug)]
pub struct Packed<'a> {
    /// For each tensor in turn: its address, its dtype, its rank and its sizes.
    pub layouts: &'a [i64],
    /// The name of each, with a NUL after it.
    pub names: &'a [u8],
}

/// One tensor's part of the layouts.
struct Entry<'a> {
    position: usize,
    dtype: DType,
    shape: &'a [usize],
    size: usize,
}

impl<'a> Entry<'a> {
    fn split_off(words: &mut &'a [i64]) -> Result<Self> {
        let &[position, dtype, rank, ref rest @ ..] = *words else {
            bail!(InvalidArgument, "the layouts end in the middle of it");
        };
        let dtype = DType::from_code(dtype).ok_or_else(|| {
            error!(InvalidArgument, "its dtype is {dtype}; expected a TENON_DTYPE")
        })?;
        let most = rest.len().min(MAX_RANK) as i64;
        ensure!(
            (0..=most).contains(&rank),
            InvalidArgument,
            "its rank is {rank}; expected 0 to {most}"
        );
        let (sizes, rest) = rest.split_at(rank as usize);
        ensure!(
            sizes.iter().all(|&size| size >= 0),
            InvalidArgument,
            "shape {sizes:?} has a negative size"
        );
        let shape = bytemuck::cast_slice(sizes);
        *words = rest;
        Ok(Self {
            position: position as usize,
            dtype,
            shape,
            size: element_count(shape)? * dtype.size(),
        })
    }
}

impl<'a> Packed<'a> {
    /// Checks the description, and gives each tensor's name and entry to `visit`.
    fn for_each(self, mut visit: impl FnMut(&'a str, Entry<'a>) -> Result<()>) -> Result<()> {
        let mut layouts = self.layouts;
        for name in strings(self.names, "names")? {
            let visited = Entry::split_off(&mut layouts).and_then(|entry| visit(name, entry));
            visited.map_err(|error| error.about(format_args!("tensor {name:?}")))?;
        }
        ensure!(layouts.is_empty(), InvalidArgument, "there are more layouts than names");
        Ok(())
    }
}

fn strings<'a>(bytes: &'a [u8], what: &str) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.is_empty() || text.ends_with('\0'));
    let text = text.ok_or_else(|| {
        error!(InvalidArgument, "the {what} are not UTF-8 strings that each end with a NUL")
    })?;
    Ok(text.split_terminator('\0'))
}

fn push_string(bytes: &mut Vec<u8>, text: &str) -> Result<()> {
    ensure!(!text.contains('\0'), InvalidArgument, "{text:?} has a NUL in it; expected none");
    bytes.extend(text.bytes().chain(iter::once(0)));
    Ok(())
}

/// A message that is ready to be copied in.
#[derive(Default)]
pub struct Outgoing<'a> {
    /// Here and in the queue, a position counts from the end of the padded description.
    layouts: Vec<i64>,
    names: Vec<u8>,
    metadata: Vec<u8>,
    sources: Vec<(usize, Source<'a>)>,
    data_size: usize,
}

enum Source<'a> {
    Bytes(&'a [u8]),
    Strided(&'a Tensor),
}

impl<'a> Outgoing<'a> {
    pub fn of_map(tensors: &'a TensorMap) -> Result<Self> {
        tensors.ensure_on_host()?;
        let mut message = Self::default();
        for (name, tensor) in tensors.iter() {
            push_string(&mut message.names, name)?;
            let source = tensor.as_bytes().map_or(Source::Strided(tensor), Source::Bytes);
            message.push(tensor.dtype(), tensor.shape(), source);
        }
        for text in tensors.metadata().iter().flat_map(|(key, value)| [key, value]) {
            push_string(&mut message.metadata, text)?;
        }
        Ok(message)
    }

    /// # Safety
    /// Each address that is not 0 must have its tensor's elements, for as long as this lives.
    pub unsafe fn of_packed(packed: Packed<'a>) -> Result<Self> {
        let mut message = Self { names: copy_of(packed.names)?, ..Self::default() };
        let mut names = Vec::new();
        packed.for_each(|name, Entry { position, dtype, shape, size }| {
            ensure!(position != 0 || size == 0, InvalidArgument, "its address is NULL");
            let first = std::ptr::with_exposed_provenance(position.max(1));
            // SAFETY: the caller vouches for the address, and the size is within a tensor's limit.
            message.push(
                dtype,
                shape,
                Source::Bytes(unsafe { slice::from_raw_parts(first, size) }),
            );
            names.push(name);
            Ok(())
        })?;
        sort::ascending(&mut names);
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!(InvalidArgument, "two tensors are named {:?}", pair[0]);
        }
        Ok(message)
    }

    fn push(&mut self, dtype: DType, shape: &[usize], source: Source<'a>) {
        let size = shape.iter().product::<usize>() * dtype.size();
        self.layouts.extend([self.data_size as i64, dtype as i64, shape.len() as i64]);
        self.layouts.extend(shape.iter().map(|&size| size as i64));
        self.sources.push((self.data_size, source));
        self.data_size = self.data_size.saturating_add(size.next_multiple_of(ALIGNMENT));
    }

    fn counts(&self) -> Counts {
        [self.layouts.len(), self.names.len(), self.metadata.len()]
    }

    /// The bytes that it takes in a queue, which is a multiple of [`ALIGNMENT`].
    pub fn size(&self) -> usize {
        description_size(self.counts()).saturating_add(self.data_size)
    }

    /// # Safety
    /// `target` must be writable for [`Self::size`] bytes, none of which is part of a source.
    pub unsafe fn write_to(&self, target: *mut u8) {
        let counts = self.counts();
        let words = [bytemuck::cast_slice(&counts), bytemuck::cast_slice(&self.layouts)];
        let mut next = target;
        // SAFETY: `size` counts the description and the elements at each position.
        unsafe {
            for part in words.into_iter().chain([&self.names[..], &self.metadata[..]]) {
                next.copy_from_nonoverlapping(part.as_ptr(), part.len());
                next = next.add(part.len());
            }
            let data = target.add(description_size(counts));
            self.sources.iter().for_each(|(position, source)| source.copy_to(data.add(*position)));
        }
    }
}

impl Source<'_> {
    /// # Safety
    /// `target` must have room for the elements, apart from where they are now.
    unsafe fn copy_to(&self, target: *mut u8) {
        match self {
            // SAFETY: the caller vouches for the target.
            Self::Bytes(bytes) => unsafe {
                target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            },
            Self::Strided(tensor) => {
                let row_major = Layout::row_major(tensor.shape());
                let copy = StridedCopy::new(tensor.dtype(), &row_major, tensor.layout());
                // SAFETY: as above, and a tensor is valid for its layout.
                unsafe { copy.run_here(target, tensor.as_ptr()) };
            }
        }
    }
}

/// With its padding. Counts that are too large give more than any message has.
fn description_size([words, names, metadata]: Counts) -> usize {
    let parts = [size_of::<Counts>(), words.saturating_mul(WORD), names, metadata];
    let size = parts.into_iter().fold(0, usize::saturating_add);
    size.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)
}

/// A message that has been received. Its description is a checked, private copy.
pub struct Incoming {
    layouts: Vec<i64>,
    text: Vec<u8>,
    names_bytes: usize,
    owner: Owner,
}

impl Incoming {
    /// # Safety
    /// `start` must be aligned, and have `size` bytes that are writable while `owner` lives.
    pub unsafe fn read(start: *mut u8, size: usize, owner: Owner) -> Result<Self> {
        // SAFETY: the caller vouches for the bytes, and nothing else refers to them yet.
        let message = Self::parse(unsafe { slice::from_raw_parts(start, size) }, start, owner);
        message.map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => error.about("a message's description"),
            _ => error!(InvalidData, "a damaged message was dropped: {error}"),
        })
    }

    fn parse(bytes: &[u8], start: *mut u8, owner: Owner) -> Result<Self> {
        let counts = bytes.get(..size_of::<Counts>()).map(bytemuck::pod_read_unaligned::<Counts>);
        let counts = counts.filter(|&counts| description_size(counts) <= bytes.len());
        let Some(counts @ [words, names_bytes, metadata_size]) = counts else {
            bail!(InvalidData, "its description runs past its {} bytes", bytes.len());
        };
        let (layouts, text) = bytes[size_of::<Counts>()..].split_at(words * WORD);
        let stored: Vec<i64> = copy_of(bytemuck::cast_slice(layouts))?;
        let text = copy_of(&text[..names_bytes + metadata_size])?;
        let count = strings(&text[names_bytes..], "metadata")?.count();
        ensure!(count.is_multiple_of(2), InvalidData, "a metadata key has no value");

        let (data_offset, mut layouts) = (description_size(counts), copy_of(&stored)?);
        let (mut word, mut end) = (0, 0);
        Packed { layouts: &stored, names: &text[..names_bytes] }.for_each(|_, entry| {
            ensure!(entry.position == end, InvalidData, "it is not where the one before it ends");
            end += entry.size.next_multiple_of(ALIGNMENT);
            ensure!(end <= bytes.len() - data_offset, InvalidData, "it runs past the end");
            layouts[word] = (start.expose_provenance() + data_offset + entry.position) as i64;
            word += 3 + entry.shape.len();
            Ok(())
        })?;
        Ok(Self { layouts, text, names_bytes, owner })
    }

    /// The tensors, whose addresses ascend and are valid while this lives.
    pub fn packed(&self) -> Packed<'_> {
        Packed { layouts: &self.layouts, names: &self.text[..self.names_bytes] }
    }

    pub fn to_map(&self) -> Result<TensorMap> {
        let mut tensors = TensorMap::new();
        self.packed().for_each(|name, Entry { position, dtype, shape, .. }| {
            let data = std::ptr::with_exposed_provenance_mut(position);
            let parts = RawParts { data, dtype, shape, strides: None, read_only: false };
            // SAFETY: `parse` found the elements to be within what `owner` keeps alive.
            tensors.insert(name, unsafe { Tensor::from_raw_parts(parts, self.owner.clone()) }?);
            Ok(())
        })?;
        let mut metadata = strings(&self.text[self.names_bytes..], "metadata")?;
        while let (Some(key), Some(value)) = (metadata.next(), metadata.next()) {
            tensors.metadata_mut().insert(key.to_owned(), value.to_owned());
        }
        Ok(tensors)
    }
}
