//! The bandwidth of a GPU's memory: as the user gives it, or measured.

use anyhow::{Result, anyhow, bail, ensure};
use vramp_device::Backend;
use vramp_plan::size::Bytes;

use crate::doctor::link;

/// How much each copy moves, if there is room.
const PROBE_BYTES: u64 = 1 << 30;
/// With less, the copy would time the GPU's cache.
const LEAST_PROBE_BYTES: u64 = 256 << 20;

/// Reads bytes a second. Units are decimal, as on data sheets, unless they have an `i`.
pub fn parse(text: &str) -> Result<f64> {
    const FORMS: &str = "write it like 4.2TB/s or 900GB/s";
    let typed = text.trim();
    let number = typed.trim_end_matches(|c: char| c.is_alphabetic() || c == '/');
    let unit = &typed[number.len()..];
    ensure!(!["Gb", "Tb"].iter().any(|bits| unit.starts_with(bits)), "{text:?} counts bits; {FORMS}");
    let scale = match unit.to_lowercase().trim_end_matches("/s").trim_end_matches("ps") {
        "b" => 1.0,
        "m" | "mb" => 1e6,
        "g" | "gb" => 1e9,
        "t" | "tb" => 1e12,
        "gib" => 1024f64.powi(3),
        "tib" => 1024f64.powi(4),
        _ => bail!("{text:?} lacks a unit of speed; {FORMS}"),
    };
    match number.trim_end().parse().map(|number: f64| number * scale) {
        Ok(speed @ 1e6..=1e15) => Ok(speed),
        _ => bail!("{text:?} is not a speed from 1MB/s to 1000TB/s; {FORMS}"),
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speeds_read_as_data_sheets_give_them() {
        for text in ["4.5TB/s", "4500 GB/s", "4.5t", "4500gb/s", "4.5e12B/s", " 4500GBps "] {
            assert_eq!(parse(text).unwrap(), 4.5e12, "{text}");
        }
        assert_eq!(parse("1GiB/s").unwrap(), 1073741824.0);
        for text in ["", "900", "0GB/s", "-1TB/s", "4,2TB/s", "900Gb/s", "nanTB/s", "1e9TB/s", "5 km/s"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
