/* Each collective in its blocking, non-blocking and persistent forms. */
#include "cases.h"

enum { EACH = 37, ROOM = 2 * EACH * MOST_RANKS };

#if MPI_VERSION >= 4
enum { FORMS = 3 };
#define PERSISTENT(name, ...) \
    RUN(C(name##_init)(__VA_ARGS__, MPI_INFO_NULL, &request)), refill(out), RUN(MPI_Start(&request))
#else
enum { FORMS = 2 };
#define PERSISTENT(name, ...) (void)0
#endif

/* The arguments may name the buffers `out` and `in`. */
#define TRY(name, immediate, ...)                                 \
    for (int form = 0; form < FORMS; form++)                      \
        CASE("form %d of %s(%s)", form, #name, #__VA_ARGS__) {    \
            int *out = ints(ROOM), *in = ints(ROOM);              \
            MPI_Request request = MPI_REQUEST_NULL;               \
            if (form == 0) RUN(C(name)(__VA_ARGS__));             \
            if (form == 1) RUN(C(immediate)(__VA_ARGS__, &request)); \
            if (form == 2) PERSISTENT(name, __VA_ARGS__);         \
            EXPECT(!MPI_Wait(&request, MPI_STATUS_IGNORE));       \
            if (form == 2) MPI_Request_free(&request);            \
            if (is_undefined) compare_only(in, 0);                \
            (void)out;                                            \
        }

static bool is_undefined;
/* Blocks lie in reverse order with gaps, and some are empty. `pairs` is the same from both ends. */
static Count counts[MOST_RANKS], pairs[MOST_RANKS], evens[MOST_RANKS];
static Offset places[MOST_RANKS], offsets[MOST_RANKS];
static MPI_Aint wide_offsets[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];

static void lay_out(void) {
    for (int i = 0; i < MOST_RANKS; i++) {
        counts[i] = (i + 2) % 3 * 11, pairs[i] = (i + rank + 1) % 3 * 13, evens[i] = EACH;
        places[i] = (MOST_RANKS - 1 - i) * (EACH + 2) + 1;
        wide_offsets[i] = offsets[i] = places[i] * sizeof(int);
        types[i] = MPI_INT;
    }
}

static void moving(void) {
    int root = size - 1;
    TRY(Bcast, Ibcast, out, EACH, MPI_INT, root, comm)
    TRY(Gather, Igather, out, EACH, MPI_INT, in, EACH, MPI_INT, root, comm)
    TRY(Gatherv, Igatherv, out, counts[rank], MPI_INT, in, counts, places, MPI_INT, root, comm)
    TRY(Scatter, Iscatter, out, EACH, MPI_INT, in, EACH, MPI_INT, root, comm)
    TRY(Scatterv, Iscatterv, out, counts, places, MPI_INT, in, counts[rank], MPI_INT, root, comm)
    TRY(Allgather, Iallgather, out, EACH, MPI_INT, in, EACH, MPI_INT, comm)
    TRY(Allgatherv, Iallgatherv, out, counts[rank], MPI_INT, in, counts, places, MPI_INT, comm)
    TRY(Alltoall, Ialltoall, out, EACH, MPI_INT, in, EACH, MPI_INT, comm)
    TRY(Alltoallv, Ialltoallv, out, pairs, places, MPI_INT, in, pairs, places, MPI_INT, comm)
#ifdef OPEN_MPI
    /* With one rank, Open MPI takes these offsets for counts of elements, and so writes out of bounds. */
    if (size == 1) return;
#endif
    TRY(Alltoallw, Ialltoallw, out, pairs, offsets, types, in, pairs, offsets, types, comm)
}

/* Arguments that MPI ignores are null. */
static void in_place(void) {
    MPI_Datatype none = MPI_DATATYPE_NULL;
    if (rank == 0) {
        TRY(Gather, Igather, MPI_IN_PLACE, 0, none, in, EACH, MPI_INT, 0, comm)
        TRY(Scatterv, Iscatterv, out, counts, places, MPI_INT, MPI_IN_PLACE, 0, none, 0, comm)
    } else {
        TRY(Gather, Igather, out, EACH, MPI_INT, NULL, 0, none, 0, comm)
        TRY(Scatterv, Iscatterv, NULL, NULL, NULL, none, in, counts[rank], MPI_INT, 0, comm)
    }
    TRY(Allgather, Iallgather, MPI_IN_PLACE, 0, none, out, EACH, MPI_INT, comm)
    TRY(Allgatherv, Iallgatherv, MPI_IN_PLACE, 0, none, out, counts, places, MPI_INT, comm)
    TRY(Alltoall, Ialltoall, MPI_IN_PLACE, 0, none, out, EACH, MPI_INT, comm)
    TRY(Allreduce, Iallreduce, MPI_IN_PLACE, out, EACH, MPI_INT, MPI_SUM, comm)
}

static void reducing(void) {
    TRY(Allreduce, Iallreduce, out, in, EACH, MPI_INT, MPI_SUM, comm)
    TRY(Reduce, Ireduce, out, in, EACH, MPI_INT, MPI_MAX, 0, comm)
    TRY(Reduce_scatter, Ireduce_scatter, out, in, counts, MPI_INT, MPI_SUM, comm)
    TRY(Reduce_scatter_block, Ireduce_scatter_block, out, in, EACH, MPI_INT, MPI_SUM, comm)
    TRY(Scan, Iscan, out, in, EACH, MPI_INT, MPI_SUM, comm)
    is_undefined = rank == 0;
    TRY(Exscan, Iexscan, out, in, EACH, MPI_INT, MPI_SUM, comm)
    is_undefined = false;
}

/* The ends of the line have a neighbour that is MPI_PROC_NULL, whose block must stay as it was. */
static void neighbours(void) {
    MPI_Comm line;
    int is_periodic = 0;
    MPI_Cart_create(comm, 1, &size, &is_periodic, 0, &line);
    TRY(Neighbor_allgather, Ineighbor_allgather, out, EACH, MPI_INT, in, EACH, MPI_INT, line)
    TRY(Neighbor_allgatherv, Ineighbor_allgatherv, out, EACH, MPI_INT, in, evens, places, MPI_INT, line)
    TRY(Neighbor_alltoall, Ineighbor_alltoall, out, EACH, MPI_INT, in, EACH, MPI_INT, line)
    TRY(Neighbor_alltoallv, Ineighbor_alltoallv, out, evens, places, MPI_INT, in, evens, places, MPI_INT, line)
    TRY(Neighbor_alltoallw, Ineighbor_alltoallw, out, evens, wide_offsets, types, in, evens, wide_offsets, types, line)
    MPI_Comm_free(&line);
}

/* Rank 0 is one group, and the others are the second. */
static void between_groups(void) {
    MPI_Comm group, both;
    MPI_Comm_split(comm, rank > 0, rank, &group);
    MPI_Intercomm_create(group, 0, comm, rank == 0, 5, &both);
    int root = rank == 0 ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, lone_root = rank == 0 ? MPI_ROOT : 0;
    TRY(Bcast, Ibcast, out, EACH, MPI_INT, root, both)
    TRY(Gather, Igather, out, EACH, MPI_INT, in, EACH, MPI_INT, lone_root, both)
    TRY(Alltoall, Ialltoall, out, EACH, MPI_INT, in, EACH, MPI_INT, both)
    TRY(Reduce, Ireduce, out, in, EACH, MPI_INT, MPI_SUM, lone_root, both)
    CASE("a large Allreduce between groups") {
        int *out = ints(MIB), *in = ints(MIB);
        RUN(C(Allreduce)(out, in, MIB, MPI_INT, MPI_SUM, both));
    }
    MPI_Comm_free(&both), MPI_Comm_free(&group);
}

void collectives(void) {
    lay_out();
    moving(), reducing(), neighbours();
    is_paging = false;
    in_place();
    if (size > 1) between_groups();
    placement = EVERY_OTHER;
    moving();
}
