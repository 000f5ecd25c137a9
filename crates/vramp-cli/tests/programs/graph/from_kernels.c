/* Graphs that kernels launch or update. The stand-in's kernels can do neither, so one that takes its
 * parameters from a variable stands for the work that vramp does not see coming. */
#include "graph.h"

#define LEN (BUDGET / 8)

static Mix unseen;

static void mix_unseen(const void *params) {
    (void)params;
    mix_bytes((void *)unseen.to, (void *)unseen.from, unseen.len);
}

static void run_unseen(Handle executable, Buffer to, Buffer from) {
    unseen = (Mix){to.at, from.at, LEN};
    evict();
    play(executable);
    mix_models(to, from);
    VERIFY(to);
}

void run(void) {
    Buffer a = new_buffer(LEN), b = new_buffer(LEN), c = new_buffer(LEN), d = new_buffer(LEN);
    Handle graph = new_graph(), outer = new_graph(), for_device;
    Handle node = ADD(KernelNode, graph, mix_of(a, b));
    Handle launcher = ADD(KernelNode, outer, kernel_of(define_like_mix("mix_unseen", mix_unseen), 0, 0, 0));
    evict();
    CHECK(cu.GraphInstantiateWithFlags(&for_device, graph, FOR_DEVICE));
    run_unseen(instantiate(outer), a, b);
    DO(GraphExecKernelNodeSetParams, for_device, node, mix_of(c, a));
    run_unseen(instantiate(outer), c, a);

    DO(GraphKernelNodeSetAttribute, launcher, DEVICE_UPDATABLE, ((uint64_t[8]){1}));
    run_unseen(instantiate(outer), d, d);
}
