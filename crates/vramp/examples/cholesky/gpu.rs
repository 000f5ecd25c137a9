//! The kernels on a GPU. Each queues its work on the task's stream, and none waits.

use std::ptr::null_mut;
use std::sync::Mutex;

use anyhow::Result;
use vramp::Device;
use vramp::tasks::{DeviceSliceMut, Frame, Outcome};

use crate::common::cuda::{Cuda, Kernel, Raw, arg};
use crate::kernels::{In, Kernels, Out, Product};
use crate::libraries::Handles;

/// Room for more streams than vramp gives the tasks of a device.
const STREAMS: usize = 8;
/// The blocks that share a tile's columns.
const SLICES: u32 = 32;

pub struct Gpu {
    side: i32,
    generate: &'static Kernel,
    multiply: &'static Kernel,
    /// Handles, and the stream that they have been given to.
    handles: Mutex<Vec<(Handles, Option<usize>)>>,
}

impl Gpu {
    /// Makes the handles and runs each call once, since both take long and wait for the device.
    pub fn new(device: Device, side: usize) -> Result<Gpu> {
        let cuda = Cuda::load(device, include_str!("kernels.ptx"))?;
        let (generate, multiply) = (cuda.kernel(c"generate")?, cuda.kernel(c"multiply")?);
        let (words, side) = (side * side, side as i32);
        let (scratch, mut handles) = (cuda.alloc((3 * words + 1) * 8)?, Vec::new());
        let [a, b, c, info] = [0, 1, 2, 3].map(|at| (scratch as *mut f64).wrapping_add(at * words));
        // SAFETY: the scratch memory holds three tiles and a number, and is freed after the work.
        unsafe {
            for _ in 0..STREAMS {
                for tile in [a, b, c] {
                    generate.launch(
                        null_mut(),
                        side as u32,
                        SLICES,
                        &[arg(&tile), arg(&side), arg(&0), arg(&0), arg(&side)],
                    )?;
                }
                let new = Handles::new(&cuda, side, a)?;
                new.potrf(a, info.cast()).and(new.trsm(a, b)).and(new.syrk(b, c)).and(new.gemm(a, b, c))?;
                handles.push((new, None));
                cuda.synchronize()?;
            }
            cuda.free(scratch)?;
        }
        Ok(Gpu { side, generate, multiply, handles: Mutex::new(handles) })
    }

    fn with_handles(&self, frame: &Frame, call: impl FnOnce(&Handles) -> Result<()>) -> Outcome {
        let (mut all, stream) = (self.handles.lock().expect("no call panics"), frame.stream() as usize);
        let found = all.iter_mut().find(|(_, owner)| owner.is_none_or(|owner| owner == stream));
        let (handles, owner) = found.ok_or("there are more streams than handles; raise STREAMS")?;
        if owner.replace(stream).is_none() {
            // SAFETY: a task's stream lasts as long as its queue.
            unsafe { handles.set_stream(stream as Raw) }?;
        }
        Ok(call(handles)?)
    }
}

impl Kernels for Gpu {
    fn generate(&self, frame: &Frame, tile: Out, row: usize, column: usize, n: usize) -> Outcome {
        let (tile, [row, column, n]) = (tile.as_mut_ptr(), [row, column, n].map(|number| number as i32));
        let arguments = [arg(&tile), arg(&self.side), arg(&row), arg(&column), arg(&n)];
        // SAFETY: the arguments are the kernel's, and vramp keeps the tile for the task's work.
        Ok(unsafe { self.generate.launch(frame.stream(), self.side as u32, SLICES, &arguments) }?)
    }

    fn multiply(&self, frame: &Frame, tile: In, product: Product, x: In, y: Out) -> Outcome {
        let (x, y) = (x.as_ptr().wrapping_add(product.from), y.as_mut_ptr().wrapping_add(product.to));
        let (tile, transposed) = (tile.as_ptr(), i32::from(product.is_transposed));
        let arguments =
            [arg(&tile), arg(&self.side), arg(&product.below), arg(&transposed), arg(&x), arg(&y)];
        // SAFETY: as above, and the parts lie within their vectors.
        Ok(unsafe { self.multiply.launch(frame.stream(), self.side as u32, SLICES, &arguments) }?)
    }

    fn potrf(&self, frame: &Frame, tile: Out, minors: DeviceSliceMut<i32>, k: usize) -> Outcome {
        let info = minors.as_mut_ptr().wrapping_add(k);
        // SAFETY: vramp keeps the data for the task's work, and there is a minor for each `k`.
        self.with_handles(frame, |handles| unsafe { handles.potrf(tile.as_mut_ptr(), info) })
    }

    fn trsm(&self, frame: &Frame, l: In, tile: Out) -> Outcome {
        // SAFETY: vramp keeps the tiles for the task's work.
        self.with_handles(frame, |handles| unsafe { handles.trsm(l.as_ptr(), tile.as_mut_ptr()) })
    }

    fn syrk(&self, frame: &Frame, l: In, tile: Out) -> Outcome {
        // SAFETY: vramp keeps the tiles for the task's work.
        self.with_handles(frame, |handles| unsafe { handles.syrk(l.as_ptr(), tile.as_mut_ptr()) })
    }

    fn gemm(&self, frame: &Frame, l: In, r: In, tile: Out) -> Outcome {
        // SAFETY: vramp keeps the tiles for the task's work.
        self.with_handles(frame, |handles| unsafe { handles.gemm(l.as_ptr(), r.as_ptr(), tile.as_mut_ptr()) })
    }
}
