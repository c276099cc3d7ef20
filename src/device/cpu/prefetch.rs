//! Hints that start moving a line into the caches. Any address will do.

macro_rules! hints {
    ($($(#[$comment:meta])* $name:ident: $x86:ident, $arm:literal;)+) => {$(
        $(#[$comment])*
        #[inline(always)]
        pub fn $name<T>(address: *const T) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch never faults, and every x86-64 CPU has the instruction.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::$x86 }>(address.cast());
            }
            #[cfg(target_arch = "aarch64")]
            // SAFETY: a prefetch never faults, and changes neither registers nor memory.
            unsafe {
                std::arch::asm!(
                    concat!("prfm ", $arm, ", [{}]"),
                    in(reg) address,
                    options(nostack, readonly, preserves_flags),
                );
            }
            let _ = address;
        }
    )+};
}

hints! {
    /// For a line that is needed within some hundreds of cycles.
    to_l1: _MM_HINT_T0, "pldl1keep";
    /// For a line that is needed later.
    to_l2: _MM_HINT_T1, "pldl2keep";
    /// For a line that is read once, and is not to push others out of the larger caches.
    in_passing: _MM_HINT_NTA, "pldl1strm";
}
