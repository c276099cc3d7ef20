// Pointers with a layout, which says where each element lies. Part of cutlass.hpp.

#ifndef TENON_COMPAT_CUTLASS_REFS_HPP
#define TENON_COMPAT_CUTLASS_REFS_HPP

#include <cstdint>
#include <type_traits>

#include "coords.hpp"

namespace tenon::compat::cutlass {

namespace layout {

/// Channels last, for images, outputs and (as KRSC) filters. Its three strides count elements, and
/// are those of W, H and N. With all of them 0, every pixel is the same row of channels.
class TensorNHWC {
public:
    using TensorCoord = Tensor4DCoord;
    using Stride = Coord<3, int64_t>;

    TensorNHWC() = default;

    template <class Index>
    TensorNHWC(const Coord<3, Index> &strides) : TensorNHWC(strides[0], strides[1], strides[2]) {}

    template <class W, class H, class N>
    TensorNHWC(W w, H h, N n) : stride_(make_Coord(static_cast<int64_t>(w), h, n)) {}

    /// The layout without gaps for a tensor of this extent.
    static TensorNHWC packed(const Tensor4DCoord &extent) {
        const int64_t row = int64_t{extent.w()} * extent.c();
        return {extent.c(), row, internal::product({extent.h(), row})};
    }

    Stride &stride() { return stride_; }
    const Stride &stride() const { return stride_; }

    /// The offset of an element.
    int64_t operator()(const Tensor4DCoord &at) const {
        return at.n() * stride_[2] + at.h() * stride_[1] + at.w() * stride_[0] + at.c();
    }

    /// How many elements a tensor of this extent takes, with its gaps.
    int64_t capacity(const Tensor4DCoord &extent) const { return extent.n() * stride_[2]; }

private:
    Stride stride_;
};

}  // namespace layout

/// Keeping the memory alive is up to you.
template <class Element_, class Layout_ = layout::TensorNHWC>
class TensorRef {
public:
    using Element = Element_;
    using Layout = Layout_;

    TensorRef() = default;
    TensorRef(Element *pointer, const Layout &strides) : data_(pointer), layout_(strides) {}

    /// A ref to elements that may change is also one to constant ones.
    template <class Other, class = std::enable_if_t<std::is_same_v<const Other, Element>>>
    TensorRef(const TensorRef<Other, Layout> &other) : TensorRef(other.data(), other.layout()) {}

    void reset(Element *pointer = nullptr) { data_ = pointer; }
    void reset(Element *pointer, const Layout &strides) { *this = {pointer, strides}; }

    bool good() const { return data_ != nullptr; }
    Element *data() const { return data_; }
    Layout &layout() { return layout_; }
    const Layout &layout() const { return layout_; }
    typename Layout::Stride stride() const { return layout_.stride(); }
    int64_t stride(int dim) const { return layout_.stride()[dim]; }

    /// For the host's memory only.
    Element &at(const Tensor4DCoord &place) const { return data_[layout_(place)]; }

private:
    Element *data_ = nullptr;
    Layout layout_;
};

}  // namespace tenon::compat::cutlass

#endif  // TENON_COMPAT_CUTLASS_REFS_HPP
