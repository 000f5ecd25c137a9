//! Tables that kernels build, as batched solvers' are.
//!
//! Parameters do not tell such a kernel from any other. So in a job that pages, the first time that a
//! kernel is given two buffers, vramp waits for it and looks at what each parameter points to. If that
//! holds pointers to the kernel's other buffers, the parameter is a table in every later launch too.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::LazyLock;

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use vramp_device::Addr;
use vramp_device::cuda::sys::Handle;
use vramp_runtime::Queue;

use super::survey::{self, LARGEST_TABLE_BUFFER, WINDOW};
use super::{buffer_at, change, reach, targets_in};
use crate::process;
use crate::scan::Pointer;

/// A kernel is looked at again if its pointers are in other parameters, up to this many times in all.
const MOST_LOOKS: usize = 8;
/// A kernel with this much dynamic shared memory is a matrix product or the like, and builds no table
/// for others. Libraries make new ones for each shape, so waiting for each would cost time for ever.
const LEAST_TILE_BYTES: u32 = 16 << 10;
/// A parameter that points to a table.
#[derive(Clone, Copy)]
struct Holder {
    offset: u32,
    /// Whether the kernel was seen to put new targets in it. If not, it may only read it.
    is_written: bool,
}

type Holders = SmallVec<[Holder; 2]>;

#[derive(Default)]
struct Kernel {
    looks: usize,
    /// What was found, by a hash of the offsets at which there were pointers.
    findings: SmallVec<[(u64, Holders); 1]>,
}

static KERNELS: LazyLock<RwLock<FxHashMap<Handle, Kernel>>> = LazyLock::new(Default::default);

/// Forgets every kernel, since the handles of unloaded ones are used again.
pub fn forget_kernels() {
    KERNELS.write().clear();
}

/// Notes the tables that a kernel builds, which has just been launched on the queue that `queue` gives.
///
/// # Safety
/// That queue must be valid, and not capturing.
#[inline]
pub unsafe fn note_launch(
    function: Handle,
    shared_bytes: u32,
    pointers: &[Pointer],
    queue: impl FnOnce() -> Option<Queue>,
) {
    if !survey::is_done() || pointers.len() < 2 || shared_bytes >= LEAST_TILE_BYTES {
        return;
    }
    let offsets = pointers.chunk_by(|a, b| a.offset == b.offset).map(|same| same[0].offset);
    let pattern = offsets.fold(0, |hash, offset| FxBuildHasher.hash_one((hash, offset)));
    let known = KERNELS.read().get(&function).and_then(|kernel| {
        let found =
            kernel.findings.iter().find(|(known, _)| *known == pattern).map(|(_, holders)| holders.clone());
        // Stale addresses in padding make for many patterns, all with the same tables.
        found.or_else(|| {
            (kernel.looks >= MOST_LOOKS)
                .then(|| kernel.findings.iter().flat_map(|(_, all)| all).copied().collect())
        })
    });
    // SAFETY: as the caller promises.
    let holders = known.or_else(|| unsafe { look(function, pattern, pointers, queue) }).unwrap_or_default();
    if !holders.is_empty() {
        link(&holders, pointers);
    }
}

/// # Safety
/// The queue must be valid, and not capturing.
unsafe fn look(
    function: Handle,
    pattern: u64,
    pointers: &[Pointer],
    queue: impl FnOnce() -> Option<Queue>,
) -> Option<Holders> {
    let live: SmallVec<[_; 8]> =
        pointers.iter().filter_map(|pointer| Some((pointer, buffer_at(pointer.address)?))).collect();
    let first = &live.first()?.1;
    live.iter().find(|(_, buffer)| buffer != first)?;
    KERNELS.write().entry(function).or_default().looks += 1;
    let (queue, mut holders) = (queue()?, Holders::new());
    let mut in_reach = reach(live.iter().map(|(pointer, _)| pointer.address));
    in_reach.extend(live.iter().map(|(_, buffer)| buffer.start));
    for active in process::all() {
        let own = || {
            live.iter().filter(|(pointer, buffer)| {
                pointer.is_direct
                    && pointer.address < buffer.end
                    && active.runtime.heap().contains(&buffer.start)
            })
        };
        let window = |(pointer, buffer): &(&Pointer, Range<Addr>)| {
            pointer.address..buffer.end.min(pointer.address + WINDOW)
        };
        let windows: Vec<_> = own().map(window).collect();
        if windows.is_empty() {
            continue;
        }
        // SAFETY: as the caller promises. An error of the device's will reach the program by itself.
        let contents = unsafe { active.runtime.peek(queue, &windows) }.ok()??;
        for ((pointer, buffer), bytes) in own().zip(contents) {
            let targets = targets_in(&bytes, pointer.address).into_iter().filter_map(buffer_at);
            let mut targets: Vec<_> = targets.map(|target| target.start).collect();
            targets.retain(|target| *target != buffer.start && in_reach.contains(target));
            if !targets.is_empty() {
                let known = reach([pointer.address]);
                holders.push(Holder {
                    offset: pointer.offset,
                    is_written: targets.iter().any(|target| !known.contains(target)),
                });
            }
        }
    }
    KERNELS.write().entry(function).or_default().findings.push((pattern, holders.clone()));
    Some(holders)
}

/// Makes each table lead to all else that the kernel could reach.
#[cold]
fn link(holders: &[Holder], pointers: &[Pointer]) {
    let holder_of = |pointer: &Pointer| {
        holders.iter().find(|holder| pointer.is_direct && holder.offset == pointer.offset)
    };
    let sources =
        pointers.iter().filter(|pointer| holder_of(pointer).is_none_or(|holder| !holder.is_written));
    let sources = sources.map(|pointer| pointer.address);
    let mut targets = reach(sources.clone());
    targets.extend(sources);
    for (pointer, holder) in pointers.iter().filter_map(|pointer| Some((pointer, holder_of(pointer)?))) {
        let Some(buffer) = buffer_at(pointer.address).filter(|buffer| pointer.address + 8 <= buffer.end)
        else {
            continue;
        };
        let others: Vec<_> = targets.iter().copied().filter(|target| !buffer.contains(target)).collect();
        let table = pointer.address..pointer.address + 8;
        change(table.start, |links| {
            // In a workspace each launch writes its table anew. Elsewhere it may come piece by piece.
            if holder.is_written && buffer.end - buffer.start > LARGEST_TABLE_BUFFER && !others.is_empty() {
                links.forget(table.clone());
            }
            links.add(table, &others);
        });
    }
}
