/* Another process and the driver itself want the card's memory, and the program runs on regardless.
 * CROWD names who. */
#include "card.h"

static Buffer buffers[8];
static size_t count;

static void grow_to(size_t wanted) {
    while (count < wanted) buffers[count++] = new_buffer(3 * MIB);
    churn(buffers, count);
}

static void need(const char *call, size_t bytes) {
    leave_free(0);
    CHECK(DRIVER(standinNeedMemory, (const char *, size_t), call, bytes));
}

/* It takes a call that vramp's own kernels do not. */
static void launch_in_need(void) {
    Mix p = {buffers[0].at, buffers[0].at, buffers[0].len};
    LaunchConfig config = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    need("cuLaunchKernelEx", PAGE / 2);
    CHECK(cu.LaunchKernelEx(&config, mix_kernel, (void *[]){&p.to, &p.from, &p.len}, NULL));
    mix_bytes(buffers[0].model, buffers[0].model, p.len);
}

static void driver_calls(void) {
    Handle loaded;
    Block block;
    grow_to(8);
    need("cuModuleLoadData", PAGE);
    CHECK(cu.ModuleLoadData(&loaded, "any image"));
    grow_to(8);
    need("cuStreamCreate", PAGE / 2);
    new_stream();
    launch_in_need();
    grow_to(8);
    leave_free(0);
    EXPECT_STATUS(create_block(&block, 2 * BUDGET), OUT_OF_MEMORY);
    CHECK(create_block(&block, 2 * PAGE));
    grow_to(8);
}

void run(void) {
    const char *crowd = getenv("CROWD");
    if (!strcmp(crowd, "driver")) return driver_calls();
    /* One buffer leaves the runtime dormant, and a small one is pinned. */
    buffers[count++] = new_buffer(strcmp(crowd, "everything") ? 3 * MIB : 4096);
    churn(buffers, count);
    if (!strcmp(crowd, "dormant launch")) {
        buffers[count++] = new_buffer(3 * MIB);
        launch_in_need();
    } else if (!strcmp(crowd, "mapping")) {
        need("cuMemSetAccess", PAGE / 2);
        leave_free(PAGE);
    } else {
        leave_free(strcmp(crowd, "some") ? 0 : 2 * PAGE);
    }
    grow_to(8);
    buffers[0] = new_buffer(4096);
    grow_to(8);
}
