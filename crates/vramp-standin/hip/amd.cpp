// libamdhip64 and libhiprtc with AMD's ABI, over a library that below.h describes. Where ROCm is stricter
// than CUDA, or promises less, so is this.
#include "amd.h"

#include <hip/hiprtc.h>

#include <map>
#include <mutex>
#include <utility>

static const char ARCHITECTURE[] = "gfx942:sramecc+:xnack-";

#define MODES {TWIN(hipStreamCaptureModeGlobal), TWIN(hipStreamCaptureModeThreadLocal), TWIN(hipStreamCaptureModeRelaxed)}

// It is never destroyed, since threads make calls while the process ends.
static struct Books {
    std::mutex lock;
    std::map<uintptr_t, size_t> mappings;
    std::map<hipStream_t, int> devices;
    // The event after each executable's latest launch.
    std::map<hipGraphExec_t, hipEvent_t> launches;
} &books = *new Books;

#define LOCKED(expression) ([&] { std::lock_guard<std::mutex> held(books.lock); return expression; }())

// The bytes from `at` to the end of its mapping, or 0 if it is in none.
static size_t mapped_from(const void *at) {
    std::lock_guard<std::mutex> held(books.lock);
    auto next = books.mappings.upper_bound((uintptr_t)at);
    if (next == books.mappings.begin()) return 0;
    uintptr_t end = std::prev(next)->first + std::prev(next)->second;
    return end > (uintptr_t)at ? end - (uintptr_t)at : 0;
}

static bool is_one_mapping(const void *at, size_t len) {
    return LOCKED(books.mappings.count((uintptr_t)at)) && mapped_from(at) == len;
}

static bool leaves_mapping(const void *at, size_t len) {
    size_t room = mapped_from(at);
    return room && room < len;
}

static Place place(hipMemLocation location, int flags = 0) {
    int type = down(location.type, {TWIN(hipMemLocationTypeDevice), TWIN(hipMemLocationTypeHostNuma)});
    return {is_rocm_6 && location.type != hipMemLocationTypeDevice ? -1 : type, location.id, flags};
}

static bool is_plain(const hipMemAllocationProp *asked) {
    return asked && asked->type == hipMemAllocationTypePinned && place(asked->location).type >= 0 &&
           asked->requestedHandleType == hipMemHandleTypeNone;
}

// Devices and errors.

hipError_t hipRuntimeGetVersion(int *version) { return *version = is_rocm_6 ? 60342134 : HIP_VERSION, hipSuccess; }
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipGetDeviceCount(int *count) { return CALL(hipGetDeviceCount, count); }
hipError_t hipGetDevice(int *current) { return *current = device < 0 ? 0 : device, hipSuccess; }
hipError_t hipDeviceSynchronize() { return CALL(hipDeviceSynchronize); }
hipError_t hipDeviceGetPCIBusId(char *id, int len, int of) { return CALL(hipDeviceGetPCIBusId, id, len, of); }
hipError_t hipDeviceCanAccessPeer(int *can, int of, int peer) { return CALL(hipDeviceCanAccessPeer, can, of, peer); }

const char *hipGetErrorString(hipError_t status) {
#define NAMED(hip, cuda) if (status == hip) return #hip;
    STATUSES(NAMED)
    return "unknown error";
}

hipError_t hipSetDevice(int chosen) {
    TRY(CALL(hipSetDevice, chosen));
    return device = chosen, hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int of) {
    *properties = {};
    strcpy(properties->gcnArchName, ARCHITECTURE);
    return CALL(hipDeviceGetName, &properties->name[0], (int)sizeof properties->name, of);
}

// Memory. A call finds one mapping by its first address, and looks at no other.

hipError_t hipMemGetInfo(size_t *free, size_t *total) { return CALL(hipMemGetInfo, free, total); }
hipError_t hipMemAddressFree(void *start, size_t len) { return CALL(hipMemAddressFree, start, len); }
hipError_t hipMemRelease(hipMemGenericAllocationHandle_t frame) { return CALL(hipMemRelease, frame); }
hipError_t hipMalloc(void **start, size_t len) { return len ? CALL(hipMalloc, start, len) : (*start = 0, hipSuccess); }
hipError_t hipFree(void *start) { return CALL(hipFree, start); }
hipError_t hipHostFree(void *start) { return CALL(hipHostFree, start); }
hipError_t hipHostUnregister(void *start) { return CALL(hipHostUnregister, start); }
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *key, void *start) { return CALL(hipIpcGetMemHandle, key, start); }

