// FastDeploy's runtime, options and tensors, under their own names, in place of
// "fastdeploy/runtime.h". docs/cpp-compat.md lists the differences.
//
// A call that fails returns false or nullptr, and gives its reason as a notice and through
// tenon_last_error. One that has no way to say so throws tenon::Error, where FastDeploy would
// abort. An option that cannot apply draws a notice.

#ifndef TENON_COMPAT_FASTDEPLOY_HPP
#define TENON_COMPAT_FASTDEPLOY_HPP

#include "fastdeploy/enums.hpp"
#include "fastdeploy/option.hpp"
#include "fastdeploy/runtime.hpp"
#include "fastdeploy/tensor.hpp"
#include "notice.hpp"

// The symbols stay Tenon's, so another part of a program may link the real library.
namespace fastdeploy {
using namespace tenon::compat::fastdeploy;
}

#endif  // TENON_COMPAT_FASTDEPLOY_HPP
