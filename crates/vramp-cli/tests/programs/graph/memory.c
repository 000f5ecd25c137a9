/* Graphs allocate and free memory of their own beside buffers that are paged. */
#include "graph.h"

#define LEN (BUDGET / 16)

static Buffer a, b;

static void by_hand(void) {
    Handle graph = new_graph();
    struct {
        PoolProps pool;
        void *access;
        size_t access_count, len;
        Addr at;
    } own = {{.type = PINNED, .location = {ON_DEVICE, 0}}, .len = LEN};
    ADD(MemAllocNode, graph, &own);
    ADD(MemcpyNode, graph, copy_of(own.at, a.at, LEN));
    ADD(KernelNode, graph, kernel_of(mix_kernel, b.at, own.at, LEN));
    ADD(MemFreeNode, graph, own.at);
    Handle executable = instantiate(graph);
    for (int round = 0; round < 2; round++) {
        evict();
        play(executable);
        mix_models(b, a);
    }
    VERIFY(b);
    DO(DeviceGraphMemTrim, 0);
}

/* The allocation outlives each launch, and is freed outside the graph. */
static void by_capture(void) {
    Handle stream = new_stream(), graph;
    Buffer kept = {0, LEN, b.model};
    Addr outside;
    CHECK(cu.MemAllocAsync(&outside, LEN, stream));
    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    CHECK(cu.MemAllocAsync(&kept.at, LEN, stream));
    EXPECT_STATUS(cu.MemFreeAsync(outside, stream), INVALID_VALUE);
    CHECK(cu.MemcpyDtoDAsync(kept.at, b.at, LEN, stream));
    CHECK(cu.MemcpyDtoDAsync(b.at, kept.at, LEN, stream));
    CHECK(cu.StreamEndCapture(stream, &graph));
    CHECK(cu.MemFreeAsync(outside, stream));
    Handle executable = instantiate(graph);
    for (int round = 0; round < 2; round++) {
        evict();
        play(executable);
        VERIFY(kept);
        CHECK(cu.MemFreeAsync(kept.at, 0));
    }
}

void run(void) {
    a = new_buffer(LEN), b = new_buffer(LEN);
    by_hand();
    by_capture();
}
