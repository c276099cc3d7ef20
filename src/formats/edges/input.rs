//! A file's bytes as a stream, decompressed if need be, with a count of how many have been read.

use std::io::{self, Cursor, Read};
use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;

use super::{Progress, Watcher};
use crate::error::{Error, Result, ensure, error};
use crate::formats::contents::{open_file, unreadable};
use crate::formats::signature::GZIP_MAGIC;

/// How much is read at a time. Tests use little, so that small files have many seams.
pub const BLOCK_BYTES: usize = if cfg!(test) { 1 << 12 } else { 4 << 20 };

pub struct Stream(Box<dyn Read + Send>);

impl Stream {
    pub fn new(reader: impl Read + Send + 'static) -> Self {
        Self(Box::new(reader))
    }

    /// Adds a block to `buffer`, and says whether that was the last.
    pub fn append_block(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        buffer.try_reserve_exact(BLOCK_BYTES).map_err(|cause| unreadable(cause.into()))?;
        let count = self.0.by_ref().take(BLOCK_BYTES as u64).read_to_end(buffer);
        Ok(count.map_err(failed_read)? < BLOCK_BYTES)
    }
}

/// What the system did not cause, the decompressor did.
fn failed_read(cause: io::Error) -> Error {
    match cause.raw_os_error().is_some() || cause.kind() == io::ErrorKind::OutOfMemory {
        true => unreadable(cause),
        false => error!(InvalidData, "its gzip data is truncated or damaged: {cause}"),
    }
}

/// Tells the caller how far the stream has come.
pub struct Meter<'a> {
    bytes_read: Arc<AtomicU64>,
    total_bytes: Option<u64>,
    watcher: Watcher<'a>,
}

impl Meter<'_> {
    pub fn report(&mut self, has_ended: bool) -> Result<()> {
        let bytes_read = self.bytes_read.load(Ordering::Relaxed);
        // Reading runs ahead of parsing, and only the last report may say that all is done.
        let progress = match (has_ended, self.total_bytes) {
            (true, _) => Progress { bytes_read, total_bytes: Some(bytes_read) },
            (false, total_bytes) => {
                let most = total_bytes.map_or(u64::MAX, |total| total - 1);
                Progress { bytes_read: bytes_read.min(most), total_bytes }
            }
        };
        ensure!((self.watcher)(progress).is_continue(), Cancelled, "the caller stopped the read");
        Ok(())
    }
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// An open file, whose first block has been read so that its format can be told.
pub struct Input<'a> {
    head: Vec<u8>,
    rest: Stream,
    meter: Meter<'a>,
}

impl<'a> Input<'a> {
    pub fn open(path: &Path, watcher: Watcher<'a>) -> Result<Self> {
        let file = open_file(path)?;
        let total_bytes = Some(file.metadata().map_err(unreadable)?.len()).filter(|&size| size > 0);
        let bytes_read = Arc::new(AtomicU64::new(0));
        let mut rest = Stream::new(Counted(file, bytes_read.clone()));
        let mut head = Vec::new();
        rest.append_block(&mut head)?;
        if head.starts_with(GZIP_MAGIC) {
            rest =
                Stream::new(MultiGzDecoder::new(Cursor::new(mem::take(&mut head)).chain(rest.0)));
            rest.append_block(&mut head)?;
        }
        Ok(Self { head, rest, meter: Meter { bytes_read, total_bytes, watcher } })
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// Everything after the first `skipped` bytes of the head.
    pub fn into_reader(self, skipped: usize) -> (impl Read + Send + 'static, Meter<'a>) {
        let mut head = Cursor::new(self.head);
        head.set_position(skipped as u64);
        (head.chain(self.rest.0), self.meter)
    }
}
