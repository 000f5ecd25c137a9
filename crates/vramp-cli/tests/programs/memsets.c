/* Every memset fills the right elements of an evicted buffer, be it smaller or larger than the budget. */
#include "support.h"

#define PITCH 4096

static Buffer buffer;

static void fill_model(size_t offset, uint32_t value, size_t element, size_t width, size_t height) {
    for (size_t y = 0; y < height; y++) {
        uint8_t *row = buffer.model + offset + y * PITCH;
        memcpy(row, &value, element);
        for (size_t done = element, len = width * element; done < len; done *= 2)
            memcpy(row + done, row, done < len - done ? done : len - done);
    }
}

/* `call` may use `at`, `value`, `width` and `height`. Offsets grow, so each call leaves a trace. */
#define TRY(bits, rows, call) \
    do { \
        uint##bits##_t value = (uint##bits##_t)(0x01030507u * ++calls); \
        size_t offset = 12 * calls, height = (rows); \
        size_t width = (height == 1 ? buffer.len - 2 * offset : 3000) / sizeof value; \
        Addr at = buffer.at + offset; \
        if (buffer.len < BUDGET) evict(); \
        CHECK(call); \
        CHECK(cu.CtxSynchronize()); \
        fill_model(offset, value, sizeof value, width, height); \
        VERIFY(buffer); \
    } while (0)

#define TRY_ALL(bits) \
    TRY(bits, 1, cu.MemsetD##bits(at, value, width)); \
    TRY(bits, buffer.len / PITCH, cu.MemsetD2D##bits(at, PITCH, value, width, height)); \
    TRY(bits, 1, cu.MemsetD##bits##Async(at, value, width, stream)); \
    TRY(bits, buffer.len / PITCH, cu.MemsetD2D##bits##Async(at, PITCH, value, width, height, stream))

void run(void) {
    const size_t sizes[] = {5 * MIB, BUDGET + 2 * MIB};
    Handle stream = new_stream();
    unsigned calls = 0;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        buffer = new_buffer(sizes[i]);
        TRY_ALL(8);
        TRY_ALL(16);
        TRY_ALL(32);
        free_buffer(buffer);
    }
}
