//! The HIP back end, for AMD GPUs. It follows ROCm's source where that differs from CUDA's rules.

#[cfg(test)]
mod against_rocm;
mod device;
mod graphs;
mod kernels;
mod libraries;
mod memory;
mod probe;
mod streams;
pub mod sys;

use std::ffi::CStr;
use std::time::Duration;

pub use kernels::compile;
use libraries::check;
pub use libraries::{find_runtime, loaded_function};
pub use memory::ordinal_at;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashSet;

use crate::{Error, Info, Result};

/// `HIP_VERSION` of ROCm 6.2. In older ones, a frame cannot be mapped twice.
const OLDEST_VERSION: i32 = 60_200_000;
/// ROCm maps in units of 4 KiB, but reaches memory faster through fragments of this size.
const LEAST_GRANULARITY: u64 = 2 << 20;
/// On gfx12, work that starts within 2 ms of a map has been seen to read zeros and lose its writes.
const SETTLING_ON_GFX12: Duration = Duration::from_millis(4);

/// The runtime's version, as 10⁷ × major + 10⁵ × minor + patch.
pub fn runtime_version() -> Result<i32> {
    find_runtime()?;
    // SAFETY: the call only writes its result.
    unsafe { call!(hipRuntimeGetVersion(out)) }
}

/// Starts the runtime and counts the visible devices.
pub fn device_count() -> Result<u32> {
    find_runtime()?;
    // SAFETY: the call only writes its result.
    let count = match unsafe { call!(hipGetDeviceCount(out)) } {
        Ok(count @ 1..) => count as u32,
        Ok(_) | Err(Error::Driver { code: sys::NO_DEVICE, .. }) => {
            return Err(Error::Unavailable(
                "HIP sees no GPU; check rocminfo, HIP_VISIBLE_DEVICES and your access to /dev/kfd".into(),
            ));
        }
        Err(error) => return Err(Error::Unavailable(format!("{error}; check that rocminfo works"))),
    };
    match runtime_version()? {
        OLDEST_VERSION.. => Ok(count),
        version => Err(Error::Unavailable(format!(
            "the runtime is HIP {}.{}, and vramp needs 6.2; install a newer ROCm",
            version / 10_000_000,
            version / 100_000 % 100
        ))),
    }
}

/// Makes a device current, and lets this thread's calls pass beside a stream capture, until dropped.
pub struct Scope {
    before: Option<i32>,
    /// The mode to restore. Calls go ahead even if it could not be changed, as they do on CUDA.
    capture_mode: Option<u32>,
}

impl Scope {
    fn enter(device: i32) -> Result<Scope> {
        // SAFETY: the calls change this thread's state alone, and `drop` undoes them.
        unsafe {
            let before = Some(call!(hipGetDevice(out))?).filter(|&before| before != device);
            let mut mode = sys::CAPTURE_RELAXED;
            let is_relaxed = call!(hipThreadExchangeStreamCaptureMode(&mut mode)).is_ok();
            let scope = Scope { before, capture_mode: is_relaxed.then_some(mode) };
            before.map_or(Ok(()), |_| call!(hipSetDevice(device))).map(|()| scope)
        }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // SAFETY: these restore what `enter` changed.
        unsafe {
            if let Some(mode) = &mut self.capture_mode {
                sys::hipThreadExchangeStreamCaptureMode(mode);
            }
            if let Some(before) = self.before {
                sys::hipSetDevice(before);
            }
        }
    }
}

/// An AMD GPU.
pub struct HipDevice {
    info: Info,
    ordinal: i32,
    /// As in `gfx942:sramecc+:xnack-`.
    architecture: String,
    /// The NUMA node of its host frames, if they can be mapped.
    host_node: Option<i32>,
    /// How long a new mapping needs before it is used.
    settling: Duration,
    /// The devices that can address its mappings, itself first. Locked while a mapping changes.
    users: RwLock<Vec<sys::Access>>,
    kernels: RwLock<Vec<kernels::Loaded>>,
    compiling: Mutex<()>,
    executables: Mutex<graphs::Executables>,
    /// The host frames that are plain pinned memory, and so known by their addresses.
    fixed_frames: Mutex<FxHashSet<u64>>,
}

/// What comes before the first NUL.
fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

impl HipDevice {
    /// Opens a visible device, and refuses it if its virtual memory misbehaves.
    pub fn open(ordinal: u32) -> Result<HipDevice> {
        let count = device_count()?;
        if ordinal >= count {
            return Err(Error::Unavailable(format!(
                "there is no GPU {ordinal}; HIP sees 0 to {}",
                count - 1
            )));
        }
        let ordinal = ordinal as i32;
        let (_scope, mut total_memory) = (Scope::enter(ordinal)?, 0);
        // SAFETY: the record is plain bytes, and the calls only write their results.
        let (name, architecture) = unsafe {
            let mut properties: sys::DeviceProperties = std::mem::zeroed();
            call!(hipGetDevicePropertiesR0600(&mut properties, ordinal))?;
            call!(hipMemGetInfo(&mut 0, &mut total_memory))?;
            (text(&properties.name), text(&properties.architecture))
        };
        let name = if name.is_empty() { architecture.clone() } else { name };
        let mut opened = HipDevice {
            info: Info { backend: "hip", name, total_memory, granularity: LEAST_GRANULARITY },
            ordinal,
            settling: if architecture.starts_with("gfx12") { SETTLING_ON_GFX12 } else { Duration::ZERO },
            architecture,
            host_node: None,
            users: RwLock::new(vec![memory::access(sys::LOCATION_DEVICE, ordinal)]),
            kernels: RwLock::default(),
            compiling: Mutex::default(),
            executables: Mutex::default(),
            fixed_frames: Mutex::default(),
        };
        opened.probe()?;
        Ok(opened)
    }

    /// Makes it this thread's device until the result is dropped.
    pub fn enter(&self) -> Result<Scope> {
        Scope::enter(self.ordinal)
    }
}

impl Drop for HipDevice {
    fn drop(&mut self) {
        let Ok(_scope) = self.enter() else { return };
        self.sweep_executables();
        // SAFETY: the modules are this device's own.
        self.kernels.get_mut().iter().for_each(|loaded| _ = unsafe { sys::hipModuleUnload(loaded.module) });
    }
}
