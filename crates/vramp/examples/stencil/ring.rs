//! The stencil itself: heat that spreads round a ring of cells, on a GPU or on the host.

use anyhow::Result;
use vramp::tasks::{DeviceSlice, DeviceSliceMut, Frame, Outcome};

use crate::common::cuda::{Kernel, Raw, arg};

/// One sweep on the host. A GPU gives the same bits.
pub fn sweep_on_host(from: &[f32], to: &mut [f32], heat: f32) {
    let last = from.len() - 1;
    for (i, cell) in to.iter_mut().enumerate() {
        let (left, right) =
            (from[if i == 0 { last } else { i - 1 }], from[if i == last { 0 } else { i + 1 }]);
        *cell = 0.25 * (left + right) + 0.5 * from[i] + heat;
    }
}

/// A sweep that adds `heat` to each cell. Without a kernel it is for the CPU back end.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub kernel: Option<&'static Kernel>,
    pub heat: f32,
}

impl Sweep {
    /// The body of a task.
    pub fn run(self, frame: &Frame, from: DeviceSlice<f32>, mut to: DeviceSliceMut<f32>) -> Outcome {
        match self.kernel {
            // SAFETY: the rings are of one size, and vramp keeps them for the task's work.
            Some(_) => unsafe { self.launch(frame.stream(), from.as_ptr(), to.as_mut_ptr(), to.len()) }?,
            None => sweep_on_host(from.as_slice()?, to.as_mut_slice()?, self.heat),
        }
        Ok(())
    }

    /// # Safety
    /// `from` and `to` must be apart, and have `cells` on the device until the sweep has run.
    pub unsafe fn launch(self, stream: Raw, from: *const f32, to: *mut f32, cells: usize) -> Result<()> {
        use std::slice::{from_raw_parts, from_raw_parts_mut};
        let width = cells as u32;
        // SAFETY: as the caller promises. The CPU back end's memory is plain.
        unsafe {
            match self.kernel {
                Some(kernel) => {
                    kernel.launch(stream, width, 1, &[arg(&from), arg(&to), arg(&width), arg(&self.heat)])?
                }
                None => sweep_on_host(from_raw_parts(from, cells), from_raw_parts_mut(to, cells), self.heat),
            }
        }
        Ok(())
    }
}
