/* A small CUDA program for the manual's examples: it passes values round eight buffers of 16 MiB, and checks
 * them. It needs only the driver: cc solver.c -o solver -ldl */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef unsigned long long Address;
enum { BUFFERS = 8, ROUNDS = 3 };
static const size_t BYTES = 16 << 20;
static void *driver;

static void check(int status, const char *what) {
    if (status == 0) return;
    fprintf(stderr, "solver: %s failed with %d\n", what, status);
    exit(1);
}

#define CALL(name, types, ...) check(((int(*) types)dlsym(driver, name))(__VA_ARGS__), name)

int main(void) {
    void *context;
    Address buffers[BUFFERS];
    unsigned last;

    check(!(driver = dlopen("libcuda.so.1", RTLD_NOW)), "loading the driver");
    CALL("cuInit", (unsigned), 0);
    CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    CALL("cuCtxSetCurrent", (void *), context);
    for (int i = 0; i < BUFFERS; i++) CALL("cuMemAlloc_v2", (Address *, size_t), &buffers[i], BYTES);

    for (unsigned round = 1; round <= ROUNDS; round++) {
        CALL("cuMemsetD32_v2", (Address, unsigned, size_t), buffers[0], round, BYTES / 4);
        for (int i = 1; i < BUFFERS; i++)
            CALL("cuMemcpyDtoD_v2", (Address, Address, size_t), buffers[i], buffers[i - 1], BYTES);
        CALL("cuMemcpyDtoH_v2", (void *, Address, size_t), &last, buffers[BUFFERS - 1] + BYTES - 4, 4);
        check(last != round, "the comparison");
    }
    puts("solved");
    return 0;
}
