/* A captured graph replays on buffers that were evicted, and paging for another stream stays out of
 * the capture. */
#include "support.h"

#define LEN (3 * MIB)

static Buffer sum, term, copy, filled;

/* What one replay does. */
static void step_model(void) {
    memcpy(copy.model, sum.model, LEN);
    mix_bytes(sum.model, term.model, LEN);
    memset(filled.model + 8, 0x3c, LEN - 16);
}

static void replay(Handle graph, int steps, Handle stream) {
    Handle executable;
    CHECK(cu.GraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(cu.GraphDestroy(graph));
    for (int round = 0; round < 2; round++) {
        CHECK(cu.MemsetD8Async(filled.at, round, LEN, stream));
        memset(filled.model, round, LEN);
        evict();
        CHECK(cu.GraphLaunch(executable, stream));
        for (int i = 0; i < steps; i++) step_model();
        evict();
        CHECK(cu.StreamSynchronize(stream));
        VERIFY(sum);
        VERIFY(copy);
        VERIFY(filled);
    }
    CHECK(cu.GraphExecDestroy(executable));
}

void run(void) {
    Handle stream = new_stream(), other = new_stream(), graph, parent, nodes[2];
    Buffer left = new_buffer(BUDGET * 3 / 4), right = new_buffer(BUDGET * 3 / 4);
    sum = new_buffer(LEN), term = new_buffer(LEN), copy = new_buffer(LEN), filled = new_buffer(LEN);
    Mix p = {sum.at, term.at, LEN};

    /* The stream's last use of `term` comes before the capture, and its eviction during it. */
    evict();
    mix(term, term, stream);
    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    CHECK(cu.MemcpyDtoDAsync(copy.at, sum.at, LEN, stream));
    mix(left, left, other);
    mix(right, right, other);
    CHECK(cu.LaunchKernel(mix_kernel, ONE_THREAD, stream, (void *[]){&p.to, &p.from, &p.len}, NULL));
    mix(left, left, other);
    CHECK(cu.MemsetD32Async(filled.at + 8, 0x3c3c3c3c, (LEN - 16) / 4, stream));
    CHECK(cu.StreamEndCapture(stream, &graph));
    CHECK(cu.StreamSynchronize(other));

    CHECK(cu.GraphCreate(&parent, 0));
    CHECK(cu.GraphAddChildGraphNode(&nodes[0], parent, NULL, 0, graph));
    CHECK(cu.GraphAddChildGraphNode(&nodes[1], parent, nodes, 1, graph));
    replay(graph, 1, stream);
    replay(parent, 2, other);
    VERIFY(left);
    VERIFY(right);
}
