/* Every way to allocate gives aligned memory that keeps its bytes, and freed memory is not handed
 * out while work still uses it. */
#include "support.h"

static void every_entry_point(Handle stream) {
    const size_t sizes[] = {1, 1000, 3 * MIB + 8, BUDGET + MIB};
    Handle pool;
    CHECK(cu.MemPoolCreate(&pool, &(PoolProps){.type = PINNED, .location = {ON_DEVICE, 0}}));
    for (size_t s = 0; s < COUNT(sizes); s++) {
        size_t len = sizes[s], rows = len / 1000 + 1, pitch;
        Addr at[4];
        CHECK(cu.MemAlloc(&at[0], len));
        CHECK(cu.MemAllocPitch(&at[1], &pitch, 1000, rows, 4));
        CHECK(cu.MemAllocAsync(&at[2], len, stream));
        CHECK(cu.MemAllocFromPoolAsync(&at[3], len, pool, stream));
        CHECK(cu.StreamSynchronize(stream));
        EXPECT(pitch >= 1000 && pitch % 32 == 0);

        Buffer buffers[COUNT(at)];
        for (size_t i = 0; i < COUNT(at); i++) {
            EXPECT(at[i] && at[i] % 256 == 0);
            buffers[i] = adopt(at[i], i == 1 ? pitch * rows : len);
        }
        evict();
        for (size_t i = 0; i < COUNT(at); i++) VERIFY(buffers[i]);

        /* Either call frees either kind of block. */
        for (size_t i = 0; i < COUNT(at); i++) {
            CHECK((i + s) % 2 ? cu.MemFreeAsync(at[i], stream) : cu.MemFree(at[i]));
            free(buffers[i].model);
        }
    }
    CHECK(cu.StreamSynchronize(stream));
    CHECK(cu.MemPoolDestroy(pool));
}

static void reuse_waits_for_the_free(Handle stream) {
    Addr first, second;
    Handle other = new_stream();
    Buffer result = new_buffer(2 * MIB);
    int *gate = pinned(sizeof *gate);
    CHECK(cu.MemAllocAsync(&first, result.len, stream));
    CHECK(cu.StreamSynchronize(stream));
    Buffer doomed = adopt(first, result.len);

    mix_when_open(result, gate, stream);
    mix(result, doomed, stream);
    CHECK(cu.MemFreeAsync(first, stream));
    CHECK(cu.MemAllocAsync(&second, result.len, other));
    CHECK(cu.MemsetD8Async(second, 0xee, result.len, other));
    CHECK(cu.StreamSynchronize(other));
    open_gate(gate);
    CHECK(cu.StreamSynchronize(stream));
    VERIFY(result);
}

void run(void) {
    Handle stream = new_stream();
    every_entry_point(stream);
    reuse_waits_for_the_free(stream);

    Addr at;
    EXPECT_STATUS(cu.MemAlloc(&at, 0), INVALID_VALUE);
    EXPECT_STATUS(cu.MemAlloc(&at, (size_t)1 << 60), OUT_OF_MEMORY);
    EXPECT_STATUS(cu.MemAllocAsync(&at, SIZE_MAX, stream), OUT_OF_MEMORY);
}
