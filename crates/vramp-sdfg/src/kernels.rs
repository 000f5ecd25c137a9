//! The bytes that cross the boundary of each outermost map.

use serde::Serialize;

use crate::{Result, Sdfg, Symbols};

/// An outermost map, outside any graph that is nested in a map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Kernel {
    /// The map's name, which may repeat.
    pub label: String,
    /// The [path](crate::model::Graph::path) of its graph.
    pub graph: String,
    /// DaCe's schedule type, such as `GPU_Device` or `Default`.
    pub schedule: String,
    /// Whether it runs on the GPU.
    pub gpu: bool,
    /// What one run of it reads and writes. Data that it both reads and writes counts twice.
    pub bytes: u64,
}

/// The program's kernels, in program order.
pub fn kernels(_sdfg: &Sdfg, _symbols: &Symbols) -> Result<Vec<Kernel>> {
    Err(crate::Error::Size { place: "kernels".into(), cause: "sizes are not counted yet".into() })
}
