// Data graphs in compressed sparse rows. Part of tenon.hpp.

#ifndef TENON_CSR_HPP
#define TENON_CSR_HPP

#include <cstdint>
#include <string>
#include <vector>

#include "base.hpp"
#include "context.hpp"
#include "tensor.hpp"

namespace tenon {

/// How many neighbours each hop draws for a node, or TENON_ALL_NEIGHBORS.
using Fanouts = std::vector<int64_t>;

/// The C struct, with its defaults already set.
struct CsrOptions : tenon_csr_options {
    CsrOptions() : tenon_csr_options(detail::defaults(tenon_csr_options_init)) {}
};

/// The C struct, with its defaults already set.
struct CsrBuildOptions : tenon_csr_build_options {
    CsrBuildOptions() : tenon_csr_build_options(detail::defaults(tenon_csr_build_options_init)) {}
};

/// The C struct, with its defaults already set.
struct CsrReadOptions : tenon_csr_read_options {
    CsrReadOptions() : tenon_csr_read_options(detail::defaults(tenon_csr_read_options_init)) {}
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

    static Csr read_edges(const std::string &path, const CsrReadOptions &options = {},
                          const Context &context = Context::shared()) {
        return Csr(detail::result<tenon_csr *>(tenon_csr_read_edges, context.handle(),
                                               detail::c_str(path), &options));
    }

    static Csr load(const std::string &path, tenon_access access = TENON_ACCESS_MAP,
                    const Context &context = Context::shared()) {
        return Csr(detail::result<tenon_csr *>(tenon_csr_load, context.handle(),
                                               detail::c_str(path), access));
    }

    void save(const std::string &path) const {
        check(tenon_csr_save(handle(), detail::c_str(path)));
    }

    /// The same graph for the context's device, where all work on it then runs.
    Csr place(const Context &context, tenon_csr_mode mode = TENON_CSR_MODE_DMA) const {
        return Csr(detail::result<tenon_csr *>(tenon_csr_place, context.handle(), handle(), mode));
    }

    tenon_csr_info describe() const {
        auto info = detail::defaults(tenon_csr_info_init);
        check(tenon_csr_describe(handle(), &info));
        return info;
    }

    TensorMap arrays() const { return detail::map_from(tenon_csr_arrays, handle()); }

    TensorMap subgraph(const Tensor &nodes, tenon_edge_ids edge_ids = TENON_EDGE_IDS_IF_STORED,
                       const Context &context = Context::shared()) const {
        return detail::map_from(tenon_csr_subgraph, context.handle(), handle(), nodes.handle(),
                                edge_ids);
    }

    Tensor neighbor_probabilities(const Tensor &seed_probabilities, const Fanouts &fanouts,
                                  const Context &context = Context::shared()) const {
        return detail::tensor_from(tenon_csr_neighbor_probabilities, context.handle(), handle(),
                                   seed_probabilities.handle(), fanouts.data(), fanouts.size());
    }

    Tensor spread_probabilities(const Tensor &probabilities, const Csr &sources,
                                const Tensor &source_probabilities, int64_t fanout,
                                const Context &context = Context::shared()) const {
        return detail::tensor_from(tenon_csr_spread_probabilities, context.handle(), handle(),
                                   probabilities.handle(), sources.handle(),
                                   source_probabilities.handle(), fanout);
    }
};

}  // namespace tenon

#endif  // TENON_CSR_HPP
