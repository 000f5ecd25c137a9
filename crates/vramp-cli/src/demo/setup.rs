//! Chooses the demo's device and sizes, and refuses sizes that the machine cannot hold.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use vramp_device::cpu::CpuDevice;
use vramp_device::{Backend, Device};
use vramp_plan::size::{Bytes, Size};
use vramp_runtime::{Config, HostMemory, MIN_BUDGET};

use super::kernel::HEAT;
use super::plate::{Plate, TIMES_BUDGET};

const GPU_BUDGET: u64 = 256 << 20;
const CPU_BUDGET: u64 = 32 << 20;
/// No smaller than any system's page.
const CPU_GRANULARITY: u64 = 256 << 10;

/// Where the demo runs, and how large it is.
pub struct Setup {
    pub device: Arc<dyn Device>,
    /// Why it is that device.
    pub reason: String,
    pub config: Config,
    pub plate: Plate,
}

impl Setup {
    /// Takes the first GPU, unless the CPU is asked for. Only if no back end is named does a failure fall back on it.
    pub fn choose(asked: Option<Size>, cpu: bool, host: HostMemory) -> Result<Setup> {
        let gpu = match Backend::named(&std::env::var_os(Backend::VARIABLE).unwrap_or_default())? {
            _ if cpu => Err("--cpu was given".to_owned()),
            Some(Backend::Cpu) => Err(format!("{} names it", Backend::VARIABLE)),
            Some(_) => Ok(open_gpu().map_err(anyhow::Error::msg)?),
            None => open_gpu(),
        };
        let budget = match &gpu {
            Ok(gpu) => gpu_budget(asked, gpu.free_memory()?, gpu.info().total_memory)?,
            Err(_) => asked.map_or(CPU_BUDGET, |asked| asked.of(host.total())),
        };
        let (shown, least) = (Bytes(budget), Bytes(MIN_BUDGET));
        ensure!(budget >= MIN_BUDGET, "a budget of {shown} is below the minimum of {least}; raise --vram");
        let plate = Plate::for_budget(budget);
        check_host(plate, if gpu.is_ok() { 0 } else { budget }, host)?;
        let (device, reason): (Arc<dyn Device>, _) = match gpu {
            Ok(gpu) => (gpu, "the first visible GPU".to_owned()),
            Err(reason) => (Arc::new(CpuDevice::new(budget, CPU_GRANULARITY)?), reason),
        };
        // With the whole plate's worth of host memory, the budget is room for the tiles in the making.
        Ok(Setup { device, reason, config: Config::new(budget, plate.bytes()), plate })
    }
}

fn open_gpu() -> Result<Arc<dyn Device>, String> {
    let gpu =
        Backend::of_gpus().and_then(|backend| backend.open_gpu(0)).map_err(|error| error.to_string())?;
    gpu.load(&HEAT).map_err(|error| format!("{} cannot load the kernel: {error}", gpu.info().name))?;
    Ok(gpu)
}

fn gpu_budget(asked: Option<Size>, free: u64, total: u64) -> Result<u64> {
    let usable = Config::budget(None, free, total);
    let budget = asked.map_or(usable.clamp(MIN_BUDGET, GPU_BUDGET), |asked| asked.of(total));
    if budget > free {
        let way_out =
            if free > MIN_BUDGET { "lower --vram" } else { "free some of its memory, or use --cpu" };
        bail!("a budget of {} is more than the {} free on the GPU; {way_out}", Bytes(budget), Bytes(free));
    }
    Ok(budget)
}

/// `simulated_vram` is what the CPU back end takes from the host for its frames.
fn check_host(plate: Plate, simulated_vram: u64, host: HostMemory) -> Result<()> {
    let needed = plate.bytes().saturating_add(plate.tile_bytes()).saturating_add(simulated_vram);
    let spare = host.limit(None);
    if needed > spare {
        // A plate, a simulated budget and a tile or two come to less than this many budgets.
        let fits = (spare / (TIMES_BUDGET + 2)) >> 20;
        let way_out = match fits << 20 {
            MIN_BUDGET.. => format!("try --vram {fits}MiB"),
            _ => "free some memory".to_owned(),
        };
        bail!(
            "data of {TIMES_BUDGET} times the budget needs {} of host memory, and {} can be spared; {way_out}",
            Bytes(needed),
            Bytes(spare)
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_cpu(budget: &str, available: u64) -> Result<Setup> {
        let host =
            HostMemory { ram: 1 << 40, ram_available: available, cgroup_limit: None, cgroup_available: None };
        Setup::choose(Some(budget.parse()?), true, host)
    }

    #[test]
    fn a_refusal_for_host_memory_names_a_budget_that_fits() {
        let refusal = on_cpu("1G", 4 << 30).err().unwrap().to_string();
        assert!(on_cpu(refusal.rsplit(' ').next().unwrap(), 4 << 30).is_ok(), "{refusal}");
        assert!(on_cpu("16M", 100 << 20).err().unwrap().to_string().ends_with("free some memory"));
    }

    #[test]
    fn the_default_shrinks_on_a_full_gpu_and_an_explicit_budget_does_not() {
        assert_eq!(gpu_budget(None, 70 << 30, 80 << 30).unwrap(), GPU_BUDGET);
        assert_eq!(gpu_budget(None, 100 << 20, 80 << 30).unwrap(), 75 << 20);
        assert!(gpu_budget(None, 8 << 20, 80 << 30).unwrap_err().to_string().ends_with("--cpu"));
        assert!(gpu_budget(Some(Size::Percent(50.0)), 30 << 30, 80 << 30).is_err());
    }
}
