/* Times pairs of cuMemAllocAsync and cuMemFreeAsync on one stream, and prints the median
 * nanoseconds a pair as JSON. It loads the driver at run time, so building needs no toolkit. */

#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WARMUP_ROUNDS = 2, ROUNDS = 9, PAIRS = 20000, LIVE_BLOCKS = 1000 };
enum { STREAM_NON_BLOCKING = 1, POOL_RELEASE_THRESHOLD = 4 };

static int (*cuInit)(unsigned);
static int (*cuDeviceGet)(int *, int);
static int (*cuDevicePrimaryCtxRetain)(void **, int);
static int (*cuCtxSetCurrent)(void *);
static int (*cuDeviceGetDefaultMemPool)(void **, int);
static int (*cuMemPoolSetAttribute)(void *, int, void *);
static int (*cuStreamCreate)(void **, unsigned);
static int (*cuStreamSynchronize)(void *);
static int (*cuMemAllocAsync)(uint64_t *, size_t, void *);
static int (*cuMemFreeAsync)(uint64_t, void *);

static void *stream;

#define CHECK(call)                                                                \
    do {                                                                           \
        int status = (call);                                                       \
        if (status != 0) {                                                         \
            fprintf(stderr, "%s failed with CUDA error %d\n", #call, status);      \
            exit(1);                                                               \
        }                                                                          \
    } while (0)

#define LOAD(name) (*(void **)&name = loaded(dlsym(driver, #name)))

static void *loaded(void *found) {
    if (!found) {
        const char *cause = dlerror();
        fprintf(stderr, "cannot load the CUDA driver: %s\n", cause ? cause : "a symbol is missing");
        exit(1);
    }
    return found;
}

static void open_stream(void) {
    void *driver = loaded(dlopen("libcuda.so.1", RTLD_NOW));
    LOAD(cuInit);
    LOAD(cuDeviceGet);
    LOAD(cuDevicePrimaryCtxRetain);
    LOAD(cuCtxSetCurrent);
    LOAD(cuDeviceGetDefaultMemPool);
    LOAD(cuMemPoolSetAttribute);
    LOAD(cuStreamCreate);
    LOAD(cuStreamSynchronize);
    LOAD(cuMemAllocAsync);
    LOAD(cuMemFreeAsync);

    int device;
    void *context, *pool;
    uint64_t keep_everything = UINT64_MAX;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuDeviceGetDefaultMemPool(&pool, device));
    CHECK(cuMemPoolSetAttribute(pool, POOL_RELEASE_THRESHOLD, &keep_everything));
    CHECK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
}

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median time of a pair, given the time of each round with the warm-up first. */
static double median_pair(double *round_ns) {
    qsort(round_ns + WARMUP_ROUNDS, ROUNDS, sizeof *round_ns, ascending);
    return round_ns[WARMUP_ROUNDS + ROUNDS / 2] / PAIRS;
}

/* Allocates one block and frees it, over and over. */
static double time_one_size(size_t bytes) {
    double round_ns[WARMUP_ROUNDS + ROUNDS];
    for (int round = 0; round < WARMUP_ROUNDS + ROUNDS; round++) {
        double start = now_ns();
        for (int pair = 0; pair < PAIRS; pair++) {
            uint64_t block;
            CHECK(cuMemAllocAsync(&block, bytes, stream));
            CHECK(cuMemFreeAsync(block, stream));
        }
        round_ns[round] = now_ns() - start;
        CHECK(cuStreamSynchronize(stream));
    }
    return median_pair(round_ns);
}

/* Log-uniform from 256 B to 16 MiB. */
static size_t random_size(void) { return (size_t)exp2(8 + 16 * drand48()); }

/* Keeps LIVE_BLOCKS blocks, and replaces a random one with one of a random size, over and over. */
static double time_mixed_sizes(void) {
    static uint64_t blocks[LIVE_BLOCKS];
    static struct { size_t slot, bytes; } plan[PAIRS];
    double round_ns[WARMUP_ROUNDS + ROUNDS];
    srand48(1);
    for (int slot = 0; slot < LIVE_BLOCKS; slot++)
        CHECK(cuMemAllocAsync(&blocks[slot], random_size(), stream));
    for (int round = 0; round < WARMUP_ROUNDS + ROUNDS; round++) {
        for (int pair = 0; pair < PAIRS; pair++) {
            plan[pair].slot = lrand48() % LIVE_BLOCKS;
            plan[pair].bytes = random_size();
        }
        double start = now_ns();
        for (int pair = 0; pair < PAIRS; pair++) {
            uint64_t *block = &blocks[plan[pair].slot];
            CHECK(cuMemFreeAsync(*block, stream));
            CHECK(cuMemAllocAsync(block, plan[pair].bytes, stream));
        }
        round_ns[round] = now_ns() - start;
        CHECK(cuStreamSynchronize(stream));
    }
    for (int slot = 0; slot < LIVE_BLOCKS; slot++)
        CHECK(cuMemFreeAsync(blocks[slot], stream));
    CHECK(cuStreamSynchronize(stream));
    return median_pair(round_ns);
}

int main(void) {
    open_stream();
    double small = time_one_size(256);
    double medium = time_one_size(1 << 20);
    double large = time_one_size(64 << 20);
    double mixed = time_mixed_sizes();
    printf("{\"256B_ns\": %.1f, \"1MiB_ns\": %.1f, \"64MiB_ns\": %.1f, \"mixed_ns\": %.1f}\n", small, medium,
           large, mixed);
    return 0;
}
