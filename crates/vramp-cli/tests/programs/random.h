/* What random.c builds on: the driver, the kernels, random numbers and failing with the seed. */
#pragma once

#include "driver.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../kernels/random.cu"

extern const char ptx[];
__asm__(".pushsection .rodata\n.globl ptx\nptx: .incbin \"../../kernels/random.ptx\"\n.byte 0\n.popsection");

Driver cu;
static Handle context, fill_kernel, stir_kernel, fold_kernel;
static u64 seed;
static _Thread_local u64 dice;
static _Thread_local unsigned thread, step;

#define FAIL_AT(step, format, ...) \
    (fprintf(stderr, "seed %llu, thread %u, step %u: " format "\n", seed, thread, step, ##__VA_ARGS__), _Exit(1))
#define EXPECT(condition) ((condition) ? (void)0 : FAIL_AT(step, "expected %s", #condition))
#define CHECK(call) \
    do { \
        int status_ = (call); \
        if (status_) FAIL_AT(step, "%s gave error %d", #call, status_); \
    } while (0)

/* The stand-in's form of an illegal address, or a seed that hangs. */
static void on_signal(int signal) {
    dprintf(2, "seed %llu: %s\n", seed, signal == SIGALRM ? "it hangs" : "an unmapped page was touched");
    _Exit(1);
}

static u64 roll(void) {
    u64 bits = dice += 0x9e3779b97f4a7c15;
    for (int i = 0; i < 2; i++) bits = (bits ^ bits >> 32) * 0xd1342543de82ef95;
    return bits ^ bits >> 32;
}

static size_t below(size_t bound) {
    return roll() % bound;
}

static int one_in(size_t odds) {
    return !below(odds);
}

/* From 1 to `most`, with small numbers as likely as large ones. */
static size_t any_scale(size_t most) {
    return 1 + below(1 + ((most - 1) >> below(64 - __builtin_clzll(most))));
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* The kernels as the stand-in calls them, with their parameters packed. */
typedef struct {
    u8 *to;
    u32 len, key;
} Fill;

typedef struct {
    u32 len;
    u8 *end;
    u32 key, micros;
} Stir;

static void run_fill(const Fill *p) {
    fill(p->to, p->len, p->key);
}

static void run_stir(const Stir *p) {
    stir(p->len, p->end, p->key, p->micros);
}

static void run_fold(const Fold *p) {
    fold(*p);
}

static void open_device(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    EXPECT(library);
#define CALL(field, base, symbol, per_thread, first, last, params) cu.field = dlsym(library, #symbol);
#include "calls.h"
#undef CALL
    int (*define)(const char *, void *, size_t *, size_t *, size_t) = dlsym(library, "standinRegisterKernel");
    if (define) {
        CHECK(define("fill", run_fill, (size_t[]){0, 8, 12}, (size_t[]){8, 4, 4}, 3));
        CHECK(define("stir", run_stir, (size_t[]){0, 8, 16, 20}, (size_t[]){4, 8, 4, 4}, 4));
        CHECK(define("fold", run_fold, (size_t[]){0}, (size_t[]){sizeof(Fold)}, 1));
    }
    Handle module;
    CHECK(cu.Init(0));
    CHECK(cu.DevicePrimaryCtxRetain(&context, 0));
    CHECK(cu.CtxSetCurrent(context));
    CHECK(cu.ModuleLoadData(&module, ptx));
    CHECK(cu.ModuleGetFunction(&fill_kernel, module, "fill"));
    CHECK(cu.ModuleGetFunction(&stir_kernel, module, "stir"));
    CHECK(cu.ModuleGetFunction(&fold_kernel, module, "fold"));
    signal(SIGSEGV, on_signal);
    signal(SIGALRM, on_signal);
}
