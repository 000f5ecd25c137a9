//! The devices that the interface numbers. Each starts at its first use.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use vramp_device::cpu::CpuDevice;
use vramp_device::cuda::{self, CudaDevice};
use vramp_device::{Addr, Device as _, Stream};
use vramp_runtime::{HostMemory, Runtime, without_signals};

use crate::abi::{VRAMP_ERROR_UNAVAILABLE, out};
use crate::alone::{self, Alone};
use crate::host::{self, Host};
use crate::setup::{self, Backend};
use crate::streams::Streams;
use crate::{Error, Result};

/// As a GPU's, so that a program pages alike on both.
const CPU_GRANULARITY: u64 = 2 << 20;
/// The CPU device's default budget is this share of its memory, which its host tier needs too.
const CPU_SHARE: u64 = 8;

pub enum Kind {
    Gpu { ordinal: u32, gpu: Arc<CudaDevice> },
    Cpu { default_stream: Stream },
}

/// A device that has started.
pub struct Device {
    pub number: u32,
    pub runtime: &'static Runtime,
    pub backend: Arc<dyn vramp_device::Device>,
    pub kind: Kind,
    pub streams: Streams,
}

static DEVICES: RwLock<Vec<&'static Device>> = RwLock::new(Vec::new());

fn find(is_wanted: impl Fn(&Device) -> bool) -> Option<&'static Device> {
    DEVICES.read().iter().copied().find(|device| is_wanted(device))
}

fn count() -> Result<u32> {
    if setup::backend()? == Backend::Cpu {
        return Ok(1);
    }
    alone::mark_started();
    cuda::device_count().map_err(|error| {
        let text = format!("{error}; or run without a GPU by setting VRAMP_BACKEND=cpu");
        Error::Refused(VRAMP_ERROR_UNAVAILABLE, text)
    })
}

/// A device's number, if there is such a device, and the CUDA ordinal of its GPU.
fn locate(device: c_int) -> Result<(u32, Option<u32>)> {
    let count = count()?;
    let number = u32::try_from(device).ok().filter(|&number| number < count).ok_or_else(|| {
        Error::invalid(format!("there is no device {device}; the devices are 0 to {}", count - 1))
    })?;
    Ok((number, (setup::backend()? == Backend::Cuda).then_some(number)))
}

/// The device with this number, started if need be.
pub fn get(device: c_int) -> Result<&'static Device> {
    static STARTING: Mutex<()> = Mutex::new(());
    let known = || find(|known| known.number as c_int == device);
    if let Some(device) = known() {
        return Ok(device);
    }
    let (number, ordinal) = locate(device)?;
    alone::mark_started();
    let _alone = STARTING.lock();
    known().map_or_else(|| start(number, ordinal), Ok)
}

fn start(number: u32, ordinal: Option<u32>) -> Result<&'static Device> {
    let (runtime, backend, kind): (_, Arc<dyn vramp_device::Device>, _) = match ordinal {
        Some(ordinal) => {
            let (runtime, gpu) = host::get().runtime_on(ordinal)?;
            (runtime, gpu.clone(), Kind::Gpu { ordinal, gpu })
        }
        None => {
            let memory = HostMemory::read().total();
            let cpu = Arc::new(CpuDevice::new(memory, CPU_GRANULARITY)?);
            let default_stream = without_signals(|| cpu.create_stream())?;
            let runtime = alone::start(cpu.clone(), number, |config, settings| {
                config.vram = settings.vram.map_or(memory / CPU_SHARE, |_| config.vram);
            })?;
            (runtime, cpu, Kind::Cpu { default_stream })
        }
    };
    let device =
        &*Box::leak(Box::new(Device { number, runtime, backend, kind, streams: Streams::default() }));
    DEVICES.write().push(device);
    Ok(device)
}

/// The runtimes of the back end in use that have started, through this interface or not.
pub fn started() -> Result<Vec<(u32, &'static Runtime)>> {
    Ok(if setup::backend()? == Backend::Cpu { Alone.started() } else { host::get().started() })
}

/// The device whose heap `address` is in, if there is one.
pub fn owner_of(address: Addr) -> Result<Option<&'static Device>> {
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
        out(name, "name")?.write(if setup::backend()? == Backend::Cpu { c"cpu" } else { c"cuda" }.as_ptr());
    }

    /// Tells whether kernels need no pins.
    fn vramp_sees_launches(sees: *mut c_int) {
        out(sees, "sees")?.write((host::is_preload() && setup::backend()? == Backend::Cuda).into());
    }

    /// Counts the devices.
    fn vramp_device_count(count: *mut c_int) {
        out(count, "count")?.write(self::count()? as c_int);
    }

    /// Gives the CUDA ordinal of a device's GPU.
    fn vramp_device_ordinal(device: c_int, ordinal: *mut c_int) {
        out(ordinal, "ordinal")?.write(locate(device)?.1.map_or(-1, |ordinal| ordinal as c_int));
    }
}
