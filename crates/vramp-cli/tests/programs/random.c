/* Seeded random work on the stand-in driver or a GPU, with every byte that is read back checked against
 * a model on the host. scripts/random_program.sh builds and runs it.
 *
 *     random FIRST_SEED COUNT BUDGET_BYTES
 *
 * A seed is a few rounds. Each deals the buffers out to the threads, which then work side by side. Only
 * the hosts meet between rounds: the device's work goes on, ordered by streams and events alone. So
 * the seed fixes each thread's calls, and timing decides how they interleave. */
#include "random.h"

#include <malloc.h>
#include <pthread.h>

enum { THREADS = 4, BUFFERS = MOST_SOURCES + 1, SECONDS_PER_SEED = 60, MOST_READS = 32, ROW_UNIT = 512 };
/* Streams go by number: the legacy one, those that a seed creates, and each thread's own. */
enum { LEGACY, CREATED, OWN = CREATED + 4, STREAMS = OWN + THREADS, HOST = STREAMS };

typedef struct {
    Addr at;
    size_t len, pitch;
    u8 *model;
    int is_pooled;
    /* The last stream to write it, and a bit for that one and for each that has read it since. */
    unsigned writer, users;
} Buffer;

typedef struct {
    size_t start, len;
} Range;

static size_t budget, page, largest;
static Buffer buffers[BUFFERS];
static Handle streams[STREAMS];
static int is_blocking[STREAMS];
static pthread_barrier_t barrier;
/* No thread can name another's own stream, so each records an event there as it leaves a round. */
static Handle left_round[2][THREADS];

static struct {
    unsigned threads, streams, steps, number, owners[BUFFERS];
    int is_first, is_last, is_over;
    u64 dice;
} turn;

/* The host's ends of copies. They stay untouched until `settle`. */
static _Thread_local struct {
    u8 *pinned, *pageable, *expected;
    size_t used;
    unsigned streams, count;
    struct {
        const u8 *seen, *expected;
        size_t len;
        unsigned step;
    } reads[MOST_READS];
} staging;
static _Thread_local Handle event;
static _Thread_local Buffer *mine[BUFFERS];
static _Thread_local unsigned owned;

static unsigned any_stream(void) {
    unsigned choice = below(turn.streams + 2);
    return choice <= turn.streams ? choice : OWN + thread;
}

/* Makes the stream `later`, or the host, follow what `earlier` has been given. */
static void order(unsigned earlier, unsigned later) {
    int by_host = one_in(12) || later == HOST, trust_legacy = one_in(2);
    if (earlier == later) return;
    if (!by_host && trust_legacy && is_blocking[earlier] && is_blocking[later] && (!earlier || !later)) return;
    Handle passed = event;
    if (earlier >= OWN && earlier != OWN + thread) passed = left_round[(turn.number + 1) % 2][earlier - OWN];
    else CHECK(cu.EventRecord(passed, streams[earlier]));
    CHECK(by_host ? cu.EventSynchronize(passed) : cu.StreamWaitEvent(streams[later], passed, 0));
}

/* Several streams may read a buffer at once. */
static void will_read(Buffer *buffer, unsigned stream) {
    if (!(buffer->users >> stream & 1)) order(buffer->writer, stream);
    buffer->users |= 1 << stream;
}

static void will_write(Buffer *buffer, unsigned stream) {
    for (unsigned user = 0; user < STREAMS; user++)
        if (buffer->users >> user & 1) order(user, stream);
    buffer->writer = stream, buffer->users = 1 << stream;
}

/* Waits for this thread's copies, and checks what they read. */
static void settle(void) {
    for (unsigned stream = 0; stream < STREAMS; stream++)
        if (staging.streams >> stream & 1) CHECK(cu.StreamSynchronize(streams[stream]));
    for (unsigned i = 0; i < staging.count; i++) {
        const u8 *seen = staging.reads[i].seen, *expected = staging.reads[i].expected;
        size_t len = staging.reads[i].len, at = 0;
        if (!memcmp(seen, expected, len)) continue;
        while (seen[at] == expected[at]) at++;
        FAIL_AT(staging.reads[i].step, "byte %zu of %zu is %#x, not %#x", at, len, seen[at], expected[at]);
    }
    staging.used = staging.streams = staging.count = 0;
}

/* Host memory for a copy on `stream`. For a read, `*expected` is where to put what must arrive. */
static u8 *stage(size_t len, unsigned stream, u8 **expected) {
    if (staging.used + len > largest || staging.count == MOST_READS) settle();
    u8 *bytes = (one_in(4) ? staging.pageable : staging.pinned) + staging.used;
    if (expected) {
        *expected = staging.expected + staging.used;
        staging.reads[staging.count++] = (__typeof__(*staging.reads)){bytes, *expected, len, step};
    }
    staging.used += len, staging.streams |= 1 << stream;
    fill(bytes, len, roll() | 1);
    return bytes;
}

