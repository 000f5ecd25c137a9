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
const CONCURRENT_MANAGED_ACCESS: u32 = 89;

/// Attributes of any width, which are all zero for an address that the driver does not know.
fn attributes<const N: usize>(which: [u32; N], at: Addr) -> Result<[u64; N]> {
    let mut values = [0; N];
    let places = values.each_mut().map(std::ptr::from_mut);
    // SAFETY: the call only writes its results, none of which is wider than a word.
    unsafe { call!(cuPointerGetAttributes(N as u32, which.as_ptr(), places.as_ptr(), at)) }?;
    Ok(values)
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
