// Exercises all of vramp.h, with or without `vramp run`. It prints "passed", or what failed.
//
//     vramp sdk --prefix sdk
//     nvcc -arch=native library.cu -o library -Isdk/include -Lsdk/lib -lvramp -Xlinker=-rpath,$PWD/sdk/lib
//
// Built as C instead, for machines without a GPU, it does the kernels' work on the host.
#include <vramp.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define CHECK(call) EXPECT((call) == VRAMP_OK)
#define REFUSED(call, status, words) EXPECT((call) == VRAMP_ERROR_##status && strstr(vramp_last_error(), words))
#define STEP(word, i) ((word) * 1664525u + (uint32_t)(i))

enum { COUNT = 10, ROUNDS = 2 };
static uint64_t budget, bytes;
static void *buffers[COUNT];
static uint32_t *models[COUNT];
static char *seen;

static void fail(int line, const char *what) {
    fprintf(stderr, "library.cu:%d: expected %s; the last error is \"%s\"\n", line, what, vramp_last_error());
    exit(1);
}

static void step_on_host(uint32_t *words) {
    for (size_t i = 0; i < bytes / 4; i++) words[i] = STEP(words[i], i);
}

#ifdef __CUDACC__
#define VRAM "256MiB"

// It dawdles first, so that a page which left too early would fault.
static __global__ void step_kernel(uint32_t *words, size_t count) {
    for (long long start = clock64(); clock64() - start < 4000000;) {}
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[i] = STEP(words[i], i);
}

static void launch(void *buffer, vramp_stream stream) {
    step_kernel<<<64, 256, 0, (cudaStream_t)stream>>>((uint32_t *)buffer, bytes / 4);
    EXPECT(cudaGetLastError() == cudaSuccess);
}
#else
#define VRAM "32MiB"

static void launch(void *buffer, vramp_stream stream) {
    CHECK(vramp_stream_synchronize(0, stream));
    step_on_host((uint32_t *)buffer);
}
#endif

static vramp_stats stats(void) {
    vramp_stats now;
    CHECK(vramp_get_stats(0, &now, sizeof now));
    return now;
}

static int holds(void *buffer, const void *model, uint64_t length, vramp_stream stream) {
    CHECK(vramp_download(seen, buffer, length, stream));
    return !memcmp(seen, model, length);
}

static void step_pinned(void *buffer, uint32_t *model, vramp_stream stream) {
    CHECK(vramp_pin(buffer));
    launch(buffer, stream);
    CHECK(vramp_unpin(buffer, stream));
    if (model) step_on_host(model);
}

static void set_up(void) {
    int count, ordinal;
    const char *backend;
    EXPECT(*vramp_version() && !*vramp_last_error());
    REFUSED(vramp_configure("colour", "red"), INVALID, "vram, host");
    REFUSED(vramp_configure("vram", "lots"), INVALID, "vram: \"lots\"");
    REFUSED(vramp_configure("backend", "tpu"), INVALID, "cuda, hip or cpu");
    REFUSED(vramp_configure(NULL, "1"), INVALID, "key");
    CHECK(vramp_configure("vram", VRAM));
    CHECK(vramp_device_count(&count));
    CHECK(vramp_backend(&backend));
    CHECK(vramp_device_ordinal(0, &ordinal));
    EXPECT(ordinal == (strcmp(backend, "cpu") ? 0 : -1));
    REFUSED(vramp_get_budget(count, &budget), INVALID, "no device");
    CHECK(vramp_get_budget(0, &budget));
    REFUSED(vramp_configure("host", "1GiB"), STATE, "too late");
    bytes = budget / 4 - 4096;
    EXPECT((seen = (char *)malloc(2 * budget)));
}

