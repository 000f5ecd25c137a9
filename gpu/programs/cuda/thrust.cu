// Thrust's sorts, scans and reductions, with their temporary buffers and their iterators.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include "common.cuh"

static Buffers algorithms() {
    Buffers buffers = working_set();
    int turn = 0;
    in_rounds(buffers, [&](int i, int j) {
        thrust::device_ptr<Word> from(buffers[j]);
        thrust::device_vector<Word> copy(from, from + WORDS);
        if (turn % 5 == 0) thrust::sort(copy.begin(), copy.end());
        else if (turn % 5 == 1) copy[0] = thrust::reduce(copy.begin(), copy.end());
        else thrust::inclusive_scan(copy.rbegin(), copy.rend(), copy.rbegin());
        turn++;
        launch(mix, 0, buffers[i], thrust::raw_pointer_cast(copy.data()));
    }, 2);
    return buffers;
}

int main(int argc, char **argv) { return run(argc, argv, {{"algorithms", algorithms}}); }
