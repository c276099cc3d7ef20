// The options, which only store what they are told. Runtime::Init checks and copies them.
// Part of fastdeploy.hpp.

#ifndef TENON_COMPAT_FASTDEPLOY_OPTION_HPP
#define TENON_COMPAT_FASTDEPLOY_OPTION_HPP

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "enums.hpp"

namespace tenon::compat::fastdeploy {

/// How a batch and the network's steps are shared out. They apply after UseIpu.
struct IpuOption {
    int ipu_device_num = 1;
    int ipu_micro_batch_size = 1;
    bool ipu_enable_pipelining = false;
    int ipu_batches_per_step = 1;
    bool ipu_enable_fp16 = false;
    int ipu_replica_num = 1;
    float ipu_available_memory_proportion = 1;
    bool ipu_enable_half_partial = false;
};

/// The options of Paddle Inference. Here they apply to every back end.
struct PaddleBackendOption {
    bool enable_log_info = false;
    bool enable_mkldnn = true;
    int mkldnn_cache_size = -1;
    bool enable_memory_optimize = true;
    int gpu_mem_init_size = 100;
    bool enable_trt = false;
    bool enable_fixed_size_opt = false;
    bool collect_trt_shape = false;
    IpuOption ipu_option;
    std::vector<std::string> trt_disabled_ops_;
    std::vector<std::string> delete_pass_names;

    /// Adds operator types, by Paddle's names or ONNX's, that stay out of the GPU's engine.
    void DisableTrtOps(const std::vector<std::string> &ops) {
        for (const std::string &op : ops) trt_disabled_ops_.push_back(op);
    }

    /// Adds a pass to skip, by Paddle's name or Tenon's.
    void DeletePass(const std::string &name) { delete_pass_names.push_back(name); }

    void SetIpuConfig(bool enable_fp16, int replica_num, float available_memory_proportion,
                      bool enable_half_partial) {
        ipu_option.ipu_enable_fp16 = enable_fp16;
        ipu_option.ipu_replica_num = replica_num;
        ipu_option.ipu_available_memory_proportion = available_memory_proportion;
        ipu_option.ipu_enable_half_partial = enable_half_partial;
    }
};

namespace internal {

/// What an input has at its least, usual and greatest size.
template <class T>
struct Range {
    std::vector<T> min, opt, max;

    static Range of(const std::vector<T> &least, const std::vector<T> &usual,
                    const std::vector<T> &most) {
        return {least, usual.empty() ? least : usual, most.empty() ? least : most};
    }
};

}  // namespace internal

/// The inputs' ranges of shapes, which apply on any device, and settings for a GPU.
struct TrtBackendOption {
    bool enable_fp16 = false;
    size_t max_batch_size = 32;
    size_t max_workspace_size = size_t{1} << 30;
    std::string serialize_file;
    std::map<std::string, internal::Range<int32_t>> shapes_;
    std::map<std::string, internal::Range<float>> data_;

    /// Gives an input's least, usual and greatest shapes. One that is empty means the least.
    void SetShape(const std::string &name, const std::vector<int32_t> &min,
                  const std::vector<int32_t> &opt = {}, const std::vector<int32_t> &max = {}) {
        shapes_[name] = internal::Range<int32_t>::of(min, opt, max);
    }

    /// Gives an input's values at those shapes, for the runs that try them, in place of ones.
    void SetInputData(const std::string &name, const std::vector<float> &min,
                      const std::vector<float> &opt = {}, const std::vector<float> &max = {}) {
        data_[name] = internal::Range<float>::of(min, opt, max);
    }
};

/// A model, and how to run it.
struct RuntimeOption {
    ModelFormat model_format = ModelFormat::PADDLE;
    Device device = Device::CPU;
    int device_id = 0;
    Backend backend = Backend::UNKNOWN;
    int cpu_thread_num = -1;
    bool enable_pinned_memory = false;
    PaddleBackendOption paddle_infer_option;
    TrtBackendOption trt_option;
    /// Paths, or with `model_from_memory_`, the files' bytes.
    std::string model_file, params_file;
    bool model_from_memory_ = false;
    void *external_stream_ = nullptr;

    /// With no `params`, a Paddle model's weights are found beside it.
    void SetModelPath(const std::string &model, const std::string &params = "",
                      ModelFormat format = ModelFormat::PADDLE) {
        model_file = model;
        params_file = params;
        model_format = format;
        model_from_memory_ = false;
    }

