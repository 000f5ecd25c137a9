// Measures what executable graphs cost, and checks the graph cache, with or without `vramp run`.
// It prints a line of JSON for each part, and fails on a wrong result. `--quick` leaves out the large graphs.
//
//     vramp sdk --prefix sdk
//     nvcc -arch=native graph_cache.cu -o graph_cache -Isdk/include -Lsdk/lib -lvramp -Xlinker=-rpath,$PWD/sdk/lib
#include <vramp.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define CUDA(call) EXPECT((call) == cudaSuccess)
#define VRAMP(call) EXPECT((call) == VRAMP_OK)

const uint64_t CAP = 32 << 20;

static cudaStream_t stream;
static uint32_t *word, model;

static void fail(int line, const char *what) {
    fprintf(stderr, "graph_cache.cu:%d: not so: %s (CUDA: %s; vramp: %s)\n", line, what,
            cudaGetErrorString(cudaPeekAtLastError()), vramp_last_error());
    exit(1);
}

// The order of the steps, and each one's parameter, show in the result.
__global__ void step(uint32_t *word, uint32_t added) {
    *word = *word * 1664525u + added;
}

// A chain of steps that adds `first`, `first` + 1 and so on. The model takes them at once.
static cudaGraph_t chain(unsigned nodes, uint32_t first) {
    cudaGraph_t graph;
    cudaGraphNode_t last = nullptr;
    CUDA(cudaGraphCreate(&graph, 0));
    for (uint32_t added = first; added < first + nodes; added++) {
        void *arguments[] = {&word, &added};
        cudaKernelNodeParams kernel = {(void *)step, dim3(1), dim3(1), 0, arguments, nullptr};
        cudaGraphNode_t before = last;
        CUDA(cudaGraphAddKernelNode(&last, graph, before ? &before : nullptr, before ? 1 : 0, &kernel));
        model = model * 1664525u + added;
    }
    return graph;
}

struct Memory {
    double device, host;
};

static Memory in_use() {
    size_t free, total, pages, resident;
    CUDA(cudaMemGetInfo(&free, &total));
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fscanf(file, "%zu %zu", &pages, &resident) == 2);
    fclose(file);
    return {double(total - free), double(resident * sysconf(_SC_PAGESIZE))};
}

// What one executable of so many nodes holds once it has run. None is destroyed, since the driver
// would use its memory for the next.
static Memory cost(unsigned nodes, unsigned executables) {
    cudaGraph_t graph = chain(nodes, 0);
    Memory before = in_use();
    for (unsigned i = 0; i < executables; i++) {
        cudaGraphExec_t executable;
        CUDA(cudaGraphInstantiateWithFlags(&executable, graph, 0));
        CUDA(cudaGraphLaunch(executable, stream));
        CUDA(cudaStreamSynchronize(stream));
    }
    Memory after = in_use();
    Memory each = {(after.device - before.device) / executables, (after.host - before.host) / executables};
    printf("{\"part\": \"executable\", \"nodes\": %u, \"device_bytes\": %.0f, \"host_bytes\": %.0f}\n", nodes,
           each.device, each.host);
    return each;
}

static void measure() {
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaMalloc(&word, sizeof *word));
    step<<<1, 1, 0, stream>>>(word, 0);
    CUDA(cudaStreamSynchronize(stream));
    Memory one = cost(1, 2000);
    cost(10, 1000);
    cost(100, 200);
    Memory thousand = cost(1000, 40);
    Memory node = {(thousand.device - one.device) / 999, (thousand.host - one.host) / 999};
    printf("{\"part\": \"cost\", \"device_bytes_per_node\": %.0f, \"host_bytes_per_node\": %.0f, "
           "\"device_bytes_per_executable\": %.0f, \"host_bytes_per_executable\": %.0f}\n",
           node.device, node.host, one.device - node.device, one.host - node.host);
}

static vramp_stats stats() {
    vramp_stats now;
    VRAMP(vramp_get_stats(0, &now, sizeof now));
    return now;
}

static void launch(cudaGraph_t graph) {
    void *buffer = word;
    VRAMP(vramp_graph_launch(0, graph, &buffer, 1, stream));
    CUDA(cudaGraphDestroy(graph));
}

// Checks the result, and reports and returns the counts since the last part.
static vramp_stats finish(const char *part) {
    static vramp_stats last;
    uint32_t got;
    VRAMP(vramp_download(&got, word, sizeof got, stream));
    vramp_stats now = stats(), since = now;
    since.graph_hits -= last.graph_hits, since.graph_updates -= last.graph_updates;
    since.graph_misses -= last.graph_misses, since.graph_evictions -= last.graph_evictions;
    last = now;
    printf("{\"part\": \"%s\", \"correct\": %s, \"hits\": %zu, \"updates\": %zu, \"misses\": %zu, "
           "\"evictions\": %zu, \"graph_bytes\": %zu, \"peak_graph_bytes\": %zu}\n",
           part, got == model ? "true" : "false", since.graph_hits, since.graph_updates, since.graph_misses,
           since.graph_evictions, since.graph_bytes, since.peak_graph_bytes);
    EXPECT(got == model && now.peak_graph_bytes <= CAP);
    return since;
}

