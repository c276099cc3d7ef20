//! The small vector interface that every CPU kernel is written against, once.
//!
//! A kernel is a [`Routine`], generic over [`Simd`]. [`Cpu::run`] compiles it inside a function
//! that enables the instruction set. Everything between that function and the intrinsics must be
//! `#[inline(always)]`, closures included, or each vector operation becomes a call.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
pub mod bytes;
pub mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(test)]
mod tests;
mod words;

use std::ops::{Add, Div, Mul, Sub};

pub use words::{Word, WordCpu};

use super::{Isa, prefetch};
use crate::error::{Result, error};

/// The most `f32` lanes in any instruction set's vector.
pub const MAX_LANES: usize = 16;

/// The side of the square that [`Simd::transpose`] turns over.
pub const TRANSPOSE_SIDE: usize = 8;

/// An instruction set. A value exists only where the CPU has it, which makes its methods safe.
pub trait Simd: Copy {
    type Vector: Vector;
    const LANES: usize;
    /// How many vector registers there are.
    const REGISTERS: usize;
    /// Whether it is the fallback, which does without the largest kernels to keep the library small.
    const IS_PLAIN: bool = false;
    /// Whether [`Self::dot`] sums floats. Sums of integers are neither scaled nor clamped.
    const SUMS_FLOATS: bool = true;

    /// Runs `routine` in a function of its own, compiled for this instruction set.
    ///
    /// # Safety
    /// As the routine states.
    #[inline(always)]
    unsafe fn run(self, routine: impl Routine) {
        // SAFETY: the caller vouches for the routine.
        unsafe { routine.run_apart(self) }
    }

    /// The part of [`Self::run`] that enables the instructions. Mark it `#[inline]`.
    unsafe fn enable(self, routine: impl Routine);

    fn splat(self, value: f32) -> Self::Vector;

    /// # Safety
    /// `source`, which need not be aligned, must be readable for `LANES` values.
    unsafe fn load(self, source: *const f32) -> Self::Vector;

    /// Loads `count` values, at most `LANES`, and fills the other lanes with zeros.
    ///
    /// # Safety
    /// `source` must be readable for `count` values.
    #[inline(always)]
    unsafe fn load_partial(self, source: *const f32, count: usize) -> Self::Vector {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for `source`, and `lanes` holds any vector.
        unsafe {
            source
                .cast::<u8>()
                .copy_to_nonoverlapping(lanes.as_mut_ptr().cast(), count * size_of::<f32>());
            self.load(lanes.as_ptr())
        }
    }

    /// Loads a whole vector if `count` is at least `LANES`, and else `count` values.
    ///
    /// # Safety
    /// `source` must be readable for that many values.
    #[inline(always)]
    unsafe fn load_up_to(self, source: *const f32, count: usize) -> Self::Vector {
        // SAFETY: neither branch reads more than the caller vouches for.
        unsafe {
            if count >= Self::LANES { self.load(source) } else { self.load_partial(source, count) }
        }
    }

    /// One step of a matrix product. Only the instruction sets for narrow numbers change this.
    #[inline(always)]
    fn dot(self, left: Self::Vector, right: Self::Vector, sums: Self::Vector) -> Self::Vector {
        left.mul_add(right, sums)
    }

    /// `earlier * scale + sums`, for sums that [`Self::dot`] has made. Integers are not scaled.
    #[inline(always)]
    fn add_sums(
        self,
        earlier: Self::Vector,
        scale: Self::Vector,
        sums: Self::Vector,
    ) -> Self::Vector {
        earlier.mul_add(scale, sums)
    }

    /// Copies a square of [`TRANSPOSE_SIDE`] contiguous rows, which become the target's columns.
    ///
    /// # Safety
    /// Both must be valid for such a square with those strides. The source need not be aligned.
    #[inline(always)]
    unsafe fn transpose(
        self,
        source: *const f32,
        source_stride: isize,
        target: *mut f32,
        target_stride: usize,
    ) {
        for row in 0..TRANSPOSE_SIDE {
            for column in 0..TRANSPOSE_SIDE {
                // SAFETY: these are elements of the two squares.
                unsafe {
                    *target.add(row * target_stride + column) =
                        source.offset(column as isize * source_stride).add(row).read_unaligned()
                };
            }
        }
    }

    /// Loads `LANES` bytes, each as the 32-bit integer in a lane.
    ///
    /// # Safety
    /// `source` must be readable for that many.
    #[inline(always)]
    unsafe fn load_bytes(self, source: *const u8) -> Self::Vector {
        // SAFETY: the caller vouches for `source`.
        bytes::from_words(self, |lane| unsafe { *source.add(lane) }.into())
    }

    /// A vector that starts with `count` bytes, at most all of its own, and then has zeros.
    ///
    /// # Safety
    /// `source` must be readable for that many.
    #[inline(always)]
    unsafe fn load_first_bytes(self, source: *const u8, count: usize) -> Self::Vector {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for `source`, and `lanes` holds any vector.
        unsafe {
            bytes::copy_few::<Self>(lanes.as_mut_ptr().cast(), source, count);
            self.load(lanes.as_ptr())
        }
    }

