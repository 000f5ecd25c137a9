//! Frames, mappings and copies.
//!
//! ROCm keeps an object for each mapping, and most versions look only at the first that a call names.
//! So no call here spans two. Most also back every frame with VRAM, whatever location is asked for
//! short of a NUMA node: there, a host frame is plain pinned memory, which has an address and cannot be mapped.

use std::collections::BTreeMap;

use parking_lot::RwLock;

use super::{HipDevice, check, sys};
use crate::{Addr, Error, Frame, Memory, Result, Stream, Tier};

#[derive(Clone, Copy)]
struct Mapping {
    len: u64,
    device: i32,
}

/// Those of all devices, by start, since a copy may name two.
static MAPPINGS: RwLock<BTreeMap<Addr, Mapping>> = RwLock::new(BTreeMap::new());
/// The start and length of each reservation that was made larger to be aligned, by its aligned start.
static PADDED: RwLock<BTreeMap<Addr, (Addr, u64)>> = RwLock::new(BTreeMap::new());

/// The mapping that holds an address, from there on.
fn mapping_at(at: Addr) -> Option<Mapping> {
    let (&start, &Mapping { len, device }) = MAPPINGS.read().range(..=at).next_back()?;
    (at - start < len).then(|| Mapping { len: len - (at - start), device })
}

pub(super) fn is_mapped(at: Addr) -> bool {
    mapping_at(at).is_some()
}

pub(super) fn access(kind: u32, id: i32) -> sys::Access {
    sys::Access { location: sys::Location { kind, id }, flags: sys::ACCESS_READ_WRITE }
}

/// They are all zero for an address that the runtime does not know.
fn attributes(at: Addr) -> sys::PointerAttributes {
    // SAFETY: the call only writes its result.
    unsafe { call!(hipPointerGetAttributes(out, at)) }.unwrap_or_default()
}

/// The GPU whose own memory an address is in. Managed memory is in none.
pub fn ordinal_at(at: Addr) -> Option<u32> {
    let found = attributes(at);
    (found.kind == sys::MEMORY_DEVICE && found.is_managed == 0).then_some(found.device as u32)
}

impl HipDevice {
    pub(super) fn properties(&self, location: sys::Location) -> sys::AllocationProperties {
        sys::AllocationProperties { kind: sys::ALLOCATION_PINNED, location, ..Default::default() }
    }

    /// It is `None` where frames of the tier cannot be mapped.
    pub(super) fn location(&self, tier: Tier) -> Option<sys::Location> {
        match tier {
            Tier::Vram => Some(sys::Location { kind: sys::LOCATION_DEVICE, id: self.ordinal }),
            Tier::Host => self.host_node.map(|id| sys::Location { kind: sys::LOCATION_HOST_NUMA, id }),
        }
    }

    pub(super) fn classify(&self, at: Addr) -> Memory {
        if let Some(mapping) = mapping_at(at) {
            return if mapping.device == self.ordinal { Memory::Device } else { Memory::OtherDevice };
        }
        let found = attributes(at);
        match found.kind {
            _ if found.is_managed != 0 => Memory::Managed,
            sys::MEMORY_DEVICE if found.device == self.ordinal => Memory::Device,
            sys::MEMORY_DEVICE => Memory::OtherDevice,
            // Kernels may know registered memory by another address.
            sys::MEMORY_HOST if found.on_device == at && found.on_host == at => Memory::Pinned,
            _ => Memory::Pageable,
        }
    }

    /// Some versions ignore the alignment that is asked for.
    pub(super) fn reserve_aligned(&self, len: u64, align: u64) -> Result<Addr> {
        let (_scope, align) = (self.enter()?, align.max(self.info.granularity));
        let padded = len.checked_add(align).ok_or(Error::OutOfMemory { call: "hipMemAddressReserve" })?;
        // SAFETY: the call only writes its result.
        let start: Addr = unsafe { call!(hipMemAddressReserve(out, padded, 0, 0, 0)) }?;
        PADDED.write().insert(start.next_multiple_of(align), (start, padded));
        Ok(start.next_multiple_of(align))
    }

