//! Who owns the GPUs' runtimes: this library by itself, or the preload that it is part of.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use vramp_device::Addr;
use vramp_device::cuda::CudaDevice;
use vramp_device::cuda::sys::Handle;
use vramp_runtime::{Runtime, graphs};

use crate::Result;
use crate::alone::Alone;

/// The owner of the GPUs' runtimes. The defaults are those of one that sees nothing of the program.
pub trait Host: Sync {
    /// The runtime of a GPU, started if need be.
    fn runtime_on(&self, ordinal: u32) -> Result<(&'static Runtime, Arc<CudaDevice>)>;
    /// The runtimes that have started, by CUDA ordinal.
    fn started(&self) -> Vec<(u32, &'static Runtime)>;
    /// Runs the body of a call.
    fn guard(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        body()
    }
    /// Sets whether this thread's driver calls pass the host by, as in a call, and gives what was so.
    fn set_guarded(&self, _is_guarded: bool) -> bool {
        false
    }
    /// What tells it of the graphs that the library's own runtimes capture and launch.
    fn graph_hooks(&self) -> Option<&'static dyn graphs::Hooks> {
        None
    }
    /// The [instance](vramp_runtime::Queue::instance) of a stream, if the host sees streams end.
    fn instance_of(&self, _stream: Handle) -> Option<u64> {
        None
    }
    /// Hears that the buffer at `start` is about to be freed.
    fn freeing(&self, _start: Addr) {}
    /// Hears that `bytes` have been copied to device memory.
    fn uploaded(&self, _to: Addr, _bytes: &[u8]) {}
    /// Hears that a file's bytes have replaced these.
    fn overwritten(&self, _bytes: Range<Addr>) {}
}

/// Sets the text of the calling thread's last error, from a C string.
pub type Remember = unsafe extern "C" fn(*const c_char);

static ATTACHED: OnceLock<&'static dyn Host> = OnceLock::new();

/// The body of the preload's `vramp_preload_attach`, by which every copy of this code finds it.
pub fn attach(host: &'static dyn Host) -> Remember {
    unsafe extern "C" fn remember(text: *const c_char) {
        // SAFETY: the caller passes a C string.
        crate::error::remember(unsafe { CStr::from_ptr(text) }.into());
    }
    _ = ATTACHED.set(host);
    remember
}

/// Whether this copy is the preload's. It is known once a call has begun.
pub(crate) fn is_preload() -> bool {
    ATTACHED.get().is_some()
}

pub(crate) fn get() -> &'static dyn Host {
    ATTACHED.get().copied().unwrap_or(&Alone)
}

/// Runs `body` as a call of the interface is run, for code that is linked with this copy.
pub fn guarded(body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    // The search is what attaches the preload.
    preload_elsewhere();
    crate::export::guarded(body)
}

/// Calls the host's [`Host::set_guarded`].
pub fn set_guarded(is_guarded: bool) -> bool {
    get().set_guarded(is_guarded)
}

/// The preload, as another copy of this code sees it.
pub(crate) struct Preload {
    library: usize,
    remember: Remember,
}

impl Preload {
    pub fn find(&self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the library is open for good, and the name is a C string.
        Some(unsafe { libc::dlsym(self.library as *mut c_void, name.as_ptr()) }).filter(|at| !at.is_null())
    }

    pub fn remember(&self, text: &CStr) {
        // SAFETY: it is a C string.
        unsafe { (self.remember)(text.as_ptr()) }
    }
}

/// The preload, unless there is none or this copy is part of it.
#[inline]
pub(crate) fn preload_elsewhere() -> Option<&'static Preload> {
    static FOUND: OnceLock<Option<Preload>> = OnceLock::new();
    let found = FOUND.get().unwrap_or_else(|| {
        // Outside the cell's lock: a library's constructor may call here with the loader's lock held.
        let found = search();
        FOUND.get_or_init(|| found)
    });
    found.as_ref()
}

#[cold]
fn search() -> Option<Preload> {
    // SAFETY: the name is a C string, and only the preload exports it, with this signature. `dladdr`
    // fills a plain record with the path of a library that is loaded.
    unsafe {
        let attach = libc::dlsym(libc::RTLD_DEFAULT, c"vramp_preload_attach".as_ptr());
        if attach.is_null() {
            libc::dlerror();
            return None;
        }
        let remember = std::mem::transmute::<*mut c_void, extern "C" fn() -> Remember>(attach)();
        let mut place: libc::Dl_info = std::mem::zeroed();
        (!is_preload() && libc::dladdr(attach, &mut place) != 0).then_some(())?;
        // A global search could find this copy's own function first.
        let library = libc::dlopen(place.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (!library.is_null()).then_some(Preload { library: library as usize, remember })
    }
}
