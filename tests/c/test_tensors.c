// Tensors, maps and their files.

#include "check.h"

static float values[] = {0, 1, 2, 3, 4, 5};
static const float transposed[] = {0, 3, 1, 4, 2, 5};
static const int64_t three_by_two[] = {3, 2}, column_major[] = {1, 3};

static tenon_tensor_info transposed_view(void) {
    DEFAULTS(tenon_tensor_info, info);
    info.data = values;
    info.dtype = TENON_DTYPE_F32;
    info.shape = three_by_two;
    info.strides = column_major;
    info.rank = 2;
    return info;
}

static tenon_tensor *wrap(tenon_tensor_info info, int *releases) {
    tenon_tensor *tensor;
    OK(tenon_tensor_wrap(&info, releases, releases ? count_release : NULL, &tensor));
    return tensor;
}

static tenon_tensor_info describe(const tenon_tensor *tensor) {
    DEFAULTS(tenon_tensor_info, info);
    OK(tenon_tensor_describe(tensor, &info));
    return info;
}

static void new_tensors_hold_zeros(void) {
    const int64_t empty[] = {0, 5};
    tenon_tensor *tensor;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, three_by_two, 2, &tensor));
    const tenon_tensor_info info = describe(tensor);
    CHECK(info.rank == 2 && info.shape[0] == 3 && info.strides[0] == 2 && !info.read_only);
    for (int i = 0; i < 6; i++) CHECK(floats(tensor, 6)[i] == 0);
    tenon_tensor_destroy(tensor);

    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, NULL, 0, &tensor));
    CHECK(*floats(tensor, 1) == 0);
    tenon_tensor_destroy(tensor);
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, empty, 2, &tensor));
    CHECK(floats(tensor, 0) != NULL);
    tenon_tensor_destroy(tensor);
}

static void a_strided_view_is_copied_in_order(void) {
    tenon_tensor *view = wrap(transposed_view(), NULL), *copy;
    void *data = NULL;
    size_t count = 99;
    CHECK(describe(view).data == values && describe(view).strides[1] == 3);
    INVALID(tenon_tensor_data(view, TENON_DTYPE_F32, &data, &count), "contiguous");
    OK(tenon_tensor_copy(NULL, view, &copy));
    INVALID(tenon_tensor_data(copy, TENON_DTYPE_I32, &data, &count), "holds float32");
    CHECK(data == NULL && count == 99);
    CHECK(memcmp(floats(copy, 6), transposed, sizeof transposed) == 0);
    tenon_tensor_destroy(view);
    tenon_tensor_destroy(copy);
}

static void wrapped_memory_is_released_by_its_last_user(void) {
    int releases = 0;
    tenon_tensor *tensor = wrap(transposed_view(), &releases);
    tenon_tensor_map *map;
    struct DLManagedTensorVersioned *managed;
    OK(tenon_tensor_map_create(&map));
    OK(tenon_tensor_map_set(map, "x", tensor));
    tenon_tensor_destroy(tensor);
    OK(tenon_tensor_map_get(map, "x", &tensor));
    tenon_tensor_map_destroy(map);
    OK(tenon_tensor_to_dlpack(tensor, &managed));
    tenon_tensor_destroy(tensor);
    OK(tenon_tensor_from_dlpack(managed, &tensor));
    CHECK(describe(tensor).data == values && releases == 0);
    tenon_tensor_destroy(tensor);
    CHECK(releases == 1);
}

static void a_refused_wrap_releases_nothing(void) {
    const int64_t too_far[] = {INT64_MAX, 1};
    int releases = 0;
    tenon_tensor *tensor;
    tenon_tensor_info info = transposed_view();
    info.strides = too_far;
    INVALID(tenon_tensor_wrap(&info, &releases, count_release, &tensor), "overflow");
    info = transposed_view();
    info.device_type = TENON_DEVICE_CUDA;
    info.device_index = 99;
    FAILS(tenon_tensor_wrap(&info, &releases, count_release, &tensor), TENON_HARDWARE_ERROR,
          "cuda:99");
    CHECK(releases == 0);
}

static void read_only_memory_stays_so(void) {
    tenon_tensor_info info = transposed_view();
    info.read_only = 1;
    tenon_tensor *tensor = wrap(info, NULL), *back;
    struct DLManagedTensorVersioned *managed;
    struct DLManagedTensor *legacy;
    FAILS(tenon_tensor_to_dlpack_legacy(tensor, &legacy), TENON_UNSUPPORTED, "read-only");
    OK(tenon_tensor_to_dlpack(tensor, &managed));
    OK(tenon_tensor_from_dlpack(managed, &back));
    CHECK(describe(back).read_only);
    tenon_tensor_destroy(tensor);
    tenon_tensor_destroy(back);
}

