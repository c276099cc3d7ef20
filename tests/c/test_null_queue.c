// Gives NULL for each pointer of the sample queue's functions.

#include "check.h"

#define REFUSES(call, name) INVALID(call, name " is NULL")

static tenon_sample_queue *queue;
static tenon_tensor_map *map;

static void destroy_and_init_accept_null(void) {
    tenon_sample_queue_destroy(NULL);
    tenon_packed_message_destroy(NULL);
    CHECK(strcmp(tenon_last_error(), "") == 0);
    tenon_sample_queue_info_init(NULL, sizeof(tenon_sample_queue_info));
    tenon_packed_message_info_init(NULL, sizeof(tenon_packed_message_info));
}

static void queues_refuse_null(void) {
    DEFAULTS(tenon_sample_queue_info, info);
    tenon_tensor_map *received = map;
    REFUSES(tenon_sample_queue_create(NULL, 1, 4096, NULL), "out_queue");
    REFUSES(tenon_sample_queue_attach(NULL, 1, NULL), "out_queue");
    REFUSES(tenon_sample_queue_describe(NULL, &info), "queue");
    REFUSES(tenon_sample_queue_describe(queue, NULL), "out_info");
    REFUSES(tenon_sample_queue_pin(NULL, NULL), "queue");
    REFUSES(tenon_sample_queue_send(NULL, map, 0), "queue");
    REFUSES(tenon_sample_queue_send(queue, NULL, 0), "message");
    REFUSES(tenon_sample_queue_receive(NULL, 0, &received), "queue");
    REFUSES(tenon_sample_queue_receive(queue, 0, NULL), "out_message");
    CHECK(received == NULL);
}

static void packed_calls_refuse_null_and_lose_no_message(void) {
    DEFAULTS(tenon_packed_message_info, info);
    tenon_packed_message *message;
    REFUSES(tenon_sample_queue_send_packed(NULL, NULL, 0, NULL, 0, 0), "queue");
    REFUSES(tenon_sample_queue_send_packed(queue, NULL, 1, NULL, 0, 0), "layouts");
    REFUSES(tenon_sample_queue_send_packed(queue, NULL, 0, NULL, 1, 0), "names");
    OK(tenon_sample_queue_send_packed(queue, NULL, 0, NULL, 0, 0));
    REFUSES(tenon_sample_queue_receive_packed(NULL, 0, &info, &message), "queue");
    REFUSES(tenon_sample_queue_receive_packed(queue, 0, NULL, &message), "out_info");
    REFUSES(tenon_sample_queue_receive_packed(queue, 0, &info, NULL), "out_message");
    OK(tenon_sample_queue_receive_packed(queue, 0, &info, &message));
    tenon_packed_message_destroy(message);
}

int main(void) {
    OK(tenon_sample_queue_create(NULL, 1, 4096, &queue));
    OK(tenon_tensor_map_create(&map));
    RUN(destroy_and_init_accept_null);
    RUN(queues_refuse_null);
    RUN(packed_calls_refuse_null_and_lose_no_message);
    tenon_tensor_map_destroy(map);
    tenon_sample_queue_destroy(queue);
    return 0;
}
