//! Finds the heap's addresses among a kernel's parameters.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_device::cuda::{Scope, check};
use vramp_device::{Addr, Result};
use vramp_runtime::Use;

use crate::abi::items;
use crate::tables;

pub type Uses = SmallVec<[Use; 8]>;

/// An address in a heap that a launch is given.
#[derive(Clone, Copy)]
pub struct Pointer {
    /// Where it is among the parameters, not counting the padding between them.
    pub offset: u32,
    pub address: Addr,
    /// Whether it is the parameter itself, and not in a table in host memory that the parameter points to.
    pub is_direct: bool,
}

const EXTRA_END: usize = 0;
const EXTRA_BUFFER: usize = 1;
const EXTRA_SIZE: usize = 2;

vramp_device::driver_functions! {
    fn cuFuncGetParamInfo(function: Handle, index: usize, offset: *mut usize, size: *mut usize);
    fn cuKernelGetParamInfo(kernel: Handle, index: usize, offset: *mut usize, size: *mut usize);
}

/// The size of each parameter of each kernel.
static LAYOUTS: LazyLock<RwLock<FxHashMap<Handle, Box<[usize]>>>> = LazyLock::new(Default::default);

/// Forgets every layout, since the handles of unloaded kernels are used again.
pub fn forget_layouts() {
    LAYOUTS.write().clear();
    tables::built::forget_kernels();
}

/// # Safety
/// `function` must be a `CUfunction` or a `CUkernel`.
unsafe fn learn_layout(function: Handle) -> Result<Box<[usize]>> {
    type Query = unsafe fn(Handle, usize, *mut usize, *mut usize) -> Status;
    let sizes = |name, query: Query| {
        let mut sizes = Vec::new();
        loop {
            let mut size = 0;
            // SAFETY: the driver checks the handle's kind, and only writes the results.
            match unsafe { query(function, sizes.len(), &mut 0, &mut size) } {
                sys::INVALID_VALUE => return Ok(sizes.into_boxed_slice()),
                status => check(name, status).map(|()| sizes.push(size))?,
            }
        }
    };
    // SAFETY: 0 stays in the current context.
    let _scope = unsafe { Scope::enter(0) }?;
    let as_kernel = || sizes("cuKernelGetParamInfo", cuKernelGetParamInfo);
    match sizes("cuFuncGetParamInfo", cuFuncGetParamInfo) {
        Ok(sizes) if !sizes.is_empty() => Ok(sizes),
        // The status for "no such parameter" could also mean "no such function".
        Ok(none) => as_kernel().or(Ok(none)),
        Err(error) if !matches!(error, vramp_device::Error::Driver { code: sys::INVALID_HANDLE, .. }) => {
            as_kernel().ok().filter(|sizes| !sizes.is_empty()).ok_or(error)
        }
        Err(_) => as_kernel(),
    }
}

/// Calls `found` with the offset and the value of every 8 bytes, at any alignment, that form an
/// address in `heap`.
#[inline]
pub fn find_pointers(bytes: &[u8], heap: &Range<Addr>, mut found: impl FnMut(usize, Addr)) {
    let Some(last) = bytes.len().checked_sub(8) else { return };
    let mut check = |at: usize| {
        let word = u64::from_le_bytes(bytes[at..at + 8].try_into().expect("8 bytes"));
        if heap.contains(&word) {
            found(at, word);
        }
    };
    // Addresses in the heap have one of very few values in their sixth byte.
    let (first, final_value) = (heap.start >> 40, (heap.end - 1) >> 40);
    if last < 16 || final_value - first > 2 {
        return (0..=last).for_each(check);
    }
    let [a, b, c] = [first, (first + 1).min(final_value), final_value].map(|value| value as u8);
    memchr::memchr3_iter(a, b, c, &bytes[5..=last + 5]).for_each(&mut check);
}

/// Calls `found` with each address in a launch's parameters, given in either of the driver's two forms.
///
/// # Safety
/// The arguments must be valid for `cuLaunchKernel`.
#[inline]
pub unsafe fn find_in_launch(
    function: Handle,
    params: *mut *mut c_void,
    mut extra: *mut *mut c_void,
    heap: &Range<Addr>,
    mut found: impl FnMut(Pointer),
) -> Result<()> {
    let mut before = 0;
    let mut scan = |bytes: &[u8]| {
        let mut found =
            |at, address, is_direct| found(Pointer { offset: (before + at) as u32, address, is_direct });
        find_pointers(bytes, heap, |at, address| found(at, address, true));
        tables::host::find_pointers(bytes, heap, |at, address| found(at, address, false));
        before += bytes.len();
    };
    // SAFETY: `params` has a pointer for each parameter, and `extra` is pairs that end in a 0 key.
    unsafe {
        if !params.is_null() && function != 0 {
            let mut layouts = LAYOUTS.read();
            while !layouts.contains_key(&function) {
                drop(layouts);
                let layout = learn_layout(function)?;
                LAYOUTS.write().insert(function, layout);
                layouts = LAYOUTS.read();
            }
            let sizes = &layouts[&function];
            for (&param, &size) in items(params, sizes.len()).iter().zip(sizes) {
                scan(items(param.cast(), size));
            }
        }
        let (mut buffer, mut size) = (std::ptr::null_mut(), 0);
        while !extra.is_null() && *extra as usize != EXTRA_END {
            match (*extra as usize, *extra.add(1)) {
                (EXTRA_BUFFER, value) => buffer = value,
                (EXTRA_SIZE, value) if !value.is_null() => size = *value.cast::<usize>(),
                _ => return check("reading a launch's extra parameters", sys::INVALID_VALUE),
            }
            extra = extra.add(2);
        }
        scan(items(buffer.cast(), size));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_is_found_at_every_offset_of_every_size() {
        let heap = 0x6dff_0000_0000_u64..0x6dff_0000_0000 + (2 << 40);
        for address in [heap.start, heap.start + (1 << 40) + 77, heap.end - 1] {
            for size in 8..80 {
                for at in 0..=size - 8 {
                    let (mut bytes, mut found) = (vec![0x6d; size], Vec::new());
                    bytes[at..at + 8].copy_from_slice(&address.to_le_bytes());
                    find_pointers(&bytes, &heap, |at, address| found.push((at, address)));
                    assert_eq!(found, [(at, address)], "{address:#x} at {at} of {size}");
                }
            }
        }
    }
}
