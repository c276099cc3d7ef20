// The session that a Runtime and its clones share. Part of fastdeploy.hpp.

#ifndef TENON_COMPAT_FASTDEPLOY_ENGINE_HPP
#define TENON_COMPAT_FASTDEPLOY_ENGINE_HPP

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "ranges.hpp"
#include "settings.hpp"

namespace tenon::compat::fastdeploy::internal {

inline Graph load(const RuntimeOption &option) {
    const std::string &model = option.model_file, &params = option.params_file;
    if (model.empty()) refuse("there is no model; call SetModelPath or SetModelBuffer");
    if (option.model_format == ModelFormat::PADDLE) {
        if (!option.model_from_memory_) return Graph::load_paddle(model, params);
        return Graph::load_paddle_bytes(model.data(), model.size(), params.data(), params.size());
    }
    if (!params.empty()) {
        notice("an ONNX model holds its own weights, so the parameters given have no effect");
    }
    if (!option.model_from_memory_) return Graph::load_onnx(model);
    return Graph::load_onnx_bytes(model.data(), model.size());
}

inline Context context_of(const ContextOptions &options) {
    const bool is_usual = options.device_type == TENON_DEVICE_CPU && options.threads == 0;
    return is_usual ? Context::shared() : Context(options);
}

/// Any number of threads may run it at once.
class Engine {
public:
    explicit Engine(const RuntimeOption &option)
        : settings_(settings_of(option)),
          context_(context_of(settings_.context)),
          graph_(load(option)),
          ranges_path_(internal::ranges_path(option)),
          records_runs_(!ranges_path_.empty() && option.trt_option.shapes_.empty()) {
        const TrtBackendOption &trt = option.trt_option;
        for (const auto &[name, range] : trt.shapes_) check_range(name, range);
        const bool is_fixed = settings_.session.fixed_size != 0;
        const bool has_trials = trt.shapes_.empty() ? !trt.data_.empty() : !is_saved();
        // The trials have several shapes, and none of them is to fix the size.
        session_ = new_session(is_fixed && !has_trials);
        if (has_trials) {
            run_trials(trt, *session_);
            if (!ranges_path_.empty()) session_->save_shape_ranges(ranges_path_);
            if (is_fixed) session_ = new_session(true);
        }
        if (!is_fixed) graph_.reset();
        inputs = session_->inputs();
        outputs = session_->outputs();
    }

    ~Engine() {
        if (records_runs_ && runs_ > 0) save_ranges();
    }

    std::shared_ptr<const Session> session() const {
        const std::lock_guard<std::mutex> lock(mutex_);
        return session_;
    }

    const std::string &ranges_path() const { return ranges_path_; }

    /// Gives the outputs that are not bound.
    TensorMap run(const TensorMap &given, const TensorMap &bound) {
        const RunOptions options{&bound, nullptr};
        std::optional<TensorMap> results = run_if_shapes_matter(given, options);
        if (!results) results = session()->run(given, options);
        // A service may be killed, so the file is also written after 1, 2, 4, ... runs.
        const uint64_t count = ++runs_;
        if (records_runs_ && (count & (count - 1)) == 0) save_ranges();
        return std::move(*results);
    }

    std::vector<ValueInfo> inputs, outputs;

private:
    using Shapes = std::map<std::string, Shape>;

    bool is_saved() const {
        std::error_code ignored;
        return !ranges_path_.empty() && std::filesystem::exists(ranges_path_, ignored);
    }

    std::shared_ptr<const Session> new_session(bool is_fixed) const {
        SessionOptions options = settings_.session;
        options.fixed_size = is_fixed;
        if (is_saved()) options.shape_ranges_path = ranges_path_.c_str();
        if (settings_.buffer_policy) options.buffer_policy = &*settings_.buffer_policy;
        return std::make_shared<const Session>(*graph_, options, context_);
    }

    /// Does the run that fixes the size, or the one that ends that. Others are left to the caller.
    std::optional<TensorMap> run_if_shapes_matter(const TensorMap &given,
                                                  const RunOptions &options) {
        std::unique_lock<std::mutex> lock(mutex_);
        if (!graph_) return std::nullopt;
        Shapes shapes;
        for (size_t i = 0; i < given.count(); i++) {
            shapes[given.name_at(i)] = given.get_at(i).shape();
        }
        if (shapes == fixed_shapes_) return std::nullopt;
        // A run that is at fault for another reason throws here, and changes nothing.
        const auto session = fixed_shapes_ ? new_session(false) : session_;
        TensorMap results = session->run(given, options);
        if (!fixed_shapes_) {
            fixed_shapes_ = std::move(shapes);
            return results;
        }
        session_ = session;
        graph_.reset();
        lock.unlock();
        notice("enable_fixed_size_opt: the shapes changed, so each now gets its own plan");
        return results;
    }

    /// A full disk is no reason to lose a run's results.
    void save_ranges() const {
        if (status_of([&] { session()->save_shape_ranges(ranges_path_); }) == TENON_OK) return;
        notice(std::string("collect_trt_shape: ") + tenon_last_error());
    }

    const Settings settings_;
    const Context context_;
    /// Kept only while the size is fixed, to plan again from.
    std::optional<Graph> graph_;
    const std::string ranges_path_;
    const bool records_runs_;
    std::atomic<uint64_t> runs_{0};
    /// It guards `graph_` and what follows.
    mutable std::mutex mutex_;
    std::optional<Shapes> fixed_shapes_;
    std::shared_ptr<const Session> session_;
};

}  // namespace tenon::compat::fastdeploy::internal

#endif  // TENON_COMPAT_FASTDEPLOY_ENGINE_HPP
