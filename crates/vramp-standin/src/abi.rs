//! The C side of the driver's interface: its structures, and its pointer arguments.
//!
//! Rust code cannot make a pointer wrapper. Each comes from a C caller, who vouches that it is null
//! or valid for the length of the call; that is why their methods are safe.

use std::ffi::{CStr, c_char};

use vramp_device::Addr;

use crate::status::{Result, Status, require};

/// Any of the driver's opaque handles.
pub type Handle = usize;

/// A place for a result.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn set(&self, value: T) -> Result {
        self.set_at(0, value)
    }

    /// Fills a result that the caller may decline by passing null.
    pub fn set_if_wanted(&self, value: T) {
        _ = self.set(value);
    }

    /// Fills an element of an array. `index` must be below the length that the caller gave.
    pub fn set_at(&self, index: usize, value: T) -> Result {
        require(!self.is_null())?;
        // SAFETY: the C caller vouches for the pointer and its length.
        unsafe { self.0.add(index).write_unaligned(value) };
        Ok(())
    }

    /// Reads an argument that goes both ways.
    pub fn get(&self) -> Result<T>
    where
        T: Copy,
    {
        In(self.0).get()
    }

    /// Gives a `void *` the type that the call's other arguments imply.
    pub fn cast<U>(&self) -> Out<U> {
        Out(self.0.cast())
    }
}

/// An argument passed by address.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn get(&self) -> Result<T> {
        self.at(0)
    }

    /// Reads an element of an array. `index` must be below the length that the caller gave.
    pub fn at(&self, index: usize) -> Result<T> {
        require(!self.is_null())?;
        // SAFETY: the C caller vouches for the pointer and its length.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    pub fn to_vec(self, len: usize) -> Result<Vec<T>> {
        (0..len).map(|index| self.at(index)).collect()
    }

    /// Gives a `void *` the type that the call's other arguments imply.
    pub fn cast<U>(&self) -> In<U> {
        In(self.0.cast())
    }

    pub fn address(&self) -> usize {
        self.0 as usize
    }
}

/// A C string argument.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Result<&str> {
        require(!self.0.is_null())?;
        // SAFETY: the C caller vouches for the string.
        unsafe { CStr::from_ptr(self.0) }.to_str().map_err(|_| Status::InvalidValue)
    }
}

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub const DEVICE: u32 = 1;
    pub const HOST_NUMA: u32 = 3;
}

/// The fields that both `CUmemAllocationProp` and `CUmemPoolProps` start with.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryProps {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
}

impl MemoryProps {
    pub const PINNED: u32 = 1;
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}

/// The values of `CUmemorytype`.
pub mod memory_type {
    pub const HOST: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const UNIFIED: u32 = 4;
}

/// One end of a `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct End2D {
    pub x: u64,
    pub y: u64,
    pub memory_type: u32,
    pub host: Addr,
    pub device: Addr,
    pub array: Handle,
    pub pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy2D {
    pub from: End2D,
    pub to: End2D,
    pub width: u64,
    pub height: u64,
}

/// One end of a `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct End3D {
    pub x: u64,
    pub y: u64,
    pub z: u64,
    pub level: u64,
    pub memory_type: u32,
    pub host: Addr,
    pub device: Addr,
    pub array: Handle,
    pub reserved: usize,
    pub pitch: u64,
    pub height: u64,
}

/// `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3D {
    pub from: End3D,
    pub to: End3D,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// `CUmemcpyAttributes`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyAttributes {
    pub source_order: u32,
    pub hints: [Location; 2],
    pub flags: u32,
}

/// `CUDA_MEMSET_NODE_PARAMS`. The width counts elements.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Memset {
    pub to: Addr,
    pub pitch: u64,
    pub value: u32,
    pub element: u32,
    pub width: u64,
    pub height: u64,
}

/// The dimensions that launch structures share.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// The start of `CUlaunchConfig`; the attributes after it change nothing here.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LaunchConfig {
    pub geometry: Geometry,
    pub stream: Handle,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
pub struct KernelNode {
    pub function: Handle,
    pub geometry: Geometry,
    pub params: *const usize,
    pub extra: *const usize,
    pub kernel: Handle,
    pub context: Handle,
}

const _: () = assert!(size_of::<Copy2D>() == 128 && size_of::<Copy3D>() == 200);
const _: () = assert!(size_of::<Memset>() == 40 && size_of::<KernelNode>() == 72);
const _: () = assert!(size_of::<CopyAttributes>() == 24 && size_of::<Access>() == 12);
