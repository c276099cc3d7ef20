// Tenon for C++17: classes that own the handles of tenon.h, and exceptions in place of statuses.
//
//     tenon::Session session(tenon::Graph::load_onnx("model.onnx"));
//     tenon::Tensor image(TENON_DTYPE_F32, {1, 3, 224, 224});
//     tenon::TensorMap outputs = session.run({{"input", image}});
//     for (float score : outputs.get_at(0).data<float>()) std::cout << score << '\n';
//
// The methods are named after the C functions, so tenon.h says what they do. Objects can be moved
// but not copied. Calls of const methods may overlap.

#ifndef TENON_HPP
#define TENON_HPP

#include "tenon/base.hpp"
#include "tenon/buffer.hpp"
#include "tenon/context.hpp"
#include "tenon/conv.hpp"
#include "tenon/csr.hpp"
#include "tenon/custom.hpp"
#include "tenon/graph.hpp"
#include "tenon/loading.hpp"
#include "tenon/memory.hpp"
#include "tenon/optimizer.hpp"
#include "tenon/packer.hpp"
#include "tenon/queue.hpp"
#include "tenon/sampling.hpp"
#include "tenon/scheduler.hpp"
#include "tenon/session.hpp"
#include "tenon/system.hpp"
#include "tenon/tensor.hpp"

#endif  // TENON_HPP
