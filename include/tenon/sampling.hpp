// Samplers, and the inducers for hops that are drawn apart. Part of tenon.hpp.

#ifndef TENON_SAMPLING_HPP
#define TENON_SAMPLING_HPP

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base.hpp"
#include "context.hpp"
#include "csr.hpp"
#include "tensor.hpp"

namespace tenon {

class HeteroCsr : public detail::Handle<tenon_hetero_csr, tenon_hetero_csr_destroy> {
public:
    using Handle::Handle;
    HeteroCsr() : Handle(detail::result<tenon_hetero_csr *>(tenon_hetero_csr_create)) {}

    void add(const std::string &name, const std::string &source_type,
             const std::string &target_type, const Csr &csr) {
        check(tenon_hetero_csr_add(handle(), detail::c_str(name), detail::c_str(source_type),
                                   detail::c_str(target_type), csr.handle()));
    }
};

/// The C struct, with its defaults already set.
struct NeighborSamplerOptions : tenon_neighbor_sampler_options {
    NeighborSamplerOptions()
        : tenon_neighbor_sampler_options(detail::defaults(tenon_neighbor_sampler_options_init)) {}
};

class NeighborSampler
    : public detail::Handle<tenon_neighbor_sampler, tenon_neighbor_sampler_destroy> {
public:
    using Handle::Handle;

    NeighborSampler(const Csr &csr, const Fanouts &fanouts,
                    const NeighborSamplerOptions &options = {},
                    const Context &context = Context::shared())
        : Handle(detail::result<tenon_neighbor_sampler *>(tenon_neighbor_sampler_create,
                                                          context.handle(), csr.handle(),
                                                          fanouts.data(), fanouts.size(),
                                                          &options)) {}

    NeighborSampler(const HeteroCsr &graph, const Fanouts &fanouts,
                    const NeighborSamplerOptions &options = {},
                    const Context &context = Context::shared())
        : Handle(detail::result<tenon_neighbor_sampler *>(tenon_neighbor_sampler_from_hetero_csr,
                                                          context.handle(), graph.handle(),
                                                          fanouts.data(), fanouts.size(),
                                                          &options)) {}

    void set_seed(uint64_t seed) const { check(tenon_neighbor_sampler_set_seed(handle(), seed)); }

    TensorMap sample(const Tensor &seeds, const Tensor *times = nullptr) const {
        return detail::map_from(tenon_neighbor_sampler_sample, handle(), seeds.handle(),
                                detail::handle_or_null(times));
    }

    TensorMap sample_by_type(const TensorMap &seeds, const TensorMap *times = nullptr) const {
        return detail::map_from(tenon_neighbor_sampler_sample_by_type, handle(), seeds.handle(),
                                detail::handle_or_null(times));
    }

    TensorMap draw(const Tensor &nodes, int64_t fanout, const Tensor *times = nullptr) const {
        return detail::map_from(tenon_neighbor_sampler_draw, handle(), nodes.handle(),
                                detail::handle_or_null(times), fanout);
    }
};

/// The C struct, with its defaults already set.
struct NegativeOptions : tenon_negative_pair_options {
    NegativeOptions()
        : tenon_negative_pair_options(detail::defaults(tenon_negative_pair_options_init)) {}
};

class NegativeSampler
    : public detail::Handle<tenon_negative_sampler, tenon_negative_sampler_destroy> {
public:
    using Handle::Handle;

    explicit NegativeSampler(const Csr &csr, uint64_t seed = 0,
                             const Context &context = Context::shared())
        : Handle(create(csr, seed, context)) {}

    void set_seed(uint64_t seed) const { check(tenon_negative_sampler_set_seed(handle(), seed)); }

    TensorMap sample(size_t count, const NegativeOptions &options = {}) const {
        return detail::map_from(tenon_negative_sampler_sample, handle(), count, &options);
    }

    TensorMap sample_for(const Tensor &sources, size_t per_source,
                         const NegativeOptions &options = {}) const {
        return detail::map_from(tenon_negative_sampler_sample_for, handle(), sources.handle(),
                                per_source, &options);
    }

private:
    static tenon_negative_sampler *create(const Csr &csr, uint64_t seed, const Context &context) {
        auto options = detail::defaults(tenon_negative_sampler_options_init);
        options.seed = seed;
        return detail::result<tenon_negative_sampler *>(tenon_negative_sampler_create,
                                                        context.handle(), csr.handle(), &options);
    }
};

inline TensorMap stitch(size_t count, const Refs<TensorMap> &parts,
                        const Context &context = Context::shared()) {
    const auto handles = detail::handles(parts);
    return detail::map_from(tenon_stitch, context.handle(), count, handles.data(), handles.size());
}

class Inducer : public detail::Handle<tenon_inducer, tenon_inducer_destroy> {
public:
    using Handle::Handle;

    explicit Inducer(const Context &context = Context::shared())
        : Handle(detail::result<tenon_inducer *>(tenon_inducer_create, context.handle())) {}

    Tensor start(const Tensor &seeds) {
        return detail::tensor_from(tenon_inducer_start, handle(), seeds.handle());
    }

    TensorMap induce(const Tensor &sources, const Tensor &neighbors, const Tensor &counts) {
        return detail::map_from(tenon_inducer_induce, handle(), sources.handle(),
                                neighbors.handle(), counts.handle());
    }
};

/// What one hop drew along one type of edge.
struct HeteroHop {
    std::string source_type, target_type;
    const Tensor &sources, &neighbors, &counts;
};

class HeteroInducer : public detail::Handle<tenon_hetero_inducer, tenon_hetero_inducer_destroy> {
public:
    using Handle::Handle;

    explicit HeteroInducer(const Context &context = Context::shared())
        : Handle(detail::result<tenon_hetero_inducer *>(tenon_hetero_inducer_create,
                                                        context.handle())) {}

    TensorMap start(const TensorMap &seeds) {
        return detail::map_from(tenon_hetero_inducer_start, handle(), seeds.handle());
    }

    TensorMap induce(const std::vector<HeteroHop> &hops) {
        std::vector<tenon_hetero_hop> structs(hops.size(), detail::defaults(tenon_hetero_hop_init));
        std::vector<const tenon_hetero_hop *> pointers;
        for (size_t i = 0; i < hops.size(); i++) {
            structs[i].source_type = detail::c_str(hops[i].source_type);
            structs[i].target_type = detail::c_str(hops[i].target_type);
            structs[i].sources = hops[i].sources.handle();
            structs[i].neighbors = hops[i].neighbors.handle();
            structs[i].counts = hops[i].counts.handle();
            pointers.push_back(&structs[i]);
        }
        return detail::map_from(tenon_hetero_inducer_induce, handle(), pointers.data(),
                                pointers.size());
    }
};

}  // namespace tenon

#endif  // TENON_SAMPLING_HPP
