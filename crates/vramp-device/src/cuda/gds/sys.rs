//! The part of `cufile.h` that the back end uses, and the loading of `libcufile`.

use std::ffi::{CStr, c_void};

use crate::library::symbol_in;
use crate::{Error, Result};

pub const DRIVER_ALREADY_OPEN: i32 = 5026;
pub const HANDLE_TYPE_FD: u32 = 1;

#[repr(C)]
pub struct Status {
    pub code: i32,
    pub driver_code: i32,
}

#[repr(C)]
pub struct Description {
    pub kind: u32,
    pub handle: Descriptor,
    pub operations: *const c_void,
}

/// A union in C, whose other member is a pointer.
#[repr(C, align(8))]
pub struct Descriptor(pub i32);

macro_rules! library {
    ($(fn $name:ident($($type:ty),*) -> $value:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($type),*) -> $value,)*
        }

        impl Library {
            /// Each function's name, parameter types and result type.
            #[cfg(test)]
            pub const SIGNATURES: &[(&str, &[&str], &str)] =
                &[$((stringify!($name), &[$(stringify!($type)),*], stringify!($value)),)*];

            fn find_in(library: *mut c_void) -> Option<Library> {
                Some(Library {$($name: {
                    type Function = Option<unsafe extern "C" fn($($type),*) -> $value>;
                    let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
                    // SAFETY: the library is open for good, and a test holds the type against `cufile.h`.
                    unsafe { std::mem::transmute::<*mut c_void, Function>(symbol_in(library, name)) }?
                },)*})
            }
        }
    };
}

library! {
    fn cuFileDriverOpen() -> Status;
    fn cuFileHandleRegister(*mut *mut c_void, *mut Description) -> Status;
    fn cuFileHandleDeregister(*mut c_void) -> ();
    fn cuFileBufRegister(*const c_void, usize, i32) -> Status;
    fn cuFileBufDeregister(*const c_void) -> Status;
    fn cuFileRead(*mut c_void, *mut c_void, usize, i64, i64) -> isize;
    fn cuFileWrite(*mut c_void, *const c_void, usize, i64, i64) -> isize;
}

impl Library {
    /// A copy that is already loaded, as a Python wheel's may be, is found by this name too.
    pub fn load() -> Result<Library> {
        // SAFETY: the name is a C string, and the library is made to be loaded this way.
        let library = unsafe { libc::dlopen(c"libcufile.so.0".as_ptr(), libc::RTLD_NOW) };
        (!library.is_null()).then(|| Library::find_in(library)).flatten().ok_or_else(|| {
            Error::Unavailable("no usable libcufile.so.0 was found; add its folder to LD_LIBRARY_PATH".into())
        })
    }
}
