// Checks vramp_reduce on the GPU against the host's result, bit for bit, and times it beside a device
// copy. It prints JSON lines, and exits with 1 if a result is wrong. `--quick` leaves out the long runs.
//
//     vramp sdk --prefix sdk
//     nvcc -O2 reduce.cu -o reduce -Isdk/include -Lsdk/lib -lvramp -Xlinker=-rpath,$PWD/sdk/lib
#include <cuda_runtime.h>
#include <vramp.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

#define CHECK(call) ((call) == VRAMP_OK ? (void)0 : fail(__LINE__, vramp_last_error()))
#define CUDA(call) cuda(__LINE__, call)

typedef std::vector<char> Bytes;

static const char *const OPS[] = {"sum",         "product", "min",    "max",     "logical_and", "logical_or",
                                  "logical_xor", "bit_and", "bit_or", "bit_xor", "minloc",      "maxloc"};

// A type's first part has `width` bytes, and `exponent` bits if it is a float.
static const struct Type {
    const char *name;
    int bytes, width, exponent, first_op, last_op;
} TYPES[] = {
    {"int8", 1, 1, 1, 0, 9},           {"uint8", 1, 1, 1, 0, 9},          {"int16", 2, 2, 1, 0, 9},
    {"uint16", 2, 2, 1, 0, 9},         {"int32", 4, 4, 1, 0, 9},          {"uint32", 4, 4, 1, 0, 9},
    {"int64", 8, 8, 1, 0, 9},          {"uint64", 8, 8, 1, 0, 9},         {"float16", 2, 2, 5, 0, 3},
    {"bfloat16", 2, 2, 8, 0, 3},       {"float32", 4, 4, 8, 0, 3},        {"float64", 8, 8, 11, 0, 3},
    {"complex64", 8, 4, 8, 0, 1},      {"complex128", 16, 8, 11, 0, 1},   {"bool", 1, 1, 1, 4, 6},
    {"byte", 1, 1, 1, 7, 9},           {"float_int", 8, 4, 8, 10, 11},    {"double_int", 16, 8, 11, 10, 11},
    {"long_int", 16, 8, 1, 10, 11},    {"short_int", 8, 2, 1, 10, 11},    {"int_int", 8, 4, 1, 10, 11},
    {"float_float", 8, 4, 8, 10, 11},  {"double_double", 16, 8, 11, 10, 11},
};

// Each operand's room has a margin on both sides, which must stay as it is.
static const size_t MARGIN = 64, LARGEST = 40 << 20;
static std::mt19937_64 generator(1);
static cudaStream_t stream;
static int wrong;
static bool is_quick;

static void fail(int line, const char *why) {
    fprintf(stderr, "reduce.cu:%d: %s\n", line, why);
    exit(1);
}

static void cuda(int line, cudaError_t status) {
    if (status != cudaSuccess) fail(line, cudaGetErrorString(status));
}

static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static void copy(void *to, const void *from, size_t bytes) {
    CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
    CUDA(cudaStreamSynchronize(stream));
}

static char *from_heap(size_t bytes) {
    void *buffer;
    CHECK(vramp_alloc(0, bytes, stream, &buffer));
    CHECK(vramp_pin(buffer));
    return (char *)buffer;
}

static void to_heap(char *buffer) {
    CHECK(vramp_unpin(buffer, stream));
    CHECK(vramp_free(buffer, stream));
}

// Half of its parts are zeros, infinities, NaNs, subnormals, ones or extremes.
static Bytes noise(const Type &type, size_t bytes) {
    uint64_t top = 1ull << (8 * type.width - 1), normal = top >> type.exponent;
    uint64_t infinity = top - normal, one = top / 2 - normal;
    uint64_t special[] = {0, 1, 2, normal, infinity - 1, infinity, infinity + 1, top - 1, one, one + 1};
    Bytes all(bytes);
    for (size_t at = 0; at < bytes; at += type.width) {
        uint64_t bits = generator(), choice = generator();
        if (choice % 4 == 1) bits = one + bits % normal;
        if (choice % 4 > 1) bits = special[choice / 4 % 10] | (bits & top);
        memcpy(&all[at], &bits, type.width);
    }
    return all;
}

