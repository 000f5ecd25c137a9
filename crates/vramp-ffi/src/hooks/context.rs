//! Contexts and modules: which device a call is on, and what must be forgotten when they go.

use vramp::Awaited;
use vramp_device::Stream;
use vramp_device::cuda::Scope;
use vramp_device::cuda::sys::{self, Handle, Status};

use super::pools;
use super::sync::host_wait;
use crate::hook::{Call, hooks};
use crate::{process, report, scan};

vramp_device::driver_functions! {
    fn cuCtxSynchronize();
}

/// The device of this thread's context, if it has one.
pub fn current_device() -> Option<i32> {
    let mut device = 0;
    // SAFETY: the call only writes its result.
    (unsafe { sys::cuCtxGetDevice(&mut device) } == sys::SUCCESS).then_some(device)
}

/// The device that a stream runs on.
///
/// # Safety
/// The stream must be valid.
pub unsafe fn device_of(stream: Stream) -> Option<i32> {
    let mut context = stream.context;
    // SAFETY: the stream is valid, and so is the context that the driver names for it.
    unsafe {
        if context == 0 && sys::cuStreamGetCtx(stream.handle, &mut context) != sys::SUCCESS {
            return None;
        }
        Scope::enter(context).ok().and_then(|_scope| current_device())
    }
}

/// Waits for all work in `context`, or in the current one if that is 0. If that fails, the context
/// has stopped running work.
///
/// # Safety
/// The context must be valid.
pub unsafe fn drain(context: Handle) {
    // SAFETY: the context is valid.
    _ = unsafe {
        Scope::enter(context).map(|_scope| host_wait(|| Some(Awaited::Everything), || cuCtxSynchronize()))
    };
}

/// Forgets what is known of every kernel, since the handles of unloaded ones are used again.
fn forget_kernels() {
    scan::forget_layouts();
    process::active().into_iter().for_each(|active| active.runtime.forget_operations());
}

/// # Safety
/// No other thread may be using the device, as the driver requires of a reset.
unsafe fn reset(call: &Call<impl Fn() -> Status>, device: i32) -> Status {
    forget_kernels();
    let Some(active) = process::active().filter(|active| active.device == device) else {
        return call.forward();
    };
    let mut status = sys::SUCCESS;
    // SAFETY: the context is retained and drained, and the runtime drops its handles before the reset.
    unsafe {
        drain(active.backend.context());
        // As with the driver's own memory, only what came from a pool survives.
        active.runtime.outlive_reset(pools::NO_POOL, || {
            if let Err(error) = active.backend.across_reset(|| status = call.forward()) {
                status = report::failure(error.into());
            }
        });
    }
    status
}

/// # Safety
/// The context must be null or valid.
unsafe fn before_destroy(context: Handle) {
    forget_kernels();
    if let Some(active) = process::active().filter(|active| ![0, active.backend.context()].contains(&context))
    {
        // SAFETY: the context is valid, and has no work left once it is drained.
        unsafe {
            drain(context);
            active.runtime.forget_context(context);
        }
    }
}

hooks! { |call, real|
    "cuDevicePrimaryCtxReset" 7000 fn cuDevicePrimaryCtxReset(device: i32) {
        reset(&call, device)
    }
    "cuDevicePrimaryCtxReset" 11000 fn cuDevicePrimaryCtxReset_v2(device: i32) {
        reset(&call, device)
    }
    "cuCtxDestroy" 2000 fn cuCtxDestroy(context: Handle) {
        before_destroy(context);
        call.forward()
    }
    "cuCtxDestroy" 4000 fn cuCtxDestroy_v2(context: Handle) {
        before_destroy(context);
        call.forward()
    }
    "cuModuleUnload" 2000 fn cuModuleUnload(module: Handle) {
        forget_kernels();
        call.forward()
    }
    "cuLibraryUnload" 12000 fn cuLibraryUnload(library: Handle) {
        forget_kernels();
        call.forward()
    }
}
