// What lies below amd.cpp in tests: the CUDA stand-in, whose modules hold all kernels whatever their code.
#include <cuda.h>
#include <stdio.h>
#include <string.h>

#include "below.h"
#include "flaws.h"

// The stand-in has only the first version, which later headers rename.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *, CUevent, CUevent);

static const char CODE[] = "\177ELF";

static CUmemAllocationProp properties(Place place) {
    CUmemAllocationProp made = {};
    made.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    made.location.type = (CUmemLocationType)place.type, made.location.id = place.id;
    return made;
}

static CUresult set_device(int device) {
    static CUcontext contexts[64];
    if (device < 0 || device >= 64) return CUDA_ERROR_INVALID_DEVICE;
    CUresult status = cuInit(0);
    // Two threads may both retain it, and get the same.
    if (!status && !contexts[device]) status = cuDevicePrimaryCtxRetain(&contexts[device], device);
    return status ? status : cuCtxSetCurrent(contexts[device]);
}

static CUresult describe(Pointer *found, CUdeviceptr at) {
    CUpointer_attribute which[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER};
    void *places[] = {&found->type, &found->device, &found->on_device, &found->on_host};
    return cuPointerGetAttributes(4, which, places, at);
}

#define ENTRY(hip, cuda) {#hip, (uintptr_t)cuda},

const Entry hip_below[] = {
    // Of two entries with one name, the first counts.
    ENTRY(hipMemMap, flawed_map)
    STATUSES(ENTRY) CONSTANTS(ENTRY) CALLS(ENTRY)
    ENTRY(hipSetDevice, set_device)
    ENTRY(hipPointerGetAttributes, describe)
    OWN(hipGetDeviceCount, [](int *count) {
        CUresult status = cuInit(0);
        return status ? status : cuDeviceGetCount(count);
    })
    OWN(hipDeviceGetPCIBusId, [](char *id, int len, int device) {
        return snprintf(id, len, "ffff:%02x:00.0", device), 0;
    })
    OWN(hipMemGetAllocationGranularity, [](size_t *bytes, Place place, CUmemAllocationGranularity_flags option) {
        auto asked = properties(place);
        return cuMemGetAllocationGranularity(bytes, &asked, option);
    })
    OWN(hipMemCreate, [](CUmemGenericAllocationHandle *frame, size_t len, Place place) {
        auto asked = properties(place);
        return cuMemCreate(frame, len, &asked, 0);
    })
    OWN(hipMemSetAccess, [](CUdeviceptr start, size_t len, Place place) {
        CUmemAccessDesc access = {properties(place).location, (CUmemAccess_flags)place.flags};
        return cuMemSetAccess(start, len, &access, 1);
    })
    ENTRY(hipMemcpyAsync, flawed_copy)
    OWN(hipGraphGetEdges, [](CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count) {
        return cuGraphGetEdges_v2(graph, from, to, nullptr, count);
    })
    OWN(hipGraphExecUpdate, [](CUgraphExec executable, CUgraph graph) {
        CUgraphExecUpdateResultInfo result;
        return cuGraphExecUpdate(executable, graph, &result);
    })
    OWN(hiprtcCreateProgram, [](const char **program, const char *, const char *) { return *program = CODE, 0; })
    OWN(hiprtcCompileProgram, [](void *, int) { return 0; })
    OWN(hiprtcGetProgramLogSize, [](void *, size_t *len) { return *len = 1, 0; })
    OWN(hiprtcGetProgramLog, [](void *, char *log) { return *log = 0, 0; })
    OWN(hiprtcGetCodeSize, [](void *, size_t *len) { return *len = sizeof CODE, 0; })
    OWN(hiprtcGetCode, [](void *, char *code) { return memcpy(code, CODE, sizeof CODE), 0; })
    OWN(hiprtcDestroyProgram, [](void **program) { return *program = nullptr, 0; })
    {},
};
