//! The part of the CUDA driver's interface that the back end uses. Enumerations are plain integers,
//! since a newer driver may answer with values that did not exist when this was built.
#![allow(missing_docs)]

use std::ffi::{c_char, c_void};

pub type Status = i32;
/// Any of the driver's opaque pointers.
pub type Handle = usize;

pub const SUCCESS: Status = 0;
pub const INVALID_VALUE: Status = 1;
pub const OUT_OF_MEMORY: Status = 2;
pub const DEINITIALIZED: Status = 4;
pub const NO_DEVICE: Status = 100;
pub const INVALID_CONTEXT: Status = 201;
pub const OPERATING_SYSTEM: Status = 304;
pub const INVALID_HANDLE: Status = 400;
pub const NOT_FOUND: Status = 500;
pub const NOT_READY: Status = 600;
pub const NOT_SUPPORTED: Status = 801;
pub const UNKNOWN: Status = 999;

pub const STREAM_LEGACY: Handle = 1;
pub const STREAM_PER_THREAD: Handle = 2;
pub const ALLOCATION_PINNED: u32 = 1;
pub const LOCATION_DEVICE: u32 = 1;

pub(super) const LOCATION_HOST_NUMA: u32 = 3;
pub(super) const ACCESS_READ_WRITE: u32 = 3;
pub(super) const STREAM_NON_BLOCKING: u32 = 1;
pub(super) const EVENT_DISABLE_TIMING: u32 = 2;
pub(super) const CAPTURE_RELAXED: u32 = 2;
pub(super) const HOST_PORTABLE: u32 = 1;
pub(super) const HOST_PORTABLE_AND_MAPPED: u32 = 3;
pub(super) const ATTRIBUTE_VIRTUAL_MEMORY: u32 = 102;
pub(super) const ATTRIBUTE_HOST_NUMA_ID: u32 = 134;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

#[repr(C)]
#[derive(Default)]
pub struct AllocationProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub unused: [u64; 2],
}

#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}

crate::driver_functions! {
    pub fn cuCtxGetCurrent(context: *mut Handle);
    pub fn cuCtxGetDevice(device: *mut i32);
    pub fn cuCtxPushCurrent_v2(context: Handle);
    pub fn cuCtxPopCurrent_v2(context: *mut Handle);
    pub fn cuStreamGetCtx(stream: Handle, context: *mut Handle);
    pub fn cuStreamIsCapturing(stream: Handle, status: *mut u32);
    pub fn cuStreamSynchronize(stream: Handle);
    pub fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32);
    pub fn cuDeviceGetCount(count: *mut i32);

    pub(super) fn cuCtxSetCurrent(context: Handle);
    pub(super) fn cuCtxSynchronize();
    pub(super) fn cuInit(flags: u32);
    pub(super) fn cuDriverGetVersion(version: *mut i32);
    pub(super) fn cuGetErrorString(status: Status, text: *mut *const c_char);
    pub(super) fn cuDeviceGet(device: *mut i32, ordinal: i32);
    pub(super) fn cuDeviceCanAccessPeer(can: *mut i32, device: i32, peer: i32);
    pub(super) fn cuDeviceGetName(name: *mut c_char, len: i32, device: i32);
    pub(super) fn cuDeviceTotalMem_v2(bytes: *mut u64, device: i32);
    pub(super) fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    pub(super) fn cuDevicePrimaryCtxRelease_v2(device: i32);
    pub(super) fn cuDevicePrimaryCtxGetState(device: i32, flags: *mut u32, active: *mut i32);
    pub(super) fn cuCtxGetStreamPriorityRange(least: *mut i32, greatest: *mut i32);
    pub(super) fn cuThreadExchangeStreamCaptureMode(mode: *mut u32);

    pub(super) fn cuPointerGetAttributes(count: u32, which: *const u32, values: *const *mut u64, at: u64);
    pub(super) fn cuMemGetInfo_v2(free: *mut u64, total: *mut u64);
    pub(super) fn cuMemGetAllocationGranularity(bytes: *mut u64, properties: *const AllocationProperties, option: u32);
    pub(super) fn cuMemAddressReserve(start: *mut u64, len: u64, align: u64, hint: u64, flags: u64);
    pub(super) fn cuMemAddressFree(start: u64, len: u64);
    pub(super) fn cuMemCreate(frame: *mut u64, len: u64, properties: *const AllocationProperties, flags: u64);
    pub(super) fn cuMemRelease(frame: u64);
    pub(super) fn cuMemMap(start: u64, len: u64, offset: u64, frame: u64, flags: u64);
    pub(super) fn cuMemSetAccess(start: u64, len: u64, access: *const Access, count: usize);
    pub(super) fn cuMemUnmap(start: u64, len: u64);
    pub(super) fn cuMemAlloc_v2(start: *mut u64, len: u64);
    pub(super) fn cuMemFree_v2(start: u64);
    pub(super) fn cuMemHostAlloc(start: *mut u64, len: u64, flags: u32);
    pub(super) fn cuMemFreeHost(start: u64);
    pub(super) fn cuMemHostRegister_v2(start: u64, len: u64, flags: u32);
    pub(super) fn cuMemHostUnregister(start: u64);

    pub(super) fn cuStreamCreateWithPriority(stream: *mut Handle, flags: u32, priority: i32);
    pub(super) fn cuStreamDestroy_v2(stream: Handle);
    pub(super) fn cuStreamGetFlags(stream: Handle, flags: *mut u32);
    pub(super) fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    pub(super) fn cuEventCreate(event: *mut Handle, flags: u32);
    pub(super) fn cuEventDestroy_v2(event: Handle);
    pub(super) fn cuEventRecord(event: Handle, stream: Handle);
    pub(super) fn cuEventQuery(event: Handle);
    pub(super) fn cuEventElapsedTime(millis: *mut f32, from: Handle, to: Handle);

    pub(super) fn cuStreamBeginCapture_v2(stream: Handle, mode: u32);
    pub(super) fn cuStreamEndCapture(stream: Handle, graph: *mut Handle);
    pub(super) fn cuGraphDestroy(graph: Handle);
    pub fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: *mut usize);
    pub(super) fn cuGraphGetEdges_v2(graph: Handle, from: *mut Handle, to: *mut Handle, data: *mut u64, count: *mut usize);
    pub fn cuGraphNodeGetType(node: Handle, kind: *mut u32);
    pub fn cuGraphKernelNodeGetAttribute(node: Handle, attribute: u32, value: *mut [u64; 8]);
    pub fn cuGraphChildGraphNodeGetGraph(node: Handle, graph: *mut Handle);
    pub(super) fn cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    pub(super) fn cuGraphExecUpdate_v2(executable: Handle, graph: Handle, result: *mut [usize; 3]);
    pub(super) fn cuGraphLaunch(executable: Handle, stream: Handle);
    pub(super) fn cuGraphExecDestroy(executable: Handle);

    pub(super) fn cuMemcpyAsync(to: u64, from: u64, len: u64, stream: Handle);
    pub(super) fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, len: usize, stream: Handle);
    pub(super) fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, len: usize, stream: Handle);
    pub(super) fn cuModuleLoadData(module: *mut Handle, image: *const c_char);
    pub(super) fn cuModuleUnload(module: Handle);
    pub(super) fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    pub(super) fn cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: Handle, params: *mut *mut c_void, extra: *mut *mut c_void,
    );
}
