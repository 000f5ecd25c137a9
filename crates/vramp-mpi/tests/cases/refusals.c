/* Calls that vramp does not support on device memory. They must fail, and still work on host memory. */
#include "cases.h"

/* Prints the call's name, for the test to find in vramp's message. */
#define REFUSED(name, ...)                                         \
    do {                                                           \
        before_call();                                             \
        EXPECT((C(name)(__VA_ARGS__) != MPI_SUCCESS) == on_device); \
        if (on_device && rank == 0) puts("refused MPI_" #name);    \
    } while (0)

void refusals(void) {
    MPI_Win window;
    int *exposed;
    EXPECT(!MPI_Win_allocate(64, 1, MPI_INFO_NULL, comm, &exposed, &window));
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    CASE("one-sided calls") {
        int *buffer = ints(4);
        compare_only(buffer, 0);
        MPI_Win_fence(0, window);
        REFUSED(Put, buffer, 1, MPI_INT, next, 0, 1, MPI_INT, window);
        REFUSED(Get, buffer + 1, 1, MPI_INT, next, 8, 1, MPI_INT, window);
        REFUSED(Accumulate, buffer, 1, MPI_INT, next, 16, 1, MPI_INT, MPI_REPLACE, window);
        MPI_Win_fence(0, window);
    }
    MPI_Win_free(&window);
}
