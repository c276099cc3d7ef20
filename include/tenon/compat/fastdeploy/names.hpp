// Paddle's names for passes and operators, as Tenon's. Part of fastdeploy.hpp.
//
// tests/python/test_cpp_compat.py holds both tables to those of tenon.compat.fastdeploy.

#ifndef TENON_COMPAT_FASTDEPLOY_NAMES_HPP
#define TENON_COMPAT_FASTDEPLOY_NAMES_HPP

// The C library's, since <regex> takes seconds to compile.
#include <regex.h>

#include <cctype>
#include <set>
#include <string>
#include <vector>

#include "../../system.hpp"
#include "reports.hpp"

namespace tenon::compat::fastdeploy::internal {

struct Translation {
    const char *theirs, *ours;
};

/// Paddle has a pass for each pattern, and Tenon one for each kind of pattern.
inline constexpr Translation pass_patterns[] = {
    {"(depthwise_)?conv(2d)?(_transpose)?(_eltwiseadd)?_bn_fuse_pass", "fold_batch_norm"},
    {"conv(2d|3d|_transpose)?_(bias|activation|elementwise_add2?|add)[[:alnum:]_]*_pass",
     "fuse_epilogues"},
    {"(fc|fc_[[:alnum:]_]+|matmul_(activation|elementwise_add)[[:alnum:]_]*)_(fuse|mkldnn)_pass",
     "fuse_epilogues"},
    {"constant_folding_pass", "fold_constants"},
    {"identity_(scale_)?op_clean_pass|simplify_with_basic_ops_pass", "remove_identities"},
    {"(silu|gelu|sigmoid_elementmul)_fuse_pass", "recognize_activations"},
    {"layer_norm_fuse_pass", "recognize_norms"},
    {"multihead_matmul_fuse_pass[[:alnum:]_]*|self_attention_fuse_pass", "fuse_attention"},
    {"conv_(bias_mkldnn|elementwise_add|affine_channel)_fuse_pass", "fold_arithmetic"},
    {"fc_fuse_pass", "fuse_bias"},
};

/// One of Paddle's has a row for each of ONNX's that it may become.
inline constexpr Translation operator_names[] = {
    {"arg_max", "ArgMax"},
    {"bilinear_interp", "Resize"},
    {"batch_norm", "BatchNormalization"},
    {"conv2d", "Conv"},
    {"conv2d_transpose", "ConvTranspose"},
    {"deformable_conv", "DeformConv"},
    {"depthwise_conv2d", "Conv"},
    {"fc", "MatMul"},
    {"flatten_contiguous_range", "Reshape"},
    {"group_norm", "GroupNormalization"},
    {"instance_norm", "InstanceNormalization"},
    {"layer_norm", "LayerNormalization"},
    {"lookup_table", "Gather"},
    {"multiclass_nms3", "tenon.MulticlassNms"},
    {"nearest_interp", "Resize"},
    {"pad3d", "Pad"},
    {"pool2d", "AveragePool"},
    {"pool2d", "GlobalAveragePool"},
    {"pool2d", "GlobalMaxPool"},
    {"pool2d", "MaxPool"},
    {"relu6", "Clip"},
    {"rnn", "GRU"},
    {"rnn", "LSTM"},
    {"rnn", "RNN"},
    {"scale", "Add"},
    {"scale", "Mul"},
    {"strided_slice", "Slice"},
};

inline bool matches(const std::string &pattern, const std::string &name) {
    regex_t compiled;
    const std::string whole = "^(" + pattern + ")$";
    const char *text = detail::c_str(name);
    if (regcomp(&compiled, whole.c_str(), REG_EXTENDED | REG_NOSUB) != 0) throw std::bad_alloc();
    const bool is_match = regexec(&compiled, text, 0, nullptr, 0) == 0;
    regfree(&compiled);
    return is_match;
}

/// Leaves out, with a notice, those that have no match.
inline std::vector<std::string> tenon_passes(const std::vector<std::string> &names) {
    std::set<std::string> known, found;
    for (const Pass &pass : passes()) known.insert(pass.name);
    for (const std::string &name : names) {
        std::set<std::string> ours;
        if (known.count(name)) ours.insert(name);
        for (const Translation &row : pass_patterns) {
            if (known.count(row.ours) && matches(row.theirs, name)) ours.insert(row.ours);
        }
        if (ours.empty()) {
            notice("DeletePass: no pass matches " + quote(name) + "; Tenon's are " +
                   list_text(known));
        }
        found.insert(ours.begin(), ours.end());
    }
    return {found.begin(), found.end()};
}

inline std::string without_prefix(const std::string &name, const std::string &prefix) {
    return name.rfind(prefix, 0) == 0 ? name.substr(prefix.size()) : name;
}

/// An operator's name without its family or its version, as "add" of "elementwise_add".
inline std::string stem_of(const std::string &name) {
    std::string stem = without_prefix(without_prefix(name, "elementwise_"), "tenon.");
    if (matches(".*2", stem)) stem.resize(stem.size() - (matches(".*_v2", stem) ? 3 : 1));
    return stem;
}

/// Most differ from ONNX's only in their spelling, as "reduce_mean" does.
inline std::string letters_of(const std::string &name) {
    std::string letters;
    for (char c : without_prefix(name, "tenon.")) {
        if (c != '_') letters += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    }
    return letters;
}

inline std::vector<std::string> operators_for(const std::string &name) {
    const std::string stem = stem_of(name), letters = letters_of(stem);
    std::vector<std::string> ours;
    for (const Translation &row : operator_names) {
        if (stem == row.theirs) ours.emplace_back(row.ours);
    }
    if (!ours.empty()) return ours;
    for (const std::string &known : operators()) {
        if (letters_of(known) == letters) return {known};
    }
    return {};
}

/// Leaves out, with a notice, those that have no match.
inline std::vector<std::string> tenon_operators(const std::vector<std::string> &names) {
    std::set<std::string> found;
    for (const std::string &name : names) {
        const std::vector<std::string> ours = operators_for(name);
        if (ours.empty()) notice("DisableTrtOps: no operator of Tenon's matches " + quote(name));
        found.insert(ours.begin(), ours.end());
    }
    return {found.begin(), found.end()};
}

}  // namespace tenon::compat::fastdeploy::internal

#endif  // TENON_COMPAT_FASTDEPLOY_NAMES_HPP
