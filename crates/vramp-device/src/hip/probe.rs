//! What `open` finds out by trying. ROCm's virtual memory has had faults that give wrong bytes and no error,
//! so the few rules that paging rests on are put to the device, and one that breaks any is refused.

use super::{HipDevice, check, sys, text};
use crate::{Addr, Device, Error, Frame, Result, Stream, Tier, hash};

/// Some faults show only now and then.
const REMAPS: u64 = 8;
/// How much of a frame each trial writes and reads, at either end.
const SAMPLE_BYTES: u64 = 4096;
const CELLS: usize = (SAMPLE_BYTES / hash::CELL) as usize;
const KEY: [u64; 2] = [0x5eed, 0xfeed];

/// Room for three mappings, and what is needed to look at them.
struct Trial<'a> {
    device: &'a HipDevice,
    unit: u64,
    start: Option<Addr>,
    stream: Option<Stream>,
    sum: Option<Addr>,
    frames: Vec<Frame>,
}

fn pattern(seed: u64) -> Vec<[u64; 2]> {
    (0..CELLS as u64).map(|cell| [seed, !cell]).collect()
}

impl<'a> Trial<'a> {
    fn new(device: &'a HipDevice) -> Result<Self> {
        let unit = device.info.granularity;
        let mut trial = Trial { device, unit, start: None, stream: None, sum: None, frames: Vec::new() };
        trial.start = Some(device.reserve(3 * unit, unit)?);
        trial.stream = Some(device.create_stream()?);
        trial.sum = Some(device.create_mailbox(hash::CELL)?);
        Ok(trial)
    }

    fn at(&self, slot: u64) -> Addr {
        self.start.expect("`new` made it") + slot * self.unit
    }

    fn frame(&mut self, tier: Tier) -> Result<Frame> {
        self.device.create_frame(tier, self.unit).inspect(|&frame| self.frames.push(frame))
    }

    /// Puts `frame` in the place of whatever is mapped at `slot`.
    fn map(&self, slot: u64, frame: Frame) -> Result<()> {
        // SAFETY: the range and the frame are the trial's own, and its work has finished.
        unsafe {
            if super::memory::is_mapped(self.at(slot)) {
                self.device.unmap(self.at(slot), self.unit)?;
            }
            self.device.map(self.at(slot), &[frame], self.unit)
        }
    }

    fn ends(&self, slot: u64) -> [Addr; 2] {
        [self.at(slot), self.at(slot + 1) - SAMPLE_BYTES]
    }

    fn write(&self, slot: u64, seed: u64) -> Result<()> {
        let bytes: Vec<u8> = pattern(seed).iter().flatten().flat_map(|word| word.to_ne_bytes()).collect();
        let stream = self.stream.expect("`new` made it");
        // SAFETY: the slot is mapped.
        self.ends(slot).into_iter().try_for_each(|at| unsafe { self.device.upload(at, &bytes, stream) })
    }

