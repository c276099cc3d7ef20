// Gathering features, and loading batches in the background. Part of tenon.hpp.

#ifndef TENON_LOADING_HPP
#define TENON_LOADING_HPP

#include <cstddef>
#include <optional>
#include <string>

#include "base.hpp"
#include "context.hpp"
#include "sampling.hpp"
#include "tensor.hpp"

namespace tenon {

inline Tensor gather(const Tensor &table, const Tensor &ids,
                     const Context &context = Context::shared()) {
    return detail::tensor_from(tenon_gather, context.handle(), table.handle(), ids.handle());
}

inline void gather_into(const Tensor &table, const Tensor &ids, Tensor &rows,
                        const Context &context = Context::shared()) {
    check(tenon_gather_into(context.handle(), table.handle(), ids.handle(), rows.handle()));
}

class FeatureTable : public detail::Handle<tenon_feature_table, tenon_feature_table_destroy> {
public:
    using Handle::Handle;

    explicit FeatureTable(const Refs<Tensor> &parts, const Tensor *id_map = nullptr,
                          const Context &context = Context::shared())
        : Handle(detail::result<tenon_feature_table *>(tenon_feature_table_create, context.handle(),
                                                       detail::handles(parts).data(), parts.size(),
                                                       detail::handle_or_null(id_map))) {}

    Tensor gather(const Tensor &ids) const {
        return detail::tensor_from(tenon_feature_table_gather, handle(), ids.handle());
    }

    void gather_into(const Tensor &ids, Tensor &rows) const {
        check(tenon_feature_table_gather_into(handle(), ids.handle(), rows.handle()));
    }
};

/// The C struct, with its defaults already set.
struct LoaderOptions : tenon_loader_options {
    LoaderOptions() : tenon_loader_options(detail::defaults(tenon_loader_options_init)) {}
};

class Loader : public detail::Handle<tenon_loader, tenon_loader_destroy> {
public:
    using Handle::Handle;

    Loader(const NeighborSampler &sampler, const Tensor &seeds, const LoaderOptions &options = {})
        : Handle(detail::result<tenon_loader *>(tenon_loader_create, sampler.handle(),
                                                seeds.handle(), &options)) {}

    void add_features(const std::string &name, const FeatureTable &table,
                      const std::string &ids = "nodes") {
        check(tenon_loader_add_features(handle(), detail::c_str(name), table.handle(),
                                        detail::c_str(ids)));
    }

    size_t batch_count() const {
        return detail::result<size_t>(tenon_loader_batch_count, handle());
    }
};

class Epoch : public detail::Handle<tenon_epoch, tenon_epoch_destroy> {
public:
    using Handle::Handle;

    explicit Epoch(const Loader &loader)
        : Handle(detail::result<tenon_epoch *>(tenon_epoch_create, loader.handle())) {}

    /// The next batch, or none after the last.
    std::optional<TensorMap> next() {
        auto *batch = detail::result<tenon_tensor_map *>(tenon_epoch_next, handle());
        return batch ? std::optional(TensorMap(batch)) : std::nullopt;
    }
};

}  // namespace tenon

#endif  // TENON_LOADING_HPP
