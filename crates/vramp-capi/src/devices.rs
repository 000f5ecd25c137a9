//! The devices that the interface numbers. Each starts at its first use.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use vramp_device::cpu::CpuDevice;
use vramp_device::cuda::CudaDevice;
use vramp_device::hip::HipDevice;
use vramp_device::{Addr, Backend, Device as _, Stream};
use vramp_runtime::{HostMemory, Runtime, without_signals};

use crate::abi::{VRAMP_ERROR_UNAVAILABLE, out};
use crate::alone;
use crate::host;
use crate::setup;
use crate::streams::Streams;
use crate::{Error, Result};

/// As a GPU's, so that a program pages alike on both.
const CPU_GRANULARITY: u64 = 2 << 20;
/// The CPU device's default budget is this share of its memory, which its host tier needs too.
const CPU_SHARE: u64 = 8;

/// What a device runs on.
#[allow(missing_docs)]
pub enum Kind {
    Cuda { ordinal: u32, gpu: Arc<CudaDevice> },
    Hip { ordinal: u32, gpu: Arc<HipDevice> },
    Cpu { default_stream: Stream },
}

/// A device that has started.
pub struct Device {
    /// Its number in the interface.
    pub number: u32,
    /// Its runtime.
    pub runtime: &'static Runtime,
    /// Its back end.
    pub backend: Arc<dyn vramp_device::Device>,
    /// What it runs on.
    pub kind: Kind,
    /// Whether another device is the first on its GPU, so that a preload knows nothing of this one.
    pub(crate) is_further: bool,
    pub(crate) streams: Streams,
}

static DEVICES: RwLock<Vec<&'static Device>> = RwLock::new(Vec::new());

fn find(is_wanted: impl Fn(&Device) -> bool) -> Option<&'static Device> {
    DEVICES.read().iter().copied().find(|device| is_wanted(device))
}

impl Device {
    /// Lets this device and `other` copy straight from each other, and tells whether they can.
    pub(crate) fn connect(&self, other: &Device) -> Result<bool> {
        // A driver limits a GPU's peers, and copies through the host still work.
        Ok(match (&self.kind, &other.kind) {
            (Kind::Cuda { ordinal: a, gpu: first }, Kind::Cuda { ordinal: b, gpu: second }) if a != b => {
                let (a, b) = (*a as i32, *b as i32);
                first.reaches(b)?
                    && second.reaches(a)?
                    && first.share_with(b).and_then(|()| second.share_with(a)).is_ok()
            }
            (Kind::Hip { ordinal: a, gpu: first }, Kind::Hip { ordinal: b, gpu: second }) if a != b => {
                let (a, b) = (*a as i32, *b as i32);
                first.reaches(b)?
                    && second.reaches(a)?
                    && first.share_with(b).and_then(|()| second.share_with(a)).is_ok()
            }
            _ => true,
        })
    }
}

/// The ordinal of each device's GPU, if it is on one.
fn places() -> Result<Vec<Option<u32>>> {
    let (list, backend) = (setup::listed()?, setup::backend()?);
    if backend == Backend::Cpu {
        return Ok(vec![None; list.len().max(1)]);
    }
    alone::mark_started();
    let gpus = backend.gpu_count().map_err(|error| {
        let text = format!("{error}; or run without a GPU by setting VRAMP_BACKEND=cpu");
        Error::Refused(VRAMP_ERROR_UNAVAILABLE, text)
    })?;
    if let Some(missing) = list.iter().find(|&&ordinal| ordinal >= gpus) {
        return Err(Error::invalid(format!(
            "the option devices names GPU {missing}, but the GPUs are 0 to {}; check it and VRAMP_DEVICES",
            gpus - 1
        )));
    }
    Ok(if list.is_empty() { (0..gpus).map(Some).collect() } else { list.into_iter().map(Some).collect() })
}

/// A device's number, if there is such a device, and the ordinal of its GPU.
fn locate(device: c_int) -> Result<(u32, Option<u32>)> {
    let places = places()?;
    let place = usize::try_from(device).ok().and_then(|number| places.get(number)).ok_or_else(|| {
        Error::invalid(format!("there is no device {device}; the devices are 0 to {}", places.len() - 1))
    })?;
    Ok((device as u32, *place))
}

/// The device with this number, started if need be.
pub(crate) fn get(device: c_int) -> Result<&'static Device> {
    static STARTING: Mutex<()> = Mutex::new(());
    let known = || find(|known| known.number as c_int == device);
    if let Some(device) = known() {
        return Ok(device);
    }
    let (number, ordinal) = locate(device)?;
    alone::mark_started();
    let first = ordinal.map(setup::first_on).transpose()?.filter(|&first| first != number);
    let first = first.map(|first| get(first as c_int)).transpose()?;
    let _alone = STARTING.lock();
    known().map_or_else(|| start(number, ordinal, first), Ok)
}

