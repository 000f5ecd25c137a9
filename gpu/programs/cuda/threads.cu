// Host threads that allocate, launch and free at the same time. It is built for both kinds of default stream.
#include <thread>

#include "common.cuh"

// Each thread has buffers of its own, and all read one more.
static Buffers in_threads(int count, cudaStream_t (*stream_of_thread)()) {
    Buffers all = working_set(1, 1000);
    Word *shared = all[0];
    std::vector<Buffers> parts(count);
    std::vector<std::thread> threads;
    for (int t = 0; t < count; t++)
        threads.emplace_back([&, t] {
            cudaStream_t stream = stream_of_thread();
            Buffers &own = parts[t] = working_set(COUNT / count, t * COUNT);
            in_rounds(own, [&](int i, int j) {
                Word *copy;
                CHECK(cudaMallocAsync(&copy, BYTES, stream));
                CHECK(cudaMemcpyAsync(copy, own[j], BYTES, cudaMemcpyDeviceToDevice, stream));
                launch(mix, stream, copy, shared);
                launch(mix, stream, own[i], copy);
                CHECK(cudaFreeAsync(copy, stream));
            });
            CHECK(cudaStreamSynchronize(stream));
        });
    for (int t = 0; t < count; t++) {
        threads[t].join();
        all.insert(all.end(), parts[t].begin(), parts[t].end());
    }
    return all;
}

static Buffers own_streams() { return in_threads(8, new_stream); }

static Buffers default_streams() { return in_threads(4, [] { return cudaStream_t(0); }); }

int main(int argc, char **argv) {
    return run(argc, argv, {{"own_streams", own_streams}, {"default_streams", default_streams}});
}
