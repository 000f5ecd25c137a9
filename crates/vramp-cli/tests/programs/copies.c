/* Every copy moves the right bytes between evicted buffers, be it smaller or larger than the budget. */
#include "support.h"

enum { IN_STREAM_ORDER = 1 };

static Handle stream;
/* `host` is pinned, and is its own model. */
static Buffer to, from, host;
static uint8_t *pageable;

/* Runs a copy on evicted buffers, and waits for it. */
#define TRY(copy) \
    do { \
        if (to.len < BUDGET) evict(); \
        CHECK(copy); \
        CHECK(cu.CtxSynchronize()); \
    } while (0)

/* Each call gives another odd offset, so that no copy can hide behind the one before it. */
static size_t shift(void) {
    static size_t offset = 1;
    return offset += 14;
}

static void linear(void) {
    size_t len = to.len - 4099, s;
#define TO_DEVICE(source, copy) \
    s = shift(); \
    TRY(copy); \
    memcpy(to.model + s, source + 5, len); \
    VERIFY(to)
    TO_DEVICE(from.model, cu.Memcpy(to.at + s, from.at + 5, len));
    TO_DEVICE(host.model, cu.MemcpyAsync(to.at + s, host.at + 5, len, stream));
    TO_DEVICE(from.model, cu.MemcpyHtoD(to.at + s, from.model + 5, len));
    TO_DEVICE(host.model, cu.MemcpyHtoDAsync(to.at + s, host.model + 5, len, stream));
    TO_DEVICE(from.model, cu.MemcpyDtoD(to.at + s, from.at + 5, len));
    TO_DEVICE(from.model, cu.MemcpyDtoDAsync(to.at + s, from.at + 5, len, stream));

#define TO_HOST(target, copy) \
    s = shift(); \
    TRY(copy); \
    EXPECT(!memcmp(target, from.model + s, len))
    TO_HOST(pageable, cu.Memcpy((Addr)pageable, from.at + s, len));
    TO_HOST(pageable, cu.MemcpyDtoH(pageable, from.at + s, len));
    TO_HOST(host.model, cu.MemcpyDtoHAsync(host.model, from.at + s, len, stream));
}

/* The model of any copy with pitches. */
static void copy_box(uint8_t *target, const uint8_t *source, Copy3D c) {
    for (size_t z = 0; z < c.depth; z++)
        for (size_t y = 0; y < c.height; y++)
            memcpy(target + ((c.to.z + z) * c.to.height + c.to.y + y) * c.to.pitch + c.to.x,
                   source + ((c.from.z + z) * c.from.height + c.from.y + y) * c.from.pitch + c.from.x, c.width);
}

/* The field that a memory type does not use holds rubbish. */
static End3D end_of(Buffer buffer, int type, size_t pitch, size_t height, size_t z) {
    void *host_field = type == MEMORY_HOST ? (void *)buffer.at : (void *)8;
    Addr device_field = type == MEMORY_HOST ? 8 : buffer.at;
    return (End3D){shift() % 512, 2, z, 0, type, host_field, device_field, NULL, NULL, pitch, height};
}

static End2D flat(End3D end) {
    return (End2D){end.x, end.y, end.type, end.host, end.device, NULL, end.pitch};
}

static void pitched(void) {
    enum { SYNC_2D, UNALIGNED_2D, ASYNC_2D, SYNC_3D, ASYNC_3D };
    const struct {
        int call, to_type, from_type;
    } cases[] = {
        {SYNC_2D, MEMORY_DEVICE, MEMORY_HOST},    {UNALIGNED_2D, MEMORY_UNIFIED, MEMORY_DEVICE},
        {ASYNC_2D, MEMORY_HOST, MEMORY_UNIFIED},  {SYNC_3D, MEMORY_HOST, MEMORY_DEVICE},
        {ASYNC_3D, MEMORY_DEVICE, MEMORY_UNIFIED},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        int call = cases[i].call, solid = call >= SYNC_3D, to_host = cases[i].to_type == MEMORY_HOST;
        Buffer target = to_host ? host : to, source = cases[i].from_type == MEMORY_HOST ? host : from;
        Copy3D box = {
            .from = end_of(source, cases[i].from_type, 4096, 64, solid),
            .to = end_of(target, cases[i].to_type, 3584, 70, solid),
            .width = 3000,
            .height = solid ? 61 : to.len / 4096 - 2,
            .depth = solid ? to.len / (4096 * 64) - 1 : 1,
        };
        Copy2D plane = {flat(box.from), flat(box.to), box.width, box.height};
        if (to_host) memcpy(pageable, host.model, host.len);
        copy_box(to_host ? pageable : to.model, source.model, box);
        TRY(call == SYNC_2D        ? cu.Memcpy2D(&plane)
            : call == UNALIGNED_2D ? cu.Memcpy2DUnaligned(&plane)
            : call == ASYNC_2D     ? cu.Memcpy2DAsync(&plane, stream)
            : call == SYNC_3D      ? cu.Memcpy3D(&box)
                                   : cu.Memcpy3DAsync(&box, stream));
        if (to_host) EXPECT(!memcmp(host.model, pageable, host.len));
        else VERIFY(to);
    }
}

static void batched(void) {
    for (int version = 12; version <= 13; version++) {
        size_t half = to.len / 2, s = shift(), first = 0, failed;
        Addr targets[] = {to.at + s, to.at + half + s}, sources[] = {from.at + half, host.at};
        size_t lens[] = {half - s, half - s};
        CopyAttributes order = {.source_order = IN_STREAM_ORDER};
        TRY(version == 12 ? cu.MemcpyBatchAsync12(targets, sources, lens, 2, &order, &first, 1, &failed, stream)
                          : cu.MemcpyBatchAsync13(targets, sources, lens, 2, &order, &first, 1, stream));
        memcpy(to.model + s, from.model + half, lens[0]);
        memcpy(to.model + half + s, host.model, lens[1]);
        VERIFY(to);
    }
}

void run(void) {
    const size_t sizes[] = {3 * MIB, BUDGET + 2 * MIB};
    stream = new_stream();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        to = new_buffer(sizes[i]), from = new_buffer(sizes[i]);
        uint8_t *bytes = pinned(sizes[i]);
        host = (Buffer){(Addr)bytes, sizes[i], bytes};
        scramble(bytes, host.len);
        EXPECT((pageable = realloc(pageable, sizes[i])));
        linear();
        pitched();
        batched();
        VERIFY(from);
        free_buffer(to);
        free_buffer(from);
        CHECK(cu.MemFreeHost(bytes));
    }
}
