// FastDeploy's tensors. Part of fastdeploy.hpp.

#ifndef TENON_COMPAT_FASTDEPLOY_TENSOR_HPP
#define TENON_COMPAT_FASTDEPLOY_TENSOR_HPP

#include <cmath>
#include <cstdint>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "../../system.hpp"
#include "../../tensor.hpp"
#include "enums.hpp"

namespace tenon::compat::fastdeploy {

namespace internal {

inline int64_t element_count(const Shape &shape) {
    // The bytes of this many elements still fit in 63 bits.
    constexpr int64_t most = INT64_MAX / 8;
    int64_t count = 1;
    for (int64_t size : shape) {
        if (size < 0 || (size > 0 && count > most / size)) {
            refuse("the shape is " + list_text(shape) + ", which no tensor can have");
        }
        count *= size;
    }
    return count;
}

/// Memory that Tenon allocated, with what is asked of it most often.
struct Block {
    explicit Block(Tensor contiguous) : tensor(std::move(contiguous)), info(tensor.describe()) {
        bytes = element_count(tensor.shape()) * static_cast<int64_t>(tenon_dtype_bytes(info.dtype));
    }

    Tensor tensor;
    tenon_tensor_info info;
    int64_t bytes;
};

}  // namespace internal

/// A named row-major array, which owns its memory or borrows yours. A copy of one that owns has
/// its own elements, and a copy of one that borrows shares them.
class FDTensor {
public:
    std::string name;
    std::vector<int64_t> shape = {0};
    FDDataType dtype = FDDataType::INT8;
    Device device = Device::CPU;
    /// Which GPU. With -1, it is the current one.
    int device_id = -1;

    FDTensor() = default;
    explicit FDTensor(const std::string &tensor_name) : name(tensor_name) {}
    FDTensor(FDTensor &&) noexcept = default;
    FDTensor &operator=(FDTensor &&) noexcept = default;
    FDTensor &operator=(const FDTensor &other) { return *this = FDTensor(other); }

    FDTensor(const FDTensor &other) : FDTensor(other.alias()) {
        if (block_) own(block_->tensor.copy(context_of(block_->info)));
    }

    /// Borrows your memory, which must last as long as it is used.
    void SetExternalData(const std::vector<int64_t> &new_shape, FDDataType new_dtype, void *data,
                         Device new_device = Device::CPU, int new_device_id = -1) {
        describe_as(new_shape, new_dtype, new_device, new_device_id);
        external_ = data;
        block_.reset();
    }

    void SetData(const std::vector<int64_t> &new_shape, FDDataType new_dtype, void *data,
                 bool copy = false, Device new_device = Device::CPU, int new_device_id = -1) {
        // `data` may lie in the memory that this tensor owns now.
        FDTensor changed(name);
        changed.SetExternalData(new_shape, new_dtype, data, new_device, new_device_id);
        if (copy) changed.StopSharing();
        *this = std::move(changed);
    }

    /// Gives it zeroed memory of its own. An empty name leaves its name as it is.
    void Allocate(const std::vector<int64_t> &new_shape, FDDataType new_dtype,
                  const std::string &new_name = "", Device new_device = Device::CPU) {
        FDTensor changed(new_name.empty() ? name : new_name);
        changed.describe_as(new_shape, new_dtype, new_device, device_id);
        changed.own(Tensor(new_dtype, new_shape, context_of(changed.info())));
        *this = std::move(changed);
    }

    /// As Allocate, but it keeps memory of its own that is large enough, with the contents.
    void Resize(const std::vector<int64_t> &new_shape, FDDataType new_dtype,
                const std::string &new_name = "", Device new_device = Device::CPU) {
        const int64_t bytes = internal::element_count(new_shape) * FDDataTypeSize(new_dtype);
        if (!block_ || block_->bytes < bytes || new_device != device) {
            return Allocate(new_shape, new_dtype, new_name, new_device);
        }
        describe_as(new_shape, new_dtype, device, device_id);
        if (!new_name.empty()) name = new_name;
    }

    void Resize(const std::vector<int64_t> &new_shape) { Resize(new_shape, dtype, name, device); }

    /// A size of 0 keeps that axis's, and one size of -1 takes what is left.
    bool Reshape(const std::vector<int64_t> &new_shape) {
        return internal::succeeds("Reshape", [&] { shape = resolved(new_shape); });
    }

    bool IsShared() const { return external_ != nullptr; }

    /// Takes a copy of memory that it borrows.
    void StopSharing() {
        if (IsShared()) own(view().copy(context_of(info())));
    }

    void *MutableData() { return external_ || !block_ ? external_ : block_->info.data; }
    void *Data() { return MutableData(); }
    void *GetData() { return MutableData(); }
    const void *Data() const { return const_cast<FDTensor *>(this)->MutableData(); }
    const void *GetData() const { return Data(); }

    /// For a tensor on a GPU it is a copy, which lasts until the next call.
    const void *CpuData() const {
        if (device != Device::GPU) return Data();
        host_copy_ = std::make_shared<Tensor>(view().copy());
        return host_copy_->describe().data;
    }

    /// Both throw if the answer does not fit.
    int Numel() const { return as_int(internal::element_count(shape), "elements"); }
    int Nbytes() const { return as_int(bytes(), "bytes"); }

