//! What a case works with: the device, two streams, and memory that is given back after it.

use std::cell::RefCell;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use vramp_device::graphs::Graphs;
use vramp_device::reduce::{self, Op, Type};
use vramp_device::{Addr, Device, Event, Frame, Stream, Tier, hash};

/// The reason to skip a case.
#[derive(Debug)]
pub struct Lacks(pub String);

impl fmt::Display for Lacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Lacks {}

/// Skips the case if a call that a back end need not have says that it does not.
pub fn optional<T>(result: vramp_device::Result<T>) -> Result<T> {
    use vramp_device::Error::{Driver, Unavailable};
    /// CUDA's code, and HIP's.
    const NOT_SUPPORTED: i32 = 801;
    result.map_err(|error| match error {
        Unavailable(_) | Driver { code: NOT_SUPPORTED, .. } => Lacks(error.to_string()).into(),
        _ => error.into(),
    })
}

pub fn noise(seed: u64, len: u64) -> Vec<u8> {
    let mut bytes = vec![0; len as usize];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// What [`add`] makes of `to`.
pub fn add_on_host(to: &mut [u8], from: &[u8]) {
    for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        *to = u64::from_ne_bytes(*to).wrapping_add(u64::from_ne_bytes(*from)).to_ne_bytes();
    }
}

/// Queues a kernel that adds the words at `from` to those at `to`.
///
/// # Safety
/// The stream must be valid, and both must be mapped while the kernel runs.
pub unsafe fn add(
    device: &dyn Device,
    [to, from]: [Addr; 2],
    len: u64,
    stream: Stream,
) -> vramp_device::Result<()> {
    // SAFETY: as the caller promises.
    unsafe { reduce::launch(device, (Op::Sum, Type::U64), [to, from, to], len, stream) }
}

/// Fails with the first difference. `what` names the bytes.
pub fn same(what: impl fmt::Display, got: &[u8], wanted: &[u8]) -> Result<()> {
    if got == wanted {
        return Ok(());
    }
    match got.iter().zip(wanted).position(|(got, wanted)| got != wanted) {
        Some(at) => bail!("{what}: byte {at} of {} is {:#04x}, not {:#04x}", got.len(), got[at], wanted[at]),
        None => bail!("{what}: there are {} bytes, not {}", got.len(), wanted.len()),
    }
}

#[derive(Default)]
struct Taken {
    reservations: Vec<(Addr, u64)>,
    frames: Vec<Frame>,
    /// Each is a unit long.
    mappings: Vec<Addr>,
    mailboxes: Vec<(Addr, u64)>,
    events: Vec<Event>,
}

/// All that it gives out is valid until the case has ended. Its methods take only such handles and
/// addresses: the suite is their one caller, and runs in a process that may crash.
pub struct Bench {
    pub device: Arc<dyn Device>,
    /// The size of each frame.
    pub unit: u64,
    pub stream: Stream,
    pub other: Stream,
    /// For files.
    pub folder: PathBuf,
    taken: RefCell<Taken>,
}

impl Bench {
    pub fn new(device: Arc<dyn Device>, folder: PathBuf) -> Result<Bench> {
        let (stream, other) = (device.create_work_stream()?, device.create_stream()?);
        let unit = device.info().granularity.max(2 << 20);
        Ok(Bench { device, unit, stream, other, folder, taken: RefCell::default() })
    }

    pub fn graphs(&self) -> Result<&dyn Graphs> {
        let lacks = || Lacks(format!("the {} back end has no graphs", self.device.info().backend));
        let graphs = self.device.graphs().ok_or_else(lacks)?;
        // Loading is not work that can be captured.
        self.device.load(reduce::kernel(Type::U64))?;
        Ok(graphs)
    }

    pub fn need_host_mappings(&self) -> Result<()> {
        ensure!(
            self.device.maps_host_frames(),
            Lacks("the driver cannot map host memory in place of VRAM".into())
        );
        Ok(())
    }

    pub fn reserve(&self, units: u64) -> Result<Addr> {
        let start = self.device.reserve(units * self.unit, self.unit)?;
        self.taken.borrow_mut().reservations.push((start, units * self.unit));
        Ok(start)
    }

    pub fn frame(&self, tier: Tier) -> Result<Frame> {
        Ok(self
            .device
            .create_frame(tier, self.unit)
            .inspect(|&it| self.taken.borrow_mut().frames.push(it))?)
    }

