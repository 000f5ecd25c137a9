/* Programs that fork, exec, or end in the middle of things. */
#include "devices.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_INITIALIZED = 3, INTERRUPTED = 130 };

static void expect_success(pid_t child) {
    int status;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void page(void) {
    Buffer buffer = new_buffer(5 * MIB);
    evict();
    VERIFY(buffer);
}

static void pass(void) {
    puts("passed");
    fflush(stdout);
}

/* Runs before `main` starts the driver, but with all its calls looked up, as after an import. */
__attribute__((constructor)) static void fork_early(void) {
    if (strcmp(getenv("CASE"), "a_fork_before_the_driver_starts")) return;
    load_driver("lookup5");
    EXPECT_STATUS(cu.MemFree(0), NOT_INITIALIZED);
    pid_t child = fork();
    if (child) return expect_success(child);
    CHECK(cu.Init(0));
    open_device();
    page();
    _exit(0);
}

static void a_fork_before_the_driver_starts(void) {
    page();
}

static void *launch_for_ever(void *started) {
    use(context);
    Buffer a = new_buffer(BUDGET / 2 + MIB), b = new_buffer(BUDGET / 2 + MIB);
    for (Handle stream = new_stream();;) {
        mix(a, a, stream);
        mix(b, b, stream);
        CHECK(cu.StreamSynchronize(stream));
        open_gate(started);
    }
}

static void start_launching(void) {
    static int started;
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, launch_for_ever, &started));
    while (!__atomic_load_n(&started, __ATOMIC_ACQUIRE)) usleep(1000);
}

/* Starts a kernel that holds most of the budget and does not end. */
static void start_endless_kernel(void) {
    mix_when_open(new_buffer(BUDGET * 3 / 4), pinned(sizeof(int)), new_stream());
}

__attribute__((noinline)) static void vfork_and_exit(void) {
    pid_t child = vfork();
    if (!child) _exit(0);
    expect_success(child);
}

static void forks_while_a_thread_pages(void) {
    Buffer buffer = new_buffer(MIB);
    start_launching();
    for (int turn = 0; turn < 20; turn++) {
        vfork_and_exit();
        pid_t child = fork();
        if (child) {
            expect_success(child);
            continue;
        }
        Addr at;
        EXPECT_STATUS(cu.MemAlloc(&at, MIB), NOT_INITIALIZED);
        EXPECT_STATUS(cu.MemcpyDtoH(buffer.model, buffer.at, 8), NOT_INITIALIZED);
        EXPECT_STATUS(cu.MemFree(buffer.at), NOT_INITIALIZED);
        EXPECT_STATUS(cu.ModuleUnload(module), NOT_INITIALIZED);
        EXPECT_STATUS(cu.DevicePrimaryCtxRelease(0), NOT_INITIALIZED);
        turn % 2 ? _exit(0) : exit(0);
    }
    /* The statistics must come after this. */
    new_buffer(4 * BUDGET);
}

static void exec_with_work_in_flight(void) {
    start_launching();
    setenv("CASE", "page", 1);
    execl("/proc/self/exe", "endings", "lookup5", NULL);
    FAIL("exec failed");
}

static void exit_with_work_in_flight(void) {
    start_launching();
    start_endless_kernel();
}

static void immediate_exit(void) {
    exit_with_work_in_flight();
    pass();
    _exit(0);
}

static void *interrupt_soon(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    usleep(100000);
    kill(0, SIGINT);
    return unused;
}

/* The signal comes while the launch waits for the endless kernel to give up its frames. */
static void interrupt_a_wait(void (*handler)(int)) {
    Buffer late = new_buffer(BUDGET * 3 / 4);
    pthread_t thread;
    signal(SIGINT, handler);
    start_endless_kernel();
    EXPECT(!pthread_create(&thread, NULL, interrupt_soon, NULL));
    mix(late, late, new_stream());
    for (;;) pause();
}

static void exit_at_once(int signal) {
    (void)signal;
    static int is_leaving;
    if (!__atomic_exchange_n(&is_leaving, 1, __ATOMIC_SEQ_CST)) exit(INTERRUPTED);
}

static void interrupt(void) {
    interrupt_a_wait(SIG_DFL);
}

static void interrupt_with_a_handler(void) {
    interrupt_a_wait(exit_at_once);
}

void run(void) {
    const Case cases[] = {
        CASE(a_fork_before_the_driver_starts), CASE(forks_while_a_thread_pages), CASE(page),
        CASE(exec_with_work_in_flight),        CASE(exit_with_work_in_flight),   CASE(immediate_exit),
        CASE(interrupt),                       CASE(interrupt_with_a_handler),
    };
    run_case(cases, COUNT(cases));
}
