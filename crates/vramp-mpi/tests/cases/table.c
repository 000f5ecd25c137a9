/* Each predefined operation on each type that MPI allows for it. Values are such that every order is exact. */
#include "cases.h"

typedef enum { SIGNED = 1, UNSIGNED = 2, REAL = 4, COMPLEX = 8, BOOL = 16, BYTE = 32, ADDRESS = 64, PAIR = 128 } Class;

typedef struct {
    const char *name;
    MPI_Datatype handle;
    Class class;
    /* Of a number: a complex type has two, and a pair has an int after it. */
    size_t bytes;
    bool is_real;
} Type;

typedef struct {
    const char *name;
    MPI_Op handle;
    int classes;
} Op;

enum { PERIOD = 1021, INTEGER = SIGNED | UNSIGNED };

static Type type;
static size_t extent;

static void put(char *to, long value) {
    if (!type.is_real) memcpy(to, &value, type.bytes);
    else if (type.bytes == sizeof(float)) *(float *)to = value;
    else if (type.bytes == sizeof(double)) *(double *)to = value;
    else *(long double *)to = value;
}

static long double get(const char *from) {
    long value = 0;
    if (!type.is_real) return memcpy(&value, from, type.bytes), value;
    if (type.bytes == sizeof(float)) return *(float *)from;
    return type.bytes == sizeof(double) ? *(double *)from : *(long double *)from;
}

static size_t index_at(void) { return type.bytes < sizeof(int) ? sizeof(int) : type.bytes; }

/* Padding and the sign of zero may differ. */
static bool equal(const void *first, const void *second, size_t bytes) {
    for (const char *a = first, *b = second; a < (char *)first + bytes; a += extent, b += extent) {
        if (get(a) != get(b)) return false;
        if (type.class == COMPLEX && get(a + type.bytes) != get(b + type.bytes)) return false;
        if (type.class == PAIR && memcmp(a + index_at(), b + index_at(), sizeof(int))) return false;
    }
    return true;
}

static long value_for(MPI_Op op) {
    if (type.class == BOOL) return draw() % 2;
    if (op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR) return draw() << 32 ^ draw();
    /* Some MPIs order unsigned types as signed ones, and some saturate narrow sums. */
    return type.class == UNSIGNED ? (long)(draw() % 3) : (long)(draw() % 5) - 2;
}

static void *operand(MPI_Op op, size_t count) {
    char *values = calloc(count + 1, extent);
    for (size_t i = 0; i < count && i < PERIOD; i++) {
        char *element = values + i * extent;
        put(element, value_for(op));
        if (type.class == COMPLEX) put(element + type.bytes, value_for(op));
        if (type.class == PAIR) *(int *)(element + index_at()) = draw() % 100;
    }
    for (size_t i = PERIOD; i < count; i += PERIOD)
        memcpy(values + i * extent, values, (count - i < PERIOD ? count - i : PERIOD) * extent);
    void *buffer = buffer_of(values, count * extent);
    compare_by(buffer, equal);
    free(values);
    return buffer;
}

static void try(Op op, size_t count) {
    CASE("Allreduce and Reduce_local, %s of %zu %s", op.name, count, type.name) {
        void *send = operand(op.handle, count), *all = operand(op.handle, count), *local = operand(op.handle, count);
        RUN(C(Allreduce)(send, all, count, type.handle, op.handle, comm));
        RUN(C(Reduce_local)(send, local, count, type.handle, op.handle));
    }
}

#define WHOLE(name, class, c) {#name, MPI_##name, class, sizeof(c), false}
#define FLOATING(name, class, c) {#name, MPI_##name, class, sizeof(c), true}
#define OP(name, classes) {#name, MPI_##name, classes}

/* A sample takes one operation for each type, in turn. */
static void table(size_t bytes, bool is_sample) {
    const Type types[] = {
        WHOLE(SIGNED_CHAR, SIGNED, char),       WHOLE(UNSIGNED_CHAR, UNSIGNED, char),
        WHOLE(SHORT, SIGNED, short),            WHOLE(UNSIGNED_SHORT, UNSIGNED, short),
        WHOLE(INT, SIGNED, int),                WHOLE(UNSIGNED, UNSIGNED, int),
        WHOLE(LONG, SIGNED, long),              WHOLE(UNSIGNED_LONG, UNSIGNED, long),
        WHOLE(LONG_LONG, SIGNED, long long),    WHOLE(UNSIGNED_LONG_LONG, UNSIGNED, long long),
        WHOLE(INT8_T, SIGNED, int8_t),          WHOLE(UINT8_T, UNSIGNED, int8_t),
        WHOLE(INT16_T, SIGNED, int16_t),        WHOLE(UINT16_T, UNSIGNED, int16_t),
        WHOLE(INT32_T, SIGNED, int32_t),        WHOLE(UINT32_T, UNSIGNED, int32_t),
        WHOLE(INT64_T, SIGNED, int64_t),        WHOLE(UINT64_T, UNSIGNED, int64_t),
        WHOLE(AINT, ADDRESS, MPI_Aint),         WHOLE(COUNT, ADDRESS, MPI_Count),
        WHOLE(C_BOOL, BOOL, bool),              WHOLE(BYTE, BYTE, char),
        FLOATING(FLOAT, REAL, float),           FLOATING(C_FLOAT_COMPLEX, COMPLEX, float),
        FLOATING(DOUBLE, REAL, double),         FLOATING(C_DOUBLE_COMPLEX, COMPLEX, double),
        FLOATING(LONG_DOUBLE, REAL, long double), FLOATING(C_LONG_DOUBLE_COMPLEX, COMPLEX, long double),
        WHOLE(SHORT_INT, PAIR, short),          FLOATING(FLOAT_INT, PAIR, float),
        WHOLE(2INT, PAIR, int),                 FLOATING(DOUBLE_INT, PAIR, double),
        WHOLE(LONG_INT, PAIR, long),            FLOATING(LONG_DOUBLE_INT, PAIR, long double),
    };
    const int ordered = INTEGER | ADDRESS | REAL, bits = INTEGER | ADDRESS | BYTE;
    const Op ops[] = {
        OP(SUM, ordered | COMPLEX), OP(PROD, ordered | COMPLEX), OP(MIN, ordered), OP(MAX, ordered),
        OP(LAND, INTEGER | BOOL),   OP(LOR, INTEGER | BOOL),     OP(LXOR, INTEGER | BOOL),
        OP(BAND, bits),             OP(BOR, bits),               OP(BXOR, bits),
        OP(MINLOC, PAIR),           OP(MAXLOC, PAIR),
    };
    for (int t = 0; t < LENGTH(types); t++) {
        type = types[t];
        extent = type.class == PAIR ? 2 * index_at() : type.class == COMPLEX ? 2 * type.bytes : type.bytes;
        Op allowed[LENGTH(ops)];
        int count = 0, packed;
        for (int o = 0; o < LENGTH(ops); o++)
            if (ops[o].classes & type.class) allowed[count++] = ops[o];
        MPI_Type_size(type.handle, &packed);
        for (int o = 0; o < count; o++) {
            is_paging = o == t % count;
            if (is_paging || !is_sample) try(allowed[o], bytes / packed + 3);
        }
    }
}

void small_table(void) { table(1000, false); }
void large_table(void) { table(2 * MIB, false); }
void large_sample(void) { table(2 * MIB, true); }
