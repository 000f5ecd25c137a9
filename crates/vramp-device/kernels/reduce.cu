// Element-wise reductions for CUDA and HIP. src/reduce/ states the rules and holds the CPU form, which
// gives the same bits. Each family of types is a module, so that a program compiles only what it uses.
// modules: int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128 float_int double_int long_int short_int int_int float_float double_double
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define INLINE __device__ __forceinline__
#ifdef __HIP__
#pragma clang fp contract(off)
#endif

enum { SUM, PRODUCT, MIN, MAX, LOGICAL_AND, LOGICAL_OR, LOGICAL_XOR, BIT_AND, BIT_OR, BIT_XOR, MINLOC, MAXLOC };

// A block does one tile, of CELLS cells for each thread.
const u32 THREADS = 256, CELLS = 2, TILE_BYTES = THREADS * CELLS * 16;

struct alignas(16) Cell {
    u64 low, high;
};

INLINE u64 join(u32 low, u32 high) { return (u64)high << 32 | low; }

// The 16 bytes that start `skip` bytes into two cells.
INLINE Cell splice(Cell first, Cell second, u32 skip) {
    u64 x = skip & 8 ? first.high : first.low, y = skip & 8 ? second.low : first.high;
    u64 z = skip & 8 ? second.high : second.low;
    u32 halves[6] = {(u32)x, (u32)(x >> 32), (u32)y, (u32)(y >> 32), (u32)z, (u32)(z >> 32)}, words[5];
#pragma unroll
    for (int i = 0; i < 5; i++) words[i] = skip & 4 ? halves[i + 1] : halves[i];
#pragma unroll
    for (int i = 0; i < 4; i++) words[i] = __funnelshift_r(words[i], words[i + 1], 8 * (skip & 3));
    return {join(words[0], words[1]), join(words[2], words[3])};
}

// Integers of BITS bits, as many at a time as a word holds.
template <int BITS> struct Integers {
    static const u64 LANE = ~0ull >> (64 - BITS), ONES = ~0ull / LANE, TOPS = ONES << (BITS - 1);

    static INLINE u64 truth(u64 x) { return ((((x & ~TOPS) + ~TOPS) | x) & TOPS) >> (BITS - 1); }

    static INLINE u32 multiply(u32 a, u32 b) {
        u32 all = 0;
#pragma unroll
        for (int at = 0; at < 32; at += BITS) all |= (a >> at) * (b & (u32)LANE << at) & (u32)LANE << at;
        return all;
    }

    template <int OP> static INLINE u64 word(u64 a, u64 b, u64 is_signed) {
        if (OP == SUM) return BITS == 64 ? a + b : ((a & ~TOPS) + (b & ~TOPS)) ^ ((a ^ b) & TOPS);
        if (OP == PRODUCT) return BITS == 64 ? a * b : join(multiply(a, b), multiply(a >> 32, b >> 32));
        if (OP == MIN || OP == MAX) {
            // Where the top bits differ they decide, and the other way round for signed lanes.
            u64 rest = (a | TOPS) - (b & ~TOPS), top = is_signed ? b : a;
            u64 is_at_least = (((a ^ b) & top) | (~(a ^ b) & rest)) & TOPS;
            u64 mask = (is_at_least - (is_at_least >> (BITS - 1))) | is_at_least;
            return (OP == MAX ? b : a) ^ ((a ^ b) & mask);
        }
        if (OP == LOGICAL_AND) return truth(a) & truth(b);
        if (OP == LOGICAL_OR) return truth(a | b);
        if (OP == LOGICAL_XOR) return truth(a) ^ truth(b);
        return OP == BIT_AND ? a & b : OP == BIT_OR ? a | b : a ^ b;
    }
};

