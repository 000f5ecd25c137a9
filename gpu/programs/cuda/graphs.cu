// CUDA graphs: captured, built by hand, updated, nested, allocating, looping and very large.
#include "common.cuh"

static cudaGraph_t new_graph() {
    cudaGraph_t graph;
    CHECK(cudaGraphCreate(&graph, 0));
    return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
    cudaGraphExec_t exec;
    CHECK(cudaGraphInstantiate(&exec, graph, 0));
    return exec;
}

static cudaKernelNodeParams kernel_call(void *kernel, void **arguments, int blocks = BLOCKS, int threads = THREADS) {
    return {kernel, dim3(blocks), dim3(threads), 0, arguments, nullptr};
}

static cudaGraphNode_t add_mix(cudaGraph_t graph, cudaGraphNode_t after, Word *to, Word *from) {
    void *arguments[] = {&to, &from};
    cudaKernelNodeParams call = kernel_call((void *)mix, arguments);
    cudaGraphNode_t node;
    CHECK(cudaGraphAddKernelNode(&node, graph, after ? &after : nullptr, after ? 1 : 0, &call));
    return node;
}

static cudaMemsetParams setting(Word *to, Word value, size_t words) { return {to, 0, value, sizeof(Word), words, 1}; }

// Makes one graph for each buffer, all before the first launch, and launches them round robin.
template <class Make> static Buffers replay(Make make) {
    Buffers buffers = working_set();
    cudaStream_t stream = new_stream();
    std::vector<cudaGraphExec_t> execs;
    in_rounds(buffers, [&](int i, int j) { execs.push_back(instantiate(make(buffers[i], buffers[j]))); }, 1);
    in_rounds(buffers, [&](int i, int) { CHECK(cudaGraphLaunch(execs[i], stream)); });
    return buffers;
}

static Buffers captured() {
    cudaStream_t stream = new_stream();
    return replay([&](Word *to, Word *from) {
        cudaGraph_t graph;
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        CHECK(cudaMemsetAsync(to + 100, 7, 4096, stream));
        CHECK(cudaMemcpyAsync(to + WORDS / 2, from, BYTES / 4, cudaMemcpyDeviceToDevice, stream));
        launch(mix, stream, to, from);
        CHECK(cudaStreamEndCapture(stream, &graph));
        return graph;
    });
}

// A memset, a copy and a kernel, each with buffers that the others do not name.
struct Chain {
    Word *set, *copy_to, *copy_from, *to, *from;
    cudaGraph_t graph = nullptr;
    cudaGraphNode_t nodes[3] = {};

    Chain(const Buffers &buffers, int i) {
        auto at = [&](int offset) { return buffers[(i + offset) % COUNT]; };
        set = at(5) + 64 * i, copy_to = at(11) + WORDS / 2, copy_from = at(17), to = at(0), from = at(1);
    }

    void build() {
        graph = new_graph();
        cudaMemsetParams memset = setting(set, 42, 1024);
        CHECK(cudaGraphAddMemsetNode(&nodes[0], graph, nullptr, 0, &memset));
        CHECK(cudaGraphAddMemcpyNode1D(&nodes[1], graph, nodes, 1, copy_to, copy_from, BYTES / 8,
                                       cudaMemcpyDeviceToDevice));
        nodes[2] = add_mix(graph, nodes[1], to, from);
    }
};

template <class Update> static Buffers updating(Update update) {
    Buffers buffers = working_set();
    cudaStream_t stream = new_stream();
    Chain first(buffers, 0);
    first.build();
    cudaGraphExec_t exec = instantiate(first.graph);
    in_rounds(buffers, [&](int i, int) {
        update(exec, first, Chain(buffers, i));
        CHECK(cudaGraphLaunch(exec, stream));
    }, 2);
    return buffers;
}

static Buffers whole_updates() {
    return updating([](cudaGraphExec_t exec, const Chain &, Chain next) {
        next.build();
        cudaGraphExecUpdateResultInfo result;
        CHECK(cudaGraphExecUpdate(exec, next.graph, &result));
        CHECK(cudaGraphDestroy(next.graph));
    });
}

