// What lies below amd.cpp on an NVIDIA card: HIP's own CUDA headers, and NVRTC.
#include <cuda.h>
#include <cuda_runtime.h>

// Older HIP headers name what CUDA 13 has changed or dropped. Only the last is in a call that is made here.
#if CUDA_VERSION >= 13000 && !__has_include(<hip/nvidia_detail/nvidia_hip_fp4.h>)
#define clockRate maxTexture1DMipmap
#define memoryClockRate maxTextureCubemap
#define computeMode maxSurface1D
#define cooperativeMultiDeviceLaunch maxSurfaceCubemap
#define kernelExecTimeoutEnabled hostNativeAtomicSupported
#define cudaDevAttrCooperativeMultiDeviceLaunch cudaDevAttrCooperativeLaunch
#define cudaMemAdvise(...) cudaErrorNotSupported
#define cudaMemPrefetchAsync(...) cudaErrorNotSupported
#define cudaLaunchCooperativeKernelMultiDevice(...) cudaErrorNotSupported
#undef cuCtxCreate
#define cuCtxCreate(...) CUDA_ERROR_NOT_SUPPORTED
#define cudaGraphAddDependencies(...) cudaErrorNotSupported
#define cudaGraphRemoveDependencies(...) cudaErrorNotSupported
#define cudaGraphNodeGetDependencies(...) cudaErrorNotSupported
#define cudaGraphNodeGetDependentNodes(...) cudaErrorNotSupported
#define cuStreamGetCaptureInfo_v2(...) CUDA_ERROR_NOT_SUPPORTED
#define cudaStreamUpdateCaptureDependencies(...) cudaErrorNotSupported
#define cudaGraphGetEdges(graph, from, to, count) cudaGraphGetEdges(graph, from, to, nullptr, count)
#endif

#define __HIP_PLATFORM_NVIDIA__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include "below.h"

#ifndef hipMemLocationTypeHostNuma
#define hipMemLocationTypeHostNuma cudaMemLocationTypeHostNuma
#endif

static hipMemAllocationProp properties(Place place) {
    hipMemAllocationProp made = {};
    made.type = hipMemAllocationTypePinned;
    made.location.type = (hipMemLocationType)place.type, made.location.id = place.id;
    return made;
}

// The last two pick the functions that allocate from among the templates of the same names.
template <class Function> static uintptr_t address(Function *function) { return (uintptr_t)function; }
static uintptr_t address(hipError_t (*function)(void **, size_t)) { return (uintptr_t)function; }
static uintptr_t address(hipError_t (*function)(void **, size_t, unsigned)) { return (uintptr_t)function; }

#define NUMBER(hip, cuda) {#hip, (uintptr_t)hip},
#define FUNCTION(hip, cuda) {#hip, address(hip)},

const Entry hip_below[] = {
    STATUSES(NUMBER) CONSTANTS(NUMBER) CALLS(FUNCTION)
    FUNCTION(hipGetDeviceCount, ) FUNCTION(hipSetDevice, ) FUNCTION(hipDeviceGetPCIBusId, ) FUNCTION(hipGraphGetEdges, )
    FUNCTION(hiprtcGetProgramLogSize, ) FUNCTION(hiprtcGetProgramLog, ) FUNCTION(hiprtcGetCodeSize, )
    FUNCTION(hiprtcGetCode, ) FUNCTION(hiprtcDestroyProgram, )
    OWN(hipPointerGetAttributes, [](Pointer *found, void *at) {
        hipPointerAttribute_t told = {};
        hipError_t status = hipPointerGetAttributes(&told, at);
        if (status == hipSuccess) *found = {(int)told.type, told.device, told.devicePointer, told.hostPointer};
        // That is what older headers make of an address that the driver does not know.
        return status == hipErrorInvalidValue ? hipSuccess : status;
    })
    OWN(hipMemGetAllocationGranularity, [](size_t *bytes, Place place, hipMemAllocationGranularity_flags option) {
        auto asked = properties(place);
        return hipMemGetAllocationGranularity(bytes, &asked, option);
    })
    OWN(hipMemCreate, [](hipMemGenericAllocationHandle_t *frame, size_t len, Place place) {
        auto asked = properties(place);
        return hipMemCreate(frame, len, &asked, 0);
    })
    OWN(hipMemSetAccess, [](hipDeviceptr_t start, size_t len, Place place) {
        hipMemAccessDesc access = {properties(place).location, (hipMemAccessFlags)place.flags};
        return hipMemSetAccess(start, len, &access, 1);
    })
    OWN(hipMemcpyAsync, [](void *to, const void *from, size_t len, hipStream_t stream) {
        return hipMemcpyAsync(to, from, len, hipMemcpyDefault, stream);
    })
    OWN(hipGraphExecUpdate, [](hipGraphExec_t executable, hipGraph_t graph) {
        hipGraphNode_t culprit;
        hipGraphExecUpdateResult result;
        return hipGraphExecUpdate(executable, graph, &culprit, &result);
    })
    OWN(hiprtcCreateProgram, [](hiprtcProgram *program, const char *source, const char *name) {
        return hiprtcCreateProgram(program, source, name, 0, nullptr, nullptr);
    })
    OWN(hiprtcCompileProgram, [](hiprtcProgram program, int contracts) {
        const char *options[] = {"-std=c++17", contracts ? "--fmad=true" : "--fmad=false"};
        return hiprtcCompileProgram(program, 2, options);
    })
    {},
};