hipError_t hipIpcOpenMemHandle(void **start, hipIpcMemHandle_t key, unsigned flags) {
    REQUIRE(flags == hipIpcMemLazyEnablePeerAccess);
    return CALL(hipIpcOpenMemHandle, start, key, TWIN(hipIpcMemLazyEnablePeerAccess).below);
}

hipError_t hipMallocManaged(void **start, size_t len, unsigned flags) {
    return CALL(hipMallocManaged, start, len, flags_down(flags, {TWIN(hipMemAttachGlobal)}));
}

hipError_t hipHostMalloc(void **start, size_t len, unsigned flags) {
    return CALL(hipHostMalloc, start, len, flags_down(flags, {TWIN(hipHostMallocPortable), TWIN(hipHostMallocMapped)}));
}

hipError_t hipHostRegister(void *start, size_t len, unsigned flags) {
    return CALL(hipHostRegister, start, len, flags_down(flags, {TWIN(hipHostRegisterPortable)}));
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *at) {
    Pointer found = {-1, 0, nullptr, nullptr};
    TRY(CALL(hipPointerGetAttributes, &found, at));
    int type = up(found.type, {TWIN(hipMemoryTypeHost), TWIN(hipMemoryTypeDevice), TWIN(hipMemoryTypeManaged)});
    *attributes = {hipMemoryTypeUnregistered, hipInvalidDeviceId, nullptr, nullptr, 0, 0};
    if (type >= 0)
        *attributes = {(hipMemoryType)type, found.device, found.on_device, found.on_host, type == hipMemoryTypeManaged, 0};
    return hipSuccess;
}

// The alignment and the hint are ignored.
hipError_t hipMemAddressReserve(void **start, size_t len, size_t, void *, unsigned long long flags) {
    return CALL(hipMemAddressReserve, start, len, size_t{0}, uintptr_t{0}, flags);
}

hipError_t hipMemGetAllocationGranularity(size_t *bytes, const hipMemAllocationProp *asked,
                                          hipMemAllocationGranularity_flags option) {
    REQUIRE(is_plain(asked));
    int which = down(option, {TWIN(hipMemAllocationGranularityMinimum), TWIN(hipMemAllocationGranularityRecommended)});
    return CALL(hipMemGetAllocationGranularity, bytes, place(asked->location), which);
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *frame, size_t len, const hipMemAllocationProp *asked,
                        unsigned long long flags) {
    REQUIRE(is_plain(asked) && flags == 0);
    return CALL(hipMemCreate, frame, len, place(asked->location));
}

hipError_t hipMemMap(void *start, size_t len, size_t offset, hipMemGenericAllocationHandle_t frame,
                     unsigned long long flags) {
    TRY(CALL(hipMemMap, start, len, offset, frame, flags));
    return LOCKED(books.mappings[(uintptr_t)start] = len), hipSuccess;
}

hipError_t hipMemSetAccess(void *start, size_t len, const hipMemAccessDesc *users, size_t count) {
    REQUIRE(users && count);
    if (!is_one_mapping(start, len)) return misuse(__func__, "must name one whole mapping");
    for (const hipMemAccessDesc *user = users; user < users + count; user++) {
        int flags = down(user->flags, {TWIN(hipMemAccessFlagsProtReadWrite)});
        TRY(CALL(hipMemSetAccess, start, len, place(user->location, flags)));
    }
    return hipSuccess;
}

hipError_t hipMemUnmap(void *start, size_t len) {
    if (!is_one_mapping(start, len)) return misuse(__func__, "must name one whole mapping");
    TRY(CALL(hipMemUnmap, start, len));
    return LOCKED(books.mappings.erase((uintptr_t)start)), hipSuccess;
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t len, hipMemcpyKind kind, hipStream_t stream) {
    REQUIRE(kind <= hipMemcpyDefault);
    if (leaves_mapping(to, len) || leaves_mapping(from, len)) return misuse(__func__, "must stay in one mapping");
    return CALL(hipMemcpyAsync, to, from, len, stream);
}

hipError_t hipMemcpy(void *to, const void *from, size_t len, hipMemcpyKind kind) {
    TRY(hipMemcpyAsync(to, from, len, kind, nullptr));
    return hipStreamSynchronize(nullptr);
}

