/* Every tier fills up, in the way that FULL names. Once the cause is gone there is room again. */
#include "card.h"

#define LEN (2 * PAGE - 512)

static Buffer buffers[32];
static size_t count;

static void fill(void) {
    Addr at;
    int status;
    while ((status = cu.MemAlloc(&at, LEN)) == SUCCESS) {
        Buffer buffer = {at, LEN, calloc(1, LEN)};
        /* Host memory is pinned only when a page needs it. */
        if ((status = cu.MemsetD8(at, 0, LEN)) != SUCCESS) {
            free_buffer(buffer);
            break;
        }
        EXPECT(count < COUNT(buffers));
        buffers[count++] = buffer;
    }
    EXPECT_STATUS(status, OUT_OF_MEMORY);
    churn(buffers, count);
}

void run(void) {
    const char *full = getenv("FULL");
    buffers[count++] = new_buffer(LEN);
    if (!strcmp(full, "card")) leave_free(2 * PAGE);
    if (!strcmp(full, "system")) CHECK(DRIVER(standinLimitPinning, (size_t), 3 * PAGE));
    fill();
    size_t before = count;
    if (!strcmp(full, "card")) {
        leave_free(4 * BUDGET);
    } else {
        free_buffer(buffers[--count]);
        before--;
    }
    fill();
    EXPECT(count > before);
}
