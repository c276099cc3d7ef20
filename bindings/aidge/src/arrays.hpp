// Aidge's tensors as Tenon's.
#pragma once

#include <aidge/data/Tensor.hpp>
#include <cstdint>
#include <stdexcept>
#include <tenon.hpp>

#include "context.hpp"

namespace tenon_aidge {

/// Two arrays with the same stamp have the same elements, unless it is `no_stamp`.
using Stamp = std::uint64_t;
inline constexpr Stamp no_stamp = 0;

/// The elements of one of Aidge's tensors.
struct Array {
    tenon::Tensor elements;
    /// Whether `elements` is NHWC, while the tensor is NCHW.
    bool has_channels_last;
    Stamp stamp = no_stamp;
};

inline tenon_dtype dtype_of(const Aidge::Tensor &tensor) {
    using Aidge::DataType;
    switch (tensor.dtype()) {
        case DataType::Float16: return TENON_DTYPE_F16;
        case DataType::Float32: return TENON_DTYPE_F32;
        case DataType::Float64: return TENON_DTYPE_F64;
        case DataType::Boolean: return TENON_DTYPE_BOOL;
        case DataType::Int8: return TENON_DTYPE_I8;
        case DataType::Int16: return TENON_DTYPE_I16;
        case DataType::Int32: return TENON_DTYPE_I32;
        case DataType::Int64: return TENON_DTYPE_I64;
        case DataType::UInt8: return TENON_DTYPE_U8;
        case DataType::UInt16: return TENON_DTYPE_U16;
        case DataType::UInt32: return TENON_DTYPE_U32;
        case DataType::UInt64: return TENON_DTYPE_U64;
        default: throw std::runtime_error(fmt::format("Tenon has no dtype {}", tensor.dtype()));
    }
}

inline tenon::Shape shape_of(const Aidge::Tensor &tensor) {
    return {tensor.dims().begin(), tensor.dims().end()};
}

/// With no strides, it is row-major.
inline tenon::Tensor wrap(void *first, tenon_dtype dtype, const tenon::Shape &shape,
                          const tenon::Shape &strides = {}) {
    tenon_tensor_info info;
    tenon_tensor_info_init(&info, sizeof info);
    info.data = first;
    info.dtype = dtype;
    info.shape = shape.data();
    info.strides = strides.empty() ? nullptr : strides.data();
    info.rank = shape.size();
    return tenon::Tensor::wrap(info);
}

inline tenon::Tensor wrap(const Aidge::Tensor &tensor, void *first) {
    tenon::Shape strides;
    if (!tensor.isContiguous()) strides.assign(tensor.strides().begin(), tensor.strides().end());
    return wrap(first, dtype_of(tensor), shape_of(tensor), strides);
}

/// Memory for a batch of images with their channels last.
class Image {
public:
    Image(tenon_dtype dtype, const tenon::Shape &nchw)
        : dtype_(dtype), nhwc_{nchw[0], nchw[2], nchw[3], nchw[1]}, memory_(dtype, nhwc_) {}

    tenon::Tensor view() const { return wrap(memory_.describe().data, dtype_, nhwc_); }

    void copy_to_rows(void *nchw) const {
        const int64_t width = nhwc_[2], area = nhwc_[1] * width;
        wrap(nchw, dtype_, nhwc_, {nhwc_[3] * area, width, 1, area})
            .copy_from(memory_, *CurrentContext::get());
    }

private:
    tenon_dtype dtype_;
    tenon::Shape nhwc_;
    tenon::Tensor memory_;
};

}  // namespace tenon_aidge
