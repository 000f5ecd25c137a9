// A C++ program that reduces C++'s own types in device memory.
#include <mpi.h>

#include <complex>
#include <iostream>
#include <vector>

#include "memory.h"

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }

// An error handler may throw through a call on host memory, of any size.
static bool is_caught(int count) {
    std::vector<int> send(count), recv(count);
    try {
        MPI_Reduce(send.data(), recv.data(), count, MPI_INT, MPI_SUM, 99, MPI_COMM_WORLD);
    } catch (int) {
        return true;
    }
    return false;
}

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
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(throw_code, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    if (!is_caught(5) || !is_caught(1 << 20)) MPI_Abort(MPI_COMM_WORLD, 2);
    if (rank == 0) std::cout << "passed" << std::endl;
    return MPI_Finalize();
}
