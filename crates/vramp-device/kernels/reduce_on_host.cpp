// Runs the source of the reduction kernels on the host, a thread at a time, for src/reduce/tests.rs.
#include <csetjmp>

template <class To, class From> static To cast(From from) { return __builtin_bit_cast(To, from); }

static struct { unsigned x; } threadIdx, blockIdx;
static std::jmp_buf barrier;
static bool is_barrier_open;

#define __HIP__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() (is_barrier_open ? void() : std::longjmp(barrier, 1))
#define __uint_as_float cast<float>
#define __float_as_uint cast<unsigned>
#define __longlong_as_double cast<double>
#define __double_as_longlong cast<long long>
#define __funnelshift_r(low, high, shift) (unsigned)(join(low, high) >> (shift))
#define MODULE int8
#include "reduce.cu"

// Each block runs twice, first only as far as its barrier. So `out` must be neither input.
#define GRID(module)                                                                                    \
    extern "C" void grid_vramp_reduce_##module(u64 op, u64 type, char *a, char *b, char *out, u64 bytes) { \
        for (blockIdx.x = 0; blockIdx.x * TILE_BYTES < bytes; blockIdx.x++)                             \
            for (int pass = 0; pass < 2; pass++)                                                        \
                for (is_barrier_open = pass, threadIdx.x = 0; threadIdx.x < THREADS; threadIdx.x++)     \
                    if (!setjmp(barrier)) reduce<family_##module>(op, type, a, b, out, bytes);          \
    }

GRID(int8) GRID(int16) GRID(int32) GRID(int64) GRID(float16) GRID(bfloat16) GRID(float32) GRID(float64)
GRID(complex64) GRID(complex128) GRID(float_int) GRID(double_int) GRID(long_int) GRID(short_int)
GRID(int_int) GRID(float_float) GRID(double_double)
