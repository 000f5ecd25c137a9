//! All of HIP's and hiprtc's interfaces that the back end uses, as ROCm 6 and 7 define them.
//! Enumerations are plain integers, since a newer runtime may answer with new values.
#![allow(missing_docs)]

use std::ffi::{c_char, c_void};

use super::libraries::{Compiler, Runtime};
use crate::Key;

pub type Status = i32;
/// Any of the runtime's opaque pointers.
pub type Handle = usize;

/// Declares constants, each with its name in the headers.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:literal, $in_c:literal;)*) => {
        $(pub const $name: $type = $value;)*
        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, u64)] = &[$(($in_c, $name as u64)),*];
    };
}

constants! {
    SUCCESS: Status = 0, "hipSuccess";
    OUT_OF_MEMORY: Status = 2, "hipErrorOutOfMemory";
    NO_DEVICE: Status = 100, "hipErrorNoDevice";
    NOT_FOUND: Status = 500, "hipErrorNotFound";
    NOT_READY: Status = 600, "hipErrorNotReady";
    CAPTURE_IMPLICIT: Status = 906, "hipErrorStreamCaptureImplicit";

    STREAM_LEGACY: Handle = 1, "hipStreamLegacy";
    STREAM_PER_THREAD: Handle = 2, "hipStreamPerThread";
    STREAM_NON_BLOCKING: u32 = 1, "hipStreamNonBlocking";
    EVENT_DISABLE_TIMING: u32 = 2, "hipEventDisableTiming";
    CAPTURE_RELAXED: u32 = 2, "hipStreamCaptureModeRelaxed";

    ALLOCATION_PINNED: u32 = 1, "hipMemAllocationTypePinned";
    LOCATION_DEVICE: u32 = 1, "hipMemLocationTypeDevice";
    LOCATION_HOST_NUMA: u32 = 3, "hipMemLocationTypeHostNuma";
    ACCESS_READ_WRITE: u32 = 3, "hipMemAccessFlagsProtReadWrite";
    GRANULARITY_RECOMMENDED: u32 = 1, "hipMemAllocationGranularityRecommended";
    HOST_PORTABLE_AND_MAPPED: u32 = 3, "hipHostMallocPortable | hipHostMallocMapped";
    REGISTER_PORTABLE: u32 = 1, "hipHostRegisterPortable";
    LAZY_ENABLE_PEER_ACCESS: u32 = 1, "hipIpcMemLazyEnablePeerAccess";
    COPY_DEFAULT: u32 = 4, "hipMemcpyDefault";
    MEMORY_HOST: u32 = 1, "hipMemoryTypeHost";
    MEMORY_DEVICE: u32 = 2, "hipMemoryTypeDevice";

    NODE_KERNEL: u32 = 0, "hipGraphNodeTypeKernel";
    NODE_COPY: u32 = 1, "hipGraphNodeTypeMemcpy";
    NODE_MEMSET: u32 = 2, "hipGraphNodeTypeMemset";
    NODE_HOST: u32 = 3, "hipGraphNodeTypeHost";
    NODE_CHILD: u32 = 4, "hipGraphNodeTypeGraph";
    NODE_EMPTY: u32 = 5, "hipGraphNodeTypeEmpty";
    UPDATE_SUCCESS: u32 = 0, "hipGraphExecUpdateSuccess";

    COMPILER_SUCCESS: Status = 0, "HIPRTC_SUCCESS";
}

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
#[derive(Clone, Copy)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct PointerAttributes {
    pub kind: u32,
    pub device: i32,
    pub on_device: u64,
    pub on_host: u64,
    pub is_managed: i32,
    pub flags: u32,
}

/// `hipDeviceProp_tR0600`, of which only the two names are read.
#[repr(C, align(8))]
pub struct DeviceProperties {
    pub name: [u8; 256],
    pub before: [u8; 904],
    pub architecture: [u8; 256],
    pub after: [u8; 56],
}

/// Declares a library's functions. One that it lacks gives `NOT_FOUND`.
macro_rules! functions {
    ($library:ty, $list:ident: $(fn $name:ident($($arg:ident: $type:ty),* $(,)?);)*) => {
        $(
            #[allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]
            #[inline]
            pub unsafe fn $name($($arg: $type),*) -> Status {
                static SYMBOL: crate::library::Symbol<$library> =
                    crate::library::Symbol::new(concat!(stringify!($name), "\0"));
                // SAFETY: tests hold the declaration against ROCm's, and the caller answers for the arguments.
                unsafe { crate::call_symbol!(SYMBOL, $($arg: $type),*) }
            }
        )*
        #[cfg(test)]
        pub(super) const $list: &[(&str, &[&str])] = &[$((stringify!($name), &[$(stringify!($type)),*])),*];
    };
}

