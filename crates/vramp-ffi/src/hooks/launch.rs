//! Kernel launches.

use std::ffi::{CStr, c_char, c_void};

use smallvec::SmallVec;
use vramp_device::cuda::Scope;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_runtime::{Operation, Use};

use super::capture::is_capturing;
use super::stream::forget_event;
use crate::abi::{LaunchConfig, items};
use crate::hook::{Call, hooks};
use crate::scan::{Uses, find_in_launch};
use crate::tables::built;
use crate::{process, report};

type Pointers = *mut *mut c_void;

/// The attributes by which a launch records an event, which then stands for other work than before.
const EVENT_ATTRIBUTES: [u32; 2] = [7, 12];

vramp_device::driver_functions! {
    fn cuFuncGetName(name: *mut *const c_char, function: Handle);
    fn cuKernelGetName(name: *mut *const c_char, kernel: Handle);
}

/// # Safety
/// `function` must be null, a `CUfunction` or a `CUkernel`.
unsafe fn name_of(function: u64) -> Option<String> {
    let (function, mut name) = (function as Handle, std::ptr::null());
    // SAFETY: the driver checks the handle's kind, and its name is a C string that lives as long.
    unsafe {
        let _scope = Scope::enter(0).ok().filter(|_| function != 0)?;
        let is_named = [cuFuncGetName, cuKernelGetName]
            .iter()
            .any(|query| query(&mut name, function) == sys::SUCCESS && !name.is_null());
        is_named.then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

/// # Safety
/// The arguments must be valid for `cuLaunchKernel`.
#[inline]
unsafe fn launch(
    call: &Call<impl Fn() -> Status>,
    function: Handle,
    (shared_bytes, stream): (u32, Handle),
    params: Pointers,
    extra: Pointers,
) -> Status {
    // SAFETY: the stream is valid.
    let Some(heaps) = process::heaps().filter(|_| unsafe { !is_capturing(call.resolve(stream)) }) else {
        return call.forward();
    };
    if let Some(active) = process::sole().filter(|active| active.runtime.is_dormant()) {
        // SAFETY: the stream is valid, and the hooks tell the runtime of captures and of its end.
        let launch = unsafe { call.queue(stream).and_then(|queue| active.runtime.dormant_launch(queue)) };
        if let Some(launch) = launch {
            match launch.run(&call.forward) {
                // Frames can go back to the driver only once it is known which the launch needs.
                Ok(sys::OUT_OF_MEMORY) => active.runtime.wake(),
                status => return status.unwrap_or_else(report::failure),
            }
        }
    }
    let mut pointers = SmallVec::<[_; 8]>::new();
    // SAFETY: as the caller promises, and `queue` gives none that is capturing.
    unsafe {
        if let Err(error) = find_in_launch(function, params, extra, &heaps, |pointer| pointers.push(pointer))
        {
            return report::unreadable_launch(error);
        }
        let uses: Uses = pointers.iter().map(|pointer| Use::Buffer(pointer.address)).collect();
        let status = call.submit(stream, Operation::looked_up(function as u64, name_of), &uses);
        if status == sys::SUCCESS {
            built::note_launch(function, shared_bytes, &pointers, || call.queue(stream));
        }
        status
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
        launch(&call, function, (shared, stream), params, extra)
    }
    "cuLaunchKernelEx" 11060 fn cuLaunchKernelEx | cuLaunchKernelEx_ptsz(
        config: *const LaunchConfig, function: Handle, params: Pointers, extra: Pointers,
    ) {
        let Some(config) = config.as_ref() else { return call.forward() };
        for attribute in items(config.attributes, config.attribute_count as usize) {
            if EVENT_ATTRIBUTES.contains(&attribute.kind) {
                forget_event(Some(attribute.value[0]));
            }
        }
        launch(&call, function, (config.geometry[6], config.stream), params, extra)
    }
    "cuLaunchCooperativeKernel" 9000 fn cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: Handle, params: Pointers,
    ) {
        launch(&call, function, (shared, stream), params, std::ptr::null_mut())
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
