//! The driver's structures that hooks read, and what memory each of them names.

use std::ffi::c_void;

use vramp_device::Addr;
use vramp_device::cuda::sys::{Handle, Location};
use vramp_runtime::Use;

pub const MEMORY_HOST: u32 = 1;
pub const MEMORY_DEVICE: u32 = 2;
pub const MEMORY_ARRAY: u32 = 3;
const MEMORY_UNIFIED: u32 = 4;
const OPERAND_POINTER: u32 = 1;

/// `len` bytes from `start`.
pub fn bytes(start: Addr, len: u64) -> Use {
    Use::Bytes(start..start.saturating_add(len))
}

/// The bytes from the first to the last of `rows` rows.
pub fn rows(start: Addr, pitch: u64, width: u64, rows: u64) -> Use {
    let len = pitch.saturating_mul(rows.saturating_sub(1)).saturating_add(width);
    bytes(start, if width == 0 || rows == 0 { 0 } else { len })
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub geometry: [u32; 7],
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// `CUlaunchAttribute`. If it is one that records an event, its value starts with that.
#[repr(C)]
pub struct LaunchAttribute {
    pub kind: u32,
    pub value: [Handle; 8],
}

/// One side of `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Clone)]
pub struct Side2d {
    pub x: u64,
    pub y: u64,
    pub memory_type: u32,
    pub host: usize,
    pub device: Addr,
    pub array: Handle,
    pub pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Clone)]
pub struct Copy2d {
    pub sides: [Side2d; 2],
    pub width: u64,
    pub height: u64,
}

fn is_linear(memory_type: u32) -> bool {
    matches!(memory_type, MEMORY_DEVICE | MEMORY_UNIFIED)
}

/// A 2D or a 3D copy. The driver looks up each side's address, and not only the bytes from the
/// corner on, so it names all that lies between.
pub trait Rectangular: Clone {
    fn uses(&self) -> impl Iterator<Item = Use>;

    /// The same copy with each side's address moved to its corner, if `is_paged`. A corner that the
    /// driver would refuse stays.
    fn cornered(&self, is_paged: impl Fn(Addr) -> bool) -> Self;
}

/// `rows` from `corner` bytes beyond `start`, with all before them.
fn rows_beyond(start: Addr, corner: u64, pitch: u64, width: u64, count: u64) -> Use {
    match rows(start.saturating_add(corner), pitch, width, count) {
        Use::Bytes(bytes) if !bytes.is_empty() => Use::Bytes(start..bytes.end),
        nothing => nothing,
    }
}

impl Side2d {
    fn corner(&self) -> u64 {
        self.y.saturating_mul(self.pitch).saturating_add(self.x)
    }
}

impl Rectangular for Copy2d {
    fn uses(&self) -> impl Iterator<Item = Use> {
        let sides = self.sides.iter().filter(|side| is_linear(side.memory_type));
        sides.map(|side| rows_beyond(side.device, side.corner(), side.pitch, self.width, self.height))
    }

    fn cornered(&self, is_paged: impl Fn(Addr) -> bool) -> Self {
        let mut copy = self.clone();
        for side in copy.sides.iter_mut().filter(|side| is_linear(side.memory_type) && is_paged(side.device))
        {
            let corner = side.device.saturating_add(side.corner());
            if side.x.saturating_add(self.width) <= side.pitch && is_paged(corner) {
                (side.device, side.x, side.y) = (corner, 0, 0);
            }
        }
        copy
    }
}

/// One side of `CUDA_MEMCPY3D` and of `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Clone, Default)]
pub struct Side3d {
    pub x: u64,
    pub y: u64,
    pub z: u64,
    pub level: u64,
    pub memory_type: u32,
    pub host: usize,
    pub device: Addr,
    pub array: Handle,
    pub context: Handle,
    pub pitch: u64,
    pub height: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Clone, Default)]
