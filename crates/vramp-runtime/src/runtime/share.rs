//! Buffers whose frames other processes map.

use std::os::fd::OwnedFd;

use vramp_plan::pager::{FrameId, Pager, Tier};
use vramp_plan::size::Bytes;

use super::{Buffer, Runtime, Use};
use crate::{Error, Result};

impl Runtime {
    /// The VRAM frames of a buffer's pages from the one numbered `first`, each if it has one.
    fn frames(&self, pager: &Pager, buffer: Buffer, first: u64) -> impl Iterator<Item = Option<FrameId>> {
        let (start, page_bytes) = (self.shared.memory.offset(buffer.start), pager.page_bytes());
        let is_live = pager.find(start).is_some_and(|found| found.id.serial == buffer.serial);
        (start / page_bytes + first..(start + buffer.bytes).div_ceil(page_bytes)).map(move |page| {
            pager.frame_at(page * page_bytes).filter(|frame| is_live && frame.tier == Tier::Vram)
        })
    }

    /// Pins a buffer in VRAM, so that its frames never change. Returns the size of a page.
    pub fn share(&self, buffer: Buffer) -> Result<u64> {
        let (limit, pinned, page_bytes) = {
            let pager = &self.shared.lock().pager;
            (pager.limit(Tier::Vram), pager.counters().pinned.now, pager.page_bytes())
        };
        let refusal =
            Error::Unshareable { bytes: Bytes(buffer.bytes), limit: Bytes(limit), pinned: Bytes(pinned) };
        if buffer.bytes > limit {
            return Err(refusal);
        }
        self.with_mapped(&[Use::Buffer(buffer.start)], || {
            let is_in_vram = self.frames(&self.shared.lock().pager, buffer, 0).all(|frame| frame.is_some());
            if is_in_vram { self.pin(&[buffer.start]).map(|()| page_bytes) } else { Err(refusal) }
        })?
    }

    /// A descriptor for the frame of a shared buffer's page, counted from its first.
    pub fn export_page(&self, buffer: Buffer, page: u64) -> Result<OwnedFd> {
        let frame = || self.frames(&self.shared.lock().pager, buffer, page).next().flatten();
        let file = frame().and_then(|frame| self.shared.memory.export(frame));
        // If it was freed meanwhile, the frame may be another buffer's by now.
        Ok(file.filter(|_| frame().is_some()).ok_or(Error::NotABuffer { address: buffer.start })??)
    }
}
