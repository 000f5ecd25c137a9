// Exercises the tasks of vramp.h on two devices, with or without `vramp run`. It prints "passed", or what failed.
//
//     vramp sdk --prefix sdk
//     nvcc -arch=native tasks.cu -o tasks -Isdk/include -Lsdk/lib -lvramp -Xlinker=-rpath,$PWD/sdk/lib
//
// The devices share GPU 0, unless VRAMP_DEVICES says otherwise. Built as C instead, for machines without
// a GPU, it runs on the CPU back end or the stand-in driver.
#include <vramp.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define CHECK(call) EXPECT((call) == VRAMP_OK)
#define REFUSED(call, status, words) EXPECT((call) == VRAMP_ERROR_##status && strstr(vramp_last_error(), words))
#define COUNT_UP(counter) __atomic_add_fetch(&(counter), 1, __ATOMIC_SEQ_CST)
#define NOW(counter) __atomic_load_n(&(counter), __ATOMIC_SEQ_CST)
#define MIXED(p, i) (((p).keeps ? (p).to[i] * 1664525u : 0) + ((p).from ? (p).from[i] : 0) + (p).salt + (uint32_t)(i))

enum { ANY = -1, HOST = -2, PIECES = 12 };

typedef struct {
    uint32_t *to;
    const uint32_t *from;
    uint64_t count;
    uint32_t keeps, salt;
} Mix;

// Data, and the words that it should hold.
typedef struct {
    vramp_data data;
    uint32_t *model;
    uint64_t bytes;
} Array;

static vramp_tasks tasks;
static uint64_t budget;
static int submitted, released, ran_on[2], lent, taken_back, met;

static void fail(int line, const char *what) {
    fprintf(stderr, "tasks.cu:%d: expected %s; the last error is \"%s\"\n", line, what, vramp_last_error());
    _exit(1);
}

static void mix_on_host(const void *parameters) {
    Mix p = *(const Mix *)parameters;
    for (size_t i = 0; i < p.count; i++) p.to[i] = MIXED(p, i);
}

#ifdef __CUDACC__
#define VRAM "128MiB"

// It dawdles first, so that work which came too early would show.
static __global__ void mix_kernel(Mix p) {
    for (long long start = clock64(); clock64() - start < 400000;) {}
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < p.count; i += gridDim.x * blockDim.x) p.to[i] = MIXED(p, i);
}

static int launch(Mix p, const vramp_frame *frame) {
    mix_kernel<<<64, 256, 0, (cudaStream_t)frame->stream>>>(p);
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? 0 : vramp_fail(cudaGetErrorString(error));
}
#else
#define VRAM "16MiB"
#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))dlsym(driver, #name))
#define THREE unsigned, unsigned, unsigned

static int launch(Mix p, const vramp_frame *frame) {
    static void *driver, *kernels[2];
    void *module, **kernel = &kernels[frame->device];
    size_t offset = 0, size = sizeof p;
    if (!*kernel) {
        EXPECT(driver = dlopen("libcuda.so.1", RTLD_NOW));
        DRIVER(standinRegisterKernel, const char *, void (*)(const void *), size_t *, size_t *, size_t)
        ("mix", mix_on_host, &offset, &size, 1);
        CHECK(DRIVER(cuModuleLoadData, void **, const char *)(&module, "any image"));
        CHECK(DRIVER(cuModuleGetFunction, void **, void *, const char *)(kernel, module, "mix"));
    }
    return DRIVER(cuLaunchKernel, void *, THREE, THREE, unsigned, void *, void **, void **)(
        *kernel, 1, 1, 1, 1, 1, 1, 0, frame->stream, (void *[]){&p}, NULL);
}
#endif

static int mix_body(const vramp_frame *frame, void *user) {
    Mix p = *(Mix *)user;
    p.to = (uint32_t *)frame->addresses[0];
    p.from = frame->count > 1 ? (uint32_t *)frame->addresses[1] : NULL;
    if (frame->device >= 0) COUNT_UP(ran_on[frame->device]);
    if (frame->stream) return launch(p, frame);
    mix_on_host(&p);
    return 0;
}

static void count_release(void *user) {
    (void)user;
    COUNT_UP(released);
}

