//! Runs each call in the default floating-point mode, and gives the caller's back afterwards.
//!
//! A host may have changed the rounding, or have turned on traps or the flushing of subnormals.
//! Kernels rely on none of that being so, and each new thread would inherit it for good.

/// While one exists, its thread is in the default mode.
pub(super) struct DefaultMode {
    /// The caller's control register, if that had another mode.
    callers: Option<register::Word>,
}

impl DefaultMode {
    // Out of line, as every entry point has it.
    #[inline(never)]
    pub fn enter() -> Self {
        let callers = Some(register::read()).filter(|&word| !register::is_default(word));
        if callers.is_some() {
            register::write(register::DEFAULT);
        }
        Self { callers }
    }
}

impl Drop for DefaultMode {
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(word) = self.callers {
            register::write(word);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub type Word = u32;
    /// MXCSR with every exception masked, and rounding to nearest.
    pub const DEFAULT: Word = 0x1F80;
    /// These record exceptions that have happened, and are no part of the mode.
    const FLAGS: Word = 0x3F;

    pub fn is_default(word: Word) -> bool {
        word & !FLAGS == DEFAULT
    }

    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: it writes only to `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the word is the default, which Rust assumes, or the caller's as its call returns.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Word = u64;
    /// FPCR with no trap, no flushing, and rounding to nearest.
    pub const DEFAULT: Word = 0;

    pub fn is_default(word: Word) -> bool {
        word == DEFAULT
    }

    pub fn read() -> Word {
        let word;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the word is the default, which Rust assumes, or the caller's as its call returns.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

/// On other processors the mode stays the caller's.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub type Word = u8;
    pub const DEFAULT: Word = 0;

    pub fn is_default(_: Word) -> bool {
        true
    }

    pub fn read() -> Word {
        DEFAULT
    }

    pub fn write(_: Word) {}
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;

    #[test]
    fn the_mode_is_the_default_inside_and_the_callers_afterwards() {
        let flush_to_zero = if cfg!(target_arch = "x86_64") { 1 << 15 } else { 1 << 24 };
        register::write(register::DEFAULT | flush_to_zero);
        let mode = DefaultMode::enter();
        let inside = register::read();
        drop(mode);
        let afterwards = register::read();
        register::write(register::DEFAULT);
        assert_eq!([inside, afterwards], [register::DEFAULT, register::DEFAULT | flush_to_zero]);
    }
}
