//! Quantised weights, packed once for all sizes of input.

use crate::context::Context;
use crate::conv::FilterShape;
use crate::device::cpu::Isa;
use crate::device::cpu::amx::{self, Amx};
use crate::device::cpu::avx2_bytes::{Avx2Bytes, OCTET};
use crate::device::cpu::simd::{Word, WordCpu};
use crate::error::Result;
use crate::gemm::Panels;
use crate::memory::{Buffer, ensure_room};
use crate::tensor::element_count;

/// Bytes lie about their zero point. Above this one, too many fours of them add up to over 256.
const SMALL_ZERO: u8 = 32;

/// Weights as they arrive: by filter, channel and tap.
#[derive(Clone, Copy)]
pub struct ByteWeights<'a> {
    pub shape: FilterShape,
    pub bytes: &'a [u8],
    /// A byte stands for `(byte ^ flip) - zero`, with a zero for each filter.
    pub flip: u8,
    pub zeros: &'a [u8],
}

/// What multiplies a product's rows by its panels.
#[derive(Clone, Copy)]
pub(super) enum Multiplier {
    /// The microkernel of floats, with the filter's instruction for words.
    Vectors,
    Amx(Amx),
    Avx2(Avx2Bytes),
}

pub struct ByteFilter {
    /// Narrow groups are merged, with zeros for the weights between them, to fill the vectors.
    pub(super) shape: FilterShape,
    pub(super) is_depthwise: bool,
    pub(super) words: WordCpu,
    /// What the weights are packed as.
    pub(super) word: Word,
    pub(super) multiplier: Multiplier,
    /// Its depth counts words. A depthwise filter has one row for each step, of all the channels.
    pub(super) panels: Panels,
    pub(super) packed: Buffer,
    /// The sum of each filter's weights.
    pub totals: Vec<i32>,
    /// A bound on the magnitude of any sum.
    pub reach: i32,
}

impl ByteWeights<'_> {
    fn filter(&self, index: usize) -> &[u8] {
        let size = self.bytes.len() / self.shape.filters;
        &self.bytes[index * size..][..size]
    }

    /// The least and the greatest weight, or zero, and the sum of each filter.
    fn survey(&self) -> ([i32; 2], Vec<i32>) {
        let (mut bounds, mut totals) = ([0, 0], vec![0; self.shape.filters]);
        for (index, (total, &zero)) in totals.iter_mut().zip(self.zeros).enumerate() {
            let (filter, mut least, mut most, mut sum) = (self.filter(index), zero, zero, 0_i32);
            for byte in filter.iter().map(|byte| byte ^ self.flip) {
                (least, most, sum) =
                    (least.min(byte), most.max(byte), sum.wrapping_add(byte.into()));
            }
            let zero = i32::from(zero);
            *total = sum.wrapping_sub(zero.wrapping_mul(filter.len() as i32));
            bounds =
                [bounds[0].min(i32::from(least) - zero), bounds[1].max(i32::from(most) - zero)];
        }
        (bounds, totals)
    }

    /// Writes a filter's weights into `row`, by tap and then by channel, as numbers of `SIZE` bytes.
    /// A tap has room for `pitch` channels, and the filter's own start at `first`.
    fn spread<const SIZE: usize>(&self, index: usize, row: &mut [u8], first: usize, pitch: usize) {
        let (taps, zero, row) =
            (self.shape.taps(), self.zeros[index], row.as_chunks_mut::<SIZE>().0);
        let number = |byte: &u8| {
            let bytes = (i16::from(byte ^ self.flip) - i16::from(zero)).to_le_bytes();
            std::array::from_fn(|at| bytes[at])
        };
        for tap in 0..taps {
            let channels = self.filter(index).chunks_exact(taps);
            for (target, channel) in row[tap * pitch + first..].iter_mut().zip(channels) {
                *target = number(&channel[tap]);
            }
        }
    }
}

impl Multiplier {
    fn new(isa: Isa, words: WordCpu) -> Self {
        let suits_tiles = isa == Isa::Avx512 && words.word() == Word::ByteQuad;
        let amx = suits_tiles.then(Amx::detect).flatten().map(Self::Amx);
        amx.or(Avx2Bytes::in_place_of(words).map(Self::Avx2)).unwrap_or(Self::Vectors)
    }
}

