// Makes the matrix and multiplies by it, a column-major tile at a time. `cpu.rs` does the same.

// Fills the tile whose first entry is (row, column). Entries off the diagonal lie in +-[0.5, 1), so
// `n` on the diagonal makes the matrix positive definite.
extern "C" __global__ void generate(double *tile, int side, int row, int column, int n) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= side) return;
    for (int c = blockIdx.y; c < side; c += gridDim.y) {
        unsigned long long bits = (unsigned long long)(row + r) << 32 | (unsigned)(column + c);
        for (int round = 0; round < 2; round++) bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15ull;
        double size = 0.5 + (double)(bits >> 40) / (1 << 25);
        tile[(long long)c * side + r] = row + r == column + c ? n : bits >> 39 & 1 ? -size : size;
    }
}

// Adds the tile, or its transpose, times `x` to `y`. Only entries with row - column >= `below` count.
extern "C" __global__ void multiply(const double *tile, int side, int below, int transposed, const double *x,
                                    double *y) {
    int to = blockIdx.x * blockDim.x + threadIdx.x;
    if (to >= side) return;
    int share = (side + gridDim.y - 1) / gridDim.y;
    double sum = 0;
    for (int from = blockIdx.y * share; from < min(side, (int)(blockIdx.y + 1) * share); from++) {
        int r = transposed ? from : to, c = transposed ? to : from;
        if (r - c >= below) sum += tile[(long long)c * side + r] * x[from];
    }
    atomicAdd(y + to, sum);
}
