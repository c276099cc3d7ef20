// Tenon in a host with habits of its own. These do not run under valgrind, which has its own
// floating point, stacks and signals.

#define _GNU_SOURCE

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "network.h"

static tenon_context *context_with(size_t threads) {
    DEFAULTS(tenon_context_options, options);
    options.threads = threads;
    tenon_context *context;
    OK(tenon_context_create(&options, &context));
    return context;
}

static tenon_session *session_with(size_t threads) {
    tenon_context *context = context_with(threads);
    tenon_session *session = network_session(context);
    tenon_context_destroy(context);
    return session;
}

static void check_in_child(void (*test)(void *), void *argument) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        test(argument);
        _exit(EXIT_SUCCESS);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// Enough that the work is shared between threads.
enum { DIVISIONS = 1 << 18 };

static void divide(const tenon_context *context, float a, float b, float expected) {
    const int64_t shape[] = {DIVISIONS};
    const char *names[] = {"a", "b"};
    const float operands[] = {a, b};
    tenon_graph *graph;
    tenon_tensor_map *inputs, *outputs;
    OK(tenon_graph_create(17, &graph));
    OK(tenon_tensor_map_create(&inputs));
    for (int side = 0; side < 2; side++) {
        tenon_tensor *tensor;
        OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 1, &tensor));
        float *values = floats(tensor, DIVISIONS);
        for (int i = 0; i < DIVISIONS; i++) values[i] = operands[side];
        OK(tenon_graph_add_input(graph, names[side], TENON_DTYPE_F32, shape, 1));
        OK(tenon_tensor_map_set(inputs, names[side], tensor));
        tenon_tensor_destroy(tensor);
    }
    add_node(graph, "Div", names, 2, "y");
    OK(tenon_graph_add_output(graph, "y"));

    tenon_session *session;
    tenon_tensor *y;
    OK(tenon_session_create(context, graph, NULL, &session));
    OK(tenon_session_run(session, inputs, &outputs));
    OK(tenon_tensor_map_get(outputs, "y", &y));
    const float *values = floats(y, DIVISIONS);
    for (int i = 0; i < DIVISIONS; i++) CHECK(memcmp(&values[i], &expected, sizeof expected) == 0);

    tenon_tensor_destroy(y);
    tenon_tensor_map_destroy(outputs);
    tenon_tensor_map_destroy(inputs);
    tenon_session_destroy(session);
    tenon_graph_destroy(graph);
}

static void the_floating_point_mode_changes_no_result_and_is_left_as_found(void) {
    const float third = 0x1.555556p-2f;
    CHECK(fesetround(FE_TOWARDZERO) == 0);
    // Most Arm cores cannot trap.
    (void)feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
    const int traps = fegetexcept();

    tenon_context *context = context_with(3);
    divide(context, 1, 3, third);
    divide(context, 1, 0, INFINITY);
    divide(context, FLT_MIN, 2, 0x1p-127f);
    tenon_context_destroy(context);

    volatile float one = 1, three = 3;
    CHECK(one / three < third && fegetround() == FE_TOWARDZERO && fegetexcept() == traps);
    CHECK(fesetenv(FE_DFL_ENV) == 0);
}

static int stopping;

static void *serve_until_stopped(void *session) {
    for (int seed = 0; !__atomic_load_n(&stopping, __ATOMIC_RELAXED); seed = (seed + 1) % 7) {
        run_and_check(session, seed);
        tenon_session_destroy(session_with(2));
        OK(tenon_process_release_unused_memory());
    }
    return NULL;
}

static void serve_once(void *session) {
    run_and_check(session, 1);
    OK(tenon_process_release_unused_memory());
    tenon_session_destroy(session);
    tenon_session_destroy(session_with(2));
}

static void a_child_that_is_forked_while_threads_work_can_work(void) {
    tenon_session *session = session_with(2);
    pthread_t threads[2];
    for (size_t i = 0; i < COUNT(threads); i++) {
        CHECK(pthread_create(&threads[i], NULL, serve_until_stopped, session) == 0);
    }
    for (int turn = 0; turn < 100; turn++) check_in_child(serve_once, session);
    __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
    for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], NULL) == 0);
    tenon_session_destroy(session);
}

