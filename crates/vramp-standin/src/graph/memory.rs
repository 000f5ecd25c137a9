//! The allocations of graphs. Each has its address from the start, and takes memory at its first
//! launch. That memory stays with the driver after a free, until a trim.

use vramp_device::{Addr, Device, Frame, Tier};

use crate::abi::{Handle, Out};
use crate::context;
use crate::driver::{Driver, UNIT, lock};
use crate::status::{Result, Status, require};
use crate::work::Work;

const USED: u32 = 0;
const RESERVED: u32 = 2;

pub struct Allocation {
    device: usize,
    len: u64,
    frame: Option<Frame>,
    is_live: bool,
}

impl Driver {
    pub(super) fn allocate_for_graph(&mut self, len: u64) -> Result<Addr> {
        require(len > 0)?;
        let (device, len) = (self.current()?, len.next_multiple_of(UNIT));
        let start = self.gpus[device].cpu.reserve(len + UNIT, 0)?;
        self.graphs.allocations.insert(start, Allocation { device, len, frame: None, is_live: false });
        Ok(start)
    }

    /// Whether `at` is in an allocation of a graph.
    pub fn is_graph_memory(&self, at: Addr) -> bool {
        self.graphs.allocations.iter().any(|(&start, allocation)| at.wrapping_sub(start) < allocation.len)
    }

    /// Serves a stream-ordered allocation if its stream is capturing.
    pub fn allocate_in_capture(&mut self, stream: Handle, len: u64) -> Result<Option<Addr>> {
        if self.capture_of(stream)?.is_none() {
            return Ok(None);
        }
        let at = self.allocate_for_graph(len)?;
        self.submit(stream, Work::Memory { at, frees: false }).map(|()| Some(at))
    }

    /// Serves a stream-ordered free that concerns a graph, and says whether it did. A capture can
    /// free only what a graph allocated.
    pub fn free_for_graph(&mut self, stream: Handle, at: Addr) -> Result<bool> {
        let is_capturing = self.capture_of(stream)?.is_some();
        match self.graphs.allocations.get_mut(&at) {
            Some(_) if is_capturing => self.submit(stream, Work::Memory { at, frees: true }).map(|()| true),
            Some(allocation) => require(std::mem::take(&mut allocation.is_live)).map(|()| true),
            None => require(!is_capturing).map(|()| false),
        }
    }

    /// Carries out the allocations and frees of a launch.
    pub(super) fn back_allocations(&mut self, work: &Work) -> Result {
        match *work {
            Work::Graph(ref all) => all.iter().try_for_each(|work| self.back_allocations(work)),
            Work::Memory { at, frees } => {
                let allocation = self.graphs.allocations.get_mut(&at).expect("none is forgotten");
                require(allocation.is_live == frees)?;
                if allocation.frame.is_none() {
                    let cpu = self.gpus[allocation.device].cpu;
                    let frame = cpu.create_frame(Tier::Vram, allocation.len)?;
                    // SAFETY: the frame is new, and nothing is mapped in the reservation.
                    unsafe { cpu.map(at, &[frame], allocation.len) }?;
                    allocation.frame = Some(frame);
                }
                allocation.is_live = !frees;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

entry_points! {
    #[since(11040)]
    fn cuDeviceGetGraphMemAttribute(device: i32, which: u32, value: Out<u64>) {
        let driver = lock()?;
        let device = driver.device(device)?;
        let backed = driver.graphs.allocations.values().filter(|it| it.device == device && it.frame.is_some());
        if matches!(which, USED | RESERVED) { value.set(backed.map(|it| it.len).sum()) } else { Err(Status::NotSupported) }
    }

    #[since(11040)]
    fn cuDeviceGraphMemTrim(device: i32) {
        let driver = lock()?;
        let device = driver.device(device)?;
        context::drain(driver, device)?;
        let driver = &mut *lock()?;
        let cpu = driver.gpus[device].cpu;
        for (&start, idle) in driver.graphs.allocations.iter_mut().filter(|(_, it)| it.device == device && !it.is_live) {
            let Some(frame) = idle.frame.take() else { continue };
            // SAFETY: the allocation owns the mapping and the frame, and the device has drained.
            unsafe { cpu.unmap(start, idle.len).and_then(|()| cpu.destroy_frame(frame)) }?;
        }
        Ok(())
    }
}
