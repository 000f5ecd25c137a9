//! The graph cache, for the program's own graphs.

use std::ffi::{c_int, c_void};

use vramp_device::Addr;
use vramp_device::graphs::Template;
use vramp_runtime::{Error as RuntimeError, Use};

use crate::abi::{RawStream, null};
use crate::devices;

exports! {
    /// Launches a CUDA graph through a device's cache.
    fn vramp_graph_launch(device: c_int, graph: *mut c_void, buffers: *const *mut c_void, count: usize, stream: RawStream) {
        (!graph.is_null()).then_some(()).ok_or_else(|| null("graph"))?;
        (count == 0 || !buffers.is_null()).then_some(()).ok_or_else(|| null("buffers"))?;
        let device = devices::get(device)?;
        let used = (0..count).map(|index| match *buffers.add(index) as Addr {
            address if device.runtime.find(address).is_some() => Ok(Use::Buffer(address)),
            address => Err(RuntimeError::BadGraph(format!(
                "buffers[{index}], {address:#x}, is in no live vramp buffer of device {}; list only those",
                device.number
            ))),
        });
        let (uses, entered) = (used.collect::<Result<Vec<_>, _>>()?, device.enter(stream)?);
        device.runtime.launch_template(Template(graph as usize), entered.queue, &uses)?;
    }

    /// Changes the cap on a device's graph cache.
    fn vramp_set_graph_cache(device: c_int, bytes: u64) {
        devices::get(device)?.runtime.set_graph_cache(bytes);
    }
}
