/* Looks up functions that vramp does not know, and calls them. A line on stderr marks each stage. */
#include "support.h"

typedef int (*Sum)(uint64_t *, Addr, Addr, Addr, Addr, Addr, Addr, Addr, Addr, double, double);

static void add(Sum function, Addr fifth) {
    uint64_t sum = 0;
    CHECK(function(&sum, 1, 2, 3, 4, fifth, 6, 7, 8, 9.0, 1.0));
    EXPECT(sum == 1234067891 + fifth * 100000);
}

void run(void) {
    int (*look_up)(const char *, void *, int, uint64_t, int *) = driver_symbol("cuGetProcAddress_v2");
    int (*new_init)(unsigned) = driver_symbol("cuInit_v99");
    Sum sum = driver_symbol("cuMadeUpSum"), same;
    CHECK(look_up("cuMadeUpSum", &same, LATEST, 0, NULL));
    EXPECT(sum == same);

    fputs("new form\n", stderr);
    CHECK(new_init(0));
    fputs("plain\n", stderr);
    for (int i = 0; i < 3; i++) add(sum, 5);
    EXPECT_STATUS(sum(NULL, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), INVALID_VALUE);
    fputs("paged\n", stderr);
    Buffer buffer = new_buffer(MIB);
    for (int i = 0; i < 3; i++) add(sum, buffer.at + 8);
}
