//! Where the process has device memory, in a form that can be asked without a lock.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use vramp_device::cuda::{Placement, placement};
use vramp_device::{Addr, Backend, hip};

use crate::devices::{self, Device};
use crate::{figures, host, setup};

struct Heap {
    range: Range<Addr>,
    device: OnceLock<&'static Device>,
    older: *mut Heap,
}

static NEWEST: AtomicPtr<Heap> = AtomicPtr::new(null_mut());

/// Device memory outside the heaps is noted in stretches of this many bytes.
const STRETCH: u64 = 2 << 20;
const STRETCHES: u64 = 1 << 20;
/// A bit for each stretch that has had any. Stretches that are far apart share a bit.
static OUTSIDE: [AtomicU64; STRETCHES as usize / 64] = [const { AtomicU64::new(0) }; STRETCHES as usize / 64];
static IS_ANYWHERE: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_heap(range: Range<Addr>) {
    let heap = Box::into_raw(Box::new(Heap { range, device: OnceLock::new(), older: null_mut() }));
    _ = NEWEST.fetch_update(Release, Acquire, |older| {
        // SAFETY: no other thread can see it yet.
        unsafe { (*heap).older = older };
        Some(heap)
    });
}

/// The device whose heap `address` is in, whether the interface has met that device or not.
#[inline]
pub fn heap_at(address: Addr) -> Option<&'static Device> {
    let mut next = NEWEST.load(Acquire);
    // SAFETY: each link is null, or a heap that is never changed or freed.
    while let Some(heap) = unsafe { next.as_ref() } {
        if heap.range.contains(&address) {
            return heap.device.get().copied().or_else(|| meet(heap));
        }
        next = heap.older;
    }
    None
}

/// Whether any runtime has started.
#[inline]
pub fn has_heaps() -> bool {
    !NEWEST.load(Relaxed).is_null()
}

#[cold]
fn meet(heap: &Heap) -> Option<&'static Device> {
    // The search is what attaches the preload.
    host::preload_elsewhere();
    let device = devices::owner_of(heap.range.start).ok()??;
    Some(heap.device.get_or_init(|| device))
}

/// The first device on the GPU whose memory `address` is in, by the vendor's word. It is started if need be.
#[cold]
pub fn outside_at(address: Addr) -> Option<&'static Device> {
    static HAS_TOLD: AtomicBool = AtomicBool::new(false);
    let ordinal = match setup::backend() {
        Ok(Backend::Hip) => hip::ordinal_at(address)?,
        _ => match placement(address) {
            Placement::Device(ordinal) => ordinal,
            _ => return None,
        },
    };
    host::preload_elsewhere();
    let device = setup::first_on(ordinal).and_then(|number| devices::get(number as i32));
    if let Err(error) = &device
        && !HAS_TOLD.swap(true, Relaxed)
    {
        figures::say(format_args!("memory of GPU {ordinal} goes to the MPI as it is: {error}"));
    }
    device.ok()
}

fn bit_of(stretch: u64) -> (&'static AtomicU64, u64) {
    (&OUTSIDE[(stretch % STRETCHES / 64) as usize], 1 << (stretch % 64))
}

/// Hears that the `bytes` at `start` may be device memory outside the heaps.
pub fn note_outside(start: Addr, bytes: u64) {
    let stretches = start / STRETCH..=start.saturating_add(bytes) / STRETCH;
    for (word, bit) in stretches.take(STRETCHES as usize).map(bit_of) {
        word.fetch_or(bit, Relaxed);
    }
}

/// Hears of such memory without its place.
pub fn note_outside_anywhere() {
    IS_ANYWHERE.store(true, Relaxed);
}

/// Whether only the driver can tell that `address` is not such memory.
#[inline]
pub fn may_be_outside(address: Addr) -> bool {
    let (word, bit) = bit_of(address / STRETCH);
    word.load(Relaxed) & bit != 0 || IS_ANYWHERE.load(Relaxed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_near_outside_memory_need_the_driver() {
        let start = 0x7000_0010_0000;
        note_outside(start, 3 * STRETCH);
        assert!(may_be_outside(start) && may_be_outside(start + 3 * STRETCH - 1));
        assert!(!may_be_outside(start - STRETCH) && !may_be_outside(start + 5 * STRETCH));
    }
}
