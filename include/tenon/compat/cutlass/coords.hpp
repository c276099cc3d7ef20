// Coordinates: short rows of integers. Part of cutlass.hpp.

#ifndef TENON_COMPAT_CUTLASS_COORDS_HPP
#define TENON_COMPAT_CUTLASS_COORDS_HPP

#include <cstdint>
#include <initializer_list>

namespace tenon::compat::cutlass {

namespace internal {

/// In 64 bits. Past those it wraps, and only for sizes that no run accepts.
inline int64_t product(std::initializer_list<int64_t> factors) {
    uint64_t result = 1;
    for (int64_t factor : factors) result *= static_cast<uint64_t>(factor);
    return static_cast<int64_t>(result);
}

}  // namespace internal

template <int Rank, class Index_ = int>
class Coord {
public:
    using Index = Index_;
    static constexpr int kRank = Rank;

    explicit Coord(Index all = 0) {
        for (Index &value : values_) value = all;
    }

    Coord(const Index (&values)[Rank]) {
        for (int dim = 0; dim < Rank; dim++) values_[dim] = values[dim];
    }

    Index &at(int dim) { return values_[dim]; }
    const Index &at(int dim) const { return values_[dim]; }
    Index &operator[](int dim) { return values_[dim]; }
    const Index &operator[](int dim) const { return values_[dim]; }

    int64_t product() const {
        int64_t result = 1;
        for (Index value : values_) result = internal::product({result, value});
        return result;
    }

    bool operator==(const Coord &other) const {
        for (int dim = 0; dim < Rank; dim++) {
            if (at(dim) != other.at(dim)) return false;
        }
        return true;
    }
    bool operator!=(const Coord &other) const { return !(*this == other); }

private:
    Index values_[Rank];
};

template <class T, class... Others>
Coord<1 + sizeof...(Others), T> make_Coord(T first, Others... others) {
    const T values[] = {first, static_cast<T>(others)...};
    return values;
}

/// The extent of a tensor, channels last, a place in it, or the padding of an image.
struct Tensor4DCoord : Coord<4> {
    Tensor4DCoord() = default;
    Tensor4DCoord(const Coord<4> &values) : Coord(values) {}

    /// It takes any integers, so that braces around those of 64 bits are no error.
    template <class N, class H, class W, class C>
    Tensor4DCoord(N n, H h, W w, C c) : Coord(make_Coord(static_cast<int>(n), h, w, c)) {}

    int &n() { return at(0); }
    int &h() { return at(1); }
    int &w() { return at(2); }
    int &c() { return at(3); }
    const int &n() const { return at(0); }
    const int &h() const { return at(1); }
    const int &w() const { return at(2); }
    const int &c() const { return at(3); }
};

/// A stride or a dilation, the vertical one first.
struct MatrixCoord : Coord<2> {
    MatrixCoord() = default;
    MatrixCoord(const Coord<2> &values) : Coord(values) {}

    template <class Row, class Column>
    MatrixCoord(Row row, Column column) : Coord(make_Coord(static_cast<int>(row), column)) {}

    int &row() { return at(0); }
    int &column() { return at(1); }
    const int &row() const { return at(0); }
    const int &column() const { return at(1); }
};

namespace gemm {

/// The sizes of the product of an M x K matrix and a K x N one.
struct GemmCoord : Coord<3, int64_t> {
    GemmCoord(int64_t m = 0, int64_t n = 0, int64_t k = 0) : Coord(make_Coord(m, n, k)) {}

    int64_t m() const { return at(0); }
    int64_t n() const { return at(1); }
    int64_t k() const { return at(2); }
};

}  // namespace gemm

}  // namespace tenon::compat::cutlass

#endif  // TENON_COMPAT_CUTLASS_COORDS_HPP
