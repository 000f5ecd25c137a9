//! Device memory that ranks on one machine share: this rank's slots, and those of others that it has opened.
//!
//! A peer may keep slots open at any time, so they last as long as the process, and count against its budget.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use vramp_capi::devices::Device;
use vramp_device::{Addr, Key};

use crate::memory::generation;

/// With two, one is filled while a peer reads the other.
pub const SHARED_SLOTS: u64 = 2;
/// Each chunk costs a wait for the device, which is long where ranks share a card.
const LARGEST_SLOT: u64 = 64 << 20;
const SMALLEST_SLOT: u64 = 1 << 20;
const BUDGET_PER_SLOT: u64 = 16;

/// Slots that other processes can open.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    pub start: Addr,
    pub slot_bytes: u64,
    pub key: Key,
}

/// A device's number, and how often it has been reset, which ends all that it shared or opened.
type Era = (u32, u64);

fn era(device: &Device) -> Era {
    (device.number, generation(device))
}

/// Where other ranks' slots are in this process, if they could be opened.
type Opened = FxHashMap<(Era, Key), Option<Addr>>;

static IDLE: Mutex<Vec<(Era, Slots)>> = Mutex::new(Vec::new());
static OPENED: LazyLock<Mutex<Opened>> = LazyLock::new(Mutex::default);

/// Slots for one call, unless the device has no room for them or cannot share.
pub fn take(device: &Device) -> Option<Slots> {
    let mut idle = IDLE.lock();
    if let Some(index) = idle.iter().position(|&(of, _)| of == era(device)) {
        return Some(idle.remove(index).1);
    }
    drop(idle);
    let share = device.runtime.stats().budget_bytes / BUDGET_PER_SLOT;
    let slot_bytes = 1 << share.clamp(SMALLEST_SLOT, LARGEST_SLOT).ilog2();
    device.runtime.charge(SHARED_SLOTS * slot_bytes);
    let made = device.backend.create_shared(SHARED_SLOTS * slot_bytes);
    let (start, key) = made.inspect_err(|_| device.runtime.refund(SHARED_SLOTS * slot_bytes)).ok()?;
    Some(Slots { start, slot_bytes, key })
}

pub fn give_back(device: &Device, slots: Slots) {
    IDLE.lock().push((era(device), slots));
}

/// Where another process's slots are for `device`, if it can reach them.
pub fn open(device: &Device, key: Key, slot_bytes: u64) -> Option<Addr> {
    let open = || device.backend.open_shared(&key, SHARED_SLOTS * slot_bytes).ok();
    *OPENED.lock().entry((era(device), key)).or_insert_with(open)
}
