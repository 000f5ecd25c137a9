/* Graphs move over far more buffers than fit, by every kind of update. No launch names more than
 * two thirds of the budget, so none runs from host memory unless a graph keeps buffers that it lost. */
#include "graph.h"

#define LEN (BUDGET / 8)
#define BUFFERS 20

static Buffer buffers[BUFFERS];

static Buffer nth(int round, int role) {
    return buffers[(round * 4 + role) % BUFFERS];
}

static void step_model(int round) {
    mix_models(nth(round, 0), nth(round, 1));
    memcpy(nth(round, 2).model, nth(round, 0).model, LEN);
    memset(nth(round, 3).model, round, LEN / 2);
}

static Handle fill(Handle graph, int round, Handle nodes[3]) {
    nodes[0] = ADD(KernelNode, graph, mix_of(nth(round, 0), nth(round, 1)));
    nodes[1] = ADD(MemcpyNode, graph, copy_of(nth(round, 2).at, nth(round, 0).at, LEN));
    nodes[2] = ADD(MemsetNode, graph, memset_of(nth(round, 3).at, round, LEN / 2));
    return graph;
}

static void play_round(Handle executable, int round) {
    play(executable);
    step_model(round);
}

static void update_each_node(Handle executable, Handle nodes[3]) {
    for (int round = 1; round <= 6; round++) {
        KernelNode *kernel = mix_of(nth(round, 0), nth(round, 1));
        Copy3D *copy = copy_of(nth(round, 2).at, nth(round, 0).at, LEN);
        MemsetNode *set = memset_of(nth(round, 3).at, round, LEN / 2);
        if (round <= 3) {
            DO(GraphExecKernelNodeSetParams, executable, nodes[0], kernel);
            DO(GraphExecMemcpyNodeSetParams, executable, nodes[1], copy, context);
            DO(GraphExecMemsetNodeSetParams, executable, nodes[2], set, context);
        } else {
            AnyNode any[] = {{NODE_KERNEL, .kernel = *kernel}, {NODE_COPY, .copy.shape = *copy}, {NODE_MEMSET, .memset = *set}};
            for (int i = 0; i < 3; i++) DO(GraphExecNodeSetParams, executable, nodes[i], &any[i]);
        }
        /* An update that the driver refuses changes nothing. */
        EXPECT_STATUS(TRY(GraphExecKernelNodeSetParams, executable, nodes[1], mix_of(buffers[0], buffers[0])), INVALID_VALUE);
        play_round(executable, round);
    }
}

static void plain_nodes(void) {
    Handle nodes[3], graph = fill(new_graph(), 0, nodes), executable = instantiate(graph);
    play_round(executable, 0);
    update_each_node(executable, nodes);

    /* Each new graph and its nodes get the handles of the last. */
    for (int round = 0; round < 4; round++) {
        uint64_t result[3];
        CHECK(cu.GraphDestroy(graph));
        graph = fill(new_graph(), round, nodes);
        DO(GraphExecUpdate, executable, graph, result);
        play_round(executable, round);
    }
    CHECK(cu.GraphExecDestroy(executable));
    EXPECT(instantiate(fill(new_graph(), 5, nodes)) == executable);
    play_round(executable, 5);
}

static void child_graphs(void) {
    Handle nodes[3], parent = new_graph(), child = ADD(ChildGraphNode, parent, fill(new_graph(), 0, nodes));
    Handle executable = instantiate(parent), stream = new_stream();
    for (int round = 1; round <= 4; round++) {
        Handle traced = new_graph();
        Mix p = {nth(round, 0).at, nth(round, 1).at, LEN};
        DO(StreamBeginCaptureToGraph, stream, traced, NULL, NULL, 0, CAPTURE_GLOBAL);
        CHECK(cu.LaunchKernel(mix_kernel, ONE_THREAD, stream, (void *[]){&p.to, &p.from, &p.len}, NULL));
        CHECK(cu.MemcpyDtoDAsync(nth(round, 2).at, p.to, LEN, stream));
        CHECK(cu.MemsetD8Async(nth(round, 3).at, round, LEN / 2, stream));
        CHECK(cu.StreamEndCapture(stream, &traced));
        AnyNode any = {NODE_CHILD, .child.graph = traced};
        if (round % 2) DO(GraphExecChildGraphNodeSetParams, executable, child, traced);
        else DO(GraphExecNodeSetParams, executable, child, &any);
        CHECK(cu.GraphDestroy(traced));
        play_round(executable, round);
    }

    AnyNode moved = {NODE_CHILD, .child = {fill(new_graph(), 0, nodes), CHILD_MOVED}};
    parent = new_graph();
    ADD(Node, parent, &moved);
    update_each_node(instantiate(parent), nodes);
}

static void conditional_bodies(void) {
    Handle nodes[3], graph = new_graph();
    AnyNode node = {NODE_CONDITIONAL, .conditional = {.type = CONDITION_IF, .count = 1}};
    DO(GraphConditionalHandleCreate, &node.conditional.handle, graph, context, 1, 1);
    ADD(Node, graph, &node);
    fill(node.conditional.bodies[0], 0, nodes);
    Handle executable = instantiate(graph);
    play_round(executable, 0);
    update_each_node(executable, nodes);
}

static void disabled_nodes(void) {
    Handle nodes[BUFFERS / 2], graph = new_graph();
    for (size_t i = 0; i < COUNT(nodes); i++) nodes[i] = ADD(KernelNode, graph, mix_of(buffers[2 * i], buffers[2 * i + 1]));
    Handle executable = instantiate(graph);
    for (size_t i = 0; i < COUNT(nodes); i++) DO(GraphNodeSetEnabled, executable, nodes[i], 0);
    for (size_t i = 0; i < COUNT(nodes); i++) {
        DO(GraphNodeSetEnabled, executable, nodes[i], 1);
        play(executable);
        mix_models(buffers[2 * i], buffers[2 * i + 1]);
        DO(GraphNodeSetEnabled, executable, nodes[i], 0);
    }
}

void run(void) {
    /* vramp starts at the first allocation, which comes after this graph. */
    Handle graph = new_graph(), node = ADD(KernelNode, graph, kernel_of(mix_kernel, 0, 0, 0));
    Handle early = instantiate(graph);
    for (int i = 0; i < BUFFERS; i++) buffers[i] = new_buffer(LEN);
    play(early);
    DO(GraphExecKernelNodeSetParams, early, node, mix_of(buffers[0], buffers[1]));
    play(early);
    mix_models(buffers[0], buffers[1]);

    void (*parts[])(void) = {plain_nodes, child_graphs, conditional_bodies, disabled_nodes};
    for (size_t part = 0; part < COUNT(parts); part++) {
        parts[part]();
        for (int i = 0; i < BUFFERS; i++) VERIFY(buffers[i]);
    }
}
