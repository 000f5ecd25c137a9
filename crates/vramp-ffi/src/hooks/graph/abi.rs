//! The structures that describe graph nodes.

use vramp_device::cuda::sys::Handle;

use crate::abi::{Copy3d, MemoryOperation};

pub const KERNEL: u32 = 0;
pub const COPY: u32 = 1;
pub const MEMSET: u32 = 2;
pub const CHILD: u32 = 4;
pub const EVENT_RECORD: u32 = 7;
pub const ALLOCATION: u32 = 10;
pub const MEMORY_OPERATIONS: u32 = 12;
pub const CONDITIONAL: u32 = 13;
/// Host functions, empty nodes, event waits, semaphores, and frees of a graph's own memory.
pub const WITHOUT_BUFFERS: [u32; 6] = [3, 5, 6, 8, 9, 11];

/// `CUgraphNodeParams`.
#[repr(C)]
#[derive(Default)]
pub struct AnyNode {
    pub kind: u32,
    pub reserved: [u32; 3],
    pub body: [u64; 30],
}

impl AnyNode {
    /// The member of the union that `kind` selects.
    pub fn body<T>(&self) -> *const T {
        self.body.as_ptr().cast()
    }
}

/// `CUDA_MEMCPY_NODE_PARAMS`.
#[repr(C)]
pub struct CopyNode {
    pub rest: [u64; 2],
    pub copy: Copy3d,
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[repr(C)]
#[derive(Default)]
pub struct OperationsNode {
    pub context: Handle,
    pub count: u32,
    pub operations: *const MemoryOperation,
    pub flags: u32,
}

/// The start of `CUDA_CONDITIONAL_NODE_PARAMS`.
#[repr(C)]
pub struct ConditionalNode {
    pub handle: u64,
    pub kind: u32,
    pub count: u32,
    pub bodies: *const Handle,
}
