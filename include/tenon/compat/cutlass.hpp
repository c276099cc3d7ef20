// CUTLASS's names for 2-D convolution, with one class template in place of its kernel types.
//
//     using Conv = tenon::compat::ImplicitGemm<cutlass::conv::Operator::kFprop, cutlass::half_t>;
//
// Pointers to a GPU's memory run there, and pointers to the host's run on the CPU. No call throws:
// after a Status other than kSuccess, tenon_last_error says why. docs/cpp-compat.md lists the
// differences.

#ifndef TENON_COMPAT_CUTLASS_HPP
#define TENON_COMPAT_CUTLASS_HPP

#include "cutlass/coords.hpp"
#include "cutlass/implicit_gemm.hpp"
#include "cutlass/numbers.hpp"
#include "cutlass/problem.hpp"
#include "cutlass/refs.hpp"
#include "cutlass/status.hpp"

// The symbols stay Tenon's, so another part of a program may use the real library.
namespace cutlass {
using namespace tenon::compat::cutlass;
}

#endif  // TENON_COMPAT_CUTLASS_HPP
