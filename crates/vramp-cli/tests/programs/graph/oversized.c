/* One graph names three times the budget, in kernels and in copies. */
#include "graph.h"

#define LEN (BUDGET / 4)

void run(void) {
    Buffer mixed[6], copied[6];
    Handle graph = new_graph();
    for (int i = 0; i < 6; i++) mixed[i] = new_buffer(LEN), copied[i] = new_buffer(LEN);
    for (int i = 0; i < 6; i++) {
        ADD(KernelNode, graph, mix_of(mixed[i], copied[i]));
        ADD(MemcpyNode, graph, copy_of(copied[i].at, mixed[(i + 5) % 6].at, LEN));
    }
    Handle executable = instantiate(graph);
    for (int round = 0; round < 2; round++) {
        play(executable);
        for (int i = 0; i < 6; i++) {
            mix_models(mixed[i], copied[i]);
            memcpy(copied[i].model, mixed[(i + 5) % 6].model, LEN);
        }
        evict();
    }
    for (int i = 0; i < 6; i++) {
        VERIFY(mixed[i]);
        VERIFY(copied[i]);
    }
}
