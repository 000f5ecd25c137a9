//! Virtual memory management. A mapping faults until access to it is granted, and a released frame
//! lives on until its last mapping goes.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use vramp_device::cpu::CpuDevice;
use vramp_device::{Addr, Device, Frame, Tier};

use crate::abi::{Access, Handle, In, Location, MemoryProps, Out};
use crate::crowd::PINNABLE;
use crate::driver::{Driver, lock, new_handle};
use crate::machine::Charge;
use crate::status::{Result, Status, require};

/// A GPU's, unless `STANDIN_GRANULARITY_BYTES` asks for smaller pages, which make long tests quick.
static GRANULARITY: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| {
    let asked = std::env::var("STANDIN_GRANULARITY_BYTES");
    asked.map_or(2 << 20, |text| text.parse().expect("STANDIN_GRANULARITY_BYTES is a number"))
});
const NO_ACCESS: u32 = 0;
const READ_WRITE: u32 = 3;
const AS_DESCRIPTOR: u32 = 1;

/// A frame, shared by its handle and its mappings.
pub struct Physical {
    pub id: u64,
    pub device: usize,
    pub tier: Tier,
    pub len: u64,
    cpu: &'static CpuDevice,
    frame: Frame,
    is_exportable: bool,
    _charge: Charge,
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: each mapping holds a reference until it is unmapped.
        unsafe { self.cpu.destroy_frame(self.frame) }.expect("the frame is mapped nowhere");
        if self.tier == Tier::Host {
            _ = PINNABLE.fetch_update(SeqCst, SeqCst, |left| left.checked_add(self.len));
        }
    }
}

pub struct Mapping {
    pub physical: Arc<Physical>,
    /// A bit for each device with access. Only a mapping with any exists in the back end.
    pub users: u64,
}

impl Mapping {
    fn set_access(&mut self, start: Addr, devices: u64, accessible: bool) -> Result {
        let users = if accessible { self.users | devices } else { self.users & !devices };
        let Physical { cpu, frame, len, .. } = *self.physical;
        match (self.users != 0, users != 0) {
            // SAFETY: `cuMemMap` checked that the range is reserved and free.
            (false, true) => unsafe { cpu.map(start, &[frame], len) }?,
            // SAFETY: the arm above mapped exactly this range.
            (true, false) => unsafe { cpu.unmap(start, len) }?,
            _ => {}
        }
        self.users = users;
        Ok(())
    }
}

#[derive(Default)]
pub struct Tables {
    reservations: BTreeMap<Addr, u64>,
    /// Each with the number of releases that it is due.
    handles: HashMap<Handle, (Arc<Physical>, u32)>,
    mappings: BTreeMap<Addr, Mapping>,
}

impl Tables {
    /// The start and length of the reservation that holds `at`.
    pub fn reservation(&self, at: Addr) -> Option<(Addr, u64)> {
        let (&start, &len) = self.reservations.range(..=at).next_back()?;
        (at - start < len).then_some((start, len))
    }

    /// The mapping that holds `at`, and its start.
    pub fn mapping(&self, at: Addr) -> Option<(Addr, &Mapping)> {
        let (&start, mapping) = self.mappings.range(..=at).next_back()?;
        (at - start < mapping.physical.len).then_some((start, mapping))
    }

    fn is_vacant(&self, start: Addr, len: u64) -> bool {
        self.mapping(start).is_none() && self.mappings.range(start..start + len).next().is_none()
    }

    /// The starts of the whole, adjacent mappings that make up a range.
    fn run(&self, start: Addr, len: u64) -> Result<Vec<Addr>> {
        let (mut starts, mut at) = (Vec::new(), start);
        while at - start < len {
            starts.push(at);
            at += self.mappings.get(&at).ok_or(Status::InvalidValue)?.physical.len;
        }
        require(len > 0 && at - start == len)?;
        Ok(starts)
    }

    /// Sets the access of a run, and gives the starts of its mappings.
    fn set_access(&mut self, start: Addr, len: u64, devices: u64, accessible: bool) -> Result<Vec<Addr>> {
        let run = self.run(start, len)?;
        for (&at, mapping) in self.mappings.range_mut(start..start + len) {
            mapping.set_access(at, devices, accessible)?;
        }
        Ok(run)
    }
}

impl Driver {
    fn placement(&self, props: MemoryProps) -> Result<(usize, Tier)> {
        match (props.kind, props.location) {
            (MemoryProps::PINNED, Location { kind: Location::DEVICE, id }) => {
                Ok((self.device(id)?, Tier::Vram))
            }
            (MemoryProps::PINNED, Location { kind: Location::HOST_NUMA, id: 0 }) => Ok((0, Tier::Host)),
            _ => Err(Status::InvalidValue),
        }
    }
}

