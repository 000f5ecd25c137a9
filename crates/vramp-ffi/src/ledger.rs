//! Accounts for the memory that the driver holds for the program, and makes room for more of it.

use vramp_device::cuda::sys::{self, Status};
use vramp_plan::size::Bytes;

use crate::hooks::context::{current_device, devices};
use crate::process::{self, Active};
use crate::report;

/// The runtime of `device`, started if need be. That comes before the memory is taken, since the
/// default budget is what the card has free.
pub fn runtime_on(device: i32) -> Option<&'static Active> {
    devices().contains(&device).then(|| process::runtime_for(device).ok())??
}

/// Memory that counts until this is dropped. Making one may wait for pages to be written out.
pub struct Charge {
    active: &'static Active,
    bytes: u64,
    is_managed: bool,
}

impl Charge {
    /// Counts `bytes` of VRAM against a runtime's budget.
    pub fn new(active: &'static Active, bytes: u64) -> Charge {
        let (total, budget) = (active.runtime.charge(bytes), active.runtime.config().vram);
        if total > budget / 2 && process::settings().is_ok_and(|(settings, _)| settings.vram.is_some()) {
            report::notice(&format!(
                "memory that cannot be paged (from cuMemCreate, arrays, graphs or special pools) has reached {}; \
                 vramp keeps half of its {} to page in, so together they can pass --vram",
                Bytes(total),
                Bytes(budget)
            ));
        }
        Charge { active, bytes, is_managed: false }
    }

    /// Counts managed memory, which takes nothing from the budget.
    pub fn managed(active: &'static Active, bytes: u64) -> Charge {
        active.runtime.count_managed(bytes, 0);
        Charge { active, bytes, is_managed: true }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        match self.is_managed {
            true => self.active.runtime.count_managed(0, self.bytes),
            false => self.active.runtime.refund(self.bytes),
        }
    }
}

/// Makes a driver call that is safe to repeat. While it runs out of memory, the current device's
/// runtime gives frames back.
#[inline]
pub fn with_room(call: impl Fn() -> Status) -> Status {
    match call() {
        sys::OUT_OF_MEMORY => repeat(current_device().and_then(process::on_device), 0, &call),
        status => status,
    }
}

/// Does the same for a call that takes `bytes` on a runtime's device.
pub fn with_room_for(active: Option<&Active>, bytes: u64, call: impl Fn() -> Status) -> Status {
    match call() {
        sys::OUT_OF_MEMORY => repeat(active, bytes, &call),
        status => status,
    }
}

#[cold]
fn repeat(active: Option<&Active>, bytes: u64, call: &dyn Fn() -> Status) -> Status {
    let mut status = sys::OUT_OF_MEMORY;
    if let Some(active) = active {
        active.runtime.make_room(bytes, || {
            status = call();
            status != sys::OUT_OF_MEMORY
        });
    }
    status
}
