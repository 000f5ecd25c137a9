//! The devices that the process sees, and how much of each one's memory is taken.

use std::sync::atomic::{AtomicU64, Ordering};

use vramp_device::Tier;

use crate::status::{Result, Status, complain};

/// One device's memory. All devices draw on one back end, since they share one address space.
pub struct Vram {
    pub total: u64,
    taken: AtomicU64,
}

/// Memory that counts as taken until this is dropped.
pub struct Charge(&'static Vram, u64);

impl Vram {
    pub fn free(&self) -> u64 {
        self.total - self.taken.load(Ordering::SeqCst)
    }

    /// The driver's lock must be held.
    pub fn charge(&'static self, tier: Tier, len: u64) -> Result<Charge> {
        let len = if tier == Tier::Vram { len } else { 0 };
        if len > self.free() {
            return Err(Status::OutOfMemory);
        }
        self.taken.fetch_add(len, Ordering::SeqCst);
        Ok(Charge(self, len))
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(self.1, Ordering::SeqCst);
    }
}

/// The visible devices, in order. As with the driver, the first bad entry ends `CUDA_VISIBLE_DEVICES`.
pub fn visible() -> Result<Vec<Vram>> {
    let sizes = std::env::var("STANDIN_VRAM_BYTES")
        .map_or(Ok(vec![1 << 30]), |list| list.split(',').map(str::parse).collect());
    let mut sizes: Vec<u64> =
        sizes.map_err(|why| complain(Status::InvalidValue, format_args!("STANDIN_VRAM_BYTES: {why}")))?;
    if let Ok(list) = std::env::var("CUDA_VISIBLE_DEVICES") {
        sizes = list.split(',').map_while(|entry| sizes.get(entry.parse::<usize>().ok()?).copied()).collect();
    }
    if sizes.is_empty() {
        return Err(Status::NoDevice);
    }
    Ok(sizes.into_iter().map(|total| Vram { total, taken: AtomicU64::new(0) }).collect())
}
