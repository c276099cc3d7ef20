// The ranges of trt_option.SetShape, and the file that collect_trt_shape keeps.
// Part of fastdeploy.hpp.

#ifndef TENON_COMPAT_FASTDEPLOY_RANGES_HPP
#define TENON_COMPAT_FASTDEPLOY_RANGES_HPP

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "../../session.hpp"
#include "option.hpp"

namespace tenon::compat::fastdeploy::internal {

inline std::string range_text(const Range<int32_t> &range) {
    return list_text(range.min) + ", " + list_text(range.opt) + " and " + list_text(range.max);
}

/// The 64-bit FNV-1a hash, which unlike std::hash is the same in every build.
inline uint64_t digest(const std::string &bytes, uint64_t hash = 0xcbf29ce484222325) {
    for (char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    return hash;
}

/// What changes when a model's file does, or one of Paddle's in its folder.
inline std::string identity_of(const std::string &model) {
    namespace fs = std::filesystem;
    const fs::path path = fs::canonical(model);
    std::set<fs::path> files = {path};
    if (fs::is_directory(path)) {
        files.clear();
        for (const fs::directory_entry &entry : fs::directory_iterator(path)) {
            if (entry.path().extension().string().rfind(".pd", 0) == 0) files.insert(entry.path());
        }
    }
    std::string identity = path.string();
    for (const fs::path &file : files) {
        identity += " " + std::to_string(fs::file_size(file)) + " " +
                    std::to_string(int64_t{fs::last_write_time(file).time_since_epoch().count()});
    }
    return identity;
}

inline std::filesystem::path ranges_folder(const std::string &beside) {
    if (!beside.empty()) return std::filesystem::absolute(beside).parent_path();
    const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
    if (cache && *cache) return std::filesystem::path(cache) / "tenon";
    if (home && *home) return std::filesystem::path(home) / ".cache/tenon";
    refuse("collect_trt_shape needs a folder: set serialize_file, XDG_CACHE_HOME or HOME");
}

/// Its name follows from the model and the ranges, so that a file never goes stale. It is empty if
/// no file is wanted.
inline std::string ranges_path(const RuntimeOption &option) try {
    const std::string &beside = option.trt_option.serialize_file, &model = option.model_file;
    if (!option.paddle_infer_option.collect_trt_shape) {
        if (!beside.empty()) {
            notice("serialize_file has no effect without collect_trt_shape: no engine is saved");
        }
        return "";
    }
    unsigned long long hash = digest(option.model_from_memory_ ? model : identity_of(model));
    for (const auto &[name, range] : option.trt_option.shapes_) {
        hash = digest(name + range_text(range), hash);
    }
    char name[40];
    std::snprintf(name, sizeof name, "shape-ranges-%016llx.json", hash);
    const std::filesystem::path folder = ranges_folder(beside);
    std::filesystem::create_directories(folder);
    return (folder / name).string();
} catch (const std::filesystem::filesystem_error &error) {
    throw Error(TENON_IO_ERROR, std::string("collect_trt_shape: ") + error.what());
}

inline void check_range(const std::string &name, const Range<int32_t> &range) {
    const auto &[min, opt, max] = range;
    bool is_ordered = min.size() == opt.size() && opt.size() == max.size();
    for (size_t axis = 0; is_ordered && axis < min.size(); axis++) {
        is_ordered = 0 <= min[axis] && min[axis] <= opt[axis] && opt[axis] <= max[axis];
    }
    if (is_ordered) return;
    refuse(quote(name) + " has shapes " + range_text(range) + "; expected 0 <= min <= opt <= max");
}

inline std::vector<std::string> names_of(const std::vector<ValueInfo> &values) {
    std::vector<std::string> names;
    for (const ValueInfo &value : values) names.push_back(value.name);
    return names;
}

/// The position of an input or output.
inline size_t position_of(const std::string &name, const std::vector<ValueInfo> &values) {
    for (size_t i = 0; i < values.size(); i++) {
        if (values[i].name == name) return i;
    }
    refuse("the name is " + quote(name) + "; expected one of " + list_text(names_of(values)));
}

enum class Corner { least, usual, greatest };

template <class T>
const std::vector<T> &at_corner(const Range<T> &range, Corner corner) {
    return corner == Corner::least ? range.min : corner == Corner::usual ? range.opt : range.max;
}

inline Shape trial_shape(const TrtBackendOption &trt, const ValueInfo &input, Corner corner) {
    if (const auto found = trt.shapes_.find(input.name); found != trt.shapes_.end()) {
        const std::vector<int32_t> &sizes = at_corner(found->second, corner);
        return {sizes.begin(), sizes.end()};
    }
    bool is_fixed = input.shape.has_value();
    for (int64_t size : input.shape.value_or(Shape())) is_fixed &= size != TENON_ANY_SIZE;
    if (is_fixed) return *input.shape;
    refuse("input " + quote(input.name) + " has no range; give it one with SetShape");
}

inline Tensor trial_input(const TrtBackendOption &trt, const ValueInfo &input, Corner corner) {
    const Tensor tensor(TENON_DTYPE_F32, trial_shape(trt, input, corner));
    const Span<float> elements = tensor.data<float>();
    const auto found = trt.data_.find(input.name);
    const auto *given = found == trt.data_.end() ? nullptr : &at_corner(found->second, corner);
    if (given && given->size() != elements.size()) {
        refuse("SetInputData gives " + quote(input.name) + " " + std::to_string(given->size()) +
               " values; expected " + std::to_string(elements.size()));
    }
    for (size_t i = 0; i < elements.size(); i++) elements[i] = given ? (*given)[i] : 1;
    return tensor.cast(input.dtype);
}

/// Runs at the ends of the ranges, and then twice at the usual shapes, to make those so.
inline void run_trials(const TrtBackendOption &trt, const Session &session) {
    const std::vector<ValueInfo> inputs = session.inputs();
    for (const auto &entry : trt.shapes_) position_of(entry.first, inputs);
    for (const auto &entry : trt.data_) position_of(entry.first, inputs);
    for (Corner corner : {Corner::greatest, Corner::least, Corner::usual, Corner::usual}) {
        TensorMap tensors;
        for (const ValueInfo &input : inputs) {
            tensors.set(input.name, trial_input(trt, input, corner));
        }
        session.run(tensors);
    }
}

}  // namespace tenon::compat::fastdeploy::internal

#endif  // TENON_COMPAT_FASTDEPLOY_RANGES_HPP
