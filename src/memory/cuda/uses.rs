//! Which streams have used a buffer, so that the next one waits for as much as it must.

use std::sync::Arc;

use crate::device::cuda::{Event, Stream};
use crate::error::Result;

#[derive(Clone, Default)]
pub struct Uses {
    /// The stream of the last write, unless that was the host's.
    writer: Option<Stream>,
    /// A place after the last write. It is recorded only when another stream needs it.
    written: Option<Arc<Event>>,
    /// The other streams that have read since. They do not wait for one another.
    readers: Vec<Stream>,
}

impl Uses {
    pub fn written_on(stream: &Stream) -> Self {
        Self { writer: Some(stream.clone()), ..Self::default() }
    }

    pub fn read_on(&mut self, stream: &Stream) -> Result<()> {
        if self.streams().any(|known| known == stream) {
            return Ok(());
        }
        if let (None, Some(writer)) = (&self.written, &self.writer) {
            self.written = Some(Arc::new(writer.record()?));
        }
        self.written.iter().try_for_each(|event| stream.wait(event))?;
        self.readers.push(stream.clone());
        Ok(())
    }

    pub fn write_on(&mut self, stream: &Stream) -> Result<()> {
        self.precede(stream)?;
        *self = Self::written_on(stream);
        Ok(())
    }

    /// Takes what is queued on `stream` for a write, without keeping the stream.
    pub fn note_write_on(&mut self, stream: &Stream) -> Result<()> {
        self.precede(stream)?;
        *self = Self { written: Some(Arc::new(stream.record()?)), ..Self::default() };
        Ok(())
    }

    /// Has later work on `stream` wait for every use so far.
    pub fn precede(&self, stream: &Stream) -> Result<()> {
        self.streams().try_for_each(|other| stream.follow(other))?;
        self.foreign_write().map_or(Ok(()), |event| stream.wait(event))
    }

    /// Waits for every use so far.
    pub fn finish(&self) -> Result<()> {
        self.streams().try_for_each(Stream::synchronize)?;
        self.foreign_write().map_or(Ok(()), Event::synchronize)
    }

    pub fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.writer.iter().chain(&self.readers)
    }

    fn foreign_write(&self) -> Option<&Event> {
        self.written.as_deref().filter(|_| self.writer.is_none())
    }
}
