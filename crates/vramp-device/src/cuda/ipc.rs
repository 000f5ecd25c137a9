//! Plain device memory that processes share through CUDA IPC. The device's context must be current.

use super::check;
use crate::{Addr, Key, Result};

const LAZY_ENABLE_PEER_ACCESS: u32 = 1;

crate::driver_functions! {
    fn cuMemAlloc_v2(start: *mut Addr, len: u64);
    fn cuMemFree_v2(start: Addr);
    fn cuIpcGetMemHandle(key: *mut Key, start: Addr);
    fn cuIpcOpenMemHandle_v2(start: *mut Addr, key: Key, flags: u32);
}

pub fn create(len: u64) -> Result<(Addr, Key)> {
    let (mut start, mut key) = (0, Key([0; 8]));
    // SAFETY: a key has the size of a `CUipcMemHandle`, and the calls only write their results.
    unsafe {
        check("cuMemAlloc", cuMemAlloc_v2(&mut start, len))?;
        check("cuIpcGetMemHandle", cuIpcGetMemHandle(&mut key, start))
            .inspect_err(|_| _ = cuMemFree_v2(start))?;
    }
    Ok((start, key))
}

pub fn open(key: Key) -> Result<Addr> {
    let mut start = 0;
    // SAFETY: the driver checks the key, and only writes its result.
    check("cuIpcOpenMemHandle", unsafe { cuIpcOpenMemHandle_v2(&mut start, key, LAZY_ENABLE_PEER_ACCESS) })?;
    Ok(start)
}
