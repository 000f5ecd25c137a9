//! Memsets. Like the driver's, none of them waits for the device.

use vramp_device::Addr;

use crate::abi::{Handle, Memset};
use crate::driver::lock;
use crate::status::{Result, require};
use crate::work::Work;

impl Memset {
    pub fn run(&self) {
        fn fill<T: Copy>(row: Addr, value: T, width: u64) {
            // SAFETY: the row was aligned and mapped at submission. If it is gone, the fault is the point.
            unsafe { std::slice::from_raw_parts_mut(row as *mut T, width as usize) }.fill(value);
        }
        for row in (0..self.height).map(|y| self.to + y * self.pitch) {
            match self.element {
                1 => fill(row, self.value as u8, self.width),
                2 => fill(row, self.value as u16, self.width),
                _ => fill(row, self.value, self.width),
            }
        }
    }
}

fn set<T: Into<u32>>(to: Addr, pitch: u64, value: T, width: u64, height: u64, stream: Handle) -> Result {
    let mut driver = lock()?;
    driver.current()?;
    if width == 0 || height == 0 {
        return Ok(());
    }
    let element = size_of::<T>() as u64;
    let row = width.saturating_mul(element);
    require(to.is_multiple_of(element) && (height == 1 || (pitch >= row && pitch.is_multiple_of(element))))?;
    driver.require_reachable(to, pitch.saturating_mul(height - 1).saturating_add(row))?;
    let memset = Memset { to, pitch, value: value.into(), element: element as u32, width, height };
    driver.submit(stream, Work::Memset(memset))
}

entry_points! {
    #[since(3020, cuMemsetD8_v2_ptds)]
    fn cuMemsetD8_v2(to: Addr, value: u8, count: u64) {
        set(to, 0, value, count, 1, 0)
    }

    #[since(3020, cuMemsetD16_v2_ptds)]
    fn cuMemsetD16_v2(to: Addr, value: u16, count: u64) {
        set(to, 0, value, count, 1, 0)
    }

    #[since(3020, cuMemsetD32_v2_ptds)]
    fn cuMemsetD32_v2(to: Addr, value: u32, count: u64) {
        set(to, 0, value, count, 1, 0)
    }

    #[since(3020, cuMemsetD2D8_v2_ptds)]
    fn cuMemsetD2D8_v2(to: Addr, pitch: u64, value: u8, width: u64, height: u64) {
        set(to, pitch, value, width, height, 0)
    }

    #[since(3020, cuMemsetD2D16_v2_ptds)]
    fn cuMemsetD2D16_v2(to: Addr, pitch: u64, value: u16, width: u64, height: u64) {
        set(to, pitch, value, width, height, 0)
    }

    #[since(3020, cuMemsetD2D32_v2_ptds)]
    fn cuMemsetD2D32_v2(to: Addr, pitch: u64, value: u32, width: u64, height: u64) {
        set(to, pitch, value, width, height, 0)
    }

    #[since(3020, cuMemsetD8Async_ptsz)]
    fn cuMemsetD8Async(to: Addr, value: u8, count: u64, stream: Handle) {
        set(to, 0, value, count, 1, stream)
    }

    #[since(3020, cuMemsetD16Async_ptsz)]
    fn cuMemsetD16Async(to: Addr, value: u16, count: u64, stream: Handle) {
        set(to, 0, value, count, 1, stream)
    }

    #[since(3020, cuMemsetD32Async_ptsz)]
    fn cuMemsetD32Async(to: Addr, value: u32, count: u64, stream: Handle) {
        set(to, 0, value, count, 1, stream)
    }

    #[since(3020, cuMemsetD2D8Async_ptsz)]
    fn cuMemsetD2D8Async(to: Addr, pitch: u64, value: u8, width: u64, height: u64, stream: Handle) {
        set(to, pitch, value, width, height, stream)
    }

    #[since(3020, cuMemsetD2D16Async_ptsz)]
    fn cuMemsetD2D16Async(to: Addr, pitch: u64, value: u16, width: u64, height: u64, stream: Handle) {
        set(to, pitch, value, width, height, stream)
    }

    #[since(3020, cuMemsetD2D32Async_ptsz)]
    fn cuMemsetD2D32Async(to: Addr, pitch: u64, value: u32, width: u64, height: u64, stream: Handle) {
        set(to, pitch, value, width, height, stream)
    }
}
