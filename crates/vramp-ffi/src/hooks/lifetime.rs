//! The start of the driver, and the ends of contexts and modules: what goes with them, and what must
//! be forgotten.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vramp_device::cuda::sys::{self, Handle, Status};

use super::context::{PRIMARY_CONTEXT, close_account, current_context, drain};
use super::{capture, unpaged};
use crate::hook::{self, Call, hooks};
use crate::process::{self, Active};
use crate::{exit, report, scan};

/// A primary context that the program has retained.
#[derive(Default)]
struct Primary {
    context: Handle,
    retains: u32,
}

/// By device. It stays locked while a context ends, so that none is retained meanwhile.
static PRIMARIES: Mutex<FxHashMap<i32, Primary>> =
    Mutex::new(FxHashMap::with_hasher(rustc_hash::FxBuildHasher));
/// A context for each `cuCtxAttach` that no `cuCtxDetach` has matched.
static ATTACHED: Mutex<Vec<Handle>> = Mutex::new(Vec::new());

/// Forgets what is known of every kernel, since the handles of unloaded ones are used again.
fn forget_kernels() {
    scan::forget_layouts();
    process::all().iter().for_each(|active| active.runtime.forget_operations());
}

/// Waits for a context's work, and has every runtime forget its streams.
///
/// # Safety
/// The context must be valid, and no other thread may be using it.
unsafe fn forget(context: Handle) {
    forget_kernels();
    // SAFETY: the context is valid, and has no work left once it is drained.
    unsafe {
        for active in process::all() {
            drain(context);
            active.runtime.forget_context(context);
        }
    }
    capture::forget_context(context);
}

/// Forwards a reset, or a release after which the program may hold no reference.
///
/// # Safety
/// No other thread may be using the context, as the driver requires of both.
unsafe fn end_primary(
    call: &Call<impl Fn() -> Status>,
    device: i32,
    retained: Handle,
    is_reset: bool,
) -> Status {
    // A queue's streams would go with the context. After a release, vramp's own reference keeps that.
    match vramp_capi::has_tasks_on(device) {
        true if is_reset => {
            return report::refusal(
                "a device cannot be reset while a queue of tasks uses it; destroy the queue first",
            );
        }
        true => return call.forward(),
        false => {}
    }
    let Some(Active { runtime, backend, .. }) = process::on_device(device) else {
        if retained != 0 && vramp_device::cuda::is_active(device) {
            // SAFETY: the context is active.
            unsafe { forget(retained) };
        }
        return call.forward();
    };
    let (mut status, mut has_ended, context) = (sys::SUCCESS, false, backend.context());
    // SAFETY: the context is retained, and the runtime drops its handles before it can end.
    unsafe {
        forget(context);
        runtime.outlive_reset(|| match backend.across_reset(is_reset, || status = call.forward()) {
            Ok(ended) => has_ended = ended,
            Err(error) => status = report::failure(error.into()),
        });
        // As with the driver's own memory, only what came from a pool survives.
        if has_ended && status == sys::SUCCESS {
            runtime.free_account(PRIMARY_CONTEXT);
            unpaged::forget_context(context);
        }
    }
    status
}

/// # Safety
/// No other thread may be using the device.
unsafe fn reset(call: &Call<impl Fn() -> Status>, device: i32) -> Status {
    let primaries = PRIMARIES.lock();
    // SAFETY: as the caller promises.
    unsafe { end_primary(call, device, primaries.get(&device).map_or(0, |primary| primary.context), true) }
}

fn release(call: &Call<impl Fn() -> Status>, device: i32) -> Status {
    // The CUDA runtime lets go at every exit, which must not pay for a new context.
    if exit::has_begun() {
        return call.forward();
    }
    let mut primaries = PRIMARIES.lock();
    let primary = primaries.entry(device).or_default();
    primary.retains = primary.retains.saturating_sub(1);
    match primary.retains {
        // SAFETY: a thread that uses a context holds a reference to it.
        0 => unsafe { end_primary(call, device, primary.context, false) },
        _ => call.forward(),
    }
}

/// # Safety
/// The context must be null or valid, and no other thread may be using it.
unsafe fn destroy(call: &Call<impl Fn() -> Status>, context: Handle) -> Status {
    let is_primary = process::all().iter().any(|active| active.backend.context() == context)
        || PRIMARIES.lock().values().any(|primary| primary.context == context && primary.retains > 0);
    // The driver refuses both.
    if context != 0 && !is_primary {
        // SAFETY: as the caller promises, and then its work has finished.
        unsafe {
            forget(context);
            close_account(context);
        }
        unpaged::forget_context(context);
    }
    call.forward()
}

hooks! { |call, real|
    "cuInit" 2000 fn cuInit(flags: u32) {
        let status = call.forward();
        if status == sys::SUCCESS {
            hook::watch_forks();
        }
        status
    }

    "cuDevicePrimaryCtxRetain" 7000 fn cuDevicePrimaryCtxRetain(out: *mut Handle, device: i32) {
        // Counted first, so that contexts can start side by side and no release takes itself for the last.
        PRIMARIES.lock().entry(device).or_default().retains += 1;
        let status = call.forward();
        let mut primaries = PRIMARIES.lock();
        let primary = primaries.entry(device).or_default();
        match status {
            sys::SUCCESS => primary.context = *out,
            _ => primary.retains = primary.retains.saturating_sub(1),
        }
        status
    }
    "cuDevicePrimaryCtxRelease" 7000 fn cuDevicePrimaryCtxRelease(device: i32) {
        release(&call, device)
    }
    "cuDevicePrimaryCtxRelease" 11000 fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        release(&call, device)
    }
    "cuDevicePrimaryCtxReset" 7000 fn cuDevicePrimaryCtxReset(device: i32) {
        reset(&call, device)
    }
    "cuDevicePrimaryCtxReset" 11000 fn cuDevicePrimaryCtxReset_v2(device: i32) {
        reset(&call, device)
    }

    "cuCtxDestroy" 2000 fn cuCtxDestroy(context: Handle) {
        destroy(&call, context)
    }
    "cuCtxDestroy" 4000 fn cuCtxDestroy_v2(context: Handle) {
        destroy(&call, context)
    }
    "cuCtxAttach" 2000 fn cuCtxAttach(out: *mut Handle, flags: u32) {
        let status = call.forward();
        if status == sys::SUCCESS {
            ATTACHED.lock().push(*out);
        }
        status
    }
    "cuCtxDetach" 2000 fn cuCtxDetach(context: Handle) {
        // The driver detaches only the current context.
        let stays = current_context() != context || ATTACHED.lock().extract_if(.., |other| *other == context).next().is_some();
        if stays { call.forward() } else { destroy(&call, context) }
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
