// A forked child makes batches and sends them through a sample queue, and its parent uses them.
//
//     cc forked_producer.c -o forked_producer $(pkg-config --cflags --libs tenon)
//     ./forked_producer

#define _POSIX_C_SOURCE 200809L

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tenon.h>
#include <unistd.h>

enum { BATCHES = 3, BATCH_SIZE = 4 };

// The queue cannot know that the other side has died, so neither waits for ever.
enum { TIMEOUT_MS = 600 * 1000 };

static void check(tenon_status status) {
    if (status != TENON_OK) {
        fprintf(stderr, "forked_producer: %s\n", tenon_last_error());
        exit(EXIT_FAILURE);
    }
}

static tenon_tensor_info describe(const tenon_tensor *tensor) {
    tenon_tensor_info info;
    tenon_tensor_info_init(&info, sizeof info);
    check(tenon_tensor_describe(tensor, &info));
    return info;
}

static void produce(const tenon_sample_queue *queue) {
    const int64_t shape[] = {BATCH_SIZE};
    tenon_tensor *nodes;
    tenon_tensor_map *message;
    check(tenon_tensor_create(NULL, TENON_DTYPE_I64, shape, 1, &nodes));
    check(tenon_tensor_map_create(&message));
    check(tenon_tensor_map_set(message, "nodes", nodes));

    int64_t *ids = describe(nodes).data;
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < BATCH_SIZE; i++) ids[i] = batch * BATCH_SIZE + i;
        check(tenon_sample_queue_send(queue, message, TIMEOUT_MS));  // This copies the ids.
    }
    tenon_tensor_map_destroy(message);
    tenon_tensor_destroy(nodes);
}

static void consume(const tenon_sample_queue *queue) {
    for (int batch = 0; batch < BATCHES; batch++) {
        tenon_tensor_map *message;
        tenon_tensor *nodes;
        check(tenon_sample_queue_receive(queue, TIMEOUT_MS, &message));
        check(tenon_tensor_map_get(message, "nodes", &nodes));

        const tenon_tensor_info info = describe(nodes);
        const int64_t *ids = info.data;  // These lie in the queue's own memory.
        printf("batch %d:", batch);
        for (int64_t i = 0; i < info.shape[0]; i++) printf(" %" PRId64, ids[i]);
        printf("\n");

        // With both gone, the producer may use that memory again.
        tenon_tensor_destroy(nodes);
        tenon_tensor_map_destroy(message);
    }
}

int main(void) {
    tenon_sample_queue *queue;
    check(tenon_sample_queue_create(NULL, 2, 1 << 20, &queue));

    const pid_t child = fork();
    if (child < 0) {
        perror("forked_producer: fork");
        return EXIT_FAILURE;
    }
    int status = 0;
    if (child == 0) {
        produce(queue);
    } else {
        consume(queue);
        waitpid(child, &status, 0);
    }
    tenon_sample_queue_destroy(queue);
    return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
