//! Opens each visible GPU, and tries on it what a run would do.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use vramp_device::{Backend, Device, Tier, hash};
use vramp_plan::pager::Geometry;
use vramp_plan::size::Bytes;
use vramp_runtime::{Config, Runtime, Settings};

use super::host::Host;
use super::link::{self, Link, Mapped};
use super::problems::{Problems, Severity};

/// How much the link is timed with, if there is room.
const PROBE_BYTES: u64 = 256 << 20;
/// A quarter of what 16 lanes of PCIe 3 carry.
const SLOW_LINK: f64 = 3e9;

/// A GPU that opens.
#[derive(Serialize)]
pub struct Gpu {
    pub index: u32,
    pub name: String,
    pub total_bytes: u64,
    pub free_bytes: u64,
    pub granularity_bytes: u64,
    pub default_budget_bytes: u64,
    /// The default, unless `VRAMP_VRAM` is set.
    pub budget_bytes: u64,
    /// Whether a frame of pinned host memory can be created and used.
    pub host_frames: bool,
    pub link: Option<Link>,
    /// The heap that a run would have.
    #[serde(skip)]
    pub geometry: Option<Geometry>,
}

/// The vendor's tool that shows a GPU's state.
fn tool(backend: Backend) -> &'static str {
    if backend == Backend::Hip { "amd-smi" } else { "nvidia-smi" }
}

/// The GPUs that open. A broken one is an error only if no other works.
pub fn examine(backend: Backend, settings: &Settings, host: &Host, problems: &mut Problems) -> Vec<Gpu> {
    let count = backend.gpu_count().map_err(|error| problems.error(error)).unwrap_or(0);
    let (mut gpus, mut failures) = (Vec::new(), Vec::new());
    for index in 0..count {
        let outcome = open(backend, index, settings, host).and_then(|(device, mut gpu)| {
            let outcome = exercise(device, tool(backend), &mut gpu, host, problems);
            gpus.push(gpu);
            outcome
        });
        failures.extend(outcome.err().map(|error| format!("GPU {index}: {error}")));
    }
    let severity = if failures.len() == count as usize { Severity::Error } else { Severity::Warning };
    failures.into_iter().for_each(|failure| problems.add(severity, failure));
    gpus
}

fn open(backend: Backend, index: u32, settings: &Settings, host: &Host) -> Result<(Arc<dyn Device>, Gpu)> {
    let explain = |error| match error {
        vramp_device::Error::Unavailable(text) => anyhow!(text),
        _ => {
            anyhow!("{error}; check in {} that it is neither full nor another process's alone", tool(backend))
        }
    };
    let device = backend.open_gpu(index).map_err(explain)?;
    let (info, free) = (device.info().clone(), device.free_memory().map_err(explain)?);
    let budget = Config::budget(settings.vram, free, info.total_memory);
    let gpu = Gpu {
        index,
        name: info.name,
        total_bytes: info.total_memory,
        free_bytes: free,
        granularity_bytes: info.granularity,
        default_budget_bytes: Config::budget(None, free, info.total_memory),
        budget_bytes: budget,
        host_frames: false,
        link: None,
        geometry: Some(Geometry::new(budget, host.host_limit_bytes, info.granularity)),
    };
    Ok((device, gpu))
}

/// Fills in the rest of `gpu`. An error means that vramp cannot page on it.
fn exercise(
    device: Arc<dyn Device>,
    tool: &str,
    gpu: &mut Gpu,
    host: &Host,
    problems: &mut Problems,
) -> Result<()> {
    let (index, unit) = (gpu.index, gpu.granularity_bytes);
    Mapped::new(&*device, Tier::Host, unit).map_err(|error| {
        anyhow!(
            "cannot map host memory, so nothing can be paged ({error}); update the driver, and in a \
             container allow NUMA calls (--cap-add SYS_NICE)"
        )
    })?;
    gpu.host_frames = true;
    if !device.maps_host_frames() {
        problems.warn(format_args!(
            "GPU {index}: this ROCm cannot map host memory in place of VRAM, so work that needs more than the \
             budget at once fails; keep each task within it, or try a newer ROCm"
        ));
    }

    let started = Runtime::new(device.clone(), Config::new(gpu.budget_bytes, host.host_limit_bytes));
    started.map(drop).map_err(|error| match error {
        vramp_runtime::Error::Device(error) => {
            anyhow!("the runtime does not start ({error}); check ulimit -v, or lower --host")
        }
        error => error.into(),
    })?;
    if let Err(error) = device.load(&hash::KERNEL) {
        problems.warn(format_args!(
            "GPU {index}: vramp's kernel does not load ({error}), so unchanged pages are copied out again; \
             unset CUDA_DISABLE_PTX_JIT, or install the driver's PTX compiler"
        ));
    }
    if gpu.budget_bytes > gpu.free_bytes {
        let (budget, free) = (Bytes(gpu.budget_bytes), Bytes(gpu.free_bytes));
        problems.warn(format_args!("GPU {index}: VRAMP_VRAM allows {budget}, but {free} is free; lower it"));
    }

    let room = PROBE_BYTES.min(gpu.free_bytes / 2).min(host.available_bytes / 4);
    let link = link::measure(&*device, (room / unit).max(1) * unit)
        .map_err(|error| anyhow!("a copy to or from host memory failed ({error}); check {tool} and dmesg"))?;
    let (intact, slowest) = (link.intact, link.in_bytes_per_second.min(link.out_bytes_per_second));
    gpu.link = Some(link);
    ensure!(intact, "bytes changed on their way to host memory and back; check dmesg, and use another GPU");
    if slowest < SLOW_LINK {
        problems.warn(format_args!(
            "GPU {index}: the link carries only {}, which bounds paging; check its width in {tool}, \
             and whether another job uses it",
            link::speed(slowest)
        ));
    }
    Ok(())
}
