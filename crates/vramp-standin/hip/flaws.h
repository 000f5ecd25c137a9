// Virtual memory that goes wrong in the way that STANDIN_HIP_FLAW names. The back end must refuse each.
#include <cuda.h>
#include <stdlib.h>
#include <string.h>

#include <map>
#include <set>

inline bool has_flaw(const char *name) {
    static const char *const flaw = getenv("STANDIN_HIP_FLAW");
    return flaw && !strcmp(flaw, name);
}

// Only a flaw uses these, and so only the thread that opens the device.
inline std::map<CUdeviceptr, CUmemGenericAllocationHandle> first_frames;
inline std::set<CUmemGenericAllocationHandle> mapped_frames;
inline std::set<CUdeviceptr> aliases;

inline CUresult flawed_map(CUdeviceptr start, size_t len, size_t offset, CUmemGenericAllocationHandle frame,
                           unsigned long long flags) {
    if (has_flaw("no_mappings")) return CUDA_ERROR_NOT_SUPPORTED;
    if (has_flaw("stale_mappings")) frame = first_frames.emplace(start, frame).first->second;
    if (has_flaw("lost_alias_writes") && !mapped_frames.insert(frame).second) aliases.insert(start);
    if (has_flaw("private_aliases") && !mapped_frames.insert(frame).second) {
        CUmemAllocationProp vram = {};
        vram.type = CU_MEM_ALLOCATION_TYPE_PINNED, vram.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        if (CUresult status = cuMemCreate(&frame, len, &vram, 0)) return status;
    }
    return cuMemMap(start, len, offset, frame, flags);
}

inline CUresult flawed_copy(CUdeviceptr to, CUdeviceptr from, size_t len, CUstream stream) {
    return has_flaw("lost_copies") || aliases.count(to) ? CUDA_SUCCESS : cuMemcpyAsync(to, from, len, stream);
}
