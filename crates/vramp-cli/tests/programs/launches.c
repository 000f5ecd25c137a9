/* Every way to launch a kernel brings in the buffers that its parameters name. */
#include "support.h"

static Buffer to, from;

/* Checks a launch of `mix` on stream 0 that starts with both buffers evicted. */
#define TRY(launch) \
    do { \
        evict(); \
        CHECK(launch); \
        mix_bytes(to.model, from.model, to.len); \
        VERIFY(to); \
    } while (0)

static void count_call(void *calls) {
    ++*(int *)calls;
}

static void shifted_body(const void *params) {
    const Mix *p = (const Mix *)((const char *)params + 32);
    mix_bytes((void *)p->to, (void *)p->from, p->len);
}

void run(void) {
    to = new_buffer(3 * MIB), from = new_buffer(3 * MIB);
    Mix p = {to.at, from.at, to.len};
    size_t size = sizeof p;
    void *params[] = {&p.to, &p.from, &p.len};
    void *buffer_first[] = {(void *)1, &p, (void *)2, &size, NULL};
    void *size_first[] = {(void *)2, &size, (void *)1, &p, NULL};
    LaunchConfig config = {.grid = {1, 1, 1}, .block = {1, 1, 1}};

    TRY(cu.LaunchKernel(mix_kernel, ONE_THREAD, 0, params, NULL));
    TRY(cu.LaunchKernel(mix_kernel, ONE_THREAD, 0, NULL, buffer_first));
    TRY(cu.LaunchKernelEx(&config, mix_kernel, params, NULL));
    TRY(cu.LaunchKernelEx(&config, mix_kernel, NULL, size_first));
    TRY(cu.LaunchCooperativeKernel(mix_kernel, ONE_THREAD, 0, params));

    Handle library, kernel;
    CHECK(cu.LibraryLoadData(&library, "any image", NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cu.LibraryGetKernel(&kernel, library, "mix"));
    TRY(cu.LaunchKernel(kernel, ONE_THREAD, 0, params, NULL));

    /* After an unload, the same handle names a kernel with another layout. */
    Handle old, new;
    CHECK(cu.ModuleLoadData(&module, "a second image"));
    CHECK(cu.ModuleGetFunction(&old, module, "mix"));
    TRY(cu.LaunchKernel(old, ONE_THREAD, 0, params, NULL));
    CHECK(cu.ModuleUnload(module));
    CHECK(cu.ModuleLoadData(&module, "a third image"));
    new = define_kernel("shifted", shifted_body, (size_t[]){0, 32}, (size_t[]){32, sizeof p}, 2);
    EXPECT(new == old);
    TRY(cu.LaunchKernel(new, ONE_THREAD, 0, (void *[]){(char[32]){0}, &p}, NULL));

    /* A launch that the driver refuses leaves nothing held. */
    EXPECT_STATUS(cu.LaunchKernel(mix_kernel, 0, 1, 1, 1, 1, 1, 0, 0, params, NULL), INVALID_VALUE);
    int calls = 0;
    CHECK(cu.LaunchHostFunc(0, count_call, &calls));
    CHECK(cu.StreamSynchronize(0));
    EXPECT(calls == 1);
    evict();
    VERIFY(to);
    VERIFY(from);
}
