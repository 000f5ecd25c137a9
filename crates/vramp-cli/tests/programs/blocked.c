/* Work that holds most of the budget waits for work that the same thread has yet to submit, and that
 * later work needs paging. Waiting for a victim without a bound would never end. */
#include "support.h"

enum { WAIT_EQUAL = 1 };

void run(void) {
    Handle waiter = new_stream(), opener = new_stream();
    Buffer late = new_buffer(BUDGET * 3 / 4), early = new_buffer(BUDGET * 3 / 4), word = new_buffer(3 * MIB);
    int *gate = pinned(sizeof *gate);

    mix_when_open(early, gate, waiter);
    mix(late, late, opener);
    CHECK(cu.StreamWriteValue32(opener, (Addr)gate, 1, 0));
    CHECK(cu.CtxSynchronize());

    /* The same with a stream that waits on a word of device memory, which starts evicted. */
    uint32_t *value = (uint32_t *)(word.model + 2 * MIB);
    ++*value;
    evict();
    CHECK(cu.StreamWaitValue32(waiter, word.at + 2 * MIB, *value, WAIT_EQUAL));
    mix(early, early, waiter);
    mix(late, late, opener);
    CHECK(cu.StreamWriteValue32(opener, word.at + 2 * MIB, *value, 0));
    CHECK(cu.CtxSynchronize());

    evict();
    VERIFY(early);
    VERIFY(late);
    VERIFY(word);
}
