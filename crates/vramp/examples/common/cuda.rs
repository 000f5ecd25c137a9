//! The few CUDA calls that the examples make themselves, loaded at run time.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use anyhow::{Context, Result, anyhow};
use libloading::Library;

/// A stream, a handle or an address on the device.
pub type Raw = *mut c_void;

/// Opens the first of `names` that exists, for good.
pub fn open(names: &[&str]) -> Result<&'static Library> {
    // SAFETY: NVIDIA's libraries may be loaded at any time.
    let library = names.iter().find_map(|name| unsafe { Library::new(*name) }.ok());
    let missing = || anyhow!("cannot load {}; add its folder to LD_LIBRARY_PATH", names.join(" or "));
    Ok(Box::leak(Box::new(library.ok_or_else(missing)?)))
}

/// Declares a struct of a library's functions. Each becomes a method that makes an error of its status.
#[macro_export]
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($argument:ident: $type:ty),*);)* }) => {
        #[allow(non_snake_case)]
        #[derive(Clone, Copy)]
        struct $table {
            $($name: unsafe extern "C" fn($($type),*) -> std::ffi::c_int,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $table {
            fn find(library: &'static libloading::Library) -> anyhow::Result<Self> {
                // SAFETY: the types are those of the library's header, and it stays loaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }

            $(unsafe fn $name(&self, $($argument: $type),*) -> anyhow::Result<()> {
                // SAFETY: the caller keeps to the function's manual.
                let status = unsafe { (self.$name)($($argument),*) };
                anyhow::ensure!(status == 0, "{} failed with status {status}", stringify!($name));
                Ok(())
            })*
        }
    };
}

functions!(Driver {
    fn cuInit(flags: c_uint);
    fn cuDeviceGet(device: *mut c_int, ordinal: c_int);
    fn cuDevicePrimaryCtxRetain(context: *mut Raw, device: c_int);
    fn cuCtxSetCurrent(context: Raw);
    fn cuCtxSynchronize();
    fn cuMemAlloc_v2(address: *mut u64, bytes: usize);
    fn cuMemFree_v2(address: u64);
    fn cuModuleLoadData(module: *mut Raw, image: *const c_void);
    fn cuModuleGetFunction(function: *mut Raw, module: Raw, name: *const c_char);
    fn cuLaunchKernel(
        function: Raw, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, x: c_uint, y: c_uint, z: c_uint,
        shared_bytes: c_uint, stream: Raw, arguments: *const Raw, extra: *mut Raw
    );
});

/// A module of kernels on a GPU.
pub struct Cuda {
    driver: Driver,
    module: usize,
}

impl Cuda {
    /// Loads `ptx`, and leaves the device's primary context, which vramp uses too, current on this thread.
    pub fn load(device: vramp::Device, ptx: &str) -> Result<Cuda> {
        let (driver, ptx) = (Driver::find(open(&["libcuda.so.1"])?)?, CString::new(ptx)?);
        let ordinal = device.ordinal()?.context("the device is not a GPU")?;
        let (mut gpu, mut context, mut module) = (0, null_mut(), null_mut());
        // SAFETY: each call gets what the one before it gave.
        unsafe {
            driver.cuInit(0)?;
            driver.cuDeviceGet(&mut gpu, ordinal as c_int)?;
            driver.cuDevicePrimaryCtxRetain(&mut context, gpu)?;
            driver.cuCtxSetCurrent(context)?;
            driver.cuModuleLoadData(&mut module, ptx.as_ptr().cast())?;
        }
        Ok(Cuda { driver, module: module as usize })
    }

    /// The kernel of this name.
    pub fn kernel(&self, name: &CStr) -> Result<&'static Kernel> {
        let mut function = null_mut();
        // SAFETY: the module is loaded.
        unsafe { self.driver.cuModuleGetFunction(&mut function, self.module as Raw, name.as_ptr()) }?;
        Ok(Box::leak(Box::new(Kernel { driver: self.driver, function: function as usize })))
    }

    /// Takes VRAM outside vramp's budget.
    pub fn alloc(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the call only writes its result.
        unsafe { self.driver.cuMemAlloc_v2(&mut address, bytes.max(1)) }.map(|()| address)
    }

    /// Gives it back.
    ///
    /// # Safety
    /// It must be from [`Cuda::alloc`], and no work may still use it.
    pub unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.driver.cuMemFree_v2(address) }
    }

    /// Waits for all work on the GPU.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the call takes nothing.
        unsafe { self.driver.cuCtxSynchronize() }
    }
}

/// A kernel, which any thread may launch while its context is current.
pub struct Kernel {
    driver: Driver,
    function: usize,
}

impl Kernel {
    /// Queues it with at least `width` threads along x, and `height` blocks along y.
    ///
    /// # Safety
    /// `arguments` must point to what the kernel takes, and its memory must last until it has run.
    pub unsafe fn launch(&self, stream: Raw, width: u32, height: u32, arguments: &[Raw]) -> Result<()> {
        let (function, block) = (self.function as Raw, width.min(128));
        let (grid, arguments) = (width.div_ceil(block), arguments.as_ptr());
        // SAFETY: as the caller promises.
        unsafe {
            self.driver.cuLaunchKernel(
                function,
                grid,
                height,
                1,
                block,
                1,
                1,
                0,
                stream,
                arguments,
                null_mut(),
            )
        }
    }
}

/// A kernel's argument, for [`Kernel::launch`].
pub fn arg<T: Copy>(value: &T) -> Raw {
    std::ptr::from_ref(value).cast_mut().cast()
}
