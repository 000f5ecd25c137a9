//! The types and constants of the tasks in `vramp.h`.
#![allow(missing_docs)]

use std::ffi::{c_char, c_int, c_void};

use crate::abi::RawStream;

pub type RawTasks = u64;
pub type RawData = u64;
pub type RawScope = u64;
pub type Release = Option<unsafe extern "C" fn(*mut c_void)>;

pub const VRAMP_READ: c_int = 1;
pub const VRAMP_WRITE: c_int = 2;
pub const VRAMP_READ_WRITE: c_int = 3;

pub const VRAMP_ON_ANY_DEVICE: c_int = 0;
pub const VRAMP_ON_DEVICE: c_int = 1;
pub const VRAMP_ON_HOST: c_int = 2;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawAllocator {
    pub allocate: Option<unsafe extern "C" fn(u64, *mut c_void) -> *mut c_void>,
    pub deallocate: Option<unsafe extern "C" fn(*mut c_void, u64, *mut c_void)>,
    pub user: *mut c_void,
    pub release: Release,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawAccess {
    pub data: RawData,
    pub mode: c_int,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawFrame {
    pub addresses: *const *mut c_void,
    pub count: usize,
    pub stream: RawStream,
    pub device: c_int,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawTask {
    pub name: *const c_char,
    pub accesses: *const RawAccess,
    pub count: usize,
    pub body: Option<unsafe extern "C" fn(*const RawFrame, *mut c_void) -> c_int>,
    pub user: *mut c_void,
    pub user_bytes: usize,
    pub release: Release,
    pub place: c_int,
    pub device: c_int,
}
