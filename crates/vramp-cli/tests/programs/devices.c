/* Programs on several devices, or on one that is not the first. */
#include "devices.h"

#include <pthread.h>

enum { POINTER_CONTEXT = 1, POINTER_ID = 7, POINTER_DEVICE = 9, POOL_USED = 7, READ_WRITE = 3 };

static int is_active(int device) {
    unsigned flags;
    int active;
    CHECK(DRIVER3("cuDevicePrimaryCtxGetState", device, &flags, &active));
    return active;
}

static uint64_t attribute(Buffer buffer, int which) {
    uint64_t value = 0;
    CHECK(cu.PointerGetAttribute(&value, which, buffer.at));
    return value;
}

static Handle default_pool(int device) {
    Handle pool;
    CHECK(cu.DeviceGetDefaultMemPool(&pool, device));
    return pool;
}

static void *work_on(void *primary) {
    use(primary);
    Buffer buffers[] = {new_buffer(7 * MIB), pooled_buffer(7 * MIB), new_buffer(7 * MIB), new_buffer(7 * MIB)};
    Handle stream = new_stream();
    for (size_t i = 0; i < 10; i++) mix(buffers[i % 4], buffers[(i + 1) % 4], stream);
    CHECK(cu.StreamSynchronize(stream));
    for (size_t i = 0; i < 4; i++) VERIFY(buffers[i]);
    return NULL;
}

static void each_device_pages_by_itself(void) {
    pthread_t other;
    EXPECT(!pthread_create(&other, NULL, work_on, retain(1)));
    work_on(context);
    EXPECT(!pthread_join(other, NULL));
}

