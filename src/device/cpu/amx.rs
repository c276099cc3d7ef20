//! Intel's matrix unit, AMX, as a microkernel for bytes. It reads the panels that VNNI does.

/// The bytes of depth in one step, which are a row of a tile.
pub const DEPTH: usize = 64;
/// The rows of a tile, and its columns of 32-bit sums.
pub const SIDE: usize = 16;

/// Proof that the CPU has the unit, and that this process may use it.
#[derive(Clone, Copy, Debug)]
pub struct Amx(unit::Proof);

/// Sets `sums = starts + left * panel`, for up to two tiles of rows. Strides count bytes.
#[derive(Clone, Copy)]
#[cfg_attr(not(all(target_arch = "x86_64", target_os = "linux")), allow(dead_code))]
pub struct Tiles {
    /// Whole tiles of rows are read and written, however few these are.
    pub rows: usize,
    /// A multiple of [`SIDE`].
    pub columns: usize,
    pub steps: usize,
    pub left: (*const u8, usize),
    pub panel: *const u8,
    pub starts: *const i32,
    pub sums: (*mut i32, usize),
    /// Memory to fetch meanwhile: where it starts, and how many bytes.
    pub ahead: (*const u8, usize),
}

impl Amx {
    /// Asks the system for the unit, unless `TENON_AMX` is 0.
    pub fn detect() -> Option<Self> {
        let is_refused = std::env::var_os("TENON_AMX").is_some_and(|value| value == "0");
        (!is_refused).then(unit::request)?.map(Self)
    }

    /// Sets this thread's tiles up, until the result is dropped.
    pub fn start(self) -> Started {
        unit::configure(self.0);
        Started(self.0, std::marker::PhantomData)
    }
}

/// A thread's tiles, while they are in use.
pub struct Started(unit::Proof, std::marker::PhantomData<*const ()>);

impl Started {
    /// # Safety
    /// The addresses must be valid as [`Tiles`] describes them.
    pub unsafe fn multiply(&self, tiles: Tiles) {
        // SAFETY: the tiles are set up, and the caller vouches for the addresses.
        unsafe { unit::multiply(self.0, tiles) }
    }
}

