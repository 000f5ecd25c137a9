//! Lets a test play the others that want memory: another process, the driver itself, and a system
//! that will pin no more. Each takes memory of the first device.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use vramp_device::Tier;

use crate::abi::{Out, Text};
use crate::driver::lock;
use crate::machine::Charge;
use crate::status::Result;

static NEIGHBOUR: Mutex<Option<Charge>> = Mutex::new(None);
/// The start of a call's name, and the bytes that the next such call takes for good.
static NEED: Mutex<Option<(String, u64)>> = Mutex::new(None);
static HAS_NEED: AtomicBool = AtomicBool::new(false);
/// The bytes that `cuMemCreate` may still pin.
pub static PINNABLE: AtomicU64 = AtomicU64::new(u64::MAX);

/// Comes before each call, which fails if it needs more memory than is free.
pub fn meet_need(call: &str) -> Result {
    if HAS_NEED.load(SeqCst) {
        let mut need = NEED.lock();
        if let Some((_, bytes)) = need.as_ref().filter(|(name, _)| call.starts_with(name)) {
            std::mem::forget(lock()?.gpus[0].vram.charge(Tier::Vram, *bytes)?);
            *need = None;
        }
    }
    Ok(())
}

entry_points! {
    // Another process gives back what it has, and takes all but `free` bytes.
    #[since(2000)]
    fn standinLeaveFree(free: u64) {
        let (driver, mut neighbour) = (lock()?, NEIGHBOUR.lock());
        let vram = driver.gpus[0].vram;
        *neighbour = None;
        *neighbour = Some(vram.charge(Tier::Vram, vram.free().saturating_sub(free))?);
        Ok(())
    }

    // What is in use on the card, whatever `cuMemGetInfo` is made to say.
    #[since(2000)]
    fn standinUsedMemory(used: Out<u64>) {
        let vram = lock()?.gpus[0].vram;
        used.set(vram.total - vram.free())
    }

    #[since(2000)]
    fn standinNeedMemory(call: Text, bytes: u64) {
        *NEED.lock() = Some((call.get()?.to_owned(), bytes));
        HAS_NEED.store(true, SeqCst);
        Ok(())
    }

    #[since(2000)]
    fn standinLimitPinning(bytes: u64) {
        PINNABLE.store(bytes, SeqCst);
        Ok(())
    }
}
