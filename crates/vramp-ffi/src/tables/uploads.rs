//! Tables that a copy writes: uploaded from the host, or carried over from another table.

use std::ops::Range;

use vramp_device::Addr;

use super::{TABLES, buffer_at, change, exist, forget, targets_in};
use crate::abi::items;
use crate::hooks::capture;
use crate::pointers::{Memory, memory_at};
use crate::process;

/// An upload is read to its end only if its first this many bytes hold a pointer.
const FIRST_LOOK: usize = 16 << 10;
/// A graph's larger upload is taken for data, since reading it would hold every launch up.
const LARGEST_GRAPH_TABLE: u64 = 64 << 10;

/// The bytes of a graph's source, unless they are not there: the program may have freed what a branch
/// not taken names, and a graph's own allocation has no memory until it runs.
fn read_if_there(source: &Range<Addr>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; (source.end - source.start) as usize];
    let [to, from] = [bytes.as_mut_ptr(), source.start as *mut u8]
        .map(|base| libc::iovec { iov_base: base.cast(), iov_len: bytes.len() });
    // SAFETY: the kernel checks the source, and the destination is `bytes`.
    if unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) } == bytes.len() as isize {
        return Some(bytes);
    }
    // That call cannot read some of the driver's mappings, and sandboxes may forbid it.
    let is_pinned = [source.start, source.end - 1].into_iter().all(|at| memory_at(at) == Memory::Pinned);
    // SAFETY: the driver says that the host can address these bytes.
    is_pinned.then(|| unsafe { items(source.start as *const u8, bytes.len()) }.to_vec())
}

/// Whether the source of a graph's copy is host memory of a size worth reading.
pub fn may_hold_pointers(source: &Range<Addr>) -> bool {
    (8..=LARGEST_GRAPH_TABLE).contains(&(source.end - source.start))
        && memory_at(source.start) != Memory::Device
}

/// What such sources point to now. A graph uploads their bytes anew at each launch.
pub fn targets_of(sources: &[Range<Addr>]) -> impl Iterator<Item = Addr> {
    sources.iter().filter_map(|source| Some(targets_in(&read_if_there(source)?, source.start))).flatten()
}

/// Notes a copy that the driver has accepted.
///
/// # Safety
/// If `from` is host memory, `len` bytes of it must be readable.
pub unsafe fn note_copy(to: Addr, from: Addr, len: u64) {
    if process::all().is_empty() || len < size_of::<Addr>() as u64 {
        return;
    }
    let targets = match memory_at(from) {
        // The driver may know as little of a graph's own allocation as of pageable memory.
        Memory::Pageable if capture::is_any_open() => {
            targets_in(&read_if_there(&(from..from + len.min(LARGEST_GRAPH_TABLE))).unwrap_or_default(), to)
        }
        Memory::Pageable | Memory::Pinned => {
            // SAFETY: as the caller promises.
            let bytes = unsafe { items(from as *const u8, len as usize) };
            let first = targets_in(&bytes[..bytes.len().min(FIRST_LOOK)], to);
            if first.is_empty() || bytes.len() <= FIRST_LOOK { first } else { targets_in(bytes, to) }
        }
        Memory::Device if exist() => {
            let (first, tables) = (buffer_at(from).map_or(from, |buffer| buffer.start), TABLES.read());
            [&tables.in_heaps, &tables.outside]
                .iter()
                .flat_map(|links| links.targets(first..from + len, from))
                .collect()
        }
        _ => return,
    };
    // A copy that is only being captured overwrites nothing yet.
    if !capture::is_any_open() {
        forget(to..to + len);
    }
    if !targets.is_empty() && memory_at(to) == Memory::Device {
        change(to, |links| links.add(to..to + len, &targets));
    }
}