static void launch(Handle kernel, unsigned stream, void **params) {
    CHECK(cu.LaunchKernel(kernel, 128, 1, 1, 256, 1, 1, 0, streams[stream], params, NULL));
}

/* Calls a copy or memset. On the legacy stream it may take the form that names no stream. */
#define ON(stream, call, ...) \
    CHECK(stream == LEGACY && one_in(2) ? cu.call(__VA_ARGS__) : cu.call##Async(__VA_ARGS__, streams[stream]))

static void fill_range(Buffer *to, Range range, unsigned stream) {
    Fill p = {(u8 *)to->at + range.start, range.len, roll() | 1};
    will_write(to, stream);
    launch(fill_kernel, stream, (void *[]){&p.to, &p.len, &p.key});
    fill(to->model + range.start, p.len, p.key);
}

static void upload(Buffer *to, Range range, unsigned stream) {
    u8 *bytes = stage(range.len, stream, NULL);
    will_write(to, stream);
    ON(stream, MemcpyHtoD, to->at + range.start, bytes, range.len);
    memcpy(to->model + range.start, bytes, range.len);
}

static void download(Buffer *from, Range range, unsigned stream) {
    u8 *expected, *bytes = stage(range.len, stream, &expected);
    will_read(from, stream);
    ON(stream, MemcpyDtoH, bytes, from->at + range.start, range.len);
    memcpy(expected, from->model + range.start, range.len);
}

static size_t any_size(void) {
    size_t kind = below(100);
    if (kind < 25) return any_scale(page / 8);
    if (kind < 55) return 1 + below(page);
    if (kind < 65) return page * (1 + below(2)) - ROW_UNIT * (kind % 2);
    return kind < 99 ? page + below(2 * page) : budget + below(page);
}

static void allocate(Buffer *buffer, unsigned stream) {
    size_t kind = below(5);
    *buffer = (Buffer){.len = any_size(), .is_pooled = kind > 1};
    if (buffer->is_pooled) {
        CHECK(cu.MemAllocAsync(&buffer->at, buffer->len, streams[stream]));
        will_write(buffer, stream);
    } else if (kind) {
        CHECK(cu.MemAlloc(&buffer->at, buffer->len));
    } else {
        size_t width = any_scale(least(buffer->len, page / 4));
        size_t rows = 1 + buffer->len / (width + ROW_UNIT);
        CHECK(cu.MemAllocPitch(&buffer->at, &buffer->pitch, width, rows, 4));
        buffer->len = buffer->pitch * rows;
    }
    EXPECT(buffer->len <= largest && (buffer->model = malloc(buffer->len)));
    if (one_in(4)) stream = any_stream();
    (one_in(4) ? upload : fill_range)(buffer, (Range){0, buffer->len}, stream);
}

static void release(Buffer *buffer, unsigned stream) {
    if (buffer->is_pooled ? !one_in(6) : one_in(6)) {
        will_write(buffer, stream);
        CHECK(cu.MemFreeAsync(buffer->at, streams[stream]));
    } else {
        /* The driver itself waits for the users of plain memory. */
        if (buffer->is_pooled) will_write(buffer, HOST);
        CHECK(cu.MemFree(buffer->at));
    }
    free(buffer->model);
    buffer->at = 0;
}

/* One of this thread's buffers, allocated if it has been freed. */
static Buffer *any_buffer(unsigned stream) {
    Buffer *buffer = mine[below(owned)];
    if (!buffer->at) allocate(buffer, stream);
    return buffer;
}

/* At most `most` bytes of a buffer, often at one of its ends. */
static Range any_range(const Buffer *buffer, size_t most) {
    size_t len = least(buffer->len, most), place = below(4);
    if (!one_in(3)) len = one_in(2) ? any_scale(len) : 1 + below(len);
    size_t slack = buffer->len - len;
    return (Range){place == 0 ? 0 : place == 1 ? slack : below(slack + 1), len};
}

static void stir_range(Buffer *to, Range range, unsigned stream) {
    Stir p = {range.len, (u8 *)to->at + range.start + range.len, roll(), 0};
    if (one_in(4)) p.micros = below(1000);
    will_write(to, stream);
    launch(stir_kernel, stream, (void *[]){&p.len, &p.end, &p.key, &p.micros});
    stir(p.len, to->model + range.start + range.len, p.key, 0);
}

/* Now and then this names all of the thread's buffers, which can be more than the budget. */
static void fold_others(Buffer *to, Range range, unsigned stream) {
    Fold p = {.to = (u8 *)to->at + range.start}, model = {.to = to->model + range.start};
    size_t odds = one_in(6) ? 1 : (owned + 1) / 2;
    for (unsigned i = 0; i < owned; i++) {
        if (!one_in(odds) || mine[i] == to || !mine[i]->at) continue;
        Range part = any_range(mine[i], range.len);
        will_read(mine[i], stream);
        p.sources[p.count].len = model.sources[p.count].len = part.len;
        p.sources[p.count].at = (u8 *)mine[i]->at + part.start;
        model.sources[p.count].at = mine[i]->model + part.start;
        model.count = ++p.count;
    }
    will_write(to, stream);
    launch(fold_kernel, stream, (void *[]){&p});
    fold(model);
}

static void set_range(Buffer *to, Range range, unsigned stream) {
    u32 value = roll();
    size_t start = (range.start + 3) / 4 * 4, end = (range.start + range.len) / 4 * 4;
    will_write(to, stream);
    if (one_in(2) && start < end) {
        ON(stream, MemsetD32, to->at + start, value, (end - start) / 4);
        for (u8 *at = to->model + start; at < to->model + end; at += 4) memcpy(at, &value, 4);
    } else {
        ON(stream, MemsetD8, to->at + range.start, value, range.len);
        memset(to->model + range.start, (u8)value, range.len);
    }
}

static void copy_within(Buffer *to, Range range, unsigned stream) {
    Buffer *from = any_buffer(stream);
    Range part = any_range(from, range.len);
    if (from == to && part.start < range.start + part.len && range.start < part.start + part.len) return;
    will_read(from, stream);
    will_write(to, stream);
    if (one_in(2)) ON(stream, MemcpyDtoD, to->at + range.start, from->at + part.start, part.len);
    else ON(stream, Memcpy, to->at + range.start, from->at + part.start, part.len);
    memcpy(to->model + range.start, from->model + part.start, part.len);
}

/* Sees a buffer as rows, and picks a corner in it. Shrinks `copy` to what lies beyond that. */
static End2D any_corner(const Buffer *buffer, Copy2D *copy) {
    End2D end = {.type = MEMORY_DEVICE, .device = buffer->at, .pitch = buffer->pitch};
    if (!end.pitch) end.pitch = ROW_UNIT * any_scale(buffer->len / ROW_UNIT);
    size_t rows = buffer->len / end.pitch;
    end.x = any_scale(end.pitch) - 1, end.y = any_scale(rows) - 1;
    copy->width = least(copy->width, 1 + below(end.pitch - end.x));
    copy->height = least(copy->height, one_in(2) ? rows - end.y : 1 + below(rows - end.y));
    return end;
}

/* A 2D memset, or a 2D copy in any direction. */
static void rectangle(Buffer *buffer, Range unused, unsigned stream) {
    (void)unused;
    enum { SET, UP, DOWN, WITHIN } kind = below(4);
    Buffer *other = kind == WITHIN ? any_buffer(stream) : buffer;
    if (least(buffer->len, other->len) < ROW_UNIT || (kind == WITHIN && other == buffer)) return;
    Copy2D copy = {.width = SIZE_MAX, .height = SIZE_MAX};
    u8 *to = buffer->model, *from = other->model, value = roll();
    if (kind != DOWN) copy.to = any_corner(buffer, &copy);
    if (kind >= DOWN) copy.from = any_corner(other, &copy);
    End2D host = {.type = MEMORY_HOST, .pitch = copy.width};
    if (kind == UP) host.host = from = stage(copy.width * copy.height, stream, NULL), copy.from = host;
    if (kind == DOWN) host.host = stage(copy.width * copy.height, stream, &to), copy.to = host;
    if (kind >= DOWN) will_read(other, stream);
    if (kind != DOWN) will_write(buffer, stream);
    size_t corner = copy.to.y * copy.to.pitch + copy.to.x;
    if (kind == SET) ON(stream, MemsetD2D8, buffer->at + corner, copy.to.pitch, value, copy.width, copy.height);
    else ON(stream, Memcpy2D, &copy);
    for (size_t y = 0; y < copy.height; y++) {
        u8 *row = to + corner + y * copy.to.pitch;
        if (kind == SET) memset(row, value, copy.width);
        else memcpy(row, from + (copy.from.y + y) * copy.from.pitch + copy.from.x, copy.width);
    }
}

static void take_step(void) {
    static void (*const actions[])(Buffer *, Range, unsigned) = {
        fill_range, stir_range, stir_range, stir_range, fold_others, fold_others, fold_others, set_range,
        upload,     download,   download,   copy_within, copy_within, rectangle,  rectangle,
    };
    size_t count = sizeof actions / sizeof *actions, choice = below(count + 3);
    unsigned stream = any_stream();
    Buffer *buffer = any_buffer(stream);
    if (choice < count) actions[choice](buffer, any_range(buffer, SIZE_MAX), stream);
    else release(buffer, stream);
    if (choice > count) allocate(buffer, one_in(2) ? stream : any_stream());
    if (one_in(100)) CHECK(cu.CtxSynchronize());
}

static void play_round(void) {
    dice = turn.dice + thread, owned = 0;
    if (turn.is_first) step = 0;
    for (unsigned i = 0; i < BUFFERS; i++)
        if (turn.owners[i] == thread) mine[owned++] = &buffers[i];
    for (unsigned i = 0; turn.is_first && i < owned; i++, step++) allocate(mine[i], any_stream());
    /* Each step starts its dice anew, so that a repeated round stays alike where one step differs. */
    for (unsigned i = 0; owned && i < turn.steps; i++, step++)
        dice = turn.dice + (i + 1) * THREADS + thread, take_step();
    for (unsigned i = 0; turn.is_last && i < owned; i++, step++) {
        if (!mine[i]->at) continue;
        download(mine[i], (Range){0, mine[i]->len}, any_stream());
        release(mine[i], any_stream());
    }
    if (turn.is_last) settle();
    if (thread < turn.threads) CHECK(cu.EventRecord(left_round[turn.number % 2][thread], streams[OWN + thread]));
}

static void *work(void *number) {
    thread = (size_t)number;
    CHECK(cu.CtxSetCurrent(context));
    CHECK(cu.EventCreate(&event, EVENT_UNTIMED));
    for (int i = 0; i < 2; i++) CHECK(cu.EventCreate(&left_round[i][thread], EVENT_UNTIMED));
    CHECK(cu.MemHostAlloc((void **)&staging.pinned, largest, 0));
    EXPECT((staging.pageable = malloc(largest)) && (staging.expected = malloc(largest)));
    for (pthread_barrier_wait(&barrier); pthread_barrier_wait(&barrier), !turn.is_over;) {
        play_round();
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void play_seed(void) {
    dice = seed, dice = roll();
    turn.threads = 1 + below(THREADS), turn.streams = below(OWN - CREATED + 1);
    for (unsigned i = CREATED; i < CREATED + turn.streams; i++) {
        is_blocking[i] = one_in(2);
        CHECK(cu.StreamCreate(&streams[i], is_blocking[i] ? STREAM_BLOCKING : STREAM_NON_BLOCKING));
    }
    /* A seed that repeats its round gives the predictor something to act on. */
    unsigned repeats = one_in(3), rounds = 3 + below(4);
    turn.steps = (8 + below(16)) / turn.threads;
    for (unsigned i = 0; i < rounds; i++, turn.number++) {
        turn.is_first = i == 0, turn.is_last = i + 1 == rounds;
        if (turn.is_first || !repeats) {
            turn.dice = roll();
            for (unsigned j = 0; j < BUFFERS; j++) turn.owners[j] = below(turn.threads);
        }
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    for (unsigned i = CREATED; i < CREATED + turn.streams; i++) CHECK(cu.StreamDestroy(streams[i]));
}

int main(int argc, char **argv) {
    if (argc != 4) return fputs("usage: random FIRST_SEED COUNT BUDGET_BYTES\n", stderr), 2;
    u64 first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    budget = strtoull(argv[3], NULL, 10), page = budget / 8, largest = budget + 2 * page;
    EXPECT(page >= 8 * ROW_UNIT && largest < INT32_MAX);
    /* Models come and go, and fresh pages from the system would take most of the time. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20), mallopt(M_TRIM_THRESHOLD, 1 << 30);
    open_device();
    is_blocking[LEGACY] = 1;
    for (unsigned i = OWN; i < STREAMS; i++) streams[i] = (Handle)2, is_blocking[i] = 1;

    pthread_t threads[THREADS];
    EXPECT(!pthread_barrier_init(&barrier, NULL, THREADS + 1));
    for (size_t i = 0; i < THREADS; i++) EXPECT(!pthread_create(&threads[i], NULL, work, (void *)i));
    pthread_barrier_wait(&barrier);
    for (seed = first; seed < first + count; seed++) alarm(SECONDS_PER_SEED), play_seed();
    turn.is_over = 1;
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < THREADS; i++) EXPECT(!pthread_join(threads[i], NULL));
    CHECK(cu.CtxSynchronize());
    puts("passed");
    return 0;
}
