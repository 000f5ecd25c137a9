//! Measures the bandwidth of a GPU's memory.

use anyhow::{Result, anyhow, ensure};
use vramp_device::Backend;
use vramp_plan::size::Bytes;

use crate::doctor::link;

/// How much each copy moves, if there is room.
const PROBE_BYTES: u64 = 1 << 30;
/// With less, the copy would time the GPU's cache.
const LEAST_PROBE_BYTES: u64 = 256 << 20;

/// The bytes a second that a GPU reads and writes in a copy within its memory, and its name.
pub fn measure(index: u32) -> Result<(f64, String)> {
    let attempt = || -> Result<_> {
        let device = Backend::of_gpus()?.open_gpu(index)?;
        let (free, unit) = (device.free_memory()?, device.info().granularity);
        let len = PROBE_BYTES.min(free / 3) / unit * unit;
        ensure!(len >= LEAST_PROBE_BYTES, "only {} is free", Bytes(free));
        Ok((link::memory_speed(&*device, len)?, device.info().name.clone()))
    };
    attempt().map_err(|error| {
        let cause = error.to_string();
        let cause = cause.split("; ").next().unwrap_or(&cause);
        anyhow!("cannot measure the bandwidth of GPU {index} ({cause}); give it, as in --bandwidth 4.2TB/s")
    })
}
