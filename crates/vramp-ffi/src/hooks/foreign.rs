//! Calls that hand out device memory outside the heaps, which MPI calls must then recognise.

use vramp_capi::seen;
use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Handle, Status};

use crate::hook::hooks;
use crate::ledger::with_room;

/// Has `get` find some memory and its size, and notes it.
///
/// # Safety
/// `out` must be where `get` writes the address. Either pointer may be null.
unsafe fn sized(out: *mut Addr, bytes: *mut u64, get: impl Fn(*mut u64) -> Status) -> Status {
    let mut unwanted = 0;
    let bytes = if bytes.is_null() && !out.is_null() { &raw mut unwanted } else { bytes };
    let status = with_room(|| get(bytes));
    if status == sys::SUCCESS && !out.is_null() {
        // SAFETY: the call has written both.
        unsafe { seen::note_outside(*out, *bytes) };
    }
    status
}

hooks! { |call, real|
    "cuModuleGetGlobal" 3020 fn cuModuleGetGlobal_v2(out: *mut Addr, bytes: *mut u64, module: Handle, name: usize) {
        sized(out, bytes, |bytes| real(out, bytes, module, name))
    }
    "cuLibraryGetGlobal" 12000 fn cuLibraryGetGlobal(out: *mut Addr, bytes: *mut u64, library: Handle, name: usize) {
        sized(out, bytes, |bytes| real(out, bytes, library, name))
    }
    "cuGraphicsResourceGetMappedPointer" 3020 fn cuGraphicsResourceGetMappedPointer_v2(out: *mut Addr, bytes: *mut u64, resource: Handle) {
        sized(out, bytes, |bytes| real(out, bytes, resource))
    }
    "cuExternalMemoryGetMappedBuffer" 10000 fn cuExternalMemoryGetMappedBuffer(out: *mut Addr, memory: Handle, description: usize) {
        seen::note_outside_anywhere();
        call.forward()
    }
    "cuMemPoolImportPointer" 11020 fn cuMemPoolImportPointer(out: *mut Addr, pool: Handle, shared: usize) {
        seen::note_outside_anywhere();
        call.forward()
    }
    "cuGraphAddMemAllocNode" 11040 fn cuGraphAddMemAllocNode(out: *mut Handle, graph: Handle, after: usize, count: usize, node: usize) {
        seen::note_outside_anywhere();
        call.forward()
    }
}
