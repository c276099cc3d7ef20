//! Each vector operation against scalar code, on every instruction set that the machine has.

use super::*;

const SAMPLES: [f32; 9] =
    [0.0, -1.5, 2.25, 1e-20, -3e20, 7.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

fn check<V: Vector>(name: &str, vector: V, expected: f32) {
    for &lane in &vector.lanes()[..V::LANES] {
        assert!(lane == expected || (lane.is_nan() && expected.is_nan()), "{name}: {lane}");
    }
}

struct Lanewise;

impl Routine for Lanewise {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        for (a, b) in SAMPLES.into_iter().flat_map(|a| SAMPLES.map(|b| (a, b))) {
            let (x, y, two) = (simd.splat(a), simd.splat(b), simd.splat(2.0));
            check("add", x + y, a + b);
            check("sub", x - y, a - b);
            check("mul", x * y, a * b);
            check("div", x / y, a / b);
            check("mul_add", x.mul_add(two, y), a * 2.0 + b);
            check("at_least", x.at_least(two), if a < 2.0 { 2.0 } else { a });
            check("at_most", x.at_most(two), if a > 2.0 { 2.0 } else { a });
            let either_nan = a.is_nan() || b.is_nan();
            check("maximum", x.maximum(y), if either_nan { f32::NAN } else { a.max(b) });
            check("abs", x.abs(), a.abs());
            check("sqrt", x.sqrt(), a.sqrt());
            check("if_less", x.if_less(y, two, y), if a < b { 2.0 } else { b });
        }
        check("shift", simd.splat(f32::from_bits(130)).shift_into_exponent(), 8.0);
    }
}

struct Partial;

impl Routine for Partial {
    #[inline(always)]
    unsafe fn run<S: Simd>(self, simd: S) {
        let source: [f32; MAX_LANES] = std::array::from_fn(|i| i as f32 + 1.0);
        for count in 0..=S::LANES {
            let padded = |fill| std::array::from_fn(|i| if i < count { source[i] } else { fill });
            let mut target = [-1.0; MAX_LANES];
            // SAFETY: both arrays hold a whole vector.
            unsafe {
                assert_eq!(simd.load_partial(source.as_ptr(), count).lanes(), padded(0.0));
                simd.load(source.as_ptr()).store_partial(target.as_mut_ptr(), count);
            }
            assert_eq!(target, padded(-1.0));
        }
    }
}

#[test]
fn vectors_behave_as_scalars_do() {
    for cpu in Cpu::all() {
        // SAFETY: these routines hold no pointers.
        unsafe {
            cpu.run(Lanewise);
            cpu.run(Partial);
        }
    }
}
