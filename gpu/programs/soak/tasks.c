/* A worker that runs chains of tasks and scopes, on the device and the host, over data of changing sizes. */
#include "soak.h"

enum { ROUNDS_PER_QUEUE = 8, MOST_IN_SCOPE = 4 };

struct Tasks {
    Random random;
    vramp_tasks queue;
};

typedef struct {
    vramp_data data;
    Line line;
} Datum;

static int body(const vramp_frame *frame, void *user) {
    Step step = *(Step *)user;
    step.to = frame->addresses[0], step.from = frame->count > 1 ? frame->addresses[1] : NULL;
    has_driver && frame->device >= 0 ? launch_step(step, frame->stream) : step_on_host(&step);
    return 0;
}

/* Submits a step, or adds it to a scope. Without `from`, it overwrites `to`. The model is the caller's. */
static Step add(Tasks *t, vramp_scope scope, uint64_t words, const Datum *to, const Datum *from) {
    Line added = any_line(&t->random);
    Step step = {.end = words, .keep = from ? 3 : 0, .base = added.base, .slope = added.slope};
    vramp_access accesses[] = {{to->data, from ? VRAMP_READ_WRITE : VRAMP_WRITE}, {from ? from->data : 0, VRAMP_READ}};
    vramp_task task = {.name = "step", .accesses = accesses, .count = from ? 2 : 1, .body = body};
    task.user = &step, task.user_bytes = sizeof step;
    task.place = scope || below(&t->random, 4) ? VRAMP_ON_ANY_DEVICE : VRAMP_ON_HOST;
    if (scope) VRAMP(vramp_scope_add(t->queue, scope, &task, sizeof task));
    else VRAMP(vramp_tasks_submit(t->queue, &task, sizeof task));
    counts.tasks++;
    return step;
}

static void run_scope(Tasks *t, uint64_t words, Datum *to, const Datum *from) {
    Step steps[MOST_IN_SCOPE];
    uint64_t count = 1 + below(&t->random, MOST_IN_SCOPE);
    vramp_scope scope;
    VRAMP(vramp_scope_create(t->queue, 0, &scope));
    for (uint64_t i = 0; i < count; i++) steps[i] = add(t, scope, words, to, from);
    for (int again = 0; again < 2; again++) {
        VRAMP(vramp_scope_submit(t->queue, scope));
        for (uint64_t i = 0; i < count; i++) to->line = after_step(steps[i], to->line, from->line);
    }
    VRAMP(vramp_scope_destroy(t->queue, scope));
    counts.scopes++;
}

Tasks *new_tasks(Random seed) {
    Tasks *t = calloc(1, sizeof *t);
    t->random = seed;
    VRAMP(vramp_tasks_create(NULL, 0, &t->queue));
    return t;
}

void *churn_tasks(void *tasks) {
    Tasks *t = tasks;
    uint64_t words = 1 + below(&t->random, budget / 12 / 8), *home = malloc(words * 8);
    Datum result = {.line = any_line(&t->random)}, temporary = {0};
    if (!home) fail("the host has no memory left");
    step_on_host(&(Step){.to = home, .end = words, .base = result.line.base, .slope = result.line.slope});
    VRAMP(vramp_data_register(t->queue, "result", words * 8, home, &result.data));
    VRAMP(vramp_data_create(t->queue, "temporary", words * 8, &temporary.data));

    temporary.line = after_step(add(t, 0, words, &temporary, NULL), temporary.line, (Line){0});
    result.line = after_step(add(t, 0, words, &result, &temporary), result.line, temporary.line);
    run_scope(t, words, &temporary, &result);
    result.line = after_step(add(t, 0, words, &result, &temporary), result.line, temporary.line);

    VRAMP(vramp_data_destroy(t->queue, temporary.data));
    VRAMP(vramp_data_destroy(t->queue, result.data));
    VRAMP(vramp_tasks_wait(t->queue));
    check_words("tasks", home, 0, words, result.line);
    free(home);
    if (!below(&t->random, ROUNDS_PER_QUEUE)) {
        VRAMP(vramp_tasks_destroy(t->queue));
        VRAMP(vramp_tasks_create(NULL, 0, &t->queue));
    }
    return NULL;
}

void end_tasks(Tasks *t) {
    VRAMP(vramp_tasks_destroy(t->queue));
    free(t);
}
