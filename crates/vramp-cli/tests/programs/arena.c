/* An allocator that takes one region larger than the budget and carves it up, as XLA's does.
 * ARENA says where the region comes from, and ROUNDS how often each kind of work repeats. */
#include "card.h"
#include "graph/graph.h"

#include <unistd.h>

#define REGION (3 * BUDGET)
#define PARTS 8
#define PART (REGION / PARTS)

enum { AS_DESCRIPTOR = 1, RECOMMENDED = 1, READ_WRITE = 3, FIT_FOR_RDMA = 1 << 8, REFUSED = 801 };

static Buffer parts[PARTS];
static int rounds;

static void carve(Addr region) {
    for (size_t i = 0; i < PARTS; i++) parts[i] = adopt(region + i * PART, PART);
}

static void verify_parts(void) {
    CHECK(cu.CtxSynchronize());
    for (size_t i = 0; i < PARTS; i++) VERIFY(parts[i]);
}

static void launches(void) {
    for (int round = 0; round < rounds; round++)
        for (size_t i = 0; i < PARTS; i++) mix(parts[i], parts[(i + 3) % PARTS], 0);
}

static void copies(void) {
    for (int round = 0; round < rounds; round++) {
        Buffer to = parts[round * 3 % PARTS], from = parts[(round * 3 + 4) % PARTS];
        CHECK(cu.MemcpyDtoDAsync(to.at, from.at, PART, 0));
        memcpy(to.model, from.model, PART);
        mix(from, to, 0);
    }
}

/* One executable graph, whose copy is pointed at other parts before each launch. */
static void graphs(void) {
    Handle graph = new_graph(), copy = ADD(MemcpyNode, graph, copy_of(parts[0].at, parts[4].at, PART));
    ADD(KernelNode, graph, mix_of(parts[1], parts[6]));
    Handle executable = instantiate(graph);
    for (int round = 0; round < rounds; round++) {
        Buffer to = parts[round * 3 % PARTS], from = parts[(round * 3 + 4) % PARTS];
        DO(GraphExecMemcpyNodeSetParams, executable, copy, copy_of(to.at, from.at, PART), context);
        play(executable);
        memcpy(to.model, from.model, PART);
        mix_models(parts[1], parts[6]);
    }
}

static void work(void) {
    const char *kinds = getenv("WORK");
    if (strstr(kinds, "launches")) launches();
    if (strstr(kinds, "copies")) copies();
    if (strstr(kinds, "graphs")) graphs();
    verify_parts();
}

/* XLA and ncclMemAlloc make these very calls, and the export may come at any time after them. */
static void exportable(void) {
    FrameProps props = {PINNED, AS_DESCRIPTOR, {ON_DEVICE, 0}, {0, FIT_FOR_RDMA}};
    size_t granularity;
    Block block, retained, imported;
    Addr region;
    int file;
    DO(MemGetAllocationGranularity, &granularity, &props, RECOMMENDED);
    CHECK(cu.MemCreate(&block, REGION, &props, 0));
    CHECK(cu.MemAddressReserve(&region, REGION, granularity, 0, 0));
    CHECK(cu.MemMap(region, REGION, 0, block, 0));
    CHECK(cu.MemSetAccess(region, REGION, &(Access){{ON_DEVICE, 0}, READ_WRITE}, 1));
    carve(region);
    work();

    DO(MemRetainAllocationHandle, &retained, region + PART);
    DO(MemExportToShareableHandle, &file, retained, AS_DESCRIPTOR, 0);
    CHECK(cu.MemRelease(retained));
    DO(MemImportFromShareableHandle, &imported, file, AS_DESCRIPTOR);
    close(file);
    mix((Buffer){map_block(imported, REGION), PART, parts[0].model}, parts[1], 0);
    verify_parts();

    CHECK(cu.MemUnmap(region, REGION));
    CHECK(cu.MemRelease(block));
    CHECK(cu.MemAddressFree(region, REGION));
}

/* XLA settles for a block that cannot be exported. */
static void settling(void) {
    FrameProps props = {PINNED, AS_DESCRIPTOR, {ON_DEVICE, 0}, {0, FIT_FOR_RDMA}};
    Block block;
    Addr region, elsewhere;
    EXPECT_STATUS(cu.MemCreate(&block, REGION, &props, 0), REFUSED);
    props.handle_types = 0;
    CHECK(cu.MemCreate(&block, REGION, &props, 0));
    CHECK(cu.MemAddressReserve(&region, REGION, 2 * MIB, 0, 0));
    CHECK(cu.MemAddressReserve(&elsewhere, REGION, 2 * MIB, 0, 0));
    EXPECT_STATUS(cu.MemMap(elsewhere, REGION, 0, block, 0), REFUSED);
    CHECK(cu.MemMap(region, REGION, 0, block, 0));
    CHECK(cu.MemSetAccess(region, REGION, &(Access){{ON_DEVICE, 0}, READ_WRITE}, 1));
    carve(region);
    work();
    CHECK(cu.MemUnmap(region, REGION));
    CHECK(cu.MemRelease(block));
    CHECK(cu.MemAddressFree(region, REGION));
    CHECK(cu.MemAddressFree(elsewhere, REGION));
}

static void plain(void) {
    Addr region;
    CHECK(cu.MemAlloc(&region, REGION));
    carve(region);
    work();
    CHECK(cu.MemFree(region));
}

void run(void) {
    rounds = atoi(getenv("ROUNDS"));
    const char *arena = getenv("ARENA");
    !strcmp(arena, "exportable") ? exportable() : !strcmp(arena, "settling") ? settling() : plain();
}