// Reduces at `skews` into the rooms, with the result in operand `target`, and compares that with the host's.
static void compare(int op, int type, const Bytes (&in)[2], size_t bytes, char *const (&rooms)[3],
                    const int (&skews)[3], int target, const char *where) {
    static Bytes wanted, got;
    size_t count = bytes / TYPES[type].bytes, all = bytes + 2 * MARGIN;
    char *at[3];
    for (int n = 0; n < 3; n++) at[n] = rooms[n] + MARGIN + skews[n];
    wanted.assign(all, 0x5a);
    got.resize(all);
    copy(at[target] - MARGIN, wanted.data(), all);
    for (int n = 0; n < 2; n++) copy(at[n], in[n].data(), bytes);
    CHECK(vramp_reduce(0, op, type, in[0].data(), in[1].data(), &wanted[MARGIN], count, stream));
    CHECK(vramp_reduce(0, op, type, at[0], at[1], at[target], count, stream));
    CUDA(cudaStreamSynchronize(stream));
    copy(got.data(), at[target] - MARGIN, all);
    if (got == wanted || wrong++ >= 20) return;
    long first = std::mismatch(got.begin(), got.end(), wanted.begin()).first - got.begin();
    printf("{\"check\": \"wrong\", \"op\": \"%s\", \"type\": \"%s\", \"memory\": \"%s\", \"bytes\": %zu, "
           "\"skews\": [%d, %d, %d], \"target\": %d, \"at\": %ld, \"got\": %d, \"wanted\": %d}\n",
           OPS[op], TYPES[type].name, where, bytes, skews[0], skews[1], skews[2], target, first - (long)MARGIN,
           got[first] & 255, wanted[first] & 255);
}

static void every_pair() {
    const size_t longest = is_quick ? 1 << 14 : 1 << 18;
    char *const rooms[3] = {from_heap(2 * longest), from_heap(2 * longest), from_heap(2 * longest)};
    int pairs = 0, before = wrong;
    double slowest_first = 0;
    for (int type = 0; type <= VRAMP_TYPE_DOUBLE_DOUBLE; type++) {
        const Type &t = TYPES[type];
        const Bytes in[2] = {noise(t, longest), noise(t, longest)};
        double start = now();
        CHECK(vramp_reduce(0, t.first_op, type, rooms[0], rooms[1], rooms[2], 1, stream));
        slowest_first = std::max(slowest_first, now() - start);
        const size_t size = t.bytes, lengths[] = {longest, longest - size, 8192, 8192 + size, size, 17 * size};
        for (int op = t.first_op; op <= t.last_op; op++, pairs++) {
            for (int round = 0; round < (is_quick ? 4 : 12); round++) {
                auto skew = [&] { return round < 2 ? 0 : (int)(generator() % 16); };
                compare(op, type, in, lengths[round % 6], rooms, {skew(), skew(), skew()}, round / 2 % 3, "heap");
            }
        }
    }
    for (char *room : rooms) to_heap(room);
    printf("{\"check\": \"pairs\", \"pairs\": %d, \"wrong\": %d, \"slowest_first_call_seconds\": %.3f}\n", pairs,
           wrong - before, slowest_first);
}

static void every_memory() {
    const char *const names[] = {"heap", "cudaMalloc", "pinned", "managed", "pageable"};
    const size_t bytes = LARGEST + 4 * MARGIN;
    const int type = VRAMP_TYPE_FLOAT32, before = wrong;
    char *rooms[5][3];
    for (int n = 0; n < 3; n++) {
        rooms[0][n] = from_heap(bytes);
        CUDA(cudaMalloc((void **)&rooms[1][n], bytes));
        CUDA(cudaMallocHost((void **)&rooms[2][n], bytes));
        CUDA(cudaMallocManaged((void **)&rooms[3][n], bytes));
        rooms[4][n] = (char *)malloc(bytes);
    }
    const Bytes in[2] = {noise(TYPES[type], LARGEST), noise(TYPES[type], LARGEST)};
    for (int mix = 0; mix < 125; mix++) {
        int a = mix % 5, b = mix / 5 % 5, out = mix / 25;
        char where[64];
        snprintf(where, sizeof where, "%s, %s, %s", names[a], names[b], names[out]);
        char *const these[3] = {rooms[a][0], rooms[b][1], rooms[out][2]};
        compare(VRAMP_OP_SUM, type, in, 4004, these, {0, 4, 3}, mix % 3, where);
        compare(VRAMP_OP_SUM, type, in, 300004, these, {5, 0, 8}, 2, where);
        // Several windows of scratch, and the faster place for memory that both reach.
        if (!is_quick && b == out && (a == 0 || a == b))
            compare(VRAMP_OP_MAX, type, in, LARGEST, these, {0, 0, 0}, 1 + b % 2, where);
    }
    for (int n = 0; n < 3; n++) {
        to_heap(rooms[0][n]);
        CUDA(cudaFree(rooms[1][n]));
        CUDA(cudaFreeHost(rooms[2][n]));
        CUDA(cudaFree(rooms[3][n]));
        free(rooms[4][n]);
    }
    printf("{\"check\": \"memory\", \"mixes\": 125, \"wrong\": %d}\n", wrong - before);
}

