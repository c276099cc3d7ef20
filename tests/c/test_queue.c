// The sample queue, between a process and its forked child.

#define _POSIX_C_SOURCE 200809L
#define _DEFAULT_SOURCE

#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static tenon_sample_queue *queue;

static tenon_sample_queue_info describe(void) {
    DEFAULTS(tenon_sample_queue_info, info);
    OK(tenon_sample_queue_describe(queue, &info));
    return info;
}

static tenon_status send_values(const tenon_sample_queue *target, float value, int64_t timeout_ms) {
    const float values[] = {value, value + 1};
    const int64_t layouts[] = {(int64_t)(intptr_t)values, TENON_DTYPE_F32, 1, 2};
    return tenon_sample_queue_send_packed(target, layouts, COUNT(layouts), "x", 2, timeout_ms);
}

static float receive_value(void) {
    tenon_tensor_map *message;
    tenon_tensor *tensor;
    OK(tenon_sample_queue_receive(queue, TENON_WAIT_FOREVER, &message));
    OK(tenon_tensor_map_get(message, "x", &tensor));
    tenon_tensor_map_destroy(message);
    const float *values = floats(tensor, 2), value = values[0];
    CHECK(values[1] == value + 1 && (uintptr_t)values % 64 == 0);
    tenon_tensor_destroy(tensor);
    return value;
}

static void a_child_attaches_by_id(void) {
    const uint64_t id = describe().id;
    if (fork() == 0) {
        tenon_sample_queue_destroy(queue);
        OK(tenon_sample_queue_attach(NULL, id, &queue));
        for (int i = 0; i < 100; i++) OK(send_values(queue, (float)i, TENON_WAIT_FOREVER));
        _exit(0);
    }
    for (int i = 0; i < 100; i++) CHECK(receive_value() == (float)i);
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

static void a_map_travels_with_its_metadata_and_can_be_received_packed(void) {
    const int64_t shape[] = {2, 3};
    tenon_tensor *tensor;
    tenon_tensor_map *sent, *received;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 2, &tensor));
    floats(tensor, 6)[5] = 7;
    OK(tenon_tensor_map_create(&sent));
    OK(tenon_tensor_map_set(sent, "ab", tensor));
    OK(tenon_tensor_map_set_metadata(sent, "epoch", "3"));
    OK(tenon_sample_queue_send(queue, sent, 0));
    OK(tenon_sample_queue_send(queue, sent, 0));
    CHECK(describe().ready == 2 && describe().capacity == 2 && describe().buffer_bytes == 4096);

    const char *epoch;
    OK(tenon_sample_queue_receive(queue, 0, &received));
    OK(tenon_tensor_map_get_metadata(received, "epoch", &epoch));
    CHECK(strcmp(epoch, "3") == 0);

    DEFAULTS(tenon_packed_message_info, info);
    tenon_packed_message *packed;
    OK(tenon_sample_queue_receive_packed(queue, 0, &info, &packed));
    CHECK(info.names_bytes == 3 && strcmp(info.names, "ab") == 0 && info.layout_count == 5);
    CHECK(info.layouts[1] == TENON_DTYPE_F32 && info.layouts[2] == 2 && info.layouts[4] == 3);
    CHECK(((float *)(intptr_t)info.layouts[0])[5] == 7 && describe().held == 2);

    tenon_packed_message_destroy(packed);
    tenon_tensor_map_destroy(received);
    tenon_tensor_map_destroy(sent);
    tenon_tensor_destroy(tensor);
    CHECK(describe().used_bytes == 0);
}

static void ignore(int number) { (void)number; }

static void a_wait_ends_with_its_timeout_or_a_signal(void) {
    tenon_tensor_map *message;
    FAILS(tenon_sample_queue_receive(queue, 5, &message), TENON_TIMED_OUT, "empty");
    INVALID(tenon_sample_queue_receive(queue, -2, &message), "timeout_ms is -2");

    const struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_RESTART};
    const struct itimerval often = {{0, 20000}, {0, 20000}}, never = {{0, 0}, {0, 0}};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
    FAILS(tenon_sample_queue_receive(queue, TENON_WAIT_FOREVER, &message), TENON_INTERRUPTED, "signal");
    OK(send_values(queue, 1, 0));
    OK(send_values(queue, 2, 0));
    FAILS(send_values(queue, 3, 0), TENON_TIMED_OUT, "2 of 2 messages");
    FAILS(send_values(queue, 3, TENON_WAIT_FOREVER), TENON_INTERRUPTED, "signal");
    CHECK(setitimer(ITIMER_REAL, &never, NULL) == 0);
    CHECK(receive_value() == 1 && receive_value() == 2 && describe().ready == 0);
}

#define REFUSES_LAYOUTS(names, text, ...)                                                   \
    do {                                                                                    \
        const int64_t words[] = {__VA_ARGS__};                                              \
        INVALID(tenon_sample_queue_send_packed(queue, words, COUNT(words), names,           \
                                               sizeof(names), 0), text);                    \
    } while (0)

static void bad_layouts_are_refused(void) {
    const int64_t at = (int64_t)(intptr_t)&queue, u8 = TENON_DTYPE_U8;
    REFUSES_LAYOUTS("x", "tensor \"x\": the layouts end", at, u8);
    REFUSES_LAYOUTS("x", "its dtype is 99", at, 99, 0);
    REFUSES_LAYOUTS("x", "its rank is 2", at, u8, 2, 1);
    REFUSES_LAYOUTS("x", "negative size", at, u8, 1, -1);
    REFUSES_LAYOUTS("x", "overflows", at, u8, 2, INT64_MAX, INT64_MAX);
    REFUSES_LAYOUTS("x", "its address is NULL", 0, u8, 0);
    REFUSES_LAYOUTS("x", "more layouts than names", at, u8, 0, at, u8, 0);
    REFUSES_LAYOUTS("x\0x", "two tensors are named \"x\"", at, u8, 0, at, u8, 0);
    REFUSES_LAYOUTS("\xff", "not UTF-8", at, u8, 0);
    CHECK(describe().used_bytes == 0);
}

int main(void) {
    OK(tenon_sample_queue_create(NULL, 2, 4096, &queue));
    RUN(a_child_attaches_by_id);
    RUN(a_map_travels_with_its_metadata_and_can_be_received_packed);
    RUN(a_wait_ends_with_its_timeout_or_a_signal);
    RUN(bad_layouts_are_refused);
    tenon_sample_queue_destroy(queue);
    return 0;
}