static void a_map_keeps_its_order_and_replaces_in_place(void) {
    int releases = 0;
    tenon_tensor *first = wrap(transposed_view(), &releases), *got;
    tenon_tensor *second = wrap(transposed_view(), NULL);
    tenon_tensor_map *map;
    const char *name;
    size_t count;
    OK(tenon_tensor_map_create(&map));
    OK(tenon_tensor_map_set(map, "z", first));
    OK(tenon_tensor_map_set(map, "a", second));
    tenon_tensor_destroy(first);
    OK(tenon_tensor_map_name_at(map, 0, &name));
    OK(tenon_tensor_map_set(map, name, second));
    OK(tenon_tensor_map_count(map, &count));
    OK(tenon_tensor_map_name_at(map, 1, &name));
    CHECK(releases == 1 && count == 2 && strcmp(name, "a") == 0);
    INVALID(tenon_tensor_map_get(map, "b", &got), "no tensor \"b\"; it has [\"z\", \"a\"]");
    INVALID(tenon_tensor_map_get_at(map, 2, &got), "index is 2");
    INVALID(tenon_tensor_map_name_at(map, SIZE_MAX, &name), "less than 2");
    INVALID(tenon_tensor_map_get_metadata(map, "key", &name), "no metadata key \"key\"");
    INVALID(tenon_tensor_map_metadata_at(map, 0, &name, &name), "index is 0");
    tenon_tensor_destroy(second);
    tenon_tensor_map_destroy(map);
}

static void npy_files_come_back(void) {
    const tenon_access accesses[] = {TENON_ACCESS_COPY, TENON_ACCESS_MAP};
    tenon_tensor *view = wrap(transposed_view(), NULL), *loaded;
    OK(tenon_tensor_save_npy(view, "not utf-8 \xff.npy"));
    for (size_t i = 0; i < COUNT(accesses); i++) {
        OK(tenon_tensor_load_npy(NULL, "not utf-8 \xff.npy", accesses[i], &loaded));
        CHECK(memcmp(floats(loaded, 6), transposed, sizeof transposed) == 0);
        CHECK(describe(loaded).read_only == (accesses[i] == TENON_ACCESS_MAP));
        tenon_tensor_destroy(loaded);
    }
    FAILS(tenon_tensor_save_npy(view, "absent/x.npy"), TENON_IO_ERROR, "absent/x.npy");
    tenon_tensor_destroy(view);
}

static void safetensors_files_come_back(void) {
    tenon_tensor *tensor = wrap(transposed_view(), NULL);
    tenon_tensor_map *map;
    const char *key, *value;
    size_t count;
    OK(tenon_tensor_map_create(&map));
    OK(tenon_tensor_map_set(map, "w", tensor));
    OK(tenon_tensor_map_set_metadata(map, "note", "old"));
    OK(tenon_tensor_map_set_metadata(map, "note", "\"new\""));
    OK(tenon_tensor_map_save_safetensors(map, "w.safetensors"));
    tenon_tensor_map_destroy(map);
    tenon_tensor_destroy(tensor);

    OK(tenon_tensor_map_load_safetensors(NULL, "w.safetensors", TENON_ACCESS_MAP, &map));
    OK(tenon_tensor_map_metadata_count(map, &count));
    OK(tenon_tensor_map_metadata_at(map, 0, &key, &value));
    CHECK(count == 1 && strcmp(key, "note") == 0 && strcmp(value, "\"new\"") == 0);
    OK(tenon_tensor_map_get_metadata(map, "note", &key));
    CHECK(strcmp(key, value) == 0);
    OK(tenon_tensor_map_get(map, "w", &tensor));
    tenon_tensor_map_destroy(map);
    CHECK(memcmp(floats(tensor, 6), transposed, sizeof transposed) == 0);
    tenon_tensor_destroy(tensor);

    FAILS(tenon_tensor_load_npy(NULL, "w.safetensors", TENON_ACCESS_COPY, &tensor),
          TENON_INVALID_DATA, "w.safetensors");
}

int main(void) {
    RUN(new_tensors_hold_zeros);
    RUN(a_strided_view_is_copied_in_order);
    RUN(wrapped_memory_is_released_by_its_last_user);
    RUN(a_refused_wrap_releases_nothing);
    RUN(read_only_memory_stays_so);
    RUN(a_map_keeps_its_order_and_replaces_in_place);
    RUN(npy_files_come_back);
    RUN(safetensors_files_come_back);
    return 0;
}
