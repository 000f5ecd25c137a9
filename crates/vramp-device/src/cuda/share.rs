//! Frames that pass between processes as file descriptors.

use std::ffi::c_void;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use super::{Scope, check, sys};
use crate::{Addr, Error, Frame, Result};

const ATTRIBUTE_DESCRIPTORS: u32 = 103;
const AS_DESCRIPTOR: u32 = 1;

crate::driver_functions! {
    fn cuMemExportToShareableHandle(out: *mut i32, frame: u64, kind: u32, flags: u64);
    fn cuMemImportFromShareableHandle(frame: *mut u64, descriptor: *mut c_void, kind: u32);
}

/// The handle types to ask for in a device's frames.
pub(super) fn handle_types(device: i32) -> u32 {
    let mut is_supported = 0;
    // SAFETY: the call only writes its result.
    unsafe { sys::cuDeviceGetAttribute(&mut is_supported, ATTRIBUTE_DESCRIPTORS, device) };
    if is_supported == 0 { 0 } else { AS_DESCRIPTOR }
}

/// # Safety
/// The frame must be valid, and made with `handle_types`.
pub(super) unsafe fn export(frame: Frame, handle_types: u32) -> Result<OwnedFd> {
    if handle_types == 0 {
        return Err(Error::Unavailable("this GPU cannot share mapped memory; run without vramp".into()));
    }
    let mut file = -1;
    // SAFETY: the frame is valid, and the new descriptor is the caller's to close.
    let file = unsafe {
        check(
            "cuMemExportToShareableHandle",
            cuMemExportToShareableHandle(&mut file, frame.0, AS_DESCRIPTOR, 0),
        )?;
        OwnedFd::from_raw_fd(file)
    };
    _ = rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::CLOEXEC);
    Ok(file)
}

/// Another process's frames, side by side in a reservation of their own. They live while it does,
/// so the work that uses them must have finished when it is dropped.
pub struct Window {
    start: Addr,
    len: u64,
    frame_len: u64,
    mapped: u64,
}

impl Window {
    /// Reserves addresses for `frames` frames.
    pub fn reserve(frames: u64, frame_len: u64) -> Result<Window> {
        let (mut start, len) = (0, frames.saturating_mul(frame_len));
        // SAFETY: the current context is valid, and the call only writes its result.
        unsafe {
            let _scope = Scope::enter(0)?;
            check("cuMemAddressReserve", sys::cuMemAddressReserve(&mut start, len, frame_len, 0, 0))?;
        }
        Ok(Window { start, len, frame_len, mapped: 0 })
    }

    /// Its first address.
    pub fn start(&self) -> Addr {
        self.start
    }

    /// Maps the frame that `file` stands for after those so far.
    pub fn map_next(&mut self, file: BorrowedFd<'_>) -> Result<()> {
        assert!(self.mapped < self.len);
        let (mut frame, file) = (0, file.as_raw_fd() as usize as *mut c_void);
        // SAFETY: the range is this value's own and unmapped. The mapping keeps the frame alive.
        unsafe {
            let _scope = Scope::enter(0)?;
            check(
                "cuMemImportFromShareableHandle",
                cuMemImportFromShareableHandle(&mut frame, file, AS_DESCRIPTOR),
            )?;
            let status = sys::cuMemMap(self.start + self.mapped, self.frame_len, 0, frame, 0);
            sys::cuMemRelease(frame);
            check("cuMemMap", status)?;
        }
        self.mapped += self.frame_len;
        Ok(())
    }

    /// Lets a device read and write the frames.
    pub fn allow(&self, device: i32) -> sys::Status {
        let location = sys::Location { kind: sys::LOCATION_DEVICE, id: device };
        let access = sys::Access { location, flags: sys::ACCESS_READ_WRITE };
        // SAFETY: the current context is valid, and the mappings are this value's own.
        unsafe {
            let _scope = Scope::enter(0);
            sys::cuMemSetAccess(self.start, self.mapped, &access, 1)
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: the current context is valid, and the mappings and the reservation are this value's own.
        unsafe {
            let _scope = Scope::enter(0);
            for offset in (0..self.mapped).step_by(self.frame_len as usize) {
                sys::cuMemUnmap(self.start + offset, self.frame_len);
            }
            sys::cuMemAddressFree(self.start, self.len);
        }
    }
}
