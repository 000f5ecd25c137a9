/* A buffer is found however a kernel's parameters name it. */
#include "support.h"

#define LEN (4 * MIB)

/* Each kernel gets one pointer, `at`, which lies `offset` bytes into its buffer. */
#define KERNEL(Params) \
    static void Params##_body(const void *params) { \
        const Params *p = params; \
        mix_bytes((void *)(p->at - p->offset), (void *)(p->at - p->offset), LEN); \
    }

typedef struct {
    uint32_t offset;
    float scale;
    Addr stale, at;
} Plain;
KERNEL(Plain)

typedef struct __attribute__((packed)) {
    uint8_t tag;
    uint32_t offset;
    Addr at;
} Packed;
KERNEL(Packed)

typedef struct {
    char filler[32000];
    uint32_t offset;
    Addr at;
} Huge;
KERNEL(Huge)

#define TRY(Params, buffer, into, ...) \
    do { \
        Params p = {.at = buffer.at + (into), .offset = (into), __VA_ARGS__}; \
        Handle kernel = define_kernel(#Params, Params##_body, (size_t[]){0}, (size_t[]){sizeof p}, 1); \
        evict(); \
        CHECK(cu.LaunchKernel(kernel, ONE_THREAD, 0, (void *[]){&p}, NULL)); \
        mix_bytes(buffer.model, buffer.model, LEN); \
        VERIFY(buffer); \
    } while (0)

void run(void) {
    /* An allocator that packs tightly makes the end of `first` the start of `second`. */
    Buffer first = new_buffer(LEN), second = new_buffer(LEN), freed = new_buffer(LEN);
    evict();
    free_buffer(freed);

    TRY(Plain, first, 0, .stale = freed.at);
    TRY(Plain, first, LEN - 3);
    TRY(Plain, first, LEN);
    TRY(Plain, second, LEN);
    TRY(Packed, second, 0);
    TRY(Packed, first, LEN);
    TRY(Huge, second, LEN / 2);
    evict();
    VERIFY(first);
    VERIFY(second);
}
