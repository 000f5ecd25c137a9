// One sweep of heat diffusion over one tile. src/demo/kernel.rs describes it and holds the CPU form.
// It is also valid C, so that a test can run it without a GPU.
typedef unsigned int u32;
typedef unsigned long long u64;

#ifdef __cplusplus
extern "C"
#endif
__global__ void vramp_heat(u32 *next, const u32 *tile, const u32 *above, const u32 *below, u64 width,
                           u64 rows) {
    for (u64 y = blockIdx.x; y < rows; y += gridDim.x) {
        const u32 *row = tile + y * width;
        const u32 *up = y > 0 ? row - width : above;
        const u32 *down = y + 1 < rows ? row + width : below;
        for (u64 x = threadIdx.x; x < width; x += blockDim.x) {
            u32 here = row[x];
            u32 left = x > 0 ? row[x - 1] : here;
            u32 right = x + 1 < width ? row[x + 1] : here;
            next[y * width + x] = here - 4 * (here / 8) + up[x] / 8 + down[x] / 8 + left / 8 + right / 8;
        }
    }
}
