/* Two processes share buffers by IPC handles while both page. The importer is this program again. */
#include "card.h"

#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    char bytes[64];
} Ipc;

/* What the exporter leaves in a file. */
typedef struct {
    Ipc large, small, freed;
} Offer;

enum { LARGE = 5 * MIB + 8, SMALL = 1000, LAZY_PEER_ACCESS = 1, RANGE_START = 11, RANGE_SIZE = 12 };

static int get(Ipc *handle, Addr at) {
    return DRIVER(cuIpcGetMemHandle, (Ipc *, Addr), handle, at);
}

static int open_handle(Addr *at, Ipc handle) {
    return DRIVER(cuIpcOpenMemHandle_v2, (Addr *, Ipc, unsigned), at, handle, LAZY_PEER_ACCESS);
}

static int close_handle(Addr at) {
    return DRIVER(cuIpcCloseMemHandle, (Addr), at);
}

static Buffer known(Addr at, size_t len) {
    Buffer buffer = {at, len, malloc(len)};
    for (size_t i = 0; i < len; i++) buffer.model[i] = i % 251 + i / MIB;
    return buffer;
}

static Buffer new_known(size_t len) {
    Buffer buffer = known(new_buffer(len).at, len);
    CHECK(cu.MemcpyHtoD(buffer.at, buffer.model, len));
    return buffer;
}

static void use(Ipc handle, size_t len) {
    Addr at, again, start;
    size_t size;
    int type;
    CHECK(open_handle(&at, handle));
    CHECK(open_handle(&again, handle));
    EXPECT(again == at);
    CHECK(cu.MemGetAddressRange(&start, &size, at + len - 1));
    EXPECT(start == at && size == len);
    start = size = 0;
    CHECK(cu.PointerGetAttributes(3, (int[]){RANGE_START, RANGE_SIZE, 2}, (void *[]){&start, &size, &type}, at + 8));
    EXPECT(start == at && size == len && type == MEMORY_DEVICE);
    EXPECT_STATUS(close_handle(at + 8), INVALID_VALUE);
    CHECK(close_handle(at));

    Buffer buffer = known(at, len);
    evict();
    VERIFY(buffer);
    mix(buffer, buffer, 0);
    CHECK(close_handle(at));
    EXPECT(cu.PointerGetAttribute(&type, 2, at) != SUCCESS);
}

static void import(void) {
    Offer offer;
    Addr at;
    FILE *file = fopen("offer", "rb");
    EXPECT(file && fread(&offer, sizeof offer, 1, file) == 1);
    use(offer.large, LARGE);
    use(offer.small, SMALL);
    EXPECT_STATUS(open_handle(&at, offer.freed), INVALID_HANDLE);
    /* The driver answers for handles that are not vramp's. */
    EXPECT_STATUS(open_handle(&at, (Ipc){{1}}), INVALID_VALUE);
    /* Any damage after the magic number shows. */
    for (size_t i = 8; i < sizeof offer.large; i += 8) {
        Ipc damaged = offer.large;
        damaged.bytes[i] ^= 1;
        EXPECT_STATUS(open_handle(&at, damaged), INVALID_HANDLE);
    }
    _Exit(0);
}

void run(void) {
    if (getenv("IMPORTER")) import();
    Offer offer;
    Ipc again;
    Addr at;
    Buffer others[] = {new_buffer(3 * MIB), new_buffer(512), new_buffer(3 * MIB)};
    Buffer large = new_known(LARGE), small = new_known(SMALL), freed = new_buffer(MIB);
    evict();
    CHECK(get(&offer.large, large.at));
    CHECK(get(&offer.small, small.at));
    CHECK(get(&offer.freed, freed.at));
    CHECK(get(&again, large.at + 8));
    EXPECT(!memcmp(&again, &offer.large, sizeof again));
    EXPECT_STATUS(open_handle(&at, again), INVALID_CONTEXT);
    free_buffer(freed);
    freed = new_buffer(MIB);
    CHECK(get(&again, freed.at));
    EXPECT(memcmp(&again, &offer.freed, sizeof again));
    for (size_t len = BUDGET - PAGE; len <= 2 * BUDGET; len += BUDGET) {
        CHECK(cu.MemAlloc(&at, len));
        EXPECT_STATUS(get(&again, at), OUT_OF_MEMORY);
        CHECK(cu.MemFree(at));
    }

    FILE *file = fopen("offer", "wb");
    EXPECT(file && fwrite(&offer, sizeof offer, 1, file) == 1 && !fclose(file));
    setenv("IMPORTER", "1", 1);
    unsetenv("VRAMP_STATS");
    pid_t child = fork();
    if (!child) _Exit(execl("/proc/self/exe", "ipc", "lookup5", NULL));
    int status;
    do {
        churn(others, COUNT(others));
        evict();
    } while (!waitpid(child, &status, WNOHANG));
    EXPECT(status == 0);
    mix_bytes(large.model, large.model, LARGE);
    mix_bytes(small.model, small.model, SMALL);
    VERIFY(large);
    VERIFY(small);
}
