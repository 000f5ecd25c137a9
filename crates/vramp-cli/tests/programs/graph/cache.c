/* The program's own graphs go through the cache, with or without `vramp run`. */
#include "graph.h"

#include <pthread.h>
#include <vramp.h>

#define OK(call) ((call) == VRAMP_OK ? (void)0 : FAIL("%s: %s", #call, vramp_last_error()))
#define LEN (3 * MIB)
#define CAP (2 * MIB)

static Buffer a, b, c;
static Handle stream;
static vramp_stats seen;
static int sees_launches;

/* What has happened since the last call. */
#define EXPECT_COUNTS(hits, updates, misses) \
    do { \
        vramp_stats old = seen; \
        OK(vramp_get_stats(0, &seen, sizeof seen)); \
        EXPECT(seen.graph_hits - old.graph_hits == (hits) && seen.graph_updates - old.graph_updates == (updates)); \
        EXPECT(seen.graph_misses - old.graph_misses == (misses)); \
    } while (0)

static Buffer paged(size_t len) {
    Buffer buffer = {0, len, malloc(len)};
    scramble(buffer.model, len);
    OK(vramp_alloc(0, len, stream, (void **)&buffer.at));
    OK(vramp_upload((void *)buffer.at, buffer.model, len, stream));
    return buffer;
}

static void expect_model(Buffer buffer) {
    void *read = malloc(buffer.len);
    OK(vramp_download(read, (void *)buffer.at, buffer.len, stream));
    EXPECT(!memcmp(read, buffer.model, buffer.len));
    free(read);
}

static void push_all_out(void) {
    void *ballast;
    OK(vramp_alloc(0, 18 * MIB, stream, &ballast));
    OK(vramp_pin(ballast));
    OK(vramp_free(ballast, stream));
}

/* Under `vramp run` it declares nothing. */
static void launch_on(Handle queue, Handle graph) {
    void *buffers[] = {(void *)a.at, (void *)b.at, (void *)(c.at + 8)};
    OK(vramp_graph_launch(0, graph, buffers, sees_launches ? 0 : COUNT(buffers), queue));
}

static void launch_once(Handle graph) {
    launch_on(stream, graph);
    DO(GraphDestroy, graph);
}

static Handle chain(size_t nodes, Buffer to, Buffer from, size_t len) {
    Handle graph = new_graph(), last = NULL;
    for (size_t i = 0; i < nodes; i++) {
        Handle before = last;
        DO(GraphAddKernelNode, &last, graph, &before, i > 0, kernel_of(mix_kernel, to.at, from.at, len));
        mix_bytes(to.model, from.model, len);
    }
    return graph;
}

static void updates(void) {
    launch_once(chain(2, a, b, LEN));
    push_all_out();
    launch_once(chain(2, c, a, LEN));
    EXPECT_COUNTS(1, 1, 1);

    /* The same nodes without their edge are another topology. Then the graph grows. */
    Handle graph = new_graph(), roots[2], node;
    DO(GraphAddKernelNode, &roots[0], graph, NULL, 0, mix_of(a, c));
    DO(GraphAddKernelNode, &roots[1], graph, NULL, 0, mix_of(b, c));
    for (int round = 0; round < 2; round++) {
        launch_on(stream, graph);
        mix_models(a, c), mix_models(b, c);
        if (round == 0) DO(GraphAddKernelNode, &node, graph, roots, 2, mix_of(c, a));
    }
    mix_models(c, a);
    EXPECT_COUNTS(0, 0, 2);
    EXPECT(seen.graph_nodes == 7 && seen.graph_bytes > 7 * 4096);
}

/* A copy to the device cannot become one to the host, so each gets an executable and keeps it. */
static void refused_updates(void) {
    uint8_t *host = pinned(64);
    for (int round = 0; round < 4; round++) {
        Handle graph = new_graph();
        OK(vramp_pin((void *)a.at));
        OK(vramp_pin((void *)b.at));
        ADD(MemcpyNode, graph, copy_of(round % 2 ? (Addr)host : b.at, a.at + 64 * round, 64));
        OK(vramp_unpin((void *)a.at, stream));
        OK(vramp_unpin((void *)b.at, stream));
        push_all_out();
        launch_once(graph);
        CHECK(cu.StreamSynchronize(stream));
        if (round % 2) EXPECT(!memcmp(host, a.model + 64 * round, 64));
        else memcpy(b.model, a.model + 64 * round, 64);
    }
    EXPECT_COUNTS(2, 2, 2);
}

static void graphs_that_allow_one_executable(void) {
    Handle graph = new_graph(), node = ADD(KernelNode, graph, mix_of(a, b));
    DO(GraphKernelNodeSetAttribute, node, DEVICE_UPDATABLE, (int[16]){1});
    for (int round = 0; round < 2; round++) launch_on(stream, graph), mix_models(a, b);
    EXPECT_COUNTS(0, 0, 2);
}

