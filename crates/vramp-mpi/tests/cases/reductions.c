/* Every kind of reduction, in each of the ways that a program may call it. */
#include "cases.h"

typedef enum { ALLREDUCE, REDUCE, SCATTER, SCATTER_BLOCK, SCAN, EXSCAN, KINDS } Kind;
static const char *NAMES[] = {"Allreduce", "Reduce", "Reduce_scatter", "Reduce_scatter_block", "Scan", "Exscan"};

/* Counts of ints for each of vramp's algorithms. Neither divides among the ranks. */
enum { MEDIUM = 2 * MIB / 4 + 13, BIG = 4 * MIB / 4 + 1013, BEYOND_BUDGET = 36 * MIB / 4 + 7 };

/* The first rank's share of a Reduce_scatter. In place, MPICH aborts if a later share overlaps its own input. */
#ifdef OPEN_MPI
enum { FIFTHS = 1 };
#else
enum { FIFTHS = 3 };
#endif

/* `count` is the whole input's. Gives the buffer that holds the result. */
static void *call(Kind kind, void *send, void *recv, Count count, MPI_Datatype type, MPI_Op op, bool in_place) {
    int root = size / 2, bytes;
    MPI_Type_size(type, &bytes);
    void *from = in_place ? MPI_IN_PLACE : send;
    Count counts[MOST_RANKS] = {0}, left = count;
    /* Uneven shares, with none for rank 1 of 3 or more. */
    for (int i = 0; i < size; i++) left -= counts[i] = i == size - 1 ? left : i == 1 ? 0 : left * FIFTHS / 5;
    switch (kind) {
    case ALLREDUCE: RUN(C(Allreduce)(from, recv, count, type, op, comm)); break;
    case REDUCE: RUN(C(Reduce)(rank == root ? from : send, rank == root ? recv : NULL, count, type, op, root, comm)); break;
    case SCATTER: RUN(C(Reduce_scatter)(from, recv, counts, type, op, comm)); break;
    case SCATTER_BLOCK: RUN(C(Reduce_scatter_block)(from, recv, count / size, type, op, comm)); break;
    case SCAN: RUN(C(Scan)(from, recv, count, type, op, comm)); break;
    default: RUN(C(Exscan)(from, recv, count, type, op, comm));
    }
    if (in_place && kind == SCATTER) compare_only(recv, counts[rank] * bytes);
    if (in_place && kind == SCATTER_BLOCK) compare_only(recv, count / size * bytes);
    if (!in_place && kind == EXSCAN && rank == 0) compare_only(recv, 0);
    return recv;
}

static void try(Kind kind, Count count, MPI_Op op, bool in_place) {
    CASE("%s of %ld ints%s", NAMES[kind], (long)count, in_place ? " in place" : "") {
        int *send = ints(count), *recv = ints(count);
        call(kind, send, recv, count, MPI_INT, op, in_place);
    }
}

static void each_kind(Count count, MPI_Op op, bool in_place) {
    for (Kind kind = 0; kind < KINDS; kind++) try(kind, count, op, in_place);
}

