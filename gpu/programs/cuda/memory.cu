// Memory that does not come from cudaMalloc alone, used beside memory that does.
#include <cuda.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.cuh"

#define DRIVER(name) ((decltype(&name))driver_entry(#name))

static void *driver_entry(const char *name) {
    void *entry = nullptr;
    CHECK(cudaGetDriverEntryPointByVersion(name, &entry, 12000, cudaEnableDefault));
    REQUIRE(entry);
    return entry;
}

// Puts two more buffers among those of a working set.
static Buffers stir_with(Word *first, Word *second) {
    Buffers buffers = working_set();
    launch(fill, 0, first, 100u);
    launch(fill, 0, second, 101u);
    buffers.insert(buffers.begin() + COUNT / 2, first);
    buffers.push_back(second);
    stir(buffers);
    return buffers;
}

static Buffers own_mappings() {
    CUmemAllocationProp kind = {};
    kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr base;
    CHECK(DRIVER(cuMemAddressReserve)(&base, 2 * BYTES, 0, 0, 0));
    CUmemGenericAllocationHandle blocks[2];
    for (auto &block : blocks) CHECK(DRIVER(cuMemCreate)(&block, BYTES, &kind, 0));
    auto map_from = [&](int first) {
        for (int i = 0; i < 2; i++) CHECK(DRIVER(cuMemMap)(base + i * BYTES, BYTES, 0, blocks[i ^ first], 0));
        CHECK(DRIVER(cuMemSetAccess)(base, 2 * BYTES, &access, 1));
    };
    map_from(0);
    Buffers buffers = stir_with((Word *)base, (Word *)base + WORDS);
    CHECK(cudaDeviceSynchronize());
    for (int i = 0; i < 2; i++) CHECK(DRIVER(cuMemUnmap)(base + i * BYTES, BYTES));
    map_from(1);
    stir(buffers, 0, 1);
    return buffers;
}

static Buffers managed() {
    Word *memory;
    CHECK(cudaMallocManaged(&memory, 2 * BYTES));
    Buffers buffers = stir_with(memory, memory + WORDS);
    CHECK(cudaDeviceSynchronize());
    for (size_t i = 0; i < WORDS; i += 1 << 16) memory[i] += memory[WORDS + i];
    stir(buffers, 0, 1);
    return buffers;
}

static Buffers own_pool() {
    cudaMemPoolProps kind = {};
    kind.allocType = cudaMemAllocationTypePinned;
    kind.location.type = cudaMemLocationTypeDevice;
    cudaMemPool_t pool;
    CHECK(cudaMemPoolCreate(&pool, &kind));
    uint64_t keep = UINT64_MAX, used;
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
    cudaStream_t stream = new_stream();
    auto filled = [&](Word seed) {
        Word *buffer;
        CHECK(cudaMallocFromPoolAsync(&buffer, BYTES, pool, stream));
        launch(fill, stream, buffer, seed);
        return buffer;
    };
    Buffers buffers;
    for (int i = 0; i < COUNT; i++) buffers.push_back(filled(i));
    in_rounds(buffers, [&](int i, int j) {
        Word *next = filled(j);
        launch(mix, stream, next, buffers[i]);
        launch(mix, stream, next, buffers[j]);
        CHECK(cudaFreeAsync(buffers[i], stream));
        buffers[i] = next;
    });
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemPoolTrimTo(pool, 0));
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    REQUIRE(used == COUNT * BYTES);
    return buffers;
}

// The two processes take turns at one buffer. Each waits for its turn on the host, by reading a byte.
static Buffers ipc_owner() {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    pid_t peer = fork();
    REQUIRE(peer >= 0);
    if (peer == 0) {
        dup2(ends[1], STDIN_FILENO);
        execl("/proc/self/exe", "memory", "ipc_peer", nullptr);
        _exit(127);
    }
    close(ends[1]);
    Buffers buffers = working_set();
    cudaIpcMemHandle_t handle;
    CHECK(cudaIpcGetMemHandle(&handle, buffers[3]));
    REQUIRE(write(ends[0], &handle, sizeof handle) == sizeof handle);
    char turn = 0;
    for (int round = 0; round < ROUNDS; round++) {
        stir(buffers, 0, 1);
        CHECK(cudaDeviceSynchronize());
        REQUIRE(write(ends[0], &turn, 1) == 1 && read(ends[0], &turn, 1) == 1);
    }
    close(ends[0]);
    int status;
    REQUIRE(waitpid(peer, &status, 0) == peer && status == 0);
    return buffers;
}

static Buffers ipc_peer() {
    cudaIpcMemHandle_t handle;
    REQUIRE(recv(STDIN_FILENO, &handle, sizeof handle, MSG_WAITALL) == sizeof handle);
    void *shared;
    CHECK(cudaIpcOpenMemHandle(&shared, handle, cudaIpcMemLazyEnablePeerAccess));
    Buffers buffers = working_set(2, 100);
    buffers.push_back((Word *)shared);
    for (char turn; read(STDIN_FILENO, &turn, 1) == 1;) {
        stir(buffers, 0, 1);
        CHECK(cudaDeviceSynchronize());
        REQUIRE(write(STDIN_FILENO, &turn, 1) == 1);
    }
    CHECK(cudaIpcCloseMemHandle(shared));
    exit(0);
}

// It starts small, waits for a line of input, and then grows to 2 GiB.
static Buffers growing() {
    Buffers buffers = working_set(8);
    stir(buffers, 0, 1);
    CHECK(cudaDeviceSynchronize());
    say_ready();
    REQUIRE(getchar() == '\n');
    for (Word *buffer : working_set(56, 8)) buffers.push_back(buffer);
    stir(buffers, 0, 2);
    return buffers;
}

int main(int argc, char **argv) {
    return run(argc, argv, {{"own_mappings", own_mappings}, {"managed", managed}, {"own_pool", own_pool},
                            {"ipc_owner", ipc_owner}, {"ipc_peer", ipc_peer}, {"growing", growing}});
}
