//! The CUDA back end, over the driver's own interface.

mod driver;
mod gds;
mod ipc;
mod share;
pub mod sys;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

pub use driver::{Lookup, Symbol, check, find_driver, use_lookup};
use parking_lot::{Mutex, RwLock};
pub use pointers::{Placement, placement};
pub use share::Window;
use sys::Handle;

use crate::{
    Addr, BLOCK_THREADS, Device, Error, Event, Frame, Info, Kernel, Ordering, Result, Stream, StreamInfo,
    Tier,
};

/// The first version that can list a kernel's parameters.
const OLDEST_VERSION: i32 = 12040;

/// Where reservations go if they can. The driver's own choice, near 2^40, makes pairs of ordinary
/// integers in kernel parameters look like pointers.
const UNLIKELY_ADDRESS: Addr = 0x6db7_0000_0000;
/// The lowest address asked for so far. Later reservations go just below, so one range covers all.
static LOWEST_HINT: Mutex<Option<Addr>> = Mutex::new(None);

/// Calls a driver function and checks its status. With `out`, it returns the first argument.
macro_rules! call {
    ($name:ident(out $(, $arg:expr)*)) => {{
        let mut out = Default::default();
        check(stringify!($name), sys::$name(&mut out $(, $arg)*)).map(|()| out)
    }};
    ($name:ident($($arg:expr),*)) => {
        check(stringify!($name), sys::$name($($arg),*))
    };
}

// After the macro, which it uses.
mod graphs;
mod pointers;

/// The CUDA version that the driver supports, as 1000 × major + 10 × minor.
pub fn driver_version() -> Result<i32> {
    find_driver()?;
    // SAFETY: the call only writes its result.
    unsafe { call!(cuDriverGetVersion(out)) }
}

/// Starts the driver and counts the visible devices.
pub fn device_count() -> Result<u32> {
    let version = driver_version()?;
    if version < OLDEST_VERSION {
        return Err(Error::Unavailable(format!(
            "the driver supports CUDA {}.{}, and vramp needs 12.4; install driver 550 or newer",
            version / 1000,
            version % 1000 / 10
        )));
    }
    // SAFETY: the calls only write their results.
    match unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGetCount(out))) } {
        Ok(count @ 1..) => Ok(count as u32),
        Ok(_) | Err(Error::Driver { code: sys::NO_DEVICE, .. }) => Err(Error::Unavailable(
            "the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES".into(),
        )),
        Err(error) => Err(Error::Unavailable(format!("{error}; check that nvidia-smi works"))),
    }
}

/// Makes a context current, and lets this thread's calls pass beside a stream capture, until dropped.
pub struct Scope {
    pushed: bool,
    capture_mode: u32,
}

impl Scope {
    /// Enters `context`, or stays in the current one if that is 0.
    ///
    /// # Safety
    /// The context must be valid.
    #[inline]
    pub unsafe fn enter(context: Handle) -> Result<Scope> {
        // SAFETY: the calls change this thread's state alone, and `drop` undoes them.
        unsafe {
            let pushed = context != 0 && call!(cuCtxGetCurrent(out))? != context;
            if pushed {
                call!(cuCtxPushCurrent_v2(context))?;
            }
            let mut scope = Scope { pushed, capture_mode: sys::CAPTURE_RELAXED };
            call!(cuThreadExchangeStreamCaptureMode(&mut scope.capture_mode))?;
            Ok(scope)
        }
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: these restore what `enter` changed.
        unsafe {
            sys::cuThreadExchangeStreamCaptureMode(&mut self.capture_mode);
            if self.pushed {
                sys::cuCtxPopCurrent_v2(&mut 0);
            }
        }
    }
}

