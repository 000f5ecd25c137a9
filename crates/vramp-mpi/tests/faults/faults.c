/* MPI calls on device buffers between two ranks, while a call of the stand-in driver fails in rank 0.
 *
 * The arguments are the driver call, how many of its turns fail, whether they fail for lack of memory, and for
 * each step the first turn to fail, from that step's start. Without any, it prints the calls that each step makes.
 * A call that succeeds must leave the right bytes, on both ranks. One that fails must have had a cause, and must
 * have called the error handler. Then, on a driver that works again, the first step and the small ones must succeed.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memory.h"

#define STANDIN(name, ...) ((int (*)(__VA_ARGS__))dlsym(driver, "standin" #name))
#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define WORKS(call) works(call, #call)
#define WORLD MPI_COMM_WORLD

/* A large reduction takes more chunks than a rank has shared slots. */
enum { LARGE = (2 << 20) / sizeof(int) + 1000, SMALL = 70000, SECONDS = 60 };

static void *driver;
static const char *step_name = "the start";
static int rank, peer, handled, failed;
/* Differs for each step and each pass, so that no stale byte is right. */
static int salt;
static int *in, *out;

static void fail(int line, const char *what) {
    fprintf(stderr, "rank %d, in %s, line %d: %s\n", rank, step_name, line, what);
    MPI_Abort(WORLD, 3);
    /* MPICH returns from that until the job is ended. */
    _exit(3);
}

static void count_error(MPI_Comm *comm, int *code, ...) {
    (void)comm, (void)code;
    handled++;
}

static bool works(int code, const char *call) {
    if (code == MPI_SUCCESS) return true;
    EXPECT(++failed == handled);
    printf("failed %.*s\n", (int)strcspn(call, "("), call);
    return false;
}

static void heal(void) { STANDIN(Heal, void)(); }

static int value(int of_rank, int at) { return (at + 1) * (of_rank + 2) + salt * (1 + 100 * of_rank); }
static int sum(int at) { return value(0, at) + value(1, at); }
static int theirs(int at) { return value(peer, at); }
static int own(int at) { return value(rank, at); }
static int every_other(int at) { return at % 2 ? -1 : theirs(at); }

static void expect(const int *buffer, int count, int (*wanted)(int)) {
    static int seen[LARGE];
    heal();
    download(seen, buffer, count * sizeof(int));
    for (int at = 0; at < count; at++) EXPECT(seen[at] == wanted(at));
}

