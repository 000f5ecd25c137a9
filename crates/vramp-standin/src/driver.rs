//! All the stand-in's state, behind one lock that no queued job takes and no waiter holds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use vramp_device::Addr;
use vramp_device::cpu::{CpuDevice, Mark};

use crate::abi::Handle;
use crate::status::{Result, Status, complain};
use crate::{alloc, capture, context, event, graph, kernel, machine, pool, stream, vmm};

/// The unit in which ordinary allocations take memory. It is a multiple of any system's page.
pub const UNIT: u64 = 64 << 10;
/// How long any wait lasts before it counts as a deadlock.
pub const PATIENCE: Duration = Duration::from_secs(30);

static DRIVER: OnceLock<Mutex<Driver>> = OnceLock::new();

/// The process that started the driver. It does not work in that one's children.
static STARTER: AtomicU32 = AtomicU32::new(0);

/// A device as one context has it.
pub struct Gpu {
    pub ordinal: usize,
    pub cpu: &'static CpuDevice,
    pub vram: &'static machine::Vram,
    pub context: context::Context,
    pub default_pool: Handle,
}

/// Every object names its owner by an index in `gpus`. The devices come first, with their primary
/// contexts, and then one entry for each context that the program created.
#[derive(Default)]
pub struct Driver {
    pub gpus: Vec<Gpu>,
    pub device_count: usize,
    /// Each context with another that it can address, and each device with a pool.
    pub context_peers: HashSet<(usize, usize)>,
    pub pool_peers: HashSet<(usize, Handle)>,
    pub blocks: BTreeMap<Addr, alloc::Block>,
    /// The start and length of each registered range of host memory.
    pub registered: BTreeMap<Addr, u64>,
    pub pools: HashMap<Handle, pool::Pool>,
    pub vmm: vmm::Tables,
    pub streams: HashMap<Handle, stream::Stream>,
    pub events: HashMap<Handle, event::Event>,
    /// By the stream that began each.
    pub captures: HashMap<Handle, capture::Capture>,
    pub graphs: graph::Tables,
    pub code: kernel::Tables,
}

pub fn init() -> Result {
    if DRIVER.get().is_some() {
        return lock().map(drop);
    }
    let devices = machine::visible()?;
    let cpu = CpuDevice::new(devices.iter().map(|vram| vram.total).sum(), UNIT)?;
    DRIVER.get_or_init(|| {
        let mut driver = Driver { device_count: devices.len(), ..Driver::default() };
        let cpu = &*Box::leak(Box::new(cpu));
        for (ordinal, vram) in devices.leak().iter().enumerate() {
            let default_pool = new_handle();
            driver.pools.insert(default_pool, pool::Pool::new(ordinal));
            driver.gpus.push(Gpu { ordinal, cpu, vram, context: context::Context::new(), default_pool });
        }
        STARTER.store(std::process::id(), Ordering::Relaxed);
        Mutex::new(driver)
    });
    Ok(())
}

pub fn lock() -> Result<MutexGuard<'static, Driver>> {
    let driver = DRIVER.get().filter(|_| STARTER.load(Ordering::Relaxed) == std::process::id());
    driver.map(Mutex::lock).ok_or(Status::NotInitialized)
}

/// A value that no other handle of any kind has had. Dereferencing it faults.
pub fn new_handle() -> Handle {
    static NEXT: AtomicUsize = AtomicUsize::new(0x7ead_0000_0000_0000);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

/// The error for a handle that was destroyed or never made, on which the real driver may crash.
pub fn stale(kind: &str, handle: Handle) -> Status {
    complain(Status::InvalidHandle, format_args!("{handle:#x} is not a live {kind}"))
}

/// Gives up the lock, and waits for work on one device.
pub fn wait(driver: MutexGuard<Driver>, device: usize, marks: impl IntoIterator<Item = Mark>) -> Result {
    let cpu = driver.gpus[device].cpu;
    drop(driver);
    if !marks.into_iter().all(|mark| mark.wait_for(PATIENCE)) {
        return Err(complain(Status::LaunchTimeout, format_args!("a stream is stuck after {PATIENCE:?}")));
    }
    crate::fault::check()?;
    Ok(cpu.check()?)
}

impl Driver {
    /// Checks a `CUdevice`.
    pub fn device(&self, ordinal: i32) -> Result<usize> {
        usize::try_from(ordinal).ok().filter(|&index| index < self.device_count).ok_or(Status::InvalidDevice)
    }

    pub fn gpu(&self, ordinal: i32) -> Result<&Gpu> {
        Ok(&self.gpus[self.device(ordinal)?])
    }

    /// Success if `reached`, which must have been read before this looks for a fault.
    pub fn readiness(&self, device: usize, reached: bool) -> Result {
        self.gpus[device].cpu.check()?;
        crate::fault::check()?;
        if reached { Ok(()) } else { Err(Status::NotReady) }
    }
}