/// An NVIDIA GPU, used through its primary context.
pub struct CudaDevice {
    info: Info,
    device: i32,
    context: AtomicUsize,
    generation: AtomicU64,
    host_node: i32,
    /// How its VRAM frames can be exported.
    handle_types: u32,
    /// Each loaded kernel's name, module and function.
    kernels: Mutex<Vec<(&'static str, Handle, Handle)>>,
    /// The devices that can address its mappings, itself first. Locked while a mapping changes.
    users: RwLock<Vec<sys::Access>>,
    /// The start and length of each mapping.
    mappings: Mutex<BTreeMap<Addr, u64>>,
}

fn access_for(device: i32) -> sys::Access {
    sys::Access {
        location: sys::Location { kind: sys::LOCATION_DEVICE, id: device },
        flags: sys::ACCESS_READ_WRITE,
    }
}

/// Whether a device's primary context is alive. Asking does not start it.
pub fn is_active(device: i32) -> bool {
    let mut active = 0;
    // SAFETY: the call only writes its results.
    unsafe { sys::cuDevicePrimaryCtxGetState(device, &mut 0, &mut active) == sys::SUCCESS && active != 0 }
}

impl CudaDevice {
    /// Opens a visible device.
    pub fn open(ordinal: u32) -> Result<CudaDevice> {
        device_count()?;
        // SAFETY: each call only writes its result; the name's buffer keeps a final NUL.
        unsafe {
            let device = call!(cuDeviceGet(out, ordinal as i32))?;
            let mut name = [0; 256];
            call!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            let name = CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned();
            if call!(cuDeviceGetAttribute(out, sys::ATTRIBUTE_VIRTUAL_MEMORY, device))? == 0 {
                return Err(Error::Unavailable(format!(
                    "{name} has no virtual memory management, which vramp needs; use another GPU"
                )));
            }
            let host_node = call!(cuDeviceGetAttribute(out, sys::ATTRIBUTE_HOST_NUMA_ID, device))?.max(0);
            let total_memory = call!(cuDeviceTotalMem_v2(out, device))?;
            let info = Info { backend: "cuda", name, total_memory, granularity: 0 };
            let context = AtomicUsize::new(call!(cuDevicePrimaryCtxRetain(out, device))?);
            let mut opened = CudaDevice {
                info,
                device,
                context,
                generation: AtomicU64::new(0),
                host_node,
                handle_types: share::handle_types(device),
                kernels: Mutex::default(),
                users: RwLock::new(vec![access_for(device)]),
                mappings: Mutex::default(),
            };
            let granularity = |tier| call!(cuMemGetAllocationGranularity(out, &opened.properties(tier), 0));
            opened.info.granularity = granularity(Tier::Vram)?.max(granularity(Tier::Host).unwrap_or(0));
            Ok(opened)
        }
    }

    /// Its primary context.
    pub fn context(&self) -> Handle {
        self.context.load(Relaxed)
    }

    /// How often that context has ended, and taken all streams, events and mailboxes with it.
    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// Calls `end`, which resets the primary context or else releases a reference to it, and brings
    /// that context back to life. Its own reference is set aside for a release, so that the driver
    /// decides whether that was the last. Returns whether the context ended.
    ///
    /// # Safety
    /// No stream, event or mailbox of the device may be used again.
    pub unsafe fn across_reset(&self, is_reset: bool, end: impl FnOnce()) -> Result<bool> {
        self.kernels.lock().clear();
        end();
        // SAFETY: either way, one reference is given up and one is taken.
        unsafe {
            // It fails only if the program has released more than it retained.
            let release = || _ = sys::cuDevicePrimaryCtxRelease_v2(self.device);
            if !is_reset {
                release();
            }
            let has_ended = is_reset || !is_active(self.device);
            self.generation.fetch_add(has_ended.into(), Relaxed);
            self.context.store(call!(cuDevicePrimaryCtxRetain(out, self.device))?, Relaxed);
            if is_reset {
                release();
            }
            Ok(has_ended)
        }
    }

    /// Whether `device` can address its mappings.
    pub fn is_shared_with(&self, device: i32) -> bool {
        device == self.device || self.users.read().iter().any(|access| access.location.id == device)
    }

    /// Lets `peer` address its present and future mappings.
    pub fn share_with(&self, peer: i32) -> Result<()> {
        let (_scope, mut users, access) = (self.enter()?, self.users.write(), access_for(peer));
        if users.iter().all(|other| other.location != access.location) {
            for (&start, &len) in self.mappings.lock().iter() {
                // SAFETY: the mapping is its own, and stays while `users` is locked.
                unsafe { call!(cuMemSetAccess(start, len, &access, 1)) }?;
            }
            users.push(access);
        }
        Ok(())
    }

    fn enter(&self) -> Result<Scope> {
        // SAFETY: the device keeps its context retained.
        unsafe { Scope::enter(self.context()) }
    }

