//! The process's one runtime: its start at the first allocation, and its end.

use std::io::Write;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, OnceLock};

use parking_lot::Mutex;
use vramp::{Config, Destination, Runtime, Settings};
use vramp_device::cuda::sys::{self, Status};
use vramp_device::cuda::{self, CudaDevice};
use vramp_device::{Addr, Device};

use crate::hooks::{capture, pools};
use crate::{hook, report};

/// The runtime, and the device that it serves.
pub struct Active {
    pub runtime: Runtime,
    pub device: i32,
    pub backend: Arc<CudaDevice>,
    /// Whether no other device is visible, so that no call needs to ask which one it is on.
    pub is_only_device: bool,
}

static ACTIVE: OnceLock<Active> = OnceLock::new();
/// The driver does not work in a child of `fork`, and the parent's threads are gone.
static FORKED: AtomicBool = AtomicBool::new(false);

/// The runtime, if it has started.
#[inline]
pub fn active() -> Option<&'static Active> {
    ACTIVE.get().filter(|_| !FORKED.load(Ordering::Relaxed))
}

/// The runtime, if `address` is in its heap.
#[inline]
pub fn owner_of(address: Addr) -> Option<&'static Active> {
    active().filter(|active| active.runtime.heap().contains(&address))
}

/// The settings, and the cap on host memory that they come to.
pub fn settings() -> Result<&'static (Settings, u64), Status> {
    static SETTINGS: OnceLock<Option<(Settings, u64)>> = OnceLock::new();
    let read = || {
        let settings = Settings::from_env().inspect_err(|error| report::say(error)).ok()?;
        let host_limit = vramp::host_limit(settings.host);
        Some((settings, host_limit))
    };
    SETTINGS.get_or_init(read).as_ref().ok_or(sys::INVALID_VALUE)
}

/// The runtime for `device`, started if need be. `None` leaves the device to the driver.
pub fn runtime_for(device: i32) -> Result<Option<&'static Active>, Status> {
    if FORKED.load(Ordering::Relaxed) {
        return Ok(None);
    }
    if active().is_none() {
        static STARTING: Mutex<()> = Mutex::new(());
        static WATCH_FORKS: Once = Once::new();
        // Before the lock, which the child of another thread's fork would inherit taken.
        // SAFETY: it is a function of this library, which is never unloaded.
        WATCH_FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) });
        let _alone = STARTING.lock();
        if active().is_none() {
            let (settings, host_limit) = settings()?;
            if let Some(marker) = &settings.marker {
                _ = std::fs::File::options().append(true).open(marker).and_then(|mut file| file.write(b"."));
            }
            let started = start(device, settings, *host_limit).map_err(report::failure)?;
            pools::note_current_pool(device);
            ACTIVE.get_or_init(|| started);
            capture::wake_if_any_open();
            // SAFETY: it is a function of this library, which is never unloaded.
            unsafe { libc::atexit(at_exit) };
        }
    }
    let served = active().filter(|active| active.device == device);
    if served.is_none() {
        report::notice("vramp pages one GPU in each process; memory on the others is left to the driver");
    }
    Ok(served)
}

fn start(ordinal: i32, settings: &Settings, host_limit: u64) -> vramp::Result<Active> {
    let device = Arc::new(CudaDevice::open(ordinal as u32)?);
    let budget = Config::budget(settings.vram, device.free_memory()?, device.info().total_memory);
    let mut config = Config::new(budget, host_limit);
    config.policy = settings.policy;
    config.on_background_start = hook::bypass_on_this_thread;
    [config.record, config.timeline] = [&settings.record, &settings.timeline]
        .map(|pattern| pattern.as_ref().map(|pattern| Destination::new(pattern, std::process::id())));
    config.corrupt_fetch = std::env::var("VRAMP_TEST_CORRUPT").ok().and_then(|number| number.parse().ok());
    if config.corrupt_fetch.is_some() {
        report::say("VRAMP_TEST_CORRUPT is set: one page will be damaged on purpose");
    }
    let is_only_device = cuda::device_count()? == 1;
    let runtime = without_signals(|| Runtime::new(device.clone(), config))?;
    Ok(Active { runtime, device: ordinal, backend: device, is_only_device })
}

/// Threads that `start_threads` makes inherit a full signal mask, and so take none of the program's.
fn without_signals<T>(start_threads: impl FnOnce() -> T) -> T {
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

extern "C" fn in_forked_child() {
    FORKED.store(true, Ordering::Relaxed);
}

extern "C" fn at_exit() {
    _ = std::panic::catch_unwind(|| {
        if let (Some(active), Ok((settings, _))) = (active(), settings()) {
            active.runtime.stop_background();
            report::conclude(settings, &active.runtime.stats());
        }
    });
}