static void paging(vramp_stream stream) {
    for (int i = 0; i < COUNT; i++) {
        EXPECT((models[i] = (uint32_t *)malloc(bytes)));
        for (size_t word = 0; word < bytes / 4; word++) models[i][word] = (uint32_t)(word * 2654435761u + i);
        CHECK(vramp_alloc(0, bytes, stream, &buffers[i]));
        CHECK(vramp_upload(buffers[i], models[i], bytes, stream));
    }
    // The first keeps a second pin throughout, and so needs no other.
    CHECK(vramp_pin(buffers[0]));
    for (int n = 0; n < ROUNDS * COUNT; n++) step_pinned(buffers[n % COUNT], NULL, stream);
    for (int n = 0; n < ROUNDS * COUNT; n++) step_on_host(models[n % COUNT]);
    EXPECT(stats().pinned_bytes >= bytes);
    launch(buffers[0], stream);
    step_on_host(models[0]);
    CHECK(vramp_unpin(buffers[0], stream));
    REFUSED(vramp_unpin(buffers[0], stream), INVALID, "pin");
    for (int i = 0; i < COUNT; i++) EXPECT(holds(buffers[i], models[i], bytes, stream));
    EXPECT(stats().bytes_in > 0 && stats().live_bytes == COUNT * bytes && stats().peak_held_bytes <= budget);
}

static void larger_than_the_budget(void) {
    void *large;
    char *model = (char *)malloc(2 * budget);
    for (uint64_t i = 0; i < 2 * budget / 8; i++) ((uint64_t *)model)[i] = i * i;
    CHECK(vramp_alloc(0, 2 * budget, NULL, &large));
    CHECK(vramp_upload((char *)large + 1, model, 2 * budget - 1, NULL));
    EXPECT(holds((char *)large + 1, model, 2 * budget - 1, NULL));
    CHECK(vramp_free(large, NULL));
    free(model);
}

static void files(vramp_stream stream) {
    char path[] = "vramp-library-XXXXXX";
    vramp_file file;
    uint64_t size;
    void *mapped;
    vramp_part parts[] = {{buffers[1], 3, bytes}, {(char *)buffers[2] + 5, bytes + 3, 1001}};
    REFUSED(vramp_file_open("no-such-file", VRAMP_FILE_READ, &file), FILE, "no-such-file");
    EXPECT(close(mkstemp(path)) == 0);
    REFUSED(vramp_file_open(path, 9, &file), INVALID, "access");
    CHECK(vramp_file_open(path, VRAMP_FILE_CREATE, &file));
    step_pinned(buffers[1], models[1], stream);
    CHECK(vramp_file_write(0, file, parts, 2, stream));
    CHECK(vramp_file_close(file));
    REFUSED(vramp_file_close(file), INVALID, "closed already");

    CHECK(vramp_file_open(path, VRAMP_FILE_READ, &file));
    CHECK(vramp_file_size(file, &size));
    EXPECT(size == bytes + 1004);
    parts[0].address = buffers[3];
    parts[1].address = (char *)buffers[4] + 7;
    CHECK(vramp_file_read(0, file, parts, 2, stream));
    memcpy(models[3], models[1], bytes);
    memcpy((char *)models[4] + 7, (char *)models[2] + 5, 1001);
    step_pinned(buffers[3], models[3], stream);
    EXPECT(holds(buffers[3], models[3], bytes, stream) && holds(buffers[4], models[4], bytes, stream));
    parts[1].bytes++;
    REFUSED(vramp_file_read(0, file, parts + 1, 1, stream), FILE, path);
    REFUSED(vramp_file_read(0, file, NULL, 1, stream), INVALID, "parts");
    REFUSED(vramp_file_map(0, file, 4, size, &mapped), FILE, path);

    CHECK(vramp_file_map(0, file, 3, bytes, &mapped));
    CHECK(vramp_file_close(file));
    EXPECT(holds(mapped, models[1], bytes, stream));
    memcpy(models[3], models[1], bytes);
    step_pinned(mapped, models[3], stream);
    for (int i = 5; i < COUNT; i++) EXPECT(holds(buffers[i], models[i], bytes, stream));
    EXPECT(holds(mapped, models[3], bytes, stream));
    CHECK(vramp_free(mapped, stream));
    EXPECT(unlink(path) == 0);
}

