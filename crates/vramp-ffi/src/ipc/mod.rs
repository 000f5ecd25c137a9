//! CUDA IPC for paged buffers. The driver shares only its own plain allocations, so vramp makes
//! handles of its own, and passes a pinned buffer's frames to a peer that also runs under vramp.

mod export;
mod import;
mod socket;

pub use import::imported;
use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Status};

use crate::abi::IpcHandle;
use crate::hook::{Call, hooks};
use crate::process;

const MAGIC: [u8; 8] = *b"vramp\0m1";

/// Names an exporting process's socket. It is random, so no later process has it again.
type Exporter = [u8; 16];

/// What a handle says. Only the exporter's own copy of it is proof of anything.
#[derive(Clone, Copy)]
struct Ticket {
    exporter: Exporter,
    token: [u8; 16],
    /// Where the buffer starts in its first page.
    offset: u64,
    bytes: u64,
    page_bytes: u64,
}

impl Ticket {
    fn to_handle(self) -> IpcHandle {
        let sizes = [self.offset, self.bytes, self.page_bytes].map(u64::to_le_bytes);
        let bytes = [&MAGIC[..], &self.exporter, &self.token, sizes.as_flattened()].concat();
        IpcHandle(bytes.try_into().expect("the fields fill a handle"))
    }

    /// `None` for a handle of the driver's.
    fn from_handle(handle: &IpcHandle) -> Option<Ticket> {
        let (&exporter, rest) = handle.0.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (&token, sizes) = rest.split_first_chunk()?;
        let [offset, bytes, page_bytes] =
            [0, 1, 2].map(|index| u64::from_le_bytes(sizes.as_chunks().0[index]));
        Some(Ticket { exporter, token, offset, bytes, page_bytes })
    }

    fn pages(&self) -> u64 {
        (self.offset + self.bytes).div_ceil(self.page_bytes)
    }
}

/// # Safety
/// `out` must be null or writable.
unsafe fn open(call: &Call<impl Fn() -> Status>, out: *mut Addr, handle: IpcHandle, flags: u32) -> Status {
    let Some(ticket) = Ticket::from_handle(&handle) else {
        vramp_capi::seen::note_outside_anywhere();
        return call.forward();
    };
    let noted = |&address: &Addr| vramp_capi::seen::note_outside(address, ticket.bytes);
    // SAFETY: as the caller promises. The only flag asks for peer access, which a mapping always has.
    let Some(out) = unsafe { out.as_mut() }.filter(|_| flags <= 1) else { return sys::INVALID_VALUE };
    import::open(ticket).inspect(noted).map(|address| *out = address).err().unwrap_or(sys::SUCCESS)
}

hooks! { |call, real|
    "cuIpcGetMemHandle" 4010 fn cuIpcGetMemHandle(out: *mut IpcHandle, address: Addr) {
        let Some(active) = process::owner_of(address) else { return call.forward() };
        let Some((out, buffer)) = out.as_mut().zip(active.runtime.find(address)) else { return sys::INVALID_VALUE };
        export::share(active, buffer).map(|ticket| *out = ticket.to_handle()).err().unwrap_or(sys::SUCCESS)
    }
    "cuIpcOpenMemHandle" 4010 fn cuIpcOpenMemHandle(out: *mut Addr, handle: IpcHandle, flags: u32) {
        open(&call, out, handle, flags)
    }
    "cuIpcOpenMemHandle" 11000 fn cuIpcOpenMemHandle_v2(out: *mut Addr, handle: IpcHandle, flags: u32) {
        open(&call, out, handle, flags)
    }
    "cuIpcCloseMemHandle" 4010 fn cuIpcCloseMemHandle(address: Addr) {
        import::close(address).unwrap_or_else(|| call.forward())
    }
}