impl Drop for Started {
    /// Tiles that are in use slow each switch between threads.
    fn drop(&mut self) {
        unit::release(self.0);
    }
}

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod unit {
    use std::arch::asm;

    use super::{DEPTH, SIDE, Tiles};
    use crate::device::cpu::{CACHE_LINE, prefetch};

    #[derive(Clone, Copy, Debug)]
    pub struct Proof(());

    pub fn request() -> Option<Proof> {
        /// Linux's `ARCH_REQ_XCOMP_PERM`, and the number of the tiles' state.
        const REQUEST: [libc::c_long; 2] = [0x1023, 18];
        /// AMX-TILE and AMX-INT8, in CPUID's leaf 7. Every CPU with AVX-512 has that leaf.
        const FEATURES: u32 = 0b11 << 24;
        #[allow(unused_unsafe, reason = "older compilers need it")]
        // SAFETY: every x86-64 CPU has the instruction.
        let features = unsafe { std::arch::x86_64::__cpuid_count(7, 0) }.edx;
        (features & FEATURES == FEATURES).then_some(())?;
        // SAFETY: the call takes no address.
        let status = unsafe { libc::syscall(libc::SYS_arch_prctl, REQUEST[0], REQUEST[1]) };
        (status == 0).then_some(Proof(()))
    }

    pub fn configure(_: Proof) {
        /// Palette 1, then the bytes in a row of each of eight tiles, and then their rows.
        static FULL_TILES: [u8; 64] = {
            let (mut bytes, mut tile) = ([0; 64], 0);
            bytes[0] = 1;
            while tile < 8 {
                (bytes[16 + 2 * tile], bytes[48 + tile]) = (DEPTH as u8, SIDE as u8);
                tile += 1;
            }
            bytes
        };
        // SAFETY: the unit is there, and no caller keeps anything in tiles across a call.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &FULL_TILES, options(nostack, readonly)) };
    }

    pub fn release(_: Proof) {
        // SAFETY: as above.
        unsafe { asm!("tilerelease", options(nostack, nomem)) };
    }

    macro_rules! load {
        ($tile:literal, $address:expr, $stride:expr) => {
            asm!(concat!("tileloadd ", $tile, ", [{} + {}]"), in(reg) $address, in(reg) $stride, options(nostack, readonly))
        };
    }

    macro_rules! store {
        ($tile:literal, $address:expr, $stride:expr) => {
            asm!(concat!("tilestored [{} + {}], ", $tile), in(reg) $address, in(reg) $stride, options(nostack))
        };
    }

    macro_rules! dot {
        ($tiles:literal) => {
            asm!(concat!("tdpbusd ", $tiles), options(nostack, nomem))
        };
    }

    pub unsafe fn multiply(_: Proof, mut tiles: Tiles) {
        let turns = tiles.steps * tiles.columns.div_ceil(2 * SIDE);
        let lines = tiles.ahead.1.div_ceil(turns * CACHE_LINE);
        for column in (0..tiles.columns).step_by(2 * SIDE) {
            // SAFETY: the caller vouches for these rows and columns.
            unsafe {
                match (tiles.rows > SIDE, tiles.columns - column > SIDE) {
                    (true, true) => square::<true, true>(&mut tiles, column, lines),
                    (true, false) => square::<true, false>(&mut tiles, column, lines),
                    (false, true) => square::<false, true>(&mut tiles, column, lines),
                    (false, false) => square::<false, false>(&mut tiles, column, lines),
                }
            }
        }
    }

    /// Tiles 0 to 3 hold up to two by two of sums, 4 and 5 the rows, and 6 and 7 the weights.
    /// Each step fetches `lines` ahead.
    #[inline(always)]
    unsafe fn square<const TALL: bool, const WIDE: bool>(
        tiles: &mut Tiles,
        column: usize,
        lines: usize,
    ) {
        let Tiles { left: (mut left, stride), sums: (sums, sums_stride), .. } = *tiles;
        let width = tiles.columns * size_of::<i32>();
        // SAFETY: the caller vouches for every tile that is read or written.
        unsafe {
            let (starts, sums) = (tiles.starts.add(column), sums.add(column));
            let mut panel = tiles.panel.add(column * size_of::<i32>());
            load!("tmm0", starts, 0_usize);
            if WIDE {
                load!("tmm1", starts.add(SIDE), 0_usize);
            }
            if TALL {
                load!("tmm2", starts, 0_usize);
            }
            if TALL && WIDE {
                load!("tmm3", starts.add(SIDE), 0_usize);
            }
            for _ in 0..tiles.steps {
                load!("tmm4", left, stride);
                load!("tmm6", panel, width);
                dot!("tmm0, tmm4, tmm6");
                if WIDE {
                    load!("tmm7", panel.add(DEPTH), width);
                    dot!("tmm1, tmm4, tmm7");
                }
                if TALL {
                    load!("tmm5", left.add(SIDE * stride), stride);
                    dot!("tmm2, tmm5, tmm6");
                }
                if TALL && WIDE {
                    dot!("tmm3, tmm5, tmm7");
                }
                for _ in 0..lines {
                    prefetch::to_l2(tiles.ahead.0);
                    tiles.ahead.0 = tiles.ahead.0.wrapping_add(CACHE_LINE);
                }
                (left, panel) = (left.add(DEPTH), panel.wrapping_add(SIDE * width));
            }
            store!("tmm0", sums, sums_stride);
            if WIDE {
                store!("tmm1", sums.add(SIDE), sums_stride);
            }
            if TALL {
                store!("tmm2", sums.byte_add(SIDE * sums_stride), sums_stride);
            }
            if TALL && WIDE {
                store!("tmm3", sums.byte_add(SIDE * sums_stride).add(SIDE), sums_stride);
            }
        }
    }
}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
mod unit {
    #[derive(Clone, Copy, Debug)]
    pub enum Proof {}

    pub fn request() -> Option<Proof> {
        None
    }

    pub fn configure(proof: Proof) {
        match proof {}
    }

    pub fn release(proof: Proof) {
        match proof {}
    }

    pub unsafe fn multiply(proof: Proof, _: super::Tiles) {
        match proof {}
    }
}
