// Runtime, which runs a model. Part of fastdeploy.hpp.

#ifndef TENON_COMPAT_FASTDEPLOY_RUNTIME_HPP
#define TENON_COMPAT_FASTDEPLOY_RUNTIME_HPP

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine.hpp"
#include "option.hpp"
#include "tensor.hpp"

namespace tenon::compat::fastdeploy {

/// An input or output. A size of -1 may change from run to run.
struct TensorInfo {
    std::string name;
    std::vector<int> shape;
    FDDataType dtype = FDDataType::UNKNOWN1;

    friend std::ostream &operator<<(std::ostream &out, const TensorInfo &info) {
        return out << "TensorInfo(name: " << info.name << ", shape: "
                   << internal::list_text(info.shape) << ", dtype: " << info.dtype << ")";
    }
};

/// A model made ready to run. Threads may share the Infer that takes tensors; to bind tensors,
/// each needs a clone. Every run is over when its call returns.
class Runtime {
public:
    /// What Init was given, for you to read.
    RuntimeOption option;

    /// Checks the option and loads the model. If it fails, the runtime stays as it was.
    bool Init(const RuntimeOption &given) {
        return internal::succeeds("Init", [&] {
            Runtime fresh;
            fresh.start(given, std::make_shared<internal::Engine>(given));
            *this = std::move(fresh);
        });
    }

    /// Gives the outputs in order, in the host's memory. The inputs go by their names.
    bool Infer(const std::vector<FDTensor> &inputs, std::vector<FDTensor> *outputs) {
        return internal::succeeds("Infer", [&] {
            if (!outputs) internal::refuse("outputs is a null pointer");
            TensorMap given;
            for (const FDTensor &input : inputs) given.set(input.name, ready(input));
            const TensorMap results = engine().run(given, TensorMap());
            std::vector<FDTensor> tensors;
            for (const ValueInfo &output : engine().outputs) {
                Tensor result = results.get(output.name);
                if (result.describe().device_type != TENON_DEVICE_CPU) result = result.copy();
                tensors.push_back(FDTensor(output.name, std::move(result)));
            }
            *outputs = std::move(tensors);
        });
    }

    /// Runs on the bound tensors. Other outputs are on the GPU if any input is.
    bool Infer() {
        return internal::succeeds("Infer", [&] {
            TensorMap given, bound;
            for (const auto &[name, input] : inputs_) given.set(name, ready(*input));
            for (const auto &[name, output] : outputs_) bound.set(name, ready(*output));
            const TensorMap results = engine().run(given, bound);
            // Dropping a view of a GPU's memory waits for the work on it.
            given = TensorMap();
            bound = TensorMap();
            for (size_t i = 0; i < results_.size(); i++) {
                keep(engine().outputs[i].name, results, results_[i]);
            }
            has_results_ = true;
        });
    }

    /// Has Infer read that input from the memory that the tensor has now, with its shape now.
    bool BindInputTensor(const std::string &name, const FDTensor &input) {
        return internal::succeeds("BindInputTensor", [&] {
            internal::position_of(name, engine().inputs);
            inputs_[name] = binding(name, input);
        });
    }

    /// Has Infer write that output to the tensor's memory, whose shape and dtype must be the
    /// output's. A tensor with no memory gets each result instead, and must outlive the runs.
    bool BindOutputTensor(const std::string &name, FDTensor &output) {
        return internal::succeeds("BindOutputTensor", [&] {
            internal::position_of(name, engine().outputs);
            outputs_.erase(name);
            receivers_.erase(name);
            if (output.Data()) {
                outputs_[name] = binding(name, output);
            } else {
                receivers_[name] = &output;
            }
        });
    }

    /// An output of the latest Infer on bound tensors. Later ones put theirs in the same place.
    FDTensor *GetOutputTensor(const std::string &name) {
        FDTensor *found = nullptr;
        internal::succeeds("GetOutputTensor", [&] {
            const size_t position = internal::position_of(name, engine().outputs);
            if (!has_results_) internal::refuse("no output has a value until Infer() has run");
            found = &results_[position];
        });
        return found;
    }

    int NumInputs() const { return static_cast<int>(GetInputInfos().size()); }
    int NumOutputs() const { return static_cast<int>(GetOutputInfos().size()); }

    /// Both throw if there is none at that position.
    TensorInfo GetInputInfo(int index) const { return info_at(engine().inputs, index); }
    TensorInfo GetOutputInfo(int index) const { return info_at(engine().outputs, index); }

