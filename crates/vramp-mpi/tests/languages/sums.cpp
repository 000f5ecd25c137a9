// A C++ program that reduces C++'s own types in device memory.
#include <mpi.h>

#include <complex>
#include <iostream>
#include <vector>

#include "memory.h"

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }

template <typename Call> static bool throws(Call call) {
    try {
        call();
    } catch (int) {
        return true;
    }
    return false;
}

// An error handler may throw through a call on host memory, of any size. An empty vector's address is null.
static bool is_caught(int count) {
    std::vector<int> send(count), recv(count);
    int *from = send.data(), *to = recv.data();
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    return throws([&] { MPI_Reduce(from, to, count, MPI_INT, MPI_SUM, 99, world); }) &&
           throws([&] { MPI_Bcast(to, count, MPI_INT, 99, world); }) &&
           throws([&] { MPI_Send(from, count, MPI_INT, 99, 0, world); }) &&
           throws([&] { MPI_Irecv(to, count, MPI_INT, 99, 0, world, &request); }) &&
           throws([&] { MPI_Sendrecv_replace(to, count, MPI_INT, 99, 0, 99, 0, world, MPI_STATUS_IGNORE); }) &&
           throws([&] { MPI_Pack(from, count, MPI_INT, to, 0, nullptr, world); });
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
    if (!is_caught(0) || !is_caught(5) || !is_caught(1 << 20)) MPI_Abort(MPI_COMM_WORLD, 2);
    if (rank == 0) std::cout << "passed" << std::endl;
    return MPI_Finalize();
}