static void a_signal_that_the_host_waits_for_reaches_no_worker(void) {
    tenon_session *session = session_with(3);
    run_and_check(session, 0);
    sigset_t terminate, before;
    sigemptyset(&terminate);
    sigaddset(&terminate, SIGTERM);
    CHECK(pthread_sigmask(SIG_BLOCK, &terminate, &before) == 0 && !sigismember(&before, SIGTERM));
    int received;
    CHECK(kill(getpid(), SIGTERM) == 0 && sigwait(&terminate, &received) == 0);
    CHECK(pthread_sigmask(SIG_SETMASK, &before, NULL) == 0);
    tenon_session_destroy(session);
}

static volatile sig_atomic_t ticks;

static void tick(int signal) { ticks += signal == SIGALRM; }

static void runs_and_saves_go_on_through_signals(void) {
    const struct sigaction action = {.sa_handler = tick};
    const struct itimerval often = {{0, 200}, {0, 200}}, never = {{0, 0}, {0, 0}};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
    while (ticks < 500) {
        tenon_session *session = session_with(2);
        tenon_tensor_map *inputs = network_inputs(2), *loaded, *outputs;
        OK(tenon_tensor_map_save_safetensors(inputs, "x.safetensors"));
        OK(tenon_tensor_map_load_safetensors(NULL, "x.safetensors", TENON_ACCESS_COPY, &loaded));
        OK(tenon_session_run(session, loaded, &outputs));
        check_outputs(outputs, 2);
        tenon_tensor_map_destroy(outputs);
        tenon_tensor_map_destroy(loaded);
        tenon_tensor_map_destroy(inputs);
        tenon_session_destroy(session);
    }
    CHECK(setitimer(ITIMER_REAL, &never, NULL) == 0 && signal(SIGALRM, SIG_DFL) != SIG_ERR);
}

static void serve_on_one_cpu(void *unused) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(unused == NULL && sched_setaffinity(0, sizeof one, &one) == 0);

    tenon_context *context = context_with(0);
    DEFAULTS(tenon_context_info, info);
    OK(tenon_context_describe(context, &info));
    CHECK(info.threads == 1);
    // Threads that spin must let the one with the work have the CPU.
    tenon_session *session = session_with(8);
    for (int turn = 0; turn < 50; turn++) run_and_check(session, turn);
}

static void one_cpu_is_enough_for_any_count_of_threads(void) {
    check_in_child(serve_on_one_cpu, NULL);
}

static void make_a_call(void *unused) { CHECK(unused == NULL && tenon_version() != NULL); }

static void *make_a_call_soon(void *unused) {
    usleep(1000);
    make_a_call(unused);
    return NULL;
}

static void dawdle(void) { usleep(900); }

static void fork_around_the_first_call(void *unused) {
    // Another library's handler, during which the first call often begins.
    CHECK(pthread_atfork(dawdle, NULL, NULL) == 0);
    // With many pages, most of the time goes to the forks.
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    CHECK(mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, make_a_call_soon, unused) == 0);
    for (int turn = 0; turn < 3; turn++) check_in_child(make_a_call, unused);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void a_child_that_is_forked_during_the_first_call_can_work(void) {
    for (int turn = 0; turn < 20; turn++) check_in_child(fork_around_the_first_call, NULL);
}

int main(void) {
    // This needs a process that has not called Tenon yet.
    RUN_FORKING(a_child_that_is_forked_during_the_first_call_can_work);
    RUN(the_floating_point_mode_changes_no_result_and_is_left_as_found);
    RUN_FORKING(a_child_that_is_forked_while_threads_work_can_work);
    RUN(a_signal_that_the_host_waits_for_reaches_no_worker);
    RUN(runs_and_saves_go_on_through_signals);
    RUN(one_cpu_is_enough_for_any_count_of_threads);
    return 0;
}