pub struct Copy3d {
    pub sides: [Side3d; 2],
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

impl Copy3d {
    /// A side's pitch, its rows in a layer, and its corner. A pitch or a height of zero means tightly packed.
    fn layout(&self, side: &Side3d) -> (u64, u64, u64) {
        let pitch = if side.pitch == 0 { self.width } else { side.pitch };
        let layer = if side.height == 0 { self.height } else { side.height };
        let first_row = side.z.saturating_mul(layer).saturating_add(side.y);
        (pitch, layer, first_row.saturating_mul(pitch).saturating_add(side.x))
    }
}

impl Rectangular for Copy3d {
    fn uses(&self) -> impl Iterator<Item = Use> {
        self.sides.iter().filter(|side| is_linear(side.memory_type) && self.depth > 0).map(|side| {
            let (pitch, layer, corner) = self.layout(side);
            let row_count = layer.saturating_mul(self.depth - 1).saturating_add(self.height);
            rows_beyond(side.device, corner, pitch, self.width, row_count * u64::from(self.height > 0))
        })
    }

    fn cornered(&self, is_paged: impl Fn(Addr) -> bool) -> Self {
        let mut copy = self.clone();
        for side in copy.sides.iter_mut().filter(|side| is_linear(side.memory_type) && is_paged(side.device))
        {
            let (pitch, layer, corner) = self.layout(side);
            let is_inside =
                side.x.saturating_add(self.width) <= pitch && side.y.saturating_add(self.height) <= layer;
            let corner = side.device.saturating_add(corner);
            if is_inside && is_paged(corner) {
                (side.device, side.x, side.y, side.z) = (corner, 0, 0, 0);
            }
        }
        copy
    }
}

/// `CUmemcpy3DOperand`.
#[repr(C)]
pub struct Operand {
    pub kind: u32,
    pub pointer: Addr,
    pub rest: [u64; 3],
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
pub struct BatchCopy3d {
    pub operands: [Operand; 2],
    pub extent: [u64; 3],
    pub flags: [u32; 2],
}

impl BatchCopy3d {
    /// Whole buffers, since the extent's unit depends on the format of an array operand.
    pub fn uses(&self) -> impl Iterator<Item = Use> {
        let pointers = self.operands.iter().filter(|operand| operand.kind == OPERAND_POINTER);
        pointers.map(|operand| Use::Buffer(operand.pointer))
    }
}

/// `CUmemDecompressParams`.
#[repr(C)]
pub struct Decompression {
    pub sizes: [u64; 2],
    pub addresses: [Addr; 3],
    pub rest: [u32; 6],
}

/// `CUstreamBatchMemOpParams`, a union with an address in one word or another.
pub type MemoryOperation = [u64; 6];

/// The start of `CUDA_RESOURCE_DESC`. For an array, the address is a handle instead.
#[repr(C)]
pub struct Resource {
    pub kind: u32,
    pub address: Addr,
}

/// The start of `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub security: usize,
    pub max_size: u64,
    pub usage: u16,
    pub rdma: u8,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[repr(C)]
#[derive(Default)]
pub struct KernelNode {
    pub function: Handle,
    pub geometry: [u32; 7],
    pub params: *mut *mut c_void,
    pub extra: *mut *mut c_void,
    pub kernel: Handle,
    pub context: Handle,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Default)]
pub struct MemsetNode {
    pub address: Addr,
    pub pitch: u64,
    pub value: u32,
    pub element: u32,
    pub width: u64,
    pub height: u64,
}

/// The `count` items at `start`, or none if it is null.
///
/// # Safety
/// Unless null, `start` must point to `count` items that outlive the result.
pub unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for a pointer that is not null.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[repr(C)]
pub struct Array2d {
    pub extent: [u64; 2],
    pub format: u32,
    pub channels: u32,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
pub struct Array3d {
    pub extent: [u64; 3],
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// `CUipcMemHandle`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct IpcHandle(pub [u8; 64]);
