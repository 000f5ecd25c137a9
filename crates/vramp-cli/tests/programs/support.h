/* What the programs share: checks, buffers with a model on the host, and a few kernels.
 *
 * A program defines `run`, and takes its route to the driver as its argument. It must pass both on a
 * large device without vramp, and under `vramp run` with BUDGET. */
#pragma once

#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define ONE_THREAD 1, 1, 1, 1, 1, 1, 0

#define FAIL(...) \
    (fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), _Exit(1))
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("expected %s", #condition))
#define EXPECT_STATUS(call, wanted) \
    do { \
        int status_ = (call); \
        if (status_ != (wanted)) FAIL("%s gave %s, not %s", #call, status_name(status_), #wanted); \
    } while (0)
#define CHECK(call) EXPECT_STATUS(call, SUCCESS)
/* Reads a buffer on stream 0 and compares it with its model. */
#define VERIFY(buffer) verify(buffer, __FILE__, __LINE__)

/* Device memory, and the bytes that it should hold. */
typedef struct {
    Addr at;
    size_t len;
    uint8_t *model;
} Buffer;

/* The parameters of the kernel `mix`, which folds `len` bytes of `from` into `to`. The order of
 * two launches shows in the result. */
typedef struct {
    Addr to, from;
    uint64_t len;
} Mix;

extern Handle context, module, mix_kernel;

void run(void);
const char *status_name(int status);
/* Retains the primary context, makes it current and loads the kernels. `main` has done so once. */
void open_device(void);
/* Makes a host function known as a kernel. It is given its parameters, packed as described. */
Handle define_kernel(const char *name, void (*body)(const void *), const size_t *offsets, const size_t *sizes,
                     size_t count);

Handle new_stream(void);
Handle new_event(void);
void *pinned(size_t len);
/* Writes bytes that no other call writes. */
void scramble(void *bytes, size_t len);

/* Allocates and fills a buffer. */
Buffer new_buffer(size_t len);
/* Fills memory that the caller allocated. */
Buffer adopt(Addr at, size_t len);
void free_buffer(Buffer buffer);
void verify(Buffer buffer, const char *file, int line);

/* What `mix` does, on any memory. */
void mix_bytes(void *to, const void *from, size_t len);
/* Launches `mix` over as much as both buffers have, and updates the model. */
void mix(Buffer to, Buffer from, Handle stream);
/* Launches a kernel that names `buffer` and stays busy until `*gate`, in pinned memory, is not 0.
 * Then it mixes the buffer with itself. */
void mix_when_open(Buffer buffer, int *gate, Handle stream);
void open_gate(int *gate);
/* Pushes idle buffers out of VRAM under any policy, by a launch that names the whole budget. */
void evict(void);
