/* What the parts of the soak share.
 *
 * Every buffer holds a line: word i is base + slope * i, modulo 2^64. Every operation keeps it one, so
 * two numbers are a buffer's whole model, and a word that is stale or out of place is still caught. */
#pragma once

#include "step.h"

#include <stdio.h>
#include <stdlib.h>
#include <vramp.h>

typedef struct {
    uint64_t base, slope;
} Line;

typedef uint64_t Random;

/* The soak's own counts, by which the judge sees that each feature was used. */
#define COUNTS(X) X(checks) X(reductions) X(pins) X(mapped_files) X(tasks) X(scopes) X(allreduces) X(large_allreduces)
typedef struct {
#define FIELD(name) _Atomic uint64_t name;
    COUNTS(FIELD)
#undef FIELD
} Counts;

extern Counts counts;
extern uint64_t budget;
/* Whether there is a driver, real or stand-in, and so kernels and graphs. */
extern int has_driver;

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define VRAMP(call) ((call) ? fail("%s: %s", #call, vramp_last_error()) : (void)0)

/* lines.c */
uint64_t draw(Random *random);
uint64_t below(Random *random, uint64_t bound);
Line any_line(Random *random);
/* What a step makes of `to`, if its `from` holds `from`. */
Line after_step(Step step, Line to, Line from);
void step_on_host(const void *step);
void check_words(const char *what, const uint64_t *words, uint64_t first, uint64_t count, Line line);
void upload_line(void *buffer, uint64_t words, Line line, vramp_stream stream);
void check_buffer(const char *what, const void *buffer, uint64_t words, Line line, vramp_stream stream);

/* driver.c */
void open_driver(const char *ptx);
void enter_context(void);
void launch_step(Step step, vramp_stream stream);
/* Runs a step as a graph of `nodes` kernels, through the graph cache. */
void launch_step_as_graph(Step step, uint64_t nodes, vramp_stream stream);

/* buffers.c and tasks.c: a `churn` function runs one round of its worker, on a new thread. */
typedef struct Buffers Buffers;
Buffers *new_buffers(Random seed, const char *file);
void *churn_buffers(void *buffers);
void end_buffers(Buffers *buffers);

typedef struct Tasks Tasks;
Tasks *new_tasks(Random seed);
void *churn_tasks(void *tasks);
void end_tasks(Tasks *tasks);

/* sample.c: writes one line of JSON. */
void sample(FILE *out, double seconds, uint64_t round, const char *spill_folder);
