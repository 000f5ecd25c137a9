//! The driver functions of CUDA 12.4 to 13.5 that need no hook, grouped by why. Each is listed under
//! its newest symbol, which stands for the older ones and the per-thread forms too.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// Those whose parameters hold a `CUdeviceptr`, directly or in a structure.
pub const WITH_ADDRESSES: &[&str] = &[
    // They are for managed memory, and neither read nor write device memory of any other kind.
    "cuMemAdvise_v2 cuMemDiscardAndPrefetchBatchAsync cuMemDiscardBatchAsync cuMemPrefetchAsync_v2
    cuMemPrefetchBatchAsync cuMemRangeGetAttribute cuMemRangeGetAttributes cuStreamAttachMemAsync",
    // They hand out, or take back, an address that is not in vramp's heap.
    "cuGLMapBufferObject_v2 cuGLMapBufferObjectAsync_v2 cuLibraryGetManaged cuMemHostGetDevicePointer_v2",
    // They are for addresses that the program reserved itself, or for pools that are left to the driver.
    "cuMemGetAccess cuMemPoolExportPointer",
    // They only describe: an address that was bound earlier, or where bytes are at the moment.
    "cuMemGetLocationInfo cuSurfObjectGetResourceDesc cuTexObjectGetResourceDesc cuTexRefGetAddress_v2",
    // A surface is made on an array, never on an address.
    "cuSurfObjectCreate",
    // The driver saves a whole process, with whatever vramp has mapped in it.
    "cuCheckpointProcessCheckpoint cuCheckpointProcessRestore",
    // They edit or read a graph. Nothing runs until it is instantiated, and vramp reads it then.
    "cuGraphAddMemFreeNode cuGraphBatchMemOpNodeGetParams cuGraphMemAllocNodeGetParams
    cuGraphMemFreeNodeGetParams cuGraphMemcpyNodeGetParams cuGraphMemsetNodeGetParams cuGraphNodeGetParams",
];

