// CUDASTF on the work of the `cholesky` and `task_costs` examples.
//
//     stf cholesky N TILE BLOCK SHARE    the budget is SHARE of the tiles; from 1 up there is none
//     stf chain TASKS

#include <sys/mman.h>

#include <cuda/experimental/stf.cuh>
#include <map>
#include <string>

#include "common.cuh"

namespace stf = cuda::experimental::stf;

// CUDASTF evicts when an allocator refuses, but its own pool would rather grow. This keeps it to one.
class Bounded : public stf::pooled_allocator {
    size_t left;

public:
    Bounded(size_t blocks) : pooled_allocator(stf::pooled_allocator_config{blocks, 0.9, {}}), left(blocks) {}

    void *allocate(stf::backend_ctx_untyped &ctx, const stf::data_place &place, std::ptrdiff_t &bytes,
                   stf::event_list &after) override {
        if (left == 0) return bytes = -bytes, nullptr;
        left--;
        return pooled_allocator::allocate(ctx, place, bytes, after);
    }
    void deallocate(stf::backend_ctx_untyped &ctx, const stf::data_place &place, stf::event_list &after,
                    void *memory, size_t bytes) override {
        left++;
        pooled_allocator::deallocate(ctx, place, after, memory, bytes);
    }
};

// The handles and the workspace of one stream.
struct Lane {
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    double *workspace, one = 1, minus_one = -1;
    int side, words;

    Lane(int side, double *scratch) : side(side) {
        CHECK(cublasCreate(&blas));
        CHECK(cusolverDnCreate(&solver));
        CHECK(cusolverDnDpotrf_bufferSize(solver, CUBLAS_FILL_MODE_LOWER, side, scratch, side, &words));
        workspace = device_zeros<double>(words + 1);
        double *a = scratch, *b = a + (size_t)side * side, *c = b + (size_t)side * side;
        for (double *tile : {a, b, c}) generate<<<grid_for(side), 128>>>(tile, side, 0, 0, side);
        potrf(a, device_zeros<int>(1)), trsm(a, b), syrk(b, c), gemm(a, b, c);
        CHECK(cudaDeviceSynchronize());
    }
    void potrf(double *a, int *info) {
        CHECK(cusolverDnDpotrf(solver, CUBLAS_FILL_MODE_LOWER, side, a, side, workspace, words, info));
    }
    void trsm(const double *l, double *a) {
        CHECK(cublasDtrsm(blas, CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_T, CUBLAS_DIAG_NON_UNIT, side,
                          side, &one, l, side, a, side));
    }
    void syrk(const double *a, double *c) {
        CHECK(cublasDsyrk(blas, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, side, side, &minus_one, a, side, &one, c, side));
    }
    void gemm(const double *a, const double *b, double *c) {
        CHECK(cublasDgemm(blas, CUBLAS_OP_N, CUBLAS_OP_T, side, side, side, &minus_one, a, side, b, side, &one, c,
                          side));
    }
};

long long free_bytes() {
    size_t free, total;
    CHECK(cudaMemGetInfo(&free, &total));
    return free;
}

