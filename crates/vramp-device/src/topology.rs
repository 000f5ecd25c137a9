//! Reading a template's topology, through whichever calls a vendor has for that.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::graphs::{Template, Topology};
use crate::{Error, Result};

const DEEPEST_CHILD: u32 = 64;

pub struct Node {
    /// The vendor's number for its type.
    pub kind: u32,
    /// The graph that it runs, if it is a child graph's.
    pub child: Option<usize>,
    /// Whether it makes its template [exclusive](Topology::is_exclusive).
    pub is_exclusive: bool,
}

pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// Whatever else the vendor keeps on it.
    pub data: u64,
}

/// A vendor's graphs. The handles must be valid.
pub trait Readable {
    unsafe fn nodes(&self, graph: usize) -> Result<Vec<usize>>;
    unsafe fn node(&self, node: usize) -> Result<Node>;
    unsafe fn edges(&self, graph: usize) -> Result<Vec<Edge>>;
}

/// # Safety
/// The template must be valid.
pub unsafe fn read(vendor: &impl Readable, template: Template) -> Result<Topology> {
    let (mut hasher, mut found) = (DefaultHasher::new(), Topology { key: 0, nodes: 0, is_exclusive: false });
    // SAFETY: as the caller promises.
    unsafe { add(vendor, template.0, 0, &mut hasher, &mut found) }?;
    Ok(Topology { key: hasher.finish(), ..found })
}

/// Nodes are known by their place in the vendor's list, which is how an update pairs them.
///
/// # Safety
/// The graph must be valid.
unsafe fn add(
    vendor: &impl Readable,
    graph: usize,
    depth: u32,
    hasher: &mut DefaultHasher,
    found: &mut Topology,
) -> Result<()> {
    if depth > DEEPEST_CHILD {
        return Err(Error::Unavailable(format!(
            "a graph's child graphs are nested more than {DEEPEST_CHILD} deep; flatten it"
        )));
    }
    // SAFETY: the graph is valid, and so is all that the vendor lists.
    unsafe {
        let nodes = vendor.nodes(graph)?;
        let mut kinds = Vec::with_capacity(nodes.len());
        for &node in &nodes {
            let node = vendor.node(node)?;
            kinds.push(node.kind);
            found.is_exclusive |= node.is_exclusive;
            if let Some(child) = node.child {
                add(vendor, child, depth + 1, hasher, found)?;
            }
        }
        let places: FxHashMap<usize, usize> = nodes.iter().copied().zip(0..).collect();
        let place = |node| places.get(&node).copied().unwrap_or(usize::MAX);
        let mut edges: Vec<_> = vendor
            .edges(graph)?
            .into_iter()
            .map(|edge| (place(edge.to), place(edge.from), edge.data))
            .collect();
        // The order of one node's dependencies matters to an update, and the rest does not.
        edges.sort_by_key(|&(to, ..)| to);
        (kinds, edges).hash(hasher);
        found.nodes += nodes.len() as u64;
    }
    Ok(())
}
