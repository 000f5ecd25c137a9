//! Asking the driver what kind of memory an address is in.

use super::{CudaDevice, check, sys};
use crate::{Addr, Memory, Result};

const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const ACCESS_FLAGS: u32 = 16;

const TYPE_HOST: u64 = 1;
const TYPE_DEVICE: u64 = 2;
const CONCURRENT_MANAGED_ACCESS: u32 = 89;

/// Attributes of any width, which are all zero for an address that the driver does not know.
fn attributes<const N: usize>(which: [u32; N], at: Addr) -> Result<[u64; N]> {
    let mut values = [0; N];
    let places = values.each_mut().map(std::ptr::from_mut);
    // SAFETY: the call only writes its results, none of which is wider than a word.
    unsafe { call!(cuPointerGetAttributes(N as u32, which.as_ptr(), places.as_ptr(), at)) }?;
    Ok(values)
}

/// Where the driver says that an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// In the memory of the GPU with this ordinal.
    Device(u32),
    /// In managed memory.
    Managed,
    /// In pinned memory that the host can read at the same address.
    Pinned,
    /// In none that the driver knows.
    Pageable,
    /// Elsewhere, or the driver does not say.
    Other,
}

/// Asks about any address, with or without a context.
pub fn placement(at: Addr) -> Placement {
    match attributes([MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL, HOST_POINTER], at) {
        Ok([0, ..]) => Placement::Pageable,
        Ok([_, is_managed, ..]) if is_managed != 0 => Placement::Managed,
        Ok([TYPE_DEVICE, _, ordinal, _]) => Placement::Device(ordinal as u32),
        Ok([TYPE_HOST, .., on_host]) if on_host == at => Placement::Pinned,
        _ => Placement::Other,
    }
}

impl CudaDevice {
    pub(super) fn classify(&self, at: Addr) -> Result<Memory> {
        let _scope = self.enter()?;
        let [kind, on_device, on_host, is_managed, ordinal] =
            attributes([MEMORY_TYPE, DEVICE_POINTER, HOST_POINTER, IS_MANAGED, DEVICE_ORDINAL], at)?;
        let is_open = || attributes([ACCESS_FLAGS], at) == Ok([sys::ACCESS_READ_WRITE.into()]);
        Ok(match kind {
            _ if is_managed != 0 => {
                // Without this, the host faults on managed memory while any kernel runs.
                // SAFETY: the call only writes its result.
                match unsafe { call!(cuDeviceGetAttribute(out, CONCURRENT_MANAGED_ACCESS, self.device)) }? {
                    0 => Memory::Device,
                    _ => Memory::Managed,
                }
            }
            0 => Memory::Pageable,
            TYPE_HOST if on_device != at => Memory::Pageable,
            TYPE_HOST if on_host == at => Memory::Pinned,
            TYPE_HOST => Memory::Device,
            _ if ordinal as i32 == self.device || is_open() => Memory::Device,
            _ => Memory::OtherDevice,
        })
    }
}