    /// # Safety
    /// `target` must be writable for `count` bytes, at most all of the vector's.
    #[inline(always)]
    unsafe fn store_first_bytes(self, vector: Self::Vector, target: *mut u8, count: usize) {
        // SAFETY: the caller vouches for `target`.
        unsafe { bytes::copy_few::<Self>(target, vector.lanes().as_ptr().cast(), count) }
    }

    /// The nearest floats to lanes of `i32`.
    #[inline(always)]
    fn to_floats(self, integers: Self::Vector) -> Self::Vector {
        let lanes = integers.lanes();
        bytes::from_words(self, |lane| (lanes[lane].to_bits() as i32 as f32).to_bits())
    }

    /// `low | high << bits`, for lanes of integers.
    #[inline(always)]
    fn or_shifted(self, low: Self::Vector, high: Self::Vector, bits: u32) -> Self::Vector {
        let (low, high) = (low.lanes(), high.lanes());
        bytes::from_words(self, |lane| low[lane].to_bits() | high[lane].to_bits() << bits)
    }

    /// The bytes of four vectors, one after another. No lane may be above the range.
    #[inline(always)]
    fn narrow(self, vectors: [Self::Vector; 4], range: bytes::ByteRange) -> Self::Vector {
        bytes::narrow(self, vectors, range)
    }

    /// `first` in the first `count` lanes, and `rest` in the others.
    #[inline(always)]
    fn first_lanes(self, count: usize, first: Self::Vector, rest: Self::Vector) -> Self::Vector {
        const LANE_NUMBERS: [f32; MAX_LANES] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        if count >= Self::LANES {
            return first;
        }
        // SAFETY: the array holds any vector.
        unsafe { self.load(LANE_NUMBERS.as_ptr()) }.if_less(self.splat(count as f32), first, rest)
    }

    /// Folds `values` into one vector, each of whose lanes begins as `start`.
    #[inline(always)]
    fn fold(
        self,
        values: &[f32],
        start: f32,
        step: impl Fn(Self::Vector, Self::Vector) -> Self::Vector,
    ) -> Self::Vector {
        let (mut result, whole) = (self.splat(start), values.chunks_exact(Self::LANES));
        let rest = whole.remainder();
        // SAFETY: each load reads no more than its slice holds.
        unsafe {
            for chunk in whole {
                result = step(result, self.load(chunk.as_ptr()));
            }
            if !rest.is_empty() {
                let stepped = step(result, self.load_partial(rest.as_ptr(), rest.len()));
                result = self.first_lanes(rest.len(), stepped, result);
            }
        }
        result
    }

    /// The greatest lane, or NaN if any is.
    #[inline(always)]
    fn greatest(self, vector: Self::Vector) -> f32 {
        let keep = |most: f32, &lane: &f32| if lane > most || lane.is_nan() { lane } else { most };
        vector.lanes()[..Self::LANES].iter().fold(f32::NEG_INFINITY, keep)
    }

    /// Starts moving a line into the level-1 cache. Any address will do.
    #[inline(always)]
    fn prefetch_l1(self, address: *const f32) {
        prefetch::to_l1(address);
    }

    /// Starts moving a line into the level-2 cache. Any address will do.
    #[inline(always)]
    fn prefetch_l2(self, address: *const f32) {
        prefetch::to_l2(address);
    }
}