entry_points! {
    #[since(10020)]
    fn cuMemGetAllocationGranularity(granularity: Out<u64>, props: In<MemoryProps>, option: u32) {
        lock()?.placement(props.get()?)?;
        require(option <= 1)?;
        granularity.set(*GRANULARITY)
    }

    #[since(10020)]
    fn cuMemAddressReserve(start: Out<Addr>, len: u64, align: u64, _hint: Addr, flags: u64) {
        let mut driver = lock()?;
        require(flags == 0 && len.is_multiple_of(*GRANULARITY) && (align == 0 || align.is_power_of_two()))?;
        let reserved = driver.gpus[0].cpu.reserve(len, align.max(*GRANULARITY))?;
        driver.vmm.reservations.insert(reserved, len);
        start.set(reserved)
    }

    #[since(10020)]
    fn cuMemAddressFree(start: Addr, len: u64) {
        let mut driver = lock()?;
        require(driver.vmm.reservation(start) == Some((start, len)) && driver.vmm.is_vacant(start, len))?;
        driver.vmm.reservations.remove(&start);
        // SAFETY: it is a whole reservation without mappings.
        Ok(unsafe { driver.gpus[0].cpu.unreserve(start, len) }?)
    }

    #[since(10020)]
    fn cuMemCreate(handle: Out<Handle>, len: u64, props: In<MemoryProps>, flags: u64) {
        let mut driver = lock()?;
        let (device, tier) = driver.placement(props.get()?)?;
        require(flags == 0 && len.is_multiple_of(*GRANULARITY))?;
        if tier == Tier::Host {
            PINNABLE.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(len)).or(Err(Status::OutOfMemory))?;
        }
        let is_exportable = props.get()?.handle_types == AS_DESCRIPTOR;
        let (cpu, id) = (driver.gpus[device].cpu, new_handle());
        let _charge = driver.gpus[device].vram.charge(tier, len)?;
        let physical = Physical { id: id as u64, device, tier, len, cpu, frame: cpu.create_frame(tier, len)?, is_exportable, _charge };
        handle.set(id)?;
        driver.vmm.handles.insert(id, (Arc::new(physical), 1));
        Ok(())
    }

    #[since(10020)]
    fn cuMemRelease(handle: Handle) {
        let handles = &mut lock()?.vmm.handles;
        let (physical, releases) = handles.remove(&handle).ok_or(Status::InvalidValue)?;
        handles.extend((releases > 1).then(|| (handle, (physical, releases - 1))));
        Ok(())
    }

    #[since(11000)]
    fn cuMemRetainAllocationHandle(handle: Out<Handle>, at: Addr) {
        let vmm = &mut lock()?.vmm;
        let physical = vmm.mapping(at).ok_or(Status::InvalidValue)?.1.physical.clone();
        handle.set(physical.id as Handle)?;
        vmm.handles.entry(physical.id as Handle).or_insert((physical, 0)).1 += 1;
        Ok(())
    }

    #[since(10020)]
    fn cuMemExportToShareableHandle(file: Out<i32>, handle: Handle, kind: u32, flags: u64) {
        let driver = lock()?;
        let (physical, _) = driver.vmm.handles.get(&handle).ok_or(Status::InvalidValue)?;
        require(physical.is_exportable && kind == AS_DESCRIPTOR && flags == 0 && !file.is_null())?;
        // SAFETY: the frame lives as long as its handle.
        file.set(unsafe { physical.cpu.export_frame(physical.frame) }?.into_raw_fd())
    }

    #[since(10020)]
    fn cuMemImportFromShareableHandle(handle: Out<Handle>, file: usize, kind: u32) {
        let mut driver = lock()?;
        let file = i32::try_from(file).or(Err(Status::InvalidValue))?;
        require(kind == AS_DESCRIPTOR && !handle.is_null())?;
        let (cpu, id) = (driver.gpus[0].cpu, new_handle());
        // SAFETY: the caller vouches for the descriptor, which is not negative.
        let (frame, len) = cpu.import_frame(unsafe { BorrowedFd::borrow_raw(file) })?;
        let _charge = driver.gpus[0].vram.charge(Tier::Vram, 0)?;
        let physical = Physical { id: id as u64, device: 0, tier: Tier::Vram, len, cpu, frame, is_exportable: false, _charge };
        driver.vmm.handles.insert(id, (Arc::new(physical), 1));
        handle.set(id)
    }

    #[since(10020)]
    fn cuMemMap(start: Addr, len: u64, offset: u64, handle: Handle, flags: u64) {
        let vmm = &mut lock()?.vmm;
        let physical = vmm.handles.get(&handle).ok_or(Status::InvalidValue)?.0.clone();
        if offset != 0 || len < physical.len {
            return Err(Status::NotSupported);
        }
        let (base, reserved) = vmm.reservation(start).ok_or(Status::InvalidValue)?;
        require(flags == 0 && len == physical.len && start.is_multiple_of(*GRANULARITY))?;
        require(start + len <= base + reserved && vmm.is_vacant(start, len))?;
        vmm.mappings.insert(start, Mapping { physical, users: 0 });
        Ok(())
    }

    #[since(10020)]
    fn cuMemSetAccess(start: Addr, len: u64, access: In<Access>, count: usize) {
        let mut driver = lock()?;
        require(count > 0)?;
        driver.vmm.run(start, len)?;
        for Access { location, flags } in access.to_vec(count)? {
            // The host and the device share one address space here, so only the device's access counts.
            if location.kind == Location::HOST_NUMA {
                let mut mappings = driver.vmm.mappings.range(start..start + len);
                require(mappings.all(|(_, mapping)| mapping.physical.tier == Tier::Host))?;
                continue;
            }
            require(location.kind == Location::DEVICE)?;
            let device = driver.device(location.id)?;
            let frames = driver.vmm.mappings.range(start..start + len).map(|(_, mapping)| &mapping.physical);
            frames.filter(|frame| frame.tier == Tier::Vram).try_for_each(|frame| driver.require_peers(device, frame.device))?;
            if flags != NO_ACCESS && flags != READ_WRITE {
                return Err(Status::NotSupported);
            }
            driver.vmm.set_access(start, len, 1 << device, flags == READ_WRITE)?;
        }
        Ok(())
    }

    #[since(10020)]
    fn cuMemUnmap(start: Addr, len: u64) {
        let vmm = &mut lock()?.vmm;
        for at in vmm.set_access(start, len, u64::MAX, false)? {
            vmm.mappings.remove(&at);
        }
        Ok(())
    }
}
