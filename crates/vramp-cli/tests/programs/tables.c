/* A buffer is found through each kind of pointer table, though it is evicted after the table is made. */
#include "support.h"

#define LEN (4 * MIB)
#define PARAMS (size_t[]){0, 8, 16}, (size_t[]){8, 8, 8}, 3

static Addr *constant;
static Handle follow_kernel, store_kernel, constant_kernel, map_kernel;

static void stir(Addr at) {
    mix_bytes((void *)at, (void *)at, LEN);
}

/* Follows `len` pointers from `to`. */
static void follow_body(const void *params) {
    Mix p = *(const Mix *)params;
    while (p.len--) p.to = *(Addr *)p.to;
    stir(p.to);
}

static void store_body(const void *params) {
    const Mix *p = params;
    ((Addr *)p->to)[p->len] = p->from;
}

static void constant_body(const void *params) {
    (void)params;
    stir(*constant);
}

static void map_body(const void *params) {
    stir(~((const Mix *)params)->to);
}

static void launch(Handle kernel, Addr to, Addr from, uint64_t len) {
    CHECK(cu.LaunchKernel(kernel, ONE_THREAD, 0, (void *[]){&to, &from, &len}, NULL));
}

static void reach(Buffer target, Handle kernel, Addr start, uint64_t hops) {
    CHECK(cu.StreamSynchronize(0));
    evict();
    launch(kernel, start, 0, hops);
    mix_bytes(target.model, target.model, LEN);
    VERIFY(target);
}

static Addr allocate(size_t len) {
    Addr at;
    CHECK(cu.MemAlloc(&at, len));
    return at;
}

/* Device memory that is not vramp's, as a module's variables are not. */
static Addr foreign(void) {
    Addr at;
    unsigned long long frame;
    CHECK(cu.MemAddressReserve(&at, 2 * MIB, 0, 0, 0));
    CHECK(cu.MemCreate(&frame, 2 * MIB, &(FrameProps){.type = PINNED, .location = {ON_DEVICE, 0}}, 0));
    CHECK(cu.MemMap(at, 2 * MIB, 0, frame, 0));
    CHECK(cu.MemSetAccess(at, 2 * MIB, &(Access){{ON_DEVICE, 0}, 3}, 1));
    return at;
}

void run(void) {
    follow_kernel = define_kernel("follow", follow_body, PARAMS);
    store_kernel = define_kernel("store", store_body, PARAMS);
    constant_kernel = define_kernel("constant", constant_body, PARAMS);
    map_kernel = define_kernel("map", map_body, PARAMS);

    /* Built while the job is small, by a kernel that has stored plain numbers before. */
    Buffer first = new_buffer(LEN);
    Addr built = allocate(16);
    launch(store_kernel, built, 7, 0);
    launch(store_kernel, built, first.at, 0);
    Buffer second = new_buffer(LEN);
    launch(store_kernel, built, second.at, 1);
    reach(first, follow_kernel, built, 1);
    reach(second, follow_kernel, built + 8, 1);

    Addr uploaded = allocate(64), copied = allocate(LEN), nothing[8] = {0}, table[8] = {[5] = first.at};
    CHECK(cu.MemcpyHtoD(uploaded, table, sizeof table));
    reach(first, follow_kernel, uploaded + 40, 1);
    CHECK(cu.MemcpyDtoD(copied + MIB, uploaded + 40, 8));
    CHECK(cu.MemFree(uploaded));
    reach(first, follow_kernel, copied + MIB, 1);

    Addr head = allocate(8), link = copied + MIB;
    CHECK(cu.Memcpy(head, (Addr)&link, 8));
    reach(first, follow_kernel, head, 2);

    /* A workspace whose table is written anew. */
    for (int round = 0; round < 3; round++) {
        Buffer target = round % 2 ? first : second;
        launch(store_kernel, copied, target.at, 0);
        reach(target, follow_kernel, copied, 1);
    }

    Addr *on_host = pinned(4096);
    on_host[3] = second.at;
    reach(second, follow_kernel, (Addr)(on_host + 3), 1);

    constant = (Addr *)foreign();
    CHECK(cu.MemcpyHtoD((Addr)constant, &first.at, 8));
    reach(first, constant_kernel, 0, 0);
    CHECK(cu.MemcpyHtoD((Addr)constant, nothing, sizeof nothing));

    int (*describe)(void *, Addr) = driver_symbol("cuTensorMapReplaceAddress");
    Addr map[16];
    CHECK(describe(map, second.at));
    reach(second, map_kernel, map[0], 0);
}