    /// Whether a kernel and a copy, which translate addresses separately, both find the pattern.
    fn finds(&self, slot: u64, seed: u64) -> Result<bool> {
        let (stream, sum) = self.stream.zip(self.sum).expect("`new` made them");
        let (wanted, mut cells) = (pattern(seed), vec![[0_u64; 2]; CELLS]);
        for at in self.ends(slot) {
            // SAFETY: the slot is mapped, the mailbox holds the one block's sum, and the download waits for both.
            let hashed = unsafe {
                (sum as *mut [u64; 2]).write_volatile([0; 2]);
                self.device.launch(&hash::KERNEL, 1, &[at, 0, CELLS as u64, KEY[0], KEY[1], sum], stream)?;
                let bytes = std::slice::from_raw_parts_mut(cells.as_mut_ptr().cast(), SAMPLE_BYTES as usize);
                self.device.download(bytes, at, stream)?;
                (sum as *const [u64; 2]).read_volatile()
            };
            if cells != wanted || hashed != hash::of_cells(&wanted, 0, KEY) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fills two frames through aliases, and maps them at a third address in turn, as the pager does.
    /// It gives the rule that the device broke, if any.
    fn broken_rule(&mut self, second_tier: Tier) -> Result<Option<&'static str>> {
        let frames = [self.frame(Tier::Vram)?, self.frame(second_tier)?];
        for slot in 0..2 {
            self.map(slot, frames[slot as usize])?;
            self.write(slot, slot)?;
            if !self.finds(slot, slot)? {
                return Ok(Some("a new mapping does not keep what is written to it"));
            }
        }
        let mut seeds = [0, 1];
        for round in 0..REMAPS {
            let which = (round % 2) as usize;
            self.map(2, frames[which])?;
            if !self.finds(2, seeds[which])? {
                return Ok(Some(match round {
                    0 => "two mappings of one frame show different bytes",
                    _ => "an address that is mapped anew does not show its new frame",
                }));
            }
            seeds[which] = 2 + round;
            self.write(2, seeds[which])?;
            if !(self.finds(0, seeds[0])? && self.finds(1, seeds[1])?) {
                return Ok(Some("a write through one mapping of a frame does not reach the other"));
            }
        }
        Ok(None)
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        let device = self.device;
        // SAFETY: all of these are the trial's own, and go once its work has finished.
        unsafe {
            self.stream.inspect(|&stream| _ = device.synchronize(stream).and(device.destroy_stream(stream)));
            if let Some(start) = self.start {
                (0..3).for_each(|slot| _ = device.unmap(self.at(slot), self.unit));
                _ = device.unreserve(start, 3 * self.unit);
            }
            self.frames.iter().for_each(|&frame| _ = device.destroy_frame(frame));
            self.sum.inspect(|&sum| _ = device.destroy_mailbox(sum, hash::CELL));
        }
    }
}

impl HipDevice {
    /// Settles its granularity and its kind of host frame. The device must be current.
    pub(super) fn probe(&mut self) -> Result<()> {
        self.load(&hash::KERNEL)?;
        let name = self.info.name.clone();
        let refuse = |cause: &dyn std::fmt::Display| {
            Error::Unavailable(format!(
                "virtual memory, which vramp needs, does not work on {name}: {cause}; try a newer ROCm and amdgpu driver"
            ))
        };
        let explain = |error| if matches!(error, Error::Driver { .. }) { refuse(&error) } else { error };
        self.info.granularity = self.granularity(Tier::Vram).map_err(explain)?;
        if let Some(rule) = Trial::new(self).and_then(|mut it| it.broken_rule(Tier::Vram)).map_err(explain)? {
            return Err(refuse(&rule));
        }
        self.host_node = Some(self.nearest_node());
        if self.host_frames_work() != Ok(true) {
            self.host_node = None;
        }
        Ok(())
    }

    fn granularity(&self, tier: Tier) -> Result<u64> {
        let properties = self.properties(self.location(tier).unwrap_or_default());
        // SAFETY: the call reads the properties and writes its result.
        let bytes: u64 =
            unsafe { call!(hipMemGetAllocationGranularity(out, &properties, sys::GRANULARITY_RECOMMENDED)) }?;
        Ok(bytes.max(self.info.granularity).next_power_of_two())
    }

    fn host_frames_work(&self) -> Result<bool> {
        if self.granularity(Tier::Host)? > self.info.granularity {
            return Ok(false);
        }
        let mut trial = Trial::new(self)?;
        // SAFETY: the trial leaves the host frame mapped at its second slot.
        Ok(trial.broken_rule(Tier::Host)?.is_none()
            && unsafe { self.open_to_host(trial.at(1), trial.unit) }.is_ok())
    }

    fn nearest_node(&self) -> i32 {
        let mut id = [0_u8; 32];
        // SAFETY: the buffer keeps a final NUL.
        _ = unsafe { call!(hipDeviceGetPCIBusId(id.as_mut_ptr().cast(), 31, self.ordinal)) };
        let node =
            std::fs::read_to_string(format!("/sys/bus/pci/devices/{}/numa_node", text(&id).to_lowercase()));
        node.ok().and_then(|node| node.trim().parse().ok()).unwrap_or(0).max(0)
    }
}
