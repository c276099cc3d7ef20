// Arguments, from the choices.

#define _XOPEN_SOURCE 700

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"

// One choice in this many is of a value from the edge of its range.
enum { RARITY = 16 };

static const uint8_t *next_choice, *end_of_choices;
static void *scratches[256];
static size_t scratch_count;
// Empty until a path is drawn.
static char folder[32];

void start_choices(const uint8_t *choices, size_t count) {
    next_choice = choices;
    end_of_choices = choices + count;
}

bool has_choices(void) { return next_choice < end_of_choices; }

size_t draw_below(size_t limit) { return has_choices() ? *next_choice++ % limit : 0; }

int64_t draw_integer(void) {
    static const int64_t usual[] = {0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 7, 8, -1};
    static const int64_t edges[] = {-2, 9, 10, 16, 17, 32, 33, 64, 1000, 1 << 16, INT32_MAX,
                                    INT32_MIN, 1LL << 31, 1LL << 32, 1LL << 62, INT64_MAX,
                                    INT64_MIN};
    size_t choice = draw_below(RARITY);
    return choice < COUNT(usual) ? usual[choice] : edges[draw_below(COUNT(edges))];
}

double draw_real(void) {
    static const double reals[] = {0, 1, 0.5, 0.1, 2, -1, 1e-300, 1e30, INFINITY, NAN};
    return reals[draw_below(COUNT(reals))];
}

const char *draw_text(void) {
    static const char *const texts[] = {
        "x", "y", "w", "loss", "z", "nodes", "neighbors", "counts", "positions", "axis", "axes",
        "kernel_shape", "strides", "pads", "dilations", "group", "keepdims", "perm", "to", "value",
        "mode", "alpha", "body", "then_branch", "else_branch", "", "1", "<\"é&\n", "\xff", NULL};
    size_t choice = draw_below(COUNT(texts) + 6);
    if (choice < COUNT(texts)) return texts[choice];
    if (choice == COUNT(texts)) return tenon_pass_name_at(draw_below(tenon_pass_count()));
    return tenon_operator_name_at(draw_below(tenon_operator_count()));
}

const char *draw_path(void) {
    if (!*folder && !mkdtemp(strcpy(folder, "/tmp/tenon-calls-XXXXXX"))) abort();
    char *path = scratch(sizeof folder + 2, 1);
    sprintf(path, "%s/%c", folder, "ab"[draw_below(2)]);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

void remove_files(void) {
    if (*folder) nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    *folder = 0;
}

// Half of the time it is the newest.
void *draw_handle(const Pool *pool) {
    size_t choice = draw_below(128), age = choice < 64 ? 0 : choice;
    return pool->count > 0 ? pool->handles[pool->count - 1 - age % pool->count] : NULL;
}

static tenon_tensor *copy_of(const tenon_tensor *tensor) {
    tenon_tensor *copy;
    succeeded(tenon_tensor_copy(draw_handle(&context_pool), tensor, &copy));
    return keep(&tensor_pool, copy);
}

tenon_tensor *draw_own_tensor(void) { return copy_of(draw_handle(&tensor_pool)); }

tenon_tensor_map *draw_own_tensor_map(void) {
    const tenon_tensor_map *original = draw_handle(&tensor_map_pool);
    tenon_tensor_map *copy;
    succeeded(tenon_tensor_map_create(&copy));
    const char *name;
    for (size_t i = 0; succeeded(tenon_tensor_map_name_at(original, i, &name)); i++) {
        tenon_tensor *tensor;
        succeeded(tenon_tensor_map_get_at(original, i, &tensor));
        succeeded(tenon_tensor_map_set(copy, name, copy_of(keep(&tensor_pool, tensor))));
    }
    return keep(&tensor_map_pool, copy);
}

// Each block has its exact size, so that a sanitizer sees a read past its end.
void *scratch(size_t count, size_t item_bytes) {
    if (scratch_count == COUNT(scratches)) abort();
    return scratches[scratch_count++] = calloc(count, item_bytes);
}

void end_step(void) {
    while (scratch_count > 0) free(scratches[--scratch_count]);
}

// A full pool takes no more, since the step may be using any of the handles in it.
void *keep(Pool *pool, void *handle) {
    if (pool->count == MAX_HANDLES) {
        pool->destroy(handle);
        return NULL;
    }
    if (handle) pool->handles[pool->count++] = handle;
    return handle;
}

void destroy_one(Pool *pool) {
    if (pool->count == 0) return;
    void **chosen = &pool->handles[draw_below(pool->count)];
    pool->destroy(*chosen);
    *chosen = pool->handles[--pool->count];
}
