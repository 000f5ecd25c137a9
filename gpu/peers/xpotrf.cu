// `xpotrf N lower|upper`: cusolverDnXpotrf on the whole matrix of the `cholesky` example.

#include <cstring>

#include "common.cuh"

// Swaps the triangles, so that a factor U becomes L.
__global__ void transpose(double *a, int n) {
    long long r = blockIdx.x * blockDim.x + threadIdx.x;
    for (long long c = blockIdx.y; r < n && c < r; c += gridDim.y) {
        double lower = a[c * n + r];
        a[c * n + r] = a[r * n + c];
        a[r * n + c] = lower;
    }
}

int main(int argc, char **argv) {
    int n = argc == 3 ? atoi(argv[1]) : 0;
    if (n <= 0 || (strcmp(argv[2], "lower") && strcmp(argv[2], "upper")))
        return fputs("usage: xpotrf N lower|upper\n", stderr), 2;
    bool upper = !strcmp(argv[2], "upper");
    cublasFillMode_t fill = upper ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;

    double *a = device_zeros<double>((size_t)n * n), seconds = 0;
    int *info = device_zeros<int>(1);
    cusolverDnHandle_t handle;
    cusolverDnParams_t params;
    size_t device_bytes, host_bytes;
    CHECK(cusolverDnCreate(&handle));
    CHECK(cusolverDnCreateParams(&params));
    CHECK(cusolverDnXpotrf_bufferSize(handle, params, fill, n, CUDA_R_64F, a, n, CUDA_R_64F, &device_bytes,
                                      &host_bytes));
    char *workspace = device_zeros<char>(device_bytes + 1);
    std::vector<char> host_workspace(host_bytes + 1);

    Residual residual(n, n);
    for (bool is_warm : {false, true}) {
        generate<<<grid_for(n), 128>>>(a, n, 0, 0, n);
        if (is_warm) residual.add_a(0, a, 0, 0);
        if (upper) transpose<<<grid_for(n), 128>>>(a, n);
        CHECK(cudaDeviceSynchronize());
        double start = now();
        CHECK(cusolverDnXpotrf(handle, params, fill, n, CUDA_R_64F, a, n, CUDA_R_64F, workspace, device_bytes,
                               host_workspace.data(), host_bytes, info));
        CHECK(cudaDeviceSynchronize());
        seconds = now() - start;
        CHECK(download(info, 1)[0]);
    }
    if (upper) transpose<<<grid_for(n), 128>>>(a, n);
    residual.add_lt(0, a, 0, 0);
    residual.add_l(0, a, 0, 0);
    print_result(n, seconds, residual.value(), 8ll * n * n + device_bytes);
}
