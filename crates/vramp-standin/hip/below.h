// What amd.cpp asks of the library below it. AMD's headers and HIP's CUDA headers give the same names to
// different things, so the two sides share no type: functions and constants are looked up by name.
#include <stddef.h>
#include <stdint.h>

// The library exports a list of these, which ends with a null name.
struct Entry {
    const char *name;
    uintptr_t value;
};
extern "C" const Entry hip_below[];

// A location and, for an access, its flags, in the numbers of the library below.
struct Place {
    int type, id, flags;
};

struct Pointer {
    int type, device;
    void *on_device, *on_host;
};

// The calls that take a struct have these forms below, under their own names:
//   hipMemGetAllocationGranularity(size_t *, Place, int option)    hipMemCreate(handle *, size_t, Place)
//   hipMemSetAccess(void *, size_t, Place)                         hipPointerGetAttributes(Pointer *, void *)

// The statuses that can come up, with their names in CUDA's driver.
#define STATUSES(X)                                                            \
    X(hipSuccess, CUDA_SUCCESS)                                                \
    X(hipErrorInvalidValue, CUDA_ERROR_INVALID_VALUE)                          \
    X(hipErrorOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY)                           \
    X(hipErrorNotInitialized, CUDA_ERROR_NOT_INITIALIZED)                      \
    X(hipErrorDeinitialized, CUDA_ERROR_DEINITIALIZED)                         \
    X(hipErrorNoDevice, CUDA_ERROR_NO_DEVICE)                                  \
    X(hipErrorInvalidDevice, CUDA_ERROR_INVALID_DEVICE)                        \
    X(hipErrorInvalidImage, CUDA_ERROR_INVALID_IMAGE)                          \
    X(hipErrorInvalidContext, CUDA_ERROR_INVALID_CONTEXT)                      \
    X(hipErrorInvalidHandle, CUDA_ERROR_INVALID_HANDLE)                        \
    X(hipErrorIllegalState, CUDA_ERROR_ILLEGAL_STATE)                          \
    X(hipErrorNotFound, CUDA_ERROR_NOT_FOUND)                                  \
    X(hipErrorNotReady, CUDA_ERROR_NOT_READY)                                  \
    X(hipErrorIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS)                      \
    X(hipErrorLaunchTimeOut, CUDA_ERROR_LAUNCH_TIMEOUT)                        \
    X(hipErrorHostMemoryAlreadyRegistered, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) \
    X(hipErrorHostMemoryNotRegistered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)  \
    X(hipErrorLaunchFailure, CUDA_ERROR_LAUNCH_FAILED)                         \
    X(hipErrorNotSupported, CUDA_ERROR_NOT_SUPPORTED)                          \
    X(hipErrorStreamCaptureUnsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) \
    X(hipErrorStreamCaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) \
    X(hipErrorStreamCaptureUnjoined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED)       \
    X(hipErrorStreamCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)       \
    X(hipErrorGraphExecUpdateFailure, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)    \
    X(hipErrorUnknown, CUDA_ERROR_UNKNOWN)

#define CONSTANTS(X)                                                                   \
    X(hipStreamNonBlocking, CU_STREAM_NON_BLOCKING)                                    \
    X(hipEventDisableTiming, CU_EVENT_DISABLE_TIMING)                                  \
    X(hipHostMallocPortable, CU_MEMHOSTALLOC_PORTABLE)                                 \
    X(hipHostMallocMapped, CU_MEMHOSTALLOC_DEVICEMAP)                                  \
    X(hipHostRegisterPortable, CU_MEMHOSTREGISTER_PORTABLE)                            \
    X(hipMemAttachGlobal, CU_MEM_ATTACH_GLOBAL)                                        \
    X(hipIpcMemLazyEnablePeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)               \
    X(hipMemLocationTypeDevice, CU_MEM_LOCATION_TYPE_DEVICE)                           \
    X(hipMemLocationTypeHostNuma, CU_MEM_LOCATION_TYPE_HOST_NUMA)                      \
    X(hipMemAccessFlagsProtReadWrite, CU_MEM_ACCESS_FLAGS_PROT_READWRITE)              \
    X(hipMemAllocationGranularityMinimum, CU_MEM_ALLOC_GRANULARITY_MINIMUM)            \
    X(hipMemAllocationGranularityRecommended, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)    \
    X(hipMemoryTypeHost, CU_MEMORYTYPE_HOST)                                           \
    X(hipMemoryTypeDevice, CU_MEMORYTYPE_DEVICE)                                       \
    X(hipMemoryTypeManaged, CU_MEMORYTYPE_UNIFIED)                                     \
    X(hipStreamCaptureModeGlobal, CU_STREAM_CAPTURE_MODE_GLOBAL)                       \
    X(hipStreamCaptureModeThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)            \
    X(hipStreamCaptureModeRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED)                     \
    X(hipStreamCaptureStatusNone, CU_STREAM_CAPTURE_STATUS_NONE)                       \
    X(hipStreamCaptureStatusActive, CU_STREAM_CAPTURE_STATUS_ACTIVE)                   \
    X(hipStreamCaptureStatusInvalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED)         \
    X(hipGraphNodeTypeKernel, CU_GRAPH_NODE_TYPE_KERNEL)                               \
    X(hipGraphNodeTypeMemcpy, CU_GRAPH_NODE_TYPE_MEMCPY)                               \
    X(hipGraphNodeTypeMemset, CU_GRAPH_NODE_TYPE_MEMSET)                               \
    X(hipGraphNodeTypeHost, CU_GRAPH_NODE_TYPE_HOST)                                   \
    X(hipGraphNodeTypeGraph, CU_GRAPH_NODE_TYPE_GRAPH)                                 \
    X(hipGraphNodeTypeEmpty, CU_GRAPH_NODE_TYPE_EMPTY)