impl ByteFilter {
    /// `None` if a sum could overflow. `zero` is the input's zero point, if that is known.
    pub fn new(context: &Context, weights: ByteWeights, zero: Option<u8>) -> Result<Option<Self>> {
        ensure_room(weights.shape.filters * size_of::<i32>(), "for the filters' sums")?;
        let (cpu, ([least, most], totals)) = (context.cpu(), weights.survey());
        let size = weights.filter(0).len();
        let Ok(reach) = i32::try_from(size.saturating_mul(255 * most.max(-least) as usize)) else {
            return Ok(None);
        };
        // Less their zero points, weights may need nine bits.
        let are_bytes = least >= i8::MIN.into() && most <= i8::MAX.into();
        let words = if are_bytes { WordCpu::for_integers(cpu) } else { WordCpu::for_pairs(cpu) };
        let (mut shape, is_depthwise) = (weights.shape, weights.shape.is_depthwise());
        let multiplier =
            if is_depthwise { Multiplier::Vectors } else { Multiplier::new(cpu.isa(), words) };
        let suits_octets = are_bytes && zero.is_some_and(|zero| zero <= SMALL_ZERO);
        let word = match multiplier {
            Multiplier::Avx2(_) if suits_octets => Word::ByteQuad,
            _ => words.word(),
        };
        let per_word = word.values();
        let (matrices, depth, columns) = if is_depthwise {
            (1, shape.size[0].div_ceil(per_word) * shape.size[1], shape.filters)
        } else {
            let (width, step) = match multiplier {
                Multiplier::Vectors => (cpu.lanes(), per_word),
                Multiplier::Amx(_) => (2 * amx::SIDE, amx::DEPTH),
                Multiplier::Avx2(_) => (cpu.lanes(), OCTET / 4 * per_word),
            };
            let mut merged = 1..=width / shape.group_filters();
            shape.groups /= merged.rfind(|&count| shape.groups.is_multiple_of(count)).unwrap_or(1);
            let depth = (shape.taps() * shape.group_channels()).next_multiple_of(step);
            (shape.groups, depth / per_word, shape.group_filters())
        };
        let panels = Panels::new(cpu, depth, columns);
        let bytes = element_count(&[matrices, depth, panels.padded_columns(), size_of::<u32>()])?;
        let packed = context.allocate(bytes)?;
        let mut filter =
            Self { shape, is_depthwise, words, word, multiplier, panels, packed, totals, reach };
        match is_depthwise {
            true => filter.pack_depthwise(&weights),
            false => filter.pack_panels(context, &weights)?,
        }
        Ok(Some(filter))
    }

    pub fn bytes(&self) -> usize {
        self.packed.size()
    }

    pub fn is_depthwise(&self) -> bool {
        self.is_depthwise
    }

    pub(super) fn per_word(&self) -> usize {
        self.word.values()
    }

    /// The values in a packed column of a product, its padding included.
    pub(super) fn depth(&self) -> usize {
        self.panels.depth * self.per_word()
    }

    pub(super) fn has_octets(&self) -> bool {
        matches!(self.multiplier, Multiplier::Avx2(_)) && self.word == Word::ByteQuad
    }

    /// A word holds the weights of some rows of one column of the filter.
    fn pack_depthwise(&mut self, weights: &ByteWeights) {
        let (per_word, width, pitch) =
            (self.per_word(), self.shape.size[1], self.panels.padded_columns());
        let (bits, words) = (u32::BITS as usize / per_word, self.packed.as_mut_slice::<u32>());
        for (channel, &zero) in weights.zeros.iter().enumerate() {
            for (tap, byte) in weights.filter(channel).iter().enumerate() {
                let (row, column) = (tap / width, tap % width);
                let number = u32::from(byte ^ weights.flip).wrapping_sub(zero.into());
                words[(row / per_word * width + column) * pitch + channel] |=
                    (number & ((1 << bits) - 1)) << (row % per_word * bits);
            }
        }
    }

    fn pack_panels(&mut self, context: &Context, weights: &ByteWeights) -> Result<()> {
        let (shape, panels, own) = (self.shape, self.panels, weights.shape);
        let spread =
            if self.per_word() == 4 { ByteWeights::spread::<1> } else { ByteWeights::spread::<2> };
        // Each thread that takes a panel has a row.
        let rows = context.threads().min(shape.groups * panels.count);
        ensure_room(rows * panels.depth * size_of::<f32>(), "to pack the weights")?;
        let fill = |group: usize, span: std::ops::Range<usize>, panel: &mut [f32]| {
            let mut row = vec![0.0_f32; panels.depth];
            for column in span.start..span.end.min(panels.columns) {
                let first = column / own.group_filters() * own.group_channels();
                row.fill(0.0);
                let bytes = bytemuck::cast_slice_mut(&mut row);
                spread(
                    weights,
                    group * panels.columns + column,
                    bytes,
                    first,
                    shape.group_channels(),
                );
                for (words, &word) in panel.chunks_exact_mut(span.len()).zip(&row) {
                    words[column - span.start] = word;
                }
            }
        };
        // SAFETY: the buffer was allocated for these panels.
        unsafe { panels.fill(context, shape.groups, self.packed.as_ptr().cast(), fill) }
    }
}