    /// # Safety
    /// The reservation must be the caller's, and empty.
    pub(super) unsafe fn free_aligned(&self, aligned: Addr, len: u64) -> Result<()> {
        let (_scope, mut padded) = (self.enter()?, PADDED.write());
        let (start, len) = padded.get(&aligned).copied().unwrap_or((aligned, len));
        // SAFETY: as the caller promises.
        unsafe { call!(hipMemAddressFree(start, len)) }.map(|()| _ = padded.remove(&aligned))
    }

    /// # Safety
    /// As for [`Device::map`](crate::Device::map).
    pub(super) unsafe fn map_each(&self, start: Addr, frames: &[Frame], len: u64) -> Result<()> {
        if frames.iter().any(|frame| self.fixed_frames.lock().contains(&frame.0)) {
            return Err(Error::Unavailable(
                "this version of ROCm cannot map host memory in place of VRAM; raise the VRAM budget".into(),
            ));
        }
        let (_scope, users, mut end) = (self.enter()?, self.users.read_recursive(), start);
        // SAFETY: the caller owns the range and the frames. Only what was mapped here is undone.
        unsafe {
            let mapped = frames.iter().try_for_each(|frame| {
                call!(hipMemMap(end, len, 0, frame.0, 0))?;
                MAPPINGS.write().insert(end, Mapping { len, device: self.ordinal });
                end += len;
                // A map that failed may have answered with success, and then this does not.
                call!(hipMemSetAccess(end - len, len, users.as_ptr(), users.len()))
            });
            mapped.inspect_err(|_| _ = self.unmap_each(start, end - start))?;
        }
        std::thread::sleep(self.settling);
        Ok(())
    }

    /// # Safety
    /// As for [`Device::unmap`](crate::Device::unmap).
    pub(super) unsafe fn unmap_each(&self, start: Addr, len: u64) -> Result<()> {
        let (_scope, _users) = (self.enter()?, self.users.read_recursive());
        let all: Vec<_> = MAPPINGS.read().range(start..start + len).map(|(&at, it)| (at, it.len)).collect();
        // Some versions crash on an address that is not mapped.
        if all.first().is_some_and(|&(at, _)| at != start) || all.iter().map(|it| it.1).sum::<u64>() != len {
            return Err(Error::Unavailable(format!("the {len} bytes at {start:#x} are not whole mappings")));
        }
        all.into_iter().try_for_each(|(at, len)| {
            // SAFETY: the caller owns the mapping.
            unsafe { call!(hipMemUnmap(at, len)) }.map(|()| _ = MAPPINGS.write().remove(&at))
        })
    }

    /// Whether it can address the memory of `peer`.
    pub fn reaches(&self, peer: i32) -> Result<bool> {
        // SAFETY: the call only writes its result.
        unsafe { call!(hipDeviceCanAccessPeer(out, self.ordinal, peer)) }.map(|can: i32| can != 0)
    }

    /// Lets `peer` address its present and future mappings.
    pub fn share_with(&self, peer: i32) -> Result<()> {
        let (_scope, mut users, access) =
            (self.enter()?, self.users.write(), access(sys::LOCATION_DEVICE, peer));
        if users.iter().all(|other| other.location != access.location) {
            for (&start, mapping) in MAPPINGS.read().iter().filter(|(_, it)| it.device == self.ordinal) {
                // SAFETY: the mapping stays while the table is locked.
                unsafe { call!(hipMemSetAccess(start, mapping.len, &access, 1)) }?;
            }
            users.push(access);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Device::copy`](crate::Device::copy).
    pub(super) unsafe fn copy_pieces(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        let (_scope, mut done) = (self.enter_for(stream)?, 0);
        while done < len {
            let ends = [to + done, from + done];
            let piece = ends.into_iter().filter_map(mapping_at).fold(len - done, |most, it| most.min(it.len));
            // SAFETY: the piece is part of the caller's copy.
            unsafe {
                call!(hipMemcpyAsync(ends[0], ends[1], piece, sys::COPY_DEFAULT, super::streams::raw(stream)))
            }?;
            done += piece;
        }
        Ok(())
    }
}
