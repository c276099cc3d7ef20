//! Dot products of narrow numbers, several to a 32-bit word.
//!
//! Such an instruction takes and gives vectors of words, just as a multiply-add does. So the `f32`
//! microkernel serves for them all: it moves words about as `f32`s, which keeps their bits, and
//! leaves the arithmetic to [`Simd::dot`] and [`Simd::add_sums`].

use std::marker::PhantomData;

use super::portable::{Array, Portable};
use super::{Cpu, Routine, Simd};

/// What a word holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// Two `bf16`, whose products are summed in `f32`.
    Bf16Pair,
    /// Two `i16`, whose products are summed in `i32`. 8-bit values are widened to these where there
    /// is no VNNI, because the older 8-bit instruction saturates its 16-bit sums.
    I16Pair,
    /// Four `u8` on the left and four `i8` on the right, whose products are summed in `i32`.
    ByteQuad,
}

impl Word {
    /// How many values it holds.
    pub fn values(self) -> usize {
        if self == Self::ByteQuad { 4 } else { 2 }
    }
}

/// An instruction set `S` whose [`Simd::dot`] is that of `D`.
#[derive(Clone, Copy, Debug)]
pub struct Words<S, D>(S, PhantomData<D>);

pub trait Dot<S: Simd>: Copy {
    const WORD: Word;

    /// These three need the instructions that a [`Words`] of this type proves.
    unsafe fn dot(left: S::Vector, right: S::Vector, sums: S::Vector) -> S::Vector;
    unsafe fn add(first: S::Vector, second: S::Vector) -> S::Vector;
    unsafe fn enter(simd: Words<S, Self>, routine: impl Routine);
}

impl<S: Simd, D: Dot<S>> Words<S, D> {
    fn word(self) -> Word {
        D::WORD
    }
}

impl<S: Simd, D: Dot<S>> Simd for Words<S, D> {
    type Vector = S::Vector;
    const LANES: usize = S::LANES;
    const REGISTERS: usize = S::REGISTERS;
    const IS_PLAIN: bool = S::IS_PLAIN;
    const SUMS_FLOATS: bool = matches!(D::WORD, Word::Bf16Pair);