// Submits a task, or adds it to a scope.
static vramp_status give(vramp_scope scope, const char *name, int where, const vramp_access *accesses, size_t count,
                         int (*body)(const vramp_frame *, void *), void *user, size_t user_bytes) {
    int place = where == ANY ? VRAMP_ON_ANY_DEVICE : where == HOST ? VRAMP_ON_HOST : VRAMP_ON_DEVICE;
    vramp_task task = {name, accesses, count, body, user, user_bytes, count_release, place, where};
    submitted++;
    return scope ? vramp_scope_add(tasks, scope, &task, sizeof task) : vramp_tasks_submit(tasks, &task, sizeof task);
}

// Gives a task that mixes `from`, if any, into `to`. The result does the same to the models.
static Mix give_mix(vramp_scope scope, int where, Array to, int mode, const Array *from) {
    vramp_access accesses[] = {{to.data, mode}, {from ? from->data : 0, VRAMP_READ}};
    Mix p = {to.model, from ? from->model : NULL, to.bytes / 4, mode == VRAMP_READ_WRITE, (uint32_t)submitted};
    CHECK(give(scope, "mix", where, accesses, from ? 2 : 1, mix_body, &p, sizeof p));
    return p;
}

static void mix(int where, Array to, int mode, const Array *from) {
    Mix p = give_mix(0, where, to, mode, from);
    mix_on_host(&p);
}

static Array temporary(const char *name, uint64_t bytes) {
    Array array = {0, (uint32_t *)calloc(bytes, 1), bytes};
    CHECK(vramp_data_create(tasks, name, bytes, &array.data));
    return array;
}

static int holds(Array array) {
    const void *memory;
    CHECK(vramp_data_fetch(tasks, array.data, &memory));
    return !memcmp(memory, array.model, array.bytes);
}

static void finish(Array array) {
    EXPECT(holds(array));
    CHECK(vramp_data_destroy(tasks, array.data));
    free(array.model);
}

static vramp_task_stats settled(void) {
    vramp_task_stats stats;
    CHECK(vramp_tasks_wait(tasks));
    CHECK(vramp_tasks_get_stats(tasks, &stats, sizeof stats));
    return stats;
}

static void copies_only_what_is_needed(void) {
    uint64_t bytes = 1 << 20;
    uint32_t *home = (uint32_t *)calloc(bytes, 1);
    Array x = {0, (uint32_t *)calloc(bytes, 1), bytes}, y = temporary("y", bytes);
    home[7] = x.model[7] = 7;
    CHECK(vramp_data_register(tasks, "x", bytes, home, &x.data));
    mix(0, y, VRAMP_WRITE, &x);
    mix(0, y, VRAMP_READ_WRITE, &x);
    vramp_task_stats stats = settled();
    EXPECT(stats.tasks == 2 && stats.bytes_to_device == bytes && !stats.bytes_to_host && !stats.peak_host_bytes);

    mix(1, x, VRAMP_WRITE, &y);
    stats = settled();
    EXPECT(getenv("STANDIN_NO_PEERS") ? stats.bytes_to_host == bytes : stats.bytes_between_devices == bytes && !stats.bytes_to_host);
    int before = NOW(ran_on[1]);
    mix(ANY, x, VRAMP_READ_WRITE, NULL);
    settled();
    EXPECT(NOW(ran_on[1]) == before + 1);

    mix(HOST, y, VRAMP_READ_WRITE, &x);
    EXPECT(settled().host_bytes >= bytes);
    mix(0, y, VRAMP_READ_WRITE, NULL);
    mix(0, x, VRAMP_READ_WRITE, &y);
    EXPECT(settled().host_bytes == 0);
    CHECK(vramp_data_push(tasks, y.data));
    CHECK(vramp_data_destroy(tasks, x.data));
    EXPECT(!memcmp(home, x.model, bytes));
    finish(y);
    free(home), free(x.model);
}

static void *lend(uint64_t bytes, void *user) {
    EXPECT(user == &lent);
    COUNT_UP(lent);
    return malloc(bytes);
}

static void take_back(void *memory, uint64_t bytes, void *user) {
    EXPECT(bytes == budget / 4 && user == &lent);
    COUNT_UP(taken_back);
    free(memory);
}

