//! Calls in which the host waits for the device. Only a recording or a timeline cares about them.

use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_runtime::Awaited;

use super::context::current_device;
use crate::hook::hooks;
use crate::process;

/// Calls `wait`, and tells the runtime what that waited for, if anything.
///
/// # Safety
/// A queue that `awaited` gives must not be capturing.
pub unsafe fn host_wait(awaited: impl FnOnce() -> Option<Awaited>, wait: impl Fn() -> Status) -> Status {
    let is_observed = process::all().iter().any(|active| active.runtime.is_observed());
    let Some(awaited) = is_observed.then(awaited).flatten() else { return wait() };
    let active = match awaited {
        // SAFETY: the driver waits only for a valid stream.
        Awaited::Queue(queue) => unsafe { process::watcher_of(queue.stream) },
        _ => process::sole().or_else(|| process::on_device(current_device()?)),
    };
    let Some(active) = active else { return wait() };
    let mut status = sys::SUCCESS;
    let succeeds = || {
        status = wait();
        status == sys::SUCCESS
    };
    // SAFETY: the driver waits only for a valid stream, and the caller's is not capturing.
    unsafe { active.runtime.host_wait(awaited, succeeds) };
    status
}

hooks! { |call, real|
    "cuStreamSynchronize" 2000 fn cuStreamSynchronize | cuStreamSynchronize_ptsz(stream: Handle) {
        host_wait(|| call.queue(stream).map(Awaited::Queue), || call.forward())
    }
    "cuEventSynchronize" 2000 fn cuEventSynchronize(event: Handle) {
        host_wait(|| Some(Awaited::Event(event)), || call.forward())
    }
    "cuCtxSynchronize" 2000 fn cuCtxSynchronize() {
        host_wait(|| Some(Awaited::Everything), || call.forward())
    }
    "cuCtxSynchronize" 13000 fn cuCtxSynchronize_v2(context: Handle) {
        host_wait(|| Some(Awaited::Everything), || call.forward())
    }
}
