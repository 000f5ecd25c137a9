// The kernels of tests/programs/random.c. They are also valid C, in which form they are the stand-in
// driver's kernels and the host's model.
typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define EACH(i, count) for (u32 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
#define DAWDLE(micros) for (long long start = clock64(); clock64() - start < micros * 1500LL;)
#else
#define KERNEL static void
#define EACH(i, count) for (u64 i = 0; i < count; i++)
#define DAWDLE(micros) if (micros) usleep(micros)
#endif

#define MOST_SOURCES 15

typedef struct {
    u32 count;
    u8 *to;
    struct {
        u32 len;
        const u8 *at;
    } sources[MOST_SOURCES];
} Fold;

// Writes bytes that depend on their place.
KERNEL fill(u8 *to, u32 len, u32 key) {
    EACH(i, len) to[i] = ((u32)i + 1) * key >> 24;
}

// Changes the bytes before `end`, after a pause in which other work can overtake it.
KERNEL stir(u32 len, u8 *end, u32 key, u32 micros) {
    u8 *to = end - len;
    DAWDLE(micros);
    EACH(i, len) to[i] = to[i] * 5 + key;
}

// Folds each source into `to`. A byte of `to` belongs to one thread throughout.
KERNEL fold(Fold p) {
    for (u32 source = 0; source < p.count; source++) {
        u8 *to = p.to;
        const u8 *from = p.sources[source].at;
        u32 len = p.sources[source].len;
        EACH(i, len) to[i] = to[i] * 3 + from[i];
    }
}
