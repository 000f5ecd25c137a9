/* Every kind of node is made, copied and run while its buffers are evicted. */
#include "graph.h"

#define LEN (BUDGET / 8)

static Buffer a, b, c;

static void replay(Handle executable) {
    evict();
    play(executable);
    evict();
}

#define EVICTED(call) (evict(), ({ call; }))

static void lookups(void) {
    Handle graph = new_graph(), parent = new_graph(), clone, executable;
    AnyNode any = {NODE_COPY, .copy.shape = *copy_of(c.at, b.at, LEN)};
    Handle copy = EVICTED(ADD(MemcpyNode, graph, copy_of(a.at, c.at, LEN)));
    Handle set = EVICTED(ADD(MemsetNode, graph, memset_of(c.at, 1, LEN)));
    Handle last = EVICTED(ADD(Node, graph, &any));
    EVICTED(DO(GraphMemcpyNodeSetParams, copy, copy_of(a.at, b.at, LEN)));
    /* Four short rows, far apart. */
    MemsetNode rows = {b.at + 8, LEN / 4, 0x0707, 2, 50, 4};
    EVICTED(DO(GraphMemsetNodeSetParams, set, &rows));
    any.copy.shape = *copy_of(c.at + 8, b.at, LEN - 8);
    EVICTED(DO(GraphNodeSetParams, last, &any));
    EXPECT_STATUS(TRY(GraphMemcpyNodeSetParams, copy, copy_of(a.at + 4096, b.at, LEN)), INVALID_VALUE);
    EVICTED(DO(GraphClone, &clone, graph));
    EVICTED(ADD(ChildGraphNode, parent, clone));
    executable = EVICTED(instantiate(parent));
    CHECK(cu.GraphDestroy(parent));
    EVICTED(DO(GraphUpload, executable, 0));
    replay(executable);
    memcpy(a.model, b.model, LEN);
    for (int row = 0; row < 4; row++) memset(b.model + 8 + row * LEN / 4, 7, 100);
    memcpy(c.model + 8, b.model, LEN - 8);
}

/* `to` is a condition. */
static void count_down(const void *params) {
    --*(unsigned *)((const Mix *)params)->to;
}

static AnyNode add_conditional(Handle graph, Handle outermost, int type, unsigned bodies, unsigned value) {
    AnyNode node = {NODE_CONDITIONAL, .conditional = {.type = type, .count = bodies}};
    DO(GraphConditionalHandleCreate, &node.conditional.handle, outermost, context, value, 1);
    ADD(Node, graph, &node);
    return node;
}

/* A loop holds a choice, whose branch that is not taken names memory that has been freed. */
static void branches(void) {
    Handle graph = new_graph();
    Buffer gone = new_buffer(LEN);
    void *gone_source = pinned(64);
    AnyNode loop = add_conditional(graph, graph, CONDITION_WHILE, 1, 3);
    Handle body = loop.conditional.bodies[0];
    AnyNode choice = add_conditional(body, graph, CONDITION_IF, 2, 0);
    ADD(KernelNode, body, kernel_of(define_like_mix("count_down", count_down), (Addr)loop.conditional.handle, 0, 0));
    ADD(MemcpyNode, choice.conditional.bodies[0], copy_of(gone.at, (Addr)gone_source, 64));
    ADD(MemsetNode, choice.conditional.bodies[0], memset_of(gone.at, 0, LEN));
    ADD(KernelNode, choice.conditional.bodies[1], mix_of(a, c));
    Handle executable = instantiate(graph);
    CHECK(cu.GraphDestroy(graph));
    free_buffer(gone);
    CHECK(cu.MemFreeHost(gone_source));
    replay(executable);
    for (int i = 0; i < 3; i++) mix_models(a, c);
}

/* `from` holds the two addresses to mix. */
static void mix_listed(const void *params) {
    const Mix *p = params;
    void **table = (void **)p->from;
    mix_bytes(table[0], table[1], p->len);
}

static void uploaded_pointers(Addr *list) {
    Handle graph = new_graph();
    Addr table;
    CHECK(cu.MemAlloc(&table, 16));
    Copy3D upload = {{.type = MEMORY_HOST, .host = list}, {.type = MEMORY_DEVICE, .device = table}, 16, 1, 1};
    ADD(MemcpyNode, graph, &upload);
    ADD(KernelNode, graph, kernel_of(define_like_mix("mix_listed", mix_listed), 0, table, LEN));
    Handle executable = instantiate(graph);
    Buffer pairs[][2] = {{a, b}, {c, a}};
    for (size_t i = 0; i < COUNT(pairs); i++) {
        list[0] = pairs[i][0].at, list[1] = pairs[i][1].at;
        replay(executable);
        mix_models(pairs[i][0], pairs[i][1]);
    }
    CHECK(cu.MemFree(table));
}

static void words(void) {
    Handle graph = new_graph();
    uint64_t operations[][6] = {{WORD_WRITE, a.at + 4, 9}, {WORD_WAIT, a.at + 4, 9}};
    WordsNode batch = {context, COUNT(operations), operations, 0};
    Handle node = EVICTED(ADD(BatchMemOpNode, graph, &batch)), executable = EVICTED(instantiate(graph));
    replay(executable);
    operations[0][1] = operations[1][1] = b.at + 8;
    DO(GraphExecBatchMemOpNodeSetParams, executable, node, &batch);
    replay(executable);
    memcpy(a.model + 4, &(uint32_t){9}, 4);
    memcpy(b.model + 8, &(uint32_t){9}, 4);
}

static void verify_all(void) {
    VERIFY(a);
    VERIFY(b);
    VERIFY(c);
}

void run(void) {
    Addr pageable[2];
    a = new_buffer(LEN), b = new_buffer(LEN), c = new_buffer(LEN);
    lookups(), verify_all();
    branches(), verify_all();
    uploaded_pointers(pinned(16)), verify_all();
    uploaded_pointers(pageable), verify_all();
    words(), verify_all();
}
