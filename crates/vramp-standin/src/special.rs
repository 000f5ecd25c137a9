//! Managed memory and arrays, as far as they take VRAM. An array's handle is its block's address.

use vramp_device::{Addr, Tier};

use crate::abi::{In, Out};
use crate::alloc::{allocate, free};
use crate::status::{Status, require};

const FLOAT: u32 = 0x20;

/// `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Shape {
    width: u64,
    height: u64,
    format: u32,
    channels: u32,
}

entry_points! {
    #[since(6000)]
    fn cuMemAllocManaged(start: Out<Addr>, len: u64, flags: u32) {
        require(matches!(flags, 1 | 2))?;
        allocate(start, Tier::Vram, len)
    }

    #[since(3020)]
    fn cuArrayCreate_v2(array: Out<Addr>, shape: In<Shape>) {
        let Shape { width, height, format, channels } = shape.get()?;
        require(matches!(channels, 1 | 2 | 4))?;
        if format != FLOAT {
            return Err(Status::NotSupported);
        }
        allocate(array, Tier::Vram, width.saturating_mul(height.max(1)).saturating_mul(4 * u64::from(channels)))
    }

    #[since(2000)]
    fn cuArrayDestroy(array: Addr) {
        require(array != 0)?;
        free(array, Tier::Vram)
    }
}
