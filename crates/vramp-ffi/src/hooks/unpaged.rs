//! Allocations that stay with the driver and are only counted: managed memory, arrays, and what comes
//! from pools that the heap does not serve.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_device::cuda::{Placement, placement};

use super::context::{current_context, current_device};
use crate::abi::{Array2d, Array3d};
use crate::hook::{Call, hooks};
use crate::ledger::{self, Charge};
use crate::process::{self, Active};

/// The flags of arrays whose depth counts layers or faces, and of those that come without memory.
const LAYERED_OR_CUBE: u32 = 0x01 | 0x04;
const SPARSE_OR_DEFERRED: u32 = 0x40 | 0x80;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Address(Addr),
    Array(Handle),
}

/// Each allocation's charge, and the context that it ends with, or 0.
static LIVE: Mutex<BTreeMap<Key, (Charge, Handle)>> = Mutex::new(BTreeMap::new());

fn current_runtime() -> Option<&'static Active> {
    current_device().and_then(ledger::runtime_on)
}

fn keep_with_context(key: Key, charge: Charge) {
    let context = current_context();
    LIVE.lock().insert(key, (charge, context));
}

/// The record goes first, since another thread may be given the same address or handle at once.
fn release(call: &Call<impl Fn() -> Status>, key: Key) -> Status {
    let record = if process::all().is_empty() { None } else { LIVE.lock().remove_entry(&key) };
    let status = call.forward();
    if status != sys::SUCCESS && record.is_some() {
        LIVE.lock().extend(record);
    }
    status
}

/// Forwards the free of an address outside every heap.
pub fn free(call: &Call<impl Fn() -> Status>, address: Addr) -> Status {
    release(call, Key::Address(address))
}

/// Forgets what the driver frees along with a context.
pub fn forget_context(context: Handle) {
    if context != 0 && !process::all().is_empty() {
        LIVE.lock().retain(|_, (_, owner)| *owner != context);
    }
}

/// Forwards an allocation from a pool that no heap serves.
///
/// # Safety
/// `out` must be where the call writes its address.
pub unsafe fn allocate_from_pool(call: &Call<impl Fn() -> Status>, out: *mut Addr, bytes: u64) -> Status {
    let status = ledger::with_room_for(current_runtime(), bytes, || call.forward());
    if status != sys::SUCCESS {
        return status;
    }
    // SAFETY: the call has written it.
    let address = unsafe { *out };
    vramp_capi::seen::note_outside(address, bytes);
    let charge = match placement(address) {
        Placement::Managed => current_runtime().map(|active| Charge::managed(active, bytes)),
        Placement::Device(device) => {
            ledger::runtime_on(device as i32).map(|active| Charge::new(active, bytes))
        }
        _ => None,
    };
    if let Some(charge) = charge {
        LIVE.lock().insert(Key::Address(address), (charge, 0));
    }
    status
}

impl Array3d {
    /// The bytes of its elements in all `levels`. The driver's padding is not known, and a compressed
    /// or video format counts as one byte a channel.
    fn bytes(&self, levels: u32) -> u64 {
        let channel = match self.format {
            _ if self.flags & SPARSE_OR_DEFERRED != 0 => 0,
            0x03 | 0x0a | 0x20 => 4,
            0x02 | 0x09 | 0x10 | 0xc3..=0xc5 | 0xc9..=0xcb => 2,
            _ => 1,
        };
        let level = |level: u32| {
            let [width, height, depth] = self.extent;
            let depth = if self.flags & LAYERED_OR_CUBE == 0 { depth >> level } else { depth };
            let sides = [width >> level, height >> level, depth].map(|side| side.max(1));
            sides.into_iter().fold(channel * u64::from(self.channels), u64::saturating_mul)
        };
        let most = self.extent.into_iter().fold(1, u64::max).ilog2() + 1;
        (0..levels.clamp(1, most)).map(level).fold(0, u64::saturating_add)
    }
}

/// # Safety
/// `out` must be where the call writes its handle.
unsafe fn create_array(call: &Call<impl Fn() -> Status>, out: *mut Handle, bytes: Option<u64>) -> Status {
    let Some((bytes, active)) = bytes.zip(current_runtime()) else { return call.forward() };
    let status = ledger::with_room_for(Some(active), bytes, || call.forward());
    if status == sys::SUCCESS {
        // SAFETY: the call has written it.
        keep_with_context(Key::Array(unsafe { *out }), Charge::new(active, bytes));
    }
    status
}

hooks! { |call, real|
    "cuMemAllocManaged" 6000 fn cuMemAllocManaged(out: *mut Addr, bytes: u64, flags: u32) {
        let Some(active) = current_runtime() else { return call.forward() };
        let status = ledger::with_room_for(Some(active), bytes, || call.forward());
        if status == sys::SUCCESS {
            keep_with_context(Key::Address(*out), Charge::managed(active, bytes));
        }
        status
    }
    "cuArrayCreate" 3020 fn cuArrayCreate_v2(out: *mut Handle, shape: *const Array2d) {
        let deepen = |&Array2d { extent: [width, height], format, channels }| {
            Array3d { extent: [width, height, 0], format, channels, flags: 0 }
        };
        create_array(&call, out, shape.as_ref().map(|shape| deepen(shape).bytes(1)))
    }
    "cuArray3DCreate" 3020 fn cuArray3DCreate_v2(out: *mut Handle, shape: *const Array3d) {
        create_array(&call, out, shape.as_ref().map(|shape| shape.bytes(1)))
    }
    "cuMipmappedArrayCreate" 5000 fn cuMipmappedArrayCreate(out: *mut Handle, shape: *const Array3d, levels: u32) {
        create_array(&call, out, shape.as_ref().map(|shape| shape.bytes(levels)))
    }
    "cuArrayDestroy" 2000 fn cuArrayDestroy(array: Handle) {
        release(&call, Key::Array(array))
    }
    "cuMipmappedArrayDestroy" 5000 fn cuMipmappedArrayDestroy(array: Handle) {
        release(&call, Key::Array(array))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_counts_its_elements_in_every_level() {
        let floats = |extent, flags| Array3d { extent, format: 0x20, channels: 2, flags };
        assert_eq!(floats([8, 0, 0], 0).bytes(1), 8 * 8);
        assert_eq!(floats([4, 4, 4], 0).bytes(100), 8 * (64 + 8 + 1));
        assert_eq!(floats([4, 4, 6], 0x04).bytes(2), 8 * 6 * (16 + 4));
        assert_eq!(floats([4, 4, 4], 0x40).bytes(1), 0);
        assert_eq!(floats([u64::MAX; 3], 0).bytes(u32::MAX), u64::MAX);
    }
}
