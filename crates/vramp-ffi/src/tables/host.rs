//! Tables in pinned host memory, which a kernel is given and reads in place.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Status};

use crate::hook::{Call, hooks};
use crate::pointers::{Memory, memory_at};

/// A table ends where this many words in a row hold no pointer.
const LONGEST_GAP: u64 = 32;
/// Registers of another device, which must not be read.
const REGISTER_IO_MEMORY: u32 = 4;
/// No processor has smaller pages.
const PAGE: u64 = 4096;

/// The end of each pinned range, by its start. A context takes its ranges with it unseen.
static PINNED: RwLock<BTreeMap<Addr, Addr>> = RwLock::new(BTreeMap::new());
static LOWEST: AtomicU64 = AtomicU64::new(Addr::MAX);
static HIGHEST: AtomicU64 = AtomicU64::new(0);

fn pin(status: Status, start: impl FnOnce() -> Addr, len: u64) -> Status {
    if status == sys::SUCCESS {
        let start = start();
        PINNED.write().insert(start, start + len);
        LOWEST.fetch_min(start, Ordering::Relaxed);
        HIGHEST.fetch_max(start + len, Ordering::Relaxed);
    }
    status
}

fn unpin(call: &Call<impl Fn() -> Status>, start: Addr) -> Status {
    PINNED.write().remove(&start);
    call.forward()
}

/// A program may unmap memory that it has left registered.
fn is_mapped(address: Addr) -> bool {
    // SAFETY: the call takes any address, and with this flag changes nothing.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as u64;
        libc::msync((address / page * page) as *mut _, 1, libc::MS_ASYNC) == 0
    }
}

#[cold]
fn read_table(start: Addr, heaps: &Range<Addr>, mut found: impl FnMut(Addr)) {
    let pinned = PINNED.read();
    let end = pinned.range(..=start).next_back().map_or(0, |(_, &end)| end);
    if start >= end || !start.is_multiple_of(8) || memory_at(start) != Memory::Pinned {
        return;
    }
    let (mut at, mut gap) = (start, 0);
    while at + 8 <= end && gap < LONGEST_GAP && ((at != start && !at.is_multiple_of(PAGE)) || is_mapped(at)) {
        // SAFETY: the word is aligned and mapped, and cannot be freed while the lock is held.
        let word = unsafe { (at as *const Addr).read_volatile() };
        (at, gap) = (at + 8, if heaps.contains(&word) { 0 } else { gap + 1 });
        if gap == 0 {
            found(word);
        }
    }
}

/// Calls `found` with each address in `heaps` that is in a table which `bytes` point to, and with the
/// offset of that pointer.
#[inline]
pub fn find_pointers(bytes: &[u8], heaps: &Range<Addr>, mut found: impl FnMut(usize, Addr)) {
    let pinned = LOWEST.load(Ordering::Relaxed)..HIGHEST.load(Ordering::Relaxed);
    for (index, word) in bytes.as_chunks().0.iter().copied().map(Addr::from_ne_bytes).enumerate() {
        if pinned.contains(&word) {
            read_table(word, heaps, |address| found(index * 8, address));
        }
    }
}

hooks! { |call, real|
    "cuMemAllocHost" 3020 fn cuMemAllocHost_v2(out: *mut Addr, len: u64) {
        pin(call.forward(), || *out, len)
    }
    "cuMemHostAlloc" 2020 fn cuMemHostAlloc(out: *mut Addr, len: u64, flags: u32) {
        pin(call.forward(), || *out, len)
    }
    "cuMemHostRegister" 6050 fn cuMemHostRegister_v2(start: Addr, len: u64, flags: u32) {
        pin(call.forward(), || start, if flags & REGISTER_IO_MEMORY == 0 { len } else { 0 })
    }
    "cuMemFreeHost" 2000 fn cuMemFreeHost(start: Addr) {
        unpin(&call, start)
    }
    "cuMemHostUnregister" 4000 fn cuMemHostUnregister(start: Addr) {
        unpin(&call, start)
    }
}
