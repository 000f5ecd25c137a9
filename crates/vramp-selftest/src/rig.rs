//! A runtime on the bench's device, and arrays that have a copy on the host to be compared with.

use std::sync::Arc;

use anyhow::{Result, ensure};
use vramp_device::{Addr, Stream};
use vramp_runtime::{Config, Operation, Runtime, Stats, Use};

use crate::bench::{Bench, add_on_host, noise};

/// The budget that most cases use, in the bench's units.
pub const BUDGET: u64 = 16;

pub struct Array {
    pub start: Addr,
    /// What it will hold once the work queued so far has run.
    pub bytes: Vec<u8>,
}

impl Array {
    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

pub struct Rig<'a> {
    pub runtime: Arc<Runtime>,
    bench: &'a Bench,
}

impl<'a> Rig<'a> {
    /// Limits are in units.
    pub fn new(bench: &'a Bench, vram: u64, host: u64) -> Result<Self> {
        Rig::with(bench, Config::new(vram * bench.unit, host * bench.unit))
    }

    pub fn with(bench: &'a Bench, config: Config) -> Result<Self> {
        Ok(Rig { runtime: Arc::new(Runtime::new(bench.device.clone(), config)?), bench })
    }

    pub fn allocate(&self, len: u64) -> vramp_runtime::Result<Addr> {
        // SAFETY: there is no queue.
        unsafe { self.runtime.allocate(len.into(), None) }
    }

    pub fn free(&self, array: Array) -> Result<()> {
        // SAFETY: the stream is valid, and no later work can name the array.
        Ok(unsafe { self.runtime.free(array.start, Some(self.bench.stream.into())) }?)
    }

    fn submit(&self, stream: Stream, starts: &[Addr], work: impl FnOnce() -> Result<()>) -> Result<()> {
        let uses: Vec<_> = starts.iter().copied().map(Use::Buffer).collect();
        // SAFETY: the stream is the bench's, and not capturing.
        unsafe { self.runtime.submit(stream.into(), Operation::named("selftest"), &uses, work) }?
    }

    pub fn array(&self, seed: u64, len: u64) -> Result<Array> {
        let (start, bytes) = (self.allocate(len)?, noise(seed, len));
        self.submit(self.bench.stream, &[start], || self.bench.write(start, &bytes))?;
        Ok(Array { start, bytes })
    }

    /// Arrays of `units` in all. Their size fits no page, so most share pages with their neighbours.
    pub fn arrays(&self, units: u64) -> Result<Vec<Array>> {
        (0..units * 2 / 5).map(|seed| self.array(seed, self.bench.unit * 5 / 2 + 8)).collect()
    }

    /// Adds an array to one of the same size.
    pub fn add(&self, to: &mut Array, from: &Array, stream: Stream) -> Result<()> {
        add_on_host(&mut to.bytes, &from.bytes);
        self.submit(stream, &[to.start, from.start], || {
            self.bench.add(to.start, from.start, to.len(), stream)
        })
    }

    /// Adds to each array the one before it. The two halves go on a stream each, side by side.
    pub fn sweep(&self, arrays: &mut [Array]) -> Result<()> {
        let half = arrays.len() / 2;
        for index in 1..half {
            for (first, stream) in [(0, self.bench.stream), (half, self.bench.other)] {
                let [from, to] = arrays.get_disjoint_mut([first + index - 1, first + index])?;
                self.add(to, from, stream)?;
            }
        }
        self.bench.drain()
    }

    pub fn check<'b>(&self, arrays: impl IntoIterator<Item = &'b Array>) -> Result<()> {
        arrays.into_iter().enumerate().try_for_each(|(index, Array { start, bytes })| {
            self.submit(self.bench.stream, &[*start], || {
                self.bench.expect(format_args!("array {index}"), *start, bytes)
            })
        })
    }

    /// Its figures, which must be within its limits.
    pub fn finish(self) -> Result<Stats> {
        self.bench.drain()?;
        let stats = self.runtime.stats();
        for (tier, peak, limit) in [
            ("VRAM", stats.peak_held_bytes, stats.budget_bytes),
            ("host memory", stats.peak_host_bytes, stats.host_limit_bytes),
            ("disk", stats.peak_disk_bytes, stats.disk_limit_bytes),
        ] {
            ensure!(peak <= limit, "it held {peak} bytes of {tier}, over its limit of {limit}");
        }
        Ok(stats)
    }
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        // The heap is unmapped next, and a fault would hide the case's own error.
        _ = self.bench.drain();
    }
}
