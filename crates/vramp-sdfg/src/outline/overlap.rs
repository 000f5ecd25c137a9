//! Finds the operations of a state that no edge orders. DaCe may run those in any order, or at once.

use std::ops::Range;

use super::Reach;
use crate::model::State;

/// In a state with more operations or nodes, all operations count as unordered.
const MAX_COMPARED: (usize, usize) = (4096, 1 << 17);

pub struct Laid {
    /// Its node at the top of the state.
    pub node: usize,
    pub steps: Range<usize>,
    pub is_nested: bool,
}

/// The steps over which each operation must hold its arrays, given the top node around each node.
///
/// It holds them until the last operation that does not wait for it, which keeps them apart from those of all
/// others. A nested graph ends before the next operation starts, so its own transients are not held longer.
/// Instead, the others hold theirs from the first nested graph that they do not wait for.
pub fn reaches(state: &State, tops: &[usize], laid: &[Laid]) -> Vec<Reach> {
    if laid.len() > MAX_COMPARED.0 || state.nodes.len() > MAX_COMPARED.1 {
        return laid
            .iter()
            .map(|_| Reach { from: Some(laid[0].steps.start), until: Some(laid[laid.len() - 1].steps.end) })
            .collect();
    }
    let mut reaches = vec![Reach::default(); laid.len()];
    let words = laid.len().div_ceil(64);
    let mut before = vec![0u64; words * state.nodes.len()];
    let mut next = 0;
    for &node in state.order.iter().filter(|&&node| tops[node] == node) {
        for source in state.nodes[node].inputs.iter().map(|&edge| tops[state.edges[edge].src]) {
            (0..words).for_each(|word| before[node * words + word] |= before[source * words + word]);
        }
        let Some(this) = laid.get(next).filter(|operation| operation.node == node) else { continue };
        for other in (0..next).filter(|other| before[node * words + other / 64] >> (other % 64) & 1 == 0) {
            reaches[other].until = Some(this.steps.end);
            if laid[other].is_nested {
                reaches[next].from.get_or_insert(laid[other].steps.start);
            }
        }
        before[node * words + next / 64] |= 1 << (next % 64);
        next += 1;
    }
    reaches
}

/// Whether a state has parts that no edge joins.
pub fn is_in_parts(state: &State) -> bool {
    let mut is_seen = vec![false; state.nodes.len()];
    let mut pending = Vec::from_iter(state.order.first().copied());
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut is_seen[node], true) {
            let edges = state.nodes[node].inputs.iter().chain(&state.nodes[node].outputs);
            pending.extend(edges.flat_map(|&edge| [state.edges[edge].src, state.edges[edge].dst]));
        }
    }
    is_seen.contains(&false)
}
