/* Works on twice the budget on stream 0, which must mean what the route says it means. */
#include "support.h"

void run(void) {
    Buffer ring[8];
    for (size_t i = 0; i < COUNT(ring); i++) ring[i] = new_buffer(BUDGET / 4 + 264 * i);
    for (size_t i = 0; i < COUNT(ring); i++) mix(ring[i], ring[(i + 3) % COUNT(ring)], 0);
    CHECK(cu.CtxSynchronize13(context));

    /* The legacy stream waits for a blocking stream, and a thread's own stream does not. */
    Handle blocking;
    int *gate = pinned(sizeof *gate);
    CHECK(cu.StreamCreate(&blocking, STREAM_BLOCKING));
    mix_when_open(ring[0], gate, blocking);
    if (per_thread_streams) {
        mix(ring[1], ring[1], 0);
        VERIFY(ring[1]);
    } else {
        mix(ring[1], ring[0], 0);
        EXPECT_STATUS(cu.StreamQuery(0), NOT_READY);
    }
    open_gate(gate);
    CHECK(cu.CtxSynchronize());
    for (size_t i = 0; i < COUNT(ring); i++) VERIFY(ring[i]);
}
