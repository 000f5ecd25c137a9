/* A program on a caching allocator like PyTorch's. Its last part pages little if vramp knows which
 * segments are idle, and every part needs the bytes of those that are not. */
#include "support.h"

#include <dlfcn.h>
#include <unistd.h>

#define LEN (4 * MIB)

static void *(*new_segment)(size_t);
static void (*report_block)(Addr, long);
static Handle *current_stream;

static Buffer take(Addr at, size_t len) {
    report_block(at, len);
    return adopt(at, len);
}

static Buffer take_new(size_t len) {
    return take((Addr)new_segment(len), len);
}

static void drop(Buffer block) {
    report_block(block.at, -block.len);
}

/* Frees take effect at the next large allocation. */
static void churn(Buffer spare) {
    drop(spare);
    report_block(spare.at, spare.len);
}

static void keep_what_is_needed(Buffer spare) {
    Addr shared = (Addr)new_segment(2 * LEN);
    Buffer low = take(shared, LEN), high = take(shared + LEN, LEN), temporary = take_new(LEN);
    drop(low);
    churn(spare);
    drop(temporary);
    evict();
    mix(high, temporary, 0);
    VERIFY(high);

    Handle stream = new_stream(), graph;
    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    report_block(temporary.at, LEN);
    drop(temporary);
    CHECK(cu.StreamEndCapture(stream, &graph));
    temporary = adopt(temporary.at, LEN);
    churn(spare);
    evict();
    VERIFY(temporary);
}

/* A graph's inputs are allocated before its capture, and stay in use after they are freed. */
static void keep_inputs_of_graphs(Buffer spare) {
    Handle stream = new_stream(), graph;
    Buffer freed_during = take_new(LEN), freed_after = take_new(LEN);
    CHECK(cu.StreamBeginCapture(stream, CAPTURE_GLOBAL));
    drop(freed_during);
    CHECK(cu.StreamEndCapture(stream, &graph));
    drop(freed_after);
    churn(spare);
    evict();
    VERIFY(freed_during);
    VERIFY(freed_after);
}

/* A segment is freed and its place is taken while a kernel still writes to it. */
static void reuse_in_stream_order(void) {
    Handle other = new_stream();
    int *gate = pinned(sizeof *gate);
    *current_stream = new_stream();
    Buffer old = take_new(LEN), source = take_new(LEN);
    mix_when_open(old, gate, *current_stream);
    drop(old);
    if (!getenv("VRAMP_MARKER") || getenv("VRAMP_KEEP_ALLOCATOR")) open_gate(gate);
    CHECK(cu.MemFree(old.at));
    Buffer new = {(Addr)new_segment(LEN), LEN, source.model};
    report_block(new.at, LEN);
    /* Half of it is for `other`, and vramp cannot know that. */
    CHECK(cu.MemcpyDtoDAsync(new.at, source.at, LEN / 2, *current_stream));
    CHECK(cu.MemcpyDtoDAsync(new.at + LEN / 2, source.at + LEN / 2, LEN / 2, other));
    usleep(50000);
    open_gate(gate);
    CHECK(cu.CtxSynchronize());
    VERIFY(new);
    drop(new), drop(source);
    *current_stream = 0;
}

void run(void) {
    void *library = dlopen("libc10_cuda.so", RTLD_LAZY);
    EXPECT(library);
    *(void **)dlsym(library, "driver_alloc") = cu.MemAlloc;
    new_segment = dlsym(library, "new_segment");
    report_block = dlsym(library, "report_block");
    current_stream = dlsym(library, "current_stream");
    long *reported = dlsym(library, "reported");

    Buffer spare = take_new(2 * MIB), blocks[6];
    EXPECT(*reported == 2 * MIB);
    reuse_in_stream_order();
    keep_what_is_needed(spare);
    keep_inputs_of_graphs(spare);

    for (size_t i = 0; i < COUNT(blocks); i++) drop(blocks[i] = take_new(LEN));
    for (size_t step = 0; step < 10 * COUNT(blocks); step++) {
        Buffer block = take(blocks[step % COUNT(blocks)].at, LEN);
        VERIFY(block);
        drop(block);
        free(block.model);
    }
    ((void (*)(long))dlsym(library, "give_up"))(1L << 50);
}