static Buffers node_updates() {
    return updating([](cudaGraphExec_t exec, const Chain &first, Chain next) {
        cudaMemsetParams memset = setting(next.set, 42, 1024);
        CHECK(cudaGraphExecMemsetNodeSetParams(exec, first.nodes[0], &memset));
        CHECK(cudaGraphExecMemcpyNodeSetParams1D(exec, first.nodes[1], next.copy_to, next.copy_from, BYTES / 8,
                                                 cudaMemcpyDeviceToDevice));
        void *arguments[] = {&next.to, &next.from};
        cudaKernelNodeParams call = kernel_call((void *)mix, arguments);
        CHECK(cudaGraphExecKernelNodeSetParams(exec, first.nodes[2], &call));
    });
}

static Buffers children() {
    return replay([](Word *to, Word *from) {
        cudaGraph_t graph = new_graph();
        add_mix(graph, nullptr, to, from);
        for (int depth = 0; depth < 2; depth++) {
            cudaGraph_t parent = new_graph();
            cudaGraphNode_t node;
            CHECK(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, graph));
            CHECK(cudaGraphDestroy(graph));
            graph = parent;
        }
        return graph;
    });
}

static Buffers allocation_nodes() {
    return replay([](Word *to, Word *from) {
        cudaGraph_t graph = new_graph();
        cudaMemAllocNodeParams request = {};
        request.poolProps.allocType = cudaMemAllocationTypePinned;
        request.poolProps.location.type = cudaMemLocationTypeDevice;
        request.bytesize = BYTES;
        cudaGraphNode_t allocated, copied, freed;
        CHECK(cudaGraphAddMemAllocNode(&allocated, graph, nullptr, 0, &request));
        Word *scratch = (Word *)request.dptr;
        CHECK(cudaGraphAddMemcpyNode1D(&copied, graph, &allocated, 1, scratch, from, BYTES, cudaMemcpyDeviceToDevice));
        cudaGraphNode_t mixed = add_mix(graph, copied, to, scratch);
        CHECK(cudaGraphAddMemFreeNode(&freed, graph, &mixed, 1, scratch));
        return graph;
    });
}

static __global__ void count_turn(Word *turns, cudaGraphConditionalHandle again) {
    cudaGraphSetConditional(again, ++*turns % 3 != 0);
}

static Buffers conditional_nodes() {
    Word *turns = upload<Word>({0});
    return replay([&](Word *to, Word *from) {
        cudaGraph_t graph = new_graph();
        cudaGraphConditionalHandle again;
        CHECK(cudaGraphConditionalHandleCreate(&again, graph, 1, cudaGraphCondAssignDefault));
        cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
        loop.conditional.handle = again;
        loop.conditional.type = cudaGraphCondTypeWhile;
        loop.conditional.size = 1;
        cudaGraphNode_t node;
#if CUDART_VERSION >= 13000
        CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
#else
        CHECK(cudaGraphAddNode(&node, graph, nullptr, 0, &loop));
#endif
        cudaGraph_t body = loop.conditional.phGraph_out[0];
        cudaGraphNode_t mixed = add_mix(body, nullptr, to, from);
        void *arguments[] = {&turns, &again};
        cudaKernelNodeParams call = kernel_call((void *)count_turn, arguments, 1, 1);
        CHECK(cudaGraphAddKernelNode(&node, body, &mixed, 1, &call));
        return graph;
    });
}

static Buffers all_buffers() {
    Buffers buffers = working_set();
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t last = nullptr;
    in_rounds(buffers, [&](int i, int j) { last = add_mix(graph, last, buffers[i], buffers[j]); }, 1);
    cudaGraphExec_t exec = instantiate(graph);
    cudaStream_t stream = new_stream();
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(cudaGraphLaunch(exec, stream));
        stir(buffers, stream, 1);
    }
    return buffers;
}

int main(int argc, char **argv) {
    return run(argc, argv, {{"captured", captured}, {"whole_updates", whole_updates},
                            {"node_updates", node_updates}, {"children", children},
                            {"allocation_nodes", allocation_nodes}, {"conditional_nodes", conditional_nodes},
                            {"all_buffers", all_buffers}});
}
