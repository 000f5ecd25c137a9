/* The library beside the driver: the program's own streams, threads, kernels and allocations. */
#include "support.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <vramp.h>

#define OK(call) ((call) == VRAMP_OK ? (void)0 : FAIL("%s: %s", #call, vramp_last_error()))

static vramp_stats stats(void) {
    /* Under the preload, this is not the function that the program is linked to. */
    __typeof__(vramp_get_stats) *get = dlsym(dlopen("libvramp.so.0", RTLD_NOW), "vramp_get_stats");
    vramp_stats now;
    EXPECT(get(0, NULL, 8) == VRAMP_ERROR_INVALID && strstr(vramp_last_error(), "`stats` is NULL"));
    OK(get(0, &now, sizeof now));
    return now;
}

static Buffer pinned_buffer(size_t len, Handle stream) {
    void *at;
    OK(vramp_alloc(0, len, stream, &at));
    OK(vramp_stream_synchronize(0, stream));
    OK(vramp_pin(at));
    return adopt((Addr)at, len);
}

static void *without_a_context(void *unused) {
    for (size_t handle = 0; handle <= 2; handle++) {
        void *at;
        Handle current;
        size_t back = 0;
        OK(vramp_alloc(0, 8, (Handle)handle, &at));
        OK(vramp_upload(at, &handle, 8, (Handle)handle));
        OK(vramp_download(&back, at, 8, (Handle)handle));
        OK(vramp_free(at, (Handle)handle));
        CHECK(cu.CtxGetCurrent(&current));
        EXPECT(back == handle && !current);
    }
    return unused;
}

/* While a kernel waits, its buffer is unpinned or freed, and all other memory is turned over. */
static void work_outlasts_the_pin(int is_freed) {
    Handle stream = new_stream();
    Buffer busy = pinned_buffer(3 * MIB, stream);
    int *gate = pinned(sizeof *gate);
    vramp_stream other;
    void *at, *zeros = calloc(BUDGET, 1);
    *gate = 0;
    mix_when_open(busy, gate, stream);
    OK(is_freed ? vramp_free((void *)busy.at, stream) : vramp_unpin((void *)busy.at, stream));
    OK(vramp_stream_create(0, &other));
    OK(vramp_alloc(0, BUDGET, other, &at));
    OK(vramp_upload(at, zeros, BUDGET, other));
    open_gate(gate);
    CHECK(cu.StreamSynchronize(stream));
    for (size_t offset = 0; offset < BUDGET; offset += MIB) {
        OK(vramp_download(zeros, (char *)at + offset, MIB, other));
        EXPECT(!memcmp(zeros, (char *)zeros + MIB, MIB));
    }
    if (!is_freed) {
        OK(vramp_pin((void *)busy.at));
        VERIFY(busy);
        OK(vramp_free((void *)busy.at, stream));
    }
    OK(vramp_free(at, other));
    OK(vramp_stream_destroy(0, other));
}

static size_t memory_after_streams(int count) {
    while (count--) {
        Handle stream = new_stream();
        void *at;
        OK(vramp_alloc(0, 512, stream, &at));
        OK(vramp_free(at, stream));
        CHECK(cu.StreamSynchronize(stream));
        CHECK(cu.StreamDestroy(stream));
    }
    return mallinfo2().uordblks;
}

static void captures_are_refused(void) {
    Handle stream = new_stream(), graph;
    void *at;
    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    EXPECT(vramp_alloc(0, 1, stream, &at) == VRAMP_ERROR_STATE && strstr(vramp_last_error(), "capture"));
    CHECK(cu.StreamEndCapture(stream, &graph));
}

static void one_runtime(int is_shared) {
    uint64_t before = stats().live_bytes;
    Buffer theirs = new_buffer(3 * MIB);
    EXPECT(stats().live_bytes == before + is_shared * theirs.len);
    if (is_shared) evict();

    vramp_file self;
    OK(vramp_file_open("/proc/self/exe", VRAMP_FILE_READ, &self));
    OK(vramp_file_read(0, self, &(vramp_part){(char *)theirs.at + 9, 1, 3}, 1, NULL));
    memcpy(theirs.model + 9, "ELF", 3);
    VERIFY(theirs);
    if (!is_shared) return;

    Buffer ours = pinned_buffer(3 * MIB, NULL);
    OK(vramp_unpin((void *)ours.at, NULL));
    evict();
    mix(ours, theirs, NULL);
    VERIFY(ours);
    CHECK(cu.MemFree(ours.at));
    OK(vramp_free((void *)theirs.at, NULL));
    EXPECT(stats().live_bytes == before + BUDGET);
}

void run(void) {
    int sees;
    pthread_t thread;
    OK(vramp_sees_launches(&sees));
    EXPECT(sees == !!getenv("VRAMP_MARKER"));
    OK(vramp_configure("vram", sees ? "1GiB" : "16MiB"));
    EXPECT(stats().budget_bytes == BUDGET);

    EXPECT(!pthread_create(&thread, NULL, without_a_context, NULL) && !pthread_join(thread, NULL));
    work_outlasts_the_pin(0);
    work_outlasts_the_pin(1);
    size_t settled = memory_after_streams(200);
    EXPECT(memory_after_streams(600) < settled + 100000);
    captures_are_refused();
    one_runtime(sees);
}
