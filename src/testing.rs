//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Settings for a property test that tries the same cases every time.
pub fn seeded(cases: u32) -> Config {
    // Emulation is some fifty times slower.
    let cases = if cfg!(emulated) { cases.div_ceil(4) } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Small whole numbers, whose sums and products are exact in `f32` in any order.
pub fn small_integers(count: usize, seed: u64) -> Vec<f32> {
    let mixed = |index: u64| {
        (index ^ seed)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(23)
            .wrapping_mul(0xd6e8_feb8_6659_fd93)
    };
    (0..count as u64).map(|index| ((mixed(index) >> 40) % 9) as f32 - 4.0).collect()
}

/// Values that end where an inaccessible page begins, so that going past them crashes the test.
pub struct Guarded {
    mapping: memmap2::MmapMut,
    start: usize,
    count: usize,
}

impl Guarded {
    pub fn new(values: &[f32]) -> Self {
        /// A multiple of every page size.
        const GUARD: usize = 64 << 10;
        let end = size_of_val(values).next_multiple_of(GUARD);
        let mut mapping = memmap2::MmapMut::map_anon(end + GUARD).unwrap();
        let start = end - size_of_val(values);
        mapping[start..end].copy_from_slice(bytemuck::cast_slice(values));
        // SAFETY: these pages are the mapping's own last ones, and nothing reads them.
        let status =
            unsafe { libc::mprotect(mapping.as_mut_ptr().add(end).cast(), GUARD, libc::PROT_NONE) };
        assert_eq!(status, 0);
        Self { mapping, start, count: values.len() }
    }

    pub fn as_ptr(&mut self) -> *mut f32 {
        self.mapping.as_mut_ptr().wrapping_add(self.start).cast()
    }

    pub fn values(&self) -> &[f32] {
        bytemuck::cast_slice(&self.mapping[self.start..][..self.count * size_of::<f32>()])
    }
}
