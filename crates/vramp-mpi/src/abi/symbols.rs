//! Finds the definitions that this library's exports hide, wherever the program has loaded them.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const UNSOUGHT: usize = 0;
const ABSENT: usize = 1;

/// A function of the library, looked up at its first use.
pub struct Symbol {
    name: &'static CStr,
    address: AtomicUsize,
}

impl Symbol {
    /// `name` ends in a NUL.
    pub const fn new(name: &'static str) -> Symbol {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Symbol { name, address: AtomicUsize::new(UNSOUGHT) }
    }

    /// Its name.
    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// Its address, if any library has it.
    #[inline]
    pub fn address(&self) -> Option<usize> {
        match self.address.load(Relaxed) {
            UNSOUGHT => self.seek(),
            ABSENT => None,
            address => Some(address),
        }
    }

    #[cold]
    fn seek(&self) -> Option<usize> {
        let found = next(self.name);
        // Until there is an MPI, one may yet be loaded.
        let absent = || if next(c"PMPI_Init").is_some() { ABSENT } else { UNSOUGHT };
        self.address.store(found.unwrap_or_else(absent), Relaxed);
        found
    }
}

/// A loaded object, which stays loaded while this lives.
pub struct Library(*mut c_void);

impl Library {
    fn open(path: &CStr) -> Option<Library> {
        // SAFETY: the path is a C string, and nothing is loaded.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then(|| Library(handle))
    }

    /// The object that `address` is in.
    pub fn around(address: usize) -> Option<Library> {
        Library::open(&path_of(address)?)
    }

    /// A symbol of this object or of one that it needs, unless it is vramp's own.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        find(self.0, name)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: it gives back the reference that `open` took.
        unsafe { libc::dlclose(self.0) };
    }
}

fn place_of(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: the record is plain data, which the call fills.
    unsafe {
        let mut place: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut place) != 0 && !place.dli_fname.is_null())
            .then_some(place)
    }
}

/// The path of the object that `address` is in.
pub fn path_of(address: usize) -> Option<CString> {
    // SAFETY: a loaded object's name is a C string.
    Some(unsafe { CStr::from_ptr(place_of(address)?.dli_fname) }.into())
}

/// Whether `address` is in the object that this code is in.
pub fn is_own(address: usize) -> bool {
    let base = |address| place_of(address).map(|place| place.dli_fbase);
    base(address) == base(place_of as *const () as usize)
}

fn find(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the scope is open and the name is a C string. A miss must not stay in `dlerror`.
    let found = unsafe {
        let found = libc::dlsym(scope, name.as_ptr()) as usize;
        libc::dlerror();
        found
    };
    (found != 0 && !is_own(found)).then_some(found)
}

/// A variable in the global scope. The program's own copy of a library's comes first.
pub fn global(name: &CStr) -> Option<usize> {
    find(libc::RTLD_DEFAULT, name)
}

fn loaded() -> Vec<CString> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes its record of an object, and the vector below.
        unsafe {
            let path = (*object).dlpi_name;
            if !path.is_null() && *path != 0 {
                (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr(path).into());
            }
        }
        0
    }
    let mut paths = Vec::new();
    // SAFETY: `note` takes this vector.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths
}

/// What the program would have called without vramp: the next definition in the global scope, or else
/// one in an object that was loaded with `RTLD_LOCAL`. There a real MPI goes before a stub.
#[cold]
pub fn next(name: &CStr) -> Option<usize> {
    let found = find(libc::RTLD_NEXT, name).or_else(|| {
        let all: Vec<_> = loaded().iter().filter_map(|path| Library::open(path)).collect();
        let real = all.iter().filter(|library| library.find(c"PMPI_Init").is_some());
        real.chain(&all).find_map(|library| library.find(name))
    })?;
    // The address is kept, so its object must stay.
    std::mem::forget(Library::around(found));
    Some(found)
}
