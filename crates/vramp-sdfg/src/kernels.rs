//! The bytes that cross the boundary of each outermost map.

use serde::Serialize;

use crate::error::quoted;
use crate::model::{Graph, Memlet, NodeKind};
use crate::outline::Outline;
use crate::symbolic::{Evaluator, Outcome, Value};
use crate::{Error, Result, Sdfg, Symbols};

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
pub fn kernels(sdfg: &Sdfg, symbols: &Symbols) -> Result<Vec<Kernel>> {
    let outline = Outline::new(sdfg)?;
    let (mut evaluator, mut kernels) = (Evaluator::new(&outline, symbols), Vec::new());
    for site in &outline.kernels {
        let (graph, nodes) = (&sdfg.graphs[outline.scopes[site.scope].graph], &site.state.nodes);
        let entry = &nodes[site.entry];
        let map = match &entry.kind {
            NodeKind::Entry(map) if !map.is_consume => map,
            _ => continue,
        };
        let edges = entry.inputs.iter().chain(map.exit.iter().flat_map(|&exit| &nodes[exit].outputs));
        let mut memlets = edges.filter_map(|&edge| site.state.edges[edge].memlet.as_ref());
        let bytes = memlets
            .try_fold(Value::default(), |sum, memlet| {
                sum.plus(1, &moved(&mut evaluator, graph, memlet, site.scope)?)
            })
            .and_then(|sum| evaluator.bytes(&sum));
        let place = || format!("map {} of {}", quoted(&entry.label), quoted(&graph.path));
        kernels.push(Kernel {
            label: entry.label.clone(),
            graph: graph.path.clone(),
            schedule: map.schedule.clone(),
            gpu: site.on_gpu,
            bytes: bytes.map_err(|cause| Error::Size { place: place(), cause })?.unwrap_or(0),
        });
    }
    evaluator.finish().map(|()| kernels)
}

fn moved<'a>(
    evaluator: &mut Evaluator<'a>,
    graph: &'a Graph,
    memlet: &'a Memlet,
    scope: usize,
) -> Outcome<Value> {
    // A constant without a descriptor is part of the code.
    let Some(root) = graph.find(&memlet.data) else { return Ok(Value::default()) };
    let mut array = &graph.arrays[root];
    for name in memlet.data[array.name.len()..].split('.').skip(1) {
        array = array.members.iter().find(|member| member.name == name).unwrap_or(array);
    }
    match &memlet.subset {
        Some(subset) if array.members.is_empty() => evaluator.subset_bytes(array, subset, scope),
        _ => evaluator.array_bytes(array, scope),
    }
}
