/* Memory that vramp cannot page works, and takes its room from the budget until it is released. */
#include "card.h"

typedef struct {
    size_t width, height;
    int format, channels;
} Shape;

static Buffer paged[6];

/* The pager takes all that it may, and the card then holds `bytes`. */
#define EXPECT_USED(bytes) (churn(paged, COUNT(paged)), evict(), EXPECT(card_used() == (bytes)))

static void own_mappings(void) {
    Block block, again;
    CHECK(create_block(&block, 2 * PAGE));
    EXPECT(card_used() <= BUDGET);
    Buffer own = adopt(map_block(block, 2 * PAGE), 2 * PAGE);
    CHECK(cu.MemRelease(block));
    EXPECT_STATUS(cu.MemRelease(block), INVALID_VALUE);
    EXPECT_STATUS(cu.MemUnmap(own.at, 3 * PAGE), INVALID_VALUE);
    mix(own, paged[0], 0);
    EXPECT_USED(BUDGET);
    VERIFY(own);

    CHECK(DRIVER(cuMemRetainAllocationHandle, (Block *, Addr), &again, own.at + PAGE));
    CHECK(cu.MemUnmap(own.at, own.len));
    EXPECT_USED(BUDGET);
    CHECK(cu.MemRelease(again));
    EXPECT_USED(BUDGET);
}

static Handle new_array(void) {
    Handle array;
    CHECK(DRIVER(cuArrayCreate_v2, (Handle *, Shape *), &array, &(Shape){512, PAGE / 4096, 0x20, 2}));
    return array;
}

static void arrays_and_pools(void) {
    Handle array = new_array(), pool;
    Addr pooled;
    CHECK(cu.MemPoolCreate(&pool, &(PoolProps){PINNED, 1, {ON_DEVICE, 0}, {0}}));
    CHECK(cu.MemAllocFromPoolAsync(&pooled, PAGE, pool, 0));
    EXPECT_USED(BUDGET);
    CHECK(DRIVER(cuArrayDestroy, (Handle), array));
    CHECK(cu.MemFreeAsync(pooled, 0));
    EXPECT_USED(BUDGET);
}

static void managed(void) {
    Addr at;
    CHECK(DRIVER(cuMemAllocManaged, (Addr *, size_t, unsigned), &at, 3 * PAGE, 1));
    Buffer buffer = adopt(at, 3 * PAGE);
    mix(buffer, paged[1], 0);
    EXPECT_USED(BUDGET + 3 * PAGE);
    VERIFY(buffer);
    free_buffer(buffer);
}

static void more_than_the_budget(void) {
    Block block;
    CHECK(create_block(&block, 2 * BUDGET));
    EXPECT_USED(2 * BUDGET + BUDGET / 2);
    CHECK(cu.MemRelease(block));
    EXPECT_USED(BUDGET);
}

void run(void) {
    for (size_t i = 0; i < COUNT(paged); i++) paged[i] = new_buffer(3 * MIB);
    EXPECT_USED(BUDGET);
    own_mappings();
    arrays_and_pools();
    managed();
    more_than_the_budget();
    new_array();
    CHECK(cu.DevicePrimaryCtxReset(0));
}
