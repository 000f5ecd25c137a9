// What the peers share: error checks, a clock, and the matrix and residual of the `cholesky` example.
#pragma once

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "../../crates/vramp/examples/cholesky/kernels.cu"

#define CHECK(call) check_status((int)(call), #call)

inline void check_status(int status, const char *call) {
    if (status == 0) return;
    fprintf(stderr, "%s gave %d\n", call, status);
    _Exit(1);
}

inline double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline dim3 grid_for(int side) { return dim3((side + 127) / 128, 32); }

template <typename T> T *device_zeros(size_t count) {
    T *memory;
    CHECK(cudaMalloc(&memory, count * sizeof(T)));
    CHECK(cudaMemset(memory, 0, count * sizeof(T)));
    CHECK(cudaDeviceSynchronize());
    return memory;
}

template <typename T> std::vector<T> download(const T *memory, size_t count) {
    std::vector<T> values(count);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
}

// Gathers |A x - L (L^T x)| / |A x| from tiles (i, j). Each of the three sums must end before the next.
struct Residual {
    int n, side;
    double *x, *ax, *ltx, *lltx;

    Residual(int n, int side) : n(n), side(side) {
        for (double **vector : {&x, &ax, &ltx, &lltx}) *vector = device_zeros<double>(n);
        std::mt19937 random(1);
        std::vector<double> values(n);
        for (double &value : values) value = std::uniform_real_distribution<>(-1, 1)(random);
        CHECK(cudaMemcpy(x, values.data(), n * sizeof(double), cudaMemcpyHostToDevice));
        CHECK(cudaDeviceSynchronize());
    }
    void add(cudaStream_t stream, const double *tile, int i, int j, int below, bool transposed, double *from,
             double *to) {
        from += (transposed ? i : j) * side, to += (transposed ? j : i) * side;
        multiply<<<grid_for(side), 128, 0, stream>>>(tile, side, i == j ? below : -side, transposed, from, to);
        CHECK(cudaGetLastError());
    }
    void add_a(cudaStream_t stream, const double *tile, int i, int j) {
        add(stream, tile, i, j, 0, false, x, ax);
        add(stream, tile, i, j, 1, true, x, ax);
    }
    void add_lt(cudaStream_t stream, const double *tile, int i, int j) { add(stream, tile, i, j, 0, true, x, ltx); }
    void add_l(cudaStream_t stream, const double *tile, int i, int j) { add(stream, tile, i, j, 0, false, ltx, lltx); }

    double value() {
        std::vector<double> want = download(ax, n), got = download(lltx, n);
        double error = 0, size = 0;
        for (int i = 0; i < n; i++) error += std::pow(want[i] - got[i], 2), size += want[i] * want[i];
        return std::sqrt(error / size);
    }
};

inline void print_result(int n, double seconds, double residual, long long held_bytes) {
    printf("{\"seconds\": %.4f, \"tflops\": %.2f, \"residual\": %.2e, \"correct\": %s, \"peak_held_bytes\": %lld}\n",
           seconds, std::pow(n, 3) / 3e12 / seconds, std::isfinite(residual) ? residual : 1,
           residual < 1e-12 ? "true" : "false", held_bytes);
    fflush(stdout);
}
