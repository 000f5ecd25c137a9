//! Streams and events: the order that the program puts between them, and their ends.

use std::cell::Cell;

use vramp_device::cuda::sys::{self, Handle, Status};

use crate::hook::{Call, hooks};
use crate::{process, report};

/// Forwards a call that records or waits for `event`, and tells the runtime through `tell`.
///
/// # Safety
/// The stream must be valid.
unsafe fn order(
    call: &Call<impl Fn() -> Status>,
    stream: Handle,
    tell: impl FnOnce(&vramp::Runtime, Option<vramp::Queue>, &dyn Fn() -> bool) -> vramp::Result<()>,
) -> Status {
    let Some(active) = process::active() else { return call.forward() };
    let status = Cell::new(None);
    let forward = || {
        status.set(Some(call.forward()));
        status.get() == Some(sys::SUCCESS)
    };
    // SAFETY: the stream is valid.
    match tell(&active.runtime, unsafe { call.queue(stream) }, &forward) {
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
    if let Some(active) = process::active().filter(|_| stream > sys::STREAM_PER_THREAD) {
        active.runtime.forget_queues(|queue| queue.stream.handle == stream);
    }
    call.forward()
}

fn destroy_event(call: &Call<impl Fn() -> Status>, event: Handle) -> Status {
    if let Some(active) = process::active() {
        active.runtime.forget_event(Some(event));
    }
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
            let waiting = process::active().filter(|_| status == sys::SUCCESS).and_then(|active| Some((active, call.queue(stream)?)));
            let Some((active, queue)) = waiting else { return status };
            return active.runtime.waited_for_event(event, queue).map_or_else(report::failure, |()| status);
        }
        order(&call, stream, |runtime, queue, forward| {
            queue.map_or(Ok(()), |queue| runtime.wait_event(event, queue, forward))
        })
    }
    "cuEventDestroy" 2000 fn cuEventDestroy(event: Handle) {
        destroy_event(&call, event)
    }
    "cuEventDestroy" 4000 fn cuEventDestroy_v2(event: Handle) {
        destroy_event(&call, event)
    }
    "cuStreamDestroy" 2000 fn cuStreamDestroy(stream: Handle) {
        destroy_stream(&call, stream)
    }
    "cuStreamDestroy" 4000 fn cuStreamDestroy_v2(stream: Handle) {
        destroy_stream(&call, stream)
    }
}
