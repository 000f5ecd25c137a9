// The page hash. src/hash.rs describes it and holds the CPU form, which gives the same bits.
typedef unsigned long long u64;

#ifdef __HIP__
// A wavefront of 64 lanes acts as two warps.
#undef __shfl_down_sync
#define __shfl_down_sync(mask, value, lanes) __shfl_down(value, lanes, 32)
#endif

__device__ u64 mix(u64 x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
    return x ^ (x >> 31);
}

extern "C" __global__ void vramp_hash(const ulonglong2 *frame, u64 first, u64 count, u64 key0, u64 key1,
                                      u64 *sums) {
    u64 sum0 = 0, sum1 = 0;
    u64 stride = (u64)gridDim.x * blockDim.x;
#pragma unroll 4
    for (u64 i = first + (u64)blockIdx.x * blockDim.x + threadIdx.x; i < first + count; i += stride) {
        ulonglong2 cell = frame[i];
        u64 left = cell.x ^ mix(key0 + i), right = cell.y ^ mix(key1 + i);
        left ^= mix(right + key0);
        right ^= mix(left + key1);
        left ^= mix(right ^ key0);
        right ^= mix(left ^ key1);
        sum0 += left;
        sum1 += right;
    }
    for (int lanes = 16; lanes > 0; lanes /= 2) {
        sum0 += __shfl_down_sync(0xffffffff, sum0, lanes);
        sum1 += __shfl_down_sync(0xffffffff, sum1, lanes);
    }
    __shared__ u64 warps[32][2];
    if (threadIdx.x % 32 == 0) {
        warps[threadIdx.x / 32][0] = sum0;
        warps[threadIdx.x / 32][1] = sum1;
    }
    __syncthreads();
    // The sums are in host memory, where atomics are slow, so each block has a pair of its own.
    if (threadIdx.x < 2) {
        u64 total = 0;
        for (unsigned warp = 0; warp < blockDim.x / 32; warp++) total += warps[warp][threadIdx.x];
        sums[2 * blockIdx.x + threadIdx.x] += total;
    }
}