    pub fn map(&self, start: Addr, frames: &[Frame]) -> Result<()> {
        // SAFETY: the range and the frames are the bench's.
        unsafe { self.device.map(start, frames, self.unit) }?;
        self.taken.borrow_mut().mappings.extend((0..frames.len() as u64).map(|at| start + at * self.unit));
        Ok(())
    }

    /// Waits for the streams first.
    pub fn unmap(&self, start: Addr, units: u64) -> Result<()> {
        self.drain()?;
        // SAFETY: the mappings are the bench's, and no work is left.
        unsafe { self.device.unmap(start, units * self.unit) }?;
        self.taken.borrow_mut().mappings.retain(|at| !(start..start + units * self.unit).contains(at));
        Ok(())
    }

    /// A new address for a frame.
    pub fn alias(&self, frame: Frame) -> Result<Addr> {
        let start = self.reserve(1)?;
        self.map(start, &[frame]).map(|()| start)
    }

    /// A unit of VRAM, and the noise that it holds.
    pub fn filled(&self, seed: u64) -> Result<(Addr, Vec<u8>)> {
        let (start, bytes) = (self.alias(self.frame(Tier::Vram)?)?, noise(seed, self.unit));
        self.write(start, &bytes).map(|()| (start, bytes))
    }

    pub fn mailbox(&self, len: u64) -> Result<Addr> {
        Ok(self
            .device
            .create_mailbox(len)
            .inspect(|&it| self.taken.borrow_mut().mailboxes.push((it, len)))?)
    }

    pub fn event(&self) -> Result<Event> {
        // SAFETY: the stream is valid.
        Ok(unsafe { self.device.create_event(self.stream) }
            .inspect(|&it| self.taken.borrow_mut().events.push(it))?)
    }

    pub fn write(&self, to: Addr, bytes: &[u8]) -> Result<()> {
        // SAFETY: the range is the bench's.
        Ok(unsafe { self.device.upload(to, bytes, self.stream) }?)
    }

    pub fn expect(&self, what: impl fmt::Display, at: Addr, wanted: &[u8]) -> Result<()> {
        let mut got = vec![0; wanted.len()];
        // SAFETY: the range is the bench's.
        unsafe { self.device.download(&mut got, at, self.stream) }?;
        same(what, &got, wanted)
    }

    pub fn copy(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        // SAFETY: the ranges and the stream are the bench's.
        Ok(unsafe { self.device.copy(to, from, len, stream) }?)
    }

    pub fn add(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        // SAFETY: the ranges and the stream are the bench's.
        Ok(unsafe { add(&*self.device, [to, from], len, stream) }?)
    }

    /// Queues some milliseconds of work, in which anything that is out of order overtakes it.
    pub fn dawdle(&self, stream: Stream) -> Result<()> {
        let (start, cells) = (self.filled(0)?.0, self.unit / hash::CELL - 1);
        let args = [start, 1, cells, 0, 0, start];
        // SAFETY: the first cell takes the one block's sums, and the others are hashed.
        Ok((0..32).try_for_each(|_| unsafe { self.device.launch(&hash::KERNEL, 1, &args, stream) })?)
    }

    pub fn drain(&self) -> Result<()> {
        // SAFETY: the streams are valid.
        Ok([self.stream, self.other].into_iter().try_for_each(|it| unsafe { self.device.synchronize(it) })?)
    }

    pub fn clear(self) -> Result<()> {
        self.drain()?;
        let (device, taken) = (&*self.device, self.taken.into_inner());
        // SAFETY: no work is left, and each thing goes after all that needs it.
        unsafe {
            taken.mappings.into_iter().try_for_each(|start| device.unmap(start, self.unit))?;
            taken.frames.into_iter().try_for_each(|frame| device.destroy_frame(frame))?;
            taken.reservations.into_iter().try_for_each(|(start, len)| device.unreserve(start, len))?;
            taken.mailboxes.into_iter().try_for_each(|(start, len)| device.destroy_mailbox(start, len))?;
            taken.events.into_iter().try_for_each(|event| device.destroy_event(event))?;
            Ok([self.stream, self.other].into_iter().try_for_each(|stream| device.destroy_stream(stream))?)
        }
    }
}
