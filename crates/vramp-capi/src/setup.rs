//! The process's settings, from its variables and `vramp_configure`, and the runtimes that they start.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::Mutex;
use vramp_device::{Backend, Device};
use vramp_runtime::{Config, Destination, Runtime, Settings, without_signals};

use crate::abi::text;
use crate::figures::say;
use crate::{Error, Result, host};

const BACKEND: &str = Backend::VARIABLE;
const DEVICES: &str = "VRAMP_DEVICES";
const MOST_DEVICES: usize = 64;
/// The keys of `vramp_configure`, and the variables that they stand in for.
const KEYS: [(&str, &str); 7] = [
    ("vram", "VRAMP_VRAM"),
    ("host", "VRAMP_HOST"),
    ("disk", "VRAMP_DISK"),
    ("policy", "VRAMP_POLICY"),
    ("graph_cache", "VRAMP_GRAPH_CACHE"),
    ("backend", BACKEND),
    ("devices", DEVICES),
];

fn backend_named(name: Option<OsString>) -> Result<Option<Backend>> {
    Backend::named(&name.unwrap_or_default()).map_err(|error| Error::invalid(error.to_string()))
}

/// Reads the GPU of each device. An empty list leaves one device to each GPU.
fn ordinals(list: Option<OsString>) -> Result<Vec<u32>> {
    let Some(list) = list.filter(|list| !list.is_empty()) else { return Ok(Vec::new()) };
    let read =
        |text: &str| text.split(',').map(|one| one.trim().parse::<u16>().ok().map(u32::from)).collect();
    list.to_str().and_then(read).filter(|all: &Vec<_>| all.len() <= MOST_DEVICES).ok_or_else(|| {
        Error::invalid(format!(
            "{DEVICES}: {list:?} is no list of up to {MOST_DEVICES} GPU ordinals; write one like 0,0,1"
        ))
    })
}

struct Options {
    /// In the order of `KEYS`.
    values: [Option<OsString>; KEYS.len()],
    runtimes_started: usize,
    /// Each GPU's budget before it is divided, as it was when its first device started.
    undivided: BTreeMap<u32, u64>,
}

static OPTIONS: Mutex<Options> = Mutex::new(Options {
    values: [const { None }; KEYS.len()],
    runtimes_started: 0,
    undivided: BTreeMap::new(),
});
/// What the options come to, or null before anyone has asked. No value is ever freed.
static SETTINGS: AtomicPtr<(Settings, u64)> = AtomicPtr::new(null_mut());

impl Options {
    fn configured(&self, variable: &str) -> Option<&OsString> {
        KEYS.iter().zip(&self.values).find(|(key, _)| key.1 == variable)?.1.as_ref()
    }

    fn get(&self, variable: &str) -> Option<OsString> {
        self.configured(variable).cloned().or_else(|| std::env::var_os(variable))
    }

    fn settings(&self) -> Result<&'static (Settings, u64)> {
        if let Some(known) = known_settings() {
            return Ok(known);
        }
        let settings = Settings::from_lookup(|variable| self.get(variable)).map_err(Error::invalid)?;
        let host_limit = vramp_runtime::host_limit(settings.host);
        let settings: &'static _ = Box::leak(Box::new((settings, host_limit)));
        SETTINGS.store(std::ptr::from_ref(settings).cast_mut(), Ordering::Release);
        Ok(settings)
    }
}

fn known_settings() -> Option<&'static (Settings, u64)> {
    // SAFETY: it is null, or a value that is never changed or freed.
    unsafe { SETTINGS.load(Ordering::Acquire).as_ref() }
}

/// The settings, and the cap on host memory that they come to.
pub fn settings() -> Result<&'static (Settings, u64)> {
    known_settings().map_or_else(|| OPTIONS.lock().settings(), Ok)
}

/// The back end in use.
pub fn backend() -> Result<Backend> {
    let name = OPTIONS.lock().get(BACKEND);
    Ok(backend_named(name)?.unwrap_or_else(Backend::of_machine))
}

/// The GPU of each device, or nothing if each GPU is one device.
pub(crate) fn listed() -> Result<Vec<u32>> {
    ordinals(OPTIONS.lock().get(DEVICES))
}

/// The number of the first device on a GPU. One that is not listed comes after all that are.
pub fn first_on(ordinal: u32) -> Result<u32> {
    let list = listed()?;
    Ok(list.iter().position(|&listed| listed == ordinal).map_or(list.len() as u32 + ordinal, |at| at as u32))
}

