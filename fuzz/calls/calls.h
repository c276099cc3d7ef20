// Turns a string of bytes into a sequence of calls. The arguments are often wrong, but the calls
// keep the header's rules on memory: no array is shorter than its count, and no handle is stale.

#ifndef TENON_FUZZ_CALLS_H
#define TENON_FUZZ_CALLS_H

#include <tenon.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

// Declares a struct with its defaults.
#define DEFAULTS(type, name) \
    type name;               \
    type##_init(&name, sizeof name)

enum { MAX_ARRAY = 6, MAX_HANDLES = 64 };

// The live handles of one type, the newest last.
typedef struct {
    void (*destroy)(void *handle);
    void *handles[MAX_HANDLES];
    size_t count;
} Pool;

typedef void (*Step)(void);

// run.c
void run_calls(const uint8_t *choices, size_t count);
// Aborts on a status that no input may cause. Tells whether the call succeeded.
bool succeeded(tenon_status status);
// Has a context take its memory from the small amount that the calls share.
void limit_context(tenon_context_options *options);

// draw.c: each takes the next choices, which are 0 once they run out.
void start_choices(const uint8_t *choices, size_t count);
bool has_choices(void);
size_t draw_below(size_t limit);
int64_t draw_integer(void);
double draw_real(void);
const char *draw_text(void);
const char *draw_path(void);
void *draw_handle(const Pool *pool);
// Copies that share no memory with anything else, for the calls that write into their arguments.
tenon_tensor *draw_own_tensor(void);
tenon_tensor_map *draw_own_tensor_map(void);
// Room for `count` items, which is freed after the step.
void *scratch(size_t count, size_t item_bytes);
void end_step(void);
void remove_files(void);
// Gives a handle, or NULL, to a pool, and returns it.
void *keep(Pool *pool, void *handle);
void destroy_one(Pool *pool);

// starters.c: steps that make valid things, which chance would seldom arrive at.
extern const Step starters[];
extern const size_t starter_count;

// steps.c, which generate.py writes: a step for each function, and a pool for each type of handle.
extern const Step steps[];
extern const size_t step_count;
extern Pool *const pools[];
extern const size_t pool_count;
extern Pool context_pool, tensor_pool, tensor_map_pool, node_pool, graph_pool, session_pool,
    scheduler_pool, csr_pool, neighbor_sampler_pool, conv_plan_pool;

#endif
