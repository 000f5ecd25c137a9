/* What the programs that share the card have in common. They run only under vramp. */
#pragma once

#include "support.h"

#define PAGE (2 * MIB)
/* Calls a function that driver.h does not list. */
#define DRIVER(name, types, ...) ((int(*) types)driver_symbol(#name))(__VA_ARGS__)

typedef unsigned long long Block;

static inline size_t card_used(void) {
    size_t used;
    CHECK(DRIVER(standinUsedMemory, (size_t *), &used));
    return used;
}

/* Another process takes all of the card but `bytes`, or gives back what is beyond that. */
static inline void leave_free(size_t bytes) {
    CHECK(DRIVER(standinLeaveFree, (size_t), bytes));
}

static inline int create_block(Block *block, size_t len) {
    return cu.MemCreate(block, len, &(FrameProps){PINNED, 0, {ON_DEVICE, 0}, {0}}, 0);
}

static inline Addr map_block(Block block, size_t len) {
    Addr at;
    CHECK(cu.MemAddressReserve(&at, len, 0, 0, 0));
    CHECK(cu.MemMap(at, len, 0, block, 0));
    CHECK(cu.MemSetAccess(at, len, &(Access){{ON_DEVICE, 0}, 3}, 1));
    return at;
}

/* Mixes each buffer with the next, and checks them all. */
static inline void churn(Buffer *buffers, size_t count) {
    for (size_t i = 0; i < count; i++) mix(buffers[i], buffers[(i + 1) % count], 0);
    for (size_t i = 0; i < count; i++) VERIFY(buffers[i]);
    CHECK(cu.CtxSynchronize());
}
