// A copy between two strided sequences of bytes. src/strided.rs describes it and holds the CPU form.
typedef unsigned long long u64;

struct alignas(16) Wide {
    u64 low, high;
};

struct Side {
    u64 base;
    const u64 *table;
    u64 runs, size, counts[4], strides[4];
};

__device__ __forceinline__ u64 locate(const Side &side, u64 position) {
    u64 item = position / side.size, within = position - item * side.size, address = side.base;
#pragma unroll
    for (int level = 0; level < 4; level++) {
        if (item == 0) break;
        u64 outer = item / side.counts[level];
        address += (item - outer * side.counts[level]) * side.strides[level];
        item = outer;
    }
    if (side.runs == 0) return address + within;
    u64 low = 0, high = side.runs;
    while (high - low > 1) {
        u64 middle = (low + high) / 2;
        if (side.table[2 * middle] <= within) low = middle;
        else high = middle;
    }
    return address + side.table[2 * low + 1] + within - side.table[2 * low];
}

#define SIDE(x) u64 x, const u64 *x##table, u64 x##runs, u64 x##size, u64 x##c0, u64 x##s0, u64 x##c1, \
                u64 x##s1, u64 x##c2, u64 x##s2, u64 x##c3, u64 x##s3
#define GATHER(x) {x, x##table, x##runs, x##size, {x##c0, x##c1, x##c2, x##c3}, {x##s0, x##s1, x##s2, x##s3}}

extern "C" __global__ void vramp_strided(SIDE(to), SIDE(from), u64 start, u64 end, u64 width) {
    const Side target = GATHER(to), source = GATHER(from);
    u64 thread = (u64)blockIdx.x * blockDim.x + threadIdx.x, step = (u64)gridDim.x * blockDim.x * width;
    for (u64 position = start + thread * width; position < end; position += step) {
        u64 out = locate(target, position), in = locate(source, position);
        if (width == 16) *(Wide *)out = *(const Wide *)in;
        else if (width == 8) *(u64 *)out = *(const u64 *)in;
        else if (width == 4) *(unsigned *)out = *(const unsigned *)in;
        else if (width == 2) *(unsigned short *)out = *(const unsigned short *)in;
        else *(unsigned char *)out = *(const unsigned char *)in;
    }
}
