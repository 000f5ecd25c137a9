// A C++ program that reduces C++'s own types in device memory.
#include <mpi.h>

#include <complex>
#include <iostream>
#include <vector>

#include "memory.h"

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int count : {5, 140001}) {
        std::vector<std::complex<double>> values(count, {1.0, double(rank)});
        size_t bytes = count * sizeof values[0];
        void *buffer = device_alloc(bytes);
        upload(buffer, values.data(), bytes);
        page_out();
        MPI_Allreduce(MPI_IN_PLACE, buffer, count, MPI_CXX_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD);
        download(values.data(), buffer, bytes);
        device_free(buffer);
        for (auto value : values)
            if (value != std::complex<double>(size, size * (size - 1) / 2)) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0) std::cout << "passed" << std::endl;
    return MPI_Finalize();
}
