/* A worker that keeps pairs of buffers of changing sizes, and puts them through kernels, graphs and files. */
#include "soak.h"

#include <string.h>
#include <unistd.h>

enum { PAIRS = 8, ACTIONS_PER_ROUND = 4, MOST_NODES = 32, SMALL_WORDS = 4096, FLURRY = 400 };

typedef struct {
    void *x, *y;
    uint64_t words;
    Line in_x, in_y;
    const char *last; /* the action that last changed it */
} Pair;

struct Buffers {
    Random random;
    vramp_stream stream;
    char *file;
    Pair pairs[PAIRS];
};

static void make(Buffers *b, Pair *p) {
    p->words = 1 + below(&b->random, below(&b->random, 4) ? budget / 6 / 8 : SMALL_WORDS);
    p->in_x = any_line(&b->random), p->in_y = any_line(&b->random), p->last = "an upload";
    VRAMP(vramp_alloc(0, p->words * 8, b->stream, &p->x));
    VRAMP(vramp_alloc(0, p->words * 8, b->stream, &p->y));
    upload_line(p->x, p->words, p->in_x, b->stream);
    upload_line(p->y, p->words, p->in_y, b->stream);
}

static void check_and_free(Buffers *b, Pair *p) {
    check_buffer(p->last, p->x, p->words, p->in_x, b->stream);
    check_buffer(p->last, p->y, p->words, p->in_y, b->stream);
    VRAMP(vramp_free(p->x, b->stream));
    VRAMP(vramp_free(p->y, b->stream));
}

static void resize(Buffers *b, Pair *p) {
    check_and_free(b, p);
    make(b, p);
}

/* No action forgets what x held, so one wrong result lasts until the pair is checked. */
static Step next_step(Buffers *b, Pair *p, const char *name) {
    Line added = any_line(&b->random);
    Step step = {p->x, p->y, 0, p->words, 3, added.base, added.slope};
    p->in_x = after_step(step, p->in_x, p->in_y), p->last = name;
    return step;
}

static void compute_pinned(Buffers *b, Pair *p) {
    Step step = next_step(b, p, "a pinned step");
    VRAMP(vramp_pin(p->x));
    VRAMP(vramp_pin(p->y));
    if (has_driver) {
        launch_step(step, b->stream);
    } else {
        VRAMP(vramp_stream_synchronize(0, b->stream));
        step_on_host(&step);
    }
    VRAMP(vramp_unpin(p->x, b->stream));
    VRAMP(vramp_unpin(p->y, b->stream));
    counts.pins++;
}

static void reduce(Buffers *b, Pair *p) {
    VRAMP(vramp_reduce(0, VRAMP_OP_SUM, VRAMP_TYPE_UINT64, p->x, p->y, p->x, p->words, b->stream));
    p->in_x = after_step((Step){.keep = 1}, p->in_x, p->in_y), p->last = "a reduction";
    counts.reductions++;
}

static void compute(Buffers *b, Pair *p) {
    has_driver ? launch_step(next_step(b, p, "a kernel"), b->stream) : reduce(b, p);
}

static void compute_as_graph(Buffers *b, Pair *p) {
    uint64_t nodes = 1 + below(&b->random, below(&b->random, 2) ? MOST_NODES : 2);
    has_driver ? launch_step_as_graph(next_step(b, p, "a graph"), nodes, b->stream) : reduce(b, p);
}

/* Writes x to a file, and brings it back into y or as a file-backed buffer. */
static void through_file(Buffers *b, Pair *p) {
    vramp_file file;
    vramp_part part = {p->x, below(&b->random, 2) * below(&b->random, 10000), p->words * 8};
    VRAMP(vramp_file_open(b->file, VRAMP_FILE_CREATE, &file));
    VRAMP(vramp_file_write(0, file, &part, 1, b->stream));
    VRAMP(vramp_file_close(file));
    VRAMP(vramp_file_open(b->file, VRAMP_FILE_READ, &file));
    if (below(&b->random, 2)) {
        Line written = p->in_x;
        reduce(b, p); /* so that what y held is checked too */
        part.address = p->y;
        VRAMP(vramp_file_read(0, file, &part, 1, b->stream));
        p->in_y = written, p->last = "a file's read";
    } else {
        void *mapped;
        VRAMP(vramp_file_map(0, file, part.offset, part.bytes, &mapped));
        check_buffer("a file's mapping", mapped, p->words, p->in_x, b->stream);
        VRAMP(vramp_free(mapped, b->stream));
        counts.mapped_files++;
    }
    VRAMP(vramp_file_close(file));
    if (unlink(b->file)) fail("cannot remove %s: %m", b->file);
}

/* Much small work, for whatever leaks a little with each call. */
static void flurry(Buffers *b, Pair *p) {
    uint64_t words = p->words < 64 ? p->words : 64;
    Line line = any_line(&b->random);
    void *sum, *next;
    VRAMP(vramp_alloc(0, words * 8, b->stream, &sum));
    upload_line(sum, words, line, b->stream);
    for (int i = 0; i < FLURRY; i++, sum = next) {
        VRAMP(vramp_alloc(0, (words + below(&b->random, 256)) * 8, b->stream, &next));
        VRAMP(vramp_reduce(0, VRAMP_OP_SUM, VRAMP_TYPE_UINT64, sum, p->y, next, words, b->stream));
        VRAMP(vramp_free(sum, b->stream));
        line = after_step((Step){.keep = 1}, line, p->in_y);
    }
    check_buffer("small reductions", sum, words, line, b->stream);
    VRAMP(vramp_free(sum, b->stream));
}

static void change_stream(Buffers *b, Pair *p) {
    (void)p;
    VRAMP(vramp_stream_synchronize(0, b->stream));
    VRAMP(vramp_stream_destroy(0, b->stream));
    VRAMP(vramp_stream_create(0, &b->stream));
}

Buffers *new_buffers(Random seed, const char *file) {
    Buffers *b = calloc(1, sizeof *b);
    b->random = seed, b->file = strdup(file);
    VRAMP(vramp_stream_create(0, &b->stream));
    for (int i = 0; i < PAIRS; i++) make(b, &b->pairs[i]);
    return b;
}

void *churn_buffers(void *buffers) {
    static void (*const actions[])(Buffers *, Pair *) = {
        resize,           resize,           reduce,       compute, compute_pinned,
        compute_as_graph, compute_as_graph, through_file, flurry,  change_stream,
    };
    Buffers *b = buffers;
    enter_context();
    for (int i = 0; i < ACTIONS_PER_ROUND; i++) {
        Pair *pair = &b->pairs[below(&b->random, PAIRS)];
        actions[below(&b->random, sizeof actions / sizeof *actions)](b, pair);
    }
    return NULL;
}

void end_buffers(Buffers *b) {
    for (int i = 0; i < PAIRS; i++) check_and_free(b, &b->pairs[i]);
    VRAMP(vramp_stream_synchronize(0, b->stream));
    VRAMP(vramp_stream_destroy(0, b->stream));
    free(b->file), free(b);
}
