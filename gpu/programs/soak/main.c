/* Uses all of vramp at once, in each MPI rank, and checks every result. gpu/soak.py builds and runs it.
 *
 *   soak FOLDER SAMPLES SECONDS SEED CPU_SHARE LEAK [PTX]
 *
 * In each round, new threads run the workers while this one runs an allreduce. Samples are taken between rounds. */
#include "soak.h"

#include <inttypes.h>
#include <mpi.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 3, SAMPLES = 600, LEAST_ROUNDS = 24, LARGE_BYTES = 2 << 20 };

Counts counts;
uint64_t budget;
int has_driver;
static int rank;
static _Atomic uint64_t rounds;

void fail(const char *format, ...) {
    char text[1000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "soak: rank %d, round %" PRIu64 ": %s\n", rank, rounds, text);
    _Exit(1);
}

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Whether any rank says so. It sleeps where MPI would spin. */
static int any_rank(int says) {
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &says, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD, &request);
    for (int done = 0, pause = 100; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done; usleep(pause))
        if (pause < 10000) pause *= 2;
    return says;
}

/* All ranks draw the same numbers from `common`. */
static void allreduce(Random *common, Random *own, vramp_stream stream) {
    uint64_t words = 1 + below(common, below(common, 4) ? budget / 4 / 8 : 4096);
    int in_place = below(common, 2);
    Line line = any_line(own);
    void *in, *out;
    MPI_Comm ranks = MPI_COMM_WORLD;
    if (!below(common, 8)) MPI_Comm_dup(MPI_COMM_WORLD, &ranks);
    VRAMP(vramp_alloc(0, words * 8, stream, &in));
    if (in_place) out = in;
    else VRAMP(vramp_alloc(0, words * 8, stream, &out));
    upload_line(in, words, line, stream);
    any_rank(0);
    MPI_Allreduce(in_place ? MPI_IN_PLACE : in, out, words, MPI_UINT64_T, MPI_SUM, ranks);
    MPI_Allreduce(MPI_IN_PLACE, &line, 2, MPI_UINT64_T, MPI_SUM, ranks);
    if (ranks != MPI_COMM_WORLD) MPI_Comm_free(&ranks);
    check_buffer("an allreduce", out, words, line, stream);
    VRAMP(vramp_free(in, stream));
    if (!in_place) VRAMP(vramp_free(out, stream));
    counts.allreduces++;
    counts.large_allreduces += words * 8 >= LARGE_BYTES;
}

static void *sleep_for_good(void *unused) {
    for (;;) pause();
    return unused;
}

/* A round's worth of leaks, for the judge to catch. */
static void leak(void) {
    pthread_t thread;
    void *buffer, *volatile memory = malloc(budget * 3 / 4);
    memset(memory, 1, budget * 3 / 4);
    VRAMP(vramp_alloc(0, budget / 2, NULL, &buffer));
    upload_line(buffer, budget / 2 / 8, (Line){1, 1}, NULL);
    for (int i = 0; i < 3; i++)
        if (dup(2) < 0 || pthread_create(&thread, NULL, sleep_for_good, NULL)) fail("cannot leak more");
    for (int i = 0; i < 32; i++) mmap(NULL, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv) {
    if (argc < 7) fail("too few arguments; run it through gpu/soak.py");
    const char *folder = argv[1], *backend;
    double length = atof(argv[3]), share = atof(argv[5]);
    char path[4096], spill[4096];
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    VRAMP(vramp_backend(&backend));
    if ((has_driver = strcmp(backend, "cpu") != 0)) open_driver(argv[7]);
    VRAMP(vramp_get_budget(0, &budget));

    snprintf(spill, sizeof spill, "%s/spill/", folder);
    snprintf(path, sizeof path, "%s-%d.jsonl", argv[2], rank);
    FILE *out = fopen(path, "w");
    if (!out) fail("cannot write %s: %m", path);
    Random common = strtoull(argv[4], NULL, 10), own = draw(&common) + rank;
    Buffers *buffers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        snprintf(path, sizeof path, "%s/file-%d-%d", folder, rank, i);
        buffers[i] = new_buffers(draw(&own), path);
    }
    Tasks *tasks = new_tasks(draw(&own));
    vramp_stream stream;
    VRAMP(vramp_stream_create(0, &stream));

    double start = seconds_on(CLOCK_MONOTONIC), now = 0, due = 0;
    while (!any_rank(now >= length && rounds >= LEAST_ROUNDS)) {
        pthread_t threads[WORKERS + 1];
        for (int i = 0; i <= WORKERS; i++)
            if (i < WORKERS ? pthread_create(&threads[i], NULL, churn_buffers, buffers[i])
                            : pthread_create(&threads[i], NULL, churn_tasks, tasks))
                fail("cannot start a thread");
        allreduce(&common, &own, stream);
        for (int i = 0; i <= WORKERS; i++) pthread_join(threads[i], NULL);
        if (atoi(argv[6])) leak();
        rounds++;
        now = seconds_on(CLOCK_MONOTONIC) - start;
        if (now >= due) sample(out, now, rounds, spill), due = now + length / SAMPLES;
        double ahead = share ? seconds_on(CLOCK_PROCESS_CPUTIME_ID) / share - now : 0;
        if (ahead > 0) usleep(1e6 * (ahead < 10 ? ahead : 10));
    }

    for (int i = 0; i < WORKERS; i++) end_buffers(buffers[i]);
    end_tasks(tasks);
    VRAMP(vramp_stream_synchronize(0, stream));
    VRAMP(vramp_stream_destroy(0, stream));
    MPI_Finalize();
    sample(out, seconds_on(CLOCK_MONOTONIC) - start, rounds, spill);
    return 0;
}