    std::vector<TensorInfo> GetInputInfos() const { return infos(&internal::Engine::inputs); }
    std::vector<TensorInfo> GetOutputInfos() const { return infos(&internal::Engine::outputs); }

    /// A runtime with no tensors bound, for you to delete, or nullptr. It shares this one's weights
    /// and plans, unless it is for another GPU.
    Runtime *Clone(void *stream = nullptr, int device_id = -1) const {
        auto clone = std::make_unique<Runtime>();
        const bool is_made = internal::succeeds("Clone", [&] {
            engine();
            if (gpu_ == -1 && (stream || device_id != -1)) {
                internal::notice("Clone: a stream or a device has no effect without UseGpu");
            }
            RuntimeOption changed = option;
            const bool moves = gpu_ != -1 && device_id != -1 && device_id != gpu_;
            if (moves) changed.device_id = device_id;
            // A stream belongs to one GPU.
            changed.external_stream_ = stream || moves ? stream : stream_;
            clone->start(changed, moves ? std::make_shared<internal::Engine>(changed) : engine_);
        });
        return is_made ? clone.release() : nullptr;
    }

    /// Not FastDeploy's: Tenon's own session, for its profile and statistics.
    std::shared_ptr<const Session> session() const { return engine().session(); }

    /// Not FastDeploy's: the file of collect_trt_shape, or "".
    std::string shape_ranges_path() const { return engine().ranges_path(); }

private:
    using Binding = std::shared_ptr<const FDTensor>;

    void start(const RuntimeOption &given, std::shared_ptr<internal::Engine> loaded) {
        if (given.device == Device::GPU) {
            gpu_ = given.device_id;
            stream_ = given.external_stream_;
        }
        if (const int found = stream_ ? cuda_stream_device(stream_) : gpu_; found != gpu_) {
            internal::refuse("the stream is of cuda:" + std::to_string(found) +
                             "; expected one of cuda:" + std::to_string(gpu_));
        }
        option = given;
        engine_ = std::move(loaded);
        results_.resize(engine_->outputs.size());
    }

    internal::Engine &engine() const {
        if (!engine_) internal::refuse("the runtime has no model until Init succeeds");
        return *engine_;
    }

    /// The stream is not kept, since programs destroy it while the runtime lives on.
    Tensor ready(const FDTensor &tensor) const {
        FDTensor placed = tensor.alias();
        if (placed.device_id == -1) placed.device_id = gpu_;
        Tensor view = placed.view();
        if (stream_) view.wait_for_stream(stream_);
        return view;
    }

    static Binding binding(const std::string &name, const FDTensor &tensor) {
        const auto bound = std::make_shared<FDTensor>(tensor.alias());
        bound->name = name;
        return bound;
    }

    void keep(const std::string &name, const TensorMap &results, FDTensor &kept) {
        const auto bound = outputs_.find(name);
        kept = bound == outputs_.end() ? FDTensor(name, results.get(name)) : bound->second->alias();
        if (const auto receiver = receivers_.find(name); receiver != receivers_.end()) {
            *receiver->second = kept.alias();
        }
    }

    static TensorInfo info_at(const std::vector<ValueInfo> &values, int index) {
        const size_t position = internal::at_least(0, index, "index");
        if (position >= values.size()) {
            internal::refuse("index is " + std::to_string(index) + "; expected less than " +
                             std::to_string(values.size()));
        }
        const ValueInfo &value = values[position];
        TensorInfo info{value.name, {}, internal::data_type_of(value.dtype)};
        for (int64_t size : value.shape.value_or(Shape())) {
            info.shape.push_back(size > INT32_MAX ? -1 : static_cast<int>(size));
        }
        return info;
    }

    std::vector<TensorInfo> infos(std::vector<ValueInfo> internal::Engine::*list) const {
        std::vector<TensorInfo> all;
        while (engine_ && all.size() < (*engine_.*list).size()) {
            all.push_back(info_at(*engine_.*list, static_cast<int>(all.size())));
        }
        return all;
    }

    std::shared_ptr<internal::Engine> engine_;
    /// It is -1 on the CPU.
    int gpu_ = -1;
    void *stream_ = nullptr;
    std::map<std::string, Binding> inputs_, outputs_;
    std::map<std::string, FDTensor *> receivers_;
    std::vector<FDTensor> results_;
    bool has_results_ = false;
};

}  // namespace tenon::compat::fastdeploy

#endif  // TENON_COMPAT_FASTDEPLOY_RUNTIME_HPP
