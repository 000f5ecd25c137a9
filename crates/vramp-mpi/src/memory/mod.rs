//! Which addresses are device memory, and the streams and host memory that move bytes to and from it.

mod lane;
mod pinned;
mod plain;

pub use lane::Lane;
pub use pinned::Pinned;
pub use plain::Plain;
use vramp_capi::devices::{Device, Kind};
use vramp_capi::seen;
use vramp_device::Addr;

use crate::Word;

/// The device that `address` is on. It is `None` for memory that the host can use, managed memory included.
#[inline]
pub fn device_of(address: Word) -> Option<&'static Device> {
    let address = address as Addr;
    seen::heap_at(address).or_else(|| seen::may_be_outside(address).then(|| seen::outside_at(address))?)
}

/// Changes when a reset takes a device's streams and pinned memory away.
pub fn generation(device: &Device) -> u64 {
    match &device.kind {
        Kind::Cuda { gpu, .. } => gpu.generation(),
        Kind::Hip { .. } | Kind::Cpu { .. } => 0,
    }
}

/// The state of `device` in `pools`, which starts afresh after a reset.
fn pool_of<'a, Pool: Default>(pools: &'a mut Vec<(u64, Pool)>, device: &Device) -> &'a mut Pool {
    let (number, now) = (device.number as usize, generation(device));
    pools.resize_with(pools.len().max(number + 1), Default::default);
    if pools[number].0 != now {
        pools[number] = (now, Pool::default());
    }
    &mut pools[number].1
}
