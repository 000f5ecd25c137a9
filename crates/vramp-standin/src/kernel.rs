//! Kernels: host functions that a program registers, finds through modules or libraries, and launches.

use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::sync::Arc;

use parking_lot::Mutex;
use vramp_device::{hash, reduce, strided};

use crate::abi::{Geometry, Handle, In, KernelNode, LaunchConfig, Out, Text};
use crate::driver::{Driver, lock, new_handle, stale};
use crate::status::{Result, Status, require};
use crate::work::{HostFunction, Work};

const MAX_PARAM_BYTES: usize = 32_764;

struct Code {
    name: CString,
    entry: HostFunction,
    /// Each parameter's offset and size.
    layout: Vec<(usize, usize)>,
}

/// Every module and library holds all the registered kernels, whatever image it was loaded from.
static REGISTERED: Mutex<Vec<Arc<Code>>> = Mutex::new(Vec::new());

unsafe extern "C" fn run_hash(params: usize) {
    // SAFETY: the layout in `find` gives six aligned words, and the launcher vouches for their values.
    unsafe { (hash::KERNEL.cpu)(&*(params as *const [u64; 6])) }
}

unsafe extern "C" fn run_reduction(params: usize) {
    // SAFETY: as in `run_hash`. The reductions share one CPU form.
    unsafe { (reduce::KERNELS[0].cpu)(&*(params as *const [u64; 6])) }
}

unsafe extern "C" fn run_strided(params: usize) {
    // SAFETY: as in `run_hash`, with more words.
    unsafe { (strided::KERNEL.cpu)(&*(params as *const [u64; strided::WORDS])) }
}

fn c_name(name: &str) -> CString {
    CString::new(name).expect("the name came as a C string")
}

fn find(name: &str) -> Result<Arc<Code>> {
    if name == strided::KERNEL.name {
        let layout = (0..strided::WORDS).map(|word| (word * 8, 8)).collect();
        return Ok(Arc::new(Code { name: c_name(name), entry: run_strided, layout }));
    }
    let is_reduction = reduce::KERNELS.iter().any(|kernel| kernel.name == name);
    if is_reduction || name == hash::KERNEL.name {
        let entry = if is_reduction { run_reduction } else { run_hash };
        let layout = (0..6).map(|word| (word * 8, 8)).collect();
        return Ok(Arc::new(Code { name: c_name(name), entry, layout }));
    }
    REGISTERED
        .lock()
        .iter()
        .rfind(|code| code.name.as_bytes() == name.as_bytes())
        .cloned()
        .ok_or(Status::NotFound)
}

/// Where code was loaded. A library belongs to no context, and gives `CUkernel` handles.
#[derive(Clone, Copy, PartialEq)]
enum Image {
    Module { device: usize },
    Library,
}

#[derive(Default)]
pub struct Tables {
    images: HashMap<Handle, Image>,
    /// Indexed by `(handle - FIRST_FUNCTION) / 16`. A slot whose image is gone is used again, as the
    /// driver reuses handles' values.
    functions: Vec<(Handle, Arc<Code>)>,
}

const FIRST_FUNCTION: Handle = 0x7f00_0000_0000_0000;

impl Tables {
    fn load(&mut self, image: Image, bytes: In<u8>) -> Result<Handle> {
        require(!bytes.is_null())?;
        let handle = new_handle();
        self.images.insert(handle, image);
        Ok(handle)
    }

    fn check_image(&self, image: Handle, is_library: bool) -> Result {
        match self.images.get(&image) {
            Some(&kind) if (kind == Image::Library) == is_library => Ok(()),
            _ => Err(stale("module or library", image)),
        }
    }

    fn unload(&mut self, image: Handle, is_library: bool) -> Result {
        self.check_image(image, is_library)?;
        self.images.remove(&image);
        Ok(())
    }

    pub fn unload_device(&mut self, device: usize) {
        self.images.retain(|_, image| *image != Image::Module { device });
    }

