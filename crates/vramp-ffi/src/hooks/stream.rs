//! Streams and events: the order that the program puts between them, and their ends.

use std::cell::Cell;

use vramp_device::Stream;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_runtime::Queue;

use crate::hook::{Call, hooks};
use crate::process::{self, Active};
use crate::report;

/// The runtime that sees all work on `stream`, and the queue, if work would run on it now.
///
/// # Safety
/// The stream must be valid.
unsafe fn watched(
    call: &Call<impl Fn() -> Status>,
    stream: Handle,
) -> Option<(&'static Active, Option<Queue>)> {
    // SAFETY: the stream is valid.
    unsafe {
        Some((process::watcher_of(Stream { handle: call.resolve(stream), context: 0 })?, call.queue(stream)))
    }
}

/// Forwards a call that records or waits for `event`, and tells the runtime through `tell`.
///
/// # Safety
/// The stream must be valid.
unsafe fn order(
    call: &Call<impl Fn() -> Status>,
    stream: Handle,
    tell: impl FnOnce(&vramp_runtime::Runtime, Option<Queue>, &dyn Fn() -> bool) -> vramp_runtime::Result<()>,
) -> Status {
    // SAFETY: the stream is valid.
    let Some((active, queue)) = (unsafe { watched(call, stream) }) else { return call.forward() };
    let status = Cell::new(None);
    let forward = || {
        status.set(Some(call.forward()));
        status.get() == Some(sys::SUCCESS)
    };
    match tell(&active.runtime, queue, &forward) {
        Ok(()) => status.get().unwrap_or_else(|| call.forward()),
        Err(error) => report::failure(error),
    }
}

/// # Safety
/// The stream must be valid.
unsafe fn record(call: &Call<impl Fn() -> Status>, event: Handle, stream: Handle) -> Status {
    // SAFETY: the stream is valid, and `order` gives no queue that is capturing.
    unsafe {
        order(call, stream, |runtime, queue, forward| match queue {
            Some(queue) => runtime.record_event(event, queue, forward),
            None => {
                runtime.forget_event(Some(event));
                Ok(())
            }
        })
    }
}

fn destroy_stream(call: &Call<impl Fn() -> Status>, stream: Handle) -> Status {
    for active in process::all().iter().filter(|_| stream > sys::STREAM_PER_THREAD) {
        active.runtime.forget_queues(|queue| queue.stream.handle == stream);
    }
    super::capture::destroying(stream, || call.forward())
}

/// Has every runtime forget what an event stands for, or what all do.
pub fn forget_event(event: Option<Handle>) {
    process::all().iter().for_each(|active| active.runtime.forget_event(event));
}

/// Forwards a call after which `event` no longer stands for the point at which a stream recorded it.
pub fn void_event(call: &Call<impl Fn() -> Status>, event: Handle) -> Status {
    forget_event(Some(event));
    call.forward()
}

hooks! { |call, real|
    "cuEventRecord" 2000 fn cuEventRecord | cuEventRecord_ptsz(event: Handle, stream: Handle) {
        record(&call, event, stream)
    }
    "cuEventRecordWithFlags" 11010 fn cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz(
        event: Handle, stream: Handle, flags: u32,
    ) {
        record(&call, event, stream)
    }
    "cuStreamWaitEvent" 3020 fn cuStreamWaitEvent | cuStreamWaitEvent_ptsz(stream: Handle, event: Handle, flags: u32) {
        // Waiting for a captured event draws the stream into the capture, where no fence may go.
        if super::capture::is_any_open() {
            let status = call.forward();
            let Some((active, Some(queue))) = (status == sys::SUCCESS).then(|| watched(&call, stream)).flatten() else { return status };
            return active.runtime.waited_for_event(event, queue).map_or_else(report::failure, |()| status);
        }
        order(&call, stream, |runtime, queue, forward| {
            queue.map_or(Ok(()), |queue| runtime.wait_event(event, queue, forward))
        })
    }
    "cuEventDestroy" 2000 fn cuEventDestroy(event: Handle) {
        void_event(&call, event)
    }
    "cuEventDestroy" 4000 fn cuEventDestroy_v2(event: Handle) {
        void_event(&call, event)
    }
    "cuStreamDestroy" 2000 fn cuStreamDestroy(stream: Handle) {
        destroy_stream(&call, stream)
    }
    "cuStreamDestroy" 4000 fn cuStreamDestroy_v2(stream: Handle) {
        destroy_stream(&call, stream)
    }
}
