//! Knowing which streams are being captured. Their calls pass through untouched, since nothing runs
//! until the graph is launched.

use std::sync::atomic::{AtomicUsize, Ordering, fence};

use parking_lot::Mutex;
use vramp_device::cuda::sys::{self, Handle, Status};

use crate::hook::{self, Call, hooks};
use crate::{process, pytorch};

/// The stream that began an open capture.
#[derive(Clone, Copy)]
struct Origin {
    stream: Handle,
    /// Tells apart the threads' own streams, which share a handle.
    instance: u64,
    context: Handle,
}

static OPEN: AtomicUsize = AtomicUsize::new(0);
static ORIGINS: Mutex<Vec<Origin>> = Mutex::new(Vec::new());

/// Whether any capture may be open.
#[inline]
pub fn is_any_open() -> bool {
    OPEN.load(Ordering::Acquire) > 0
}

/// Whether work on `stream` would be captured, or refused because of a capture.
///
/// # Safety
/// The stream must be valid.
#[inline]
pub unsafe fn is_capturing(stream: Handle) -> bool {
    let mut status = 0;
    // SAFETY: the stream is valid, and the call only writes its result.
    is_any_open() && (unsafe { sys::cuStreamIsCapturing(stream, &mut status) } != sys::SUCCESS || status != 0)
}

/// Wakes the runtime if a capture may be open, since a dormant one fences its queue at any time.
/// The start of either calls this.
pub fn wake_if_any_open() {
    // If both start at once, at least one sees the other.
    fence(Ordering::SeqCst);
    if let Some(active) = process::sole().filter(|_| is_any_open()) {
        active.runtime.wake();
    }
}

/// Notes that a capture is about to begin.
pub fn opening() {
    OPEN.fetch_add(1, Ordering::AcqRel);
    wake_if_any_open();
    pytorch::keep_for_graph();
}

/// Notes that one has ended, or failed to begin.
pub fn closed() {
    OPEN.fetch_sub(1, Ordering::AcqRel);
}

/// # Safety
/// The stream must be valid.
unsafe fn begin(call: &Call<impl Fn() -> Status>, stream: Handle) -> Status {
    let stream = call.resolve(stream);
    let mut origin = Origin { stream, instance: hook::instance_of(stream), context: 0 };
    // SAFETY: the stream is valid, and the call only writes its result.
    unsafe { sys::cuStreamGetCtx(stream, &mut origin.context) };
    opening();
    let status = call.forward();
    match status {
        sys::SUCCESS => ORIGINS.lock().push(origin),
        _ => closed(),
    }
    status
}

/// Takes a stream off the list of origins, if it is there.
fn take_origin(stream: Handle) -> Option<Origin> {
    let (instance, mut origins) = (hook::instance_of(stream), ORIGINS.lock());
    let index = origins.iter().position(|origin| (origin.stream, origin.instance) == (stream, instance))?;
    Some(origins.swap_remove(index))
}

fn forget(is_gone: impl Fn(&Origin) -> bool) {
    if is_any_open() {
        OPEN.fetch_sub(ORIGINS.lock().extract_if(.., |origin| is_gone(origin)).count(), Ordering::AcqRel);
    }
}

/// Forgets the captures that end with a context.
pub fn forget_context(context: Handle) {
    forget(|origin| origin.context == context);
}

/// Forgets the captures that end with a thread's own streams.
pub fn forget_thread(instance: u64) {
    forget(|origin| origin.instance == instance);
}

/// Calls `destroy`. A capture ends with the stream that began it.
pub fn destroying(stream: Handle, destroy: impl FnOnce() -> Status) -> Status {
    // Before the driver can give its handle to another stream.
    let origin = (stream > sys::STREAM_PER_THREAD && is_any_open()).then(|| take_origin(stream)).flatten();
    let status = destroy();
    if let Some(origin) = origin {
        match status {
            sys::SUCCESS => closed(),
            _ => ORIGINS.lock().push(origin),
        }
    }
    status
}

/// A capture can end with an error, and a call that fails may leave it open.
///
/// # Safety
/// The stream must be valid.
unsafe fn end(call: &Call<impl Fn() -> Status>, stream: Handle) -> Status {
    // SAFETY: the stream is valid.
    let is_open = || unsafe { is_capturing(call.resolve(stream)) };
    let (was_open, status) = (is_open(), call.forward());
    if was_open && !is_open() && take_origin(call.resolve(stream)).is_some() {
        closed();
    }
    status
}

hooks! { |call, real|
    "cuStreamBeginCapture" 10000 fn cuStreamBeginCapture | cuStreamBeginCapture_ptsz(stream: Handle) {
        begin(&call, stream)
    }
    "cuStreamBeginCapture" 10010 fn cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz(stream: Handle, mode: u32) {
        begin(&call, stream)
    }
    "cuStreamBeginCaptureToGraph" 12030 fn cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz(
        stream: Handle, graph: Handle, dependencies: usize, edges: usize, count: usize, mode: u32,
    ) {
        begin(&call, stream)
    }
    "cuStreamBeginRecaptureToGraph" 13030 fn cuStreamBeginRecaptureToGraph | cuStreamBeginRecaptureToGraph_ptsz(
        stream: Handle, mode: u32, graph: Handle, callback: usize, data: usize,
    ) {
        begin(&call, stream)
    }
    "cuStreamEndCapture" 10000 fn cuStreamEndCapture | cuStreamEndCapture_ptsz(stream: Handle, graph: *mut Handle) {
        end(&call, stream)
    }
}
