//! All the stand-in's state, behind one lock that no queued job takes and no waiter holds.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use vramp_device::Addr;
use vramp_device::cpu::{CpuDevice, Mark};

use crate::abi::Handle;
use crate::status::{Result, Status, complain};
use crate::{alloc, capture, context, event, graph, kernel, pool, stream, vmm};

/// The unit in which ordinary allocations take memory. It is a multiple of any system's page.
pub const UNIT: u64 = 64 << 10;
/// How long any wait lasts before it counts as a deadlock.
pub const PATIENCE: Duration = Duration::from_secs(30);

static DRIVER: OnceLock<Mutex<Driver>> = OnceLock::new();

/// A device, and what it has exactly one of.
pub struct Gpu {
    pub cpu: &'static CpuDevice,
    pub primary: context::Primary,
    pub default_pool: Handle,
}

/// Every object belongs to a device, which it names by its index in `gpus`.
#[derive(Default)]
pub struct Driver {
    pub gpus: Vec<Gpu>,
    pub blocks: BTreeMap<Addr, alloc::Block>,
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
        return Ok(());
    }
    let vram = std::env::var("STANDIN_VRAM_BYTES").map_or(Ok(1 << 30), |text| text.parse());
    let vram =
        vram.map_err(|why| complain(Status::InvalidValue, format_args!("STANDIN_VRAM_BYTES: {why}")))?;
    let cpu = CpuDevice::new(vram, UNIT)?;
    DRIVER.get_or_init(|| {
        let (mut driver, default_pool) = (Driver::default(), new_handle());
        driver.pools.insert(default_pool, pool::Pool::new(0));
        driver.gpus.push(Gpu {
            cpu: Box::leak(Box::new(cpu)),
            primary: context::Primary::new(),
            default_pool,
        });
        Mutex::new(driver)
    });
    Ok(())
}

pub fn lock() -> Result<MutexGuard<'static, Driver>> {
    DRIVER.get().map(Mutex::lock).ok_or(Status::NotInitialized)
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
    Ok(cpu.check()?)
}

impl Driver {
    /// Checks a `CUdevice`.
    pub fn device(&self, ordinal: i32) -> Result<usize> {
        usize::try_from(ordinal).ok().filter(|&index| index < self.gpus.len()).ok_or(Status::InvalidDevice)
    }

    pub fn gpu(&self, ordinal: i32) -> Result<&Gpu> {
        Ok(&self.gpus[self.device(ordinal)?])
    }

    /// Success if `reached`, which must have been read before this looks for a fault.
    pub fn readiness(&self, device: usize, reached: bool) -> Result {
        self.gpus[device].cpu.check()?;
        if reached { Ok(()) } else { Err(Status::NotReady) }
    }
}
