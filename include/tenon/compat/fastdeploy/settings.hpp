// A RuntimeOption as the options of a context and a session. Part of fastdeploy.hpp.
//
// tests/python/test_cpp_compat.py holds this mapping to that of tenon.compat.fastdeploy.

#ifndef TENON_COMPAT_FASTDEPLOY_SETTINGS_HPP
#define TENON_COMPAT_FASTDEPLOY_SETTINGS_HPP

#include <optional>
#include <string>

#include "../../session.hpp"
#include "names.hpp"
#include "option.hpp"

namespace tenon::compat::fastdeploy::internal {

struct Settings {
    ContextOptions context;
    SessionOptions session;
    /// The session's own, since a pointer to it would not survive a copy.
    std::optional<BufferPolicy> buffer_policy;
};

inline void map_paddle(const PaddleBackendOption &paddle, SessionOptions &session) {
    const int cache_size = paddle.mkldnn_cache_size;
    if (cache_size > 0) {
        session.plan_cache_size = static_cast<size_t>(cache_size);
    } else if (cache_size != PaddleBackendOption().mkldnn_cache_size) {
        notice("mkldnn_cache_size is " + std::to_string(cache_size) +
               ", but the cache of plans keeps its usual bound");
    }
    session.verbose = paddle.enable_log_info;
    session.kernels = paddle.enable_mkldnn ? TENON_KERNELS_TUNED : TENON_KERNELS_REFERENCE;
    session.reuse_memory = paddle.enable_memory_optimize;
    session.fixed_size = paddle.enable_fixed_size_opt;
    session.collect_shape_ranges = paddle.collect_trt_shape;
    session.disabled_passes = tenon_passes(paddle.delete_pass_names);
}

inline void notice_if(bool is_set, const char *name, const char *outcome) {
    if (is_set) notice(std::string(name) + " " + outcome);
}

inline void notice_trt_limits(const TrtBackendOption &trt, const char *outcome) {
    const TrtBackendOption usual;
    notice_if(trt.max_batch_size != usual.max_batch_size, "max_batch_size", outcome);
    notice_if(trt.max_workspace_size != usual.max_workspace_size, "max_workspace_size", outcome);
}

inline void notice_engine_options(const RuntimeOption &option, bool excludes, const char *outcome) {
    notice_if(excludes, "DisableTrtOps", outcome);
    notice_if(option.trt_option.enable_fp16, "enable_fp16", outcome);
}

inline void notice_gpu_options(const RuntimeOption &option, bool excludes) {
    const PaddleBackendOption &paddle = option.paddle_infer_option, usual;
    const char *outcome = "has no effect without UseGpu";
    notice_if(paddle.gpu_mem_init_size != usual.gpu_mem_init_size, "gpu_mem_init_size", outcome);
    notice_trt_limits(option.trt_option, outcome);
    notice_if(paddle.enable_trt, "enable_trt", outcome);
    notice_engine_options(option, excludes, outcome);
    notice_if(option.enable_pinned_memory, "EnablePinnedMemory", outcome);
    notice_if(option.external_stream_ != nullptr, "SetExternalStream", outcome);
}

/// An option that becomes none of Tenon's gets a notice.
inline void map_gpu(const RuntimeOption &option, Settings &settings) {
    const PaddleBackendOption &paddle = option.paddle_infer_option;
    const TrtBackendOption &trt = option.trt_option;
    const size_t megabytes = at_least(0, paddle.gpu_mem_init_size, "gpu_mem_init_size");
    at_least(1, static_cast<int64_t>(trt.max_batch_size), "max_batch_size");
    at_least(1, static_cast<int64_t>(trt.max_workspace_size), "max_workspace_size");
    const std::vector<std::string> excluded = tenon_operators(paddle.trt_disabled_ops_);
    if (option.device != Device::GPU) {
        if (option.backend == Backend::TRT) refuse("UseTrtBackend needs UseGpu");
        return notice_gpu_options(option, !excluded.empty());
    }
    at_least(0, option.device_id, "device_id");
    settings.context.device_type = TENON_DEVICE_CUDA;
    settings.context.device_index = option.device_id;
    settings.buffer_policy = process::buffer_policy();
    settings.buffer_policy->restrict_pinned_memory = !option.enable_pinned_memory;
    SessionOptions &session = settings.session;
    session.device_reserve_bytes = megabytes << 20;
    session.kernels = TENON_KERNELS_TUNED;
    session.cuda_graphs = paddle.enable_trt || option.backend == Backend::TRT;
    if (session.cuda_graphs) {
        session.excluded_operators = excluded;
        session.half_storage = trt.enable_fp16;
    } else {
        notice_engine_options(option, !excluded.empty(), "has no effect without enable_trt");
    }
    notice_if(!paddle.enable_mkldnn, "enable_mkldnn", "is false, which has no effect with UseGpu");
    notice_trt_limits(trt, "has no effect: Tenon's CUDA back end has no such setting");
}

inline size_t batches_in_flight(const IpuOption &ipu, size_t stages) {
    const size_t asked = at_least(1, ipu.ipu_batches_per_step, "ipu_batches_per_step");
    const std::string subject = "ipu_batches_per_step is " + std::to_string(asked);
    if (!ipu.ipu_enable_pipelining) {
        if (asked > 1) refuse(subject + "; expected 1 without ipu_enable_pipelining");
        return 1;
    }
    if (stages == 1) {
        notice("ipu_enable_pipelining has no effect while ipu_device_num is 1");
    } else if (asked > stages) {
        notice(subject + ", but each of " + std::to_string(stages) + " stages holds one");
    }
    // With one batch in flight, nothing would overlap.
    return asked == 1 || asked > stages ? stages : asked;
}

inline void map_ipu(const IpuOption &ipu, SessionOptions &session) {
    session.stages = at_least(1, ipu.ipu_device_num, "ipu_device_num");
    session.micro_batches_in_flight = batches_in_flight(ipu, session.stages);
    const double share = ipu.ipu_available_memory_proportion;
    if (!(0 < share && share <= 1)) {
        refuse("ipu_available_memory_proportion is " + number_text(share) +
               "; expected more than 0 and at most 1");
    }
    if (ipu.ipu_enable_half_partial && !ipu.ipu_enable_fp16) {
        refuse("ipu_enable_half_partial needs ipu_enable_fp16");
    }
    session.workspace_proportion = share;
    session.micro_batch_size = at_least(1, ipu.ipu_micro_batch_size, "ipu_micro_batch_size");
    session.replicas = at_least(1, ipu.ipu_replica_num, "ipu_replica_num");
    session.half_storage = ipu.ipu_enable_fp16;
    session.half_partial_sums = ipu.ipu_enable_half_partial;
}

inline void notice_ipu_options(const IpuOption &ipu) {
    SessionOptions unused;
    map_ipu(ipu, unused);
    const auto compare = [&](auto field, const char *name) {
        notice_if(ipu.*field != IpuOption().*field, name, "has no effect without UseIpu");
    };
    compare(&IpuOption::ipu_device_num, "ipu_device_num");
    compare(&IpuOption::ipu_micro_batch_size, "ipu_micro_batch_size");
    compare(&IpuOption::ipu_enable_pipelining, "ipu_enable_pipelining");
    compare(&IpuOption::ipu_batches_per_step, "ipu_batches_per_step");
    compare(&IpuOption::ipu_enable_fp16, "ipu_enable_fp16");
    compare(&IpuOption::ipu_replica_num, "ipu_replica_num");
    compare(&IpuOption::ipu_available_memory_proportion, "ipu_available_memory_proportion");
    compare(&IpuOption::ipu_enable_half_partial, "ipu_enable_half_partial");
}

inline Settings settings_of(const RuntimeOption &option) {
    expect_member("model_format", format_names, option.model_format);
    expect_member("device", device_names, option.device);
    expect_member("backend", backend_names, option.backend);
    Settings settings;
    map_paddle(option.paddle_infer_option, settings.session);
    map_gpu(option, settings);
    if (option.cpu_thread_num != -1) {
        settings.context.threads = at_least(1, option.cpu_thread_num, "cpu_thread_num");
    }
    if (option.backend == Backend::ORT || option.backend == Backend::OPENVINO) {
        notice("the back end is " + Str(option.backend) + ", which Tenon stands in for");
    }
    if (option.device == Device::IPU) {
        map_ipu(option.paddle_infer_option.ipu_option, settings.session);
        notice("UseIpu: there is no Graphcore back end, so groups of the CPU's cores stand in");
    } else {
        notice_ipu_options(option.paddle_infer_option.ipu_option);
    }
    return settings;
}

}  // namespace tenon::compat::fastdeploy::internal

#endif  // TENON_COMPAT_FASTDEPLOY_SETTINGS_HPP
