// The soak's kernel.
#include "step.h"

extern "C" __global__ void step(Step s) {
    for (uint64_t i = s.first + blockIdx.x * blockDim.x + threadIdx.x; i < s.end; i += gridDim.x * blockDim.x)
        STEP_AT(s, i);
}
