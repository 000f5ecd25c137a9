/* Each driver call fails in turn under paging, graphs, reductions and tasks, with or without `vramp run`.
 *
 * A first run counts the calls. The program then starts itself for each case, which is in FAULT. Every
 * case must end in the right bytes or in an error, and leave no more behind than the first run did.
 * Each call fails at seeded turns, and from the moment that the queue of tasks is destroyed. Those that
 * take memory also find none at their first turn. With VRAMP_TEST_SWEEP=all each fails at every turn. */
#include "support.h"

#include <dirent.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vramp.h>

#define OK(call) ((call) == VRAMP_OK ? (void)0 : FAIL("%s: %s", #call, vramp_last_error()))
#define STANDIN(name, ...) ((int (*)(__VA_ARGS__))driver_symbol("standin" #name))
/* Whether a call of the library's, or of the driver's, has worked. */
#define WORKS(call) works(call, 1, #call)
#define DRIVER_WORKS(call) works(call, 0, #call)
#define LEN (3 * MIB)
#define SMALL (MIB / 2)
/* In place of a turn's number, which depends on how threads interleave. */
#define AT_TEARDOWN UINT64_MAX

enum { STREAMS, CAPTURES, REGISTERED, VRAM, DESCRIPTORS, KINDS };

static Buffer buffers[6];
/* After a failed write, a buffer may hold anything. */
static int is_known[COUNT(buffers)], sees_launches;
static Handle stream, capturing;

static int works(int status, int is_ours, const char *what) {
    int has_struck;
    if (!status) return 1;
    CHECK(STANDIN(HasStruck, int *)(&has_struck));
    int is_clear = !is_ours || (status != VRAMP_ERROR_INTERNAL && *vramp_last_error());
    if (!has_struck || !is_clear) FAIL("%s gave %d: %s", what, status, vramp_last_error());
    return 0;
}

static void fail(const char *call, uint64_t first, uint64_t count, int as_out_of_memory) {
    CHECK(STANDIN(Fail, const char *, uint64_t, uint64_t, int)(call, first, count, as_out_of_memory));
}

static int takes_memory(const char *call) {
    return !strcmp(call, "cuMemCreate") || !strcmp(call, "cuMemMap") || !strcmp(call, "cuMemSetAccess");
}

static int launch(Mix p, Handle on) {
    return cu.LaunchKernel(mix_kernel, ONE_THREAD, on, (void *[]){&p.to, &p.from, &p.len}, NULL);
}

static Handle graph_of(Mix p) {
    Handle graph;
    STANDIN(Spare, int)(1);
    CHECK(cu.StreamBeginCapture(capturing, 2 /* relaxed */));
    CHECK(launch(p, capturing));
    CHECK(cu.StreamEndCapture(capturing, &graph));
    STANDIN(Spare, int)(0);
    return graph;
}

/* Whether the program has a buffer from the driver's call. The driver itself serves that if vramp cannot. */
static int is_drivers(size_t i) {
    return sees_launches && i % 2;
}

static void create(size_t i) {
    Buffer *it = &buffers[i];
    *it = (Buffer){0, LEN, malloc(LEN)};
    scramble(it->model, LEN);
    if (is_drivers(i))
        is_known[i] = DRIVER_WORKS(cu.MemAllocAsync(&it->at, LEN, stream)) &&
                      DRIVER_WORKS(cu.MemcpyHtoDAsync(it->at, it->model, LEN, stream));
    else
        is_known[i] = WORKS(vramp_alloc(0, LEN, stream, (void **)&it->at)) &&
                      WORKS(vramp_upload((void *)it->at, it->model, LEN, stream));
}