hipError_t hipMemsetAsync(void *to, int byte, size_t len, hipStream_t stream) {
    if (leaves_mapping(to, len)) return misuse(__func__, "must stay in one mapping");
    return CALL(hipMemsetD8Async, to, (unsigned char)byte, len, stream);
}

hipError_t hipMemset(void *to, int byte, size_t len) { return hipMemsetAsync(to, byte, len, nullptr); }

// Streams and events.

hipError_t hipStreamSynchronize(hipStream_t stream) { return CALL(hipStreamSynchronize, stream); }
hipError_t hipStreamCreate(hipStream_t *stream) { return hipStreamCreateWithPriority(stream, 0, 0); }
hipError_t hipEventDestroy(hipEvent_t event) { return CALL(hipEventDestroy, event); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return CALL(hipEventRecord, event, stream); }
hipError_t hipEventQuery(hipEvent_t event) { return CALL(hipEventQuery, event); }

hipError_t hipDeviceGetStreamPriorityRange(int *least, int *greatest) {
    return CALL(hipDeviceGetStreamPriorityRange, least, greatest);
}

hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned flags, int priority) {
    TRY(CALL(hipStreamCreateWithPriority, stream, flags_down(flags, {TWIN(hipStreamNonBlocking)}), priority));
    return LOCKED(books.devices[*stream] = device), hipSuccess;
}

// It waits for the stream's work.
hipError_t hipStreamDestroy(hipStream_t stream) {
    if (!LOCKED(books.devices.erase(stream))) return noted(hipErrorInvalidHandle);
    raw_call(BELOW("hipStreamSynchronize"), stream);
    return CALL(hipStreamDestroy, stream);
}

hipError_t hipStreamGetDevice(hipStream_t stream, hipDevice_t *owner) {
    if (!LOCKED(books.devices.count(stream))) return stream ? noted(hipErrorInvalidHandle) : hipGetDevice(owner);
    return *owner = LOCKED(books.devices[stream]), hipSuccess;
}

hipError_t hipStreamGetFlags(hipStream_t stream, unsigned *flags) {
    REQUIRE(stream);
    TRY(CALL(hipStreamGetFlags, stream, flags));
    return *flags = *flags & TWIN(hipStreamNonBlocking).below ? hipStreamNonBlocking : 0, hipSuccess;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    REQUIRE(flags == 0);
    return CALL(hipStreamWaitEvent, stream, event, flags);
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
    return CALL(hipEventCreateWithFlags, event, flags_down(flags, {TWIN(hipEventDisableTiming)}));
}

hipError_t hipEventElapsedTime(float *millis, hipEvent_t from, hipEvent_t to) {
    return CALL(hipEventElapsedTime, millis, from, to);
}

// Graphs.

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) { return CALL(hipStreamEndCapture, stream, graph); }
hipError_t hipGraphDestroy(hipGraph_t graph) { return CALL(hipGraphDestroy, graph); }

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
    int below = down(*mode, MODES);
    TRY(CALL(hipThreadExchangeStreamCaptureMode, &below));
    return *mode = (hipStreamCaptureMode)up(below, MODES), hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
    return CALL(hipStreamBeginCapture, stream, down(mode, MODES));
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
    int below;
    TRY(CALL(hipStreamIsCapturing, stream, &below));
    *status = (hipStreamCaptureStatus)up(below, {TWIN(hipStreamCaptureStatusNone), TWIN(hipStreamCaptureStatusActive),
                                                 TWIN(hipStreamCaptureStatusInvalidated)});
    return hipSuccess;
}

hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t *nodes, size_t *count) {
    return CALL(hipGraphGetNodes, graph, nodes, count);
}

hipError_t hipGraphGetEdges(hipGraph_t graph, hipGraphNode_t *from, hipGraphNode_t *to, size_t *count) {
    return CALL(hipGraphGetEdges, graph, from, to, count);
}

hipError_t hipGraphNodeGetType(hipGraphNode_t node, hipGraphNodeType *type) {
    int below;
    TRY(CALL(hipGraphNodeGetType, node, &below));
    int amd = up(below, {TWIN(hipGraphNodeTypeKernel), TWIN(hipGraphNodeTypeMemcpy), TWIN(hipGraphNodeTypeMemset),
                         TWIN(hipGraphNodeTypeHost), TWIN(hipGraphNodeTypeGraph), TWIN(hipGraphNodeTypeEmpty)});
    return *type = amd < 0 ? hipGraphNodeTypeCount : (hipGraphNodeType)amd, hipSuccess;
}

