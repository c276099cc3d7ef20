// Tenon: neural networks and graph sampling. This header is C99 and C++; link with -ltenon.
// It is generated from src/capi by `make header`.
//
// This program runs an ONNX model on an input of zeros:
//
//     #include <stdio.h>
//     #include <tenon.h>
//
//     int main(void) {
//         const int64_t shape[] = {1, 3, 224, 224};
//         tenon_graph *graph = NULL;
//         tenon_session *session = NULL;
//         tenon_tensor *image = NULL, *scores = NULL;
//         tenon_tensor_map *inputs = NULL, *outputs = NULL;
//         void *data = NULL;
//         size_t count = 0;
//
//         int failed = tenon_graph_load_onnx(NULL, "model.onnx", &graph)
//             || tenon_session_create(NULL, graph, NULL, &session)
//             || tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 4, &image)
//             || tenon_tensor_map_create(&inputs)
//             || tenon_tensor_map_set(inputs, "input", image)
//             || tenon_session_run(session, inputs, &outputs)
//             || tenon_tensor_map_get_at(outputs, 0, &scores)
//             || tenon_tensor_data(scores, TENON_DTYPE_F32, &data, &count);
//         if (failed) fprintf(stderr, "%s\n", tenon_last_error());
//         for (size_t i = 0; i < count; i++) printf("%g\n", ((float *)data)[i]);
//
//         tenon_tensor_destroy(scores);
//         tenon_tensor_map_destroy(outputs);
//         tenon_tensor_map_destroy(inputs);
//         tenon_tensor_destroy(image);
//         tenon_session_destroy(session);
//         tenon_graph_destroy(graph);
//         return failed;
//     }
//
// These rules hold for every function:
//
// Names.  A function begins with the name of its object. _describe fills an _info struct, _count
//     counts what _at indexes, and _into writes to your tensors in place of new ones. An enum is an
//     int32_t whose constants, apart from statuses, begin as its name does.
//
// Units.  A name ends in its unit: _bytes, _seconds or _ms. A size or a count is otherwise one of
//     elements or items, as are strides. Only struct_size, alignments and offsets are in bytes
//     without saying so.
//
// Arguments.  The context comes first where a call takes one, then the object, then the inputs,
//     then the out-pointers. An array is followed by its count, unless its comment fixes that, and
//     may be NULL if the count is 0. A NULL context is the process's shared one, and NULL options
//     are the defaults. Any other NULL is an error unless its comment allows it. Strings end with a
//     NUL and are UTF-8, except that a path is whatever bytes the system takes.
//
// Failure.  A function that can fail returns a tenon_status, and tenon_last_error says why. Unless
//     its comment says more, a call that fails changes nothing but to set an out-handle to NULL.
//
// Ownership.  Every handle that comes through an out-pointer is yours, to pass to its _destroy
//     function, which accepts NULL. A handle that you pass in stays yours. Handles keep alive
//     whatever they need, so destroy them in any order. Strings, arrays and structs that you pass
//     in are copied if they are needed later. Those that Tenon gives out are borrowed, for as long
//     as their comment says.
//
// Threads.  Any thread may use any handle. Calls that take it as const may overlap, even those that
//     change it, such as a send to a queue. A call that takes it without const must be the only one
//     that is using it. Handles work in a child made by fork, unless another thread was changing
//     them at that moment.
//
// Structs.  Each begins with struct_size, so that later versions can add fields at its end. Before
//     you fill one in, or have Tenon fill it in, call its _init function with your sizeof, which
//     sets the defaults. Fields that your program is too old to know keep their defaults. Fields
//     that the library is too old to know are not filled in, and must stay 0, like those named
//     reserved. An int32_t switch is on if it is not 0, and starts off unless its comment says
//     otherwise.
//
// Floating point.  Calls compute in the default mode, whatever rounding, traps or flushing of
//     subnormals the thread has set, and then put the thread's mode back. Callbacks run in the
//     default mode too.
//
// Callbacks.  They may be called on any thread, and on several at once. They must return: no C++
//     exception or longjmp may leave one.

#ifndef TENON_H
#define TENON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The version of this header. tenon_version gives that of the library.
#define TENON_VERSION_MAJOR 0
#define TENON_VERSION_MINOR 1
#define TENON_VERSION_PATCH 0

// Makes the compiler warn when a status is ignored.
#if defined(__GNUC__)
#define TENON_NODISCARD __attribute__((warn_unused_result))
#else
#define TENON_NODISCARD
#endif