// Two buffers lie side by side, and a third takes the first one's place.
static void plans(vramp_stream stream) {
    char path[] = "vramp-plan-XXXXXX";
    unsigned long long size = bytes, second = budget / 4;
    uint64_t total, offset, length;
    vramp_plan plan;
    void *block;
    FILE *file = fdopen(mkstemp(path), "w");
    EXPECT(file);
    fprintf(file, "id,lower,upper,size,alignment,offset\nx,0,2,%llu,1,0\ny,1,3,%llu,1048576,%llu\nz,2,3,8,1,0\n",
            size, size, second);
    EXPECT(fflush(file) == 0);
    CHECK(vramp_plan_open(path, &plan));
    CHECK(vramp_plan_size(plan, &total));
    CHECK(vramp_plan_alloc(0, plan, stream, &block));
    CHECK(vramp_plan_find(plan, "y", &offset, &length));
    EXPECT(total == second + size && offset == second && length == size && (uintptr_t)block % 1048576 == 0);
    REFUSED(vramp_plan_find(plan, "w", &offset, &length), INVALID, "no buffer \"w\"");
    CHECK(vramp_plan_close(plan));
    REFUSED(vramp_plan_close(plan), INVALID, "closed already");

    CHECK(vramp_upload(block, models[0], bytes, stream));
    CHECK(vramp_upload((char *)block + offset, models[1], bytes, stream));
    CHECK(vramp_pin(block));
    launch((char *)block + offset, stream);
    CHECK(vramp_unpin(block, stream));
    step_on_host(models[1]);
    EXPECT(holds(block, models[0], bytes, stream) && holds((char *)block + offset, models[1], bytes, stream));
    CHECK(vramp_free(block, stream));

    EXPECT(fputs("w,1,2,8,1,4\n", file) >= 0 && fclose(file) == 0);
    REFUSED(vramp_plan_open(path, &plan), FILE, "\"x\" and \"w\" overlap");
    EXPECT(unlink(path) == 0);
}

