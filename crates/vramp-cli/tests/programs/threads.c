/* Eight threads pass buffers round a ring of streams, ordered by events alone, while they allocate
 * and free. Half of them use their own default stream. */
#include "support.h"

#include <pthread.h>

#define THREADS 8
#define ROUNDS 6
#define LEN (3 * MIB + 512)
#define OWN_STREAM ((Handle)2)

static Buffer buffers[THREADS];
static Handle last_use[THREADS];
static pthread_barrier_t round_ends;

static void *work(void *argument) {
    size_t id = (size_t)argument;
    CHECK(cu.CtxSetCurrent(context));
    Handle stream = id % 2 ? OWN_STREAM : new_stream();
    Buffer scratch = {0, LEN / 2, malloc(LEN / 2)};
    EXPECT(scratch.model);
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t turn = (id + round) % THREADS;
        uint8_t value = id * ROUNDS + round;
        CHECK(cu.MemAllocAsync(&scratch.at, scratch.len, stream));
        CHECK(cu.MemsetD8Async(scratch.at, value, scratch.len, stream));
        memset(scratch.model, value, scratch.len);
        CHECK(cu.StreamWaitEvent(stream, last_use[turn], 0));
        mix(buffers[turn], scratch, stream);
        mix(buffers[turn], buffers[turn], stream);
        CHECK(cu.EventRecord(last_use[turn], stream));
        CHECK(cu.MemFreeAsync(scratch.at, stream));
        pthread_barrier_wait(&round_ends);
    }
    /* The stream, or its thread, goes away with work still queued. */
    if (stream != OWN_STREAM) CHECK(cu.StreamDestroy(stream));
    return NULL;
}

static void *free_without_context(void *at) {
    Handle current;
    CHECK(cu.MemFree((Addr)at));
    CHECK(cu.CtxGetCurrent(&current));
    EXPECT(!current);
    return NULL;
}

void run(void) {
    pthread_t threads[THREADS];
    EXPECT(!pthread_barrier_init(&round_ends, NULL, THREADS));
    for (size_t i = 0; i < THREADS; i++) buffers[i] = new_buffer(LEN), last_use[i] = new_event();
    for (size_t i = 0; i < THREADS; i++) EXPECT(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (size_t i = 0; i < THREADS; i++) EXPECT(!pthread_join(threads[i], NULL));
    evict();
    for (size_t i = 0; i < THREADS; i++) {
        CHECK(cu.EventSynchronize(last_use[i]));
        VERIFY(buffers[i]);
    }
    EXPECT(!pthread_create(&threads[0], NULL, free_without_context, (void *)buffers[0].at));
    EXPECT(!pthread_join(threads[0], NULL));
}
