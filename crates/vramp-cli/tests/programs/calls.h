/* The driver calls that the programs use, as rows for a macro that the includer defines:
 * CALL(field, base name, symbol, per-thread symbol, first version, last version, parameters). */

CALL(Init, cuInit, cuInit, cuInit, 2000, LATEST, (unsigned))
CALL(GetErrorName, cuGetErrorName, cuGetErrorName, cuGetErrorName, 6000, LATEST, (int, const char **))
CALL(DeviceTotalMem, cuDeviceTotalMem, cuDeviceTotalMem_v2, cuDeviceTotalMem_v2, 3020, LATEST,
     (size_t *, int))
CALL(DeviceGetAttribute, cuDeviceGetAttribute, cuDeviceGetAttribute, cuDeviceGetAttribute, 2000, LATEST,
     (int *, int, int))
CALL(DeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool, 11020, LATEST,
     (Handle *, int))
CALL(DevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, 7000, LATEST,
     (Handle *, int))
CALL(DevicePrimaryCtxReset, cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset_v2, 11000, LATEST,
     (int))
CALL(DevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease_v2, 11000, LATEST,
     (int))
CALL(CtxSetCurrent, cuCtxSetCurrent, cuCtxSetCurrent, cuCtxSetCurrent, 4000, LATEST, (Handle))
CALL(CtxGetCurrent, cuCtxGetCurrent, cuCtxGetCurrent, cuCtxGetCurrent, 4000, LATEST, (Handle *))
CALL(CtxSynchronize, cuCtxSynchronize, cuCtxSynchronize, cuCtxSynchronize, 2000, 12090, (void))
CALL(CtxSynchronize13, cuCtxSynchronize, cuCtxSynchronize_v2, cuCtxSynchronize_v2, 13000, LATEST, (Handle))
CALL(StreamCreate, cuStreamCreate, cuStreamCreate, cuStreamCreate, 2000, LATEST, (Handle *, unsigned))
CALL(StreamDestroy, cuStreamDestroy, cuStreamDestroy_v2, cuStreamDestroy_v2, 4000, LATEST, (Handle))
CALL(StreamSynchronize, cuStreamSynchronize, cuStreamSynchronize, cuStreamSynchronize_ptsz, 2000, LATEST,
     (Handle))
CALL(StreamQuery, cuStreamQuery, cuStreamQuery, cuStreamQuery_ptsz, 2000, LATEST, (Handle))
CALL(StreamWaitEvent, cuStreamWaitEvent, cuStreamWaitEvent, cuStreamWaitEvent_ptsz, 3020, LATEST,
     (Handle, Handle, unsigned))
CALL(StreamWriteValue32, cuStreamWriteValue32, cuStreamWriteValue32_v2, cuStreamWriteValue32_v2_ptsz, 11070, LATEST,
     (Handle, Addr, uint32_t, unsigned))
CALL(StreamWaitValue32, cuStreamWaitValue32, cuStreamWaitValue32_v2, cuStreamWaitValue32_v2_ptsz, 11070, LATEST,
     (Handle, Addr, uint32_t, unsigned))
CALL(StreamBeginCapture, cuStreamBeginCapture, cuStreamBeginCapture_v2, cuStreamBeginCapture_v2_ptsz, 10010, LATEST,
     (Handle, int))
CALL(StreamEndCapture, cuStreamEndCapture, cuStreamEndCapture, cuStreamEndCapture_ptsz, 10000, LATEST,
     (Handle, Handle *))
CALL(EventCreate, cuEventCreate, cuEventCreate, cuEventCreate, 2000, LATEST, (Handle *, unsigned))
CALL(EventRecord, cuEventRecord, cuEventRecord, cuEventRecord_ptsz, 2000, LATEST, (Handle, Handle))
CALL(EventQuery, cuEventQuery, cuEventQuery, cuEventQuery, 2000, LATEST, (Handle))
CALL(EventSynchronize, cuEventSynchronize, cuEventSynchronize, cuEventSynchronize, 2000, LATEST, (Handle))
CALL(GraphCreate, cuGraphCreate, cuGraphCreate, cuGraphCreate, 10000, LATEST, (Handle *, unsigned))
CALL(GraphAddChildGraphNode, cuGraphAddChildGraphNode, cuGraphAddChildGraphNode, cuGraphAddChildGraphNode, 10000, LATEST,
     (Handle *, Handle, const Handle *, size_t, Handle))