/* vramp's own algorithms fail on all ranks or on none. */
static bool all_work(bool does_work) {
    int mine = does_work, count;
    MPI_Allreduce(&mine, &count, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT(count != 1);
    return does_work;
}

static void allreduce(void) {
    if (all_work(WORKS(MPI_Allreduce(MPI_IN_PLACE, in, LARGE, MPI_INT, MPI_SUM, WORLD)))) expect(in, LARGE, sum);
}

static void reduce_to(int root) {
    if (all_work(WORKS(MPI_Reduce(in, out, LARGE, MPI_INT, MPI_SUM, root, WORLD))) && rank == root)
        expect(out, LARGE, sum);
    expect(in, LARGE, own);
}

static void reduce_here(void) { reduce_to(0); }
static void reduce_there(void) { reduce_to(1); }

/* The peer waits for a message that failed to start, so that is sent again. */
#define STARTS(call) (WORKS(call) || (heal(), EXPECT((call) == MPI_SUCCESS), true))

static void exchange(int count, MPI_Datatype type, int (*wanted)(int)) {
    if (rank == 0) STARTS(MPI_Send(in, count, type, peer, 0, WORLD));
    bool has_come = WORKS(MPI_Recv(out, count, type, peer, 0, WORLD, MPI_STATUS_IGNORE));
    if (rank == 1) STARTS(MPI_Send(in, count, type, peer, 0, WORLD));
    if (has_come) expect(out, SMALL, wanted);
}

static void dense(void) { exchange(SMALL, MPI_INT, theirs); }

static void strided(void) {
    MPI_Datatype type;
    MPI_Type_vector(SMALL / 2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    exchange(1, type, every_other);
    MPI_Type_free(&type);
}

/* Whichever call says that the receive is complete vouches for its bytes. */
static void non_blocking(void) {
    MPI_Request receive, send;
    int is_done = 0;
    STARTS(MPI_Irecv(out, SMALL, MPI_INT, peer, 0, WORLD, &receive));
    STARTS(MPI_Isend(in, SMALL, MPI_INT, peer, 0, WORLD, &send));
    while (!is_done && WORKS(MPI_Request_get_status(receive, &is_done, MPI_STATUS_IGNORE))) continue;
    bool has_come = WORKS(MPI_Wait(&receive, MPI_STATUS_IGNORE));
    WORKS(MPI_Wait(&send, MPI_STATUS_IGNORE));
    if (has_come) expect(out, SMALL, theirs);
}

/* A call that fails with a request made has joined the collective, and was too late for its result. */
static void iallreduce(void) {
    MPI_Request request = MPI_REQUEST_NULL;
    bool is_whole = WORKS(MPI_Iallreduce(in, out, SMALL, MPI_INT, MPI_SUM, WORLD, &request));
    if (!is_whole && request == MPI_REQUEST_NULL)
        heal(), is_whole = WORKS(MPI_Iallreduce(in, out, SMALL, MPI_INT, MPI_SUM, WORLD, &request));
    if (WORKS(MPI_Wait(&request, MPI_STATUS_IGNORE)) && is_whole) expect(out, SMALL, sum);
}

/* Freeing a receive that has arrived stores its bytes. If that fails, it is left to a wait. */
static void freed(void) {
    MPI_Request receive, send;
    STARTS(MPI_Irecv(out, SMALL, MPI_INT, peer, 0, WORLD, &receive));
    STARTS(MPI_Isend(in, SMALL, MPI_INT, peer, 0, WORLD, &send));
    WORKS(MPI_Wait(&send, MPI_STATUS_IGNORE));
    /* The barrier's message follows the peer's data. A query of the request would store the bytes itself. */
    MPI_Barrier(WORLD);
    if (WORKS(MPI_Request_free(&receive)) || WORKS(MPI_Wait(&receive, MPI_STATUS_IGNORE))) expect(out, SMALL, theirs);
}

#define STEP(name, count) {#name, name, count}
static const struct {
    const char *name;
    void (*run)(void);
    int count;
} STEPS[] = {
    STEP(allreduce, LARGE), STEP(reduce_here, LARGE),  STEP(reduce_there, LARGE), STEP(dense, SMALL),
    STEP(strided, SMALL),   STEP(non_blocking, SMALL), STEP(iallreduce, SMALL),  STEP(freed, SMALL),
};
enum { STEP_COUNT = sizeof STEPS / sizeof *STEPS };

static void await_device(void) {
    void *context;
    EXPECT(!((int (*)(void **, int))dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, 0));
    EXPECT(!((int (*)(void *))dlsym(driver, "cuCtxSynchronize_v2"))(context));
}

/* A device that could not be waited for may yet write a failed call's buffers. So small ones are never used
 * again, and large ones, which take long to make, only after a wait. */
static void prepare(int step) {
    static int contents[LARGE], *large[2];
    size_t bytes = STEPS[step].count * sizeof(int);
    step_name = STEPS[step].name, salt++;
    if (STEPS[step].count == LARGE && large[0]) await_device(), in = large[0], out = large[1];
    else in = device_alloc(bytes), out = device_alloc(bytes);
    if (STEPS[step].count == LARGE) large[0] = in, large[1] = out;
    for (int at = 0; at < STEPS[step].count; at++) contents[at] = own(at);
    upload(in, contents, bytes);
    upload(out, memset(contents, -1, bytes), bytes);
}

/* How often a driver call has been counted. With `step`, it prints that for all. */
static uint64_t counted(const char *wanted, const char *step) {
    const char *call;
    uint64_t count;
    for (size_t index = 0; !STANDIN(Counted, size_t, const char **, uint64_t *)(index, &call, &count); index++) {
        if (step) printf("counted %s %s %" PRIu64 "\n", step, call, count);
        if (!strcmp(call, wanted)) return count;
    }
    return 0;
}

int main(int argc, char **argv) {
    MPI_Errhandler handler;
    alarm(SECONDS);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), peer = 1 - rank;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    EXPECT(driver && (argc == 1 || argc == 4 + STEP_COUNT));
    MPI_Comm_create_errhandler(count_error, &handler);
    /* With this, errors stay fatal. Their messages go to a file, since an abort may lose what is in a pipe. */
    const char *log = getenv("FATAL_LOG");
    if (log) EXPECT(dup2(open(log, O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO) >= 0);
    else MPI_Comm_set_errhandler(WORLD, handler);

    for (int step = 0; step < STEP_COUNT; step++) {
        prepare(step);
        if (rank == 0) {
            const char *call = argc > 1 ? argv[1] : "";
            uint64_t first = argc > 1 ? counted(call, NULL) + strtoull(argv[4 + step], NULL, 10) : 0;
            uint64_t count = argc > 1 ? strtoull(argv[2], NULL, 10) : 0;
            page_out();
            STANDIN(Fail, const char *, uint64_t, uint64_t, int)(call, first, count, argc > 1 && atoi(argv[3]));
        }
        STEPS[step].run();
        heal();
        if (rank == 0 && argc == 1) counted("", step_name);
    }
    int has_struck, failures = failed;
    STANDIN(HasStruck, int *)(&has_struck);
    MPI_Bcast(&has_struck, 1, MPI_INT, 0, WORLD);
    EXPECT(has_struck || !failures);

    for (int step = 0; step < STEP_COUNT; step++) {
        if (step > 0 && STEPS[step].count == LARGE) continue;
        prepare(step);
        STEPS[step].run();
        EXPECT(failed == failures);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) printf("passed, %s\n", has_struck ? "struck" : "unharmed");
    return MPI_Finalize();
}
