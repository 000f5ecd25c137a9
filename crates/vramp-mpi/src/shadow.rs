//! A host stand-in for a device buffer, which the library gets in its place.
//!
//! It has the buffer's own layout, so the call keeps its counts and datatypes, matches ranks whose buffers
//! are on the host, and shows a user-defined operation what it expects.

use std::ops::Range;

use smallvec::SmallVec;
use vramp_capi::devices::Device;
use vramp_capi::seen;
use vramp_device::Addr;

use crate::datatype::{Datatype, Layout, View, transfer};
use crate::memory::{Lane, Pinned, Plain, device_of};
use crate::{Mpi, Result, Word};

/// A shadow keeps its buffer's alignment up to this.
const ALIGNMENT: u64 = 64;

/// What a call does with some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// It reads them.
    Send,
    /// It writes them.
    Receive,
    /// It reads them, then writes them.
    Both,
    /// The library may use them, to no effect.
    Idle,
}

/// Whether a buffer may need a shadow. With `MPI_BOTTOM`, only the datatype can tell.
// Hundreds of exports ask, and a copy in each would only make the build slow.
#[inline(never)]
pub fn may_need(buffer: Word) -> bool {
    if buffer == 0 { seen::has_heaps() } else { device_of(buffer).is_some() }
}

/// The parts of a buffer that a call uses.
#[derive(Default)]
pub struct Parts {
    list: SmallVec<[(Layout, Flow); 1]>,
    /// The offsets of whole items, whose padding an operation may touch.
    reach: Option<Range<i64>>,
}

impl Parts {
    /// Adds `count` items at `offset` bytes.
    pub fn add(&mut self, offset: i64, count: i64, datatype: &Datatype, flow: Flow) -> Result<()> {
        let layout = datatype.times(count)?.shifted(offset);
        if layout.bytes() == 0 {
            return Ok(());
        }
        let (span, lower) = (layout.span(), offset + datatype.lower);
        let upper = lower + count * datatype.extent;
        let all = self.reach.take().unwrap_or(span.clone());
        self.reach = Some(all.start.min(span.start).min(lower).min(upper)..all.end.max(span.end).max(upper));
        if let Some((last, _)) = self.list.last_mut().filter(|last| last.1 == flow)
            && let Some((before, run)) = last.as_run().zip(layout.as_run())
            && before.end == run.start
        {
            *last = Layout::dense(before.start, last.bytes() + layout.bytes());
        } else {
            self.list.push((layout, flow));
        }
        Ok(())
    }
}

/// The stand-in. The library must be done with it before it is dropped.
pub struct Shadow {
    device: &'static Device,
    buffer: Addr,
    base: Addr,
    parts: Parts,
    _memory: (Option<Pinned>, Option<Plain>),
}

impl Shadow {
    /// The shadow of a message, unless it is empty or the host can use it.
    pub fn of(mpi: &Mpi, buffer: Word, count: i64, datatype: Word, flow: Flow) -> Result<Option<Shadow>> {
        let mut parts = Parts::default();
        if count > 0 && may_need(buffer) {
            parts.add(0, count, &Datatype::of(mpi, datatype)?, flow)?;
        }
        Shadow::of_parts(buffer, parts)
    }

    /// The same for several messages in one buffer.
    pub fn of_parts(buffer: Word, parts: Parts) -> Result<Option<Shadow>> {
        let device = parts.list.iter().find_map(|(layout, _)| View::of(buffer, layout).device);
        let Some((device, reach)) = device.zip(parts.reach.clone()) else { return Ok(None) };
        let lead = (buffer as Addr).wrapping_add_signed(reach.start) % ALIGNMENT;
        let bytes = lead + reach.end.abs_diff(reach.start);
        // A strided part is packed on its way, so only runs gain from pinning.
        let has_runs = parts.list.iter().any(|(layout, _)| layout.as_run().is_some());
        let is_dense = parts.list.iter().map(|(layout, _)| layout.bytes()).sum::<u64>() >= bytes / 8;
        let (start, _memory) = match has_runs.then(|| Pinned::if_spare(device, bytes)).flatten() {
            Some(pinned) => (pinned.address, (Some(pinned), None)),
            None => Plain::take(bytes, is_dense).map(|plain| (plain.address, (None, Some(plain))))?,
        };
        let base = (start + lead).wrapping_sub(reach.start as u64);
        Ok(Some(Shadow { device, buffer: buffer as Addr, base, parts, _memory }))
    }

    /// What the library gets for the buffer.
    pub fn address(&self) -> Word {
        self.base as Word
    }

    /// Whether the call writes any of it.
    pub fn is_written(&self) -> bool {
        self.parts.list.iter().any(|(_, flow)| matches!(flow, Flow::Receive | Flow::Both))
    }

    /// Fetches what the call reads.
    ///
    /// # Safety
    /// The buffer must be valid, and the library must not be using the shadow.
    pub unsafe fn load(&self) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.exchange(Flow::Send, u64::MAX) }
    }

    /// Writes back the first `bytes` that the call received, or all if there are fewer, and no others.
    ///
    /// # Safety
    /// As for [`load`](Self::load).
    pub unsafe fn store(&self, bytes: u64) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.exchange(Flow::Receive, bytes) }
    }

    /// # Safety
    /// As for [`load`](Self::load).
    unsafe fn exchange(&self, way: Flow, mut left: u64) -> Result<()> {
        let mut lane = None;
        for (layout, _) in self.parts.list.iter().filter(|(_, flow)| [way, Flow::Both].contains(flow)) {
            let bytes = layout.bytes().min(left);
            left -= bytes;
            let real = View { base: self.buffer, layout, device: Some(self.device) };
            let own = View { base: self.base, layout, device: None };
            let (to, from) = if way == Flow::Send { (own, real) } else { (real, own) };
            let Some(run) = layout.as_run() else {
                // SAFETY: both have this layout.
                unsafe { transfer(to, from, bytes) }?;
                continue;
            };
            let lane = match &lane {
                Some(lane) => lane,
                None => lane.insert(Lane::take(self.device)?),
            };
            let [to, from] = [to, from].map(|view| view.base.wrapping_add_signed(run.start));
            // SAFETY: both have this run, and the lane finishes below or when it is dropped.
            unsafe { lane.copy(to, from, bytes) }?;
        }
        lane.map_or(Ok(()), |lane| lane.finish())
    }
}
