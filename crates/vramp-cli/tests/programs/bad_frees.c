/* Double and foreign frees are errors, and harm no live buffer. */
#include "support.h"

void run(void) {
    Handle stream = new_stream();
    Buffer kept = new_buffer(3 * MIB);
    evict();

    const size_t sizes[] = {256, 3 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        Addr at;
        CHECK(cu.MemAlloc(&at, sizes[i]));
        CHECK(cu.MemFree(at));
        EXPECT_STATUS(cu.MemFree(at), INVALID_VALUE);
        CHECK(cu.MemAllocAsync(&at, sizes[i], stream));
        CHECK(cu.MemFreeAsync(at, stream));
        EXPECT_STATUS(cu.MemFreeAsync(at, stream), INVALID_VALUE);
        EXPECT_STATUS(cu.MemFree(at), INVALID_VALUE);
    }

    const Addr foreign[] = {kept.at + 512, (Addr)kept.model, (Addr)&stream, 8};
    for (size_t i = 0; i < COUNT(foreign); i++) {
        EXPECT_STATUS(cu.MemFree(foreign[i]), INVALID_VALUE);
        EXPECT_STATUS(cu.MemFreeAsync(foreign[i], stream), INVALID_VALUE);
    }
    CHECK(cu.MemFree(0));
    VERIFY(new_buffer(3 * MIB));
    VERIFY(kept);
}
