//! Counter-based random numbers: SplitMix64, started afresh for each place in a result.
//!
//! It needs only 64-bit integer arithmetic, so any device can make the same numbers.

use crate::error::Result;
use crate::fork::Lock;

/// The odd number nearest to 2^64 over the golden ratio.
const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function, a bijection in which each bit of the input flips half the bits.
#[inline(always)]
fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// Names a tree of independent streams.
#[derive(Clone, Copy, Debug, Default)]
pub struct Key(u64);

impl Key {
    #[inline(always)]
    pub fn child(self, index: usize) -> Self {
        Self(mix(self.0.wrapping_add(GAMMA.wrapping_mul((index as u64).wrapping_add(1)))))
    }

    /// For a GPU's kernel, which goes on from here.
    pub fn bits(self) -> u64 {
        self.0
    }

    /// Its numbers are those that name the children, so use a key for one or the other.
    #[inline(always)]
    pub fn stream(self) -> Stream {
        Stream(self.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stream(u64);

impl Stream {
    /// The stream as it is after `count` numbers.
    pub fn skip(self, count: usize) -> Self {
        Self(self.0.wrapping_add(GAMMA.wrapping_mul(count as u64)))
    }

    /// A number below `count`. No value's probability is off by more than 2^-64.
    #[inline(always)]
    pub fn below(&mut self, count: u64) -> u64 {
        self.0 = self.0.wrapping_add(GAMMA);
        ((u128::from(mix(self.0)) * u128::from(count)) >> 64) as u64
    }

    /// The same number, by multiplications that vectors have.
    #[inline(always)]
    pub fn below_narrow(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_add(GAMMA);
        let (bits, count) = (mix(self.0), u64::from(count));
        ((bits >> 32) * count + ((u64::from(bits as u32) * count) >> 32)) >> 32
    }
}

/// A seed, and how many calls have used it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    seed: u64,
    call: usize,
}

impl Ticket {
    /// The key of the call that is `later` calls after this one.
    pub fn key(self, later: usize) -> Key {
        Key(mix(self.seed)).child(self.call.wrapping_add(later))
    }
}

/// Gives each call of a sampler a key of its own.
#[derive(Debug)]
pub struct Generator(Lock<Ticket>);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(Lock::new(Ticket { seed, call: 0 }))
    }

    pub fn set_seed(&self, seed: u64) {
        self.0.with(|next| *next = Ticket { seed, call: 0 });
    }

    /// Gives `body` the next `calls` keys. If it fails, the next caller gets them again.
    pub fn advance<T>(&self, calls: usize, body: impl FnOnce(Ticket) -> Result<T>) -> Result<T> {
        let after = |ticket: Ticket| Ticket { call: ticket.call.wrapping_add(calls), ..ticket };
        let ticket = self.0.with(|next| std::mem::replace(next, after(*next)));
        body(ticket).inspect_err(|_| {
            // A call that has begun since then has the keys after these, and must keep them.
            self.0.with(|next| *next = if *next == after(ticket) { ticket } else { *next });
        })
    }
}