// Three budgets of data, half of it with callbacks, go through tasks on device 0 and then anywhere.
static void outgrows_the_budgets(void) {
    vramp_allocator allocator = {lend, take_back, &lent, count_release};
    Array pieces[PIECES];
    for (int i = 0; i < PIECES; i++) {
        pieces[i] = temporary("piece", budget / 4);
        if (i % 2) {
            CHECK(vramp_data_destroy(tasks, pieces[i].data));
            CHECK(vramp_data_create_with(tasks, "lent", budget / 4, &allocator, sizeof allocator, &pieces[i].data));
            submitted++;
        }
        mix(0, pieces[i], VRAMP_WRITE, NULL);
    }
    settled();
    EXPECT(NOW(lent) > 0);
    for (unsigned step = 0, seed = 1; step < 30; step++) {
        seed = seed * 1103515245u + 12345u;
        unsigned to = (seed >> 8) % PIECES, from = (to + 1 + (seed >> 16) % (PIECES - 1)) % PIECES;
        mix((int)(seed >> 28) % 4 - 2, pieces[to], VRAMP_READ_WRITE, &pieces[from]);
    }
    for (int i = 0; i < PIECES; i++) finish(pieces[i]);
    for (int device = 0; device < 2; device++) {
        vramp_stats stats;
        CHECK(vramp_get_stats(device, &stats, sizeof stats));
        EXPECT(stats.peak_held_bytes > 0 && stats.peak_held_bytes <= budget);
    }
}

static void evicts_to_an_idle_peer(void) {
    Array pieces[5];
    vramp_task_stats before = settled();
    for (int i = 0; i < 5; i++) mix(0, pieces[i] = temporary("piece", budget / 4), VRAMP_WRITE, NULL);
    EXPECT(getenv("STANDIN_NO_PEERS") || settled().bytes_between_devices > before.bytes_between_devices);
    for (int i = 0; i < 5; i++) mix(0, pieces[i], VRAMP_READ_WRITE, &pieces[(i + 1) % 5]);
    for (int i = 0; i < 5; i++) finish(pieces[i]);
}

static int meet(const vramp_frame *frame, void *user) {
    (void)frame, (void)user;
    COUNT_UP(met);
    for (int tries = 0; NOW(met) < 2 && tries < 10000; tries++) usleep(1000);
    return NOW(met) < 2;
}

static int after_meeting(const vramp_frame *frame, void *user) {
    (void)user;
    return frame->addresses[0] || NOW(met) != 2;
}

static void overlaps_and_orders_by_tokens(void) {
    vramp_access tokens[] = {{0, VRAMP_WRITE}, {0, VRAMP_WRITE}};
    for (int i = 0; i < 2; i++) {
        CHECK(vramp_data_create(tasks, NULL, 0, &tokens[i].data));
        CHECK(give(0, "meet", HOST, &tokens[i], 1, meet, NULL, 0));
        tokens[i].mode = VRAMP_READ;
    }
    CHECK(give(0, "after", ANY, tokens, 2, after_meeting, NULL, 0));
    settled();
}

static int give_up(const vramp_frame *frame, void *user) {
    (void)frame;
    return user ? vramp_fail((const char *)user) : 42;
}

static int wait_for_itself(const vramp_frame *frame, void *user) {
    (void)frame, (void)user;
    return vramp_tasks_wait(tasks);
}

static void failures_spread_and_heal(void) {
    const void *memory;
    Array a = temporary("apple", 4096), b = temporary("berry", 4096);
    vramp_access access = {a.data, VRAMP_READ};
    REFUSED(give(0, "early", ANY, &access, 1, give_up, NULL, 0), INVALID, "apple");
    access.mode = VRAMP_WRITE;
    int before = NOW(ran_on[0]);
    CHECK(give(0, "pivot", 0, &access, 1, give_up, (void *)"it is singular", 0));
    mix(0, b, VRAMP_WRITE, &a);
    REFUSED(vramp_data_fetch(tasks, b.data, &memory), TASK, "pivot");
    REFUSED(vramp_tasks_wait(tasks), TASK, "it is singular");
    EXPECT(strstr(vramp_last_error(), "pivot") && NOW(ran_on[0]) == before);
    CHECK(give(0, NULL, HOST, NULL, 0, give_up, NULL, 0));
    REFUSED(vramp_tasks_wait(tasks), TASK, "42");
    CHECK(give(0, "selfish", 1, NULL, 0, wait_for_itself, NULL, 0));
    REFUSED(vramp_tasks_wait(tasks), TASK, "its own");
    mix(0, a, VRAMP_WRITE, NULL);
    mix(1, b, VRAMP_WRITE, &a);
    finish(a), finish(b);

    REFUSED(give(0, "stale", ANY, &access, 1, give_up, NULL, 0), INVALID, "");
    REFUSED(give(0, "astray", 2, NULL, 0, give_up, NULL, 0), INVALID, "device 2");
    REFUSED(give(0, "empty", ANY, NULL, 0, NULL, NULL, 0), INVALID, "body");
    REFUSED(vramp_data_destroy(tasks, a.data), INVALID, "");
    REFUSED(vramp_scope_submit(tasks, 0), INVALID, "");
}

