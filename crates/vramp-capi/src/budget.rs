//! A device's budget, what it gives back, and its statistics.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};

use crate::abi::{VRAMP_ALL_DEVICES, fill, out};
use crate::error::c_string;
use crate::figures::Figures;
use crate::{Error, RawStats, Result, devices};

thread_local!(static JSON: RefCell<CString> = RefCell::default());

fn figures(device: c_int) -> Result<Figures> {
    Ok(match device {
        VRAMP_ALL_DEVICES => Figures::of(&devices::started()?),
        _ => Figures { total: devices::get(device)?.runtime.stats(), devices: Vec::new() },
    })
}

exports! {
    /// Gives a device's budget.
    fn vramp_get_budget(device: c_int, bytes: *mut u64) {
        out(bytes, "bytes")?.write(devices::get(device)?.runtime.stats().budget_bytes);
    }

    /// Changes a device's budget.
    fn vramp_set_budget(device: c_int, bytes: u64) {
        devices::get(device)?.runtime.set_budget(bytes)?;
    }

    /// Gives unused VRAM back now.
    fn vramp_trim(device: c_int, keep: u64) {
        devices::get(device)?.runtime.trim(keep);
    }

    /// Has unused VRAM above a level go back by itself.
    fn vramp_set_release_threshold(device: c_int, bytes: u64) {
        devices::get(device)?.runtime.set_release_threshold(bytes);
    }

    /// Fills as much of the statistics as the caller knows of.
    fn vramp_get_stats(device: c_int, stats: *mut RawStats, size: usize) {
        fill(stats, size, "vramp_stats", || Ok(figures(device)?.total.into()))?;
    }

    /// Gives all statistics as JSON.
    fn vramp_get_stats_json(device: c_int, json: *mut *const c_char) {
        let (json, text) = (out(json, "json")?, c_string(figures(device)?.json()));
        let kept = JSON.try_with(|kept| {
            kept.replace(text);
            kept.borrow().as_ptr()
        });
        json.write(kept.map_err(|_| Error::state("this thread is ending; ask on another"))?);
    }
}