    std::vector<int64_t> Shape() const { return shape; }
    FDDataType Dtype() const { return dtype; }

    /// Prints a line to standard output, with the mean and the extremes of the elements.
    void PrintInfo(const std::string &prefix = "Debug TensorInfo: ") const {
        const std::string summary = Data() && bytes() > 0 ? statistics() : "";
        std::cout << prefix << "name=" << name << ", shape=" << internal::list_text(shape)
                  << ", dtype=" << dtype << summary << std::endl;
    }

    /// Not FastDeploy's: its memory as one of Tenon's tensors, which keeps what this one owns.
    Tensor view() const {
        const std::string subject = "tensor " + internal::quote(name);
        if (!Data() && bytes() > 0) internal::refuse(subject + " has no memory");
        // The fields are public, so they may have come to describe more than there is.
        if (block_ && bytes() > block_->bytes) {
            internal::refuse(subject + " has " + std::to_string(block_->bytes) +
                             " bytes, but its shape " + internal::list_text(shape) + " of " +
                             Str(dtype) + " needs " + std::to_string(bytes()));
        }
        if (block_ && (device == Device::GPU) != (block_->info.device_type == TENON_DEVICE_CUDA)) {
            internal::refuse(subject + " is not on " + Str(device) + ", as its field says");
        }
        return Tensor::wrap(info(), block_);
    }

private:
    friend class Runtime;

    /// Takes over a contiguous tensor, such as an output.
    FDTensor(const std::string &tensor_name, Tensor contiguous)
        : name(tensor_name), shape(contiguous.shape()),
          dtype(internal::data_type_of(contiguous.dtype())) {
        if (dtype == FDDataType::UNKNOWN1) {
            internal::refuse("tensor " + internal::quote(name) + " holds " +
                             tenon_dtype_name(contiguous.dtype()) + ", which no FDDataType is");
        }
        own(std::move(contiguous));
        if (block_->info.device_type == TENON_DEVICE_CUDA) device = Device::GPU;
    }

    /// The same fields and the same memory, owned or not.
    FDTensor alias() const {
        FDTensor other(name);
        other.shape = shape;
        other.dtype = dtype;
        other.device = device;
        other.device_id = device_id;
        other.external_ = external_;
        other.block_ = block_;
        return other;
    }

    /// It waits for a GPU, since the caller may then hand the pointer to any stream.
    void own(Tensor contiguous) {
        contiguous.synchronize();
        block_ = std::make_shared<const internal::Block>(std::move(contiguous));
        external_ = nullptr;
        if (block_->info.device_type == TENON_DEVICE_CUDA) device_id = block_->info.device_index;
    }

    void describe_as(const tenon::Shape &new_shape, FDDataType new_dtype, Device new_device,
                     int new_device_id) {
        shape = new_shape;
        dtype = new_dtype;
        device = new_device;
        device_id = new_device_id;
    }

    tenon_tensor_info info() const {
        auto given = detail::defaults(tenon_tensor_info_init);
        given.data = const_cast<void *>(Data());
        given.shape = shape.data();
        given.rank = shape.size();
        given.dtype = dtype;
        if (device == Device::GPU) {
            given.device_type = TENON_DEVICE_CUDA;
            given.device_index = device_id == -1 ? cuda_current_device() : device_id;
        }
        return given;
    }

    static Context context_of(const tenon_tensor_info &place) {
        return Context::shared(place.device_type, place.device_index);
    }

    int64_t bytes() const { return internal::element_count(shape) * FDDataTypeSize(dtype); }

    int as_int(int64_t count, const std::string &unit) const {
        if (count <= INT32_MAX) return static_cast<int>(count);
        internal::refuse("tensor " + internal::quote(name) + " has " + std::to_string(count) + " " +
                         unit + ", which is more than an int holds");
    }

    tenon::Shape resolved(const tenon::Shape &asked) const {
        tenon::Shape sizes = asked;
        int64_t *open = nullptr;
        for (size_t axis = 0; axis < sizes.size(); axis++) {
            if (sizes[axis] == 0 && axis < shape.size()) sizes[axis] = shape[axis];
            if (sizes[axis] == -1 && !open) *(open = &sizes[axis]) = 1;
        }
        const int64_t count = internal::element_count(shape);
        const int64_t known = internal::element_count(sizes);
        if (open && known > 0) *open = count / known;
        if (internal::element_count(sizes) == count) return sizes;
        internal::refuse("the shape is " + internal::list_text(asked) + "; expected one with " +
                         std::to_string(count) + " elements");
    }

    std::string statistics() const {
        const Tensor doubles = view().cast(TENON_DTYPE_F64);
        const Span<double> values = doubles.data<double>();
        double sum = 0, least = values[0], greatest = values[0];
        for (double value : values) {
            sum += value;
            least = std::fmin(least, value);
            greatest = std::fmax(greatest, value);
        }
        return ", mean=" + internal::number_text(sum / static_cast<double>(values.size())) +
               ", max=" + internal::number_text(greatest) + ", min=" + internal::number_text(least);
    }

    void *external_ = nullptr;
    std::shared_ptr<const internal::Block> block_;
    mutable std::shared_ptr<Tensor> host_copy_;
};

}  // namespace tenon::compat::fastdeploy

#endif  // TENON_COMPAT_FASTDEPLOY_TENSOR_HPP
