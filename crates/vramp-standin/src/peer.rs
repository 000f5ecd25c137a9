//! Which device may address the memory of which. All share the host's address space here, so the
//! rules are checked when work is queued.

use vramp_device::{Addr, Tier};

use crate::abi::{Access, Handle, In, Location, Out};
use crate::driver::{Driver, lock};
use crate::status::{Result, Status, complain, require};

fn can_access(device: usize, peer: usize) -> bool {
    device != peer && std::env::var_os("STANDIN_NO_PEERS").is_none()
}

impl Driver {
    /// Fails unless `device` may be given access to memory of `owner`.
    pub fn require_peers(&self, device: usize, owner: usize) -> Result {
        if device == owner || can_access(device, owner) { Ok(()) } else { Err(Status::InvalidDevice) }
    }

    /// Whether a kernel of `context` may touch `at`, if that is the driver's memory. A copy may also
    /// touch all that belongs to a context.
    fn has_access(&self, context: usize, at: Addr, is_copy: bool) -> bool {
        let device = self.gpus[context].ordinal;
        if let Some((_, mapping)) = self.vmm.mapping(at) {
            return mapping.users == 0 || mapping.users & (1 << device) != 0;
        }
        let block = self.blocks.range(..=at).next_back().filter(|(start, block)| at - *start < block.len);
        block.is_none_or(|(_, block)| {
            let is_opened = match block.pool {
                Some(pool) => self.pool_peers.contains(&(device, pool)),
                None => is_copy || self.context_peers.contains(&(context, block.device)),
            };
            is_opened || block.tier == Tier::Host || self.gpus[block.device].ordinal == device
        })
    }

    /// Checks the start of an operand of a copy, which the driver looks at from `context`.
    pub fn require_access(&self, context: usize, at: Addr) -> Result {
        require(self.has_access(context, at, true))
    }

    /// Checks the aligned words of a kernel's parameters, as if it followed every pointer in them.
    pub fn require_kernel_access(&self, params: &[u8]) -> Result {
        let context = self.current()?;
        let mut words = params.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
        words.find(|&at| !self.has_access(context, at, false)).map_or(Ok(()), |at| {
            Err(complain(Status::LaunchFailed, format_args!("a kernel has no peer access to {at:#x}")))
        })
    }
}

entry_points! {
    #[since(4000)]
    fn cuDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) {
        let driver = lock()?;
        can.set(can_access(driver.device(device)?, driver.device(peer)?).into())
    }

    #[since(4000)]
    fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) {
        let mut driver = lock()?;
        let (context, peer) = (driver.current()?, driver.device_of(peer)?);
        require(flags == 0)?;
        if !can_access(driver.gpus[context].ordinal, driver.gpus[peer].ordinal) {
            return Err(Status::PeerAccessUnsupported);
        }
        if driver.context_peers.insert((context, peer)) { Ok(()) } else { Err(Status::PeerAccessAlreadyEnabled) }
    }

    #[since(11020)]
    fn cuMemPoolSetAccess(pool: Handle, list: In<Access>, count: usize) {
        let mut driver = lock()?;
        let owner = driver.pools.get(&pool).ok_or(Status::InvalidValue)?.device;
        list.to_vec(count)?.into_iter().try_for_each(|Access { location, flags }| {
            require(location.kind == Location::DEVICE)?;
            let device = driver.device(location.id)?;
            driver.require_peers(device, owner)?;
            match flags {
                0 => driver.pool_peers.remove(&(device, pool)),
                _ => driver.pool_peers.insert((device, pool)),
            };
            Ok(())
        })
    }
}
