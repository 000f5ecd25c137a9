/* Derived datatypes. Whole buffers are compared, so their holes must stay as they were. */
#include "cases.h"

/* A buffer's ints, and where in it the data starts, since a type may reach backwards. */
enum { ROOM = 6000, START = 500 };

static void try(const char *name, MPI_Datatype type) {
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Datatype copy;
    int bytes;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &bytes);
    Count each = bytes / sizeof(int);
    is_paging = true;
    CASE("%s at both ends", name) {
        int *out = ints(ROOM) + START, *in = ints(ROOM) + START;
        RUN(C(Sendrecv)(out, 3, type, next, 0, in, 3, type, previous, 0, comm, &status));
    }
    is_paging = false;
    CASE("%s at one end", name) {
        int *out = ints(ROOM) + START, *flat = ints(ROOM), *in = ints(ROOM) + START;
        RUN(C(Sendrecv)(out, 2, type, next, 0, flat, 2 * each, MPI_INT, previous, 0, comm, &status));
        RUN(C(Sendrecv)(flat, 2 * each, MPI_INT, rank, 0, in, 2, type, rank, 0, comm, &status));
    }
    CASE("%s, freed early, in a message that ends inside an element", name) {
        int *out = ints(ROOM), *in = ints(ROOM) + START;
        MPI_Type_dup(type, &copy);
        RUN(C(Irecv)(in, 3, copy, previous, 0, comm, requests));
        MPI_Type_free(&copy);
        RUN(C(Isend)(out, each + each / 2, MPI_INT, next, 0, comm, requests + 1));
        RUN(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    }
    CASE("%s in collectives", name) {
        int *shared = ints(ROOM) + START, *out = ints(ROOM), *in = ints(ROOM) + START;
        RUN(C(Bcast)(shared, 2, type, size - 1, comm));
        RUN(C(Allgather)(out, each, MPI_INT, in, 1, type, comm));
    }
    for (placement = ALL; placement <= EVERY_OTHER; placement += EVERY_OTHER)
        CASE("%s, packed and unpacked", name) {
            int *out = ints(ROOM) + START, *packed = ints(ROOM), *in = ints(ROOM) + START;
            Count written = 8, read = 8;
            is_paging = placement == ALL;
            RUN(C(Pack)(out, 2, type, packed, ROOM * sizeof(int), &written, comm));
            RUN(C(Unpack)(packed, ROOM * sizeof(int), &read, in, 2, type, comm));
            note(written), note(read);
        }
    placement = ALL;
    MPI_Type_free(&type);
}

static void absolute_addresses(void) {
    CASE("MPI_BOTTOM") {
        MPI_Datatype types[2];
        for (int i = 0; i < 2; i++) {
            int *buffer = ints(100);
            MPI_Aint places[] = {(MPI_Aint)(buffer + 3), (MPI_Aint)(buffer + 50)};
            MPI_Type_create_hindexed_block(2, 7, places, MPI_INT, &types[i]);
            MPI_Type_commit(&types[i]);
        }
        RUN(C(Sendrecv)(MPI_BOTTOM, 1, types[0], next, 0, MPI_BOTTOM, 1, types[1], previous, 0, comm, MPI_STATUS_IGNORE));
        MPI_Type_free(&types[0]), MPI_Type_free(&types[1]);
    }
}

/* The receives of a halo exchange interleave, and are pending together. */
static void columns(void) {
    enum { SIDE = 700 };
    MPI_Datatype column;
    MPI_Request requests[4];
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &column);
    MPI_Type_commit(&column);
    CASE("the columns of a grid") {
        int *grid = ints(SIDE * SIDE);
        RUN(C(Irecv)(grid, 1, column, previous, 0, comm, requests));
        RUN(C(Irecv)(grid + SIDE - 1, 1, column, next, 1, comm, requests + 1));
        RUN(C(Isend)(grid + SIDE - 2, 1, column, next, 0, comm, requests + 2));
        RUN(C(Isend)(grid + 1, 1, column, previous, 1, comm, requests + 3));
        RUN(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
    }
    MPI_Type_free(&column);
}

void datatypes(void) {
    MPI_Datatype type, inner;
    int lengths[] = {2, 1, 4}, places[] = {9, 0, 3}, sides[] = {6, 7, 8}, part[] = {2, 3, 4}, corner[] = {1, 2, 3};
    MPI_Aint offsets[] = {4, 40, 100};
    absolute_addresses(), columns();
    MPI_Type_contiguous(5, MPI_INT, &type), try("contiguous", type);
    MPI_Type_vector(11, 3, 7, MPI_INT, &type), try("vector", type);
    MPI_Type_vector(5, 2, -6, MPI_INT, &type), try("backward vector", type);
    MPI_Type_indexed(3, lengths, places, MPI_INT, &type), try("indexed", type);
    MPI_Type_create_indexed_block(3, 2, places, MPI_INT, &type), try("indexed block", type);
    MPI_Type_create_subarray(3, sides, part, corner, MPI_ORDER_C, MPI_INT, &type), try("subarray", type);
    MPI_Type_create_subarray(3, sides, part, corner, MPI_ORDER_FORTRAN, MPI_INT, &type), try("Fortran subarray", type);
    int spread[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK}, blocks[] = {2, MPI_DISTRIBUTE_DFLT_DARG}, grid[] = {2, 2};
    MPI_Type_create_darray(4, 1, 2, sides, spread, blocks, grid, MPI_ORDER_C, MPI_INT, &type), try("darray", type);

    MPI_Type_vector(3, 1, 16, MPI_INT, &inner);
    MPI_Type_create_resized(inner, 0, sizeof(int), &type), try("interleaved columns", type);
    MPI_Type_create_hvector(4, 2, 400, inner, &type), try("nested vectors", type);
    MPI_Datatype members[] = {MPI_INT, MPI_2INT, inner};
    MPI_Type_create_struct(3, lengths, offsets, members, &type), try("struct", type);
    MPI_Type_free(&inner);
}
