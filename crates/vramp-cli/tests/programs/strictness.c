/* The stand-in refuses what the driver refuses. The other programs prove little unless it does. */
#include "support.h"

#include <pthread.h>

static void *query(void *event) {
    Addr at;
    EXPECT_STATUS(cu.MemAlloc(&at, 1), INVALID_CONTEXT);
    EXPECT_STATUS(cu.EventQuery(event), CAPTURE_UNSUPPORTED);
    return NULL;
}

static void captures(void) {
    int (*exchange_mode)(int *) = driver_symbol("cuThreadExchangeStreamCaptureMode");
    Handle stream = new_stream(), outside = new_event(), inside = new_event(), graph;
    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    int mode = 2;
    CHECK(exchange_mode(&mode));
    CHECK(cu.EventQuery(outside));
    CHECK(exchange_mode(&mode));
    CHECK(cu.EventRecord(inside, stream));
    CHECK(cu.StreamEndCapture(stream, &graph));
    EXPECT_STATUS(cu.EventQuery(inside), CAPTURED_EVENT);

    pthread_t thread;
    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    EXPECT(!pthread_create(&thread, NULL, query, outside) && !pthread_join(thread, NULL));
    EXPECT_STATUS(cu.StreamEndCapture(stream, &graph), CAPTURE_INVALIDATED);
}

static void mappings(void) {
    const size_t unit = 2 * MIB;
    FrameProps props = {.type = PINNED, .location = {ON_DEVICE, 0}};
    unsigned long long frame;
    size_t before, after, total;
    Addr at;
    CHECK(cu.MemGetInfo(&before, &total));
    CHECK(cu.MemAddressReserve(&at, 3 * unit, 0, 0, 0));
    CHECK(cu.MemCreate(&frame, unit, &props, 0));
    CHECK(cu.MemMap(at, unit, 0, frame, 0));
    CHECK(cu.MemMap(at + unit, unit, 0, frame, 0));
    EXPECT_STATUS(cu.MemMap(at, unit, 0, frame, 0), INVALID_VALUE);
    CHECK(cu.MemRelease(frame));

    EXPECT_STATUS(cu.MemsetD8(at, 0, 1), INVALID_VALUE);
    CHECK(cu.MemSetAccess(at, 2 * unit, &(Access){props.location, 3}, 1));
    EXPECT_STATUS(cu.MemsetD8(at, 0, 2 * unit + 1), INVALID_VALUE);
    Buffer alias = adopt(at, unit);
    alias.at += unit;
    VERIFY(alias);

    EXPECT_STATUS(cu.MemUnmap(at, 3 * unit), INVALID_VALUE);
    EXPECT_STATUS(cu.MemAddressFree(at, 3 * unit), INVALID_VALUE);
    CHECK(cu.MemUnmap(at, 2 * unit));
    CHECK(cu.MemAddressFree(at, 3 * unit));
    CHECK(cu.MemGetInfo(&after, &total));
    EXPECT(after == before);
}

static void layouts(void) {
    int (*of_function)(Handle, size_t, size_t *, size_t *) = driver_symbol("cuFuncGetParamInfo");
    int (*of_kernel)(Handle, size_t, size_t *, size_t *) = driver_symbol("cuKernelGetParamInfo");
    Handle library, kernel;
    size_t offset, size;
    CHECK(cu.LibraryLoadData(&library, "any image", NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cu.LibraryGetKernel(&kernel, library, "vramp_hash"));
    EXPECT_STATUS(of_function(kernel, 0, &offset, &size), INVALID_HANDLE);
    CHECK(of_kernel(kernel, 5, &offset, &size));
    EXPECT(offset == 40 && size == 8);
    EXPECT_STATUS(of_function(mix_kernel, 3, &offset, &size), INVALID_VALUE);
}

void run(void) {
    captures();
    mappings();
    layouts();
    CHECK(cu.DevicePrimaryCtxRelease(0));
    EXPECT_STATUS(cu.CtxSynchronize(), CONTEXT_IS_DESTROYED);
}
