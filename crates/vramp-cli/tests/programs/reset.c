/* A device reset frees the context's buffers and spares a pool's, evicted or not. The program goes
 * on, resets again and exits. */
#include "support.h"

void run(void) {
    Addr at;
    CHECK(cu.MemAllocAsync(&at, BUDGET + 2 * MIB, 0));
    Buffer survivor = adopt(at, BUDGET + 2 * MIB), lost = new_buffer(4 * MIB);
    mix(survivor, lost, new_stream());
    CHECK(cu.CtxSynchronize());
    CHECK(cu.DevicePrimaryCtxReset(0));

    open_device();
    EXPECT_STATUS(cu.MemFree(lost.at), INVALID_VALUE);
    Buffer fresh = new_buffer(4 * MIB);
    evict();
    mix(fresh, survivor, 0);
    VERIFY(survivor);
    VERIFY(fresh);
    CHECK(cu.DevicePrimaryCtxReset(0));
}