    void SetModelBuffer(const std::string &model, const std::string &params = "",
                        ModelFormat format = ModelFormat::PADDLE) {
        SetModelPath(model, params, format);
        model_from_memory_ = true;
    }

    void UseCpu() { device = Device::CPU; }

    /// If there is no such CUDA device, Init fails.
    void UseGpu(int gpu_id = 0) {
        device = Device::GPU;
        device_id = gpu_id;
    }

    /// Has groups of the CPU's cores stand in for IPUs, as `ipu_option` says.
    void UseIpu(int device_num = 1, int micro_batch_size = 1, bool enable_pipelining = false,
                int batches_per_step = 1) {
        device = Device::IPU;
        IpuOption &ipu = paddle_infer_option.ipu_option;
        ipu.ipu_device_num = device_num;
        ipu.ipu_micro_batch_size = micro_batch_size;
        ipu.ipu_enable_pipelining = enable_pipelining;
        ipu.ipu_batches_per_step = batches_per_step;
    }

    /// With -1, it is as many as the process may use.
    void SetCpuThreadNum(int thread_num) { cpu_thread_num = thread_num; }

    /// Each run waits for what is queued on this cudaStream_t before it touches a GPU's tensor.
    void SetExternalStream(void *stream) { external_stream_ = stream; }

    void EnablePinnedMemory() { enable_pinned_memory = true; }
    void DisablePinnedMemory() { enable_pinned_memory = false; }

    void UsePaddleInferBackend() { backend = Backend::PDINFER; }
    void UsePaddleBackend() { backend = Backend::PDINFER; }
    void UseOrtBackend() { backend = Backend::ORT; }
    void UseOpenVINOBackend() { backend = Backend::OPENVINO; }

    /// As `enable_trt`, but Init fails without UseGpu.
    void UseTrtBackend() { backend = Backend::TRT; }

    // The rest are the older ways to reach `paddle_infer_option` and `trt_option`.

    void SetPaddleMKLDNN(bool enable = true) { paddle_infer_option.enable_mkldnn = enable; }
    void SetPaddleMKLDNNCacheSize(int size) { paddle_infer_option.mkldnn_cache_size = size; }
    void EnablePaddleLogInfo() { paddle_infer_option.enable_log_info = true; }
    void DisablePaddleLogInfo() { paddle_infer_option.enable_log_info = false; }
    void EnablePaddleTrtCollectShape() { paddle_infer_option.collect_trt_shape = true; }
    void DisablePaddleTrtCollectShape() { paddle_infer_option.collect_trt_shape = false; }
    void DeletePaddleBackendPass(const std::string &name) { paddle_infer_option.DeletePass(name); }
    void SetTrtCacheFile(const std::string &path) { trt_option.serialize_file = path; }
    void EnableTrtFP16() { trt_option.enable_fp16 = true; }
    void DisableTrtFP16() { trt_option.enable_fp16 = false; }
    void SetTrtMaxWorkspaceSize(size_t size) { trt_option.max_workspace_size = size; }
    void SetTrtMaxBatchSize(size_t size) { trt_option.max_batch_size = size; }

    void EnablePaddleToTrt() {
        backend = Backend::PDINFER;
        paddle_infer_option.enable_trt = true;
    }

    void DisablePaddleTrtOPs(const std::vector<std::string> &ops) {
        paddle_infer_option.DisableTrtOps(ops);
    }

    void SetIpuConfig(bool enable_fp16 = false, int replica_num = 1,
                      float available_memory_proportion = 1, bool enable_half_partial = false) {
        paddle_infer_option.SetIpuConfig(enable_fp16, replica_num, available_memory_proportion,
                                         enable_half_partial);
    }

    void SetTrtInputShape(const std::string &name, const std::vector<int32_t> &min,
                          const std::vector<int32_t> &opt = {},
                          const std::vector<int32_t> &max = {}) {
        trt_option.SetShape(name, min, opt, max);
    }

    void SetTrtInputData(const std::string &name, const std::vector<float> &min,
                         const std::vector<float> &opt = {}, const std::vector<float> &max = {}) {
        trt_option.SetInputData(name, min, opt, max);
    }
};

}  // namespace tenon::compat::fastdeploy

#endif  // TENON_COMPAT_FASTDEPLOY_OPTION_HPP
