// Translations of the other operators.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "site.hpp"

namespace tenon_aidge {

using Translation = std::function<void(const Site &)>;

/// One of Tenon's operators with the same inputs. `floats` gives its names for float attributes.
inline Translation same(const char *op_type, std::map<std::string, std::string> floats = {}) {
    return [=](const Site &site) {
        Attributes attributes;
        for (const auto &[from, to] : floats) attributes[to] = site.attribute<float>(from);
        site.finish(op_type, site.inputs(), std::move(attributes));
    };
}

inline Translation along_axis(const char *op_type) {
    return [=](const Site &site) {
        site.finish(op_type, site.inputs(), {{"axis", site.integer<int32_t>("axis")}});
    };
}

/// Aidge copies the input for the axes to the attribute, when it infers shapes.
inline Translation reduction(const char *op_type) {
    return [=](const Site &site) {
        const Ints axes = site.ints<std::vector<int32_t>>("axes");
        site.finish(op_type, {site.input(0), axes.empty() ? "" : site.constant(axes)},
                    {{"keepdims", site.integer<bool>("keep_dims")},
                     {"noop_with_empty_axes", site.integer<bool>("noop_with_empty_axes")}});
    };
}

inline void mean(const Site &site) {
    site.require_floats();
    reduction("ReduceMean")(site);
}

inline void arg_max(const Site &site) {
    const std::string indices =
        site.call.compute("ArgMax", site.inputs(),
                          {{"axis", site.integer<int32_t>("axis")},
                           {"keepdims", site.integer<bool>("keep_dims")},
                           {"select_last_index", site.integer<bool>("select_last_index")}});
    site.finish("Cast", {indices}, {{"to", int64_t{dtype_of(*site.op.getOutput(0))}}});
}

inline void transpose(const Site &site) {
    const Ints order = site.ints<std::vector<Aidge::DimSize_t>>("output_dims_order");
    site.finish("Transpose", site.inputs(),
                order.empty() ? Attributes{} : Attributes{{"perm", order}});
}

inline void clip(const Site &site) {
    site.require_floats();
    const auto bound = [&](Aidge::IOIndex_t index, const char *name) {
        return site.has_input(index) ? site.cast(site.input(index, true), site.dtype())
                                     : site.scalar(site.attribute<float>(name));
    };
    site.finish("Clip", {site.input(0), bound(1, "min"), bound(2, "max")});
}

/// It takes rows as long as its weights', whatever its input's shape.
inline void fully_connected(const Site &site) {
    site.require_floats();
    const auto width = static_cast<int64_t>(site.tensor(1).dims().at(1));
    const std::string rows =
        site.call.compute("Reshape", {site.input(0), site.constant({-1, width})});
    site.finish("Gemm", {rows, site.input(1), site.input(2)}, {{"transB", int64_t{1}}});
}

/// One matrix on the right is nearly always a layer's weights, which are worth packing.
inline void matrix_product(const Site &site) {
    site.finish("MatMul", {site.input(0), site.input(1, site.tensor(1).nbDims() == 2)});
}

inline void batch_norm(const Site &site) {
    require(!site.attribute<bool>("training_mode"), "its training_mode must be off");
    site.require_channels_first();
    same("BatchNormalization", {{"epsilon", "epsilon"}})(site);
}

inline void instance_norm(const Site &site) {
    site.require_channels_first();
    same("InstanceNormalization", {{"epsilon", "epsilon"}})(site);
}

inline void local_response_norm(const Site &site) {
    // Aidge's window of an even size has one more channel than ONNX's.
    require(site.integer<int32_t>("size") % 2 == 1, "its size must be odd");
    site.require_channels_first();
    site.finish("LRN", site.inputs(),
                {{"size", site.integer<int32_t>("size")},
                 {"alpha", site.attribute<float>("alpha")},
                 {"beta", site.attribute<float>("beta")},
                 {"bias", site.attribute<float>("bias")}});
}

inline void dropout(const Site &site) {
    bool is_training = site.attribute<bool>("training_mode");
    if (site.has_input(2)) {
        const tenon::Tensor mode = read(site.tensor(2), false).elements.cast(TENON_DTYPE_BOOL);
        is_training = mode.data<const bool>()[0];
    }
    require(!is_training, "its training_mode must be off");
    site.finish("Dropout", {site.input(0)});
}

}  // namespace tenon_aidge
