//! Memsets. Their counts are of elements, not bytes.

use vramp_device::Addr;
use vramp_device::cuda::sys::Handle;
use vramp_runtime::Operation;

use super::copy::in_pieces;
use crate::abi::rows;
use crate::hook::hooks;

hooks! { |call, real|
    "cuMemsetD8" 3020 fn cuMemsetD8_v2 | cuMemsetD8_v2_ptds(to: Addr, value: u8, count: u64) {
        in_pieces(&call, 0, [to], count, |at, len| real(to + at, value, len))
    }
    "cuMemsetD8Async" 3020 fn cuMemsetD8Async | cuMemsetD8Async_ptsz(to: Addr, value: u8, count: u64, stream: Handle) {
        in_pieces(&call, stream, [to], count, |at, len| real(to + at, value, len, stream))
    }
    "cuMemsetD16" 3020 fn cuMemsetD16_v2 | cuMemsetD16_v2_ptds(to: Addr, value: u16, count: u64) {
        in_pieces(&call, 0, [to], count.saturating_mul(2), |at, len| real(to + at, value, len / 2))
    }
    "cuMemsetD16Async" 3020 fn cuMemsetD16Async | cuMemsetD16Async_ptsz(to: Addr, value: u16, count: u64, stream: Handle) {
        in_pieces(&call, stream, [to], count.saturating_mul(2), |at, len| real(to + at, value, len / 2, stream))
    }
    "cuMemsetD32" 3020 fn cuMemsetD32_v2 | cuMemsetD32_v2_ptds(to: Addr, value: u32, count: u64) {
        in_pieces(&call, 0, [to], count.saturating_mul(4), |at, len| real(to + at, value, len / 4))
    }
    "cuMemsetD32Async" 3020 fn cuMemsetD32Async | cuMemsetD32Async_ptsz(to: Addr, value: u32, count: u64, stream: Handle) {
        in_pieces(&call, stream, [to], count.saturating_mul(4), |at, len| real(to + at, value, len / 4, stream))
    }

    "cuMemsetD2D8" 3020 fn cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds(to: Addr, pitch: u64, value: u8, width: u64, height: u64) {
        call.submit(0, Operation::MEMSET, &[rows(to, pitch, width, height)])
    }
    "cuMemsetD2D8Async" 3020 fn cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz(
        to: Addr, pitch: u64, value: u8, width: u64, height: u64, stream: Handle,
    ) {
        call.submit(stream, Operation::MEMSET, &[rows(to, pitch, width, height)])
    }
    "cuMemsetD2D16" 3020 fn cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds(to: Addr, pitch: u64, value: u16, width: u64, height: u64) {
        call.submit(0, Operation::MEMSET, &[rows(to, pitch, width.saturating_mul(2), height)])
    }
    "cuMemsetD2D16Async" 3020 fn cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz(
        to: Addr, pitch: u64, value: u16, width: u64, height: u64, stream: Handle,
    ) {
        call.submit(stream, Operation::MEMSET, &[rows(to, pitch, width.saturating_mul(2), height)])
    }
    "cuMemsetD2D32" 3020 fn cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds(to: Addr, pitch: u64, value: u32, width: u64, height: u64) {
        call.submit(0, Operation::MEMSET, &[rows(to, pitch, width.saturating_mul(4), height)])
    }
    "cuMemsetD2D32Async" 3020 fn cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz(
        to: Addr, pitch: u64, value: u32, width: u64, height: u64, stream: Handle,
    ) {
        call.submit(stream, Operation::MEMSET, &[rows(to, pitch, width.saturating_mul(4), height)])
    }
}