INLINE float real(u32 bits) { return __uint_as_float(bits); }
INLINE double real(u64 bits) { return __longlong_as_double(bits); }
INLINE u32 raw(float x) { return __float_as_uint(x); }
INLINE u64 raw(double x) { return __double_as_longlong(x); }
INLINE float the_nan(float) { return real(0x7fc00000u); }
INLINE double the_nan(double) { return real(0x7ff8000000000000ull); }
template <class R> INLINE R tidy(R x) { return x != x ? the_nan(x) : x; }

// Products that no compiler fuses with a sum.
#ifdef __HIP__
template <class R> INLINE R times(R a, R b) { return a * b; }
#else
INLINE float times(float a, float b) { return __fmul_rn(a, b); }
INLINE double times(double a, double b) { return __dmul_rn(a, b); }
#endif

template <int OP, class R> INLINE R arithmetic(R a, R b) {
    if (OP == SUM) return tidy(a + b);
    if (OP == PRODUCT) return tidy(times(a, b));
    // Each is the other operand when the two are equal, so the signs of zeros combine.
    auto one = raw((OP == MIN ? a < b : a > b) ? a : b), two = raw((OP == MIN ? b < a : b > a) ? b : a);
    R extreme = real(OP == MIN ? one | two : one & two);
    return (a != a) | (b != b) ? the_nan(a) : extreme;
}