hipError_t hipGraphChildGraphNodeGetGraph(hipGraphNode_t node, hipGraph_t *graph) {
    return CALL(hipGraphChildGraphNodeGetGraph, node, graph);
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *executable, hipGraph_t graph, unsigned long long flags) {
    REQUIRE(flags == 0);
    hipEvent_t launched;
    TRY(hipEventCreateWithFlags(&launched, hipEventDisableTiming));
    hipError_t status = CALL(hipGraphInstantiateWithFlags, executable, graph, flags);
    if (status) return raw_call(BELOW("hipEventDestroy"), launched), status;
    return LOCKED(books.launches[*executable] = launched), hipSuccess;
}

hipError_t hipGraphExecUpdate(hipGraphExec_t executable, hipGraph_t graph, hipGraphNode_t *culprit,
                              hipGraphExecUpdateResult *result) {
    REQUIRE(culprit && result);
    hipError_t status = CALL(hipGraphExecUpdate, executable, graph);
    return *culprit = nullptr, *result = status ? hipGraphExecUpdateError : hipGraphExecUpdateSuccess, status;
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
    REQUIRE(LOCKED(books.launches.count(executable)));
    TRY(CALL(hipGraphLaunch, executable, stream));
    hipEvent_t launched = LOCKED(books.launches[executable]);
    return hipEventRecord(launched, stream);
}

// Not every version keeps an executable alive for its launches.
hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
    auto launch = LOCKED(books.launches.extract(executable));
    REQUIRE(launch);
    if (hipEventQuery(launch.mapped()) == hipErrorNotReady) return misuse(__func__, "came before its launch had run");
    TRY(hipEventDestroy(launch.mapped()));
    return CALL(hipGraphExecDestroy, executable);
}

// Kernels.

hipError_t hipModuleLoadData(hipModule_t *module, const void *code) { return CALL(hipModuleLoadData, module, code); }
hipError_t hipModuleUnload(hipModule_t module) { return CALL(hipModuleUnload, module); }

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    return CALL(hipModuleGetFunction, function, module, name);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared, hipStream_t stream, void **params,
                                 void **extra) {
    // Threads are counted in 32 bits, and `extra` has other markers than CUDA's.
    REQUIRE(uint64_t{gx} * bx <= UINT32_MAX && !extra);
    return CALL(hipModuleLaunchKernel, function, gx, gy, gz, bx, by, bz, shared, stream, params, extra);
}

// ROCm 7 has added a `const` to lists of texts.
template <class Texts> Texts last_parameter(hiprtcResult (*)(hiprtcProgram, int, Texts));
typedef decltype(last_parameter(hiprtcCompileProgram)) Texts;

#define RTC(name, failure, ...) (raw_call(BELOW(#name), __VA_ARGS__) ? HIPRTC_ERROR_##failure : HIPRTC_SUCCESS)

hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *name, int header_count,
                                 Texts, Texts) {
    if (!source || header_count) return HIPRTC_ERROR_INVALID_INPUT;
    return RTC(hiprtcCreateProgram, PROGRAM_CREATION_FAILURE, program, source, name);
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, Texts options) {
    int contracts = 1;
    for (int index = 0; index < count; index++) {
        std::string option = options[index];
        if (option == "-ffp-contract=off") contracts = 0;
        else if (option != "-O3" && option != "-std=c++17" && option != std::string("--offload-arch=") + ARCHITECTURE)
            return HIPRTC_ERROR_INVALID_OPTION;
    }
    return RTC(hiprtcCompileProgram, COMPILATION, program, contracts);
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *len) {
    return RTC(hiprtcGetProgramLogSize, INVALID_PROGRAM, program, len);
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log) {
    return RTC(hiprtcGetProgramLog, INVALID_PROGRAM, program, log);
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *len) {
    return RTC(hiprtcGetCodeSize, INVALID_PROGRAM, program, len);
}

hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code) { return RTC(hiprtcGetCode, INVALID_PROGRAM, program, code); }
hiprtcResult hiprtcDestroyProgram(hiprtcProgram *program) { return RTC(hiprtcDestroyProgram, INVALID_PROGRAM, program); }