CALL(GraphInstantiateWithFlags, cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040, LATEST,
     (Handle *, Handle, unsigned long long))
CALL(GraphLaunch, cuGraphLaunch, cuGraphLaunch, cuGraphLaunch_ptsz, 10000, LATEST, (Handle, Handle))
CALL(GraphExecDestroy, cuGraphExecDestroy, cuGraphExecDestroy, cuGraphExecDestroy, 10000, LATEST, (Handle))
CALL(GraphDestroy, cuGraphDestroy, cuGraphDestroy, cuGraphDestroy, 10000, LATEST, (Handle))
CALL(ModuleLoadData, cuModuleLoadData, cuModuleLoadData, cuModuleLoadData, 2000, LATEST,
     (Handle *, const void *))
CALL(ModuleUnload, cuModuleUnload, cuModuleUnload, cuModuleUnload, 2000, LATEST, (Handle))
CALL(ModuleGetFunction, cuModuleGetFunction, cuModuleGetFunction, cuModuleGetFunction, 2000, LATEST,
     (Handle *, Handle, const char *))
CALL(LibraryLoadData, cuLibraryLoadData, cuLibraryLoadData, cuLibraryLoadData, 12000, LATEST,
     (Handle *, const void *, int *, void **, unsigned, int *, void **, unsigned))
CALL(LibraryGetKernel, cuLibraryGetKernel, cuLibraryGetKernel, cuLibraryGetKernel, 12000, LATEST,
     (Handle *, Handle, const char *))
CALL(LaunchKernel, cuLaunchKernel, cuLaunchKernel, cuLaunchKernel_ptsz, 4000, LATEST,
     (Handle, DIMENSIONS, Handle, void **, void **))
CALL(LaunchKernelEx, cuLaunchKernelEx, cuLaunchKernelEx, cuLaunchKernelEx_ptsz, 11060, LATEST,
     (const LaunchConfig *, Handle, void **, void **))
CALL(LaunchCooperativeKernel, cuLaunchCooperativeKernel, cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz, 9000, LATEST,
     (Handle, DIMENSIONS, Handle, void **))
CALL(LaunchHostFunc, cuLaunchHostFunc, cuLaunchHostFunc, cuLaunchHostFunc_ptsz, 10000, LATEST,
     (Handle, void (*)(void *), void *))
CALL(MemGetInfo, cuMemGetInfo, cuMemGetInfo_v2, cuMemGetInfo_v2, 3020, LATEST, (size_t *, size_t *))
CALL(MemAlloc, cuMemAlloc, cuMemAlloc_v2, cuMemAlloc_v2, 3020, LATEST, (Addr *, size_t))
CALL(MemAllocPitch, cuMemAllocPitch, cuMemAllocPitch_v2, cuMemAllocPitch_v2, 3020, LATEST,
     (Addr *, size_t *, size_t, size_t, unsigned))
CALL(MemFree, cuMemFree, cuMemFree_v2, cuMemFree_v2, 3020, LATEST, (Addr))
CALL(MemAllocAsync, cuMemAllocAsync, cuMemAllocAsync, cuMemAllocAsync_ptsz, 11020, LATEST,
     (Addr *, size_t, Handle))
CALL(MemAllocFromPoolAsync, cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync_ptsz, 11020, LATEST,
     (Addr *, size_t, Handle, Handle))
CALL(MemFreeAsync, cuMemFreeAsync, cuMemFreeAsync, cuMemFreeAsync_ptsz, 11020, LATEST, (Addr, Handle))
CALL(MemHostAlloc, cuMemHostAlloc, cuMemHostAlloc, cuMemHostAlloc, 2020, LATEST, (void **, size_t, unsigned))
CALL(MemFreeHost, cuMemFreeHost, cuMemFreeHost, cuMemFreeHost, 2000, LATEST, (void *))
CALL(MemPoolCreate, cuMemPoolCreate, cuMemPoolCreate, cuMemPoolCreate, 11020, LATEST,
     (Handle *, const PoolProps *))
