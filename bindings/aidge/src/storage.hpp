// The memory of an Aidge tensor whose backend is "tenon".
#pragma once

#include <aidge/backend/TensorImpl.hpp>
#include <aidge/data/Tensor.hpp>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <tenon.hpp>
#include <vector>

#include "arrays.hpp"

namespace tenon_aidge {

inline constexpr const char *backend_name = "tenon";

/// To Aidge it is row-major host memory. But until someone asks for its address, only this class
/// can read or write it. So an image may keep its channels last, as Tenon's kernels want them, and
/// every write is known. Once the address is lent, it stays row-major and may change at any time.
class Storage final : public Aidge::TensorImpl {
    using Count = Aidge::NbElts_t;
    using Device = std::pair<std::string, Aidge::DeviceIdx_t>;
    using Dims = std::vector<Aidge::DimSize_t>;
    using Lock = std::lock_guard<std::mutex>;

public:
    Storage(Aidge::DataType dtype, const Dims &dims)
        : TensorImpl(backend_name, 0, dims),
          rows_(Aidge::Registrar<Aidge::Tensor>::create({"cpu", dtype})(0, dims)),
          dims_(dims) {}

    /// The elements of a tensor that is the whole of this storage, in their present layout.
    Array read(const Aidge::Tensor &tensor, bool may_have_channels_last) {
        const Lock lock(guard_);
        if (is_in_image_ && may_have_channels_last) return {image_->view(), true, stamp_};
        return {wrap(tensor, settled().hostPtr()), false, is_lent_ ? no_stamp : stamp_};
    }

    /// A place for all of such a tensor's new elements.
    Array overwrite(const Aidge::Tensor &tensor, bool wants_channels_last) {
        const Lock lock(guard_);
        stamp_ = next_stamp();
        is_in_image_ = false;
        postponed_ = nullptr;
        if (!wants_channels_last || is_lent_) return {wrap(tensor, rows_->hostPtr()), false};
        if (!image_) image_.emplace(dtype_of(tensor), shape_of(tensor));
        is_in_image_ = true;
        return {image_->view(), true};
    }

    /// Has `fill` write the rows if they are ever asked for. It refuses if they are lent.
    bool postpone(std::function<void(void *rows)> fill) {
        const Lock lock(guard_);
        if (is_lent_) return false;
        stamp_ = next_stamp();
        is_in_image_ = false;
        postponed_ = std::move(fill);
        return true;
    }

    void *rawPtr(Count offset) override { return lend().rawPtr(offset); }
    void *hostPtr(Count offset) override { return lend().hostPtr(offset); }
    const void *rawPtr(Count offset) const override { return std::as_const(lend()).rawPtr(offset); }
    const void *hostPtr(Count offset) const override {
        return std::as_const(lend()).hostPtr(offset);
    }
    void setRawPtr(void *pointer, Count length) override { lend().setRawPtr(pointer, length); }

    void copy(const void *source, Count length, Count offset) override {
        change().copy(source, length, offset);
    }
    void copyCast(const void *source, Aidge::DataType dtype, Count length, Count offset) override {
        change().copyCast(source, dtype, length, offset);
    }
    void copyFromDevice(const void *source, const Device &, Count length, Count offset) override {
        copy(source, length, offset);
    }
    void copyFromHost(const void *source, Count length, Count offset) override {
        copy(source, length, offset);
    }
    void accumulate(const void *source, Count length, Count offset) override {
        change().accumulate(source, length, offset);
    }
    void accumulateCast(const void *source, Aidge::DataType dtype, Count length,
                        Count offset) override {
        change().accumulateCast(source, dtype, length, offset);
    }
    void accumulateFromDevice(const void *source, const Device &, Count length,
                              Count offset) override {
        accumulate(source, length, offset);
    }
    void accumulateFromHost(const void *source, Count length, Count offset) override {
        accumulate(source, length, offset);
    }
    void zeros() override { change().zeros(); }
    void ones() override { change().ones(); }

    void copyToHost(void *target, Count length, Count offset) const override {
        look().copyToHost(target, length, offset);
    }
    bool operator==(const TensorImpl &other) const override {
        const auto *twin = dynamic_cast<const Storage *>(&other);
        return look() == (twin ? twin->look() : other);
    }

    /// Aidge calls this for every output whenever it infers shapes, mostly with the same dims.
    void resize(Dims dims) override {
        if (dims == dims_) return;
        change().resize(dims);
        TensorImpl::resize(dims);
        image_.reset();
        dims_ = std::move(dims);
    }
    std::size_t capacity() const noexcept override {
        const Lock lock(guard_);
        return is_in_image_ || postponed_ ? size() : rows_->capacity();
    }
    std::size_t scalarSize() const noexcept override { return rows_->scalarSize(); }

    /// The storage that `tensor` is the whole of, or null if it is a part or of another backend.
    static Storage *of(const Aidge::Tensor &tensor) {
        auto *storage = dynamic_cast<Storage *>(tensor.impl().get());
        const bool is_plain = tensor.isContiguous() && tensor.implOffset() == 0;
        return storage && is_plain && storage->dims_ == tensor.dims() ? storage : nullptr;
    }

private:
    static Stamp next_stamp() {
        static std::atomic<Stamp> last{no_stamp};
        return ++last;
    }

    /// The rows, brought up to date. The image stays as it is, for kernels that are reading it.
    TensorImpl &settled() const {
        if (is_in_image_) image_->copy_to_rows(rows_->hostPtr());
        if (postponed_) postponed_(rows_->hostPtr());
        is_in_image_ = false;
        postponed_ = nullptr;
        return *rows_;
    }

    TensorImpl &look() const {
        const Lock lock(guard_);
        return settled();
    }

    TensorImpl &change() {
        const Lock lock(guard_);
        stamp_ = next_stamp();
        return settled();
    }

    TensorImpl &lend() const {
        const Lock lock(guard_);
        is_lent_ = true;
        return settled();
    }

    // Under the parallel scheduler, several operators read one tensor at once.
    mutable std::mutex guard_;
    /// Aidge's own storage, which takes no memory until it is used.
    const std::shared_ptr<TensorImpl> rows_;
    Dims dims_;
    std::optional<Image> image_;
    mutable std::function<void(void *)> postponed_;
    Stamp stamp_ = next_stamp();
    mutable bool is_in_image_ = false;
    mutable bool is_lent_ = false;
};

/// A tensor's own memory, whatever its backend, offset and strides.
inline Array in_place(const Aidge::Tensor &tensor) {
    if (!tensor.impl()) throw std::runtime_error("one of its tensors has no backend");
    void *first = tensor.impl()->hostPtr(tensor.implOffset());
    if (!first) {
        throw std::runtime_error("one of its tensors is on the backend \"" + tensor.backend() +
                                 "\", and not in the host's memory");
    }
    return {wrap(tensor, first), false};
}

inline Array read(const Aidge::Tensor &tensor, bool may_have_channels_last) {
    Storage *storage = Storage::of(tensor);
    return storage ? storage->read(tensor, may_have_channels_last) : in_place(tensor);
}

inline Array overwrite(const Aidge::Tensor &tensor, bool wants_channels_last) {
    Storage *storage = Storage::of(tensor);
    return storage ? storage->overwrite(tensor, wants_channels_last) : in_place(tensor);
}

}  // namespace tenon_aidge
