//! Vendors' libraries, which are opened at run time. Entry points are looked up one by one at first
//! use, so one build serves every version, and through a lookup that a preload library can keep clear
//! of its own hooks.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::Result;

/// A function like `dlsym`.
pub type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

static LOOKUP: OnceLock<Lookup> = OnceLock::new();

/// Replaces `dlsym` for the vendors' symbols. Only the first call counts.
pub fn use_lookup(lookup: Lookup) {
    _ = LOOKUP.set(lookup);
}

/// One of those libraries.
pub trait Library {
    /// Its handle, which is open for good.
    fn handle() -> Result<*mut c_void>;
}

/// A library's handle, once it has been opened.
pub struct Opened(AtomicPtr<c_void>);

impl Opened {
    pub const fn new() -> Self {
        Opened(AtomicPtr::new(null_mut()))
    }

    /// It takes no lock, since a library's constructor may call here with the loader's held.
    pub fn get_or(&self, open: impl FnOnce() -> Result<*mut c_void>) -> Result<*mut c_void> {
        let known = self.0.load(Ordering::Acquire);
        if known.is_null() {
            open().inspect(|&opened| self.0.store(opened, Ordering::Release))
        } else {
            Ok(known)
        }
    }
}

/// Opens the first of `names` that loads, or gives the loader's words on why none did.
pub fn open(names: &[&CStr], flags: c_int) -> std::result::Result<*mut c_void, String> {
    let mut causes = Vec::new();
    for name in names {
        // SAFETY: the name is a C string, the vendors' libraries are made to be loaded this way, and
        // `dlerror` gives this thread a C string or null.
        unsafe {
            let opened = libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flags);
            if !opened.is_null() {
                return Ok(opened);
            }
            causes.extend(
                libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()),
            );
        }
    }
    // A library that is there and broken says more than a name that is not.
    let is_absent = |cause: &String| {
        names.iter().any(|name| cause.starts_with(&format!("{}: cannot open", name.to_string_lossy())))
    };
    Err(causes.iter().find(|cause| !is_absent(cause)).or(causes.first()).cloned().unwrap_or_default())
}

/// The address of a library's symbol, or null.
///
/// # Safety
/// The library must be open.
pub unsafe fn symbol_in(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the handle is open, and the name is a C string.
    unsafe { LOOKUP.get().copied().unwrap_or(libc::dlsym)(library, name.as_ptr()) }
}

/// One of a library's symbols.
pub struct Symbol<L> {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
    library: PhantomData<L>,
}

impl<L: Library> Symbol<L> {
    /// `name` ends in a NUL.
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("not a C string") };
        Symbol { name, address: AtomicPtr::new(null_mut()), library: PhantomData }
    }

    /// Its name.
    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// Its address, or null if there is no such library or the library lacks it.
    #[inline]
    pub fn address(&self) -> *mut c_void {
        let known = self.address.load(Ordering::Acquire);
        if known.is_null() { self.look_up() } else { known }
    }

    #[cold]
    fn look_up(&self) -> *mut c_void {
        let Ok(library) = L::handle() else { return null_mut() };
        // SAFETY: the handle is open for good.
        let found = unsafe { symbol_in(library, self.name) };
        self.address.store(found, Ordering::Release);
        found
    }
}

/// Calls a function of the `sys` in scope, and has the `check` in scope read its status. With `out`,
/// it returns the first argument.
macro_rules! call {
    ($name:ident(out $(, $arg:expr)*)) => {{
        let mut out = Default::default();
        check(stringify!($name), sys::$name(&mut out $(, $arg)*)).map(|()| out)
    }};
    ($name:ident($($arg:expr),*)) => {
        check(stringify!($name), sys::$name($($arg),*))
    };
}