#ifdef __CUDACC__
static void with_the_cuda_runtime(void) {
    cudaStream_t stream, defaults[] = {NULL, cudaStreamLegacy, cudaStreamPerThread};
    cudaGraph_t graph;
    void *buffer;
    int sees;
    for (int n = 0; n < 203; n++) {
        if (n < 3) stream = defaults[n];
        else EXPECT(cudaStreamCreate(&stream) == cudaSuccess);
        CHECK(vramp_alloc(0, bytes, stream, &buffer));
        step_pinned(buffer, NULL, stream);
        CHECK(vramp_free(buffer, stream));
        if (n >= 3) EXPECT(cudaStreamDestroy(stream) == cudaSuccess);
    }
    EXPECT(cudaDeviceSynchronize() == cudaSuccess && cudaStreamCreate(&stream) == cudaSuccess);
    EXPECT(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
    REFUSED(vramp_alloc(0, 1, stream, &buffer), STATE, "capture");
    REFUSED(vramp_alloc(0, 1, NULL, &buffer), STATE, "capture");
    EXPECT(cudaStreamEndCapture(stream, &graph) == cudaSuccess);

    uint64_t before = stats().live_bytes;
    CHECK(vramp_sees_launches(&sees));
    EXPECT(cudaMalloc(&buffer, bytes) == cudaSuccess && stats().live_bytes == before + sees * bytes);
    vramp_file self;
    vramp_part head = {buffer, 1, 3};
    CHECK(vramp_file_open("/proc/self/exe", VRAMP_FILE_READ, &self));
    CHECK(vramp_file_read(0, self, &head, 1, NULL));
    EXPECT(cudaMemcpy(seen, buffer, 3, cudaMemcpyDefault) == cudaSuccess && !memcmp(seen, "ELF", 3));
    EXPECT(cudaFree(buffer) == cudaSuccess);
    if (!sees) return;
    for (int i = 5; i < COUNT; i++) launch(buffers[i], stream), step_on_host(models[i]);
    for (int i = 5; i < COUNT; i++) EXPECT(holds(buffers[i], models[i], bytes, stream));
    CHECK(vramp_alloc(0, bytes, stream, &buffer));
    EXPECT(cudaFree(buffer) == cudaSuccess && stats().live_bytes == before);
}
#endif

static void misuse(void) {
    void *buffer = NULL;
    int status;
    REFUSED(vramp_alloc(0, 0, NULL, &buffer), INVALID, "0 bytes");
    REFUSED(vramp_alloc(0, UINT64_MAX, NULL, &buffer), OUT_OF_MEMORY, "no room");
    REFUSED(vramp_alloc(-1, 1, NULL, &buffer), INVALID, "no device");
    REFUSED(vramp_alloc(0, 1, NULL, NULL), INVALID, "NULL");
    CHECK(vramp_free(buffer, NULL));
    REFUSED(vramp_free(seen, NULL), INVALID, "live buffer");
    REFUSED(vramp_pin((char *)buffers[0] + 1), INVALID, "live buffer");
    REFUSED(vramp_upload(buffers[0], seen, bytes + 1, NULL), INVALID, "one live buffer");
    REFUSED(vramp_download(NULL, buffers[0], 1, NULL), INVALID, "NULL");
    REFUSED(vramp_stream_destroy(0, NULL), INVALID, "stream");
    EXPECT(vramp_set_budget(0, 1) != VRAMP_OK);
    if (fork() == 0) _exit(vramp_alloc(0, 1, NULL, &buffer));
    EXPECT(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == VRAMP_ERROR_STATE);
}

static void statistics(void) {
    struct { vramp_stats known; uint64_t later; } larger;
    uint64_t smaller[2] = {0, 7};
    const char *json;
    larger.later = 7;
    CHECK(vramp_get_stats(VRAMP_ALL_DEVICES, &larger.known, sizeof larger));
    CHECK(vramp_get_stats(0, (vramp_stats *)(void *)smaller, sizeof *smaller));
    EXPECT(larger.known.budget_bytes == budget && larger.later == 0 && smaller[0] == budget && smaller[1] == 7);
    CHECK(vramp_get_stats_json(VRAMP_ALL_DEVICES, &json));
    EXPECT(strstr(json, "\"peak_live_bytes\""));
}

static void giving_back(vramp_stream stream) {
    uint64_t now;
    CHECK(vramp_stream_synchronize(0, stream));
    CHECK(vramp_set_budget(0, budget / 2));
    CHECK(vramp_get_budget(0, &now));
    for (int i = 5; i < COUNT; i++) EXPECT(holds(buffers[i], models[i], bytes, stream));
    EXPECT(now == budget / 2 && stats().held_bytes <= now);
    CHECK(vramp_set_budget(0, budget));
    for (int i = 5; i < COUNT; i++) EXPECT(holds(buffers[i], models[i], bytes, stream));
    EXPECT(stats().held_bytes > budget / 2);

    for (int i = 0; i < COUNT; i++) CHECK(vramp_free(buffers[i], stream));
    REFUSED(vramp_free(buffers[0], stream), INVALID, "freed already");
    CHECK(vramp_set_release_threshold(0, budget / 4));
    CHECK(vramp_stream_synchronize(0, stream));
    EXPECT(stats().held_bytes <= budget / 4);
    CHECK(vramp_trim(0, 0));
    EXPECT(stats().held_bytes == 0 && stats().live_bytes == 0);
}

int main(void) {
    vramp_stream stream;
    set_up();
    CHECK(vramp_stream_create(0, &stream));
    paging(stream);
    larger_than_the_budget();
    files(stream);
    plans(stream);
#ifdef __CUDACC__
    with_the_cuda_runtime();
#endif
    misuse();
    statistics();
    giving_back(stream);
    CHECK(vramp_stream_destroy(0, stream));
    puts("passed");
    return 0;
}
