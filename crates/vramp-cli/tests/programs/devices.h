/* What the programs on several devices and contexts share. Each runs the case that CASE names. */
#pragma once

#include "support.h"

typedef struct {
    const char *name;
    void (*run)(void);
} Case;

#define CASE(function) {#function, function}

static inline void run_case(const Case *cases, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(cases[i].name, getenv("CASE"))) return cases[i].run();
    FAIL("there is no case %s", getenv("CASE"));
}

/* Calls a function that calls.h does not list. The types come from the arguments. */
#define DRIVER1(name, a) ((int (*)(typeof(a)))driver_symbol(name))(a)
#define DRIVER2(name, a, b) ((int (*)(typeof(a), typeof(b)))driver_symbol(name))(a, b)
#define DRIVER3(name, a, b, c) ((int (*)(typeof(a), typeof(b), typeof(c)))driver_symbol(name))(a, b, c)

static inline Handle retain(int device) {
    Handle primary;
    CHECK(cu.DevicePrimaryCtxRetain(&primary, device));
    return primary;
}

static inline void use(Handle which) {
    CHECK(cu.CtxSetCurrent(which));
}

static inline Buffer pooled_buffer(size_t len) {
    Addr at;
    CHECK(cu.MemAllocAsync(&at, len, 0));
    return adopt(at, len);
}

/* Fills the budget of the current device, and so pushes its other buffers out. */
static inline void churn(void) {
    Buffer buffer = new_buffer(BUDGET);
    mix(buffer, buffer, 0);
    free_buffer(buffer);
}
