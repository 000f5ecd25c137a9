//! The memory of graphs' own allocations. The driver holds it from a launch or an upload until a
//! trim, and it counts against the budget meanwhile.

use parking_lot::Mutex;
use vramp_device::cuda::sys::{self, Status};

use crate::ledger::Charge;
use crate::process;

const ATTRIBUTE_RESERVED: u32 = 2;

vramp_device::driver_functions! {
    fn cuDeviceGetGraphMemAttribute(device: i32, attribute: u32, value: *mut u64);
}

/// Each charge, with its device and size.
static CHARGES: Mutex<Vec<(i32, u64, Charge)>> = Mutex::new(Vec::new());

/// Makes a call that can change what the driver holds for graphs, and then counts that.
pub fn counted(call: impl FnOnce() -> Status) -> Status {
    let (status, mut charges) = (call(), CHARGES.lock());
    for active in process::all() {
        let mut held = 0;
        // SAFETY: the call only writes its result.
        if unsafe { cuDeviceGetGraphMemAttribute(active.device, ATTRIBUTE_RESERVED, &mut held) }
            != sys::SUCCESS
        {
            continue;
        }
        let own = charges.iter().filter(|(device, ..)| *device == active.device);
        let more = held.checked_sub(own.map(|(_, bytes, _)| bytes).sum()).unwrap_or_else(|| {
            charges.retain(|(device, ..)| *device != active.device);
            held
        });
        if more > 0 {
            charges.push((active.device, more, Charge::new(active, more)));
        }
    }
    status
}