    fn location(&self, tier: Tier) -> sys::Location {
        match tier {
            Tier::Vram => sys::Location { kind: sys::LOCATION_DEVICE, id: self.device },
            Tier::Host => sys::Location { kind: sys::LOCATION_HOST_NUMA, id: self.host_node },
        }
    }

    fn properties(&self, tier: Tier) -> sys::AllocationProperties {
        let location = self.location(tier);
        let handle_types = if tier == Tier::Vram { self.handle_types } else { 0 };
        sys::AllocationProperties {
            kind: sys::ALLOCATION_PINNED,
            handle_types,
            location,
            ..Default::default()
        }
    }

    fn function(&self, kernel: &'static Kernel) -> Result<Handle> {
        let mut kernels = self.kernels.lock();
        if let Some(&(_, _, function)) = kernels.iter().find(|(name, ..)| *name == kernel.name) {
            return Ok(function);
        }
        let [ptx, name] = [kernel.ptx, kernel.name].map(|text| CString::new(text).expect("it has no NUL"));
        let _scope = self.enter()?;
        // SAFETY: both arguments are C strings that outlive the calls.
        unsafe {
            let module = call!(cuModuleLoadData(out, ptx.as_ptr()))?;
            let function = call!(cuModuleGetFunction(out, module, name.as_ptr()))
                .inspect_err(|_| _ = sys::cuModuleUnload(module))?;
            kernels.push((kernel.name, module, function));
            Ok(function)
        }
    }
}

impl Drop for CudaDevice {
    fn drop(&mut self) {
        // SAFETY: the modules and the reference to the context are this device's own.
        unsafe {
            if let Ok(_scope) = self.enter() {
                self.kernels.get_mut().iter().for_each(|&(_, module, _)| _ = sys::cuModuleUnload(module));
            }
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}

impl Device for CudaDevice {
    fn info(&self) -> &Info {
        &self.info
    }

    fn free_memory(&self) -> Result<u64> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its results.
        unsafe { call!(cuMemGetInfo_v2(out, &mut 0)) }
    }

    fn storage(&self) -> Option<&dyn crate::storage::Storage> {
        Some(self)
    }

    fn graphs(&self) -> Option<&dyn crate::graphs::Graphs> {
        Some(self)
    }

    fn memory_at(&self, at: Addr) -> Result<crate::Memory> {
        self.classify(at)
    }

    fn reserve(&self, len: u64, align: u64) -> Result<Addr> {
        let _scope = self.enter()?;
        let mut lowest = LOWEST_HINT.lock();
        let below = |lowest: Addr| lowest.saturating_sub(len) & !(align.max(self.info.granularity) - 1);
        let hint = lowest.map_or(UNLIKELY_ADDRESS, below);
        *lowest = Some(hint);
        // SAFETY: the call only writes its result.
        unsafe {
            call!(cuMemAddressReserve(out, len, align, hint, 0))
                .or_else(|_| call!(cuMemAddressReserve(out, len, align, 0, 0)))
        }
    }

    unsafe fn unreserve(&self, start: Addr, len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the reservation.
        unsafe { call!(cuMemAddressFree(start, len)) }
    }

    fn create_frame(&self, tier: Tier, len: u64) -> Result<Frame> {
        let _scope = self.enter()?;
        // SAFETY: the call reads the properties and writes its result.
        unsafe { call!(cuMemCreate(out, len, &self.properties(tier), 0)) }.map(Frame)
    }

    unsafe fn destroy_frame(&self, frame: Frame) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the frame.
        unsafe { call!(cuMemRelease(frame.0)) }
    }

    unsafe fn export_frame(&self, frame: Frame) -> Result<OwnedFd> {
        let _scope = self.enter()?;
        // SAFETY: the caller's frame is valid, and in VRAM.
        unsafe { share::export(frame, self.handle_types) }
    }