/* Asking about a device, or opening its pool to another, is not using it. */
static void only_the_last_device_is_used(void) {
    size_t total;
    Access access = {{ON_DEVICE, 2}, READ_WRITE};
    Handle library;
    CHECK(cu.DevicePrimaryCtxRelease(0));
    CHECK(cu.LibraryLoadData(&library, "any image", NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cu.LibraryGetKernel(&mix_kernel, library, "mix"));
    work_on(retain(2));
    CHECK(cu.DeviceTotalMem(&total, 1));
    CHECK(DRIVER3("cuMemPoolSetAccess", default_pool(1), &access, (size_t)1));
    EXPECT(!is_active(0) && !is_active(1));
}

static void one_device_is_visible(void) {
    int count;
    CHECK(DRIVER1("cuDeviceGetCount", &count));
    EXPECT(count == 1);
    work_on(context);
}

static void queries_tell_devices_apart(void) {
    Handle contexts[] = {context, retain(1)};
    size_t before[2], after[2], total, used;
    for (int i = 0; i < 2; i++) {
        use(contexts[i]);
        CHECK(cu.MemGetInfo(&before[i], &total));
    }
    Buffer second = new_buffer(6 * MIB);
    for (int i = 1; i >= 0; i--) {
        use(contexts[i]);
        CHECK(cu.MemGetInfo(&after[i], &total));
    }
    EXPECT(after[0] == before[0] && after[1] == before[1] - 6 * MIB);

    Buffer first = new_buffer(MIB);
    EXPECT(attribute(first, POINTER_DEVICE) == 0 && attribute(second, POINTER_DEVICE) == 1);
    EXPECT(attribute(second, POINTER_CONTEXT) == (uint64_t)contexts[1]);
    EXPECT(attribute(first, POINTER_ID) != attribute(second, POINTER_ID));

    /* The pool decides where memory is, not the stream. */
    Buffer pooled = {0};
    CHECK(cu.MemAllocFromPoolAsync(&pooled.at, 3 * MIB, default_pool(1), 0));
    EXPECT(attribute(pooled, POINTER_DEVICE) == 1);
    for (int i = 0; i < 2; i++) {
        CHECK(cu.MemPoolGetAttribute(default_pool(i), POOL_USED, &used));
        EXPECT(used == i * 3 * MIB);
    }
    CHECK(cu.MemFreeAsync(pooled.at, 0));
}

/* A kernel of device 0 mixes a buffer of device 1, which tries to evict it meanwhile. */
static void mix_across(Buffer remote, Handle peer) {
    int *gate = pinned(sizeof *gate);
    use(context);
    Buffer local = new_buffer(remote.len), idle = new_buffer(3 * MIB);
    Handle stream = new_stream();
    mix_when_open(idle, gate, stream);
    mix(remote, local, stream);
    use(peer);
    churn();
    open_gate(gate);
    CHECK(cu.StreamSynchronize(stream));
    churn();
    use(context);
    mix(local, remote, 0);
    VERIFY(local);
    use(peer);
    VERIFY(remote);
}

static void peer_access_covers_present_buffers(void) {
    Handle peer = retain(1);
    use(peer);
    Buffer remote = new_buffer(5 * MIB);
    use(context);
    CHECK(DRIVER2("cuCtxEnablePeerAccess", peer, 0u));
    mix_across(remote, peer);
}

static void pool_access_covers_future_buffers(void) {
    Access access = {{ON_DEVICE, 0}, READ_WRITE};
    CHECK(DRIVER3("cuMemPoolSetAccess", default_pool(1), &access, (size_t)1));
    Handle peer = retain(1);
    use(peer);
    mix_across(pooled_buffer(5 * MIB), peer);
}

static void a_kernel_lacks_access(void) {
    use(retain(1));
    Buffer remote = new_buffer(MIB);
    use(context);
    mix(remote, remote, 0);
}

static void copies_between_devices(void) {
    int (*peer_copy)(Addr, Handle, Addr, Handle, size_t, Handle) = driver_symbol("cuMemcpyPeerAsync");
    Handle peer = retain(1), stream = new_stream();
    size_t len = BUDGET + 2 * MIB;
    Buffer from = new_buffer(len);
    use(peer);
    Buffer to = new_buffer(len);
    for (int way = 0; way < 4; way++) {
        use(context);
        mix(from, from, 0);
        CHECK(cu.CtxSynchronize());
        CHECK(way == 0   ? peer_copy(to.at, peer, from.at, context, len, stream)
              : way == 1 ? cu.MemcpyAsync(to.at, from.at, len, stream)
              : way == 2 ? cu.MemcpyDtoD(to.at, from.at, len)
                         : cu.Memcpy(to.at, from.at, len));
        memcpy(to.model, from.model, len);
        CHECK(cu.CtxSynchronize());
        use(peer);
        VERIFY(to);
    }
}

static void copies_from_the_wrong_device(void) {
    Handle peer = retain(1);
    use(peer);
    Buffer remote = new_buffer(5 * MIB);
    churn();
    use(context);
    VERIFY(remote);
    remote = adopt(remote.at, remote.len);
    use(peer);
    VERIFY(remote);
}

static size_t fill(Buffer *buffers, size_t most) {
    size_t count = 0;
    for (Addr at; count < most && cu.MemAlloc(&at, 4 * MIB) == SUCCESS; count++) buffers[count] = adopt(at, 4 * MIB);
    for (size_t i = 0; i < count; i++) VERIFY(buffers[i]);
    return count;
}

/* With a cap of two budgets. Either device can have it all, but not both at once. */
static void the_host_cap_is_shared(void) {
    Handle contexts[] = {context, retain(1)};
    Buffer buffers[32], others[32];
    for (int turn = 0; turn < 3; turn++) {
        use(contexts[turn % 2]);
        size_t count = fill(buffers, COUNT(buffers));
        EXPECT(count * 4 * MIB > BUDGET * 5 / 2 && count * 4 * MIB <= 3 * BUDGET);
        use(contexts[1 - turn % 2]);
        size_t other_count = fill(others, COUNT(others));
        EXPECT(other_count >= 3 && (count + other_count) * 4 * MIB <= 4 * BUDGET);
        while (other_count) free_buffer(others[--other_count]);
        while (count) free_buffer(buffers[--count]);
    }
}

static void a_reset_spares_other_devices(void) {
    int *gate = pinned(sizeof *gate);
    Buffer busy = new_buffer(5 * MIB);
    Handle peer = retain(1), stream = new_stream();
    mix_when_open(busy, gate, stream);
    use(peer);
    Buffer lost = new_buffer(5 * MIB);
    CHECK(cu.DevicePrimaryCtxReset(1));
    use(retain(1));
    EXPECT_STATUS(cu.MemFree(lost.at), INVALID_VALUE);
    work_on(peer);
    use(context);
    open_gate(gate);
    CHECK(cu.StreamSynchronize(stream));
    evict();
    VERIFY(busy);
}

/* Ends contexts in turn. Together their buffers would not fit. */
static void contexts_take_their_buffers_along(void) {
    Buffer kept = new_buffer(3 * MIB);
    for (int turn = 0; turn < 4; turn++) {
        Handle created;
        CHECK(DRIVER3("cuCtxCreate_v2", &created, 0u, 0));
        Buffer lost = new_buffer(BUDGET + 2 * MIB), pooled = pooled_buffer(3 * MIB);
        EXPECT(attribute(lost, POINTER_CONTEXT) == (uint64_t)created);
        mix(lost, pooled, new_stream());
        CHECK(DRIVER1(turn % 2 ? "cuCtxDetach" : "cuCtxDestroy_v2", created));
        EXPECT_STATUS(cu.MemFree(lost.at), INVALID_VALUE);
        VERIFY(pooled);
        free_buffer(pooled);
    }
    VERIFY(kept);
}

/* A created context is busy meanwhile, and must not be taken for finished. */
static void the_last_release_frees_buffers(void) {
    Handle created;
    Buffer lost = new_buffer(BUDGET + 2 * MIB), pooled = pooled_buffer(3 * MIB);
    retain(0);
    CHECK(cu.DevicePrimaryCtxRelease(0));
    VERIFY(lost);

    CHECK(DRIVER3("cuCtxCreate_v2", &created, 0u, 0));
    int *gate = pinned(sizeof *gate);
    Buffer busy = new_buffer(5 * MIB);
    Handle stream = new_stream();
    mix_when_open(busy, gate, stream);
    CHECK(cu.DevicePrimaryCtxRelease(0));
    EXPECT_STATUS(cu.MemFree(lost.at), INVALID_VALUE);
    open_device();
    evict();
    open_gate(gate);
    VERIFY(pooled);
    use(created);
    CHECK(cu.StreamSynchronize(stream));
    VERIFY(busy);
}

void run(void) {
    const Case cases[] = {
        CASE(each_device_pages_by_itself),        CASE(only_the_last_device_is_used),
        CASE(one_device_is_visible),              CASE(queries_tell_devices_apart),
        CASE(peer_access_covers_present_buffers), CASE(pool_access_covers_future_buffers),
        CASE(a_kernel_lacks_access),              CASE(copies_between_devices),
        CASE(copies_from_the_wrong_device),       CASE(the_host_cap_is_shared),
        CASE(a_reset_spares_other_devices),       CASE(contexts_take_their_buffers_along),
        CASE(the_last_release_frees_buffers),
    };
    run_case(cases, COUNT(cases));
}
