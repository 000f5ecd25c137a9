//! The CUDA back end, over the driver's own interface.

mod device;
mod driver;
mod gds;
mod graphs;
mod ipc;
mod pointers;
mod share;
pub mod sys;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

pub(crate) use driver::find_driver;
pub use driver::{Symbol, check};
use parking_lot::{Mutex, RwLock};
pub use pointers::{Placement, placement};
pub use share::Window;
use sys::Handle;

pub use crate::library::{Lookup, use_lookup};
use crate::{Addr, Error, Info, Kernel, Result, Tier};

/// The first version that can list a kernel's parameters.
const OLDEST_VERSION: i32 = 12040;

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
    /// The mode to restore. If it could not be changed, calls go ahead all the same: they then answer for
    /// themselves, and those that give something back still do.
    capture_mode: Option<u32>,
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
            let mut mode = sys::CAPTURE_RELAXED;
            let is_relaxed = sys::cuThreadExchangeStreamCaptureMode(&mut mode) == sys::SUCCESS;
            Ok(Scope { pushed, capture_mode: is_relaxed.then_some(mode) })
        }
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: these restore what `enter` changed.
        unsafe {
            if let Some(mode) = &mut self.capture_mode {
                sys::cuThreadExchangeStreamCaptureMode(mode);
            }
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

    /// Whether it can address the memory of `peer`.
    pub fn reaches(&self, peer: i32) -> Result<bool> {
        // SAFETY: the call only writes its result.
        unsafe { call!(cuDeviceCanAccessPeer(out, self.device, peer)) }.map(|can: i32| can != 0)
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