/// A register of `f32` lanes.
pub trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;

    /// `self * factor + addend`, rounded once where the hardware can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `self` raised to `bound` where it is lower. NaN in `self` stays NaN.
    fn at_least(self, bound: Self) -> Self;
    /// `self` lowered to `bound` where it is higher. NaN in `self` stays NaN.
    fn at_most(self, bound: Self) -> Self;
    /// The greater of the two, or NaN if either is.
    fn maximum(self, other: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    /// `below` in the lanes where `self < limit`, and `otherwise` in the rest, NaN's included.
    fn if_less(self, limit: Self, below: Self, otherwise: Self) -> Self;
    /// Shifts each lane's bits left by the width of the mantissa, into the exponent field.
    fn shift_into_exponent(self) -> Self;

    /// Gives each lane the lane of `self` whose number its bits in `sources` are.
    #[inline(always)]
    fn permute(self, sources: Self) -> Self {
        let (lanes, mut result) = (self.lanes(), self);
        let permuted = sources.lanes().map(|source| lanes[source.to_bits() as usize % Self::LANES]);
        // SAFETY: a vector is its lanes, and the array has at least as many.
        unsafe { permuted.as_ptr().copy_to((&raw mut result).cast(), Self::LANES) };
        result
    }

    /// # Safety
    /// `target` must be writable for `LANES` values.
    unsafe fn store(self, target: *mut f32);

    /// Stores the first `count` lanes, at most `LANES`.
    ///
    /// # Safety
    /// `target` must be writable for `count` values.
    #[inline(always)]
    unsafe fn store_partial(self, target: *mut f32, count: usize) {
        let lanes = self.lanes();
        // SAFETY: the caller vouches for `target`.
        unsafe { lanes.as_ptr().copy_to_nonoverlapping(target, count) }
    }

    /// Stores the whole vector if `count` is at least `LANES`, and else `count` lanes.
    ///
    /// # Safety
    /// `target` must be writable for that many values.
    #[inline(always)]
    unsafe fn store_up_to(self, target: *mut f32, count: usize) {
        // SAFETY: neither branch writes more than the caller vouches for.
        unsafe {
            if count >= Self::LANES {
                self.store(target)
            } else {
                self.store_partial(target, count)
            }
        }
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        self.reduce(|x, y| x + y)
    }

    /// Combines the lanes by halves, which takes a few shuffles and no long chain.
    #[inline(always)]
    fn reduce(self, combine: impl Fn(f32, f32) -> f32) -> f32 {
        let (mut lanes, mut half) = (self.lanes(), Self::LANES / 2);
        while half > 0 {
            for lane in 0..half {
                lanes[lane] = combine(lanes[lane], lanes[lane + half]);
            }
            half /= 2;
        }
        lanes[0]
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn lanes(self) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: `lanes` holds any vector.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }
}

/// Vector code, with its arguments. Mark `run` `#[inline(always)]`.
pub trait Routine: Sized {
    /// # Safety
    /// The pointers in `self` must be valid as its type describes.
    unsafe fn run<S: Simd>(self, simd: S);

    /// For [`Simd::run`]. Beside `#[target_feature]`, `#[inline(never)]` would have no effect. And
    /// as the routine's method this is compiled with the routine's module, not with all the others.
    #[inline(never)]
    unsafe fn run_apart<S: Simd>(self, simd: S) {
        // SAFETY: the caller vouches for the routine.
        unsafe { simd.enable(self) }
    }
}

/// The instruction set chosen at run time.
#[derive(Clone, Copy, Debug)]
pub enum Cpu {
    Portable(portable::Portable<4, 16>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    /// Plain code with AVX-512's lanes and registers, so that any machine tests those tiles.
    #[cfg(test)]
    Wide(portable::Portable<16, 32>),
}

/// Evaluates `$body` with `$simd` bound to the instruction set inside `$cpu`.
macro_rules! with_simd {
    ($cpu:expr, $simd:ident => $body:expr) => {
        match $cpu {
            Cpu::Portable($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx2($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx512($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            Cpu::Neon($simd) => $body,
            #[cfg(test)]
            Cpu::Wide($simd) => $body,
        }
    };
}

impl Cpu {
    pub fn new(isa: Isa) -> Result<Self> {
        let detected = match isa {
            Isa::Portable => Some(Self::Portable(portable::Portable)),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => avx2::Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => Some(Self::Neon(neon::Neon)),
            _ => None,
        };
        detected.ok_or_else(|| error!(Unsupported, "this CPU does not have {isa}"))
    }

    /// Every instruction set that this machine can run, and the stand-in for AVX-512.
    #[cfg(test)]
    pub fn all() -> Vec<Self> {
        let real = Isa::ALL.iter().filter_map(|&isa| Self::new(isa).ok());
        real.chain([Self::Wide(portable::Portable)]).collect()
    }

    pub fn isa(self) -> Isa {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => Isa::Avx2,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => Isa::Avx512,
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => Isa::Neon,
            _ => Isa::Portable,
        }
    }

    pub fn lanes(self) -> usize {
        with_simd!(self, simd => geometry(simd).0)
    }

    pub fn registers(self) -> usize {
        with_simd!(self, simd => geometry(simd).1)
    }

    /// # Safety
    /// As the routine states.
    pub unsafe fn run(self, routine: impl Routine) {
        // SAFETY: the caller vouches for the routine.
        with_simd!(self, simd => unsafe { simd.run(routine) })
    }
}

fn geometry<S: Simd>(_: S) -> (usize, usize) {
    (S::LANES, S::REGISTERS)
}

/// Implements the four arithmetic operators of a vector type with one intrinsic each.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! arithmetic {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),+) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: a vector exists only where the CPU has its instruction set.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )+};
}

/// Implements methods that take and give vectors, each as one expression of intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! lanewise {
    ($(fn $method:ident($this:ident $(, $argument:ident)*) = $body:expr;)+) => {$(
        #[inline(always)]
        fn $method(self $(, $argument: Self)*) -> Self {
            let ($this, $($argument,)*) = (self.0, $($argument.0,)*);
            // SAFETY: a vector exists only where the CPU has its instruction set.
            Self(unsafe { $body })
        }
    )+};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use {arithmetic, lanewise};