// The bytes past 2^32 differ from those at the start, so an index that wraps shows.
static void long_count(char *a, char *b) {
    const size_t edge = 1ull << 32, count = edge + 20001, span = 1 << 15;
    CUDA(cudaMemsetAsync(a, 1, edge, stream));
    CUDA(cudaMemsetAsync(a + edge, 7, span, stream));
    CUDA(cudaMemsetAsync(b, 2, edge, stream));
    CUDA(cudaMemsetAsync(b + edge, 20, span, stream));
    CHECK(vramp_reduce(0, VRAMP_OP_SUM, VRAMP_TYPE_UINT8, a, b, b, count, stream));
    Bytes got(span);
    size_t misses = 0;
    for (size_t start : {(size_t)0, edge / 2 - span / 2, edge - span, edge}) {
        copy(got.data(), b + start, span);
        for (size_t at = start; at < start + span; at++) misses += got[at - start] != (at < edge ? 3 : at < count ? 27 : 20);
    }
    wrong += misses > 0;
    printf("{\"check\": \"long\", \"count\": %zu, \"wrong\": %zu}\n", count, misses);
}

// The least time of one run, of several that are queued back to back.
template <class Work> static double seconds(Work work) {
    cudaEvent_t marks[7];
    work();
    for (cudaEvent_t &mark : marks) {
        CUDA(cudaEventCreate(&mark));
        work();
        CUDA(cudaEventRecord(mark, stream));
    }
    CUDA(cudaStreamSynchronize(stream));
    float least = 1e9, millis;
    for (int i = 1; i < 7; i++) {
        CUDA(cudaEventElapsedTime(&millis, marks[i - 1], marks[i]));
        least = std::min(least, millis);
    }
    for (cudaEvent_t mark : marks) CUDA(cudaEventDestroy(mark));
    return least / 1e3;
}

// Bytes read and written count alike: a copy moves two for each of its length, and a reduction three.
static void speeds(char *a, char *b, char *out) {
    const size_t bytes = 1 << 30, sample = 1 << 20;
    for (char *operand : {a, b}) {
        copy(operand, noise(TYPES[VRAMP_TYPE_FLOAT32], sample).data(), sample);
        for (size_t filled = sample; filled < bytes; filled *= 2) copy(operand + filled, operand, filled);
    }
    double copied = 2e-9 * bytes / seconds([&] { CUDA(cudaMemcpyAsync(out, a, bytes, cudaMemcpyDefault, stream)); });
    auto time = [&](int op, int type, int skew_a, int skew_b, int skew_out, bool is_in_place) {
        char *to = is_in_place ? b + skew_b : out + skew_out;
        size_t count = bytes / TYPES[type].bytes;
        double rate = 3e-9 * bytes / seconds([&] { CHECK(vramp_reduce(0, op, type, a + skew_a, b + skew_b, to, count, stream)); });
        printf("{\"check\": \"speed\", \"op\": \"%s\", \"type\": \"%s\", \"skews\": [%d, %d, %d], \"in_place\": %s, "
               "\"gb_per_s\": %.0f, \"copy_gb_per_s\": %.0f, \"ratio\": %.3f}\n",
               OPS[op], TYPES[type].name, skew_a, skew_b, skew_out, is_in_place ? "true" : "false", rate, copied,
               rate / copied);
    };
    for (int type = 0; type <= VRAMP_TYPE_DOUBLE_DOUBLE; type++) {
        const Type &t = TYPES[type];
        if (type < VRAMP_TYPE_FLOAT16 && type % 2) continue;
        int last = type == VRAMP_TYPE_INT8 ? 4 : t.first_op == VRAMP_OP_SUM ? std::min(t.last_op, 2) : t.first_op;
        for (int op = t.first_op; op <= last; op++) time(op, type, 0, 0, 0, false);
    }
    for (int type : {VRAMP_TYPE_UINT8, VRAMP_TYPE_BFLOAT16, VRAMP_TYPE_FLOAT32, VRAMP_TYPE_COMPLEX128}) {
        int width = TYPES[type].width;
        time(VRAMP_OP_SUM, type, width, 0, 0, false);
        time(VRAMP_OP_SUM, type, width, width, width, false);
        time(VRAMP_OP_SUM, type, 1, 6, 11, false);
        time(VRAMP_OP_SUM, type, 0, 0, 0, true);
    }
}

int main(int argc, char **argv) {
    is_quick = argc > 1 && !strcmp(argv[1], "--quick");
    setvbuf(stdout, nullptr, _IOLBF, 0);
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    every_pair();
    if (!is_quick) {
        const size_t large = (1ull << 32) + (1 << 20);
        char *a = from_heap(large), *b = from_heap(large);
        long_count(a, b);
        speeds(a, b, a + (1ull << 31));
        to_heap(a);
        to_heap(b);
    }
    every_memory();
    CHECK(vramp_stream_synchronize(0, stream));
    printf("{\"check\": \"all\", \"wrong\": %d}\n", wrong);
    return wrong > 0;
}
