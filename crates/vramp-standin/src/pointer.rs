//! What the driver knows about an address. Of mapped memory it sees only the mapping and the
//! reservation, not the buffers that an allocator has put there.

use vramp_device::{Addr, Tier};

use crate::abi::{Handle, In, Out, memory_type};
use crate::driver::{Driver, lock};
use crate::status::{Result, Status, require};

/// What an operand of a copy is.
#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Device,
    Pinned,
    /// Not the driver's memory.
    Pageable,
}

/// All zeros for an address that the driver does not know.
#[derive(Default)]
struct Facts {
    context: Handle,
    memory_type: u32,
    device_pointer: Addr,
    host_pointer: Addr,
    id: u64,
    device: usize,
    pool: Handle,
    /// The start and length of the allocation, or of the reservation.
    range: (Addr, u64),
    /// The start and length of the allocation, or of the mapping.
    mapping: (Addr, u64),
}

impl Driver {
    fn facts(&self, at: Addr) -> Option<Facts> {
        let placed = |tier, device, id| {
            let (memory_type, host_pointer) =
                if tier == Tier::Host { (memory_type::HOST, at) } else { (memory_type::DEVICE, 0) };
            Facts { memory_type, device_pointer: at, host_pointer, id, device, ..Facts::default() }
        };
        if let Some((start, mapping)) = self.vmm.mapping(at) {
            let frame = &mapping.physical;
            let (range, mapping) = (self.vmm.reservation(at)?, (start, frame.len));
            return Some(Facts { range, mapping, ..placed(frame.tier, frame.device, frame.id) });
        }
        if let Some(range) = self.registration(at) {
            return Some(Facts { range, mapping: range, ..placed(Tier::Host, 0, range.0) });
        }
        let (&start, block) = self.blocks.range(..=at).next_back()?;
        (at - start < block.len).then(|| Facts {
            context: if block.pool.is_some() { 0 } else { self.gpus[block.device].context.handle },
            pool: block.pool.unwrap_or(0),
            range: (start, block.len),
            mapping: (start, block.len),
            ..placed(block.tier, self.gpus[block.device].ordinal, block.id)
        })
    }

    /// Classifies a range. It must not leave its allocation, nor cross addresses that would fault.
    pub fn space(&self, start: Addr, len: u64) -> Result<Space> {
        let end = start.checked_add(len).filter(|_| start != 0).ok_or(Status::InvalidValue)?;
        if self.is_graph_memory(start) {
            return Ok(Space::Device);
        }
        if self.vmm.reservation(start).is_some() {
            let mut at = start;
            while at < end {
                let (base, mapping) = self.vmm.mapping(at).ok_or(Status::InvalidValue)?;
                require(mapping.users != 0)?;
                at = base + mapping.physical.len;
            }
            return Ok(Space::Device);
        }
        let Some(facts) = self.facts(start) else { return Ok(Space::Pageable) };
        require(end <= facts.range.0 + facts.range.1)?;
        Ok(if facts.memory_type == memory_type::HOST { Space::Pinned } else { Space::Device })
    }

    /// Fails unless the device can reach the whole range.
    pub fn require_reachable(&self, start: Addr, len: u64) -> Result {
        self.require_access(self.current()?, start)?;
        require(self.space(start, len)? != Space::Pageable)
    }
}

/// Writes one `CUpointer_attribute` in its own width.
fn report(facts: &Facts, which: u32, value: Out<u64>) -> Result {
    let narrow = value.cast::<u32>();
    match which {
        1 => value.set(facts.context as u64),
        2 => narrow.set(facts.memory_type),
        3 => value.set(facts.device_pointer),
        4 => value.set(facts.host_pointer),
        7 => value.set(facts.id),
        8 => narrow.set(0), // managed
        9 => narrow.set(facts.device as u32),
        11 => value.set(facts.range.0),
        12 => value.set(facts.range.1),
        13 => narrow.set((facts.memory_type != 0).into()), // mapped
        17 => value.set(facts.pool as u64),
        18 => value.set(facts.mapping.1),
        19 => value.set(facts.mapping.0),
        _ => Err(Status::NotSupported),
    }
}

entry_points! {
    #[since(4000)]
    fn cuPointerGetAttribute(value: Out<u64>, which: u32, at: Addr) {
        report(&lock()?.facts(at).ok_or(Status::InvalidValue)?, which, value)
    }

    #[since(7000)]
    fn cuPointerGetAttributes(count: u32, which: In<u32>, values: In<Out<u64>>, at: Addr) {
        let facts = lock()?.facts(at).unwrap_or_default();
        (0..count as usize).try_for_each(|index| report(&facts, which.at(index)?, values.at(index)?))
    }

    #[since(3020)]
    fn cuMemGetAddressRange_v2(start: Out<Addr>, len: Out<u64>, at: Addr) {
        let driver = lock()?;
        driver.current()?;
        let facts = driver.facts(at).ok_or(Status::NotFound)?;
        start.set_if_wanted(facts.mapping.0);
        len.set_if_wanted(facts.mapping.1);
        Ok(())
    }
}
