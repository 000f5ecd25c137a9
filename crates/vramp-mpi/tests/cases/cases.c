/* Runs each case on both kinds of memory, and compares what the runs leave. */
#include "cases.h"

#include <stdarg.h>

enum { MOST_BUFFERS = 32, GUARD = 64, GUARD_BYTE = 0xa5, PERIOD = 1021 };

typedef struct {
    char *address;
    size_t bytes, compared;
    bool is_device;
    Equal *equal;
} Buffer;

Placement placement;
bool is_paging = true, on_device;
MPI_Comm comm;
int rank, size, next, previous, cases;

static char name[200];
static int run, counts[2];
static Buffer buffers[2][MOST_BUFFERS];
static uint64_t state, notes[2];

void use(MPI_Comm other) {
    comm = other;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
}

void fail(const char *format, ...) {
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fprintf(stderr, "FAILED %s (rank %d of %d, placement %d, run %d): %s\n", name, rank, size, placement, run, cause);
    exit(1);
}

uint64_t draw(void) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state ^ state >> 29) * 0x9e3779b97f4a7c15u >> 16;
}

static void start_run(int number) {
    run = number;
    on_device = run == 1;
    state = (uint64_t)cases * MOST_RANKS + rank;
}

void begin_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    if (getenv("NAME_CASES")) fprintf(stderr, "%d: %s\n", rank, name);
    cases++;
    counts[0] = counts[1] = notes[0] = notes[1] = 0;
    start_run(0);
}

bool is_running(void) { return run < 2; }

void before_call(void) {
    if (on_device && is_paging) page_out();
}

static Buffer *find(const void *address) {
    for (Buffer *buffer = buffers[run]; buffer < buffers[run] + counts[run]; buffer++)
        if (buffer->address == address) return buffer;
    fail("no such buffer");
    return NULL;
}

static void store(Buffer *buffer, const void *from, size_t bytes) {
    if (buffer->is_device) upload(buffer->address, from, bytes);
    else memcpy(buffer->address, from, bytes);
}

static char *load(const Buffer *buffer) {
    char *copy = malloc(buffer->bytes + GUARD);
    if (buffer->is_device) download(copy, buffer->address, buffer->bytes + GUARD);
    else memcpy(copy, buffer->address, buffer->bytes + GUARD);
    return copy;
}

void *buffer_of(const void *contents, size_t bytes) {
    EXPECT(counts[run] < MOST_BUFFERS);
    int turn = counts[run] + rank;
    bool is_host = !on_device || (placement == EVEN_RANKS && rank % 2) || (placement == EVERY_OTHER && turn % 2);
    void *(*alloc)(size_t) = is_host ? malloc : placement == SOME_MANAGED && turn % 3 ? managed_alloc : device_alloc;
    Buffer *buffer = &buffers[run][counts[run]++];
    *buffer = (Buffer){alloc(bytes + GUARD), bytes, bytes, !is_host, NULL};
    char *guarded = memcpy(malloc(bytes + GUARD), contents, bytes);
    memset(guarded + bytes, GUARD_BYTE, GUARD);
    store(buffer, guarded, bytes + GUARD);
    free(guarded);
    return buffer->address;
}

static int *drawn_ints(size_t count) {
    int *values = malloc(count * sizeof(int) + 1);
    for (size_t i = 0; i < count; i++) values[i] = i < PERIOD ? (int)(draw() % 200001) - 100000 : values[i - PERIOD] + 1;
    return values;
}

int *ints(size_t count) {
    int *values = drawn_ints(count), *buffer = buffer_of(values, count * sizeof(int));
    free(values);
    return buffer;
}

void refill(int *address) {
    Buffer *buffer = find(address);
    int *values = drawn_ints(buffer->bytes / sizeof(int));
    store(buffer, values, buffer->bytes);
    free(values);
}

void compare_only(void *buffer, size_t bytes) { find(buffer)->compared = bytes; }
void compare_by(void *buffer, Equal *equal) { find(buffer)->equal = equal; }
void note(long figure) { notes[run] = notes[run] * 1000003 + figure + 1; }
void note_contents(const void *buffer, size_t bytes) { note(digest_of(buffer, bytes)); }

void note_status(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    note(count), note(status->MPI_SOURCE), note(status->MPI_TAG);
}

uint64_t digest_of(const void *buffer, size_t bytes) {
    uint32_t *words = (uint32_t *)load(find(buffer));
    uint64_t digest = 0;
    for (size_t i = 0; i < bytes / sizeof *words; i++) digest = digest * 1000003 + words[i];
    free(words);
    return digest;
}

static void compare(int number) {
    Buffer *host = &buffers[0][number], *device = &buffers[1][number];
    char *want = host->address, *got = load(device);
    size_t bytes = host->compared, at = 0;
    if (memcmp(want, got, bytes) && !(host->equal && host->equal(want, got, bytes))) {
        while (want[at] == got[at]) at++;
        fail("byte %zu of %zu in buffer %d is %d, not %d", at, bytes, number, got[at], want[at]);
    }
    if (memcmp(want + host->bytes, got + host->bytes, GUARD)) fail("buffer %d was overrun", number);
    free(got);
    free(want);
    (device->is_device ? device_free : free)(device->address);
}

void end_run(void) {
    if (on_device) {
        EXPECT(counts[0] == counts[1]);
        for (int number = 0; number < counts[0]; number++) compare(number);
        if (notes[0] != notes[1]) fail("a status or a result on the way differs");
    }
    start_run(run + 1);
}