/* Folds the end of one buffer into that of the next, in a way of its own for each. */
static void fold(size_t i) {
    size_t j = (i + 1) % COUNT(buffers), skip = LEN - SMALL;
    if (!is_known[i] || !is_known[j]) return;
    Mix p = {buffers[j].at + skip, buffers[i].at + skip, SMALL};
    uint64_t *to = (uint64_t *)(buffers[j].model + skip), *from = (uint64_t *)(buffers[i].model + skip);
    void *named[] = {(void *)p.to, (void *)p.from};
    if (i == 0) {
        for (size_t n = 0; n < SMALL / 8; n++) to[n] += 2 * from[n];
        is_known[j] = WORKS(vramp_reduce(0, VRAMP_OP_SUM, VRAMP_TYPE_UINT64, named[0], named[1], named[0], SMALL / 8, stream)) &&
                      WORKS(vramp_reduce(0, VRAMP_OP_SUM, VRAMP_TYPE_UINT64, named[0], from, named[0], SMALL / 8, stream));
        return;
    }
    mix_bytes(to, from, SMALL);
    if (sees_launches && i == 1) {
        is_known[j] = DRIVER_WORKS(launch(p, stream));
        return;
    }
    Handle graph = graph_of(p), executable = NULL;
    if (sees_launches && i == 2)
        is_known[j] = DRIVER_WORKS(cu.GraphInstantiateWithFlags(&executable, graph, 0)) &&
                      DRIVER_WORKS(cu.GraphLaunch(executable, stream));
    else
        is_known[j] = WORKS(vramp_graph_launch(0, graph, named, COUNT(named), stream));
    if (executable) DRIVER_WORKS(cu.GraphExecDestroy(executable));
    DRIVER_WORKS(cu.GraphDestroy(graph));
}

static int mix_body(const vramp_frame *frame, void *unused) {
    Mix p = {(Addr)frame->addresses[0], (Addr)frame->addresses[1], SMALL};
    (void)unused;
    return launch(p, frame->stream) ? vramp_fail("the launch failed") : 0;
}

/* A task, and then a scope of one twice. What is written back without an error is right. */
static void tasks(int tries_reset, const char *fails_at_teardown) {
    static uint8_t memory[2][SMALL], model[2][SMALL];
    vramp_tasks queue;
    vramp_scope scope;
    vramp_data data[2];
    if (!WORKS(vramp_tasks_create(NULL, 0, &queue))) return;
    scramble(memory, sizeof memory);
    memcpy(model, memory, sizeof memory);
    for (int i = 0; i < 2; i++) OK(vramp_data_register(queue, "data", SMALL, memory[i], &data[i]));
    vramp_access accesses[] = {{data[0], VRAMP_READ_WRITE}, {data[1], VRAMP_READ}};
    vramp_task task = {.name = "mix", .accesses = accesses, .count = 2, .body = mix_body};
    OK(vramp_tasks_submit(queue, &task, sizeof task));
    if (tries_reset) EXPECT_STATUS(cu.DevicePrimaryCtxReset(0), NOT_SUPPORTED);
    OK(vramp_scope_create(queue, 0, &scope));
    OK(vramp_scope_add(queue, scope, &task, sizeof task));
    for (int i = 0; i < 2; i++) OK(vramp_scope_submit(queue, scope));
    for (int i = 0; i < 3; i++) mix_bytes(model[0], model[1], SMALL);
    for (int i = 0; i < 2; i++)
        if (WORKS(vramp_data_destroy(queue, data[i]))) EXPECT(!memcmp(memory[i], model[i], SMALL));
    if (fails_at_teardown) fail(fails_at_teardown, 0, UINT64_MAX, 0);
    WORKS(vramp_tasks_destroy(queue));
}

/* On a driver that works again, the bytes are right and all can be given back. If it has refused memory,
 * vramp makes do with less for a while, and may have no room for more. */
static void settle(int has_refused_memory, uint64_t left[KINDS]) {
    static uint8_t seen[LEN];
    vramp_stats stats;
    CHECK(STANDIN(Heal, void)());
    for (size_t i = 0; i < COUNT(buffers); i++) {
        if (!is_known[i]) continue;
        if (is_drivers(i)) {
            CHECK(cu.MemcpyDtoHAsync(seen, buffers[i].at, LEN, stream));
            CHECK(cu.StreamSynchronize(stream));
        } else {
            OK(vramp_download(seen, (void *)buffers[i].at, LEN, stream));
        }
        if (memcmp(seen, buffers[i].model, LEN)) FAIL("buffer %zu holds wrong bytes", i);
    }
    for (size_t i = 0; i < COUNT(buffers); i++) {
        if (!is_drivers(i))
            OK(vramp_free((void *)buffers[i].at, stream));
        else if (buffers[i].at)
            CHECK(cu.MemFreeAsync(buffers[i].at, stream));
    }
    /* This mends the stream's last fence, if that failed. */
    void *word;
    vramp_status status = vramp_alloc(0, 8, stream, &word);
    if (!has_refused_memory || status != VRAMP_ERROR_OUT_OF_MEMORY) {
        OK(status);
        OK(vramp_download(seen, word, 8, stream));
        OK(vramp_free(word, stream));
    }
    OK(vramp_stream_synchronize(0, stream));
    OK(vramp_trim(0, 0));
    OK(vramp_get_stats(0, &stats, sizeof stats));
    EXPECT(stats.live_bytes == 0 && stats.pinned_bytes == 0 && stats.peak_held_bytes <= BUDGET);
    CHECK(STANDIN(Inventory, uint64_t *)(left));
    left[VRAM] -= stats.held_bytes;
    DIR *open = opendir("/proc/self/fd");
    for (left[DESCRIPTORS] = 0; readdir(open);) left[DESCRIPTORS]++;
    closedir(open);
}