    #[inline]
    unsafe fn enable(self, routine: impl Routine) {
        // SAFETY: `self` proves the instructions, and the caller vouches for the routine.
        unsafe { D::enter(self, routine) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> S::Vector {
        self.0.splat(value)
    }

    #[inline(always)]
    unsafe fn load(self, source: *const f32) -> S::Vector {
        // SAFETY: the caller vouches for `source`.
        unsafe { self.0.load(source) }
    }

    #[inline(always)]
    unsafe fn load_partial(self, source: *const f32, count: usize) -> S::Vector {
        // SAFETY: the caller vouches for `source`.
        unsafe { self.0.load_partial(source, count) }
    }

    #[inline(always)]
    fn dot(self, left: S::Vector, right: S::Vector, sums: S::Vector) -> S::Vector {
        // SAFETY: `self` proves the instructions.
        unsafe { D::dot(left, right, sums) }
    }

    #[inline(always)]
    fn add_sums(self, earlier: S::Vector, scale: S::Vector, sums: S::Vector) -> S::Vector {
        match D::WORD {
            Word::Bf16Pair => self.0.add_sums(earlier, scale, sums),
            // SAFETY: `self` proves the instructions.
            Word::I16Pair | Word::ByteQuad => unsafe { D::add(earlier, sums) },
        }
    }
}

/// Defines a [`Dot`] by its target features and two expressions on vectors of integers.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! instruction {
    ($name:ident: $simd:ty, $integers:ty, $word:ident, $features:literal, $add:ident,
     |$left:ident, $right:ident, $sums:ident| $dot:expr) => {
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        // Each transmute is between vectors of one size, for which any bits are valid.
        #[allow(clippy::missing_transmute_annotations)]
        impl Dot<$simd> for $name {
            const WORD: Word = Word::$word;

            #[inline(always)]
            unsafe fn dot(left: Of<$simd>, right: Of<$simd>, sums: Of<$simd>) -> Of<$simd> {
                // SAFETY: the caller has proof of the instructions.
                unsafe {
                    let [$left, $right, $sums]: [$integers; 3] = transmute([left, right, sums]);
                    transmute($dot)
                }
            }

            #[inline(always)]
            unsafe fn add(first: Of<$simd>, second: Of<$simd>) -> Of<$simd> {
                // SAFETY: as above.
                unsafe { transmute($add(transmute(first), transmute(second))) }
            }

            #[target_feature(enable = $features)]
            #[inline]
            unsafe fn enter(simd: Words<$simd, Self>, routine: impl Routine) {
                // SAFETY: the caller vouches for the routine.
                unsafe { routine.run(simd) }
            }
        }
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
type Of<S> = <S as Simd>::Vector;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    pub use super::super::{avx2::Avx2, avx512::Avx512};
    use super::*;

    /// Defines `sums + madd(left, right)` in assembly. Given the intrinsics, the compiler regroups
    /// the additions of an unrolled loop, and then runs out of registers.
    macro_rules! add_pairs {
        ($name:ident: $integers:ty, $class:ident, $features:literal) => {
            #[target_feature(enable = $features)]
            #[inline]
            fn $name(mut sums: $integers, left: $integers, right: $integers) -> $integers {
                // SAFETY: the function has the feature, and only these registers are touched.
                unsafe {
                    std::arch::asm!(
                        "vpmaddwd {products}, {left}, {right}",
                        "vpaddd {sums}, {sums}, {products}",
                        products = out($class) _,
                        left = in($class) left,
                        right = in($class) right,
                        sums = inout($class) sums,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
                sums
            }
        };
    }

    add_pairs!(add_pairs_256: __m256i, ymm_reg, "avx2");
    add_pairs!(add_pairs_512: __m512i, zmm_reg, "avx512f,avx512bw");

    instruction!(Madd256: Avx2, __m256i, I16Pair, "avx2,fma", _mm256_add_epi32,
        |left, right, sums| add_pairs_256(sums, left, right));
    instruction!(Vnni256: Avx2, __m256i, ByteQuad, "avx2,fma,avxvnni", _mm256_add_epi32,
        |left, right, sums| _mm256_dpbusd_avx_epi32(sums, left, right));
    instruction!(Madd512: Avx512, __m512i, I16Pair, "avx512f,avx512bw", _mm512_add_epi32,
        |left, right, sums| add_pairs_512(sums, left, right));
    instruction!(Vnni512: Avx512, __m512i, ByteQuad, "avx512f,avx512vnni", _mm512_add_epi32,
        |left, right, sums| _mm512_dpbusd_epi32(sums, left, right));
    instruction!(Bf16: Avx512, __m512bh, Bf16Pair, "avx512f,avx512bf16", _mm512_add_ps,
        |left, right, sums| _mm512_dpbf16_ps(transmute(sums), left, right));
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;
    use std::mem::transmute;

    pub use super::super::neon::Neon;
    use super::*;

    instruction!(Pairs: Neon, int16x8_t, I16Pair, "neon", vaddq_s32, |left, right, sums| {
        let low = vmull_s16(vget_low_s16(left), vget_low_s16(right));
        vaddq_s32(vreinterpretq_s32_s16(sums), vpaddq_s32(low, vmull_high_s16(left, right)))
    });
}

/// Any of the three in plain code. `WORD` is the position of a [`Word`] in its declaration.
#[derive(Clone, Copy, Debug)]
pub struct Plain<const WORD: usize>;

impl<const WORD: usize, const LANES: usize, const REGISTERS: usize> Dot<Portable<LANES, REGISTERS>>
    for Plain<WORD>
{
    const WORD: Word = [Word::Bf16Pair, Word::I16Pair, Word::ByteQuad][WORD];

    #[inline(always)]
    unsafe fn dot(left: Array<LANES>, right: Array<LANES>, sums: Array<LANES>) -> Array<LANES> {
        let word = <Self as Dot<Portable<LANES, REGISTERS>>>::WORD;
        Array::each(|i| plain_dot(word, left.0[i], right.0[i], sums.0[i]))
    }

    #[inline(always)]
    unsafe fn add(first: Array<LANES>, second: Array<LANES>) -> Array<LANES> {
        Array::each(|i| f32::from_bits(first.0[i].to_bits().wrapping_add(second.0[i].to_bits())))
    }

    #[inline(always)]
    unsafe fn enter(simd: Words<Portable<LANES, REGISTERS>, Self>, routine: impl Routine) {
        // SAFETY: the caller vouches for the routine.
        unsafe { routine.run(simd) }
    }
}

#[inline(always)]
fn plain_dot(word: Word, left: f32, right: f32, sum: f32) -> f32 {
    let (left, right) = (left.to_bits(), right.to_bits());
    let added = |products: i32| f32::from_bits(sum.to_bits().wrapping_add_signed(products));
    match word {
        Word::Bf16Pair => {
            let (low, high) = (
                |bits: u32| f32::from_bits(bits << 16),
                |bits: u32| f32::from_bits(bits >> 16 << 16),
            );
            sum + high(left) * high(right) + low(left) * low(right)
        }
        Word::I16Pair => {
            let half = |bits: u32, shift: u32| i32::from((bits >> shift) as i16);
            added((half(left, 0) * half(right, 0)).wrapping_add(half(left, 16) * half(right, 16)))
        }
        Word::ByteQuad => {
            let product =
                |shift: u32| i32::from((left >> shift) as u8) * i32::from((right >> shift) as i8);
            added(product(0) + product(8) + product(16) + product(24))
        }
    }
}

/// Declares the instructions to choose among at run time, and what they all can do.
macro_rules! word_cpu {
    ($($(#[$condition:meta])? $variant:ident($simd:ty, $dot:ty),)+) => {
        /// The dot-product instruction chosen at run time.
        #[derive(Clone, Copy, Debug)]
        pub enum WordCpu {
            $($(#[$condition])? $variant(Words<$simd, $dot>),)+
        }

        impl WordCpu {
            pub fn word(self) -> Word {
                match self {
                    $($(#[$condition])? Self::$variant(simd) => simd.word(),)+
                }
            }

            /// # Safety
            /// As the routine states.
            pub unsafe fn run(self, routine: impl Routine) {
                match self {
                    // SAFETY: the caller vouches for the routine.
                    $($(#[$condition])? Self::$variant(simd) => unsafe { simd.run(routine) },)+
                }
            }
        }
    };
}

word_cpu! {
    Portable(Portable<4, 16>, Plain<1>),
    #[cfg(target_arch = "x86_64")] Madd256(x86::Avx2, x86::Madd256),
    #[cfg(target_arch = "x86_64")] Vnni256(x86::Avx2, x86::Vnni256),
    #[cfg(target_arch = "x86_64")] Madd512(x86::Avx512, x86::Madd512),
    #[cfg(target_arch = "x86_64")] Vnni512(x86::Avx512, x86::Vnni512),
    #[cfg(target_arch = "x86_64")] Bf16(x86::Avx512, x86::Bf16),
    #[cfg(target_arch = "aarch64")] Neon(arm::Neon, arm::Pairs),
    #[cfg(test)] WideQuads(Portable<16, 32>, Plain<2>),
    #[cfg(test)] WidePairs(Portable<16, 32>, Plain<1>),
    #[cfg(test)] WideBf16(Portable<16, 32>, Plain<0>),
}

impl WordCpu {
    /// The fastest way that `cpu` has to multiply 8-bit integers exactly.
    pub fn for_integers(cpu: Cpu) -> Self {
        match cpu {
            Cpu::Portable(simd) => Self::Portable(Words(simd, PhantomData)),
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx2(simd) if is_x86_feature_detected!("avxvnni") => {
                Self::Vnni256(Words(simd, PhantomData))
            }
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx2(simd) => Self::Madd256(Words(simd, PhantomData)),
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx512(simd) if is_x86_feature_detected!("avx512vnni") => {
                Self::Vnni512(Words(simd, PhantomData))
            }
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx512(simd) => Self::Madd512(Words(simd, PhantomData)),
            #[cfg(target_arch = "aarch64")]
            Cpu::Neon(simd) => Self::Neon(Words(simd, PhantomData)),
            #[cfg(test)]
            Cpu::Wide(simd) => Self::WideQuads(Words(simd, PhantomData)),
        }
    }

    /// The same for integers of up to 16 bits.
    pub fn for_pairs(cpu: Cpu) -> Self {
        match cpu {
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx2(simd) => Self::Madd256(Words(simd, PhantomData)),
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx512(simd) => Self::Madd512(Words(simd, PhantomData)),
            #[cfg(test)]
            Cpu::Wide(simd) => Self::WidePairs(Words(simd, PhantomData)),
            _ => Self::for_integers(cpu),
        }
    }

    /// The instruction that multiplies `bf16` as it is, if `cpu` has one.
    pub fn for_bf16(cpu: Cpu) -> Option<Self> {
        match cpu {
            #[cfg(target_arch = "x86_64")]
            Cpu::Avx512(simd) if is_x86_feature_detected!("avx512bf16") => {
                Some(Self::Bf16(Words(simd, PhantomData)))
            }
            #[cfg(test)]
            Cpu::Wide(simd) => Some(Self::WideBf16(Words(simd, PhantomData))),
            _ => None,
        }
    }
}
