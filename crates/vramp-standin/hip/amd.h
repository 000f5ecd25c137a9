// How the calls of AMD's ABI reach the library below, and how their constants and statuses are translated.
#define __HIP_PLATFORM_AMD__
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>
#include <string>

#include "below.h"

inline thread_local int device = -1;
inline thread_local hipError_t last_error = hipSuccess;

// With STANDIN_ROCM_6 it is that version, which has no host frames.
inline const bool is_rocm_6 = getenv("STANDIN_ROCM_6");

// The library is bound to its own dependencies, so that a preloaded library never sees its CUDA calls.
inline uintptr_t look_up(const char *name) {
    static const Entry *const entries = [] {
        Dl_info own;
        dladdr((void *)look_up, &own);
        std::string path = own.dli_fname;
        path = path.substr(0, path.rfind('/') + 1) + "libhip_below.so";
        void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_DEEPBIND | RTLD_NODELETE);
        if (!library) fprintf(stderr, "stand-in: %s\n", dlerror()), abort();
        return (const Entry *)dlsym(library, "hip_below");
    }();
    for (const Entry *entry = entries; entry->name; entry++)
        if (!strcmp(entry->name, name)) return entry->value;
    fprintf(stderr, "stand-in: nothing below is called %s\n", name), abort();
}

#define BELOW(name) ([] { static const uintptr_t value = look_up(name); return value; }())

// A constant, as AMD numbers it and as the library below does.
struct Twin {
    int amd, below;
};
typedef std::initializer_list<Twin> Twins;
#define TWIN(name) Twin{(int)name, (int)BELOW(#name)}

// These give -1 for what is not listed, which no call accepts.
inline int down(int amd, Twins twins) {
    for (Twin twin : twins)
        if (twin.amd == amd) return twin.below;
    return -1;
}

inline int up(int below, Twins twins) {
    for (Twin twin : twins)
        if (twin.below == below) return twin.amd;
    return -1;
}

inline int flags_down(unsigned amd, Twins twins) {
    int below = 0;
    for (Twin twin : twins)
        if (amd & twin.amd) amd &= ~twin.amd, below |= twin.below;
    return amd ? -1 : below;
}

inline hipError_t noted(hipError_t status) {
    if (status != hipSuccess && status != hipErrorNotReady) last_error = status;
    return status;
}

// Reports what ROCm would get wrong, or crash on.
inline hipError_t misuse(const char *call, const char *what) {
    fprintf(stderr, "stand-in: %s %s\n", call, what);
    return noted(hipErrorInvalidValue);
}

template <class... Args> int raw_call(uintptr_t function, Args... args) {
    return ((int (*)(Args...))function)(args...);
}

template <class... Args> hipError_t call(uintptr_t function, Args... args) {
    // A thread starts on the first device, and CUDA's driver has to be told.
    if (device < 0) device = 0, raw_call(BELOW("hipSetDevice"), 0);
    int below = raw_call(function, args...);
#define LISTED(hip, cuda) TWIN(hip),
    int status = up(below, {STATUSES(LISTED)});
    if (status < 0) fprintf(stderr, "stand-in: status %d from below is not listed\n", below);
    return noted(status < 0 ? hipErrorUnknown : (hipError_t)status);
}

#define CALL(name, ...) call(BELOW(#name), ##__VA_ARGS__)
#define REQUIRE(condition) if (!(condition)) return noted(hipErrorInvalidValue)
#define TRY(outcome) if (hipError_t failure = (outcome)) return failure
