// Streams and events. Work runs as late as the rules allow: only when it is waited for.
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "driver.hpp"

namespace emulator {

// The moment at which a stream has done its first `count` tasks.
struct Point {
    std::shared_ptr<CUstream_st> stream;
    size_t count = 0;
};

struct Task {
    std::vector<Point> after;
    Work work;
};

}  // namespace emulator

using namespace emulator;

struct CUstream_st : std::enable_shared_from_this<CUstream_st> {
    CUcontext context;
    // Whether it takes turns with the legacy default stream.
    bool is_blocking;
    bool is_destroyed = false;
    std::deque<Task> tasks;
    size_t done = 0;

    Point end() { return {shared_from_this(), done + tasks.size()}; }
};

struct CUevent_st {
    CUcontext context;
    Point point = {};
    bool was_queried = false;
};

namespace {

// A real queue is finite too.
constexpr size_t MAX_QUEUED = 1024;

// Never destroyed, since calls may come while the process exits.
auto& streams = *new std::map<CUstream, std::shared_ptr<CUstream_st>>;
auto& events = *new std::set<CUevent>;
CUstream legacy_streams[MAX_DEVICES];
thread_local CUstream per_thread_streams[MAX_DEVICES];

CUstream new_stream(CUctx_st& context, bool is_blocking) {
    const auto stream = std::make_shared<CUstream_st>();
    stream->context = &context;
    stream->is_blocking = is_blocking;
    streams[stream.get()] = stream;
    return stream.get();
}

CUstream_st& legacy_stream(CUctx_st& context) {
    CUstream& stream = legacy_streams[context.device];
    return *(stream = stream ? stream : new_stream(context, false));
}

CUstream_st& resolve(CUstream handle) {
    if (!handle || handle == CU_STREAM_LEGACY) return legacy_stream(current_context());
    if (handle == CU_STREAM_PER_THREAD) {
        CUstream& stream = per_thread_streams[current_context().device];
        return *(stream = stream ? stream : new_stream(current_context(), true));
    }
    require(streams.contains(handle) && !handle->is_destroyed, CUDA_ERROR_INVALID_HANDLE);
    return *handle;
}

CUevent_st& resolve(CUevent event) {
    require(events.contains(event), CUDA_ERROR_INVALID_HANDLE);
    return *event;
}

void reach(const Point& point) {
    while (point.stream && point.stream->done < point.count) {
        CUstream_st& stream = *point.stream;
        const Task task = std::move(stream.tasks.front());
        for (const Point& earlier : task.after) reach(earlier);
        if (task.work && stream.context->failure == CUDA_SUCCESS) {
            expose_device_memory();
            if (!task.work()) stream.context->failure = CUDA_ERROR_LAUNCH_FAILED;
        }
        stream.tasks.pop_front();
        ++stream.done;
    }
}

void wait_for(const Point& point) {
    reach(point);
    const CUresult failure = point.stream ? point.stream->context->failure : CUDA_SUCCESS;
    require(failure == CUDA_SUCCESS, failure);
}

void push(CUstream_st& stream, Task task) {
    CUstream_st& legacy = legacy_stream(*stream.context);
    if (stream.is_blocking) task.after.push_back(legacy.end());
    for (const auto& [_, other] : streams) {
        if (&stream == &legacy && other->context == stream.context && other->is_blocking) {
            task.after.push_back(other->end());
        }
    }
    stream.tasks.push_back(std::move(task));
    if (stream.tasks.size() > MAX_QUEUED) reach({stream.shared_from_this(), stream.done + 1});
}

// Waiting for a stream also waits for those that it takes turns with.
Point mark(CUstream_st& stream) {
    push(stream, {});
    return stream.end();
}

}  // namespace

void emulator::enqueue(CUstream handle, Work work) {
    CUstream_st& stream = resolve(handle);
    require(stream.context == &current_context(), CUDA_ERROR_INVALID_HANDLE);
    push(stream, {{}, std::move(work)});
}

void emulator::finish_stream(CUstream stream) { wait_for(mark(resolve(stream))); }

void emulator::finish_device(int device) {
    for (const auto& [_, stream] : streams) {
        if (stream->context->device == device) wait_for(stream->end());
    }
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    return call(
        [&] { *stream = new_stream(current_context(), !(flags & CU_STREAM_NON_BLOCKING)); });
}

CUresult cuStreamDestroy(CUstream stream) {
    return call([&] {
        require(streams.contains(stream), CUDA_ERROR_INVALID_HANDLE);
        resolve(stream).is_destroyed = true;
        std::erase_if(streams, [](const auto& entry) {
            return entry.second->is_destroyed && entry.second->tasks.empty();
        });
    });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
    return call([&] { *context = resolve(stream).context; });
}

CUresult cuStreamSynchronize(CUstream stream) {
    return call([&] { finish_stream(stream); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    return call([&] { push(resolve(stream), {{resolve(event).point}, {}}); });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
    return call([&] { events.insert(*event = new CUevent_st{&current_context()}); });
}

CUresult cuEventDestroy(CUevent event) {
    return call([&] {
        delete &resolve(event);
        events.erase(event);
    });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    return call([&] {
        CUstream_st& stream = resolve(handle);
        require(resolve(event).context == stream.context, CUDA_ERROR_INVALID_HANDLE);
        *event = {stream.context, mark(stream)};
    });
}

CUresult cuEventSynchronize(CUevent event) {
    return call([&] { wait_for(resolve(event).point); });
}

// The first answer is "not yet" wherever it can be. The second lets a polling loop end.
CUresult cuEventQuery(CUevent event) {
    return call([&] {
        const Point& point = resolve(event).point;
        const bool is_reached = !point.stream || point.stream->done >= point.count;
        require(is_reached || std::exchange(event->was_queried, true), CUDA_ERROR_NOT_READY);
        wait_for(point);
    });
}

// The emulator has no clock, so everything takes no time.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
    return call([&] {
        for (const Point& point : {resolve(start).point, resolve(end).point}) {
            require(point.stream != nullptr, CUDA_ERROR_INVALID_HANDLE);
            require(point.stream->done >= point.count, CUDA_ERROR_NOT_READY);
        }
        *milliseconds = 0;
    });
}
