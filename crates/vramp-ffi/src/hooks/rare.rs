//! Seldom-used calls that would reach a buffer, or change an event, behind vramp's back.

use vramp_device::Addr;
use vramp_device::cuda::sys::{Handle, Status};

use super::stream::void_event;
use crate::hook::{Call, hooks};
use crate::{process, report};

/// A `CUeglFrame`. Each plane is an address or an array's handle.
#[derive(Clone, Copy)]
#[repr(C)]
struct VideoFrame {
    planes: [Addr; 3],
    shape: [u32; 4],
    plane_count: u32,
    format: [u32; 4],
}

/// Refuses a call that would hand a buffer's physical memory to other hardware.
fn unless_paged(call: &Call<impl Fn() -> Status>, addresses: &[Addr]) -> Status {
    if addresses.iter().all(|&address| process::owner_of(address).is_none()) {
        return call.forward();
    }
    let (name, _) = crate::harmless::split(call.symbol);
    report::refusal(&format!(
        "{name} cannot use memory that vramp pages; make that buffer with cuMemCreate, or run without vramp"
    ))
}

hooks! { |call, real|
    "cuMulticastBindAddr" 12010 fn cuMulticastBindAddr(group: u64, offset: u64, address: Addr, len: u64, flags: u64) {
        unless_paged(&call, &[address])
    }
    "cuMulticastBindAddr" 13010 fn cuMulticastBindAddr_v2(
        group: u64, device: i32, offset: u64, address: Addr, len: u64, flags: u64,
    ) {
        unless_paged(&call, &[address])
    }
    "cuLogicalEndpointBindAddr" 13030 fn cuLogicalEndpointBindAddr(
        endpoint: u32, device: i32, offset: u64, address: Addr, len: u64, flags: u64,
    ) {
        unless_paged(&call, &[address])
    }
    "cuEGLStreamProducerPresentFrame" 7000 fn cuEGLStreamProducerPresentFrame(
        connection: usize, frame: VideoFrame, stream: usize,
    ) {
        unless_paged(&call, &frame.planes[..frame.planes.len().min(frame.plane_count as usize)])
    }
    "cuStreamBeginCaptureToCig" 13010 fn cuStreamBeginCaptureToCig | cuStreamBeginCaptureToCig_ptsz(
        stream: Handle, parameters: usize,
    ) {
        report::refusal("vramp cannot tell when a graphics queue runs captured work; run this program without vramp")
    }

    "cuCtxRecordEvent" 12050 fn cuCtxRecordEvent(context: Handle, event: Handle) {
        void_event(&call, event)
    }
    "cuGreenCtxRecordEvent" 12040 fn cuGreenCtxRecordEvent(context: Handle, event: Handle) {
        void_event(&call, event)
    }
}
