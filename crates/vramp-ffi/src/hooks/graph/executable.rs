//! What an executable graph names, kept up to date node by node.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use vramp_device::cuda::sys::Handle;
use vramp_runtime::Use;

use super::names::Names;
use super::read::Node;

/// The handle under which the graph as a whole is updated.
pub const WHOLE: Handle = 0;

/// What one launch touches.
pub struct Reach {
    pub names: Names,
    /// The buffers of `names`, ready to submit.
    pub buffers: Vec<Use>,
}

pub struct Executable {
    nodes: Vec<Node>,
    /// By the handles of the graph that it was instantiated from, which may be gone.
    indices: FxHashMap<Handle, usize>,
    disabled: FxHashSet<usize>,
    /// Worked out at the first launch after a change.
    reach: Option<Arc<Reach>>,
    /// Whether kernels may launch it, so that all it names must stay in place.
    pub is_for_device: bool,
    /// Whether the driver has seen any of its operands in host memory.
    pub was_on_host: bool,
}

/// Keeps the first of each, so that the order stays that of the nodes, which the predictor goes by.
fn drop_repeats<T: Clone + Eq + Hash>(items: &mut Vec<T>) {
    let mut seen = FxHashSet::default();
    items.retain(|item| seen.insert(item.clone()));
}

impl Executable {
    pub fn new(nodes: Vec<Node>, is_for_device: bool) -> Executable {
        let indices = nodes.iter().enumerate().map(|(index, node)| (node.handle, index)).collect();
        Executable {
            nodes,
            indices,
            disabled: FxHashSet::default(),
            reach: None,
            is_for_device,
            was_on_host: false,
        }
    }

    /// Makes `names` those of a node and of all that it holds. The driver does not say how it pairs
    /// the nodes of two graphs, so the outer node keeps all of them until it is set again.
    pub fn set(&mut self, handle: Handle, names: Names) {
        let index = *self.indices.entry(handle).or_insert_with(|| {
            self.nodes.push(Node { handle, names: Names::default(), inner: 0, is_device_updatable: false });
            self.nodes[0].inner += 1;
            self.nodes.len() - 1
        });
        for inner in index + 1..=index + self.nodes[index].inner {
            self.nodes[inner].names = Names::default();
        }
        self.nodes[index].names = names;
        self.reach = None;
    }

    pub fn names_of(&self, handle: Handle) -> Names {
        // After an update of the graph around it, the node's names are that graph's.
        let index = self.indices.get(&handle).copied().unwrap_or(0);
        let around = self.nodes[..=index].iter().enumerate().filter(|(at, node)| at + node.inner >= index);
        let mut names = Names::default();
        around.for_each(|(_, node)| names.add(&node.names));
        names
    }

    pub fn enable(&mut self, handle: Handle, is_enabled: bool) {
        let Some(&index) = self.indices.get(&handle) else { return };
        _ = if is_enabled { self.disabled.remove(&index) } else { self.disabled.insert(index) };
        self.reach = None;
    }

    pub fn reach(&mut self) -> Arc<Reach> {
        let work_out = || {
            let mut names = Names::default();
            for (index, node) in self.nodes.iter().enumerate() {
                names.hides_buffers |= node.is_device_updatable;
                match self.disabled.contains(&index) {
                    // The driver may look a disabled copy up all the same.
                    true => names.operands.extend_from_slice(&node.names.operands),
                    false => names.add(&node.names),
                }
            }
            names.buffers.extend(&names.words);
            drop_repeats(&mut names.buffers);
            drop_repeats(&mut names.operands);
            drop_repeats(&mut names.sources);
            let buffers = names.buffers.iter().copied().map(Use::Buffer);
            let buffers = buffers.chain(names.hides_buffers.then_some(Use::Everything)).collect();
            Arc::new(Reach { names, buffers })
        };
        self.reach.get_or_insert_with(work_out).clone()
    }
}
