/* Questions about an evicted buffer and about free memory get the answers that frameworks count on. */
#include "support.h"

enum { CONTEXT = 1, TYPE = 2, DEVICE_POINTER = 3, ID = 7, MANAGED = 8, ORDINAL = 9, START = 11, SIZE = 12 };

static uint64_t wide_attribute(int which, Addr at) {
    uint64_t value = -1;
    CHECK(cu.PointerGetAttribute(&value, which, at));
    return value;
}

static void check_pointer(Buffer buffer, size_t offset) {
    Addr at = buffer.at + offset, start;
    size_t len;
    CHECK(cu.MemGetAddressRange(&start, &len, at));
    EXPECT(start == buffer.at && len == buffer.len);
    CHECK(cu.MemGetAddressRange(NULL, &len, at));
    EXPECT(wide_attribute(START, at) == buffer.at && wide_attribute(SIZE, at) == buffer.len);
    EXPECT(wide_attribute(DEVICE_POINTER, at) == at && wide_attribute(CONTEXT, at) == (uintptr_t)context);
    EXPECT(wide_attribute(ID, at) == wide_attribute(ID, buffer.at));

    /* The odd elements catch an answer that is too wide. */
    int narrow[6] = {0, -1, -1, -1, 0, -1};
    void *places[] = {&narrow[0], &narrow[2], &narrow[4], &start};
    start = 0;
    CHECK(cu.PointerGetAttributes(4, (int[]){TYPE, ORDINAL, MANAGED, DEVICE_POINTER}, places, at));
    EXPECT(!memcmp(narrow, (int[]){MEMORY_DEVICE, -1, 0, -1, 0, -1}, sizeof narrow) && start == at);
}

static void check_free_memory(size_t live) {
    size_t free, total, device_total;
    CHECK(cu.MemGetInfo(&free, &total));
    CHECK(cu.DeviceTotalMem(&device_total, 0));
    EXPECT(free + live <= total && total == device_total);

    /* PyTorch takes all that is free to size its workspaces. */
    Addr rest;
    EXPECT(free > 0);
    CHECK(cu.MemAlloc(&rest, free));
    CHECK(cu.MemFree(rest));
}

void run(void) {
    check_free_memory(0);
    Buffer small = new_buffer(1000), first = new_buffer(5 * MIB + 24), second = new_buffer(BUDGET);
    evict();
    check_free_memory(small.len + first.len + second.len + BUDGET);

    check_pointer(small, 999);
    check_pointer(first, 0);
    check_pointer(first, first.len - 1);
    check_pointer(second, 3 * MIB);
    EXPECT(wide_attribute(ID, first.at) != wide_attribute(ID, second.at));

    int type = -1;
    CHECK(cu.PointerGetAttribute(&type, TYPE, (Addr)pinned(64)));
    EXPECT(type == MEMORY_HOST);
    EXPECT_STATUS(cu.PointerGetAttribute(&type, TYPE, (Addr)first.model), INVALID_VALUE);
    VERIFY(first);
    free_buffer(first);
    EXPECT_STATUS(cu.PointerGetAttribute(&type, TYPE, first.at + MIB), INVALID_VALUE);
    EXPECT(cu.MemGetAddressRange(NULL, &(size_t){0}, first.at + MIB) != SUCCESS);
}
