// The C++ class of the sample queue.

#include <tenon.hpp>
#include <thread>

#include "check.h"

static void a_thread_sends_through_an_attached_queue() {
    tenon::SampleQueue queue(2, 4096);
    std::thread producer([id = queue.id()] {
        const tenon::SampleQueue attached = tenon::SampleQueue::attach(id);
        for (int64_t i = 0; i < 50; i++) attached.send({{"i", tenon::Tensor::wrap(&i, {1})}});
    });
    for (int64_t i = 0; i < 50; i++) {
        const tenon::Tensor received = queue.receive().get("i");
        CHECK(received.data<int64_t>()[0] == i);
    }
    producer.join();
    CHECK(queue.describe().used_bytes == 0);
}

static void a_timeout_throws() {
    tenon_status status = TENON_OK;
    try {
        static_cast<void>(tenon::SampleQueue(1, 4096).receive(1));
    } catch (const tenon::Error &error) {
        status = error.status();
    }
    CHECK(status == TENON_TIMED_OUT);
}

int main() {
    RUN(a_thread_sends_through_an_attached_queue);
    RUN(a_timeout_throws);
}
