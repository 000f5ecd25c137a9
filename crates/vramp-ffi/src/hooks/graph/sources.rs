//! Host memory that a graph uploads. Its bytes are read at each launch, and so are its pointers.

use std::ops::Range;

use vramp::Use;
use vramp_device::Addr;

use crate::abi::MEMORY_DEVICE;
use crate::process;
use crate::scan::{Uses, scan};

/// A larger upload is taken for data, since reading it would hold every launch up.
const LARGEST_TABLE: u64 = 64 << 10;
const ATTRIBUTE_MEMORY_TYPE: u32 = 2;
const ATTRIBUTE_HOST_POINTER: u32 = 4;

vramp_device::driver_functions! {
    fn cuPointerGetAttributes(count: u32, attributes: *const u32, values: *const *mut u64, address: Addr);
}

/// One attribute of an address. It is 0 for one that the driver does not know.
fn attribute(which: u32, address: Addr) -> u64 {
    let mut value = 0;
    // SAFETY: the call takes any address, and writes at most 8 bytes.
    unsafe { cuPointerGetAttributes(1, &which, &(&raw mut value), address) };
    value
}

/// Whether the source of a copy is host memory of a size worth reading.
pub fn may_hold_pointers(source: &Range<Addr>) -> bool {
    (8..=LARGEST_TABLE).contains(&(source.end - source.start))
        && attribute(ATTRIBUTE_MEMORY_TYPE, source.start) != u64::from(MEMORY_DEVICE)
}

/// Fills `bytes` from `start`, unless the program has freed that memory. A copy that does not run,
/// such as one in a branch not taken, may still name it.
fn read(start: Addr, bytes: &mut [u8]) -> bool {
    let len = bytes.len();
    let [to, from] = [bytes.as_mut_ptr(), start as *mut u8]
        .map(|base| libc::iovec { iov_base: base.cast(), iov_len: len });
    // SAFETY: the kernel checks the source, and the destination is `bytes`.
    if unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) } == len as isize {
        return true;
    }
    // That call cannot read some of the driver's mappings, and sandboxes may forbid it.
    let is_pinned =
        [start, start + len as u64 - 1].iter().all(|&at| attribute(ATTRIBUTE_HOST_POINTER, at) == at);
    if is_pinned {
        // SAFETY: the driver says that the host can address these bytes.
        unsafe { std::ptr::copy_nonoverlapping(start as *const u8, bytes.as_mut_ptr(), len) };
    }
    is_pinned
}

/// The buffers that `sources` point to now.
pub fn pointers_in(sources: &[Range<Addr>]) -> impl Iterator<Item = Use> {
    let (mut bytes, mut uses) = (Vec::new(), Uses::new());
    for (source, heaps) in sources.iter().filter_map(|source| Some((source, process::heaps()?))) {
        bytes.resize((source.end - source.start) as usize, 0);
        if read(source.start, &mut bytes) {
            scan(&bytes, &heaps, &mut uses);
        }
    }
    uses.into_iter()
}
