/* The programs' `main`, and the helpers that support.h describes. */
#include "support.h"

#include <time.h>
#include <unistd.h>

#define GATE_SECONDS 25
#define TOUCH_STRIDE (256 * 1024)

Handle context, module, mix_kernel;
static Handle gated_kernel, touch_kernel, ballast_stream;
static Addr ballast;
static uint64_t touches;

const char *status_name(int status) {
    const char *name = NULL;
    return cu.GetErrorName(status, &name) == SUCCESS ? name : "an unknown code";
}

void mix_bytes(void *to, const void *from, size_t len) {
    uint64_t *words = to;
    for (size_t i = 0; i < len / 8; i++) words[i] = words[i] * 6 + ((const uint64_t *)from)[i] * 3 + 1;
}

static void mix_body(const void *params) {
    const Mix *p = params;
    mix_bytes((void *)p->to, (void *)p->from, p->len);
}

/* `from` is the gate. */
static void gated_body(const void *params) {
    const Mix *p = params;
    for (time_t start = time(NULL); !__atomic_load_n((int *)p->from, __ATOMIC_ACQUIRE); usleep(200))
        if (time(NULL) - start > GATE_SECONDS) FAIL("a kernel's gate never opened");
    mix_bytes((void *)p->to, (void *)p->to, p->len);
}

/* `from` counts the earlier launches, as does one word in each stride. */
static void touch_body(const void *params) {
    const Mix *p = params;
    for (size_t offset = 0; offset < p->len; offset += TOUCH_STRIDE) {
        uint64_t *word = (uint64_t *)(p->to + offset);
        if (p->from && *word != p->from + offset) FAIL("the ballast is wrong at byte %zu", offset);
        *word = p->from + 1 + offset;
    }
}

Handle define_kernel(const char *name, void (*body)(const void *), const size_t *offsets, const size_t *sizes,
                     size_t count) {
    int (*define)(const char *, void (*)(const void *), const size_t *, const size_t *, size_t) =
        driver_symbol("standinRegisterKernel");
    Handle function;
    CHECK(define(name, body, offsets, sizes, count));
    CHECK(cu.ModuleGetFunction(&function, module, name));
    return function;
}

static void launch(Handle kernel, Mix p, Handle stream) {
    CHECK(cu.LaunchKernel(kernel, ONE_THREAD, stream, (void *[]){&p.to, &p.from, &p.len}, NULL));
}

void open_device(void) {
    const size_t offsets[] = {0, 8, 16}, sizes[] = {8, 8, 8};
    CHECK(cu.DevicePrimaryCtxRetain(&context, 0));
    CHECK(cu.CtxSetCurrent(context));
    CHECK(cu.ModuleLoadData(&module, "any image"));
    mix_kernel = define_kernel("mix", mix_body, offsets, sizes, 3);
    gated_kernel = define_kernel("gated", gated_body, offsets, sizes, 3);
    touch_kernel = define_kernel("touch", touch_body, offsets, sizes, 3);
    ballast = touches = 0;
}

Handle new_stream(void) {
    Handle stream;
    CHECK(cu.StreamCreate(&stream, STREAM_NON_BLOCKING));
    return stream;
}

Handle new_event(void) {
    Handle event;
    CHECK(cu.EventCreate(&event, EVENT_UNTIMED));
    return event;
}

void *pinned(size_t len) {
    void *bytes;
    CHECK(cu.MemHostAlloc(&bytes, len, 0));
    return memset(bytes, 0, len);
}

void scramble(void *bytes, size_t len) {
    static uint64_t calls;
    uint64_t state = __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) * 0xd1342543de82ef95;
    size_t i = 0;
    for (; i + 8 <= len; i += 8) {
        state += 0x9e3779b97f4a7c15;
        memcpy((char *)bytes + i, &state, 8);
    }
    memcpy((char *)bytes + i, &state, len - i);
}

Buffer adopt(Addr at, size_t len) {
    Buffer buffer = {at, len, malloc(len)};
    EXPECT(buffer.model);
    scramble(buffer.model, len);
    CHECK(cu.MemcpyHtoD(at, buffer.model, len));
    CHECK(cu.StreamSynchronize(0));
    return buffer;
}

Buffer new_buffer(size_t len) {
    Addr at;
    CHECK(cu.MemAlloc(&at, len));
    return adopt(at, len);
}

void free_buffer(Buffer buffer) {
    CHECK(cu.MemFree(buffer.at));
    free(buffer.model);
}

void verify(Buffer buffer, const char *file, int line) {
    uint8_t *seen = malloc(buffer.len);
    EXPECT(seen);
    CHECK(cu.MemcpyDtoH(seen, buffer.at, buffer.len));
    if (memcmp(seen, buffer.model, buffer.len)) {
        size_t i = 0;
        while (seen[i] == buffer.model[i]) i++;
        FAIL("at %s:%d, byte %zu of %zu is %#x, not %#x", file, line, i, buffer.len, seen[i], buffer.model[i]);
    }
    free(seen);
}

void mix(Buffer to, Buffer from, Handle stream) {
    size_t len = to.len < from.len ? to.len : from.len;
    launch(mix_kernel, (Mix){to.at, from.at, len}, stream);
    mix_bytes(to.model, from.model, len);
}

void mix_when_open(Buffer buffer, int *gate, Handle stream) {
    launch(gated_kernel, (Mix){buffer.at, (Addr)gate, buffer.len}, stream);
    mix_bytes(buffer.model, buffer.model, buffer.len);
}

void open_gate(int *gate) {
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
}

void evict(void) {
    if (!ballast) {
        CHECK(cu.MemAlloc(&ballast, BUDGET));
        ballast_stream = new_stream();
    }
    launch(touch_kernel, (Mix){ballast, touches++, BUDGET}, ballast_stream);
    CHECK(cu.StreamSynchronize(ballast_stream));
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    load_driver(argv[1]);
    CHECK(cu.Init(0));
    open_device();
    run();
    puts("passed");
    return 0;
}