/// All devices of the CPU back end share it, so that their events work together.
fn cpu() -> Result<Arc<CpuDevice>> {
    static CPU: Mutex<Option<Arc<CpuDevice>>> = Mutex::new(None);
    Ok(match &mut *CPU.lock() {
        Some(cpu) => cpu.clone(),
        none => none.insert(Arc::new(CpuDevice::new(HostMemory::read().total(), CPU_GRANULARITY)?)).clone(),
    })
}

/// `first` is the first device on its GPU, if that is another.
fn start(number: u32, ordinal: Option<u32>, first: Option<&'static Device>) -> Result<&'static Device> {
    let (runtime, backend, kind): (_, Arc<dyn vramp_device::Device>, _) = match (ordinal, first) {
        (Some(ordinal), Some(Device { runtime: beside, kind: Kind::Cuda { gpu, .. }, .. })) => {
            let runtime = alone::start(gpu.clone(), number, Some(beside), |config, _| {
                config.graph_hooks = host::get().graph_hooks();
                config.on_background_start = || _ = host::get().set_guarded(true);
            })?;
            (runtime, gpu.clone(), Kind::Cuda { ordinal, gpu: gpu.clone() })
        }
        // No preload sees HIP's work, so its runtimes are always the library's own.
        (Some(ordinal), _) if setup::backend()? == Backend::Hip => {
            let gpu = match first {
                Some(Device { kind: Kind::Hip { gpu, .. }, .. }) => gpu.clone(),
                _ => Arc::new(without_signals(|| HipDevice::open(ordinal))?),
            };
            let runtime = alone::start(gpu.clone(), number, first.map(|first| first.runtime), |_, _| {})?;
            (runtime, gpu.clone(), Kind::Hip { ordinal, gpu })
        }
        (Some(ordinal), _) => {
            let (runtime, gpu) = host::get().runtime_on(ordinal)?;
            (runtime, gpu.clone(), Kind::Cuda { ordinal, gpu })
        }
        (None, _) => {
            let (cpu, sharers) = (cpu()?, places()?.len() as u64);
            let default_stream = without_signals(|| cpu.create_stream())?;
            let runtime = alone::start(cpu.clone(), number, None, |config, settings| {
                config.vram =
                    settings.vram.map_or(cpu.info().total_memory / CPU_SHARE / sharers, |_| config.vram);
            })?;
            (runtime, cpu, Kind::Cpu { default_stream })
        }
    };
    let (is_further, streams) = (first.is_some(), Streams::default());
    let device = &*Box::leak(Box::new(Device { number, runtime, backend, kind, is_further, streams }));
    DEVICES.write().push(device);
    Ok(device)
}

/// A preload's runtimes, given by CUDA ordinal, with the library's further ones, all by device.
pub fn on_gpus(hosted: Vec<(u32, &'static Runtime)>) -> Vec<(u32, &'static Runtime)> {
    let numbered = hosted.into_iter().map(|(gpu, runtime)| (setup::first_on(gpu).unwrap_or(gpu), runtime));
    let mut all: Vec<_> = numbered.collect();
    all.extend(alone::started().into_iter().filter(|(_, runtime)| !is_cpu(runtime)));
    all.sort_by_key(|&(number, _)| number);
    all
}

fn is_cpu(runtime: &Runtime) -> bool {
    find(|device| std::ptr::eq(device.runtime, runtime))
        .is_some_and(|device| matches!(device.kind, Kind::Cpu { .. }))
}

/// The runtimes of the back end in use that have started, through this interface or not.
pub(crate) fn started() -> Result<Vec<(u32, &'static Runtime)>> {
    Ok(if setup::backend()? == Backend::Cuda { on_gpus(host::get().started()) } else { alone::started() })
}

/// The device whose heap `address` is in, if there is one.
pub(crate) fn owner_of(address: Addr) -> Result<Option<&'static Device>> {
    let owns = |runtime: &Runtime| runtime.heap().contains(&address);
    if let Some(device) = find(|device| owns(device.runtime)) {
        return Ok(Some(device));
    }
    started()?
        .into_iter()
        .find(|(_, runtime)| owns(runtime))
        .map(|(number, _)| get(number as c_int))
        .transpose()
}

exports! {
    /// Names the back end.
    fn vramp_backend(name: *mut *const c_char) {
        out(name, "name")?.write(setup::backend()?.name().as_ptr());
    }

    /// Tells whether kernels need no pins.
    fn vramp_sees_launches(sees: *mut c_int) {
        let list = setup::listed()?;
        let is_shared = (1..list.len()).any(|at| list[..at].contains(&list[at]));
        out(sees, "sees")?.write((host::is_preload() && !is_shared && setup::backend()? == Backend::Cuda).into());
    }

    /// Counts the devices.
    fn vramp_device_count(count: *mut c_int) {
        out(count, "count")?.write(places()?.len() as c_int);
    }

    /// Gives the ordinal of a device's GPU.
    fn vramp_device_ordinal(device: c_int, ordinal: *mut c_int) {
        out(ordinal, "ordinal")?.write(locate(device)?.1.map_or(-1, |ordinal| ordinal as c_int));
    }
}
