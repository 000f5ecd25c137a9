// One sweep of heat round a ring of cells, each of which also gains `heat`. `ring.rs` does the same.
extern "C" __global__ void sweep(const float *from, float *to, int cells, float heat) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= cells) return;
    float left = from[i == 0 ? cells - 1 : i - 1], right = from[i == cells - 1 ? 0 : i + 1];
    to[i] = 0.25f * (left + right) + 0.5f * from[i] + heat;
}