    fn get(&mut self, image: Handle, is_library: bool, name: &str) -> Result<Handle> {
        self.check_image(image, is_library)?;
        let entry = (image, find(name)?);
        let known = self
            .functions
            .iter()
            .position(|(owner, code)| *owner == image && code.name.as_bytes() == name.as_bytes());
        let vacant = || self.functions.iter().position(|(owner, _)| !self.images.contains_key(owner));
        let slot = known.or_else(vacant).unwrap_or(self.functions.len());
        match self.functions.get_mut(slot) {
            Some(old) => *old = entry,
            None => self.functions.push(entry),
        }
        Ok(FIRST_FUNCTION + slot * 16)
    }

    fn function(&self, handle: Handle) -> Result<(Image, &Arc<Code>)> {
        let slot = handle.checked_sub(FIRST_FUNCTION).and_then(|offset| self.functions.get(offset / 16));
        let (image, code) = slot.ok_or(Status::InvalidHandle)?;
        Ok((*self.images.get(image).ok_or(Status::InvalidHandle)?, code))
    }

    fn of_kind(&self, handle: Handle, is_library: bool) -> Result<&Code> {
        let (image, code) = self.function(handle)?;
        if (image == Image::Library) == is_library { Ok(code) } else { Err(Status::InvalidHandle) }
    }

    fn param(&self, handle: Handle, is_library: bool, index: usize) -> Result<(usize, usize)> {
        self.of_kind(handle, is_library)?.layout.get(index).copied().ok_or(Status::InvalidValue)
    }
}

/// A kernel with its own copy of its parameters.
pub struct Launch {
    function: Handle,
    entry: HostFunction,
    geometry: Geometry,
    /// The packed parameters, in a type that aligns them.
    packed: Vec<u128>,
    /// The address of each parameter in `packed`.
    params: Vec<usize>,
}

impl Launch {
    pub fn run(&self) {
        // SAFETY: the program registered the function with the layout that `packed` has.
        unsafe { (self.entry)(self.packed.as_ptr() as usize) }
    }

    pub fn as_node(&self) -> KernelNode {
        let Launch { function, geometry, .. } = *self;
        let params = if self.params.is_empty() { std::ptr::null() } else { self.params.as_ptr() };
        KernelNode { function, geometry, params, extra: std::ptr::null(), kernel: 0, context: 0 }
    }
}

/// A C array of `void *`.
type Pointers = In<In<u8>>;

/// Copies a launch's parameters from whichever form they came in.
fn pack(layout: &[(usize, usize)], params: Pointers, extra: Option<Pointers>) -> Result<Vec<u8>> {
    let len = layout.iter().map(|(offset, size)| offset + size).max().unwrap_or(0);
    let Some(extra) = extra.filter(|extra| !extra.is_null()) else {
        let mut bytes = vec![0; len];
        for (index, &(offset, size)) in layout.iter().enumerate() {
            bytes[offset..][..size].copy_from_slice(&params.at(index)?.to_vec(size)?);
        }
        return Ok(bytes);
    };
    require(params.is_null())?;
    let (mut buffer, mut size) = (None, 0);
    for index in (0..).step_by(2) {
        match extra.at(index)?.address() {
            0 => break,
            1 => buffer = Some(extra.at(index + 1)?),
            2 => size = extra.at(index + 1)?.cast::<usize>().get()?,
            _ => return Err(Status::InvalidValue),
        }
    }
    require(size >= len)?;
    buffer.ok_or(Status::InvalidValue)?.to_vec(len)
}

impl Driver {
    fn launch(
        &mut self,
        config: LaunchConfig,
        f: Handle,
        params: Pointers,
        extra: Option<Pointers>,
    ) -> Result {
        self.current()?;
        self.submit(config.stream, self.kernel_work(config.geometry, f, params, extra)?)
    }

    pub fn kernel_work(
        &self,
        geometry: Geometry,
        f: Handle,
        params: Pointers,
        extra: Option<Pointers>,
    ) -> Result<Work> {
        let (_, code) = self.code.function(f)?;
        let threads = geometry.block.iter().fold(1u32, |product, &side| product.saturating_mul(side));
        require(!geometry.grid.contains(&0) && (1..=1024).contains(&threads))?;
        let mut bytes = pack(&code.layout, params, extra)?;
        bytes.resize(bytes.len().next_multiple_of(16), 0);
        self.require_kernel_access(&bytes)?;
        let packed: Vec<u128> = bytes.as_chunks().0.iter().copied().map(u128::from_ne_bytes).collect();
        let params = code.layout.iter().map(|(offset, _)| packed.as_ptr() as usize + offset).collect();
        let launch = Launch { function: f, entry: code.entry, geometry, packed, params };
        Ok(Work::Kernel(Arc::new(launch)))
    }
}

