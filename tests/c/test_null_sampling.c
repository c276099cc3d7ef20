// Gives NULL for each pointer of the functions that sample graphs.

#include "check.h"

// A call that should set `handle` to NULL as it fails.
#define CLEARS(handle, call, name)      \
    do {                                \
        handle = (void *)&handle;       \
        INVALID(call, name " is NULL"); \
        CHECK(handle == NULL);          \
    } while (0)

#define REFUSES(call, name) INVALID(call, name " is NULL")

static tenon_tensor *ids;
static tenon_tensor_map *new_map;
static tenon_csr *csr, *new_csr;

static void destroy_and_init_accept_null(void) {
    tenon_csr_destroy(NULL);
    CHECK(strcmp(tenon_last_error(), "") == 0);
    tenon_csr_options_init(NULL, sizeof(tenon_csr_options));
    tenon_csr_build_options_init(NULL, sizeof(tenon_csr_build_options));
    tenon_csr_info_init(NULL, sizeof(tenon_csr_info));
    CHECK(strstr(tenon_last_error(), "is NULL"));
}

static void csrs_refuse_null(void) {
    DEFAULTS(tenon_csr_info, info);
    CLEARS(new_csr, tenon_csr_create(NULL, NULL, ids, NULL, &new_csr), "indptr");
    CLEARS(new_csr, tenon_csr_create(NULL, ids, NULL, NULL, &new_csr), "indices");
    REFUSES(tenon_csr_create(NULL, ids, ids, NULL, NULL), "out_csr");
    CLEARS(new_csr, tenon_csr_from_edges(NULL, NULL, ids, NULL, &new_csr), "sources");
    CLEARS(new_csr, tenon_csr_from_edges(NULL, ids, NULL, NULL, &new_csr), "targets");
    REFUSES(tenon_csr_from_edges(NULL, ids, ids, NULL, NULL), "out_csr");
    CLEARS(new_csr, tenon_csr_load(NULL, NULL, TENON_ACCESS_MAP, &new_csr), "path");
    REFUSES(tenon_csr_load(NULL, "graph", TENON_ACCESS_MAP, NULL), "out_csr");
    REFUSES(tenon_csr_save(NULL, "graph"), "csr");
    REFUSES(tenon_csr_save(csr, NULL), "path");
    REFUSES(tenon_csr_describe(NULL, &info), "csr");
    REFUSES(tenon_csr_describe(csr, NULL), "out_info");
    CLEARS(new_map, tenon_csr_arrays(NULL, &new_map), "csr");
    REFUSES(tenon_csr_arrays(csr, NULL), "out_arrays");
}

int main(void) {
    const int64_t shape[] = {2};
    OK(tenon_tensor_create(NULL, TENON_DTYPE_I64, shape, 1, &ids));
    OK(tenon_csr_from_edges(NULL, ids, ids, NULL, &csr));

    RUN(destroy_and_init_accept_null);
    RUN(csrs_refuse_null);

    tenon_csr_destroy(csr);
    tenon_tensor_destroy(ids);
    return 0;
}
