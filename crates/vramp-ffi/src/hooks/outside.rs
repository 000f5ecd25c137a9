//! Calls after which something other than a launch addresses a buffer: a texture unit, a waiting
//! stream, another device. The buffer is pinned, or the call is refused.

use vramp_device::Addr;
use vramp_device::cuda::sys::{Handle, Status};
use vramp_runtime::{Operation, Use};

use crate::abi::{MemoryOperation, Resource, items};
use crate::hook::{Call, hooks};
use crate::{process, report};

/// Pins the buffers at `addresses` until they are freed, then goes on.
pub fn pinned(addresses: &[Addr], then: impl FnOnce() -> Status) -> Status {
    let mut runtimes = process::all().iter().filter(|_| !addresses.is_empty());
    runtimes.try_for_each(|active| active.runtime.pin(addresses)).map_or_else(report::failure, |()| then())
}

/// # Safety
/// The stream must be valid.
unsafe fn operate(call: &Call<impl Fn() -> Status>, stream: Handle, addresses: &[Addr]) -> Status {
    let uses: Vec<_> = addresses.iter().copied().map(Use::Buffer).collect();
    // SAFETY: the stream is valid.
    pinned(addresses, || unsafe {
        call.submit(stream, const { Operation::named("stream memory operation") }, &uses)
    })
}

hooks! { |call, real|
    "cuStreamWriteValue32" 8000 fn cuStreamWriteValue32 | cuStreamWriteValue32_ptsz(
        stream: Handle, address: Addr, value: u32, flags: u32,
    ) {
        operate(&call, stream, &[address])
    }
    "cuStreamWriteValue32" 11070 fn cuStreamWriteValue32_v2 | cuStreamWriteValue32_v2_ptsz(
        stream: Handle, address: Addr, value: u32, flags: u32,
    ) {
        operate(&call, stream, &[address])
    }
    "cuStreamWriteValue64" 9000 fn cuStreamWriteValue64 | cuStreamWriteValue64_ptsz(
        stream: Handle, address: Addr, value: u64, flags: u32,
    ) {
        operate(&call, stream, &[address])
    }
    "cuStreamWriteValue64" 11070 fn cuStreamWriteValue64_v2 | cuStreamWriteValue64_v2_ptsz(
        stream: Handle, address: Addr, value: u64, flags: u32,
    ) {
        operate(&call, stream, &[address])
    }
    "cuStreamWaitValue32" 8000 fn cuStreamWaitValue32 | cuStreamWaitValue32_ptsz(
        stream: Handle, address: Addr, value: u32, flags: u32,
    ) {
        operate(&call, stream, &[address])
    }
    "cuStreamWaitValue32" 11070 fn cuStreamWaitValue32_v2 | cuStreamWaitValue32_v2_ptsz(
        stream: Handle, address: Addr, value: u32, flags: u32,
    ) {
        operate(&call, stream, &[address])
    }
    "cuStreamWaitValue64" 9000 fn cuStreamWaitValue64 | cuStreamWaitValue64_ptsz(
        stream: Handle, address: Addr, value: u64, flags: u32,
    ) {
        operate(&call, stream, &[address])
    }
    "cuStreamWaitValue64" 11070 fn cuStreamWaitValue64_v2 | cuStreamWaitValue64_v2_ptsz(
        stream: Handle, address: Addr, value: u64, flags: u32,
    ) {
        operate(&call, stream, &[address])
    }
    "cuStreamBatchMemOp" 8000 fn cuStreamBatchMemOp | cuStreamBatchMemOp_ptsz(
        stream: Handle, count: u32, operations: *const MemoryOperation, flags: u32,
    ) {
        operate(&call, stream, items(operations, count as usize).as_flattened())
    }
    "cuStreamBatchMemOp" 11070 fn cuStreamBatchMemOp_v2 | cuStreamBatchMemOp_v2_ptsz(
        stream: Handle, count: u32, operations: *const MemoryOperation, flags: u32,
    ) {
        operate(&call, stream, items(operations, count as usize).as_flattened())
    }

    "cuTexObjectCreate" 5000 fn cuTexObjectCreate(out: *mut u64, resource: *const Resource, texture: usize, view: usize) {
        pinned(&[resource.as_ref().map_or(0, |resource| resource.address)], || call.forward())
    }
    "cuTexRefSetAddress" 3020 fn cuTexRefSetAddress_v2(offset: *mut usize, texture: Handle, address: Addr, len: u64) {
        pinned(&[address], || call.forward())
    }
    "cuTexRefSetAddress2D" 4010 fn cuTexRefSetAddress2D_v3(texture: Handle, descriptor: usize, address: Addr, pitch: u64) {
        pinned(&[address], || call.forward())
    }

    "cuMemGetHandleForAddressRange" 11070 fn cuMemGetHandleForAddressRange(out: usize, address: Addr, len: u64, kind: u32, flags: u64) {
        if process::owner_of(address).is_none() {
            return call.forward();
        }
        report::refusal(
            "cuMemGetHandleForAddressRange cannot give a network card or another device memory that vramp pages; turn GPUDirect RDMA off, or use memory from cuMemCreate",
        )
    }
}