entry_points! {
    // Not a driver call. The function runs once per launch, on the stream's thread, and is given the
    // address of its parameters, laid out as `offsets` and `sizes` say.
    #[since(0)]
    fn standinRegisterKernel(
        name: Text, entry: Option<HostFunction>, offsets: In<usize>, sizes: In<usize>, count: usize,
    ) {
        let layout: Vec<_> = offsets.to_vec(count)?.into_iter().zip(sizes.to_vec(count)?).collect();
        require(layout.iter().all(|(offset, size)| offset.saturating_add(*size) <= MAX_PARAM_BYTES))?;
        let code = Code { name: c_name(name.get()?), entry: entry.ok_or(Status::InvalidValue)?, layout };
        REGISTERED.lock().push(Arc::new(code));
        Ok(())
    }

    #[since(2000)]
    fn cuModuleLoadData(module: Out<Handle>, image: In<u8>) {
        let mut driver = lock()?;
        let device = driver.current()?;
        driver.unsafe_call()?;
        module.set(driver.code.load(Image::Module { device }, image)?)
    }

    #[since(2000)]
    fn cuModuleUnload(module: Handle) {
        let mut driver = lock()?;
        driver.current()?;
        driver.code.unload(module, false)
    }

    #[since(2000)]
    fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: Text) {
        function.set(lock()?.code.get(module, false, name.get()?)?)
    }

    #[since(12000)]
    fn cuLibraryLoadData(
        library: Out<Handle>, image: In<u8>, _jit_keys: usize, _jit_values: usize, _jit_count: u32,
        _keys: usize, _values: usize, _count: u32,
    ) {
        library.set(lock()?.code.load(Image::Library, image)?)
    }

    #[since(12000)]
    fn cuLibraryUnload(library: Handle) {
        lock()?.code.unload(library, true)
    }

    #[since(12000)]
    fn cuLibraryGetKernel(kernel: Out<Handle>, library: Handle, name: Text) {
        kernel.set(lock()?.code.get(library, true, name.get()?)?)
    }

    #[since(12030)]
    fn cuFuncGetName(name: Out<*const c_char>, function: Handle) {
        name.set(lock()?.code.of_kind(function, false)?.name.as_ptr())
    }

    #[since(12030)]
    fn cuKernelGetName(name: Out<*const c_char>, kernel: Handle) {
        name.set(lock()?.code.of_kind(kernel, true)?.name.as_ptr())
    }

    #[since(12040)]
    fn cuFuncGetParamInfo(function: Handle, index: usize, offset: Out<usize>, size: Out<usize>) {
        let param = lock()?.code.param(function, false, index)?;
        size.set_if_wanted(param.1);
        offset.set(param.0)
    }

    #[since(12040)]
    fn cuKernelGetParamInfo(kernel: Handle, index: usize, offset: Out<usize>, size: Out<usize>) {
        let param = lock()?.code.param(kernel, true, index)?;
        size.set_if_wanted(param.1);
        offset.set(param.0)
    }

    #[since(4000, cuLaunchKernel_ptsz)]
    fn cuLaunchKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared_bytes: u32,
        stream: Handle, params: Pointers, extra: Pointers,
    ) {
        let geometry = Geometry { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes };
        lock()?.launch(LaunchConfig { geometry, stream }, function, params, Some(extra))
    }

    #[since(11060, cuLaunchKernelEx_ptsz)]
    fn cuLaunchKernelEx(config: In<LaunchConfig>, function: Handle, params: Pointers, extra: Pointers) {
        lock()?.launch(config.get()?, function, params, Some(extra))
    }

    #[since(9000, cuLaunchCooperativeKernel_ptsz)]
    fn cuLaunchCooperativeKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared_bytes: u32,
        stream: Handle, params: Pointers,
    ) {
        let geometry = Geometry { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes };
        lock()?.launch(LaunchConfig { geometry, stream }, function, params, None)
    }
}
