// What the CUDA C++ programs share: a working set, two integer kernels, and the digest that they print.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

using Word = uint32_t;
using Buffers = std::vector<Word *>;
using Clock = std::chrono::steady_clock;

constexpr size_t WORDS = 8 << 20, BYTES = WORDS * sizeof(Word);
constexpr int COUNT = 24, ROUNDS = 3, BLOCKS = 512, THREADS = 256;

// Every CUDA library's status is 0 for success.
#define CHECK(call) require_zero(int(call), #call)
#define REQUIRE(condition) require_zero(!(condition), #condition)
#define EACH(i, count) \
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)

inline void require_zero(int status, const char *what) {
    if (status == 0) return;
    fprintf(stderr, "error %d from %s\n", status, what);
    exit(1);
}

// It depends on both words and on the order of calls, so a lost or stale write changes the digest.
__device__ inline Word blend(Word old, Word other) { return old * 1664525u + (other ^ other >> 15) + 1; }

static __global__ void fill(Word *to, Word seed) {
    EACH(i, WORDS) to[i] = blend(blend(Word(i), seed), Word(i) * 2654435761u);
}

static __global__ void mix(Word *to, const Word *from) {
    EACH(i, WORDS) to[i] = blend(to[i], from[WORDS - 1 - i]);
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), cudaStream_t stream, Arguments... arguments) {
    kernel<<<BLOCKS, THREADS, 0, stream>>>(arguments...);
    CHECK(cudaGetLastError());
}

template <class T> T *allocate(size_t count) {
    T *memory;
    CHECK(cudaMalloc(&memory, count * sizeof(T)));
    return memory;
}

template <class T> T *upload(const std::vector<T> &values) {
    T *memory = allocate<T>(values.size());
    CHECK(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return memory;
}

inline cudaStream_t new_stream() {
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

inline Buffers working_set(int count = COUNT, Word seed = 0) {
    Buffers buffers;
    for (int i = 0; i < count; i++) {
        buffers.push_back(allocate<Word>(WORDS));
        launch(fill, 0, buffers[i], seed + i);
    }
    CHECK(cudaStreamSynchronize(0));
    return buffers;
}

// Calls `step(i, j)` for each buffer `i` and the one after it, round robin.
template <class Step> void in_rounds(const Buffers &buffers, Step step, int rounds = ROUNDS) {
    int count = buffers.size();
    for (int n = 0; n < rounds * count; n++) step(n % count, (n + 1) % count);
}

inline void stir(const Buffers &buffers, cudaStream_t stream = 0, int rounds = ROUNDS) {
    in_rounds(buffers, [&](int i, int j) { launch(mix, stream, buffers[i], buffers[j]); }, rounds);
}

inline Clock::time_point started;

inline uint64_t digest(const Buffers &buffers) {
    std::vector<uint64_t> words(BYTES / 8);
    uint64_t hash = 0;
    for (Word *buffer : buffers) {
        CHECK(cudaMemcpy(words.data(), buffer, BYTES, cudaMemcpyDefault));
        for (uint64_t word : words) hash = ((hash << 23 | hash >> 41) ^ word) * 0x9e3779b97f4a7c15;
    }
    return hash;
}

inline void report(const Buffers &buffers) {
    CHECK(cudaDeviceSynchronize());
    double seconds = std::chrono::duration<double>(Clock::now() - started).count();
    printf("{\"digest\": \"%016llx\", \"seconds\": %.4f}\n", (unsigned long long)digest(buffers), seconds);
    fflush(stdout);
}

// Tells whoever started the program that the moment to disturb it has come.
inline void say_ready() {
    puts("ready");
    fflush(stdout);
}

// Runs the program that the first argument names, and reports the buffers that it returns.
inline int run(int argc, char **argv, const std::map<std::string, Buffers (*)()> &programs) {
    REQUIRE(argc >= 2 && programs.count(argv[1]));
    CHECK(cudaFree(nullptr));
    started = Clock::now();
    report(programs.at(argv[1])());
    return 0;
}