// The calls that CUDA's driver has with the same parameters.
#define CALLS(X)                                                              \
    X(hipDeviceGetName, cuDeviceGetName)                                      \
    X(hipDeviceCanAccessPeer, cuDeviceCanAccessPeer)                          \
    X(hipDeviceGetStreamPriorityRange, cuCtxGetStreamPriorityRange)           \
    X(hipDeviceSynchronize, cuCtxSynchronize)                                 \
    X(hipThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode)  \
    X(hipMemGetInfo, cuMemGetInfo)                                            \
    X(hipMemAddressReserve, cuMemAddressReserve)                              \
    X(hipMemAddressFree, cuMemAddressFree)                                    \
    X(hipMemRelease, cuMemRelease)                                            \
    X(hipMemMap, cuMemMap)                                                    \
    X(hipMemUnmap, cuMemUnmap)                                                \
    X(hipMalloc, cuMemAlloc)                                                  \
    X(hipMallocManaged, cuMemAllocManaged)                                    \
    X(hipFree, cuMemFree)                                                     \
    X(hipHostMalloc, cuMemHostAlloc)                                          \
    X(hipHostFree, cuMemFreeHost)                                             \
    X(hipHostRegister, cuMemHostRegister)                                     \
    X(hipHostUnregister, cuMemHostUnregister)                                 \
    X(hipIpcGetMemHandle, cuIpcGetMemHandle)                                  \
    X(hipIpcOpenMemHandle, cuIpcOpenMemHandle)                                \
    X(hipMemsetD8Async, cuMemsetD8Async)                                      \
    X(hipStreamCreateWithPriority, cuStreamCreateWithPriority)                \
    X(hipStreamDestroy, cuStreamDestroy)                                      \
    X(hipStreamGetFlags, cuStreamGetFlags)                                    \
    X(hipStreamIsCapturing, cuStreamIsCapturing)                              \
    X(hipStreamSynchronize, cuStreamSynchronize)                              \
    X(hipStreamWaitEvent, cuStreamWaitEvent)                                  \
    X(hipEventCreateWithFlags, cuEventCreate)                                 \
    X(hipEventDestroy, cuEventDestroy)                                        \
    X(hipEventRecord, cuEventRecord)                                          \
    X(hipEventQuery, cuEventQuery)                                            \
    X(hipEventElapsedTime, cuEventElapsedTime)                                \
    X(hipStreamBeginCapture, cuStreamBeginCapture)                            \
    X(hipStreamEndCapture, cuStreamEndCapture)                                \
    X(hipGraphDestroy, cuGraphDestroy)                                        \
    X(hipGraphGetNodes, cuGraphGetNodes)                                      \
    X(hipGraphNodeGetType, cuGraphNodeGetType)                                \
    X(hipGraphChildGraphNodeGetGraph, cuGraphChildGraphNodeGetGraph)          \
    X(hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags)              \
    X(hipGraphLaunch, cuGraphLaunch)                                          \
    X(hipGraphExecDestroy, cuGraphExecDestroy)                                \
    X(hipModuleLoadData, cuModuleLoadData)                                    \
    X(hipModuleUnload, cuModuleUnload)                                        \
    X(hipModuleGetFunction, cuModuleGetFunction)                              \
    X(hipModuleLaunchKernel, cuLaunchKernel)

// An entry whose value is a lambda.
#define OWN(name, ...) {#name, (uintptr_t) + __VA_ARGS__},
