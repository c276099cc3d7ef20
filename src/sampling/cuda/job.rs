//! The kernels of one call, and the counts and faults that they leave on the GPU.

use crate::context::Context;
use crate::device::cuda::kernels::{IdSpan, SAMPLE_THREADS, Tally};
use crate::device::cuda::{DevicePtr, Gpu, Kernel, Launch, Params, Pinned, Stream};
use crate::error::{Error, Result};
use crate::fork::Lock;
use crate::memory::DeviceBuffer;

const THREADS: usize = SAMPLE_THREADS as usize;
/// As many as run at once. Each block of a scan reads a sum from every block before it.
const BLOCKS_PER_MULTIPROCESSOR: usize = 8;
const WORD: usize = size_of::<i64>();

#[derive(Clone, Copy, Debug)]
pub enum Count {
    Known(usize),
    /// The counter of a [`Job`] that a kernel writes it to.
    Counter(usize),
}

/// Some positions in a vector.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: Count,
    pub end: Count,
    /// A bound on how many they are.
    pub most: usize,
}

impl Span {
    pub fn of_length(length: usize) -> Self {
        Self { first: Count::Known(0), end: Count::Known(length), most: length }
    }
}

/// Makes the error for the index of a bad input.
type Explain<'a> = Box<dyn Fn(usize) -> Result<Error> + 'a>;

pub struct Job<'a> {
    pub context: &'a Context,
    pub stream: &'a Stream,
    /// The counters, and then the blocks' sums of the scan that is running.
    memory: DeviceBuffer,
    capacity: usize,
    used: usize,
    faults: Vec<(usize, Explain<'a>)>,
    /// The counters as of the last wait.
    values: Vec<u64>,
}

impl<'a> Job<'a> {
    /// A job with room for `capacity` counts and faults in all.
    pub fn new(context: &'a Context, capacity: usize) -> Result<Self> {
        let stream = context.stream()?;
        let memory = context.allocate_on_gpu((capacity + most_blocks(stream.gpu())) * WORD)?;
        // SAFETY: the counters are the start of the buffer.
        unsafe { stream.fill(memory.start(), 0, capacity * WORD) }?;
        let (faults, values) = (Vec::new(), Vec::new());
        Ok(Self { context, stream, memory, capacity, used: 0, faults, values })
    }

    /// A new count, and where a kernel writes it.
    pub fn counter(&mut self) -> (Count, DevicePtr) {
        assert!(self.used < self.capacity, "a job must have room for its counters");
        self.used += 1;
        (Count::Counter(self.used - 1), self.address(self.used - 1))
    }

    /// Where a kernel reports a bad input. Waiting then fails with the error from `explain`.
    pub fn fault(&mut self, explain: impl Fn(usize) -> Result<Error> + 'a) -> DevicePtr {
        self.faults.push((self.used, Box::new(explain)));
        self.counter().1
    }

    /// Passes the failure of `body` through `reword`, and so too the faults that it watches for.
    pub fn rewording<T>(
        &mut self,
        reword: impl Fn(Error) -> Error + Copy + 'a,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let first = self.faults.len();
        let result = body(self).map_err(reword);
        for (counter, explain) in self.faults.split_off(first) {
            self.faults.push((counter, Box::new(move |index| explain(index).map(reword))));
        }
        result
    }

    pub fn block_sums(&self) -> DevicePtr {
        self.address(self.capacity)
    }

    pub fn tally(&self, count: Count) -> Tally {
        match count {
            Count::Known(value) => Tally { at: DevicePtr::NULL, value: value as i64 },
            Count::Counter(index) => Tally { at: self.address(index), value: 0 },
        }
    }

    pub fn span(&self, span: Span) -> IdSpan {
        IdSpan { first: self.tally(span.first), end: self.tally(span.end) }
    }

    /// Queues a kernel for up to `most` items. It runs even for none, as it may have a count to
    /// write. The two kernels of a scan need the same `most`.
    ///
    /// # Safety
    /// As for [`Stream::launch`].
    pub unsafe fn run<P: Params>(&self, kernel: Kernel<P>, most: usize, params: &P) -> Result<()> {
        let blocks = most.div_ceil(THREADS).clamp(1, most_blocks(self.stream.gpu()));
        // SAFETY: the caller vouches for the kernel's memory.
        unsafe { self.stream.launch(kernel, Launch::new(blocks, THREADS), params) }
    }

    /// Waits for the kernels so far, and fails if they met bad input.
    pub fn wait(&mut self) -> Result<()> {
        let mirror = Mirror::take(self.stream.gpu(), self.used)?;
        // SAFETY: both hold that many counters, and the copy is done before the mirror is read.
        self.values = unsafe {
            self.stream.copy(mirror.address(), self.memory.start(), self.used * WORD)?;
            self.stream.synchronize()?;
            std::slice::from_raw_parts(mirror.as_ptr(), self.used).to_vec()
        };
        mirror.give_back();
        match self.faults.iter().find(|(counter, _)| self.values[*counter] != 0) {
            Some((counter, explain)) => Err(explain(!self.values[*counter] as usize)?),
            None => Ok(()),
        }
    }

    /// A count that was written before the last wait.
    pub fn value(&self, count: Count) -> usize {
        match count {
            Count::Known(value) => value,
            Count::Counter(index) => self.values[index] as usize,
        }
    }

    fn address(&self, index: usize) -> DevicePtr {
        self.memory.start().plus(index * WORD)
    }
}

fn most_blocks(gpu: &Gpu) -> usize {
    BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors
}

/// A few words of pinned memory. Pinning is slow, so the process keeps those that are given back.
pub struct Mirror {
    memory: Pinned,
    words: usize,
}

static SPARE_MIRRORS: Lock<Vec<Mirror>> = Lock::new(Vec::new());

impl Mirror {
    pub fn take(gpu: &'static Gpu, words: usize) -> Result<Self> {
        /// The driver pins whole pages.
        const LEAST_WORDS: usize = 4096 / WORD;
        if let Some(spare) = SPARE_MIRRORS.with(Vec::pop).filter(|spare| spare.words >= words) {
            return Ok(spare);
        }
        let words = words.max(LEAST_WORDS);
        Ok(Self { memory: Pinned::allocate(gpu, words * WORD)?, words })
    }

    pub fn as_ptr(&self) -> *mut u64 {
        self.memory.as_ptr().cast()
    }

    /// Every GPU finds memory that the driver allocated at the host's own address.
    pub fn address(&self) -> DevicePtr {
        DevicePtr::of_host(self.memory.as_ptr())
    }

    /// No queued work may still use it.
    pub fn give_back(self) {
        SPARE_MIRRORS.with(|spare| spare.push(self));
    }
}
