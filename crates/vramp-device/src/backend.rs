//! The back ends by name, and which of them a machine calls for.

use std::ffi::{CStr, OsStr};
use std::sync::{Arc, OnceLock};

use crate::cuda::{self, CudaDevice};
use crate::hip::{self, HipDevice};
use crate::{Device, Error, Result};

/// What a device runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// NVIDIA GPUs.
    Cuda,
    /// AMD GPUs.
    Hip,
    /// Host memory and threads.
    Cpu,
}

impl Backend {
    /// The variable that names one.
    pub const VARIABLE: &str = "VRAMP_BACKEND";

    /// Its name.
    pub fn name(self) -> &'static CStr {
        match self {
            Backend::Cuda => c"cuda",
            Backend::Hip => c"hip",
            Backend::Cpu => c"cpu",
        }
    }

    /// The one that a value of the variable names. An empty value names none.
    pub fn named(name: &OsStr) -> Result<Option<Backend>> {
        let mut all = [Backend::Cuda, Backend::Hip, Backend::Cpu].into_iter();
        match all.find(|backend| backend.name().to_bytes() == name.as_encoded_bytes()) {
            None if !name.is_empty() => Err(Error::Unavailable(format!(
                "{}: {name:?} is no back end; write cuda, hip or cpu",
                Self::VARIABLE
            ))),
            found => Ok(found),
        }
    }

    /// HIP if the machine has its runtime and no NVIDIA driver, and otherwise CUDA. It starts neither.
    pub fn of_machine() -> Backend {
        static KNOWN: OnceLock<Backend> = OnceLock::new();
        KNOWN.get().copied().unwrap_or_else(|| {
            // Outside the cell's lock: a library's constructor may call here with the loader's lock held.
            let is_hip = cuda::find_driver().is_err() && hip::find_runtime().is_ok();
            *KNOWN.get_or_init(|| if is_hip { Backend::Hip } else { Backend::Cuda })
        })
    }

    /// The one for a command that is about the GPUs: that which the variable names, or else the machine's.
    pub fn of_gpus() -> Result<Backend> {
        let named = Self::named(&std::env::var_os(Self::VARIABLE).unwrap_or_default())?;
        Ok(named.filter(|&backend| backend != Backend::Cpu).unwrap_or_else(Self::of_machine))
    }

    /// Checks that its vendor's library loads, without starting it.
    pub fn find(self) -> Result<()> {
        match self {
            Backend::Cuda => cuda::find_driver(),
            Backend::Hip => hip::find_runtime(),
            Backend::Cpu => Ok(()),
        }
    }

    /// Starts its vendor's library, and counts the visible GPUs.
    pub fn gpu_count(self) -> Result<u32> {
        match self {
            Backend::Cuda => cuda::device_count(),
            Backend::Hip => hip::device_count(),
            Backend::Cpu => Ok(0),
        }
    }

    /// Opens one of those.
    pub fn open_gpu(self, ordinal: u32) -> Result<Arc<dyn Device>> {
        match self {
            Backend::Cuda => Ok(Arc::new(CudaDevice::open(ordinal)?)),
            Backend::Hip => Ok(Arc::new(HipDevice::open(ordinal)?)),
            Backend::Cpu => Err(Error::Unavailable("the cpu back end has no GPU; choose another".into())),
        }
    }
}
