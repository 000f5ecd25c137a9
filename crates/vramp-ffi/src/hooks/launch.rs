//! Kernel launches.

use std::ffi::c_void;

use vramp_device::cuda::sys::{Handle, Status};

use super::capture::is_capturing;
use crate::abi::LaunchConfig;
use crate::hook::{Call, hooks};
use crate::scan::{Uses, scan_launch};
use crate::{process, report};

type Pointers = *mut *mut c_void;

/// # Safety
/// The arguments must be valid for `cuLaunchKernel`.
#[inline]
unsafe fn launch(
    call: &Call<impl Fn() -> Status>,
    function: Handle,
    stream: Handle,
    params: Pointers,
    extra: Pointers,
) -> Status {
    // SAFETY: the stream is valid.
    let Some(active) = process::active().filter(|_| unsafe { !is_capturing(call.resolve(stream)) }) else {
        return call.forward();
    };
    let mut uses = Uses::new();
    // SAFETY: as the caller promises.
    unsafe {
        match scan_launch(function, params, extra, &active.runtime.heap(), &mut uses) {
            Ok(()) => call.submit(stream, &uses),
            Err(error) => report::unreadable_launch(error),
        }
    }
}

fn refuse_old_launch() -> Status {
    report::refusal(
        "cuLaunch, cuLaunchGrid and multi-device launches are deprecated, and vramp cannot see their parameters; use cuLaunchKernel",
    )
}

hooks! { |call, real|
    "cuLaunchKernel" 4000 fn cuLaunchKernel | cuLaunchKernel_ptsz(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: Handle, params: Pointers, extra: Pointers,
    ) {
        launch(&call, function, stream, params, extra)
    }
    "cuLaunchKernelEx" 11060 fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(
        config: *const LaunchConfig, function: Handle, params: Pointers, extra: Pointers,
    ) {
        config.as_ref().map_or_else(|| call.forward(), |config| launch(&call, function, config.stream, params, extra))
    }
    "cuLaunchCooperativeKernel" 9000 fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: Handle, params: Pointers,
    ) {
        launch(&call, function, stream, params, std::ptr::null_mut())
    }

    "cuLaunch" 2000 fn cuLaunch(function: Handle) {
        refuse_old_launch()
    }
    "cuLaunchGrid" 2000 fn cuLaunchGrid(function: Handle, width: i32, height: i32) {
        refuse_old_launch()
    }
    "cuLaunchGridAsync" 2000 fn cuLaunchGridAsync(function: Handle, width: i32, height: i32, stream: Handle) {
        refuse_old_launch()
    }
    "cuLaunchCooperativeKernelMultiDevice" 9000 fn cuLaunchCooperativeKernelMultiDevice(list: usize, count: u32, flags: u32) {
        refuse_old_launch()
    }
}
