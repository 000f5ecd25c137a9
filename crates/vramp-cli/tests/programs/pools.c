/* Each pool's figures stay true while its buffers page: they are PyTorch's memory statistics. */
#include "support.h"

enum { THRESHOLD = 4, RESERVED = 5, RESERVED_PEAK = 6, USED = 7, USED_PEAK = 8 };

static uint64_t figure(Handle pool, int which) {
    uint64_t value = -1;
    CHECK(cu.MemPoolGetAttribute(pool, which, &value));
    return value;
}

static int has_figures(Handle pool, uint64_t used, uint64_t peak) {
    uint64_t reserved = figure(pool, RESERVED), reserved_peak = figure(pool, RESERVED_PEAK);
    int covered = reserved >= used && reserved_peak >= peak && reserved_peak >= reserved;
    return covered && figure(pool, USED) == used && figure(pool, USED_PEAK) == peak;
}

void run(void) {
    Handle standard, own;
    CHECK(cu.DeviceGetDefaultMemPool(&standard, 0));
    CHECK(cu.MemPoolCreate(&own, &(PoolProps){.type = PINNED, .location = {ON_DEVICE, 0}}));
    CHECK(cu.MemPoolSetAttribute(standard, THRESHOLD, &(uint64_t){UINT64_MAX}));
    EXPECT(figure(standard, THRESHOLD) == UINT64_MAX);

    Addr large, kept, apart;
    CHECK(cu.MemAllocAsync(&large, 2 * BUDGET, 0));
    CHECK(cu.MemAllocAsync(&kept, 4 * MIB, 0));
    CHECK(cu.MemAllocFromPoolAsync(&apart, 6 * MIB, own, 0));
    Buffer buffer = adopt(kept, 4 * MIB);
    evict();
    EXPECT(has_figures(standard, 2 * BUDGET + 4 * MIB, 2 * BUDGET + 4 * MIB));
    EXPECT(has_figures(own, 6 * MIB, 6 * MIB));

    CHECK(cu.MemFreeAsync(large, 0));
    CHECK(cu.StreamSynchronize(0));
    CHECK(cu.MemPoolTrimTo(standard, 0));
    EXPECT(has_figures(standard, 4 * MIB, 2 * BUDGET + 4 * MIB));
    EXPECT(figure(standard, RESERVED) < 2 * BUDGET);

    /* PyTorch resets a peak, and then reads it as the larger of it and the current figure. */
    CHECK(cu.MemPoolSetAttribute(standard, USED_PEAK, &(uint64_t){0}));
    CHECK(cu.MemPoolSetAttribute(standard, RESERVED_PEAK, &(uint64_t){0}));
    EXPECT(figure(standard, USED_PEAK) <= 4 * MIB && figure(standard, RESERVED_PEAK) < 2 * BUDGET);
    CHECK(cu.MemAllocAsync(&large, 2 * MIB, 0));
    CHECK(cu.MemFreeAsync(large, 0));
    CHECK(cu.MemFreeAsync(apart, 0));
    CHECK(cu.StreamSynchronize(0));
    EXPECT(has_figures(standard, 4 * MIB, 6 * MIB));
    EXPECT(has_figures(own, 0, 6 * MIB));
    CHECK(cu.MemPoolDestroy(own));
    VERIFY(buffer);
}
