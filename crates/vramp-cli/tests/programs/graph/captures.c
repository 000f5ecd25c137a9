/* Other threads page while a global capture is open, and captures end in unusual ways. */
#include "graph.h"

#include <pthread.h>
#include <unistd.h>

#define LEN (BUDGET / 8)

static Buffer a, left, right;
static Handle other;

static void *page_meanwhile(void *unused) {
    CHECK(cu.CtxSetCurrent(context));
    for (int round = 0; round < 2; round++) mix(left, left, other), mix(right, right, other);
    return unused;
}

static void set_late(void *flag) {
    usleep(50000);
    open_gate(flag);
}

/* With no capture open, a free waits for the device. */
static void expect_a_free_to_wait(Buffer spare, Handle stream) {
    int has_run = 0;
    CHECK(cu.LaunchHostFunc(stream, set_late, &has_run));
    free_buffer(spare);
    EXPECT(__atomic_load_n(&has_run, __ATOMIC_ACQUIRE));
}

void run(void) {
    Handle stream = new_stream(), graph;
    pthread_t thread;
    other = new_stream();
    a = new_buffer(LEN), left = new_buffer(BUDGET * 3 / 4), right = new_buffer(BUDGET * 3 / 4);

    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    mix(a, a, stream);
    EXPECT(!pthread_create(&thread, NULL, page_meanwhile, NULL) && !pthread_join(thread, NULL));
    CHECK(cu.StreamEndCapture(stream, &graph));
    Handle executable = instantiate(graph);
    play(executable);

    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    EXPECT_STATUS(cu.GraphLaunch(executable, stream), CAPTURE_UNSUPPORTED);
    EXPECT_STATUS(cu.StreamEndCapture(stream, &graph), CAPTURE_INVALIDATED);

    Buffer spare = new_buffer(LEN);
    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    CHECK(cu.StreamDestroy(stream));
    expect_a_free_to_wait(spare, other);
    VERIFY(a);
    VERIFY(left);
    VERIFY(right);

    CHECK(cu.StreamBeginCapture(other, CAPTURE_GLOBAL));
    CHECK(cu.DevicePrimaryCtxReset(0));
    open_device();
    expect_a_free_to_wait(new_buffer(LEN), new_stream());
}