    unsafe fn map(&self, start: Addr, frames: &[Frame], frame_len: u64) -> Result<()> {
        let _scope = self.enter()?;
        let (users, mut mapped) = (self.users.read(), 0);
        // SAFETY: the caller owns the range and the frames. Only what was mapped here is undone.
        unsafe {
            let map = |frame: &Frame| {
                call!(cuMemMap(start + mapped, frame_len, 0, frame.0, 0)).map(|()| mapped += frame_len)
            };
            let result = frames.iter().try_for_each(map);
            let result =
                result.and_then(|()| call!(cuMemSetAccess(start, mapped, users.as_ptr(), users.len())));
            if result.is_ok() {
                self.mappings
                    .lock()
                    .extend((start..start + mapped).step_by(frame_len as usize).map(|at| (at, frame_len)));
            } else if mapped > 0 {
                sys::cuMemUnmap(start, mapped);
            }
            result
        }
    }

    unsafe fn unmap(&self, start: Addr, len: u64) -> Result<()> {
        let (_scope, _users) = (self.enter()?, self.users.read());
        // SAFETY: the caller owns the mappings.
        unsafe { call!(cuMemUnmap(start, len)) }?;
        let mut mappings = self.mappings.lock();
        while let Some((&at, _)) = mappings.range(start..start + len).next() {
            mappings.remove(&at);
        }
        Ok(())
    }

    unsafe fn open_to_host(&self, start: Addr, len: u64) -> Result<()> {
        let access = sys::Access { location: self.location(Tier::Host), flags: sys::ACCESS_READ_WRITE };
        let _scope = self.enter()?;
        // SAFETY: the caller owns the mapping.
        unsafe { call!(cuMemSetAccess(start, len, &access, 1)) }
    }

    unsafe fn pin_host(&self, start: Addr, len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller's memory is valid.
        unsafe { call!(cuMemHostRegister_v2(start, len, sys::HOST_PORTABLE)) }
    }

    unsafe fn unpin_host(&self, start: Addr) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller pinned it.
        unsafe { call!(cuMemHostUnregister(start)) }
    }

    fn create_shared(&self, len: u64) -> Result<(Addr, crate::Key)> {
        self.enter().and_then(|_scope| ipc::create(len))
    }

    fn open_shared(&self, key: &crate::Key, _len: u64) -> Result<Addr> {
        self.enter().and_then(|_scope| ipc::open(*key))
    }