/// Those whose parameters hold none.
pub const WITHOUT_ADDRESSES: &[&str] = &[
    // The driver and its devices, logs, dumps and profiles. What `cuGetExportTable` leads to cannot be seen.
    "cuCheckpointOperationComplete cuCheckpointProcessGetRestoreThreadId cuCheckpointProcessGetState
    cuCheckpointProcessLock cuCheckpointProcessUnlock cuCoredumpDeregisterCompleteCallback
    cuCoredumpDeregisterStartCallback cuCoredumpGetAttribute cuCoredumpGetAttributeGlobal
    cuCoredumpRegisterCompleteCallback cuCoredumpRegisterStartCallback cuCoredumpSetAttribute
    cuCoredumpSetAttributeGlobal cuDevResourceGenerateDesc cuDevSmResourceSplit cuDevSmResourceSplitByCount
    cuDeviceCanAccessPeer cuDeviceComputeCapability cuDeviceGet cuDeviceGetAttribute cuDeviceGetByPCIBusId
    cuDeviceGetCliqueCount cuDeviceGetCliqueInfo cuDeviceGetCount cuDeviceGetDefaultMemPool
    cuDeviceGetDevResource cuDeviceGetExecAffinitySupport cuDeviceGetFabricClusterUuid
    cuDeviceGetGraphMemAttribute cuDeviceGetHostAtomicCapabilities cuDeviceGetLuid cuDeviceGetMemPool
    cuDeviceGetName cuDeviceGetNvSciSyncAttributes cuDeviceGetP2PAtomicCapabilities cuDeviceGetP2PAttribute
    cuDeviceGetPCIBusId cuDeviceGetProperties cuDeviceGetTexture1DLinearMaxWidth cuDeviceGetUuid_v2
    cuDevicePrimaryCtxGetState cuDevicePrimaryCtxSetFlags_v2 cuDeviceRegisterAsyncNotification
    cuDeviceSetGraphMemAttribute cuDeviceUnregisterAsyncNotification cuDriverGetVersion
    cuFlushGPUDirectRDMAWrites cuGetErrorName cuGetErrorString cuGetExportTable cuLogsCurrent cuLogsDumpToFile
    cuLogsDumpToMemory cuLogsRegisterCallback cuLogsUnregisterCallback cuOccupancyAvailableDynamicSMemPerBlock
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    cuOccupancyMaxActiveClusters cuOccupancyMaxPotentialBlockSize cuOccupancyMaxPotentialBlockSizeWithFlags
    cuOccupancyMaxPotentialClusterSize cuProfilerInitialize cuProfilerStart cuProfilerStop",
    // Contexts.
    "cuCtxCreate_v4 cuCtxDisablePeerAccess cuCtxFromGreenCtx cuCtxGetApiVersion cuCtxGetCacheConfig
    cuCtxGetCurrent cuCtxGetDevResource cuCtxGetDevice_v2 cuCtxGetExecAffinity cuCtxGetFlags cuCtxGetId
    cuCtxGetLimit cuCtxGetSharedMemConfig cuCtxGetStreamPriorityRange cuCtxPopCurrent_v2 cuCtxPushCurrent_v2
    cuCtxResetPersistingL2Cache cuCtxSetCacheConfig cuCtxSetCurrent cuCtxSetFlags cuCtxSetSharedMemConfig
    cuCtxWaitEvent cuGreenCtxCreate cuGreenCtxDestroy cuGreenCtxGetDevResource cuGreenCtxGetId
    cuGreenCtxStreamCreate cuGreenCtxWaitEvent",
    // Code. Parameters that are set one by one serve only the old launch calls, which are refused.
    "cuFuncGetModule cuFuncGetName cuFuncGetParamCount cuFuncGetParamInfo cuFuncIsLoaded cuFuncSetBlockShape
    cuFuncSetCacheConfig cuFuncSetSharedMemConfig cuFuncSetSharedSize cuKernelGetLibrary cuKernelGetName
    cuKernelGetParamCount cuKernelGetParamInfo cuKernelSetCacheConfig cuLibraryEnumerateKernels
    cuLibraryGetKernel cuLibraryGetKernelCount cuLibraryGetUnifiedFunction cuLinkAddData_v2 cuLinkAddFile_v2
    cuLinkComplete cuLinkCreate_v2 cuLinkDestroy cuModuleEnumerateFunctions cuModuleGetFunctionCount
    cuModuleGetLoadingMode cuModuleGetSurfRef cuModuleGetTexRef cuParamSetSize cuParamSetTexRef cuParamSetf
    cuParamSeti cuParamSetv cuTensorMapSetAllocationClass",
    // Streams, events and host functions. An access policy window is a hint to the cache, and reads nothing.
    "cuEventCreate cuEventCreateFromEGLSync cuEventElapsedTime_v2 cuEventQuery cuIpcGetEventHandle
    cuIpcOpenEventHandle cuLaunchHostFunc_v2 cuStreamAddCallback cuStreamCopyAttributes
    cuStreamEndCaptureToCig cuStreamGetAttribute cuStreamGetCaptureInfo_v3 cuStreamGetCtx_v2
    cuStreamGetDevResource cuStreamGetDevice cuStreamGetFlags cuStreamGetGreenCtx cuStreamGetId
    cuStreamGetPriority cuStreamIsCapturing cuStreamQuery cuStreamSetAttribute
    cuStreamUpdateCaptureDependencies_v2 cuThreadExchangeStreamCaptureMode",
    // The shape of a graph, and nodes that are read when it is instantiated or that name no memory.
    "cuGraphAddDependencies_v2 cuGraphAddEmptyNode cuGraphAddEventRecordNode cuGraphAddEventWaitNode
    cuGraphAddExternalSemaphoresSignalNode cuGraphAddExternalSemaphoresWaitNode cuGraphAddHostNode
    cuGraphAddKernelNode_v2 cuGraphChildGraphNodeGetGraph cuGraphConditionalHandleCreate cuGraphCreate
    cuGraphDebugDotPrint cuGraphDestroyNode cuGraphEventRecordNodeGetEvent cuGraphEventRecordNodeSetEvent
    cuGraphEventWaitNodeGetEvent cuGraphEventWaitNodeSetEvent cuGraphExecEventRecordNodeSetEvent
    cuGraphExecEventWaitNodeSetEvent cuGraphExecExternalSemaphoresSignalNodeSetParams
    cuGraphExecExternalSemaphoresWaitNodeSetParams cuGraphExecGetFlags cuGraphExecGetId
    cuGraphExecHostNodeSetParams cuGraphExternalSemaphoresSignalNodeGetParams
    cuGraphExternalSemaphoresSignalNodeSetParams cuGraphExternalSemaphoresWaitNodeGetParams
    cuGraphExternalSemaphoresWaitNodeSetParams cuGraphGetEdges_v2 cuGraphGetId cuGraphGetNodes
    cuGraphGetRootNodes cuGraphHostNodeGetParams cuGraphHostNodeSetParams cuGraphKernelNodeCopyAttributes
    cuGraphKernelNodeGetAttribute cuGraphKernelNodeGetParams_v2 cuGraphKernelNodeSetAttribute
    cuGraphKernelNodeSetParams_v2 cuGraphNodeFindInClone cuGraphNodeGetContainingGraph
    cuGraphNodeGetDependencies_v2 cuGraphNodeGetDependentNodes_v2 cuGraphNodeGetEnabled cuGraphNodeGetLocalId
    cuGraphNodeGetToolsId cuGraphNodeGetType cuGraphReleaseUserObject cuGraphRemoveDependencies_v2
    cuGraphRetainUserObject cuUserObjectCreate cuUserObjectRelease cuUserObjectRetain",
    // Host memory, pools, and physical memory by its handle.
    "cuLogicalEndpointAddDevice cuLogicalEndpointBindMem cuLogicalEndpointCreate cuLogicalEndpointDestroy
    cuLogicalEndpointExport cuLogicalEndpointGetLimits cuLogicalEndpointIdRelease cuLogicalEndpointIdReserve
    cuLogicalEndpointImport cuLogicalEndpointQuery cuLogicalEndpointUnbind cuMemExportToShareableHandle
    cuMemGetAllocationGranularity cuMemGetAllocationPropertiesFromHandle cuMemGetDefaultMemPool
    cuMemGetMemPool cuMemHostGetFlags cuMemImportFromShareableHandle cuMemMapArrayAsync
    cuMemPoolExportToShareableHandle cuMemPoolGetAccess cuMemPoolImportFromShareableHandle
    cuMulticastAddDevice cuMulticastBindMem_v2 cuMulticastCreate cuMulticastGetGranularity cuMulticastUnbind",
    // Arrays, which are never paged, and the settings of textures and surfaces.
    "cuArray3DGetDescriptor_v2 cuArrayGetDescriptor_v2 cuArrayGetMemoryRequirements cuArrayGetPlane
    cuArrayGetSparseProperties cuMemcpyAtoA_v2 cuMemcpyAtoH_v2 cuMemcpyAtoHAsync_v2 cuMemcpyHtoA_v2
    cuMemcpyHtoAAsync_v2 cuMipmappedArrayGetLevel cuMipmappedArrayGetMemoryRequirements
    cuMipmappedArrayGetSparseProperties cuSurfObjectDestroy cuSurfRefGetArray cuSurfRefSetArray
    cuTexObjectDestroy cuTexObjectGetResourceViewDesc cuTexObjectGetTextureDesc cuTexRefCreate cuTexRefDestroy
    cuTexRefGetAddressMode cuTexRefGetArray cuTexRefGetBorderColor cuTexRefGetFilterMode cuTexRefGetFlags
    cuTexRefGetFormat cuTexRefGetMaxAnisotropy cuTexRefGetMipmapFilterMode cuTexRefGetMipmapLevelBias
    cuTexRefGetMipmapLevelClamp cuTexRefGetMipmappedArray cuTexRefSetAddressMode cuTexRefSetArray
    cuTexRefSetBorderColor cuTexRefSetFilterMode cuTexRefSetFlags cuTexRefSetFormat cuTexRefSetMaxAnisotropy
    cuTexRefSetMipmapFilterMode cuTexRefSetMipmapLevelBias cuTexRefSetMipmapLevelClamp
    cuTexRefSetMipmappedArray",
    // Memory and semaphores that belong to graphics and video.
    "cuDestroyExternalMemory cuDestroyExternalSemaphore cuEGLStreamConsumerAcquireFrame
    cuEGLStreamConsumerConnect cuEGLStreamConsumerConnectWithFlags cuEGLStreamConsumerDisconnect
    cuEGLStreamConsumerReleaseFrame cuEGLStreamProducerConnect cuEGLStreamProducerDisconnect
    cuEGLStreamProducerReturnFrame cuExternalMemoryGetMappedMipmappedArray cuGLCtxCreate_v2 cuGLGetDevices_v2
    cuGLInit cuGLRegisterBufferObject cuGLSetBufferObjectMapFlags cuGLUnmapBufferObject
    cuGLUnmapBufferObjectAsync cuGLUnregisterBufferObject cuGraphicsEGLRegisterImage
    cuGraphicsGLRegisterBuffer cuGraphicsGLRegisterImage cuGraphicsMapResources
    cuGraphicsResourceGetMappedEglFrame cuGraphicsResourceGetMappedMipmappedArray
    cuGraphicsResourceSetMapFlags_v2 cuGraphicsSubResourceGetMappedArray cuGraphicsUnmapResources
    cuGraphicsUnregisterResource cuGraphicsVDPAURegisterOutputSurface cuGraphicsVDPAURegisterVideoSurface
    cuImportExternalMemory cuImportExternalSemaphore cuSignalExternalSemaphoresAsync cuVDPAUCtxCreate_v2
    cuVDPAUGetDevice cuWGLGetDevice cuWaitExternalSemaphoresAsync",
];

/// A symbol's base name and the number after its `_v`, which is 1 if it has none.
pub fn split(symbol: &str) -> (&str, u32) {
    let mut parts = symbol.split('_');
    let base = parts.next().unwrap_or(symbol);
    (base, parts.find_map(|part| part.strip_prefix('v')?.parse().ok()).unwrap_or(1))
}

/// The symbols of `groups`, split.
pub fn listed(groups: &[&'static str]) -> impl Iterator<Item = (&'static str, u32)> {
    groups.iter().flat_map(|group| group.split_ascii_whitespace()).map(split)
}

/// Whether `symbol` is listed, or is an older form of one that is.
pub fn includes(symbol: &str) -> bool {
    static NEWEST: LazyLock<FxHashMap<&str, u32>> =
        LazyLock::new(|| listed(WITH_ADDRESSES).chain(listed(WITHOUT_ADDRESSES)).collect());
    let (base, form) = split(symbol);
    NEWEST.get(base).is_some_and(|&newest| form <= newest)
}
