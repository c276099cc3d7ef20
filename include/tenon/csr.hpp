// Data graphs in compressed sparse rows. Part of tenon.hpp.

#ifndef TENON_CSR_HPP
#define TENON_CSR_HPP

#include <string>

#include "base.hpp"
#include "context.hpp"
#include "tensor.hpp"

namespace tenon {

/// The C struct, with its defaults already set.
struct CsrOptions : tenon_csr_options {
    CsrOptions() : tenon_csr_options(detail::defaults(tenon_csr_options_init)) {}
};

/// The C struct, with its defaults already set.
struct CsrBuildOptions : tenon_csr_build_options {
    CsrBuildOptions() : tenon_csr_build_options(detail::defaults(tenon_csr_build_options_init)) {}
};

class Csr : public detail::Handle<tenon_csr, tenon_csr_destroy> {
public:
    using Handle::Handle;

    Csr(const Tensor &indptr, const Tensor &indices, const CsrOptions &options = {},
        const Context &context = Context::shared())
        : Handle(detail::result<tenon_csr *>(tenon_csr_create, context.handle(), indptr.handle(),
                                             indices.handle(), &options)) {}

    static Csr from_edges(const Tensor &sources, const Tensor &targets,
                          const CsrBuildOptions &options = {},
                          const Context &context = Context::shared()) {
        return Csr(detail::result<tenon_csr *>(tenon_csr_from_edges, context.handle(),
                                               sources.handle(), targets.handle(), &options));
    }

    static Csr load(const std::string &path, tenon_access access = TENON_ACCESS_MAP,
                    const Context &context = Context::shared()) {
        return Csr(detail::result<tenon_csr *>(tenon_csr_load, context.handle(),
                                               detail::c_str(path), access));
    }

    void save(const std::string &path) const {
        check(tenon_csr_save(handle(), detail::c_str(path)));
    }

    tenon_csr_info describe() const {
        auto info = detail::defaults(tenon_csr_info_init);
        check(tenon_csr_describe(handle(), &info));
        return info;
    }

    TensorMap arrays() const {
        return TensorMap(detail::result<tenon_tensor_map *>(tenon_csr_arrays, handle()));
    }
};

}  // namespace tenon

#endif  // TENON_CSR_HPP
