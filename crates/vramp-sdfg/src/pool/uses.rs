//! Where a graph's arrays and symbols occur, gathered once for all proofs.

use rustc_hash::FxHashSet;

use super::code;
use crate::model::{Block, BlockKind, Graph, Loop, NodeKind, Range, Region, State};
use crate::symbolic::words;

/// The lists are indexed as [`Graph::arrays`].
pub struct Uses<'a> {
    /// How many states have an access node for it.
    pub states: Vec<usize>,
    /// Whether an expression or a tasklet reads it without a memlet.
    pub is_named: Vec<bool>,
    pub is_written: Vec<bool>,
    pub is_zeroed: Vec<bool>,
    pub is_in_map: Vec<bool>,
    /// The symbols that the graph sets.
    pub assigned: FxHashSet<&'a str>,
    /// Whether it has a return block.
    pub returns: bool,
}

impl<'a> Uses<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let no = || vec![false; graph.arrays.len()];
        let mut uses = Uses {
            states: vec![0; graph.arrays.len()],
            is_named: no(),
            is_written: no(),
            is_zeroed: no(),
            is_in_map: no(),
            assigned: FxHashSet::default(),
            returns: false,
        };
        let mut texts: Vec<&str> = Vec::new();
        graph.body.each_region(&mut |region| {
            for transition in &region.transitions {
                texts
                    .extend(transition.condition.iter().chain(transition.assignments.values()).map(|s| &**s));
                uses.assigned.extend(transition.assignments.keys().map(String::as_str));
            }
            for block in &region.blocks {
                match &block.kind {
                    BlockKind::State(state) => uses.add_state(graph, state, &mut texts),
                    BlockKind::Branches(all) => {
                        texts.extend(all.iter().filter_map(|branch| branch.0.as_deref()))
                    }
                    BlockKind::Loop(it) => {
                        texts.extend(
                            [&it.init, &it.condition, &it.update].into_iter().flatten().map(|s| &**s),
                        );
                        uses.assigned.extend(set_by_header(it));
                    }
                    BlockKind::Return => uses.returns = true,
                    _ => {}
                }
            }
        });
        for name in texts.into_iter().flat_map(words) {
            graph.find(name).into_iter().for_each(|array| uses.is_named[array] = true);
        }
        uses
    }

    fn add_state(&mut self, graph: &Graph, state: &'a State, texts: &mut Vec<&'a str>) {
        let bounds = |range: &'a Range| [&*range.start, &range.end, &range.step];
        let mut seen = FxHashSet::default();
        for node in &state.nodes {
            match &node.kind {
                &NodeKind::Access { array: Some(array), set_zero, .. } => {
                    self.states[array] += usize::from(seen.insert(array));
                    self.is_written[array] |=
                        node.inputs.iter().any(|&edge| state.edges[edge].memlet.is_some());
                    self.is_zeroed[array] |= set_zero;
                    self.is_in_map[array] |= node.scope.is_some();
                }
                NodeKind::Entry(map) => texts.extend(map.ranges.iter().flat_map(bounds)),
                NodeKind::Nested { symbol_mapping, .. } => {
                    texts.extend(symbol_mapping.values().map(|s| &**s))
                }
                NodeKind::Tasklet { code } => {
                    let inputs = node.inputs.iter().map(|&edge| &state.edges[edge].dst_connector);
                    let outputs = node.outputs.iter().map(|&edge| &state.edges[edge].src_connector);
                    let connectors: FxHashSet<_> =
                        inputs.chain(outputs).filter_map(Option::as_deref).collect();
                    let indexed = code::indexed(code).filter(|name| !connectors.contains(name));
                    texts.extend(indexed.filter(|name| graph.find(name).is_some()));
                }
                _ => {}
            }
        }
        let memlets = state.edges.iter().filter_map(|edge| edge.memlet.as_ref());
        let subsets = memlets.flat_map(|memlet| [&memlet.subset, &memlet.other_subset]).flatten();
        texts.extend(subsets.flatten().flat_map(bounds));
    }
}

fn set_by_header(it: &Loop) -> impl Iterator<Item = &str> {
    [&it.init, &it.update].into_iter().flatten().flat_map(|text| code::targets(text))
}

/// The regions directly inside a block.
pub fn regions(block: &Block) -> Vec<&Region> {
    match &block.kind {
        BlockKind::Region(body) | BlockKind::Loop(Loop { body, .. }) => vec![body],
        BlockKind::Branches(branches) => branches.iter().map(|branch| &branch.1).collect(),
        _ => Vec::new(),
    }
}

/// Calls `visit` on a block and on all inside it.
pub fn each_block<'a>(block: &'a Block, visit: &mut impl FnMut(&'a Block)) {
    visit(block);
    for region in regions(block) {
        region.blocks.iter().for_each(|block| each_block(block, visit));
    }
}

/// The symbols that a block may set, once for each place that sets them.
pub fn assigned(block: &Block) -> Vec<&str> {
    let mut names = Vec::new();
    each_block(block, &mut |block| {
        if let BlockKind::Loop(it) = &block.kind {
            names.extend(set_by_header(it));
        }
        let transitions = regions(block).into_iter().flat_map(|region| &region.transitions);
        names.extend(transitions.flat_map(|transition| transition.assignments.keys().map(String::as_str)));
    });
    names
}

/// Whether a block has an access node for an array that `is_wanted`.
pub fn touches(block: &Block, is_wanted: impl Fn(usize) -> bool) -> bool {
    let mut found = false;
    each_block(block, &mut |block| {
        if let (false, BlockKind::State(state)) = (found, &block.kind) {
            let is_one =
                |kind: &NodeKind| matches!(*kind, NodeKind::Access { array: Some(a), .. } if is_wanted(a));
            found = state.nodes.iter().any(|node| is_one(&node.kind));
        }
    });
    found
}
