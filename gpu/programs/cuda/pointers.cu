// Kernels that reach their buffers through pointers that are not among their parameters.
#include "common.cuh"

struct Node {
    const Node *next;
    Word *data;
};

static __global__ void walk_list(const Node *head) {
    EACH(i, WORDS)
        for (const Node *node = head; node->next; node = node->next)
            node->data[i] = blend(node->data[i], node->next->data[i]);
}

static Buffers linked_lists() {
    constexpr int LISTS = 6;
    Buffers buffers = working_set();
    const Node *heads[LISTS] = {};
    for (int i = 0; i < COUNT; i++) heads[i % LISTS] = upload<Node>({{heads[i % LISTS], buffers[i]}});
    for (int round = 0; round < ROUNDS; round++) {
        for (const Node *head : heads) launch(walk_list, 0, head);
        stir(buffers, 0, 1);
    }
    return buffers;
}

static __constant__ Word *constant_table[COUNT];

static __global__ void follow_constant(int to, int from) {
    EACH(i, WORDS) constant_table[to][i] = blend(constant_table[to][i], constant_table[from][i]);
}

static Buffers constant_memory() {
    Buffers buffers = working_set();
    CHECK(cudaMemcpyToSymbol(constant_table, buffers.data(), sizeof constant_table));
    in_rounds(buffers, [&](int i, int j) { launch(follow_constant, 0, i, j); });
    return buffers;
}

static __global__ void follow_hidden(const uintptr_t *table, uintptr_t key, int to, int from) {
    Word *target = (Word *)(table[to] ^ key), *source = (Word *)(table[from] ^ key);
    EACH(i, WORDS) target[i] = blend(target[i], source[i]);
}

static Buffers xored() {
    constexpr uintptr_t KEY = 0xa5a5a5a5a5a5a5a5;
    Buffers buffers = working_set();
    std::vector<uintptr_t> masked;
    for (Word *buffer : buffers) masked.push_back(uintptr_t(buffer) ^ KEY);
    uintptr_t *table = upload(masked);
    in_rounds(buffers, [&](int i, int j) { launch(follow_hidden, 0, table, KEY, i, j); });
    return buffers;
}

static Buffers mapped_host() {
    Buffers buffers = working_set();
    uintptr_t *table;
    CHECK(cudaHostAlloc(&table, COUNT * sizeof *table, cudaHostAllocMapped));
    for (int i = 0; i < COUNT; i++) table[i] = uintptr_t(buffers[i]);
    in_rounds(buffers, [&](int i, int j) { launch(follow_hidden, 0, table, uintptr_t(0), i, j); });
    return buffers;
}

int main(int argc, char **argv) {
    return run(argc, argv, {{"linked_lists", linked_lists}, {"constant_memory", constant_memory},
                            {"xored", xored}, {"mapped_host", mapped_host}});
}
