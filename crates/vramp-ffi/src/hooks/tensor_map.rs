//! Tensor maps: opaque descriptors through which a kernel's copy engine addresses a buffer.

use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Status};
use vramp_runtime::Use;

use crate::hook::{Call, hooks, with_mapped};
use crate::{process, scan, tables};

type TensorMap = [u8; 128];

/// Forwards a call that makes `map` name `address`. Scans find that address wherever the map goes,
/// unless the driver has encoded it; then every kernel names it.
///
/// # Safety
/// `map` must be readable once the call has succeeded.
unsafe fn encode(call: &Call<impl Fn() -> Status>, map: *const TensorMap, address: Addr) -> Status {
    let Some(active) = process::owner_of(address) else { return call.forward() };
    let status = match call.forward() {
        sys::INVALID_VALUE => with_mapped(&[Use::Buffer(address)], || call.forward()),
        status => status,
    };
    if status == sys::SUCCESS {
        let mut is_plain = false;
        // SAFETY: the call has succeeded.
        scan::find_pointers(unsafe { &*map }, &active.runtime.heap(), |_, found| {
            is_plain |= found == address
        });
        if !is_plain {
            tables::name_always(address);
        }
    }
    status
}

hooks! { |call, real|
    "cuTensorMapEncodeTiled" 12000 fn cuTensorMapEncodeTiled(
        map: *mut TensorMap, data_type: u32, rank: u32, address: Addr, sizes: usize, strides: usize, tile: usize,
        steps: usize, interleave: u32, swizzle: u32, promotion: u32, fill: u32,
    ) {
        encode(&call, map, address)
    }
    "cuTensorMapEncodeIm2col" 12000 fn cuTensorMapEncodeIm2col(
        map: *mut TensorMap, data_type: u32, rank: u32, address: Addr, sizes: usize, strides: usize, lower: usize,
        upper: usize, channels: u32, pixels: u32, steps: usize, interleave: u32, swizzle: u32, promotion: u32, fill: u32,
    ) {
        encode(&call, map, address)
    }
    "cuTensorMapEncodeIm2colWide" 12080 fn cuTensorMapEncodeIm2colWide(
        map: *mut TensorMap, data_type: u32, rank: u32, address: Addr, sizes: usize, strides: usize, lower: i32,
        upper: i32, channels: u32, pixels: u32, steps: usize, interleave: u32, mode: u32, swizzle: u32, promotion: u32, fill: u32,
    ) {
        encode(&call, map, address)
    }
    "cuTensorMapReplaceAddress" 12000 fn cuTensorMapReplaceAddress(map: *mut TensorMap, address: Addr) {
        encode(&call, map, address)
    }
}
