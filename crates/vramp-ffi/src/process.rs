//! The process's runtimes, one for each device: each starts at its device's first allocation.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use vramp_device::cuda::sys::{self, Status};
use vramp_device::cuda::{self, CudaDevice};
use vramp_device::{Addr, Device, Stream};
use vramp_runtime::{Config, Destination, Runtime, Settings};

use crate::hooks::{capture, context, peers, pools};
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
    static SETTINGS: OnceLock<Option<(Settings, u64)>> = OnceLock::new();
    let read = || {
        let settings = Settings::from_env().inspect_err(|error| report::say(error)).ok()?;
        let host_limit = vramp_runtime::host_limit(settings.host);
        Some((settings, host_limit))
    };
    SETTINGS.get_or_init(read).as_ref().ok_or(sys::INVALID_VALUE)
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
    if on_device(device).is_none() {
        between_starts(|| on_device(device).map_or_else(|| add(device), |_| Ok(())))?;
    }
    Ok(on_device(device))
}

fn add(device: i32) -> Result<(), Status> {
    let ((settings, host_limit), first) = (settings()?, all().first());
    if let Some(marker) = settings.marker.as_ref().filter(|_| first.is_none()) {
        _ = std::fs::File::options().append(true).open(marker).and_then(|mut file| file.write(b"."));
    }
    let active = start(device, settings, *host_limit).map_err(report::failure)?;
    peers::keep_promises(&active).map_err(|error| report::failure(error.into()))?;
    match first {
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

/// Where the runtime that is starting writes a file. All but the first add their device to the name.
fn destination(pattern: &Path, device: i32) -> Destination {
    let mut pattern = pattern.as_os_str().to_owned();
    if !all().is_empty() {
        pattern.push(format!(".device{device}"));
        report::notice("each further GPU is recorded in a file of its own, whose name ends in .deviceN");
    }
    Destination::new(pattern.as_ref(), std::process::id())
}

fn start(ordinal: i32, settings: &Settings, host_limit: u64) -> vramp_runtime::Result<Active> {
    let device = Arc::new(CudaDevice::open(ordinal as u32)?);
    let budget = Config::budget(settings.vram, device.free_memory()?, device.info().total_memory);
    let mut config = Config::new(budget, host_limit);
    (config.policy, config.mode, config.gds) = (settings.policy, settings.mode, settings.gds);
    config.disk = settings.disk.clone();
    config.on_background_start = hook::bypass_on_this_thread;
    [config.record, config.timeline] = [&settings.record, &settings.timeline]
        .map(|pattern| pattern.as_ref().map(|pattern| destination(pattern, ordinal)));
    config.corrupt_fetch = std::env::var("VRAMP_TEST_CORRUPT").ok().and_then(|number| number.parse().ok());
    if config.corrupt_fetch.is_some() {
        report::say("VRAMP_TEST_CORRUPT is set: one page will be damaged on purpose");
    }
    let is_only_device = cuda::device_count()? == 1;
    let runtime = without_signals(|| Runtime::new(device.clone(), config))?;
    Ok(Active {
        runtime,
        device: ordinal,
        backend: device,
        pools: pools::DevicePools::of(ordinal),
        is_only_device,
    })
}

/// Threads that `start_threads` makes inherit a full signal mask, and so take none of the program's.
pub fn without_signals<T>(start_threads: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are plain data, filled before they are read.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let value = start_threads();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        value
    }
}
