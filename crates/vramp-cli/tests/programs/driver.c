/* Reaches the driver by each of the routes that real programs take. Only a build with LINKED defined
 * names the driver's symbols; in the others, the library stays out of the global scope. */
#include "support.h"

#include <dlfcn.h>

Driver cu;
int per_thread_streams;

void *driver_symbol(const char *name) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    EXPECT(library);
    void *symbol = dlsym(library, name);
    if (!symbol) FAIL("dlsym does not find %s", name);
    return symbol;
}

#ifdef LINKED

#define CALL(field, base, symbol, per_thread, first, last, params) int symbol params, per_thread params;
#include "calls.h"
#undef CALL

void load_driver(const char *route) {
    EXPECT(strstr(route, "linked"));
    per_thread_streams = strstr(route, "+per-thread") != NULL;
#define CALL(field, base, symbol, per_thread, first, last, params) \
    cu.field = per_thread_streams ? per_thread : symbol;
#include "calls.h"
#undef CALL
}

#else

typedef int (*Lookup4)(const char *, void **, int, uint64_t);
typedef int (*Lookup5)(const char *, void **, int, uint64_t, int *);

/* Like the CUDA runtime, this asks each lookup function for itself and uses the answer. One route
 * asks for the first version of a call's form and the other for the last. */
static void *find(const char *route, const char *base, const char *symbol, int first, int last) {
    uint64_t flags = per_thread_streams ? 2 : 0;
    void *lookup = NULL, *found = NULL;
    int outcome = -1;
    if (strstr(route, "dlsym")) return driver_symbol(symbol);
    if (strstr(route, "lookup4")) {
        EXPECT(!((Lookup4)driver_symbol("cuGetProcAddress"))("cuGetProcAddress", &lookup, 11030, 0));
        ((Lookup4)lookup)(base, &found, per_thread_streams && first < 7000 ? 7000 : first, flags);
    } else {
        EXPECT(strstr(route, "lookup5"));
        EXPECT(!((Lookup5)driver_symbol("cuGetProcAddress_v2"))("cuGetProcAddress", &lookup, 12000, 0, NULL));
        EXPECT(!((Lookup5)lookup)("cuNoSuchCall", &found, last, flags, &outcome) && !found && outcome == 1);
        EXPECT(!((Lookup5)lookup)(base, &found, last, flags, &outcome) && outcome == 0);
    }
    if (!found) FAIL("%s does not find %s", route, symbol);
    return found;
}

void load_driver(const char *route) {
    per_thread_streams = strstr(route, "+per-thread") != NULL;
#define CALL(field, base, symbol, per_thread, first, last, params) \
    cu.field = find(route, #base, per_thread_streams ? #per_thread : #symbol, first, last);
#include "calls.h"
#undef CALL
}

#endif