#ifdef __cplusplus
extern "C" {
#endif

// Defined in dlpack.h, which may be included before this header, after it, or not at all.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

// -------------------------------------------------------------------------------------------------
// Statuses and error messages
// -------------------------------------------------------------------------------------------------

/// What became of a call. Later versions may add failures, so compare with TENON_OK.
typedef int32_t tenon_status;
#define TENON_OK 0
/// A NULL pointer, or a wrong shape, name, dtype or option.
#define TENON_INVALID_ARGUMENT 1
/// The request is valid, but Tenon or this machine cannot do it.
#define TENON_UNSUPPORTED 2
/// An allocation failed.
#define TENON_OUT_OF_MEMORY 3
/// The system refused to read or write a file.
#define TENON_IO_ERROR 4
/// A file or byte string is truncated, damaged or of another format.
#define TENON_INVALID_DATA 5
/// A device is absent, or it or its driver failed.
#define TENON_HARDWARE_ERROR 6
/// A bug in Tenon.
#define TENON_INTERNAL_ERROR 7
/// The time allowed for a wait has passed.
#define TENON_TIMED_OUT 8
/// A signal's handler ran during a wait. You may call again.
#define TENON_INTERRUPTED 9
/// A callback of yours failed, for a reason that no other status fits.
#define TENON_CALLBACK_ERROR 10
/// The work was stopped through its cancel token, or by its progress callback.
#define TENON_CANCELLED 11

/// The name of a status's constant, such as "TENON_IO_ERROR", or NULL if it is not a status. The
/// string is never freed.
const char *tenon_status_name(tenon_status status);

/// Why this thread's latest failed call failed, or "" if none has. It is never NULL, and is valid
/// until this thread's next failure or its exit. Calls that succeed leave it as it is.
const char *tenon_last_error(void);

/// Sets this thread's message, for a callback that is about to return a failure.
void tenon_set_last_error(const char *message);

// -------------------------------------------------------------------------------------------------
// What this build of the library has
// -------------------------------------------------------------------------------------------------

/// The library's version, such as "1.2.3". The string is never freed.
const char *tenon_version(void);

/// How many operator types Tenon runs: ONNX's, and its own, whose names begin with "tenon.".
size_t tenon_operator_count(void);

/// The operator type at a position in their sorted list, such as "Conv", or NULL past its end. The
/// string is never freed.
const char *tenon_operator_name_at(size_t index);

/// How many graph passes there are, any of which a session's options can disable.
size_t tenon_pass_count(void);

/// The name of the pass at a position in the order that they run, such as "fold_constants", or NULL
/// past the end. The string is never freed.
const char *tenon_pass_name_at(size_t index);

/// One line on what that pass does, or NULL past the end. The string is never freed.
const char *tenon_pass_summary_at(size_t index);

// -------------------------------------------------------------------------------------------------
// Options that Tenon can work out
// -------------------------------------------------------------------------------------------------

/// In place of a count, a size or a switch, where its comment allows: Tenon works it out.
#define TENON_AUTO (-1)

// -------------------------------------------------------------------------------------------------
// User data
//
// Wherever Tenon keeps something of yours past the end of a call, it takes a `user_data` pointer
// and a `release` function. Either may be NULL. Each callback gets `user_data` first.
// -------------------------------------------------------------------------------------------------

/// Called once, when Tenon has finished with `user_data` and all that came with it. If the call
/// that was given it fails, it is never called.
typedef void (*tenon_release_fn)(void *user_data);

// -------------------------------------------------------------------------------------------------
// Logging
//
// Tenon prints nothing. Its messages go to one callback for the whole process, or nowhere.
// -------------------------------------------------------------------------------------------------

/// How much a message matters. A larger number matters more.
typedef int32_t tenon_log_level;
/// Detail, such as the kernel chosen for each node.
#define TENON_LOG_DEBUG 1
/// A summary of work done, such as a new plan's size.
#define TENON_LOG_INFO 2
/// Something works, but not as was asked.
#define TENON_LOG_WARNING 3

/// Receives one message, which is valid until it returns.
typedef void (*tenon_log_fn)(void *user_data, tenon_log_level level, const char *message);

/// Sends messages of at least `level` to `callback`, or nowhere if that is NULL. The previous
/// callback's user data is released once the calls to it that are under way have returned.
TENON_NODISCARD
tenon_status tenon_log_set_callback(tenon_log_level level,
                                    tenon_log_fn callback,
                                    void *user_data,
                                    tenon_release_fn release);

// -------------------------------------------------------------------------------------------------
// Devices and instruction sets
// -------------------------------------------------------------------------------------------------

/// A family of devices, numbered as in DLPack. A device is a type and an index from 0.
typedef int32_t tenon_device_type;
#define TENON_DEVICE_CPU 1
#define TENON_DEVICE_CUDA 2

/// Counts the devices of a type. There is one CPU, and without a driver there is no CUDA device.
TENON_NODISCARD
tenon_status tenon_device_count(tenon_device_type device_type, size_t *out_count);

/// Says whose memory holds an address: a GPU's, or for any other address, pinned or not, the
/// CPU's. It never reads the address, and starts no GPU's context.
TENON_NODISCARD
tenon_status tenon_device_of_address(const void *address,
                                     tenon_device_type *out_device_type,
                                     int32_t *out_device_index);

/// Gives the maker's name for a device. The string is never freed.
TENON_NODISCARD
tenon_status tenon_device_name(tenon_device_type device_type,
                               int32_t device_index,
                               const char **out_name);

/// An instruction set with CPU kernels of its own. They are numbered from 1 without gaps.
typedef int32_t tenon_isa;
/// The one that the environment variable TENON_ISA names, or else the fastest available.
#define TENON_ISA_AUTO 0
#define TENON_ISA_PORTABLE 1
#define TENON_ISA_AVX2 2
#define TENON_ISA_AVX512 3
#define TENON_ISA_NEON 4

/// An instruction set's name, such as "avx2", or NULL for any other number, TENON_ISA_AUTO
/// included. The string is never freed.
const char *tenon_isa_name(tenon_isa isa);

/// Whether this machine can run an instruction set.
bool tenon_isa_is_available(tenon_isa isa);

// -------------------------------------------------------------------------------------------------
// The current CUDA device
//
// It belongs to the calling thread, and is the one that `cudaGetDevice` and `cudaSetDevice` know.
// Without a driver or a GPU, each of these functions gives TENON_HARDWARE_ERROR.
// -------------------------------------------------------------------------------------------------

/// Gives the index of the current device, which is 0 until one is set.
TENON_NODISCARD
tenon_status tenon_cuda_current_device(int32_t *out_index);

/// Makes a device current. Its primary context then lasts as long as the process.
TENON_NODISCARD
tenon_status tenon_cuda_set_current_device(int32_t device_index);

/// Gives the index of the device that a live `cudaStream_t` or `CUstream` belongs to. For NULL and
/// the legacy and per-thread default streams that is the current device, which never changes here.
TENON_NODISCARD
tenon_status tenon_cuda_stream_device(void *stream, int32_t *out_index);

// -------------------------------------------------------------------------------------------------
// Your own threads and memory
//
// Both are optional, and are given to a context. Tensors and sessions go on using them after the
// context is destroyed; `release` tells you when the last has gone.
// -------------------------------------------------------------------------------------------------

/// One share of a kernel's work.
typedef void (*tenon_job_fn)(void *job_data, size_t index);

/// Calls `job(job_data, index)` exactly once for each index below `count`, on any threads and in
/// any order, and returns when all have returned. Jobs never wait for one another.
typedef void (*tenon_parallel_for_fn)(void *user_data,
                                      size_t count,
                                      tenon_job_fn job,
                                      void *job_data);

/// Threads to use in place of Tenon's, which then starts none but a loader's workers.
typedef struct {
    size_t struct_size;
    /// Its `count` is at most the context's `threads`.
    tenon_parallel_for_fn parallel_for;
    void *user_data;
    tenon_release_fn release;
} tenon_thread_pool;
void tenon_thread_pool_init(tenon_thread_pool *pool, size_t struct_size);

/// Returns a block at a multiple of `alignment`, or NULL if there is no room. `size_bytes` is never
/// 0, and need not be a multiple of `alignment`, which is a power of two.
typedef void *(*tenon_allocate_fn)(void *user_data, size_t size_bytes, size_t alignment);

/// Takes back a block, with the size that it was allocated with.
typedef void (*tenon_deallocate_fn)(void *user_data, void *block, size_t size_bytes);

/// The source of memory for tensors, weights and arenas. Small records still come from malloc.
typedef struct {
    size_t struct_size;
    tenon_allocate_fn allocate;
    tenon_deallocate_fn deallocate;
    void *user_data;
    tenon_release_fn release;
} tenon_allocator;
void tenon_allocator_init(tenon_allocator *allocator, size_t struct_size);

// -------------------------------------------------------------------------------------------------
// The buffer policy
//
// A handle that is given no policy takes its context's, and a context the process's default. At
// first that comes from the environment variables TENON_BUFFER_GROWTH_FACTOR (both factors),
// TENON_HOST_BUFFER_GROWTH_FACTOR, TENON_DEVICE_BUFFER_GROWTH_FACTOR,
// TENON_BUFFER_SHRINK_THRESHOLD, TENON_BUFFER_SHRINK_DELAY and TENON_RESTRICT_PINNED_MEMORY. If
// one has a bad value, each call that needs the default fails.
// -------------------------------------------------------------------------------------------------

/// How buffers grow and shrink. `_init` gives the built-in values, whatever the process's default.
typedef struct {
    size_t struct_size;
    /// From 1 to 4, and by default 1.1. A host buffer that is too small, pinned or not, grows by at
    /// least this factor.
    double host_growth_factor;
    /// The same for a buffer on a device.
    double device_growth_factor;
    /// From 0, which never shrinks, to 1, and by default 0.5. A use of less than this share of a
    /// buffer is a low one.
    double shrink_threshold;
    /// At least 1, and by default 256. An arena or a workspace shrinks after this many low uses in
    /// a row.
    size_t shrink_delay;
    /// Not 0 for transfers to and from devices to avoid pinned memory. By default 0.
    int32_t restrict_pinned_memory;
    /// Must stay 0.
    int32_t reserved;
} tenon_buffer_policy;
void tenon_buffer_policy_init(tenon_buffer_policy *policy, size_t struct_size);

/// Fails if a setting is out of its range, or NaN, as does every call that takes a policy.
TENON_NODISCARD
tenon_status tenon_buffer_policy_check(const tenon_buffer_policy *policy);

/// Gives the process's default policy.
TENON_NODISCARD
tenon_status tenon_process_buffer_policy(tenon_buffer_policy *out_policy);

/// Sets the process's default policy, which is also the shared context's. Other contexts and
/// handles that exist keep theirs.
TENON_NODISCARD
tenon_status tenon_process_set_buffer_policy(const tenon_buffer_policy *policy);

/// Sets the default, and also the policy of each existing context and handle that took a default,
/// from its next resize on. Any thread may call it, while others run.
TENON_NODISCARD
tenon_status tenon_process_apply_buffer_policy(const tenon_buffer_policy *policy);

// -------------------------------------------------------------------------------------------------
// Contexts
// -------------------------------------------------------------------------------------------------

/// A device with its threads and allocator, which any number of sessions may share. Most programs
/// need none of their own: NULL stands for a shared one with the default options.
typedef struct tenon_context tenon_context;

/// What a context is made of.
typedef struct {
    size_t struct_size;
    /// Where tensors live and kernels run. The default is the CPU.
    tenon_device_type device_type;
    int32_t device_index;
    /// How many threads share a kernel's work, the calling one included. The default, 0, means as
    /// many as the process's affinity mask and CPU quota allow.
    size_t threads;
    tenon_isa isa;
    /// Must stay 0.
    int32_t reserved;
    /// NULL, the default, for Tenon's own threads.
    const tenon_thread_pool *thread_pool;
    /// NULL, the default, for the system's memory.
    const tenon_allocator *allocator;
    /// For its own buffers, and for handles that are given none. NULL, the default, for the
    /// process's.
    const tenon_buffer_policy *buffer_policy;
    /// For a GPU: your cudaStream_t or CUstream, which must outlive the context and every tensor
    /// that it touches. Give cudaStreamLegacy for the default stream. NULL, the default, for one of
    /// Tenon's, which takes turns with the legacy default stream.
    void *stream;
    /// For a GPU: how much of its memory the pool takes at the start, and keeps until a release.
    size_t device_reserve_bytes;
} tenon_context_options;
void tenon_context_options_init(tenon_context_options *options, size_t struct_size);

/// Makes a context. No thread starts until there is work for it, and idle threads sleep.
TENON_NODISCARD
tenon_status tenon_context_create(const tenon_context_options *options,
                                  tenon_context **out_context);

/// Gives a handle to the process's own context for a device. That of the CPU is the one that NULL
/// stands for. Destroy the handle as any other.
TENON_NODISCARD
tenon_status tenon_context_shared(tenon_device_type device_type,
                                  int32_t device_index,
                                  tenon_context **out_context);

/// Frees a context.
void tenon_context_destroy(tenon_context *context);

/// What a context's options came to, with each default replaced by its value.
typedef struct {
    size_t struct_size;
    tenon_device_type device_type;
    int32_t device_index;
    size_t threads;
    tenon_isa isa;
    int32_t reserved;
    /// The cudaStream_t that its work is queued on, or NULL for the CPU.
    void *stream;
} tenon_context_info;
void tenon_context_info_init(tenon_context_info *info, size_t struct_size);

/// Describes a context.
TENON_NODISCARD
tenon_status tenon_context_describe(const tenon_context *context, tenon_context_info *out_info);

/// Gives the buffer policy that holds for a context now.
TENON_NODISCARD
tenon_status tenon_context_buffer_policy(const tenon_context *context,
                                         tenon_buffer_policy *out_policy);

// -------------------------------------------------------------------------------------------------
// Memory statistics, and the release of unused memory
//
// The statistics cover tensors, weights, arenas, workspaces and buffers, from the system's
// allocator or yours. They leave out memory that you lend, mapped files, queues and bookkeeping.
// Any thread may call these functions, while others run.
// -------------------------------------------------------------------------------------------------

/// Where a block lies.
typedef int32_t tenon_memory_kind;
#define TENON_MEMORY_HOST 0
/// Host memory that is locked in place for transfers to and from devices.
#define TENON_MEMORY_PINNED 1
#define TENON_MEMORY_DEVICE 2

/// The blocks of one kind of memory, those that are kept for reuse included.
typedef struct {
    size_t struct_size;
    size_t live_bytes;
    /// The most that `live_bytes` has been since the start, or since the peaks were reset.
    size_t peak_bytes;
    size_t live_allocations;
    size_t peak_allocations;
    /// How many blocks have ever been allocated. It stands still while memory is only reused.
    size_t total_allocations;
} tenon_memory_statistics;
void tenon_memory_statistics_init(tenon_memory_statistics *statistics, size_t struct_size);

/// Gives the process's use of one kind of memory, over all contexts.
TENON_NODISCARD
tenon_status tenon_process_memory_statistics(tenon_memory_kind kind,
                                             tenon_memory_statistics *out_statistics);

/// Lowers the process's peaks to the present levels. Those of contexts and sessions stay.
TENON_NODISCARD
tenon_status tenon_process_reset_memory_peaks(void);

/// Frees what any context or handle keeps only for reuse, and hands the pages back to the system.
TENON_NODISCARD
tenon_status tenon_process_release_unused_memory(void);

/// Gives a context's use of one kind of memory, with that of all that was made in it.
TENON_NODISCARD
tenon_status tenon_context_memory_statistics(const tenon_context *context,
                                             tenon_memory_kind kind,
                                             tenon_memory_statistics *out_statistics);

/// Lowers a context's peaks to the present levels.
TENON_NODISCARD
tenon_status tenon_context_reset_memory_peaks(const tenon_context *context);

/// Frees what a context and its handles keep only for reuse, and hands the pages back to the system.
TENON_NODISCARD
tenon_status tenon_context_release_unused_memory(const tenon_context *context);

// -------------------------------------------------------------------------------------------------
// Element types
// -------------------------------------------------------------------------------------------------

/// The type of a tensor's elements, numbered as in ONNX.
typedef int32_t tenon_dtype;
#define TENON_DTYPE_UNKNOWN 0
#define TENON_DTYPE_F32 1
#define TENON_DTYPE_U8 2
#define TENON_DTYPE_I8 3
#define TENON_DTYPE_U16 4
#define TENON_DTYPE_I16 5
#define TENON_DTYPE_I32 6
#define TENON_DTYPE_I64 7
#define TENON_DTYPE_BOOL 9
#define TENON_DTYPE_F16 10
#define TENON_DTYPE_F64 11
#define TENON_DTYPE_U32 12
#define TENON_DTYPE_U64 13
#define TENON_DTYPE_BF16 16

/// The bytes in one element, or 0 if the dtype is unknown.
size_t tenon_dtype_bytes(tenon_dtype dtype);

/// A dtype's name as numpy spells it, such as "float32", or NULL if it is unknown. The string is
/// never freed.
const char *tenon_dtype_name(tenon_dtype dtype);

// -------------------------------------------------------------------------------------------------
// Tensors
// -------------------------------------------------------------------------------------------------

/// An array of up to 32 axes. Several handles, maps and graphs may share its memory, which lives
/// as long as any of them does. Do not write to that memory while a call is reading it.
///
/// A tensor is contiguous if it is row-major, has no gaps, and is aligned for its dtype.
typedef struct tenon_tensor tenon_tensor;

/// Where a tensor's elements are, and what they are.
typedef struct {
    size_t struct_size;
    /// The element whose indices are all 0. With no elements, NULL will do. It need not be aligned,
    /// except on a GPU.
    void *data;
    /// The size of each axis.
    const int64_t *shape;
    /// The distance between neighbours along each axis, in elements; it may be 0 or negative. You
    /// may give NULL for row-major order without gaps. Tenon always gives an array.
    const int64_t *strides;
    /// The number of axes. A scalar has none.
    size_t rank;
    tenon_dtype dtype;
    /// Not 0 if the memory must not be written.
    int32_t read_only;
    /// The default is the CPU.
    tenon_device_type device_type;
    int32_t device_index;
} tenon_tensor_info;
void tenon_tensor_info_init(tenon_tensor_info *info, size_t struct_size);

/// Allocates a contiguous tensor of zeros on the context's device.
TENON_NODISCARD
tenon_status tenon_tensor_create(const tenon_context *context,
                                 tenon_dtype dtype,
                                 const int64_t *shape,
                                 size_t rank,
                                 tenon_tensor **out_tensor);

/// Makes a tensor of your memory, without a copy. Keep the memory valid until `release` is called,
/// which is when the tensor and all that share it are gone. A GPU's memory is checked to be that
/// GPU's, and the last of them waits for Tenon's work on it.
TENON_NODISCARD
tenon_status tenon_tensor_wrap(const tenon_tensor_info *info,
                               void *user_data,
                               tenon_release_fn release,
                               tenon_tensor **out_tensor);

/// Copies the elements of `source` into a new tensor that is contiguous and writable, on the
/// context's device. That is how a tensor moves to a GPU, and back.
TENON_NODISCARD
tenon_status tenon_tensor_copy(const tenon_context *context,
                               const tenon_tensor *source,
                               tenon_tensor **out_tensor);

/// As tenon_tensor_copy, but the new tensor holds `dtype`. Integers wrap, and floats are cut
/// towards zero to become integers.
TENON_NODISCARD
tenon_status tenon_tensor_cast(const tenon_context *context,
                               const tenon_tensor *source,
                               tenon_dtype dtype,
                               tenon_tensor **out_tensor);

/// Overwrites the elements of `target` with those of `source`. The two have one shape, and any
/// dtypes, strides and devices, and may overlap. Work on a GPU other than the context's goes to
/// that GPU's shared context. The CPU's memory is done with when the call returns.
TENON_NODISCARD
tenon_status tenon_tensor_copy_into(const tenon_context *context,
                                    const tenon_tensor *source,
                                    tenon_tensor *target);

/// Frees a handle, and the memory too if nothing else shares it.
void tenon_tensor_destroy(tenon_tensor *tensor);

/// Describes a tensor. The pointers are valid until this handle is destroyed.
TENON_NODISCARD
tenon_status tenon_tensor_describe(const tenon_tensor *tensor, tenon_tensor_info *out_info);

/// Gives the elements as a plain array, with their count. It fails unless the tensor is on the CPU,
/// is contiguous and holds `dtype`. The array is valid until this handle is destroyed, and you may
/// write to it unless the tensor is read-only.
TENON_NODISCARD
tenon_status tenon_tensor_data(const tenon_tensor *tensor,
                               tenon_dtype dtype,
                               void **out_data,
                               size_t *out_count);

// -------------------------------------------------------------------------------------------------
// DLPack: tensors to and from other libraries, without a copy
// -------------------------------------------------------------------------------------------------

/// Takes over a DLPack 1.x tensor of the CPU or a GPU. On success Tenon calls its deleter, on any
/// thread, when the new tensor and all that share it are gone. On failure it is still yours. The
/// struct names no stream: see tenon_tensor_wait_for_stream, and tenon_tensor_hand_to_stream.
TENON_NODISCARD
tenon_status tenon_tensor_from_dlpack(struct DLManagedTensorVersioned *managed,
                                      tenon_tensor **out_tensor);

/// Shares a tensor's memory as a DLPack 1.x tensor. That is yours: call its deleter once, or hand
/// it to a library that will.
TENON_NODISCARD
tenon_status tenon_tensor_to_dlpack(const tenon_tensor *tensor,
                                    struct DLManagedTensorVersioned **out_managed);

/// As tenon_tensor_from_dlpack, for the struct of DLPack 0.x.
TENON_NODISCARD
tenon_status tenon_tensor_from_dlpack_legacy(struct DLManagedTensor *managed,
                                             tenon_tensor **out_tensor);

/// As tenon_tensor_to_dlpack, for the struct of DLPack 0.x. That has no read-only flag, so a
/// read-only tensor is refused.
TENON_NODISCARD
tenon_status tenon_tensor_to_dlpack_legacy(const tenon_tensor *tensor,
                                           struct DLManagedTensor **out_managed);

// -------------------------------------------------------------------------------------------------
// CUDA: streams, peers and other processes
//
// Work on a GPU is queued on its context's stream, and a call returns without waiting for it.
// Tenon keeps its own uses of a tensor in order, across contexts too, and you may destroy a tensor
// at any time. A `stream` below is your cudaStream_t or CUstream, where NULL is the legacy default
// stream. The functions that take one do nothing to a tensor on the CPU.
// -------------------------------------------------------------------------------------------------

/// Waits for the work that is queued on a context's stream, and reports its failure. A context of
/// the CPU has none.
TENON_NODISCARD
tenon_status tenon_context_synchronize(const tenon_context *context);

/// Waits for Tenon's work on a tensor.
TENON_NODISCARD
tenon_status tenon_tensor_synchronize(const tenon_tensor *tensor);

/// Has Tenon's later work on a tensor wait for what you have queued on `stream` so far. Call it
/// after you write to the tensor on another stream than the context's. The host does not wait.
TENON_NODISCARD
tenon_status tenon_tensor_wait_for_stream(const tenon_tensor *tensor, void *stream);

/// Has what you queue next on `stream` wait for Tenon's work on a tensor so far. The host does not
/// wait now. But unless the stream is the default one or the context's, Tenon then waits for the
/// whole GPU before it frees the memory, since the stream may be gone.
TENON_NODISCARD
tenon_status tenon_tensor_hand_to_stream(const tenon_tensor *tensor, void *stream);

/// Says whether the kernels of one GPU can be given the memory of another. Copies need no access.
TENON_NODISCARD
tenon_status tenon_cuda_can_access_peer(int32_t device_index,
                                        int32_t peer_index,
                                        bool *out_can_access);

/// Names a shareable tensor to other processes. The bytes are a cudaIpcMemHandle_t, so this one
/// struct never grows.
typedef struct {
    uint8_t bytes[64];
} tenon_ipc_handle;

/// As tenon_tensor_create for a GPU's context, but other processes can open the tensor. It is not
/// from the context's pool, so it is slower to make and to free.
TENON_NODISCARD
tenon_status tenon_tensor_create_shareable(const tenon_context *context,
                                           tenon_dtype dtype,
                                           const int64_t *shape,
                                           size_t rank,
                                           tenon_tensor **out_tensor);

/// Waits for Tenon's work on a shareable tensor, and gives its handle.
TENON_NODISCARD
tenon_status tenon_tensor_ipc_handle(const tenon_tensor *tensor, tenon_ipc_handle *out_handle);

/// Opens another process's shareable tensor on the context's GPU, which must hold it or have peer
/// access to the one that does. That process must keep its tensor until this one is gone. Nothing
/// orders the work of the two processes.
TENON_NODISCARD
tenon_status tenon_tensor_open_ipc(const tenon_context *context,
                                   const tenon_ipc_handle *handle,
                                   tenon_dtype dtype,
                                   const int64_t *shape,
                                   size_t rank,
                                   tenon_tensor **out_tensor);

// -------------------------------------------------------------------------------------------------
// Resizable buffers
// -------------------------------------------------------------------------------------------------

/// Host memory with a size in bytes, and a capacity that is no less. The contents stay for as long
/// as the capacity does. A new block holds zeros, and starts at a multiple of 64 bytes.
typedef struct tenon_buffer tenon_buffer;

/// How a buffer behaves.
typedef struct {
    size_t struct_size;
    /// NULL, the default, for the context's.
    const tenon_buffer_policy *buffer_policy;
    /// Not 0 to wait for the policy's `shrink_delay` before it shrinks, as an arena does.
    int32_t delay_shrinking;
    /// Must stay 0.
    int32_t reserved;
} tenon_buffer_options;
void tenon_buffer_options_init(tenon_buffer_options *options, size_t struct_size);

/// Makes an empty buffer.
TENON_NODISCARD
tenon_status tenon_buffer_create(const tenon_context *context,
                                 const tenon_buffer_options *options,
                                 tenon_buffer **out_buffer);

/// Frees a buffer.
void tenon_buffer_destroy(tenon_buffer *buffer);

/// Sets the size. Past the capacity, that grows by the policy's factor, or to the size if that is
/// more. Below the policy's threshold it shrinks to the size, unless that is 0.
TENON_NODISCARD
tenon_status tenon_buffer_resize(tenon_buffer *buffer, size_t size_bytes);

/// Grows the capacity to exactly `capacity_bytes`, unless it is as large. The size stays.
TENON_NODISCARD
tenon_status tenon_buffer_reserve(tenon_buffer *buffer, size_t capacity_bytes);

/// Lets go of the memory, borrowed or not. The buffer is then empty.
TENON_NODISCARD
tenon_status tenon_buffer_reset(tenon_buffer *buffer);

/// Has a buffer use the bytes of a contiguous, writable tensor, such as one from
/// tenon_tensor_wrap, until it is reset. They are its size and its capacity, and asking for more
/// is an error.
TENON_NODISCARD
tenon_status tenon_buffer_borrow(tenon_buffer *buffer, const tenon_tensor *memory);

/// A buffer's state.
typedef struct {
    size_t struct_size;
    /// NULL while it has no memory. Valid until the capacity changes, or a reset or a borrow.
    void *data;
    size_t size_bytes;
    size_t capacity_bytes;
    int32_t is_borrowed;
    int32_t reserved;
} tenon_buffer_info;
void tenon_buffer_info_init(tenon_buffer_info *info, size_t struct_size);

/// Describes a buffer.
TENON_NODISCARD
tenon_status tenon_buffer_describe(const tenon_buffer *buffer, tenon_buffer_info *out_info);

/// Gives the bytes in use as a uint8 tensor, without a copy. It keeps them alive after the buffer
/// has moved to another block.
TENON_NODISCARD
tenon_status tenon_buffer_tensor(const tenon_buffer *buffer, tenon_tensor **out_tensor);

// -------------------------------------------------------------------------------------------------
// Tensor maps
// -------------------------------------------------------------------------------------------------

/// Named tensors in the order they were added: a run's inputs or outputs, or a file of weights.
/// Its metadata is pairs of strings that travel with them in a safetensors file.
///
/// A string that a map gives out is valid until the map is changed or destroyed.
typedef struct tenon_tensor_map tenon_tensor_map;

/// Makes an empty map.
TENON_NODISCARD
tenon_status tenon_tensor_map_create(tenon_tensor_map **out_map);

/// Frees a map. Tensors that you got from it stay valid.
void tenon_tensor_map_destroy(tenon_tensor_map *map);

/// Adds a tensor, or replaces the one of that name in its place. The map shares its memory.
TENON_NODISCARD
tenon_status tenon_tensor_map_set(tenon_tensor_map *map,
                                  const char *name,
                                  const tenon_tensor *tensor);

/// Gives a new handle to the tensor of that name, without a copy. It fails if there is none.
TENON_NODISCARD
tenon_status tenon_tensor_map_get(const tenon_tensor_map *map,
                                  const char *name,
                                  tenon_tensor **out_tensor);

/// Counts the tensors.
TENON_NODISCARD
tenon_status tenon_tensor_map_count(const tenon_tensor_map *map, size_t *out_count);

/// Gives the name at a position.
TENON_NODISCARD
tenon_status tenon_tensor_map_name_at(const tenon_tensor_map *map,
                                      size_t index,
                                      const char **out_name);

/// Gives a new handle to the tensor at a position, without a copy.
TENON_NODISCARD
tenon_status tenon_tensor_map_get_at(const tenon_tensor_map *map,
                                     size_t index,
                                     tenon_tensor **out_tensor);

/// Adds a pair to the metadata, or replaces the value of that key.
TENON_NODISCARD
tenon_status tenon_tensor_map_set_metadata(tenon_tensor_map *map,
                                           const char *key,
                                           const char *value);

/// Gives the metadata's value for a key. It fails if there is none.
TENON_NODISCARD
tenon_status tenon_tensor_map_get_metadata(const tenon_tensor_map *map,
                                           const char *key,
                                           const char **out_value);

/// Counts the metadata's pairs.
TENON_NODISCARD
tenon_status tenon_tensor_map_metadata_count(const tenon_tensor_map *map, size_t *out_count);

/// Gives the key and the value of the metadata's pair at a position.
TENON_NODISCARD
tenon_status tenon_tensor_map_metadata_at(const tenon_tensor_map *map,
                                          size_t index,
                                          const char **out_key,
                                          const char **out_value);

// -------------------------------------------------------------------------------------------------
// Files of tensors: npy and safetensors
//
// A file is saved under a temporary name and then renamed, so a failure leaves the old one whole.
// -------------------------------------------------------------------------------------------------

/// How a file's elements reach a tensor.
typedef int32_t tenon_access;
/// They are read into memory of the tensor's own, which is writable.
#define TENON_ACCESS_COPY 0
/// The tensor is a read-only view of the mapped file, which must not be changed in place meanwhile.
#define TENON_ACCESS_MAP 1

/// Loads a file of numpy's.
TENON_NODISCARD
tenon_status tenon_tensor_load_npy(const tenon_context *context,
                                   const char *path,
                                   tenon_access access,
                                   tenon_tensor **out_tensor);

/// Saves a tensor as a file of numpy's.
TENON_NODISCARD
tenon_status tenon_tensor_save_npy(const tenon_tensor *tensor, const char *path);

/// Loads the tensors and metadata of a safetensors file.
TENON_NODISCARD
tenon_status tenon_tensor_map_load_safetensors(const tenon_context *context,
                                               const char *path,
                                               tenon_access access,
                                               tenon_tensor_map **out_map);

/// Saves a map's tensors and metadata as a safetensors file.
TENON_NODISCARD
tenon_status tenon_tensor_map_save_safetensors(const tenon_tensor_map *map, const char *path);

// -------------------------------------------------------------------------------------------------
// Sample queues
//
// A call that may wait takes `timeout_ms`: 0 not to wait, or TENON_WAIT_FOREVER. It gives
// TENON_TIMED_OUT when that has passed, and TENON_INTERRUPTED if a signal's handler runs while it
// sleeps, as `poll` does. Either way nothing was sent or received, and you may call again.
// -------------------------------------------------------------------------------------------------

/// A timeout that never passes.
#define TENON_WAIT_FOREVER (-1)

/// A first-in first-out queue of tensor maps, in memory that any number of sending and receiving
/// processes share. Only its user can attach it, and it goes when the last process lets go of it.
/// A process that is killed takes with it only the messages that it was sending or had received.
typedef struct tenon_sample_queue tenon_sample_queue;

/// Makes a queue in which at most `capacity` messages wait, in `buffer_bytes` of shared memory. A
/// forked child may use the handle, and other processes attach by id. It needs Linux.
TENON_NODISCARD
tenon_status tenon_sample_queue_create(const tenon_context *context,
                                       size_t capacity,
                                       size_t buffer_bytes,
                                       tenon_sample_queue **out_queue);

/// Opens the queue whose tenon_sample_queue_info has this id. Some process must still have it open.
TENON_NODISCARD
tenon_status tenon_sample_queue_attach(const tenon_context *context,
                                       uint64_t id,
                                       tenon_sample_queue **out_queue);

/// Frees a handle. Tensors that were received stay valid, and other handles go on working.
void tenon_sample_queue_destroy(tenon_sample_queue *queue);

/// Pins the queue's buffer in this process, so that GPUs copy received views without staging them.
/// `context` is of any GPU. The pin lasts until this handle and its views have been destroyed, and
/// a second call does nothing.
TENON_NODISCARD
tenon_status tenon_sample_queue_pin(const tenon_context *context, const tenon_sample_queue *queue);

/// Copies a map's tensors, of any strides and devices, and its metadata into the queue, once there
/// is room. A message that is larger than the buffer is refused at once. Each tensor is padded to
/// 64 bytes, and so is the description of them all.
TENON_NODISCARD
tenon_status tenon_sample_queue_send(const tenon_sample_queue *queue,
                                     const tenon_tensor_map *message,
                                     int64_t timeout_ms);

/// Takes the oldest message. Its tensors are contiguous, writable and aligned to 64 bytes.
///
/// They are views of the queue's memory, which is used again when the map and all its tensors have
/// been destroyed. A child that you fork can read them only until then. If views would leave
/// senders too little room, as when you keep many messages, you get a copy from the context's
/// allocator instead.
TENON_NODISCARD
tenon_status tenon_sample_queue_receive(const tenon_sample_queue *queue,
                                        int64_t timeout_ms,
                                        tenon_tensor_map **out_message);

/// A queue's settings, and what it holds at one moment.
typedef struct {
    size_t struct_size;
    /// What another process needs to attach. It is below 2^63.
    uint64_t id;
    size_t capacity;
    size_t buffer_bytes;
    /// Messages that senders are copying in.
    size_t sending;
    /// Messages that wait for a receiver.
    size_t ready;
    /// Messages that receivers are using in place. They take bytes, but none of the capacity.
    size_t held;
    size_t used_bytes;
} tenon_sample_queue_info;
void tenon_sample_queue_info_init(tenon_sample_queue_info *info, size_t struct_size);

/// Describes a queue.
TENON_NODISCARD
tenon_status tenon_sample_queue_describe(const tenon_sample_queue *queue,
                                         tenon_sample_queue_info *out_info);

// -------------------------------------------------------------------------------------------------
// Packed messages
//
// These send or receive a whole message in one call, for languages in which each call into C is
// costly. They mix freely with the calls above. Two arrays describe row-major tensors:
//
// - `layouts` has, for each tensor in turn, its address, its dtype, its rank and then its sizes.
// - `names` has the name of each, with a NUL after it, which `names_bytes` counts.
// -------------------------------------------------------------------------------------------------

/// As tenon_sample_queue_send. The elements need not be aligned.
TENON_NODISCARD
tenon_status tenon_sample_queue_send_packed(const tenon_sample_queue *queue,
                                            const int64_t *layouts,
                                            size_t layout_count,
                                            const char *names,
                                            size_t names_bytes,
                                            int64_t timeout_ms);

/// Keeps a received message's description and elements valid.
typedef struct tenon_packed_message tenon_packed_message;

/// The description of a received message. Its tensors lie in one block, at ascending addresses.
typedef struct {
    size_t struct_size;
    const int64_t *layouts;
    size_t layout_count;
    const char *names;
    size_t names_bytes;
} tenon_packed_message_info;
void tenon_packed_message_info_init(tenon_packed_message_info *info, size_t struct_size);

/// As tenon_sample_queue_receive, but leaves out any metadata.
TENON_NODISCARD
tenon_status tenon_sample_queue_receive_packed(const tenon_sample_queue *queue,
                                               int64_t timeout_ms,
                                               tenon_packed_message_info *out_info,
                                               tenon_packed_message **out_message);

/// Frees a message, whose memory the queue may then use again.
void tenon_packed_message_destroy(tenon_packed_message *message);

// -------------------------------------------------------------------------------------------------
// Nodes, for building a graph by hand
// -------------------------------------------------------------------------------------------------

/// One use of an operator. ONNX defines each operator's inputs, outputs and attributes. Setting any
/// of them again replaces what was set before.
typedef struct tenon_node tenon_node;

/// Makes a node of an operator type such as "Conv". Messages and profiles call it `name`, or, if
/// that is NULL, by the name of its first output.
TENON_NODISCARD
tenon_status tenon_node_create(const char *op_type, const char *name, tenon_node **out_node);

/// Frees a node.
void tenon_node_destroy(tenon_node *node);

/// Names the values that the node reads. "" leaves an optional input out.
TENON_NODISCARD
tenon_status tenon_node_set_inputs(tenon_node *node, const char *const *names, size_t count);

/// Names the values that the node defines. "" leaves an optional output out.
TENON_NODISCARD
tenon_status tenon_node_set_outputs(tenon_node *node, const char *const *names, size_t count);

/// Sets an attribute to an integer.
TENON_NODISCARD
tenon_status tenon_node_set_int(tenon_node *node, const char *name, int64_t value);

/// Sets an attribute to a list of integers.
TENON_NODISCARD
tenon_status tenon_node_set_ints(tenon_node *node,
                                 const char *name,
                                 const int64_t *values,
                                 size_t count);

/// Sets an attribute to a float.
TENON_NODISCARD
tenon_status tenon_node_set_float(tenon_node *node, const char *name, float value);

/// Sets an attribute to a list of floats.
TENON_NODISCARD
tenon_status tenon_node_set_floats(tenon_node *node,
                                   const char *name,
                                   const float *values,
                                   size_t count);

/// Sets an attribute to a string.
TENON_NODISCARD
tenon_status tenon_node_set_string(tenon_node *node, const char *name, const char *value);

/// Sets an attribute to a list of strings.
TENON_NODISCARD
tenon_status tenon_node_set_strings(tenon_node *node,
                                    const char *name,
                                    const char *const *values,
                                    size_t count);

/// Sets an attribute to a tensor. The node shares its memory.
TENON_NODISCARD
tenon_status tenon_node_set_tensor(tenon_node *node, const char *name, const tenon_tensor *value);

// -------------------------------------------------------------------------------------------------
// Graphs
// -------------------------------------------------------------------------------------------------

/// A network: nodes joined by the names of their values. Its parts may be added in any order, and
/// their connections, attributes and shapes are checked when a session is made from it.
typedef struct tenon_graph tenon_graph;

/// In the shape of a graph's input or output, an axis whose size may change from run to run.
#define TENON_ANY_SIZE (-1)

/// Makes an empty graph, whose nodes mean what that version of ONNX's operator set, such as 17,
/// says.
TENON_NODISCARD
tenon_status tenon_graph_create(int64_t opset, tenon_graph **out_graph);

/// Loads a model: as tenon_graph_load_paddle does if the path is a folder or ends in ".pdmodel" or
/// ".json", and else as tenon_graph_load_onnx does.
TENON_NODISCARD
tenon_status tenon_graph_load(const tenon_context *context,
                              const char *path,
                              tenon_graph **out_graph);

/// Loads an ONNX model. Its weights stay in the mapped file, which must not be changed in place
/// while the graph lives. If Tenon lacks some of its operators, the message lists them all.
TENON_NODISCARD
tenon_status tenon_graph_load_onnx(const tenon_context *context,
                                   const char *path,
                                   tenon_graph **out_graph);

/// Loads an ONNX model from memory, and copies what it keeps.
TENON_NODISCARD
tenon_status tenon_graph_load_onnx_bytes(const tenon_context *context,
                                         const void *model,
                                         size_t model_bytes,
                                         tenon_graph **out_graph);

/// Loads a Paddle inference model, from its ".pdmodel" or ".json" file or from a folder that holds
/// just one. If `parameters_path` is NULL, the weights are in the ".pdiparams" file of the model's
/// name. They stay in that mapped file, which must not be changed in place while the graph lives. If
/// Tenon lacks some of the model's operators, the message lists them all.
TENON_NODISCARD
tenon_status tenon_graph_load_paddle(const tenon_context *context,
                                     const char *path,
                                     const char *parameters_path,
                                     tenon_graph **out_graph);

/// Loads a Paddle inference model from the bytes of its two files, and copies what it keeps. For a
/// model with no weights, `parameters_bytes` is 0.
TENON_NODISCARD
tenon_status tenon_graph_load_paddle_bytes(const tenon_context *context,
                                           const void *model,
                                           size_t model_bytes,
                                           const void *parameters,
                                           size_t parameters_bytes,
                                           tenon_graph **out_graph);

/// Frees a graph.
void tenon_graph_destroy(tenon_graph *graph);

/// Counts the entries that the model's file has about itself, such as a text recogniser's alphabet.
TENON_NODISCARD
tenon_status tenon_graph_metadata_count(const tenon_graph *graph, size_t *out_count);

/// Gives the key and the value of the entry at a position. Both live as long as the graph. They
/// are UTF-8, with U+FFFD for a NUL and for any bytes that were not.
TENON_NODISCARD
tenon_status tenon_graph_metadata_at(const tenon_graph *graph,
                                     size_t index,
                                     const char **out_key,
                                     const char **out_value);

/// Declares a value that each run supplies. Any of its sizes may be TENON_ANY_SIZE.
TENON_NODISCARD
tenon_status tenon_graph_add_input(tenon_graph *graph,
                                   const char *name,
                                   tenon_dtype dtype,
                                   const int64_t *shape,
                                   size_t rank);

/// Defines a value that never changes, such as a layer's weights. The graph shares the tensor's
/// memory.
TENON_NODISCARD
tenon_status tenon_graph_add_constant(tenon_graph *graph,
                                      const char *name,
                                      const tenon_tensor *tensor);

/// Adds a copy of a node, which defines its outputs. It fails if Tenon lacks the operator.
TENON_NODISCARD
tenon_status tenon_graph_add_node(tenon_graph *graph, const tenon_node *node);

/// Marks a value as a result of each run.
TENON_NODISCARD
tenon_status tenon_graph_add_output(tenon_graph *graph, const char *name);

/// Sets a node's attribute, such as the "body" of a Loop, to a copy of a graph as it is now. That
/// graph may read the values of the graphs around it by name.
TENON_NODISCARD
tenon_status tenon_node_set_graph(tenon_node *node, const char *name, const tenon_graph *value);

/// Puts tensors, such as trained weights, in the place of the constants of their names. Each must
/// have its constant's dtype and shape. The graph shares their memory.
TENON_NODISCARD
tenon_status tenon_graph_replace_constants(tenon_graph *graph, const tenon_tensor_map *tensors);

// -------------------------------------------------------------------------------------------------
// A session's options
// -------------------------------------------------------------------------------------------------

/// Which kernels compute a session's convolutions and matrix products.
typedef int32_t tenon_kernels;
/// The fastest that Tenon has.
#define TENON_KERNELS_TUNED 0
/// Plain loops with no packing and no fusion, to check the others against.
#define TENON_KERNELS_REFERENCE 1

/// How a session works. Its switches are on if not 0; only `reuse_memory` starts on.
typedef struct {
    size_t struct_size;
    /// Each set of input shapes needs a plan. This many are kept, at least 1 and by default 16; the
    /// one that was used longest ago makes way.
    size_t plan_cache_size;
    /// The most memory that may go to filters transformed for Winograd convolution, which is faster
    /// and rounds more. The default is 128 MiB, and 0 forbids Winograd.
    size_t winograd_budget_bytes;
    /// A run that needs more for its arenas, workspace and new outputs fails with
    /// TENON_OUT_OF_MEMORY. With 0 there is no limit.
    size_t memory_limit_bytes;
    /// If not NULL, it is copied and takes the place of the context's.
    const tenon_buffer_policy *buffer_policy;
    /// If not NULL, a file from tenon_session_save_shape_ranges, to plan for and size the arena from.
    const char *shape_ranges_path;
    /// If not 0, a batch runs this many rows at a time. Its rows lie along the first axis of every
    /// input and output, and must not depend on each other.
    size_t micro_batch_size;
    /// How many groups of threads each take a share of a batch's rows, at least 1.
    size_t replicas;
    /// How many groups of threads each take a share of a replica's steps, at least 1. On a GPU, how
    /// many GPUs do, from the context's on.
    size_t stages;
    /// How many micro-batches a replica's stages work on at once. With 0, one for each stage.
    size_t micro_batches_in_flight;
    /// Values share the arena's memory over time. Without it, tenon_session_intermediates works.
    int32_t reuse_memory;
    /// The shapes of the first run that succeeds are the only ones allowed. A later run whose
    /// outputs are bound allocates nothing.
    int32_t fixed_size;
    /// The inputs' shapes are recorded, for tenon_session_save_shape_ranges.
    int32_t collect_shape_ranges;
    /// Its passes, kernels and memory are logged whatever the log's level, and to standard error if
    /// there is no log callback.
    int32_t verbose;
    /// The names of passes to skip, as from tenon_pass_name_at. They are copied.
    const char *const *disabled_passes;
    size_t disabled_pass_count;
    /// If not 0, kernels are chosen to need no more workspace than this. Where none does, making the
    /// plan fails with TENON_OUT_OF_MEMORY.
    size_t workspace_limit_bytes;
    /// The same as a share of what the fastest kernels need: more than 0 and at most 1, which is the
    /// default. Where no kernel fits, the leanest runs and a warning is logged.
    double workspace_proportion;
    tenon_kernels kernels;
    /// The weights of convolutions and matrix products are held as float16. It needs tuned kernels.
    int32_t half_storage;
    /// Those layers round their running sums to float16. It needs `half_storage`.
    int32_t half_partial_sums;
    /// On a GPU, runs of steps are captured as CUDA graphs, and then queued with one call. This and
    /// the next three options are errors on the CPU.
    int32_t cuda_graphs;
    /// Operator types, or the names of nodes, that run unfused on the CPU. They are copied.
    const char *const *excluded_operators;
    size_t excluded_operator_count;
    /// How much memory the pool of each GPU takes at the start, and keeps until a release.
    size_t device_reserve_bytes;
    /// Convolutions and matrix products may round their operands to tf32, and so use tensor cores.
    int32_t allow_tf32;
    /// Must stay 0.
    int32_t reserved;
} tenon_session_options;
void tenon_session_options_init(tenon_session_options *options, size_t struct_size);

// -------------------------------------------------------------------------------------------------
// Sessions
// -------------------------------------------------------------------------------------------------

/// A graph made ready to run: optimised, with its weights packed. Many threads may run it at once.
typedef struct tenon_session tenon_session;

/// Makes a session. It keeps nothing of the graph or of its tensors, so destroy those to get their
/// memory back.
TENON_NODISCARD
tenon_status tenon_session_create(const tenon_context *context,
                                  const tenon_graph *graph,
                                  const tenon_session_options *options,
                                  tenon_session **out_session);

/// Frees a session. The outputs of its runs stay valid.
void tenon_session_destroy(tenon_session *session);

/// What is known of an input or output before a run.
typedef struct {
    size_t struct_size;
    const char *name;
    /// The size of each axis, or TENON_ANY_SIZE.
    const int64_t *shape;
    size_t rank;
    /// That of an output may be TENON_DTYPE_UNKNOWN.
    tenon_dtype dtype;
    /// 0 if not even the rank is known; `rank` is then 0 too.
    int32_t has_shape;
} tenon_value_info;
void tenon_value_info_init(tenon_value_info *info, size_t struct_size);

/// Counts the inputs.
TENON_NODISCARD
tenon_status tenon_session_input_count(const tenon_session *session, size_t *out_count);

/// Describes the input at a position. The pointers are valid until the session is destroyed.
TENON_NODISCARD
tenon_status tenon_session_input_at(const tenon_session *session,
                                    size_t index,
                                    tenon_value_info *out_info);

/// Counts the outputs.
TENON_NODISCARD
tenon_status tenon_session_output_count(const tenon_session *session, size_t *out_count);

/// Describes the output at a position. The pointers are valid until the session is destroyed.
TENON_NODISCARD
tenon_status tenon_session_output_at(const tenon_session *session,
                                     size_t index,
                                     tenon_value_info *out_info);

/// The memory that one run needs.
typedef struct {
    size_t struct_size;
    /// The size of the arena that holds the values between the inputs and the outputs.
    size_t peak_bytes;
    /// The greatest sum of those values that are live at once.
    size_t lower_bound_bytes;
    /// The kernels' scratch memory, which is counted in neither.
    size_t workspace_bytes;
    /// The packed weights and other constants, which all runs share.
    size_t weight_bytes;
} tenon_memory_plan;
void tenon_memory_plan_init(tenon_memory_plan *plan, size_t struct_size);

/// Gives the memory plan of the latest run. Before any run it fails, unless every input has a fixed
/// shape.
TENON_NODISCARD
tenon_status tenon_session_memory_plan(const tenon_session *session, tenon_memory_plan *out_plan);

// -------------------------------------------------------------------------------------------------
// Running a session
// -------------------------------------------------------------------------------------------------

/// Runs the network. `inputs` holds a tensor for each of its inputs and no others; one that is not
/// contiguous is copied first. The outputs are new contiguous tensors, in the graph's order.
///
/// A session on a GPU takes inputs there or on the host. If any is on the GPU, so are the outputs,
/// and the call may return before they are written. Bound outputs may be in either place.
TENON_NODISCARD
tenon_status tenon_session_run(const tenon_session *session,
                               const tenon_tensor_map *inputs,
                               tenon_tensor_map **out_outputs);

/// A switch that any thread can throw to stop the runs that were given it.
typedef struct tenon_cancel_token tenon_cancel_token;

/// Makes a token that is not cancelled.
TENON_NODISCARD
tenon_status tenon_cancel_token_create(tenon_cancel_token **out_token);

/// Frees a token.
void tenon_cancel_token_destroy(tenon_cancel_token *token);

/// Has the runs that were given it, and any that are given it later, fail with TENON_CANCELLED
/// before their next step. It does not wait for them.
TENON_NODISCARD
tenon_status tenon_cancel_token_cancel(const tenon_cancel_token *token);

/// Lets later runs go on.
TENON_NODISCARD
tenon_status tenon_cancel_token_reset(const tenon_cancel_token *token);

/// How one run goes. Either field may be NULL.
typedef struct {
    size_t struct_size;
    /// Your own tensors, for some or all of the outputs to be written to. Each must be writable,
    /// contiguous and of the output's dtype and shape, and share no memory with another or with an
    /// input. A run that fails in the middle may leave them half written.
    const tenon_tensor_map *outputs;
    const tenon_cancel_token *cancel_token;
} tenon_run_options;
void tenon_run_options_init(tenon_run_options *options, size_t struct_size);

/// As tenon_session_run, but gives only the outputs that `options` does not bind. If it binds all
/// of them, `out_outputs` may be NULL, which saves allocating the empty map.
TENON_NODISCARD
tenon_status tenon_session_run_with(const tenon_session *session,
                                    const tenon_tensor_map *inputs,
                                    const tenon_run_options *options,
                                    tenon_tensor_map **out_outputs);

/// Plans for such inputs, and gives new tensors of the outputs' types to bind, without running. It
/// fails if those types are known only after a run.
TENON_NODISCARD
tenon_status tenon_session_allocate_outputs(const tenon_session *session,
                                            const tenon_tensor_map *inputs,
                                            tenon_tensor_map **out_outputs);

/// Runs the network, and gives a copy of each value that it computes, by name. That leaves out
/// constants, and values within fused steps. The session's `reuse_memory` must be off.
TENON_NODISCARD
tenon_status tenon_session_intermediates(const tenon_session *session,
                                         const tenon_tensor_map *inputs,
                                         tenon_tensor_map **out_values);

// -------------------------------------------------------------------------------------------------
// What a session has run, and the memory that it holds
// -------------------------------------------------------------------------------------------------

/// Counts of a session's work.
typedef struct {
    size_t struct_size;
    /// The runs that have succeeded.
    uint64_t runs;
    /// It stands still while every run finds its plans in the cache.
    uint64_t plans_made;
    /// How many are in the cache now.
    size_t plans_kept;
    /// With `cuda_graphs`, how many have been captured, and how often one has been queued.
    uint64_t graphs_captured;
    uint64_t graphs_replayed;
} tenon_run_statistics;
void tenon_run_statistics_init(tenon_run_statistics *statistics, size_t struct_size);

/// Counts a session's runs and plans.
TENON_NODISCARD
tenon_status tenon_session_run_statistics(const tenon_session *session,
                                          tenon_run_statistics *out_statistics);

/// Gives a session's use of one kind of memory: its weights, its arenas and its live outputs.
TENON_NODISCARD
tenon_status tenon_session_memory_statistics(const tenon_session *session,
                                             tenon_memory_kind kind,
                                             tenon_memory_statistics *out_statistics);

/// Lowers a session's peaks to the present levels.
TENON_NODISCARD
tenon_status tenon_session_reset_memory_peaks(const tenon_session *session);

/// Frees the arenas that no run is using. The weights and the plans stay.
TENON_NODISCARD
tenon_status tenon_session_release_unused_memory(const tenon_session *session);

/// Writes the least, commonest and greatest shapes of the runs so far, with any that the session was
/// loaded with, as JSON. Its `collect_shape_ranges` must be on.
TENON_NODISCARD
tenon_status tenon_session_save_shape_ranges(const tenon_session *session,
                                             const char *path);

// -------------------------------------------------------------------------------------------------
// Profiles
// -------------------------------------------------------------------------------------------------

/// The steps of one run, in order, with the time that each took.
typedef struct tenon_profile tenon_profile;

/// Runs the network once, as tenon_session_run does, and gives its times instead of its outputs.
TENON_NODISCARD
tenon_status tenon_session_profile(const tenon_session *session,
                                   const tenon_tensor_map *inputs,
                                   tenon_profile **out_profile);

/// Frees a profile.
void tenon_profile_destroy(tenon_profile *profile);

/// One step: a node, with any that were fused into it.
typedef struct {
    size_t struct_size;
    /// The name of its first node, or for a change of layout, of the value.
    const char *name;
    /// The types of the nodes that it does the work of, as in "Conv+Add+Relu", or "Copy".
    const char *op_type;
    /// Which code ran it. These names are for people, and may change between versions.
    const char *kernel;
    /// Two for each multiply-add of a convolution or matrix product, and else 0.
    uint64_t flops;
    double seconds;
    /// When it began, from the start of the run.
    double start_seconds;
    /// The part of the batch that it worked on, and the group of threads that did. All count from 0.
    size_t micro_batch;
    size_t replica;
    size_t stage;
} tenon_step_info;
void tenon_step_info_init(tenon_step_info *info, size_t struct_size);

/// Counts the steps.
TENON_NODISCARD
tenon_status tenon_profile_step_count(const tenon_profile *profile, size_t *out_count);

/// Describes the step at a position. The strings are valid until the profile is destroyed.
TENON_NODISCARD
tenon_status tenon_profile_step_at(const tenon_profile *profile,
                                   size_t index,
                                   tenon_step_info *out_info);

// -------------------------------------------------------------------------------------------------
// The memory packer
// -------------------------------------------------------------------------------------------------

/// How tenon_plan_memory works.
typedef struct {
    size_t struct_size;
    /// Every offset is a multiple of this. By default 1.
    size_t alignment;
    /// How many steps, of a few nanoseconds each, the search may take. By default 500 million. With
    /// 0 there is no search.
    size_t search_steps;
} tenon_packer_options;
void tenon_packer_options_init(tenon_packer_options *options, size_t struct_size);

/// Places `count` blocks in a small arena, so that no two which are live together share a byte.
///
/// Block i takes `size_bytes[i]` and is live while `lower[i] <= time < upper[i]`. One that is empty
/// or never live gets the offset 0 and takes no room. `out_offsets` has room for `count` values.
/// The search stops when the arena is the least possible, or when its steps are spent, so the same
/// arguments always give the same offsets.
TENON_NODISCARD
tenon_status tenon_plan_memory(const int64_t *lower,
                               const int64_t *upper,
                               const int64_t *size_bytes,
                               size_t count,
                               const tenon_packer_options *options,
                               int64_t *out_offsets,
                               size_t *out_arena_bytes);

// -------------------------------------------------------------------------------------------------
// Custom operators
//
// Your own kernels run as nodes, in sessions and in schedulers. Their results must follow from
// their inputs alone: a node that no output depends on does not run.
// -------------------------------------------------------------------------------------------------

/// The operands of one call of a callback. They are contiguous, and are lent, like the call
/// itself, only until the callback returns.
typedef struct tenon_call tenon_call;

/// Which list an operand is in.
typedef int32_t tenon_role;
#define TENON_ROLE_INPUT 0
#define TENON_ROLE_OUTPUT 1
/// In backward, there is one for each output of float32.
#define TENON_ROLE_OUTPUT_GRADIENT 2
/// In backward, there is one for each input whose gradient is needed.
#define TENON_ROLE_INPUT_GRADIENT 3

/// Any status but TENON_OK fails the plan or the run with that status, and with a message that
/// names the node. It goes on with the reason that the callback gave to tenon_set_last_error, or
/// that of a call of Tenon's that failed in it.
typedef tenon_status (*tenon_operator_fn)(void *user_data, tenon_call *call);

/// The callbacks of an operator.
typedef struct {
    size_t struct_size;
    /// Checks the inputs, which have no data yet, and calls tenon_call_set_output for each output.
    /// If it is NULL, each output has the first input's dtype and shape.
    tenon_operator_fn infer;
    /// Writes every element of the outputs.
    tenon_operator_fn forward;
    /// Writes every element of the inputs' gradients. It is NULL if the operator has no gradient.
    tenon_operator_fn backward;
    void *user_data;
    tenon_release_fn release;
} tenon_custom_operator;
void tenon_custom_operator_init(tenon_custom_operator *callbacks, size_t struct_size);

/// Has a node run your operator. Its type is then only a label, and it may have no attributes.
/// `release` is called when the node, and every graph, session and scheduler made with it, is gone.
TENON_NODISCARD
tenon_status tenon_node_set_custom_operator(tenon_node *node,
                                            const tenon_custom_operator *callbacks);

/// Counts the places in a list, the empty ones included.
TENON_NODISCARD
tenon_status tenon_call_count(const tenon_call *call, tenon_role role, size_t *out_count);

/// Describes an operand, with NULL for its strides. The dtype of an empty place, such as an input
/// that the node leaves out, is TENON_DTYPE_UNKNOWN.
TENON_NODISCARD
tenon_status tenon_call_describe(const tenon_call *call,
                                 tenon_role role,
                                 size_t index,
                                 tenon_tensor_info *out_info);

/// Gives an operand's elements as a plain array, with their count, or NULL and 0 for an empty
/// place. It fails if they are not of `dtype`. Write only to the callback's results.
TENON_NODISCARD
tenon_status tenon_call_data(const tenon_call *call,
                             tenon_role role,
                             size_t index,
                             tenon_dtype dtype,
                             void **out_data,
                             size_t *out_count);

/// In infer, gives an output its dtype and shape.
TENON_NODISCARD
tenon_status tenon_call_set_output(tenon_call *call,
                                   size_t index,
                                   tenon_dtype dtype,
                                   const int64_t *shape,
                                   size_t rank);

// -------------------------------------------------------------------------------------------------
// A scheduler's options
// -------------------------------------------------------------------------------------------------

/// The order that nodes run in.
typedef int32_t tenon_order;
/// One in which few bytes are live at once.
#define TENON_ORDER_LOW_MEMORY 0
/// By each node's earliest slot.
#define TENON_ORDER_EARLIEST 1
/// By each node's latest slot.
#define TENON_ORDER_LATEST 2

/// How a scheduler works. Its switches are on if not 0; only `fuse` and `reuse_memory` start on.
typedef struct {
    size_t struct_size;
    tenon_order order;
    /// Independent branches run side by side, which takes a larger arena.
    int32_t parallel;
    /// One kernel may do the work of several nodes.
    int32_t fuse;
    /// Values share the arena's memory over time.
    int32_t reuse_memory;
    /// An output may overwrite the part of its input that is used up.
    int32_t wrap_around;
    /// Weights and inputs are copied into the arena for as long as they are needed, rather than
    /// read where they are.
    int32_t plan_weights;
    /// The arena's dead bytes are filled with NaN, which shows up an operator that reads what it
    /// should not, or fails to write.
    int32_t poison;
    /// Each kernel call is timed.
    int32_t timing;
    /// There is a backward, and the weights can be read and replaced.
    int32_t training;
    /// As for a session, and only for a GPU. A GPU refuses `parallel`, `wrap_around`,
    /// `plan_weights` and `poison`.
    int32_t allow_tf32;
    /// For dropout. The same seed gives the same runs.
    uint64_t seed;
    /// As for a session.
    size_t winograd_budget_bytes;
    /// In training, the outputs that backward starts from. With none, that is the graph's first.
    const char *const *losses;
    size_t loss_count;
    /// In training, the weights, inputs and other values whose gradients backward gives. With none,
    /// those are all the weights that have one.
    const char *const *variables;
    size_t variable_count;
} tenon_scheduler_options;
void tenon_scheduler_options_init(tenon_scheduler_options *options, size_t struct_size);

/// How one forward runs, or is planned.
typedef struct {
    size_t struct_size;
    /// If not 0, inputs of other shapes than the last are refused, rather than planned for.
    int32_t keep_shapes;
    /// If not 0, a scheduler that trains runs as others always do: with no dropout, with batch
    /// normalisation's stored statistics, and keeping nothing for backward.
    int32_t inference;
} tenon_forward_options;
void tenon_forward_options_init(tenon_forward_options *options, size_t struct_size);

// -------------------------------------------------------------------------------------------------
// Schedulers
// -------------------------------------------------------------------------------------------------

/// Schedules, plans, runs and differentiates one graph, and lays open what a session hides. A call
/// that fails leaves it usable, with its weights as they were.
typedef struct tenon_scheduler tenon_scheduler;

/// Checks a graph and takes copies of its weights. It schedules nothing yet.
TENON_NODISCARD
tenon_status tenon_scheduler_create(const tenon_context *context,
                                    const tenon_graph *graph,
                                    const tenon_scheduler_options *options,
                                    tenon_scheduler **out_scheduler);

/// Frees a scheduler. The tensors that it gave stay valid.
void tenon_scheduler_destroy(tenon_scheduler *scheduler);

/// Gives a new handle to the context that it runs in.
TENON_NODISCARD
tenon_status tenon_scheduler_context(const tenon_scheduler *scheduler, tenon_context **out_context);

/// Counts the inputs.
TENON_NODISCARD
tenon_status tenon_scheduler_input_count(const tenon_scheduler *scheduler, size_t *out_count);

/// Describes the input at a position. The pointers are valid until the scheduler is destroyed.
TENON_NODISCARD
tenon_status tenon_scheduler_input_at(const tenon_scheduler *scheduler,
                                      size_t index,
                                      tenon_value_info *out_info);

/// Counts the outputs.
TENON_NODISCARD
tenon_status tenon_scheduler_output_count(const tenon_scheduler *scheduler, size_t *out_count);

/// Describes the output at a position. The pointers are valid until the scheduler is destroyed.
TENON_NODISCARD
tenon_status tenon_scheduler_output_at(const tenon_scheduler *scheduler,
                                       size_t index,
                                       tenon_value_info *out_info);

/// Appends a step to the static schedule. A step runs the whole graph once, with its loops. It
/// needs no shapes, but takes account of them if they are fixed or a plan has been made.
TENON_NODISCARD
tenon_status tenon_scheduler_generate(tenon_scheduler *scheduler);

/// Drops all steps, shapes, plans and timings, and starts the random numbers again. The weights
/// and the arena stay.
TENON_NODISCARD
tenon_status tenon_scheduler_reset(tenon_scheduler *scheduler);

/// Makes the plan that a forward would, without running it. `inputs` needs to give only the shapes
/// that the graph leaves open, and may be NULL. Its elements are not read.
TENON_NODISCARD
tenon_status tenon_scheduler_plan(tenon_scheduler *scheduler,
                                  const tenon_tensor_map *inputs,
                                  const tenon_forward_options *options,
                                  tenon_memory_plan *out_plan);

/// Gives the memory of the plan that was last made or run.
TENON_NODISCARD
tenon_status tenon_scheduler_memory_plan(const tenon_scheduler *scheduler,
                                         tenon_memory_plan *out_plan);

/// Has runs use a contiguous tensor's memory as their arena, or with NULL, the scheduler's own
/// again. It must start at a multiple of 64 bytes, and a run fails unless it holds the plan's peak.
/// Nothing else may use it during a run, or between a forward and its backward.
TENON_NODISCARD
tenon_status tenon_scheduler_set_arena(tenon_scheduler *scheduler, const tenon_tensor *arena);

/// Computes the outputs, as new contiguous tensors in the graph's order. In training it also
/// updates running statistics, and neither inputs nor outputs may change before backward.
TENON_NODISCARD
tenon_status tenon_scheduler_forward(tenon_scheduler *scheduler,
                                     const tenon_tensor_map *inputs,
                                     const tenon_forward_options *options,
                                     tenon_tensor_map **out_outputs);

/// Gives the variables' gradients for the last forward, which it uses up. Each has the strides of
/// its weight. `loss_gradients` may leave out a loss of one element, whose gradient is then 1, and
/// may be NULL. Destroy the gradients before the next backward, and it reuses their memory.
TENON_NODISCARD
tenon_status tenon_scheduler_backward(tenon_scheduler *scheduler,
                                      const tenon_tensor_map *loss_gradients,
                                      tenon_tensor_map **out_gradients);

/// The same, but it writes gradients into those of your tensors that have their names.
TENON_NODISCARD
tenon_status tenon_scheduler_backward_into(tenon_scheduler *scheduler,
                                           const tenon_tensor_map *loss_gradients,
                                           const tenon_tensor_map *gradients);

/// In training, gives a read-only snapshot of the weights, running statistics included. It costs no
/// copy unless it is still held when they next change. A convolution's filter has its channels last
/// in memory.
TENON_NODISCARD
tenon_status tenon_scheduler_weights(const tenon_scheduler *scheduler,
                                     tenon_tensor_map **out_weights);

/// In training, replaces some weights by copies of the tensors of their names.
TENON_NODISCARD
tenon_status tenon_scheduler_load_weights(tenon_scheduler *scheduler,
                                          const tenon_tensor_map *weights);

// -------------------------------------------------------------------------------------------------
// What a scheduler runs when, and where it keeps each value
//
// The strings in these structs are valid until the scheduler is destroyed.
// -------------------------------------------------------------------------------------------------

/// In place of a node's position, for what is not a node.
#define TENON_NO_NODE (-1)

/// Counts the steps that have been generated. Planning or running generates one if there is none.
TENON_NODISCARD
tenon_status tenon_scheduler_step_count(const tenon_scheduler *scheduler, size_t *out_count);

/// One run of a node, or one of the graph's inputs or constants, which come before their readers.
typedef struct {
    size_t struct_size;
    const char *name;
    /// The node's, or else "Input" or "Constant".
    const char *op_type;
    /// The node's position in the graph, or TENON_NO_NODE.
    int64_t node;
    /// How often the node has run before in this step, which only those in a loop have.
    size_t run;
    /// The first slot after all that it waits for, if each entry takes one slot.
    size_t early;
    /// The last slot that delays nothing. An entry is critical if the two are equal.
    size_t late;
} tenon_entry_info;
void tenon_entry_info_init(tenon_entry_info *info, size_t struct_size);

/// Counts a step's entries.
TENON_NODISCARD
tenon_status tenon_scheduler_entry_count(const tenon_scheduler *scheduler,
                                         size_t step,
                                         size_t *out_count);

/// Describes the entry at a position in a step's order, which follows the latest shapes.
TENON_NODISCARD
tenon_status tenon_scheduler_entry_at(const tenon_scheduler *scheduler,
                                      size_t step,
                                      size_t index,
                                      tenon_entry_info *out_info);

/// One call of a kernel. Views need none, and fusion gives several nodes one.
typedef struct {
    size_t struct_size;
    /// The name of its first node, or for a copy, of the value.
    const char *name;
    /// The types of the nodes that it does the work of, as in "Conv+Add+Relu", or "Copy".
    const char *op_type;
    /// Which code runs it. These names are for people, and may change between versions.
    const char *kernel;
    /// The position of that node, or of the node that it is the gradient of, or TENON_NO_NODE.
    int64_t node;
    /// Two for each multiply-add of a convolution or matrix product, and else 0.
    uint64_t flops;
    /// Its place in time. Only those that a parallel scheduler may run together share one.
    size_t time;
    int32_t is_backward;
    int32_t reserved;
} tenon_planned_step_info;
void tenon_planned_step_info_init(tenon_planned_step_info *info, size_t struct_size);

/// Counts the kernel calls of the plan that was last made or run.
TENON_NODISCARD
tenon_status tenon_scheduler_planned_step_count(const tenon_scheduler *scheduler,
                                                size_t *out_count);

/// Describes the one at a position.
TENON_NODISCARD
tenon_status tenon_scheduler_planned_step_at(const tenon_scheduler *scheduler,
                                             size_t index,
                                             tenon_planned_step_info *out_info);

/// A value's place in the arena. Its views, and the parts that it is joined from, lie within it.
typedef struct {
    size_t struct_size;
    /// The value's. A copy of it in another layout has the same.
    const char *name;
    /// In bytes, from the start of the arena.
    size_t offset;
    size_t size_bytes;
    /// It is live at the planned steps' times from `start` up to, but not at, `end`.
    size_t start;
    size_t end;
} tenon_allocation_info;
void tenon_allocation_info_init(tenon_allocation_info *info, size_t struct_size);

/// Counts the allocations of the plan that was last made or run.
TENON_NODISCARD
tenon_status tenon_scheduler_allocation_count(const tenon_scheduler *scheduler, size_t *out_count);

/// Describes the one at a position.
TENON_NODISCARD
tenon_status tenon_scheduler_allocation_at(const tenon_scheduler *scheduler,
                                           size_t index,
                                           tenon_allocation_info *out_info);

/// When and where a kernel call ran.
typedef struct {
    size_t struct_size;
    /// Its position among the planned steps.
    size_t planned_step;
    /// The thread, where 0 is the caller's.
    size_t thread;
    /// From the start of forward.
    double start_seconds;
    double end_seconds;
} tenon_timing_info;
void tenon_timing_info_init(tenon_timing_info *info, size_t struct_size);

/// Counts the timings of the last forward and of the backward after it. There are none unless the
/// options asked for `timing`.
TENON_NODISCARD
tenon_status tenon_scheduler_timing_count(const tenon_scheduler *scheduler, size_t *out_count);

/// Describes the one at a position. They are in the order they ended.
TENON_NODISCARD
tenon_status tenon_scheduler_timing_at(const tenon_scheduler *scheduler,
                                       size_t index,
                                       tenon_timing_info *out_info);

/// A picture of a schedule.
typedef int32_t tenon_diagram;
/// An SVG of the latest plan: its memory map, above its kernel calls in order.
#define TENON_DIAGRAM_SVG 0
/// A Mermaid Gantt chart of the timings.
#define TENON_DIAGRAM_GANTT 1
/// A Mermaid Gantt chart of each entry's earliest and latest slot, for every step generated.
#define TENON_DIAGRAM_STATIC_GANTT 2
/// The timings in Chrome's trace format, with a track for each thread.
#define TENON_DIAGRAM_CHROME_TRACE 3

/// Draws a diagram into a file, which takes its name only once it is complete. Those of timings
/// need the option `timing`, and are empty before a run.
TENON_NODISCARD
tenon_status tenon_scheduler_save_diagram(const tenon_scheduler *scheduler,
                                          tenon_diagram diagram,
                                          const char *path);

// -------------------------------------------------------------------------------------------------
// Optimisers
// -------------------------------------------------------------------------------------------------

/// A rule for updating a scheduler's weights, with what it remembers of each by name. Its arithmetic
/// is PyTorch's. A call that fails changes neither its state nor any weight.
typedef struct tenon_optimizer tenon_optimizer;

/// How stochastic gradient descent steps.
typedef struct {
    size_t struct_size;
    /// By default 0.001.
    double learning_rate;
    /// How much of the last step's velocity carries on. By default none.
    double momentum;
    /// This much of each weight is added to its gradient. By default none.
    double weight_decay;
    /// Not 0 for a step to look ahead along the velocity, which needs momentum.
    int32_t nesterov;
    /// Must stay 0.
    int32_t reserved;
} tenon_sgd_options;
void tenon_sgd_options_init(tenon_sgd_options *options, size_t struct_size);

/// How Adam steps.
typedef struct {
    size_t struct_size;
    /// By default 0.001.
    double learning_rate;
    /// How much of the gradient's running mean carries on. By default 0.9.
    double beta1;
    /// The same for its square. By default 0.999.
    double beta2;
    /// Added to the root of that square. By default 1e-8.
    double epsilon;
    /// This much of each weight is added to its gradient. By default none.
    double weight_decay;
    /// Not 0 for decay to shrink the weight itself instead, as in AdamW.
    int32_t decoupled_decay;
    /// Must stay 0.
    int32_t reserved;
} tenon_adam_options;
void tenon_adam_options_init(tenon_adam_options *options, size_t struct_size);

/// Makes an optimiser for stochastic gradient descent.
TENON_NODISCARD
tenon_status tenon_optimizer_create_sgd(const tenon_sgd_options *options,
                                        tenon_optimizer **out_optimizer);

/// Makes an optimiser for Adam.
TENON_NODISCARD
tenon_status tenon_optimizer_create_adam(const tenon_adam_options *options,
                                         tenon_optimizer **out_optimizer);

/// Frees an optimiser. A state that you got from it stays valid.
void tenon_optimizer_destroy(tenon_optimizer *optimizer);

/// Gives the learning rate of the next step.
TENON_NODISCARD
tenon_status tenon_optimizer_learning_rate(const tenon_optimizer *optimizer,
                                           double *out_learning_rate);

/// Changes it for the steps to come.
TENON_NODISCARD
tenon_status tenon_optimizer_set_learning_rate(tenon_optimizer *optimizer, double learning_rate);

/// Updates each of the scheduler's weights that `gradients` names, on the scheduler's threads, and
/// leaves the others alone. A gradient with other strides than its weight is copied first.
TENON_NODISCARD
tenon_status tenon_optimizer_step(tenon_optimizer *optimizer,
                                  tenon_scheduler *scheduler,
                                  const tenon_tensor_map *gradients);

/// Gives a read-only snapshot, which costs no copy unless it is still held at the next step. A
/// weight W that has been updated has "W.step", and then "W.momentum_buffer" if there is momentum,
/// or "W.exp_avg" and "W.exp_avg_sq" for Adam. The options are no part of it.
TENON_NODISCARD
tenon_status tenon_optimizer_state(const tenon_optimizer *optimizer, tenon_tensor_map **out_state);

/// Replaces all of its state by a copy of one that suits its rule and the scheduler's weights. An
/// empty map starts it afresh.
TENON_NODISCARD
tenon_status tenon_optimizer_load_state(tenon_optimizer *optimizer,
                                        const tenon_scheduler *scheduler,
                                        const tenon_tensor_map *state);

// -------------------------------------------------------------------------------------------------
// Activations
// -------------------------------------------------------------------------------------------------

/// A function of one number that a kernel applies to its results. Some have a first parameter p and
/// a second q. One that is left as NAN has the value in brackets.
typedef int32_t tenon_activation;
#define TENON_ACTIVATION_IDENTITY 0
#define TENON_ACTIVATION_RELU 1
/// x, but at least p (-INFINITY) and at most q (INFINITY).
#define TENON_ACTIVATION_CLAMP 2
/// Below 0, x times p (0.01).
#define TENON_ACTIVATION_LEAKY_RELU 3
/// Below 0, exp(x) - 1 times p (1).
#define TENON_ACTIVATION_ELU 4
#define TENON_ACTIVATION_SIGMOID 5
#define TENON_ACTIVATION_SILU 6
/// x times p (1/6) plus q (1/2), clamped between 0 and 1.
#define TENON_ACTIVATION_HARD_SIGMOID 7
/// x times its hard sigmoid, with the same parameters.
#define TENON_ACTIVATION_HARD_SWISH 8
#define TENON_ACTIVATION_TANH 9
#define TENON_ACTIVATION_GELU 10
/// The approximation of GELU that uses tanh.
#define TENON_ACTIVATION_GELU_TANH 11

// -------------------------------------------------------------------------------------------------
// Convolution problems
//
// An image x of N x H x W x C and a filter w of K x R x S x C/groups give an output y of
// N x P x Q x K. Each operator is a matrix product that takes A and B, and gives a D shaped as C:
//
// | Operator | A  | B | C and D |
// |----------|----|---|---------|
// | fprop    | x  | w | y       |
// | dgrad    | dy | w | dx      |
// | wgrad    | dy | x | dw      |
// -------------------------------------------------------------------------------------------------

/// What is computed: the output, or the gradient of the image or of the filter.
typedef int32_t tenon_conv_operator;
#define TENON_CONV_OPERATOR_FPROP 0
#define TENON_CONV_OPERATOR_DGRAD 1
#define TENON_CONV_OPERATOR_WGRAD 2

/// One of an operator's tensors. D is always like C.
typedef int32_t tenon_conv_operand;
#define TENON_CONV_OPERAND_A 0
#define TENON_CONV_OPERAND_B 1
#define TENON_CONV_OPERAND_C 2

/// Which way round the filter lies.
typedef int32_t tenon_conv_mode;
/// As in PyTorch and ONNX.
#define TENON_CONV_MODE_CROSS_CORRELATION 0
/// With the filter flipped in both axes.
#define TENON_CONV_MODE_CONVOLUTION 1

/// The sizes of a 2-D convolution, which all three operators share. By default the batch, strides,
/// dilations and groups are 1, and there is no padding.
typedef struct {
    size_t struct_size;
    /// N, H, W and C.
    int64_t batch;
    int64_t height;
    int64_t width;
    int64_t channels;
    /// K, R and S.
    int64_t filters;
    int64_t filter_height;
    int64_t filter_width;
    int64_t pad_top;
    int64_t pad_bottom;
    int64_t pad_left;
    int64_t pad_right;
    int64_t stride_height;
    int64_t stride_width;
    int64_t dilation_height;
    int64_t dilation_width;
    /// It must divide both `channels` and `filters`.
    int64_t groups;
    /// P and Q. By default both are TENON_AUTO, for the sizes that PyTorch and ONNX give. If
    /// you set them, whatever lies past the image counts as zero.
    int64_t output_height;
    int64_t output_width;
    tenon_conv_mode mode;
    /// Must stay 0.
    int32_t reserved;
} tenon_conv_problem;
void tenon_conv_problem_init(tenon_conv_problem *problem, size_t struct_size);

/// Fills an array of 2 with P and Q. Like every call that takes a problem, it refuses one that is
/// empty, inconsistent or too large.
TENON_NODISCARD
tenon_status tenon_conv_problem_output_size(const tenon_conv_problem *problem, int64_t *out_sizes);

/// Fills an array of 3 with the M, N and K of an operator's matrix product. K, or for wgrad N,
/// counts the channels of one group.
TENON_NODISCARD
tenon_status tenon_conv_problem_gemm_size(const tenon_conv_problem *problem,
                                          tenon_conv_operator op,
                                          int64_t *out_sizes);

/// Fills an array of 4 with an operand's shape, channels last.
TENON_NODISCARD
tenon_status tenon_conv_problem_extent(const tenon_conv_problem *problem,
                                       tenon_conv_operator op,
                                       tenon_conv_operand operand,
                                       int64_t *out_sizes);

/// Counts an operand's elements.
TENON_NODISCARD
tenon_status tenon_conv_problem_element_count(const tenon_conv_problem *problem,
                                              tenon_conv_operator op,
                                              tenon_conv_operand operand,
                                              size_t *out_count);

// -------------------------------------------------------------------------------------------------
// Convolution options
// -------------------------------------------------------------------------------------------------

/// How a plan walks its input. docs/convolution.md gives the limits of each.
typedef int32_t tenon_conv_algorithm;
/// Whichever is expected to be the fastest.
#define TENON_CONV_ALGORITHM_AUTO 0
#define TENON_CONV_ALGORITHM_ANALYTIC 1
#define TENON_CONV_ALGORITHM_OPTIMIZED 2
#define TENON_CONV_ALGORITHM_FIXED_CHANNELS 3
#define TENON_CONV_ALGORITHM_FEW_CHANNELS 4
#define TENON_CONV_ALGORITHM_DEPTHWISE 5
/// It multiplies less than the others, and rounds more.
#define TENON_CONV_ALGORITHM_WINOGRAD 6

/// Which strides a dgrad plan accepts.
typedef int32_t tenon_conv_stride_support;
#define TENON_CONV_STRIDE_SUPPORT_STRIDED 0
/// Only 1.
#define TENON_CONV_STRIDE_SUPPORT_UNITY 1

/// Whether each sum is cut into slices. In every mode, a plan's results repeat bit for bit.
typedef int32_t tenon_conv_split_k;
#define TENON_CONV_SPLIT_K_AUTO 0
#define TENON_CONV_SPLIT_K_NONE 1
/// The slices are summed one after another.
#define TENON_CONV_SPLIT_K_SERIAL 2
/// The slices are summed side by side in the workspace, and then added up.
#define TENON_CONV_SPLIT_K_PARALLEL 3

/// The order of the axes in a tensor's shape. Its strides say where the elements are.
typedef int32_t tenon_conv_layout;
/// Filters are K, R, S, C/groups. This is the fastest order for elements to lie in.
#define TENON_CONV_LAYOUT_NHWC 0
/// Filters are K, C/groups, R, S.
#define TENON_CONV_LAYOUT_NCHW 1

/// What a plan computes, and how. The default is an NHWC fprop of float32, done as Tenon sees fit.
typedef struct {
    size_t struct_size;
    tenon_conv_operator op;
    tenon_conv_algorithm algorithm;
    tenon_conv_stride_support stride_support;
    tenon_conv_split_k split_k;
    /// The default, 0, lets Tenon choose. There are fewer if a sum has fewer terms.
    size_t split_k_slices;
    tenon_conv_layout layout;
    /// That of A and B: F32, F16 or BF16, all summed in float32. For fprop it may also be I8 or U8,
    /// summed in int32, and B is then I8.
    tenon_dtype dtype;
    /// That of C and D: any of the three float types for floats, and I32, F32, I8 or U8 for
    /// integers. The default, TENON_DTYPE_UNKNOWN, means `dtype` for floats and I32 for integers.
    tenon_dtype output_dtype;
    /// The value that stands for zero in an integer A, and in an 8-bit C and D.
    int32_t input_zero_point;
    int32_t output_zero_point;
    /// 0 forbids Winograd. The default is 1.
    int32_t allow_winograd;
    /// Not 0 if the weights will be packed anew for each run, so that the choice of an algorithm
    /// should count that work. The default is 0.
    int32_t changing_weights;
    /// Not 0 lets a GPU round F32 operands to tf32, which has 11 bits of precision, and so use its
    /// tensor cores. The default is 0. The CPU never rounds them.
    int32_t allow_tf32;
    /// For a GPU only. Not 0 has the plan time its likeliest kernels, on memory that it allocates
    /// for that. Two such plans for one problem may round differently. The default is 0.
    int32_t autotune;
    /// Must stay 0.
    int32_t reserved;
    /// For a GPU only: the part of the matrix product that one block computes. docs/cuda.md lists
    /// the sizes. The default, 0 for both, lets Tenon choose.
    size_t tile_rows;
    size_t tile_columns;
} tenon_conv_options;
void tenon_conv_options_init(tenon_conv_options *options, size_t struct_size);

// -------------------------------------------------------------------------------------------------
// Convolution plans
// -------------------------------------------------------------------------------------------------

/// A convolution that has been checked and given a kernel. It holds no weights, and many threads
/// may run it at once.
typedef struct tenon_conv_plan tenon_conv_plan;

/// Says whether a plan can be made. If not, tenon_last_error gives the reason:
/// TENON_INVALID_ARGUMENT is for an impossible problem or option, TENON_UNSUPPORTED for one that is
/// beyond the algorithm's limits, and TENON_OUT_OF_MEMORY for a workspace whose size overflows.
TENON_NODISCARD
tenon_status tenon_conv_can_implement(const tenon_context *context,
                                      const tenon_conv_problem *problem,
                                      const tenon_conv_options *options);

/// Makes a plan that runs on the context's device, or fails as tenon_conv_can_implement does.
TENON_NODISCARD
tenon_status tenon_conv_plan_create(const tenon_context *context,
                                    const tenon_conv_problem *problem,
                                    const tenon_conv_options *options,
                                    tenon_conv_plan **out_plan);

/// Frees a plan. The weights that it packed stay valid.
void tenon_conv_plan_destroy(tenon_conv_plan *plan);

/// What a plan chose, and what its runs need.
typedef struct {
    size_t struct_size;
    /// Which code runs it. These names are for people, and may change between versions.
    const char *kernel;
    /// Two for each multiply-add of the direct method, whatever the algorithm.
    uint64_t flops;
    /// The scratch memory that is enough for any run, at any alignment.
    size_t workspace_bytes;
    /// The same for a run with packed weights.
    size_t packed_workspace_bytes;
    /// 4 sizes each, in the plan's layout. D is like C.
    const int64_t *a_shape;
    const int64_t *b_shape;
    const int64_t *c_shape;
    size_t split_k_slices;
    /// Neither of these is AUTO, and with one slice the first is NONE.
    tenon_conv_split_k split_k;
    tenon_conv_algorithm algorithm;
    tenon_dtype a_dtype;
    tenon_dtype b_dtype;
    tenon_dtype c_dtype;
    int32_t reserved;
} tenon_conv_plan_info;
void tenon_conv_plan_info_init(tenon_conv_plan_info *info, size_t struct_size);

/// Describes a plan. The pointers are valid until it is destroyed.
TENON_NODISCARD
tenon_status tenon_conv_plan_describe(const tenon_conv_plan *plan, tenon_conv_plan_info *out_info);

/// A copy of a filter in the form that a kernel reads. It serves every plan that packs alike,
/// whatever the size of its images, and any other plan refuses it.
typedef struct tenon_conv_weights tenon_conv_weights;

/// Packs the B of an fprop or dgrad plan, which saves each run from doing so.
TENON_NODISCARD
tenon_status tenon_conv_plan_pack_weights(const tenon_conv_plan *plan,
                                          const tenon_tensor *weights,
                                          tenon_conv_weights **out_weights);

/// Frees packed weights.
void tenon_conv_weights_destroy(tenon_conv_weights *weights);

/// Gives the memory that packed weights take.
TENON_NODISCARD
tenon_status tenon_conv_weights_bytes(const tenon_conv_weights *weights, size_t *out_bytes);

// -------------------------------------------------------------------------------------------------
// Running a convolution
//
// For each element, where k is its channel and z is the plan's `output_zero_point`:
//
// `D = activation(alpha * scales[k] * sum + bias[k] + beta * (C - z)) + z`
//
// Only then is it converted to D's dtype. Integers round to the nearest even one, and saturate.
// -------------------------------------------------------------------------------------------------

/// What one run reads. The tensors have the plan's shapes, dtypes and device, and any strides. By
/// default every pointer is NULL, and D is just the sums.
typedef struct {
    size_t struct_size;
    const tenon_tensor *a;
    /// Set one of these two.
    const tenon_tensor *b;
    const tenon_conv_weights *packed_weights;
    /// Needed unless `beta` is 0, and otherwise not read. It may be D itself.
    const tenon_tensor *c;
    /// Optional: one value for each of D's channels, in F32 or the plan's own float dtype.
    const tenon_tensor *bias;
    /// Optional, for integers only: one F32 value for each of D's channels.
    const tenon_tensor *scales;
    /// 1 and 0 by default.
    float alpha;
    float beta;
    /// An I32 result takes only a clamp or RELU.
    tenon_activation activation;
    /// The activation's parameters, both NAN by default.
    float activation_p;
    float activation_q;
    /// Must stay 0.
    int32_t reserved;
} tenon_conv_arguments;
void tenon_conv_arguments_init(tenon_conv_arguments *arguments, size_t struct_size);

/// Runs a plan, and gives D as a new tensor.
TENON_NODISCARD
tenon_status tenon_conv_plan_run(const tenon_conv_plan *plan,
                                 const tenon_conv_arguments *arguments,
                                 tenon_tensor **out_d);

/// Runs a plan, and writes to the elements of `d`. No other call may use those, or the workspace,
/// until it returns. With a `workspace` of NULL and 0 bytes, Tenon finds its own.
///
/// On a GPU it only queues the work. The workspace is then that GPU's memory, and must be left to
/// the context's stream until the work is done.
///
/// It refuses a workspace that is smaller than tenon_conv_plan_describe asks for, a `d` that is
/// read-only, and a `d` or workspace that overlaps another argument, unless that is a `c` which is
/// exactly `d`.
TENON_NODISCARD
tenon_status tenon_conv_plan_run_into(const tenon_conv_plan *plan,
                                      const tenon_conv_arguments *arguments,
                                      void *workspace,
                                      size_t workspace_bytes,
                                      tenon_tensor *d);

// -------------------------------------------------------------------------------------------------
// Convolution helpers
//
// Each gives a new contiguous tensor.
// -------------------------------------------------------------------------------------------------

/// Computes an operator's sums in plain loops, to check other code against. A and B are channels
/// last, in any numeric dtypes, and the result is F64.
TENON_NODISCARD
tenon_status tenon_conv_reference(const tenon_context *context,
                                  const tenon_conv_problem *problem,
                                  tenon_conv_operator op,
                                  const tenon_tensor *a,
                                  const tenon_tensor *b,
                                  tenon_tensor **out_sums);

/// A layout of 5 axes that keeps x channels together, as GPUs want for int8.
typedef int32_t tenon_conv_interleaved;
/// NC/xHWx: N, C/x, H, W, x.
#define TENON_CONV_INTERLEAVED_ACTIVATIONS 0
/// C/xRSKx: C/x, R, S, K, x.
#define TENON_CONV_INTERLEAVED_FILTERS 1

/// Copies an NHWC or KRSC tensor into an interleaved layout. `width` is x, and must divide C.
TENON_NODISCARD
tenon_status tenon_conv_interleave(const tenon_context *context,
                                   const tenon_tensor *source,
                                   tenon_conv_interleaved kind,
                                   size_t width,
                                   tenon_tensor **out_tensor);

/// Copies an interleaved tensor back into NHWC or KRSC.
TENON_NODISCARD
tenon_status tenon_conv_deinterleave(const tenon_context *context,
                                     const tenon_tensor *source,
                                     tenon_conv_interleaved kind,
                                     tenon_tensor **out_tensor);

/// Permutes the K axis of C/32RSK32 filters as CUTLASS's reorder_convK does: in each block of 32,
/// position 8a + 2b + e moves to 8b + 2a + e. Doing so twice restores them.
TENON_NODISCARD
tenon_status tenon_conv_reorder_filters(const tenon_context *context,
                                        const tenon_tensor *source,
                                        tenon_tensor **out_tensor);

// -------------------------------------------------------------------------------------------------
// Data graphs in compressed sparse rows
//
// Wherever a tensor holds ids, it is a vector of integers. A contiguous int32 or int64 one is read
// in place, and any other is copied first.
// -------------------------------------------------------------------------------------------------

/// A graph in which node v has the neighbours `indices[indptr[v]]` to `indices[indptr[v + 1] - 1]`.
/// It never changes, and any number of threads and samplers may use it at once. If it has more
/// columns than rows, the nodes past the last row have no neighbours.
typedef struct tenon_csr tenon_csr;

/// What a graph has besides its two arrays. Each tensor has a value for each edge, or is NULL.
typedef struct {
    size_t struct_size;
    /// Integers that samples report in place of the edges' positions.
    const tenon_tensor *edge_ids;
    /// float32 or float64, finite and not negative, for weighted sampling.
    const tenon_tensor *weights;
    /// Integers in any unit and any order, for temporal sampling.
    const tenon_tensor *times;
    /// Every neighbour's id is less than this. The default, TENON_AUTO, is the count of rows.
    int64_t column_count;
} tenon_csr_options;
void tenon_csr_options_init(tenon_csr_options *options, size_t struct_size);

/// Checks every element of the arrays, and makes a graph that shares their memory. Do not change
/// that memory while the graph lives. A large read-only array is taken for a mapped file, and the
/// system is asked to put it on huge pages.
TENON_NODISCARD
tenon_status tenon_csr_create(const tenon_context *context,
                              const tenon_tensor *indptr,
                              const tenon_tensor *indices,
                              const tenon_csr_options *options,
                              tenon_csr **out_csr);

/// How a graph is built from pairs of ids.
typedef struct {
    size_t struct_size;
    /// These three are as in tenon_csr_options, but have a value for each pair.
    const tenon_tensor *edge_ids;
    const tenon_tensor *weights;
    const tenon_tensor *times;
    /// The default, TENON_AUTO, is the largest id plus one: that of the sources alone if
    /// `column_count` is given.
    int64_t row_count;
    /// The default, TENON_AUTO, is the count of rows. Give it if the targets are another kind
    /// of node.
    int64_t column_count;
    /// int32 or int64, for `indices`. By default the smallest that holds every column.
    tenon_dtype index_dtype;
    /// Not 0 to store each pair in both directions, with the same data, and a self-loop once.
    int32_t undirected;
    /// 0 to leave each row in the order of the pairs. By default its neighbours ascend.
    int32_t sort_rows;
    /// Not 0 to keep only the first of the edges from one node to another. It needs `sort_rows`.
    int32_t deduplicate;
    /// Not 0 to give each edge the position of its pair as its id, in place of `edge_ids`.
    int32_t number_edges;
    /// Must stay 0.
    int32_t reserved;
} tenon_csr_build_options;
void tenon_csr_build_options_init(tenon_csr_build_options *options, size_t struct_size);

/// Builds a graph in which each `targets[i]` is in the row of `sources[i]`. It shares no memory
/// with its inputs, and is the same at any count of threads.
TENON_NODISCARD
tenon_status tenon_csr_from_edges(const tenon_context *context,
                                  const tenon_tensor *sources,
                                  const tenon_tensor *targets,
                                  const tenon_csr_build_options *options,
                                  tenon_csr **out_csr);

/// Loads and checks a graph from a folder with indptr.npy and indices.npy in it. It may also hold
/// the others of tenon_csr_arrays, and shape.npy with the counts of rows and columns.
TENON_NODISCARD
tenon_status tenon_csr_load(const tenon_context *context,
                            const char *path,
                            tenon_access access,
                            tenon_csr **out_csr);

/// Saves a graph as those files, in place of any that the folder holds. It makes the folder if need
/// be. A folder that holds no graph, but a file with one of those names, is refused.
TENON_NODISCARD
tenon_status tenon_csr_save(const tenon_csr *csr, const char *path);

/// Where a GPU's kernels find a graph.
typedef int32_t tenon_csr_mode;
/// In a copy in the GPU's memory.
#define TENON_CSR_MODE_DMA 0
/// In the host's memory, which is pinned. It is slower, and takes none of the GPU's.
#define TENON_CSR_MODE_ZERO_COPY 1

/// Gives the same graph for the context's device. It shares the host's arrays, which are still
/// those of tenon_csr_arrays. The CPU reads them in place in either mode.
///
/// Samplers, subgraphs and probabilities run on their graph's device. Given NULL or a context of
/// the CPU, they use that device's shared context. A context of another GPU is refused.
TENON_NODISCARD
tenon_status tenon_csr_place(const tenon_context *context,
                             const tenon_csr *csr,
                             tenon_csr_mode mode,
                             tenon_csr **out_csr);

/// Frees a handle, and the graph too if no sampler uses it.
void tenon_csr_destroy(tenon_csr *csr);

/// The size of a graph, and its place.
typedef struct {
    size_t struct_size;
    int64_t row_count;
    int64_t column_count;
    /// The larger of those two.
    int64_t node_count;
    /// An undirected edge counts once for each direction.
    int64_t edge_count;
    /// Not 0 if each row's neighbours are in ascending order.
    int32_t has_sorted_rows;
    /// TENON_CSR_MODE_ZERO_COPY for the CPU.
    tenon_csr_mode mode;
    /// Where work on it runs.
    tenon_device_type device_type;
    int32_t device_index;
} tenon_csr_info;
void tenon_csr_info_init(tenon_csr_info *info, size_t struct_size);

/// Describes a graph.
TENON_NODISCARD
tenon_status tenon_csr_describe(const tenon_csr *csr, tenon_csr_info *out_info);

/// Gives contiguous, read-only views of "indptr", "indices" and whichever of "edge_ids", "weights"
/// and "times" the graph has. One that was renumbered as it was read also has its nodes' old ids:
/// "node_ids" if all were numbers, and else "node_names", bytes of UTF-8 with a NUL after each name.
TENON_NODISCARD
tenon_status tenon_csr_arrays(const tenon_csr *csr,
                              tenon_tensor_map **out_arrays);

// -------------------------------------------------------------------------------------------------
// Edge lists
//
// SNAP, KONECT, Matrix Market, OGB, spreadsheet CSV and npy, gzipped or not. A bad line is named by
// its number, and the message for an ambiguous file names the option that settles it.
// -------------------------------------------------------------------------------------------------

/// The length of a pipe that has not ended.
#define TENON_UNKNOWN_BYTES (-1)

/// Hears how much of a file has been read, on the calling thread. `total_bytes` may be
/// TENON_UNKNOWN_BYTES, and equals `read_bytes` in the last call. Return 0 to go on, or anything
/// else to stop with TENON_CANCELLED.
typedef int32_t (*tenon_progress_fn)(void *user_data, int64_t read_bytes, int64_t total_bytes);

/// How an edge list is read. What is NULL or TENON_AUTO is worked out from the file.
typedef struct {
    size_t struct_size;
    /// One ASCII character. " " stands for any run of spaces and tabs.
    const char *separator;
    /// Each of these characters begins a comment. By default they are #, % and two slashes.
    const char *comment_marks;
    /// A name in the header, or else a position from "0". Give both or neither.
    const char *source_column;
    const char *target_column;
    /// The graph has weights or times only if their column is given.
    const char *weight_column;
    const char *time_column;
    /// Lines to pass over at the start, whatever they hold.
    size_t skip_lines;
    /// The default, TENON_AUTO, is a matrix's declared size or else the largest id plus one.
    int64_t node_count;
    /// 1 if the first row names the columns, 0 if not, or by default TENON_AUTO.
    int32_t header;
    /// 1 to store each edge in both directions, or 0 not to. The default, TENON_AUTO, does so if
    /// the file declares symmetry.
    int32_t undirected;
    /// Not 0 to take sources and targets for two kinds of node, even if the file does not say so.
    int32_t bipartite;
    /// Not 0 to number the nodes from 0, in ascending order of their ids, which may then be text.
    /// tenon_csr_arrays gives the old ids.
    int32_t renumber;
    /// These four are as in tenon_csr_build_options.
    tenon_dtype index_dtype;
    int32_t sort_rows;
    int32_t deduplicate;
    int32_t number_edges;
    /// May be NULL. Neither it nor `user_data` is kept after the call.
    tenon_progress_fn progress;
    void *user_data;
} tenon_csr_read_options;
void tenon_csr_read_options_init(tenon_csr_read_options *options, size_t struct_size);

/// Reads an edge list from a file or a pipe, and builds its graph. Ids stay as they are written,
/// except that those of Matrix Market are shifted to start at 0. The log says, at TENON_LOG_INFO,
/// how the file was understood.
TENON_NODISCARD
tenon_status tenon_csr_read_edges(const tenon_context *context,
                                  const char *path,
                                  const tenon_csr_read_options *options,
                                  tenon_csr **out_csr);

// -------------------------------------------------------------------------------------------------
// Neighbour sampling
//
// A sample is a map of int64 vectors. Their memory is reused for later samples once no handle
// refers to it. Every draw is a function of the seed, the number of the call and the draw's place
// in the result, so it is the same at any count of threads, with any instruction set and on any
// device. It is on the graph's device, except for its counts by hop, and seeds may be on any.
// -------------------------------------------------------------------------------------------------

/// Samples neighbours hop by hop, and numbers the nodes that it finds. Each call that succeeds
/// advances its generator. Calls may overlap, and then take their turns in the order they began.
typedef struct tenon_neighbor_sampler tenon_neighbor_sampler;

/// Whether a result has "edge_ids".
typedef int32_t tenon_edge_ids;
/// If the graph has edge ids.
#define TENON_EDGE_IDS_IF_STORED 0
#define TENON_EDGE_IDS_NEVER 1
/// They are positions in `indices` if the graph has no edge ids.
#define TENON_EDGE_IDS_ALWAYS 2

/// The fanout that takes every neighbour once.
#define TENON_ALL_NEIGHBORS (-1)

/// How neighbours are drawn: by default uniformly, without replacement. Not 0 turns a flag on.
typedef struct {
    size_t struct_size;
    /// The same seed gives the same sequence of samples.
    uint64_t seed;
    /// Each draw takes an edge in proportion to its weight. One of weight 0 is never taken.
    int32_t weighted;
    /// An edge may be drawn again, so every node with an edge gets the whole fanout.
    int32_t replace;
    /// A row no longer than the fanout is taken whole and once, despite `replace` and weights of 0.
    int32_t keep_short_rows;
    /// Takes only edges from strictly before the seed's time, at every hop. It implies `disjoint`.
    int32_t temporal;
    /// With `temporal`, takes the most recent of those edges, and draws nothing.
    int32_t latest;
    /// Gives each seed a subgraph of its own, so that a node appears once for each that reaches it.
    int32_t disjoint;
    tenon_edge_ids edge_ids;
    /// Must stay 0.
    int32_t reserved;
} tenon_neighbor_sampler_options;
void tenon_neighbor_sampler_options_init(tenon_neighbor_sampler_options *options,
                                         size_t struct_size);

/// Makes a sampler that draws up to `fanouts[h]` neighbours of each node that hop h expands. The
/// first one for a graph's weights or times builds tables, which the graph keeps for later ones.
TENON_NODISCARD
tenon_status tenon_neighbor_sampler_create(const tenon_context *context,
                                           const tenon_csr *csr,
                                           const int64_t *fanouts,
                                           size_t fanout_count,
                                           const tenon_neighbor_sampler_options *options,
                                           tenon_neighbor_sampler **out_sampler);

/// Frees a sampler. Its samples stay valid.
void tenon_neighbor_sampler_destroy(tenon_neighbor_sampler *sampler);

/// Starts the sequence of samples that a new sampler with this seed would give.
TENON_NODISCARD
tenon_status tenon_neighbor_sampler_set_seed(const tenon_neighbor_sampler *sampler, uint64_t seed);

/// Samples every hop. Each expands only the nodes that the one before it saw first. `times` has one
/// for each seed if the sampler is temporal, and is NULL otherwise. The batch has:
///
/// - "nodes"          the distinct seeds, then the other nodes by first appearance
/// - "rows", "cols"   each edge's node and its neighbour, as positions in "nodes"
/// - "nodes_per_hop"  how many nodes the seeds are, and then how many each hop added
/// - "edges_per_hop"  how many edges each hop added
/// - "local_seeds"    each seed's position in "nodes"
/// - "edge_ids"       each edge's id, if the options ask for that
/// - "node_seeds"     if disjoint, the position of the seed that each node belongs to
TENON_NODISCARD
tenon_status tenon_neighbor_sampler_sample(const tenon_neighbor_sampler *sampler,
                                           const tenon_tensor *seeds,
                                           const tenon_tensor *times,
                                           tenon_tensor_map **out_batch);

/// Draws up to `fanout` neighbours of each node, repeated ones afresh, and numbers nothing. `times`
/// is as above. The result has "neighbors", node after node, their "counts", and perhaps
/// "edge_ids".
TENON_NODISCARD
tenon_status tenon_neighbor_sampler_draw(const tenon_neighbor_sampler *sampler,
                                         const tenon_tensor *nodes,
                                         const tenon_tensor *times,
                                         int64_t fanout,
                                         tenon_tensor_map **out_draws);

/// A graph with a CSR for each type of edge. Each type of node has its own ids, from 0.
typedef struct tenon_hetero_csr tenon_hetero_csr;

/// Makes a graph with no types.
TENON_NODISCARD
tenon_status tenon_hetero_csr_create(tenon_hetero_csr **out_hetero_csr);

/// Frees a graph. Samplers that were made from it stay valid.
void tenon_hetero_csr_destroy(tenon_hetero_csr *hetero_csr);

/// Adds a type of edge, whose rows are nodes of `source_type` and whose neighbours are nodes of
/// `target_type`. A type has as many nodes as the most rows or columns that any CSR gives it.
TENON_NODISCARD
tenon_status tenon_hetero_csr_add(tenon_hetero_csr *hetero_csr,
                                  const char *name,
                                  const char *source_type,
                                  const char *target_type,
                                  const tenon_csr *csr);

/// Makes a sampler for the types that the graph has now. `fanouts` has one for each hop of the
/// first type of edge, then as many for the second, and so on.
TENON_NODISCARD
tenon_status tenon_neighbor_sampler_from_hetero_csr(const tenon_context *context,
                                                    const tenon_hetero_csr *hetero_csr,
                                                    const int64_t *fanouts,
                                                    size_t fanout_count,
                                                    const tenon_neighbor_sampler_options *options,
                                                    tenon_neighbor_sampler **out_sampler);

/// Samples from seeds, and times or NULL, that are named by their node types. Each hop takes the
/// types of edge in the order they were added. Every array of the batch has its type and a dot in
/// front of its name, as in "paper.nodes" and "cites.rows". Only types with seeds have
/// "local_seeds", and "node_seeds" counts through the seeds of all types.
TENON_NODISCARD
tenon_status tenon_neighbor_sampler_sample_by_type(const tenon_neighbor_sampler *sampler,
                                                   const tenon_tensor_map *seeds,
                                                   const tenon_tensor_map *times,
                                                   tenon_tensor_map **out_batch);

// -------------------------------------------------------------------------------------------------
// Negative sampling
// -------------------------------------------------------------------------------------------------

/// Draws pairs of a row and a column that are not edges. A result has the graph's own ids in "rows"
/// and "cols", and may hold a pair twice. Calls may overlap, and each advances the generator.
typedef struct tenon_negative_sampler tenon_negative_sampler;

/// How a negative sampler starts.
typedef struct {
    size_t struct_size;
    /// The same seed gives the same sequence of samples.
    uint64_t seed;
} tenon_negative_sampler_options;
void tenon_negative_sampler_options_init(tenon_negative_sampler_options *options,
                                         size_t struct_size);

/// Makes a sampler. If the graph's rows are not sorted, the graph keeps a copy of them that is.
TENON_NODISCARD
tenon_status tenon_negative_sampler_create(const tenon_context *context,
                                           const tenon_csr *csr,
                                           const tenon_negative_sampler_options *options,
                                           tenon_negative_sampler **out_sampler);

/// Frees a sampler. Its samples stay valid.
void tenon_negative_sampler_destroy(tenon_negative_sampler *sampler);

/// Starts the sequence of samples that a new sampler with this seed would give.
TENON_NODISCARD
tenon_status tenon_negative_sampler_set_seed(const tenon_negative_sampler *sampler, uint64_t seed);

/// How one call looks for each pair.
typedef struct {
    size_t struct_size;
    /// How many uniform draws each pair gets to find one that is not an edge. By default 5.
    size_t trials;
    /// Not 0 to draw a pair that finds none once more, unchecked, instead of leaving it out.
    int32_t padding;
    /// Not 0 to count a node paired with itself as an edge.
    int32_t exclude_self_loops;
} tenon_negative_pair_options;
void tenon_negative_pair_options_init(tenon_negative_pair_options *options, size_t struct_size);

/// Draws up to `count` pairs from all rows and columns.
TENON_NODISCARD
tenon_status tenon_negative_sampler_sample(const tenon_negative_sampler *sampler,
                                           size_t count,
                                           const tenon_negative_pair_options *options,
                                           tenon_tensor_map **out_pairs);

/// Draws up to `per_source` columns for each of `sources`, source after source.
TENON_NODISCARD
tenon_status tenon_negative_sampler_sample_for(const tenon_negative_sampler *sampler,
                                               const tenon_tensor *sources,
                                               size_t per_source,
                                               const tenon_negative_pair_options *options,
                                               tenon_tensor_map **out_pairs);

// -------------------------------------------------------------------------------------------------
// Induced subgraphs, and how likely sampling is to reach a node
// -------------------------------------------------------------------------------------------------

/// Gives the distinct "nodes" by first appearance, and every edge between two of them: "rows" and
/// "cols" as positions in "nodes", and perhaps "edge_ids". The edges are in the order of "rows",
/// and then as they are stored.
TENON_NODISCARD
tenon_status tenon_csr_subgraph(const tenon_context *context,
                                const tenon_csr *csr,
                                const tenon_tensor *nodes,
                                tenon_edge_ids edge_ids,
                                tenon_tensor_map **out_subgraph);

/// Gives the float32 probability that each node is in a uniform sample with these fanouts, from
/// that of its being a seed. It takes all paths to a node as independent, as on a directed tree.
/// The likeliest nodes are those whose features are worth caching.
TENON_NODISCARD
tenon_status tenon_csr_neighbor_probabilities(const tenon_context *context,
                                              const tenon_csr *csr,
                                              const tenon_tensor *seed_probabilities,
                                              const int64_t *fanouts,
                                              size_t fanout_count,
                                              tenon_tensor **out_probabilities);

/// One hop of that, between any two types of node. Row v of `csr` lists the nodes that may draw v,
/// and `sources` has their own rows. It gives the probability that v was reached before, by
/// `probabilities`, or is drawn by a node that is expanded, by `source_probabilities`.
TENON_NODISCARD
tenon_status tenon_csr_spread_probabilities(const tenon_context *context,
                                            const tenon_csr *csr,
                                            const tenon_tensor *probabilities,
                                            const tenon_csr *sources,
                                            const tenon_tensor *source_probabilities,
                                            int64_t fanout,
                                            tenon_tensor **out_probabilities);

// -------------------------------------------------------------------------------------------------
// Samples whose hops are drawn apart, such as on the partitions of a graph
// -------------------------------------------------------------------------------------------------

/// Merges the draws for a request of `node_count` nodes into one, with "neighbors", "counts" and
/// perhaps "edge_ids". Each part has those arrays for the nodes that it answered, and their
/// "positions" in the request. Either all parts have "edge_ids" or none does. A node that no part
/// answered gets a count of 0. It runs on the context's device, wherever the parts are.
TENON_NODISCARD
tenon_status tenon_stitch(const tenon_context *context,
                          size_t node_count,
                          const tenon_tensor_map *const *parts,
                          size_t part_count,
                          tenon_tensor_map **out_draws);

/// Keeps the local ids of one batch from hop to hop. Any id that is not negative will do.
typedef struct tenon_inducer tenon_inducer;

/// Makes an inducer that knows no nodes, on the context's device. Its inputs may be on any.
TENON_NODISCARD
tenon_status tenon_inducer_create(const tenon_context *context, tenon_inducer **out_inducer);

/// Frees an inducer. Its results stay valid.
void tenon_inducer_destroy(tenon_inducer *inducer);

/// Forgets every node, and then numbers the distinct seeds from 0 and gives them.
TENON_NODISCARD
tenon_status tenon_inducer_start(tenon_inducer *inducer,
                                 const tenon_tensor *seeds,
                                 tenon_tensor **out_nodes);

/// Takes `counts[i]` neighbours for each of `sources`, which must be nodes of the batch. It gives
/// the "nodes" that are new, which get the next numbers, and each edge's source and neighbour by
/// number in "rows" and "cols".
TENON_NODISCARD
tenon_status tenon_inducer_induce(tenon_inducer *inducer,
                                  const tenon_tensor *sources,
                                  const tenon_tensor *neighbors,
                                  const tenon_tensor *counts,
                                  tenon_tensor_map **out_induced);

/// An inducer with a numbering for each type of node. A type exists once it is mentioned.
typedef struct tenon_hetero_inducer tenon_hetero_inducer;

/// Makes an inducer that knows no nodes, on the context's device. Its inputs may be on any.
TENON_NODISCARD
tenon_status tenon_hetero_inducer_create(const tenon_context *context,
                                         tenon_hetero_inducer **out_inducer);

/// Frees an inducer. Its results stay valid.
void tenon_hetero_inducer_destroy(tenon_hetero_inducer *inducer);

/// Forgets every node, and then numbers and gives the distinct seeds of each named type.
TENON_NODISCARD
tenon_status tenon_hetero_inducer_start(tenon_hetero_inducer *inducer,
                                        const tenon_tensor_map *seeds,
                                        tenon_tensor_map **out_nodes);

/// What one hop drew along one type of edge. Every field must be set.
typedef struct {
    size_t struct_size;
    /// The node types of `sources` and of `neighbors`.
    const char *source_type;
    const char *target_type;
    /// These three are as for tenon_inducer_induce.
    const tenon_tensor *sources;
    const tenon_tensor *neighbors;
    const tenon_tensor *counts;
} tenon_hetero_hop;
void tenon_hetero_hop_init(tenon_hetero_hop *hop, size_t struct_size);

/// Numbers the neighbours of each hop in turn. It gives the new nodes of each target type, as in
/// "paper.nodes", and each hop's edges under its position: "0.rows", "0.cols", "1.rows" and so on.
TENON_NODISCARD
tenon_status tenon_hetero_inducer_induce(tenon_hetero_inducer *inducer,
                                         const tenon_hetero_hop *const *hops,
                                         size_t hop_count,
                                         tenon_tensor_map **out_induced);

// -------------------------------------------------------------------------------------------------
// Gathering features
// -------------------------------------------------------------------------------------------------

/// Copies the rows that `ids` names out of a table of any dtype and strides. The result has the
/// shape of `ids` followed by that of a row. The context keeps the memory of the last two results
/// that were destroyed, up to 1 GiB each, for the next.
///
/// It runs on the context's GPU, or else on the table's device, and the result is there. The ids
/// may be on any device.
TENON_NODISCARD
tenon_status tenon_gather(const tenon_context *context,
                          const tenon_tensor *table,
                          const tenon_tensor *ids,
                          tenon_tensor **out_rows);

/// The same into `rows`, a contiguous tensor of that dtype and shape, whose memory nothing else may
/// use during the call.
TENON_NODISCARD
tenon_status tenon_gather_into(const tenon_context *context,
                               const tenon_tensor *table,
                               const tenon_tensor *ids,
                               tenon_tensor *rows);

/// Tensors joined along their first axis without a copy, to gather rows from.
typedef struct tenon_feature_table tenon_feature_table;

/// Makes a table that shares the memory of its parts, which have one dtype and one shape of row. If
/// `id_map` is not NULL, the row of an id is `id_map[id]`, and an id with no row may map to -1.
///
/// It gathers on the context's GPU, or else on the first GPU that has a part, or else on the CPU.
/// A GPU takes up to 64 parts: its own, those of GPUs that it has peer access to, and the host's,
/// which are pinned. It copies `id_map`, a part with gaps within its rows, and one that the driver
/// cannot pin in place.
TENON_NODISCARD
tenon_status tenon_feature_table_create(const tenon_context *context,
                                        const tenon_tensor *const *parts,
                                        size_t part_count,
                                        const tenon_tensor *id_map,
                                        tenon_feature_table **out_table);

/// Frees a handle, and the table too if no loader uses it.
void tenon_feature_table_destroy(tenon_feature_table *table);

/// As tenon_gather. The table keeps the memory of a few results that were destroyed, for the next.
TENON_NODISCARD
tenon_status tenon_feature_table_gather(const tenon_feature_table *table,
                                        const tenon_tensor *ids,
                                        tenon_tensor **out_rows);

/// As tenon_gather_into.
TENON_NODISCARD
tenon_status tenon_feature_table_gather_into(const tenon_feature_table *table,
                                             const tenon_tensor *ids,
                                             tenon_tensor *rows);

// -------------------------------------------------------------------------------------------------
// Loading batches in the background
// -------------------------------------------------------------------------------------------------

/// Seeds, a sampler and tables of features, from which any number of epochs can be run. A batch has
/// the sampler's arrays, "seed_positions" with its seeds' places among the loader's, and the
/// features. It does not depend on the workers: without shuffling, an epoch has the batches that as
/// many calls of the sampler would give.
typedef struct tenon_loader tenon_loader;

/// How a loader cuts its seeds into batches.
typedef struct {
    size_t struct_size;
    /// The type of the seeds if the graph has types, and otherwise NULL.
    const char *node_type;
    /// One for each seed if the sampler is temporal, and otherwise NULL. They are copied.
    const tenon_tensor *times;
    /// By default 1024.
    size_t batch_size;
    /// How many threads make batches. The default, 0, is as many as the sampler's context has. They
    /// are Tenon's own even if that context has the host's pool, which only a lone worker uses.
    /// For a GPU each has a stream of its own, and the default is at most 4.
    size_t workers;
    /// How many batches each worker may be ahead of the consumer. By default 2.
    size_t prefetch;
    /// Not 0 to take the seeds in a new random order in each epoch.
    int32_t shuffle;
    /// Not 0 to leave out a last batch that would be short.
    int32_t drop_last;
} tenon_loader_options;
void tenon_loader_options_init(tenon_loader_options *options, size_t struct_size);

/// Checks and copies the seeds, and makes a loader that shares the sampler's context and generator.
/// No thread starts before an epoch does.
TENON_NODISCARD
tenon_status tenon_loader_create(const tenon_neighbor_sampler *sampler,
                                 const tenon_tensor *seeds,
                                 const tenon_loader_options *options,
                                 tenon_loader **out_loader);

/// Frees a loader. Its epochs go on.
void tenon_loader_destroy(tenon_loader *loader);

/// Has later epochs add `name` to each batch: the rows of `table` for the batch's array `ids`, such
/// as "nodes", "paper.nodes", "edge_ids" or "seed_positions".
TENON_NODISCARD
tenon_status tenon_loader_add_features(tenon_loader *loader,
                                       const char *name,
                                       const tenon_feature_table *table,
                                       const char *ids);

/// Counts the batches of an epoch.
TENON_NODISCARD
tenon_status tenon_loader_batch_count(const tenon_loader *loader, size_t *out_count);

/// One pass over a loader's seeds.
typedef struct tenon_epoch tenon_epoch;

/// Starts to make an epoch's batches, and advances the sampler's generator past them.
TENON_NODISCARD
tenon_status tenon_epoch_create(const tenon_loader *loader, tenon_epoch **out_epoch);

/// Stops the workers, once each has finished the batch that it is making. Batches stay valid.
void tenon_epoch_destroy(tenon_epoch *epoch);

/// Waits for the next batch, or gives NULL after the last. A batch that cannot be made is a failure
/// in its turn, and the next call goes on with the one after it.
TENON_NODISCARD
tenon_status tenon_epoch_next(tenon_epoch *epoch, tenon_tensor_map **out_batch);

#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // TENON_H
