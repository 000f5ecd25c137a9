/* Kernels and graphs, on NVIDIA's driver or on the stand-in. It needs no toolkit to build. */
#include "soak.h"

#include <dlfcn.h>

#define CAPTURE_THREAD_LOCAL 1

typedef void *Handle;
static Handle library, context, kernel;

static void *find(const char *name) {
    void *found = dlsym(library, name);
    if (!found) fail("the driver lacks %s", name);
    return found;
}

#define DRIVER(name, params, ...) \
    do { \
        int status = ((int(*) params)find(#name))(__VA_ARGS__); \
        if (status) fail(#name " gave %d", status); \
    } while (0)

void open_driver(const char *ptx) {
    Handle module;
    if (!(library = dlopen("libcuda.so.1", RTLD_NOW))) fail("%s", dlerror());
    DRIVER(cuInit, (unsigned), 0);
    DRIVER(cuDevicePrimaryCtxRetain, (Handle *, int), &context, 0);
    enter_context();
    if (ptx) {
        DRIVER(cuModuleLoad, (Handle *, const char *), &module, ptx);
    } else {
        DRIVER(standinRegisterKernel, (const char *, void (*)(const void *), size_t *, size_t *, size_t), "step",
               step_on_host, (size_t[]){0}, (size_t[]){sizeof(Step)}, 1);
        DRIVER(cuModuleLoadData, (Handle *, const void *), &module, "any image");
    }
    DRIVER(cuModuleGetFunction, (Handle *, Handle, const char *), &kernel, module, "step");
}

void enter_context(void) {
    if (has_driver) DRIVER(cuCtxSetCurrent, (Handle), context);
}

void launch_step(Step step, vramp_stream stream) {
    DRIVER(cuLaunchKernel,
           (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void **, void **),
           kernel, 256, 1, 1, 256, 1, 1, 0, stream, (void *[]){&step}, NULL);
}

void launch_step_as_graph(Step step, uint64_t nodes, vramp_stream stream) {
    Handle graph;
    DRIVER(cuStreamBeginCapture_v2, (Handle, int), stream, CAPTURE_THREAD_LOCAL);
    for (uint64_t node = 0; node < nodes; node++) {
        Step part = step;
        part.first = step.end * node / nodes, part.end = step.end * (node + 1) / nodes;
        launch_step(part, stream);
    }
    DRIVER(cuStreamEndCapture, (Handle, Handle *), stream, &graph);
    VRAMP(vramp_graph_launch(0, graph, NULL, 0, stream));
    DRIVER(cuGraphDestroy, (Handle), graph);
}