static void bounds(void) {
    OK(vramp_set_graph_cache(0, CAP));
    for (size_t nodes = 20; nodes < 80; nodes++) {
        launch_once(chain(nodes, b, c, 64));
        CHECK(cu.StreamSynchronize(stream));
    }
    EXPECT_COUNTS(0, 0, 60);
    EXPECT(seen.graph_evictions > 50 && seen.peak_graph_bytes <= CAP && seen.graph_bytes > CAP / 2);
    vramp_stats before = seen;
    for (int round = 0; round < 3; round++) launch_once(chain(400, c, a, 64));
    EXPECT_COUNTS(0, 0, 3);
    EXPECT(seen.graph_bytes == before.graph_bytes && seen.graph_evictions == before.graph_evictions);
    OK(vramp_set_graph_cache(0, 0));
    for (int round = 0; round < 3; round++) launch_once(chain(79, a, b, 64));
    EXPECT_COUNTS(0, 0, 3);
    EXPECT(seen.graph_bytes == 0 && seen.graph_nodes == 0);
    OK(vramp_set_graph_cache(0, CAP));
}

/* A running executable is not evicted, and holds up no other stream. */
static void in_flight(void) {
    int *gate = pinned(sizeof *gate);
    Handle other = new_stream();
    CHECK(cu.StreamSynchronize(stream));
    *gate = 0;
    DO(StreamWaitValue32, stream, gate, 1, 0);
    launch_once(chain(200, a, b, 64));
    EXPECT_COUNTS(0, 0, 1);
    vramp_stats before = seen;
    launch_on(other, chain(200, c, c, 64));
    CHECK(cu.StreamSynchronize(other));
    EXPECT_COUNTS(0, 0, 1);
    EXPECT(seen.graph_nodes == 200 && seen.graph_evictions == before.graph_evictions);
    open_gate(gate);
}

static void *repeat(void *graph) {
    for (int round = 0; round < 100; round++) launch_on(stream, graph);
    return NULL;
}

static void threads_on_one_executable(void) {
    pthread_t threads[2];
    Handle graphs[] = {chain(1, a, c, 64), chain(1, b, c, 64)};
    for (int round = 1; round < 100; round++) mix_bytes(a.model, c.model, 64), mix_bytes(b.model, c.model, 64);
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, repeat, graphs[i]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    EXPECT_COUNTS(199, 199, 1);
}

static int mix_c_into(const vramp_frame *frame, void *to) {
    Mix p = {((Buffer *)to)->at, c.at, LEN};
    return cu.LaunchKernel(mix_kernel, ONE_THREAD, frame->stream, (void *[]){&p.to, &p.from, &p.len}, NULL);
}

/* A scope's kernels name buffers that it does not declare, as a library's do with its workspace. */
static void undeclared_buffers(void) {
    Buffer *all[] = {&a, &b, &c};
    vramp_tasks tasks;
    vramp_scope scope;
    for (size_t i = 0; i < COUNT(all) && !sees_launches; i++) OK(vramp_pin((void *)all[i]->at));
    OK(vramp_tasks_create(NULL, 0, &tasks));
    OK(vramp_scope_create(tasks, 0, &scope));
    for (int i = 0; i < 2; i++)
        OK(vramp_scope_add(tasks, scope, &(vramp_task){.body = mix_c_into, .user = all[i]}, sizeof(vramp_task)));
    for (int round = 0; round < 3; round++) {
        if (sees_launches) push_all_out();
        OK(vramp_scope_submit(tasks, scope));
        OK(vramp_tasks_wait(tasks));
        mix_models(a, c), mix_models(b, c);
    }
    OK(vramp_tasks_destroy(tasks));
    EXPECT_COUNTS(2, 0, 1);
}

static void refusals(void) {
    void *stray = &stray;
    EXPECT(vramp_graph_launch(0, NULL, NULL, 0, stream) == VRAMP_ERROR_INVALID);
    EXPECT(vramp_graph_launch(0, new_graph(), NULL, 1, stream) == VRAMP_ERROR_INVALID);
    EXPECT(vramp_graph_launch(0, new_graph(), &stray, 1, stream) == VRAMP_ERROR_INVALID);
    EXPECT(strstr(vramp_last_error(), "buffers[0]"));
    EXPECT_COUNTS(0, 0, 0);
}

void run(void) {
    EXPECT(vramp_configure("graph_cache", "lots") == VRAMP_ERROR_INVALID);
    OK(vramp_configure("graph_cache", "1MiB"));
    OK(vramp_configure("vram", "24MiB"));
    OK(vramp_sees_launches(&sees_launches));
    stream = new_stream();
    a = paged(LEN), b = paged(LEN), c = paged(LEN);
    void (*parts[])(void) = {updates, refused_updates, graphs_that_allow_one_executable, bounds,
                             in_flight, threads_on_one_executable, undeclared_buffers, refusals};
    for (size_t i = 0; i < COUNT(parts); i++) {
        parts[i]();
        expect_model(a), expect_model(b), expect_model(c);
    }
    EXPECT(seen.bytes_in > 0);
}