static void scenario(const char *call, uint64_t first, uint64_t count, int as_out_of_memory, uint64_t left[KINDS]) {
    stream = new_stream(), capturing = new_stream();
    OK(vramp_configure("vram", "16MiB"));
    sees_launches = !!getenv("VRAMP_MARKER");
    fail(call, first, count, as_out_of_memory);
    for (size_t i = 0; i < COUNT(buffers); i++) create(i);
    for (size_t i = 0; i < COUNT(buffers); i++) fold(i);
    tasks(sees_launches && !count, first == AT_TEARDOWN ? call : NULL);
    settle(as_out_of_memory, left);
}

static int passes(const char *call, uint64_t first, int lasts, int as_out_of_memory, const uint64_t left[KINDS]) {
    char text[256], *arguments[] = {"faults", "lookup5", NULL};
    posix_spawn_file_actions_t actions;
    int status;
    pid_t child;
    int len = sprintf(text, "%s %" PRIu64 " %d %d", call, first, lasts, as_out_of_memory);
    for (int kind = 0; kind < KINDS; kind++) len += sprintf(text + len, " %" PRIu64, left[kind]);
    setenv("FAULT", text, 1);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", 1, 0);
    EXPECT(!posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ));
    EXPECT(waitpid(child, &status, 0) == child);
    if (status) fprintf(stderr, "FAULT='%s' ended with status %#x\n", text, status);
    return !status;
}

void run(void) {
    const char *fault = getenv("FAULT"), *extent = getenv("VRAMP_TEST_SWEEP"), *call;
    uint64_t left[KINDS], first, count, seed = 1;
    int lasts, as_out_of_memory, failures = 0;
    if (fault) {
        char name[64];
        uint64_t most[KINDS];
        EXPECT(9 == sscanf(fault, "%63s %lu %d %d %lu %lu %lu %lu %lu", name, &first, &lasts, &as_out_of_memory,
                           most, most + 1, most + 2, most + 3, most + 4));
        alarm(20);
        scenario(name, first, lasts ? UINT64_MAX : 1, as_out_of_memory, left);
        /* Without its context, nothing can be given back. */
        for (int kind = strncmp(name, "cuCtx", 5) ? 0 : DESCRIPTORS; kind < KINDS; kind++)
            if (left[kind] > most[kind]) FAIL("%lu of kind %d are left, not %lu", left[kind], kind, most[kind]);
        return;
    }
    scenario("", 0, 0, 0, left);
    size_t index = 0;
    for (; !STANDIN(Counted, size_t, const char **, uint64_t *)(index, &call, &count); index++) {
        failures += !passes(call, AT_TEARDOWN, 1, 0, left);
        for (lasts = 0; lasts < 2 && takes_memory(call); lasts++) failures += !passes(call, 0, lasts, 1, left);
        if (extent && !strcmp(extent, "all")) {
            for (uint64_t n = 0; n < 4 * count; n++) failures += !passes(call, n / 4, n & 1, n & 2, left);
            continue;
        }
        for (lasts = 0; lasts < 2; lasts++) {
            seed = seed * 6364136223846793005u + 1442695040888963407u;
            failures += !passes(call, (seed >> 33) % count, lasts, (index + lasts) % 2, left);
        }
    }
    EXPECT(index > 20 && !failures);
}
