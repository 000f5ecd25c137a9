/* A launch that names more than the budget still runs, and its buffers page normally afterwards. */
#include "support.h"

void run(void) {
    Buffer large = new_buffer(BUDGET + 3 * MIB), a = new_buffer(BUDGET * 3 / 4), b = new_buffer(BUDGET * 3 / 4);
    for (int round = 0; round < 2; round++) {
        mix(large, large, 0);
        mix(a, b, 0);
        mix(b, b, 0);
        mix(large, a, 0);
    }
    CHECK(cu.StreamSynchronize(0));
    evict();
    VERIFY(large);
    VERIFY(a);
    VERIFY(b);
}
