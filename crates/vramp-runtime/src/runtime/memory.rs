//! The device's side of the heap: its address ranges, frames and mappings.
//!
//! Bytes move between private aliases of frames, so the program can never see a page half copied.
//! A VRAM frame gets its alias at its first transfer, which spares a job that fits half its maps.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use vramp_device::{Addr, Device, Frame, Result};
use vramp_plan::pager::{FrameId, Geometry, PageId, Tier};

use crate::observe::{Observer, Span};
use crate::sync::Mutex;

/// The largest alignment that a buffer can ask for.
pub(super) const LARGEST_ALIGNMENT: u64 = 1 << 30;

pub(super) struct Memory {
    device: Arc<dyn Device>,
    geometry: Geometry,
    /// The heap, then the aliases.
    start: Addr,
    frames: Mutex<FxHashMap<FrameId, Frame>>,
    aliased: Mutex<FxHashSet<FrameId>>,
    /// The host frames whose alias the host can use too.
    opened: Mutex<FxHashSet<FrameId>>,
    mapped: Mutex<FxHashSet<PageId>>,
    pub observer: Option<Arc<Observer>>,
}

fn reserved_len(geometry: Geometry) -> u64 {
    geometry.span() + u64::from(geometry.vram_frames + geometry.host_frames) * geometry.page_bytes
}

impl Memory {
    pub fn new(device: Arc<dyn Device>, geometry: Geometry) -> Result<Self> {
        let start = device.reserve(reserved_len(geometry), LARGEST_ALIGNMENT)?;
        Ok(Memory {
            device,
            geometry,
            start,
            frames: Mutex::default(),
            aliased: Mutex::default(),
            opened: Mutex::default(),
            mapped: Mutex::default(),
            observer: None,
        })
    }

    fn span(&self, name: &'static str) -> Option<Span<'_>> {
        self.observer.as_ref()?.span(name)
    }

    #[inline]
    pub fn heap(&self) -> Range<Addr> {
        self.start..self.start + self.geometry.span()
    }

    /// The heap's offset of any address. Those outside the heap give offsets outside it.
    #[inline]
    pub fn offset(&self, address: Addr) -> u64 {
        address.wrapping_sub(self.start)
    }

    #[inline]
    pub fn address(&self, offset: u64) -> Addr {
        self.start + offset
    }

    fn alias_address(&self, frame: FrameId) -> Addr {
        let before = if frame.tier == Tier::Host { self.geometry.vram_frames } else { 0 };
        self.heap().end + u64::from(before + frame.index) * self.geometry.page_bytes
    }

    /// The alias of a frame that the caller's step owns, mapped if need be.
    pub fn alias(&self, id: FrameId) -> Result<Addr> {
        if id.tier == Tier::Host && !self.device.maps_host_frames() {
            return Ok(self.frames.lock()[&id].0);
        }
        if !self.aliased.lock().contains(&id) {
            let _span = self.span("map alias");
            let frame = self.frames.lock()[&id];
            // SAFETY: the frame exists, and no other step can be mapping its alias.
            unsafe { self.device.map(self.alias_address(id), &[frame], self.geometry.page_bytes) }?;
            self.aliased.lock().insert(id);
        }
        Ok(self.alias_address(id))
    }

    /// The alias of a host frame that the caller's step owns, as a pointer for the host.
    pub fn host_alias(&self, id: FrameId) -> Result<Addr> {
        let alias = self.alias(id)?;
        if self.device.maps_host_frames() && !self.opened.lock().contains(&id) {
            let _span = self.span("open to host");
            // SAFETY: the alias is one whole mapping of a host frame.
            unsafe { self.device.open_to_host(alias, self.geometry.page_bytes) }?;
            self.opened.lock().insert(id);
        }
        Ok(alias)
    }

    /// A frame's size.
    pub fn page_bytes(&self) -> u64 {
        self.geometry.page_bytes
    }

    fn page_address(&self, page: PageId) -> Addr {
        self.address(u64::from(page.0) * self.geometry.page_bytes)
    }

    pub fn create(&self, id: FrameId) -> Result<()> {
        let _span = self.span(if id.tier == Tier::Host { "create host frame" } else { "create frame" });
        let tier = if id.tier == Tier::Host { vramp_device::Tier::Host } else { vramp_device::Tier::Vram };
        let frame = self.device.create_frame(tier, self.geometry.page_bytes)?;
        self.frames.lock().insert(id, frame);
        // A host frame is made for a transfer, and its slow map would hold up the others if it waited.
        if id.tier == Tier::Host {
            self.alias(id).inspect_err(|_| _ = self.destroy(id))?;
        }
        Ok(())
    }

    pub fn destroy(&self, id: FrameId) -> Result<()> {
        let _span = self.span("destroy frame");
        if self.aliased.lock().contains(&id) {
            // SAFETY: the alias is mapped, and the pager destroys only frames that are idle.
            unsafe { self.device.unmap(self.alias_address(id), self.geometry.page_bytes) }?;
            self.aliased.lock().remove(&id);
            self.opened.lock().remove(&id);
        }
        let frame = self.frames.lock().remove(&id).expect("the frame exists");
        // SAFETY: it is mapped at no page either. If the driver refuses it, it is not used again.
        _ = unsafe { self.device.destroy_frame(frame) };
        Ok(())
    }

    /// A descriptor for a VRAM frame, unless it has been destroyed.
    pub fn export(&self, id: FrameId) -> Option<Result<OwnedFd>> {
        // SAFETY: the lock keeps the frame from being destroyed.
        self.frames.lock().get(&id).map(|&frame| unsafe { self.device.export_frame(frame) })
    }

    pub fn map(&self, page: PageId, frame: FrameId) -> Result<()> {
        let _span = self.span("map");
        let frame = self.frames.lock()[&frame];
        // SAFETY: the pager maps only unmapped pages, onto frames that exist.
        unsafe { self.device.map(self.page_address(page), &[frame], self.geometry.page_bytes) }?;
        self.mapped.lock().insert(page);
        Ok(())
    }

    pub fn unmap(&self, page: PageId) -> Result<()> {
        let _span = self.span("unmap");
        // SAFETY: the pager unmaps only mapped pages whose work has finished.
        unsafe { self.device.unmap(self.page_address(page), self.geometry.page_bytes) }?;
        self.mapped.lock().remove(&page);
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let pages: Vec<_> = self.mapped.get_mut().iter().copied().collect();
        pages.into_iter().for_each(|page| _ = self.unmap(page));
        let frames: Vec<_> = self.frames.get_mut().keys().copied().collect();
        frames.into_iter().for_each(|frame| _ = self.destroy(frame));
        // SAFETY: the reservation is this value's own, and nothing is mapped in it any more.
        _ = unsafe { self.device.unreserve(self.start, reserved_len(self.geometry)) };
    }
}
