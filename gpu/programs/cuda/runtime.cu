// Pitched and 3D copies, textures and cooperative launches.
#include <cooperative_groups.h>

#include "common.cuh"

constexpr size_t WIDTH = 4096, HEIGHT = WORDS / WIDTH, ROW = WIDTH * sizeof(Word);

static Buffers pitched_copies() {
    constexpr size_t PART = 12004, LINES = 2000, SIDE = 128;
    Buffers buffers = working_set();
    char *plane;
    size_t pitch;
    CHECK(cudaMallocPitch(&plane, &pitch, PART, LINES));
    cudaExtent box = make_cudaExtent(1001 * sizeof(Word), 100, 50);
    cudaPitchedPtr volume;
    CHECK(cudaMalloc3D(&volume, box));
    auto as_volume = [](Word *buffer) { return make_cudaPitchedPtr(buffer, 4096, 4096, SIDE); };
    std::vector<char> host(PART * 64);
    in_rounds(buffers, [&](int i, int j) {
        CHECK(cudaMemcpy2D(plane, pitch, buffers[j] + 3, ROW, PART, LINES, cudaMemcpyDeviceToDevice));
        CHECK(cudaMemset2D(plane + 8, pitch, i, 100, LINES));
        CHECK(cudaMemcpy2D(host.data(), PART, plane, pitch, PART, 64, cudaMemcpyDeviceToHost));
        cudaMemcpy3DParms in = {}, out = {};
        in.srcPtr = as_volume(buffers[i]), in.srcPos = make_cudaPos(8, 20, 13), in.dstPtr = volume;
        out.srcPtr = volume, out.dstPtr = as_volume(buffers[j]), out.dstPos = make_cudaPos(40, 3, 1);
        in.extent = out.extent = box;
        in.kind = out.kind = cudaMemcpyDeviceToDevice;
        CHECK(cudaMemcpy3D(&in));
        CHECK(cudaMemcpy2DAsync(buffers[i] + 9 * WIDTH, ROW, plane, pitch, PART, LINES, cudaMemcpyDefault));
        CHECK(cudaMemcpy2D(buffers[i] + 5, 30 * ROW, host.data(), PART, PART, 64, cudaMemcpyHostToDevice));
        CHECK(cudaMemcpy3DAsync(&out));
        launch(mix, 0, buffers[j], buffers[i]);
    }, 2);
    return buffers;
}

static __global__ void fetch_linear(Word *to, cudaTextureObject_t texture) {
    EACH(i, WORDS) to[i] = blend(to[i], tex1Dfetch<Word>(texture, int(i)));
}

static __global__ void fetch_plane(Word *to, cudaTextureObject_t texture) {
    EACH(i, WORDS) to[i] = blend(to[i], tex2D<Word>(texture, i % WIDTH + 0.5f, i / WIDTH + 0.5f));
}

static cudaTextureObject_t new_texture(const cudaResourceDesc &resource) {
    cudaTextureDesc reading = {};
    reading.addressMode[0] = reading.addressMode[1] = cudaAddressModeClamp;
    cudaTextureObject_t texture;
    CHECK(cudaCreateTextureObject(&texture, &resource, &reading, nullptr));
    return texture;
}

static cudaTextureObject_t linear_texture(Word *buffer) {
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {buffer, cudaCreateChannelDesc<Word>(), BYTES};
    return new_texture(resource);
}

static Buffers textures() {
    Buffers buffers = working_set();
    cudaChannelFormatDesc format = cudaCreateChannelDesc<Word>();
    cudaResourceDesc pitched = {}, opaque = {};
    pitched.resType = cudaResourceTypePitch2D;
    pitched.res.pitch2D = {buffers[1], format, WIDTH, HEIGHT, ROW};
    opaque.resType = cudaResourceTypeArray;
    cudaArray_t &array = opaque.res.array.array;
    CHECK(cudaMallocArray(&array, &format, WIDTH, HEIGHT));
    auto linear = linear_texture(buffers[0]), plane = new_texture(pitched), image = new_texture(opaque);
    in_rounds(buffers, [&](int i, int j) {
        if (i < 2) {
            CHECK(cudaMemcpy2DToArray(array, 0, 0, buffers[9], ROW, ROW, HEIGHT, cudaMemcpyDeviceToDevice));
            launch(mix, 0, buffers[i], buffers[j]);
        } else if (i % 3 == 0) launch(fetch_linear, 0, buffers[i], linear);
        else launch(fetch_plane, 0, buffers[i], i % 3 == 1 ? plane : image);
    });
    return buffers;
}

static Buffers many_textures() {
    Buffers buffers = working_set();
    std::vector<cudaTextureObject_t> all;
    for (Word *buffer : buffers) all.push_back(linear_texture(buffer));
    in_rounds(buffers, [&](int i, int j) { launch(fetch_linear, 0, buffers[i], all[j]); });
    return buffers;
}

static __global__ void there_and_back(Word *a, Word *b) {
    EACH(i, WORDS) a[i] = blend(a[i], b[WORDS - 1 - i]);
    cooperative_groups::this_grid().sync();
    EACH(i, WORDS) b[i] = blend(b[i], a[WORDS - 1 - i]);
}

static Buffers cooperative() {
    Buffers buffers = working_set();
    int processors;
    CHECK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    in_rounds(buffers, [&](int i, int j) {
        void *arguments[] = {&buffers[i], &buffers[j]};
        CHECK(cudaLaunchCooperativeKernel((void *)there_and_back, processors, THREADS, arguments));
    });
    return buffers;
}

int main(int argc, char **argv) {
    return run(argc, argv, {{"pitched_copies", pitched_copies}, {"textures", textures},
                            {"many_textures", many_textures}, {"cooperative", cooperative}});
}
