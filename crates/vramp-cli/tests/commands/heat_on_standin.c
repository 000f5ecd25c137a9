// Gives the stand-in driver the demo's kernel, compiled from its CUDA source and run thread by thread.
#include <stddef.h>

#define __global__ static
static struct {
    unsigned x;
} blockIdx, threadIdx, gridDim = {7}, blockDim = {3};

#include "../../kernels/heat.cu"

int standinRegisterKernel(const char *name, void (*entry)(const u64 *), const size_t *offsets,
                          const size_t *sizes, size_t count);

static void run_grid(const u64 *args) {
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            vramp_heat((u32 *)args[0], (u32 *)args[1], (u32 *)args[2], (u32 *)args[3], args[4], args[5]);
}

__attribute__((constructor)) static void register_kernel(void) {
    const size_t offsets[] = {0, 8, 16, 24, 32, 40}, sizes[] = {8, 8, 8, 8, 8, 8};
    standinRegisterKernel("vramp_heat", run_grid, offsets, sizes, 6);
}
