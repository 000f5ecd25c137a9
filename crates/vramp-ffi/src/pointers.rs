//! What kind of memory an address is.

use std::ffi::c_void;

use vramp_device::Addr;
use vramp_device::cuda::sys;

use crate::abi::{MEMORY_DEVICE, MEMORY_HOST};
use crate::process;

const ATTRIBUTE_MEMORY_TYPE: u32 = 2;
const ATTRIBUTE_HOST_POINTER: u32 = 4;
const ATTRIBUTE_IS_MANAGED: u32 = 8;
const ATTRIBUTE_DEVICE: u32 = 9;

vramp_device::driver_functions! {
    fn cuPointerGetAttributes(count: u32, attributes: *const u32, values: *const *mut c_void, address: Addr);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    /// Device memory of any kind, managed memory included.
    Device,
    /// Pinned memory that the host can read at the same address.
    Pinned,
    /// Memory that the driver does not know.
    Pageable,
    Other,
}

pub fn memory_at(address: Addr) -> Memory {
    if process::owner_of(address).is_some() {
        return Memory::Device;
    }
    let (mut kind, mut on_host): (u32, Addr) = (0, 0);
    let (attributes, values) = (
        [ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_HOST_POINTER],
        [(&raw mut kind).cast(), (&raw mut on_host).cast()],
    );
    // SAFETY: the call takes any address, and only writes its two results.
    match (unsafe { cuPointerGetAttributes(2, attributes.as_ptr(), values.as_ptr(), address) }, kind) {
        (sys::SUCCESS, 0) => Memory::Pageable,
        (sys::SUCCESS, MEMORY_DEVICE) => Memory::Device,
        (sys::SUCCESS, MEMORY_HOST) if on_host == address => Memory::Pinned,
        _ => Memory::Other,
    }
}

/// What the driver says of an address: its memory type, whether it is managed, and its device.
pub fn placement(address: Addr) -> [u32; 3] {
    let (attributes, mut values) = ([ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED, ATTRIBUTE_DEVICE], [0; 3]);
    let outs = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
    // SAFETY: the call takes any address, and each of these attributes is 32 bits wide.
    unsafe { cuPointerGetAttributes(3, attributes.as_ptr(), outs.as_ptr(), address) };
    values
}