CALL(MemPoolDestroy, cuMemPoolDestroy, cuMemPoolDestroy, cuMemPoolDestroy, 11020, LATEST, (Handle))
CALL(MemPoolTrimTo, cuMemPoolTrimTo, cuMemPoolTrimTo, cuMemPoolTrimTo, 11020, LATEST, (Handle, size_t))
CALL(MemPoolGetAttribute, cuMemPoolGetAttribute, cuMemPoolGetAttribute, cuMemPoolGetAttribute, 11020, LATEST,
     (Handle, int, void *))
CALL(MemPoolSetAttribute, cuMemPoolSetAttribute, cuMemPoolSetAttribute, cuMemPoolSetAttribute, 11020, LATEST,
     (Handle, int, void *))
CALL(MemAddressReserve, cuMemAddressReserve, cuMemAddressReserve, cuMemAddressReserve, 10020, LATEST,
     (Addr *, size_t, size_t, Addr, unsigned long long))
CALL(MemAddressFree, cuMemAddressFree, cuMemAddressFree, cuMemAddressFree, 10020, LATEST, (Addr, size_t))
CALL(MemCreate, cuMemCreate, cuMemCreate, cuMemCreate, 10020, LATEST,
     (unsigned long long *, size_t, const FrameProps *, unsigned long long))
CALL(MemRelease, cuMemRelease, cuMemRelease, cuMemRelease, 10020, LATEST, (unsigned long long))
CALL(MemMap, cuMemMap, cuMemMap, cuMemMap, 10020, LATEST,
     (Addr, size_t, size_t, unsigned long long, unsigned long long))
CALL(MemSetAccess, cuMemSetAccess, cuMemSetAccess, cuMemSetAccess, 10020, LATEST,
     (Addr, size_t, const Access *, size_t))
CALL(MemUnmap, cuMemUnmap, cuMemUnmap, cuMemUnmap, 10020, LATEST, (Addr, size_t))
CALL(MemGetAddressRange, cuMemGetAddressRange, cuMemGetAddressRange_v2, cuMemGetAddressRange_v2, 3020, LATEST,
     (Addr *, size_t *, Addr))
CALL(PointerGetAttribute, cuPointerGetAttribute, cuPointerGetAttribute, cuPointerGetAttribute, 4000, LATEST,
     (void *, int, Addr))
CALL(PointerGetAttributes, cuPointerGetAttributes, cuPointerGetAttributes, cuPointerGetAttributes, 7000, LATEST,
     (unsigned, int *, void **, Addr))
CALL(Memcpy, cuMemcpy, cuMemcpy, cuMemcpy_ptds, 4000, LATEST, (Addr, Addr, size_t))
CALL(MemcpyAsync, cuMemcpyAsync, cuMemcpyAsync, cuMemcpyAsync_ptsz, 4000, LATEST,
     (Addr, Addr, size_t, Handle))
CALL(MemcpyHtoD, cuMemcpyHtoD, cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds, 3020, LATEST,
     (Addr, const void *, size_t))
CALL(MemcpyHtoDAsync, cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync_v2_ptsz, 3020, LATEST,
     (Addr, const void *, size_t, Handle))
CALL(MemcpyDtoH, cuMemcpyDtoH, cuMemcpyDtoH_v2, cuMemcpyDtoH_v2_ptds, 3020, LATEST, (void *, Addr, size_t))
CALL(MemcpyDtoHAsync, cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync_v2_ptsz, 3020, LATEST,
     (void *, Addr, size_t, Handle))
CALL(MemcpyDtoD, cuMemcpyDtoD, cuMemcpyDtoD_v2, cuMemcpyDtoD_v2_ptds, 3020, LATEST, (Addr, Addr, size_t))
CALL(MemcpyDtoDAsync, cuMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, cuMemcpyDtoDAsync_v2_ptsz, 3020, LATEST,
     (Addr, Addr, size_t, Handle))
