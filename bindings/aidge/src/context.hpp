// The threads that all of the backend's kernels share.
#pragma once

#include <memory>
#include <mutex>
#include <tenon.hpp>

namespace tenon_aidge {

class CurrentContext {
public:
    static std::shared_ptr<const tenon::Context> get() {
        const std::lock_guard<std::mutex> lock(guard_);
        return context_;
    }

    /// With 0, it is the process's shared context.
    static void set_threads(std::size_t threads) {
        tenon::ContextOptions options;
        options.threads = threads;
        auto context = threads ? tenon::Context(options) : tenon::Context::shared();
        const std::lock_guard<std::mutex> lock(guard_);
        context_ = std::make_shared<tenon::Context>(std::move(context));
    }

private:
    static inline std::mutex guard_;
    static inline auto context_ = std::make_shared<tenon::Context>(tenon::Context::shared());
};

}  // namespace tenon_aidge
