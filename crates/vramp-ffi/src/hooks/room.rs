//! Calls in which the driver takes VRAM for itself: for code, which it may load at a kernel's first
//! mention, for stacks and for streams. If vramp has filled the card, it makes room.

use vramp_device::cuda::sys::Handle;

use crate::hook::hooks;
use crate::ledger::with_room;

macro_rules! hooks_with_room {
    ($($base:literal $since:literal fn $name:ident $args:tt;)*) => {
        hooks! { |call, real| $($base $since fn $name $args { with_room(|| call.forward()) })* }
    };
}

hooks_with_room! {
    "cuModuleLoad" 2000 fn cuModuleLoad(out: *mut Handle, path: usize);
    "cuModuleLoadData" 2000 fn cuModuleLoadData(out: *mut Handle, image: usize);
    "cuModuleLoadDataEx" 2010 fn cuModuleLoadDataEx(out: *mut Handle, image: usize, count: u32, options: usize, values: usize);
    "cuModuleLoadFatBinary" 2000 fn cuModuleLoadFatBinary(out: *mut Handle, image: usize);
    "cuModuleGetFunction" 2000 fn cuModuleGetFunction(out: *mut Handle, module: Handle, name: usize);
    "cuLibraryLoadData" 12000 fn cuLibraryLoadData(
        out: *mut Handle, image: usize, jit_options: usize, jit_values: usize, jit_count: u32,
        options: usize, values: usize, count: u32,
    );
    "cuLibraryLoadFromFile" 12000 fn cuLibraryLoadFromFile(
        out: *mut Handle, path: usize, jit_options: usize, jit_values: usize, jit_count: u32,
        options: usize, values: usize, count: u32,
    );
    "cuLibraryGetModule" 12000 fn cuLibraryGetModule(out: *mut Handle, library: Handle);
    "cuKernelGetFunction" 12000 fn cuKernelGetFunction(out: *mut Handle, kernel: Handle);
    "cuKernelGetAttribute" 12000 fn cuKernelGetAttribute(out: *mut i32, attribute: u32, kernel: Handle, device: i32);
    "cuKernelSetAttribute" 12000 fn cuKernelSetAttribute(attribute: u32, value: i32, kernel: Handle, device: i32);
    "cuFuncLoad" 12040 fn cuFuncLoad(function: Handle);
    "cuFuncGetAttribute" 2020 fn cuFuncGetAttribute(out: *mut i32, attribute: u32, function: Handle);
    "cuFuncSetAttribute" 9000 fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32);
    "cuCtxSetLimit" 3010 fn cuCtxSetLimit(limit: u32, value: usize);
    "cuStreamCreate" 2000 fn cuStreamCreate(out: *mut Handle, flags: u32);
    "cuStreamCreateWithPriority" 5050 fn cuStreamCreateWithPriority(out: *mut Handle, flags: u32, priority: i32);
}
