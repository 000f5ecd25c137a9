// Pages a small working set on two streams, for `vramp run --vram 32MiB`. It prints "passed", or what failed.
// With the argument `stray`, a kernel then writes far past its buffer, which a memory checker must report.
#include "common.cuh"

constexpr size_t LEN = 1 << 20, FAR = 64 << 20;
constexpr int BUFFERS = 20;

// Each thread has every 64th word, which is enough for each page and spares a checker's time.
static __global__ void add(Word *to, const Word *from) {
    EACH(i, LEN / 64) to[64 * i] += from[64 * i];
}

static __global__ void stray_write(Word *to) { to[FAR] = 1; }

int main(int argc, char **argv) {
    cudaStream_t streams[] = {new_stream(), new_stream()};
    Buffers buffers;
    std::vector<Word> sums, words(LEN);
    for (int i = 0; i < BUFFERS; i++) {
        buffers.push_back(upload(std::vector<Word>(LEN, i)));
        sums.push_back(i);
    }
    CHECK(cudaDeviceSynchronize());
    // Even and odd buffers have a stream each.
    for (int n = 0; n < 2 * BUFFERS; n++) {
        int to = n % BUFFERS, from = (n + 2) % BUFFERS;
        add<<<16, THREADS, 0, streams[n % 2]>>>(buffers[to], buffers[from]);
        CHECK(cudaGetLastError());
        sums[to] += sums[from];
    }
    CHECK(cudaDeviceSynchronize());
    for (int i = 0; i < BUFFERS; i++) {
        CHECK(cudaMemcpy(words.data(), buffers[i], LEN * sizeof(Word), cudaMemcpyDeviceToHost));
        for (size_t at = 0; at < LEN; at++) REQUIRE(words[at] == (at % 64 ? Word(i) : sums[i]));
    }
    if (argc > 1 && !strcmp(argv[1], "stray")) {
        stray_write<<<1, 1>>>(buffers.back());
        CHECK(cudaDeviceSynchronize());
    }
    for (Word *buffer : buffers) CHECK(cudaFree(buffer));
    puts("passed");
}