    fn create_mailbox(&self, len: u64) -> Result<Addr> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its result.
        unsafe { call!(cuMemHostAlloc(out, len, sys::HOST_PORTABLE_AND_MAPPED)) }
    }

    unsafe fn destroy_mailbox(&self, start: Addr, _len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the mailbox.
        unsafe { call!(cuMemFreeHost(start)) }
    }

    fn create_stream(&self) -> Result<Stream> {
        let _scope = self.enter()?;
        let mut greatest = 0;
        // SAFETY: the calls only write their results.
        let handle = unsafe {
            call!(cuCtxGetStreamPriorityRange(&mut 0, &mut greatest))?;
            call!(cuStreamCreateWithPriority(out, sys::STREAM_NON_BLOCKING, greatest))?
        };
        Ok(Stream { handle, context: self.context() })
    }

    fn create_work_stream(&self) -> Result<Stream> {
        let _scope = self.enter()?;
        // SAFETY: the call only writes its result.
        let handle = unsafe { call!(cuStreamCreateWithPriority(out, sys::STREAM_NON_BLOCKING, 0)) }?;
        Ok(Stream { handle, context: self.context() })
    }

    fn make_current(&self) -> Result<()> {
        // SAFETY: the device keeps its context retained.
        unsafe {
            match call!(cuCtxGetCurrent(out))? == self.context() {
                true => Ok(()),
                false => call!(cuCtxSetCurrent(self.context())),
            }
        }
    }

    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the stream.
        unsafe { call!(cuStreamDestroy_v2(stream.handle)) }
    }

    unsafe fn describe_stream(&self, stream: Stream) -> Result<StreamInfo> {
        // SAFETY: the stream is valid, and so is the context that the driver names for it.
        unsafe {
            let mut context = stream.context;
            if context == 0 {
                call!(cuStreamGetCtx(stream.handle, &mut context))?;
            }
            let _scope = Scope::enter(context)?;
            let mut flags = 0;
            if stream.handle > sys::STREAM_PER_THREAD {
                call!(cuStreamGetFlags(stream.handle, &mut flags))?;
            }
            let ordering = match (stream.handle, flags & sys::STREAM_NON_BLOCKING) {
                (0 | sys::STREAM_LEGACY, _) => Ordering::Legacy,
                (_, 0) => Ordering::Blocking,
                _ => Ordering::Independent,
            };
            Ok(StreamInfo { context, ordering })
        }
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<()> {
        // SAFETY: the stream and its context are valid.
        unsafe { Scope::enter(stream.context).and_then(|_scope| call!(cuStreamSynchronize(stream.handle))) }
    }

    unsafe fn create_event(&self, stream: Stream) -> Result<Event> {
        // SAFETY: the stream's context is valid, and the call only writes its result.
        unsafe {
            let _scope = Scope::enter(stream.context)?;
            call!(cuEventCreate(out, sys::EVENT_DISABLE_TIMING)).map(Event)
        }
    }

    unsafe fn create_timer(&self, stream: Stream) -> Result<Event> {
        // SAFETY: the stream's context is valid, and the call only writes its result.
        unsafe { Scope::enter(stream.context).and_then(|_scope| call!(cuEventCreate(out, 0))).map(Event) }
    }

    unsafe fn elapsed(&self, from: Event, to: Event) -> Result<i64> {
        let _scope = self.enter()?;
        // SAFETY: the events are valid, and the call only writes its result.
        let millis: f32 = unsafe { call!(cuEventElapsedTime(out, from.0, to.0)) }?;
        Ok((f64::from(millis) * 1e6).round() as i64)
    }

    unsafe fn destroy_event(&self, event: Event) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the event.
        unsafe { call!(cuEventDestroy_v2(event.0)) }
    }

    unsafe fn record(&self, event: Event, stream: Stream) -> Result<()> {
        // SAFETY: the event, the stream and its context are valid.
        unsafe {
            // Every capture mode allows this call, so only another context needs a scope.
            let is_elsewhere = stream.context != 0 && call!(cuCtxGetCurrent(out))? != stream.context;
            let _scope = is_elsewhere.then(|| Scope::enter(stream.context)).transpose()?;
            call!(cuEventRecord(event.0, stream.handle))
        }
    }

    unsafe fn wait(&self, stream: Stream, event: Event) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the stream and the event are valid.
        unsafe { call!(cuStreamWaitEvent(stream.handle, event.0, 0)) }
    }

    unsafe fn is_complete(&self, event: Event) -> Result<bool> {
        let _scope = self.enter()?;
        // SAFETY: the event is valid.
        match unsafe { sys::cuEventQuery(event.0) } {
            sys::NOT_READY => Ok(false),
            status => check("cuEventQuery", status).map(|()| true),
        }
    }

    unsafe fn copy(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        // Which stream a default handle means depends on the context.
        let context = if stream.context == 0 { self.context() } else { stream.context };
        // SAFETY: the stream's context is valid, and the caller keeps both ranges mapped.
        unsafe { Scope::enter(context).and_then(|_scope| call!(cuMemcpyAsync(to, from, len, stream.handle))) }
    }

    unsafe fn upload(&self, to: Addr, bytes: &[u8], stream: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller keeps `to` mapped, and `bytes` is borrowed until the copy has run.
        unsafe {
            call!(cuMemcpyHtoDAsync_v2(to, bytes.as_ptr(), bytes.len(), stream.handle))?;
            self.synchronize(stream)
        }
    }

    unsafe fn download(&self, bytes: &mut [u8], from: Addr, stream: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller keeps `from` mapped, and `bytes` is borrowed until the copy has run.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), from, bytes.len(), stream.handle))?;
            self.synchronize(stream)
        }
    }

    fn load(&self, kernel: &'static Kernel) -> Result<()> {
        self.function(kernel).map(drop)
    }

    unsafe fn launch(
        &self,
        kernel: &'static Kernel,
        blocks: u32,
        args: &[u64],
        stream: Stream,
    ) -> Result<()> {
        let function = self.function(kernel)?;
        let mut params: Vec<*mut c_void> = args.iter().map(|arg| std::ptr::from_ref(arg) as _).collect();
        let (params, extra) = (params.as_mut_ptr(), std::ptr::null_mut());
        let _scope = self.enter()?;
        // SAFETY: the caller passes the kernel's arguments, which the driver only reads.
        unsafe {
            call!(cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                BLOCK_THREADS,
                1,
                1,
                0,
                stream.handle,
                params,
                extra
            ))
        }
    }
}
