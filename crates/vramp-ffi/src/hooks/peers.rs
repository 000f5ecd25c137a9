//! One device's access to the heap of another. The driver extends peer access only to its own
//! allocations, so the heap's mappings are given it here: all of them, and for good.

use parking_lot::Mutex;
use vramp_device::cuda::sys::{self, Access, Handle, Status};
use vramp_device::{Addr, Stream};
use vramp_runtime::Use;

use super::context::{current_device, device_of};
use super::copy::in_pieces;
use super::pools;
use crate::abi::items;
use crate::hook::{Call, hooks, names};
use crate::process::{self, Active};
use crate::report;

const NO_ACCESS: u32 = 0;

vramp_device::driver_functions! {
    fn cuDeviceCanAccessPeer(can: *mut i32, device: i32, peer: i32);
    fn cuMemcpyPeer(to: Addr, to_context: Handle, from: Addr, from_context: Handle, len: u64);
    fn cuMemcpyPeer_ptds(to: Addr, to_context: Handle, from: Addr, from_context: Handle, len: u64);
    fn cuMemcpyPeerAsync(to: Addr, to_context: Handle, from: Addr, from_context: Handle, len: u64, stream: Handle);
}

/// The access that waits for its owner's runtime to start: each owner, and its peer.
static PROMISED: Mutex<Vec<(i32, i32)>> = Mutex::new(Vec::new());

/// Gives a runtime that is starting the peers that its device was promised.
pub fn keep_promises(active: &Active) -> vramp_device::Result<()> {
    let promised = PROMISED.lock();
    let mut peers = promised.iter().filter(|&&(owner, _)| owner == active.device);
    peers.try_for_each(|&(_, peer)| active.backend.share_with(peer))
}

/// Lets `peer` address the heap of `owner`. It starts no runtime, since that would make a context.
fn grant(owner: i32, peer: i32) -> Status {
    process::between_starts(|| match process::on_device(owner) {
        Some(active) => active.backend.share_with(peer),
        None => {
            PROMISED.lock().push((owner, peer));
            Ok(())
        }
    })
    .map_or_else(|error| report::failure(error.into()), |()| sys::SUCCESS)
}

/// Lets each device that `list` gives access to address the heap of `owner`.
pub fn grant_all(owner: i32, list: &[Access]) -> Status {
    let opens = |access: &&Access| access.location.kind == sys::LOCATION_DEVICE && access.flags != NO_ACCESS;
    let mut statuses = list.iter().filter(opens).map(|access| grant(owner, access.location.id));
    statuses.find(|&status| status != sys::SUCCESS).unwrap_or(sys::SUCCESS)
}

/// The devices of `stream` and of this thread's context, unless only one is visible. The driver may
/// look at mapped memory from either.
///
/// # Safety
/// The stream must be valid.
#[inline]
unsafe fn viewpoints(stream: Handle) -> Option<[i32; 2]> {
    process::all().first().filter(|active| !active.is_only_device)?;
    // SAFETY: the stream is valid.
    let device = unsafe { device_of(Stream { handle: stream, context: 0 }) }?;
    Some([device, current_device().unwrap_or(device)])
}

/// Gives a copy or a memset access to the heaps that it names. The driver serves these on its own
/// allocations from any device, but on mapped memory only peer copies need no access.
///
/// # Safety
/// The stream must be valid.
#[cold]
pub unsafe fn admit(symbol: &str, stream: Handle, uses: &[Use]) -> Status {
    let needs_access = symbol.starts_with("cuMem") && !symbol.contains("Peer");
    // SAFETY: the stream is valid.
    for device in needs_access.then(|| unsafe { viewpoints(stream) }).flatten().into_iter().flatten() {
        let is_closed = |active: &&&Active| names(active, uses) && !active.backend.is_shared_with(device);
        for owner in process::all().iter().filter(is_closed).map(|active| active.device) {
            let mut can = 0;
            // SAFETY: the call only writes its result.
            unsafe { cuDeviceCanAccessPeer(&mut can, device, owner) };
            match (can != 0).then(|| grant(owner, device)) {
                Some(sys::SUCCESS) => {}
                Some(status) => return status,
                None => report::notice(&format!(
                    "a call on GPU {device} copies or sets paged memory of GPU {owner}, which is not its peer; if that fails, make the call on GPU {owner} or use cudaMemcpyPeer"
                )),
            }
        }
    }
    sys::SUCCESS
}

/// Runs a linear copy between heaps as a peer copy, which needs no access, if its device lacks that.
/// A copy without a stream is a synchronous one.
///
/// # Safety
/// The stream must be valid.
#[inline]
pub unsafe fn copy_across(
    call: &Call<impl Fn() -> Status>,
    stream: Option<Handle>,
    [to, from]: [Addr; 2],
    len: u64,
) -> Option<Status> {
    let handle = call.resolve(stream.unwrap_or(0));
    // SAFETY: the stream is valid, and each runtime keeps its context retained.
    unsafe {
        let devices = viewpoints(handle)?;
        let owners = [process::owner_of(to)?, process::owner_of(from)?];
        let is_open = |owner: &&Active| devices.iter().all(|&device| owner.backend.is_shared_with(device));
        // Not every driver can capture a peer copy.
        call.queue(handle).filter(|_| !owners.iter().all(is_open))?;
        let [to_context, from_context] = owners.map(|owner| owner.backend.context());
        let piece = |at, len| match (stream, call.per_thread) {
            (Some(_), _) => cuMemcpyPeerAsync(to + at, to_context, from + at, from_context, len, handle),
            (None, true) => cuMemcpyPeer_ptds(to + at, to_context, from + at, from_context, len),
            (None, false) => cuMemcpyPeer(to + at, to_context, from + at, from_context, len),
        };
        let symbol = if stream.is_some() { "cuMemcpyPeerAsync" } else { "cuMemcpyPeer" };
        let as_peer = Call { symbol, per_thread: call.per_thread, forward: || piece(0, len) };
        Some(in_pieces(&as_peer, handle, [to, from], len, piece))
    }
}

hooks! { |call, real|
    "cuCtxEnablePeerAccess" 4000 fn cuCtxEnablePeerAccess(context: Handle, flags: u32) {
        let status = call.forward();
        let devices = || device_of(Stream { handle: sys::STREAM_LEGACY, context }).zip(current_device());
        (status == sys::SUCCESS).then(devices).flatten().map_or(status, |(owner, peer)| grant(owner, peer))
    }
    "cuMemPoolSetAccess" 11020 fn cuMemPoolSetAccess(pool: Handle, list: *const Access, count: usize) {
        let status = call.forward();
        let Some(owner) = (status == sys::SUCCESS).then(|| pools::device_of(pool)).flatten() else { return status };
        grant_all(owner, items(list, count))
    }
}
