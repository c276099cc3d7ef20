//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Settings for a property test that tries the same cases every time.
pub fn seeded(cases: u32) -> Config {
    // Emulation is some fifty times slower.
    let cases = if cfg!(emulated) { cases.div_ceil(4) } else { cases };
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
