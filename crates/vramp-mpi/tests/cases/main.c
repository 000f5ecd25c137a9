/* Runs the groups of cases that its arguments name, and prints how many passed. */
#include "cases.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static void cuda_aware(void) {
#if defined OMPI_HAVE_MPI_EXT_CUDA || defined MPIX_GPU_SUPPORT_CUDA
    CASE("MPIX_Query_cuda_support") EXPECT(MPIX_Query_cuda_support() == 1);
#endif
#ifdef MPIX_GPU_SUPPORT_CUDA
    int answer = 0;
    CASE("MPIX_GPU_query_support") EXPECT(!MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &answer) && answer == 1);
#endif
}

static void hip_aware(void) {
#ifdef MPIX_GPU_SUPPORT_HIP
    int answer = 0;
    CASE("MPIX_Query_hip_support") EXPECT(MPIX_Query_hip_support() == 1 && MPIX_Query_cuda_support() == 0);
    CASE("MPIX_GPU_query_support") EXPECT(!MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &answer) && answer == 1);
#endif
}

#define GROUP(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} GROUPS[] = {
    GROUP(small_table), GROUP(large_table),    GROUP(large_sample), GROUP(reductions),  GROUP(large_reductions),
    GROUP(same_bits),   GROUP(point_to_point), GROUP(datatypes),    GROUP(collectives), GROUP(refusals),
    GROUP(cuda_aware), GROUP(hip_aware),
};

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    use(MPI_COMM_WORLD);
    EXPECT(size <= MOST_RANKS);
    for (int i = 1; i < argc; i++) {
        int group = 0, before = cases;
        while (strcmp(GROUPS[group].name, argv[i]))
            if (++group == LENGTH(GROUPS)) fail("there is no group %s", argv[i]);
        double start = MPI_Wtime();
        GROUPS[group].run();
        use(MPI_COMM_WORLD), placement = ALL, is_paging = true;
        MPI_Barrier(comm);
        if (rank == 0) printf("passed %s: %d cases in %.1f s\n", argv[i], cases - before, MPI_Wtime() - start);
        fflush(stdout);
    }
    return MPI_Finalize();
}
