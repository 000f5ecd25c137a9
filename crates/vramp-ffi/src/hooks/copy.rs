//! Copies. Each names exactly the bytes that it moves, and a large one runs in pieces.

use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_runtime::{Blocks, Operation, Use};

use super::peers::copy_across;
use crate::abi::{BatchCopy3d, Copy2d, Copy3d, Decompression, Rectangular, bytes, items};
use crate::hook::{Call, hooks};
use crate::pointers::{Memory, memory_at};
use crate::process;
use crate::scan::Uses;
use crate::tables::uploads::note_copy;

/// A piece is at most this share of the budget, so that both sides of a copy fit with room to spare.
const PIECES_PER_BUDGET: u64 = 4;

const ARRAY_COPY: Operation = Operation::named("array copy");
const BATCH_COPY: Operation = Operation::named("batch copy").blocking(Blocks::Sometimes);
const DESCRIBED_COPY: Operation = Operation::named("described copy").blocking(Blocks::Sometimes);
const OUTSIDE_COPY: Operation = Operation::named("copy outside the heap");

/// Whether a copy makes the host wait, by the driver's rules. Only a recording pays to find out.
fn blocks(symbol: &str, sides: [Addr; 2]) -> Blocks {
    if !process::all().iter().any(|active| active.runtime.is_observed()) {
        return Blocks::Never;
    }
    match (sides.map(memory_at), symbol.contains("Async")) {
        ([Memory::Device, Memory::Device], _) => Blocks::Never,
        (_, false) | ([Memory::Pageable, _], true) => Blocks::Always,
        ([_, Memory::Pageable], true) => Blocks::Sometimes,
        _ => Blocks::Never,
    }
}

/// The kind of a copy between two addresses, or of a memset at one, that a call of `symbol` makes.
fn operation_on(symbol: &str, starts: &[Addr]) -> Operation {
    let &[to, from] = starts else { return Operation::MEMSET };
    let operation = match [to, from].map(|side| process::owner_of(side).is_some()) {
        [true, true] => Operation::COPY_WITHIN,
        [true, false] => Operation::COPY_IN,
        [false, true] => Operation::COPY_OUT,
        [false, false] => OUTSIDE_COPY,
    };
    operation.blocking(blocks(symbol, [to, from]))
}

/// Runs a copy or a memset of `len` bytes at each of `starts`. `piece` queues a part of it, given
/// the part's offset and length.
///
/// # Safety
/// The stream must be valid.
pub unsafe fn in_pieces<const N: usize>(
    call: &Call<impl Fn() -> Status>,
    stream: Handle,
    starts: [Addr; N],
    len: u64,
    piece: impl Fn(u64, u64) -> Status,
) -> Status {
    let uses = |offset, len| starts.map(|start| bytes(start + offset, len));
    let operation = operation_on(call.symbol, &starts);
    let owner = starts.into_iter().find_map(process::owner_of);
    let longest =
        owner.map_or(u64::MAX, |active| 1 << (active.runtime.config().vram / PIECES_PER_BUDGET).ilog2());
    // A call that must fail stays whole, so that it changes nothing.
    let is_within_a_buffer = |start| {
        let buffer = process::owner_of(start).map(|active| active.runtime.find(start));
        buffer.is_none_or(|buffer| buffer.is_some_and(|buffer| len <= buffer.start + buffer.bytes - start))
    };
    // SAFETY: the stream is valid, and a source that the driver has accepted is readable.
    unsafe {
        let noted = |status| {
            if let (sys::SUCCESS, &[to, from]) = (status, &starts[..]) {
                note_copy(to, from, len);
            }
            status
        };
        if len <= longest || call.queue(stream).is_none() || !starts.into_iter().all(is_within_a_buffer) {
            return noted(call.submit(stream, operation, &uses(0, len)));
        }
        let mut statuses = (0..len).step_by(longest as usize).map(|offset| {
            let len = longest.min(len - offset);
            call.submit_with(stream, operation, &uses(offset, len), || piece(offset, len))
        });
        noted(statuses.find(|&status| status != sys::SUCCESS).unwrap_or(sys::SUCCESS))
    }
}

/// Has `enqueue` make a 2D or a 3D copy that names no more than it moves.
///
/// # Safety
/// The stream must be valid, and `copy` null or readable.
unsafe fn rectangular<T: Rectangular>(
    call: &Call<impl Fn() -> Status>,
    stream: Handle,
    copy: *const T,
    enqueue: impl FnOnce(*const T) -> Status,
) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        let Some(copy) = copy.as_ref() else { return call.forward() };
        let copy = copy.cornered(|address| process::owner_of(address).is_some());
        call.submit_with(stream, DESCRIBED_COPY, &copy.uses().collect::<Uses>(), || enqueue(&copy))
    }
}

