//! The runtimes that the library owns itself, from their start to the process's end or a fork.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use vramp_device::Device;
use vramp_device::cuda::CudaDevice;
use vramp_runtime::{Config, Runtime, Settings, without_signals};

use crate::figures::Figures;
use crate::host::Host;
use crate::{Result, callbacks, queues, setup};

const LONGEST_WAIT: Duration = Duration::from_secs(5);

static RUNTIMES: Mutex<Vec<(u32, &'static Runtime)>> = Mutex::new(Vec::new());
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// The host when there is no preload.
pub struct Alone;

impl Host for Alone {
    fn runtime_on(&self, ordinal: u32) -> Result<(&'static Runtime, Arc<CudaDevice>)> {
        let gpu = Arc::new(CudaDevice::open(ordinal)?);
        Ok((start(gpu.clone(), setup::first_on(ordinal)?, None, |_, _| {})?, gpu))
    }

    fn started(&self) -> Vec<(u32, &'static Runtime)> {
        Vec::new()
    }
}

/// The library's own runtimes, by device.
pub fn started() -> Vec<(u32, &'static Runtime)> {
    RUNTIMES.lock().clone()
}

/// Starts a runtime that lives as long as the process. It shares its caps with `beside`, or else with
/// the library's others.
pub fn start(
    device: Arc<dyn Device>,
    number: u32,
    beside: Option<&Runtime>,
    adjust: impl FnOnce(&mut Config, &Settings),
) -> Result<&'static Runtime> {
    let runtime = &*Box::leak(Box::new(setup::start_runtime(device, number, adjust)?));
    // A dormant runtime fences its stream at any time, and this one is not told when a stream ends.
    runtime.wake();
    let mut runtimes = RUNTIMES.lock();
    match beside.or(runtimes.first().map(|&(_, first)| first)) {
        Some(other) => runtime.join(other),
        // SAFETY: the library is never unloaded. The driver's own handlers, being older, run later.
        None => _ = unsafe { libc::atexit(at_exit) },
    }
    runtimes.push((number, runtime));
    runtimes.sort_by_key(|&(number, _)| number);
    Ok(runtime)
}

/// Ends the library's own work, as the process exits.
pub fn stop() {
    queues::halt();
    started().iter().for_each(|(_, runtime)| runtime.stop_background());
}

/// A signal handler may exit on a thread that holds any lock, so another does the work.
extern "C" fn at_exit() {
    let ((working, ended), caller) = (mpsc::channel::<()>(), callbacks::caller());
    let conclude = move || {
        let _working = working;
        callbacks::act_for(caller);
        stop();
        if let Some(pattern) = setup::settings().ok().and_then(|(settings, _)| settings.stats.as_ref()) {
            Figures::of(&started()).write(pattern);
        }
    };
    if !is_forked() {
        _ = without_signals(|| std::thread::Builder::new().name("vramp-exit".into()).spawn(conclude));
        _ = ended.recv_timeout(LONGEST_WAIT);
    }
}

/// Comes before the first thread, driver call or lock that the child of a fork could not use.
pub fn mark_started() {
    HAS_STARTED.store(true, SeqCst);
}

/// Whether this is the child of a fork that came too late.
#[inline]
pub fn is_forked() -> bool {
    extern "C" fn in_child() {
        IS_FORKED.fetch_or(HAS_STARTED.load(SeqCst) || setup::is_busy(), SeqCst);
    }
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(SeqCst) {
        // SAFETY: the library is never unloaded. Two threads that both come here do no harm.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_WATCHING.store(true, SeqCst);
    }
    IS_FORKED.load(SeqCst)
}
