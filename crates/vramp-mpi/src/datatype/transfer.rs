//! Copies a message from one layout to another. Only its own bytes cross the link, or are written.

use std::ops::Range;
use std::ptr;

use vramp_capi::devices::Device;
use vramp_capi::seen;
use vramp_device::strided::{self, Side};
use vramp_device::{Addr, BLOCK_THREADS};
use vramp_runtime::{Operation, Use};

use super::Layout;
use crate::memory::{Lane, Pinned, device_of};
use crate::{Result, Word};

/// The most packed bytes that are between two memories at a time.
const CHUNK: u64 = 8 << 20;
const MOST_BLOCKS: u64 = 2048;
const DATATYPE_COPY: Operation = Operation::named("datatype copy");

/// A message in memory.
#[derive(Clone, Copy)]
pub struct View<'a> {
    /// What offsets count from.
    pub base: Addr,
    /// The offsets.
    pub layout: &'a Layout,
    /// Where it is, unless the host can use all of it.
    pub device: Option<&'static Device>,
}

impl<'a> View<'a> {
    /// A message of the program's. At `MPI_BOTTOM`, each of its runs may be in another kind of memory.
    pub fn of(buffer: Word, layout: &'a Layout) -> View<'a> {
        let anywhere = || {
            let side = layout.side(0);
            side.runs_from(0).take(side.table.len().max(1)).find_map(|(start, _)| device_of(start as Word))
        };
        let device = if buffer == 0 && layout.bytes() > 0 { anywhere() } else { device_of(buffer) };
        View { base: buffer as Addr, layout, device }
    }

    fn side(&self) -> Side<'a> {
        self.layout.side(self.base)
    }

    fn bounds(&self, positions: Range<u64>) -> (Range<Addr>, Option<u64>) {
        let (span, cut) = self.layout.bounds(positions);
        (self.base.wrapping_add_signed(span.start)..self.base.wrapping_add_signed(span.end), cut)
    }
}

/// A view as a kernel takes it. It is on a device, or else pinned.
struct Operand<'a> {
    view: View<'a>,
    bits: u64,
    table: Option<Pinned>,
}

impl<'a> Operand<'a> {
    fn new(view: View<'a>) -> Result<Operand<'a>> {
        let runs = view.side().table;
        let device = view.device.filter(|_| !runs.is_empty());
        let table = device.map(|device| Pinned::take(device, size_of_val(runs) as u64)).transpose()?;
        if let Some(table) = &table {
            // SAFETY: the block is new, and large enough.
            unsafe { ptr::copy_nonoverlapping(runs.as_ptr(), table.address as _, runs.len()) };
        }
        Ok(Operand { view, bits: view.side().bits(), table })
    }

    fn side(&self) -> Side<'_> {
        let side = self.view.side();
        // SAFETY: the block holds a copy of the table.
        let copy =
            |table: &Pinned| unsafe { std::slice::from_raw_parts(table.address as _, side.table.len()) };
        Side { table: self.table.as_ref().map_or(side.table, copy), ..side }
    }

    /// Whether one kernel on `device` can name all of `span`. A datatype may join several buffers.
    fn is_in_reach(&self, device: &Device, span: &Range<Addr>) -> bool {
        let ends = [span.start, span.end - 1];
        match ends.map(seen::heap_at) {
            _ if self.view.device.is_none() => true,
            [None, None] => {
                ends.iter().all(|&end| device_of(end as Word).is_some_and(|it| ptr::eq(it, device)))
            }
            [owner, _] => {
                owner.is_some_and(|owner| ptr::eq(owner, device))
                    && device.runtime.find(span.start).is_some_and(|it| span.end <= it.start + it.bytes)
            }
        }
    }
}

/// Queues the copy of some positions, in as few pieces as the buffers and the budget allow.
///
/// # Safety
/// The bytes and the operands must stay valid until the lane has finished.
unsafe fn queue(lane: &Lane, sides: [&Operand; 2], positions: Range<u64>) -> Result<()> {
    let bounds = |positions: Range<u64>| sides.map(|side| side.view.bounds(positions.clone()));
    let widest = |[(a, _), (b, _)]: &[(Range<Addr>, Option<u64>); 2]| (a.end - a.start).max(b.end - b.start);
    let (Range { start, end }, both) = (positions.clone(), bounds(positions));
    let stray = (0..2).find(|&at| !sides[at].is_in_reach(lane.device, &both[at].0));
    let (width, [(to, _), (from, _)]) = (widest(&both), &both);
    let worst = stray.unwrap_or(usize::from(to.end - to.start < width));
    // SAFETY: as the caller promises. A kernel names all that it touches, and the device can read its tables.
    unsafe {
        let Some(cut) = both[worst].1.or(both[1 - worst].1) else {
            return lane.copy(to.start, from.start, end - start);
        };
        // Blocks in no order span as much in each half, and cutting would only end in a launch for each.
        let is_narrower = || widest(&bounds(start..cut)) + widest(&bounds(cut..end)) <= width + width / 2;
        if stray.is_some() || (width > lane.window(width) && is_narrower()) {
            return queue(lane, sides, start..cut).and_then(|()| queue(lane, sides, cut..end));
        }
        let [target, source] = sides.map(Operand::side);
        let (arguments, threads) =
            strided::arguments(&target, &source, start..end, sides[0].bits | sides[1].bits);
        let blocks = threads.div_ceil(BLOCK_THREADS.into()).min(MOST_BLOCKS) as u32;
        lane.submit(DATATYPE_COPY, &[Use::Bytes(to.clone()), Use::Bytes(from.clone())], |stream| {
            lane.device.backend.launch(&strided::KERNEL, blocks, &arguments, stream)
        })
    }
}

/// Copies some positions on `device`, or on the host, and waits.
///
/// # Safety
/// The bytes must be valid.
unsafe fn run(
    device: Option<&'static Device>,
    [to, from]: [&Operand; 2],
    positions: Range<u64>,
) -> Result<()> {
    // SAFETY: as the caller promises, and a lane waits for its work even if that fails.
    unsafe {
        match device.map(Lane::take).transpose()? {
            Some(lane) => queue(&lane, [to, from], positions).and_then(|()| lane.finish())?,
            None => strided::on_host(to.side(), from.side(), positions),
        }
    }
    Ok(())
}

/// Copies the first `bytes` of a message, and waits until they have landed.
///
/// # Safety
/// Both views must be valid, disjoint and that long.
pub unsafe fn transfer(to: View, from: View, bytes: u64) -> Result<()> {
    if bytes == 0 {
        return Ok(());
    }
    let ([target, source], either) = ([Operand::new(to)?, Operand::new(from)?], to.device.or(from.device));
    let is_direct = to.device.map(ptr::from_ref) == from.device.map(ptr::from_ref)
        || (to.layout.as_run().is_some() && from.layout.as_run().is_some());
    // SAFETY: as the caller promises. Each chunk fits the pinned block, and has left it before the next comes.
    unsafe {
        let Some(device) = either.filter(|_| !is_direct) else {
            return run(either, [&target, &source], 0..bytes);
        };
        let (between, layout) =
            (Pinned::take(device, bytes.min(CHUNK))?, &Layout::dense(0, bytes.next_multiple_of(16)));
        for start in (0..bytes).step_by(CHUNK as usize) {
            let packed =
                Operand::new(View { base: between.address.wrapping_sub(start), layout, device: None })?;
            let positions = start..bytes.min(start + CHUNK);
            run(from.device, [&packed, &source], positions.clone())?;
            run(to.device, [&target, &packed], positions)?;
        }
    }
    Ok(())
}