void cholesky(int n, int side, int block, double share) {
    int count = n / side;
    size_t words = (size_t)side * side, tiles = count * (count + 1) / 2;
    double *scratch = device_zeros<double>(3 * words);
    std::vector<Lane> spare;
    for (size_t i = 0; i < stf::async_resources_handle::pool_size; i++) spare.emplace_back(side, scratch);
    std::map<cudaStream_t, Lane> lanes;
    auto lane = [&](cudaStream_t stream) -> Lane & {
        if (!lanes.count(stream)) {
            if (spare.empty()) spare.emplace_back(side, scratch);
            CHECK(cublasSetStream(spare.back().blas, stream));
            CHECK(cusolverDnSetStream(spare.back().solver, stream));
            lanes.emplace(stream, spare.back());
            spare.pop_back();
        }
        return lanes.at(stream);
    };
    Residual residual(n, side);
    int *info = device_zeros<int>(count);

    stf::stream_ctx ctx;
    double *host = nullptr;
    if (share < 1) {
        ctx.set_allocator(stf::block_allocator<Bounded>(ctx, (size_t)(share * tiles)));
        host = (double *)aligned_alloc(2 << 20, tiles * words * 8);
        CHECK(host == nullptr);
        madvise(host, tiles * words * 8, MADV_HUGEPAGE);
        CHECK(cudaHostRegister(host, tiles * words * 8, cudaHostRegisterPortable));
    }
    std::vector<stf::logical_data<stf::slice<double>>> data;
    for (size_t at = 0; at < tiles; at++) {
        if (host) data.push_back(ctx.logical_data(stf::make_slice(host + at * words, words)));
        else data.push_back(ctx.logical_data(stf::shape_of<stf::slice<double>>(words)));
    }
    auto a = [&](int i, int j) -> auto & { return data[i * (i + 1) / 2 + j]; };
    auto wait = [&] { CHECK(cudaStreamSynchronize(ctx.fence())); };
    auto each_tile = [&](auto visit) {
        for (int j = count - 1; j >= 0; j--)
            for (int i = count - 1; i >= j; i--) visit(i, j);
        wait();
    };

    long long free_before = free_bytes();
    each_tile([&](int i, int j) {
        ctx.task(a(i, j).write())->*[&](cudaStream_t stream, auto tile) {
            generate<<<grid_for(side), 128, 0, stream>>>(tile.data_handle(), side, i * side, j * side, n);
            residual.add_a(stream, tile.data_handle(), i, j);
        };
    });

    double start = now();
    for (int left = 0; left < count; left += block) {
        for (int top = left; top < count; top += block) {
            int right = std::min(count, left + block), bottom = std::min(count, top + block);
            for (int k = 0; k < right; k++) {
                if (k >= left && top == left)
                    ctx.task(a(k, k).rw())->*[&](cudaStream_t s, auto t) { lane(s).potrf(t.data_handle(), info + k); };
                for (int i = std::max(top, k + 1); k >= left && i < bottom; i++)
                    ctx.task(a(k, k).read(), a(i, k).rw())->*[&](cudaStream_t s, auto l, auto t) {
                        lane(s).trsm(l.data_handle(), t.data_handle());
                    };
                for (int j = std::max(left, k + 1); j < right; j++) {
                    for (int i = std::max(top, j); i < bottom; i++) {
                        if (i == j)
                            ctx.task(a(i, k).read(), a(i, i).rw())->*[&](cudaStream_t s, auto l, auto t) {
                                lane(s).syrk(l.data_handle(), t.data_handle());
                            };
                        else
                            ctx.task(a(i, k).read(), a(j, k).read(), a(i, j).rw())
                                    ->*[&](cudaStream_t s, auto l, auto r, auto t) {
                                            lane(s).gemm(l.data_handle(), r.data_handle(), t.data_handle());
                                        };
                    }
                }
            }
        }
    }
    wait();
    double seconds = now() - start;
    long long held = free_before - free_bytes();

    for (int minor : download(info, count)) CHECK(minor);
    for (auto add : {&Residual::add_lt, &Residual::add_l})
        each_tile([&](int i, int j) {
            ctx.task(a(i, j).read())->*[&](cudaStream_t s, auto t) { (residual.*add)(s, t.data_handle(), i, j); };
        });
    print_result(n, seconds, residual.value(), held);
    _Exit(0);  // Nobody needs the tiles written back.
}

__global__ void increment(unsigned long long *counter) { ++*counter; }

// The median of five rounds, after one to warm up.
void chain(int tasks) {
    stf::stream_ctx ctx;
    unsigned long long total[1] = {0};
    auto counter = ctx.logical_data(total);
    std::vector<double> rounds;
    for (int round = 0; round < 6; round++) {
        double start = now();
        for (int task = 0; task < tasks; task++)
            ctx.task(counter.rw())->*[](cudaStream_t s, auto c) { increment<<<1, 1, 0, s>>>(c.data_handle()); };
        CHECK(cudaStreamSynchronize(ctx.fence()));
        if (round) rounds.push_back(now() - start);
    }
    ctx.finalize();
    std::sort(rounds.begin(), rounds.end());
    printf("{\"task_us\": %.3f, \"correct\": %s}\n", rounds[2] / tasks * 1e6, total[0] == 6ull * tasks ? "true" : "false");
}

int main(int argc, char **argv) {
    std::string mode = argc > 1 ? argv[1] : "";
    bool are_positive = true;
    for (int i = 2; i < argc; i++) are_positive &= (i == 5 ? atof(argv[i]) : atoi(argv[i])) > 0;
    if (are_positive && mode == "cholesky" && argc == 6 && atoi(argv[2]) % atoi(argv[3]) == 0)
        cholesky(atoi(argv[2]), atoi(argv[3]), atoi(argv[4]), atof(argv[5]));
    else if (are_positive && mode == "chain" && argc == 3) chain(atoi(argv[2]));
    else return fputs("usage: stf cholesky N TILE BLOCK SHARE, or stf chain TASKS\n", stderr), 2;
}