// Each update comes while earlier launches are still running.
static void updates(uint32_t rounds) {
    for (uint32_t round = 0; round < rounds; round++) launch(chain(100, round * 1000));
    vramp_stats counted = finish("updates");
    EXPECT(counted.graph_misses == 1 && counted.graph_hits == rounds - 1 && counted.graph_updates == rounds - 1);
}

// The driver refuses to turn a copy to the device into one to the host, though both are one node.
static void refused_updates() {
    uint32_t *places[2], *source, got;
    CUDA(cudaMalloc(&places[0], sizeof got));
    CUDA(cudaMallocHost(&places[1], sizeof got));
    CUDA(cudaMalloc(&source, sizeof got));
    for (int round = 0; round < 6; round++) {
        cudaGraph_t graph;
        cudaGraphNode_t node;
        CUDA(cudaMemsetAsync(source, round + 1, sizeof got, stream));
        CUDA(cudaGraphCreate(&graph, 0));
        CUDA(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, places[round % 2], source, sizeof got,
                                      round % 2 ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice));
        launch(graph);
        CUDA(cudaStreamSynchronize(stream));
        CUDA(cudaMemcpy(&got, places[round % 2], sizeof got, cudaMemcpyDefault));
        EXPECT(got == (round + 1) * 0x01010101u);
    }
    vramp_stats counted = finish("refused update");
    EXPECT(counted.graph_misses <= 2 && counted.graph_hits + counted.graph_misses == 6);
    CUDA(cudaGetLastError());
}

// A graph with memory of its own can have only one executable at a time.
static void memory_nodes() {
    cudaGraph_t graph;
    void *scratch;
    VRAMP(vramp_pin(word));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    CUDA(cudaMallocAsync(&scratch, 1 << 20, stream));
    step<<<1, 1, 0, stream>>>(word, 7);
    CUDA(cudaFreeAsync(scratch, stream));
    CUDA(cudaStreamEndCapture(stream, &graph));
    for (int round = 0; round < 5; round++) {
        VRAMP(vramp_graph_launch(0, graph, nullptr, 0, stream));
        model = model * 1664525u + 7;
    }
    VRAMP(vramp_unpin(word, stream));
    EXPECT(finish("memory nodes").graph_misses == 5);
    CUDA(cudaGraphDestroy(graph));
}

static void ten_times_the_cap(double bytes_per_node) {
    std::vector<Memory> levels;
    unsigned nodes = 200;
    for (double total = 0; levels.size() < 10; total += nodes++ * bytes_per_node) {
        launch(chain(nodes, nodes));
        if (total >= (levels.size() + 1) * CAP) levels.push_back(in_use());
    }
    int sees_launches;
    VRAMP(vramp_sees_launches(&sees_launches));
    for (size_t i = 0; i < levels.size(); i++)
        printf("{\"part\": \"level\", \"caps\": %zu, \"device_bytes\": %.0f, \"host_bytes\": %.0f}\n", i + 1,
               levels[i].device, levels[i].host);
    vramp_stats counted = finish("ten times the cap");
    EXPECT(counted.graph_misses == nodes - 200 && counted.graph_evictions > 0);
    // Under `vramp run` the program does not see the card's own figures.
    for (size_t i = 2; i < levels.size() && !sees_launches; i++) EXPECT(levels[i].device <= levels[1].device + CAP / 2);
}

static void uncached(double bytes_per_node) {
    uint64_t cached = stats().graph_bytes;
    for (uint32_t round = 0; round < 4; round++) launch(chain(1.25 * CAP / bytes_per_node, round));
    vramp_stats counted = finish("above the cap");
    EXPECT(counted.graph_misses == 4 && counted.graph_evictions == 0 && counted.graph_bytes == cached);
    VRAMP(vramp_set_graph_cache(0, 0));
    for (uint32_t round = 0; round < 20; round++) launch(chain(100, round));
    counted = finish("cap 0");
    EXPECT(counted.graph_misses == 20 && counted.graph_hits == 0 && counted.graph_bytes == 0);
}

// In a process of its own, or the memory that the driver keeps afterwards would hide any growth.
static void measure_apart() {
    pid_t child = fork();
    int status = 1;
    if (child == 0) measure(), exit(0);
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    bool is_quick = argc > 1 && !strcmp(argv[1], "--quick");
    if (!is_quick) measure_apart();
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    VRAMP(vramp_set_graph_cache(0, CAP));
    VRAMP(vramp_alloc(0, sizeof *word, stream, (void **)&word));
    VRAMP(vramp_upload(word, &model, sizeof model, stream));
    updates(is_quick ? 4 : 100);
    if (is_quick) {
        refused_updates();
        memory_nodes();
        return 0;
    }
    uint64_t before = stats().graph_bytes;
    launch(chain(1000, 0));
    double bytes_per_node = (finish("another topology").graph_bytes - before) / 1000.0;
    EXPECT(bytes_per_node > 0);
    refused_updates();
    ten_times_the_cap(bytes_per_node);
    memory_nodes();
    uncached(bytes_per_node);
}