CALL(Memcpy2D, cuMemcpy2D, cuMemcpy2D_v2, cuMemcpy2D_v2_ptds, 3020, LATEST, (const Copy2D *))
CALL(Memcpy2DAsync, cuMemcpy2DAsync, cuMemcpy2DAsync_v2, cuMemcpy2DAsync_v2_ptsz, 3020, LATEST,
     (const Copy2D *, Handle))
CALL(Memcpy3D, cuMemcpy3D, cuMemcpy3D_v2, cuMemcpy3D_v2_ptds, 3020, LATEST, (const Copy3D *))
CALL(Memcpy3DAsync, cuMemcpy3DAsync, cuMemcpy3DAsync_v2, cuMemcpy3DAsync_v2_ptsz, 3020, LATEST,
     (const Copy3D *, Handle))
CALL(Memcpy2DUnaligned, cuMemcpy2DUnaligned, cuMemcpy2DUnaligned_v2, cuMemcpy2DUnaligned_v2_ptds, 3020, LATEST,
     (const Copy2D *))
CALL(MemcpyBatchAsync12, cuMemcpyBatchAsync, cuMemcpyBatchAsync, cuMemcpyBatchAsync_ptsz, 12080, 12090,
     (BATCH, size_t *, Handle))
CALL(MemcpyBatchAsync13, cuMemcpyBatchAsync, cuMemcpyBatchAsync_v2, cuMemcpyBatchAsync_v2_ptsz, 13000, LATEST,
     (BATCH, Handle))
CALL(MemsetD8, cuMemsetD8, cuMemsetD8_v2, cuMemsetD8_v2_ptds, 3020, LATEST, (Addr, uint8_t, size_t))
CALL(MemsetD8Async, cuMemsetD8Async, cuMemsetD8Async, cuMemsetD8Async_ptsz, 3020, LATEST,
     (Addr, uint8_t, size_t, Handle))
CALL(MemsetD16, cuMemsetD16, cuMemsetD16_v2, cuMemsetD16_v2_ptds, 3020, LATEST, (Addr, uint16_t, size_t))
CALL(MemsetD16Async, cuMemsetD16Async, cuMemsetD16Async, cuMemsetD16Async_ptsz, 3020, LATEST,
     (Addr, uint16_t, size_t, Handle))
CALL(MemsetD32, cuMemsetD32, cuMemsetD32_v2, cuMemsetD32_v2_ptds, 3020, LATEST, (Addr, uint32_t, size_t))
CALL(MemsetD32Async, cuMemsetD32Async, cuMemsetD32Async, cuMemsetD32Async_ptsz, 3020, LATEST,
     (Addr, uint32_t, size_t, Handle))
CALL(MemsetD2D8, cuMemsetD2D8, cuMemsetD2D8_v2, cuMemsetD2D8_v2_ptds, 3020, LATEST,
     (Addr, size_t, uint8_t, size_t, size_t))
CALL(MemsetD2D8Async, cuMemsetD2D8Async, cuMemsetD2D8Async, cuMemsetD2D8Async_ptsz, 3020, LATEST,
     (Addr, size_t, uint8_t, size_t, size_t, Handle))
CALL(MemsetD2D16, cuMemsetD2D16, cuMemsetD2D16_v2, cuMemsetD2D16_v2_ptds, 3020, LATEST,
     (Addr, size_t, uint16_t, size_t, size_t))
CALL(MemsetD2D16Async, cuMemsetD2D16Async, cuMemsetD2D16Async, cuMemsetD2D16Async_ptsz, 3020, LATEST,
     (Addr, size_t, uint16_t, size_t, size_t, Handle))
CALL(MemsetD2D32, cuMemsetD2D32, cuMemsetD2D32_v2, cuMemsetD2D32_v2_ptds, 3020, LATEST,
     (Addr, size_t, uint32_t, size_t, size_t))
CALL(MemsetD2D32Async, cuMemsetD2D32Async, cuMemsetD2D32Async, cuMemsetD2D32Async_ptsz, 3020, LATEST,
     (Addr, size_t, uint32_t, size_t, size_t, Handle))