static int load(const vramp_frame *frame, void *user) {
    vramp_part part = {frame->addresses[0], 0, 4096};
    return vramp_file_read(frame->device, *(vramp_file *)user, &part, 1, frame->stream);
}

static void a_body_reads_a_file(void) {
    vramp_file file;
    FILE *same = fopen("/proc/self/exe", "rb");
    CHECK(vramp_file_open("/proc/self/exe", VRAMP_FILE_READ, &file));
    for (int device = 0; device < 2; device++) {
        Array array = temporary("loaded", 4096);
        vramp_access access = {array.data, VRAMP_WRITE};
        EXPECT(same && !fseek(same, 0, SEEK_SET) && fread(array.model, 4096, 1, same) == 1);
        CHECK(give(0, "load", device, &access, 1, load, &file, sizeof file));
        mix(device, array, VRAMP_READ_WRITE, NULL);
        finish(array);
    }
    CHECK(vramp_file_close(file));
    fclose(same);
}

static void a_scope_repeats(int device) {
    vramp_scope scope;
    Array a = temporary("a", 1 << 16), b = temporary("b", 1 << 16), c = temporary("c", 1 << 16);
    mix(HOST, a, VRAMP_WRITE, NULL);
    CHECK(vramp_scope_create(tasks, device, &scope));
    Mix steps[4];
    steps[0] = give_mix(scope, ANY, b, VRAMP_WRITE, &a);
    steps[1] = give_mix(scope, ANY, c, VRAMP_WRITE, &a);
    steps[2] = give_mix(scope, ANY, a, VRAMP_READ_WRITE, &b);
    steps[3] = give_mix(scope, ANY, a, VRAMP_READ_WRITE, &c);
    REFUSED(give(scope, "on host", HOST, NULL, 0, give_up, NULL, 0), INVALID, "host");
    for (int round = 0; round < 8; round++) {
        CHECK(vramp_scope_submit(tasks, scope));
        for (int i = 0; i < 4; i++) mix_on_host(&steps[i]);
        if (round % 3 == 2) mix(round == 2 ? HOST : 1 - device, a, VRAMP_READ_WRITE, &c);
    }
    REFUSED(give(scope, "late", ANY, NULL, 0, give_up, NULL, 0), INVALID, "");
    CHECK(vramp_scope_destroy(tasks, scope));
    finish(a), finish(b), finish(c);
}

int main(void) {
    const int devices[] = {0, 1}, twice[] = {0, 0};
    vramp_stats stats;
    REFUSED(vramp_configure("devices", "0,,1"), INVALID, "devices: \"0,,1\"");
    if (!getenv("VRAMP_DEVICES")) CHECK(vramp_configure("devices", "0,0"));
    CHECK(vramp_configure("vram", VRAM));
    CHECK(vramp_get_budget(1, &budget));
    REFUSED(vramp_tasks_create(twice, 2, &tasks), INVALID, "each once");
    CHECK(vramp_tasks_create(devices, 2, &tasks));

    copies_only_what_is_needed();
    outgrows_the_budgets();
    evicts_to_an_idle_peer();
    overlaps_and_orders_by_tokens();
    failures_spread_and_heal();
    a_body_reads_a_file();
    a_scope_repeats(0);
    a_scope_repeats(1);

    CHECK(vramp_tasks_destroy(tasks));
    REFUSED(give(0, "too late", ANY, NULL, 0, give_up, NULL, 0), INVALID, "destroyed");
    CHECK(vramp_get_stats(VRAMP_ALL_DEVICES, &stats, sizeof stats));
    EXPECT(NOW(released) == submitted && NOW(lent) == NOW(taken_back));
    EXPECT(stats.live_bytes == 0 && stats.budget_bytes == 2 * budget);

    // It exits with tasks still queued.
    CHECK(vramp_tasks_create(NULL, 0, &tasks));
    Array left = temporary("left", 4096);
    for (int i = 0; i < 1000; i++) give_mix(0, ANY, left, VRAMP_WRITE, NULL);
    puts("passed");
    return 0;
}