/* Composes maps x -> ax + b on 16 bits, which is associative but does not commute. */
static void compose(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (uint32_t *f = in, *g = inout; f < (uint32_t *)in + *count; f++, g++)
        *g = (*f >> 16) * (*g >> 16) << 16 | (((*f >> 16) * *g + *f) & 0xffff);
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void user_defined(Count count) {
    MPI_Op ordered, commuting;
    MPI_Op_create(compose, 0, &ordered);
    MPI_Op_create(add, 1, &commuting);
    each_kind(count, ordered, false);
    try(ALLREDUCE, count, commuting, true);
    CASE("Reduce_local with the program's operation") {
        int *in = ints(count), *inout = ints(count);
        RUN(C(Reduce_local)(in, inout, count, MPI_INT, ordered));
    }
    MPI_Op_free(&ordered), MPI_Op_free(&commuting);
}

/* Two communicators work at once, with their ranks reversed. */
static void on_halves(Count count) {
    MPI_Comm half;
    MPI_Comm_split(comm, rank % 3 == 1, -rank, &half);
    use(half);
    each_kind(count, MPI_MIN, false);
    use(MPI_COMM_WORLD);
    MPI_Comm_free(&half);
}

void reductions(void) {
    const Count counts[] = {0, 1, 1001};
    for (int i = 0; i < LENGTH(counts); i++)
        for (int in_place = 0; in_place < 2; in_place++) each_kind(counts[i], MPI_SUM, in_place);
    is_paging = false;
    for (placement = EVEN_RANKS; placement < PLACEMENTS; placement++) each_kind(77, MPI_MAX, false);
    placement = ALL;
    user_defined(333);
    on_halves(55);
}

/* Large calls that must be left to the library. */
static void oddities(void) {
    if (rank == 0) MPI_Type_set_name(MPI_INT, "renamed on one rank");
    try(ALLREDUCE, MEDIUM, MPI_SUM, false);
    MPI_Type_set_name(MPI_INT, "MPI_INT");
    CASE("pairs with data in their padding") {
        enum { PAIRS = MEDIUM / 2 };
        int *send = ints(4 * PAIRS), *recv = ints(4 * PAIRS);
        RUN(C(Allreduce)(send, recv, PAIRS, MPI_LONG_INT, MPI_MINLOC, comm));
    }
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CASE("MPI_IN_PLACE for the result") EXPECT(C(Allreduce)(ints(MEDIUM), MPI_IN_PLACE, MEDIUM, MPI_INT, MPI_SUM, comm));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
}

void large_reductions(void) {
    MPI_Request wildcard;
    MPI_Status status;
    int word = 0, is_done;
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &wildcard);

    each_kind(MEDIUM, MPI_SUM, false);
    each_kind(MEDIUM, MPI_BXOR, true);
    try(ALLREDUCE, BIG, MPI_SUM, false), try(ALLREDUCE, BIG, MPI_MAX, true), try(REDUCE, BIG, MPI_SUM, true);
    for (placement = EVEN_RANKS; placement < PLACEMENTS; placement++) {
        try(ALLREDUCE, placement == EVEN_RANKS ? BIG : MEDIUM, MPI_SUM, false);
        for (int kind = placement; kind < KINDS; kind += PLACEMENTS - 1) try(kind, MEDIUM, MPI_SUM, false);
    }
    placement = ALL;
    CASE("Allreduce between odd addresses") {
        int *send = ints(MEDIUM + 3), *recv = ints(MEDIUM + 3);
        RUN(C(Allreduce)(send + 1 + rank % 3, recv + 3 - rank % 2, MEDIUM, MPI_INT, MPI_SUM, comm));
    }
    oddities();
    if (size > 2) on_halves(MEDIUM);
    if (size == 2) user_defined(MEDIUM), try(ALLREDUCE, BEYOND_BUDGET, MPI_SUM, true);

    CASE("a pending wildcard receive") EXPECT(!MPI_Test(&wildcard, &is_done, &status) && !is_done);
    MPI_Barrier(comm);
    MPI_Send(&rank, 1, MPI_INT, next, 99, comm);
    MPI_Wait(&wildcard, &status);
    EXPECT(word == previous && status.MPI_TAG == 99);
}

static bool is_close(const void *first, const void *second, size_t bytes) {
    for (const float *a = first, *b = second; a < (float *)first + bytes / sizeof *a; a++, b++)
        if (!(*a - *b < 1e-5f && *b - *a < 1e-5f)) return false;
    return true;
}

/* Sums of these round differently in each order. */
static float *floats(size_t count) {
    float *values = malloc(count * sizeof(float));
    for (size_t i = 0; i < count; i++) values[i] = i < 4099 ? draw() % 1000003 / 1000003.f - .5f : values[i - 4099];
    float *buffer = buffer_of(values, count * sizeof(float));
    compare_by(buffer, is_close);
    free(values);
    return buffer;
}

/* Prints a digest, which another run must repeat. */
void same_bits(void) {
    const struct {
        Kind kind;
        Count count;
    } calls[] = {{ALLREDUCE, 1001}, {ALLREDUCE, MEDIUM}, {ALLREDUCE, BIG}, {REDUCE, MEDIUM}, {SCATTER, MEDIUM}, {SCAN, MEDIUM}};
    uint64_t total = 0, all[MOST_RANKS];
    for (int i = 0; i < LENGTH(calls); i++) {
        Count count = calls[i].count;
        CASE("%s of %ld random floats", NAMES[calls[i].kind], (long)count) {
            float *send = floats(count), *recv = floats(count);
            uint64_t digest = digest_of(call(calls[i].kind, send, recv, count, MPI_FLOAT, MPI_SUM, false), count * 4);
            MPI_Allgather(&digest, 1, MPI_UINT64_T, all, 1, MPI_UINT64_T, comm);
            for (int other = 0; on_device && other < size; other++) {
                EXPECT(calls[i].kind != ALLREDUCE || all[other] == digest);
                total = total * 1000003 + all[other];
            }
        }
    }
    if (rank == 0) printf("digest %016llx\n", (unsigned long long)total);
}