// Besides these there is `const char *hipGetErrorString(hipError_t)`, in `libraries.rs`.
functions! {
    Runtime, RUNTIME_FUNCTIONS:
    // As `HIP_VERSION`. The back end refuses one below that of ROCm 6.2.
    fn hipRuntimeGetVersion(version: *mut i32);
    fn hipGetLastError();
    fn hipGetDeviceCount(count: *mut i32);
    fn hipGetDevice(device: *mut i32);
    fn hipSetDevice(device: i32);
    fn hipGetDevicePropertiesR0600(properties: *mut DeviceProperties, device: i32);
    fn hipDeviceGetPCIBusId(id: *mut c_char, len: i32, device: i32);
    fn hipDeviceCanAccessPeer(can: *mut i32, device: i32, peer: i32);
    fn hipDeviceGetStreamPriorityRange(least: *mut i32, greatest: *mut i32);
    fn hipDeviceSynchronize();
    fn hipThreadExchangeStreamCaptureMode(mode: *mut u32);

    fn hipPointerGetAttributes(attributes: *mut PointerAttributes, at: u64);
    fn hipMemGetInfo(free: *mut u64, total: *mut u64);
    fn hipMemGetAllocationGranularity(bytes: *mut u64, properties: *const AllocationProperties, option: u32);
    fn hipMemAddressReserve(start: *mut u64, len: u64, align: u64, hint: u64, flags: u64);
    fn hipMemAddressFree(start: u64, len: u64);
    fn hipMemCreate(frame: *mut u64, len: u64, properties: *const AllocationProperties, flags: u64);
    fn hipMemRelease(frame: u64);
    fn hipMemMap(start: u64, len: u64, offset: u64, frame: u64, flags: u64);
    fn hipMemSetAccess(start: u64, len: u64, access: *const Access, count: usize);
    fn hipMemUnmap(start: u64, len: u64);
    fn hipMalloc(start: *mut u64, len: u64);
    fn hipFree(start: u64);
    fn hipHostMalloc(start: *mut u64, len: u64, flags: u32);
    fn hipHostFree(start: u64);
    fn hipHostRegister(start: u64, len: u64, flags: u32);
    fn hipHostUnregister(start: u64);
    fn hipIpcGetMemHandle(key: *mut Key, start: u64);
    fn hipIpcOpenMemHandle(start: *mut u64, key: Key, flags: u32);
    fn hipMemcpyAsync(to: u64, from: u64, len: u64, kind: u32, stream: Handle);

    fn hipStreamCreateWithPriority(stream: *mut Handle, flags: u32, priority: i32);
    fn hipStreamDestroy(stream: Handle);
    fn hipStreamGetFlags(stream: Handle, flags: *mut u32);
    fn hipStreamGetDevice(stream: Handle, device: *mut i32);
    fn hipStreamIsCapturing(stream: Handle, status: *mut u32);
    fn hipStreamSynchronize(stream: Handle);
    fn hipStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    fn hipEventCreateWithFlags(event: *mut Handle, flags: u32);
    fn hipEventDestroy(event: Handle);
    fn hipEventRecord(event: Handle, stream: Handle);
    fn hipEventQuery(event: Handle);
    fn hipEventElapsedTime(millis: *mut f32, from: Handle, to: Handle);

    fn hipStreamBeginCapture(stream: Handle, mode: u32);
    fn hipStreamEndCapture(stream: Handle, graph: *mut Handle);
    fn hipGraphDestroy(graph: Handle);
    fn hipGraphGetNodes(graph: Handle, nodes: *mut Handle, count: *mut usize);
    fn hipGraphGetEdges(graph: Handle, from: *mut Handle, to: *mut Handle, count: *mut usize);
    fn hipGraphNodeGetType(node: Handle, kind: *mut u32);
    fn hipGraphChildGraphNodeGetGraph(node: Handle, graph: *mut Handle);
    fn hipGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    fn hipGraphExecUpdate(executable: Handle, graph: Handle, culprit: *mut Handle, result: *mut u32);
    fn hipGraphLaunch(executable: Handle, stream: Handle);
    fn hipGraphExecDestroy(executable: Handle);

    fn hipModuleLoadData(module: *mut Handle, image: *const c_void);
    fn hipModuleUnload(module: Handle);
    fn hipModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    fn hipModuleLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: Handle, params: *mut *mut c_void, extra: *mut *mut c_void,
    );
}

// A program is named after its kernel, with `.cu` added.
functions! {
    Compiler, COMPILER_FUNCTIONS:
    fn hiprtcCreateProgram(
        program: *mut Handle, source: *const c_char, name: *const c_char,
        header_count: i32, headers: *const *const c_char, header_names: *const *const c_char,
    );
    fn hiprtcCompileProgram(program: Handle, option_count: i32, options: *const *const c_char);
    fn hiprtcGetProgramLogSize(program: Handle, len: *mut usize);
    fn hiprtcGetProgramLog(program: Handle, log: *mut c_char);
    fn hiprtcGetCodeSize(program: Handle, len: *mut usize);
    fn hiprtcGetCode(program: Handle, code: *mut c_char);
    fn hiprtcDestroyProgram(program: *mut Handle);
}
