//! A device's cache of executable CUDA graphs.

use std::ffi::c_void;

use crate::{Buffer, Device, Result, Stream, c, check};

impl Device {
    /// Changes the cap on its graph cache, and evicts what is then too much. 0 turns it off.
    ///
    /// ```
    /// # vramp::configure("backend", "cpu")?;
    /// let device = vramp::Device::new(0)?;
    /// device.set_graph_cache(64 << 20)?;
    /// assert_eq!(device.stats()?.graph_bytes, 0);
    /// # Ok::<(), vramp::Error>(())
    /// ```
    pub fn set_graph_cache(self, bytes: u64) -> Result<()> {
        // SAFETY: the call takes plain numbers.
        check(unsafe { c::vramp_set_graph_cache(self.number, bytes) })
    }

    /// Queues a `CUgraph` or `cudaGraph_t` through its cache, with `buffers` in place until that has
    /// run. The graph stays the caller's, and may be changed or destroyed once this returns.
    ///
    /// # Safety
    /// The graph must be valid and safe to run, and no other thread may use it during the call. Unless
    /// vramp [sees launches](crate::sees_launches), each buffer that it uses must be listed or pinned.
    pub unsafe fn launch_graph(self, graph: *mut c_void, buffers: &[&Buffer], stream: &Stream) -> Result<()> {
        let buffers: Vec<_> = buffers.iter().map(|buffer| buffer.start()).collect();
        // SAFETY: as the caller promises, and the list is as long as it says.
        check(unsafe {
            c::vramp_graph_launch(self.number, graph, buffers.as_ptr(), buffers.len(), stream.as_raw())
        })
    }
}