struct Half {
#ifdef __HIP__
    static INLINE float widen(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
    static INLINE u32 round(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }
#else
    static INLINE float widen(unsigned short x) {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
        return wide;
    }
    static INLINE u32 round(float x) {
        unsigned short bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        return bits;
    }
#endif
    static const u32 INFINITE = 0x7c00, QUIET = 0x7e00;
};

struct Brain {
    static INLINE float widen(u32 x) { return real(x << 16); }
    static INLINE u32 round(float x) { return (raw(x) + 0x7fff + (raw(x) >> 16 & 1)) >> 16; }
    static const u32 INFINITE = 0x7f80, QUIET = 0x7fc0;
};

// Floats of 16 bits. Their extremes need no conversion: two negative ones order the other way than integers.
template <class F> struct Shorts {
    template <int OP> static INLINE u32 one(u32 a, u32 b) {
        float wide = OP == SUM ? F::widen(a) + F::widen(b) : times(F::widen(a), F::widen(b));
        u32 rounded = F::round(wide), quiet = F::QUIET;
        return wide != wide ? quiet : rounded;
    }
    template <int OP> static INLINE u32 two(u32 a, u32 b) {
        return one<OP>(a & 0xffff, b & 0xffff) | one<OP>(a >> 16, b >> 16) << 16;
    }
    static INLINE u64 spread(u64 tops) { return (tops - (tops >> 15)) | tops; }

    template <int OP> static INLINE u64 word(u64 a, u64 b, u64) {
        if (OP == SUM || OP == PRODUCT) return join(two<OP>(a, b), two<OP>(a >> 32, b >> 32));
        const u64 ONES = Integers<16>::ONES, TOPS = Integers<16>::TOPS, CARRY = (0x7fff - F::INFINITE) * ONES;
        u64 extreme = Integers<16>::word<OP>(a, b, 1) ^ ((a ^ b) & spread(a & b & TOPS));
        u64 nans = spread((((a & ~TOPS) + CARRY) | ((b & ~TOPS) + CARRY)) & TOPS);
        return (extreme & ~nans) | (F::QUIET * ONES & nans);
    }
};

struct Floats {
    template <int OP> static INLINE u32 one(u32 a, u32 b) { return raw(arithmetic<OP>(real(a), real(b))); }
    template <int OP> static INLINE u64 word(u64 a, u64 b, u64) {
        return join(one<OP>(a, b), one<OP>(a >> 32, b >> 32));
    }
};

struct Doubles {
    template <int OP> static INLINE u64 word(u64 a, u64 b, u64) { return raw(arithmetic<OP>(real(a), real(b))); }
};

// Elements of two parts have `parts`, which puts the result in its first two arguments.
struct Complex {
    template <int OP, class W> static INLINE void parts(W &re, W &im, W other_re, W other_im) {
        auto a = real(re), b = real(im), c = real(other_re), d = real(other_im);
        re = raw(tidy(OP == SUM ? a + c : times(a, c) - times(b, d)));
        im = raw(tidy(OP == SUM ? b + d : times(a, d) + times(b, c)));
    }
};

// How a part of a pair is read: as an integer, a float, or a float's place in the order of all bits.
template <class T> struct As {
    template <class W> static INLINE T read(W bits) { return (T)bits; }
    static const bool IS_REAL = false;
};
struct AsReal {
    template <class W> static INLINE auto read(W bits) -> decltype(real(bits)) { return real(bits); }
    static const bool IS_REAL = true;
};
struct AsRank {
    static INLINE int read(u32 bits) { return (int)bits < 0 ? bits ^ ~0u >> 1 : bits; }
    static INLINE i64 read(u64 bits) { return (i64)bits < 0 ? bits ^ ~0ull >> 1 : bits; }
};

template <class Value, class Index> struct Pairs {
    template <int OP, class V> static INLINE bool beats(V x, V y) {
        return (OP == MINLOC ? x < y : x > y) | ((x != x) & (y == y));
    }
    template <int OP, class W> static INLINE void parts(W &value, W &index, W other_value, W other_index) {
        auto x = Value::read(value), y = Value::read(other_value);
        auto i = Index::read(index), j = Index::read(other_index);
        bool is_first = (j < i) | (Value::IS_REAL & (j == i) & (other_value < value));
        bool takes_other = beats<OP>(y, x) | (!beats<OP>(x, y) & is_first);
        value = takes_other ? other_value : value;
        index = takes_other ? other_index : index;
    }
};

// The three ways in which a cell holds elements: in words, as two of two parts, or as one of two parts.
template <class T> struct Words {
    template <int OP> static INLINE Cell cell(Cell a, Cell b, u64 is_signed) {
        return {T::template word<OP>(a.low, b.low, is_signed), T::template word<OP>(a.high, b.high, is_signed)};
    }
};
template <class T> struct Narrow {
    template <int OP> static INLINE u64 word(u64 a, u64 b, u64) {
        u32 low = a, high = a >> 32;
        T::template parts<OP>(low, high, (u32)b, (u32)(b >> 32));
        return join(low, high);
    }
};
template <class T> struct Wide {
    template <int OP> static INLINE Cell cell(Cell a, Cell b, u64) {
        T::template parts<OP>(a.low, a.high, b.low, b.high);
        return a;
    }
};

// Applies the operation from FIRST to LAST that `op` is.
template <class T, int FIRST, int LAST> struct Family {
    static INLINE void apply(u32 op, u64 is_signed, Cell *a, const Cell *b) {
        if constexpr (FIRST < LAST) {
            if (op != FIRST) return Family<T, FIRST + 1, LAST>::apply(op, is_signed, a, b);
        }
#pragma unroll
        for (u32 i = 0; i < CELLS; i++) a[i] = T::template cell<FIRST>(a[i], b[i], is_signed);
    }
};

// Only whole aligned cells are read. One that holds a byte of the operand is on that byte's page.
INLINE void load(Cell (&cells)[2][CELLS], const char *tile, u32 bytes) {
    u32 skip = (u64)tile & 15;
    const Cell *aligned = (const Cell *)(tile - skip);
#pragma unroll
    for (u32 i = 0; i < CELLS; i++) {
        u32 at = i * THREADS + threadIdx.x;
        cells[0][i] = cells[1][i] = Cell{0, 0};
        if (at * 16 < bytes) cells[0][i] = aligned[at];
        if (skip && at * 16 + 16 < bytes + skip) cells[1][i] = aligned[at + 1];
    }
}

INLINE void align(Cell (&cells)[2][CELLS], const char *tile) {
    if (u32 skip = (u64)tile & 15) {
#pragma unroll
        for (u32 i = 0; i < CELLS; i++) cells[0][i] = splice(cells[0][i], cells[1][i], skip);
    }
}

// A tile that is short or not aligned passes through shared memory, so that only its ends go byte by byte.
INLINE void store(char *tile, u32 bytes, const Cell *cells) {
    __shared__ Cell shared[THREADS * CELLS + 1];
    u32 head = -(u64)tile & 15;
    if (head == 0 && bytes == TILE_BYTES) {
#pragma unroll
        for (u32 i = 0; i < CELLS; i++) ((Cell *)tile)[i * THREADS + threadIdx.x] = cells[i];
        return;
    }
#pragma unroll
    for (u32 i = 0; i < CELLS; i++) shared[i * THREADS + threadIdx.x] = cells[i];
    __syncthreads();
    head = head < bytes ? head : bytes;
    u32 whole = (bytes - head) / 16;
#pragma unroll
    for (u32 i = 0; i < CELLS; i++) {
        u32 at = i * THREADS + threadIdx.x;
        if (at < whole) ((Cell *)(tile + head))[at] = splice(shared[at], shared[at + 1], head);
    }
    u32 at = threadIdx.x < head ? threadIdx.x : whole * 16 + threadIdx.x;
    if (at < bytes) tile[at] = ((const char *)shared)[at];
}

template <class F> INLINE void reduce(u64 op, u64 type, const char *a, const char *b, char *out, u64 all_bytes) {
    u64 start = (u64)blockIdx.x * TILE_BYTES;
    u32 bytes = all_bytes - start < TILE_BYTES ? all_bytes - start : TILE_BYTES;
    Cell left[2][CELLS], right[2][CELLS];
    load(left, a + start, bytes);
    load(right, b + start, bytes);
    align(left, a);
    align(right, b);
    // The signed integers have the even numbers below 8.
    F::apply(op, type < 8 && type % 2 == 0, left[0], right[0]);
    store(out + start, bytes, left[0]);
}

typedef Family<Words<Integers<8>>, SUM, BIT_XOR> family_int8;
typedef Family<Words<Integers<16>>, SUM, BIT_XOR> family_int16;
typedef Family<Words<Integers<32>>, SUM, BIT_XOR> family_int32;
typedef Family<Words<Integers<64>>, SUM, BIT_XOR> family_int64;
typedef Family<Words<Shorts<Half>>, SUM, MAX> family_float16;
typedef Family<Words<Shorts<Brain>>, SUM, MAX> family_bfloat16;
typedef Family<Words<Floats>, SUM, MAX> family_float32;
typedef Family<Words<Doubles>, SUM, MAX> family_float64;
typedef Family<Words<Narrow<Complex>>, SUM, PRODUCT> family_complex64;
typedef Family<Wide<Complex>, SUM, PRODUCT> family_complex128;
typedef Family<Words<Narrow<Pairs<AsReal, As<int>>>>, MINLOC, MAXLOC> family_float_int;
typedef Family<Wide<Pairs<AsReal, As<int>>>, MINLOC, MAXLOC> family_double_int;
typedef Family<Wide<Pairs<As<i64>, As<int>>>, MINLOC, MAXLOC> family_long_int;
typedef Family<Words<Narrow<Pairs<As<short>, As<int>>>>, MINLOC, MAXLOC> family_short_int;
typedef Family<Words<Narrow<Pairs<As<int>, As<int>>>>, MINLOC, MAXLOC> family_int_int;
typedef Family<Words<Narrow<Pairs<AsReal, AsRank>>>, MINLOC, MAXLOC> family_float_float;
typedef Family<Wide<Pairs<AsReal, AsRank>>, MINLOC, MAXLOC> family_double_double;

#define PASTE(a, b) a##b
#define NAMED(prefix, module) PASTE(prefix, module)

extern "C" __global__ void __launch_bounds__(THREADS)
    NAMED(vramp_reduce_, MODULE)(u64 op, u64 type, const char *a, const char *b, char *out, u64 bytes) {
    reduce<NAMED(family_, MODULE)>(op, type, a, b, out, bytes);
}
