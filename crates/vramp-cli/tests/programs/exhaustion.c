/* When every tier is full, allocation fails with the driver's code. What was granted still works,
 * and the program frees some of it and goes on. There must be room for 1.5 to 4 budgets in all. */
#include "support.h"

#define LEN (4 * MIB)

void run(void) {
    Buffer buffers[4 * BUDGET / LEN + 1];
    size_t count = 0;
    Addr at;
    int status;
    while ((status = cu.MemAlloc(&at, LEN)) == SUCCESS) {
        EXPECT(count < COUNT(buffers));
        buffers[count++] = adopt(at, LEN);
    }
    EXPECT_STATUS(status, OUT_OF_MEMORY);
    EXPECT_STATUS(cu.MemAllocAsync(&at, LEN, 0), OUT_OF_MEMORY);
    EXPECT(count * LEN >= BUDGET * 3 / 2);
    size_t free_bytes, total;
    CHECK(cu.DeviceTotalMem(&total, 0));
    EXPECT(total >= count * LEN);
    CHECK(cu.MemGetInfo(&free_bytes, &total));
    EXPECT(total >= count * LEN + free_bytes);
    for (size_t i = 0; i < count; i++) mix(buffers[i], buffers[(i + 1) % count], 0);

    free_buffer(buffers[0]);
    free_buffer(buffers[count - 1]);
    buffers[0] = new_buffer(LEN);
    buffers[count - 1] = new_buffer(LEN);
    for (size_t i = 0; i < count; i++) VERIFY(buffers[i]);
}
