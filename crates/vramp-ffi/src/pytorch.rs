//! Learns from PyTorch's own allocator which stream each of its segments is for, and which segments
//! hold no tensor. PyTorch keeps every feature, and vramp pages no dead bytes.
//!
//! It listens to calls that `libc10_cuda` makes: of `cudaMalloc`, and of the profiler's hooks. A
//! PyTorch that makes none of them is served like any other program.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

use parking_lot::Mutex;
use vramp_device::Addr;
use vramp_device::cuda::sys::Handle;

use crate::hooks::capture;
use crate::imports::Library;
use crate::{process, report, tables};

const CURRENT_STREAM: &CStr = c"_ZN3c104cuda20getCurrentCUDAStreamEa";
const STREAM_HANDLE: &CStr = c"_ZNK3c104cuda10CUDAStream6streamEv";
const REPORT_BLOCK: &CStr = c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
const REPORT_NO_MEMORY: &CStr = c"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";

/// Blocks up to this size share segments of their own, which are too small to be worth following.
const LARGEST_SMALL_BLOCK: u64 = 1 << 20;

/// `c10::Device`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Device {
    kind: i8,
    index: i8,
}

/// `c10::cuda::CUDAStream`.
#[repr(C)]
struct CudaStream([u64; 2]);

static REAL_CURRENT_STREAM: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static REAL_STREAM_HANDLE: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static REAL_MALLOC: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static REAL_REPORT_BLOCK: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static REAL_REPORT_NO_MEMORY: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    /// PyTorch's current stream, while it is calling `cudaMalloc`.
    static ALLOCATING_FOR: Cell<Option<Handle>> = const { Cell::new(None) };
}

struct Segment {
    end: Addr,
    /// How many large blocks in it are in use.
    tenants: u32,
    /// It had a block in use during a capture, which the graph may use whatever the allocator thinks.
    serves_graph: bool,
}

struct Cache {
    segments: BTreeMap<Addr, Segment>,
    /// Blocks that were freed, but not yet given up. Extensions often launch on a temporary that has
    /// just been destroyed, which works until the next allocation.
    freed: Vec<Range<Addr>>,
}

static CACHE: Mutex<Cache> = Mutex::new(Cache { segments: BTreeMap::new(), freed: Vec::new() });

fn is_large(block: &Range<Addr>) -> bool {
    block.end - block.start > LARGEST_SMALL_BLOCK
}

impl Cache {
    fn segment_of(&mut self, block: &Range<Addr>) -> Option<(Addr, &mut Segment)> {
        let (&start, segment) = self.segments.range_mut(..=block.start).next_back()?;
        (is_large(block) && block.end <= segment.end).then_some((start, segment))
    }

    fn give_up(&mut self, block: Range<Addr>) {
        if let Some((start, segment)) = self.segment_of(&block) {
            segment.tenants = segment.tenants.saturating_sub(1);
            let is_idle = segment.tenants == 0 && !segment.serves_graph;
            process::owner_of(start).filter(|_| is_idle).inspect(|active| active.runtime.blank(start));
        }
        tables::forget(block);
    }

    fn hand_out(&mut self, block: Range<Addr>) {
        let mut freed = std::mem::take(&mut self.freed);
        let is_due =
            |old: &mut Range<Addr>| is_large(&block) || (old.start < block.end && block.start < old.end);
        freed.extract_if(.., is_due).for_each(|old| self.give_up(old));
        self.freed = freed;
        if let Some((start, segment)) = self.segment_of(&block) {
            segment.tenants += 1;
            segment.serves_graph |= capture::is_any_open();
            process::owner_of(start).inspect(|active| active.runtime.renew(start));
        }
    }
}

/// Starts to listen, if PyTorch has been loaded.
pub fn attach() {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    static IS_ATTACHED: AtomicBool = AtomicBool::new(false);
    if IS_ATTACHED.load(Ordering::Relaxed)
        || process::settings().is_ok_and(|(settings, _)| settings.keep_allocator)
    {
        return;
    }
    let Some(library) = Library::find(c"libc10_cuda.so", &LOADS_SEEN) else { return };
    let Some((current, handle)) = library.function(CURRENT_STREAM).zip(library.function(STREAM_HANDLE))
    else {
        return;
    };
    if IS_ATTACHED.swap(true, Ordering::AcqRel) {
        return;
    }
    REAL_CURRENT_STREAM.store(current, Ordering::Release);
    REAL_STREAM_HANDLE.store(handle, Ordering::Release);
    // SAFETY: the mangled names spell out these signatures, and `cudaMalloc`'s has never changed.
    unsafe {
        // A segment is known only if all of its blocks will be.
        _ = library.redirect(REPORT_BLOCK, report_block as *mut c_void, &REAL_REPORT_BLOCK)
            && library.redirect(c"cudaMalloc", malloc as *mut c_void, &REAL_MALLOC)
            && library.redirect(REPORT_NO_MEMORY, report_no_memory as *mut c_void, &REAL_REPORT_NO_MEMORY);
    }
}