/// Whether a thread is using the options, so that the child of a fork could never.
pub(crate) fn is_busy() -> bool {
    OPTIONS.is_locked()
}

fn configure(key: &OsStr, value: &OsStr) -> Result<()> {
    let Some(index) = KEYS.iter().position(|(name, _)| key == *name) else {
        let keys = KEYS.map(|(name, _)| name).join(", ");
        return Err(Error::invalid(format!("{key:?} is no option; the options are {keys}")));
    };
    let (key, variable) = KEYS[index];
    if value.is_empty() {
        return Err(Error::invalid(format!(
            "the value for {key} is empty; give one, or leave the option alone"
        )));
    }
    let only = |wanted| (wanted == variable).then(|| value.to_owned());
    let checked = Settings::from_lookup(only).map_err(Error::invalid).and(backend_named(only(BACKEND)));
    let checked = checked.and(ordinals(only(DEVICES)));
    checked.map_err(|error| Error::invalid(error.to_string().replacen(variable, key, 1)))?;

    let mut options = OPTIONS.lock();
    let is_overruled =
        host::is_preload() && std::env::var_os(variable).is_some_and(|given| !given.is_empty());
    if is_overruled || options.get(variable).is_some_and(|present| present == value) {
        return Ok(());
    }
    if options.runtimes_started > 0 {
        return Err(Error::state(format!(
            "it is too late to set {key}, since a device has started; set it before the first allocation, or in {variable}"
        )));
    }
    options.values[index] = Some(value.to_owned());
    SETTINGS.store(null_mut(), Ordering::Release);
    Ok(())
}

exports! {
    /// Sets an option.
    fn vramp_configure(key: *const c_char, value: *const c_char) {
        let [key, value] = [text(key, "key")?, text(value, "value")?].map(|text| OsStr::from_bytes(text.to_bytes()));
        configure(key, value)?;
    }
}

/// Starts the runtime of the device with this `number`, after which no option can change. `adjust`
/// has the last word on its limits.
pub fn start_runtime(
    device: Arc<dyn Device>,
    number: u32,
    adjust: impl FnOnce(&mut Config, &Settings),
) -> Result<Runtime> {
    let mut options = OPTIONS.lock();
    let ((settings, host_limit), is_first) = (options.settings()?, options.runtimes_started == 0);
    if let Some(marker) = settings.marker.as_ref().filter(|_| is_first) {
        vramp_runtime::mark(marker);
    }
    let budget = Config::budget(settings.vram, device.free_memory()?, device.info().total_memory);
    let list = ordinals(options.get(DEVICES))?;
    let budget = match list.get(number as usize).filter(|_| settings.vram.is_none()) {
        Some(gpu) => {
            let sharers = list.iter().filter(|&other| other == gpu).count() as u64;
            *options.undivided.entry(*gpu).or_insert(budget) / sharers
        }
        None => budget,
    };
    let mut config = Config::new(budget, *host_limit);
    (config.policy, config.mode, config.gds) = (settings.policy, settings.mode, settings.gds);
    if let Some(cap) = settings.graph_cache {
        config.graph_cache = cap.of(device.info().total_memory);
    }
    config.disk = settings.disk.clone();
    [config.record, config.timeline] = [&settings.record, &settings.timeline]
        .map(|pattern| pattern.as_ref().map(|pattern| destination(pattern, (!is_first).then_some(number))));
    if options.runtimes_started == 1
        && !settings.quiet
        && (config.record.is_some() || config.timeline.is_some())
    {
        say("each further GPU is recorded in a file of its own, whose name ends in .deviceN");
    }
    adjust(&mut config, settings);
    let runtime = without_signals(|| Runtime::new(device, config))?;
    // The launcher has already examined a disk that came from it.
    let is_examined = settings.marker.is_some() && options.configured("VRAMP_DISK").is_none();
    if let Some(disk) = settings.disk.as_ref().filter(|_| is_first && !is_examined && !settings.quiet) {
        disk.examine().unwrap_or_default().iter().for_each(say);
    }
    options.runtimes_started += 1;
    crate::seen::note_heap(runtime.heap());
    Ok(runtime)
}

/// Where a runtime writes a file. All but the first add their device to the name.
fn destination(pattern: &Path, device: Option<u32>) -> Destination {
    let mut pattern = pattern.as_os_str().to_owned();
    pattern.extend(device.map(|device| OsString::from(format!(".device{device}"))));
    Destination::new(pattern.as_ref(), std::process::id())
}
