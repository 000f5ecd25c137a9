//! Devices, their budgets and their figures.

use std::ffi::c_int;

use crate::{Error, Result, Stats, Stream, c, check, copied, get};

/// A GPU, or the CPU back end's device. It starts at its first use.
///
/// ```
/// # vramp::configure("backend", "cpu")?;
/// vramp::configure("vram", "64MiB")?;
/// let device = vramp::Device::new(0)?;
/// device.set_budget(32 << 20)?;
/// assert_eq!(device.budget()?, 32 << 20);
/// assert!(vramp::Device::new(vramp::Device::count()?).is_err());
/// # Ok::<(), vramp::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub(crate) number: c_int,
}

impl Device {
    /// The number of devices. With no GPU, and another back end than `cpu`, it is an error.
    pub fn count() -> Result<u32> {
        // SAFETY: the call only writes its result.
        unsafe { get(|count| c::vramp_device_count(count)) }.map(|count| count as u32)
    }

    /// The device with this number, from 0.
    pub fn new(number: u32) -> Result<Device> {
        let beyond =
            |_| Error::invalid(format!("there is no device {number}; count them with Device::count"));
        let device = Device { number: number.try_into().map_err(beyond)? };
        device.ordinal().map(|_| device)
    }

    /// Its number.
    pub fn number(self) -> u32 {
        self.number as u32
    }

    /// The driver's number for its GPU, if it is on one.
    pub fn ordinal(self) -> Result<Option<u32>> {
        // SAFETY: the call only writes its result.
        unsafe { get(|ordinal| c::vramp_device_ordinal(self.number, ordinal)) }.map(|at| at.try_into().ok())
    }

    /// The most VRAM that vramp may hold on it.
    pub fn budget(self) -> Result<u64> {
        // SAFETY: the call only writes its result.
        unsafe { get(|bytes| c::vramp_get_budget(self.number, bytes)) }
    }

    /// Changes the budget, to no more than it started with. Lowering it pages buffers out.
    pub fn set_budget(self, bytes: u64) -> Result<()> {
        // SAFETY: the call takes plain numbers.
        check(unsafe { c::vramp_set_budget(self.number, bytes) })
    }

    /// Gives unused VRAM back to the driver, until at most `keep` bytes are held or none is unused.
    pub fn trim(self, keep: u64) -> Result<()> {
        // SAFETY: the call takes plain numbers.
        check(unsafe { c::vramp_trim(self.number, keep) })
    }

    /// Keeps `bytes` of VRAM however long they are unused. Unused VRAM above that goes back at each
    /// [`Stream::synchronize`], and when idle.
    pub fn set_release_threshold(self, bytes: u64) -> Result<()> {
        // SAFETY: the call takes plain numbers.
        check(unsafe { c::vramp_set_release_threshold(self.number, bytes) })
    }

    /// Its figures.
    pub fn stats(self) -> Result<Stats> {
        stats_of(self.number)
    }

    /// Those figures and more, as JSON.
    pub fn stats_json(self) -> Result<String> {
        json_of(self.number)
    }

    /// CUDA's legacy default stream.
    pub fn default_stream(self) -> Stream {
        // SAFETY: that stream is always valid.
        unsafe { Stream::from_raw(self, std::ptr::null_mut()) }
    }

    /// Makes a stream that is ordered against no other.
    pub fn create_stream(self) -> Result<Stream> {
        Stream::create(self)
    }
}

pub(crate) fn stats_of(device: c_int) -> Result<Stats> {
    // SAFETY: the call fills as many bytes as it is told.
    unsafe { get(|stats: *mut Stats| c::vramp_get_stats(device, stats.cast(), size_of::<Stats>())) }
}

pub(crate) fn json_of(device: c_int) -> Result<String> {
    // SAFETY: the call gives a C string that lasts until this thread asks again.
    unsafe { get(|json| c::vramp_get_stats_json(device, json)).map(|json| copied(json)) }
}