/// PyTorch's current stream, if the allocation that is being made is one of its segments.
pub fn allocating_for() -> Option<Handle> {
    ALLOCATING_FOR.take()
}

/// Notes a new segment.
pub fn add_segment(bytes: Range<Addr>) {
    CACHE.lock().segments.insert(bytes.start, Segment { end: bytes.end, tenants: 0, serves_graph: false });
}

/// Keeps the bytes of every segment in use when a capture begins. `torch.compile` frees a graph's inputs
/// while it records, and goes on filling and reading them.
pub fn keep_for_graph() {
    CACHE.lock().segments.values_mut().for_each(|segment| segment.serves_graph |= segment.tenants > 0);
}

/// Forgets the segment at `start`, and returns whether there was one.
pub fn remove_segment(start: Addr) -> bool {
    let cache = &mut *CACHE.lock();
    let segment = cache.segments.remove(&start);
    segment
        .inspect(|segment| cache.freed.retain(|block| !(start..segment.end).contains(&block.start)))
        .is_some()
}

/// Runs vramp's part of a call. A panic must not unwind into PyTorch, and loses no more than a hint.
fn listen(part: impl FnOnce() + std::panic::UnwindSafe) {
    _ = std::panic::catch_unwind(part);
}

unsafe extern "C-unwind" fn malloc(out: *mut Addr, bytes: u64) -> i32 {
    type CurrentStream = unsafe extern "C-unwind" fn(i8) -> CudaStream;
    type StreamHandle = unsafe extern "C-unwind" fn(&CudaStream) -> Handle;
    type Malloc = unsafe extern "C-unwind" fn(*mut Addr, u64) -> i32;
    // SAFETY: `attach` found functions with these signatures. Device -1 is the current one.
    unsafe {
        let stream = transmute::<*mut c_void, CurrentStream>(REAL_CURRENT_STREAM.load(Ordering::Acquire))(-1);
        let handle =
            transmute::<*mut c_void, StreamHandle>(REAL_STREAM_HANDLE.load(Ordering::Acquire))(&stream);
        ALLOCATING_FOR.set(Some(handle));
        let status = transmute::<*mut c_void, Malloc>(REAL_MALLOC.load(Ordering::Acquire))(out, bytes);
        ALLOCATING_FOR.set(None);
        status
    }
}

/// `change` is a block's size, and negative if it is being freed.
unsafe extern "C-unwind" fn report_block(
    start: Addr,
    change: i64,
    allocated: u64,
    reserved: u64,
    device: Device,
) {
    type Report = unsafe extern "C-unwind" fn(Addr, i64, u64, u64, Device);
    let block = start..start.saturating_add(change.unsigned_abs());
    if (is_large(&block) || tables::exist()) && process::owner_of(start).is_some() {
        listen(|| match change > 0 {
            true => CACHE.lock().hand_out(block),
            false if is_large(&block) || tables::start_in(&block) => CACHE.lock().freed.push(block),
            false => {}
        });
    }
    // SAFETY: this is the call that PyTorch made.
    unsafe {
        transmute::<*mut c_void, Report>(REAL_REPORT_BLOCK.load(Ordering::Acquire))(
            start, change, allocated, reserved, device,
        )
    }
}

/// PyTorch refuses by itself what is more than the device seems to have, so vramp may not have been asked.
unsafe extern "C-unwind" fn report_no_memory(bytes: i64, allocated: u64, reserved: u64, device: Device) {
    type Report = unsafe extern "C-unwind" fn(i64, u64, u64, Device);
    listen(|| {
        let lack = process::on_device(device.index.into())
            .and_then(|active| active.runtime.lack_of_room(bytes as u64));
        _ = lack.map(report::failure);
    });
    // SAFETY: this is the call that PyTorch made.
    unsafe {
        transmute::<*mut c_void, Report>(REAL_REPORT_NO_MEMORY.load(Ordering::Acquire))(
            bytes, allocated, reserved, device,
        )
    }
}
