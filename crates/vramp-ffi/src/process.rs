//! The process's runtimes, one for each device: each starts at its device's first allocation.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::Mutex;
use vramp_capi::setup;
use vramp_device::cuda::sys::Status;
use vramp_device::cuda::{self, CudaDevice};
use vramp_device::{Addr, Stream};
use vramp_runtime::{Runtime, Settings, without_signals};

use crate::hooks::{capture, context, graph, peers, pools};
use crate::{exit, hook, report};

/// A runtime, and the device that it serves.
pub struct Active {
    pub runtime: Runtime,
    pub device: i32,
    pub backend: Arc<CudaDevice>,
    pub pools: pools::DevicePools,
    /// Whether no other device is visible, so that no call needs to ask which one it is on.
    pub is_only_device: bool,
}

/// The runtimes at one time. Each start publishes a new list, and no list is ever freed.
struct Started {
    runtimes: Vec<&'static Active>,
    heaps: Range<Addr>,
}

static STARTED: AtomicPtr<Started> = AtomicPtr::new(null_mut());
static STARTING: Mutex<()> = Mutex::new(());

#[inline]
fn started() -> Option<&'static Started> {
    // SAFETY: it is null, or a list that is never changed or freed.
    unsafe { STARTED.load(Ordering::Acquire).as_ref() }
}

/// The runtimes that have started, in device order.
#[inline]
pub fn all() -> &'static [&'static Active] {
    started().map_or(&[], |started| &started.runtimes)
}

/// The same, as the C interface takes them.
pub fn numbered() -> Vec<(u32, &'static Runtime)> {
    all().iter().map(|active| (active.device as u32, &active.runtime)).collect()
}

/// The runtime, if just one has started. It sees all work, and only it can be dormant.
#[inline]
pub fn sole() -> Option<&'static Active> {
    if let &[active] = all() { Some(active) } else { None }
}

/// One range that covers every heap, if there is any. Not all of it need be a heap's.
#[inline]
pub fn heaps() -> Option<Range<Addr>> {
    started().map(|started| started.heaps.clone())
}

/// The runtime whose heap `address` is in.
#[inline]
pub fn owner_of(address: Addr) -> Option<&'static Active> {
    all().iter().copied().find(|active| active.runtime.heap().contains(&address))
}

/// The runtime of `device`, if it has started.
pub fn on_device(device: i32) -> Option<&'static Active> {
    all().iter().copied().find(|active| active.device == device)
}

/// The runtime that sees all work on `stream`: the sole one, or else that of the stream's device.
///
/// # Safety
/// The stream must be valid.
#[inline]
pub unsafe fn watcher_of(stream: Stream) -> Option<&'static Active> {
    match all() {
        [] => None,
        &[active] => Some(active),
        // SAFETY: the stream is valid.
        _ => on_device(unsafe { context::device_of(stream) }?),
    }
}

/// The settings, and the cap on host memory that they come to.
pub fn settings() -> Result<&'static (Settings, u64), Status> {
    setup::settings().map_err(report::cannot_start)
}

/// Calls `act` while no runtime is starting.
pub fn between_starts<T>(act: impl FnOnce() -> T) -> T {
    // Before the lock, which the child of another thread's fork would inherit taken.
    hook::watch_forks();
    let _alone = STARTING.lock();
    act()
}

/// Leaves the runtimes to the parent, in the child of a fork.
pub fn disown() {
    STARTED.store(null_mut(), Ordering::Relaxed);
}

/// The runtime for `device`, started if need be.
pub fn runtime_for(device: i32) -> Result<Option<&'static Active>, Status> {
    started_on(device).map(Some).map_err(report::cannot_start)
}

/// The same, for a caller that reports errors itself.
pub fn started_on(device: i32) -> vramp_capi::Result<&'static Active> {
    if on_device(device).is_none() {
        between_starts(|| on_device(device).map_or_else(|| add(device), |_| Ok(())))?;
    }
    on_device(device).ok_or_else(vramp_capi::Error::forked)
}

fn add(device: i32) -> vramp_capi::Result<()> {
    let active = start(device)?;
    peers::keep_promises(&active)?;
    match all().first() {
        Some(first) => active.runtime.join(&first.runtime),
        None => without_signals(exit::prepare),
    }
    publish(active);
    capture::wake_if_any_open();
    Ok(())
}

fn publish(active: Active) {
    let mut heaps = active.runtime.heap();
    let mut runtimes = [all(), &[&*Box::leak(Box::new(active))]].concat();
    runtimes.sort_by_key(|active| active.device);
    if let Some(before) = self::heaps() {
        heaps = heaps.start.min(before.start)..heaps.end.max(before.end);
        // A kernel that goes by unread on one device could name the buffers of another.
        runtimes.iter().for_each(|active| active.runtime.wake());
    }
    STARTED.store(Box::leak(Box::new(Started { runtimes, heaps })), Ordering::Release);
}

fn start(ordinal: i32) -> vramp_capi::Result<Active> {
    let device = Arc::new(CudaDevice::open(ordinal as u32)?);
    let is_only_device = cuda::device_count()? == 1;
    let pools = pools::DevicePools::of(ordinal)?;
    let runtime = setup::start_runtime(device.clone(), setup::first_on(ordinal as u32)?, |config, _| {
        config.graph_hooks = Some(&graph::cached::Watcher);
        config.on_background_start = hook::bypass_on_this_thread;
        config.corrupt_fetch =
            std::env::var("VRAMP_TEST_CORRUPT").ok().and_then(|number| number.parse().ok());
        if config.corrupt_fetch.is_some() {
            report::say("VRAMP_TEST_CORRUPT is set: one page will be damaged on purpose");
        }
    })?;
    Ok(Active { runtime, device: ordinal, backend: device, pools, is_only_device })
}
