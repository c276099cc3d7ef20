// Translations of the operators that move a window over images, or change their size.
#pragma once

#include <aidge/operator/Pad.hpp>
#include <aidge/operator/Resize.hpp>
#include <algorithm>
#include <limits>
#include <numeric>

#include "site.hpp"

namespace tenon_aidge {

template <std::size_t Axes>
using Sizes = std::array<Aidge::DimSize_t, Axes>;

template <std::size_t Axes>
Attributes window(const Site &site, const char *dilations) {
    site.require_channels_first();
    return {{"kernel_shape", site.ints<Sizes<Axes>>("kernel_dims")},
            {"strides", site.ints<Sizes<Axes>>("stride_dims")},
            {"dilations", site.ints<Sizes<Axes>>(dilations)}};
}

template <std::size_t Axes>
void convolve(const Site &site, const char *op_type, std::size_t groups) {
    Attributes attributes = window<Axes>(site, "dilation_dims");
    attributes["group"] = static_cast<int64_t>(groups);
    site.call.expect_channels_last();
    site.finish(op_type, site.inputs(), std::move(attributes));
}

template <std::size_t Axes>
void conv(const Site &site) {
    convolve<Axes>(site, "Conv", 1);
}

/// Aidge imports a channel multiplier as this operator too, and then cannot infer its output.
template <std::size_t Axes>
void depthwise_conv(const Site &site) {
    const auto channels = site.tensor(0).dims().at(1), filters = site.tensor(1).dims().at(0);
    if (filters != channels) {
        throw std::runtime_error(
            fmt::format("it has {} filters for {} channels; expected one for each, since Aidge's "
                        "ConvDepthWise has no channel multiplier",
                        filters, channels));
    }
    convolve<Axes>(site, "Conv", channels);
}

template <std::size_t Axes>
void transposed_conv(const Site &site) {
    convolve<Axes>(site, "ConvTranspose", 1);
}

template <std::size_t Axes>
void max_pool(const Site &site) {
    Attributes attributes = window<Axes>(site, "dilations");
    attributes["ceil_mode"] = site.integer<bool>("ceil_mode");
    attributes["storage_order"] = site.integer<bool>("storage_order");
    site.call.expect_unread(site.op.getOutput(1));  // The indices of the maxima.
    site.finish("MaxPool", site.inputs(), std::move(attributes));
}

template <std::size_t Axes>
void average_pool(const Site &site) {
    Attributes attributes = window<Axes>(site, "dilations");
    attributes["ceil_mode"] = site.integer<bool>("ceil_mode");
    std::string input = site.input(0);
    // A border that is not to be counted is cut off, and becomes the pool's own padding.
    const Ints border = site.ints<Sizes<2 * Axes>>("ignore_pads");
    if (border != Ints(2 * Axes, 0)) {
        Ints cuts(2 * Axes), axes(Axes);
        std::transform(border.begin(), border.end(), cuts.begin(), std::negate<>());
        std::iota(axes.begin(), axes.end(), 2);
        input = site.call.compute("Pad", {input, site.constant(cuts), "", site.constant(axes)});
        attributes["pads"] = border;
    }
    site.finish("AveragePool", {input}, std::move(attributes));
}

inline void global_average_pool(const Site &site) {
    site.require_floats();
    site.require_channels_first();
    site.finish("GlobalAveragePool", site.inputs());
}

inline Attribute lowest(tenon_dtype dtype) {
    switch (dtype) {
        case TENON_DTYPE_F16: return -65504.0f;
        case TENON_DTYPE_F32: return std::numeric_limits<float>::lowest();
        case TENON_DTYPE_F64: throw std::runtime_error("it cannot pad with the lowest float64");
        case TENON_DTYPE_I8: return int64_t{INT8_MIN};
        case TENON_DTYPE_I16: return int64_t{INT16_MIN};
        case TENON_DTYPE_I32: return int64_t{INT32_MIN};
        case TENON_DTYPE_I64: return int64_t{INT64_MIN};
        default: return int64_t{0};
    }
}

inline std::string padding_value(const Site &site, Aidge::PaddingMode mode) {
    if (mode == Aidge::PaddingMode::ConstantLowest) return site.scalar(lowest(site.dtype()));
    if (site.has_input(2)) return site.cast(site.input(2), site.dtype());
    const auto &value = site.attribute<Aidge::Tensor>("constant_value");
    if (value.isUndefined()) return "";
    return site.cast(site.call.use(std::make_shared<Aidge::Tensor>(value), true), site.dtype());
}

/// Aidge copies the inputs for the amounts and the axes to attributes, when it infers shapes.
inline void pad(const Site &site) {
    using Mode = Aidge::PaddingMode;
    const Mode mode = site.attribute<Mode>("mode");
    const std::string name = mode == Mode::Edge      ? "edge"
                             : mode == Mode::Reflect ? "reflect"
                             : mode == Mode::Wrap    ? "wrap"
                                                     : "constant";
    const Ints axes = site.ints<std::vector<int8_t>>("axes");
    site.finish("Pad",
                {site.input(0), site.constant(site.attribute<Ints>("pads")),
                 padding_value(site, mode), axes.empty() ? "" : site.constant(axes)},
                {{"mode", name}});
}

inline Attributes interpolation(const Site &site) {
    using Mode = Aidge::Interpolation::Mode;
    using Transformation = Aidge::Interpolation::CoordinateTransformation;
    // Aidge's names for both are ONNX's.
    const std::string mode = EnumStrings<Mode>::data[site.integer<Mode>("interpolation_mode")];
    const char *policies[] = {"stretch", "not_larger", "not_smaller"};
    const auto transformation = site.integer<Transformation>("coordinate_transformation_mode");
    Attributes attributes = {
        {"coordinate_transformation_mode",
         std::string(EnumStrings<Transformation>::data[transformation])},
        {"keep_aspect_ratio_policy",
         std::string(policies[site.integer<Aidge::AspectRatio>("aspect_ratio")])},
        {"cubic_coeff_a", site.attribute<float>("cubic_coeff_a")},
        {"extrapolation_value", site.attribute<float>("extrapolation_value")},
        {"antialias", site.integer<bool>("antialias")},
        {"exclude_outside", site.integer<bool>("exclude_outside")},
    };
    attributes[mode == "linear" || mode == "cubic" ? "mode" : "nearest_mode"] = mode;
    return attributes;
}

inline void resize(const Site &site) {
    require(site.attribute<Aidge::PaddingMode>("padding_mode") == Aidge::PaddingMode::Edge,
            "its padding_mode must be edge");
    Attributes attributes = interpolation(site);
    const Ints axes = site.ints<std::vector<int8_t>>("axes");
    if (!axes.empty()) attributes["axes"] = axes;
    std::string region = site.cast(site.input(1), TENON_DTYPE_F32);
    if (const auto &given = site.attribute<Floats>("roi"); region.empty() && !given.empty()) {
        region = site.call.compute("Constant", {}, {{"value_floats", given}});
    }
    site.finish("Resize",
                {site.input(0), region, site.cast(site.input(2), TENON_DTYPE_F32),
                 site.cast(site.input(3), TENON_DTYPE_I64)},
                std::move(attributes));
}

}  // namespace tenon_aidge
