// cuBLAS with arrays of pointers, and cuFFT with its plans' own work areas.
#include <cublas_v2.h>
#include <cufft.h>

#include "common.cuh"

static __global__ void to_floats(Word *buffer) {
    EACH(i, WORDS) buffer[i] = __float_as_uint(int(buffer[i]) / 2147483648.f);
}

static __global__ void add_scaled(float *to, const float *from, float scale) {
    EACH(i, WORDS) to[i] = 0.5f * to[i] + scale * from[i];
}

static Buffers floats() {
    Buffers buffers = working_set();
    for (Word *buffer : buffers) launch(to_floats, 0, buffer);
    return buffers;
}

// All tables are made first, so that their targets are evicted before they are used.
static Buffers pointer_arrays() {
    constexpr int SIDE = 256, BATCH = WORDS / (SIDE * SIDE);
    Buffers buffers = floats();
    std::vector<float **> tables;
    for (Word *buffer : buffers) {
        std::vector<float *> matrices;
        for (int n = 0; n < BATCH; n++) matrices.push_back((float *)buffer + n * 37 % BATCH * SIDE * SIDE);
        tables.push_back(upload(matrices));
    }
    cublasHandle_t handle;
    CHECK(cublasCreate(&handle));
    float alpha = 1.f / 32, beta = 0.75f;
    in_rounds(buffers, [&](int i, int j) {
        CHECK(cublasSgemmBatched(handle, CUBLAS_OP_N, CUBLAS_OP_T, SIDE, SIDE, SIDE, &alpha, tables[j], SIDE,
                                 tables[(i + 7) % COUNT], SIDE, &beta, tables[i], SIDE, BATCH));
    });
    CHECK(cublasDestroy(handle));
    return buffers;
}

static Buffers transforms() {
    constexpr int SIDE = 2048;
    static_assert(SIDE * SIDE * sizeof(cufftComplex) == BYTES);
    cufftHandle plans[2];
    CHECK(cufftPlan1d(&plans[0], SIDE * SIDE, CUFFT_C2C, 1));
    CHECK(cufftPlan2d(&plans[1], SIDE, SIDE, CUFFT_C2C));
    Buffers buffers = floats();
    auto *spectrum = allocate<cufftComplex>(SIDE * SIDE);
    in_rounds(buffers, [&](int i, int j) {
        CHECK(cufftExecC2C(plans[i % 2], (cufftComplex *)buffers[j], spectrum, CUFFT_FORWARD));
        launch(add_scaled, 0, (float *)buffers[i], (float *)spectrum, 0.5f / SIDE);
    });
    return buffers;
}

int main(int argc, char **argv) {
    return run(argc, argv, {{"pointer_arrays", pointer_arrays}, {"transforms", transforms}});
}
