//! Times copies between a frame of host memory and a frame of VRAM, as the pager makes them, and
//! copies within VRAM.

use std::time::{Duration, Instant};

use serde::Serialize;
use vramp_device::{Addr, Device, Frame, Result, Stream, Tier};

/// The best of this many counts. The first ones wake the link from power saving.
const ROUNDS: usize = 5;
/// The bytes that are compared after a round trip.
const SAMPLE_BYTES: u64 = 1 << 20;

/// What a link can do.
#[derive(Serialize)]
pub struct Link {
    /// The size of each frame.
    pub probe_bytes: u64,
    pub in_bytes_per_second: f64,
    pub out_bytes_per_second: f64,
    /// Both directions at once, added up.
    pub both_bytes_per_second: f64,
    /// Whether a sample came back from host memory as it went.
    pub intact: bool,
}

/// A speed in the decimal unit that links are sold by.
pub fn speed(bytes_per_second: f64) -> String {
    format!("{:.1} GB/s", bytes_per_second / 1e9)
}

/// Measures with two frames of `len` bytes, a multiple of the device's granularity.
pub fn measure(device: &dyn Device, len: u64) -> Result<Link> {
    let frames = (Mapped::new(device, Tier::Vram, len)?, Mapped::new(device, Tier::Host, len)?);
    // Declared after the frames, so that their work ends before the frames go.
    let lanes = [Lane::new(device)?, Lane::new(device)?];
    let (vram, host, half) = (frames.0.start, frames.1.start, len / 2);

    let rate = |copies: &[(Addr, Addr)], each: u64| -> Result<f64> {
        let mut best = Duration::MAX;
        for _ in 0..ROUNDS {
            let start = Instant::now();
            for (&(to, from), lane) in copies.iter().zip(&lanes) {
                // SAFETY: each copy has parts of the two frames to itself, and they outlive the lanes.
                unsafe { device.copy(to, from, each, lane.stream) }?;
            }
            lanes.iter().try_for_each(Lane::finish)?;
            best = best.min(start.elapsed());
        }
        Ok((each * copies.len() as u64) as f64 / best.as_secs_f64())
    };

    let sent: Vec<u8> = (0..SAMPLE_BYTES.min(len)).map(|index| (index % 251) as u8).collect();
    let mut returned = vec![0; sent.len()];
    // SAFETY: the sample fits in the frame, and the lane is valid.
    let upload = |bytes: &[u8]| unsafe { device.upload(vram, bytes, lanes[0].stream) };
    upload(&sent)?;
    let out_bytes_per_second = rate(&[(host, vram)], len)?;
    upload(&returned)?;
    let in_bytes_per_second = rate(&[(vram, host)], len)?;
    // SAFETY: the sample fits in the frame, and the lane is valid.
    unsafe { device.download(&mut returned, vram, lanes[0].stream) }?;
    Ok(Link {
        probe_bytes: len,
        in_bytes_per_second,
        out_bytes_per_second,
        both_bytes_per_second: rate(&[(vram, host), (host + half, vram + half)], half)?,
        intact: returned == sent,
    })
}

/// The bytes a second that are read and written, added up, in copies between two frames of VRAM.
pub fn memory_speed(device: &dyn Device, len: u64) -> Result<f64> {
    /// The copies in each round. Many in a row hide the cost of starting and of waiting.
    const COPIES: [u64; 6] = [1, 1, 8, 8, 8, 8];
    /// A round this long hides it too, unless it is the first, which wakes the device.
    const LONG_ENOUGH: Duration = Duration::from_millis(50);
    let (from, to) = (Mapped::new(device, Tier::Vram, len)?, Mapped::new(device, Tier::Vram, len)?);
    // Declared after the frames, so that its work ends before the frames go.
    let lane = Lane::new(device)?;
    let mut best: f64 = 0.0;
    for (round, copies) in COPIES.into_iter().enumerate() {
        let start = Instant::now();
        for _ in 0..copies {
            // SAFETY: the frames are apart and `len` bytes long, and they outlive the lane.
            unsafe { device.copy(to.start, from.start, len, lane.stream) }?;
        }
        lane.finish()?;
        let time = start.elapsed();
        best = best.max((2 * copies * len) as f64 / time.as_secs_f64());
        if round > 0 && time > LONG_ENOUGH {
            break;
        }
    }
    Ok(best)
}

/// A frame, mapped at addresses of its own until it is dropped.
pub struct Mapped<'a> {
    device: &'a dyn Device,
    start: Addr,
    len: u64,
    frame: Option<Frame>,
    is_mapped: bool,
    /// Unless it is a host frame that has an address already.
    is_reserved: bool,
}

impl<'a> Mapped<'a> {
    pub fn new(device: &'a dyn Device, tier: Tier, len: u64) -> Result<Self> {
        if tier == Tier::Host && !device.maps_host_frames() {
            let frame = device.create_frame(tier, len)?;
            return Ok(Mapped {
                device,
                start: frame.0,
                len,
                frame: Some(frame),
                is_mapped: false,
                is_reserved: false,
            });
        }
        let start = device.reserve(len, device.info().granularity)?;
        let mut mapped = Mapped { device, start, len, frame: None, is_mapped: false, is_reserved: true };
        let frame = *mapped.frame.insert(device.create_frame(tier, len)?);
        // SAFETY: the range and the frame are new, and of the same size.
        unsafe { device.map(start, &[frame], len) }?;
        mapped.is_mapped = true;
        Ok(mapped)
    }
}

impl Drop for Mapped<'_> {
    fn drop(&mut self) {
        // SAFETY: all three are this value's own, and lanes are dropped first.
        unsafe {
            _ = self.is_mapped.then(|| self.device.unmap(self.start, self.len));
            _ = self.frame.map(|frame| self.device.destroy_frame(frame));
            _ = self.is_reserved.then(|| self.device.unreserve(self.start, self.len));
        }
    }
}

/// A stream whose work has finished once it is dropped.
struct Lane<'a> {
    device: &'a dyn Device,
    stream: Stream,
}

impl<'a> Lane<'a> {
    fn new(device: &'a dyn Device) -> Result<Self> {
        Ok(Lane { device, stream: device.create_stream()? })
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: the stream is this value's own.
        unsafe { self.device.synchronize(self.stream) }
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        _ = self.finish();
        // SAFETY: the stream is this value's own.
        _ = unsafe { self.device.destroy_stream(self.stream) };
    }
}
