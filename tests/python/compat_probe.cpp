// Prints what the look-alike headers make of their input, as JSON, for test_cpp_compat.py. That
// writes the file "cases.inc". Notices go to standard error: DALI's only if "policy" is followed
// by another argument.

#include <iostream>
#include <tenon/compat/dali.hpp>
#include <tenon/compat/fastdeploy/settings.hpp>

using namespace tenon::compat::fastdeploy;
using namespace tenon::compat::fastdeploy::internal;

#define SHOW(object, field) std::cout << "\"" #field "\": " << (object).field << ", "

static void show_policy() {
    const tenon::BufferPolicy policy = tenon::process::buffer_policy();
    SHOW(policy, host_growth_factor);
    SHOW(policy, device_growth_factor);
    SHOW(policy, shrink_threshold);
    std::cout << "\"restrict_pinned_memory\": " << dali::RestrictPinnedMemUsage();
}

template <size_t count>
static void show_table(const char *name, const Translation (&rows)[count]) {
    std::cout << quote(name) << ": [";
    for (const auto &[theirs, ours] : rows) {
        std::cout << (theirs == rows->theirs ? "" : ", ") << list_text(std::vector{theirs, ours});
    }
    std::cout << "]";
}

static void show_settings(const Settings &settings) {
    const tenon::SessionOptions &session = settings.session;
    SHOW(session, verbose), SHOW(session, plan_cache_size), SHOW(session, reuse_memory);
    SHOW(session, fixed_size), SHOW(session, collect_shape_ranges), SHOW(session, cuda_graphs);
    SHOW(session, device_reserve_bytes), SHOW(session, stages), SHOW(session, replicas);
    SHOW(session, micro_batches_in_flight), SHOW(session, micro_batch_size);
    SHOW(session, half_storage), SHOW(session, half_partial_sums), SHOW(session, kernels);
    SHOW(session, workspace_proportion), SHOW(settings.context, threads);
    if (settings.buffer_policy) SHOW(*settings.buffer_policy, restrict_pinned_memory);
    const bool is_on_gpu = settings.context.device_type == TENON_DEVICE_CUDA;
    const std::string gpu = "cuda:" + std::to_string(settings.context.device_index);
    std::cout << "\"device\": " << quote(is_on_gpu ? gpu : "cpu")
              << ", \"disabled_passes\": " << list_text(session.disabled_passes)
              << ", \"excluded_operators\": " << list_text(session.excluded_operators);
}

static RuntimeOption option_of(int number) {
    RuntimeOption o;
    switch (number) {
#include "cases.inc"
    }
    return o;
}

int main(int, char **arguments) {
    const std::string command = arguments[1];
    std::cout << "{";
    if (command == "policy") {
        if (arguments[2]) tenon::compat::set_notice_handler([](auto text) { print_notice(text); });
        show_policy();
    } else if (command == "tables") {
        show_table("passes", pass_patterns);
        std::cout << ", ";
        show_table("operators", operator_names);
    } else if (command == "names") {
        for (char **name = arguments + 2; *name; name++) {
            std::cout << (name > arguments + 2 ? ", " : "") << quote(*name) << ": ["
                      << list_text(tenon_passes({*name})) << ", "
                      << list_text(tenon_operators({*name})) << "]";
        }
    } else {
        succeeds("Init", [&] { show_settings(settings_of(option_of(std::stoi(command)))); });
    }
    std::cout << "}";
}