/// Forwards a call that carries out `count` operations, each naming what `uses` says.
///
/// # Safety
/// The stream must be valid, and `operations` null or the start of `count` operations.
unsafe fn described<'a, T: 'a, I: IntoIterator<Item = Use>>(
    call: &Call<impl Fn() -> Status>,
    stream: Handle,
    (operations, count): (*const T, usize),
    uses: impl Fn(&'a T) -> I,
) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        call.submit(stream, DESCRIBED_COPY, &items(operations, count).iter().flat_map(uses).collect::<Uses>())
    }
}

/// # Safety
/// The stream must be valid, and each list null or `count` long.
unsafe fn batch(
    call: &Call<impl Fn() -> Status>,
    stream: Handle,
    lists: [*const u64; 3],
    count: usize,
) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        let [to, from, sizes] = lists.map(|list| items(list, count));
        let sides = to.iter().zip(sizes).chain(from.iter().zip(sizes));
        let status =
            call.submit(stream, BATCH_COPY, &sides.map(|(&start, &len)| bytes(start, len)).collect::<Uses>());
        if status == sys::SUCCESS {
            to.iter().zip(from).zip(sizes).for_each(|((&to, &from), &len)| note_copy(to, from, len));
        }
        status
    }
}

hooks! { |call, real|
    "cuMemcpy" 4000 fn cuMemcpy | cuMemcpy_ptds(to: Addr, from: Addr, len: u64) {
        copy_across(&call, None, [to, from], len)
            .unwrap_or_else(|| in_pieces(&call, 0, [to, from], len, |at, len| real(to + at, from + at, len)))
    }
    "cuMemcpyAsync" 4000 fn cuMemcpyAsync | cuMemcpyAsync_ptsz(to: Addr, from: Addr, len: u64, stream: Handle) {
        copy_across(&call, Some(stream), [to, from], len)
            .unwrap_or_else(|| in_pieces(&call, stream, [to, from], len, |at, len| real(to + at, from + at, len, stream)))
    }
    "cuMemcpyHtoD" 3020 fn cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds(to: Addr, from: Addr, len: u64) {
        in_pieces(&call, 0, [to, from], len, |at, len| real(to + at, from + at, len))
    }
    "cuMemcpyHtoDAsync" 3020 fn cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz(to: Addr, from: Addr, len: u64, stream: Handle) {
        in_pieces(&call, stream, [to, from], len, |at, len| real(to + at, from + at, len, stream))
    }
    "cuMemcpyDtoH" 3020 fn cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds(to: Addr, from: Addr, len: u64) {
        in_pieces(&call, 0, [to, from], len, |at, len| real(to + at, from + at, len))
    }
    "cuMemcpyDtoHAsync" 3020 fn cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz(to: Addr, from: Addr, len: u64, stream: Handle) {
        in_pieces(&call, stream, [to, from], len, |at, len| real(to + at, from + at, len, stream))
    }
    "cuMemcpyDtoD" 3020 fn cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds(to: Addr, from: Addr, len: u64) {
        copy_across(&call, None, [to, from], len)
            .unwrap_or_else(|| in_pieces(&call, 0, [to, from], len, |at, len| real(to + at, from + at, len)))
    }
    "cuMemcpyDtoDAsync" 3020 fn cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz(to: Addr, from: Addr, len: u64, stream: Handle) {
        copy_across(&call, Some(stream), [to, from], len)
            .unwrap_or_else(|| in_pieces(&call, stream, [to, from], len, |at, len| real(to + at, from + at, len, stream)))
    }
    "cuMemcpyPeer" 4000 fn cuMemcpyPeer | cuMemcpyPeer_ptds(to: Addr, to_context: Handle, from: Addr, from_context: Handle, len: u64) {
        in_pieces(&call, 0, [to, from], len, |at, len| real(to + at, to_context, from + at, from_context, len))
    }
    "cuMemcpyPeerAsync" 4000 fn cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz(
        to: Addr, to_context: Handle, from: Addr, from_context: Handle, len: u64, stream: Handle,
    ) {
        in_pieces(&call, stream, [to, from], len, |at, len| real(to + at, to_context, from + at, from_context, len, stream))
    }
    "cuMemcpyWithAttributesAsync" 13020 fn cuMemcpyWithAttributesAsync | cuMemcpyWithAttributesAsync_ptsz(
        to: Addr, from: Addr, len: u64, attributes: usize, stream: Handle,
    ) {
        in_pieces(&call, stream, [to, from], len, |at, len| real(to + at, from + at, len, attributes, stream))
    }
    "cuMemcpyDtoA" 3020 fn cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds(array: Handle, offset: u64, from: Addr, len: u64) {
        call.submit(0, ARRAY_COPY, &[bytes(from, len)])
    }
    "cuMemcpyAtoD" 3020 fn cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds(to: Addr, array: Handle, offset: u64, len: u64) {
        call.submit(0, ARRAY_COPY, &[bytes(to, len)])
    }

    "cuMemcpy2D" 3020 fn cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds(copy: *const Copy2d) {
        rectangular(&call, 0, copy, real)
    }
    "cuMemcpy2DUnaligned" 3020 fn cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds(copy: *const Copy2d) {
        rectangular(&call, 0, copy, real)
    }
    "cuMemcpy2DAsync" 3020 fn cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz(copy: *const Copy2d, stream: Handle) {
        rectangular(&call, stream, copy, |copy| real(copy, stream))
    }
    "cuMemcpy3D" 3020 fn cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds(copy: *const Copy3d) {
        rectangular(&call, 0, copy, real)
    }
    "cuMemcpy3DAsync" 3020 fn cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz(copy: *const Copy3d, stream: Handle) {
        rectangular(&call, stream, copy, |copy| real(copy, stream))
    }
    "cuMemcpy3DPeer" 4000 fn cuMemcpy3DPeer | cuMemcpy3DPeer_ptds(copy: *const Copy3d) {
        rectangular(&call, 0, copy, real)
    }
    "cuMemcpy3DPeerAsync" 4000 fn cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz(copy: *const Copy3d, stream: Handle) {
        rectangular(&call, stream, copy, |copy| real(copy, stream))
    }

    "cuMemcpyBatchAsync" 12080 fn cuMemcpyBatchAsync | cuMemcpyBatchAsync_ptsz(
        to: *const Addr, from: *const Addr, sizes: *const u64, count: usize, attributes: usize, indices: usize,
        attribute_count: usize, failed: *mut usize, stream: Handle,
    ) {
        batch(&call, stream, [to, from, sizes], count)
    }
    "cuMemcpyBatchAsync" 13000 fn cuMemcpyBatchAsync_v2 | cuMemcpyBatchAsync_v2_ptsz(
        to: *const Addr, from: *const Addr, sizes: *const u64, count: usize, attributes: usize, indices: usize,
        attribute_count: usize, stream: Handle,
    ) {
        batch(&call, stream, [to, from, sizes], count)
    }
    "cuMemcpy3DBatchAsync" 12080 fn cuMemcpy3DBatchAsync | cuMemcpy3DBatchAsync_ptsz(
        count: usize, copies: *const BatchCopy3d, failed: *mut usize, flags: u64, stream: Handle,
    ) {
        described(&call, stream, (copies, count), BatchCopy3d::uses)
    }
    "cuMemcpy3DBatchAsync" 13000 fn cuMemcpy3DBatchAsync_v2 | cuMemcpy3DBatchAsync_v2_ptsz(
        count: usize, copies: *const BatchCopy3d, flags: u64, stream: Handle,
    ) {
        described(&call, stream, (copies, count), BatchCopy3d::uses)
    }
    "cuMemcpy3DWithAttributesAsync" 13020 fn cuMemcpy3DWithAttributesAsync | cuMemcpy3DWithAttributesAsync_ptsz(
        copy: *const BatchCopy3d, flags: u64, stream: Handle,
    ) {
        described(&call, stream, (copy, 1), BatchCopy3d::uses)
    }
    "cuMemBatchDecompressAsync" 12060 fn cuMemBatchDecompressAsync | cuMemBatchDecompressAsync_ptsz(
        list: *const Decompression, count: usize, flags: u32, failed: *mut usize, stream: Handle,
    ) {
        described(&call, stream, (list, count), |item| item.addresses.map(Use::Buffer))
    }
    "cuFabricCpyBatchAsync" 13050 fn cuFabricCpyBatchAsync | cuFabricCpyBatchAsync_ptsz(
        count: usize, copies: usize, flags: u64, stream: Handle,
    ) {
        call.submit(stream, BATCH_COPY, &[Use::Everything])
    }
}
