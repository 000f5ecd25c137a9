/* Times MPI calls, and prints JSON. `allreduce MIB` sums device buffers of up to that size. `host` compares
 * calls on host buffers, as the program makes them, with the library's own entry points. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memory.h"

enum { MOST = 301, PERIOD = 1021 };

static int rank, size, is_correct = 1;

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static void allreduce(size_t bytes) {
    int count = bytes / sizeof(float), calls = 0;
    float *host = malloc(bytes), *send = device_alloc(bytes), *recv = device_alloc(bytes);
    double times[MOST], total = 0;
    for (int i = 0; i < count; i++) host[i] = i % PERIOD + rank;
    upload(send, host, bytes);
    MPI_Allreduce(send, recv, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    /* What the warm-up left must not pass for a result. */
    upload(recv, host, bytes);
    for (; calls < 3 || (calls < MOST && total < 0.2); total += times[calls++]) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        MPI_Allreduce(send, recv, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        times[calls] = slowest(MPI_Wtime() - start);
    }
    download(host, recv, bytes);
    for (int i = 0; i < count; i++) is_correct &= host[i] == i % PERIOD * size + size * (size - 1) / 2;
    if (rank == 0) printf("\"%zu\": %.1f, ", bytes, median(times, calls) * 1e6);
    device_free(send), device_free(recv), free(host);
}

#define CALLS(X) X(MPI_Send) X(MPI_Recv) X(MPI_Isend) X(MPI_Irecv) X(MPI_Waitall) X(MPI_Allreduce)
#define FIELD(name) __typeof__(name) *name;
typedef struct {
    CALLS(FIELD)
} Calls;

static float *in, *out;

static void ping_pong(const Calls *calls, int count) {
    if (rank % 2 == 0) calls->MPI_Send(out, count, MPI_FLOAT, rank ^ 1, 0, MPI_COMM_WORLD);
    calls->MPI_Recv(in, count, MPI_FLOAT, rank ^ 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank % 2 == 1) calls->MPI_Send(out, count, MPI_FLOAT, rank ^ 1, 0, MPI_COMM_WORLD);
}

static void exchange(const Calls *calls, int count) {
    MPI_Request requests[2];
    calls->MPI_Irecv(in, count, MPI_FLOAT, rank ^ 1, 0, MPI_COMM_WORLD, requests);
    calls->MPI_Isend(out, count, MPI_FLOAT, rank ^ 1, 0, MPI_COMM_WORLD, requests + 1);
    calls->MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void sum(const Calls *calls, int count) { calls->MPI_Allreduce(out, in, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }

/* Prints the median ratio, and the library's own time in microseconds. */
static void duel(const char *name, void (*step)(const Calls *, int), const Calls sides[2], int count, int repeats) {
    enum { TURNS = 101 };
    double ratios[TURNS], own[TURNS], seconds[2];
    for (int turn = 0; turn < TURNS; turn++) {
        for (int go = 0; go < 2; go++) {
            int side = (turn + go) % 2;
            in[count - 1] = 0;
            MPI_Barrier(MPI_COMM_WORLD);
            double start = MPI_Wtime();
            for (int i = 0; i < repeats; i++) step(&sides[side], count);
            seconds[side] = slowest(MPI_Wtime() - start);
            is_correct &= in[count - 1] == (step == sum ? size : 1);
        }
        ratios[turn] = seconds[0] / seconds[1], own[turn] = seconds[1] / repeats * 1e6;
    }
    if (rank == 0) printf("\"%s\": [%.3f, %.3f], ", name, median(ratios, TURNS), median(own, TURNS));
}

static void host(void) {
    enum { FLOATS = 1 << 20 };
    Dl_info library, found;
    Calls sides[2];
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_processor_name"), &library);
    void *handle = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
#define FIND(name)                                               \
    sides[0].name = name, sides[1].name = dlsym(handle, #name); \
    is_correct &= dladdr(sides[1].name, &found) && found.dli_fbase == library.dli_fbase;
    CALLS(FIND)
    in = malloc(FLOATS * sizeof *in), out = malloc(FLOATS * sizeof *out);
    for (int i = 0; i < FLOATS; i++) out[i] = 1;
    void *device = device_alloc(1 << 20);
    upload(device, out, 1 << 20);
    duel("ping-pong of 8 B", ping_pong, sides, 2, 1000);
    duel("exchange of 8 B", exchange, sides, 2, 1000);
    duel("allreduce of 8 B", sum, sides, 2, 1000);
    duel("allreduce of 256 KiB", sum, sides, FLOATS / 16, 10);
    duel("allreduce of 4 MiB", sum, sides, FLOATS, 2);
    device_free(device);
}

int main(int argc, char **argv) {
    const size_t kib[] = {4, 64, 256, 1024, 2048, 4096, 16384, 65536, 262144};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) printf("{");
    if (argc == 3 && !strcmp(argv[1], "allreduce"))
        for (size_t i = 0; i < sizeof kib / sizeof *kib && kib[i] <= 1024u * atoi(argv[2]); i++) allreduce(kib[i] << 10);
    else if (argc == 2 && !strcmp(argv[1], "host") && size % 2 == 0) host();
    else MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_Allreduce(MPI_IN_PLACE, &is_correct, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (rank == 0) printf("\"correct\": %s}\n", is_correct ? "true" : "false");
    return MPI_Finalize();
}
