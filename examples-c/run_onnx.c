// Runs an ONNX model on npy files, and saves its outputs in one safetensors file.
//
//     cc run_onnx.c -o run_onnx $(pkg-config --cflags --libs tenon)
//     ./run_onnx model.onnx outputs.safetensors input.npy [input2.npy ...]
//
// The npy files are the model's inputs, in its order.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon.h>

static void check(tenon_status status) {
    if (status != TENON_OK) {
        fprintf(stderr, "run_onnx: %s\n", tenon_last_error());
        exit(EXIT_FAILURE);
    }
}

static tenon_session *load_session(const char *path) {
    tenon_graph *graph;
    tenon_session *session;
    check(tenon_graph_load_onnx(NULL, path, &graph));
    check(tenon_session_create(NULL, graph, NULL, &session));
    tenon_graph_destroy(graph);  // The session has all that it needs.
    return session;
}

static tenon_tensor_map *load_inputs(const tenon_session *session, char **paths, size_t count) {
    tenon_tensor_map *inputs;
    check(tenon_tensor_map_create(&inputs));
    for (size_t i = 0; i < count; i++) {
        tenon_value_info input;
        tenon_value_info_init(&input, sizeof input);
        check(tenon_session_input_at(session, i, &input));

        tenon_tensor *tensor;
        check(tenon_tensor_load_npy(NULL, paths[i], TENON_ACCESS_MAP, &tensor));
        check(tenon_tensor_map_set(inputs, input.name, tensor));
        tenon_tensor_destroy(tensor);  // The map keeps its memory alive.
    }
    return inputs;
}

static void print_output(const tenon_tensor_map *outputs, size_t index) {
    const char *name;
    tenon_tensor *tensor;
    check(tenon_tensor_map_name_at(outputs, index, &name));
    check(tenon_tensor_map_get_at(outputs, index, &tensor));

    tenon_tensor_info info;
    tenon_tensor_info_init(&info, sizeof info);
    check(tenon_tensor_describe(tensor, &info));
    printf("%s: %s [", name, tenon_dtype_name(info.dtype));
    for (size_t axis = 0; axis < info.rank; axis++) {
        printf("%s%" PRId64, axis == 0 ? "" : ", ", info.shape[axis]);
    }
    printf("]\n");
    tenon_tensor_destroy(tensor);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: run_onnx MODEL.onnx OUTPUTS.safetensors [INPUT.npy ...]\n");
        return EXIT_FAILURE;
    }
    tenon_session *session = load_session(argv[1]);
    tenon_tensor_map *inputs = load_inputs(session, argv + 3, (size_t)argc - 3);

    tenon_tensor_map *outputs;
    check(tenon_session_run(session, inputs, &outputs));
    check(tenon_tensor_map_save_safetensors(outputs, argv[2]));

    size_t count;
    check(tenon_tensor_map_count(outputs, &count));
    for (size_t i = 0; i < count; i++) print_output(outputs, i);

    tenon_tensor_map_destroy(outputs);
    tenon_tensor_map_destroy(inputs);
    tenon_session_destroy(session);
    return EXIT_SUCCESS;
}
