/* The kinds of memory that memory.h stands for. */
#include "memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Small buffers never page, so each gets this much more. */
enum { PADDING = 300 << 10 };

#if defined ON_HOST

void *device_alloc(size_t bytes) { return malloc(bytes); }
void *managed_alloc(size_t bytes) { return malloc(bytes); }
void device_free(void *buffer) { free(buffer); }
void upload(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); }
void download(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); }
void page_out(void) {}

#elif defined ON_HIP
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

static void check(hipError_t status) {
    if (status == hipSuccess) return;
    fprintf(stderr, "HIP failed: %s\n", hipGetErrorString(status));
    exit(1);
}

void *device_alloc(size_t bytes) {
    void *buffer;
    check(hipMalloc(&buffer, bytes));
    return buffer;
}

void *managed_alloc(size_t bytes) {
    void *buffer;
    check(hipMallocManaged(&buffer, bytes, hipMemAttachGlobal));
    return buffer;
}

void device_free(void *buffer) { check(hipFree(buffer)); }
void upload(void *to, const void *from, size_t bytes) { check(hipMemcpy(to, from, bytes, hipMemcpyDefault)); }
void download(void *to, const void *from, size_t bytes) { upload(to, from, bytes); }
void page_out(void) {}

#elif defined ON_CUDA
#include <cuda_runtime_api.h>

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
    exit(1);
}

void *device_alloc(size_t bytes) {
    void *buffer;
    check(cudaMalloc(&buffer, bytes + (getenv("FILLER_MIB") ? PADDING : 0)));
    return buffer;
}

void *managed_alloc(size_t bytes) {
    void *buffer;
    check(cudaMallocManaged(&buffer, bytes, cudaMemAttachGlobal));
    return buffer;
}

void device_free(void *buffer) { check(cudaFree(buffer)); }

void upload(void *to, const void *from, size_t bytes) {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    check(cudaStreamSynchronize(0));
}

void download(void *to, const void *from, size_t bytes) { upload(to, from, bytes); }

/* FILLER_MIB is more than the budget, or unset in a run that does not page. */
void page_out(void) {
    const char *mib = getenv("FILLER_MIB");
    if (!mib) return;
    size_t bytes = (size_t)atoi(mib) << 20;
    void *filler = device_alloc(bytes);
    check(cudaMemset(filler, 0, bytes));
    device_free(filler);
}

#else
#include <unistd.h>
#include <vramp.h>

static void check(vramp_status status) {
    if (status == VRAMP_OK) return;
    fprintf(stderr, "%s\n", vramp_last_error());
    exit(1);
}

/* WAIT_FOR_ROOM is set where a fault may refuse a host frame, after which vramp takes 5 s to try for more. */
#define CHECK_PATIENTLY(call)                                                             \
    do {                                                                                  \
        vramp_status status;                                                              \
        int tries = getenv("WAIT_FOR_ROOM") ? 150 : 0;                                    \
        while ((status = (call)) == VRAMP_ERROR_OUT_OF_MEMORY && tries--) usleep(100000); \
        check(status);                                                                    \
    } while (0)

void *device_alloc(size_t bytes) {
    void *buffer;
    CHECK_PATIENTLY(vramp_alloc(0, bytes + PADDING, NULL, &buffer));
    check(vramp_stream_synchronize(0, NULL));
    return buffer;
}

void *managed_alloc(size_t bytes) { return device_alloc(bytes); }
void device_free(void *buffer) { check(vramp_free(buffer, NULL)); }
void upload(void *to, const void *from, size_t bytes) { check(vramp_upload(to, from, bytes, NULL)); }
void download(void *to, const void *from, size_t bytes) { check(vramp_download(to, from, bytes, NULL)); }

/* A new buffer as large as the budget takes every frame, and costs no copy. A spacer keeps it off the pages
 * of the test's buffers. */
void page_out(void) {
    uint64_t budget;
    check(vramp_get_budget(0, &budget));
    void *spacer = device_alloc(budget), *filler = device_alloc(budget);
    CHECK_PATIENTLY(vramp_pin(filler));
    device_free(filler), device_free(spacer);
    check(vramp_stream_synchronize(0, NULL));
}

#endif
